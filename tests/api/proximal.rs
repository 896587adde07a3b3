//! `Proximal`, by its optimality condition.

use itertools::{Itertools, iproduct, izip};
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::json;

use crate::properties::cases::every_case;
use crate::support::*;

#[test]
fn the_slope_at_the_result_balances_the_pull_of_the_point() {
    let mut rng = seeded(1);
    for case in every_case().iter().filter(|case| case.description.family.starts_with("Pointwise"))
    {
        for (step, reach) in iproduct!([1e-6, 0.7, 1e6], [1.0, 150.0]) {
            let batch =
                pb::EvaluateRequest { weight: None, hessian: 0, ..case.batch(&mut rng, 60) };
            let points = values(&batch.prediction).iter().map(|x| x * reach).collect_vec();
            let request = pb::ProximalRequest {
                loss: case.loss(),
                point: column(&points),
                target: batch.target.clone(),
                step: Some(step),
            };
            let reply = request.answer(&Context::default());
            let convex = case.description.convex
                && !case.has("class_positive_weight")
                && case.parameters.get("alpha").is_none_or(|alpha| {
                    case.description.name != "barron" || alpha.as_f64() >= Some(1.0)
                });
            assert_eq!(reply.is_ok(), convex, "{case}");
            let Ok(reply) = reply else { continue };

            // A subgradient lies between the slopes just either side, so the condition changes sign there.
            let on_probabilities = case.has("from_probabilities");
            let conditions = |side: f64| {
                let near = values(&reply.point)
                    .iter()
                    .map(|f| f + side * 1e-12 * (f.abs() + f64::from(!on_probabilities)))
                    .collect_vec();
                let inside = near
                    .iter()
                    .map(|&f| if on_probabilities { f.min(1.0) } else { f })
                    .collect_vec();
                let slopes = values(
                    &evaluate(&pb::EvaluateRequest {
                        prediction: column(&inside),
                        ..batch.clone()
                    })
                    .gradient,
                );
                izip!(near, inside, slopes, &points)
                    .map(
                        |(f, inside, slope, point)| {
                            if f == inside { side * (step * slope + f - point) } else { 0.0 }
                        },
                    )
                    .collect_vec()
            };
            assert!(
                [-1.0, 1.0].into_iter().flat_map(conditions).all(|rise| rise >= 0.0),
                "{case}, step {step}, reach {reach}"
            );
        }
    }
}

#[tokio::test]
async fn absolute_error_gives_the_soft_threshold_exactly() {
    let server = Server::start(&[]).await;
    let request = pb::ProximalRequest {
        point: Some(pb::Tensor::raw(&[2, 2], vec![3.0_f32, 1.25, -3.0, 0.75])),
        ..message(
            json!({"loss": {"absolute_error": {}}, "target": {"shape": [2, 2], "values": [1, 1, 1e20, 1]}, "step": 0.5}),
        )
    };
    let reply = server.losses().proximal(request.clone()).await.unwrap().into_inner();
    assert_eq!(reply.point, Some(pb::Tensor::raw(&[2, 2], vec![2.5_f32, 1.0, -2.5, 1.0])));
    for step in [None, Some(0.0)] {
        assert_eq!(
            blamed(
                &server
                    .losses()
                    .proximal(pb::ProximalRequest { step, ..request.clone() })
                    .await
                    .unwrap_err()
            ),
            "step"
        );
    }
}
