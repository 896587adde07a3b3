//! One season: where each point falls in it, and fitting its shape.

use std::f64::consts::PI;

use itertools::{Itertools, izip};

use super::drift::drift;
use super::points::{Points, Sampling};
use super::profile::{SeasonProfile, SlotSums};
use crate::error::Result;
use crate::numeric::{Claim, Context};
use crate::series::smooth::filter::Dynamics;
use crate::series::smooth::seasons::DEFAULT_HARMONICS;

/// Points that do not keep to whole steps of a cycle are placed in at least so many slots, which
/// misplace a sine by under a hundredth of its size.
const FINE_SLOTS: usize = 256;
/// The memory of a slot: its sums, its spectra and their plans.
const NUMBERS_A_SLOT: usize = 64;
/// Points keep to whole steps if they are this near one on average. Random ones are 0.25 away.
const ON_STEP: f64 = 0.1;
/// With fewer cycles than this, what recurs cannot be told from what happened once.
const FEWEST_CYCLES: f64 = 1.75;
/// Seasons and trend are fitted in turn so many times. Each turn leaves a seventeenth of the error.
const TURNS: usize = 2;

pub struct Cycle {
    /// In steps.
    pub period: f64,
    /// Set if the shape is fixed, and has so many.
    pub harmonics: Option<usize>,
    /// The slot of each point and each forecast, in two turns of the cycle.
    slots: Vec<u32>,
    /// The slots in a phase, which is about a step long.
    slots_a_phase: usize,
    pub phases: usize,
    pub profile: SeasonProfile,
    /// At each point, how far the cycles around it lie from the profile.
    drift: Vec<f64>,
    _memory: Option<Claim>,
}

impl Cycle {
    pub fn new(
        period: f64,
        harmonics: Option<usize>,
        sampling: &Sampling,
        context: &Context,
    ) -> Result<Self> {
        let Sampling { observed, times, steps, .. } = sampling;
        // More phases than this could only be empty.
        let phases = (period.round() as usize).clamp(2, 4 * steps.len());
        let place = |time: f64, slots: usize| (time / period / 2.0).fract() * 2.0 * slots as f64;
        let places = observed.iter().map(|&point| place(times[point], phases));
        let off_step =
            places.map(|place| (place - place.round()).abs()).sum::<f64>() / observed.len() as f64;
        let slots_a_phase = if off_step < ON_STEP { 1 } else { FINE_SLOTS.div_ceil(phases) };
        let slots = phases * slots_a_phase;
        let slot = |&time: &f64| (place(time, slots).round() as usize % (2 * slots)) as u32;

        let span = times[observed[observed.len() - 1]] - times[observed[0]] + 1.0;
        Ok(Self {
            _memory: context.claim(NUMBERS_A_SLOT * slots.saturating_sub(FINE_SLOTS))?,
            period,
            harmonics: harmonics.or((span < FEWEST_CYCLES * period).then_some(DEFAULT_HARMONICS)),
            slots: times.iter().map(slot).collect(),
            slots_a_phase,
            phases,
            profile: SeasonProfile::flat(slots),
            drift: vec![0.0; steps.len()],
        })
    }

    /// Whether a `point` is in an odd cycle, and its slot.
    #[inline(always)]
    fn locate(&self, point: usize) -> (bool, usize) {
        let (slot, slots) = (self.slots[point] as usize, self.profile.values.len());
        if slot < slots { (false, slot) } else { (true, slot - slots) }
    }

    pub fn slot(&self, point: usize) -> usize {
        self.locate(point).1
    }

    pub fn phase(&self, point: usize) -> usize {
        self.slot(point) / self.slots_a_phase
    }

    /// These `points`, sorted into their phases.
    pub fn by_phase(&self, points: &[usize]) -> Vec<Vec<usize>> {
        let mut phases = vec![Vec::new(); self.phases];
        points.iter().for_each(|&point| phases[self.phase(point)].push(point));
        phases
    }

    /// The mean shape at a point or a forecast.
    fn shape(&self, point: usize) -> f64 {
        self.profile.values[self.slot(point)]
    }

    /// Adds it to the `sums` at each point, times a `sign`.
    fn add_to(&self, sums: &mut [f64], sign: f64) {
        for (point, sum, drift) in izip!(0.., sums, &self.drift) {
            *sum += sign * (self.shape(point) + drift);
        }
    }

    /// Fits it to what the `seasonal` sum of all seasons leaves, and updates that sum.
    fn fit(&mut self, points: &Points<'_>, seasonal: &mut [f64], may_drift: bool) {
        // A smoothing spline that follows half of a wave twice as long as the cycle.
        let stiff =
            Dynamics { slope: (PI / self.period).powi(4), has_slope: 1.0, ..Dynamics::default() };
        let smoother = points.smoother(&stiff, &points.weights);
        let mut deviations = points.smooth(&smoother, &points.without(seasonal), 1.0).residuals;
        self.add_to(&mut deviations, 1.0);
        self.add_to(seasonal, -1.0);

        let kept = points.kept_places().collect_vec();
        let mut halves = [0, 1].map(|_| SlotSums::new(self.profile.values.len()));
        for &point in &kept {
            let (is_odd, slot) = self.locate(point);
            halves[usize::from(is_odd)].add(slot, deviations[point]);
        }
        self.profile.fit(&halves, self.harmonics);
        self.drift.fill(0.0);
        if may_drift && self.harmonics.is_none() {
            izip!(0.., &mut deviations)
                .for_each(|(point, deviation)| *deviation -= self.shape(point));
            self.drift = drift(self, &deviations, &kept);
        }
        self.add_to(seasonal, 1.0);
    }
}

/// Fits the `cycles`, which must come shortest first, and returns their sum at each point.
pub fn fit_cycles(cycles: &mut [Cycle], points: &Points<'_>) -> Result<Vec<f64>> {
    let mut seasonal = vec![0.0; points.values.len()];
    for cycle in &mut *cycles {
        cycle.drift.fill(0.0);
        cycle.add_to(&mut seasonal, 1.0);
    }
    // The drift comes last, since that of a day would take what belongs to the week.
    for turn in 1..=TURNS {
        for cycle in &mut *cycles {
            points.context.proceed()?;
            cycle.fit(points, &mut seasonal, turn == TURNS);
        }
    }
    Ok(seasonal)
}

/// The sum of the `cycles`' mean shapes at a point or a forecast.
pub fn shape(cycles: &[Cycle], point: usize) -> f64 {
    cycles.iter().map(|cycle| cycle.shape(point)).sum()
}
