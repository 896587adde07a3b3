//! Gradients and curvatures for tree boosters.
//!
//! A booster's leaf is the sum of its gradients over the sum of its hessians. The true hessian of
//! a robust loss vanishes for large residuals, so that step explodes. These curvatures are not
//! derivatives, which is why they are kept apart from [`Loss::evaluate`].

mod local;
mod probed;

use itertools::{Itertools, izip};
use ndarray::ArrayD;

use super::batch::fits;
use super::domain::Domain;
use super::pointwise::{Kinks, LossVariable, Span};
use super::weights::Weights;
use super::{Batch, Hessian, Link, Loss, PointwiseLoss, Reduction, parameter};
use crate::error::{Error, Reason, Result};
use crate::numeric::{Context, Float, median, weighted_quantile};

/// No row's curvature falls below this fraction of a perfect row's.
const FLOOR: f64 = 0.25;

/// How a smooth residual loss relates to the scale of the residuals.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calibration {
    /// The caller chose its width, so its gradient is given exactly.
    Given,
    /// Its width was set from the scale. It is multiplied so that a perfect row has curvature 1,
    /// which is what boosters' thresholds assume.
    Adapted,
    /// It has no width, so it is applied to the residual over the scale.
    OverScale,
    /// Its widths suit residuals of size 1. It is applied to the residual over a scale that rows with
    /// similar predictions share, in each output alone.
    Local {
        /// The quantile at which the loss is least; a half for a symmetric one.
        tau: f64,
    },
}

/// What a booster needs, in the prediction's shape and times each row's weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Boosted<T> {
    /// The direction to go down.
    pub gradient: ArrayD<T>,
    /// What to take for the hessian. It is never negative.
    pub curvature: ArrayD<T>,
}

impl<T: Float> Boosted<T> {
    fn new(gradient: Vec<f64>, curvature: Vec<f64>, batch: &Batch<'_>) -> Result<Self> {
        let narrow = |values: Vec<f64>| match values.iter().position(|&value| !fits::<T>(value)) {
            Some(index) => Err(batch.prediction.blame(
                Reason::Overflow,
                "prediction",
                index,
                format_args!("the result there overflows {}", T::DTYPE),
            )),
            None => Ok(ArrayD::from_shape_vec(
                batch.prediction.shape(),
                values.into_iter().map(|value| T::from_f64(value + 0.0)).collect(),
            )
            .unwrap_or_default()),
        };
        Ok(Self { gradient: narrow(gradient)?, curvature: narrow(curvature)? })
    }
}

/// The `batch`, asking for each sample's loss and each element's two derivatives.
fn unreduced<'a>(batch: &Batch<'a>) -> Batch<'a> {
    Batch {
        reduction: Reduction::None,
        gradient: true,
        hessian: Hessian::Diagonal,
        group: None,
        skip_missing: false,
        ..batch.clone()
    }
}

/// Prediction minus target, 0 where the weight is, and the weights.
fn residuals(name: &str, batch: &Batch<'_>, context: &Context) -> Result<(Vec<f64>, Vec<f64>)> {
    let (prediction, all) = (&batch.prediction, 0..batch.prediction.len());
    let target = batch.like_prediction("target", batch.required_target()?)?;
    let weights = Weights::new(batch.weight.as_ref(), prediction.shape(), Vec::new(), context)?
        .to_vec::<f64>(all.clone());
    let mut residuals = prediction.to_vec::<f64>(all.clone());
    for (index, residual, y, weight) in
        izip!(0.., &mut residuals, target.to_vec::<f64>(all), &weights)
    {
        *residual = if *weight > 0.0 { *residual - y } else { 0.0 };
        if !residual.is_finite() {
            Domain::Any.check(name, "prediction", prediction, index)?;
            Domain::Any.check(name, "target", target, index)?;
            return Err(prediction.blame(
                Reason::Overflow,
                "prediction",
                index,
                "its residual overflows float64",
            ));
        }
    }
    Ok((residuals, weights))
}

/// The weighted median of the non-zero absolute residuals, or 1 if there is none.
pub fn residual_scale(batch: &Batch<'_>, context: &Context) -> Result<f64> {
    let (residuals, weights) = residuals("boosting", batch, context)?;
    let sizes = izip!(residuals, weights)
        .filter(|(residual, _)| *residual != 0.0)
        .map(|(residual, weight)| (residual.abs(), weight));
    Ok(match (sizes.clone().next(), &batch.weight) {
        (None, _) => 1.0,
        (_, None) => median(&mut sizes.map(|(size, _)| size).collect_vec()),
        _ => weighted_quantile(&mut sizes.collect_vec(), 0.5),
    })
}

impl Loss {
    /// Whether [`Loss::boost`] makes use of its scale.
    pub fn boosts_by_scale(&self) -> bool {
        self.as_pointwise().is_some_and(|loss| {
            loss.variable() == LossVariable::Residual
                || loss.variable().prediction() == Domain::AboveMinusOne
        })
    }

    /// One round of boosting on the prediction, target and weight of `batch`. `scale` is the size of
    /// a typical residual, as [`residual_scale`] gives it.
    pub fn boost<T: Float>(
        &self,
        batch: &Batch<'_>,
        scale: f64,
        calibration: Calibration,
        context: &Context,
    ) -> Result<Boosted<T>> {
        let scale = parameter::positive("scale", scale)?;
        if self.is_composed() {
            return Ok(self.boost_composed(batch, Some(scale), context)?.0);
        }
        let (gradient, curvature) = match (self.as_pointwise(), calibration) {
            (Some(loss), Calibration::Local { tau })
                if loss.variable() == LossVariable::Residual =>
            {
                by_local_scale(loss, batch, parameter::between("tau", tau, 0.0, 1.0)?, context)?
            }
            (Some(loss), _) if loss.variable() == LossVariable::Residual => {
                let (residuals, weights) = residuals(loss.name(), batch, context)?;
                let (mut gradient, mut curvature) =
                    of_residuals(loss, residuals, scale, calibration, context);
                izip!(&mut gradient, &mut curvature, weights)
                    .for_each(|(g, h, weight)| (*g, *h) = (*g * weight, *h * weight));
                (gradient, curvature)
            }
            _ if self.name() == "zero_one" => {
                return Err(
                    Error::unsuitable("it has no gradient to follow").within("loss.zero_one")
                );
            }
            (None, _) if self.name() != "cross_entropy" => {
                return Err(Error::unsuitable("Boost takes pointwise losses and cross_entropy")
                    .within(self.name())
                    .within("loss"));
            }
            _ => self.of_scores(batch, scale, context)?,
        };
        Boosted::new(gradient, curvature, batch)
    }

    /// Each sample's loss, and each element's slope and curvature, times their weights.
    fn weighted_jets(&self, batch: &Batch<'_>, context: &Context) -> Result<[Vec<f64>; 3]> {
        let exact = self.evaluate::<f64>(&unreduced(batch), context)?;
        Ok([exact.losses, exact.gradient, exact.hessian]
            .map(|array| array.unwrap_or_default().into_raw_vec_and_offset().0))
    }

    /// The gradient and curvature of a loss that is not a function of the residual.
    fn of_scores(
        &self,
        batch: &Batch<'_>,
        scale: f64,
        context: &Context,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let [values, mut gradient, mut curvature] = self.weighted_jets(batch, context)?;
        let Some(loss) = self.as_pointwise().filter(|loss| {
            !loss.is_convex()
                || loss.variable() == LossVariable::Margin && loss.link() == Link::Identity
        }) else {
            return Ok((gradient, curvature));
        };
        let (all, target) = (0..values.len(), batch.required_target()?);
        let weights =
            Weights::new(batch.weight.as_ref(), batch.prediction.shape(), Vec::new(), context)?
                .to_vec::<f64>(all.clone());
        let steepest =
            if loss.kinks().is_some() { 1.0 } else { curvature_at(loss, 1.0, 1.0, context) };
        for (index, value, g, h, weight) in
            izip!(all, values, &mut gradient, &mut curvature, weights).filter(|row| row.4 > 0.0)
        {
            let score = batch.prediction.get(index);
            // Of the parabola with this value and slope whose least value is 0: Gauss and Newton's.
            let secant = if value > 0.0 { *g * (0.5 * *g / value) } else { *h };
            *h = match (loss.variable(), loss.link()) {
                // The hinges' greatest curvature, so that no step overshoots.
                (LossVariable::Margin, _) => weight * steepest,
                // The focal loss's is negative for a wrong score. The log loss's is this, exactly.
                (_, Link::Logit) => h.max(
                    g.abs()
                        * Link::Logit.response(if target.get(index) > 0.0 {
                            score
                        } else {
                            -score
                        }),
                ),
                // A relative error's derivatives shrink with the target's unit, and a step must not reach -1.
                (LossVariable::Both { prediction: Domain::AboveMinusOne, .. }, _) => {
                    *g *= (1.0 + scale).powi(2);
                    (secant * (1.0 + scale).powi(2)).max(*g / (1.0 + score))
                }
                // A score on a log scale should move by no more than 2.
                _ => secant.max(0.5 * g.abs()),
            };
        }
        Ok((gradient, curvature))
    }
}

fn by_local_scale(
    loss: &PointwiseLoss,
    batch: &Batch<'_>,
    tau: f64,
    context: &Context,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let (residuals, weights) = residuals(loss.name(), batch, context)?;
    let (mut gradient, mut curvature) = (vec![0.0; residuals.len()], vec![0.0; residuals.len()]);
    let outputs = residuals.len() / batch.prediction.shape()[0].max(1);
    for output in 0..outputs {
        let places =
            (output..residuals.len()).step_by(outputs).filter(|&place| weights[place] > 0.0);
        let row = |place| local::BoostRow {
            place,
            prediction: batch.prediction.get(place) + 0.0,
            residual: residuals[place],
            weight: weights[place],
        };
        let rows = places.map(row).collect_vec();
        if !rows.is_empty() {
            local::boost(rows, loss, tau, context, |place, g, h| {
                (gradient[place], curvature[place]) = (g, h)
            })?;
        }
    }
    Ok((gradient, curvature))
}

fn curvature_at(loss: &PointwiseLoss, prediction: f64, target: f64, context: &Context) -> f64 {
    let mut hessian = [0.0];
    loss.run(context.isa(), Span { hessian: &mut hessian, ..Span::new(&[prediction], &[target]) });
    hessian[0]
}

/// The unweighted gradient and curvature of a function of the residual.
fn of_residuals(
    loss: &PointwiseLoss,
    mut residuals: Vec<f64>,
    scale: f64,
    calibration: Calibration,
    context: &Context,
) -> (Vec<f64>, Vec<f64>) {
    let unit = if calibration == Calibration::OverScale { scale } else { 1.0 };
    residuals.iter_mut().for_each(|residual| *residual /= unit);
    let (zeros, mut gradient) = (vec![0.0; residuals.len()], vec![0.0; residuals.len()]);
    loss.run(context.isa(), Span { gradient: &mut gradient, ..Span::new(&residuals, &zeros) });
    if let Some(Kinks::Residual { left, right, .. }) = loss.kinks() {
        gradient.iter_mut().for_each(|slope| *slope *= 2.0 * scale / (right - left));
        return (
            gradient,
            residuals
                .iter()
                .map(|residual| (scale / residual.abs().max(scale)).max(FLOOR))
                .collect(),
        );
    }
    // A loss with a free band is flat at 0, and has the curvature 1 where the band ends.
    let peaks = [-f64::MIN_POSITIVE, 0.0].map(|side| {
        Some(curvature_at(loss, side, 0.0, context)).filter(|&peak| peak > 0.0).unwrap_or(1.0)
    });
    let factor =
        if calibration == Calibration::Adapted { 2.0 / (peaks[0] + peaks[1]) } else { 1.0 };
    let curvature = izip!(&mut gradient, residuals).map(|(slope, residual)| {
        let peak = peaks[usize::from(residual >= 0.0)];
        let secant = if residual.is_normal() { *slope / residual } else { peak };
        *slope *= factor * unit;
        factor * secant.max(FLOOR * peak)
    });
    let curvature = curvature.collect();
    (gradient, curvature)
}
