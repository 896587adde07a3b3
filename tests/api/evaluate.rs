//! `Evaluate`'s handling of forms, types and sizes. Expected values are worked from the formulas.

use lossd::grpc::pb;
use lossd::loss::{Batch, Huber, Loss, Reduction};
use lossd::numeric::Context;
use ndarray::array;
use serde_json::json;

use crate::support::*;

fn squared_error(prediction: pb::Tensor, target: pb::Tensor) -> pb::EvaluateRequest {
    let request = message(
        json!({"loss": {"squared_error": {}}, "reduction": "REDUCTION_NONE", "gradient": true}),
    );
    pb::EvaluateRequest { prediction: Some(prediction), target: Some(target), ..request }
}

fn in_every_type(elements: [u8; 3]) -> [pb::Tensor; 6] {
    [
        pb::Tensor::listed(&[], elements.map(f64::from).to_vec()),
        pb::Tensor::raw(&[], elements.map(f32::from).to_vec()),
        pb::Tensor::raw(&[], elements.map(f64::from).to_vec()),
        pb::Tensor::raw(&[], elements.map(i32::from).to_vec()),
        pb::Tensor::raw(&[], elements.map(i64::from).to_vec()),
        pb::Tensor::raw(&[], elements.to_vec()),
    ]
}

#[test]
fn any_mix_of_types_is_answered_in_the_predictions() {
    use pb::Dtype::{Float32, Float64, Unspecified};
    let answered_in = [Unspecified, Float32, Float64, Float64, Float64, Float64];
    for (prediction, dtype) in in_every_type([1, 5, 200]).into_iter().zip(answered_in) {
        for (target, weight, group) in itertools::izip!(
            in_every_type([2, 2, 255]),
            in_every_type([1, 2, 3]),
            in_every_type([1, 0, 1])
        ) {
            let reply = evaluate(&pb::EvaluateRequest {
                weight: Some(weight),
                group: Some(group),
                ..squared_error(prediction.clone(), target)
            });
            assert_eq!(values(&reply.losses), [1.0, 18.0, 9075.0]);
            assert_eq!(values(&reply.gradient), [-2.0, 12.0, -330.0]);
            assert_eq!(reply.gradient.unwrap().dtype(), dtype);
            assert_eq!(
                reply.groups.iter().map(|group| group.loss).collect::<Vec<_>>(),
                [18.0, 9076.0]
            );
        }
    }
}

#[test]
fn int64_group_ids_are_read_exactly() {
    let [ones, zeros] = [1.0, 0.0].map(|x| pb::Tensor::listed(&[], vec![x; 2]));
    let group = Some(pb::Tensor::raw(&[], vec![i64::MAX, i64::MAX - 1]));
    let reply = evaluate(&pb::EvaluateRequest { group, ..squared_error(ones, zeros) });
    assert_eq!(
        reply.groups.iter().map(|group| group.id as i64).collect::<Vec<_>>(),
        [i64::MAX - 1, i64::MAX]
    );
}

#[test]
fn an_empty_batch_is_all_zeros() {
    for empty in [vec![0], vec![0, 5], vec![5, 0]] {
        let tensor = pb::Tensor::raw::<f32>(&empty, Vec::new());
        let weight = column(&vec![1.0; empty[0]]);
        let reply = evaluate(&pb::EvaluateRequest {
            weight,
            reduction: 0,
            ..squared_error(tensor.clone(), tensor)
        });
        assert_eq!((reply.loss, reply.total_weight, shape(&reply.gradient)), (0.0, 0.0, empty));
    }
}

#[test]
fn row_weights_cover_their_rows_across_chunks() {
    let (rows, width) = (7, 9_001);
    let [ones, zeros] =
        [1.0, 0.0].map(|x| pb::Tensor::listed(&[rows, width], vec![x; rows * width]));
    let weights = [3.0, 0.0, 1.0, 4.0, 2.0, 0.5, 8.0];
    let reply =
        evaluate(&pb::EvaluateRequest { weight: column(&weights), ..squared_error(ones, zeros) });
    assert_eq!(
        values(&reply.losses),
        weights.iter().flat_map(|&weight| vec![weight; width]).collect::<Vec<_>>()
    );
    assert_eq!(reply.total_weight, 18.5 * width as f64);
}

#[test]
fn float32_is_not_undone_by_weights_targets_or_parameters_beyond_its_range() {
    let single = |values: [f32; 2]| Some(pb::Tensor::raw(&[], values.to_vec()));
    let huber = |delta: f64| pb::EvaluateRequest {
        prediction: single([0.5, -2.0]),
        target: single([0.0, 0.0]),
        ..message(json!({"loss": {"huber": {"delta": delta}}, "gradient": true}))
    };
    for unit in [1e-320, 1e-200, 1e-42, 1e200] {
        let reply =
            evaluate(&pb::EvaluateRequest { weight: column(&[unit, 3.0 * unit]), ..huber(1.0) });
        assert_close(
            &[&[reply.loss][..], &values(&reply.gradient)].concat(),
            &[1.15625, 0.125, -0.75],
            1e-12,
            0.0,
            unit,
        );
    }
    assert_close(&[evaluate(&huber(1e-60)).loss], &[1.25e-60], 1e-12, 0.0, "tiny delta");
    assert_eq!(evaluate(&huber(1e60)).loss, 1.0625);
    let far = evaluate(&pb::EvaluateRequest { target: column(&[1e45, 1e45]), ..huber(1e-9) });
    assert_close(&[far.loss], &[1e36], 1e-12, 0.0, "far target");
    let apart = evaluate(&pb::EvaluateRequest {
        prediction: single([3e38, 0.0]),
        target: single([-3e38, 0.0]),
        ..huber(0.25)
    });
    assert_close(&[apart.loss], &[0.75e38], 1e-7, 0.0, "residual beyond float32");
}

#[test]
fn a_mean_that_fits_is_not_lost_to_a_sum_that_does_not() {
    let request = json!({"loss": {"absolute_error": {}}, "prediction": {"values": vec![1.5e308; 40]}, "target": {"values": vec![0; 40]}});
    assert_close(&[evaluate(&message(request)).loss], &[1.5e308], 1e-15, 0.0, "mean");
}

#[test]
fn the_library_reads_views_in_any_memory_order() {
    let (prediction, target) = (array![[0.5_f32, 3.0], [-2.0, 0.0]], array![[0_i32, 1], [0, 0]]);
    let batch = Batch { reduction: Reduction::None, ..Batch::new(prediction.t(), target.view()) };
    let huber = Loss::from(Huber::new(1.0).unwrap());
    let losses = huber.evaluate::<f32>(&batch, &Context::default()).unwrap().losses;
    assert_eq!(losses.unwrap(), array![[0.125, 2.5], [2.5, 0.0]].into_dyn());
}
