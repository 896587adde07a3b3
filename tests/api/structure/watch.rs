//! What `Watch` alarms on, and what it lets pass.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};
use lossd::grpc::pb;
use rand::RngExt;
use rand_distr::{Distribution, Poisson};
use serde_json::{Value, json};

use super::answer;
use crate::support::*;

pub fn request(series: &[f64], settings: Value) -> pb::WatchRequest {
    pb::WatchRequest { series: column(series), ..message(settings) }
}

fn watch(series: &[f64], settings: Value) -> pb::WatchResponse {
    answer(&request(series, settings))
}

fn watch_at(times: &[f64], series: &[f64], settings: Value) -> pb::WatchResponse {
    answer(&pb::WatchRequest { time: column(times), ..request(series, settings) })
}

pub fn day_and_week() -> Value {
    json!({"seasons": [{"period": 24}, {"period": 168}]})
}

/// `shape` at each step, plus standard normal noise.
fn noisy(seed: u64, count: usize, shape: impl Fn(f64) -> f64) -> Vec<f64> {
    izip!(0.., normals(&mut seeded(seed), count))
        .map(|(at, noise)| shape(f64::from(at)) + noise)
        .collect()
}

fn daily(hour: f64) -> f64 {
    100.0 + 50.0 * (TAU * hour / 24.0).sin()
}

/// A daily cycle, with 60% of it at weekends.
pub fn weekly(hour: f64) -> f64 {
    daily(hour) * if hour % 168.0 < 120.0 { 1.0 } else { 0.6 }
}

/// Hours of a weekly pattern, with a spike, an outage, a gap and a lasting shift.
pub fn eventful() -> Vec<f64> {
    let mut series = noisy(1, 1200, weekly);
    series[500] *= 3.0;
    series[700..730].fill(0.0);
    series[800..830].fill(f64::NAN);
    series[1000..].iter_mut().for_each(|value| *value *= 2.0);
    series
}

pub fn ends(reply: &pb::WatchResponse) -> [Vec<f64>; 2] {
    let pb::Interval { lower, upper } = reply.interval.clone().unwrap();
    [values(&lower), values(&upper)]
}

fn periods(reply: &pb::WatchResponse) -> Vec<f64> {
    reply.seasons.iter().map(|season| season.period).collect()
}

fn alarms_from(first: u32, reply: &pb::WatchResponse) -> Vec<u32> {
    reply.alarms.iter().copied().filter(|&place| place >= first).collect()
}

fn mean_error(forecasts: &[f64], series: &[f64]) -> f64 {
    izip!(forecasts, series).map(|(a, b)| (a - b).abs()).sum::<f64>() / series.len() as f64
}

#[test]
fn the_alarms_are_the_points_outside_the_interval_on_the_side_that_is_asked_for() {
    let series = eventful();
    for (direction, below, above) in [
        ("DIRECTION_BOTH", true, true),
        ("DIRECTION_UP", false, true),
        ("DIRECTION_DOWN", true, false),
    ] {
        let reply = watch(&series, json!({"seasons": [{"period": 24}], "direction": direction}));
        let [lower, upper] = ends(&reply);
        let outside = izip!(&series, &lower, &upper).positions(|(value, lower, upper)| {
            (below && value < lower) || (above && value > upper)
        });
        assert_eq!(reply.alarms, outside.map(|place| place as u32).collect_vec());
        assert_eq!([500, 700].map(|place| reply.alarms.contains(&place)), [above, below]);
        assert!(izip!(lower, values(&reply.expected), upper).all(|(a, b, c)| a <= b && b <= c));
        assert_eq!(reply.warmup, (0..16).collect_vec());
    }
}

#[test]
fn a_verdict_depends_on_earlier_points_alone() {
    let (series, mut changed) = (eventful(), eventful());
    changed[600..].fill(-5.0);
    let [first, second] = [series, changed].map(|series| {
        let reply = watch(&series, day_and_week());
        let [lower, upper] = ends(&reply);
        [values(&reply.expected), lower, upper].map(|list| list[..=600].to_vec())
    });
    assert_eq!(first, second);
}

#[test]
fn options_change_the_alarms_and_not_what_is_learnt() {
    let series = eventful();
    let usual = watch(&series, json!({}));
    let [dull, keen] = [0.1, 10.0].map(|level| watch(&series, json!({"sensitivity": level})));
    for (fewer, more) in [(&dull, &usual), (&usual, &keen)] {
        assert!(fewer.alarms.len() < more.alarms.len());
        assert!(fewer.alarms.iter().all(|place| more.alarms.contains(place)));
        assert_eq!(fewer.expected, more.expected);
    }
    let expected = values(&usual.expected);
    let is_large = |&place: &u32| (series[place as usize] - expected[place as usize]).abs() > 100.0;
    let large = usual.alarms.iter().copied().filter(is_large).collect_vec();
    assert!(!large.is_empty() && large.len() < usual.alarms.len());
    assert_eq!(watch(&series, json!({"min_change": 100})).alarms, large);
}

#[test]
fn each_outage_of_a_constant_is_one_event_that_lasts_as_long() {
    let series = [vec![1.0; 500], vec![0.0; 25]].concat().repeat(3);
    let event = |start: f64, open| pb::Event {
        start,
        end: start + 24.0,
        direction: pb::Direction::Down.into(),
        size: 1.0,
        open,
    };
    let wanted = [event(500.0, false), event(1025.0, false), event(1550.0, true)];
    assert_eq!(watch(&series, json!({})).events, wanted);
}

#[test]
fn an_event_closes_after_twelve_quiet_points() {
    for (quiet, open) in [(11, true), (12, false)] {
        let series = [vec![1.0; 100], vec![9.0], vec![1.0; quiet]].concat();
        let events = watch(&series, json!({})).events;
        assert_eq!(events.iter().map(|event| event.open).collect_vec(), [open]);
    }
}

#[test]
fn a_spike_of_any_size_alarms_alone_and_does_not_hide_the_next() {
    for size in [30.0, 1e6, 1e300] {
        let mut series = noisy(2, 1500, |_| 20.0);
        (series[1000], series[1400]) = (size, 50.0);
        let reply = watch(&series, json!({}));
        assert_eq!(alarms_from(1000, &reply), [1000, 1400], "{size}");
        assert!(mean_error(&values(&reply.expected)[1001..1400], &[20.0; 399]) < 0.3);
    }
}

#[test]
fn a_lasting_shift_alarms_at_once_and_becomes_the_new_normal() {
    for size in [6.0, -10.0, 1e4] {
        let reply = watch(&noisy(3, 2000, |at| if at < 1000.0 { 0.0 } else { size }), json!({}));
        let alarms = alarms_from(1000, &reply);
        assert!(alarms[0] == 1000 && alarms.iter().all(|&place| place < 1150), "{alarms:?}");
        assert!(mean_error(&values(&reply.expected)[1500..], &[size; 500]) < 1.0);
    }
}

#[test]
fn a_shift_within_the_range_of_the_noise_alarms_through_the_means() {
    let reply = watch(&noisy(4, 2100, |at| if at < 2000.0 { 0.0 } else { 1.5 }), json!({}));
    assert!(alarms_from(2000, &reply).first().is_some_and(|&place| place < 2032));
}

#[test]
fn series_with_no_noise_raise_no_alarm() {
    let steady: [fn(f64) -> f64; 4] = [|_| 0.0, |_| 0.1, |at| 0.1 * at, daily];
    let speeding: [fn(f64) -> f64; 2] = [|at| -at * at, |at| (at / 600.0).exp()];
    for (shapes, settings) in [(&steady[..], day_and_week()), (&speeding, json!({}))] {
        for (place, shape) in shapes.iter().enumerate() {
            let series = (0..3000).map(|at| shape(f64::from(at))).collect_vec();
            assert_eq!(watch(&series, settings.clone()).alarms, [0; 0], "{place} with {settings}");
        }
    }
}

#[test]
fn healthy_noise_raises_about_one_event_in_a_thousand_points_or_fewer() {
    let counts = Poisson::new(0.05).unwrap();
    let sparse = counts.sample_iter(seeded(5)).take(8000).collect_vec();
    let skewed = noisy(5, 8000, |_| 0.0).into_iter().map(f64::exp).collect_vec();
    for series in [noisy(5, 8000, |_| 0.0), skewed, sparse] {
        let reply = watch(&series, json!({"seasons": [{"period": 24}]}));
        assert!(reply.events.len() <= 8, "{:?}", reply.events);
        assert_eq!(periods(&reply), [0.0; 0]);
    }
}

#[test]
fn a_growing_gauge_alarms_on_a_jump_and_not_on_its_growth_even_across_an_outage_of_the_poller() {
    let series = noisy(6, 3000, |at| 3.0 * at + if at < 2800.0 { 0.0 } else { 40.0 });
    let times = (0..1500).chain(2200..3000).map(f64::from).collect_vec();
    let polled = [&series[..1500], &series[2200..]].concat();
    let starts =
        watch_at(&times, &polled, json!({})).events.iter().map(|event| event.start).collect_vec();
    assert_eq!(starts, [2800.0]);
}

#[test]
fn a_season_is_used_once_it_has_repeated_and_only_if_it_adds_something() {
    let series = noisy(7, 1000, weekly);
    for (count, wanted) in [(40, &[][..]), (100, &[24.0]), (330, &[24.0]), (1000, &[24.0, 168.0])] {
        assert_eq!(periods(&watch(&series[..count], day_and_week())), wanted, "{count}");
    }
    assert_eq!(periods(&watch(&noisy(7, 1000, daily), day_and_week())), [24.0]);
}

#[test]
fn expected_beats_repeating_the_last_value_or_cycle() {
    let series = noisy(8, 1500, weekly);
    let error =
        mean_error(&values(&watch(&series, day_and_week()).expected)[700..], &series[700..]);
    for lag in [1, 24, 168] {
        assert!(error < 0.9 * mean_error(&series[700 - lag..], &series[700..]), "{lag}: {error}");
    }
}

#[test]
fn a_peak_that_fails_to_come_alarms_in_any_unit_and_leaves_no_echo() {
    for (factor, offset) in
        [(1.0, 0.0), (1e300, 0.0), (1e-300, 0.0), (-1.0, 0.0), (1.0, -100.0), (1.0, 1e12)]
    {
        let mut series = noisy(9, 1100, daily);
        series[963..970].fill(100.0);
        let series = series.iter().map(|value| factor * value + offset).collect_vec();
        let reply = watch(&series, day_and_week());
        assert_eq!(alarms_from(900, &reply), (963..970).collect_vec(), "{factor}, {offset}");
    }
}

#[test]
fn a_season_holds_through_jitter_and_missing_scrapes() {
    let mut rng = seeded(10);
    let mut series = noisy(10, 1500, daily);
    series[1398] = 100.0;
    let points = izip!(0.., series).filter(|(hour, _)| hour % 7 != 3 && !(600..750).contains(hour));
    let (times, series): (Vec<_>, Vec<_>) = points
        .map(|(hour, value)| {
            (1.7e9 + 3600.0 * f64::from(hour) + rng.random_range(-300.0..300.0), value)
        })
        .unzip();
    let reply = watch_at(&times, &series, json!({"seasons": [{"period": 86_400}]}));
    let hours = reply.events.iter().map(|event| ((event.start - 1.7e9) / 3600.0).round());
    assert_eq!(hours.filter(|&hour| hour >= 600.0).collect_vec(), [1398.0]);
}

#[test]
fn months_of_unequal_length_keep_their_places_in_the_year() {
    let first_day = |month: i16| {
        let date = jiff::civil::date(2000 + month / 12, (month % 12 + 1) as i8, 1);
        f64::from((date - jiff::civil::date(1970, 1, 1)).get_days())
    };
    let times = (0..120).map(first_day).collect_vec();
    let mut series = noisy(11, 120, |month| if month % 12.0 == 11.0 { 200.0 } else { 100.0 });
    series[119] = 100.0;
    let reply = watch_at(&times, &series, json!({"seasons": [{"period": 365.25}]}));
    assert_eq!(alarms_from(36, &reply), [119]);
    assert_close(&values(&reply.expected)[119..], &[200.0], 0.02, 0.0, "December");
}

#[test]
fn a_season_recovers_from_a_run_of_absurd_values() {
    let mut series = noisy(12, 2500, daily);
    series[1000..1150].fill(1e300);
    let reply = watch(&series, json!({"seasons": [{"period": 24}]}));
    assert!(mean_error(&values(&reply.expected)[2300..], &series[2300..]) < 1.5);
}

#[test]
fn a_long_season_shares_its_bins_and_still_fits() {
    let wave = |at: f64| 100.0 + 50.0 * (TAU * at / 4000.0).sin();
    // A drift too slow to surprise, back to the middle of the range.
    let series = noisy(13, 13_000, |at| wave(at) - 0.1 * (at - 12_800.0).max(0.0));
    let reply = watch(&series, json!({"seasons": [{"period": 4000}]}));
    assert_eq!(periods(&reply), [4000.0]);
    assert!(
        alarms_from(12_000, &reply).first().is_some_and(|place| (12_800..12_900).contains(place))
    );
}
