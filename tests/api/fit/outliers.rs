//! Clean tables raise few alarms, and far rows are found.

use itertools::{Itertools, izip};
use lossd::grpc::pb;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{coverage::three_estimators, table::Table};
use crate::support::*;

fn estimators() -> Vec<Value> {
    let others = [
        json!({"quantile": {}}),
        json!({"m": {"scale": "SCALE_JOINT"}}),
        json!({"quantile": {"tau": 0.95}}),
        json!({"penalized": {"loss": {"huber": {"delta": 1.345}}, "l1": 0.01}}),
        json!({"isotonic": {}}),
    ];
    three_estimators().into_iter().chain(others).collect()
}

/// The fraction of tables whose reply passes `test`, once the middle row is raised by `spike`.
fn fraction(
    estimator: &Value,
    count: usize,
    spike: f64,
    tables: u64,
    test: impl Fn(&[u32]) -> bool + Sync,
) -> f64 {
    let passed = (0..tables).into_par_iter().filter(|&seed| {
        let mut table = Table::normal(&mut seeded(seed), count, 1);
        table.target[count / 2] += spike;
        test(&fit(&table.request(estimator)).outliers)
    });
    passed.count() as f64 / tables as f64
}

#[test]
fn few_clean_tables_have_any_flag_and_a_row_at_eight_deviations_is_found() {
    let asked = std::env::var("LOSSD_COVERAGE_TABLES").ok().map(|tables| tables.parse().unwrap());
    for estimator in estimators() {
        let rates =
            [(10, 400), (20, 400), (50, 400), (200, 200), (1_440, 60)].map(|(count, tables)| {
                let tables = asked.unwrap_or(tables);
                let alarms = fraction(&estimator, count, 0.0, tables, |rows| !rows.is_empty());
                let found = fraction(&estimator, count, 8.0, tables / 4, |rows| {
                    rows.contains(&(count as u32 / 2))
                });
                // 5%, and two standard errors of the simulation.
                let most = 0.05 + 2.0 * (0.05 * 0.95 / tables as f64).sqrt();
                let fine = alarms <= most && (count < 200 || found > 0.85);
                (format!("{alarms:.2}, {found:.2}"), fine)
            });
        println!("| {estimator} | {} |", rates.iter().map(|rate| &rate.0).format(" | "));
        assert!(rates.iter().all(|rate| rate.1), "{estimator}: {rates:?}");
    }
}

#[test]
fn a_given_threshold_is_exact_and_the_scores_say_why_each_row_was_flagged() {
    let mut table = Table::contaminated(&mut seeded(1), 300, 1);
    table.target[5] = f64::NAN;
    let weight = column(&(0..300).map(|row| f64::from(row != 10)).collect_vec());
    for estimator in estimators() {
        let settings = table.request(&estimator);
        let reply = fit(&pb::FitRequest {
            outlier_threshold: Some(1.5),
            diagnostics: true,
            skip_missing: true,
            weight: weight.clone(),
            ..settings
        });
        let (scores, kept) = (values(&reply.outlier_scores), (0..300).filter(|&row| row != 5));
        let beyond =
            izip!(kept, &scores).filter(|row| row.1.abs() > 1.5).map(|row| row.0).collect_vec();
        assert_eq!(
            (reply.outlier_threshold, scores.len(), &beyond),
            (Some(1.5), 299, &reply.outliers)
        );
        assert!(beyond.len() > 20 && !beyond.contains(&10), "{estimator}");
        if three_estimators().contains(&estimator) {
            let mut want = values(&reply.residuals)
                .iter()
                .map(|residual| residual / reply.scale)
                .collect_vec();
            want[9] = 0.0;
            assert_close(&scores, &want, 1e-9, 1e-9, &estimator);
        }
    }
}

#[test]
fn the_scale_is_that_of_the_noise_at_any_quantile() {
    let table = Table::normal(&mut seeded(2), 4_000, 1);
    for tau in [0.01, 0.5, 0.99, 0.999] {
        let loss = json!({"loss": {"quantile": {"tau": tau}}});
        for estimator in [
            json!({"quantile": {"tau": tau}}),
            json!({"penalized": loss}),
            json!({"isotonic": loss}),
        ] {
            assert_close(&[fit(&table.request(&estimator)).scale], &[1.0], 0.1, 0.0, &estimator);
        }
    }
}

#[test]
fn isotonic_noise_is_measured_whatever_the_order_of_tied_rows() {
    let small = Table {
        rows: (0..7).map(|x| vec![x.into()]).collect(),
        target: vec![1.0, 2.0, 3.1, 3.0, 5.0, 6.0, 70.0],
    };
    assert!(fit(&small.request(&json!({"isotonic": {}}))).outliers.iter().all(|&row| row == 6));

    let rows = (0..2_000).map(|row| vec![f64::from(row % 4)]).collect_vec();
    let target =
        izip!(&rows, normals(&mut seeded(3), 2_000)).map(|(row, z)| row[0] + z).collect_vec();
    let table = Table { rows, target };
    let sorted =
        table.select((0..2_000).sorted_by(|&a, &b| table.target[a].total_cmp(&table.target[b])));
    let scales = [table, sorted].map(|table| fit(&table.request(&json!({"isotonic": {}}))).scale);
    assert_eq!(scales[0], scales[1]);
    assert_close(&scales, &[1.0; 2], 0.1, 0.0, "scale");
}

#[test]
fn a_fit_that_did_not_look_for_outliers_says_so() {
    let mut table = Table::normal(&mut seeded(4), 100, 1);
    table.target.iter_mut().for_each(|y| *y = f64::from(*y > 1.0));
    for estimator in [
        json!({"penalized": {"loss": {"poisson": {}}}}),
        json!({"penalized": {"loss": {"binary_cross_entropy": {}}}}),
        json!({"isotonic": {}}),
    ] {
        let reply = fit(&pb::FitRequest { diagnostics: true, ..table.request(&estimator) });
        assert_eq!(
            (reply.outlier_threshold, reply.outlier_scores, reply.exact_fit),
            (None, None, false),
            "{estimator}"
        );
    }
    assert_eq!(
        concerns(&fit(&table.request(&json!({"isotonic": {}, "outlier_threshold": 3})))),
        ["OUTLIERS_NOT_ASSESSED"]
    );
    let interpolating = json!({"penalized": {"loss": {"squared_error": {}}, "l2": 1e-9}});
    let reply = fit(&Table::normal(&mut seeded(5), 10, 40).request(&interpolating));
    assert_eq!((reply.outlier_threshold, reply.exact_fit), (None, false));
}

#[test]
fn one_wild_value_leaves_r_squared_near_that_of_the_other_rows() {
    let mut table = Table::normal(&mut seeded(6), 200, 2);
    table.target[7] = 9_999.0;
    for estimator in super::robust_estimators() {
        // The features explain 13 of a variance of 14.
        assert_close(
            &[fit(&table.request(&estimator)).r_squared()],
            &[13.0 / 14.0],
            0.0,
            0.04,
            &estimator,
        );
    }
}
