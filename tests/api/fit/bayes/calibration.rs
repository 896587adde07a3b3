//! Simulation-based calibration (Talts and others 2018): where parameters are drawn from the prior and
//! data from the parameters, each parameter's rank among its posterior draws is uniform.

use itertools::{Itertools, chain, izip};
use rand::RngExt;
use rand_distr::{Distribution, Exp1, Gamma, Poisson, StudentT};
use serde_json::json;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{draws, request, sigmoid};
use crate::support::*;

const ROWS: usize = 24;
const SLOPE_SCALE: f64 = 1.0;
/// Of about 150 statistics, one is so many standard errors off in 1 of 100 runs.
const MOST_ERRORS: f64 = 4.0;

/// A random term: its text, how many consecutive rows share a level, and whether it is a slope of x.
type Term = (&'static str, usize, bool);

fn rounds() -> usize {
    std::env::var("LOSSD_CALIBRATION_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted[ROWS / 2 - 1].midpoint(sorted[ROWS / 2])
}

fn target(family: &str, score: f64, shape: &[f64], rng: &mut Rng) -> f64 {
    let count =
        |mean: f64, rng: &mut Rng| Poisson::new(mean.clamp(1e-300, 1e15)).unwrap().sample(rng);
    match family {
        "BINOMIAL" => rng.random_bool(sigmoid(score)).into(),
        "PROBIT" => rng.random_bool(Normal::standard().cdf(score)).into(),
        "POISSON" => count(score.exp(), rng),
        "NEGATIVE_BINOMIAL" => {
            count(Gamma::new(1.0 / shape[0], score.exp() * shape[0]).unwrap().sample(rng), rng)
        }
        "GAUSSIAN" => score + shape[0] * normals(rng, 1)[0],
        _ => score + shape[0] * StudentT::new(shape[1]).unwrap().sample(rng),
    }
}

/// The share of the posterior below each true parameter, for one table. Passing over a table for its
/// targets alone leaves the ranks uniform.
fn ranks(family: &str, terms: &[Term], rng: &mut Rng) -> Option<Vec<f64>> {
    let has_sigma = matches!(family, "GAUSSIAN" | "STUDENT");
    // It has mean 0 and variance 1, so the priors are on its own coefficients.
    let x = (0..ROWS).map(|row| [-1.4, 0.2, 1.4, -0.2][row % 4]).collect_vec();
    let line =
        izip!(normals(rng, 2), [10.0, SLOPE_SCALE]).map(|(z, scale)| z * scale).collect_vec();
    let exponential: f64 = Exp1.sample(rng);
    let shape = match family {
        "NEGATIVE_BINOMIAL" => vec![exponential.powi(2)],
        "GAUSSIAN" => vec![exponential],
        "STUDENT" => vec![exponential, Gamma::new(2.0, 10.0).unwrap().sample(rng)],
        _ => Vec::new(),
    };
    let deviations: Vec<f64> = Exp1.sample_iter(&mut *rng).take(terms.len()).collect();
    let effects = izip!(terms, &deviations)
        .map(|((_, run, _), by)| normals(rng, ROWS / run).iter().map(|z| z * by).collect_vec())
        .collect_vec();
    let y = (0..ROWS).map(|row| {
        let parts = izip!(terms, &effects)
            .map(|((_, run, is_slope), own)| own[row / run] * if *is_slope { x[row] } else { 1.0 });
        target(family, line[0] + line[1] * x[row] + parts.sum::<f64>(), &shape, rng)
    });
    let y = y.collect_vec();
    if y.iter().all_equal() || y.iter().any(|&y| y > 1e6) {
        return None;
    }

    let codes = |name, run: usize| {
        numbers_named(name, &(0..ROWS).map(|row| (row / run) as f64).collect_vec())
    };
    let columns = [numbers_named("y", &y), numbers_named("x", &x), codes("g", 4), codes("h", 2)];
    let formula = chain(["y ~ x"], terms.iter().map(|term| term.0)).join(" + ");
    let settings = json!({"chains": 1, "warmup": 100, "draws": 200, "prior_scale": SLOPE_SCALE});
    let mut request = request(&formula, &columns, family, settings);
    request.seed = rng.random();
    let draws = draws(&fit(&request));

    // With a sigma, the fit's prior follows the target's median and MAD. Weighing each draw by the ratio
    // of the priors gives the posterior under the one that the parameters came from.
    let middle = median(y.iter().copied());
    let unit = median(y.iter().map(|y| (y - middle).abs())) / Normal::standard().inverse_cdf(0.75);
    let log_prior = |draw: &[f64], middle: f64, unit: f64| {
        let scales = draw[2] + draw[2 + shape.len()..][..terms.len()].iter().sum::<f64>();
        -0.5 * (((draw[0] - middle) / (10.0 * unit)).powi(2)
            + (draw[1] / (SLOPE_SCALE * unit)).powi(2))
            - scales / unit
    };
    let ratio = |draw: &Vec<f64>| {
        if has_sigma {
            (log_prior(draw, 0.0, 1.0) - log_prior(draw, middle, unit)).exp()
        } else {
            1.0
        }
    };
    let weights = draws.iter().map(ratio).collect_vec();
    let truth = chain!(line, shape.clone(), deviations, effects.first().map(|own| own[0]));
    let rank = |(place, value): (usize, f64)| {
        let below = izip!(&draws, &weights).filter(|(draw, _)| draw[place] < value);
        below.map(|(_, weight)| weight).sum::<f64>() / weights.iter().sum::<f64>()
    };
    Some(truth.enumerate().map(rank).collect())
}

/// A biased posterior moves the ranks' mean, and one of the wrong width their spread.
fn assert_calibrated(family: &str, terms: &[Term]) {
    let mut rng = seeded(7);
    let all = std::iter::repeat_with(|| ranks(family, terms, &mut rng))
        .flatten()
        .take(rounds())
        .collect_vec();
    for place in 0..all[0].len() {
        // Legendre's first two polynomials, which have mean 0 and variance 1 on uniform ranks.
        let polynomials: [fn(f64) -> f64; 2] =
            [|t| 3_f64.sqrt() * t, |t| 1.25_f64.sqrt() * (3.0 * t * t - 1.0)];
        let errors = polynomials.map(|of| {
            all.iter().map(|ranks| of(2.0 * ranks[place] - 1.0)).sum::<f64>()
                / (all.len() as f64).sqrt()
        });
        println!("{family} with {} terms, parameter {place}: {errors:.2?}", terms.len());
        assert!(
            errors.iter().all(|own| own.abs() < MOST_ERRORS),
            "{family}, parameter {place}: {errors:?}"
        );
    }
}

#[test]
fn ranks_are_uniform_in_every_family() {
    super::FAMILIES.into_iter().for_each(|family| assert_calibrated(family, &[]));
}

#[test]
fn ranks_are_uniform_with_random_intercepts_nested_terms_and_random_slopes() {
    let (outer, inner, slope) =
        (("(1 | g)", 4, false), ("(1 | h)", 2, false), ("(0 + x | g)", 4, true));
    assert_calibrated("BINOMIAL", &[outer]);
    assert_calibrated("POISSON", &[inner, outer]);
    assert_calibrated("GAUSSIAN", &[outer, slope]);
}
