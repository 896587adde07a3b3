//! An estimator's message to the estimator.

use super::enums::known;
use super::loss;
use super::pb::{self, fit_request, loss::Kind};
use super::widths::widths;
use crate::error::{Error, Reason, Result};
use crate::fit::{Estimator, IsotonicEstimator, MEstimator, Norm, PenalizedEstimator, Scale};
use crate::loss::{Cauchy, Huber, PointwiseLoss, PseudoHuber, SquaredError, TukeyBiweight, Welsch};

pub(super) fn estimator(message: &Option<fit_request::Estimator>) -> Result<Estimator> {
    use fit_request::Estimator::*;
    Ok(match message {
        None | Some(Mm(_)) => Estimator::Mm,
        Some(M(m)) => Estimator::M(m_estimator(m)?),
        Some(Quantile(quantile)) => Estimator::Quantile { tau: quantile.tau.unwrap_or(0.5) },
        Some(Penalized(penalized)) => Estimator::Penalized(PenalizedEstimator {
            loss: loss::with_kind("penalized.loss", &penalized.loss, in_target_units)?,
            l1: penalized.l1,
            l2: penalized.l2,
            max_nonzero: penalized.max_nonzero.map(|size| size as usize),
        }),
        Some(Isotonic(isotonic)) => Estimator::Isotonic(IsotonicEstimator {
            loss: match &isotonic.loss {
                None => SquaredError.into(),
                given => loss::with_kind("isotonic.loss", given, in_target_units)?,
            },
            decreasing: isotonic.decreasing,
        }),
    })
}

fn m_estimator(m: &pb::MEstimator) -> Result<MEstimator> {
    let (norm, has_constants) = match &m.loss {
        None => (Norm::default(), false),
        // A loss with no parameter set is its field's key and a length of 0.
        given => {
            loss::with_kind("m.loss", given, |kind| Ok((norm(kind)?, kind.encoded_len() > 3)))?
        }
    };
    if has_constants && m.efficiency.is_some() {
        return Err(Error::new(
            Reason::InvalidParameter,
            "m.efficiency",
            "is set together with the loss's constants; give one or the other",
        ));
    }
    let scale = match known("m.scale", "Scale", m.scale)? {
        pb::Scale::Unspecified | pb::Scale::Mad => Scale::Mad,
        pb::Scale::Joint => Scale::Joint,
    };
    Ok(MEstimator { norm, scale, efficiency: m.efficiency })
}

fn norm(kind: &Kind) -> Result<Norm> {
    Ok(match kind {
        Kind::Huber(p) => Norm::Huber(Huber::new(p.delta.unwrap_or(Norm::HUBER_DELTA))?),
        Kind::PseudoHuber(p) => {
            Norm::PseudoHuber(PseudoHuber::new(p.delta.unwrap_or(Norm::PSEUDO_HUBER_DELTA))?)
        }
        Kind::TukeyBiweight(p) => {
            Norm::TukeyBiweight(TukeyBiweight::new(p.c.unwrap_or(Norm::TUKEY_C))?)
        }
        Kind::Hampel(p) => Norm::Hampel(loss::hampel(p)?),
        Kind::Cauchy(p) => Norm::Cauchy(Cauchy::new(p.c.unwrap_or(Norm::CAUCHY_C))?),
        Kind::Welsch(p) => Norm::Welsch(Welsch::new(p.c.unwrap_or(Norm::WELSCH_C))?),
        _ => {
            return Err(Error::unsuitable(
                "m takes huber, pseudo_huber, tukey_biweight, hampel, cauchy or welsch",
            ));
        }
    })
}

/// No default suits a width that is in the target's own units, so it must be given.
fn in_target_units(kind: &Kind) -> Result<PointwiseLoss> {
    let loss = loss::pointwise(kind)?;
    let unset = widths(&mut kind.clone())
        .iter()
        .find(|width| width.value.is_none())
        .map(|width| width.name);
    // A loss that is not convex is refused for that instead.
    let Some(unset) = unset.filter(|_| loss.is_convex()) else { return Ok(loss) };
    Err(Error::new(
        Reason::MissingField,
        unset,
        "is required here, in the target's own units. To have it follow the data's scale, use the m estimator",
    ))
}
