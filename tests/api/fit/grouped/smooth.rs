//! `s(x)`.

use rand::RngExt;
use rand_distr::{Distribution, Poisson};

use super::*;

#[test]
fn curves_by_a_factor_are_those_of_mgcv() {
    // From gam by REML, with cubic regression splines on the same knots.
    let reply = like_r("Gas ~ s(Temp, by = Insul)", &example("whiteside"), &squares());
    let terms = reply.components.iter().map(|own| &*own.term).collect_vec();
    assert_eq!(terms, ["s(Temp):InsulAfter", "s(Temp):InsulBefore", "residual"]);
    let found = [
        reply.components[0].degrees_of_freedom,
        reply.components[1].degrees_of_freedom,
        deviations(&reply)[2],
    ];
    assert_close(&found, &[3.274_660, 1.394_574, 0.297_459_6], 1e-3, 0.0, "freedom and noise");
    assert_eq!(
        reply.summary.iter().map(|line| &*line.name).collect_vec(),
        ["(intercept)", "InsulBefore"]
    );

    let rows = [
        labels_named("Insul", ["After", "Before", "After"]),
        numbers_named("Temp", &[0.0, 4.0, 9.0]),
    ];
    let found = predict(&of_rows(&reply, &rows));
    assert_close(
        &values(&found.score),
        &[4.656_066_5, 5.305_365_5, 1.973_714_9],
        1e-5,
        0.0,
        "scores",
    );
    let errors = [0.169_430_82, 0.073_876_27, 0.146_901_11];
    // Student's t at 49.33 degrees of freedom.
    assert_close(
        &half_widths(&found.confidence),
        &errors.map(|error| 2.009_23 * error),
        1e-3,
        0.0,
        "the band",
    );
}

#[test]
fn the_band_covers_through_outliers_for_amounts_and_for_counts() {
    let (truth, grid) = (|x: f64| 1.5 + (7.0 * x).sin(), [0.1, 0.3, 0.5, 0.7, 0.9]);
    for estimator in [json!({}), poisson()] {
        let (mut rng, mut hits, is_count) = (seeded(1), 0, estimator == poisson());
        for _ in 0..100 {
            let x = (0..200).map(|_| rng.random::<f64>()).collect_vec();
            let mut y = izip!(&x, normals(&mut rng, 200))
                .map(|(&x, noise)| match is_count {
                    true => Poisson::new(truth(x).exp()).unwrap().sample(&mut rng),
                    // The noise grows with x.
                    false => truth(x) + noise * (0.1 + 0.4 * x),
                })
                .collect_vec();
            y.iter_mut().step_by(15).for_each(|y| *y += 80.0);
            let reply = fit(&request(
                "y ~ s(x)",
                &[numbers_named("x", &x), numbers_named("y", &y)],
                &estimator,
            ));
            let band = ends(&predict(&of_rows(&reply, &[numbers_named("x", &grid)])).confidence);
            let means = grid.map(|x| if is_count { truth(x).exp() } else { truth(x) });
            hits += izip!(band, means)
                .filter(|([lower, upper], mean)| (lower..=upper).contains(&mean))
                .count();
        }
        assert_coverage(hits, 500, estimator);
    }
}

#[test]
fn the_test_of_a_curve_seldom_finds_one_in_noise_and_finds_one_that_is_there() {
    let (mut rng, mut found) = (seeded(2), [0; 2]);
    for _ in 0..200 {
        let [x, z, mut y] = [(); 3].map(|()| normals(&mut rng, 120));
        izip!(&mut y, &z).for_each(|(y, z)| *y += z * z / 2.0);
        let columns = [("x", x), ("z", z), ("y", y)].map(|(name, own)| numbers_named(name, &own));
        let tests = fit(&request("y ~ s(x) + s(z)", &columns, &json!({}))).tests;
        izip!(&mut found, tests)
            .for_each(|(count, test)| *count += usize::from(test.p_value() < 0.05));
    }
    assert!(found[0] <= 19 && found[1] >= 180, "{found:?} of 200");
}

#[test]
fn a_curve_that_needs_more_knots_says_so_and_gets_them() {
    let x = (0..2_000).map(|row| f64::from(row) / 50.0).collect_vec();
    let y = izip!(&x, normals(&mut seeded(3), 2_000))
        .map(|(x, noise)| x.sin() + noise / 10.0)
        .collect_vec();
    let columns = [numbers_named("x", &x), numbers_named("y", &y)];
    assert_eq!(concerns(&fit(&request("y ~ s(x)", &columns, &squares()))), ["FEW_KNOTS"]);
    let reply = fit(&request("y ~ s(x, k = 80)", &columns, &squares()));
    assert!(concerns(&reply).is_empty());
    assert_close(
        &values(&reply.fitted),
        &x.iter().map(|x| x.sin()).collect_vec(),
        0.0,
        0.08,
        "the curve",
    );
}

#[test]
fn a_line_with_no_noise_and_very_uneven_values_are_fitted() {
    let x = normals(&mut seeded(4), 60).into_iter().map(|z| (4.0 * z).exp()).collect_vec();
    let y = x.iter().map(|x| 3.0 + 2.0 * x).collect_vec();
    for estimator in [squares(), json!({})] {
        let reply = fit(&request(
            "y ~ s(x)",
            &[numbers_named("x", &x), numbers_named("y", &y)],
            &estimator,
        ));
        assert_close(&values(&reply.fitted), &y, 1e-6, 1e-6, estimator);
    }
}
