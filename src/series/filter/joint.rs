//! The joint normal distribution of some channels and the states, held as a square root.
//!
//! Conditioning and triangularising are both steps of the modified Gram-Schmidt method (Thornton 1976).
//! No covariance is ever subtracted from another, so none can lose its definiteness.

use faer::Mat;
use itertools::izip;

use super::density::Density;
use super::model::GaussianState;
use crate::numeric::{F64s, Isa, Real, dispatch};

/// Columns are padded to a multiple of the widest single vector.
const LANES: usize = 8;
/// A deviation below this fraction of the numbers that it was computed from is rounding, and stands for 0.
const NULL_DEVIATION: f64 = 4.0 * f64::EPSILON;

/// The channels come first, and then the states.
pub struct Joint {
    pub mean: Vec<f64>,
    /// A column for each variable. The product of two columns is their covariance.
    pub deviations: Mat<f64>,
    /// Whether the deviations are differences from the mean, and so carry its rounding.
    is_differenced: bool,
    isa: Isa,
    /// The variance of each that cannot be told from 0.
    floors: Vec<f64>,
    /// Below the diagonal, each variable's covariance with the later ones, given the earlier ones.
    covariances: Mat<f64>,
    pivot: Vec<f64>,
    /// `None` in a gap.
    pub innovations: Vec<Option<Innovation>>,
}

/// A channel's observation minus its prediction from earlier steps and earlier channels.
#[derive(Clone, Copy)]
pub struct Innovation {
    error: f64,
    variance: f64,
    /// Under Huber's update, the variance is divided by this.
    weight: f64,
    pub score: f64,
}

/// The derivatives of the objective by a mean and, symmetrically, by a covariance.
pub struct Adjoint {
    pub mean: Vec<f64>,
    pub covariance: Mat<f64>,
}

impl Adjoint {
    pub fn zeros(size: usize) -> Self {
        Self { mean: vec![0.0; size], covariance: Mat::zeros(size, size) }
    }
}

impl Joint {
    pub fn new(
        channels: usize,
        states: usize,
        height: usize,
        is_differenced: bool,
        isa: Isa,
    ) -> Self {
        let (size, height) = (channels + states, height.next_multiple_of(LANES));
        Self {
            mean: vec![0.0; size],
            deviations: Mat::zeros(height, size),
            is_differenced,
            isa,
            floors: vec![0.0; size],
            covariances: Mat::zeros(size, size),
            pivot: vec![0.0; height],
            innovations: vec![None; channels],
        }
    }

    /// Writes the states' distribution given the `observations`, and returns their loss.
    pub fn condition(
        &mut self,
        observations: &[f64],
        density: Density,
        out: &mut GaussianState,
    ) -> Result<f64, Fault> {
        dispatch!(self.isa, simd => self.condition_by::<F64s<_>>(simd, observations, density, out))
    }

    #[inline(always)]
    fn condition_by<R: Real<Scalar = f64>>(
        &mut self,
        simd: R::Simd,
        observations: &[f64],
        density: Density,
        out: &mut GaussianState,
    ) -> Result<f64, Fault> {
        let (size, channels, mut loss) = (self.mean.len(), observations.len(), 0.0);
        for j in 0..size {
            let level = if self.is_differenced { NULL_DEVIATION * self.mean[j] } else { 0.0 };
            let floor = NULL_DEVIATION.powi(2) * self.variance::<R>(simd, j) + level * level;
            if !floor.is_finite() {
                return Err(Fault::Overflow);
            }
            self.floors[j] = floor.max(f64::MIN_POSITIVE);
        }
        for (j, &observation) in observations.iter().enumerate() {
            self.innovations[j] = None;
            if observation.is_nan() {
                continue;
            }
            let (error, variance) = (observation - self.mean[j], self.variance::<R>(simd, j));
            if variance <= self.floors[j] {
                return Err(Fault::NoVariance(j));
            }
            let score = error / variance.sqrt();
            let (own, weight) = density.loss_and_weight(score);
            loss += own + variance.ln() / 2.0 + density.log_normaliser;
            // Removing this share of a direction removes the share `weight` of its variance.
            let share = if weight == 1.0 { 1.0 } else { 1.0 - (1.0 - weight).sqrt() };
            self.sweep::<R>(simd, j, share / variance);
            let pull = weight * error / variance;
            for (mean, covariance) in
                izip!(&mut self.mean[j + 1..], &self.covariances.col_as_slice(j)[j + 1..])
            {
                *mean += pull * covariance;
            }
            self.innovations[j] = Some(Innovation { error, variance, weight, score });
        }
        for (state, j) in (channels..size).enumerate() {
            out.mean[state] = self.mean[j];
            let (variance, column) =
                (self.variance::<R>(simd, j), &mut out.root.col_as_slice_mut(state)[state..]);
            if variance <= self.floors[j] {
                column.fill(0.0);
                continue;
            }
            let (deviation, precision) = (variance.sqrt(), variance.recip());
            self.sweep::<R>(simd, j, precision);
            column[0] = deviation;
            for (entry, covariance) in
                izip!(&mut column[1..], &self.covariances.col_as_slice(j)[j + 1..])
            {
                *entry = covariance * (precision * deviation);
            }
        }
        Ok(loss)
    }

    #[inline(always)]
    fn variance<R: Real<Scalar = f64>>(&self, simd: R::Simd, variable: usize) -> f64 {
        let column = self.deviations.col_as_slice(variable);
        product::<R>(simd, column, column)
    }

    /// Takes from each later column its covariance with this `variable`, times `factor`, times the variable's column.
    #[inline(always)]
    fn sweep<R: Real<Scalar = f64>>(&mut self, simd: R::Simd, variable: usize, factor: f64) {
        let column = self.deviations.col_as_slice(variable);
        for (out, cells) in self.pivot.chunks_exact_mut(R::LANES).zip(column.chunks_exact(R::LANES))
        {
            R::load(simd, cells).store(out);
        }
        let covariances = self.covariances.col_as_slice_mut(variable);
        for (later, covariance) in covariances.iter_mut().enumerate().skip(variable + 1) {
            let column = self.deviations.col_as_slice_mut(later);
            *covariance = product::<R>(simd, &self.pivot, column);
            let times = R::new(simd, -*covariance * factor);
            for (out, cells) in
                column.chunks_exact_mut(R::LANES).zip(self.pivot.chunks_exact(R::LANES))
            {
                R::load(simd, cells).mul_add(times, R::load(simd, out)).store(out);
            }
        }
    }

    /// From the derivatives by the `states` after the last conditioning, writes those by the joint
    /// distribution before it. The objective also has that step's loss, times `of_loss`.
    pub fn pull_back(&self, states: &Adjoint, of_loss: f64, out: &mut Adjoint) {
        let (size, channels) = (self.mean.len(), self.innovations.len());
        out.mean[..channels].fill(0.0);
        out.mean[channels..].copy_from_slice(&states.mean);
        out.covariance.fill(0.0);
        for state in 0..size - channels {
            out.covariance.col_as_slice_mut(channels + state)[channels..]
                .copy_from_slice(states.covariance.col_as_slice(state));
        }
        for (j, innovation) in self.innovations.iter().enumerate().rev() {
            let Some(Innovation { error, variance, weight, .. }) = *innovation else { continue };
            // The mean gained `pull` times the covariances, and the covariance lost `shrink` times their square.
            let (pull, shrink) = (weight * error / variance, weight / variance);
            let (covariances, mut of_pull, mut of_shrink) =
                (&self.covariances.col_as_slice(j)[j + 1..], 0.0, 0.0);
            for (i, covariance) in (j + 1..).zip(covariances) {
                let through: f64 = izip!(&out.covariance.col_as_slice(i)[j + 1..], covariances)
                    .map(|(a, b)| a * b)
                    .sum();
                of_pull += covariance * out.mean[i];
                of_shrink -= covariance * through;
                let half = pull * out.mean[i] / 2.0 - shrink * through;
                (out.covariance[(i, j)], out.covariance[(j, i)]) = (half, half);
            }
            // Beyond delta, the pull no longer follows the error, and both fall with the variance's root.
            let (of_error, power) = if weight < 1.0 {
                (-of_shrink * shrink / error, 0.5)
            } else {
                (of_pull / variance, 1.0)
            };
            out.mean[j] = -(of_error + of_loss * pull);
            out.covariance[(j, j)] = (of_loss * (1.0 - pull * error) / 2.0
                - power * (of_pull * pull + of_shrink * shrink))
                / variance;
        }
    }
}

pub enum Fault {
    Overflow,
    /// This channel's observation is known beforehand.
    NoVariance(usize),
}

#[inline(always)]
fn product<R: Real<Scalar = f64>>(simd: R::Simd, left: &[f64], right: &[f64]) -> f64 {
    let mut sums = R::new(simd, 0.0);
    for (left, right) in left.chunks_exact(R::LANES).zip(right.chunks_exact(R::LANES)) {
        sums = R::load(simd, left).mul_add(R::load(simd, right), sums);
    }
    sums.sum_lanes()
}
