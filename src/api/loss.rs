//! A `Loss` message to the loss that it names. The defaults live here.

mod stacked;

use itertools::Itertools;
use prost_reflect::MessageDescriptor;

use super::pb::{self, loss::Kind};
use super::widths::unset_width;
use crate::error::{Error, Reason, Result};
use crate::fit::{LinearLoss, Norm};
use crate::loss::*;
use crate::numeric::StateSpace;

/// The name of a loss's field in the `Loss` message.
fn name_of(kind: &Kind) -> String {
    let mut bytes = Vec::with_capacity(kind.encoded_len());
    kind.encode(&mut bytes);
    let number = prost::encoding::decode_key(&mut &bytes[..]).map_or(0, |(number, _)| number);
    descriptor().get_field(number).map(|field| field.name().to_owned()).unwrap_or_default()
}

pub(super) fn descriptor() -> MessageDescriptor {
    super::descriptors().get_message_by_name("lossd.v1.Loss").expect("loss.proto defines it")
}

/// Builds something from the loss in the field `name`, and blames any fault on that loss.
pub(super) fn with_kind<T>(
    name: &str,
    loss: &Option<pb::Loss>,
    build: impl FnOnce(&Kind) -> Result<T>,
) -> Result<T> {
    let Some(kind) = loss.as_ref().and_then(|loss| loss.kind.as_ref()) else {
        return Err(Error::new(
            Reason::MissingField,
            name,
            "is required, and must name one of the losses that ListLosses gives",
        ));
    };
    build(kind).map_err(|error| error.within(&name_of(kind)).within(name))
}

pub(super) fn pointwise(kind: &Kind) -> Result<PointwiseLoss> {
    let why = match kind {
        Kind::HingeEmbedding(_) => return Err(Error::unsuitable("only Evaluate takes it")),
        Kind::BinaryCrossEntropy(_) => "only Evaluate takes class_positive_weight",
        Kind::Expression(_) | Kind::WeightedSum(_) => {
            return Err(Error::unsuitable("only a pointwise loss of the catalogue will do"));
        }
        _ => "only a pointwise loss will do",
    };
    any(kind)?.as_pointwise().cloned().ok_or_else(|| Error::unsuitable(why))
}

/// As [`pointwise`], but also a written loss, or a sum. `catalogued` builds any other, and each such term.
pub(super) fn composed(
    kind: &Kind,
    catalogued: fn(&Kind) -> Result<PointwiseLoss>,
) -> Result<PointwiseLoss> {
    match kind {
        Kind::Expression(_) => {
            let why = "a linear model has one prediction and one target a row, so leave predictions and targets empty";
            any(kind)?.as_pointwise().cloned().ok_or_else(|| Error::unsuitable(why))
        }
        Kind::WeightedSum(sum) => {
            let terms = sum.terms.iter().enumerate().map(|(index, term)| {
                let field = format!("terms[{index}].loss");
                Ok((
                    term.weight.unwrap_or(1.0),
                    with_kind(&field, &term.loss, |kind| composed(kind, catalogued))?,
                ))
            });
            WeightedSum::pointwise(terms.collect::<Result<_>>()?)
        }
        _ => catalogued(kind),
    }
}

/// No default suits a width that is in the target's own units, so it must be given.
pub(super) fn with_given_widths(kind: &Kind) -> Result<PointwiseLoss> {
    match unset_width(kind) {
        Some(name) => Err(Error::new(
            Reason::MissingField,
            name,
            "is required in a sum, in the target's own units",
        )),
        None => pointwise(kind),
    }
}

pub(super) fn any(kind: &Kind) -> Result<Loss> {
    Ok(match kind {
        Kind::SquaredError(_) => SquaredError.into(),
        Kind::AbsoluteError(_) => AbsoluteError.into(),
        Kind::Huber(p) => Huber::new(p.delta.unwrap_or(1.0))?.into(),
        Kind::SmoothL1(p) => SmoothL1::new(p.beta.unwrap_or(1.0))?.into(),
        Kind::PseudoHuber(p) => PseudoHuber::new(p.delta.unwrap_or(1.0))?.into(),
        Kind::LogCosh(_) => LogCosh.into(),
        Kind::Quantile(p) => Quantile::new(p.tau.unwrap_or(0.5))?.into(),
        Kind::QuantileHuber(p) => {
            QuantileHuber::new(p.tau.unwrap_or(0.5), p.delta.unwrap_or(1.0))?.into()
        }
        Kind::Expectile(p) => Expectile::new(p.tau.unwrap_or(0.5))?.into(),
        Kind::EpsilonInsensitive(p) => EpsilonInsensitive::new(p.epsilon.unwrap_or(0.1))?.into(),
        Kind::EpsilonHuber(p) => {
            EpsilonHuber::new(p.epsilon.unwrap_or(0.1), p.delta.unwrap_or(1.0))?.into()
        }
        Kind::GeneralizedHuber(p) => GeneralizedHuber::new(p.delta.unwrap_or(1.0))?.into(),
        Kind::LaplaceKl(p) => LaplaceKl::new(p.alpha.unwrap_or(1.0), p.beta.unwrap_or(1.0))?.into(),
        Kind::SquaredLogError(_) => SquaredLogError.into(),
        Kind::TukeyBiweight(p) => TukeyBiweight::new(p.c.unwrap_or(Norm::TUKEY_C))?.into(),
        Kind::Hampel(p) => hampel(p)?.into(),
        Kind::Cauchy(p) => Cauchy::new(p.c.unwrap_or(Norm::CAUCHY_C))?.into(),
        Kind::Welsch(p) => Welsch::new(p.c.unwrap_or(Norm::WELSCH_C))?.into(),
        Kind::Barron(p) => Barron::new(p.alpha.unwrap_or(1.0), p.c.unwrap_or(1.0))?.into(),
        Kind::Poisson(p) => match (p.from_rates(), p.full()) {
            (false, false) => Poisson.into(),
            (false, true) => WithStirling(Poisson).into(),
            (true, false) => PoissonOfRates.into(),
            (true, true) => WithStirling(PoissonOfRates).into(),
        },
        Kind::Gamma(_) => Gamma.into(),
        Kind::Tweedie(p) => Tweedie::new(p.power.unwrap_or(1.5))?.into(),
        Kind::ZeroOne(_) => ZeroOne.into(),
        Kind::Hinge(_) => Hinge.into(),
        Kind::SquaredHinge(_) => SquaredHinge.into(),
        Kind::SmoothHinge(_) => SmoothHinge.into(),
        Kind::HuberizedHinge(p) => HuberizedHinge::new(p.delta.unwrap_or(2.0))?.into(),
        Kind::ModifiedHuber(_) => ModifiedHuber.into(),
        Kind::Exponential(_) => Exponential.into(),
        Kind::BinaryCrossEntropy(p) => binary_cross_entropy(p)?,
        Kind::BinaryFocal(p) => BinaryFocal::new(p.gamma.unwrap_or(2.0), p.alpha)?.into(),
        Kind::GaussianNll(p) => GaussianNll {
            from_log_variance: p.from_log_variance(),
            full: p.full(),
            multivariate: p.multivariate(),
        }
        .into(),
        Kind::Cox(p) => cox(p).into(),
        Kind::CrossEntropy(p) => cross_entropy(p)?.into(),
        Kind::SoftmaxFocal(p) => {
            SoftmaxFocal::new(p.gamma.unwrap_or(2.0))?.along(p.class_axis.unwrap_or(1)).into()
        }
        Kind::KlDivergence(p) => KlDivergence {
            scores: scores(p.from_probabilities(), p.from_log_probabilities())?,
            log_target: p.log_target(),
            class_axis: p.class_axis.unwrap_or(1),
        }
        .into(),
        Kind::ListwiseSoftmax(_) => ListwiseSoftmax.into(),
        Kind::Infogain(p) => Infogain::new(p.matrix.clone())?.into(),
        Kind::CrammerSinger(p) => crammer_singer(p)?.into(),
        Kind::WestonWatkins(p) => weston_watkins(p)?.into(),
        Kind::MultilabelHinge(p) => MultilabelHinge { class_lists: p.class_lists() }.into(),
        Kind::Cosine(_) => Cosine.into(),
        Kind::MarginRanking(p) => MarginRanking::new(p.margin())?.into(),
        Kind::Contrastive(p) => Contrastive::new(p.margin.unwrap_or(1.0))?.into(),
        Kind::HingeEmbedding(p) => HingeEmbedding::new(p.margin.unwrap_or(1.0))?.into(),
        Kind::CosineEmbedding(p) => CosineEmbedding::new(p.margin())?.with_eps(p.eps())?.into(),
        Kind::InfoNce(p) => InfoNce::new(p.temperature.unwrap_or(0.1))?.into(),
        Kind::Triplet(p) => Triplet::new(p.margin.unwrap_or(1.0))?
            .with_distance(p.p.unwrap_or(2.0), p.eps(), p.swap())?
            .into(),
        Kind::Dice(p) => Tversky::dice(p.smooth(), p.from_logits())?.into(),
        Kind::Tversky(p) => Tversky::new(
            p.alpha.unwrap_or(0.3),
            p.beta.unwrap_or(0.7),
            p.smooth(),
            p.from_logits(),
        )?
        .into(),
        Kind::LovaszHinge(_) => LovaszHinge.into(),
        Kind::LovaszSoftmax(p) => LovaszSoftmax { ignore_index: p.ignore_index }.into(),
        Kind::Iou(_) => BoxLoss::Iou.into(),
        Kind::Giou(_) => BoxLoss::Giou.into(),
        Kind::Diou(_) => BoxLoss::Diou.into(),
        Kind::Ciou(_) => BoxLoss::Ciou.into(),
        Kind::SoftDtw(p) => SoftDtw::new(p.gamma.unwrap_or(1.0), p.divergence())?.into(),
        Kind::StructuredHinge(p) => StructuredHinge::new(p.transition.clone())?.into(),
        Kind::KalmanNll(p) => KalmanNll::new(StateSpace {
            transition: p.transition.clone(),
            observation: p.observation.clone(),
            process_covariance: p.process_covariance.clone(),
            initial_mean: p.initial_mean.clone(),
            initial_covariance: p.initial_covariance.clone(),
        })?
        .into(),
        Kind::Ctc(p) => Ctc {
            blank: p.blank() as usize,
            zero_infinity: p.zero_infinity(),
            from_log_probabilities: p.from_log_probabilities(),
        }
        .into(),
        Kind::Expression(p) => {
            // In order, so that a refusal always names the same one.
            let parameters = p.parameters.iter().map(|(name, &value)| (name.as_str(), value));
            let parameters = &parameters.sorted_unstable_by_key(|&(name, _)| name).collect_vec();
            Expression {
                text: &p.text,
                parameters,
                predictions: &p.predictions,
                targets: &p.targets,
            }
            .into_loss()?
        }
        Kind::WeightedSum(p) => {
            WeightedSum::new(p.terms.iter().enumerate().map(term).collect::<Result<_>>()?)?.into()
        }
    })
}

/// The losses that a linear model can be fitted under, though each term involves several scores.
pub(super) fn of_several_scores(kind: &Kind) -> Result<Option<LinearLoss>> {
    Ok(Some(match kind {
        Kind::CrossEntropy(p) => cross_entropy(p)?.into(),
        Kind::CrammerSinger(p) => crammer_singer(p)?.into(),
        Kind::WestonWatkins(p) => weston_watkins(p)?.into(),
        Kind::Cox(p) => cox(p).into(),
        _ => return Ok(None),
    }))
}

fn cross_entropy(p: &pb::CrossEntropy) -> Result<CrossEntropy> {
    let weights = p.class_weight.clone();
    let loss =
        CrossEntropy::new(p.from_probabilities(), p.label_smoothing(), weights, p.ignore_index)?;
    Ok(loss
        .on(scores(p.from_probabilities(), p.from_log_probabilities())?)
        .along(p.class_axis.unwrap_or(1)))
}

fn crammer_singer(p: &pb::CrammerSinger) -> Result<CrammerSinger> {
    CrammerSinger::new(p.margin.unwrap_or(1.0))
}

fn weston_watkins(p: &pb::WestonWatkins) -> Result<WestonWatkins> {
    WestonWatkins::new(p.margin.unwrap_or(1.0), p.squared())
}

fn cox(p: &pb::Cox) -> Cox {
    Cox { breslow: p.breslow() }
}

pub(super) fn exclusive(field: &str, other: &str) -> Error {
    Error::new(
        Reason::InvalidParameter,
        field,
        format!("is set together with {other}; give one or the other"),
    )
}

fn scores(from_probabilities: bool, from_log_probabilities: bool) -> Result<Scores> {
    match (from_probabilities, from_log_probabilities) {
        (false, false) => Ok(Scores::Logits),
        (true, false) => Ok(Scores::Probabilities),
        (false, true) => Ok(Scores::LogProbabilities),
        (true, true) => Err(exclusive("from_log_probabilities", "from_probabilities")),
    }
}

fn binary_cross_entropy(p: &pb::BinaryCrossEntropy) -> Result<Loss> {
    let loss = BinaryCrossEntropy::new(p.label_smoothing(), p.positive_weight.unwrap_or(1.0))?;
    Ok(match (&p.class_positive_weight[..], p.from_probabilities()) {
        ([], false) => loss.into(),
        ([], true) => loss.on_probabilities().into(),
        _ if p.positive_weight.is_some_and(|weight| weight != 1.0) => {
            return Err(exclusive("class_positive_weight", "positive_weight"));
        }
        (weights, from_probabilities) => {
            MultilabelCrossEntropy::new(weights.to_vec(), p.label_smoothing(), from_probabilities)?
                .into()
        }
    })
}

fn term((index, term): (usize, &pb::Term)) -> Result<(f64, Loss)> {
    Ok((term.weight.unwrap_or(1.0), with_kind(&format!("terms[{index}].loss"), &term.loss, any)?))
}

pub(super) fn hampel(p: &pb::Hampel) -> Result<Hampel> {
    let [a, b, c] = Norm::HAMPEL_ABC;
    Hampel::new(p.a.unwrap_or(a), p.b.unwrap_or(b), p.c.unwrap_or(c))
}
