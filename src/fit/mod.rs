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

mod data;
mod design;
mod estimators;
mod inference;
mod limits;
mod linear_objective;
mod model;
mod options;
mod report;
mod robust;
mod solve;
mod warning;

pub use data::Data;
pub use estimators::{Estimator, IsotonicEstimator, MEstimator, PenalizedEstimator, Scale};
pub use linear_objective::{Shard, Sums};
pub use model::{Interval, Knots, Model, Prediction, Query, Uncertainty};
pub use options::{Inference, Options};
pub use report::{Diagnostics, Fit};
pub use robust::Norm;
pub use solve::convex::SubsetSearch;
pub use warning::{Concern, Warning};

use crate::error::Result;
use crate::numeric::Context;
use data::Rows;
use solve::Iterations;

/// Fits `data`. The result does not depend on the number of threads.
pub fn fit(
    data: &Data<'_>,
    estimator: &Estimator,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    options.check()?;
    estimator.with_method(|method| {
        method.check(data, options)?;
        let mut iterations = Iterations::new(options.max_iterations, context)?;
        let rows = Rows::select(data, context)?;
        let estimate = method.solve(&rows, options, &mut iterations, context)?;
        report::finish(estimate, &rows, &iterations, options, context)
    })
}
