//! An offset is added to the score with no coefficient.

use itertools::{Itertools, izip};
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::json;

use super::equivariant_estimators;
use super::table::Table;
use crate::support::*;

#[test]
fn under_a_loss_of_the_residual_it_comes_off_the_target() {
    let (table, offset) = (Table::contaminated(&mut seeded(1), 80, 2), normals(&mut seeded(2), 80));
    let target = izip!(&table.target, &offset).map(|(y, offset)| y + offset).collect_vec();
    for estimator in equivariant_estimators() {
        let plain = pb::FitRequest { diagnostics: true, ..table.request(&estimator) };
        let raised =
            pb::FitRequest { target: column(&target), offset: column(&offset), ..plain.clone() };
        let (want, got) = (fit(&plain), fit(&raised));
        assert_close(&parameters(&got), &parameters(&want), 1e-6, 0.0, &estimator);
        let fitted =
            izip!(values(&want.fitted), &offset).map(|(f, offset)| f + offset).collect_vec();
        assert_close(&values(&got.fitted), &fitted, 0.0, 1e-6, &estimator);
    }
}

#[test]
fn an_offset_along_a_feature_comes_off_its_coefficient() {
    let mut table = Table::normal(&mut seeded(3), 200, 1);
    table.target = izip!(&table.rows, normals(&mut seeded(4), 200))
        .map(|(x, noise)| f64::from(x[0] + noise > 0.0))
        .collect();
    let offset = table.rows.iter().map(|x| 0.75 * x[0]).collect_vec();
    for loss in ["poisson", "binary_cross_entropy", "hinge", "squared_hinge"] {
        let plain = table.request(&json!({"penalized": {"loss": {loss: {}}}}));
        let (mut want, got) =
            (parameters(&fit(&plain)), fit(&pb::FitRequest { offset: column(&offset), ..plain }));
        want[1] -= 0.75;
        assert_close(&parameters(&got), &want, 0.0, 1e-5, loss);
    }
}

#[test]
fn an_offset_is_never_ignored() {
    let (table, context) = (Table::normal(&mut seeded(5), 20, 1), Context::default());
    let with_offset =
        |estimator| pb::FitRequest { offset: column(&[2.0; 20]), ..table.request(&estimator) };
    assert!(with_offset(json!({"isotonic": {}})).answer(&context).is_err());
    let model = fit(&with_offset(json!({}))).model;
    let predict = |offset| {
        pb::PredictRequest {
            model: model.clone(),
            features: column(&[0.0]),
            offset,
            ..Default::default()
        }
        .answer(&context)
    };
    assert!(predict(None).is_err());
    let intercept = model.as_ref().unwrap().intercept;
    assert_close(
        &values(&predict(column(&[5.0])).unwrap().score),
        &[intercept + 5.0],
        1e-12,
        0.0,
        "score",
    );
}
