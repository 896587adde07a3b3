//! Outliers and shifts: those that must be found, and those that must not.

use rand::RngExt;
use rand_distr::{Distribution, Poisson, StudentT};

use super::*;
use crate::structure::root_mean_square;

#[test]
fn with_a_tenth_wild_the_error_is_near_that_of_an_oracle_who_knows_them_and_the_noises() {
    for (step, is_seasonal) in [(0.03, false), (0.3, false), (0.1, true)] {
        let ratio = mean(&format!("error over the oracle's, steps of {step}"), 200, |rng| {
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
        let [outliers, shifts] =
            means(&format!("outliers and shifts in {count} of {name}"), 100, |rng| {
                let reply = smoothed(&draw(rng, count), json!({}));
                [reply.outliers, reply.shifts].map(|found| f64::from(!found.is_empty()))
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

#[test]
fn a_day_that_fades_out_and_in_is_seen_through_correlated_noise() {
    let found = mean("a lost day found", 10, |rng| {
        let mut swing = 0.0;
        let seen = normals(rng, 48 * 28).into_iter().enumerate().map(|(step, shock)| {
            swing = 0.95 * swing + 0.03 * shock;
            let lost = (TAU / 2.0 * (step as f64 - 900.0) / 44.0).sin().min(0.7) / 0.7;
            let kept = if (900..944).contains(&step) { 1.0 - 0.97 * lost } else { 1.0 };
            kept * 1e4 * (swing + (TAU * step as f64 / 48.0).sin()).exp()
        });
        let reply = smoothed(&seen.collect_vec(), json!({}));
        let has_middle = (912..932).all(|step| reply.outliers.contains(&step));
        f64::from(has_middle && reply.outliers.iter().all(|step| (900..944).contains(step)))
    });
    assert!(found >= 0.9, "{found}");
}

#[test]
fn a_flag_that_drops_is_an_outlier_if_briefly_and_a_shift_if_for_long() {
    let mut up = [vec![1.0; 500], vec![0.0; 25]].concat();
    up[200] = 0.0;
    let reply = smoothed(&up, json!({}));
    assert_eq!((reply.outliers, reply.shifts), (vec![200], vec![500]));
}

#[test]
fn what_a_series_does_all_the_time_is_no_flood_of_outliers() {
    let (mut rng, mut is_busy) = (seeded(5), false);
    let bursts = (0..3000).map(|_| {
        is_busy = rng.random_bool(if is_busy { 0.85 } else { 0.02 });
        0.1 + 0.01 * rng.random::<f64>() + f64::from(is_busy) * rng.random_range(5.0..100.0)
    });
    let bursts = bursts.collect_vec();
    let sizes = normals(&mut rng, 30);
    let job = noisy(6, 720, |hour| f64::from(hour % 24 == 2) * (60.0 + 15.0 * sizes[hour / 24]));
    let restless = izip!(0.., normals(&mut rng, 4000))
        .map(|(at, noise)| noise * if at < 600 { 30.0 } else { 1.0 });
    // In each, over a tenth of the points, or every night's, is far beyond the usual noise.
    for (name, series, most) in
        [("bursts", bursts, 0.06), ("a job", job, 0.01), ("a stretch", restless.collect(), 0.01)]
    {
        let share = smoothed(&series, json!({})).outliers.len() as f64 / series.len() as f64;
        assert!(share <= most, "{share} of {name}");
    }
}

#[test]
fn a_counter_has_a_shift_at_each_reset_and_no_outliers() {
    let (mut rng, mut total, resets) = (seeded(7), 0.0, [700, 1900, 2300]);
    let counter = (0..3000).map(|step| {
        total = f64::from(!resets.contains(&step)) * total
            + Poisson::new(5.0).unwrap().sample(&mut rng);
        total
    });
    let reply = smoothed(&counter.collect_vec(), json!({}));
    assert_eq!((reply.outliers, reply.shifts), (vec![], resets.to_vec()));
}

#[test]
fn the_niles_flow_shifts_when_the_dam_is_built() {
    // At Aswan from 1871 to 1970, from Cobb (1978), who dates the change after 1898.
    let flow = [
        1120, 1160, 963, 1210, 1160, 1160, 813, 1230, 1370, 1140, 995, 935, 1110, 994, 1020, 960,
        1180, 799, 958, 1140, 1100, 1210, 1150, 1250, 1260, 1220, 1030, 1100, 774, 840, 874, 694,
        940, 833, 701, 916, 692, 1020, 1050, 969, 831, 726, 456, 824, 702, 1120, 1100, 832, 764,
        821, 768, 845, 864, 862, 698, 845, 744, 796, 1040, 759, 781, 865, 845, 944, 984, 897, 822,
        1010, 771, 676, 649, 846, 812, 742, 801, 1040, 860, 874, 848, 890, 744, 749, 838, 1050,
        918, 986, 797, 923, 975, 815, 1020, 906, 901, 1170, 912, 746, 919, 718, 714, 740,
    ];
    assert_eq!(smoothed(&flow.map(f64::from), json!({})).shifts, [1899 - 1871]);
}

#[test]
fn a_floor_holds_where_a_growing_series_is_low() {
    let noise = normals(&mut seeded(8), 400);
    let mut seen = izip!(0.., noise)
        .map(|(at, noise)| (f64::from(at) / 40.0 + 0.01 * noise).exp())
        .collect_vec();
    seen[20] += 1.0;
    let free = smoothed(&seen, json!({}));
    assert_eq!((free.power, &free.outliers[..]), (Some(0.0), &[20][..]));
    assert!(smoothed(&seen, json!({"min_scale": 0.5})).outliers.is_empty());
}
