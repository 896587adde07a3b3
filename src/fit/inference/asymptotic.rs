//! The large-sample covariances that R and statsmodels print.

use faer::{Col, Mat};
use itertools::izip;

use super::Covariance;
use super::sandwich::clipped_root;
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::robust::{Chi, Influence};
use crate::fit::solve::Iterate;
use crate::numeric::linear_algebra::{Cholesky, dot, invert_upper};
use crate::numeric::slices::sum_pairs;

/// Huber's first estimate for an M-estimate (statsmodels' `H1`), a multiple of (X'X)⁻¹.
/// `None` where the loss has no curvature on average, and the formula no meaning.
pub fn huber(problem: &Problem, influence: &Influence, scale: f64) -> Option<Covariance> {
    let mean_square = |values: &[f64]| {
        sum_pairs(values, &problem.weights, |value, weight| weight * value * value)
    };
    let curvature = dot(&influence.curvatures, &problem.weights);
    if curvature <= 0.0 {
        return None;
    }
    let correction = 1.0
        + problem.design.columns() as f64 / problem.count
            * (mean_square(&influence.curvatures) / curvature.powi(2) - 1.0);
    let spread =
        correction * scale * (mean_square(&influence.psi) / problem.residual_degrees()).sqrt()
            / curvature;
    let gram = problem.gram.as_ref()?;
    let root = match problem.is_sampled {
        true => {
            gram.inverse() * clipped_root(problem.design.gram(&problem.variance_weights()).ok()?)?
        }
        false => invert_upper(gram.lower().transpose()),
    };
    Some(Covariance::new(problem, root * spread))
}

/// The MM sandwich of Croux, Dhaene and Hoorelbeke (2003), as `lmrob`'s. `initial` is the
/// S-estimate, if the scale is its own.
pub fn croux(
    problem: &Problem,
    influence: &Influence,
    solution: &Iterate,
    initial: Option<&Iterate>,
) -> Result<Option<Covariance>> {
    let (design, counts) = (&problem.design, &problem.weights);
    let curvatures = problem.by_row(&influence.curvatures, counts, |slope, count| slope * count);
    let Some(hessian) = Cholesky::definite(&design.gram(&curvatures)?) else { return Ok(None) };
    let mut meat = design.gram(&problem.by_row(
        &influence.psi,
        &problem.variance_weights(),
        |psi, own| psi * psi * own,
    ))?;
    if let Some(initial) = initial {
        meat += scale_term(problem, influence, solution, initial)?;
    }
    let bread = hessian.inverse();
    let root = clipped_root(&bread * meat * &bread);
    Ok(root.map(|root| Covariance::new(problem, root * (solution.scale / problem.count.sqrt()))))
}

/// What the meat of an MM sandwich gains from the scale being estimated. It is 0 for symmetric errors.
pub fn scale_term(
    problem: &Problem,
    influence: &Influence,
    solution: &Iterate,
    initial: &Iterate,
) -> Result<Mat<f64>> {
    let (counts, shares) = (&problem.weights, &problem.variance_weights());
    let chi = Chi::at(&initial.standardized(problem), problem.context().isa());
    let chi_slope = dot(&chi.rates, counts);
    let chi_variance = sum_pairs(&chi.values, shares, |chi, count| count * (chi * chi - 0.25));
    // Both moments take over the memory of chi, as this is where a fit holds the most.
    let Chi { values: mut with_chi, rates: mut with_u } = chi;
    izip!(&mut *with_chi, &**shares, &influence.psi)
        .for_each(|(chi, count, psi)| *chi = psi * (count * *chi));
    let standardized = solution.standardized(problem);
    izip!(&mut *with_u, &standardized, counts, &influence.curvatures)
        .for_each(|(out, u, count, curvature)| *out = curvature * (count * u));
    let v = Col::from_iter(problem.design.transposed_times(&with_chi)?);
    let a = Col::from_iter(problem.design.transposed_times(&with_u)?) / chi_slope;
    Ok((&a * chi_variance - &v) * a.transpose() - &a * v.transpose())
}
