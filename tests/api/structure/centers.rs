//! The minimum covariance determinant and the geometric median.

use itertools::{Itertools, izip};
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
fn tables_without_a_covariance_and_idle_settings_are_refused() {
    let data = normals(&mut seeded(3), 60);
    let doubled = data.iter().flat_map(|&value| [value, 2.0 * value]).collect();
    assert_refused(&request(doubled, 2), Reason::CollinearFeatures, "data");
    assert_refused(&request(data.clone(), 10), Reason::TooFewRows, "data");
    assert_refused(&request(vec![0.0; 300 * 400], 300), Reason::LimitExceeded, "data");
    let idle = pb::CenterRequest { geometric_median: true, l1: Some(0.1), ..request(data, 2) };
    assert_refused(&idle, Reason::InvalidParameter, "l1");
}
