//! Default intervals cover the truth on designs where the usual formulas do not.
//! `LOSSD_COVERAGE_TABLES` sets how many tables of each design are drawn.

use itertools::{Itertools, izip};
use lossd::grpc::pb;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::degenerate::refusal;
use super::predict::{ends, predict};
use super::table::Table;
use crate::support::*;

/// A table whose true coefficients are all 0, the request's other fields, and the rows to cover.
type Draw = (Table, Value, Vec<Vec<f64>>);

pub fn three_estimators() -> [Value; 3] {
    [json!({}), json!({"m": {}}), json!({"m": {"loss": {"tukey_biweight": {}}}})]
}

fn plain(rng: &mut Rng, count: usize, width: usize) -> Draw {
    let table = Table { target: normals(rng, count), ..Table::normal(rng, count, width) };
    (table, json!({}), Table::normal(rng, 10, width).rows)
}

/// The first `size` rows are a level, whose errors have standard deviation `spread`.
fn level(rng: &mut Rng, count: usize, size: usize, spread: f64) -> Draw {
    let rows = (0..count).map(|row| vec![f64::from(row < size)]).collect();
    let mut target = normals(rng, count);
    target[..size].iter_mut().for_each(|y| *y *= spread);
    (Table { rows, target }, json!({}), vec![vec![1.0]])
}

/// Clusters of 10 that share half of their variance. The feature marks the first `marked` of them
/// or, if that is 0, is itself clustered.
fn clustered(rng: &mut Rng, clusters: usize, marked: usize) -> Draw {
    let (mut table, _, mut at) = plain(rng, 10 * clusters, 1);
    let (shifts, places) = (normals(rng, clusters), normals(rng, clusters));
    let ids = (0..10 * clusters).map(|row| row % clusters).collect_vec();
    for (row, y, &id) in izip!(&mut table.rows, &mut table.target, &ids) {
        *y += shifts[id];
        row[0] = if marked > 0 { f64::from(id < marked) } else { row[0] + places[id] };
    }
    if marked > 0 {
        at = vec![vec![1.0]];
    }
    (table, json!({"cluster": {"values": ids}}), at)
}

fn trend(rng: &mut Rng, count: usize, rho: f64) -> Draw {
    let mut target = normals(rng, count);
    target[0] /= (1.0 - rho * rho).sqrt();
    (1..count).for_each(|t| target[t] += rho * target[t - 1]);
    let rows = (0..count).map(|t| vec![t as f64]).collect();
    let at = vec![vec![0.0], vec![count as f64]];
    (Table { rows, target }, json!({"inference": "INFERENCE_AUTOCORRELATED"}), at)
}

fn request(table: &Table, estimator: &Value, fields: &Value) -> pb::FitRequest {
    let mut all = estimator.clone();
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    table.request(&all)
}

/// The fraction of intervals that hold 0. A fit that gives none counts as a miss.
fn coverage(draw: fn(&mut Rng) -> Draw, tables: u64, estimator: &Value, asymptotic: bool) -> f64 {
    let covered = (0..tables).into_par_iter().map(|seed| {
        let (table, mut fields, at) = draw(&mut seeded(seed));
        if asymptotic {
            fields = json!({"inference": "INFERENCE_ASYMPTOTIC"});
        }
        let model = fit(&request(&table, estimator, &fields)).model;
        let reply = predict(&model, Table { rows: at.clone(), target: Vec::new() }.features());
        let intervals =
            if reply.confidence.is_some() { ends(&reply.confidence) } else { Vec::new() };
        intervals.iter().filter(|(low, high)| (*low..=*high).contains(&0.0)).count() as f64
            / at.len() as f64
    });
    covered.sum::<f64>() / tables as f64
}

#[test]
fn default_intervals_cover_on_hard_designs() {
    type Design = (&'static str, fn(&mut Rng) -> Draw);
    let designs: [Design; 12] = [
        ("10 rows, 1 feature", |rng| plain(rng, 10, 1)),
        ("200 rows, 2 features", |rng| plain(rng, 200, 2)),
        ("50 rows, 24 features", |rng| plain(rng, 50, 24)),
        ("a level of 1 row in 20", |rng| level(rng, 20, 1, 1.0)),
        ("a level of 2 rows in 20", |rng| level(rng, 20, 2, 1.0)),
        ("a level of 3 rows in 20", |rng| level(rng, 20, 3, 1.0)),
        ("10 of 50 rows three times as noisy", |rng| level(rng, 50, 10, 3.0)),
        ("40 of 200 rows three times as noisy", |rng| level(rng, 200, 40, 3.0)),
        ("30 clusters of 10", |rng| clustered(rng, 30, 0)),
        ("10 clusters of 10", |rng| clustered(rng, 10, 0)),
        ("3 treated clusters of 10", |rng| clustered(rng, 10, 3)),
        ("a trend of 200 rows, AR(1) 0.7", |rng| trend(rng, 200, 0.7)),
    ];
    let asked = std::env::var("LOSSD_COVERAGE_TABLES").ok().map(|tables| tables.parse().unwrap());
    for (name, draw) in designs {
        let tables = asked.unwrap_or(if name.contains("24") { 60 } else { 400 });
        let found = three_estimators().map(|estimator| coverage(draw, tables, &estimator, false));
        if asked.is_some() {
            let usual =
                three_estimators().map(|estimator| coverage(draw, tables, &estimator, true));
            println!(
                "| {name} | {:.2} | {:.2} |",
                found.iter().format(" / "),
                usual.iter().format(" / ")
            );
        }
        // 0.92, less two standard errors of the simulation.
        let least = 0.92 - 2.0 * (0.92 * 0.08 / tables.max(400) as f64).sqrt();
        assert!(found.iter().all(|share| (least..0.995).contains(share)), "{name}: {found:?}");
    }
}

#[test]
fn with_many_rows_default_errors_are_the_asymptotic_ones() {
    let mut table = Table::contaminated(&mut seeded(1), 20_000, 2);
    table.rows.iter_mut().enumerate().for_each(|(row, x)| x.push(f64::from(row % 7 == 0)));
    for estimator in three_estimators() {
        let usual =
            fit(&request(&table, &estimator, &json!({"inference": "INFERENCE_ASYMPTOTIC"})));
        let default = fit(&table.request(&estimator));
        assert_eq!(parameters(&default), parameters(&usual));
        assert_close(&default.standard_errors, &usual.standard_errors, 0.04, 0.0, &estimator);
    }
}

#[test]
fn a_level_whose_rows_disagree_gets_a_wide_error_and_a_warning_in_either_order() {
    let (mut table, ..) = level(&mut seeded(2), 200, 2, 1.0);
    table.target[..2].copy_from_slice(&[-10.0, 10.0]);
    for estimator in three_estimators() {
        let (forward, backward) = (
            fit(&table.request(&estimator)),
            fit(&table.select((0..200).rev()).request(&estimator)),
        );
        assert_close(&parameters(&forward), &parameters(&backward), 0.0, 1e-6, &estimator);
        // The mean of the two has a standard error of 10.
        assert!((10.0..20.0).contains(&forward.standard_errors[1]), "{estimator}: {forward:?}");
        assert_eq!(concerns(&forward), ["LOCAL_BREAKDOWN"]);
        assert_eq!(
            (&forward.warnings[0].rows[..], &backward.warnings[0].rows[..]),
            (&[0, 1][..], &[198, 199][..])
        );
    }
}

#[test]
fn a_level_of_two_on_either_side_of_hubers_fit_has_a_bounded_error() {
    let (mut table, ..) = level(&mut seeded(3), 2_000, 2, 1.0);
    table.target[..2].copy_from_slice(&[-2.0, 2.0]);
    let error = fit(&table.request(&json!({"m": {}}))).standard_errors[1];
    assert!((2.0..8.0).contains(&error), "{error}");
}

#[test]
fn copies_of_a_row_within_its_cluster_add_no_certainty() {
    let table = Table::normal(&mut seeded(4), 300, 2);
    let copies = (0..300).cycle().take(1_500).collect_vec();
    let ids = copies.iter().map(|&row| i64::MAX - row as i64).collect();
    let cluster = Some(pb::Tensor::raw(&[1_500], ids));
    for estimator in three_estimators() {
        let clustered = pb::FitRequest {
            cluster: cluster.clone(),
            ..table.select(copies.clone()).request(&estimator)
        };
        let (got, want) = (fit(&clustered), fit(&table.request(&estimator)));
        assert_close(&got.standard_errors, &want.standard_errors, 0.05, 0.0, &estimator);
        assert!(got.warnings.is_empty());
    }
    let (table, fields, _) = clustered(&mut seeded(5), 10, 0);
    assert_eq!(concerns(&fit(&table.request(&fields))), ["FEW_CLUSTERS"]);
}

#[test]
fn a_setting_that_an_estimator_cannot_honour_is_refused() {
    let table =
        Table { target: vec![1.0, 0.0, 1.0, 1.0, 0.0, 0.0], ..Table::normal(&mut seeded(6), 6, 1) };
    let (ids, serial) = (json!({"values": [0, 0, 1, 1, 2, 2]}), "INFERENCE_AUTOCORRELATED");
    let poisson = json!({"loss": {"poisson": {}}});
    let cases = [
        (json!({"weight_kind": "WEIGHT_KIND_SAMPLING"}), "weight_kind"),
        (json!({"quantile": {}, "inference": serial}), "inference"),
        (json!({"isotonic": {}, "cluster": ids}), "cluster"),
        (
            json!({"penalized": {"loss": {"squared_error": {}}, "l1": 1}, "inference": "INFERENCE_ASYMPTOTIC"}),
            "inference",
        ),
        (json!({"penalized": poisson, "min_scale": 1}), "min_scale"),
        (json!({"penalized": poisson, "outlier_threshold": 3}), "outlier_threshold"),
        (json!({"cluster": ids, "inference": serial}), "cluster"),
        (json!({"cluster": {"values": [0, 0, 1, 1.5, 2, 2]}}), "cluster[3]"),
        (json!({"cluster": {"values": [7, 7, 7, 7, 7, 7]}}), "cluster"),
        (json!({"cluster": {"values": [0, 1]}}), "cluster"),
        (json!({"inference": serial, "weight": {"values": [1, 0, 2, 1, 1, 1]}}), "weight[2]"),
        (json!({"inference": 9}), "inference"),
        (json!({"outlier_threshold": 0}), "outlier_threshold"),
        (json!({"min_scale": -1}), "min_scale"),
    ];
    for (request, field) in cases {
        assert_eq!(refusal(&table.request(&request)).field(), Some(field), "{request}");
    }
}
