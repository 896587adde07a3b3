//! Parameters by maximum likelihood.

use itertools::{Itertools, iproduct, izip};
use lossd::Reason;
use lossd::grpc::pb;
use serde_json::{Value, json};

use super::{GAUSSIAN, answer, assert_refused, by, local_level, request, walk};
use crate::support::*;

fn estimated(starts: &[(&str, f64)]) -> Value {
    starts
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value, "estimate": true}))
        .collect()
}

/// Independent normal observations, whose estimates have a closed form.
fn independent(mean: &str, parameters: Value) -> Value {
    json!({
        "states": ["x"], "transition": ["x"], "observation": [format!("x + {mean}")], "parameters": parameters,
        "process_covariance": ["0"], "observation_covariance": ["v"], "initial_mean": [0], "initial_covariance": [0],
    })
}

fn found(reply: &pb::FilterResponse) -> (Vec<f64>, Vec<f64>) {
    reply.estimates.iter().map(|own| (own.value, own.standard_error.unwrap_or(f64::NAN))).unzip()
}

fn reasons(reply: &pb::FilterResponse) -> Vec<&str> {
    reply.warnings.iter().map(|warning| &*warning.reason).collect()
}

fn mean_square(series: &[f64], centre: f64) -> f64 {
    series.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / series.len() as f64
}

#[test]
fn a_mean_and_a_variance_are_found_with_their_errors_from_any_start_and_in_any_units() {
    for (unit, start, wide) in
        iproduct!([1e-6, 1.0, 1e6], [(0.0, 1.0), (-50.0, 1e-3), (1e3, 1e4)], [false, true])
    {
        let series = normals(&mut seeded(1), 50).iter().map(|own| unit * (3.0 + own)).collect_vec();
        let mean = series.iter().sum::<f64>() / 50.0;
        let variance = mean_square(&series, mean);
        let mut parameters = estimated(&[("m", start.0), ("v", start.1)]);
        for own in parameters.as_array_mut().unwrap().iter_mut().filter(|_| wide) {
            (own["lower"], own["upper"]) = (json!(-1e30), json!(1e30));
        }
        let reply = answer(&request(&independent("m", parameters), json!({}), &series));
        let ((values, errors), what) = (found(&reply), format!("{unit} from {start:?}, {wide}"));
        assert_close(&values, &[mean, variance], 1e-5, 0.0, &what);
        assert_close(&errors, &[(variance / 50.0).sqrt(), variance / 5.0], 1e-4, 0.0, &what);
        assert!(reply.warnings.is_empty(), "{what}");
    }
}

#[test]
fn a_bound_holds_an_estimate_and_the_others_are_the_best_beside_it() {
    let series = normals(&mut seeded(2), 50);
    for (bounds, start, bound) in [
        (json!({"lower": 1}), 4, 1.0),
        (json!({"upper": -1}), -2, -1.0),
        (json!({"lower": -9, "upper": -2}), -8, -2.0),
    ] {
        let mut parameters = estimated(&[("m", start.into()), ("v", 1.0)]);
        parameters[0].as_object_mut().unwrap().extend(bounds.as_object().unwrap().clone());
        let reply = answer(&request(&independent("m", parameters), json!({}), &series));
        let ((values, errors), variance) = (found(&reply), mean_square(&series, bound));
        assert_eq!((values[0], reply.estimates[0].standard_error), (bound, None));
        assert_close(&[values[1], errors[1]], &[variance, variance / 5.0], 1e-4, 0.0, &bounds);
        assert_eq!(reasons(&reply), ["AT_BOUND"]);
    }
}

#[test]
fn a_variance_whose_best_value_is_0_reaches_it_with_no_bound_given() {
    let series = (0..60).map(|step| f64::from(step % 2 * 2 - 1)).collect_vec();
    let changes =
        json!({"parameters": estimated(&[("q", 1.0), ("v", 5.0)]), "initial_covariance": [0]});
    for method in GAUSSIAN {
        let reply = answer(&by(method, &request(&local_level(), changes.clone(), &series)));
        assert_close(&found(&reply).0, &[0.0, 1.0], 1e-5, 0.0, method);
        assert_eq!(reasons(&reply), ["AT_BOUND"], "{method}");
    }
}

#[test]
fn with_no_outliers_delta_changes_no_estimate_even_at_a_bound() {
    for seed in 0..10 {
        let series = normals(&mut seeded(seed), 40);
        let [plain, robust] = [None, Some(1.345)].map(|delta| {
            let changes =
                json!({"parameters": estimated(&[("q", 1.0), ("v", 1.0)]), "delta": delta});
            answer(&request(&local_level(), changes, &series))
        });
        assert_eq!((plain.estimates, plain.warnings), (robust.estimates, robust.warnings));
    }
}

#[test]
fn parameters_that_stand_in_for_each_other_get_no_errors_but_nearly_collinear_ones_do() {
    let series = normals(&mut seeded(3), 50).iter().map(|own| own + 3.0).collect_vec();
    let parameters = estimated(&[("a", 1.0), ("b", 0.5), ("v", 2.0)]);
    let variance = mean_square(&series, series.iter().sum::<f64>() / 50.0);
    for mean in ["a + b", "a * b"] {
        let reply = answer(&request(&independent(mean, parameters.clone()), json!({}), &series));
        assert_eq!(reasons(&reply), ["UNDETERMINED"], "{mean}");
        let errors = found(&reply).1;
        assert!(errors[0].is_nan() && errors[1].is_nan(), "{mean}");
        assert_close(&errors[2..], &[variance / 5.0], 1e-4, 0.0, mean);
    }
    let years = (0..50).map(|quarter| 2000.0 + f64::from(quarter) / 4.0).collect_vec();
    let inputs = json!({"inputs": {"columns": [numbers_named("year", &years)]}});
    let (values, errors) =
        found(&answer(&request(&independent("a + b * year", parameters), inputs, &series)));
    let centre = years.iter().sum::<f64>() / 50.0;
    let squares = 50.0 * mean_square(&years, centre);
    let slope =
        izip!(&years, &series).map(|(year, value)| (year - centre) * value).sum::<f64>() / squares;
    let variance = variance - slope * slope * squares / 50.0;
    assert_close(
        &[values[1], errors[1]],
        &[slope, (variance / squares).sqrt()],
        1e-4,
        0.0,
        "a trend",
    );
}

#[test]
fn intervals_from_the_errors_cover_and_with_delta_also_among_wild_observations() {
    const SERIES: u64 = 100;
    for delta in [None, Some(1.345)] {
        let changes = json!({"parameters": estimated(&[("q", 1.0), ("v", 3.0)]), "delta": delta, "method": "FILTER_METHOD_EXTENDED"});
        let mut covered = 0;
        for seed in 0..SERIES {
            let (_, mut series) = walk(seed, 300);
            series
                .iter_mut()
                .skip(5)
                .step_by(20)
                .filter(|_| delta.is_some())
                .for_each(|value| *value += 40.0);
            let (values, errors) =
                found(&answer(&request(&local_level(), changes.clone(), &series)));
            // A variance's interval is taken on its logarithm.
            covered += izip!(values, errors, [0.25, 1.0])
                .filter(|(value, error, truth)| (value / truth).ln().abs() < 1.96 * error / value)
                .count();
        }
        // Three deviations below 95% of 200.
        assert!((181..200).contains(&covered), "{covered} with {delta:?}");
    }
}

#[test]
fn a_likelihood_with_no_maximum_is_refused_and_so_are_particles() {
    let model = independent("m", estimated(&[("m", 1.0), ("v", 1.0)]));
    assert_refused(&request(&model, json!({}), &[2.0; 10]), Reason::NotConverged, "parameters");
    assert_refused(
        &by("PARTICLE", &request(&model, json!({}), &[1.0, 2.0])),
        Reason::InvalidParameter,
        "parameters",
    );
}
