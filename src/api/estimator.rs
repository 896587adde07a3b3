//! An estimator's message to the estimator.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message;

use super::enums::known;
use super::loss::{self, exclusive};
use super::pb::{self, fit_request, loss::Kind};
use super::tensor::optional;
use super::widths::{unset_width, widths};
use crate::error::{Error, Reason, Result};
use crate::fit::{
    BayesEstimator, BayesFamily, CrossValidation, CurveEstimator, Estimator, Family, Folds,
    Formula, GlmEstimator, IsotonicEstimator, MEstimator, Norm, PenalizedEstimator, Rule, Scale,
    ScaledLoss,
};
use crate::loss::{Cauchy, Huber, PointwiseLoss, PseudoHuber, SquaredError, TukeyBiweight, Welsch};

/// An estimator that has been checked, with its message. The items of a batch share it.
pub(super) struct Chosen {
    pub message: fit_request::Estimator,
    choice: Choice,
}

enum Choice {
    Whole(Box<Estimator>),
    /// A curve's loss. The rest of it is made for each formula.
    Curve(Option<Norm>),
}

impl Chosen {
    pub fn new(message: fit_request::Estimator) -> Result<Self> {
        use fit_request::Estimator::*;
        let estimator = match &message {
            Mm(_) => Estimator::Mm,
            M(m) => Estimator::M(m_estimator(m)?),
            Quantile(pb::QuantileEstimator { tau, taus }) if taus.is_empty() => {
                Estimator::Quantile { tau: tau.unwrap_or(0.5) }
            }
            Quantile(pb::QuantileEstimator { tau: None, taus }) => {
                Estimator::Quantiles { taus: taus.as_slice().into() }
            }
            Quantile(_) => return Err(exclusive("quantile.taus", "tau")),
            Penalized(message) => Estimator::Penalized(penalized(message)?),
            Isotonic(isotonic) => Estimator::Isotonic(IsotonicEstimator {
                loss: match &isotonic.loss {
                    None => SquaredError.into(),
                    given => loss::with_kind("isotonic.loss", given, in_target_units)?,
                },
                decreasing: isotonic.decreasing,
            }),
            Glm(message) => Estimator::Glm(glm(message)?),
            Bayes(message) => Estimator::Bayes(bayes(message)?),
            Curve(curve) => {
                let choice = Choice::Curve(curve_norm(curve)?);
                return check_parameters(curve).map(|()| Self { message, choice });
            }
        };
        Ok(Self { message, choice: Choice::Whole(estimator.into()) })
    }

    /// The estimator of a request that has this `formula`.
    pub fn estimator(chosen: Option<&Self>, formula: Option<&Arc<Formula>>) -> Result<Estimator> {
        let mut estimator = Self::without_maps(chosen, formula)?;
        if let (Estimator::Curve(curve), Some(fit_request::Estimator::Curve(message))) =
            (&mut estimator, chosen.map(|chosen| &chosen.message))
        {
            [curve.start, curve.lower, curve.upper] =
                maps(message).map(|(_, map)| map.clone().into_iter().collect());
        }
        Ok(estimator)
    }

    /// One that costs no more than [`Chosen::estimator`], and is made and costed in constant time: a
    /// curve has no starts or bounds, and given folds count as the fewest.
    pub fn cheapest(chosen: Option<&Self>, formula: Option<&Arc<Formula>>) -> Result<Estimator> {
        let mut estimator = Self::without_maps(chosen, formula)?;
        if let Estimator::Penalized(penalized) = &mut estimator
            && let Some(CrossValidation { folds: folds @ Folds::Given(_), .. }) =
                &mut penalized.cross_validation
        {
            *folds = Folds::Random(Some(2));
        }
        Ok(estimator)
    }

    fn without_maps(chosen: Option<&Self>, formula: Option<&Arc<Formula>>) -> Result<Estimator> {
        match (chosen.map(|chosen| &chosen.choice), formula) {
            (None, _) => Ok(Estimator::default()),
            (Some(Choice::Whole(estimator)), _) => Ok(Estimator::clone(estimator)),
            (Some(&Choice::Curve(norm)), Some(formula)) => Ok(Estimator::Curve(CurveEstimator {
                norm,
                ..CurveEstimator::new(formula.clone())
            })),
            (Some(Choice::Curve(_)), None) => {
                let problem = "is required for a curve, such as y ~ logistic4(x)";
                Err(Error::new(Reason::MissingField, "formula", problem))
            }
        }
    }

    pub fn is_curve(&self) -> bool {
        matches!(self.choice, Choice::Curve(_))
    }

    pub fn is_bayes(&self) -> bool {
        matches!(self.message, fit_request::Estimator::Bayes(_))
    }

    /// The loss of a penalised fit, with its unset widths filled in from `scale`.
    pub fn loss_at(&self, scale: f64) -> Option<pb::Loss> {
        let fit_request::Estimator::Penalized(penalized) = &self.message else { return None };
        Some(pb::Loss { kind: Some(with_widths(penalized.loss.as_ref()?.kind.as_ref()?, scale)) })
    }

    /// About the memory of `message` and of what is made of it.
    pub fn decoded_bytes(message: &fit_request::Estimator) -> f64 {
        /// An entry of a map has a few bytes on the wire, and is a string in a table twice over.
        const SWELLING: usize = 32;
        match message {
            fit_request::Estimator::Curve(curve) => (SWELLING * curve.encoded_len()) as f64,
            _ => 2.0 * message.encoded_len() as f64,
        }
    }
}

fn penalized(message: &pb::PenalizedEstimator) -> Result<PenalizedEstimator> {
    let may_follow = message.standardize || message.cross_validation.is_some();
    let (loss, scaled_loss) = loss::with_kind("penalized.loss", &message.loss, |kind| {
        if let Some(loss) = loss::of_several_scores(kind)? {
            return Ok((loss, None));
        }
        if matches!(kind, Kind::Expression(_) | Kind::WeightedSum(_)) {
            return Ok((loss::composed(kind, loss::with_given_widths)?.into(), None));
        }
        let filled = with_widths(kind, 1.0);
        if may_follow && filled != *kind {
            let scaled: Arc<dyn ScaledLoss> = Arc::new(UnsetWidths(kind.clone()));
            return Ok((loss::pointwise(&filled)?.into(), Some(scaled)));
        }
        Ok((in_target_units(kind)?.into(), None))
    })?;
    let cross_validation = message.cross_validation.as_ref().map(cross_validation).transpose();
    Ok(PenalizedEstimator {
        loss,
        scaled_loss,
        l1: message.l1,
        l2: message.l2,
        tolerance: message.tolerance,
        max_nonzero: message.max_nonzero.map(|size| size as usize),
        standardize: message.standardize,
        cross_validation: cross_validation
            .map_err(|error| error.within("penalized.cross_validation"))?,
    })
}

#[derive(Debug)]
struct UnsetWidths(Kind);

impl ScaledLoss for UnsetWidths {
    fn at(&self, scale: f64) -> Result<PointwiseLoss> {
        loss::pointwise(&with_widths(&self.0, scale))
    }
}

/// `kind`, with each unset width at its usual number of `scale`s.
fn with_widths(kind: &Kind, scale: f64) -> Kind {
    let mut kind = kind.clone();
    for width in widths(&mut kind) {
        width.value.get_or_insert(width.deviations * scale);
    }
    kind
}

fn cross_validation(message: &pb::CrossValidation) -> Result<CrossValidation> {
    Ok(CrossValidation {
        l1_ratio: message.l1_ratio.unwrap_or(1.0),
        penalties: message.penalties.as_slice().into(),
        folds: match (message.folds, optional("fold", message.fold.clone())?) {
            (Some(_), Some(_)) => return Err(exclusive("fold", "folds")),
            (_, Some(ids)) => Folds::Given(ids),
            (count, None) => Folds::Random(count.map(|count| count as usize)),
        },
        rule: match known("rule", "Rule", message.rule)? {
            pb::Rule::Unspecified | pb::Rule::Minimum => Rule::Minimum,
            pb::Rule::OneStandardError => Rule::OneStandardError,
        },
    })
}

fn glm(message: &pb::GlmEstimator) -> Result<GlmEstimator> {
    let family = match known("glm.family", "Family", message.family)? {
        pb::Family::Poisson => Family::Poisson,
        pb::Family::Binomial => Family::Binomial,
        pb::Family::Gamma => Family::Gamma,
        pb::Family::Unspecified => {
            let problem = "is required: poisson for counts, binomial for successes, or gamma for positive amounts";
            return Err(Error::new(Reason::MissingField, "glm.family", problem));
        }
        pb::Family::Probit
        | pb::Family::NegativeBinomial
        | pb::Family::Gaussian
        | pb::Family::Student => {
            let problem =
                "is one that only the estimator bayes takes; glm takes poisson, binomial or gamma";
            return Err(Error::new(Reason::InvalidParameter, "glm.family", problem));
        }
    };
    Ok(GlmEstimator { family, delta: message.delta })
}

pub(super) fn bayes(message: &pb::BayesEstimator) -> Result<BayesEstimator> {
    let refuse = |reason, fault: &str| {
        let problem = format!(
            "{fault}: binomial or probit for successes, poisson or negative_binomial for counts, gaussian or student for measurements"
        );
        Err(Error::new(reason, "bayes.family", problem))
    };
    let usual = BayesEstimator::new(match known("bayes.family", "Family", message.family)? {
        pb::Family::Binomial => BayesFamily::Binomial,
        pb::Family::Probit => BayesFamily::Probit,
        pb::Family::Poisson => BayesFamily::Poisson,
        pb::Family::NegativeBinomial => BayesFamily::NegativeBinomial,
        pb::Family::Gaussian => BayesFamily::Gaussian,
        pb::Family::Student => BayesFamily::Student,
        pb::Family::Unspecified => return refuse(Reason::MissingField, "is required"),
        pb::Family::Gamma => {
            return refuse(Reason::InvalidParameter, "is gamma, which only glm takes. bayes takes");
        }
    });
    let count = |given: Option<u32>, usual: usize| given.map_or(usual, |count| count as usize);
    Ok(BayesEstimator {
        chains: count(message.chains, usual.chains),
        draws: count(message.draws, usual.draws),
        warmup: count(message.warmup, usual.warmup),
        prior_scale: message.prior_scale.unwrap_or(usual.prior_scale),
        target_acceptance: message.target_acceptance.unwrap_or(usual.target_acceptance),
        ..usual
    })
}

fn curve_norm(message: &pb::CurveEstimator) -> Result<Option<Norm>> {
    match &message.loss {
        None => Ok(Some(Norm::default())),
        given => loss::with_kind("curve.loss", given, |kind| match kind {
            Kind::SquaredError(_) => Ok(None),
            _ => norm(kind, "curve takes squared_error,").map(Some),
        }),
    }
}

fn maps(message: &pb::CurveEstimator) -> [(&'static str, &HashMap<String, f64>); 3] {
    [
        ("curve.start", &message.start),
        ("curve.lower", &message.lower),
        ("curve.upper", &message.upper),
    ]
}

/// Refuses maps that no formula could match, so that copying them for a fit costs little.
fn check_parameters(message: &pb::CurveEstimator) -> Result<()> {
    for (field, map) in maps(message) {
        let name_bytes: usize = map.keys().map(String::len).sum();
        let problem = if map.len() > CurveEstimator::MAX_PARAMETERS {
            let most = CurveEstimator::MAX_PARAMETERS;
            format!("has {} entries; a curve has at most {most} parameters", map.len())
        } else if name_bytes > Formula::MAX_LENGTH {
            let most = Formula::MAX_LENGTH;
            format!("has names of {name_bytes} bytes; a whole formula has at most {most}")
        } else {
            continue;
        };
        return Err(Error::new(Reason::LimitExceeded, field, problem));
    }
    Ok(())
}

fn m_estimator(m: &pb::MEstimator) -> Result<MEstimator> {
    let (norm, has_constants) = match &m.loss {
        None => (Norm::default(), false),
        given => loss::with_kind("m.loss", given, |kind| {
            let has_constants = widths(&mut kind.clone()).iter().any(|width| width.value.is_some());
            Ok((norm(kind, "m takes")?, has_constants))
        })?,
    };
    if has_constants && m.efficiency.is_some() {
        return Err(exclusive("m.efficiency", "the loss's constants"));
    }
    let scale = match known("m.scale", "Scale", m.scale)? {
        pb::Scale::Unspecified | pb::Scale::Mad => Scale::Mad,
        pb::Scale::Joint => Scale::Joint,
    };
    Ok(MEstimator { norm, scale, efficiency: m.efficiency })
}

/// Whether `m` takes a loss of this kind.
#[cfg(feature = "cli")]
pub(crate) fn is_norm(kind: &Kind) -> bool {
    !matches!(as_norm(kind), Ok(None))
}

/// `takes` begins the sentence that lists the losses.
fn norm(kind: &Kind, takes: &str) -> Result<Norm> {
    as_norm(kind)?.ok_or_else(|| {
        let names = "huber, pseudo_huber, tukey_biweight, hampel, cauchy or welsch";
        Error::unsuitable(&format!("{takes} {names}"))
    })
}

fn as_norm(kind: &Kind) -> Result<Option<Norm>> {
    Ok(Some(match kind {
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
        _ => return Ok(None),
    }))
}

/// No default suits a width that is in the target's own units, so it must be given.
fn in_target_units(kind: &Kind) -> Result<PointwiseLoss> {
    let loss = loss::pointwise(kind)?;
    // A loss that is not convex is refused for that instead.
    let Some(unset) = unset_width(kind).filter(|_| loss.is_convex()) else { return Ok(loss) };
    Err(Error::new(
        Reason::MissingField,
        unset,
        "is required here, in the target's own units. To have it follow the data's scale, use the m estimator, or set standardize or cross_validation under penalized",
    ))
}
