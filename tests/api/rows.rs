//! Per-row losses at sizes and ties that the reference cases do not reach.

use itertools::{Itertools, iproduct, izip};
use lossd::Reason;
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::*;

fn request(
    loss: Value,
    prediction: (&[usize], Vec<f64>),
    target: (&[usize], Vec<f64>),
) -> pb::EvaluateRequest {
    pb::EvaluateRequest {
        prediction: Some(pb::Tensor::listed(prediction.0, prediction.1)),
        target: Some(pb::Tensor::listed(target.0, target.1)),
        ..message(json!({"loss": loss, "reduction": "REDUCTION_NONE", "gradient": true}))
    }
}

#[test]
fn cross_entropy_matches_its_formula_for_any_number_of_classes() {
    let mut rng = seeded(1);
    for classes in (1..70).chain([50_000]) {
        let logits =
            normals(&mut rng, 3 * classes).iter().map(|&x| f64::from(3.0 * x as f32)).collect_vec();
        let labels = [0, classes / 2, classes - 1];
        let (mut losses, mut gradient) = (Vec::new(), Vec::new());
        for (row, label) in izip!(logits.chunks(classes), labels) {
            let sum: f64 = row.iter().map(|x| x.exp()).sum();
            losses.push(sum.ln() - row[label]);
            gradient.extend(
                row.iter().enumerate().map(|(class, x)| x.exp() / sum - f64::from(class == label)),
            );
        }
        let request = request(
            json!({"cross_entropy": {}}),
            (&[3, classes], logits),
            (&[3], labels.map(|label| label as f64).to_vec()),
        );
        for (request, tolerance) in [(in_float32(&request), 1e-5), (request, 1e-12)] {
            let reply = evaluate(&request);
            assert_close(&values(&reply.losses), &losses, tolerance, 1e-14, classes);
            assert_close(&values(&reply.gradient), &gradient, tolerance, 1e-14, classes);
        }
    }
}

#[test]
fn soft_dtw_matches_its_recurrence_for_any_lengths() {
    let mut rng = seeded(2);
    for (a, b) in iproduct!([1, 2, 15, 16, 17, 33, 70], [1, 3, 16, 41]) {
        let (x, y) = (normals(&mut rng, a), normals(&mut rng, b));
        let distance = |x: &[f64]| {
            let mut table = vec![vec![f64::INFINITY; b + 1]; a + 1];
            table[0][0] = 0.0;
            for (i, j) in iproduct!(0..a, 0..b) {
                let soft = -0.8
                    * [table[i][j], table[i][j + 1], table[i + 1][j]]
                        .iter()
                        .map(|r| (-r / 0.8).exp())
                        .sum::<f64>()
                        .ln();
                table[i + 1][j + 1] = (x[i] - y[j]).powi(2) + soft;
            }
            table[a][b]
        };
        let nudged = |i: usize, by: f64| {
            distance(&x.iter().enumerate().map(|(k, x)| x + by * f64::from(k == i)).collect_vec())
        };
        let gradient = (0..a).map(|i| (nudged(i, 1e-5) - nudged(i, -1e-5)) / 2e-5).collect_vec();
        let reply = evaluate(&request(
            json!({"soft_dtw": {"gamma": 0.8}}),
            (&[1, a], x.clone()),
            (&[1, b], y.clone()),
        ));
        assert_close(&[reply.loss], &[distance(&x)], 1e-12, 1e-12, format_args!("{a} by {b}"));
        assert_close(&values(&reply.gradient), &gradient, 1e-6, 1e-7, format_args!("{a} by {b}"));
    }
}

#[test]
fn multilabel_hinge_matches_the_sum_over_pairs_with_ties() {
    let mut rng = seeded(3);
    for _ in 0..50 {
        let (scores, labels): (Vec<f64>, Vec<f64>) = (0..30)
            .map(|_| (f64::from(rng.random_range(-6..6)) / 2.0, f64::from(rng.random_range(0..2))))
            .unzip();
        let (mut loss, mut gradient) = (0.0, vec![0.0; 30]);
        for (i, j) in iproduct!(0..30, 0..30)
            .filter(|&(i, j)| labels[i] > labels[j] && 1.0 + scores[j] > scores[i])
        {
            (loss, gradient[i], gradient[j]) =
                (loss + 1.0 + scores[j] - scores[i], gradient[i] - 1.0, gradient[j] + 1.0);
        }
        let reply = evaluate(&request(
            json!({"multilabel_hinge": {}}),
            (&[1, 30], scores),
            (&[1, 30], labels),
        ));
        assert_eq!((reply.loss, values(&reply.gradient)), (loss, gradient));
    }
}

#[test]
fn where_box_edges_coincide_the_gradient_is_the_least_between_the_two_sides() {
    let mut rng = seeded(4);
    for (name, _) in iproduct!(["iou", "giou", "diou"], 0..100) {
        let corners = (0..4).map(|_| f64::from(rng.random_range(0..6))).collect_vec();
        let at = |corners: &[f64]| {
            evaluate(&request(
                json!({name: {}}),
                (&[1, 4], corners.to_vec()),
                (&[1, 4], vec![1.0, 1.0, 4.0, 3.0]),
            ))
        };
        let side = |i: usize, by: f64| {
            (at(&corners.iter().enumerate().map(|(k, x)| x + by * f64::from(k == i)).collect_vec())
                .loss
                - at(&corners).loss)
                / by
        };
        let least = (0..4)
            .map(|i| {
                0_f64.clamp(side(i, 1e-7).min(side(i, -1e-7)), side(i, 1e-7).max(side(i, -1e-7)))
            })
            .collect_vec();
        assert_close(
            &values(&at(&corners).gradient),
            &least,
            0.0,
            1e-6,
            format_args!("{name} at {corners:?}"),
        );
    }
}

#[test]
fn box_losses_do_not_depend_on_the_unit() {
    let at = |unit: f64| {
        let [corners, target] = [[0.0, 0.5, 3.0, 2.0], [1.0, 1.0, 4.0, 3.0]]
            .map(|corners| corners.map(|x| x * unit).to_vec());
        let reply = evaluate(&request(json!({"ciou": {}}), (&[1, 4], corners), (&[1, 4], target)));
        values(&reply.gradient).iter().map(|slope| slope * unit).chain([reply.loss]).collect_vec()
    };
    for unit in [1e-200, 1e200] {
        assert_close(&at(unit), &at(1.0), 1e-13, 0.0, unit);
    }
}

#[test]
fn a_block_or_a_table_past_the_limit_is_refused_with_its_size_and_the_alternative() {
    let block = pb::EvaluateRequest {
        hessian: pb::Hessian::Block.into(),
        ..request(
            json!({"cross_entropy": {}}),
            (&[2, 50_000], vec![0.0; 100_000]),
            (&[2], vec![0.0; 2]),
        )
    };
    let table = request(
        json!({"soft_dtw": {}}),
        (&[1, 100_000], vec![0.0; 100_000]),
        (&[1, 100_000], vec![0.0; 100_000]),
    );
    for (request, words) in
        [(block, ["38147 MiB", "HESSIAN_VECTOR_PRODUCT"]), (table, ["228882 MiB", "value alone"])]
    {
        for error in [request.cost().unwrap_err(), request.answer(&Context::default()).unwrap_err()]
        {
            assert!(
                error.reason() == Reason::LimitExceeded
                    && words.iter().all(|words| error.to_string().contains(words)),
                "{error}"
            );
        }
    }
}

#[test]
fn a_refusal_names_the_element_of_the_row() {
    let cases = [
        (
            json!({"cross_entropy": {}}),
            vec![0.0, 0.0, f64::NEG_INFINITY, 0.0],
            (&[2][..], vec![0.0, 0.0]),
            "prediction[1]",
        ),
        (
            json!({"cross_entropy": {"class_weight": [1, -1]}}),
            vec![0.0; 4],
            (&[2], vec![0.0, 0.0]),
            "loss.cross_entropy.class_weight[1]",
        ),
        (
            json!({"crammer_singer": {}}),
            vec![0.0; 4],
            (&[2, 2], vec![1.0, 0.0, 1.0, 1.0]),
            "target[1][1]",
        ),
        (
            json!({"lovasz_hinge": {}}),
            vec![0.0; 4],
            (&[2, 2], vec![1.0, 0.0, -1.0, 1.0]),
            "target[1][0]",
        ),
        (
            json!({"weighted_sum": {"terms": [{"loss": {"cross_entropy": {"ignore_index": 0}}}]}}),
            vec![0.0; 4],
            (&[2], vec![0.0, 0.0]),
            "loss.weighted_sum.terms[0].loss.cross_entropy.ignore_index",
        ),
        (
            json!({"weighted_sum": {"terms": [{"loss": {"huber": {}}}, {"loss": {"poisson": {}}}]}}),
            vec![0.0; 4],
            (&[2, 2], vec![1.0, 0.0, -1.0, 1.0]),
            "target[1][0]",
        ),
    ];
    for (loss, prediction, target, field) in cases {
        assert_eq!(
            request(loss, (&[2, 2], prediction), target)
                .answer(&Context::default())
                .unwrap_err()
                .field(),
            Some(field)
        );
    }
}

#[test]
fn the_fused_passes_agree_with_the_general_ones_in_every_instruction_set() {
    let mut rng = seeded(11);
    let weights = (0..60).map(|row| f64::from(row % 7) / 2.0).collect_vec();
    for (width, &isa) in iproduct!([4, 8, 19, 48, 100, 1500], lossd::numeric::Isa::available()) {
        let mut draw = |count: usize| {
            normals(&mut rng, count).iter().map(|&x| f64::from(4.0 * x as f32)).collect_vec()
        };
        let classes = (0..60).map(|row| (row * 13 % width) as f64).collect_vec();
        let mut logits = draw(60 * width);
        // A confident row, and one with a masked class.
        (
            logits[width + classes[1] as usize],
            logits[3 * width + (classes[3] as usize + 1) % width],
        ) = (50.0, f64::NEG_INFINITY);
        let class_weight = (0..width).map(|class| (class % 3) as f64).collect_vec();
        let by_class = |settings| {
            request(
                json!({"cross_entropy": settings}),
                (&[60, width], logits.clone()),
                (&[60], classes.clone()),
            )
        };
        let stacks = draw(180 * width);
        // No two vectors are further apart than twice the longest is from 0.
        let lengths = stacks.chunks(width).map(|own| own.iter().map(|x| x * x).sum::<f64>().sqrt());
        let farthest = 2.0 * lengths.fold(0.0, f64::max);
        let by_distance = |settings| pb::EvaluateRequest {
            target: None,
            ..request(
                json!({"triplet": settings}),
                (&[60, 3, width], stacks.clone()),
                (&[0], vec![]),
            )
        };
        for (own, is_triplet) in [
            (by_class(json!({})), false),
            (by_class(json!({"class_weight": class_weight, "ignore_index": 2})), false),
            (by_distance(json!({})), true),
            (by_distance(json!({"swap": true, "eps": 0.25})), true),
        ] {
            let own = pb::EvaluateRequest { weight: column(&weights), ..own };
            let general = evaluate(&pb::EvaluateRequest {
                hessian: pb::Hessian::Diagonal.into(),
                ..own.clone()
            });
            for (own, epsilon) in [(in_float32(&own), f32::EPSILON.into()), (own, f64::EPSILON)] {
                // The rounding of a sum of n terms grows as the root of n, in whichever order they
                // are added. Each term has a few roundings of its own.
                let of_sum = (8.0 + (width as f64).sqrt()) * epsilon;
                let heaviest = 3.0;
                // A triplet's loss is the difference of two distances, and its gradient that of two
                // unit vectors. A probability's exponent is rounded too, and is up to 80 here.
                let (rtol, atols) = match is_triplet {
                    true => (of_sum, [2.0 * farthest * heaviest * of_sum, 2.0 * heaviest * of_sum]),
                    false => (of_sum + 80.0 * epsilon, [1e-35; 2]),
                };
                let fused = own.answer(&Context::default().with_isa(isa)).unwrap();
                let pairs =
                    [(&fused.losses, &general.losses), (&fused.gradient, &general.gradient)];
                for ((got, want), atol) in pairs.into_iter().zip(atols) {
                    let what = format_args!("{width}, {:?}", own.loss);
                    assert_close(&values(got), &values(want), rtol, atol, what);
                }
            }
        }
    }
}

#[test]
fn a_fused_pass_lets_no_bad_element_through() {
    for (bad, place) in iproduct!([f64::NAN, f64::INFINITY], [0, 17, 59]) {
        let mut elements = normals(&mut seeded(12), 120);
        elements[60 + place] = bad;
        let by_class = request(
            json!({"cross_entropy": {}}),
            (&[2, 60], elements.clone()),
            (&[2], vec![3.0, 4.0]),
        );
        let by_distance = pb::EvaluateRequest {
            target: None,
            ..request(json!({"triplet": {}}), (&[2, 3, 20], elements), (&[0], vec![]))
        };
        for (own, index) in
            [(by_class, vec![1, place]), (by_distance, vec![1, place / 20, place % 20])]
        {
            for own in [in_float32(&own), own] {
                let error = own.answer(&Context::default()).unwrap_err();
                assert_eq!((error.reason(), error.index()), (Reason::InvalidValue, &index[..]));
            }
        }
    }
}

#[test]
fn a_class_axis_is_the_same_as_rows_of_classes_and_errors_keep_the_callers_indices() {
    let (mut rng, shape) = (seeded(13), [2, 3, 5, 4]);
    let (images, vector) = (normals(&mut rng, 120), normals(&mut rng, 120));
    let by_pixel = |values: &[f64]| {
        iproduct!(0..2, 0..20, 0..3)
            .map(|(image, pixel, class)| values[60 * image + 20 * class + pixel])
            .collect_vec()
    };
    let classes = (0..40).map(|pixel| f64::from(pixel % 3)).collect_vec();
    let with_product = |own: pb::EvaluateRequest, values: Vec<f64>| pb::EvaluateRequest {
        hessian: pb::Hessian::VectorProduct.into(),
        vector: Some(pb::Tensor::listed(&crate::support::shape(&own.prediction), values)),
        ..own
    };
    for name in ["cross_entropy", "softmax_focal"] {
        let whole = with_product(
            request(json!({name: {}}), (&shape, images.clone()), (&[2, 5, 4], classes.clone())),
            vector.clone(),
        );
        let rows = with_product(
            request(json!({name: {}}), (&[40, 3], by_pixel(&images)), (&[40], classes.clone())),
            by_pixel(&vector),
        );
        let (got, want) = (evaluate(&whole), evaluate(&rows));
        assert_eq!(values(&got.losses), values(&want.losses));
        assert_eq!(
            [&got.gradient, &got.hessian].map(|own| by_pixel(&values(own))),
            [&want.gradient, &want.hessian].map(values)
        );
        let mut holed = whole;
        holed.prediction.as_mut().unwrap().values[60 + 2 * 20 + 4 * 4 + 3] = f64::NAN;
        assert_eq!(
            holed.answer(&Context::default()).unwrap_err().field(),
            Some("prediction[1][2][4][3]")
        );
    }
    let last = request(
        json!({"cross_entropy": {"class_axis": -1}}),
        (&[2, 20, 3], by_pixel(&images)),
        (&[2, 20], classes.clone()),
    );
    assert_eq!(crate::support::shape(&evaluate(&last).losses), [2, 20]);
    for (loss, field) in [
        (json!({"cross_entropy": {"class_axis": 4}}), "loss.cross_entropy.class_axis"),
        (json!({"cross_entropy": {"class_axis": 2}}), "target"),
        (json!({"weighted_sum": {"terms": [{"loss": {"cross_entropy": {}}}]}}), "prediction"),
    ] {
        let own = request(loss, (&shape, images.clone()), (&[2, 5, 4], classes.clone()));
        assert_eq!(own.answer(&Context::default()).unwrap_err().field(), Some(field));
    }
}

#[test]
fn impossible_variances_events_and_labels_are_refused_by_their_place() {
    for (loss, prediction, target, field) in [
        (
            "gaussian_nll",
            (&[2, 2][..], vec![0.0, 1.0, 0.0, 0.0]),
            (&[2][..], vec![0.0; 2]),
            "prediction[1][1]",
        ),
        ("cox", (&[1, 2], vec![0.0; 2]), (&[1, 2, 2], vec![1.0, 1.0, 2.0, 2.0]), "target[0][1][1]"),
        ("ctc", (&[1, 3, 2], vec![0.0; 6]), (&[1, 2], vec![1.0, 0.0]), "target[0][1]"),
        ("ctc", (&[2, 2, 2], vec![0.0; 8]), (&[2, 2], vec![1.0, -1.0, 1.0, 1.0]), "target[1]"),
    ] {
        let error =
            request(json!({loss: {}}), prediction, target).answer(&Context::default()).unwrap_err();
        assert_eq!((error.reason(), error.field()), (Reason::InvalidValue, Some(field)));
    }
}

/// The loss of a list of one is 0 whatever its score, so a model trained on such lists learns nothing.
#[test]
fn lists_of_one_are_refused_with_the_shape_that_works() {
    let scores = vec![0.3, -1.0, 2.0, 0.5];
    let outcomes = vec![1.0, 1.0, 2.0, 0.0, 3.0, 1.0, 4.0, 1.0];
    for (loss, target, wrong, right) in [
        ("cox", outcomes, &[4, 1, 2][..], &[1, 4, 2][..]),
        ("listwise_softmax", vec![1.0, 0.0, 2.0, 0.0], &[4, 1], &[1, 4]),
        ("cosine", vec![1.0, 0.0, 2.0, 0.0], &[4, 1], &[1, 4]),
    ] {
        let ask = |shape: &[usize], of_target: &[usize]| {
            request(json!({loss: {}}), (shape, scores.clone()), (of_target, target.clone()))
                .answer(&Context::default())
        };
        for shape in [&[4, 1][..], &[4]] {
            let error = ask(shape, wrong).unwrap_err();
            assert_eq!(error.field(), Some("prediction"));
            assert!(error.to_string().contains("be [1, 4]"), "{error}");
        }
        assert!(values(&ask(&[1, 4], right).unwrap().losses)[0] > 0.0, "{loss}");
    }
    for shape in [&[3, 2, 2][..], &[3, 2, 1, 2]] {
        let pairs = json!({"loss": {"info_nce": {}}, "prediction": {"shape": shape, "values": vec![1; 12]}});
        let error = message::<pb::EvaluateRequest>(pairs).answer(&Context::default()).unwrap_err();
        assert!(error.to_string().contains("be [1, 2, 3, 2]"), "{error}");
    }
}

#[test]
fn scores_of_one_class_are_refused_with_the_loss_that_takes_them() {
    for (loss, binary) in [("kl_divergence", "binary_cross_entropy"), ("multilabel_hinge", "hinge")]
    {
        let ask = |loss: &str| {
            request(json!({loss: {}}), (&[2, 1], vec![0.3, -1.0]), (&[2, 1], vec![0.0, 1.0]))
                .answer(&Context::default())
        };
        let error = ask(loss).unwrap_err();
        assert_eq!(error.field(), Some("prediction"));
        assert!(error.to_string().contains(&format!("use {binary} ")), "{error}");
        assert!(values(&ask(binary).unwrap().losses)[0] > 0.0, "{binary}");
    }
}
