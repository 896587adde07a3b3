//! One step of the Kalman filter that every model of trend and noise shares.
//!
//! The state is a trend, its slope, and the part of the trend that is transient. A point is the
//! trend plus white noise. Variances are in units of that noise's, and time is in steps.

use std::ops::{Add, Div, Mul, Sub};

use crate::numeric::{Elementary, Real};

/// The variance of the trend's step at a shift. The recursions never subtract it, so it can be as good as infinite.
pub const FREE: f64 = 1e60;
/// The variance of an unknown start, over that of one step. It is subtracted, so it must leave some digits.
const VAGUE: f64 = 1e7;

/// A number, or a vector that has one for each of several models.
pub trait Lanewise:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    /// `value`, in as many lanes as `self` has.
    fn constant(self, value: f64) -> Self;
    fn at_least(self, least: f64) -> Self;
    /// e^x - 1.
    fn growth(self) -> Self;
}

impl Lanewise for f64 {
    fn constant(self, value: f64) -> Self {
        value
    }

    fn at_least(self, least: f64) -> Self {
        self.max(least)
    }

    fn growth(self) -> Self {
        self.exp_m1()
    }
}

impl<R: Real> Lanewise for R {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        self.splat(value)
    }

    #[inline(always)]
    fn at_least(self, least: f64) -> Self {
        self.max(least)
    }

    #[inline(always)]
    fn growth(self) -> Self {
        self.exp_m1()
    }
}

/// How the state moves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dynamics<N = f64> {
    /// The variances that the level and the slope gain in one step.
    pub level: N,
    pub slope: N,
    /// 1 if there is a slope, and otherwise 0.
    pub has_slope: N,
    /// The rate at which the slope dies away.
    pub damping: N,
    /// The transient's variance in the long run, and the rate at which it dies away.
    pub transient: N,
    pub decay: N,
}

/// The mean of exp(-x) from 0 to `extent`.
#[inline(always)]
fn mean_decay<N: Lanewise>(extent: N) -> N {
    let exponent = extent.at_least(f64::EPSILON * f64::EPSILON) * -1.0;
    exponent.growth() / exponent
}

impl<N: Lanewise> Dynamics<N> {
    #[inline(always)]
    pub fn over(&self, time: f64) -> Transition<N> {
        let (reach, fading) =
            (mean_decay(self.damping * time) * time, (self.decay * -time).growth());
        let slope_kept = self.damping * reach * -1.0 + 1.0;
        let slope = self.slope * (reach * (slope_kept + 1.0) / 2.0);
        let transient = self.transient * fading * (fading + 2.0) * -1.0;
        let noise = StateMatrix {
            trend: self.level * time + slope * reach * reach / 3.0 + transient,
            trend_slope: slope * reach / 2.0,
            trend_transient: transient,
            slope,
            slope_transient: slope.constant(0.0),
            transient,
        };
        Transition { reach, slope_kept, fading, noise }
    }

    /// The covariance of a first state of which next to nothing is known.
    #[inline(always)]
    pub fn vague_start(&self) -> StateMatrix<N> {
        let vague = (self.level + self.slope + self.transient + 1.0) * VAGUE;
        StateMatrix {
            trend: vague,
            trend_slope: vague.constant(0.0),
            trend_transient: self.transient,
            slope: vague * self.has_slope,
            slope_transient: vague.constant(0.0),
            transient: self.transient,
        }
    }
}

impl Dynamics {
    /// The `models` side by side. Spare lanes repeat the last.
    #[inline(always)]
    pub fn in_lanes<R: Real<Scalar = f64>>(simd: R::Simd, models: &[Self]) -> Dynamics<R> {
        Dynamics {
            level: in_lanes(simd, models, |model| model.level),
            slope: in_lanes(simd, models, |model| model.slope),
            has_slope: in_lanes(simd, models, |model| model.has_slope),
            damping: in_lanes(simd, models, |model| model.damping),
            transient: in_lanes(simd, models, |model| model.transient),
            decay: in_lanes(simd, models, |model| model.decay),
        }
    }
}

/// A `field` of each of the first `items`. Spare lanes repeat the last.
#[inline(always)]
pub fn in_lanes<R: Real<Scalar = f64>, T>(simd: R::Simd, items: &[T], field: fn(&T) -> f64) -> R {
    let lanes: Vec<_> =
        (0..R::LANES).map(|lane| field(&items[lane.min(items.len() - 1)])).collect();
    R::load(simd, &lanes)
}

/// The lanes of a `vector`.
#[inline(always)]
pub fn lanes_of<R: Real<Scalar = f64>>(vector: R) -> Vec<f64> {
    let mut lanes = vec![0.0; R::LANES];
    vector.store(&mut lanes);
    lanes
}

#[derive(Clone, Copy, Default)]
pub struct TrendState<N = f64> {
    pub trend: N,
    pub slope: N,
    pub transient: N,
}

impl<N: Lanewise> TrendState<N> {
    #[inline(always)]
    pub fn level(trend: N) -> Self {
        Self { trend, slope: trend.constant(0.0), transient: trend.constant(0.0) }
    }

    /// Moves by `factor` times a `direction`.
    #[inline(always)]
    pub fn add(&mut self, direction: &Self, factor: N) {
        self.trend = self.trend + direction.trend * factor;
        self.slope = self.slope + direction.slope * factor;
        self.transient = self.transient + direction.transient * factor;
    }
}

/// A symmetric matrix over the state.
#[derive(Clone, Copy, Default)]
pub struct StateMatrix<N = f64> {
    pub trend: N,
    pub trend_slope: N,
    pub trend_transient: N,
    pub slope: N,
    pub slope_transient: N,
    pub transient: N,
}

/// What happens to the state over some time.
#[derive(Clone, Copy)]
pub struct Transition<N = f64> {
    /// How far a unit of slope moves the trend.
    pub reach: N,
    pub slope_kept: N,
    /// The change of a unit of transient, from 0 to -1.
    pub fading: N,
    pub noise: StateMatrix<N>,
}

impl<N: Lanewise> Transition<N> {
    #[inline(always)]
    pub fn advance(&self, state: &TrendState<N>) -> TrendState<N> {
        let faded = self.fading * state.transient;
        TrendState {
            trend: state.trend + self.reach * state.slope + faded,
            slope: self.slope_kept * state.slope,
            transient: state.transient + faded,
        }
    }
}

/// What the filter makes of a point.
#[derive(Clone, Copy)]
pub struct Gain<N = f64> {
    /// How far a unit of innovation moves the state.
    pub state: TrendState<N>,
    /// One over the innovation's variance, and 0 for a point of no weight.
    pub precision: N,
    /// One minus the trend's gain, without the subtraction.
    pub retained: N,
}

impl<N: Lanewise> StateMatrix<N> {
    /// Takes a covariance through a `transition`, in which the trend may also jump with the variance `jump`.
    #[inline(always)]
    pub fn predict(&mut self, transition: &Transition<N>, jump: f64) {
        let &Transition { reach, slope_kept, fading, ref noise } = transition;
        let with_slope = self.trend_slope + reach * self.slope + fading * self.slope_transient;
        let with_transient =
            self.trend_transient + reach * self.slope_transient + fading * self.transient;
        let moved = reach * (self.trend_slope + with_slope)
            + fading * (self.trend_transient + with_transient);
        let kept = fading + 1.0;
        *self = Self {
            trend: self.trend + (moved + noise.trend + jump),
            trend_slope: slope_kept * with_slope + noise.trend_slope,
            trend_transient: kept * with_transient + noise.trend_transient,
            slope: slope_kept * slope_kept * self.slope + noise.slope,
            slope_transient: slope_kept * kept * self.slope_transient,
            transient: kept * kept * self.transient + noise.transient,
        };
    }

    /// Takes a point of this `weight` into a covariance.
    #[inline(always)]
    pub fn observe(&mut self, weight: f64) -> Gain<N> {
        let Self { trend, trend_slope, trend_transient, slope, slope_transient, transient } = *self;
        let retained = trend.constant(1.0) / (trend * weight + 1.0);
        let precision = retained * weight;
        *self = Self {
            trend: trend * retained,
            trend_slope: trend_slope * retained,
            trend_transient: trend_transient * retained,
            slope: (slope - trend_slope * trend_slope * precision).at_least(0.0),
            slope_transient: slope_transient - trend_slope * trend_transient * precision,
            transient: (transient - trend_transient * trend_transient * precision).at_least(0.0),
        };
        let state = TrendState {
            trend: trend * precision,
            slope: trend_slope * precision,
            transient: trend_transient * precision,
        };
        Gain { state, precision, retained }
    }
}

/// A filter on its way along a series.
pub struct RunningFilter<N> {
    dynamics: Dynamics<N>,
    /// Most steps are as long as the one before, so its transition is kept.
    last: (f64, Transition<N>),
    covariance: StateMatrix<N>,
    pub state: TrendState<N>,
}

impl<N: Lanewise> RunningFilter<N> {
    /// It starts at a level of about `first`.
    #[inline(always)]
    pub fn new(dynamics: Dynamics<N>, first: f64) -> Self {
        Self {
            last: (1.0, dynamics.over(1.0)),
            covariance: dynamics.vague_start(),
            state: TrendState::level(dynamics.level.constant(first)),
            dynamics,
        }
    }

    /// Takes in a `value` that came after so much `time`. Returns its innovation, and that's precision.
    #[inline(always)]
    pub fn step(&mut self, time: f64, jump: f64, value: N) -> (N, N) {
        if time != self.last.0 {
            self.last = (time, self.dynamics.over(time));
        }
        self.covariance.predict(&self.last.1, jump);
        self.state = self.last.1.advance(&self.state);
        let (innovation, gain) = (value - self.state.trend, self.covariance.observe(1.0));
        self.state.add(&gain.state, innovation);
        (innovation, gain.precision)
    }
}
