//! Forecasting a series' own past, from many origins and at many leads, with many models at once.

use itertools::{Itertools, iproduct};

use super::cycle::Cycle;
use super::points::KeptPoint;
use crate::numeric::Real;
use crate::series::smooth::filter::{Dynamics, RunningFilter, Transition, in_lanes};

/// Only so many of the last points are used, or four turns of a season if that is more.
const HISTORY: usize = 4096;
/// About so many origins are enough to tell the models apart.
const ORIGINS: usize = 256;
/// The models are still learning in this share of the history, so it has no origins.
const BURN_IN: f64 = 0.15;
/// The longest lead is at most this share of the history.
const LONGEST_LEAD: f64 = 0.25;

/// A model of the trend, and the share of each error that the shortest season takes up.
#[derive(Clone, Copy)]
pub struct Forecaster {
    pub dynamics: Dynamics,
    pub rate: f64,
}

/// A forecast of a point from an earlier one.
#[derive(Clone, Copy)]
pub struct Hindcast {
    origin: usize,
    /// Its place among the leads.
    pub lead: usize,
    pub target: usize,
}

pub struct Backtest<'a> {
    pub points: Vec<KeptPoint>,
    /// The season that may drift, and each point's phase in it.
    pub drifting: Option<&'a Cycle>,
    phases: Vec<usize>,
    /// In steps: 1, 2, 4 and so on.
    pub leads: Vec<f64>,
    /// In order of their origins, which are `stride` points apart.
    pub hindcasts: Vec<Hindcast>,
    pub stride: usize,
}

/// A filter in each lane, and how far each phase of the season has drifted.
pub struct Tracker<R> {
    pub dynamics: Dynamics<R>,
    filter: RunningFilter<R>,
    drift: Vec<R>,
}

impl<R: Real> Tracker<R> {
    #[inline(always)]
    pub fn forecast(&self, transition: &Transition<R>, phase: usize) -> R {
        transition.advance(&self.filter.state).trend + self.drift[phase]
    }
}

/// What is kept of the errors. It is no closure, so that it is compiled for the vectors' instruction set.
pub trait ErrorTally<R> {
    fn add(&mut self, place: usize, hindcast: Hindcast, error: R);
}

impl<'a> Backtest<'a> {
    /// The `points` must be free of the profiles of the `cycles`. `times` has an entry for each of their places.
    pub fn new(mut points: Vec<KeptPoint>, times: &[f64], cycles: &'a [Cycle]) -> Self {
        let drifting = cycles.iter().find(|cycle| cycle.harmonics.is_none());
        let history = HISTORY.max(drifting.map_or(0, |cycle| 4 * cycle.phases));
        points.drain(..points.len().saturating_sub(history));
        let count = points.len();

        let longest = (LONGEST_LEAD * count as f64).max(1.0);
        let leads = std::iter::successors(Some(1.0), |lead| Some(2.0 * lead));
        let leads = leads.take_while(|&lead| lead <= longest).collect_vec();
        let first = ((BURN_IN * count as f64) as usize).max(1);
        // A stride that shares no factor with the cycle visits all of its phases.
        let turn = drifting.map_or(1, |cycle| cycle.phases);
        let is_coprime =
            |stride: &usize| (2..=*stride).all(|factor| stride % factor + turn % factor > 0);
        let stride = ((count / ORIGINS).max(1)..).find(is_coprime).unwrap_or(1);
        let hindcasts =
            iproduct!((first..count).step_by(stride), 0..leads.len()).map(|(origin, lead)| {
                let due = times[points[origin].place] + leads[lead] - 0.5;
                Hindcast {
                    origin,
                    lead,
                    target: points.partition_point(|point| times[point.place] < due),
                }
            });
        let hindcasts = hindcasts.filter(|hindcast| hindcast.target < count).collect();
        let mut backtest = Self { points, drifting, phases: Vec::new(), leads, hindcasts, stride };
        backtest.phases = backtest.points.iter().map(|point| backtest.phase(point.place)).collect();
        backtest
    }

    /// That of a point or a forecast, by its `place` in the series.
    pub fn phase(&self, place: usize) -> usize {
        self.drifting.map_or(0, |cycle| cycle.phase(place))
    }

    /// Runs as many of the first `models` as a vector holds along the past, and tallies each hindcast's error.
    #[inline(always)]
    pub fn run<R: Real<Scalar = f64>>(
        &self,
        simd: R::Simd,
        models: &[Forecaster],
        tally: &mut impl ErrorTally<R>,
    ) -> Tracker<R> {
        let dynamics = models.iter().take(R::LANES).map(|model| model.dynamics).collect_vec();
        let dynamics = Dynamics::in_lanes::<R>(simd, &dynamics);
        let rate: R = in_lanes(simd, models, |model| model.rate);
        let mut tracker = Tracker {
            dynamics,
            filter: RunningFilter::new(dynamics, self.points[0].value),
            drift: vec![R::new(simd, 0.0); self.drifting.map_or(1, |cycle| cycle.phases)],
        };
        let mut transitions = Vec::with_capacity(self.leads.len());
        for &lead in &self.leads {
            transitions.push(dynamics.over(lead));
        }
        let mut hindcasts = self.hindcasts.iter().enumerate().peekable();
        for (order, (point, &phase)) in self.points.iter().zip(&self.phases).enumerate() {
            let value = -tracker.drift[phase] + point.value;
            tracker.filter.step(point.time, 0.0, value);
            // As in Holt and Winters' method, the season learns from what the lasting level leaves.
            let state = tracker.filter.state;
            tracker.drift[phase] =
                tracker.drift[phase] + rate * (value - state.trend + state.transient);
            while let Some((place, &hindcast)) = hindcasts.next_if(|(_, next)| next.origin == order)
            {
                let forecast =
                    tracker.forecast(&transitions[hindcast.lead], self.phases[hindcast.target]);
                tally.add(place, hindcast, forecast - self.points[hindcast.target].value);
            }
        }
        tracker
    }
}
