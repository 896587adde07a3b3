//! What a caller should know before acting on a fit.

use crate::error::printable;

/// A doubt about a fit that was nevertheless returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// What kind of doubt it is.
    pub reason: Concern,
    /// What happened, and what to do about it.
    pub message: String,
    /// The rows concerned, ascending, where it is about some and not others.
    pub rows: Vec<usize>,
    /// The field of the request that the message advises to set, if there is one.
    pub setting: Option<&'static str>,
}

impl Warning {
    pub(in crate::fit) fn naming(self, setting: &'static str) -> Self {
        Self { setting: Some(setting), ..self }
    }
}

/// The kinds of [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Concern {
    /// So many targets tie that the estimator's own scale says nothing of the noise.
    Ties,
    /// At some steps of a filter, a few particles held nearly all the weight.
    FewParticles,
    /// There are so few rows a coefficient that the fit passes through most of them.
    FewRows,
    /// The fit rejects half or more of the rows of a factor's level.
    LocalBreakdown,
    /// Other coefficients fit about as well.
    RivalMinimum,
    /// The estimator has standard errors, but these data give none.
    NoStandardErrors,
    /// Clustered errors rest on few clusters.
    FewClusters,
    /// A threshold for outliers was given, but there is no scale to apply it to.
    OutliersNotAssessed,
    /// Counts vary more than their family allows.
    Overdispersion,
    /// The data leave a curve's parameter, or a line's inverse, free to run far away.
    Undetermined,
    /// A curve's parameter is held by one of its bounds.
    AtBound,
    /// A coefficient rests on one cluster, whose own noise nothing measures.
    LoneCluster,
    /// Large whole weights were taken for counts, and may be a survey's.
    WeightsAsCounts,
    /// The mean of all rows tells another story than the fit.
    MeanDiffers,
    /// The loss is not convex, so the fit may be one of several stationary points.
    NotConvex,
    /// Knots, breaks or centres differ from R's, which learns them before it drops rows.
    SkippedRows,
    /// Some absorbed levels fit their rows whatever the coefficients are.
    LevelsSetAside,
    /// The levels of two absorbed factors fall into sets that share no row.
    Disconnected,
    /// Some levels of a random term lie too far from the others to be drawn with them.
    WildLevels,
    /// A smooth term uses nearly all the freedom that its knots give it.
    FewKnots,
    /// The chains of a posterior disagree.
    HighRHat,
    /// The draws of a posterior are worth few independent ones.
    FewEffectiveDraws,
    /// Some of the sampler's trajectories diverged, so it may have missed a part of the posterior.
    Divergences,
    /// The prior, more than the data, decides some parameters.
    PriorDominates,
    /// Some new rows have a level of a random term that the fit never saw.
    UnseenLevels,
    /// Some responses are not among the model's values, and have no inverse.
    BeyondCurve,
}

impl Concern {
    /// Its stable name in a reply.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ties => "TIES",
            Self::FewParticles => "FEW_PARTICLES",
            Self::FewRows => "FEW_ROWS",
            Self::LocalBreakdown => "LOCAL_BREAKDOWN",
            Self::RivalMinimum => "RIVAL_MINIMUM",
            Self::NoStandardErrors => "NO_STANDARD_ERRORS",
            Self::FewClusters => "FEW_CLUSTERS",
            Self::OutliersNotAssessed => "OUTLIERS_NOT_ASSESSED",
            Self::Overdispersion => "OVERDISPERSION",
            Self::Undetermined => "UNDETERMINED",
            Self::AtBound => "AT_BOUND",
            Self::LoneCluster => "LONE_CLUSTER",
            Self::WeightsAsCounts => "WEIGHTS_AS_COUNTS",
            Self::MeanDiffers => "MEAN_DIFFERS",
            Self::NotConvex => "NOT_CONVEX",
            Self::SkippedRows => "SKIPPED_ROWS",
            Self::LevelsSetAside => "LEVELS_SET_ASIDE",
            Self::Disconnected => "DISCONNECTED",
            Self::WildLevels => "WILD_LEVELS",
            Self::FewKnots => "FEW_KNOTS",
            Self::HighRHat => "HIGH_R_HAT",
            Self::FewEffectiveDraws => "FEW_EFFECTIVE_DRAWS",
            Self::Divergences => "DIVERGENCES",
            Self::PriorDominates => "PRIOR_DOMINATES",
            Self::UnseenLevels => "UNSEEN_LEVELS",
            Self::BeyondCurve => "BEYOND_CURVE",
        }
    }

    pub(crate) fn warning(self, message: impl Into<String>) -> Warning {
        Warning {
            reason: self,
            message: printable(&message.into()),
            rows: Vec::new(),
            setting: None,
        }
    }
}
