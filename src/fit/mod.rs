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
mod cost;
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
use crate::numeric::Context;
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
