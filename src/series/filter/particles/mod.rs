//! The bootstrap particle filter (Gordon, Salmond and Smith 1993).

mod backward;

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, Par};
use itertools::{Itertools, izip};
use rand::RngExt;

use super::evaluator::{Evaluator, Extras, TimeStep};
use super::model::SystemModel;
use super::noise::NoiseCovariance;
use super::points::Stream;
use super::track::{Differentiated, Filter, FilterPass, Track};
use super::transform::multiply;
use crate::error::Result;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::slices::{map_in_place, total};
use crate::numeric::{Elementary, F64s, Isa, dispatch};

/// The particles are resampled when their effective number falls below this share of them.
const RESAMPLING_SHARE: f64 = 0.5;
/// With fewer effective particles, a mean's error is over half its deviation, and the likelihood is biased.
pub const FEWEST_EFFECTIVE: f64 = 4.0;

/// Its matrices have a row for each particle.
pub struct ParticleFilter<'a> {
    model: &'a SystemModel,
    isa: Isa,
    transition: Evaluator<'a>,
    observation: Evaluator<'a>,
    process_noise: NoiseCovariance<'a>,
    observation_noise: NoiseCovariance<'a>,
    disturbances: Stream,
    resampling: Stream,
    /// The standard normal draws of the step.
    draws: Mat<f64>,
    /// The particles of the last step, as they were resampled.
    parents: Mat<f64>,
    /// Each particle's predictions of the channels, and then its standardised residuals.
    residuals: Mat<f64>,
    /// The observation noise's root, with a pivot of 1 in a gap.
    whitener: Mat<f64>,
}

/// What the backward pass needs of a step.
struct Generation {
    particles: Mat<f64>,
    /// The place of each one's parent. Empty if none were resampled.
    ancestors: Vec<u32>,
    /// They add up to 1. Empty if the objective does not need them.
    weights: Vec<f64>,
}

impl<'a> ParticleFilter<'a> {
    pub fn new(model: &'a SystemModel, count: usize, seed: u64, pullback: bool, isa: Isa) -> Self {
        let (states, channels) = (model.names.states, model.channels());
        let extras = Extras { pullback, ..Extras::default() };
        Self {
            model,
            isa,
            transition: Evaluator::new(model, &model.transition, extras, count, isa),
            observation: Evaluator::new(model, &model.observation, extras, count, isa),
            process_noise: NoiseCovariance::new(
                model,
                &model.process_covariance,
                states,
                pullback,
                isa,
            ),
            observation_noise: NoiseCovariance::new(
                model,
                &model.observation_covariance,
                channels,
                pullback,
                isa,
            ),
            disturbances: Stream::new(seed, 0),
            resampling: Stream::new(seed, 1),
            draws: Mat::zeros(count, states),
            parents: Mat::zeros(count, states),
            residuals: Mat::zeros(count, channels),
            whitener: Mat::zeros(channels, channels),
        }
    }

    /// Readies the step's `draws`, its `parents` among the `last` particles, and the process noise.
    fn prepare_move(
        &mut self,
        step: TimeStep<'_>,
        last: &Mat<f64>,
        ancestors: &[u32],
    ) -> Result<()> {
        self.disturbances.fill_normal(step.index, last.nrows(), &mut self.draws);
        for state in 0..last.ncols() {
            let (parents, last) = (self.parents.col_as_slice_mut(state), last.col_as_slice(state));
            match ancestors {
                [] => parents.copy_from_slice(last),
                _ => izip!(parents, ancestors)
                    .for_each(|(parent, &place)| *parent = last[place as usize]),
            }
        }
        self.process_noise.find_root(step, &[])
    }

    /// Writes each particle's predictions to `residuals`, and returns the step's observations.
    fn predict<'p>(
        &mut self,
        pass: &FilterPass<'p>,
        step: TimeStep<'_>,
        particles: &Mat<f64>,
    ) -> Result<&'p [f64]> {
        let channels = self.model.channels();
        let observations = &pass.series[step.index * channels..][..channels];
        self.observation_noise.find_root(step, observations)?;
        self.observation.evaluate(
            step,
            particles,
            |place| self.observation_noise.is_present[place],
            &mut self.residuals,
        )?;
        Ok(observations)
    }

    /// Turns the predictions into standardised residuals.
    fn standardise(&mut self, step: TimeStep<'_>, observations: &[f64]) -> Result<()> {
        self.whitener.copy_from(&self.observation_noise.root);
        for (channel, &observation) in observations.iter().enumerate() {
            if observation.is_nan() {
                self.whitener[(channel, channel)] = 1.0;
            } else if self.whitener[(channel, channel)] == 0.0 {
                return Err(self.observation_noise.refuse(step, "is singular, so no particle can match the observation; raise it, or use another method"));
            } else {
                self.residuals
                    .col_as_slice_mut(channel)
                    .iter_mut()
                    .for_each(|cell| *cell = observation - *cell);
            }
        }
        solve_lower_triangular_in_place(
            self.whitener.as_ref(),
            self.residuals.as_mut().transpose_mut(),
            Par::Seq,
        );
        Ok(())
    }

    /// Multiplies the `weights` and their logarithms by the observations' density, and returns the step's loss.
    fn weigh(&self, pass: &FilterPass<'_>, log_weights: &mut [f64], weights: &mut Vec<f64>) -> f64 {
        let mut loss = 0.0;
        for channel in self.observation_noise.is_present.iter().positions(|&is_present| is_present)
        {
            loss += self.whitener[(channel, channel)].ln() + pass.density.log_normaliser;
            for (log_weight, &residual) in
                izip!(&mut *log_weights, self.residuals.col_as_slice(channel))
            {
                *log_weight -= pass.density.loss_and_weight(residual).0;
            }
        }
        let largest = log_weights.iter().fold(f64::NEG_INFINITY, |most, own| own.max(most));
        izip!(&mut *weights, &*log_weights).for_each(|(weight, log)| *weight = log - largest);
        dispatch!(self.isa, simd => map_in_place(simd, weights, #[inline(always)] |log: F64s<_>| log.exp_negative()));
        let (sum, log_sum) = (total(weights), largest + total(weights).ln());
        weights.iter_mut().for_each(|weight| *weight /= sum);
        log_weights.iter_mut().for_each(|log| *log -= log_sum);
        loss - log_sum
    }

    /// Each observation's distance from the mean of its predictions, which `residuals` must hold.
    fn scores<'s>(
        &'s self,
        observations: &'s [f64],
        weights: &'s [f64],
    ) -> impl Iterator<Item = f64> + 's {
        observations.iter().enumerate().map(move |(channel, observation)| {
            let predictions = self.residuals.col_as_slice(channel);
            let mean = dot(weights, predictions);
            let noise = self.observation_noise.root.row(channel).squared_norm_l2();
            let variance =
                noise + weighted_product(weights, (predictions, mean), (predictions, mean));
            if observation.is_nan() { 0.0 } else { (observation - mean) / variance.sqrt() }
        })
    }
}

impl Filter for ParticleFilter<'_> {
    fn run(&mut self, pass: &FilterPass<'_>) -> Result<Track> {
        self.process_noise.forget();
        self.observation_noise.forget();
        let (count, size) = self.draws.shape();
        let (steps, even) = (pass.series.len() / self.model.channels(), (count as f64).recip());
        let (mut track, mut history) = (Track::new(self.model, pass), Vec::new());
        let (mut weights, mut log_weights) = (vec![even; count], vec![even.ln(); count]);
        let (mut particles, mut shocks) = (Mat::zeros(count, size), Mat::zeros(count, size));
        let mut effective = count as f64;
        for index in 0..steps {
            let (step, mut ancestors) = (pass.step(index)?, Vec::new());
            if effective < RESAMPLING_SHARE * count as f64 {
                ancestors = resample(&weights, self.resampling.at(index).random());
                weights.fill(even);
                log_weights.fill(even.ln());
            }
            if index == 0 {
                self.disturbances.fill_normal(index, count, &mut self.draws);
                self.model.initial.place(&self.draws, &mut particles);
            } else {
                self.prepare_move(step, &particles, &ancestors)?;
                self.transition.evaluate(step, &self.parents, |_| true, &mut particles)?;
                multiply(
                    shocks.as_mut(),
                    1.0,
                    self.draws.as_ref(),
                    self.process_noise.root.transpose(),
                );
                (0..size).for_each(|j| {
                    add_scaled(particles.col_as_slice_mut(j), 1.0, shocks.col_as_slice(j))
                });
            }
            let observations = self.predict(pass, step, &particles)?;
            track.scores.extend(self.scores(observations, &weights));
            self.standardise(step, observations)?;
            track.loss += self.weigh(pass, &mut log_weights, &mut weights);
            effective = dot(&weights, &weights).recip();
            if !track.loss.is_finite() {
                return Err(super::diverged(index));
            } else if effective < FEWEST_EFFECTIVE {
                track.starved.push(index);
            }
            let means: Vec<_> =
                (0..size).map(|j| dot(&weights, particles.col_as_slice(j))).collect();
            let centred = |j| (particles.col_as_slice(j), means[j]);
            track.record(&means, |i, j| weighted_product(&weights, centred(i), centred(j)));
            if let Some(objective) = pass.objective {
                let is_needed =
                    index + 1 == steps || matches!(objective, Differentiated::States(_));
                let weights = if is_needed { weights.clone() } else { Vec::new() };
                history.push(Generation { particles: particles.clone(), ancestors, weights });
            }
        }
        if let Some(objective) = pass.objective {
            track.gradient = Some(self.gradient(pass, objective, &track.states, &history)?);
        }
        Ok(track)
    }
}

/// Systematic resampling: the particles at even steps along the summed `weights`, from a uniform `offset`.
fn resample(weights: &[f64], offset: f64) -> Vec<u32> {
    let (count, mut place, mut reached) = (weights.len(), 0, weights[0]);
    let ancestor = |child: usize| {
        while reached * (count as f64) < child as f64 + offset && place + 1 < count {
            place += 1;
            reached += weights[place];
        }
        place as u32
    };
    (0..count).map(ancestor).collect()
}

/// The weighted covariance of two variables, each with its mean.
fn weighted_product(
    weights: &[f64],
    (a, a_mean): (&[f64], f64),
    (b, b_mean): (&[f64], f64),
) -> f64 {
    izip!(weights, a, b).map(|(weight, a, b)| weight * (a - a_mean) * (b - b_mean)).sum()
}
