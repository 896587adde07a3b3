//! What must hold for any bytes: no panic, and no NaN or infinity in a reply.

use lossd::api::{Call, decode, pb};
use lossd::numeric::Context;

/// The gRPC code of a panic.
const INTERNAL: i32 = 13;

/// Tries `bytes` as an `EvaluateRequest`, whose tensors are boosted too; as a `FitRequest`, whose
/// model is applied to its rows; as a `PredictRequest`; and as each request of `StructureService`.
/// Returns whether one was answered.
pub fn check(bytes: &[u8]) -> bool {
    if let Ok(pb::EvaluateRequest { loss, prediction, target, weight, .. }) =
        decode(bytes.to_vec().into())
        && let Some(reply) =
            answer(pb::BoostRequest { loss, prediction, target, weight, scale: None })
    {
        [&reply.gradient, &reply.curvature].into_iter().flatten().for_each(assert_finite_tensor);
    }
    let evaluated =
        decode::<pb::EvaluateRequest>(bytes.to_vec().into()).ok().and_then(answer).inspect(
            |reply| {
                assert_finite([reply.loss, reply.total_weight].iter().chain(
                    reply.groups.iter().flat_map(|group| [&group.loss, &group.total_weight]),
                ));
                [&reply.losses, &reply.gradient, &reply.hessian]
                    .into_iter()
                    .flatten()
                    .for_each(assert_finite_tensor);
            },
        );
    let request = decode::<pb::FitRequest>(bytes.to_vec().into()).unwrap_or_default();
    let fitted = answer(request.clone()).inspect(|reply| {
        let pb::FitRequest { features, sparse_features, table, offset, .. } = request;
        if let Some(formula) = reply.model.iter().flat_map(|model| &model.formula).next() {
            let rows = pb::PredictRequest {
                model: reply.model.clone(),
                table: table.clone(),
                ..Default::default()
            };
            check_prediction(pb::PredictRequest { baseline: table.clone(), ..rows.clone() });
            for compare in formula.columns.iter().take(2).cloned() {
                check_prediction(pb::PredictRequest { compare, ..rows.clone() });
            }
        }
        check_prediction(pb::PredictRequest {
            model: reply.model.clone(),
            features,
            sparse_features,
            table,
            offset,
            ..Default::default()
        });
        if reply
            .model
            .as_ref()
            .is_some_and(|model| model.curve.is_some() || model.coefficients.len() == 1)
        {
            for response in reply.model.iter().flat_map(|model| &model.coefficients) {
                let inverse = Some(pb::Tensor::listed(&[1], vec![0.9 * response]));
                let model = reply.model.clone();
                check_prediction(pb::PredictRequest { model, inverse, ..Default::default() });
            }
        }
        check_fit(reply);
    });
    let predicted = decode(bytes.to_vec().into()).is_ok_and(check_prediction);
    check_structures(bytes) | evaluated.is_some() | fitted.is_some() | predicted
}

fn check_structures(bytes: &[u8]) -> bool {
    fn answered<C: Call + prost::Name + Default>(bytes: &[u8]) -> Option<C::Reply> {
        decode::<C>(bytes.to_vec().into()).ok().and_then(answer)
    }
    let check = |numbers: &[f64], tensors: &[Option<pb::Tensor>]| {
        assert_finite(numbers.iter());
        tensors.iter().flatten().for_each(assert_finite_tensor);
    };
    let smoothed = |own: pb::SmoothResponse| {
        let numbers = [
            own.scale(),
            own.level_noise(),
            own.slope_noise(),
            own.outlier_threshold,
            own.objective,
        ];
        assert_finite(own.seasons.iter().map(|season| &season.period));
        own.transient.iter().for_each(assert_finite_tensor);
        let pb::Interval { lower, upper } = own.forecast_interval.unwrap_or_default();
        check(
            &numbers,
            &[
                own.fitted,
                own.trend,
                own.seasonal,
                own.states,
                own.outlier_scores,
                own.forecast,
                own.forecast_time,
                lower,
                upper,
            ],
        );
    };
    let watched = |reply: pb::WatchResponse| {
        let events = reply.events.iter().flat_map(|event| [event.start, event.end, event.size]);
        let pb::Interval { lower, upper } = reply.interval.unwrap();
        check(&events.collect::<Vec<_>>(), &[reply.expected, lower, upper]);
        let (series, state) = (Some(pb::Tensor::default()), reply.state);
        answer(pb::WatchRequest { series, state, ..Default::default() }).expect("its state opens");
    };
    let outcomes = [
        answered::<pb::SmoothRequest>(bytes).map(smoothed),
        answered::<pb::SmoothBatchRequest>(bytes).and_then(|reply| {
            let each = reply.results.into_iter().filter_map(|result| match result.outcome? {
                pb::smooth_result::Outcome::Response(own) => Some(own),
                pb::smooth_result::Outcome::Error(status) => {
                    assert_ne!(status.code, INTERNAL, "an item panicked");
                    None
                }
            });
            each.map(smoothed).reduce(|(), ()| ())
        }),
        answered::<pb::WatchRequest>(bytes).map(watched),
        answered::<pb::WatchBatchRequest>(bytes).and_then(|reply| {
            let each = reply.results.into_iter().filter_map(|result| match result.outcome? {
                pb::watch_result::Outcome::Response(reply) => Some(reply),
                pb::watch_result::Outcome::Error(status) => {
                    assert_ne!(status.code, INTERNAL, "an item panicked");
                    None
                }
            });
            each.map(watched).reduce(|(), ()| ())
        }),
        answered::<pb::FilterRequest>(bytes).map(|own| {
            let estimates = own.estimates.iter().flat_map(|own| [own.value, own.standard_error()]);
            check(&estimates.collect::<Vec<_>>(), &[own.parameter_gradient, own.input_gradient]);
            check(&[own.loss], &[own.states, own.deviations, own.covariances, own.outlier_scores]);
        }),
        answered::<pb::CompleteRequest>(bytes).map(|own| {
            let numbers = [own.offset, own.penalty, own.delta, own.width, own.objective];
            check(&numbers, &[own.left, own.right, own.predictions, own.units]);
        }),
        answered::<pb::BarycenterRequest>(bytes)
            .map(|own| check(&[own.gamma, own.objective], &[own.barycenter])),
        answered::<pb::CenterRequest>(bytes).map(|own| {
            assert_finite(own.edges.iter().map(|edge| &edge.partial_correlation));
            check(
                &[own.objective, own.outlier_threshold()],
                &[own.center, own.covariance, own.distances, own.precision],
            );
        }),
    ];
    outcomes.iter().any(Option::is_some)
}

fn check_fit(reply: &pb::FitResponse) {
    reply.quantiles.iter().for_each(check_fit);
    if let Some(path) = &reply.path {
        let lists =
            [&path.penalties, &path.intercepts, &path.validation_loss, &path.validation_error];
        assert_finite(lists.into_iter().flatten());
        path.coefficients.iter().for_each(assert_finite_tensor);
    }
    let others = reply.sampling.iter().flat_map(|sampling| &sampling.parameters);
    let lines = reply.summary.iter().chain(others).flat_map(|line| {
        let sizes = [&line.r_hat, &line.effective_size, &line.tail_effective_size];
        [&line.standard_error, &line.lower, &line.upper, &line.p_value].into_iter().chain(sizes)
    });
    assert_finite(
        lines.chain(reply.tests.iter().flat_map(|test| [&test.statistic, &test.p_value])).flatten(),
    );
    let model = reply.model.clone().unwrap();
    for class in &model.classes {
        assert_finite(class.coefficients.iter().chain([&class.intercept]));
    }
    assert_finite(reply.duality_gap.iter());
    let drawn = model.posterior.unwrap_or_default();
    assert_finite(drawn.coefficients.iter().chain(&drawn.effects).chain(&drawn.errors));
    let noise = model.curve.and_then(|curve| curve.noise).unwrap_or_default();
    for end in [noise.quiet, noise.noisy].iter().flatten() {
        assert_finite([end.response, end.deviation, end.degrees_of_freedom].iter());
    }
    let (knots, known) = (model.knots.unwrap_or_default(), model.uncertainty.unwrap_or_default());
    let single = [
        model.intercept,
        reply.scale,
        reply.objective,
        reply.r_squared(),
        reply.dispersion(),
        reply.outlier_threshold(),
        known.degrees_of_freedom,
        known.error_center,
        known.error_scale,
    ];
    assert_finite(
        [
            &single[..],
            &model.coefficients,
            &reply.standard_errors,
            &knots.x,
            &knots.y,
            &known.center,
            &known.root,
        ]
        .into_iter()
        .flatten(),
    );
    [
        &reply.fitted,
        &reply.residuals,
        &reply.robust_weights,
        &reply.outlier_scores,
        &reply.covariance,
        &reply.draws,
    ]
    .into_iter()
    .flatten()
    .for_each(assert_finite_tensor);
}

fn check_prediction(request: pb::PredictRequest) -> bool {
    let batch = pb::PredictBatchRequest {
        requests: vec![Default::default()],
        common: Some(request.clone()),
    };
    drop(answer(batch));
    let Some(reply) = answer(request) else { return false };
    for pair in &reply.comparisons {
        let known = [pair.standard_error, pair.lower, pair.upper, pair.p_value];
        assert_finite(known.iter().flatten().chain([&pair.estimate]));
    }
    // A response that has no inverse gets NaN.
    if reply.warnings.iter().any(|warning| warning.reason == "BEYOND_CURVE") {
        return true;
    }
    let ends = [reply.confidence, reply.prediction, reply.score_confidence]
        .into_iter()
        .flatten()
        .flat_map(|interval| [interval.lower, interval.upper]);
    ends.chain([reply.score, reply.response])
        .flatten()
        .for_each(|tensor| assert_finite_tensor(&tensor));
    true
}

fn answer<C: Call>(request: C) -> Option<C::Reply> {
    request.cost().ok().filter(|cost| cost.nanoseconds < 2e9 && cost.bytes < 1e8)?;
    request.answer(&Context::default().serial()).ok()
}

fn assert_finite<'a>(mut numbers: impl Iterator<Item = &'a f64>) {
    assert!(numbers.all(|number| number.is_finite()), "a reply holds NaN or infinity");
}

fn assert_finite_tensor(tensor: &pb::Tensor) {
    let numbers: Vec<f64> = match tensor.dtype() {
        pb::Dtype::Float32 => tensor
            .data
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| f32::from_le_bytes(bytes).into())
            .collect(),
        pb::Dtype::Float16 => {
            tensor.data.as_chunks().0.iter().map(|&b| half::f16::from_le_bytes(b).into()).collect()
        }
        pb::Dtype::Bfloat16 => {
            tensor.data.as_chunks().0.iter().map(|&b| half::bf16::from_le_bytes(b).into()).collect()
        }
        _ => tensor.data.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect(),
    };
    assert_finite(numbers.iter().chain(&tensor.values));
}
