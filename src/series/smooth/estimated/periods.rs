//! Finding the periods of a series.
//!
//! A season puts lines in the periodogram at the multiples of its frequency. Each period is scored by how
//! far those stand above the periodogram around them, so noise of any colour has no period.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use itertools::{Itertools, iproduct, izip};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex64;

use super::points::Sampling;
use crate::fit::robust::median_of;
use crate::numeric::plain_quantile;

const WEEKS_A_YEAR: f64 = 365.25 / 7.0;
/// The steps in an hour, a day, a week or a year, at the usual rates of sampling.
const USUAL: [f64; 19] = [
    4.0,
    5.0,
    7.0,
    12.0,
    24.0,
    48.0,
    52.0,
    WEEKS_A_YEAR,
    60.0,
    96.0,
    144.0,
    288.0,
    365.25,
    720.0,
    1440.0,
    2880.0,
    5760.0,
    8640.0,
    86400.0,
];
/// The working days and the days in a week, the hours in a day, and the weeks in a year.
const USUAL_RATIOS: [f64; 4] = [5.0, 7.0, 24.0, WEEKS_A_YEAR];

/// What a kind of period must show. The more there are of a kind, the higher the scores that chance brings.
struct Proof {
    score: f64,
    cycles: f64,
    /// The most harmonics that count. The less exactly a period is placed, the sooner they miss their lines.
    harmonics: usize,
}

const FOR_USUAL: Proof = Proof { score: 4.5, cycles: 2.0, harmonics: 64 };
const FOR_WHOLE: Proof = Proof { score: 6.5, cycles: 4.0, harmonics: 16 };
const FOR_ANY: Proof = Proof { score: 7.0, cycles: 4.0, harmonics: 2 };

pub const MOST_PERIODS: usize = 3;
/// A season that drifts has weak lines beside its own. So a further period that is no usual multiple must
/// differ by this factor from those found, and have this share of the power of the first's strongest line.
const APART: f64 = 1.2;
const RIVAL: f64 = 0.1;
/// A line is clearly beside its peak if it has so many backgrounds less power. A usual period must also
/// lack this share of the peak's, since a drifting shape moves the peak a little.
const OFF_PEAK: f64 = 0.5;
const CLEARLY: f64 = 8.0;
/// Only so many of the last steps are searched.
const MOST_STEPS: usize = 1 << 18;
/// The periodogram has at least so many ordinates for each frequency that the series can tell apart.
const PADDING: usize = 4;
/// The share of the series that is tapered at each end, and how many such frequencies a line then reaches.
const TAPER: f64 = 0.2;
const LINE_REACH: f64 = 1.8;
/// An ordinate is set against the median of those within so many frequencies. Near 0, where a
/// curved trend has its power, the window stays centred, and one of the least reach backs it up.
const BACKGROUND_REACH: std::ops::RangeInclusive<f64> = 6.0..=16.0;
/// The background is at least that of noise with this variance, where the largest change is 1. A series
/// with no noise has only leakage and rounding between its lines.
const NEGLIGIBLE: f64 = 1e-5;
/// Changes are clipped at this quantile of their sizes, so that no one event makes a line.
const CLIPPED: f64 = 0.95;
/// The mean and the deviation of ln(1 + x) where x is exponential, as an ordinate of noise is.
const NOISE_MEAN: f64 = 0.596;
const NOISE_DEVIATION: f64 = 0.42;

/// The memory that the search takes for so many `points`, with gaps between them.
pub fn bytes(points: f64) -> f64 {
    (PADDING as f64 * points).min(MOST_STEPS as f64) * 2.0 * PADDING as f64 * 56.0
}

/// The periods of the `values`, in steps and shortest first.
pub fn find(values: &[f64], sampling: &Sampling) -> Vec<f64> {
    let (mut changes, mut found) = (changes(values, sampling), Vec::new());
    let mut least_power = 0.0;
    while found.len() < MOST_PERIODS {
        let periodogram = Periodogram::new(&changes, &found);
        let Some(period) = periodogram.next_period(&found, least_power) else { break };
        if found.is_empty() {
            least_power = RIVAL * periodogram.power(period, FOR_USUAL.harmonics);
        }
        subtract(&mut changes, period);
        found.push(period);
    }
    found.sort_by(f64::total_cmp);
    found
}

/// The change into each whole step, last first, which is free of the trend. A step with no value has none.
fn changes(values: &[f64], sampling: &Sampling) -> Vec<f64> {
    let Sampling { observed, times, .. } = sampling;
    let last = times[observed[observed.len() - 1]];
    let span = (last - times[observed[0]]).round() as usize;
    let mut changes = vec![0.0; span.min(PADDING * observed.len()).clamp(1, MOST_STEPS)];
    for (&before, &point) in observed.iter().tuple_windows() {
        if let Some(change) = changes.get_mut((last - times[point]).round() as usize) {
            *change += values[point] - values[before];
        }
    }
    let mut sizes =
        changes.iter().map(|change| change.abs()).filter(|&size| size > 0.0).collect_vec();
    let bound = if sizes.is_empty() { 1.0 } else { plain_quantile(&mut sizes, CLIPPED) };
    changes.iter_mut().for_each(|change| *change = (*change / bound).clamp(-1.0, 1.0));
    let mean = changes.iter().sum::<f64>() / changes.len() as f64;
    changes.iter().map(|change| change - mean).collect()
}

/// The weight of a `place` among so many. Tapering the ends keeps a line from leaking far.
fn taper(place: usize, length: usize) -> f64 {
    let edge = (place.min(length - 1 - place) as f64 + 0.5) / length as f64;
    if edge < TAPER { (FRAC_PI_2 * edge / TAPER).sin().powi(2) } else { 1.0 }
}

/// Takes the first harmonics of a `period` out of the `changes`, since what a strong line leaks would pass for another.
fn subtract(changes: &mut [f64], period: f64) {
    let weights = (0..changes.len()).map(|place| taper(place, changes.len())).collect_vec();
    let total: f64 = weights.iter().sum();
    for harmonic in 1..=FOR_WHOLE.harmonics.min((period / 2.0) as usize) {
        let turn = Complex64::cis(2.0 * PI * harmonic as f64 / period);
        let wave = || std::iter::successors(Some(Complex64::ONE), move |last| Some(last * turn));
        let sum: Complex64 = izip!(&*changes, &weights, wave())
            .map(|(change, weight, wave)| change * weight * wave)
            .sum();
        // At half a cycle a step, a line is its own mirror image.
        let amplitude =
            sum.conj() / total * if 2.0 * harmonic as f64 == period { 1.0 } else { 2.0 };
        izip!(&mut *changes, wave()).for_each(|(change, wave)| *change -= (amplitude * wave).re);
    }
}

/// A periodogram, from frequency 0 to half a cycle a step.
struct Periodogram {
    powers: Vec<f64>,
    /// For a line at each ordinate, in deviations of noise. NaN where a period has claimed it.
    evidence: Vec<f64>,
    /// The steps that the series covers.
    length: f64,
}

impl Periodogram {
    /// The periods that were `found` claim their lines.
    fn new(changes: &[f64], found: &[f64]) -> Self {
        let (length, size) = (changes.len() as f64, (PADDING * changes.len()).next_power_of_two());
        let mut spectrum = vec![Complex64::ZERO; size];
        for (place, entry, change) in izip!(0.., &mut spectrum, changes) {
            entry.re = change * taper(place, changes.len());
        }
        FftPlanner::new().plan_fft_forward(size).process(&mut spectrum);
        let powers = spectrum[..=size / 2].iter().map(Complex64::norm_sqr).collect_vec();
        let least = NEGLIGIBLE * length;

        let spacing = size as f64 / length;
        let block = 2 * spacing as usize;
        let evidence = powers.chunks(block).enumerate().flat_map(|(index, ordinates)| {
            let center = index * block + ordinates.len() / 2;
            let median_within = |reach: f64| {
                let reach = (reach.min(*BACKGROUND_REACH.end()) * spacing) as usize;
                let near =
                    &powers[center.saturating_sub(reach)..powers.len().min(center + reach + 1)];
                median_of(near.iter().copied().step_by(2))
            };
            let mut background = median_within(center as f64 / spacing);
            if (center as f64) < BACKGROUND_REACH.start() * spacing {
                background = background.max(median_within(*BACKGROUND_REACH.start()));
            }
            let background = background.max(least) / LN_2;
            ordinates
                .iter()
                .map(move |power| ((power / background).ln_1p() - NOISE_MEAN) / NOISE_DEVIATION)
        });
        let mut periodogram = Self { evidence: evidence.collect(), powers, length: length + 1.0 };
        found.iter().for_each(|&period| periodogram.claim(period));
        periodogram
    }

    /// The ordinate of a period, or the period of an ordinate.
    fn invert(&self, period: f64) -> f64 {
        2.0 * (self.powers.len() - 1) as f64 / period
    }

    /// The ordinates of at `most` so many of a `period`'s first harmonics.
    fn harmonics(&self, period: f64, most: usize) -> impl Iterator<Item = usize> {
        let first = self.invert(period);
        (1..=most.min((period / 2.0) as usize))
            .map(move |harmonic| (harmonic as f64 * first + 0.5) as usize)
    }

    /// The greatest power of the series itself, and not of its changes, at those harmonics.
    fn power(&self, period: f64, most: usize) -> f64 {
        let power =
            |place: usize| self.powers[place] / (PI / self.invert(place as f64)).sin().powi(2);
        self.harmonics(period, most).map(power).fold(0.0, f64::max)
    }

    /// Each of the `periods` that gives the `proof`, with its margin. Its score is the evidence of as
    /// many of its first harmonics as give the most.
    fn proven(
        &self,
        periods: impl IntoIterator<Item = f64>,
        proof: &Proof,
    ) -> impl Iterator<Item = (f64, f64)> {
        let covered =
            periods.into_iter().filter(|period| proof.cycles * period <= self.length + 1.0);
        let margins = covered.map(|period| {
            let evidence =
                self.harmonics(period, proof.harmonics).map(|place| self.evidence[place]);
            let (mut sum, mut score) = (0.0, 0_f64);
            for (count, evidence) in izip!(1.., evidence.filter(|evidence| !evidence.is_nan())) {
                sum += evidence;
                score = score.max(sum / f64::from(count).sqrt());
            }
            (period, score - proof.score)
        });
        margins.filter(|&(_, margin)| margin > 0.0)
    }

    fn next_period(&self, found: &[f64], least_power: f64) -> Option<f64> {
        let multiples = iproduct!(found, USUAL_RATIOS).map(|(period, ratio)| period * ratio);
        if let Some(period) = best(self.proven(multiples, &FOR_USUAL)) {
            return Some(period);
        }
        let whole = (2..self.length as u32).map(f64::from);
        let any = (1..self.powers.len()).map(|place| self.invert(place as f64));
        let all = self
            .proven(USUAL, &FOR_USUAL)
            .chain(self.proven(whole, &FOR_WHOLE))
            .chain(self.proven(any, &FOR_ANY));
        let period = best(all.filter(|&(period, _)| {
            found.iter().all(|other| (period / other).max(other / period) > APART)
                && self.power(period, 1) >= least_power
        }))?;
        // A week has all the lines of a day, which comes first if it would be found alone.
        let parts = USUAL_RATIOS
            .map(|ratio| period / ratio)
            .into_iter()
            .filter(|part| USUAL.contains(part));
        Some(best(self.proven(parts, &FOR_USUAL)).unwrap_or_else(|| self.refined(period)))
    }

    /// The period at which the strongest line of this `period` peaks. A round one stands unless that is clearly beside it.
    fn refined(&self, period: f64) -> f64 {
        let lines = izip!(1.., self.harmonics(period, FOR_WHOLE.harmonics));
        let Some((harmonic, place)) = lines
            .max_by(|a, b| self.evidence[a.1].max(0.0).total_cmp(&self.evidence[b.1].max(0.0)))
        else {
            return period;
        };
        let reach = self.invert(self.length) as usize;
        let near =
            place.saturating_sub(reach).max(1)..(place + reach + 1).min(self.powers.len() - 1);
        let peak = near.max_by(|&a, &b| self.powers[a].total_cmp(&self.powers[b])).unwrap_or(place);
        let background =
            self.powers[place] / (self.evidence[place] * NOISE_DEVIATION + NOISE_MEAN).exp_m1();
        let loss = self.powers[peak] - self.powers[place];
        let is_usual = USUAL.contains(&period);
        let slack = (CLEARLY * background).max(f64::from(is_usual) * OFF_PEAK * self.powers[peak]);
        if (is_usual || period.fract() == 0.0) && loss <= slack || peak + 1 == self.powers.len() {
            return period;
        }
        // The top of a parabola through the logarithms.
        let [before, top, after] = [peak - 1, peak, peak + 1].map(|place| self.powers[place].ln());
        let offset = (after - before) / (2.0 * (2.0 * top - before - after));
        let offset = if offset.abs() <= 0.5 { offset } else { 0.0 };
        (f64::from(harmonic) * self.invert(peak as f64 + offset)).max(2.0)
    }

    fn claim(&mut self, period: f64) {
        let (first, reach) = (self.invert(period), LINE_REACH * self.invert(self.length));
        for (place, evidence) in izip!(0.., &mut self.evidence) {
            let harmonic = (f64::from(place) / first).round().max(1.0);
            if (f64::from(place) - harmonic * first).abs() <= reach {
                *evidence = f64::NAN;
            }
        }
    }
}

/// The period with the greatest margin.
fn best(margins: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    margins.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(period, _)| period)
}
