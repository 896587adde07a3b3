//! Matrix completion and barycenters.

use itertools::{Itertools, iproduct, izip};
use lossd::Reason;
use lossd::grpc::pb;
use rand::RngExt;
use serde_json::json;

use super::{answer, assert_refused, root_mean_square};
use crate::support::*;

/// A third of a matrix of rank 3, with noise of 0.1 and every 20th cell wild. Also the whole truth.
fn low_rank(unit: f64) -> (pb::CompleteRequest, Vec<f64>) {
    let mut rng = seeded(1);
    let (left, right, noise) =
        (normals(&mut rng, 3 * 150), normals(&mut rng, 3 * 100), normals(&mut rng, 15_000));
    let at = |&(row, column): &(usize, usize)| {
        unit * (7.0 + (0..3).map(|k| left[3 * row + k] * right[3 * column + k]).sum::<f64>())
    };
    let all = iproduct!(0..150, 0..100).collect_vec();
    let known = all.iter().copied().filter(|_| rng.random_bool(1.0 / 3.0)).collect_vec();
    let seen = izip!(0.., &known, noise).map(|(place, cell, noise)| {
        at(cell) + unit * (0.1 * noise + if place % 20 == 0 { 25.0 } else { 0.0 })
    });
    let places = |cells: &[(usize, usize)]| {
        let (rows, columns): (Vec<f64>, Vec<f64>) =
            cells.iter().map(|&(row, column)| (row as f64, column as f64)).unzip();
        (column(&rows), column(&columns))
    };
    let ((rows, columns), (query_rows, query_columns)) = (places(&known), places(&all));
    let values = column(&seen.collect_vec());
    let request = pb::CompleteRequest {
        shape: vec![150, 100],
        rows,
        columns,
        values,
        query_rows,
        query_columns,
        ..Default::default()
    };
    (request, all.iter().map(at).collect())
}

#[test]
fn a_matrix_with_wild_cells_is_recovered_to_its_noise_in_any_unit() {
    for (unit, smoothed_rank) in [(1.0, false), (1e-8, false), (1e9, true)] {
        let (request, truth) = low_rank(unit);
        let reply = answer(&pb::CompleteRequest { smoothed_rank, ..request.clone() });
        let error = root_mean_square(
            izip!(values(&reply.predictions), &truth).map(|(got, want)| (got - want) / unit),
        );
        // Least squares on the clean cells at the true rank would have 0.04. The nuclear norm also shrinks.
        assert!(error < if smoothed_rank { 0.06 } else { 0.2 }, "{error} in units of {unit}");
        let wild = (0..values(&request.values).len() as u32).step_by(20).collect_vec();
        assert!(
            wild.iter().all(|cell| reply.outliers.contains(cell))
                && reply.outliers.len() <= wild.len() + 2
        );
        let (rank, left, right) = (reply.rank as usize, values(&reply.left), values(&reply.right));
        let corner =
            reply.offset + izip!(&left[..rank], &right[..rank]).map(|(a, b)| a * b).sum::<f64>();
        assert_close(&[corner], &values(&reply.predictions)[..1], 1e-9, 0.0, "the factors");
    }
}

#[test]
fn a_constant_matrix_has_rank_zero_and_no_outliers() {
    let (request, _) = low_rank(1.0);
    let reply = answer(&pb::CompleteRequest {
        values: column(&vec![4.0; values(&request.values).len()]),
        ..request
    });
    assert!(
        reply.rank == 0
            && reply.outliers.is_empty()
            && values(&reply.predictions).iter().all(|&value| value == 4.0)
    );
}

#[test]
fn completion_gives_the_same_bits_on_any_number_of_threads() {
    let (request, _) = low_rank(1.0);
    assert!(on_threads(1, || answer(&request)) == on_threads(3, || answer(&request)));
}

#[test]
fn bad_cells_and_settings_are_refused_by_their_field() {
    let (good, _) = low_rank(1.0);
    for (request, reason, field) in [
        (
            pb::CompleteRequest { shape: vec![150, 4_000_000_000], ..good.clone() },
            Reason::LimitExceeded,
            "shape",
        ),
        (pb::CompleteRequest { penalty: Some(1.0), ..good.clone() }, Reason::MissingField, "delta"),
        (
            pb::CompleteRequest { query_rows: None, ..good.clone() },
            Reason::MissingField,
            "query_rows",
        ),
        (
            pb::CompleteRequest { max_rank: Some(0), ..good.clone() },
            Reason::InvalidParameter,
            "max_rank",
        ),
        (pb::CompleteRequest { columns: column(&[0.0]), ..good }, Reason::ShapeMismatch, "columns"),
    ] {
        assert_refused(&request, reason, field);
    }
}

fn bump(center: f64, unit: f64) -> pb::Tensor {
    let heights = (0..60).map(|step| unit * (-(f64::from(step) - center).powi(2) / 8.0).exp());
    column(&heights.collect_vec()).unwrap()
}

#[test]
fn the_average_of_shifted_bumps_keeps_their_height_in_any_unit() {
    let average = |unit: f64| {
        let series = [22.0, 26.0, 30.0, 34.0, 38.0].map(|center| bump(center, unit)).to_vec();
        let reply = answer(&pb::BarycenterRequest { series, ..Default::default() });
        values(&reply.barycenter).iter().map(|value| value / unit).collect_vec()
    };
    let height = average(1.0).into_iter().fold(0.0, f64::max);
    // The plain mean is a quarter as high.
    assert!((0.8..1.1).contains(&height), "{height}");
    assert_close(&average(1e6), &average(1.0), 0.0, 1e-3, "units");
}

#[test]
fn series_that_cannot_be_averaged_are_refused_by_their_place() {
    let request =
        |settings| pb::BarycenterRequest { series: vec![bump(20.0, 1.0); 2], ..message(settings) };
    assert_refused(
        &request(json!({"weight": {"values": [1, -1]}})),
        Reason::InvalidValue,
        "weight[1]",
    );
    assert_refused(&request(json!({"length": 4_000_000_000_u32})), Reason::LimitExceeded, "series");
    let mut holed = request(json!({}));
    holed.series[1].values[3] = f64::NAN;
    assert_refused(&holed, Reason::InvalidValue, "series[1][3]");
}
