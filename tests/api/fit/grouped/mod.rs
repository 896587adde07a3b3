//! Absorbed factors, random terms, smooth terms, and comparisons of predictions.

mod absorbed;
mod comparisons;
mod functions;
mod random;
mod smooth;

use itertools::{Itertools, izip};
use lossd::api::Call;
use lossd::grpc::pb;
use lossd::numeric::Context;
use serde_json::{Value, json};

use crate::support::*;

/// The columns of a table in `examples`. Those that do not parse as numbers are labels.
fn example(name: &str) -> Vec<Value> {
    let text =
        std::fs::read_to_string(format!("{}/examples/{name}.csv", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    let rows = text.lines().map(|line| line.split(',').collect_vec()).collect_vec();
    let column = |(place, name): (usize, &&str)| {
        let cells = || rows[1..].iter().map(|row| row[place]);
        match cells().map(str::parse).collect::<Result<Vec<f64>, _>>() {
            Ok(numbers) => numbers_named(name, &numbers),
            Err(_) => labels_named(name, cells()),
        }
    };
    rows[0].iter().enumerate().map(column).collect()
}

fn squares() -> Value {
    json!({"penalized": {"loss": {"squared_error": {}}}})
}

fn poisson() -> Value {
    json!({"glm": {"family": "FAMILY_POISSON"}})
}

fn request(formula: &str, columns: &[Value], estimator: &Value) -> pb::FitRequest {
    let table = formula_request(formula, columns).table;
    pb::FitRequest {
        formula: formula.to_owned(),
        table,
        diagnostics: true,
        ..message(estimator.clone())
    }
}

fn like_r(formula: &str, columns: &[Value], estimator: &Value) -> pb::FitResponse {
    fit(&pb::FitRequest {
        inference: pb::Inference::Asymptotic.into(),
        ..request(formula, columns, estimator)
    })
}

fn table(columns: &[Value]) -> Option<pb::Table> {
    formula_request("", columns).table
}

fn of_rows(reply: &pb::FitResponse, columns: &[Value]) -> pb::PredictRequest {
    pb::PredictRequest { model: reply.model.clone(), table: table(columns), ..Default::default() }
}

#[track_caller]
fn predict(request: &pb::PredictRequest) -> pb::PredictResponse {
    request.answer(&Context::default()).unwrap()
}

fn ends(interval: &Option<pb::Interval>) -> Vec<[f64; 2]> {
    let interval = interval.as_ref().unwrap();
    izip!(values(&interval.lower), values(&interval.upper)).map(<[f64; 2]>::from).collect()
}

fn half_widths(interval: &Option<pb::Interval>) -> Vec<f64> {
    ends(interval).into_iter().map(|[lower, upper]| (upper - lower) / 2.0).collect()
}

fn slopes(reply: &pb::FitResponse) -> Vec<f64> {
    parameters(reply)[1..].to_vec()
}

fn deviations(reply: &pb::FitResponse) -> Vec<f64> {
    reply.components.iter().map(|own| own.deviation).collect()
}

fn covers(line: &pb::Coefficient, truth: f64) -> bool {
    (line.lower()..=line.upper()).contains(&truth)
}

/// Whether `hits` of so many `trials` is within three binomial deviations of 95%, or at most 99%.
#[track_caller]
fn assert_coverage(hits: usize, trials: usize, what: impl std::fmt::Display) {
    let (share, reach) = (hits as f64 / trials as f64, 3.0 * (0.95 * 0.05 / trials as f64).sqrt());
    assert!((0.95 - reach..=0.99).contains(&share), "{what} covers {share}");
}

/// A balanced table, in which y = 1 + x + treated + the level's effect + noise.
struct Panel {
    firm: Vec<usize>,
    year: Vec<usize>,
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Panel {
    fn new(rng: &mut Rng, firms: usize, years: usize) -> Self {
        let (firm, year): (Vec<_>, Vec<_>) = (0..firms).cartesian_product(0..years).unzip();
        let (effects, x) = (normals(rng, firms), normals(rng, firm.len()));
        let rows = izip!(&firm, &x, normals(rng, firm.len()));
        let y = rows
            .map(|(&firm, x, noise)| 1.0 + x + (firm % 2) as f64 + effects[firm] + noise)
            .collect();
        Self { firm, year, x, y }
    }

    fn columns(&self) -> Vec<Value> {
        let treated = self.firm.iter().map(|firm| (firm % 2) as f64).collect_vec();
        vec![
            numbers_named("y", &self.y),
            numbers_named("x", &self.x),
            numbers_named("treated", &treated),
            labels_named("firm", &self.firm),
            labels_named("year", &self.year),
        ]
    }

    /// Only the rows that `keeps`.
    fn filtered(&self, keeps: impl Fn(usize) -> bool) -> Self {
        fn some<T: Copy>(all: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| all[row]).collect()
        }
        let rows = &(0..self.y.len()).filter(|&row| keeps(row)).collect_vec();
        Self {
            firm: some(&self.firm, rows),
            year: some(&self.year, rows),
            x: some(&self.x, rows),
            y: some(&self.y, rows),
        }
    }

    /// The same with counts for y, whose logarithm has about half its mean.
    fn counted(mut self, rng: &mut Rng) -> Self {
        use rand_distr::{Distribution, Poisson};
        self.y.iter_mut().for_each(|y| *y = Poisson::new((*y / 2.0).exp()).unwrap().sample(rng));
        self
    }
}

#[test]
fn a_grouped_fit_is_the_same_on_any_number_of_threads() {
    let columns = Panel::new(&mut seeded(1), 3_000, 6).columns();
    for formula in ["y ~ x | firm + year", "y ~ s(x) + (1 | firm) + (1 | year)"] {
        let request = request(formula, &columns, &json!({}));
        assert_eq!(on_threads(1, || fit(&request)), on_threads(3, || fit(&request)), "{formula}");
    }
}

#[test]
fn a_whole_weight_is_the_row_repeated() {
    let panel = Panel::new(&mut seeded(2), 12, 5);
    let weights = (0..60).map(|row| f64::from(1 + row % 3)).collect_vec();
    let rows = (0..60).flat_map(|row| vec![row; weights[row] as usize]).collect_vec();
    let [x, y] = [&panel.x, &panel.y].map(|all| rows.iter().map(|&row| all[row]).collect());
    let [firm, year] =
        [&panel.firm, &panel.year].map(|all| rows.iter().map(|&row| all[row]).collect());
    let repeated = Panel { firm, year, x, y }.columns();
    for (formula, estimator) in ["y ~ x | firm + year", "y ~ x + (1 | firm)"]
        .into_iter()
        .cartesian_product([squares(), json!({"m": {}})])
    {
        let weighted = fit(&pb::FitRequest {
            weight: column(&weights),
            ..request(formula, &panel.columns(), &estimator)
        });
        let all = |reply: &pb::FitResponse| {
            [parameters(reply), deviations(reply), reply.standard_errors.clone()].concat()
        };
        assert_close(
            &all(&weighted),
            &all(&fit(&request(formula, &repeated, &estimator))),
            // The scale of `m` stops within a hundredth of its own error, which is about 10%.
            if estimator == squares() { 1e-4 } else { 1e-3 },
            0.0,
            format!("{formula} under {estimator}"),
        );
    }
}

#[test]
fn a_grouped_fit_follows_the_units_of_its_columns() {
    let panel = Panel::new(&mut seeded(3), 15, 8);
    let moved = Panel {
        x: panel.x.iter().map(|x| 1e9 + 1e3 * x).collect(),
        y: panel.y.iter().map(|y| 1e-6 * (y - 50.0)).collect(),
        ..panel.filtered(|_| true)
    };
    for formula in ["y ~ x | firm + year", "y ~ x + (1 | firm)", "y ~ s(x) + (1 | firm)"] {
        let [plain, other] = [&panel, &moved]
            .map(|own| values(&fit(&request(formula, &own.columns(), &json!({}))).fitted));
        assert_close(
            &other.iter().map(|y| 1e6 * y + 50.0).collect_vec(),
            &plain,
            0.0,
            5e-3,
            formula,
        );
    }
}

#[test]
fn a_setting_that_groups_cannot_honour_is_refused() {
    let columns = Panel::new(&mut seeded(4), 10, 4).counted(&mut seeded(5)).columns();
    let ids = json!({"values": (0..40).map(|row| row / 4).collect_vec()});
    let squared = json!({"squared_error": {}});
    for (formula, settings, field, words) in [
        ("y ~ x | firm", json!({"isotonic": {}}), "formula", "isotonic"),
        ("y ~ x | firm", json!({"quantile": {"taus": [0.2, 0.8]}}), "quantile.taus", "batch"),
        ("y ~ s(x)", json!({"quantile": {}}), "formula", "smooth loss"),
        (
            "y ~ x | firm",
            json!({"glm": {"family": "FAMILY_POISSON", "delta": 1.3}}),
            "glm.delta",
            "unset",
        ),
        (
            "y ~ x | firm",
            json!({"penalized": {"loss": {"absolute_error": {}}}}),
            "penalized.loss",
            "quantile",
        ),
        (
            "y ~ x | firm",
            json!({"penalized": {"loss": squared, "cross_validation": {}}}),
            "penalized.cross_validation",
            "groups",
        ),
        (
            "y ~ s(x)",
            json!({"penalized": {"loss": squared, "l2": 1}}),
            "penalized.l2",
            "own penalties",
        ),
        ("y ~ x | firm", json!({"inference": "INFERENCE_AUTOCORRELATED"}), "inference", "cluster"),
        ("y ~ x + (1 | firm)", json!({"cluster": ids}), "cluster", "absorb"),
        ("y ~ x + (1 | firm)", json!({"weight": {"values": vec![0.5; 40]}}), "weight", "precision"),
        ("y ~ x + (x | firm)", json!({}), "formula", "(x || firm)"),
        ("y ~ x:(1 | firm)", json!({}), "formula", "only be added"),
        ("y ~ x | firm | year", json!({}), "formula", "a + b"),
        ("y ~ s(x):poly(x, 2)", json!({}), "formula", "factors"),
        ("y ~ x + (1 | firm:year)", json!({}), "table", "for each row"),
        ("y ~ firm + (1 | firm)", json!({}), "table", "Drop one"),
        ("y ~ x + treated | firm", json!({}), "table", "\"treated\""),
        ("y ~ x + I(x + treated) | firm", json!({}), "table", "collinear"),
        ("y ~ x | firm:year", json!({}), "table", "Absorb fewer"),
    ] {
        let (blamed, message) = refusal(&request(formula, &columns, &settings));
        assert!(
            blamed == field && message.contains(words),
            "{formula} under {settings}: {message}"
        );
    }
}
