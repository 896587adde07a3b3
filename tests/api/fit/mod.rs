//! `FitService`.

mod degenerate;
mod invariance;
mod m;
mod table;

use serde_json::{Value, json};

/// The estimators that have no penalty, and a scale.
fn robust_estimators() -> Vec<Value> {
    ["huber", "tukey_biweight", "hampel"].map(|loss| json!({"m": {"loss": {loss: {}}}})).to_vec()
}
