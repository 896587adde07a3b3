//! The shapes of seasons, and finding their periods.

use rand::RngExt;

use super::*;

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

fn periods(reply: &pb::SmoothResponse) -> Vec<f64> {
    reply.seasons.iter().map(|season| season.period).collect()
}

#[test]
fn periods_are_found_in_the_unit_of_time() {
    type Shape = fn(usize) -> f64;
    let kinds: [(Shape, &[f64]); 7] = [
        (|hour| 500.0 * (TAU * hour as f64 / 24.0).sin(), &[24.0]),
        (|hour| 20.0 * (TAU * hour as f64 / 24.0).sin() + 30.0 * f64::from(hour > 150), &[24.0]),
        (office_hours, &[24.0]),
        (|hour| office_hours(hour) * f64::from(hour / 24 % 7 < 5), &[24.0, 168.0]),
        (|hour| 30.0 * f64::from(hour % 24 == 2) + 0.1 * hour as f64, &[24.0]),
        (|step| (step % 37) as f64, &[37.0]),
        (|step| 9.0 * (TAU * step as f64 / 12.42).sin(), &[12.42]),
    ];
    let seconds = (0..840).map(|hour| 1.7e9 + 3600.0 * f64::from(hour)).collect_vec();
    for (shape, hours) in kinds {
        let reply = smoothed(&noisy(1, 840, shape), json!({"time": {"values": seconds}}));
        // A thousandth is a slip of under one step over the whole series.
        assert_close(
            &periods(&reply),
            &hours.iter().map(|hours| 3600.0 * hours).collect_vec(),
            1e-3,
            0.0,
            hours[0],
        );
    }
}

#[test]
fn noise_of_any_colour_and_smooth_curves_have_no_period() {
    for (step, curve) in [(0.0, 0.0), (0.2, 0.0), (5.0, 0.0), (0.0, 1000.0)] {
        let found =
            mean(&format!("periods in steps of {step} on a curve of {curve}"), 100, |rng| {
                let rise = (0..300)
                    .map(|at| curve / (1.0 + (f64::from(120 - at) / 20.0).exp()))
                    .collect_vec();
                let seen = plus(&plus(&walk(rng, 300, step), &normals(rng, 300)), &rise);
                f64::from(!smoothed(&seen, json!({})).seasons.is_empty())
            });
        assert!(found <= 0.05, "{found} at {step} and {curve}");
    }
}

#[test]
fn no_seasons_is_honoured_alone_and_against_a_batchs_common_seasons() {
    let plain = request(&noisy(2, 240, office_hours), json!({}));
    let none = pb::SmoothRequest { no_seasons: true, ..plain.clone() };
    let reply = answer(&none);
    assert!(reply.seasons.is_empty() && values(&reply.seasonal).iter().all(|&value| value == 0.0));
    let common = Some(message(json!({"seasons": [{"period": 12}]})));
    let batch = answer(&pb::SmoothBatchRequest { requests: vec![none, plain], common });
    let found = batch.results.iter().map(|result| match &result.outcome {
        Some(pb::smooth_result::Outcome::Response(reply)) => periods(reply),
        other => panic!("{other:?}"),
    });
    assert_eq!(found.collect_vec(), [vec![], vec![12.0]]);
}

#[test]
fn a_season_that_moves_by_an_hour_or_grows_is_followed() {
    type Shape = fn(usize) -> f64;
    let kinds: [(&str, Shape); 2] = [
        ("summer time", |hour| office_hours(hour + usize::from(hour >= 480))),
        ("growth", |hour| (office_hours(hour) - 15.0) * (1.0 + hour as f64 / 720.0)),
    ];
    for (name, shape) in kinds {
        let reply =
            smoothed(&noisy(3, 720, shape), json!({"seasons": [{"period": 24}], "horizon": 24}));
        assert!(
            reply.outliers.len() <= 2 && reply.shifts.is_empty(),
            "{name}: {:?}",
            reply.outliers
        );
        // Repeating the last day would be off by a unit of noise, and by a day's growth.
        assert_close(
            &values(&reply.forecast),
            &(720..744).map(shape).collect_vec(),
            0.0,
            4.5,
            name,
        );
    }
}
