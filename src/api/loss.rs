//! A `Loss` message to the loss that it names. The defaults live here.

use prost_reflect::MessageDescriptor;

use super::pb::{self, loss::Kind};
use crate::error::{Error, Reason, Result};
use crate::fit::Norm;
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
    any(kind)?
        .as_pointwise()
        .cloned()
        .ok_or_else(|| Error::unsuitable("only a pointwise loss will do"))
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
        Kind::Poisson(_) => Poisson.into(),
        Kind::Gamma(_) => Gamma.into(),
        Kind::Tweedie(p) => Tweedie::new(p.power.unwrap_or(1.5))?.into(),
        Kind::ZeroOne(_) => ZeroOne.into(),
        Kind::Hinge(_) => Hinge.into(),
        Kind::SquaredHinge(_) => SquaredHinge.into(),
        Kind::SmoothHinge(_) => SmoothHinge.into(),
        Kind::HuberizedHinge(p) => HuberizedHinge::new(p.delta.unwrap_or(2.0))?.into(),
        Kind::ModifiedHuber(_) => ModifiedHuber.into(),
        Kind::Exponential(_) => Exponential.into(),
        Kind::BinaryCrossEntropy(p) => {
            let loss =
                BinaryCrossEntropy::new(p.label_smoothing(), p.positive_weight.unwrap_or(1.0))?;
            if p.from_probabilities() { loss.on_probabilities().into() } else { loss.into() }
        }
        Kind::BinaryFocal(p) => BinaryFocal::new(p.gamma.unwrap_or(2.0), p.alpha)?.into(),
        Kind::CrossEntropy(p) => CrossEntropy::new(
            p.from_probabilities(),
            p.label_smoothing(),
            p.class_weight.clone(),
            p.ignore_index,
        )?
        .into(),
        Kind::SoftmaxFocal(p) => SoftmaxFocal::new(p.gamma.unwrap_or(2.0))?.into(),
        Kind::KlDivergence(p) => KlDivergence { from_probabilities: p.from_probabilities() }.into(),
        Kind::Infogain(p) => Infogain::new(p.matrix.clone())?.into(),
        Kind::CrammerSinger(p) => CrammerSinger::new(p.margin.unwrap_or(1.0))?.into(),
        Kind::WestonWatkins(p) => WestonWatkins::new(p.margin.unwrap_or(1.0), p.squared())?.into(),
        Kind::MultilabelHinge(_) => MultilabelHinge.into(),
        Kind::Cosine(_) => Cosine.into(),
        Kind::MarginRanking(p) => MarginRanking::new(p.margin())?.into(),
        Kind::Contrastive(p) => Contrastive::new(p.margin.unwrap_or(1.0))?.into(),
        Kind::Triplet(p) => Triplet::new(p.margin.unwrap_or(1.0))?.into(),
        Kind::Dice(p) => Dice::new(p.smooth())?.into(),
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
        Kind::WeightedSum(p) => {
            WeightedSum::new(p.terms.iter().enumerate().map(term).collect::<Result<_>>()?)?.into()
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
