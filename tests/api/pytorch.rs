//! The options that give a loss PyTorch's meaning, and its separate tensors.

use itertools::{Itertools, iproduct};
use lossd::grpc::pb;
use lossd::numeric::Context;
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::*;

type Given<'a> = (&'a [usize], &'a [f64]);

fn request(loss: Value, prediction: Given<'_>, target: Given<'_>) -> pb::EvaluateRequest {
    pb::EvaluateRequest {
        prediction: Some(pb::Tensor::listed(prediction.0, prediction.1.to_vec())),
        target: Some(pb::Tensor::listed(target.0, target.1.to_vec())),
        ..message(json!({"loss": loss, "reduction": "REDUCTION_SUM", "gradient": true}))
    }
}

/// Checks `request` in both float types. Its numbers must be exact in float32.
fn assert_gives(request: &pb::EvaluateRequest, loss: f64, gradient: &[f64]) {
    for (request, tolerance) in [(&in_float32(request), 1e-6), (request, 1e-12)] {
        let reply = evaluate(request);
        assert_close(&[reply.loss], &[loss], tolerance, 0.0, "loss");
        assert_close(&values(&reply.gradient), gradient, tolerance, 1e-15, "gradient");
    }
}

#[test]
fn ctc_of_log_probabilities_adds_up_the_paths_as_they_are() {
    // The paths of two steps that give the label 1 are 01, 10 and 11.
    let scores = [0.5, 1.0, -0.25, 2.0];
    let [late, early, both] = [0.5 + 2.0, 1.0 - 0.25, 1.0 + 2.0].map(f64::exp);
    let total = late + early + both;
    let loss = json!({"ctc": {"from_log_probabilities": true}});
    assert_gives(
        &request(loss, (&[1, 2, 2], &scores), (&[1, 1], &[1.0])),
        -total.ln(),
        &[late, early + both, early, late + both].map(|paths| -paths / total),
    );
}

#[test]
fn a_list_of_classes_ends_at_minus_one_and_counts_repeats() {
    let (mut rng, classes) = (seeded(1), 30);
    for listed in 0..=classes {
        let scores = (0..classes).map(|_| f64::from(rng.random_range(-6..6)) / 2.0).collect_vec();
        let mut list = (0..classes).map(|_| rng.random_range(0..classes) as f64).collect_vec();
        list.get_mut(listed).into_iter().for_each(|end| *end = -1.0);
        let present = list[..listed].iter().map(|&class| class as usize).collect_vec();
        let (mut loss, mut gradient) = (0.0, vec![0.0; classes]);
        for (&i, j) in iproduct!(&present, 0..classes) {
            let slack = 1.0 + scores[j] - scores[i];
            if slack > 0.0 && !present.contains(&j) {
                (loss, gradient[i], gradient[j]) =
                    (loss + slack, gradient[i] - 1.0, gradient[j] + 1.0);
            }
        }
        let (hinge, shape) = (json!({"multilabel_hinge": {"class_lists": true}}), [1, classes]);
        assert_gives(&request(hinge, (&shape, &scores), (&shape, &list)), loss, &gradient);
    }
}

#[test]
fn a_multivariate_normal_adds_up_its_variables() {
    let (means, variances, observations) = ([1.0, -2.0], [4.0, 0.5], [0.0, 1.0]);
    let (loss, prediction) =
        (json!({"gaussian_nll": {"multivariate": true}}), [means, variances].concat());
    assert_gives(
        &request(loss, (&[1, 2, 2], &prediction), (&[1, 2], &observations)),
        (2.0_f64.ln() + 0.25 + 18.0) / 2.0,
        &[0.25, -6.0, 3.0 / 32.0, -17.0],
    );
}

#[test]
fn a_cosines_eps_is_added_to_each_squared_length() {
    // The lengths become 2 and 4, and the cosine 3/8.
    let loss = json!({"cosine_embedding": {"eps": 3}});
    assert_gives(
        &request(loss, (&[1, 2, 2], &[1.0, 0.0, 3.0, 2.0]), (&[1], &[1.0])),
        5.0 / 8.0,
        &[-9.0 / 32.0, -0.25, -7.0 / 128.0, 3.0 / 64.0],
    );
}

#[test]
fn distances_that_tie_under_swap_share_the_gradient() {
    let (loss, vectors) = (json!({"triplet": {"swap": true, "margin": 9}}), [-3, 0, 3, 0, 0, 4]);
    let request = request(loss, (&[1, 3, 2], &vectors.map(f64::from)), (&[0], &[]));
    assert_gives(
        &pb::EvaluateRequest { target: None, ..request },
        10.0,
        &[-0.7, 0.4, 0.7, 0.4, 0.0, -0.8],
    );
}

#[test]
fn separate_matrices_give_what_their_stack_gives() {
    let (count, length) = (1001, 37);
    let stack = normals(&mut seeded(2), count * 2 * length);
    let labels = (0..count).map(|row| f64::from(row % 3 == 0)).collect_vec();
    let loss = json!({"cosine_embedding": {}});
    let whole = request(loss, (&[count, 2, length], &stack), (&[count], &labels));
    let apart = |stack: &[f64], place| {
        stack.chunks(length).skip(place).step_by(2).flatten().copied().collect_vec()
    };
    let matrices = [0, 1].map(|place| pb::Tensor::raw(&[count, length], apart(&stack, place)));
    let target = Some(pb::Tensor::raw(&[count], labels));
    let head = pb::EvaluateRequest { prediction: None, target, ..whole.clone() };
    let job = head.clone().prepare_stacked(matrices.to_vec()).unwrap();
    let ((loss, gradients), wanted) =
        (job.run(&Context::default()).unwrap().reply, evaluate(&whole));
    assert_close(&[loss], &[wanted.loss], 1e-13, 0.0, "loss");
    assert_eq!(
        gradients.into_iter().map(|own| values(&Some(own))).collect_vec(),
        [0, 1].map(|place| apart(&values(&wanted.gradient), place))
    );
    let shorter = pb::Tensor::raw(&[1, length], stack[..length].to_vec());
    assert!(head.prepare_stacked(vec![matrices[0].clone(), shorter]).is_err());
}
