//! Times that repeat, come in any order, or step by the calendar.

use jiff::ToSpan;
use jiff::civil::{Date, date};
use rand::seq::SliceRandom;

use super::*;

#[test]
fn shuffled_points_get_the_same_results_in_their_own_order() {
    let mut seen = noisy(1, 240, |hour| office_hours(hour) + 20.0 * f64::from(hour >= 150));
    seen[60] += 15.0;
    let mut order = (0..240).collect_vec();
    order.shuffle(&mut seeded(2));
    let shuffled = |values: &[f64]| order.iter().map(|&hour| values[hour]).collect_vec();
    let place = |hours: &[u32]| {
        hours
            .iter()
            .map(|&hour| order.iter().position(|&at| at == hour as usize).unwrap() as u32)
            .sorted()
            .collect_vec()
    };
    for mut settings in [
        json!({"horizon": 3}),
        json!({"horizon": 3, "scale": 1, "level_noise": 9, "slope_noise": 0}),
    ] {
        let plain = smoothed(&seen, settings.clone());
        settings["time"] = json!({"values": order});
        let reply = smoothed(&shuffled(&seen), settings);
        for (got, want) in
            [(&reply.fitted, &plain.fitted), (&reply.outlier_scores, &plain.outlier_scores)]
        {
            assert_eq!(values(got), shuffled(&values(want)));
        }
        let slopes = |reply: &pb::SmoothResponse| {
            values(&reply.states).into_iter().skip(1).step_by(2).collect_vec()
        };
        assert_eq!(slopes(&reply), shuffled(&slopes(&plain)));
        assert_eq!((reply.outliers, reply.shifts), (place(&plain.outliers), place(&plain.shifts)));
        assert_eq!((reply.forecast, reply.forecast_time), (plain.forecast, plain.forecast_time));
    }
}

#[test]
fn two_readings_at_each_time_weigh_as_their_mean_with_less_noise() {
    let seen = noisy(3, 80, |point| (point / 2) as f64 % 7.0);
    let means = seen.chunks(2).map(|pair| pair[0].midpoint(pair[1])).collect_vec();
    let settings =
        |scale: f64| json!({"scale": scale, "level_noise": 0.5, "slope_noise": 0.1, "delta": 1e3});
    let mut twice = settings(1.0);
    twice["time"] = json!({"values": (0..80).map(|point| point / 2).collect_vec()});
    let want = values(&smoothed(&means, settings(0.5_f64.sqrt())).fitted);
    let want = want.iter().flat_map(|&value| [value; 2]).collect_vec();
    assert_close(&values(&smoothed(&seen, twice).fitted), &want, 0.0, 1e-9, "fitted");
}

#[test]
fn a_repeated_hour_has_an_outlier_only_where_its_readings_disagree() {
    let hours = (0..121).map(|point| point - usize::from(point > 50)).collect_vec();
    let found = mean("only the odd reading found", 20, |rng| {
        let mut seen =
            plus(&hours.iter().map(|&hour| office_hours(hour)).collect_vec(), &normals(rng, 121));
        seen[51] += 20.0;
        let reply =
            smoothed(&seen, json!({"time": {"values": hours}, "seasons": [{"period": 24}]}));
        f64::from(reply.outliers == [51] && reply.shifts.is_empty())
    });
    assert!(found >= 0.9, "{found}");
}

#[test]
fn months_and_quarters_step_by_the_calendar_in_days_or_seconds() {
    let days = |day: Date| f64::from((day - date(1970, 1, 1)).get_days());
    for (first, months, unit) in
        [(date(2015, 1, 1), 1, 1.0), (date(2015, 1, 31), 1, 86_400.0), (date(1950, 3, 31), 3, 1.0)]
    {
        let times = (0..66).map(|step| unit * days(first + (months * step).months())).collect_vec();
        let turn = 12 / months as usize;
        let seen = noisy(5, 60, |step| 30.0 * f64::from(step % turn == 3) + step as f64);
        let even = smoothed(&seen, json!({"seasons": [{"period": turn}], "horizon": 6}));
        for seasons in [json!([{"period": 365.0 * unit}]), json!([])] {
            let reply = smoothed(
                &seen,
                json!({"time": {"values": times[..60]}, "seasons": seasons, "horizon": 6}),
            );
            assert_eq!(values(&reply.forecast_time), times[60..]);
            assert_close(&values(&reply.forecast), &values(&even.forecast), 1e-6, 0.0, first);
        }
    }
}

#[test]
fn even_steps_of_thirty_are_no_months() {
    let times = (0..14).map(|step| 30.0 * f64::from(step)).collect_vec();
    let reply = smoothed(
        &normals(&mut seeded(6), 12),
        json!({"time": {"values": times[..12]}, "horizon": 2}),
    );
    assert_eq!(values(&reply.forecast_time), times[12..]);
}
