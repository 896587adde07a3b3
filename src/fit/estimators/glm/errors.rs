//! The covariance of a robust generalised linear model.

use faer::Col;
use itertools::izip;
use statrs::function::erf::erf;

use super::dispersion::Dispersion;
use super::expectations::Expectations;
use super::solve::{Equations, ScoreTerm, Solution};
use crate::error::Result;
use crate::fit::inference::{Covariance, Dependence, NORMAL_DEGREES, ScoreEquations};

/// The density of residuals at the fit is read from those within this many of their own deviations.
const WINDOW: f64 = 0.6;
/// That reading is noisy in a small table, so it is pulled towards the expected one by the worth of so many rows.
const PRIOR_ROWS: f64 = 20.0;

/// Cantoni and Ronchetti's, which holds if the family does.
pub fn asymptotic(equations: &Equations<'_>, solution: &Solution) -> Result<Option<Covariance>> {
    let (problem, by_row) = (equations.problem, |value: fn(&ScoreTerm) -> f64| {
        equations.by_row(&solution.terms, value)
    });
    let corrections = problem.by_row(
        &by_row(|term| term.expected.psi * term.factor),
        &problem.weights,
        |a, b| a * b,
    );
    let mean = Col::from_iter(problem.design.transposed_times(&corrections)?);
    let equations = ScoreEquations {
        problem,
        scores: &[],
        curvatures: &by_row(|term| term.expected.psi_times_r * term.factor.powi(2)),
        variances: &by_row(|term| term.expected.psi_squared * term.factor.powi(2)),
    };
    equations.modelled(Some(&mean * mean.transpose()), NORMAL_DEGREES)
}

/// One that holds under overdispersion and with outliers.
///
/// Under overdispersion most residuals are clipped, and the few that are not would give a noisy bread.
/// So each row gets the curvature that its variance implies, and all are scaled by one factor, which
/// is read from how many residuals really lie near the fit.
pub fn robust(
    equations: &Equations<'_>,
    solution: &Solution,
    dispersion: &Dispersion,
    dependence: &Dependence,
) -> Result<Option<Covariance>> {
    let (problem, delta, terms) = (equations.problem, equations.delta, &solution.terms);
    let scores = equations.by_row(terms, |term| term.score);
    let [mut curvatures, mut variances] = [(); 2].map(|()| vec![0.0; scores.len()]);
    let (mut seen, mut foreseen) = (0.0, 0.0);
    let (unclipped, in_window) = (within(delta), within(WINDOW));
    let usual_variance = clipped_variance(delta, 1.0);
    for (curvature, variance, term, inflation, own) in
        izip!(&mut curvatures, &mut variances, terms, &dispersion.inflations, &problem.weights)
    {
        let (spread, information, expected) =
            (inflation.sqrt(), term.factor.powi(2), term.expected);
        let (thinning, widening) = match spread > 1.0 {
            true => (
                within(delta / spread) / unclipped,
                clipped_variance(delta, spread) / usual_variance,
            ),
            false => (1.0, 1.0),
        };
        *curvature = information * expected.psi_times_r * thinning;
        *variance = information * (expected.psi_squared - expected.psi.powi(2)).max(0.0) * widening;
        // Counts are spread evenly over the width of a step, so that a window's edge splits them.
        let (reach, step) = (WINDOW * spread, term.factor.recip());
        let near = match reach > delta.max(step) {
            true => ((reach - term.residual.abs()) / step + 0.5).clamp(0.0, 1.0) / in_window,
            false => term.curvature / *curvature,
        };
        let say = own * curvature.min(1.0);
        if say > 0.0 {
            (seen, foreseen) = (seen + say * near, foreseen + say);
        }
    }
    let prior = foreseen * (PRIOR_ROWS / problem.count);
    let factor = (seen.max(0.0) + prior) / (foreseen + prior);
    curvatures.iter_mut().for_each(|curvature| *curvature *= factor);
    ScoreEquations { problem, scores: &scores, curvatures: &curvatures, variances: &variances }
        .covariance(dependence)
}

/// The chance that a standard normal is within `reach` of 0.
fn within(reach: f64) -> f64 {
    erf(reach / std::f64::consts::SQRT_2)
}

/// The variance of a normal of this `spread`, once it is clipped at `delta`.
fn clipped_variance(delta: f64, spread: f64) -> f64 {
    spread * spread * Expectations::nearly_normal(delta / spread, 0.0).psi_squared
}
