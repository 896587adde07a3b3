//! Random formulas, and stored models with bytes changed.

use std::panic::catch_unwind;

use itertools::Itertools;
use lossd::grpc::pb;
use prost::Message;
use rand::{RngExt, seq::IndexedRandom};

use super::{oracle, rounds};
use crate::conformance::cases;
use crate::support::*;

const LEAVES: [&str; 14] =
    ["a", "b", "g", "h", "a", "g", "`é b`", "y", ".", "0", "1", "2", "1e308", "0.5"];
/// Each `#` stands for a smaller formula.
const FORMS: [&str; 20] = [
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
    assert!(answered > 80 * rounds(), "only {answered} formulas were fitted");
}

#[test]
fn no_damaged_model_causes_a_panic() {
    let (mut rng, mut answered) = (seeded(rounds()), 0);
    for case in cases("formulas.jsonl").iter().filter(|case| case.get("predict").is_some()) {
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
