//! `Boost`, and the widths that follow the residuals when they are left unset.

use super::call::{Answer, Call, Job, Work};
use super::loss;
use super::pb::{self, loss::Kind};
use super::tensor::{Form, optional, required};
use super::widths::widths;
use crate::error::{Error, Result};
use crate::loss::{Batch, Boosted, Calibration, Loss, parameter, residual_scale};
use crate::numeric::{Cost, Float};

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
        let given_scale =
            self.scale.map(|scale| parameter::positive("scale", scale)).transpose()?;
        let count = batch.prediction.len();
        let cost = Cost {
            nanoseconds: 150.0 * count as f64,
            bytes: 128.0 * count as f64,
            bytes_a_thread: 1e6_f64.min(64.0 * count as f64),
        };
        if as_given.is_composed() {
            let cost = cost.beside(as_given.probing_cost(&batch)?);
            return Ok(Job::new(cost, move |context| {
                let reply = if batch.prediction.dtype().is_narrow() {
                    let (boosted, scale) =
                        as_given.boost_composed::<f32>(&batch, given_scale, context)?;
                    encode(boosted, scale, form)
                } else {
                    let (boosted, scale) =
                        as_given.boost_composed::<f64>(&batch, given_scale, context)?;
                    encode(boosted, scale, form)
                };
                Ok(Answer::new(reply, [Work::Elements(as_given.name(), count)]))
            }));
        }
        Ok(Job::new(cost, move |context| {
            let scale = match given_scale {
                Some(scale) => scale,
                None if as_given.boosts_by_scale() => residual_scale(&batch, context)?,
                None => 1.0,
            };
            let (loss, calibration) = loss::with_kind("loss", &self.loss, |kind| {
                calibrated(kind.clone(), &as_given, scale, given_scale.is_none())
            })?;
            let reply = match batch.prediction.dtype().is_narrow() {
                true => {
                    encode(loss.boost::<f32>(&batch, scale, calibration, context)?, scale, form)
                }
                false => {
                    encode(loss.boost::<f64>(&batch, scale, calibration, context)?, scale, form)
                }
            };
            Ok(Answer::new(reply, [Work::Elements(loss.name(), count)]))
        }))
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

fn encode<T: Float>(boosted: Boosted<T>, scale: f64, form: Form) -> pb::BoostResponse {
    pb::BoostResponse {
        gradient: Some(form.array(boosted.gradient)),
        curvature: Some(form.array(boosted.curvature)),
        scale,
    }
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
