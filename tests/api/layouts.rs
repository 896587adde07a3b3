//! Halves, column-major order and class planes, each against the same numbers in plain rows.

use half::{bf16, f16};
use itertools::{Itertools, iproduct};
use lossd::grpc::{Call, pb};
use lossd::numeric::{Context, Element};
use ndarray::ArrayD;
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::*;

type Array = ArrayD<f64>;
type Order = fn(&Array) -> Option<pb::Tensor>;

/// Multiples of 1/16 below 8, which every float type holds exactly.
fn scores(rng: &mut Rng, shape: &[usize]) -> Array {
    Array::from_shape_simple_fn(shape, || f64::from(rng.random_range(-127..128)) / 16.0)
}

fn raw<E: Element>(array: &Array, convert: impl Fn(f64) -> E) -> Option<pb::Tensor> {
    Some(pb::Tensor::raw(array.shape(), array.iter().copied().map(convert).collect()))
}

fn plain(array: &Array) -> Option<pb::Tensor> {
    raw(array, |own| own)
}

fn column_major(array: &Array) -> Option<pb::Tensor> {
    let elements = array.t().iter().copied().collect_vec();
    Some(pb::Tensor { column_major: true, ..pb::Tensor::raw(array.shape(), elements) })
}

fn read(tensor: &Option<pb::Tensor>) -> Array {
    let (mut axes, elements) = (shape(tensor), values(tensor));
    if !tensor.as_ref().unwrap().column_major {
        return Array::from_shape_vec(axes, elements).unwrap();
    }
    axes.reverse();
    Array::from_shape_vec(axes, elements).unwrap().reversed_axes()
}

#[track_caller]
fn assert_same(found: &Array, wanted: &Array, relative: f64, absolute: f64, case: &Value) {
    assert_eq!(found.shape(), wanted.shape(), "{case}");
    let [found, wanted] = [found, wanted].map(|array| array.iter().copied().collect_vec());
    assert_close(&found, &wanted, relative, absolute, case);
}

fn asking(loss: &Value, hessian: &str) -> pb::EvaluateRequest {
    message(
        json!({"loss": loss, "reduction": "REDUCTION_NONE", "gradient": true, "hessian": hessian}),
    )
}

#[test]
fn any_mix_of_orders_gives_the_results_of_rows() {
    let rng = &mut seeded(1);
    let losses = [json!({"huber": {}}), json!({"cosine": {}}), json!({"listwise_softmax": {}})];
    let shapes: [&[usize]; 4] = [&[3, 5], &[700, 41], &[19, 1100], &[6, 1, 7, 5]];
    for (loss, axes, by_row) in iproduct!(&losses, shapes, [false, true]) {
        let is_pointwise = loss.get("huber").is_some();
        if axes.len() > 2 && !is_pointwise {
            continue;
        }
        let (prediction, target) = (scores(rng, axes), scores(rng, axes).abs());
        let weight = scores(rng, if by_row || !is_pointwise { &axes[..1] } else { axes }).abs();
        let reply = |[first, second]: [Order; 2]| {
            evaluate(&pb::EvaluateRequest {
                prediction: first(&prediction),
                target: second(&target),
                weight: second(&weight),
                vector: first(&target),
                ..asking(loss, "HESSIAN_VECTOR_PRODUCT")
            })
        };
        let wanted = reply([plain, plain]);
        for orders in [[column_major as Order; 2], [column_major, plain], [plain, column_major]] {
            let found = reply(orders);
            assert_close(&[found.loss], &[wanted.loss], 1e-13, 0.0, loss);
            for (found, wanted) in [
                (&found.losses, &wanted.losses),
                (&found.gradient, &wanted.gradient),
                (&found.hessian, &wanted.hessian),
            ] {
                assert_same(&read(found), &read(wanted), 1e-13, 1e-14, loss);
            }
        }
    }
}

#[test]
fn a_column_major_refusal_has_the_callers_index() {
    let mut prediction = scores(&mut seeded(2), &[40, 30]);
    prediction[[7, 21]] = f64::NAN;
    for loss in [json!({"huber": {}}), json!({"cosine": {}})] {
        let request = pb::EvaluateRequest {
            prediction: column_major(&prediction),
            target: column_major(&Array::ones(prediction.shape())),
            ..asking(&loss, "HESSIAN_UNSPECIFIED")
        };
        assert_eq!(request.answer(&Context::default()).unwrap_err().index(), [7, 21]);
    }
}

#[test]
fn a_fit_and_its_predictions_do_not_depend_on_the_order() {
    let rng = &mut seeded(3);
    let (features, target) = (scores(rng, &[900, 23]), scores(rng, &[900]));
    let [by_rows, by_columns] = [plain, column_major].map(|order| {
        let features = order(&features);
        let request =
            pb::FitRequest { features, target: plain(&target), ..message(json!({"m": {}})) };
        let (model, features) = (fit(&request).model, request.features);
        pb::PredictRequest { model, features, ..Default::default() }.answer(&Context::default())
    });
    assert_eq!(by_rows.unwrap(), by_columns.unwrap());
}

/// The hessian makes the reference take the general way, in float64 and on rows.
#[test]
fn class_indices_give_the_same_in_planes_in_rows_and_in_any_float_type() {
    let rng = &mut seeded(4);
    let shapes = [[2, 2, 9001], [3, 21, 130], [2, 300, 17], [40, 5, 3], [1, 40, 1]];
    for ([images, classes, pixels], variant) in iproduct!(shapes, 0..5) {
        let class_weight = (0..classes).map(|class| (class % 3) as f64).collect_vec();
        let mut settings = [
            json!({}),
            json!({"label_smoothing": 0.1}),
            json!({"label_smoothing": 0.2, "class_weight": class_weight}),
            json!({"from_log_probabilities": true}),
            json!({"from_log_probabilities": true, "class_weight": class_weight}),
        ][variant]
            .clone();
        settings["ignore_index"] = json!(-100);
        let logits = scores(rng, &[images, classes, pixels]);
        let target = Array::from_shape_simple_fn(&[images, pixels][..], || {
            if rng.random_bool(0.1) { -100.0 } else { rng.random_range(0..classes) as f64 }
        });
        let request = pb::EvaluateRequest {
            target: raw(&target, |class| class as i64),
            weight: plain(&scores(rng, &[images, pixels]).abs()),
            ..asking(&json!({"cross_entropy": settings}), "HESSIAN_UNSPECIFIED")
        };
        settings["class_axis"] = json!(-1);
        let wanted = evaluate(&pb::EvaluateRequest {
            prediction: plain(&logits.clone().permuted_axes(&[0, 2, 1][..])),
            loss: Some(message(json!({"cross_entropy": settings}))),
            hessian: pb::Hessian::Diagonal.into(),
            ..request.clone()
        });
        let gradient = read(&wanted.gradient).permuted_axes(&[0, 2, 1][..]);
        // The rounding of the results' type, and of the terms that a smoothed gradient is the gap of.
        for (prediction, rounding, computing) in [
            (plain(&logits), 1e-13, 1e-13),
            (column_major(&logits), 1e-13, 1e-13),
            (raw(&logits, |own| own as f32), 2e-6, 2e-6),
            (raw(&logits, f16::from_f64), 0.5e-3, 2e-6),
            (raw(&logits, bf16::from_f64), 4e-3, 2e-6),
        ] {
            let found = evaluate(&pb::EvaluateRequest { prediction, ..request.clone() });
            assert_same(&read(&found.losses), &read(&wanted.losses), computing, 0.0, &settings);
            assert_same(&read(&found.gradient), &gradient, rounding, computing, &settings);
            assert_eq!(found.total_weight, wanted.total_weight);
        }
    }
}

#[test]
fn a_confident_pixel_keeps_its_digits_and_a_bad_one_is_named_unless_it_is_ignored() {
    let mut logits = Array::zeros(&[1, 2, 200][..]);
    logits.index_axis_mut(ndarray::Axis(1), 0).fill(30.0);
    logits[[0, 1, 150]] = f64::NAN;
    let mut target = Array::zeros(&[1, 200][..]);
    let request = |target: &Array| pb::EvaluateRequest {
        prediction: raw(&logits, |own| own as f32),
        target: plain(target),
        ..asking(&json!({"cross_entropy": {"ignore_index": 9}}), "HESSIAN_UNSPECIFIED")
    };
    assert_eq!(request(&target).answer(&Context::default()).unwrap_err().index(), [0, 1, 150]);
    target[[0, 150]] = 9.0;
    let (reply, tail) = (evaluate(&request(&target)), (-30.0_f64).exp());
    let gradient = read(&reply.gradient);
    let found = [reply.loss / 199.0, -gradient[[0, 0, 3]], gradient[[0, 1, 3]]];
    assert_close(&found, &[tail; 3], 1e-6, 0.0, "tail");
    assert_eq!([gradient[[0, 0, 150]], gradient[[0, 1, 150]]], [0.0; 2]);
}

#[test]
fn derivatives_are_scaled_before_they_are_rounded_to_halves() {
    let ones = Array::ones(&[20_000, 2][..]);
    let request = |loss: &str, gradient_scale| pb::EvaluateRequest {
        prediction: raw(&(&ones / 4096.0), f16::from_f64),
        target: raw(&(&ones * 0.0), bf16::from_f64),
        gradient_scale,
        reduction: pb::Reduction::Mean.into(),
        ..asking(
            &json!({"weighted_sum": {"terms": [{"weight": 1, "loss": {loss: {}}}]}}),
            "HESSIAN_DIAGONAL",
        )
    };
    let pointwise = |scale| pb::EvaluateRequest {
        loss: Some(message(json!({"squared_error": {}}))),
        ..request("squared_error", scale)
    };
    let per_row = |scale| request("squared_error", scale);
    for ask in [&pointwise as &dyn Fn(_) -> _, &per_row] {
        let reply = evaluate(&ask(Some(-40_000.0)));
        assert_eq!(reply.gradient.as_ref().unwrap().dtype(), pb::Dtype::Float16);
        assert_eq!(reply.loss, 4096.0_f64.powi(-2));
        assert!(values(&reply.gradient).iter().all(|&slope| slope == -2.0 / 4096.0));
        assert!(values(&reply.hessian).iter().all(|&curvature| curvature == -2.0));
        assert!(values(&evaluate(&ask(Some(0.0))).gradient).iter().all(|&slope| slope == 0.0));
        let refusal = |scale| ask(Some(scale)).answer(&Context::default()).unwrap_err().to_string();
        assert!(refusal(4e9).contains("hessian") && refusal(4e9).contains("overflows float16"));
        assert!(refusal(f64::NAN).contains("gradient_scale"));
    }
}

#[test]
fn groups_as_tensors_are_the_means_of_their_samples_whatever_the_ids() {
    let rng = &mut seeded(5);
    let (errors, weights) = (scores(rng, &[9000]), scores(rng, &[9000]).abs().floor());
    for (stride, unit) in iproduct!([1, 3, 1 << 40], [1.0, 1e-320, 1e303]) {
        let ids = (0..9000).map(|_| stride * rng.random_range(0..2500_i64)).collect_vec();
        let reply = evaluate(&pb::EvaluateRequest {
            prediction: plain(&(&errors * 1e3)),
            target: plain(&(&errors * 0.0)),
            weight: plain(&(&weights * unit)),
            group: Some(pb::Tensor::raw(&[], ids.clone())),
            ..message(json!({"loss": {"squared_error": {}}, "group_tensors": true}))
        });
        let members = ids.iter().copied().zip(0..).into_group_map();
        let (ids, means): (Vec<i64>, Vec<f64>) = (members.into_iter().sorted())
            .map(|(id, rows): (i64, Vec<usize>)| {
                let total: f64 = rows.iter().map(|&row| weights[row]).sum();
                let sum: f64 = rows.iter().map(|&row| weights[row] * errors[row].powi(2)).sum();
                (id, 1e6 * sum / total.max(1.0))
            })
            .unzip();
        assert!(reply.groups.is_empty());
        assert_eq!(reply.group_ids, Some(pb::Tensor::raw(&[ids.len()], ids)));
        assert_close(&values(&reply.group_losses), &means, 1e-13, 0.0, json!([stride, unit]));
    }
}
