//! Smoothing with no parameter set, by seeded simulation. `--nocapture` shows the rates.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};
use lossd::Reason;
use lossd::grpc::pb;
use rand::RngExt;
use rand_distr::{Distribution, Poisson, StudentT};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{answer, assert_refused, root_mean_square};
use crate::support::*;

fn request(series: &[f64], settings: Value) -> pb::SmoothRequest {
    pb::SmoothRequest { series: column(series), ..message(settings) }
}

/// The mean of `trial` over so many seeds. `LOSSD_SIMULATIONS` raises their number.
fn mean(name: &str, seeds: u64, trial: impl Fn(&mut Rng) -> f64 + Sync) -> f64 {
    let seeds = std::env::var("LOSSD_SIMULATIONS").map_or(seeds, |count| count.parse().unwrap());
    let outcomes: Vec<f64> =
        (0..seeds).into_par_iter().map(|seed| trial(&mut seeded(seed))).collect();
    let mean = outcomes.iter().sum::<f64>() / seeds as f64;
    println!("{name}: {mean:.3}");
    mean
}

/// A random walk whose steps have this deviation.
fn walk(rng: &mut Rng, count: usize, step: f64) -> Vec<f64> {
    let steps = normals(rng, count).into_iter();
    steps
        .scan(0.0, |level, own| {
            *level += step * own;
            Some(*level)
        })
        .collect()
}

fn plus(left: &[f64], right: &[f64]) -> Vec<f64> {
    izip!(left, right).map(|(left, right)| left + right).collect()
}

fn daily(count: usize) -> Vec<f64> {
    (0..count)
        .map(|hour| 5.0 * (TAU * hour as f64 / 24.0).sin() + 2.0 * (TAU * hour as f64 / 12.0).cos())
        .collect()
}

#[test]
fn with_a_tenth_wild_the_error_is_near_that_of_an_oracle_who_knows_them_and_the_noises() {
    for (step, is_seasonal) in [(0.03, false), (0.3, false), (0.1, true)] {
        let ratio = mean(&format!("error over the oracle's, steps of {step}"), 40, |rng| {
            let truth =
                plus(&walk(rng, 300, step), &if is_seasonal { daily(300) } else { vec![0.0; 300] });
            let mut seen = plus(&truth, &normals(rng, 300));
            let mut clean = seen.clone();
            for (seen, clean) in izip!(&mut seen, &mut clean) {
                if rng.random_bool(0.1) {
                    (*seen, *clean) = (*seen + rng.random_range(8.0..30.0), f64::NAN);
                }
            }
            let seasons = if is_seasonal { json!([{"period": 24}]) } else { json!([]) };
            let known = json!({"seasons": seasons, "trend": "TREND_LEVEL", "scale": 1, "level_noise": step, "delta": 100});
            let [ours, oracle] =
                [request(&seen, json!({"seasons": seasons})), request(&clean, known)].map(|own| {
                    root_mean_square(
                        izip!(values(&answer(&own).fitted), &truth)
                            .map(|(fitted, truth)| fitted - truth),
                    )
                });
            ours / oracle
        });
        assert!(ratio < 1.2, "{ratio} at steps of {step}");
    }
}

#[test]
fn series_with_nothing_wrong_seldom_raise_an_alarm() {
    type Draw = fn(&mut Rng, usize) -> Vec<f64>;
    fn counts(rng: &mut Rng, count: usize, mean: f64) -> Vec<f64> {
        Poisson::new(mean).unwrap().sample_iter(rng).take(count).collect()
    }
    let kinds: [(&str, Draw, f64); 8] = [
        ("normal noise", normals, 0.05),
        ("a slow walk", |rng, count| plus(&walk(rng, count, 0.1), &normals(rng, count)), 0.05),
        ("a fast walk", |rng, count| plus(&walk(rng, count, 3.0), &normals(rng, count)), 0.08),
        ("a pure walk", |rng, count| walk(rng, count, 1.0), 0.08),
        (
            "rounded noise",
            |rng, count| normals(rng, count).iter().map(|own| (0.5 * own).round()).collect(),
            0.05,
        ),
        ("counts of 0.2", |rng, count| counts(rng, count, 0.2), 0.05),
        ("counts of 20", |rng, count| counts(rng, count, 20.0), 0.08),
        (
            "t(5) noise",
            |rng, count| StudentT::new(5.0).unwrap().sample_iter(rng).take(count).collect(),
            0.35,
        ),
    ];
    let mut faults = Vec::new();
    for ((name, draw, most), count) in kinds.into_iter().cartesian_product([30, 200, 1000]) {
        let reply = |rng: &mut Rng| answer(&request(&draw(rng, count), json!({})));
        let outliers = mean(&format!("outliers in {count} of {name}"), 100, |rng| {
            f64::from(!reply(rng).outliers.is_empty())
        });
        let shifts = mean(&format!("shifts in {count} of {name}"), 100, |rng| {
            f64::from(!reply(rng).shifts.is_empty())
        });
        faults
            .extend((outliers > most || shifts > 0.06).then_some((name, count, outliers, shifts)));
    }
    assert!(faults.is_empty(), "{faults:?}");
}

#[test]
fn a_spike_and_a_shift_are_found_where_they_are_and_nothing_else() {
    for size in [8.0, 100.0] {
        let found = mean(&format!("spike and shift of {size} found"), 300, |rng| {
            let mut seen = plus(&plus(&walk(rng, 240, 0.05), &daily(240)), &normals(rng, 240));
            seen[60] += size;
            seen[150..].iter_mut().for_each(|value| *value -= size);
            let reply = answer(&request(&seen, json!({"seasons": [{"period": 24}]})));
            f64::from(reply.outliers == [60] && reply.shifts == [150])
        });
        assert!(found >= 0.97, "{found} at {size}");
    }
}

#[test]
fn counts_whose_noise_follows_the_season_raise_no_alarm_and_hide_no_spike() {
    let found = mean("only the spike found in seasonal counts", 100, |rng| {
        let rate = |hour: usize| 30.0 * (1.05 + (TAU * hour as f64 / 24.0).sin());
        let mut seen =
            (0..504).map(|hour| Poisson::new(rate(hour)).unwrap().sample(rng)).collect_vec();
        seen[222] += 70.0;
        f64::from(answer(&request(&seen, json!({"seasons": [{"period": 24}]}))).outliers == [222])
    });
    assert!(found >= 0.9, "{found}");
}

fn office_hours(hour: usize) -> f64 {
    40.0 * f64::from((9..17).contains(&(hour % 24)))
}

#[test]
fn a_shape_that_six_harmonics_cannot_draw_raises_no_alarm_and_hides_no_spike() {
    type Shape = fn(usize) -> f64;
    fn nightly_job(hour: usize) -> f64 {
        30.0 * f64::from(hour % 24 == 2)
    }
    fn is_weekday(hour: usize) -> f64 {
        f64::from(hour / 24 % 7 < 5)
    }
    fn swing(hour: usize) -> f64 {
        (TAU * hour as f64 / 24.0).sin()
    }
    let (day, week) = (&[24][..], &[24, 168][..]);
    let kinds: [(&str, Shape, &[usize], usize); 7] = [
        ("a nightly job", nightly_job, day, 96),
        ("a job on a large swing", |hour| nightly_job(hour) + 500.0 * swing(hour), day, 336),
        ("office hours", office_hours, day, 168),
        ("office hours by five minutes", |step| office_hours(step / 12), &[288], 1152),
        ("office hours on weekdays", |hour| office_hours(hour) * is_weekday(hour), week, 504),
        (
            "a peak at lunch",
            |hour| 60.0 * (-(((hour % 24) as f64 - 13.0) / 1.5).powi(2)).exp(),
            day,
            336,
        ),
        ("quiet weekends", |hour| 15.0 * swing(hour).exp() * (1.0 + is_weekday(hour)), week, 672),
    ];
    for (name, shape, periods, count) in kinds {
        let seasons = periods.iter().map(|period| json!({"period": period})).collect_vec();
        let found = mean(&format!("only the spike found in {name}"), 30, |rng| {
            let mut seen = plus(&(0..count).map(shape).collect_vec(), &normals(rng, count));
            let spike = rng.random_range(0..count);
            seen[spike] += 10.0;
            let reply = answer(&request(&seen, json!({"seasons": seasons})));
            f64::from(reply.outliers == [spike as u32] && reply.shifts.is_empty())
        });
        assert!(found >= 0.85, "{found} in {name}");
    }
}

#[test]
fn a_recurring_jump_is_forecast_and_its_absence_is_an_outlier() {
    let (mut rng, truth) = (seeded(3), (0..264).map(office_hours).collect_vec());
    let mut seen = plus(&truth[..240], &normals(&mut rng, 240));
    // One day starts an hour late, and a reading is lost at the start of another.
    (seen[81], seen[129]) = (seen[81] - 40.0, f64::NAN);
    let seconds = (0..240).map(|hour| 1.7e9 + 3600.0 * f64::from(hour) + rng.random::<f64>());
    let time = json!({"values": seconds.collect_vec()});
    let reply = answer(&request(
        &seen,
        json!({"time": time, "seasons": [{"period": 86400}], "horizon": 24}),
    ));
    assert_eq!((&reply.outliers[..], &reply.shifts[..]), (&[81][..], &[][..]));
    let both = [values(&reply.fitted), values(&reply.forecast)].concat();
    assert_close(&both, &truth, 0.0, 1.0, "office hours");
}

#[test]
fn a_sharp_season_with_next_to_no_noise_is_answered() {
    for seed in 0..40 {
        let (period, mut rng) = (24.5, seeded(seed));
        let dust = normals(&mut rng, 145).into_iter().enumerate();
        let seen = dust.map(|(at, own)| 30.0 * f64::from(at as f64 % period > 6.0) + 1e-9 * own);
        let seen = seen.collect_vec();
        let reply = answer(&request(&seen, json!({"seasons": [{"period": period}]})));
        let close =
            izip!(values(&reply.fitted), &seen).filter(|(own, seen)| (own - *seen).abs() < 3.0);
        assert!(close.count() > 130, "seed {seed}");
    }
}

#[test]
fn a_season_with_its_harmonics_set_has_no_others() {
    let seen = plus(&(0..240).map(office_hours).collect_vec(), &normals(&mut seeded(4), 240));
    let reply = answer(&request(&seen, json!({"seasons": [{"period": 24, "harmonics": 1}]})));
    // A sine of any size and phase obeys this recurrence.
    for (last, own, next) in values(&reply.seasonal).into_iter().tuple_windows() {
        assert!((last + next - 2.0 * (TAU / 24.0).cos() * own).abs() < 1e-9);
    }
}

#[test]
fn the_end_of_a_short_curve_is_followed() {
    // The population of the United States in millions, at each census from 1790 to 1970.
    let census = [
        3.93, 5.31, 7.24, 9.64, 12.9, 17.1, 23.2, 31.4, 39.8, 50.2, 62.9, 76.0, 92.0, 105.7, 122.8,
        131.7, 151.3, 179.3, 203.2,
    ];
    let reply = answer(&request(&census, json!({"horizon": 1})));
    let ends = reply.forecast_interval.unwrap();
    // That of 1980.
    assert!(
        (values(&ends.lower)[0]..values(&ends.upper)[0]).contains(&226.5)
            && values(&reply.forecast)[0] > census[18]
    );
}

#[test]
fn forecast_intervals_cover_new_observations() {
    for (count, step, ahead) in itertools::iproduct!([30, 200], [0.0, 0.3, 3.0], [1, 12]) {
        let covered =
            mean(&format!("coverage {ahead} after {count}, steps of {step}"), 200, |rng| {
                let seen = plus(&walk(rng, count + ahead, step), &normals(rng, count + ahead));
                let ends = answer(&request(&seen[..count], json!({"horizon": ahead})))
                    .forecast_interval
                    .unwrap();
                f64::from(
                    (values(&ends.lower)[ahead - 1]..values(&ends.upper)[ahead - 1])
                        .contains(&seen[count + ahead - 1]),
                )
            });
        // A short series cannot rule out a wandering slope, so its intervals are wide if there is none.
        assert!(
            covered >= 0.89 && (count == 30 || covered <= 0.995),
            "{covered} at {ahead} after {count}, steps of {step}"
        );
    }
}

#[test]
fn the_answer_follows_the_units_of_values_and_of_times() {
    let mut rng = seeded(1);
    let mut seen = plus(&plus(&walk(&mut rng, 200, 0.2), &daily(200)), &normals(&mut rng, 200));
    (seen[17], seen[90]) = (f64::NAN, 40.0);
    let plain = answer(&request(&seen, json!({"seasons": [{"period": 24}], "horizon": 3})));
    assert_eq!(plain.outliers, [90]);
    for (unit, origin) in [(1e-9, 0.0), (1e6, 1e12)] {
        let moved = seen.iter().map(|value| origin + unit * value).collect_vec();
        let seconds = (0..200).map(|hour| 1.7e9 + 3600.0 * f64::from(hour)).collect_vec();
        let reply = answer(&request(
            &moved,
            json!({"time": {"values": seconds}, "seasons": [{"period": 86400}], "horizon": 3}),
        ));
        assert_eq!(reply.outliers, [90]);
        for (got, want) in [(&reply.fitted, &plain.fitted), (&reply.forecast, &plain.forecast)] {
            let back = values(got).iter().map(|value| (value - origin) / unit).collect_vec();
            assert_close(&back, &values(want), 0.0, 1e-5, unit);
        }
        assert_eq!(values(&reply.forecast_time)[0], 1.7e9 + 3600.0 * 200.0);
    }
}

#[test]
fn exact_lines_and_steps_are_fitted_without_alarms() {
    let line = (0..50).map(|step| 3.0 + 0.1 * f64::from(step)).collect_vec();
    let reply = answer(&request(&line, json!({"horizon": 1})));
    assert_close(
        &[values(&reply.fitted), values(&reply.forecast)].concat(),
        &[&line[..], &[8.0]].concat(),
        1e-9,
        0.0,
        "line",
    );
    assert!(reply.outliers.is_empty() && reply.shifts.is_empty());
    let step = [[2.0; 30], [5.0; 30]].concat();
    let reply = answer(&request(&step, json!({})));
    assert_close(&values(&reply.fitted), &step, 1e-6, 0.0, "step");
    assert_eq!((reply.outliers, reply.shifts), (vec![], vec![30]));
}

#[test]
fn bad_input_is_refused_by_its_field() {
    let series = normals(&mut seeded(2), 40);
    let system = json!({"transition": [1], "observation": [1], "process_covariance": [1], "initial_mean": [0], "initial_covariance": [1], "observation_variance": [1]});
    let mut negative = system.clone();
    negative["process_covariance"] = json!([-1]);
    for (settings, reason, field) in [
        (json!({"scale": 1}), Reason::MissingField, "level_noise"),
        (
            json!({"trend": "TREND_LEVEL", "slope_noise": 1}),
            Reason::InvalidParameter,
            "slope_noise",
        ),
        (json!({"coverage": 0.9}), Reason::InvalidParameter, "coverage"),
        (json!({"horizon": 4_000_000_000_u32}), Reason::LimitExceeded, "horizon"),
        (json!({"seasons": [{"period": 86400}]}), Reason::TooFewRows, "seasons[0].period"),
        (json!({"seasons": [{"period": 1}]}), Reason::InvalidParameter, "seasons[0].period"),
        (json!({"seasons": [{"period": 8, "harmonics": 1000}]}), Reason::LimitExceeded, "seasons"),
        (json!({"time": {"values": [1, 2]}}), Reason::ShapeMismatch, "time"),
        (json!({"system": system, "scale": 1}), Reason::InvalidParameter, "scale"),
        (json!({"system": negative}), Reason::InvalidParameter, "system.process_covariance"),
    ] {
        assert_refused(&request(&series, settings), reason, field);
    }
    assert_refused(&request(&[1.0, f64::NAN, 2.0], json!({})), Reason::TooFewRows, "series");
    assert_refused(&request(&[1.0, f64::INFINITY], json!({})), Reason::InvalidValue, "series[1]");
}
