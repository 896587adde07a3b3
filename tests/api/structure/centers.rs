//! The minimum covariance determinant and the geometric median.

use faer::linalg::solvers::DenseSolveCore;
use itertools::{Itertools, iproduct, izip};
use lossd::Reason;
use lossd::grpc::pb;

use super::{answer, assert_refused};
use crate::support::*;

fn request(data: Vec<f64>, width: usize) -> pb::CenterRequest {
    pb::CenterRequest {
        data: Some(pb::Tensor::listed(&[data.len() / width, width], data)),
        ..Default::default()
    }
}

#[test]
fn clean_tables_seldom_raise_an_alarm() {
    let mut rng = seeded(1);
    for (rows, width) in [(15, 1), (30, 3), (100, 5)] {
        let alarms = (0..100)
            .filter(|_| {
                !answer(&request(normals(&mut rng, rows * width), width)).outliers.is_empty()
            })
            .count();
        assert!(alarms <= 10, "{alarms} of 100 tables of {rows} by {width}");
    }
}

#[test]
fn a_cluster_of_a_third_of_many_rows_is_set_apart_in_any_units() {
    let (rows, units, origins) = (3_000, [1.0, 1e-7, 1e5, 60.0], [0.0, 0.0, -1e6, 1.7e9]);
    let mut data = normals(&mut seeded(2), rows * 4);
    data[..rows / 3 * 4].iter_mut().for_each(|value| *value = 6.0 + 0.5 * *value);
    izip!(&mut data, units.iter().cycle(), origins.iter().cycle())
        .for_each(|(value, unit, origin)| *value = origin + unit * *value);
    let reply = answer(&request(data.clone(), 4));
    assert_eq!(reply.outliers, (0..rows as u32 / 3).collect_vec());
    let center = izip!(values(&reply.center), units, origins)
        .map(|(value, unit, origin)| (value - origin) / unit);
    assert_close(&center.collect_vec(), &[0.0; 4], 0.0, 0.1, "center");
    let variances = values(&reply.covariance).into_iter().step_by(5).collect_vec();
    assert_close(&variances, &units.map(|unit| unit * unit), 0.15, 0.0, "variances");
    assert!(on_threads(3, || answer(&request(data, 4))) == reply);
}

#[test]
fn the_best_half_of_a_skewed_table_is_never_flagged() {
    let mut rng = seeded(4);
    for (rows, width) in [(200, 2), (150, 5), (400, 5)] {
        // Rows of very unlike size, as of countries or firms.
        let mut data = normals(&mut rng, rows * width);
        for (row, size) in izip!(data.chunks_mut(width), normals(&mut rng, rows)) {
            row.iter_mut().for_each(|value| *value = (3.0 * size + *value).exp());
        }
        let flagged = answer(&request(data, width)).outliers.len();
        assert!(flagged <= (rows - width) / 2, "{flagged} of {rows}");
    }
}

#[test]
fn the_geometric_median_balances_columns_of_unlike_size() {
    let mut rng = seeded(5);
    for (rows, size, tilt) in iproduct!([6, 51, 200], [1.0, 1e2, 1e4, 1e6, 1e12], [0.0, 1.0]) {
        let mut data = normals(&mut rng, rows * 3);
        for row in data.chunks_mut(3) {
            row[0] *= size;
            row[1] += tilt * row[0];
        }
        let asked = pb::CenterRequest { geometric_median: true, ..request(data.clone(), 3) };
        let center = values(&answer(&asked).center);
        // At the minimum the unit vectors to the rows cancel, but for one unit for each row that it lies on.
        let (mut pull, mut slack) = ([0.0; 3], 1e-6 * rows as f64);
        for row in data.chunks(3) {
            let apart = izip!(row, &center).map(|(a, b)| a - b).collect_vec();
            match apart.iter().fold(0.0, |sum, entry| entry.hypot(sum)) {
                distance if distance < 1e-9 * size => slack += 1.0,
                distance => {
                    izip!(&mut pull, apart).for_each(|(sum, entry)| *sum += entry / distance)
                }
            }
        }
        let force = pull.iter().fold(0.0, |sum, entry| entry.hypot(sum));
        assert!(force <= slack, "{force} on {rows} rows of size {size}");
    }
}

#[test]
fn the_graph_of_correlated_columns_meets_the_conditions_for_a_minimum() {
    let (mut rng, width) = (seeded(6), 40);
    for (correlation, l1) in [(0.9_f64, 0.001), (0.9, 0.1), (0.99, 0.1), (0.9, 2.0)] {
        let mut data = normals(&mut rng, 320 * width);
        for (row, shared) in izip!(data.chunks_mut(width), normals(&mut rng, 320)) {
            let mix = |own: f64| correlation.sqrt() * shared + (1.0 - correlation).sqrt() * own;
            row.iter_mut().for_each(|value| *value = mix(*value));
        }
        let reply = answer(&pb::CenterRequest { l1: Some(l1), ..request(data, width) });
        let (covariance, precision) = (values(&reply.covariance), values(&reply.precision));
        let matrix = faer::Mat::from_fn(width, width, |i, j| precision[i * width + j]);
        let inverse = matrix.llt(faer::Side::Lower).unwrap().inverse();
        for (i, j) in iproduct!(0..width, 0..width) {
            let spreads = (covariance[i * width + i] * covariance[j * width + j]).sqrt();
            let slope = (inverse[(i, j)] - covariance[i * width + j]) / spreads / l1;
            let miss = match precision[i * width + j] {
                _ if i == j => slope.abs(),
                0.0 => slope.abs() - 1.0,
                entry => (slope - entry.signum()).abs(),
            };
            assert!(miss < 1e-3, "{miss} at {i}, {j} under {l1}");
        }
    }
}

#[test]
fn tables_without_a_covariance_and_idle_settings_are_refused() {
    let data = normals(&mut seeded(3), 60);
    let doubled = data.iter().flat_map(|&value| [value, 2.0 * value]).collect();
    assert_refused(&request(doubled, 2), Reason::CollinearFeatures, "data");
    assert_refused(&request(data.clone(), 10), Reason::TooFewRows, "data");
    assert_refused(&request(vec![0.0; 300 * 400], 300), Reason::LimitExceeded, "data");
    let idle = pb::CenterRequest { geometric_median: true, l1: Some(0.1), ..request(data, 2) };
    assert_refused(&idle, Reason::InvalidParameter, "l1");
}
