//! The Kalman filter and the disturbance smoother of a linear model, one channel at a time
//! (Durbin and Koopman 2012, sections 4.5 and 6.4).

use std::ops::{Add, Div, Mul, Sub};

use faer::{MatRef, Side};
use itertools::{Itertools, iproduct, izip};

use super::Context;
use crate::error::{Error, Reason, Result};

/// A covariance may be asymmetric or indefinite by this fraction of its entries, as one typed to seven digits is.
pub(crate) const TYPED_ROUNDING: f64 = 1e-6;

/// A linear state-space model, apart from its observations' noise. Matrices are row-major.
#[derive(Clone, Debug)]
pub struct StateSpace {
    /// k by k: the next state is this times the last, plus noise.
    pub transition: Vec<f64>,
    /// m by k: the channels are this times the state, plus noise.
    pub observation: Vec<f64>,
    /// k by k: the covariance of the state's noise. It may be singular.
    pub process_covariance: Vec<f64>,
    /// The mean of the first state.
    pub initial_mean: Vec<f64>,
    /// k by k: its covariance.
    pub initial_covariance: Vec<f64>,
}

/// A float, or a float with a derivative.
pub(crate) trait Scalar:
    Copy + From<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
}

impl<N> Scalar for N where
    N: Copy + From<f64> + Add<Output = N> + Sub<Output = N> + Mul<Output = N> + Div<Output = N>
{
}

/// What the filter and the smoother know of one channel at one step.
#[derive(Clone, Copy)]
pub(crate) struct ChannelStep<N> {
    /// Its prediction from the cells before it, and the variance of that prediction.
    pub predicted: N,
    pub uncertainty: N,
    /// The innovation and its variance, if it was observed.
    pub innovation: Option<(N, N)>,
    /// Its distance from what all other cells predict is `error / precision`, with variance `1 / precision`.
    pub error: N,
    pub precision: N,
}

pub(crate) struct SmoothedStates<N> {
    pub cells: Vec<ChannelStep<N>>,
    /// The state at each step, if they were asked for.
    pub states: Vec<N>,
    /// With them: the sum of the state's squared standardised disturbances.
    pub roughness: N,
}

impl StateSpace {
    /// The most states, and the most channels. A step takes time in the cube of the states.
    pub const MAX_SIZE: usize = 64;

    pub(crate) fn states(&self) -> usize {
        self.initial_mean.len()
    }

    pub(crate) fn channels(&self) -> usize {
        self.observation.len() / self.states()
    }

    /// The time of one step of the filter and the smoother.
    pub(crate) fn nanoseconds(&self) -> f64 {
        let (states, channels) = (self.states() as f64, self.channels() as f64);
        100.0 + 6.0 * states.powi(3) + channels * (60.0 + 6.0 * states * states)
    }

    /// Refuses sizes that do not agree, and covariances that are none.
    pub(crate) fn checked(self) -> Result<Self> {
        let invalid =
            |name: &str, problem: String| Err(Error::new(Reason::InvalidParameter, name, problem));
        let (states, most) = (self.states(), Self::MAX_SIZE);
        if !(1..=most).contains(&states) {
            return invalid(
                "initial_mean",
                format!("has {states} entries; it must have one for each state, from 1 to {most}"),
            );
        } else if !self.observation.len().is_multiple_of(states)
            || !(1..=most).contains(&self.channels())
        {
            return invalid(
                "observation",
                format!(
                    "has {} entries; it must have {states} for each of 1 to {most} channels",
                    self.observation.len()
                ),
            );
        }
        for (name, list, length) in [
            ("transition", &self.transition, states * states),
            ("observation", &self.observation, self.observation.len()),
            ("process_covariance", &self.process_covariance, states * states),
            ("initial_mean", &self.initial_mean, states),
            ("initial_covariance", &self.initial_covariance, states * states),
        ] {
            if list.len() != length {
                return invalid(
                    name,
                    format!(
                        "has {} entries; it must have {length}, for {states} states",
                        list.len()
                    ),
                );
            } else if let Some(place) = list.iter().position(|entry| !entry.is_finite()) {
                return Err(Error::parameter(name, list[place], "finite").at([place]));
            } else if name.ends_with("covariance") && !is_covariance(list, states) {
                return invalid(
                    name,
                    "is no covariance; it must be symmetric, with no negative eigenvalue".into(),
                );
            }
        }
        Ok(self)
    }

    /// `observe` gives a cell's value and the variance of its noise, or nothing in a gap.
    pub(crate) fn smooth<N: Scalar>(
        &self,
        steps: usize,
        observe: impl Fn(usize) -> Option<(N, N)>,
        with_states: bool,
        context: &Context,
    ) -> Result<SmoothedStates<N>> {
        let (size, zero) = (self.states(), N::from(0.0));
        let lifted = |list: &[f64]| list.iter().map(|&entry| N::from(entry)).collect_vec();
        let [transition, loadings, noise, initial, mut mean] = [
            &self.transition,
            &self.observation,
            &self.process_covariance,
            &self.initial_covariance,
            &self.initial_mean,
        ]
        .map(|list| lifted(list));
        let (mut covariance, mut scratch) = (initial.clone(), initial.clone());
        let mut cells = Vec::with_capacity(steps * self.channels());
        let mut gains = vec![zero; cells.capacity() * size];
        let kept = if with_states { steps } else { 0 };
        let (mut states, mut covariances) =
            (Vec::with_capacity(kept * size), Vec::with_capacity(kept * size * size));
        for _ in 0..steps {
            context.proceed()?;
            if with_states {
                states.extend(&mean);
                covariances.extend(&covariance);
            }
            for loading in loadings.chunks_exact(size) {
                let gain = &mut gains[cells.len() * size..][..size];
                multiply(&covariance, loading, gain);
                let (predicted, uncertainty) = (dot(loading, &mean), dot(loading, gain));
                let innovation = observe(cells.len())
                    .map(|(value, noise)| (value - predicted, uncertainty + noise));
                if let Some((innovation, variance)) = innovation {
                    gain.iter_mut().for_each(|entry| *entry = *entry / variance);
                    izip!(&mut mean, &*gain)
                        .for_each(|(mean, &gain)| *mean = *mean + gain * innovation);
                    for (entry, (&row, &column)) in
                        izip!(&mut covariance, iproduct!(&*gain, &*gain))
                    {
                        *entry = *entry - row * column * variance;
                    }
                }
                cells.push(ChannelStep {
                    predicted,
                    uncertainty,
                    innovation,
                    error: zero,
                    precision: zero,
                });
            }
            transform(&transition, &mut mean, &mut covariance, &mut scratch);
            izip!(&mut covariance, &noise).for_each(|(entry, &noise)| *entry = *entry + noise);
        }

        let transposed = iproduct!(0..size, 0..size)
            .map(|(row, column)| transition[column * size + row])
            .collect_vec();
        // The slope of the later cells' log likelihood by the state, and minus its hessian.
        let (mut slope, mut information) = (vec![zero; size], vec![zero; size * size]);
        let (mut product, mut roughness) = (vec![zero; size], zero);
        for step in (0..steps).rev() {
            context.proceed()?;
            transform(&transposed, &mut slope, &mut information, &mut scratch);
            for (channel, loading) in loadings.chunks_exact(size).enumerate().rev() {
                let place = step * self.channels() + channel;
                let (cell, gain) = (&mut cells[place], &gains[place * size..][..size]);
                let Some((innovation, variance)) = cell.innovation else { continue };
                multiply(&information, gain, &mut product);
                cell.error = innovation / variance - dot(gain, &slope);
                cell.precision = N::from(1.0) / variance + dot(gain, &product);
                izip!(&mut slope, loading)
                    .for_each(|(slope, &loading)| *slope = *slope + loading * cell.error);
                for (entry, (i, j)) in izip!(&mut information, iproduct!(0..size, 0..size)) {
                    let cross = loading[i] * product[j] + loading[j] * product[i];
                    *entry = *entry - cross + loading[i] * loading[j] * cell.precision;
                }
            }
            if with_states {
                multiply(&covariances[step * size * size..], &slope, &mut product);
                izip!(&mut states[step * size..], &product)
                    .for_each(|(state, &by): (&mut N, _)| *state = *state + by);
                multiply(if step == 0 { &initial } else { &noise }, &slope, &mut product);
                roughness = roughness + dot(&slope, &product);
            }
        }
        Ok(SmoothedStates { cells, states, roughness })
    }
}

fn is_covariance(entries: &[f64], size: usize) -> bool {
    let matrix = MatRef::from_row_major_slice(entries, size, size);
    // As correlations, so that states in small units are judged as strictly as the others.
    let deviation = |j: usize| matrix[(j, j)].sqrt().max(f64::MIN_POSITIVE.sqrt());
    let scaled =
        faer::Mat::from_fn(size, size, |i, j| matrix[(i, j)] / deviation(i) / deviation(j));
    let is_sound = |(i, j)| {
        (scaled[(i, j)] - scaled[(j, i)]).abs() <= TYPED_ROUNDING
            && scaled[(i, j)].abs() < 2.0
            && matrix[(i, i)] >= 0.0
    };
    iproduct!(0..size, 0..size).all(is_sound)
        && scaled
            .self_adjoint_eigenvalues(Side::Lower)
            .is_ok_and(|values| values[0] >= -TYPED_ROUNDING * size as f64)
}

fn dot<N: Scalar>(left: &[N], right: &[N]) -> N {
    izip!(left, right).fold(N::from(0.0), |sum, (&a, &b)| sum + a * b)
}

/// `out = matrix vector`.
fn multiply<N: Scalar>(matrix: &[N], vector: &[N], out: &mut [N]) {
    izip!(out, matrix.chunks_exact(vector.len())).for_each(|(out, row)| *out = dot(row, vector));
}

/// Replaces a `vector` v by A v, and a `symmetric` S by A S A'.
fn transform<N: Scalar>(by: &[N], vector: &mut [N], symmetric: &mut [N], scratch: &mut [N]) {
    let size = vector.len();
    multiply(by, vector, &mut scratch[..size]);
    vector.copy_from_slice(&scratch[..size]);
    izip!(scratch.chunks_exact_mut(size), by.chunks_exact(size))
        .for_each(|(out, row)| multiply(symmetric, row, out));
    for (i, row) in scratch.chunks_exact(size).enumerate() {
        for j in 0..=i {
            symmetric[i * size + j] = dot(row, &by[j * size..]);
            symmetric[j * size + i] = symmetric[i * size + j];
        }
    }
}
