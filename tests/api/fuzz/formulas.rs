//! Random formulas, and stored models with bytes changed.

use std::panic::catch_unwind;

use itertools::Itertools;
use lossd::grpc::pb;
use prost::Message;
use rand::{RngExt, seq::IndexedRandom};
use serde_json::json;

use super::{oracle, rounds};
use crate::conformance::cases;
use crate::support::*;

const LEAVES: [&str; 14] =
    ["a", "b", "g", "h", "a", "g", "`é b`", "y", ".", "0", "1", "2", "1e308", "0.5"];
/// Each `#` stands for a smaller formula.
const FORMS: [&str; 31] = [
    "# + #",
    "# + #",
    "# - #",
    "#:#",
    "# * #",
    "# / #",
    "(#)^#",
    "(#)",
    "-#",
    "I(#)",
    "log(#)",
    "exp(#)",
    "factor(#)",
    "poly(#, 2)",
    "poly(#, #, raw = TRUE)",
    "bs(#, df = 4)",
    "ns(#, #)",
    "fourier(#, #, 1)",
    "offset(#)",
    "sqrt(abs(#))",
    "# | #",
    "(1 | #)",
    "(# || #)",
    "s(#)",
    "s(#, k = 5, by = #)",
    "scale(#)",
    "cut(#, #)",
    "cut(#, c(-Inf, #, Inf))",
    "ns(#, knots = c(#, 0))",
    "relevel(#, \"v\")",
    "(# == 'u')",
];
const STRAYS: [char; 12] = ['(', ')', '`', '\\', '~', ',', '=', '^', '\0', 'é', '.', '"'];

fn random_formula(depth: u32, rng: &mut Rng) -> String {
    if depth == 0 || rng.random_bool(0.3) {
        return (*LEAVES.choose(rng).unwrap()).to_owned();
    }
    let form = FORMS.choose(rng).unwrap().chars();
    form.map(|c| if c == '#' { random_formula(depth - 1, rng) } else { c.into() }).collect()
}

#[test]
fn no_formula_causes_a_panic() {
    let (mut rng, mut answered) = (seeded(rounds()), 0);
    let mut columns =
        ["y", "a", "b", "é b"].map(|name| numbers_named(name, &normals(&mut rng, 36))).to_vec();
    columns.extend([
        labels_named("g", ["u", "v", "w"].repeat(12)),
        labels_named("h", [1, 2].repeat(18)),
    ]);
    let request = pb::FitRequest {
        estimator: Some(pb::fit_request::Estimator::M(Default::default())),
        ..formula_request("", &columns)
    };
    for _ in 0..400 * rounds() {
        let left = if rng.random_bool(0.1) { random_formula(2, &mut rng) } else { "y".to_owned() };
        let mut text = format!("{left} ~ {}", random_formula(3, &mut rng)).chars().collect_vec();
        if rng.random_bool(0.2) {
            text.insert(rng.random_range(0..=text.len()), *STRAYS.choose(&mut rng).unwrap());
        }
        let formula = String::from_iter(text);
        let bytes = pb::FitRequest { formula: formula.clone(), ..request.clone() }.encode_to_vec();
        answered += u64::from(catch_unwind(|| oracle::check(&bytes)).expect(&formula));
    }
    assert!(answered > 60 * rounds(), "only {answered} formulas were fitted");
}

/// Small tables whose levels are few, lonely or empty of events, and whose numbers may be extreme.
#[test]
fn no_grouped_fit_causes_a_panic() {
    let formulas = [
        "y ~ x | g",
        "y ~ x + h | g",
        "y ~ x | g + h",
        "y ~ 1 | g + h + g:h",
        "y ~ x + (1 | g)",
        "y ~ 0 + x + (1 | g / h)",
        "y ~ h + (x || g) + (1 | h:g)",
        "y ~ s(x)",
        "y ~ s(x, by = h) + (1 | g)",
        "y ~ s(x) + (1 | h) | g",
    ];
    let estimators = [
        json!({}),
        json!({"m": {}}),
        json!({"m": {"scale": "SCALE_JOINT"}, "inference": "INFERENCE_ASYMPTOTIC"}),
        json!({"quantile": {"tau": 0.8}}),
        json!({"penalized": {"loss": {"squared_error": {}}}}),
        json!({"penalized": {"loss": {"poisson": {}}, "l1": 0.1}}),
        json!({"penalized": {"loss": {"binary_cross_entropy": {}}}, "max_iterations": 2}),
        json!({"penalized": {"loss": {"squared_hinge": {}}}}),
        json!({"glm": {"family": "FAMILY_POISSON"}}),
        json!({"glm": {"family": "FAMILY_BINOMIAL"}}),
        json!({"glm": {"family": "FAMILY_GAMMA"}}),
        json!({"bayes": {"family": "FAMILY_NEGATIVE_BINOMIAL", "chains": 1, "draws": 10, "warmup": 20}}),
        json!({"bayes": {"family": "FAMILY_STUDENT", "chains": 1, "draws": 10, "warmup": 20}}),
    ];
    let (mut rng, mut answered) = (seeded(rounds()), 0);
    for round in 0..300 * rounds() {
        let (rows, values) = (rng.random_range(3..60), *[2, 2, 5, 1_000].choose(&mut rng).unwrap());
        let [firms, years] = [20, 4].map(|most| rng.random_range(2..most));
        let mut whole =
            |below: u32| (0..rows).map(|_| f64::from(rng.random_range(0..below))).collect_vec();
        let [mut y, mut x, g, h, mut weight] = [values, 12, firms, years, 3].map(&mut whole);
        for numbers in [&mut y, &mut x, &mut weight] {
            if rng.random_bool(0.1) {
                numbers[0] = *[1e-300, 1e9, 1e150, 1e308].choose(&mut rng).unwrap();
            }
        }
        let columns = [
            numbers_named("y", &y),
            numbers_named("x", &x),
            labels_named("g", g),
            labels_named("h", h),
        ];
        let mut request = pb::FitRequest {
            formula: (*formulas.choose(&mut rng).unwrap()).to_owned(),
            table: formula_request("", &columns).table,
            diagnostics: true,
            ..message(estimators.choose(&mut rng).unwrap().clone())
        };
        match round % 6 {
            0 => request.weight = column(&weight),
            1 => request.precision = column(&weight),
            _ => {}
        }
        let outcome = catch_unwind(|| oracle::check(&request.encode_to_vec()));
        answered += u64::from(outcome.unwrap_or_else(|_| panic!("{request:?}")));
    }
    assert!(answered > 80 * rounds(), "only {answered} tables were fitted");
}

#[test]
fn no_damaged_model_causes_a_panic() {
    let (mut rng, mut answered) = (seeded(rounds()), 0);
    let of_groups =
        cases("groups.jsonl").into_iter().filter(|case| case["expect"].get("error").is_none());
    let of_groups = of_groups.update(|case| {
        let table = &case["request"]["table"];
        case["predict"] = json!({"request": {"table": table, "baseline": table}});
    });
    for case in cases("formulas.jsonl")
        .into_iter()
        .filter(|case| case.get("predict").is_some())
        .chain(of_groups)
    {
        let model = fit(&message(case["request"].clone())).model.unwrap().encode_to_vec();
        let request: pb::PredictRequest = message(case["predict"]["request"].clone());
        for round in 0..100 * rounds() {
            let (mut bytes, place) = (model.clone(), rng.random_range(0..model.len()));
            bytes[place] = [rng.random(), rng.random_range(0..8), 0x7f, 0xff][round as usize % 4];
            let Ok(model) = pb::Model::decode(&bytes[..]) else { continue };
            let bytes =
                pb::PredictRequest { model: Some(model), ..request.clone() }.encode_to_vec();
            answered += u64::from(
                catch_unwind(|| oracle::check(&bytes))
                    .unwrap_or_else(|_| panic!("{}, round {round}", case["name"])),
            );
        }
    }
    assert!(answered > 100 * rounds(), "only {answered} models were applied");
}
