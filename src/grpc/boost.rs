//! `Boost`, and the widths that follow the residuals when they are left unset.

use super::call::Call;
use super::loss;
use super::pb::{self, loss::Kind};
use super::tensor::{Form, optional, required};
use crate::error::Result;
use crate::fit::Norm;
use crate::loss::{Batch, Boosted, Calibration, residual_scale};
use crate::numeric::{Context, Cost, Dtype, Float};

/// From a median absolute residual to the standard deviation of normal errors.
const MAD_TO_DEVIATION: f64 = 1.4826;

impl Call for pb::BoostRequest {
    type Reply = pb::BoostResponse;

    fn cost(&self) -> Result<Cost> {
        let count = self.batch()?.prediction.len() as f64;
        Ok(Cost {
            nanoseconds: 150.0 * count,
            bytes: 128.0 * count,
            bytes_a_thread: 1e6_f64.min(64.0 * count),
        })
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        let (batch, as_given) = (self.batch()?, loss::with_kind("loss", &self.loss, loss::any)?);
        let scale = match self.scale {
            Some(scale) => crate::loss::parameter::positive("scale", scale)?,
            None if as_given.boosts_by_scale() => residual_scale(&batch, context)?,
            None => 1.0,
        };
        let (loss, calibration) = loss::with_kind("loss", &self.loss, |kind| {
            let mut kind = kind.clone();
            let calibration = match local_quantile(&kind).filter(|_| self.scale.is_none()) {
                Some(tau) => {
                    // A narrow convex loss keeps its longest step near the median's. A narrow
                    // redescending one would reject rows that the trees have yet to reach.
                    let convex = as_given.as_pointwise().is_some_and(|loss| loss.is_convex());
                    fill_widths(&mut kind, if convex { 1.0 } else { MAD_TO_DEVIATION });
                    Calibration::Local { tau }
                }
                None => fill_widths(&mut kind, (MAD_TO_DEVIATION * scale).min(1e300)),
            };
            Ok((loss::any(&kind)?, calibration))
        })?;
        let form = Form::of(&self.prediction);
        Ok(match batch.prediction.dtype() {
            Dtype::Float32 => {
                encode(loss.boost::<f32>(&batch, scale, calibration, context)?, scale, form)
            }
            _ => encode(loss.boost::<f64>(&batch, scale, calibration, context)?, scale, form),
        })
    }
}

impl pb::BoostRequest {
    fn batch(&self) -> Result<Batch<'_>> {
        Ok(Batch {
            weight: optional("weight", &self.weight)?,
            ..Batch::new(
                required("prediction", &self.prediction)?,
                required("target", &self.target)?,
            )
        })
    }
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
    let widths = match kind {
        Kind::LogCosh(_) => return Calibration::OverScale,
        Kind::Huber(p) => vec![(&mut p.delta, Norm::HUBER_DELTA)],
        Kind::SmoothL1(p) => vec![(&mut p.beta, Norm::HUBER_DELTA)],
        Kind::PseudoHuber(p) => vec![(&mut p.delta, Norm::PSEUDO_HUBER_DELTA)],
        // A wide quadratic part would turn the quantile into an expectile.
        Kind::QuantileHuber(p) => vec![(&mut p.delta, 0.25)],
        Kind::EpsilonInsensitive(p) => vec![(&mut p.epsilon, 0.1)],
        Kind::EpsilonHuber(p) => vec![(&mut p.epsilon, 0.1), (&mut p.delta, Norm::HUBER_DELTA)],
        Kind::LaplaceKl(p) => vec![(&mut p.alpha, 1.0)],
        Kind::TukeyBiweight(p) => vec![(&mut p.c, Norm::TUKEY_C)],
        Kind::Cauchy(p) => vec![(&mut p.c, Norm::CAUCHY_C)],
        Kind::Welsch(p) => vec![(&mut p.c, Norm::WELSCH_C)],
        Kind::Barron(p) => vec![(&mut p.c, Norm::PSEUDO_HUBER_DELTA)],
        Kind::Hampel(p @ pb::Hampel { a: None, b: None, c: None }) => {
            vec![(&mut p.a, 2.0), (&mut p.b, 4.0), (&mut p.c, 8.0)]
        }
        _ => Vec::new(),
    };
    let mut calibration = Calibration::Given;
    for (width, deviations) in widths.into_iter().filter(|(width, _)| width.is_none()) {
        (*width, calibration) = (Some(deviations * deviation), Calibration::Adapted);
    }
    calibration
}
