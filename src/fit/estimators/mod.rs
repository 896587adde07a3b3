//! The estimators. Each has its own checks, its own cost and its own solve.

mod bayes;
mod cost;
mod curve;
mod estimate;
mod glm;
pub(super) mod grouped;
mod isotonic;
mod m;
mod mm;
mod penalized;
mod quantile;
mod reweighted;
mod size;

pub use bayes::{BayesEstimator, BayesFamily, ChainReport};
pub(super) use cost::Footprint;
pub use curve::CurveEstimator;
pub(super) use estimate::Estimate;
pub use glm::{Family, GlmEstimator};
pub use grouped::Component;
pub use isotonic::IsotonicEstimator;
pub use m::{MEstimator, Scale};
pub use penalized::{
    CrossValidation, Folds, LinearLoss, Path, PenalizedEstimator, Rule, ScaledLoss,
};
pub(crate) use size::TableSize;

use std::sync::Arc;

use super::data::{Data, Rows};
use super::limits::MAX_COEFFICIENTS;
use super::options::Options;
use super::solve::Iterations;
use crate::error::Result;
use crate::loss::pointwise::LossVariable;
use crate::numeric::{Context, Cost};
use cost::DesignSize;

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
    /// Several quantiles, whose predictions never cross.
    Quantiles {
        /// Rising strictly.
        taus: Arc<[f64]>,
    },
    /// A convex loss, with or without penalties.
    Penalized(PenalizedEstimator),
    /// A monotone function of one feature.
    Isotonic(IsotonicEstimator),
    /// A robust generalised linear model, as R's `glmrob`.
    Glm(GlmEstimator),
    /// A curve that is not linear in its parameters, as R's `nlrob`.
    Curve(CurveEstimator),
    /// The posterior of a generalised linear model.
    Bayes(BayesEstimator),
}

/// What an estimator's target holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TargetKind {
    Numbers,
    /// Their indices, from 0.
    Classes,
    /// A time and an event.
    Survival,
}

/// What every estimator does.
pub(super) trait Procedure {
    /// Refuses a setting or a shape of table that it would have to ignore. It reads no row.
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()>;

    /// What its loss is a function of.
    fn variable(&self) -> LossVariable {
        LossVariable::Residual
    }

    fn target_kind(&self) -> TargetKind {
        TargetKind::Numbers
    }

    /// Whether it can work on sparse features as they are.
    fn takes_sparse(&self) -> bool {
        false
    }

    fn takes_trials(&self) -> bool {
        false
    }

    /// Itself, if it takes absorbed factors, random terms or smooth terms.
    fn grouped(&self) -> Option<&dyn grouped::GroupedProcedure> {
        None
    }

    /// Whether [`Procedure::solve`] takes the formula's groups itself.
    fn solves_groups(&self) -> bool {
        false
    }

    /// A formula that expands to more columns is refused before they are made.
    fn most_coefficients(&self) -> usize {
        MAX_COEFFICIENTS
    }

    /// What a table of this shape is expected to take. Memory that depends on the values, such as that
    /// of a lasso's support, is claimed as the fit goes.
    fn cost(&self, shape: DesignSize) -> Result<Cost>;

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate>;
}

impl Estimator {
    pub(super) fn with_method<T>(&self, work: impl FnOnce(&dyn Procedure) -> T) -> T {
        match self {
            Self::Mm => work(&mm::MmEstimator),
            Self::M(m) => work(m),
            Self::Quantile { tau } => work(&quantile::QuantileEstimator::One(*tau)),
            Self::Quantiles { taus } => work(&quantile::QuantileEstimator::Several(taus)),
            Self::Penalized(penalized) => work(penalized),
            Self::Isotonic(isotonic) => work(isotonic),
            Self::Glm(glm) => work(glm),
            Self::Curve(curve) => work(curve),
            Self::Bayes(bayes) => work(bayes),
        }
    }
}
