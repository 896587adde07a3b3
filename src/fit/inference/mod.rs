//! How far a fit can be trusted: its covariance, and which rows are outliers.

pub(super) mod asymptotic;
mod dependence;
mod level_variance;
pub(super) mod outliers;
mod sandwich;

use faer::Mat;
use itertools::izip;

pub(super) use dependence::Dependence;
pub(super) use level_variance::{exact_covariance, local_breakdown};
pub(super) use sandwich::Sandwich;

use super::problem::{PIECE, Problem};
use super::solution::Solution;
use crate::loss::PointwiseLoss;
use crate::loss::pointwise::Span;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::dot;

/// The covariance of the working coefficients.
pub(super) struct Covariance {
    /// A square F, of which the covariance is F F'.
    pub root: Mat<f64>,
    /// Of Student's t for a confidence interval.
    pub degrees_of_freedom: f64,
}

impl Covariance {
    /// With n - p degrees of freedom, as independent rows have.
    pub fn new(problem: &Problem, root: Mat<f64>) -> Self {
        Self { root, degrees_of_freedom: problem.residual_degrees() }
    }
}

/// A loss rho at each row's residual over the scale, u. The rows' own weights are not applied.
pub(super) struct Influence {
    /// The weighted mean of rho(u).
    pub objective: f64,
    pub psi: Buffer<f64>,
    /// psi'(u).
    pub curvatures: Buffer<f64>,
    /// psi(u) / u: the IRLS weights, which are 1 at u = 0.
    pub weights: Buffer<f64>,
}

impl Influence {
    pub fn new(problem: &Problem, loss: &PointwiseLoss, solution: &Solution) -> Self {
        let mut weights = solution.standardized(problem);
        let [mut psi, mut curvatures] = [(); 2].map(|()| Buffer::stale(weights.len()));
        let pieces = izip!(
            weights.chunks_mut(PIECE),
            psi.chunks_mut(PIECE),
            curvatures.chunks_mut(PIECE),
            problem.weights.chunks(PIECE)
        );
        let sums = problem.context().map_to_end(pieces, |(u, psi, curvatures, counts)| {
            let (zeros, mut values) = (vec![0.0; u.len()], vec![0.0; u.len()]);
            let span = Span {
                values: &mut values,
                gradient: psi,
                hessian: curvatures,
                ..Span::new(u, &zeros)
            };
            loss.run(problem.context().isa(), span);
            izip!(u, &*psi, &*curvatures).for_each(|(u, &psi, &curvature)| {
                *u = irls_weight(*u, psi, curvature).min(1.0) + 0.0
            });
            dot(&values, counts)
        });
        Self { objective: sums.iter().sum(), psi, curvatures, weights }
    }
}

/// psi(u) / u, which near 0 is psi'(u).
#[inline(always)]
pub(super) fn irls_weight(u: f64, psi: f64, curvature: f64) -> f64 {
    if u.abs() > 1e-100 { psi / u } else { curvature }
}
