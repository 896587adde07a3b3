//! `Boost`, and the widths that follow the residuals when they are left unset.

use super::call::{Answer, Call, Job, Work};
use super::loss;
use super::pb::{self, loss::Kind};
use super::tensor::{Form, optional, required};
use super::widths::widths;
use crate::error::{Error, Result};
use crate::loss::{Batch, Boosted, Calibration, Loss, parameter, residual_scale};
use crate::numeric::{Context, Cost, Float};

/// From a median absolute residual to the standard deviation of normal errors.
const MAD_TO_DEVIATION: f64 = 1.4826;
/// A width of several such deviations is still finite.
const LARGEST_DEVIATION: f64 = 1e300;

impl Call for pb::BoostRequest {
    type Reply = pb::BoostResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let form = Form::of(&self.prediction);
        let batch = Batch {
            weight: optional("weight", self.weight)?,
            ..Batch::new(required("prediction", self.prediction)?, required("target", self.target)?)
        };
        let as_given = loss::with_kind("loss", &self.loss, boostable)?;
        let scale = self.scale.map(|scale| parameter::positive("scale", scale)).transpose()?;
        let count = batch.prediction.len();
        let mut cost = Cost {
            nanoseconds: 150.0 * count as f64,
            bytes: 128.0 * count as f64,
            bytes_a_thread: 1e6_f64.min(64.0 * count as f64),
        };
        if as_given.is_composed() {
            cost = cost.beside(as_given.probing_cost(&batch)?);
        }
        let round = BoostRound { batch, message: self.loss, as_given, scale, form };
        Ok(Job::new(cost, move |context| match round.batch.prediction.dtype().is_narrow() {
            true => round.answer::<f32>(context),
            false => round.answer::<f64>(context),
        }))
    }
}

/// A request in domain types.
struct BoostRound {
    batch: Batch<'static>,
    /// The loss is built again from its message once the scale is known.
    message: Option<pb::Loss>,
    as_given: Loss,
    scale: Option<f64>,
    form: Form,
}

impl BoostRound {
    fn answer<T: Float>(&self, context: &Context) -> Result<Answer<pb::BoostResponse>> {
        let Self { batch, as_given, form, .. } = self;
        let (boosted, scale) = match as_given.is_composed() {
            true => as_given.boost_composed::<T>(batch, self.scale, context)?,
            false => self.boost_catalogued(context)?,
        };
        let reply = pb::BoostResponse {
            gradient: Some(form.array(boosted.gradient)),
            curvature: Some(form.array(boosted.curvature)),
            scale,
        };
        Ok(Answer::new(reply, [Work::Elements(as_given.name(), batch.prediction.len())]))
    }

    /// Under a loss of the catalogue. It also gives the scale that was used.
    fn boost_catalogued<T: Float>(&self, context: &Context) -> Result<(Boosted<T>, f64)> {
        let scale = match self.scale {
            Some(scale) => scale,
            None if self.as_given.boosts_by_scale() => residual_scale(&self.batch, context)?,
            None => 1.0,
        };
        let (loss, calibration) = loss::with_kind("loss", &self.message, |kind| {
            calibrated(kind.clone(), &self.as_given, scale, self.scale.is_none())
        })?;
        Ok((loss.boost(&self.batch, scale, calibration, context)?, scale))
    }
}

/// Refuses the options under which a booster's raw scores are no valid prediction, or have no curvature.
fn boostable(kind: &Kind) -> Result<Loss> {
    let option = match kind {
        Kind::CrossEntropy(p) if p.from_log_probabilities() => "from_log_probabilities",
        Kind::Poisson(p) if p.from_rates() => "from_rates",
        Kind::BinaryCrossEntropy(p) if !p.class_positive_weight.is_empty() => {
            "class_positive_weight"
        }
        Kind::HingeEmbedding(_) => return loss::pointwise(kind).map(Loss::from),
        Kind::WeightedSum(_) => {
            return loss::composed(kind, loss::with_given_widths).map(Loss::from);
        }
        _ => return loss::any(kind),
    };
    Err(Error::unsuitable("leave it unset for Boost").within(option))
}

/// The loss with its unset widths filled in from `scale` or, if it `may_be_local`, for local scales.
fn calibrated(
    mut kind: Kind,
    as_given: &Loss,
    scale: f64,
    may_be_local: bool,
) -> Result<(Loss, Calibration)> {
    let calibration = match local_quantile(&kind).filter(|_| may_be_local) {
        Some(tau) => {
            // A narrow convex loss keeps its longest step near the median's. A narrow
            // redescending one would reject rows that the trees have yet to reach.
            let convex = as_given.as_pointwise().is_some_and(|loss| loss.is_convex());
            fill_widths(&mut kind, if convex { 1.0 } else { MAD_TO_DEVIATION });
            Calibration::Local { tau }
        }
        None => fill_widths(&mut kind, (MAD_TO_DEVIATION * scale).min(LARGEST_DEVIATION)),
    };
    Ok((loss::any(&kind)?, calibration))
}

/// The quantile that a loss aims at, if it is a robust one with no width in the target's units.
fn local_quantile(kind: &Kind) -> Option<f64> {
    match kind {
        Kind::Quantile(pb::Quantile { tau })
        | Kind::QuantileHuber(pb::QuantileHuber { tau, delta: None }) => Some(tau.unwrap_or(0.5)),
        Kind::AbsoluteError(_)
        | Kind::LogCosh(_)
        | Kind::Huber(pb::Huber { delta: None })
        | Kind::SmoothL1(pb::SmoothL1 { beta: None | Some(0.0) })
        | Kind::PseudoHuber(pb::PseudoHuber { delta: None })
        | Kind::EpsilonInsensitive(pb::EpsilonInsensitive { epsilon: None })
        | Kind::EpsilonHuber(pb::EpsilonHuber { epsilon: None, delta: None })
        | Kind::LaplaceKl(pb::LaplaceKl { alpha: None, .. })
        | Kind::TukeyBiweight(pb::TukeyBiweight { c: None })
        | Kind::Cauchy(pb::Cauchy { c: None })
        | Kind::Welsch(pb::Welsch { c: None })
        | Kind::Hampel(pb::Hampel { a: None, b: None, c: None })
        | Kind::Barron(pb::Barron { c: None, alpha: None | Some(..=1.0) }) => Some(0.5),
        _ => None,
    }
}

/// Sets each unset width to its usual number of standard deviations.
fn fill_widths(kind: &mut Kind, deviation: f64) -> Calibration {
    match kind {
        Kind::LogCosh(_) => return Calibration::OverScale,
        // Its widths are in order, which one given beside two that follow the data could break.
        Kind::Hampel(p) if *p != pb::Hampel::default() => return Calibration::Given,
        _ => {}
    }
    let mut calibration = Calibration::Given;
    for width in widths(kind).into_iter().filter(|width| width.value.is_none()) {
        (*width.value, calibration) = (Some(width.deviations * deviation), Calibration::Adapted);
    }
    calibration
}
