//! The settings that are no one estimator's own.

use super::data::{Data, WeightKind};
use crate::error::{Result, refuse_if};
use crate::loss::parameter;

/// What applies to every estimator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether to return [`Diagnostics`](super::Diagnostics).
    pub diagnostics: bool,
    /// Seeds the random starts of [`Estimator::Mm`](super::Estimator::Mm), random folds and a posterior's draws.
    pub seed: u64,
    /// With a cap, a fit that reaches it is returned as not converged. Without one, a fit that does
    /// not converge is an error.
    pub max_iterations: Option<u32>,
    /// How standard errors are computed.
    pub inference: Inference,
    /// Rows beyond this many scales are outliers. Unset, it follows the size of the table.
    pub outlier_threshold: Option<f64>,
    /// A floor under the scale, in the target's units. Unset, tied targets get one of their own.
    pub min_scale: Option<f64>,
    /// The coverage of the summary's intervals. Set, it asks for a summary even of unnamed features.
    pub level: Option<f64>,
    /// What [`PerRow::weight`](super::PerRow::weight) stands for. Unset, whole numbers are counts, and others sampling weights.
    pub weight_kind: Option<WeightKind>,
}

/// The coverage of an interval, unless another is asked for.
pub const DEFAULT_LEVEL: f64 = 0.95;

/// How standard errors are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inference {
    /// So that they hold in small samples and under unequal variances, and by
    /// [`PerRow::cluster`](super::PerRow::cluster) if that is set.
    #[default]
    Default,
    /// For rows in time order, whose errors follow a first-order autoregression.
    Autocorrelated,
    /// By the large-sample formulas that R and statsmodels print.
    Asymptotic,
}

impl Options {
    /// Refuses a setting that is out of range.
    pub(super) fn check(&self) -> Result<()> {
        self.outlier_threshold
            .map(|threshold| parameter::positive("outlier_threshold", threshold))
            .transpose()?;
        self.min_scale.map(|floor| parameter::non_negative("min_scale", floor)).transpose()?;
        self.level.map(|level| parameter::between("level", level, 0.0, 1.0)).transpose()?;
        Ok(())
    }

    /// The coverage of the summary's intervals, if `data` are to have one.
    pub(super) fn summary_level(&self, data: &Data<'_>) -> Option<f64> {
        self.level.or(data.feature_names.as_ref().map(|_| DEFAULT_LEVEL))
    }

    /// Refuses what only an estimator with residuals in the target's units could honour.
    pub(super) fn refuse_residual_scale(&self) -> Result<()> {
        let problem = "is set, but a loss of counts or classes has no residual scale";
        refuse_if(self.outlier_threshold.is_some(), "outlier_threshold", problem)?;
        refuse_if(self.min_scale.is_some(), "min_scale", problem)
    }

    /// Refuses what only an estimator with standard errors could honour.
    pub(super) fn refuse_inference(&self, data: &Data<'_>, fit: &str) -> Result<()> {
        let problem = &format!("is set, but {fit} has no standard errors");
        refuse_if(data.per_row.cluster.is_some(), "cluster", problem)?;
        refuse_if(self.inference != Inference::Default, "inference", problem)
    }
}
