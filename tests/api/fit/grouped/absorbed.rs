//! `y ~ x | firm + year`.

use rand::RngExt;

use super::*;

/// A panel that lacks a fifth of its rows.
fn ragged(seed: u64, firms: usize, years: usize) -> Panel {
    let mut rng = seeded(seed);
    let is_kept = (0..firms * years).map(|_| rng.random_bool(0.8)).collect_vec();
    Panel::new(&mut rng, firms, years).filtered(|row| is_kept[row])
}

#[test]
fn the_fit_is_that_with_a_dummy_for_each_level() {
    let (amounts, counts) = (ragged(1, 14, 9), ragged(1, 14, 9).counted(&mut seeded(2)));
    let positive =
        Panel { y: counts.y.iter().map(|y| y + 0.5).collect(), ..counts.filtered(|_| true) };
    let penalized = |loss: Value| json!({"penalized": {"loss": loss}});
    for (panel, estimator) in [
        (&amounts, squares()),
        (&amounts, json!({"m": {"loss": {"pseudo_huber": {}}}})),
        (&amounts, json!({"m": {"scale": "SCALE_JOINT"}})),
        (&amounts, penalized(json!({"expectile": {"tau": 0.8}}))),
        (&amounts, penalized(json!({"log_cosh": {}}))),
        (&counts, penalized(json!({"poisson": {}}))),
        (&counts, poisson()),
        (&positive, penalized(json!({"gamma": {}}))),
    ] {
        let offset = column(&panel.x.iter().map(|x| x.sin() / 4.0).collect_vec());
        let [absorbed, dummies] = ["y ~ x | firm + year", "y ~ x + firm + year"].map(|formula| {
            fit(&pb::FitRequest {
                offset: offset.clone(),
                ..request(formula, &panel.columns(), &estimator)
            })
        });
        assert_close(&slopes(&absorbed), &slopes(&dummies)[..1], 1e-5, 0.0, &estimator);
        assert_close(&[absorbed.objective], &[dummies.objective], 1e-5, 0.0, &estimator);
        assert_eq!(absorbed.summary.len(), 1);
    }
}

#[test]
fn precisions_and_intervals_are_those_of_the_dummies() {
    let panel = ragged(3, 10, 6);
    let precision = column(&panel.year.iter().map(|&year| 1.0 + year as f64).collect_vec());
    let [absorbed, dummies] = ["y ~ x | firm", "y ~ x + firm"].map(|formula| {
        let inference = pb::Inference::Asymptotic.into();
        fit(&pb::FitRequest {
            precision: precision.clone(),
            inference,
            ..request(formula, &panel.columns(), &squares())
        })
    });
    assert_close(&values(&absorbed.fitted), &values(&dummies.fitted), 1e-9, 1e-9, "fitted");
    let [ours, theirs] =
        [&absorbed, &dummies].map(|reply| predict(&of_rows(reply, &panel.columns())));
    assert_close(
        &ends(&ours.confidence).concat(),
        &ends(&theirs.confidence).concat(),
        1e-8,
        1e-8,
        "the band",
    );
}

#[test]
fn asymptotic_errors_are_those_of_fixest() {
    let reply =
        like_r("grams ~ I(day * (chick <= 20)) | chick + day", &example("chicks"), &squares());
    assert_close(
        &[slopes(&reply)[0], reply.standard_errors[0]],
        &[-3.174_578_185, 0.329_984_358],
        1e-8,
        0.0,
        "feols",
    );
}

#[test]
fn a_quantile_reaches_the_least_loss_of_the_dummies() {
    let columns = ragged(4, 20, 7).columns();
    for tau in [0.5, 0.85] {
        let [absorbed, dummies] = ["y ~ x | firm + year", "y ~ x + firm + year"]
            .map(|formula| fit(&request(formula, &columns, &json!({"quantile": {"tau": tau}}))));
        assert_close(&[absorbed.objective], &[dummies.objective], 1e-7, 0.0, tau);
        assert_close(&slopes(&absorbed), &slopes(&dummies)[..1], 1e-4, 0.0, tau);
    }
}

#[test]
fn a_lasso_meets_its_conditions_for_a_minimum() {
    let (panel, mut rng) = (ragged(5, 30, 6).counted(&mut seeded(6)), seeded(7));
    let (noise, l1, l2) = (normals(&mut rng, panel.y.len()), 0.15, 0.3);
    let columns = [panel.columns(), vec![numbers_named("z", &noise)]].concat();
    let reply = fit(&request(
        "y ~ x + z | firm",
        &columns,
        &json!({"penalized": {"loss": {"poisson": {}}, "l1": l1, "l2": l2}}),
    ));
    let (residuals, count) = (values(&reply.residuals), f64::from(reply.row_count));
    let pull = |feature: &[f64]| {
        izip!(feature, &residuals).map(|(x, residual)| x * residual).sum::<f64>() / count
    };
    assert_close(&[pull(&panel.x)], &[l1 + l2 * slopes(&reply)[0]], 1e-5, 0.0, "x");
    assert!(slopes(&reply)[1] == 0.0 && pull(&noise).abs() <= l1);
    let of_firms = izip!(&panel.firm, &residuals)
        .into_grouping_map()
        .fold(0.0, |sum, _, residual| sum + residual);
    assert!(of_firms.values().all(|sum| sum.abs() < 1e-5));
}

/// Too many levels of both factors to factor, so conjugate gradients solve for them.
#[test]
fn two_large_factors_leave_no_level_a_mean_residual() {
    let (mut rng, count) = (seeded(8), 30_000);
    let [worker, firm] =
        [6_000, 5_000].map(|levels| (0..count).map(|_| rng.random_range(0..levels)).collect_vec());
    let x = normals(&mut rng, count);
    let y = izip!(&x, &worker, &firm, normals(&mut rng, count))
        .map(|(x, &a, &b, noise)| x + f64::from(a % 7 + b % 5) + noise)
        .collect_vec();
    let columns = [
        numbers_named("y", &y),
        numbers_named("x", &x),
        labels_named("worker", &worker),
        labels_named("firm", &firm),
    ];
    let reply = fit(&request("y ~ x | worker + firm", &columns, &squares()));
    let residuals = values(&reply.residuals);
    for codes in [worker, firm] {
        let sums = izip!(codes, &residuals)
            .into_grouping_map()
            .fold(0.0, |sum, _, residual| sum + residual);
        assert!(sums.values().all(|sum| sum.abs() < 1e-4));
    }
    assert!(izip!(x, &residuals).map(|(x, residual)| x * residual).sum::<f64>().abs() < 1e-3);
    assert!(covers(&reply.summary[0], 1.0));
}

#[test]
fn levels_of_one_row_or_of_no_events_are_set_aside_and_fitted() {
    let mut panel = Panel::new(&mut seeded(9), 12, 5)
        .counted(&mut seeded(10))
        .filtered(|row| !(1..5).contains(&row));
    panel.y.iter_mut().for_each(|y| *y += 1.0);
    panel.y[1..6].fill(0.0);
    let [all, rest] = [&panel, &panel.filtered(|row| row >= 6)]
        .map(|own| fit(&request("y ~ x | firm + year", &own.columns(), &poisson())));
    assert_close(
        &[slopes(&all), all.standard_errors.clone()].concat(),
        &[slopes(&rest), rest.standard_errors].concat(),
        1e-6,
        0.0,
        "the slope",
    );
    let told = all
        .warnings
        .iter()
        .filter(|own| own.reason == "LEVELS_SET_ASIDE")
        .map(|own| &own.rows[..])
        .collect_vec();
    assert_eq!((told, all.row_count), (vec![&[0][..], &[1, 2, 3, 4, 5]], 50));
    assert_close(&values(&all.fitted)[..6], &panel.y[..6], 1e-9, 1e-9, "their rows");
    let [lower, upper] = ends(&predict(&of_rows(&all, &panel.columns())).confidence)[1];
    assert!(lower < 1e-9 && upper > 1e3, "no event bounds the mean of such a level");
}

#[test]
fn sets_of_levels_that_share_no_row_are_reported_and_not_predicted_across() {
    let whole = Panel::new(&mut seeded(11), 8, 8);
    let panel = whole.filtered(|row| (whole.firm[row] < 4) == (whole.year[row] < 4));
    let reply = like_r("y ~ x | firm + year", &panel.columns(), &squares());
    assert_eq!(concerns(&reply), ["DISCONNECTED"]);
    // Each set has a constant of its own, which leaves 32 - 14 - 1 degrees of freedom.
    assert_eq!(
        reply.model.as_ref().unwrap().uncertainty.as_ref().unwrap().degrees_of_freedom,
        17.0
    );
    assert_close(
        &values(&predict(&of_rows(&reply, &panel.columns())).score),
        &values(&reply.fitted),
        1e-12,
        1e-12,
        "its own rows",
    );
    assert_eq!(refusal(&of_rows(&reply, &whole.columns())).0, "table[4]");
    assert_eq!(
        refusal(&of_rows(&reply, &Panel::new(&mut seeded(1), 9, 1).columns())).0,
        "table[8].firm"
    );
}

#[test]
fn a_feature_that_sets_the_zeros_apart_is_refused() {
    let mut panel = Panel::new(&mut seeded(12), 10, 6).counted(&mut seeded(13));
    panel
        .y
        .iter_mut()
        .enumerate()
        .for_each(|(row, y)| *y = if row % 7 == 0 { 0.0 } else { *y + 1.0 });
    let columns =
        [panel.columns(), vec![labels_named("closed", (0..60).map(|row| row % 7 == 0))]].concat();
    for estimator in [poisson(), json!({"penalized": {"loss": {"poisson": {}}}})] {
        assert!(
            refusal(&request("y ~ x + closed | firm", &columns, &estimator))
                .1
                .contains("separable"),
            "{estimator}"
        );
    }
}

#[test]
fn the_default_fit_resists_wild_targets_and_wild_features() {
    let mut panel = Panel::new(&mut seeded(14), 60, 8);
    let wild = (0..480).step_by(9).collect_vec();
    wild.iter()
        .for_each(|&row| if row % 2 == 0 { panel.y[row] += 1e6 } else { panel.x[row] += 30.0 });
    let reply = fit(&request("y ~ x | firm + year", &panel.columns(), &json!({})));
    let (slope, error) = (reply.summary[0].estimate, reply.standard_errors[0]);
    // Without the wild rows, least squares has an error of about 0.05.
    assert!((slope - 1.0).abs() < 0.2 && error < 0.1, "{slope} with the error {error}");
    assert_eq!(reply.outliers, wild.into_iter().map(|row| row as u32).collect_vec());
}

#[test]
fn rows_with_no_noise_give_an_exact_fit() {
    let mut panel = Panel::new(&mut seeded(15), 10, 9);
    panel.y = izip!(&panel.x, &panel.firm).map(|(x, &firm)| 2.0 * x + firm as f64).collect();
    panel.y[17] += 5.0;
    let reply = fit(&request("y ~ x | firm", &panel.columns(), &json!({})));
    assert!(reply.exact_fit && reply.outliers == [17]);
    assert_close(&slopes(&reply), &[2.0], 1e-9, 0.0, "the slope");
}

/// A treatment that starts halfway for half of the firms, whose noise wanders.
#[test]
fn default_intervals_hold_when_a_firms_rows_depend_on_each_other() {
    const TRIALS: usize = 300;
    let estimators = [squares(), json!({}), json!({"quantile": {}})];
    let (mut rng, mut hits) = (seeded(16), [0; 3]);
    for _ in 0..TRIALS {
        let mut panel = Panel::new(&mut rng, 24, 8);
        panel.y = normals(&mut rng, 192);
        (1..192).filter(|row| row % 8 > 0).for_each(|row| panel.y[row] += 0.9 * panel.y[row - 1]);
        panel.x = izip!(&panel.firm, &panel.year)
            .map(|(firm, &year)| f64::from(firm % 2 == 0 && year >= 4))
            .collect();
        for (hits, estimator) in izip!(&mut hits, &estimators) {
            let reply = fit(&request("y ~ x | year + firm", &panel.columns(), estimator));
            *hits += usize::from(covers(&reply.summary[0], 0.0));
        }
    }
    izip!(hits, estimators).for_each(|(hits, estimator)| assert_coverage(hits, TRIALS, estimator));
}

#[test]
fn two_way_clusters_hold_when_both_firms_and_years_share_shocks() {
    const TRIALS: usize = 300;
    let (mut rng, mut hits) = (seeded(17), [0; 3]);
    for _ in 0..TRIALS {
        let mut panel = Panel::new(&mut rng, 20, 20);
        let [x, y] = [(); 2].map(|()| {
            let (of_firms, of_years) = (normals(&mut rng, 20), normals(&mut rng, 20));
            izip!(&panel.firm, &panel.year, normals(&mut rng, 400))
                .map(|(&firm, &year, own)| of_firms[firm] + of_years[year] + own)
                .collect()
        });
        (panel.x, panel.y) = (x, y);
        let ids = izip!(&panel.firm, &panel.year)
            .flat_map(|(&firm, &year)| [firm as f64, year as f64])
            .collect_vec();
        let both = Some(pb::Tensor::listed(&[400, 2], ids.clone()));
        let firms = column(&ids.into_iter().step_by(2).collect_vec());
        for (hits, (cluster, estimator)) in izip!(
            &mut hits,
            [(both.clone(), squares()), (both, json!({"m": {}})), (firms, squares())]
        ) {
            let reply =
                fit(&pb::FitRequest { cluster, ..request("y ~ x", &panel.columns(), &estimator) });
            *hits += usize::from(covers(&reply.summary[1], 0.0));
        }
    }
    hits[..2].iter().for_each(|&hits| assert_coverage(hits, TRIALS, "two-way"));
    assert!(hits[2] < TRIALS * 9 / 10, "one kind of cluster is not enough here");
}
