//! MM with a formula, where cells of a few rows have outliers of their own.

use itertools::Itertools;
use lossd::grpc::pb;
use rand::RngExt;

use crate::support::*;

const ROWS: usize = 20_000;
/// The first rows make up four rare sites of ten rows, and the rest two common ones.
const RARE_ROWS: usize = 40;

/// Each site has a line of its own in `x`, and three of each rare site's rows are far above it.
fn assert_follows_the_good_rows(formula: &str, x: &[f64], rng: &mut Rng) {
    let sites = (0..x.len())
        .map(|row| if row < RARE_ROWS { row / 10 } else { 4 + row / 2 % 2 })
        .collect_vec();
    let (lines, noise) = (normals(rng, 12), normals(rng, x.len()));
    let truth = |row: usize| 20.0 * lines[sites[row]] + 10.0 * lines[6 + sites[row]] * x[row];
    let is_outlier = |row: usize| row < RARE_ROWS && row % 10 < 3;
    let y = (0..x.len()).map(|row| {
        truth(row) + 0.3 * noise[row] + f64::from(is_outlier(row)) * rng.random_range(30.0..90.0)
    });
    let columns =
        [numbers_named("y", &y.collect_vec()), numbers_named("x", x), labels_named("site", &sites)];
    let fitted = values(
        &fit(&pb::FitRequest { diagnostics: true, ..formula_request(formula, &columns) }).fitted,
    );
    for row in (0..RARE_ROWS).filter(|&row| !is_outlier(row)) {
        assert_close(&[fitted[row]], &[truth(row)], 0.0, 1.5, format!("{formula}, row {row}"));
    }
}

#[test]
fn a_rare_level_gets_its_own_slope_right() {
    for (seed, formula) in (0..6).zip(["y ~ site * x", "y ~ site / x"].iter().cycle()) {
        // In the short table a rare site is a large part of the rows, and is searched by other products.
        for rows in [ROWS, 140] {
            let mut rng = seeded(seed);
            assert_follows_the_good_rows(formula, &normals(&mut rng, rows), &mut rng);
        }
    }
}

#[test]
fn a_rare_cell_of_two_factors_gets_its_level_right() {
    let x = [0.0, 1.0].repeat(ROWS / 2);
    for seed in 0..4 {
        assert_follows_the_good_rows("y ~ site * factor(x)", &x, &mut seeded(seed));
    }
}
