//! Thousands of awkward, valid problems are each solved, by a certificate that is checked here.
//! `LOSSD_SOLVER_ROUNDS` sets how many of each kind.

use itertools::{Itertools, izip};
use lossd::Reason;
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use rand::RngExt;
use serde_json::{Value, json};

use super::awkward::{self, pick};
use super::certificate::{BALANCED, Claim};
use super::table::Table;
use crate::support::*;

struct Case {
    table: Table,
    weights: Vec<f64>,
    request: Value,
    loss: Value,
}

impl Case {
    fn claim<'a>(&'a self, parameters: &'a [f64], scale: Option<f64>) -> Claim<'a> {
        let penalty = |name| self.request["penalized"][name].as_f64().unwrap_or(0.0);
        let Self { table, weights, loss, .. } = self;
        Claim { table, weights, loss, scale, l1: penalty("l1"), l2: penalty("l2"), parameters }
    }

    fn unbalanced(&self, reply: &pb::FitResponse, scale: Option<f64>) -> Option<String> {
        let imbalance = self.claim(&parameters(reply), scale).imbalance();
        (imbalance > BALANCED).then(|| format!("the slopes are off by {imbalance:e}"))
    }
}

/// Fits each case that `draw` gives, and collects what `fault` finds in the replies.
fn check(
    draw: impl Fn(&mut Rng) -> Case + Sync,
    fault: impl Fn(&Case, &pb::FitResponse) -> Option<String> + Sync,
) {
    let rounds =
        std::env::var("LOSSD_SOLVER_ROUNDS").map_or(1_000, |rounds| rounds.parse().unwrap());
    let (mut faults, mut invalid) = (Vec::new(), 0);
    for seed in 0..rounds {
        let case = draw(&mut seeded(seed));
        let mut request = case.table.request(&case.request);
        request.weight = column(&case.weights);
        request.features = request.features.filter(|features| !features.values.is_empty());
        let found = match request.answer(&Context::default().serial()) {
            Ok(reply) => fault(&case, &reply),
            // Random dummies can coincide, and random classes can be separable.
            Err(error)
                if [Reason::CollinearFeatures, Reason::NoMinimum].contains(&error.reason()) =>
            {
                invalid += 1;
                None
            }
            Err(error) => Some(error.to_string()),
        };
        let shape = (case.table.rows.len(), case.table.rows[0].len());
        faults.extend(
            found.map(|fault| format!("seed {seed}, {shape:?}, {}: {fault}", case.request)),
        );
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.iter().take(20).join("\n"));
    assert!(invalid < rounds / 8, "{invalid} problems were refused as invalid");
}

fn in_units(mut table: Table, unit: f64) -> Table {
    table.target.iter_mut().for_each(|y| *y *= unit);
    table
}

/// A table with more rows than coefficients.
fn tall(rng: &mut Rng) -> (Table, Vec<f64>) {
    let width = pick(rng, &[0, 1, 1, 2, 3, 5, 8]);
    let spare =
        if rng.random_bool(0.02) { 2_500 } else { pick(rng, &[2, 4, 6, 10, 20, 50, 150, 600]) };
    let (table, weights) = awkward::table(rng, width + 1 + spare, width);
    (in_units(table, pick(rng, &[1.0, 1.0, 1e-6, 1e9])), weights)
}

#[test]
fn quantiles_are_optimal() {
    let draw = |rng: &mut Rng| {
        let ((table, weights), tau) =
            (tall(rng), pick(rng, &[0.001, 0.05, 0.25, 0.5, 0.75, 0.99, 0.999]));
        let loss = json!({"quantile": {"tau": tau}});
        Case { table, weights, request: loss.clone(), loss }
    };
    check(draw, |case, reply| case.unbalanced(reply, None));
}

#[test]
fn wide_tables_whose_hessians_are_sampled_end_on_the_exact_minimum() {
    let mut table = Table::contaminated(&mut seeded(1), 5_000, 42);
    // A level so rare that a sample misses it.
    table.rows.iter_mut().enumerate().for_each(|(row, own)| own[0] = f64::from(row % 1_000 == 1));
    let labels =
        Table { target: table.target.iter().map(|y| y.signum()).collect(), ..table.clone() };
    for (table, request, loss) in [
        (table, json!({"quantile": {"tau": 0.3}}), json!({"quantile": {"tau": 0.3}})),
        (labels, json!({"penalized": {"loss": {"hinge": {}}, "l2": 0.01}}), json!({"hinge": {}})),
    ] {
        let reply = fit(&table.request(&request));
        assert_eq!(
            Case { table, weights: vec![1.0; 5_000], request, loss }.unbalanced(&reply, None),
            None
        );
    }
}

/// A table for a penalty that may be none, with constant or surplus columns if there is one.
fn penalized(rng: &mut Rng, loss: Value, retarget: impl FnOnce(Table, &mut Rng) -> Table) -> Case {
    let (l1, l2) =
        (pick(rng, &[0.0, 0.0, 1e-4, 0.01, 1.0]), pick(rng, &[0.0, 0.0, 1e-4, 0.01, 1.0]));
    let (mut count, width) =
        (pick(rng, &[8, 12, 30, 100, 300]), pick(rng, &[1, 2, 3, 5, 12, 20, 40, 80]));
    if l1 + l2 == 0.0 {
        count += 3 * width;
    }
    let (mut table, weights) = awkward::table(rng, count, width);
    if l1 + l2 > 0.0 && rng.random_bool(0.3) {
        let constant = 10_f64.powi(rng.random_range(-8..12));
        table.rows.iter_mut().for_each(|row| row.insert(0, constant));
    }
    let request = json!({"penalized": {"loss": loss, "l1": l1, "l2": l2}});
    Case { table: retarget(table, rng), weights, request, loss }
}

#[test]
fn residual_losses_are_minimised_however_narrow() {
    let draw = |rng: &mut Rng| {
        let losses = [
            json!({"squared_error": {}}),
            json!({"absolute_error": {}}),
            json!({"huber": {"delta": 0.5}}),
            json!({"smooth_l1": {"beta": 1}}),
            json!({"pseudo_huber": {"delta": 1}}),
            json!({"log_cosh": {}}),
            json!({"quantile": {"tau": 0.95}}),
            json!({"quantile_huber": {"tau": 0.1, "delta": 0.1}}),
            json!({"expectile": {"tau": 0.99}}),
            json!({"epsilon_insensitive": {"epsilon": 0.5}}),
            json!({"epsilon_huber": {"epsilon": 0.5, "delta": 1}}),
            json!({"laplace_kl": {"alpha": 1, "beta": 2}}),
            json!({"barron": {"alpha": pick(rng, &[1.0, 1.5, 2.0]), "c": 1}}),
        ];
        let loss = pick(rng, &losses);
        penalized(rng, loss, |table, rng| {
            in_units(table, pick(rng, &[1.0, 1.0, 1e-3, 1e3, 1e6, 1e9, 1e12, 1e16]))
        })
    };
    check(draw, |case, reply| case.unbalanced(reply, None));
}

#[test]
fn losses_of_classes_and_counts_are_minimised() {
    let draw = |rng: &mut Rng| {
        let names = [
            "hinge",
            "squared_hinge",
            "smooth_hinge",
            "huberized_hinge",
            "modified_huber",
            "exponential",
            "binary_cross_entropy",
            "poisson",
            "gamma",
            "tweedie",
        ];
        let name = pick(rng, &names);
        let settings = if name == "huberized_hinge" {
            json!({"delta": pick(rng, &[2.0, 1e-6])})
        } else {
            json!({})
        };
        penalized(rng, json!({name: settings}), |mut table, rng| {
            let sorted = table.target.iter().copied().sorted_by(f64::total_cmp).collect_vec();
            let cut = sorted[sorted.len() / pick(rng, &[2, 2, 5])];
            for (y, z) in izip!(&mut table.target, normals(rng, sorted.len())) {
                let amount = (1.0 + (*y - cut).clamp(-5.0, 5.0) + z).exp();
                *y = match name {
                    "gamma" => amount,
                    "poisson" | "tweedie" => amount.floor(),
                    _ => f64::from(*y + z > cut),
                };
            }
            table
        })
    };
    check(draw, |case, reply| case.unbalanced(reply, None));
}

/// Why the reply's scale does not solve its own equation, unless it is at a floor above the solution.
fn scale_fault(case: &Case, reply: &pb::FitResponse) -> Option<String> {
    let (parameters, joint) = (parameters(reply), case.request["m"]["scale"] == "SCALE_JOINT");
    let claim = case.claim(&parameters, None);
    let sizes = izip!(claim.scores(), &case.table.target).map(|(f, y)| (f - y).abs()).collect_vec();
    let total: f64 = case.weights.iter().sum();
    // How far the scale is above the solution, if each residual's size is moved by `side` doubts.
    let surplus = |side: f64| {
        let scale = reply.scale * (1.0 - side * 1e-6);
        let terms = izip!(&sizes, claim.doubts(), &case.weights).map(|(size, doubt, weight)| {
            let size = (size + side * doubt).max(0.0);
            weight
                * match joint {
                    true if size == 0.0 => 1.0,
                    true => 1.0 - (size / scale).min(1.345).powi(2),
                    false => f64::from(size <= 0.674_489_750_196 * scale) - 0.5,
                }
        });
        terms.sum::<f64>() / total
    };
    let floored =
        reply.exact_fit || concerns(reply).iter().any(|why| ["TIES", "FEW_ROWS"].contains(why));
    let solves = surplus(-1.0) >= -1e-12 && (floored || surplus(1.0) <= 1e-12);
    (!solves).then(|| format!("the scale {} does not solve its equation", reply.scale))
}

fn m_estimate(rng: &mut Rng, table: Table, weights: Vec<f64>) -> Case {
    let losses = [
        json!({"huber": {"delta": 1.345}}),
        json!({"pseudo_huber": {"delta": 1.287}}),
        json!({"tukey_biweight": {}}),
        json!({"hampel": {}}),
        json!({"cauchy": {}}),
        json!({"welsch": {}}),
    ];
    let (loss, scale) = match rng.random_bool(0.2) {
        true => (losses[0].clone(), "SCALE_JOINT"),
        false => (pick(rng, &losses), "SCALE_MAD"),
    };
    Case { table, weights, request: json!({"m": {"loss": loss, "scale": scale}}), loss }
}

fn m_fault(case: &Case, reply: &pb::FitResponse) -> Option<String> {
    scale_fault(case, reply)
        .or_else(|| case.unbalanced(reply, Some(Some(reply.scale).filter(|s| *s > 0.0)?)))
}

#[test]
fn m_estimates_solve_their_equations() {
    let draw = |rng: &mut Rng| {
        let (table, weights) = tall(rng);
        m_estimate(rng, table, weights)
    };
    check(draw, m_fault);
}

#[test]
fn two_way_tables_of_rounded_values_settle() {
    let draw = |rng: &mut Rng| {
        let (across, down, steps) =
            (rng.random_range(3..6), rng.random_range(3..5), pick(rng, &[1.0, 10.0, 1e3]));
        let cells = (0..across).cartesian_product(0..down);
        let rows = cells.map(|(i, j)| {
            (1..across)
                .map(|level| f64::from(level == i))
                .chain((1..down).map(|level| f64::from(level == j)))
                .collect_vec()
        });
        let rows = rows.collect_vec();
        let target = izip!(&rows, normals(rng, rows.len()))
            .map(|(row, z)| ((Table::plane(row) + z) * steps).round() / steps)
            .collect();
        m_estimate(rng, Table { rows, target }, vec![1.0; across * down])
    };
    check(draw, m_fault);
}

#[test]
fn mm_estimates_solve_their_equations() {
    let draw = |rng: &mut Rng| {
        let (table, weights) = tall(rng);
        Case {
            table,
            weights,
            request: json!({}),
            loss: json!({"tukey_biweight": {"c": 4.685_061}}),
        }
    };
    check(draw, |case, reply| {
        case.unbalanced(reply, Some(Some(reply.scale).filter(|s| *s > 0.0)?))
    });
}

#[test]
fn the_certificate_refuses_a_fit_that_is_slightly_off() {
    let table = Table::normal(&mut seeded(1), 50, 3);
    for loss in [json!({"absolute_error": {}}), json!({"huber": {"delta": 1}})] {
        let request = json!({"penalized": {"loss": loss, "l1": 0.01}});
        let mut found = parameters(&fit(&table.request(&request)));
        let case = Case { table: table.clone(), weights: vec![1.0; 50], request, loss };
        assert!(case.claim(&found, None).imbalance() <= BALANCED);
        found[2] += 1e-4;
        assert!(case.claim(&found, None).imbalance() > BALANCED);
    }
}

#[test]
fn elastic_nets_with_far_more_coefficients_than_rows_are_solved() {
    let losses =
        [json!({"squared_error": {}}), json!({"huber": {"delta": 0.3}}), json!({"log_cosh": {}})];
    for (seed, (loss, (l1, l2))) in
        itertools::iproduct!(losses, [(1e-4, 1.0), (1e-2, 30.0), (1e-7, 1e-5)]).enumerate()
    {
        let rng = &mut seeded(seed as u64);
        let mut table = Table::normal(rng, 20, 1_500);
        table.target = normals(rng, 20).iter().map(|y| 100.0 + 3.0 * y).collect();
        let weights = (0..20).map(|_| rng.random_range(0.1..3.0)).collect_vec();
        let request = json!({"penalized": {"loss": loss, "l1": l1, "l2": l2}});
        let reply = fit(&pb::FitRequest { weight: column(&weights), ..table.request(&request) });
        assert!(parameters(&reply).iter().filter(|&&b| b != 0.0).count() > 300, "{request}");
        assert_eq!(Case { table, weights, request, loss }.unbalanced(&reply, None), None);
    }
}
