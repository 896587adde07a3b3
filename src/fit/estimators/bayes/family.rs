//! The distributions that a posterior's target may have, and the priors of their own parameters.

use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::estimators::glm::{Family, is_count};
use crate::loss::Link;
use crate::loss::pointwise::LossVariable;

/// The distribution of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BayesFamily {
    /// Successes out of [`PerRow::trials`](crate::fit::PerRow::trials), with the logit link.
    Binomial,
    /// The same, with the probit link.
    Probit,
    /// Counts, with the log link.
    Poisson,
    /// Counts whose variance is mean + mean² / size, with the log link.
    NegativeBinomial,
    /// Normal errors.
    Gaussian,
    /// Errors from Student's t, whose degrees of freedom are estimated.
    Student,
}

/// The gamma prior of a positive parameter, which is sampled as its logarithm.
#[derive(Clone, Copy)]
pub struct GammaPrior {
    shape: f64,
    rate: f64,
}

impl GammaPrior {
    /// For a standard deviation in working units.
    pub const EXPONENTIAL: Self = Self { shape: 1.0, rate: 1.0 };
    /// For Student's degrees of freedom (Juárez and Steel 2010).
    const DEGREES: Self = Self { shape: 2.0, rate: 0.1 };

    /// Minus the log density of the `logarithm`, and its slope.
    pub fn at(self, logarithm: f64) -> [f64; 2] {
        let decay = self.rate * logarithm.exp();
        [decay - self.shape * logarithm, decay - self.shape]
    }
}

impl BayesFamily {
    pub(super) fn link(self) -> Link {
        match self {
            Self::Binomial => Link::Logit,
            Self::Probit => Link::Probit,
            Self::Poisson | Self::NegativeBinomial => Link::Log,
            Self::Gaussian | Self::Student => Link::Identity,
        }
    }

    pub(super) fn variable(self) -> LossVariable {
        match self {
            Self::Binomial | Self::Probit => Family::Binomial.loss().variable(),
            Self::Poisson | Self::NegativeBinomial => Family::Poisson.loss().variable(),
            Self::Gaussian | Self::Student => LossVariable::Residual,
        }
    }

    /// Whether its first shape parameter is the scale of its errors.
    pub(super) fn has_sigma(self) -> bool {
        matches!(self, Self::Gaussian | Self::Student)
    }

    pub(super) fn takes_precision(self) -> bool {
        self.has_sigma() || self == Self::Poisson
    }

    /// Its own parameters, as they are reported. The size itself has no posterior mean, and is sampled
    /// as ln(1 / sqrt(size)).
    pub(super) fn shape_names(self) -> &'static [&'static str] {
        match self {
            Self::Binomial | Self::Probit | Self::Poisson => &[],
            Self::NegativeBinomial => &["inverse_size"],
            Self::Gaussian => &["sigma"],
            Self::Student => &["sigma", "degrees_of_freedom"],
        }
    }

    pub(super) fn shape_priors(self) -> &'static [GammaPrior] {
        &[GammaPrior::EXPONENTIAL, GammaPrior::DEGREES][..self.shape_names().len()]
    }

    /// The kept rows' targets and trials, unless it takes any target. Refuses those that it cannot have.
    pub(super) fn counts(self, rows: &Rows<'_>) -> Result<Option<(Vec<f64>, Vec<f64>)>> {
        let family = match self {
            Self::Gaussian | Self::Student => return Ok(None),
            Self::Binomial | Self::Probit => Family::Binomial,
            Self::Poisson | Self::NegativeBinomial => Family::Poisson,
        };
        let is_wrong =
            |row: &&usize| self == Self::NegativeBinomial && !is_count(rows.target.get(**row));
        if let Some(&row) = rows.kept.iter().find(is_wrong) {
            let allowed = "the negative binomial family takes whole counts of at least 0. For a rate, give its count, with the log of its exposure as an offset";
            return Err(rows.target.refuse("target", row, allowed));
        }
        family.targets(rows).map(Some)
    }
}
