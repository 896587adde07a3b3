//! A season's mean shape, with as much detail as recurs.
//!
//! The odd and the even cycles each give a shape. Their difference is noise, of whatever colour, so a
//! harmonic is kept as far as it stands above that difference. That is Wiener's filter.

use std::sync::Arc;

use itertools::{Itertools, izip};
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

/// A harmonic counts by itself above this many times the noise's power, as one in a hundred of noise does.
const ALONE: f64 = 5.0;
/// And together with so many neighbours on each side, above this many times.
const NEIGHBOURS: usize = 3;
const TOGETHER: f64 = 2.0;

/// The sum and the count of the values in each slot of a cycle.
#[derive(Clone)]
pub struct SlotSums(Vec<[f64; 2]>);

impl SlotSums {
    pub fn new(slots: usize) -> Self {
        Self(vec![[0.0; 2]; slots])
    }

    pub fn add(&mut self, slot: usize, value: f64) {
        self.0[slot] = [self.0[slot][0] + value, self.0[slot][1] + 1.0];
    }

    fn mean(&self, slot: usize) -> Option<f64> {
        let [sum, count] = self.0[slot];
        (count > 0.0).then(|| sum / count)
    }

    fn means(&self) -> Vec<f64> {
        bridged((0..self.0.len()).map(|slot| self.mean(slot)).collect())
    }
}

/// A cycle's `values`, with a straight line through each stretch that has none.
pub fn bridged(values: Vec<Option<f64>>) -> Vec<f64> {
    let slots = values.len();
    let known = values.iter().enumerate().filter_map(|(slot, value)| Some((slot, (*value)?)));
    let mut filled = vec![0.0; slots];
    for ((from, start), (to, end)) in known.collect_vec().into_iter().circular_tuple_windows() {
        let length = (to + slots - from - 1) % slots + 1;
        for along in 0..length {
            filled[(from + along) % slots] = start + (end - start) * along as f64 / length as f64;
        }
    }
    filled
}

/// Of two values, the one that is nearer 0, or 0 if it lies between them.
fn agreed(a: f64, b: f64) -> f64 {
    0_f64.clamp(a.min(b), a.max(b))
}

pub struct SeasonProfile {
    /// For each slot. Their mean is 0.
    pub values: Vec<f64>,
    /// About how many numbers were fitted.
    pub degrees: f64,
    forward: Arc<dyn Fft<f64>>,
    inverse: Arc<dyn Fft<f64>>,
}

impl SeasonProfile {
    pub fn flat(slots: usize) -> Self {
        let mut planner = FftPlanner::new();
        let (forward, inverse) = (planner.plan_fft_forward(slots), planner.plan_fft_inverse(slots));
        Self { values: vec![0.0; slots], degrees: 0.0, forward, inverse }
    }

    /// Fits the sums of the odd and the even cycles, with so many `harmonics` or as many as recur.
    pub fn fit(&mut self, halves: &[SlotSums; 2], harmonics: Option<usize>) {
        let slots = self.values.len();
        let pooled = izip!(&halves[0].0, &halves[1].0).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]);
        let means = SlotSums(pooled.collect()).means();
        let mut spectrum = self.spectrum(means.iter().copied());
        let differences = izip!(halves[0].means(), halves[1].means()).map(|(a, b)| (a - b) / 2.0);
        let noise = self.spectrum(differences);
        let gains = match harmonics {
            Some(count) => (1..=slots / 2).map(|harmonic| f64::from(harmonic <= count)).collect(),
            None => wiener_gains(&spectrum[1..=slots / 2], &noise[1..=slots / 2]),
        };
        self.degrees = 0.0;
        for (index, coefficient) in spectrum.iter_mut().enumerate() {
            let gain = index.min(slots - index).checked_sub(1).map_or(0.0, |place| gains[place]);
            *coefficient *= gain / slots as f64;
            self.degrees += gain;
        }
        self.inverse.process(&mut spectrum);
        self.values = spectrum.iter().map(|value| value.re).collect();
        if harmonics.is_none() {
            let deviation =
                noise[1..].iter().map(Complex64::norm_sqr).sum::<f64>().sqrt() / slots as f64;
            self.restore_peaks(halves, &means, deviation);
        }
    }

    /// A narrow peak is spread too thinly over the harmonics to be kept. So a slot gets its whole mean
    /// if both `halves` leave the shape there by more than the `deviation` of any slot's mean allows.
    fn restore_peaks(&mut self, halves: &[SlotSums; 2], means: &[f64], deviation: f64) {
        let slots = self.values.len() as f64;
        let (center, bound) =
            (means.iter().sum::<f64>() / slots, deviation * (2.0 * slots.ln()).sqrt());
        for (slot, value, mean) in izip!(0.., &mut self.values, means) {
            if let (Some(a), Some(b)) = (halves[0].mean(slot), halves[1].mean(slot))
                && agreed(a - center - *value, b - center - *value).abs() > bound
            {
                *value = mean - center;
                self.degrees += 1.0;
            }
        }
    }

    fn spectrum(&self, values: impl Iterator<Item = f64>) -> Vec<Complex64> {
        let mut spectrum = values.map(Complex64::from).collect_vec();
        self.forward.process(&mut spectrum);
        spectrum
    }
}

/// The share of each harmonic of a `spectrum` that is not `noise`.
fn wiener_gains(spectrum: &[Complex64], noise: &[Complex64]) -> Vec<f64> {
    let around = |spectrum: &[Complex64], place: usize, reach: usize| {
        let near = &spectrum[place.saturating_sub(reach)..spectrum.len().min(place + reach + 1)];
        near.iter().map(Complex64::norm_sqr).sum::<f64>() / near.len() as f64
    };
    let each = (0..spectrum.len()).map(|place| {
        let noise = around(noise, place, 2 * NEIGHBOURS);
        let alone = 1.0 - ALONE * noise / spectrum[place].norm_sqr();
        let together = 1.0 - TOGETHER * noise / around(spectrum, place, NEIGHBOURS);
        alone.max(together).max(0.0)
    });
    each.collect()
}
