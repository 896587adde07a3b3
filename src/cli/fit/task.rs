//! What a fit's target stands for, which follows from its loss.

use crate::api::catalogue;
use crate::api::pb::{self, fit_request::Estimator, loss::Kind};
use crate::cli::spec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FitTask {
    Regression,
    /// One score, whose sign tells them apart.
    TwoClasses,
    /// A score for each class.
    Classes,
    Survival,
}

impl FitTask {
    pub fn of_loss(loss: Option<&pb::Loss>) -> Self {
        let name = loss.and_then(spec::loss_name);
        let known = catalogue().iter().find(|known| Some(&known.name) == name.as_ref());
        match loss.and_then(|loss| loss.kind.as_ref()) {
            Some(Kind::CrossEntropy(_) | Kind::CrammerSinger(_) | Kind::WestonWatkins(_)) => {
                Self::Classes
            }
            Some(Kind::Cox(_)) => Self::Survival,
            _ if known.is_some_and(|known| known.binary_labels) => Self::TwoClasses,
            _ => Self::Regression,
        }
    }

    pub fn of(request: &pb::FitRequest) -> Self {
        match &request.estimator {
            Some(Estimator::Penalized(own)) => Self::of_loss(own.loss.as_ref()),
            Some(Estimator::Isotonic(own)) => Self::of_loss(own.loss.as_ref()),
            Some(Estimator::Glm(own)) if own.family() == pb::Family::Binomial => Self::TwoClasses,
            Some(Estimator::Bayes(own))
                if matches!(own.family(), pb::Family::Binomial | pb::Family::Probit) =>
            {
                Self::TwoClasses
            }
            _ => Self::Regression,
        }
    }
}

/// Whether `request` has a penalty, given or to be chosen.
pub fn has_penalty(request: &pb::FitRequest) -> bool {
    matches!(&request.estimator, Some(Estimator::Penalized(own))
        if own.l1 > 0.0 || own.l2 > 0.0 || own.cross_validation.is_some())
}
