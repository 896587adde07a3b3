//! Where a peak starts that is too narrow for a grid.
//!
//! Windows of every length slide along the rows, and the one whose sum stands out most from the noise
//! wins: the multiscale scan of Arias-Castro, Donoho and Huo (2005).

use std::iter::successors;

use itertools::{Itertools, izip};

use crate::expression::NamedCurve;
use crate::fit::robust::NORMAL_MAD;
use crate::numeric::median;

/// A row counts for at most this many standard deviations, so that one wild value is not a peak.
const CLIP: f64 = 4.0;
/// A peak has three parameters of its own, so it takes this many rows.
const SHORTEST: usize = 3;
/// The grid finds a peak that covers more than one part in this many of the rows.
const PARTS: usize = 8;
/// A window moves by one part in this many of its length, which loses little of its sum.
const OVERLAP: usize = 4;

/// Rows in order of x, with the level and the noise that most of them have.
pub struct Scan<'a> {
    x: &'a [f64],
    y: &'a [f64],
    baseline: f64,
    noise: f64,
}

impl<'a> Scan<'a> {
    pub fn new(x: &'a [f64], y: &'a [f64]) -> Self {
        let mut values = y.to_vec();
        let baseline = median(&mut values);
        values.iter_mut().for_each(|value| *value = (*value - baseline).abs());
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        // Where most rows tie, as counts of 0 do, their MAD is 0.
        let noise = Some(median(&mut values) / NORMAL_MAD).filter(|&mad| mad > 0.0).unwrap_or(mean);
        Self { x, y, baseline, noise }
    }

    /// The parameters of the peak or dip that stands out most, of those within `centers`.
    pub fn peak(&self, centers: [f64; 2]) -> Option<[f64; 4]> {
        let (first, length, sign) = self.window(centers)?;
        let last = self.y.len() - 1;
        // Medians of three, so that a wild value inside the window does not move the peak.
        let rises = (first..first + length).map(|row| {
            let mut near = [row.saturating_sub(1), row, last.min(row + 1)].map(|row| self.y[row]);
            (sign * (median(&mut near) - self.baseline)).max(0.0)
        });
        let (rises, x) = (rises.collect_vec(), &self.x[first..first + length]);
        let total: f64 = rises.iter().sum();
        let mean = |of: &dyn Fn(f64) -> f64| -> f64 {
            izip!(x, &rises).map(|(&x, rise)| of(x) * (rise / total)).sum()
        };
        let center = x[0] + mean(&|at| at - x[0]);
        let spacing = (self.x[last] - self.x[0]) / last as f64;
        let width = spacing * mean(&|at| ((at - center) / spacing).powi(2)).sqrt().max(0.5);
        let height = sign * rises.iter().copied().fold(0.0, f64::max);
        Some([self.baseline, height, center, width])
            .filter(|start| start.iter().all(|value| value.is_finite()))
    }

    /// Cauchy's loss of a peak over all the rows. It grows so slowly that a few wild values never
    /// outweigh many rows that fit.
    pub fn misfit(&self, peak: &[f64]) -> f64 {
        let residuals = izip!(self.x, self.y).map(|(&x, y)| NamedCurve::Peak.at(peak, x).0 - y);
        residuals.map(|residual| (residual / self.noise).powi(2).min(f64::MAX).ln_1p()).sum()
    }

    /// The first row, the length and the sign of the window that stands out most.
    fn window(&self, [low, high]: [f64; 2]) -> Option<(usize, usize, f64)> {
        let mut sums = vec![0.0; self.y.len() + 1];
        for (row, y) in self.y.iter().enumerate() {
            sums[row + 1] = sums[row] + ((y - self.baseline) / self.noise).clamp(-CLIP, CLIP);
        }
        let lengths = successors(Some(SHORTEST), |length| Some(length + length / 2));
        let (mut most, mut best) = (0.0, None);
        for length in lengths.take_while(|length| length * PARTS <= self.y.len()) {
            let unit = (length as f64).sqrt().recip();
            for first in (0..=self.y.len() - length).step_by((length / OVERLAP).max(1)) {
                let score = (sums[first + length] - sums[first]) * unit;
                if score.abs() > most && self.x[first] <= high && self.x[first + length - 1] >= low
                {
                    (most, best) = (score.abs(), Some((first, length, score.signum())));
                }
            }
        }
        best
    }
}
