//! The filter's backward pass: the state given all points, and what the others say of each (de Jong 1989).

use itertools::izip;

use super::filter::{Dynamics, FREE, Gain, StateMatrix, Transition, TrendState};
use super::reweighting::{Pass, score};
use crate::error::Result;
use crate::numeric::Context;

/// The points between two looks at whether the call is still wanted.
pub const RUN: usize = 1 << 12;

impl StateMatrix {
    fn times(&self, by: &TrendState) -> TrendState {
        let row = |[a, b, c]: [f64; 3]| a * by.trend + b * by.slope + c * by.transient;
        TrendState {
            trend: row([self.trend, self.trend_slope, self.trend_transient]),
            slope: row([self.trend_slope, self.slope, self.slope_transient]),
            transient: row([self.trend_transient, self.slope_transient, self.transient]),
        }
    }

    fn quadratic(&self, by: &TrendState) -> f64 {
        let product = self.times(by);
        product.trend * by.trend + product.slope * by.slope + product.transient * by.transient
    }
}

/// The filter at one point. An adjoint is the gradient of the later points' log likelihood by the
/// state, and the information is minus its hessian.
#[derive(Clone, Copy)]
pub struct FilterStep {
    /// From the point before.
    pub transition: Transition,
    /// Before the point is seen.
    covariance: StateMatrix,
    pub gain: Gain,
}

impl FilterStep {
    /// Takes the point into an adjoint.
    #[inline(always)]
    fn absorb(&self, innovation: f64, adjoint: &mut TrendState) {
        let unexplained = innovation
            - self.covariance.trend_slope * adjoint.slope
            - self.covariance.trend_transient * adjoint.transient;
        adjoint.trend = self.gain.precision * unexplained + self.gain.retained * adjoint.trend;
    }

    /// Takes an adjoint back to the point before.
    #[inline(always)]
    fn step_back(&self, adjoint: &mut TrendState) {
        let Transition { reach, slope_kept, fading, .. } = self.transition;
        adjoint.slope = slope_kept * adjoint.slope + reach * adjoint.trend;
        adjoint.transient += fading * (adjoint.transient + adjoint.trend);
    }

    /// Takes the point into the information.
    fn inform(&self, information: &mut StateMatrix) {
        let Gain { state, precision, retained } = self.gain;
        let carried =
            TrendState { trend: retained, slope: -state.slope, transient: -state.transient };
        let product = information.times(&carried);
        information.trend = precision + information.quadratic(&carried);
        (information.trend_slope, information.trend_transient) = (product.slope, product.transient);
    }

    /// Takes the information back to the point before.
    fn step_information_back(&self, information: &mut StateMatrix) {
        let Transition { reach, slope_kept, fading, .. } = self.transition;
        let (later, kept) = (*information, fading + 1.0);
        let trend_slope = slope_kept * later.trend_slope + reach * later.trend;
        let trend_transient = kept * later.trend_transient + fading * later.trend;
        *information = StateMatrix {
            trend: later.trend,
            trend_slope,
            trend_transient,
            slope: slope_kept * slope_kept * later.slope
                + reach * (slope_kept * later.trend_slope + trend_slope),
            slope_transient: reach * trend_transient
                + slope_kept * (fading * later.trend_slope + kept * later.slope_transient),
            transient: kept * kept * later.transient
                + fading * (kept * later.trend_transient + trend_transient),
        };
    }
}

/// The filter at each point. It depends on the times and the weights, but not on the values.
pub struct Smoother {
    pub steps: Vec<FilterStep>,
}

/// A series, smoothed.
pub struct TrendPath {
    pub states: Vec<TrendState>,
    /// Each point less what the earlier ones predict, and 0 for a point of no weight.
    pub innovations: Vec<f64>,
}

/// What each point's neighbours say of it.
pub struct Diagnosis {
    pub scores: Vec<f64>,
    /// The variance of its fitted value, for a point of no weight.
    pub uncertainties: Vec<f64>,
    /// The best size for a shift just before it, and that size over its deviation.
    pub jumps: Vec<f64>,
    pub jump_scores: Vec<f64>,
}

impl Smoother {
    /// Each point has the time since the one before, and a weight. The trend is free at the `shifts`,
    /// which must rise and have weight.
    pub fn new(
        dynamics: &Dynamics,
        mut covariance: StateMatrix,
        times: &[f64],
        weights: &[f64],
        shifts: &[usize],
    ) -> Self {
        let (mut last, mut shifts) = ((1.0, dynamics.over(1.0)), shifts.iter().peekable());
        let each = izip!(0.., times, weights).map(|(point, &time, &weight)| {
            if time != last.0 {
                last = (time, dynamics.over(time));
            }
            covariance.predict(&last.1, shifts.next_if_eq(&&point).map_or(0.0, |_| FREE));
            FilterStep { transition: last.1, covariance, gain: covariance.observe(weight) }
        });
        Self { steps: each.collect() }
    }

    /// Smooths the `values` from the mean `state` of the first.
    pub fn smooth(&self, values: &[f64], mut state: TrendState, scale: f64) -> Pass<TrendPath> {
        let (mut states, mut innovations) =
            (Vec::with_capacity(values.len()), vec![0.0; values.len()]);
        for (step, value, innovation) in izip!(&self.steps, values, &mut innovations) {
            state = step.transition.advance(&state);
            states.push(state);
            if step.gain.precision > 0.0 {
                *innovation = value - state.trend;
                state.add(&step.gain.state, *innovation);
            }
        }
        let (mut adjoint, mut roughness) = (TrendState::default(), 0.0);
        for (step, &innovation, state) in izip!(&self.steps, &innovations, &mut states).rev() {
            step.absorb(innovation, &mut adjoint);
            state.add(&step.covariance.times(&adjoint), 1.0);
            let TrendState { trend, slope, transient } = adjoint;
            let scaled = TrendState {
                trend: trend / scale,
                slope: slope / scale,
                transient: transient / scale,
            };
            roughness += step.transition.noise.quadratic(&scaled);
            step.step_back(&mut adjoint);
        }
        let residuals = izip!(values, &states).map(|(value, state)| (value - state.trend) / scale);
        Pass { residuals: residuals.collect(), roughness, rest: TrendPath { states, innovations } }
    }

    /// It allows for the doubt about `width` fixed coefficients. For a point, `innovations_at` writes
    /// the innovation of each one's whitened column, and then that of the series.
    pub fn diagnose(
        &self,
        residuals: &[f64],
        scale: f64,
        weights: &[f64],
        width: usize,
        innovations_at: impl Fn(usize, &mut [f64]),
        context: &Context,
    ) -> Result<Diagnosis> {
        let zeros = || vec![0.0; residuals.len()];
        let mut found = Diagnosis {
            scores: zeros(),
            uncertainties: zeros(),
            jumps: zeros(),
            jump_scores: zeros(),
        };
        let (mut innovations, mut adjoints) =
            (vec![0.0; width + 1], vec![TrendState::default(); width + 1]);
        let mut information = StateMatrix::default();
        for (point, step) in self.steps.iter().enumerate().rev() {
            if point % RUN == 0 {
                context.proceed()?;
            }
            innovations_at(point, &mut innovations);
            let Gain { state: gains, precision, .. } = step.gain;
            let error = |column: usize| {
                let adjoint = adjoints[column];
                precision * innovations[column]
                    - gains.trend * adjoint.trend
                    - gains.slope * adjoint.slope
                    - gains.transient * adjoint.transient
            };
            let squares = |term: &dyn Fn(usize) -> f64| {
                (0..width).map(|column| term(column).powi(2)).sum::<f64>()
            };
            if weights[point] > 0.0 {
                let precision = precision + information.quadratic(&gains) - squares(&error);
                found.scores[point] = score(error(width) / scale, precision, weights[point]);
            } else {
                let with_trend = step.covariance.times(&TrendState::level(1.0));
                let unexplained = |column: usize| {
                    innovations[column] - step.covariance.times(&adjoints[column]).trend
                };
                let uncertainty = (with_trend.trend - information.quadratic(&with_trend)).max(0.0)
                    + squares(&unexplained);
                if !residuals[point].is_nan() {
                    found.scores[point] = residuals[point] / (1.0 + uncertainty).sqrt();
                }
                found.uncertainties[point] = uncertainty;
            }

            step.inform(&mut information);
            izip!(&mut adjoints, &innovations)
                .for_each(|(adjoint, &innovation)| step.absorb(innovation, adjoint));
            if information.trend > 0.0 {
                found.jumps[point] = adjoints[width].trend / information.trend;
                found.jump_scores[point] = found.jumps[point] * information.trend.sqrt() / scale;
            }
            adjoints.iter_mut().for_each(|adjoint| step.step_back(adjoint));
            step.step_information_back(&mut information);
        }
        Ok(found)
    }
}
