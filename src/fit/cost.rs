//! What a fit is expected to take, from its shape alone. Memory that depends on the values, such as
//! that of a lasso's support, is claimed as the fit goes.

use super::limits::{MAX_COEFFICIENTS, require_solvable};
use super::{Data, Estimator, PenalizedEstimator, convex, mm};
use crate::error::Result;
use crate::numeric::Cost;

/// A lasso's working set is taken to reach this many columns.
const TYPICAL_SUPPORT: f64 = 200.0;

/// The nanoseconds of one weighted least-squares solve.
fn solve(rows: f64, columns: f64) -> f64 {
    rows * (10.0 + columns * (0.5 + 0.05 * columns.min(rows))) + 0.02 * columns.min(rows).powi(3)
}

impl Estimator {
    pub(crate) fn cost(&self, data: &Data<'_>) -> Result<Cost> {
        data.check_shapes()?;
        self.cost_of_shape(data.target.len(), data.feature_count())
    }

    pub(crate) fn cost_of_shape(&self, rows: usize, features: usize) -> Result<Cost> {
        if matches!(self, Self::Mm | Self::M(_) | Self::Quantile { .. }) && features < rows {
            require_solvable(features)?;
        }
        let sample = rows.min(mm::sample_size(features + 1)) as f64;
        let (rows, columns) = (rows as f64, features as f64 + 1.0);
        // MM's search holds its sample and its candidates' residuals, and each task a part of that.
        let (search, task) = match self {
            Self::Mm => (sample * (1.25 * columns + 200.0), sample * (1.25 * columns + 60.0)),
            _ => (0.0, 0.0),
        };
        Ok(Cost {
            nanoseconds: self.nanoseconds(rows, columns),
            bytes: 8.0 * (self.numbers(rows, columns) + search),
            bytes_a_thread: 8.0 * task,
        })
    }

    fn nanoseconds(&self, rows: f64, columns: f64) -> f64 {
        match self {
            Self::M(_) => 2e4 + 20.0 * solve(rows, columns),
            Self::Mm => {
                // Its search refines hundreds of starts on part of the rows. With few rows to a
                // coefficient there are many minima, and it goes on to exchange rows between them.
                let solves = if rows < 10.0 * columns { 6e3 } else { 1e3 };
                2e6 + 40.0 * solve(rows, columns)
                    + solves * solve(rows.min(400.0 + 5.0 * columns), columns)
            }
            Self::Isotonic(_) => 1e5 + 100.0 * solve(rows, columns),
            Self::Penalized(PenalizedEstimator { max_nonzero: Some(size), .. }) => {
                let size = (*size as f64).min(columns - 1.0);
                let each = 1e4 + 5.0 * solve(rows, size + 1.0);
                let search = (convex::subsets(columns as usize - 1, size as usize) * each)
                    .min(convex::SEARCH_BUDGET);
                2e5 + 60.0 * solve(rows, size + 1.0) + size * rows * columns + search
            }
            Self::Penalized(PenalizedEstimator { l1, .. }) if *l1 > 0.0 => {
                2e5 + 60.0 * solve(rows, columns.min(TYPICAL_SUPPORT)) + 20.0 * rows * columns
            }
            Self::Quantile { .. } | Self::Penalized(_) => 2e5 + 60.0 * solve(rows, columns),
        }
    }

    /// The design and its copies, some vectors with an entry a row, and a few square matrices.
    fn numbers(&self, rows: f64, columns: f64) -> f64 {
        let square = columns.min(rows + 1.0).min(MAX_COEFFICIENTS as f64).powi(2);
        let (copies, vectors, squares) = match self {
            // Each subset that is being compared, and each level of the proof, keeps its slopes.
            Self::Penalized(PenalizedEstimator { max_nonzero: Some(size), .. }) => (
                1.25,
                12.0 + columns.min(convex::MOST_TRIED as f64) + columns.min(*size as f64),
                0.0,
            ),
            Self::Penalized(PenalizedEstimator { l1, .. })
                if *l1 > 0.0 && columns > convex::NARROW as f64 =>
            {
                (1.25, 40.0, 0.0)
            }
            Self::Penalized(_) if columns > rows => (4.5, 40.0, 8.0),
            Self::Quantile { .. } | Self::Penalized(_) => (1.25, 40.0, 11.0),
            Self::Isotonic(_) => (1.25, 30.0, 0.0),
            Self::Mm | Self::M(_) => (1.25, 20.0, 8.0),
        };
        (rows + 32.0) * (copies * columns + vectors) + squares * square + 32.0 * columns
    }
}
