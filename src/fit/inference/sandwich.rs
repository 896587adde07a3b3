//! The default covariance of `mm` and `m`: a sandwich that holds in small samples.
//!
//! The plain sandwich takes each row's variance from its own residual, which is 0 where the fit
//! passes through the row. So rows with leverage are inflated, and lent the pooled variance.
//! docs/inference.md has the formulas, and the coverage that set their constants.

use faer::{Mat, Side};
use itertools::izip;

use super::asymptotic::scale_term;
use super::covariance::widened;
use super::dependence::Meat;
use super::{Covariance, Dependence, level_variance};
use crate::error::Result;
use crate::fit::design::{Levels, Problem};
use crate::fit::robust::{Influence, PIECE};
use crate::fit::solve::Iterate;
use crate::numeric::linear_algebra::{
    Cholesky, dot, invert_upper, outer_square, upper_times, whitened,
};
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, chunks, dispatch};

/// The variance of rounding to a step of 1. A floor under the scale is taken for such a step.
const ROUNDING_VARIANCE: f64 = 1.0 / 12.0;
/// How steeply errors widen as rejected rows use up the degrees of freedom.
const REJECTION_POWER: i32 = 10;

pub struct Sandwich<'a> {
    pub problem: &'a Problem,
    pub solution: &'a Iterate,
    pub influence: &'a Influence,
    pub levels: &'a Levels,
    pub dependence: &'a Dependence,
    /// The S-estimate of an MM fit, if the scale is its own.
    pub initial: Option<&'a Iterate>,
    /// Whether the scale is at a floor.
    pub floored: bool,
}

/// X' diag(b) X, where b is each row's curvature.
pub struct Bread {
    /// b, times the row's weight.
    pub curvatures: Buffer<f64>,
    pub factor: Cholesky,
}

impl Sandwich<'_> {
    /// `None` where too few rows carry weight to tell how well they determine the coefficients.
    pub fn covariance(&self) -> Result<Option<Covariance>> {
        let Self { problem, influence, solution, .. } = *self;
        let (count, columns) = (problem.count, problem.design.columns() as f64);
        let accepted = count
            * sum_pairs(&influence.weights, &problem.weights, |weight, own| {
                own * (2.0 * weight).min(1.0)
            });
        // First, so that its vectors are gone before the others are made.
        let of_scale = self.initial.filter(|_| matches!(self.dependence, Dependence::None));
        let of_scale = of_scale
            .map(|initial| scale_term(problem, influence, solution, initial))
            .transpose()?;
        let Some(bread) = self.bread()?.filter(|_| accepted > columns) else { return Ok(None) };
        let whitening = invert_upper(bread.factor.lower().transpose());

        let mean_square = sum_pairs(&influence.psi, &problem.weights, |psi, own| own * psi * psi);
        let rounding = if self.floored { (ROUNDING_VARIANCE - mean_square).max(0.0) } else { 0.0 };
        let pooled = (mean_square + rounding) * count
            / problem.residual_degrees()
            / dot(&influence.curvatures, &problem.weights).powi(2);
        // Each row's leverage gives way to the variance that the row is lent.
        let mut lent = problem.design.row_norms_after(whitening.as_ref())?;
        let mut scores = influence.psi.clone();
        let usual_leverage = (columns - 2.0) / count;
        let pieces =
            izip!(chunks(lent.len(), PIECE), lent.chunks_mut(PIECE), scores.chunks_mut(PIECE));
        problem.context().map_to_end(pieces, |(rows, lent, scores)| {
            let [curvatures, weights, blended, own] =
                [&*influence.curvatures, &influence.weights, &bread.curvatures, &problem.weights]
                    .map(|all| &all[rows.clone()]);
            dispatch!(problem.context().isa(), _simd => for (lent, score, curvature, weight, blended, own) in
                izip!(lent, scores, curvatures, weights, blended, own)
            {
                let say = problem.say(*own);
                let leverage = (*lent * say * count.recip()).min(1.0);
                let excess = (leverage - usual_leverage).max(0.0);
                *score *= (1.0 + excess * (1.0 + 3.0 * (1.0 - curvature).powi(2))).sqrt();
                *lent = blended * (blended / own.max(f64::MIN_POSITIVE)) * leverage * pooled
                    + own * weight * weight * rounding;
                *lent *= say;
            });
        });

        let Meat { matrix: mut meat, degrees_of_freedom, between_clusters } =
            self.dependence.meat(problem, &bread, &influence.psi, &scores, lent)?;
        of_scale.into_iter().for_each(|term| meat += term);
        // Clipped where the bread is the identity, so that the columns' units play no part.
        let Some(root) = clipped_root(whitened(&meat, &whitening)) else { return Ok(None) };
        let rejection =
            ((1.0 - columns / count) / (1.0 - columns / accepted)).powi(REJECTION_POWER);
        let root = upper_times(&whitening, &root) * (solution.scale * (rejection / count).sqrt());
        let rejected = level_variance::rejected_rows(problem, self.levels, solution);
        let deviations = self.levels.all.iter().map(|level| {
            let own = level_variance::of_rejected_rows(
                problem,
                self.levels,
                level,
                solution,
                influence,
                &rejected,
            );
            let shared =
                self.dependence.level_deviation(self.levels, level, between_clusters, pooled);
            (&level.direction[..], own.hypot(shared * solution.scale))
        });
        Ok(Some(Covariance { root: widened(root, deviations), degrees_of_freedom }))
    }

    fn bread(&self) -> Result<Option<Bread>> {
        let Self { problem, influence, .. } = *self;
        // psi' can sum to nothing over a few rows, so a little of the IRLS weight is mixed in. If
        // that is not enough to make the bread definite, more is.
        let least = problem.design.columns() as f64 / problem.count;
        for mix in [least, least.max(0.5), 1.0] {
            let mut curvatures =
                problem.by_row(&influence.curvatures, &influence.weights, |curvature, weight| {
                    curvature + mix * (weight - curvature)
                });
            level_variance::floor_curvatures(problem, self.levels, &mut curvatures);
            izip!(&mut *curvatures, &problem.weights)
                .for_each(|(curvature, own)| *curvature *= own);
            if let Some(factor) = Cholesky::definite(&problem.design.gram(&curvatures)?) {
                return Ok(Some(Bread { curvatures, factor }));
            }
        }
        Ok(None)
    }
}

/// F with F F' the symmetric `matrix`, once any negative eigenvalue is set to 0.
pub fn clipped_root(matrix: Mat<f64>) -> Option<Mat<f64>> {
    if !matrix.is_all_finite() {
        return None;
    }
    if let Some(factor) = Cholesky::new(matrix.as_ref(), 0.0) {
        return Some(factor.lower().to_owned());
    }
    let (eigen, side) = (matrix.self_adjoint_eigen(Side::Lower).ok()?, matrix.nrows());
    Some(Mat::from_fn(side, side, |i, j| eigen.U()[(i, j)] * eigen.S()[j].max(0.0).sqrt()))
}

/// The variance that is, in each direction, the larger of the two.
pub fn larger(observed: Mat<f64>, expected: Mat<f64>) -> Option<Mat<f64>> {
    let excess = clipped_root(observed - &expected)?;
    let clipped = excess.col_iter().take_while(|column| column.norm_max() == 0.0).count();
    Some(expected + outer_square(excess.get(.., clipped..)))
}
