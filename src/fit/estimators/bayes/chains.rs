//! Running NUTS on the whitened density.

use std::cell::Cell;
use std::collections::HashMap;
use std::f64::consts::FRAC_PI_2;

use itertools::{Itertools, izip};
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, KineticEnergyKind,
    LogpError, Settings,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::BayesEstimator;
use super::density::LogPosterior;
use super::mode::Mode;
use crate::error::{Error, Reason, Result};
use crate::fit::solve::Iterations;

/// The steps of a draw that a fit is charged for at the start. It asks for more as it needs them.
pub const USUAL_STEPS: usize = 7;
/// About how many vectors a chain holds: five for each state of its deepest tree, and some for tuning.
pub const VECTORS: f64 = 256.0;
/// Each coordinate starts within so many posterior deviations of the mode, so that chains start apart.
const START_REACH: f64 = 2.0;
/// A start is halved while its log density is more than this below the mode's, for each coordinate.
const START_DROP: f64 = 4.0;
const MOST_HALVINGS: usize = 30;

/// The draws of all chains, one chain after another.
pub struct Draws {
    /// Row-major, in the caller's units.
    pub values: Vec<f64>,
    /// [`LogPosterior::prior_strain`] at each.
    pub strains: Vec<f64>,
    /// The places of those that diverged.
    pub divergences: Vec<usize>,
}

/// The `density` comes with the nanoseconds of one step on it. Each chain has its own stream of random
/// numbers, so the number of threads changes no draw.
pub fn sample(
    estimator: &BayesEstimator,
    (density, step): (&LogPosterior, f64),
    mode: &Mode,
    seed: u64,
    iterations: &mut Iterations,
) -> Result<Draws> {
    let (context, width, count) = (density.problem.context(), density.dimension(), estimator.draws);
    let (mut values, mut strains) =
        (vec![0.0; estimator.all_draws() * width], vec![0.0; estimator.all_draws()]);
    let mut seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
    let streams =
        (0..estimator.chains).map(|_| Xoshiro256PlusPlus::from_rng(&mut seeds)).collect_vec();
    let chains = izip!(0.., streams, values.chunks_mut(count * width), strains.chunks_mut(count));
    let outcomes = context.map(chains, |(index, mut random, values, strains)| {
        let failure = Cell::new(None);
        let failed = |_| failure.take().unwrap_or_else(no_start);
        let target = Whitened { density, mode, point: vec![0.0; width], failure: &failure };
        let (mut point, start) = (vec![0.0; width], start(density, mode, &mut random)?);
        let mut chain =
            settings(estimator).new_chain(0, CpuMath::new(target), &mut random).map_err(failed)?;
        chain.set_position(&start).map_err(failed)?;
        let (mut taken, mut divergences) = (Iterations::inner(u32::MAX, context), Vec::new());
        let allowance = (USUAL_STEPS * (estimator.warmup + count)) as f64;
        let mut steps_left = allowance;
        for turn in 0..estimator.warmup + count {
            taken.take()?;
            let (whitened, progress) = chain.draw().map_err(failed)?;
            steps_left -= progress.num_steps as f64;
            if steps_left < 0.0 {
                context.add_time(allowance * step)?;
                steps_left += allowance;
            }
            let Some(draw) = turn.checked_sub(estimator.warmup) else { continue };
            mode.write_point(&whitened, &mut point);
            density.write_draw(&point, &mut values[draw * width..][..width])?;
            strains[draw] = density.prior_strain(&point);
            divergences.extend(progress.diverging.then_some(index * count + draw));
        }
        Ok((taken, divergences))
    })?;
    outcomes.iter().for_each(|(taken, _)| iterations.absorb(taken));
    Ok(Draws { values, strains, divergences: outcomes.into_iter().flat_map(|own| own.1).collect() })
}

fn settings(estimator: &BayesEstimator) -> DiagNutsSettings {
    let mut settings = DiagNutsSettings {
        num_tune: estimator.warmup as u64,
        num_draws: estimator.draws as u64,
        // This integrator is exact for a standard normal, which the whitened posterior nearly is.
        trajectory_kind: KineticEnergyKind::ExactNormal,
        ..DiagNutsSettings::default()
    };
    let steps = &mut settings.adapt_options.step_size_settings;
    steps.target_accept = estimator.target_acceptance;
    // A quarter of an orbit already leads to an independent point.
    steps.adapt_options.dual_average.max_step_size = FRAC_PI_2;
    settings
}

fn start(density: &LogPosterior, mode: &Mode, random: &mut impl RngExt) -> Result<Vec<f64>> {
    let mut start =
        mode.point.iter().map(|_| random.random_range(-START_REACH..START_REACH)).collect_vec();
    let (mut point, mut gradient) = (start.clone(), start.clone());
    let most = density.at(&mode.point, &mut gradient)? + START_DROP * start.len() as f64;
    for _ in 0..MOST_HALVINGS {
        mode.write_point(&start, &mut point);
        if density.at(&point, &mut gradient)? <= most {
            break;
        }
        start.iter_mut().for_each(|own| *own /= 2.0);
    }
    Ok(start)
}

fn no_start() -> Error {
    let problem = "the sampler could not start, as the posterior's slope near its mode is lost in rounding. Look for extreme values or weights";
    Error::general(Reason::NotConverged, problem)
}

/// The log density in whitened coordinates. The sampler takes a value that is not finite for a divergence.
struct Whitened<'a> {
    density: &'a LogPosterior,
    mode: &'a Mode,
    point: Vec<f64>,
    /// Why it last failed. The sampler's own error keeps only the text.
    failure: &'a Cell<Option<Error>>,
}

impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        false
    }
}

impl HasDims for Whitened<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".to_owned(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Whitened<'_> {
    type LogpError = Error;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.point.len()
    }

    fn logp(&mut self, whitened: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.mode.write_point(whitened, &mut self.point);
        let value = self
            .density
            .at(&self.point, gradient)
            .inspect_err(|error| self.failure.set(Some(error.clone())))?;
        self.mode.whiten(gradient);
        gradient.iter_mut().for_each(|slope| *slope = -*slope);
        Ok(-value)
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        whitened: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(whitened.to_vec())
    }
}
