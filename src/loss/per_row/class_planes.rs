//! The cross-entropy of class indices where each class has a plane, as in `[n, k, height, width]`.
//!
//! A vector holds one class of many samples, so two classes fill it as well as a thousand do.

use itertools::izip;

use super::cross_entropy::LogLoss;
use crate::numeric::{Elementary, Float, Mask, Real, WIDEST};

/// The samples of one chunk, each list padded to whole vectors.
pub struct Planes<T> {
    /// A plane for each class. The logits give way to the gradient.
    pub scores: Vec<T>,
    classes: Vec<T>,
    /// What each sample's gradient is multiplied by; 0 if it is dropped.
    factors: Vec<T>,
    /// The weights of the log-probabilities of its own class, and of all the others together.
    own_masses: Vec<T>,
    other_masses: Vec<T>,
    /// Unweighted.
    pub values: Vec<T>,
}

impl<T: Float> Planes<T> {
    /// For `count` samples, of which those in `kept` have a place, a class and a factor.
    pub fn new(
        loss: &LogLoss<'_>,
        count: usize,
        width: usize,
        kept: impl Iterator<Item = (usize, usize, f64)>,
    ) -> Self {
        let length = count.next_multiple_of(WIDEST);
        let [mut classes, mut factors, mut own_masses, mut other_masses, values] =
            [(); 5].map(|()| bytemuck::zeroed_vec(length));
        let spread = loss.smoothing / width as f64;
        let all: f64 = (0..width).map(|class| loss.weight_of(class)).sum();
        for (place, class, factor) in kept {
            let weight = loss.weight_of(class);
            classes[place] = T::from_f64(class as u32 as f64);
            factors[place] = T::from_f64(factor);
            own_masses[place] = T::from_f64(weight * (1.0 - loss.smoothing + spread));
            other_masses[place] = T::from_f64(spread * (all - weight));
        }
        let scores = bytemuck::zeroed_vec(length * width);
        Self { scores, classes, factors, own_masses, other_masses, values }
    }

    /// The padded length of a plane.
    pub fn length(&self) -> usize {
        self.classes.len()
    }

    /// Returns whether no logit was NaN or plus infinity.
    #[inline(always)]
    pub fn run<R: Real<Scalar = T>>(
        &mut self,
        simd: R::Simd,
        loss: &LogLoss<'_>,
        with_gradient: bool,
    ) -> bool {
        let (length, zero) = (self.length(), R::new(simd, 0.0));
        let spread = loss.smoothing / (self.scores.len() / length) as f64;
        let mut are_valid = zero.eq(0.0);
        for first in (0..length).step_by(R::LANES) {
            let mut top = R::load(simd, &self.scores[first..]);
            for plane in self.scores.chunks_exact(length) {
                let logit = R::load(simd, &plane[first..]);
                (top, are_valid) = (top.max(logit), are_valid & logit.lt(f64::INFINITY));
            }

            // Exponentials below 1 are summed apart from the 1s, as they are all of a confident loss.
            let (mut below, mut other_gaps) = (KahanSum::new(zero), KahanSum::new(zero));
            let (mut own, mut own_gap, mut ones, mut class) = (zero, zero, zero, zero);
            let classes = R::load(simd, &self.classes[first..]);
            for (index, plane) in self.scores.chunks_exact_mut(length).enumerate() {
                let (gap, is_own) = (top - R::load(simd, &plane[first..]), classes.eq(class));
                let exponential = (-gap).exp_negative();
                exponential.store(&mut plane[first..][..R::LANES]);
                own = R::select(is_own, exponential, own);
                own_gap = R::select(is_own, gap, own_gap);
                let (other, is_top) = (R::select(is_own, 0.0, exponential), gap.eq(0.0));
                below.add(R::select(is_top, 0.0, other));
                ones = ones + R::select(is_top, other, 0.0);
                if spread > 0.0 {
                    other_gaps.add(R::select(is_own, 0.0, gap * (spread * loss.weight_of(index))));
                }
                class = class + 1.0;
            }
            let own_mass = R::load(simd, &self.own_masses[first..]);
            let other_mass = R::load(simd, &self.other_masses[first..]);
            let (others, mass) = (below.sum + ones, own_mass + other_mass);
            let log_sum = (below.sum + ((ones - 1.0) + own)).ln_1p();
            (own_mass * own_gap + other_gaps.sum + mass * log_sum)
                .store(&mut self.values[first..][..R::LANES]);
            if !with_gradient {
                continue;
            }

            let (factor, mut class) = (R::load(simd, &self.factors[first..]), zero);
            let rate = factor / (others + own);
            let (own_slope, rate) = ((other_mass * own - own_mass * others) * rate, mass * rate);
            for (index, plane) in izip!(0.., self.scores.chunks_exact_mut(length)) {
                let slope = R::load(simd, &plane[first..]) * rate
                    - factor * (spread * loss.weight_of(index));
                // Adding 0 turns -0 into 0.
                (R::select(classes.eq(class), own_slope, slope) + 0.0)
                    .store(&mut plane[first..][..R::LANES]);
                class = class + 1.0;
            }
        }
        !(!are_valid).any()
    }
}

/// A sum whose rounding does not grow with the number of its terms.
struct KahanSum<R> {
    sum: R,
    excess: R,
}

impl<R: Real> KahanSum<R> {
    #[inline(always)]
    fn new(zero: R) -> Self {
        Self { sum: zero, excess: zero }
    }

    #[inline(always)]
    fn add(&mut self, term: R) {
        let term = term - self.excess;
        let sum = self.sum + term;
        (self.sum, self.excess) = (sum, (sum - self.sum) - term);
    }
}
