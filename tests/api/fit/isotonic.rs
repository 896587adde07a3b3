//! Monotone fits.

use itertools::Itertools;
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::*;

fn isotonic(x: &[f64], y: &[f64], estimator: Value) -> pb::FitResponse {
    fit(&pb::FitRequest {
        features: column(x),
        target: column(y),
        ..message(json!({"isotonic": estimator, "diagnostics": true}))
    })
}

#[test]
fn means_and_medians_follow_the_min_max_formula() {
    type Center = fn(&[f64]) -> f64;
    let mean: Center = |ys| ys.iter().sum::<f64>() / ys.len() as f64;
    // For tau just below a half the pinball loss has one minimum: the lower median.
    let median: Center =
        |ys| ys.iter().copied().sorted_by(f64::total_cmp).nth((ys.len() - 1) / 2).unwrap();
    let mut rng = seeded(1);
    for (count, (loss, center)) in itertools::iproduct!(
        1..25,
        [(json!({"squared_error": {}}), mean), (json!({"quantile": {"tau": 0.499}}), median)]
    ) {
        let x = (0..count).map(|i| i as f64).collect_vec();
        let y = x.iter().map(|x| 0.1 * x + rng.random_range(-2.0..2.0)).collect_vec();
        let least_ahead = |from: usize, row: usize| {
            (row..count).map(|to| center(&y[from..=to])).fold(f64::INFINITY, f64::min)
        };
        let want = (0..count)
            .map(|row| {
                (0..=row).map(|from| least_ahead(from, row)).fold(f64::NEG_INFINITY, f64::max)
            })
            .collect_vec();
        assert_close(
            &values(&isotonic(&x, &y, json!({"loss": loss})).fitted),
            &want,
            0.0,
            1e-14,
            &loss,
        );
    }
}

#[test]
fn one_huge_target_leaves_the_others_exact() {
    let reply = isotonic(&[1.0, 2.0, 3.0, 4.0, 5.0], &[1.0, 3.0, 2.0, 4.0, 1e150], json!({}));
    assert_eq!(values(&reply.fitted), [1.0, 2.5, 2.5, 4.0, 1e150]);
}

#[test]
fn predictions_interpolate_and_are_level_beyond_the_data() {
    let reply = isotonic(&[4.0, 0.0, 2.0, 2.0], &[1.0, 9.0, 4.0, 6.0], json!({"decreasing": true}));
    let request = pb::PredictRequest {
        model: reply.model,
        features: column(&[-5.0, 1.0, 2.0, 3.5, 99.0]),
        ..Default::default()
    };
    let prediction = request.answer(&Context::default()).unwrap();
    assert_eq!(
        (values(&prediction.response), prediction.confidence),
        (vec![9.0, 7.0, 5.0, 2.0, 1.0], None)
    );
}

/// Barlow et al. (1972): every exponential family has the solution of least squares.
#[test]
fn a_loss_with_a_link_gives_the_means_of_least_squares() {
    let mut rng = seeded(2);
    let x = (0..200).map(|row| f64::from(row / 2)).collect_vec();
    let classes = x.iter().map(|x| f64::from(rng.random_bool(x / 99.0))).collect_vec();
    let amounts = x.iter().map(|x| (x / 50.0 + rng.random::<f64>()).exp()).collect_vec();
    for (loss, y) in
        [("binary_cross_entropy", &classes), ("poisson", &classes), ("gamma", &amounts)]
    {
        let reply = isotonic(&x, y, json!({"loss": {loss: {}}}));
        let got = super::predict::predict(&reply.model, column(&x)).response;
        assert_close(&values(&got), &values(&isotonic(&x, y, json!({})).fitted), 1e-12, 0.0, loss);
    }
}
