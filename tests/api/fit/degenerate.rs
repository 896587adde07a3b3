//! Exact fits, collinear columns, too little data and caps on iterations.

use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use lossd::{Error, Reason};
use prost::Message;
use serde_json::json;

use super::{equivariant_estimators, robust_estimators, table::Table};
use crate::support::*;

#[track_caller]
pub fn refusal(request: &pb::FitRequest) -> Error {
    request.answer(&Context::default()).expect_err("the request was answered")
}

#[test]
fn an_exact_fit_has_scale_zero_and_names_the_rows_off_the_plane() {
    for (estimator, origin) in itertools::iproduct!(robust_estimators(), [0.0, 1.8e9]) {
        let mut table = Table::normal(&mut seeded(1), 60, 3);
        table.target = table.rows.iter().map(|row| Table::plane(row)).collect();
        table.rows.iter_mut().for_each(|row| row[0] = origin + 3600.0 * row[0]);
        for (row, shift) in [(4, 50.0), (17, -0.001), (33, 900.0)] {
            table.target[row] += shift;
        }
        let reply = fit(&pb::FitRequest { diagnostics: true, ..table.request(&estimator) });
        assert_eq!(
            (reply.exact_fit, reply.scale, &reply.outliers[..]),
            (true, 0.0, &[4, 17, 33][..]),
            "{estimator}"
        );
        assert_close(&parameters(&reply)[1..], &[2.0 / 3600.0, 3.0, 4.0], 1e-9, 0.0, &estimator);
        assert_eq!(reply.standard_errors, [0.0; 4]);
        assert_eq!(values(&reply.robust_weights).iter().sum::<f64>(), 57.0);
    }
}

#[test]
fn a_constant_target_is_an_exact_fit() {
    for (estimator, constant) in itertools::iproduct!(equivariant_estimators(), [0.0, 0.1, -3e200])
    {
        let table = Table { target: vec![constant; 20], ..Table::normal(&mut seeded(2), 20, 2) };
        let reply = fit(&table.request(&estimator));
        assert_eq!(
            (reply.exact_fit, reply.scale, parameters(&reply)),
            (true, 0.0, vec![constant, 0.0, 0.0]),
            "{estimator}"
        );
        assert!(reply.outliers.is_empty());
    }
}

#[test]
fn small_noise_on_large_values_is_not_taken_for_an_exact_fit() {
    for estimator in equivariant_estimators() {
        let mut table = Table::normal(&mut seeded(3), 200, 1);
        let plain = fit(&table.request(&estimator));
        table.target.iter_mut().for_each(|y| *y = 1.8e9 + 1e-4 * *y);
        assert_close(
            &[fit(&table.request(&estimator)).scale],
            &[1e-4 * plain.scale],
            0.01,
            0.0,
            &estimator,
        );
    }
}

#[test]
fn collinear_columns_are_refused_by_name() {
    type Change = fn(usize, &mut [f64]);
    let cases: [(Change, &str); 5] = [
        (|_, row| row[3] = row[1], "column 3 is a linear combination of column 1."),
        (|_, row| row[2] = 7.0, "column 2 is constant"),
        (
            |_, row| row[3] = 1e9 * row[0] - 0.5e9 * row[2] + 3e9,
            "column 3 is a linear combination of column 0, column 2, the intercept.",
        ),
        (
            |i, row| (row[0], row[1]) = ((i % 2) as f64, ((i + 1) % 2) as f64),
            "column 1 is a linear combination of column 0, the intercept.",
        ),
        // An end time that is start plus duration, up to the rounding of a timestamp.
        (
            |_, row| (row[0], row[2]) = (1.8e9 + row[0], 1.8e9 + row[0] + row[1]),
            "column 2 is a linear combination of column 0, column 1.",
        ),
    ];
    for ((change, words), estimator) in itertools::iproduct!(cases, equivariant_estimators()) {
        let mut table = Table::normal(&mut seeded(4), 50, 4);
        table.rows.iter_mut().enumerate().for_each(|(i, row)| change(i, row));
        let error = refusal(&table.request(&estimator));
        assert_eq!((error.reason(), error.field()), (Reason::CollinearFeatures, Some("features")));
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn every_redundant_column_is_listed_in_a_detail_and_no_other() {
    let mut table = Table::normal(&mut seeded(4), 60, 9);
    for (i, row) in table.rows.iter_mut().enumerate() {
        (row[0], row[1], row[3]) = (0.0, 1.8e9 + 1e7 * row[1], row[2]);
        (4..7).for_each(|column| row[column] = f64::from(i % 3 == column - 4));
        row[8] = row[7] - 2.0 * row[4];
    }
    let status = tonic::Status::from(refusal(&table.request(&json!({}))));
    let details = tonic_types::Status::decode(status.details()).unwrap().details;
    let ours = details.iter().find(|any| any.type_url.ends_with("/lossd.v1.CollinearFeatures"));
    let found = pb::CollinearFeatures::decode(&ours.unwrap().value[..]).unwrap();
    assert_eq!(
        (found.redundant_columns, reason(&status)),
        (vec![0, 3, 6, 8], "COLLINEAR_FEATURES".into())
    );
}

#[test]
fn collinearity_is_seen_through_the_rounding_of_float32() {
    let table = Table::normal(&mut seeded(5), 50, 2);
    let cells = table
        .rows
        .iter()
        .flat_map(|row| [row[0] as f32, row[1] as f32, row[0] as f32 + row[1] as f32]);
    let request = pb::FitRequest {
        features: Some(pb::Tensor::raw(&[50, 3], cells.collect())),
        ..table.request(&json!({"m": {}}))
    };
    assert_eq!(refusal(&request).reason(), Reason::CollinearFeatures);
}

#[test]
fn one_huge_row_does_not_make_columns_collinear() {
    let mut table = Table::normal(&mut seeded(6), 200, 3);
    table.rows[9] = vec![1e12; 3];
    table.target[9] = Table::plane(&table.rows[9]);
    assert_close(
        &parameters(&fit(&table.request(&json!({"m": {}})))),
        &table.truth(),
        0.0,
        0.3,
        "huge row",
    );
}

#[test]
fn counts_that_sum_to_little_are_pointed_to_sampling_weights() {
    let table = Table::normal(&mut seeded(7), 50, 2);
    for estimator in equivariant_estimators() {
        let (weight, weight_kind) = (column(&[0.02; 50]), pb::WeightKind::Counts.into());
        let error = refusal(&pb::FitRequest { weight, weight_kind, ..table.request(&estimator) });
        assert_eq!(error.field(), Some("weight"));
        assert!(error.to_string().contains("weight_kind to sampling"), "{error}");
    }
}

#[test]
fn a_cap_on_iterations_returns_the_last_iterate_as_unconverged() {
    let table = Table::contaminated(&mut seeded(8), 100, 3);
    for estimator in equivariant_estimators() {
        let capped =
            |cap| pb::FitRequest { max_iterations: Some(cap), ..table.request(&estimator) };
        let (short, long) = (fit(&capped(1)), fit(&capped(500)));
        assert_eq!(
            (short.converged, short.iterations, long.converged),
            (false, 1, true),
            "{estimator}"
        );
        assert_eq!(refusal(&capped(0)).field(), Some("max_iterations"));
    }
}
