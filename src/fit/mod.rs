//! Robust regression.
//!
//! ```
//! use lossd::fit::{Data, Estimator, MEstimator, Options, fit};
//! use lossd::numeric::Context;
//! use ndarray::array;
//!
//! let x = array![1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
//! let y = array![3.0, 5.0, 7.0, 90.0, 11.0, 13.0, 15.0];
//! let estimator = Estimator::M(MEstimator::default());
//! let line = fit(&Data::new(x.view(), y.view()), &estimator, &Options::default(), &Context::default())?;
//! assert!((line.model.coefficients[0] - 2.0).abs() < 1e-12);
//! assert_eq!(line.outliers, [3]);
//! # Ok::<(), lossd::Error>(())
//! ```

mod basis;
mod data;
mod design;
mod inference;
mod iterations;
mod line_search;
mod m;
mod model;
mod norm;
mod problem;
mod rank;
mod report;
mod robust;
mod scale;

pub use data::Data;
pub use m::MEstimator;
pub use model::Model;
pub use norm::Norm;
pub use report::{Diagnostics, Fit};

use crate::error::Result;
use crate::numeric::Context;
use data::Rows;
use iterations::Iterations;

/// How to fit.
#[derive(Clone, Debug)]
pub enum Estimator {
    /// An M-estimate from a least-squares start.
    M(MEstimator),
}

/// What applies to every estimator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether to return [`Diagnostics`].
    pub diagnostics: bool,
    /// With a cap, a fit that reaches it is returned as not converged. Without one, a fit that does
    /// not converge is an error.
    pub max_iterations: Option<u32>,
}

impl Estimator {
    /// Roughly how many nanoseconds of one core a fit of `data` will take.
    pub fn work(&self, data: &Data<'_>) -> u64 {
        let (rows, columns) = (data.target.len() as f64, data.feature_count() as f64 + 1.0);
        (20_000.0 + rows * (200.0 + columns * (10.0 + columns))) as u64
    }
}

/// Fits `data`. The result does not depend on the number of threads.
pub fn fit(
    data: &Data<'_>,
    estimator: &Estimator,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    let mut iterations = Iterations::new(options.max_iterations)?;
    let rows = Rows::select(data, context)?;
    let estimate = match estimator {
        Estimator::M(m) => m.fit(&rows, &mut iterations, context)?,
    };
    report::finish(estimate, &rows, &iterations, options, context)
}
