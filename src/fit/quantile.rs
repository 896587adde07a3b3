//! Exact quantile regression.

use faer::Mat;
use itertools::{Itertools, izip};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::Options;
use super::convex::{Objective, Penalty};
use super::estimate::{Errors, Estimate};
use super::inference::Covariance;
use super::inference::outliers::{Yardstick, with_trimmed_mad};
use super::iterations::Iterations;
use super::problem::Problem;
use super::rank::Leverage;
use super::rows::Rows;
use super::scale::{NORMAL_MAD, ScaleRule, quantile};
use super::solution::Solution;
use super::ties;
use crate::error::Result;
use crate::loss::Quantile;
use crate::numeric::linear_algebra::Cholesky;
use crate::numeric::{Context, weighted_quantile};

/// With fewer rows a coefficient than this beyond it, a quantile's plane passes through outliers.
const THIN_TAIL: f64 = 10.0;

pub(super) fn fit(
    rows: &Rows<'_>,
    tau: f64,
    options: &Options,
    iterations: &mut Iterations,
    context: &Context,
) -> Result<Estimate> {
    let loss = Quantile::new(tau).map_err(|error| error.within("quantile"))?.into();
    let problem = Problem::equivariant(rows, Leverage::Followed, context)?;
    let penalty = Penalty::new(&problem.basis, 0.0, 0.0);
    let objective = Objective { problem: &problem, loss: &loss, penalty: &penalty };
    let solution = solve(objective, iterations)?;

    let mut estimate = Estimate::new(&problem, &solution.coefficients);
    let columns = problem.design.columns() as f64;
    let central = if tau != 0.5 && problem.count * tau.min(1.0 - tau) < THIN_TAIL * columns {
        let median = Objective { loss: &Quantile::new(0.5)?.into(), ..objective };
        solve(median, &mut Iterations::new(None, context)?)?.coefficients
    } else {
        solution.coefficients.clone()
    };
    let central = with_trimmed_mad(&problem, central, columns / problem.count, true)?;
    let floored =
        ties::with_floor(rows, &problem, options, columns, |floor| Ok(central.floored(floor)))?;
    let scale = floored.solution.scale;
    let threshold = Yardstick::Unbiased.threshold(options, problem.count, columns);
    estimate.assess(&problem, &floored.solution, scale, threshold);
    estimate.fit.warnings.extend(floored.warning);
    drop((central, floored.solution));

    let left = objective.at(solution.coefficients.clone())?.value;
    let total = null_loss(objective, tau);
    estimate.fit.objective = left * problem.residual_unit;
    estimate.fit.r_squared = Some(if total > 0.0 { (1.0 - left / total).max(0.0) } else { 1.0 });
    let (root, why_not) = if !iterations.converged() {
        (None, "the fit did not converge")
    } else if estimate.fit.exact_fit && estimate.fit.outliers.is_empty() {
        (Some(Mat::zeros(solution.coefficients.len(), solution.coefficients.len())), "")
    } else {
        let why_not =
            "too few distinct targets lie near this quantile. The estimators mm and m need fewer";
        (covariance_root(objective, tau, &solution.coefficients)?, why_not)
    };
    let covariance = root.map(|root| Covariance::new(&problem, root));
    let errors = errors(&problem, &solution, floored.floor);
    estimate.set_uncertainty(&problem, covariance, errors, why_not);
    Ok(estimate)
}

fn solve(objective: Objective<'_>, iterations: &mut Iterations) -> Result<Solution> {
    let coefficients = objective.minimise_from(objective.origin(), iterations)?.coefficients;
    let solution = Solution::new(objective.problem, coefficients, ScaleRule::Mad, 0.0)?;
    if iterations.converged() { onto_vertex(objective.problem, solution) } else { Ok(solution) }
}

/// An interior-point method stops a hair from the rows that the plane passes through. This closes it.
fn onto_vertex(problem: &Problem, solution: Solution) -> Result<Solution> {
    let hair = 1e-9 * solution.scale + 1e3 * problem.basis.noise(&solution.coefficients).arithmetic;
    let touched =
        solution.residuals.iter().map(|residual| f64::from(residual.abs() <= hair)).collect_vec();
    let Some(coefficients) = solution.refitted(problem, &touched)? else { return Ok(solution) };
    let exact = Solution::new(problem, coefficients, ScaleRule::Mad, 0.0)?;
    let stayed = izip!(&exact.residuals, &solution.residuals)
        .all(|(new, old)| (new - old).abs() <= 1e3 * hair + 1e-12 * old.abs());
    Ok(if stayed { exact } else { solution })
}

/// The least loss without features, which Koenker and Machado's R¹ compares with.
fn null_loss(objective: Objective<'_>, tau: f64) -> f64 {
    let Objective { problem, loss, .. } = objective;
    // Under `precision` the intercept's column is not constant, and weighs the rows.
    let mut fitted = problem.design.column(0);
    let mut level = 0.0;
    if problem.basis.intercept {
        let rows = izip!(&problem.target, &fitted, &problem.weights).take(problem.design.rows());
        let sign = fitted[0].signum();
        let mut pairs =
            rows.map(|(y, one, weight)| (y / one * sign, weight * one.abs())).collect_vec();
        level = weighted_quantile(&mut pairs, tau) * sign;
    }
    fitted.iter_mut().for_each(|one| *one *= level);
    problem.jets(loss, &fitted, &problem.target).mean
}

fn errors(problem: &Problem, solution: &Solution, floor: f64) -> Errors {
    let middle = quantile(problem, solution.residuals.iter().copied(), 0.5);
    let deviation =
        quantile(problem, solution.residuals.iter().map(|residual| (residual - middle).abs()), 0.5)
            / NORMAL_MAD;
    // As many residuals as coefficients are exactly 0, which shrinks their median by more than usual.
    let inflation = problem.count / problem.residual_degrees();
    Errors {
        center: -middle,
        deviation: deviation.max(floor),
        inflation,
        efficiency: Errors::MAD_EFFICIENCY,
    }
}

/// The sandwich of Hendricks and Koenker (1992): each row's density is read from how far apart the
/// planes of two nearby quantiles are there.
fn covariance_root(objective: Objective<'_>, tau: f64, start: &[f64]) -> Result<Option<Mat<f64>>> {
    let problem = objective.problem;
    let width = bandwidth(tau, problem.count);
    let planes = [tau - width, tau + width]
        .into_iter()
        .map(|tau| {
            let mut iterations = Iterations::inner(400, problem.context());
            let minimum = Objective { loss: &Quantile::new(tau)?.into(), ..objective }
                .minimise_from(start.to_vec(), &mut iterations)?;
            Ok(iterations.converged().then_some(minimum.coefficients))
        })
        .collect::<Result<Vec<_>>>()?;
    let [Some(low), Some(high)] = &planes[..] else { return Ok(None) };
    let gaps =
        problem.design.times(&izip!(high, low).map(|(high, low)| high - low).collect_vec())?;
    // Where the planes meet or cross, the row has no say.
    let touching = 1e-7 * quantile(problem, gaps.iter().map(|gap| gap.abs()), 0.5)
        + 1e4 * problem.basis.noise(high).arithmetic;
    let densities = problem.by_row(&gaps, &problem.weights, |gap, weight| {
        if gap > touching { weight * 2.0 * width / gap } else { 0.0 }
    });
    let factors = Cholesky::definite(&problem.design.gram(&densities)?).zip(problem.gram.as_ref());
    Ok(factors.map(|(density, gram)| {
        density.inverse() * gram.lower() * (tau * (1.0 - tau) / problem.count).sqrt()
    }))
}

/// Hall and Sheather's (1988), halved until it fits between `tau` and both ends.
fn bandwidth(tau: f64, count: f64) -> f64 {
    let normal = Normal::standard();
    let z = normal.inverse_cdf(tau);
    let mut width = (normal.inverse_cdf(0.975).powi(2) * 1.5 * normal.pdf(z).powi(2)
        / (2.0 * z * z + 1.0)
        / count)
        .cbrt();
    while width > 0.0 && (tau - width <= 0.0 || tau + width >= 1.0) {
        width /= 2.0;
    }
    width
}
