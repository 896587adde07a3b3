//! Filters of a state-space model that the caller writes as equations, with their likelihood's gradient.
//!
//! `model` parses the equations and `evaluator` runs them. `gaussian` and `particles` each make a pass over
//! the series, and one back for the gradient. `estimation` repeats such passes.

mod bounds;
mod cost;
mod density;
mod estimation;
mod evaluator;
mod gaussian;
mod joint;
mod likelihood;
mod model;
mod noise;
mod particles;
mod points;
mod root;
mod track;
mod transform;

use itertools::Itertools;

use self::density::Density;
use self::estimation::Estimation;
use self::gaussian::GaussianFilter;
use self::model::SystemModel;
use self::particles::{FEWEST_EFFECTIVE, ParticleFilter};
use self::track::{Differentiated, Filter, FilterPass, Track};
use crate::checks::{finite_values, refuse_any, require_finite, require_positive};
use crate::error::{Error, Reason, Result};
use crate::fit::robust::FALSE_ALARMS;
use crate::fit::{Concern, Table, Warning};
use crate::numeric::distributions::{normal_beyond, t_beyond};
use crate::numeric::{Context, Tensor};

/// A series and its model. The fields are those of `FilterRequest`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the protocol describes them")]
pub struct Filtering {
    pub series: Tensor<'static>,
    pub states: Vec<String>,
    pub transition: Vec<String>,
    pub observation: Vec<String>,
    pub process_covariance: Vec<String>,
    pub observation_covariance: Vec<String>,
    pub initial_mean: Vec<f64>,
    pub initial_covariance: Vec<f64>,
    pub parameters: Vec<Parameter>,
    pub inputs: Table<'static>,
    pub method: FilterMethod,
    pub gradient: bool,
    pub vector: Option<Tensor<'static>>,
    pub delta: Option<f64>,
    pub outlier_threshold: Option<f64>,
    pub covariances: bool,
}

/// A number in the equations.
#[derive(Clone, Debug, Default)]
pub struct Parameter {
    /// What they call it.
    pub name: String,
    /// Its value, or where its estimation starts.
    pub value: f64,
    /// Whether to estimate it.
    pub estimate: bool,
    /// The least that its estimate may be.
    pub lower: Option<f64>,
    /// The most.
    pub upper: Option<f64>,
}

/// How the states' distribution is carried through the equations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "a count of points, and the seed of their draws")]
pub enum FilterMethod {
    /// As a normal one, by the equations' slopes.
    Extended,
    /// As a normal one, by two points for each state.
    Unscented,
    /// As a normal one, by random points.
    Sampled { points: usize, seed: u64 },
    /// By weighted particles.
    Particle { points: usize, seed: u64 },
}

impl FilterMethod {
    /// The most random points.
    pub const MAX_POINTS: usize = 1_000_000;
}

/// A parameter's estimate.
#[derive(Clone, Debug)]
pub struct ParameterEstimate {
    /// The parameter's.
    pub name: String,
    /// Where the likelihood is highest.
    pub value: f64,
    /// `None` at a bound, or if it is undetermined.
    pub standard_error: Option<f64>,
}

/// A filtered series. The fields are those of `FilterResponse`, and its matrices are row-major.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the protocol describes them")]
pub struct Filtered {
    pub states: Vec<f64>,
    pub deviations: Vec<f64>,
    pub covariances: Option<Vec<f64>>,
    pub loss: f64,
    pub parameter_gradient: Option<Vec<f64>>,
    pub input_gradient: Option<Vec<f64>>,
    pub estimates: Vec<ParameterEstimate>,
    pub outliers: Vec<usize>,
    pub outlier_scores: Vec<f64>,
    pub outlier_threshold: f64,
    pub warnings: Vec<Warning>,
}

/// A [`Filtering`] whose equations are parsed, and whose sizes agree.
pub struct FilterProblem {
    request: Filtering,
    model: SystemModel,
    /// How many parameters are to be estimated.
    estimated: usize,
}

impl FilterProblem {
    /// Refuses whatever is wrong with the `request`, as far as that needs no look at the data.
    pub fn new(request: Filtering) -> Result<Self> {
        let (model, estimated) =
            (SystemModel::new(&request)?, estimation::check(&request.parameters)?);
        let (series, states, channels) = (&request.series, model.names.states, model.channels());
        let steps = series.shape()[0];
        if steps == 0
            || !(series.has_shape(&[steps, channels])
                || channels == 1 && series.has_shape(&[steps]))
        {
            let must = format_args!(
                "be [T, {channels}]: at least one step, and a channel for each expression of observation"
            );
            return Err(series.refuse_shape("series", must));
        } else if !model.inputs.is_empty() && request.inputs.rows() != steps {
            let problem = format!(
                "has {} rows; it must have one for each of the {steps} steps",
                request.inputs.rows()
            );
            return Err(Error::new(Reason::ShapeMismatch, "inputs", problem));
        } else if let Some(vector) =
            request.vector.as_ref().filter(|own| !own.has_shape(&[steps, states]))
        {
            return Err(vector.refuse_shape(
                "vector",
                format_args!("be [{steps}, {states}], as the states are"),
            ));
        }
        if let FilterMethod::Sampled { points, .. } | FilterMethod::Particle { points, .. } =
            request.method
            && !(2 * states..=FilterMethod::MAX_POINTS).contains(&points)
        {
            let allowed = format_args!("from {} to {}", 2 * states, FilterMethod::MAX_POINTS);
            return Err(Error::parameter("particles", points as f64, allowed));
        }
        if estimated > 0 && matches!(request.method, FilterMethod::Particle { .. }) {
            let problem = "cannot be estimated by the particle filter, whose loss jumps as they move. Estimate them by another method, or follow the gradient in small steps";
            return Err(Error::new(Reason::InvalidParameter, "parameters", problem));
        }
        require_positive([
            ("delta", request.delta),
            ("outlier_threshold", request.outlier_threshold),
        ])?;
        refuse_any([("vector", request.vector.is_some() && !request.gradient)], "gradient is not")?;
        Ok(Self { request, model, estimated })
    }

    /// What was asked.
    pub fn request(&self) -> &Filtering {
        &self.request
    }

    fn steps(&self) -> usize {
        self.request.series.shape()[0]
    }

    fn is_differentiated(&self) -> bool {
        self.request.gradient || self.estimated > 0
    }

    /// Variances that were estimated without an observation give its score the tails of Student's t.
    fn usual_threshold(&self, observed: usize) -> f64 {
        let tail = FALSE_ALARMS.tail(observed as f64);
        match self.estimated {
            0 => normal_beyond(tail),
            estimated => t_beyond(tail, observed.saturating_sub(estimated) as f64),
        }
    }

    /// Estimates what is to be estimated, and filters the series.
    pub fn solve(&self, context: &Context) -> Result<Filtered> {
        let (request, pullback, isa) = (&self.request, self.is_differentiated(), context.isa());
        let series = super::values_with_gaps(&request.series)?;
        let observed = series.iter().filter(|value| !value.is_nan()).count();
        let threshold = request.outlier_threshold.unwrap_or_else(|| self.usual_threshold(observed));
        let vector = request.vector.as_ref().map(|own| finite_values("vector", own)).transpose()?;
        let mut filter: Box<dyn Filter> = match request.method {
            FilterMethod::Particle { points, seed } => {
                Box::new(ParticleFilter::new(&self.model, points, seed, pullback, isa))
            }
            method => Box::new(GaussianFilter::new(&self.model, method, pullback, isa)),
        };
        let given = request.parameters.iter().map(|own| own.value).collect_vec();
        let density = Density::new(request.delta);
        let pass = FilterPass {
            series: &series,
            parameters: &given,
            density,
            objective: None,
            with_covariances: false,
            context,
        };
        let (values, estimates, warnings) = match self.estimated {
            0 => (given.clone(), Vec::new(), Vec::new()),
            _ => Estimation {
                filter: &mut *filter,
                parameters: &request.parameters,
                pass,
                nanoseconds: self.nanoseconds_a_pass(),
                threshold: request.delta.map(|_| threshold),
            }
            .solve()?,
        };
        let objective = request
            .gradient
            .then(|| vector.as_deref().map_or(Differentiated::Loss, Differentiated::States));
        let track = filter.run(&FilterPass {
            parameters: &values,
            objective,
            with_covariances: request.covariances,
            ..pass
        })?;
        report(track, threshold, estimates, warnings)
    }
}

fn report(
    track: Track,
    threshold: f64,
    estimates: Vec<ParameterEstimate>,
    mut warnings: Vec<Warning>,
) -> Result<Filtered> {
    let Track { loss, states, deviations, covariances, scores, gradient, starved } = track;
    let errors = estimates.iter().filter_map(|own| own.standard_error.as_ref());
    require_finite(
        "series",
        [&loss].into_iter().chain(&states).chain(&deviations).chain(&scores).chain(errors),
    )?;
    let (parameter_gradient, input_gradient) =
        gradient.map(|own| (own.parameters, own.inputs)).unzip();
    if !parameter_gradient.iter().chain(&input_gradient).flatten().all(|slope| slope.is_finite()) {
        let problem = "is not finite: the filter is unstable, or an equation has an infinite slope, as sqrt has at 0";
        return Err(Error::new(Reason::Overflow, "gradient", problem));
    }
    if !starved.is_empty() {
        let message = format!(
            "at some steps fewer than {FEWEST_EFFECTIVE} particles held the weight, so the states and the loss are less sure. Use more particles, or a delta if observations are wild"
        );
        warnings.push(Warning {
            rows: starved,
            setting: Some("particles"),
            ..Concern::FewParticles.warning(message)
        });
    }
    Ok(Filtered {
        states,
        deviations,
        covariances,
        loss,
        parameter_gradient,
        input_gradient,
        estimates,
        outliers: beyond(&scores, threshold),
        outlier_scores: scores,
        outlier_threshold: threshold,
        warnings,
    })
}

fn beyond(scores: &[f64], threshold: f64) -> Vec<usize> {
    scores.iter().positions(|score| score.abs() > threshold).collect()
}

fn diverged(step: usize) -> Error {
    let problem = format!(
        "takes the filter beyond the range of float64 at step {step}; check that the model is stable, or rescale it"
    );
    Error::new(Reason::Overflow, "series", problem)
}
