//! Standardised penalties, and choosing them by cross-validation.

use itertools::{Itertools, izip};
use serde_json::{Value, json};

use super::degenerate::refusal;
use super::table::Table;
use crate::support::*;

fn validated(loss: &str, settings: Value) -> Value {
    json!({"penalized": {"loss": {loss: {}}, "cross_validation": settings}})
}

/// Only the first three features matter.
fn sparse(seed: u64, count: usize, width: usize) -> Table {
    let mut rng = seeded(seed);
    let mut table = Table::normal(&mut rng, count, 3);
    table.rows.iter_mut().for_each(|row| row.extend(normals(&mut rng, width - 3)));
    table
}

#[test]
fn every_convex_loss_gives_the_standardised_fit_at_the_chosen_penalty() {
    let table = sparse(1, 80, 6);
    let classes = table.target.iter().map(|&y| f64::from(y > 1.0)).collect_vec();
    let classes = Table { target: classes, ..table.clone() };
    let of_residuals =
        ["squared_error", "absolute_error", "huber", "log_cosh", "epsilon_insensitive"];
    let of_classes = ["binary_cross_entropy", "hinge", "squared_hinge", "poisson"];
    let cases = of_residuals.map(|loss| (loss, &table)).into_iter();
    for (loss, table) in cases.chain(of_classes.map(|loss| (loss, &classes))) {
        let reply = fit(&table.request(&validated(loss, json!({"l1_ratio": 0.75, "folds": 4}))));
        let path = reply.path.as_ref().unwrap();
        assert_eq!(shape(&path.coefficients), [100, 6]);
        assert_close(&values(&path.coefficients)[..6], &[0.0; 6], 0.0, 1e-9, loss);
        let penalty = path.penalties[path.chosen as usize];
        let settings = json!({"loss": {loss: {}}, "standardize": true, "l1": 0.75 * penalty, "l2": 0.25 * penalty});
        let mut direct = table.request(&json!({"penalized": settings}));
        if let (Some(lossd::grpc::pb::fit_request::Estimator::Penalized(own)), Some(used)) =
            (&mut direct.estimator, &reply.loss)
        {
            own.loss = Some(used.clone());
        }
        assert_close(&[reply.objective], &[fit(&direct).objective], 1e-8, 0.0, loss);
    }
}

#[test]
fn a_tuned_huber_lasso_finds_the_signal_among_outliers_in_any_units() {
    let mut table = sparse(2, 150, 200);
    table.target.iter_mut().step_by(10).for_each(|y| *y += 500.0);
    let reply = fit(&table.request(&validated("huber", json!({}))));
    assert_close(&parameters(&reply)[1..4], &[2.0, 3.0, 4.0], 0.0, 0.8, "signal");
    assert_eq!(reply.outliers, (0..150).step_by(10).collect_vec());

    table.target.iter_mut().for_each(|y| *y *= 1e-6);
    table.rows.iter_mut().for_each(|x| x[0] = 1.7e9 + 1e3 * x[0]);
    let mut want = parameters(&reply)[1..].iter().map(|b| 1e-6 * b).collect_vec();
    want[0] /= 1e3;
    let rescaled = fit(&table.request(&validated("huber", json!({}))));
    assert_close(&parameters(&rescaled)[1..], &want, 1e-4, 1e-12, "other units");
}

#[test]
fn the_rules_choose_as_they_are_defined() {
    let table = sparse(3, 60, 12);
    let [least, simplest] = ["RULE_MINIMUM", "RULE_ONE_STANDARD_ERROR"].map(|rule| {
        fit(&table.request(&validated("squared_error", json!({"rule": rule})))).path.unwrap()
    });
    let best = least.validation_loss.iter().position_min_by(|a, b| a.total_cmp(b)).unwrap();
    let bar = least.validation_loss[best] + least.validation_error[best];
    assert_eq!(least.chosen as usize, best);
    assert_eq!(
        Some(simplest.chosen as usize),
        least.validation_loss.iter().position(|&loss| loss <= bar)
    );
    assert!(izip!(&least.penalties, &least.penalties[1..]).all(|(one, next)| one > next));
}

#[test]
fn folds_follow_the_seed_and_not_the_threads() {
    let table = sparse(4, 60, 8);
    let losses = |seed, threads| {
        let mut request = table.request(&validated("huber", json!({})));
        request.seed = seed;
        on_threads(threads, || fit(&request)).path.unwrap().validation_loss
    };
    assert_eq!(losses(1, 1), losses(1, 3));
    assert_ne!(losses(1, 1), losses(2, 1));
}

#[test]
fn a_class_of_two_rows_is_left_to_every_fold() {
    let table =
        Table { target: (0..40).map(|row| f64::from(row < 2)).collect(), ..sparse(5, 40, 4) };
    for seed in 0..20 {
        let mut request = table.request(&validated("binary_cross_entropy", json!({"folds": 2})));
        request.seed = seed;
        assert!(fit(&request).converged);
    }
}

#[test]
fn settings_that_conflict_are_refused() {
    let table = sparse(6, 6, 3);
    let own = |settings, field: &str| {
        (validated("squared_error", settings), format!("penalized.cross_validation.{field}"))
    };
    let beside = |field: &str| {
        let mut settings = validated("squared_error", json!({}));
        settings["penalized"][field] = json!(1);
        (settings, format!("penalized.{field}"))
    };
    for (settings, field) in [
        own(json!({"l1_ratio": 1.5}), "l1_ratio"),
        own(json!({"penalties": [1, 2]}), "penalties"),
        own(json!({"folds": 1}), "folds"),
        own(json!({"folds": 7}), "folds"),
        own(json!({"folds": 2, "fold": {"values": [0, 1, 0, 1, 0, 1]}}), "fold"),
        own(json!({"fold": {"values": [0, 0, 0, 0, 0, 0]}}), "fold"),
        own(json!({"fold": {"values": [0, 1]}}), "fold"),
        beside("l1"),
        beside("l2"),
        beside("max_nonzero"),
    ] {
        let error = refusal(&table.request(&settings));
        assert!(error.field().unwrap().starts_with(&field), "{settings}: {error}");
    }
}

#[test]
fn a_column_that_is_constant_but_for_rounding_changes_nothing() {
    for (count, width) in [(50, 3), (20, 30)] {
        let without = sparse(5, count, width);
        let mut with = without.clone();
        for (row, roundings) in izip!(&mut with.rows, [0.0, 1.0, -0.5, 0.0, -1.0].iter().cycle()) {
            row.push(1.0 + roundings * f64::EPSILON);
        }
        let standardized = |loss: &str, l1: f64, l2: f64| json!({"penalized": {"loss": {loss: {}}, "standardize": true, "l1": l1, "l2": l2}});
        for settings in [
            standardized("squared_error", 0.01, 0.0),
            standardized("squared_error", 0.0, 0.01),
            standardized("absolute_error", 0.01, 0.0),
            standardized("absolute_error", 0.0, 0.01),
            validated("squared_error", json!({"penalties": [1, 0.1, 0.01]})),
            validated("squared_error", json!({"l1_ratio": 0})),
        ] {
            let expected = [parameters(&fit(&without.request(&settings))), vec![0.0]].concat();
            let got = parameters(&fit(&with.request(&settings)));
            assert_close(&got, &expected, 1e-6, 1e-8, &settings);
        }
    }
}

#[test]
fn the_held_out_squared_error_of_a_tall_table_is_that_of_fitting_each_fold_alone() {
    let (count, folds, penalties) = (900, 3, [2.0, 0.3, 0.01]);
    let plain = sparse(7, count, 5);
    let (mut rare, mut wild) = (plain.clone(), plain.clone());
    // Without the first fold, this column is all zeros.
    izip!(0.., &mut rare.rows).for_each(|(row, x)| x[4] = f64::from(row % 300 == 0));
    (wild.rows[1][0], wild.target[1]) = (1e7, 2e7);
    let weights = (0..count).map(|row| 1.0 + (row % 5) as f64).collect_vec();
    let ids = (0..count).map(|row| row % folds).collect_vec();
    for (table, no_intercept) in [(&plain, false), (&plain, true), (&rare, false), (&wild, false)] {
        let fitted = |settings: &Value, rows: &[usize]| {
            let part = table.select(rows.iter().copied());
            let weight = column(&rows.iter().map(|&row| weights[row]).collect_vec());
            fit(&lossd::grpc::pb::FitRequest { weight, no_intercept, ..part.request(settings) })
        };
        let held_out = |penalty: f64, fold: usize| -> f64 {
            let settings =
                json!({"loss": {"squared_error": {}}, "standardize": true, "l1": penalty});
            let (inside, outside): (Vec<_>, Vec<_>) = (0..count).partition(|&row| ids[row] == fold);
            let model = fitted(&json!({"penalized": settings}), &outside).model.unwrap();
            let error = |row: usize| {
                let terms = izip!(&model.coefficients, &table.rows[row]).map(|(b, x)| b * x);
                model.intercept + terms.sum::<f64>() - table.target[row]
            };
            inside.into_iter().map(|row| weights[row] * error(row).powi(2)).sum()
        };
        let wanted = penalties.map(|penalty| {
            (0..folds).map(|fold| held_out(penalty, fold)).sum::<f64>()
                / weights.iter().sum::<f64>()
        });
        let settings = json!({"penalties": penalties, "fold": {"values": ids}});
        let path = fitted(&validated("squared_error", settings), &(0..count).collect_vec()).path;
        assert_close(&path.unwrap().validation_loss, &wanted, 1e-6, 0.0, no_intercept);
    }
}
