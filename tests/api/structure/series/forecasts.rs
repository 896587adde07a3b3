//! Forecasts and their intervals.

use super::*;
use crate::structure::root_mean_square;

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
fn a_longer_forecast_extends_a_shorter_one() {
    let seen = plus(&walk(&mut seeded(1), 300, 0.5), &noisy(2, 300, office_hours));
    let [short, long] = [5, 200].map(|horizon| smoothed(&seen, json!({"horizon": horizon})));
    assert_close(&values(&short.forecast), &values(&long.forecast)[..5], 1e-12, 1e-12, "forecast");
    assert_eq!(short.fitted, long.fitted);
}

#[test]
fn positive_data_get_positive_forecasts_that_do_not_explode() {
    let falling = noisy(3, 100, |step| 520.0 - 5.0 * step as f64);
    let growing =
        noisy(4, 100, |step| 5.0 * step as f64).iter().map(|log| (log / 50.0).exp()).collect_vec();
    for series in [falling, growing] {
        let reply = smoothed(&series, json!({"horizon": 10_000}));
        let (forecast, lower) =
            (values(&reply.forecast), values(&reply.forecast_interval.unwrap().lower));
        assert!(
            forecast[..100].iter().all(|&value| value > 0.0)
                && lower.iter().all(|&value| value >= 0.0)
        );
        assert!(forecast[9_999] < 1e5 * series[0].max(series[99]), "{}", forecast[9_999]);
    }
}

#[test]
fn swings_and_noise_that_grow_with_the_level_are_forecast_in_proportion() {
    let truth = |month: usize| {
        100.0 * (0.02 * month as f64 + 0.3 * (TAU * month as f64 / 12.0).sin()).exp()
    };
    let noise = normals(&mut seeded(5), 144);
    let seen =
        izip!(0.., noise).map(|(month, noise)| truth(month) * (0.02 * noise).exp()).collect_vec();
    let reply = smoothed(&seen, json!({"horizon": 12}));
    assert_close(
        &values(&reply.forecast),
        &(144..156).map(truth).collect_vec(),
        0.04,
        0.0,
        "forecast",
    );
    assert_close(
        &plus(&values(&reply.trend), &values(&reply.seasonal)),
        &values(&reply.fitted),
        1e-12,
        0.0,
        "parts",
    );
    assert!(reply.outliers.is_empty() && reply.shifts.is_empty());
}

#[test]
fn correlated_noise_is_transient_and_dies_away_in_the_forecast() {
    let (mut swing, mut rng) = (0.0, seeded(6));
    let mut shocks = normals(&mut rng, 2000);
    shocks[1994..].fill(2.5);
    let swings = shocks.iter().map(|shock| {
        swing = 0.9 * swing + shock;
        swing
    });
    let reply =
        smoothed(&plus(&swings.collect_vec(), &normals(&mut rng, 2000)), json!({"horizon": 100}));
    let (transient, forecast) = (values(&reply.transient), values(&reply.forecast));
    // The noise has a deviation of 2.3, and ends at about 12. The level is 0.
    let level = izip!(values(&reply.trend), transient).map(|(trend, transient)| trend - transient);
    assert!(root_mean_square(level) < 2.3 / 3.0);
    assert!(forecast[0] > 6.0 && forecast[99].abs() < 2.3, "{} to {}", forecast[0], forecast[99]);
}

#[test]
fn intermittent_demand_is_forecast_at_its_mean() {
    let sales = izip!(0.., normals(&mut seeded(7), 600))
        .map(|(_, draw)| f64::from(draw > 0.5) * (10.0 * draw).round());
    let sales = sales.collect_vec();
    let mean = sales.iter().sum::<f64>() / 600.0;
    assert_close(
        &values(&smoothed(&sales, json!({"horizon": 3})).forecast),
        &[mean; 3],
        0.25,
        0.0,
        "sales",
    );
}
