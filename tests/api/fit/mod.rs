//! `FitService`.

mod awkward;
mod bayes;
mod certificate;
mod classes;
mod clusters;
mod convex;
mod coverage;
mod curve_noise;
mod curves;
mod degenerate;
mod factor_tests;
mod formulas;
mod gaps;
mod glm;
mod grouped;
mod invariance;
mod isotonic;
mod large;
mod m;
mod mm;
mod offsets;
mod outliers;
mod paths;
mod predict;
mod quantiles;
mod rank_scores;
mod rare_cells;
mod row_options;
mod solvable;
mod sparse;
mod sums;
mod survival;
mod table;
mod ties;
mod transport;
mod typical_row;
mod weights;
mod wide_factors;

use serde_json::{Value, json};

/// The estimators that weigh rows by residual over scale.
fn robust_estimators() -> Vec<Value> {
    let losses = ["huber", "pseudo_huber", "tukey_biweight", "hampel", "cauchy", "welsch"];
    let under_mad = losses.map(|loss| json!({"m": {"loss": {loss: {}}}}));
    [json!({}), json!({"m": {"scale": "SCALE_JOINT"}})].into_iter().chain(under_mad).collect()
}

/// Those, and the others that have no penalty and no parameter in the target's units.
fn equivariant_estimators() -> Vec<Value> {
    let others = [
        json!({"quantile": {"tau": 0.37}}),
        json!({"penalized": {"loss": {"expectile": {"tau": 0.7}}}}),
    ];
    robust_estimators().into_iter().chain(others).collect()
}
