//! `(1 | site)` and `(0 + x | site)`.

use rand::RngExt;

use super::*;

#[test]
fn nested_terms_have_the_errors_and_degrees_of_freedom_of_lmertest() {
    let reply =
        like_r("yield ~ nitrogen + variety + (1 | block / variety)", &example("oats"), &squares());
    let terms = reply.components.iter().map(|own| (&*own.term, own.levels)).collect_vec();
    assert_eq!(
        terms,
        [("(1 | block)", Some(6)), ("(1 | block:variety)", Some(18)), ("residual", None)]
    );
    let errors = [8.058_572_37, 6.781_479_85, 7.078_903_84, 7.078_903_84];
    assert_close(&reply.standard_errors, &errors, 1e-4, 0.0, "errors");
    let p_values = reply.summary.iter().map(pb::Coefficient::p_value).collect_vec();
    assert_close(
        &p_values,
        &[1.186_306e-6, 4.300_712e-15, 0.471_958_1, 0.354_355_5],
        5e-3,
        0.0,
        "p-values",
    );
}

#[test]
fn independent_slopes_on_a_ragged_table_are_those_of_lmer() {
    let reply = like_r(
        "grams ~ day + cut(chick, c(0, 20, 30, 40, 50)) + (day || chick)",
        &example("chicks"),
        &squares(),
    );
    let coefficients = [32.786_627_3, 8.459_328_53, -4.114_671_91, -13.777_454_6, -0.624_941];
    assert_close(&parameters(&reply), &coefficients, 1e-4, 0.0, "coefficients");
    assert_close(
        &deviations(&reply),
        &[9.819_239_55, 3.538_422_07, 12.871_623_66],
        1e-4,
        0.0,
        "deviations",
    );
    assert_close(&[reply.summary[3].p_value()], &[5.152_838e-3], 0.02, 0.0, "a p-value");
}

#[test]
fn robust_fits_are_efficient_and_their_intervals_hold_with_eight_levels() {
    const TRIALS: usize = 400;
    let estimators = [squares(), json!({"m": {}}), json!({})];
    let (mut rng, mut hits, mut squares) = (seeded(1), [[0; 3]; 3], [[0.0; 3]; 3]);
    for _ in 0..TRIALS {
        let columns = Panel::new(&mut rng, 8, 8).columns();
        for (estimator, hits, squares) in izip!(&estimators, &mut hits, &mut squares) {
            let reply = fit(&request("y ~ x + treated + (1 | firm)", &columns, estimator));
            for (line, hits, squares) in izip!(&reply.summary, hits, squares) {
                (*hits, *squares) = (
                    *hits + usize::from(covers(line, 1.0)),
                    *squares + (line.estimate - 1.0).powi(2),
                );
            }
        }
    }
    for (estimator, hits, own) in izip!(&estimators, hits, squares) {
        hits.into_iter().for_each(|hits| assert_coverage(hits, TRIALS, estimator));
        assert!(
            izip!(squares[0], own).all(|(least, own)| least >= 0.85 * own),
            "{estimator}: {squares:?}"
        );
    }
}

#[test]
fn a_tenth_of_wild_rows_and_a_wild_level_leave_the_fit_near_that_without_them() {
    let (mut panel, formula) = (Panel::new(&mut seeded(2), 10, 20), "y ~ x + treated + (1 | firm)");
    let clean = fit(&request(
        formula,
        &panel.filtered(|row| row % 10 > 0 && row >= 20).columns(),
        &squares(),
    ));
    panel.y.iter_mut().step_by(10).for_each(|y| *y += 12.0);
    panel.y[..20].iter_mut().for_each(|y| *y += 40.0);
    let reply = fit(&request(formula, &panel.columns(), &json!({})));
    assert!(
        izip!(&reply.summary, &clean.summary)
            .all(|(own, clean)| (own.estimate - clean.estimate).abs() < clean.standard_error())
    );
    // A tenth of wild rows raises the bisquare scale of normal noise by 14%.
    let expected = [deviations(&clean)[0], 1.14 * deviations(&clean)[1]];
    assert_close(&deviations(&reply), &expected, 0.25, 0.0, "deviations");
    assert_eq!(reply.outliers, (0..200).step_by(10).collect_vec());
    assert_eq!(
        (concerns(&reply), &reply.warnings[0].rows),
        (vec!["WILD_LEVELS"], &(0..20).collect_vec())
    );
}

#[test]
fn rare_events_in_small_groups_give_about_the_true_variance() {
    let (mut rng, mut panel) = (seeded(3), Panel::new(&mut seeded(4), 1_500, 6));
    let effects = normals(&mut rng, 1_500);
    for (y, x, &firm) in izip!(&mut panel.y, &panel.x, &panel.firm) {
        *y = f64::from(rng.random_bool((1.0 + (1.0 - x - effects[firm]).exp()).recip()));
    }
    let reply = fit(&request(
        "y ~ x + (1 | firm)",
        &panel.columns(),
        &json!({"glm": {"family": "FAMILY_BINOMIAL"}}),
    ));
    // Without Laplace's terms, the deviation is near 0.8 and the coefficients near 0.88.
    assert_close(
        &[parameters(&reply), deviations(&reply)].concat(),
        &[-1.0, 1.0, 1.0],
        0.0,
        0.1,
        "the truth",
    );
}

/// Laplace's term curves most where a level has no events and the others have many.
#[test]
fn a_level_with_no_events_is_fitted_near_0_and_the_others_near_their_means() {
    for (firms, busy) in [(2, 18.0), (4, 90.0), (9, 900.0)] {
        let mut panel = Panel::new(&mut seeded(6), firms, 10);
        panel.y = izip!(&panel.firm, &panel.year)
            .map(|(&firm, &year)| if firm % 2 == 0 { busy + (year % 2) as f64 } else { 0.0 })
            .collect();
        let reply = fit(&request("y ~ (1 | firm)", &panel.columns(), &poisson()));
        let means =
            values(&predict(&of_rows(&reply, &[labels_named("firm", ["0", "1"])])).response);
        assert_close(&means, &[busy + 0.5, 0.0], 0.0, 0.05, format!("{firms} firms"));
    }
}

#[test]
fn targets_that_mostly_tie_are_fitted_with_a_floor_under_the_scale() {
    for (seed, estimator) in (0..10).cartesian_product([json!({}), json!({"m": {}})]) {
        let mut panel = Panel::new(&mut seeded(seed), 7, 8);
        panel.y.iter_mut().for_each(|y| *y = f64::from(*y > 0.0));
        let reply = fit(&request("y ~ x + (1 | firm)", &panel.columns(), &estimator));
        assert!(
            reply.converged && (0.0..0.5).contains(&(slopes(&reply)[0] + 1e-6)),
            "{seed} {estimator}"
        );
    }
}

#[test]
fn an_unseen_level_is_predicted_at_0_with_its_variance_added() {
    let reply =
        fit(&request("y ~ (1 | firm)", &Panel::new(&mut seeded(5), 30, 10).columns(), &squares()));
    let found = predict(&of_rows(&reply, &[labels_named("firm", ["3", "new"])]));
    assert_eq!(values(&found.score)[1], parameters(&reply)[0]);
    assert_eq!(
        (&*found.warnings[0].reason, &found.warnings[0].rows[..]),
        ("UNSEEN_LEVELS", &[1][..])
    );
    // In a balanced table the mean has the variance (between + within / 10) / 30, and t has 29 degrees.
    let [between, within] = [0, 1].map(|term| deviations(&reply)[term].powi(2));
    let (mean, shrinkage) = ((between + within / 10.0) / 30.0, within / (within + 10.0 * between));
    let variances = [between * shrinkage + mean * shrinkage.powi(2), between + mean];
    assert_close(
        &half_widths(&found.confidence),
        &variances.map(|own| 2.045_23 * own.sqrt()),
        0.01,
        0.0,
        "half-widths",
    );
}

#[test]
fn the_band_of_nested_and_of_crossed_effects_covers() {
    for is_nested in [true, false] {
        let (mut rng, mut hits) = (seeded(6), 0);
        for _ in 0..100 {
            let mut panel = Panel::new(&mut rng, 40, 10);
            let (inner, outer) = (normals(&mut rng, 40), normals(&mut rng, 10));
            if is_nested {
                panel.year = panel.firm.iter().map(|firm| firm / 4).collect();
            }
            let truth = izip!(&panel.firm, &panel.year)
                .map(|(&firm, &year)| 2.0 * (inner[firm] + outer[year]))
                .collect_vec();
            panel.y = izip!(&truth, &panel.x).map(|(truth, noise)| truth + noise).collect();
            let reply = fit(&request("y ~ (1 | firm) + (1 | year)", &panel.columns(), &squares()));
            let band = ends(&predict(&of_rows(&reply, &panel.columns())).confidence);
            hits += izip!(band, truth)
                .step_by(41)
                .filter(|([lower, upper], truth)| (lower..=upper).contains(&truth))
                .count();
        }
        assert_coverage(hits, 1_000, is_nested);
    }
}

#[test]
fn a_new_observation_of_a_new_level_is_less_certain_than_its_mean() {
    let (sites, noise) = ((0..40).map(|row| row / 10).collect_vec(), normals(&mut seeded(1), 40));
    let y = izip!(&sites, noise).map(|(&site, z)| 5.0 * f64::from(site) + z).collect_vec();
    let columns = [numbers_named("y", &y), labels_named("site", &sites)];
    let reply = fit(&request("y ~ (1 | site)", &columns, &json!({})));
    let found = predict(&of_rows(&reply, &[labels_named("site", ["new"])]));
    let [mean, observation] = [found.confidence, found.prediction].map(|both| ends(&both)[0]);
    assert!(observation[0] < mean[0] && mean[1] < observation[1], "{mean:?}, {observation:?}");
}
