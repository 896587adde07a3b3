//! What must hold of every loss. The losses come from the descriptor, so none can be left out.

pub mod cases;

use std::f64::consts::PI;

use itertools::{Itertools, izip};
use lossd::grpc::{Call, catalogue, pb};
use lossd::numeric::{Context, Isa};
use serde_json::json;

use crate::support::*;
use cases::select;
use cases::{Case, every_case};

/// Runs `check` on a fresh batch of each case.
fn for_every_case(seed: u64, samples: usize, mut check: impl FnMut(&Case, pb::EvaluateRequest)) {
    let mut rng = seeded(seed);
    for case in every_case() {
        check(&case, case.batch(&mut rng, samples));
    }
}

fn tensors(reply: &pb::EvaluateResponse) -> [Vec<f64>; 3] {
    [&reply.losses, &reply.gradient, &reply.hessian].map(values)
}

#[track_caller]
fn assert_same(
    got: &pb::EvaluateResponse,
    want: &pb::EvaluateResponse,
    tolerance: f64,
    what: impl std::fmt::Display,
) {
    for (got, want) in tensors(got).iter().zip(tensors(want)) {
        assert_close(got, &want, tolerance, tolerance, &what);
    }
    assert_close(
        &[got.loss, got.total_weight],
        &[want.loss, want.total_weight],
        tolerance,
        tolerance,
        what,
    );
}

/// `ciou` holds its alpha constant, so it is checked as `diou` plus that alpha times the aspect term.
fn with_alpha_frozen(at: &pb::EvaluateRequest, moved: &pb::EvaluateRequest) -> [Vec<f64>; 2] {
    let as_loss = |request: &pb::EvaluateRequest, name: &str| {
        evaluate(&pb::EvaluateRequest { loss: Some(message(json!({name: {}}))), ..request.clone() })
    };
    let turn = |f: &[f64], y: &[f64]| {
        (y[2] - y[0]).atan2(y[3] - y[1]) - (f[2] - f[0]).abs().atan2((f[3] - f[1]).abs())
    };
    let [mut losses, mut gradient, _] = tensors(&as_loss(moved, "diou"));
    let (start, now, target, ious) = (
        values(&at.prediction),
        values(&moved.prediction),
        values(&at.target),
        values(&as_loss(at, "iou").losses),
    );
    for (row, weight) in values(&at.weight).into_iter().enumerate() {
        let [start, f, y] = [&start, &now, &target].map(|boxes| &boxes[4 * row..][..4]);
        let (aspect, factor) = (|f| turn(f, y).powi(2) * 4.0 / PI / PI, 8.0 / PI / PI * turn(f, y));
        let alpha = weight * aspect(start) / (ious[row] / weight + aspect(start));
        let (w, h) = (f[2] - f[0], f[3] - f[1]);
        let (by_w, by_h) = (-h.abs() * w.signum(), w.abs() * h.signum());
        losses[row] += alpha * aspect(f);
        for (slope, rate) in gradient[4 * row..].iter_mut().zip([-by_w, -by_h, by_w, by_h]) {
            *slope += alpha * factor * rate / (w * w + h * h);
        }
    }
    [losses, gradient]
}

#[test]
fn gradients_and_symmetric_blocks_match_finite_differences() {
    const STEP: f64 = 1e-6;
    const SAMPLES: usize = 40;
    for_every_case(1, SAMPLES, |case, mut request| {
        request.set_hessian(pb::Hessian::Block);
        let [_, gradient, blocks] = tensors(&evaluate(&request));
        let width = gradient.len() / SAMPLES;
        for element in 0..width {
            let shifted = |by: f64| {
                let mut moved = pb::EvaluateRequest { hessian: 0, ..request.clone() };
                moved
                    .prediction
                    .as_mut()
                    .unwrap()
                    .values
                    .iter_mut()
                    .skip(element)
                    .step_by(width)
                    .for_each(|x| *x += by);
                let [losses, gradient, _] = tensors(&evaluate(&moved));
                if case.description.name == "ciou" {
                    with_alpha_frozen(&request, &moved)
                } else {
                    [losses, gradient]
                }
            };
            let (below, above) = (shifted(-STEP), shifted(STEP));
            let difference = |order: usize| {
                izip!(&above[order], &below[order])
                    .map(|(a, b)| (a - b) / (2.0 * STEP))
                    .collect_vec()
            };
            let of_element =
                |all: &[f64]| all.iter().copied().skip(element).step_by(width).collect_vec();
            assert_close(
                &of_element(&gradient),
                &difference(0),
                1e-6,
                1e-6,
                format_args!("{case}, gradient {element}"),
            );
            assert_close(
                &of_element(&blocks),
                &difference(1),
                1e-6,
                1e-6,
                format_args!("{case}, hessian {element}"),
            );
            assert_eq!(
                of_element(&blocks),
                blocks.chunks(width).skip(element).step_by(width).collect_vec().concat(),
                "{case}"
            );
        }
    });
}

#[test]
fn float32_agrees_with_float64() {
    for_every_case(2, 200, |case, request| {
        assert_same(&evaluate(&in_float32(&request)), &evaluate(&request), 2e-5, case);
    });
}

#[test]
fn every_instruction_set_agrees() {
    for_every_case(3, 200, |case, request| {
        for (request, tolerance) in [(in_float32(&request), 2e-5), (request, 1e-13)] {
            for &isa in &Isa::available()[1..] {
                let got = request.answer(&Context::default().with_isa(isa)).unwrap();
                assert_same(
                    &got,
                    &evaluate(&request),
                    tolerance,
                    format_args!("{case} on {}", isa.name()),
                );
            }
        }
    });
}

#[test]
fn a_sample_gives_the_same_bits_in_a_tail_of_any_length() {
    const SAMPLES: usize = 48;
    for_every_case(4, SAMPLES, |case, request| {
        for (&isa, single) in itertools::iproduct!(Isa::available(), [true, false]) {
            let run = |length: usize| {
                let request = select(&request, &(0..length).collect::<Vec<_>>());
                if single { in_float32(&request) } else { request }
                    .answer(&Context::default().with_isa(isa))
                    .unwrap()
            };
            let whole = tensors(&run(SAMPLES));
            for length in 0..=33 {
                let part = run(length);
                for (part, whole) in tensors(&part).iter().zip(&whole) {
                    assert_eq!(
                        part,
                        &whole[..whole.len() / SAMPLES * length],
                        "{case}, {length} samples"
                    );
                }
                // The listed losses are rounded to float32, which shows in their sum if their signs differ.
                let losses = &whole[0][..length];
                let cancelled: f64 = losses.iter().map(|loss| 2.0 * (-loss).max(0.0)).sum();
                let rounding = if single { f64::from(f32::EPSILON) / 2.0 * cancelled } else { 0.0 };
                assert_close(&[part.loss], &[losses.iter().sum()], 1e-6, 1e-9 + rounding, case);
            }
        }
    });
}

#[test]
fn weight_two_is_the_sample_twice() {
    for_every_case(5, 7, |case, mut request| {
        request.set_reduction(pb::Reduction::Mean);
        request.weight = None;
        let repeated = evaluate(&select(&request, &[0, 1, 2, 3, 4, 5, 6, 6]));
        request.weight = column(&[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0]);
        let weighted = evaluate(&request);
        assert_close(
            &[weighted.loss, weighted.total_weight],
            &[repeated.loss, repeated.total_weight],
            1e-13,
            1e-15,
            case,
        );
        for (got, mut want) in tensors(&weighted).into_iter().zip(tensors(&repeated)).skip(1) {
            let second = want.split_off(got.len());
            want.iter_mut()
                .rev()
                .zip(second.iter().rev())
                .for_each(|(first, second)| *first += second);
            assert_close(&got, &want, 1e-13, 1e-15, case);
        }
    });
}

#[test]
fn dropped_samples_report_zero_and_change_nothing() {
    for_every_case(6, 20, |case, mut request| {
        request.set_reduction(pb::Reduction::Mean);
        let without = evaluate(&select(&request, &(1..20).collect::<Vec<_>>()));
        let mut missing = pb::EvaluateRequest { skip_missing: true, ..request.clone() };
        missing.prediction.as_mut().unwrap().values[0] = f64::NAN;
        request.weight.as_mut().unwrap().values[0] = 0.0;
        request.prediction.as_mut().unwrap().values[0] = f64::INFINITY;
        request.target.iter_mut().for_each(|target| target.values[0] = -7.5);
        for (got, skipped) in [(evaluate(&request), 0), (evaluate(&missing), 1)] {
            assert_eq!(got.skipped, skipped, "{case}");
            assert_close(
                &[got.loss, got.total_weight],
                &[without.loss, without.total_weight],
                1e-13,
                1e-15,
                case,
            );
            for (got, want) in tensors(&got).iter().zip(tensors(&without)) {
                assert_close(got, &[vec![0.0; want.len() / 19], want].concat(), 1e-13, 0.0, case);
            }
        }
    });
}

#[test]
fn the_three_hessian_forms_agree() {
    let mut rng = seeded(7);
    for_every_case(7, 9, |case, request| {
        let with = |form: pb::Hessian, vector| {
            evaluate(&pb::EvaluateRequest { hessian: form.into(), vector, ..request.clone() })
                .hessian
        };
        let blocks = with(pb::Hessian::Block, None);
        let (width, direction) =
            (shape(&blocks)[1], normals(&mut rng, values(&request.prediction).len()));
        assert_eq!(shape(&blocks), [9, width, width], "{case}");
        let blocks = values(&blocks);
        let rows = || blocks.chunks(width).enumerate();
        let diagonal: Vec<f64> = rows().map(|(i, row)| row[i % width]).collect();
        let product: Vec<f64> = rows()
            .map(|(i, row)| row.iter().zip(&direction[i - i % width..]).map(|(a, b)| a * b).sum())
            .collect();
        assert_close(&values(&with(pb::Hessian::Diagonal, None)), &diagonal, 1e-11, 1e-12, case);
        let vector = Some(pb::Tensor::listed(&shape(&request.prediction), direction.clone()));
        assert_close(
            &values(&with(pb::Hessian::VectorProduct, vector)),
            &product,
            1e-11,
            1e-12,
            case,
        );
    });
}

#[test]
fn a_group_is_reduced_as_if_it_were_alone() {
    for_every_case(8, 12, |case, mut request| {
        request.set_reduction(pb::Reduction::Mean);
        let ids: Vec<f64> = (0..12).map(|sample| [900.0, 4.0, 17.0][sample % 3]).collect();
        let groups =
            evaluate(&pb::EvaluateRequest { group: column(&ids), ..request.clone() }).groups;
        assert_eq!(groups.iter().map(|group| group.id).collect::<Vec<_>>(), [4, 17, 900]);
        for (group, first) in groups.iter().zip([1, 2, 0]) {
            let alone = evaluate(&select(&request, &(first..12).step_by(3).collect::<Vec<_>>()));
            assert_close(
                &[group.loss, group.total_weight],
                &[alone.loss, alone.total_weight],
                1e-13,
                1e-14,
                case,
            );
        }
    });
}

#[test]
fn replies_are_bit_identical_on_any_number_of_threads() {
    let mut rng = seeded(9);
    for description in catalogue() {
        let case = Case::at_defaults(description);
        let mut request = case.batch(
            &mut rng,
            if description.argument() != pb::Argument::Rows { 50_001 } else { 9_001 },
        );
        request.set_reduction(pb::Reduction::Mean);
        for request in [in_float32(&request), request] {
            let serial = request.answer(&Context::default().serial()).unwrap();
            assert!(on_threads(3, || evaluate(&request)) == serial, "{case}");
        }
    }
}

#[test]
fn stated_defaults_are_the_ones_used() {
    for_every_case(10, 40, |case, request| {
        if case.is_at_defaults() {
            let stated = case
                .description
                .parameters
                .iter()
                .filter(|parameter| !parameter.default_value.is_empty());
            let parameters = stated.map(|parameter| {
                (parameter.name.clone(), parameter.default_value.parse().unwrap())
            });
            let loss =
                Case { parameters: parameters.chain(case.parameters.clone()).collect(), ..*case }
                    .loss();
            assert_eq!(
                evaluate(&pb::EvaluateRequest { loss, ..request.clone() }),
                evaluate(&request),
                "{case}"
            );
        }
    });
}

#[test]
fn stated_convexity_is_true() {
    let mut rng = seeded(11);
    for_every_case(11, 2_000, |case, request| {
        if !case.is_at_defaults() {
            return;
        }
        let (here, there) =
            (values(&request.prediction), values(&case.batch(&mut rng, 2_000).prediction));
        let losses_at = |share: f64| {
            let mut request = request.clone();
            request.prediction.as_mut().unwrap().values =
                here.iter().zip(&there).map(|(a, b)| a + share * (b - a)).collect();
            values(&evaluate(&request).losses)
        };
        let convex = itertools::izip!(losses_at(0.0), losses_at(0.5), losses_at(1.0))
            .all(|(a, middle, b)| middle <= (a + b) / 2.0 + 1e-9);
        assert_eq!(convex, case.description.convex, "{case}");
    });
}

#[test]
fn extreme_input_gives_finite_numbers_or_a_refusal() {
    let extremes =
        [0.0, 5e-324, 1e-300, 1e-40, 1e-20, 1.0, 90.0, 750.0, 1e20, 3e38, 1e160, f64::MAX];
    for_every_case(12, 3, |case, request| {
        let parameters = [1.0, 1e-300, 1e-12, 1e12, 1e300].map(|factor| {
            let scaled = case.parameters.iter().map(|(name, value)| {
                (
                    name.clone(),
                    value
                        .as_f64()
                        .filter(|_| value.is_f64())
                        .map_or(value.clone(), |x| (x * factor).into()),
                )
            });
            Case { parameters: scaled.collect(), ..*case }.loss()
        });
        let mut answered = 0;
        for (loss, extreme, sign, field) in
            itertools::iproduct!(parameters, extremes, [1.0, -1.0], 0..3)
        {
            let mut request = pb::EvaluateRequest { loss, ..request.clone() };
            let tensors = [&mut request.prediction, &mut request.target, &mut request.weight];
            tensors
                .into_iter()
                .nth(field)
                .unwrap()
                .iter_mut()
                .for_each(|tensor| tensor.values[0] = extreme * sign);
            for reply in [in_float32(&request), request]
                .iter()
                .flat_map(|request| request.answer(&Context::default()))
            {
                assert!(
                    self::tensors(&reply)
                        .concat()
                        .iter()
                        .chain([&reply.loss])
                        .all(|x| x.is_finite()),
                    "{case} at {extreme:e}"
                );
                answered += 1;
            }
        }
        // Any loss takes each of the ten weights that fit float32, in both types.
        assert!(answered >= 20, "{case} answered only {answered}");
    });
}

#[test]
fn the_typed_facts_agree_with_the_words_that_release_one_reads() {
    for loss in catalogue() {
        let pointwise = loss.argument() != pb::Argument::Rows;
        assert_eq!(loss.family.starts_with("Pointwise"), pointwise, "{}", loss.name);
        assert_eq!(loss.target.starts_with("labels"), loss.binary_labels, "{}", loss.name);
        let regression = pointwise && !loss.binary_labels;
        assert_eq!(loss.family == "Pointwise regression", regression, "{}", loss.name);
    }
}
