//! The estimators. Each has its own checks, its own cost and its own solve.

mod cost;
mod estimate;
mod isotonic;
mod m;
mod mm;
mod penalized;
mod quantile;
mod reweighted;

pub(super) use cost::Footprint;
pub(super) use estimate::Estimate;
pub use isotonic::IsotonicEstimator;
pub use m::{MEstimator, Scale};
pub use penalized::PenalizedEstimator;

use super::data::{Data, Rows};
use super::limits::MAX_COEFFICIENTS;
use super::options::Options;
use super::solve::Iterations;
use crate::error::Result;
use crate::loss::pointwise::Variable;
use crate::numeric::{Context, Cost};
use cost::Shape;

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

/// What every estimator does.
pub(super) trait Method {
    /// Refuses a setting or a shape of table that it would have to ignore. It reads no row.
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()>;

    /// What its loss is a function of.
    fn variable(&self) -> Variable {
        Variable::Residual
    }

    /// A formula that expands to more columns is refused before they are made.
    fn most_coefficients(&self) -> usize {
        MAX_COEFFICIENTS
    }

    /// What a table of this shape is expected to take. Memory that depends on the values, such as that
    /// of a lasso's support, is claimed as the fit goes.
    fn cost(&self, shape: Shape) -> Result<Cost>;

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate>;
}

impl Estimator {
    pub(super) fn with_method<T>(&self, work: impl FnOnce(&dyn Method) -> T) -> T {
        match self {
            Self::Mm => work(&mm::MmEstimator),
            Self::M(m) => work(m),
            Self::Quantile { tau } => work(&quantile::QuantileEstimator { tau: *tau }),
            Self::Penalized(penalized) => work(penalized),
            Self::Isotonic(isotonic) => work(isotonic),
        }
    }

    pub(crate) fn cost(&self, data: &Data<'_>) -> Result<Cost> {
        data.check_shapes()?;
        self.cost_of_shape(data.target.len(), data.feature_count())
    }

    pub(crate) fn cost_of_shape(&self, rows: usize, features: usize) -> Result<Cost> {
        self.with_method(|method| method.cost(Shape::new(rows, features)))
    }
}
