//! `Boost`. How well it trains real boosters is measured with the Python package.

use itertools::{Itertools, izip};
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::{Value, json};

use crate::properties::cases::every_case;
use crate::support::*;

fn boost(request: &pb::BoostRequest) -> (Vec<f64>, Vec<f64>, f64) {
    let reply = request.answer(&Context::default()).unwrap();
    (values(&reply.gradient), values(&reply.curvature), reply.scale)
}

/// Residuals 0, 1, -2, 4 and 100, whose non-zero median size is 3.
fn residuals(loss: Value) -> pb::BoostRequest {
    message(
        json!({"loss": loss, "prediction": {"values": [0, 1, -2, 4, 100]}, "target": {"values": [0, 0, 0, 0, 0]}}),
    )
}

#[test]
fn under_one_scale_robust_losses_follow_their_recipes() {
    let delta = 1.345 * 1.4826 * 3.0;
    let cases = [
        (json!({"huber": {}}), [0.0, 1.0, -2.0, 4.0, delta], [1.0, 1.0, 1.0, 1.0, 0.25]),
        (
            json!({"huber": {"delta": 1.5}}),
            [0.0, 1.0, -1.5, 1.5, 1.5],
            [1.0, 1.0, 0.75, 0.375, 0.25],
        ),
        (json!({"absolute_error": {}}), [0.0, 3.0, -3.0, 3.0, 3.0], [1.0, 1.0, 1.0, 0.75, 0.25]),
        (
            json!({"quantile": {"tau": 0.9}}),
            [0.0, 0.6, -5.4, 0.6, 0.6],
            [1.0, 1.0, 1.0, 0.75, 0.25],
        ),
        (json!({"squared_error": {}}), [0.0, 2.0, -4.0, 8.0, 200.0], [2.0; 5]),
    ];
    for (loss, gradient, curvature) in cases {
        let got = boost(&pb::BoostRequest { scale: Some(3.0), ..residuals(loss.clone()) });
        assert_close(
            &[got.0, got.1, vec![got.2]].concat(),
            &[&gradient[..], &curvature, &[3.0]].concat(),
            1e-14,
            0.0,
            loss,
        );
    }
    let given = boost(&pb::BoostRequest { scale: Some(2.0), ..residuals(json!({"log_cosh": {}})) });
    assert_close(
        &[given.0[1], given.1[1], given.2],
        &[2.0 * 0.5_f64.tanh(), 2.0 * 0.5_f64.tanh(), 2.0],
        1e-14,
        0.0,
        "log_cosh",
    );
}

#[test]
fn with_no_scale_each_group_of_each_output_moves_by_its_own_residuals() {
    // In the first output 90 rows are in place, with residuals of 1 and -1, and 30 rows are 1,000 too
    // low, give or take 2. The second output is the first in another unit.
    let rows = (0..120).map(|row| {
        let sign = if row % 2 == 0 { 1.0 } else { -1.0 };
        if row < 90 { (0.0, sign) } else { (5.0, -1000.0 + 2.0 * sign) }
    });
    let tensor = |value: fn((f64, f64)) -> f64| {
        Some(pb::Tensor::listed(
            &[120, 2],
            rows.clone().flat_map(|row| [value(row), 1e-6 * value(row)]).collect(),
        ))
    };
    for (loss, stride) in
        [("huber", 1.5), ("absolute_error", 1.5), ("log_cosh", 1.5), ("tukey_biweight", 1.0)]
    {
        let request = pb::BoostRequest {
            prediction: tensor(|(prediction, _)| prediction),
            target: tensor(|(prediction, residual)| prediction - residual),
            ..message(json!({"loss": {loss: {}}}))
        };
        let (gradient, curvature, _) = boost(&request);
        // A step is the shared residual, and `stride` scales for a row one scale from it.
        let steps = [0, 1, 2, 180, 182, 183].map(|place| gradient[place] / curvature[place]);
        let (near, far) = (-1000.0 + 2.0 * stride, -1000.0 - 2.0 * stride);
        assert_close(
            &steps,
            &[stride, stride * 1e-6, -stride, near, far, far * 1e-6],
            1e-9,
            0.0,
            loss,
        );
        assert_close(&[curvature[0], curvature[181]], &[0.5, 0.25], 1e-9, 0.0, loss);
    }
}

#[test]
fn every_loss_with_a_gradient_points_downhill_with_a_safe_curvature_times_the_weight() {
    let mut rng = seeded(1);
    for case in every_case() {
        let (name, batch) = (case.description.name.as_str(), case.batch(&mut rng, 100));
        // Their curvatures depend on all rows, and are tested with the written losses.
        if case.description.family.starts_with("Composite") {
            continue;
        }
        let request = pb::BoostRequest {
            loss: case.loss(),
            prediction: batch.prediction.clone(),
            target: batch.target.clone(),
            weight: batch.weight.clone(),
            scale: Some(2.0),
        };
        if !(case.description.family.starts_with("Pointwise") && name != "zero_one"
            || name == "cross_entropy")
            || ["class_positive_weight", "from_log_probabilities", "from_rates"]
                .iter()
                .any(|own| case.has(own))
        {
            assert!(request.answer(&Context::default()).is_err(), "{case}");
            continue;
        }
        let ((gradient, curvature, _), exact) = (boost(&request), evaluate(&batch));
        for (ours, curvature, exact) in izip!(&gradient, &curvature, values(&exact.gradient)) {
            assert!(ours * exact >= 0.0 && (*curvature > 0.0 || *ours == 0.0), "{case}");
        }
        if ["poisson", "gamma", "tweedie", "binary_cross_entropy", "cross_entropy"].contains(&name)
        {
            assert_eq!(
                (&gradient, &curvature),
                (&values(&exact.gradient), &values(&exact.hessian)),
                "{case}"
            );
        }
        let (plain, weights) =
            (boost(&pb::BoostRequest { weight: None, ..request }), values(&batch.weight));
        let weighted = |plain: &[f64]| {
            plain
                .iter()
                .enumerate()
                .map(|(index, x)| x * weights[index * 100 / plain.len()])
                .collect_vec()
        };
        assert_close(
            &[gradient, curvature].concat(),
            &[weighted(&plain.0), weighted(&plain.1)].concat(),
            1e-13,
            0.0,
            &case,
        );
    }
}

#[test]
fn with_no_width_set_the_unit_of_the_targets_does_not_matter() {
    let residual = |case: &&crate::properties::cases::Case| {
        case.description.prediction == "any shape" && case.is_at_defaults()
    };
    for (case, unit) in itertools::iproduct!(every_case().iter().filter(residual), [1e-3, 1e3]) {
        let plain = pb::BoostRequest { loss: case.loss(), ..residuals(json!({})) };
        let scaled = pb::BoostRequest {
            prediction: column(&values(&plain.prediction).iter().map(|x| x * unit).collect_vec()),
            ..plain.clone()
        };
        let ((gradient, curvature, scale), got) = (boost(&plain), boost(&scaled));
        let want = gradient.iter().chain([&scale]).map(|x| x * unit).chain(curvature).collect_vec();
        assert_close(&[got.0, vec![got.2], got.1].concat(), &want, 1e-11, 0.0, case);
    }
}

#[tokio::test]
async fn hinge_has_curvature_one_and_a_perfect_fit_no_nan() {
    let server = Server::start(&[]).await;
    for (loss, curvature) in [("hinge", 1.0), ("huber", 0.5)] {
        let request: pb::BoostRequest = message(
            json!({"loss": {loss: {}}, "prediction": {"values": [1, -1]}, "target": {"values": [1, -1]}}),
        );
        let reply = server.losses().boost(request).await.unwrap().into_inner();
        assert_eq!(
            (values(&reply.gradient), values(&reply.curvature), reply.scale),
            (vec![0.0; 2], vec![curvature; 2], 1.0)
        );
    }
}
