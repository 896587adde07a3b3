//! The filters that keep the states' distribution normal: extended, unscented and sampled.
//!
//! The backward pass takes the steps in reverse, and does each again from the state that was kept before it.

use super::FilterMethod;
use super::density::Density;
use super::evaluator::{Evaluator, Extras, Gradient, TimeStep};
use super::joint::{Adjoint, Fault, Joint};
use super::model::{GaussianState, SystemModel};
use super::noise::NoiseCovariance;
use super::points::{PointRule, Stream};
use super::track::{Differentiated, Filter, FilterPass, Roots, Track, covariance_of};
use super::transform::{ByPoints, Linearised, Transform};
use crate::error::Result;
use crate::numeric::Isa;
use crate::numeric::linear_algebra::add_scaled;

pub struct GaussianFilter<'a> {
    model: &'a SystemModel,
    prediction: Stage<'a>,
    update: Stage<'a>,
}

/// Half a step. A prediction is the update of a model with no channels, whose noise goes to the states.
struct Stage<'a> {
    transform: Box<dyn Transform + 'a>,
    noise: NoiseCovariance<'a>,
    joint: Joint,
    adjoint: Adjoint,
}

impl<'a> Stage<'a> {
    fn new(
        model: &'a SystemModel,
        is_update: bool,
        method: FilterMethod,
        pullback: bool,
        isa: Isa,
    ) -> Self {
        let states = model.names.states;
        let (equations, covariance, channels) = match is_update {
            true => (&model.observation, &model.observation_covariance, model.channels()),
            false => (&model.transition, &model.process_covariance, 0),
        };
        let rule = match method {
            FilterMethod::Unscented => Some(PointRule::unscented(states)),
            FilterMethod::Sampled { points, seed } => {
                Some(PointRule::sampled(states, points, Stream::new(seed, usize::from(is_update))))
            }
            _ => None,
        };
        let (by_points, size) = (rule.is_some(), equations.outputs.len());
        let extras = Extras { states: is_update, jacobian: !by_points, pullback };
        let points = rule.as_ref().map_or(1, |rule| rule.weights.len());
        let evaluator = Evaluator::new(model, equations, extras, points, isa);
        let transform: Box<dyn Transform> = match rule {
            Some(rule) => Box::new(ByPoints::new(evaluator, rule)),
            None => Box::new(Linearised::new(evaluator, states)),
        };
        Self {
            joint: Joint::new(channels, states, transform.height() + size, by_points, isa),
            adjoint: Adjoint::zeros(channels + states),
            noise: NoiseCovariance::new(model, covariance, size, pullback, isa),
            transform,
        }
    }

    /// Takes the states from `before` to `after`, and returns the loss of the `observations`.
    fn advance(
        &mut self,
        step: TimeStep<'_>,
        observations: &[f64],
        density: Density,
        before: &GaussianState,
        after: &mut GaussianState,
    ) -> Result<f64> {
        self.noise.find_root(step, observations)?;
        self.transform.apply(step, &self.noise.is_present, before, &mut self.joint)?;
        let (height, root) = (self.transform.height(), &self.noise.root);
        for variable in 0..self.joint.mean.len() {
            let rows =
                &mut self.joint.deviations.col_as_slice_mut(variable)[height..][..root.ncols()];
            for (source, cell) in rows.iter_mut().enumerate() {
                *cell = if variable < root.nrows() { root[(variable, source)] } else { 0.0 };
            }
        }
        self.joint.condition(observations, density, after).map_err(|fault| match fault {
            Fault::Overflow => super::diverged(step.index),
            Fault::NoVariance(channel) => self.noise.refuse(
                step,
                &format!("leaves channel {channel} with no variance that float64 can hold beside its prediction; raise that variance"),
            ),
        })
    }

    /// Turns the derivatives by what the last `advance` wrote into those by the states `before` it.
    fn pull_back(
        &mut self,
        step: TimeStep<'_>,
        before: &GaussianState,
        of_loss: f64,
        adjoint: &mut Adjoint,
        gradient: &mut Gradient,
    ) {
        self.joint.pull_back(adjoint, of_loss, &mut self.adjoint);
        self.noise.pull_back(step, self.adjoint.covariance.as_ref(), gradient);
        self.transform.pull_back(step, before, &self.adjoint, adjoint, gradient);
    }
}

impl<'a> GaussianFilter<'a> {
    pub fn new(model: &'a SystemModel, method: FilterMethod, pullback: bool, isa: Isa) -> Self {
        let stage = |is_update| Stage::new(model, is_update, method, pullback, isa);
        Self { model, prediction: stage(false), update: stage(true) }
    }

    /// From the `last` step's states, writes this step's before and after it is observed. Returns its loss.
    fn advance(
        &mut self,
        pass: &FilterPass<'_>,
        step: TimeStep<'_>,
        last: &GaussianState,
        [predicted, filtered]: [&mut GaussianState; 2],
    ) -> Result<f64> {
        let channels = self.model.channels();
        match step.index {
            0 => predicted.clone_from(&self.model.initial),
            _ => _ = self.prediction.advance(step, &[], pass.density, last, predicted)?,
        }
        let observations = &pass.series[step.index * channels..][..channels];
        self.update.advance(step, observations, pass.density, predicted, filtered)
    }

    fn gradient(
        &mut self,
        pass: &FilterPass<'_>,
        objective: Differentiated<'_>,
        means: &[f64],
        mut roots: Roots,
    ) -> Result<Gradient> {
        let size = self.model.names.states;
        let [mut last, mut predicted, mut filtered] = [(); 3].map(|()| self.model.initial.clone());
        let (steps, of_loss) =
            (means.len() / size, f64::from(matches!(objective, Differentiated::Loss)));
        let (mut adjoint, mut gradient) =
            (Adjoint::zeros(size), Gradient::zeros(self.model, steps));
        for index in (0..steps).rev() {
            let step = pass.step(index)?;
            if index > 0 {
                last.mean.copy_from_slice(&means[(index - 1) * size..][..size]);
                roots.pop(&mut last.root);
            }
            self.advance(pass, step, &last, [&mut predicted, &mut filtered])?;
            if let Differentiated::States(vector) = objective {
                add_scaled(&mut adjoint.mean, 1.0, &vector[index * size..]);
            }
            self.update.pull_back(step, &predicted, of_loss, &mut adjoint, &mut gradient);
            if index > 0 {
                self.prediction.pull_back(step, &last, 0.0, &mut adjoint, &mut gradient);
            }
        }
        Ok(gradient)
    }
}

impl Filter for GaussianFilter<'_> {
    fn run(&mut self, pass: &FilterPass<'_>) -> Result<Track> {
        self.prediction.noise.forget();
        self.update.noise.forget();
        let (steps, mut track) =
            (pass.series.len() / self.model.channels(), Track::new(self.model, pass));
        let mut roots = pass.objective.map(|_| Roots::with_room(steps, self.model.names.states));
        let [mut last, mut predicted, mut filtered] = [(); 3].map(|()| self.model.initial.clone());
        for index in 0..steps {
            if let Some(roots) = roots.as_mut().filter(|_| index > 0) {
                roots.push(&last);
            }
            track.loss +=
                self.advance(pass, pass.step(index)?, &last, [&mut predicted, &mut filtered])?;
            track.record(&filtered.mean, |i, j| covariance_of(&filtered.root, i, j));
            let innovations = self.update.joint.innovations.iter();
            track.scores.extend(innovations.map(|own| own.map_or(0.0, |own| own.score)));
            std::mem::swap(&mut last, &mut filtered);
        }
        if let Some((objective, roots)) = pass.objective.zip(roots) {
            track.gradient = Some(self.gradient(pass, objective, &track.states, roots)?);
        }
        Ok(track)
    }
}
