//! Levenberg and Marquardt's method with bounds (Moré 1978), for a loss of residual over scale.
//!
//! A step that does badly is tried again with the linear parameters solved for afresh. That follows
//! the curved valleys in which a factor and an exponent make up for each other.

use itertools::{Itertools, izip};

use super::regression::{CurvePoint, Losses, Regression};
use crate::error::Result;
use crate::fit::robust::{Alternation, NextScale, Round, relative_gap};
use crate::fit::solve::Iterations;
use crate::loss::{PointwiseLoss, TukeyBiweight};
use crate::numeric::linear_algebra::dot;

/// The parameters are a minimum when the Gauss-Newton step moves the fit by under this many scales:
/// Bates and Watts's (1981) relative offset.
const TOLERANCE: f64 = 1e-8;
/// Where rounding stops all progress, an offset of up to this is accepted.
const STALLED: f64 = 1e-4;
/// A direction with under this fraction of its columns' length is rounding, and is not stepped along.
pub const DEPENDENT: f64 = 1e-10;
/// Slight, as most starts are near enough for a step of Gauss and Newton.
const FIRST_DAMPING: f64 = 1e-3;
/// At this damping a step is too short to change anything.
const MOST_DAMPING: f64 = 1e20;
/// A step has done well if it gains this fraction of what was foreseen.
const GOOD_GAIN: f64 = 0.5;
/// A step is taken if it gains this fraction.
const LEAST_GAIN: f64 = 1e-4;
/// A mean loss is good to about this fraction, so smaller changes in it say nothing.
const ROUNDING: f64 = 1e-13;
/// Steps begin as IRLS's and become Newton's: their blend shrinks by this after a good step, down to the least.
const BLEND_FACTOR: f64 = 0.1;
const LEAST_BLEND: f64 = 1e-3;
/// A column's length is remembered with this decay, so that a parameter whose effect fades cannot run away at once.
const MEMORY: f64 = 0.5;
/// No step may shrink the effect of a parameter that is not linear to less than this fraction.
const FADING: f64 = 1e-2;
/// A search is creeping along a flat valley if so many steps lower the sum of the losses by less than this.
const CREEPING_STEPS: usize = 25;
const CREEPING_GAIN: f64 = 1e-5;
/// A scale within this many roundings of a residual is on its way to 0.
const COLLAPSING: f64 = 1e4;
/// As a scale collapses, the rows on the curve stay within this many scales, and the others do not.
const REACH: f64 = 100.0;
/// A curve that can pass through all its rows gets there from nearby in fewer steps than this.
const STEPS_FOR_THE_REST: u32 = 30;
/// A rough minimum between the scale's moves is enough at first. Bisection closes any bracket in time.
const ALTERNATION: Alternation = Alternation {
    roughness: 0.1,
    largest_gap: 1.0,
    first_gap: 1.0,
    closing: 0.7,
    wide: 0.1,
    most_rounds: 300,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Converged,
    /// No step gains anything that matters, though the gradient is not 0.
    Stalled,
    /// The cap on iterations was reached.
    Capped,
}

#[derive(Clone)]
pub struct LevenbergMarquardt<'a> {
    regression: &'a Regression<'a>,
    pub at: CurvePoint,
    /// It is 0 for an exact fit.
    pub scale: f64,
    /// A parameter that is held where it is.
    pub pinned: Option<usize>,
    damping: f64,
    blend: f64,
    /// The length by which each parameter's steps are damped.
    lengths: Vec<f64>,
}

impl<'a> LevenbergMarquardt<'a> {
    pub fn new(regression: &'a Regression<'a>, at: CurvePoint) -> Self {
        let lengths = vec![0.0; at.parameters.len()];
        Self {
            regression,
            at,
            scale: 0.0,
            pinned: None,
            damping: FIRST_DAMPING,
            blend: 1.0,
            lengths,
        }
    }

    /// Solves for the parameters together with their residuals' MAD, which is held above `floor`.
    pub fn solve(&mut self, floor: f64, iterations: &mut Iterations) -> Result<Outcome> {
        let regression = self.regression;
        let mad = |at: &CurvePoint| regression.row_weights().mad(&at.residuals).max(floor);
        let outcome = ALTERNATION.run(mad(&self.at), floor, |scale, slack| {
            self.scale = scale;
            let noise = regression.noise(&self.at);
            if self.scale <= COLLAPSING * noise && floor == 0.0 {
                self.fit_the_rest(noise)?;
                if self.snap(noise, iterations)? {
                    return Ok(Round::Done(Outcome::Converged));
                }
            }
            let tolerance = TOLERANCE + noise / self.scale;
            let enough = slack.max(tolerance);
            let outcome = self.descend(&regression.loss, enough, iterations)?;
            let found = mad(&self.at);
            let gap = relative_gap(found, self.scale);
            let is_exact = enough == tolerance || outcome == Outcome::Stalled;
            let leeway = if outcome == Outcome::Stalled { STALLED } else { 10.0 * tolerance };
            if outcome == Outcome::Capped || (is_exact && gap <= leeway) {
                self.scale = found.max(noise);
                return Ok(Round::Done(outcome));
            }
            let is_plain = regression.is_least_squares || !(is_exact || gap < ALTERNATION.wide);
            let next = if is_plain { NextScale::Found } else { NextScale::Searched { is_exact } };
            Ok(Round::Left { scale: self.scale, found, next })
        })?;
        Ok(outcome.unwrap_or(Outcome::Stalled))
    }

    /// Brings the other rows nearer, where that leaves most rows on the curve. A flat baseline alone
    /// can make the MAD 0, before the few rows of a peak have had any say.
    fn fit_the_rest(&mut self, noise: f64) -> Result<()> {
        let (regression, weights) = (self.regression, self.regression.row_weights());
        let mean_size = |at: &CurvePoint| -> f64 {
            izip!(&*at.residuals, weights.values).map(|(residual, own)| own * residual.abs()).sum()
        };
        while mean_size(&self.at) > noise {
            let mut wider = Self { scale: mean_size(&self.at), ..self.clone() };
            let steps = &mut Iterations::inner(STEPS_FOR_THE_REST, regression.context);
            wider.descend(&regression.loss, noise / wider.scale, steps)?;
            let gains = mean_size(&wider.at) < wider.scale / 2.0;
            if !gains || weights.mad(&wider.at.residuals) > COLLAPSING * noise {
                break;
            }
            self.at = wider.at;
        }
        Ok(())
    }

    /// Refits the rows that the curve all but passes through. Returns whether it then passes through
    /// half of them, and is an exact fit.
    fn snap(&mut self, noise: f64, iterations: &mut Iterations) -> Result<bool> {
        let (regression, mut exact) = (self.regression, self.clone());
        self.scale = self.scale.max(noise).max(f64::MIN_POSITIVE);
        exact.scale = self.scale;
        let rejecting = TukeyBiweight::new(REACH)?.into();
        exact.descend(
            if regression.is_least_squares { &regression.loss } else { &rejecting },
            TOLERANCE,
            iterations,
        )?;
        let is_exact = regression.row_weights().mad(&exact.at.residuals) <= noise;
        if is_exact {
            *self = Self { scale: 0.0, ..exact };
        }
        Ok(is_exact)
    }

    /// The mean loss at the present parameters and scale.
    pub fn value(&self) -> f64 {
        self.regression.losses(&self.regression.loss, &self.at, self.scale).mean
    }

    /// Minimises `loss` at the present scale, until a step would move the fit by under `tolerance` scales.
    pub fn descend(
        &mut self,
        loss: &PointwiseLoss,
        tolerance: f64,
        iterations: &mut Iterations,
    ) -> Result<Outcome> {
        let regression = self.regression;
        let mut losses = regression.losses(loss, &self.at, self.scale);
        let (mut steps, mut earlier) = (0, losses.mean);
        loop {
            let free = self.free(&losses);
            let (model, lengths) = regression.linearised(&self.at, &losses, &free, self.blend);
            let projection = model.damped(|_| DEPENDENT);
            let offset = dot(projection.projection(), projection.projection()).sqrt();
            if offset <= tolerance {
                return Ok(Outcome::Converged);
            }
            if !iterations.take()? {
                return Ok(Outcome::Capped);
            }
            izip!(&free, &lengths)
                .for_each(|(&j, length)| self.lengths[j] = length.max(MEMORY * self.lengths[j]));
            let ratios = izip!(&free, &lengths)
                .map(|(&j, length)| (self.lengths[j] / length).min(MOST_DAMPING))
                .collect_vec();
            let mut growth = 2.0;
            losses = loop {
                let step =
                    model.damped(|j| (self.damping.sqrt() * ratios[j]).max(DEPENDENT)).solution();
                let foreseen = model.reduction(&step) / 2.0;
                let trial = self.trial(
                    loss,
                    &losses,
                    foreseen,
                    self.moved(&self.at, &free, &step, &lengths),
                )?;
                if let Some((point, there, gain)) =
                    trial.filter(|trial| trial.2 > LEAST_GAIN && !self.loses_a_parameter(&trial.0))
                {
                    // Nielsen's (1999) rule, with a faster fall for steps that were foreseen well.
                    self.damping *= (1.0 - (2.0 * gain.min(1.0) - 1.0).powi(3)).max(0.1);
                    self.damping = self.damping.max(DEPENDENT * DEPENDENT);
                    self.blend = if gain > GOOD_GAIN {
                        (self.blend * BLEND_FACTOR).max(LEAST_BLEND)
                    } else {
                        (self.blend / BLEND_FACTOR).min(1.0)
                    };
                    self.at = point;
                    break there;
                }
                (self.damping, growth) = ((self.damping * growth).max(DEPENDENT), 2.0 * growth);
                if self.damping > MOST_DAMPING {
                    self.damping = FIRST_DAMPING;
                    return Ok(if offset <= STALLED {
                        Outcome::Converged
                    } else {
                        Outcome::Stalled
                    });
                }
            };
            steps += 1;
            if steps % CREEPING_STEPS == 0
                && (std::mem::replace(&mut earlier, losses.mean) - losses.mean) * regression.count
                    < CREEPING_GAIN
            {
                return Ok(if offset <= STALLED { Outcome::Converged } else { Outcome::Stalled });
            }
        }
    }

    /// Whether some parameter has all but lost its effect at `point`. It could never come back from there.
    fn loses_a_parameter(&self, point: &CurvePoint) -> bool {
        let effect = |point: &CurvePoint, j: usize| {
            point.column(j).iter().map(|slope| slope.abs()).sum::<f64>()
        };
        let mut others =
            (0..point.parameters.len()).filter(|j| !self.regression.linear.contains(j));
        others.any(|j| effect(point, j) < FADING * effect(&self.at, j))
    }

    /// The parameters that are not pinned, nor pressed against a bound.
    fn free(&self, losses: &Losses) -> Vec<usize> {
        let is_free = |&j: &usize| {
            let (bounds, value) = (self.regression.bounds[j], self.at.parameters[j]);
            let slope = || self.regression.slope(&self.at, losses, j);
            let is_held = (value <= bounds.lower && slope() >= 0.0)
                || (value >= bounds.upper && slope() <= 0.0);
            self.pinned != Some(j) && !is_held
        };
        (0..self.at.parameters.len()).filter(is_free).collect()
    }

    fn moved(&self, from: &CurvePoint, free: &[usize], step: &[f64], lengths: &[f64]) -> Vec<f64> {
        let mut parameters = from.parameters.clone();
        for (&j, step, length) in izip!(free, step, lengths) {
            parameters[j] =
                self.regression.bounds[j].moved(parameters[j], step * self.scale / length);
        }
        parameters
    }

    /// The point at or near `parameters`, its losses, and the fraction of the `foreseen` gain that it has.
    fn trial(
        &self,
        loss: &PointwiseLoss,
        here: &Losses,
        foreseen: f64,
        parameters: Vec<f64>,
    ) -> Result<Option<(CurvePoint, Losses, f64)>> {
        let regression = self.regression;
        let judged = |parameters: Vec<f64>| -> Result<_> {
            let point =
                Some(regression.at(parameters)?).filter(|point| point.first_fault().is_none());
            Ok(point.filter(|point| point.parameters != self.at.parameters).map(|point| {
                let (there, rounding) =
                    (regression.losses(loss, &point, self.scale), ROUNDING * here.mean);
                // A gain that is lost in rounding is read from the slopes at both ends, which are not.
                let gain = match (here.mean - there.mean).abs() <= rounding {
                    true => regression.trapezoid(&self.at, here, &point, &there) / self.scale,
                    false => here.mean - there.mean,
                };
                (point, there, gain / foreseen)
            }))
        };
        let Some(plain) = judged(parameters)? else { return Ok(None) };
        let linear =
            regression.linear.iter().copied().filter(|&j| self.pinned != Some(j)).collect_vec();
        if plain.2 > GOOD_GAIN || linear.is_empty() {
            return Ok(Some(plain));
        }
        // The rows keep the weights that they have here, as a bad step makes all of them look wild.
        let psi = izip!(&*plain.0.residuals, &here.weights)
            .map(|(residual, weight)| residual / self.scale * weight)
            .collect();
        let reweighted = Losses {
            mean: 0.0,
            psi,
            curvatures: here.weights.clone(),
            weights: here.weights.clone(),
        };
        let (model, lengths) = regression.linearised(&plain.0, &reweighted, &linear, 1.0);
        let solved = judged(self.moved(
            &plain.0,
            &linear,
            &model.damped(|_| DEPENDENT).solution(),
            &lengths,
        ))?;
        Ok(solved.filter(|solved| solved.2 > plain.2 || plain.2.is_nan()).or(Some(plain)))
    }
}
