//! All that the squared error needs to know of some rows, in numbers that do not grow with them.

use faer::{ColRef, Mat};
use itertools::izip;

use super::{Design, Problem};
use crate::error::Result;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};
use crate::numeric::{Buffer, Context};

/// Cancellation costs the objective about one digit for each by which a pivot is below its diagonal
/// entry. At this fraction, twelve are left.
const LEAST_PIVOT: f64 = 1e-4;

/// Weighted means over rows, with the target as one more column after the design's.
pub struct SecondMoments {
    /// Of the product of each two columns.
    gram: Mat<f64>,
    /// Of each of the design's columns.
    pub means: Vec<f64>,
}

impl SecondMoments {
    /// Those of a `problem` that has no offset.
    pub fn of(problem: &Problem) -> Result<Self> {
        let Problem { design, target, weights, .. } = problem;
        let weighted = problem.by_row(target, weights, |target, weight| target * weight);
        let mut moments = design.transposed_times(&weighted)?;
        moments.push(dot(&weighted, target));
        let mut gram = design.gram(weights)?;
        gram.resize_with(moments.len(), moments.len(), |i, j| moments[i.min(j)]);
        Ok(Self { gram, means: design.transposed_times(weights)? })
    }

    /// Those of no rows, to [`SecondMoments::add`] to.
    pub fn empty(columns: usize) -> Self {
        Self { gram: Mat::zeros(columns + 1, columns + 1), means: vec![0.0; columns] }
    }

    /// Takes in `other` rows, which have this `share` of the weight.
    pub fn add(&mut self, share: f64, other: &Self) {
        self.gram += share * &other.gram;
        add_scaled(&mut self.means, share, &other.means);
    }

    pub fn is_finite(&self) -> bool {
        self.gram.is_all_finite()
    }

    /// The mean square of each of the design's columns.
    pub fn squares(&self) -> Vec<f64> {
        (0..self.means.len()).map(|column| self.gram[(column, column)]).collect()
    }

    pub fn mean_squared_residual(&self, coefficients: &[f64]) -> f64 {
        let against_target = [coefficients, &[-1.0]].concat();
        let against_target = ColRef::from_slice(&against_target);
        // Rounding may leave it just below 0. An overflow's NaN must not pass for 0.
        (against_target.transpose() * (&self.gram * against_target)).abs()
    }

    /// A problem `like` theirs, of one row more than its columns, whose squared error is the same at
    /// any coefficients. `None` if the columns, or the fit, are too nearly exact for that.
    pub fn condensed(&self, like: &Problem, context: &Context) -> Result<Option<Problem>> {
        let Some(factor) = Cholesky::new(self.gram.as_ref(), LEAST_PIVOT) else { return Ok(None) };
        // Its rows are the factor's. They weigh 1 / count each, which their entries make up for.
        let (columns, count) = (self.means.len(), self.gram.nrows());
        let entry = |row: usize, column| factor.lower()[(column, row)] * (count as f64).sqrt();
        let design = Design::build(count, columns, context, |rows, outs| {
            for (column, out) in outs.enumerate() {
                izip!(out, rows.clone()).for_each(|(out, row)| *out = entry(row, column));
            }
        })?;
        let target = Buffer::collect(count, (0..count).map(|row| entry(row, columns)));
        Ok(Some(like.with_rows(design, target, Buffer::filled(count, (count as f64).recip()))))
    }
}
