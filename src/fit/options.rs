//! The settings that are no one estimator's own, and which estimators can honour them.

use super::{Data, Estimator};
use crate::error::{Error, Reason, Result};
use crate::loss::parameter;
use crate::loss::pointwise::Variable;

/// What applies to every estimator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether to return [`Diagnostics`](super::Diagnostics).
    pub diagnostics: bool,
    /// Seeds the random starts of [`Estimator::Mm`].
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
}

/// How standard errors are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inference {
    /// So that they hold in small samples and under unequal variances, and by
    /// [`Data::cluster`] if that is set.
    #[default]
    Default,
    /// For rows in time order, whose errors follow a first-order autoregression.
    Autocorrelated,
    /// By the large-sample formulas that R and statsmodels print.
    Asymptotic,
}

impl Options {
    /// Refuses a setting that is out of range, or that `estimator` would have to ignore.
    pub(super) fn check(&self, data: &Data<'_>, estimator: &Estimator) -> Result<()> {
        self.outlier_threshold
            .map(|threshold| parameter::positive("outlier_threshold", threshold))
            .transpose()?;
        self.min_scale.map(|floor| parameter::non_negative("min_scale", floor)).transpose()?;

        let refuse = |is_set: bool, field: &str, problem: &str| match is_set {
            true => Err(Error::new(Reason::InvalidParameter, field, problem)),
            false => Ok(()),
        };
        let clustered = data.cluster.is_some();
        match estimator {
            Estimator::Mm | Estimator::M(_) => refuse(
                clustered && self.inference != Inference::Default,
                "cluster",
                "is set together with inference; give one or the other",
            )?,
            Estimator::Quantile { .. } => {
                refuse(clustered, "cluster", "is set, but only mm and m have clustered errors")?;
                refuse(
                    self.inference == Inference::Autocorrelated,
                    "inference",
                    "asks for autocorrelated errors, which only mm and m have",
                )?;
            }
            Estimator::Penalized(_) | Estimator::Isotonic(_) => {
                let problem = "is set, but penalized and isotonic fits have no standard errors";
                refuse(clustered, "cluster", problem)?;
                refuse(self.inference != Inference::Default, "inference", problem)?;
            }
        }
        if let Estimator::Penalized(penalized) = estimator
            && penalized.loss.variable() != Variable::Residual
        {
            let problem = "is set, but a loss of counts or classes has no residual scale";
            refuse(self.outlier_threshold.is_some(), "outlier_threshold", problem)?;
            refuse(self.min_scale.is_some(), "min_scale", problem)?;
        }
        Ok(())
    }
}
