//! Robust regression.
//!
//! ```
//! use lossd::fit::{Data, Estimator, Options, fit};
//! use lossd::numeric::Context;
//! use ndarray::array;
//!
//! let x = array![1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
//! let y = array![3.0, 5.0, 7.0, 90.0, 11.0, 13.0, 15.0];
//! let line = fit(&Data::new(x.view(), y.view()), &Estimator::Mm, &Options::default(), &Context::default())?;
//! assert!((line.model.coefficients[0] - 2.0).abs() < 1e-12);
//! assert_eq!(line.outliers, [3]);
//! # Ok::<(), lossd::Error>(())
//! ```

mod basis;
mod convex;
mod data;
mod design;
mod estimate;
mod inference;
mod isotonic;
mod iterations;
mod levels;
mod limits;
mod line_search;
mod m;
mod mm;
mod model;
mod norm;
mod options;
mod panel;
mod penalized;
mod predict;
mod problem;
mod quantile;
mod rank;
mod report;
mod reweighted;
mod robust;
mod rows;
mod scale;
mod scale_search;
mod solution;
mod sums;
mod ties;
mod warning;

pub use convex::SubsetSearch;
pub use data::Data;
pub use isotonic::IsotonicEstimator;
pub use m::{MEstimator, Scale};
pub use model::{Knots, Model, Uncertainty};
pub use norm::Norm;
pub use options::{Inference, Options};
pub use penalized::PenalizedEstimator;
pub(crate) use predict::t_quantile;
pub use predict::{Interval, Prediction, Query};
pub use report::{Diagnostics, Fit};
pub use sums::{Shard, Sums};
pub use warning::{Concern, Warning};

use crate::error::Result;
use crate::numeric::{Context, Cost};
use iterations::Iterations;
use rows::Rows;

/// How to fit.
#[derive(Clone, Debug, Default)]
pub enum Estimator {
    /// A bisquare S-estimate at 50% breakdown, then an M-step at 95% efficiency, as R's `lmrob`.
    #[default]
    Mm,
    /// An M-estimate from a least-squares start.
    M(MEstimator),
    /// Exact quantile regression, as R's `rq`.
    Quantile {
        /// The quantile, strictly between 0 and 1.
        tau: f64,
    },
    /// Any convex pointwise loss, with or without penalties.
    Penalized(PenalizedEstimator),
    /// A monotone function of one feature.
    Isotonic(IsotonicEstimator),
}

impl Estimator {
    /// What a fit of `data` will take. It refuses shapes that are wrong or past a limit.
    pub(crate) fn cost(&self, data: &Data<'_>) -> Result<Cost> {
        data.check_shapes()?;
        if matches!(self, Self::Mm | Self::M(_) | Self::Quantile { .. })
            && data.feature_count() < data.target.len()
        {
            limits::require_solvable(data.feature_count())?;
        }
        let (rows, columns) = (data.target.len() as f64, data.feature_count() as f64 + 1.0);
        let pass = rows * (10.0 + columns * (0.5 + 0.05 * columns.min(rows)))
            + 0.02 * columns.min(rows).powi(3);
        let (overhead, passes) = match self {
            Self::M(_) => (2e4, 20.0),
            Self::Mm => (2e6, 40.0),
            Self::Isotonic(_) => (1e5, 50.0),
            Self::Penalized(PenalizedEstimator { max_nonzero: Some(_), .. }) => (1e9, 500.0),
            Self::Quantile { .. } | Self::Penalized(_) => (2e5, 60.0),
        };
        let (square, wide) = (columns.min(limits::MAX_COEFFICIENTS as f64).powi(2), columns > rows);
        // The design, its copies, a score of vectors with an entry a row, and a few square matrices.
        let (copies, vectors) = match self {
            Self::Penalized(_) if wide || columns > 64.0 => (3.0, 40.0),
            Self::Quantile { .. } | Self::Penalized(_) => (1.25, 40.0),
            _ => (1.25, 20.0),
        };
        let squares = if wide { square.min(16.0 * rows * rows) } else { square };
        let bytes =
            8.0 * ((rows + 32.0) * (copies * columns + vectors) + 8.0 * squares + 32.0 * columns);
        Ok(Cost { nanoseconds: overhead + passes * pass, bytes, bytes_a_thread: 0.0 })
    }
}

/// Fits `data`. The result does not depend on the number of threads.
pub fn fit(
    data: &Data<'_>,
    estimator: &Estimator,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    options.check(data, estimator)?;
    let mut iterations = Iterations::new(options.max_iterations, context)?;
    let rows = Rows::select(data, context)?;
    let estimate = match estimator {
        Estimator::Mm => mm::fit(&rows, options, &mut iterations, context)?,
        Estimator::M(m) => m.fit(&rows, options, &mut iterations, context)?,
        Estimator::Quantile { tau } => {
            quantile::fit(&rows, *tau, options, &mut iterations, context)?
        }
        Estimator::Penalized(penalized) => {
            penalized.fit(&rows, options, &mut iterations, context)?
        }
        Estimator::Isotonic(isotonic) => isotonic.fit(&rows, options, context)?,
    };
    report::finish(estimate, &rows, &iterations, options, context)
}
