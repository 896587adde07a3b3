//! The default estimator under attack.

use itertools::{Itertools, izip};
use lossd::fit::{Data, Estimator, Options};
use lossd::grpc::pb;
use lossd::numeric::{Context, Isa};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::json;

use super::table::Table;
use crate::support::*;

#[test]
fn forty_percent_of_the_rows_may_be_moved_anywhere() {
    type Attack = fn(&mut Rng, f64, &mut Vec<f64>, &mut f64);
    let attacks: [(&str, Attack); 5] = [
        ("targets", |_, far, _, y| *y += far),
        ("leverage", |_, far, x, y| (x[0], *y) = (x[0] + far, *y - 30.0 * far)),
        ("scatter", |rng, far, x, y| {
            (*x, *y) = (
                normals(rng, x.len()).iter().map(|z| z * far).collect(),
                far * rng.random_range(-900.0..900.0),
            )
        }),
        ("one point", |_, far, x, y| (*x, *y) = (vec![far; x.len()], -50.0 * far * x.len() as f64)),
        ("another plane", |_, _, x, y| *y = 200.0 - *y + x[0]),
    ];
    let mut rng = seeded(1);
    let sizes = [(100, 2), (400, 8), (3_000, 20)];
    for ((name, attack), far, (count, width)) in itertools::iproduct!(attacks, [100.0, 1e12], sizes)
    {
        let mut table = Table::normal(&mut rng, count, width);
        for row in (0..count).filter(|row| row % 5 < 2) {
            attack(&mut rng, far, &mut table.rows[row], &mut table.target[row]);
        }
        let reply = fit(&table.request(&json!({})));
        assert_close(
            &parameters(&reply),
            &table.truth(),
            0.0,
            6.0 / (count as f64).sqrt(),
            format_args!("{name} at {far}, width {width}"),
        );
    }
}

#[test]
fn each_rare_level_follows_the_majority_of_its_rows() {
    let mut rng = seeded(2);
    for count in [200, 20_000] {
        // Level 0, which has no column, and levels 2 to 8 have five rows each, two of them outliers.
        let level = |row: usize| [0, 2, 3, 4, 5, 6, 7, 8].get(row / 5).copied().unwrap_or(1);
        let effects: Vec<f64> = (0..9).map(|_| rng.random_range(-50.0..50.0)).collect();
        let rows = (0..count)
            .map(|row| (1..9).map(|column| f64::from(level(row) == column)).collect())
            .collect();
        let errors = normals(&mut rng, count);
        let outlier =
            |row: usize| if row < 40 && row % 5 < 2 { 30.0 + 40.0 * (row % 5) as f64 } else { 0.0 };
        let target =
            (0..count).map(|row| effects[level(row)] + 0.3 * errors[row] + outlier(row)).collect();
        let mut levels = parameters(&fit(&Table { rows, target }.request(&json!({}))));
        (1..9).for_each(|column| levels[column] += levels[0]);
        assert_close(&levels, &effects, 0.0, 0.8, count);
    }
}

/// The S-scale of `residuals`, by bisection.
fn s_scale(residuals: &[f64], coefficients: usize) -> f64 {
    let (mut low, mut high) = (1e-6_f64, 1e6);
    for _ in 0..50 {
        let scale = (low * high).sqrt();
        let chi = |r: &f64| 1.0 - (1.0 - (r / (1.54764 * scale)).powi(2).min(1.0)).powi(3);
        let too_small =
            residuals.iter().map(chi).sum::<f64>() > (residuals.len() - coefficients) as f64 / 2.0;
        *(if too_small { &mut low } else { &mut high }) = scale;
    }
    high
}

/// The least scale that IRLS reaches from the line through any two rows.
fn least_scale_of_a_line(x: &[f64], y: &[f64]) -> f64 {
    let from_pair = |(i, j): (usize, usize)| {
        let mut slope = (y[j] - y[i]) / (x[j] - x[i]);
        let (mut at_zero, mut scale) = (y[i] - slope * x[i], 0.0);
        for _ in 0..30 {
            let residuals = izip!(x, y).map(|(x, y)| y - at_zero - slope * x).collect_vec();
            scale = s_scale(&residuals, 2);
            let weight = |r: &f64| (1.0 - (r / (1.54764 * scale)).powi(2)).max(0.0).powi(2);
            let sum = |term: fn(f64, f64) -> f64| -> f64 {
                izip!(&residuals, x, y).map(|(r, x, y)| weight(r) * term(*x, *y)).sum()
            };
            let (total, sum_x, sum_y) = (sum(|_, _| 1.0), sum(|x, _| x), sum(|_, y| y));
            slope = (sum(|x, y| x * y) - sum_x * sum_y / total)
                / (sum(|x, _| x * x) - sum_x * sum_x / total);
            at_zero = (sum_y - slope * sum_x) / total;
        }
        scale
    };
    (0..x.len()).tuple_combinations().map(from_pair).fold(f64::INFINITY, f64::min)
}

#[test]
fn a_small_table_gets_the_least_of_all_minima_on_every_instruction_set() {
    let mut rng = seeded(5);
    for round in 0..40 {
        let (mut x, mut y) = (normals(&mut rng, 14), normals(&mut rng, 14));
        (0..round % 7).for_each(|row| (x[row], y[row]) = (3.0 + x[row] / 2.0, y[row] / 2.0 - 4.0));
        let least = least_scale_of_a_line(&x, &y);
        for &isa in Isa::available() {
            let (data, context) = (Data::new(&x[..], &y[..]), Context::default().with_isa(isa));
            let found = lossd::fit::fit(&data, &Estimator::Mm, &Options::default(), &context);
            assert_close(
                &[found.unwrap().scale],
                &[least],
                1e-4,
                0.0,
                format_args!("{round} on {}", isa.name()),
            );
        }
    }
}

#[test]
fn the_seed_does_not_change_a_clear_answer() {
    let request = Table::contaminated(&mut seeded(3), 2_000, 4).request(&json!({}));
    for seed in 1..5 {
        assert_close(
            &parameters(&fit(&pb::FitRequest { seed, ..request.clone() })),
            &parameters(&fit(&request)),
            1e-7,
            0.0,
            seed,
        );
    }
}

#[test]
fn with_many_dummies_neither_the_seed_nor_the_row_order_matters() {
    let lines = include_str!("../../data/wagner-growth.csv").lines().skip(1);
    let (rows, target) = lines
        .map(|line| {
            let cells: Vec<f64> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
            let dummies = |cell: f64, levels| {
                (2..=levels).map(move |level| f64::from(cell == f64::from(level)))
            };
            (
                dummies(cells[1], 21)
                    .chain(dummies(cells[2], 3))
                    .chain(cells[3..].to_vec())
                    .collect(),
                cells[0],
            )
        })
        .unzip();
    let (table, mut order) = (Table { rows, target }, (0..63).collect::<Vec<_>>());
    for seed in 0..12 {
        // robustbase 0.95.0 lmrob with 20,000 resamples. The next minimum is at 4.401.
        let reply = fit(&table.select(order.clone()).request(&json!({"seed": seed})));
        assert_close(&[reply.scale], &[4.329], 0.0, 5e-4, seed);
        order.shuffle(&mut seeded(seed));
    }
}

#[test]
fn two_lines_that_fit_alike_are_reported_as_rivals() {
    let half = Table::normal(&mut seeded(4), 30, 1);
    let mut table = half.select((0..30).chain(0..30));
    table.target.iter_mut().zip(&table.rows).for_each(|(y, row)| *y += 30.0 * row[0]);
    assert!(fit(&table.request(&json!({}))).warnings.is_empty());
    table.target[30..].iter_mut().for_each(|y| *y = -*y);
    assert_eq!(concerns(&fit(&table.request(&json!({})))), ["RIVAL_MINIMUM", "MEAN_DIFFERS"]);
}

fn stackloss(estimator: serde_json::Value) -> pb::FitResponse {
    let data: pb::FitRequest =
        message(include_str!("../../../examples/stackloss.json").parse().unwrap());
    fit(&pb::FitRequest {
        features: data.features,
        target: data.target,
        diagnostics: true,
        ..message(estimator)
    })
}

#[test]
fn r_squared_and_the_covariance_match_r_on_stackloss() {
    // robustbase 0.95.0 summary(lmrob(...)); quantreg 5.94 summary(rq(...), se = "nid") and 1 - rho/rho0.
    let median = stackloss(json!({"quantile": {}, "inference": "INFERENCE_ASYMPTOTIC"}));
    let mm = stackloss(json!({}));
    assert_close(
        &[mm.r_squared(), median.r_squared()],
        &[0.959_278_599, 0.709_785_107],
        1e-5,
        0.0,
        "R²",
    );
    assert_close(
        &median.standard_errors,
        &[7.141_626_787, 0.126_932_715, 0.341_793_002, 0.060_412_331],
        1e-5,
        0.0,
        "standard errors",
    );
    // vcov(lmrob(...)), and summary(rq(...), se = "nid", covariance = TRUE)$cov.
    let lmrob = [
        28.06666,
        -0.11933947,
        -0.86701702,
        -0.057209498,
        -0.11933947,
        0.013789667,
        -0.0067789559,
        -0.0059878928,
        -0.86701702,
        -0.0067789559,
        0.069149552,
        -0.0012139574,
        -0.057209498,
        -0.0059878928,
        -0.0012139574,
        0.0048846026,
    ];
    let rq = [
        51.002833,
        -0.057021608,
        -1.6770812,
        -0.20078469,
        -0.057021608,
        0.016111914,
        -0.021901698,
        -0.0044833625,
        -1.6770812,
        -0.021901698,
        0.11682246,
        0.0073520902,
        -0.20078469,
        -0.0044833625,
        0.0073520902,
        0.0036496498,
    ];
    let asymptotic = stackloss(json!({"inference": "INFERENCE_ASYMPTOTIC"}));
    assert_close(&values(&asymptotic.covariance), &lmrob, 1e-4, 0.0, "MM's covariance");
    assert_close(&values(&median.covariance), &rq, 1e-5, 0.0, "the median's covariance");
}
