//! The MM-estimate: an S-estimate for its breakdown point, then an M-step for efficiency.

mod elemental;
mod levels;
mod search;

use faer::{Col, Mat, Side};
use itertools::{Itertools, izip};

use super::estimate::{Errors, Estimate};
use super::iterations::Iterations;
use super::problem::{Jets, Problem, too_wild};
use super::rank::Leverage;
use super::robust;
use super::rows::Rows;
use super::scale::{BREAKDOWN_C, ScaleRule};
use super::solution::Solution;
use crate::error::Result;
use crate::loss::{PointwiseLoss, TukeyBiweight};
use crate::numeric::Context;
use crate::numeric::dense::{Cholesky, dot};

/// The bisquare constant for 95% efficiency at normal errors.
const EFFICIENT_C: f64 = 4.685_061;
/// Of the S-scale, against the standard deviation at normal errors.
const SCALE_EFFICIENCY: f64 = 0.54;

pub(super) fn fit(
    rows: &Rows<'_>,
    seed: u64,
    iterations: &mut Iterations,
    context: &Context,
) -> Result<Estimate> {
    let problem = Problem::equivariant(rows, Leverage::Resisted, context)?;
    let (chi, psi) =
        (TukeyBiweight::new(BREAKDOWN_C)?.into(), TukeyBiweight::new(EFFICIENT_C)?.into());
    let initial = s_estimate(rows, &problem, &chi, seed, iterations)?;
    let solution = match initial.scale {
        0.0 => initial.clone(),
        scale => robust::solve(
            &problem,
            &psi,
            ScaleRule::Fixed(scale),
            initial.coefficients.clone(),
            iterations,
        )?,
    };
    // The S-scale's own equation allows for the degrees of freedom.
    let errors = Errors {
        center: 0.0,
        deviation: solution.scale,
        inflation: 1.0,
        efficiency: SCALE_EFFICIENCY,
    };
    Estimate::reweighted(&problem, &psi, &solution, errors, |jets| {
        covariance_root(&problem, &chi, &initial, &solution, jets)
    })
}

/// The coefficients whose residuals have the least scale.
fn s_estimate(
    rows: &Rows<'_>,
    problem: &Problem,
    chi: &PointwiseLoss,
    seed: u64,
    iterations: &mut Iterations,
) -> Result<Solution> {
    let refine = |start| {
        let mut count = Iterations::inner(1_000, problem.context());
        robust::solve(problem, chi, ScaleRule::Breakdown, start, &mut count)
            .map(|solution| (solution, count.converged()))
    };
    // A start that follows rows near the limits of float64 overflows, and is simply not the answer.
    let finalists =
        search::promising_starts(problem, chi, seed)?.into_iter().flat_map(refine).collect_vec();
    problem.context().proceed()?;
    let (mut best, mut converged) = finalists
        .into_iter()
        .min_by(|a, b| a.0.scale.total_cmp(&b.0.scale))
        .ok_or_else(too_wild)?;
    let levels = levels::directions(rows, &problem.basis);
    for _ in 0..4 {
        let Some(better) = levels::improve(problem, &levels, &best)? else { break };
        (best, converged) = refine(better)?;
    }
    if !converged {
        iterations.give_up("the S-estimate that starts it was still moving")?;
    }
    Ok(best)
}

/// The sandwich of Croux, Dhaene and Hoorelbeke (2003), which allows for the scale being estimated.
fn covariance_root(
    problem: &Problem,
    chi: &PointwiseLoss,
    initial: &Solution,
    solution: &Solution,
    psi: &Jets,
) -> Result<Option<Mat<f64>>> {
    let (design, weights) = (&problem.design, &problem.weights);
    let Some(hessian) = Cholesky::new(design.gram(&psi.curvatures)?.as_ref(), 1e-13) else {
        return Ok(None);
    };
    let u0 = initial.standardized(problem);
    let chi_slope = dot(&problem.jets(chi, &u0, &vec![0.0; u0.len()]).slopes, &u0)
        / (BREAKDOWN_C.powi(2) / 6.0);
    let chis = problem.by_row(&u0, &u0, |u, _| bisquare(u));
    let chi_variance =
        izip!(&chis, weights).map(|(chi, weight)| weight * (chi * chi - 0.25)).sum::<f64>();

    let moment = |left: &[f64], right: &[f64]| -> Result<Col<f64>> {
        let products = problem.by_row(left, right, |left, right| left * right);
        Ok(design.transposed_times(&products)?.into_iter().collect())
    };
    let v = moment(&psi.slopes, &chis)?;
    let a = moment(&psi.curvatures, &solution.standardized(problem))? / chi_slope;
    let squares = problem.by_row(&psi.slopes, weights, |slope, weight| {
        slope * slope / weight.max(f64::MIN_POSITIVE)
    });
    let meat =
        design.gram(&squares)? + (&a * chi_variance - &v) * a.transpose() - &a * v.transpose();
    let bread = hessian.inverse();
    let covariance = &bread * meat * &bread;
    let root = match Cholesky::new(covariance.as_ref(), 0.0) {
        Some(factor) => factor.lower().to_owned(),
        // In small samples the correction can leave a negative eigenvalue, which is dropped.
        None => match covariance.self_adjoint_eigen(Side::Lower) {
            Ok(eigen) => Mat::from_fn(a.nrows(), a.nrows(), |i, j| {
                eigen.U()[(i, j)] * eigen.S()[j].max(0.0).sqrt()
            }),
            Err(_) => return Ok(None),
        },
    };
    Ok(Some(root * (solution.scale / problem.count.sqrt())))
}

/// The S-estimate's loss, rising to 1.
fn bisquare(u: f64) -> f64 {
    1.0 - (1.0 - (u / BREAKDOWN_C).powi(2).min(1.0)).powi(3)
}
