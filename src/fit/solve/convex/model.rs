//! The second-order model that each of Newton's steps minimises.

use faer::Mat;
use itertools::izip;

use super::coordinate_descent::Quadratic;
use super::derivatives::Derivatives;
use super::elastic_net::RowSpaceModel;
use super::{Objective, SQUARES};
use crate::error::Result;
use crate::fit::design::{Design, too_wild};
use crate::numeric::Claim;
use crate::numeric::linear_algebra::Cholesky;

/// Under a lasso, flat rows get this fraction of the mean curvature, so that rounding cannot leave
/// the model without a minimum.
const TRACE: f64 = 1e-13;
/// A sampled hessian has about so many rows for each column, which gets its eigenvalues to within a half.
const SAMPLED_A_COLUMN: usize = 24;
/// With fewer columns, or with more than one row in so many sampled, the whole hessian is as quick.
const LEAST_SAMPLED_COLUMNS: usize = 40;
const LEAST_ROWS_A_SAMPLED: usize = 3;

/// The objective's second-order model, in the form that minimising it takes.
pub enum LocalModel {
    Smooth(Cholesky),
    Lasso { quadratic: Quadratic, _memory: Option<Claim> },
    Dual(RowSpaceModel),
}

impl LocalModel {
    /// If it `may_sample`, a large hessian is only estimated.
    pub fn new(
        objective: Objective<'_>,
        rows: &Derivatives,
        coefficients: &[f64],
        may_sample: bool,
    ) -> Result<Self> {
        let (design, penalty) = (&objective.problem.design, objective.penalty);
        let curvatures = &rows.curvatures;
        if penalty.has_l1() {
            let least = TRACE * if rows.curvature > 0.0 { rows.curvature } else { 1.0 };
            let curvatures = objective.problem.by_row(
                curvatures,
                &objective.problem.weights,
                |curvature, weight| curvature.max(least * weight),
            );
            if let Some(dual) = RowSpaceModel::new(objective, &curvatures, coefficients)? {
                return Ok(Self::Dual(dual));
            }
            let _memory = design.context().claim(SQUARES * design.columns().pow(2))?;
            let quadratic = Quadratic::new(design.gram(&curvatures)?, &penalty.l2);
            return Ok(Self::Lasso { quadratic, _memory });
        }
        if may_sample && let Some(mut gram) = sampled_gram(design, curvatures, rows.curvature)? {
            penalty.l2.iter().enumerate().for_each(|(j, l2)| gram[(j, j)] += l2);
            if let Some(factor) = Cholesky::definite(&gram) {
                return Ok(Self::Smooth(factor));
            }
        }
        // Without a ridge the hessian may be singular, as where a hinge's rows are all clear of it.
        let factor = match penalty.has_l2() {
            true => design.factor(curvatures, &penalty.l2)?,
            false => Cholesky::damped(design.gram(curvatures)?),
        };
        factor.map(Self::Smooth).ok_or_else(too_wild)
    }

    /// The minimum of the model that has `gradient` at `start`.
    pub fn minimise(
        &mut self,
        objective: Objective<'_>,
        gradient: &[f64],
        start: &[f64],
    ) -> Result<Vec<f64>> {
        match self {
            Self::Dual(dual) => dual.minimise(objective, gradient, start),
            Self::Lasso { quadratic, .. } => quadratic.minimise(
                gradient,
                start,
                &objective.penalty.l1,
                objective.problem.context(),
            ),
            Self::Smooth(factor) => Ok(izip!(start, factor.solve(gradient.to_vec()))
                .map(|(b, step)| b - step)
                .collect()),
        }
    }
}

/// X' diag(curvatures) X from a systematic sample, in which a row's chance follows its curvature.
/// `total` is their sum. `None` if that would save nothing.
fn sampled_gram(design: &Design, curvatures: &[f64], total: f64) -> Result<Option<Mat<f64>>> {
    let size = SAMPLED_A_COLUMN * design.columns();
    if design.columns() < LEAST_SAMPLED_COLUMNS
        || LEAST_ROWS_A_SAMPLED * size > design.rows()
        || !total.is_normal()
    {
        return Ok(None);
    }
    let (usual, mut owed) = (total / size as f64, 0.0);
    let (mut rows, mut weights) = (Vec::new(), Vec::new());
    for (row, &curvature) in curvatures[..design.rows()].iter().enumerate() {
        owed += if curvature < usual { curvature } else { 0.0 };
        if curvature >= usual || owed >= usual {
            owed -= if curvature < usual { usual } else { 0.0 };
            rows.push(row);
            weights.push(curvature.max(usual));
        }
    }
    let _memory = design.context().claim(rows.len() * (design.columns() + 2))?;
    let sample = design.select_rows(&rows, design.context())?;
    weights.resize(sample.padded_rows(), 0.0);
    sample.gram(&weights).map(Some)
}
