//! `Filter`.

use super::call::{Answer, Call, Job};
use super::enums::known;
use super::inspect::PARSED_BYTES;
use super::pb;
use super::table::string_bytes;
use super::tensor::{Form, decoded_bytes, indices, optional, required};
use crate::checks::refuse_any;
use crate::error::Result;
use crate::series::filter::{FilterMethod, FilterProblem, Filtered, Filtering, Parameter};

/// The likelihood of a few hundred steps then varies by less than 1 from seed to seed.
const DEFAULT_PARTICLES: u32 = 1_000;

impl Call for pb::FilterRequest {
    type Reply = pb::FilterResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let (form, held, method) =
            (Form::of(&self.series), self.held_bytes(), self.chosen_method()?);
        let Self {
            series,
            states,
            transition,
            observation,
            process_covariance,
            observation_covariance,
            initial_mean,
            initial_covariance,
            parameters,
            inputs,
            method: _,
            particles: _,
            seed: _,
            gradient,
            vector,
            delta,
            outlier_threshold,
            covariances,
        } = self;
        let parameter = |pb::FilterParameter { name, value, estimate, lower, upper }| Parameter {
            name,
            value,
            estimate,
            lower,
            upper,
        };
        let problem = FilterProblem::new(Filtering {
            series: required("series", series)?,
            states,
            transition,
            observation,
            process_covariance,
            observation_covariance,
            initial_mean,
            initial_covariance,
            parameters: parameters.into_iter().map(parameter).collect(),
            inputs: inputs
                .unwrap_or_default()
                .into_domain()
                .map_err(|error| error.moved_to("inputs"))?,
            method,
            gradient,
            vector: optional("vector", vector)?,
            delta,
            outlier_threshold,
            covariances,
        })?;
        Ok(Job::new(problem.cost().plus_bytes(held), move |context| {
            Ok(Answer::new(reply(problem.request(), problem.solve(context)?, form), []))
        }))
    }
}

impl pb::FilterRequest {
    fn chosen_method(&self) -> Result<FilterMethod> {
        let (points, seed) = (self.particles.unwrap_or(DEFAULT_PARTICLES) as usize, self.seed);
        let method = match known("method", "FilterMethod", self.method)? {
            pb::FilterMethod::Sampled => return Ok(FilterMethod::Sampled { points, seed }),
            pb::FilterMethod::Particle => return Ok(FilterMethod::Particle { points, seed }),
            pb::FilterMethod::Extended => FilterMethod::Extended,
            pb::FilterMethod::Unspecified | pb::FilterMethod::Unscented => FilterMethod::Unscented,
        };
        let random = [("particles", self.particles.is_some()), ("seed", seed != 0)];
        refuse_any(random, "only the sampled and particle methods draw points").map(|()| method)
    }

    /// The memory that decoding and parsing take beyond the message's own bytes.
    fn held_bytes(&self) -> f64 {
        let texts = [
            &self.transition,
            &self.observation,
            &self.process_covariance,
            &self.observation_covariance,
        ];
        let parsed: usize = texts.iter().flat_map(|own| own.iter()).map(String::len).sum();
        // Each name is also kept in the model's own list.
        let names: usize =
            self.parameters.iter().map(|own| own.name.len() + size_of_val(own)).sum();
        let named = names as f64
            + string_bytes(&self.states)
            + self.inputs.as_ref().map_or(0.0, pb::Table::decoded_bytes);
        decoded_bytes([&self.series, &self.vector])
            + texts.map(|own| string_bytes(own)).iter().sum::<f64>()
            + (PARSED_BYTES * parsed) as f64
            + 3.0 * named
    }
}

fn reply(request: &Filtering, found: Filtered, form: Form) -> pb::FilterResponse {
    let (steps, states) = (request.series.shape()[0], request.states.len());
    let estimates = found.estimates.into_iter().map(|own| pb::ParameterEstimate {
        name: own.name,
        value: own.value,
        standard_error: own.standard_error,
    });
    let input_gradient = found.input_gradient.filter(|cells| !cells.is_empty());
    pb::FilterResponse {
        states: Some(form.rows_of(states, found.states)),
        deviations: Some(form.rows_of(states, found.deviations)),
        covariances: found.covariances.map(|cells| form.tensor(&[steps, states, states], cells)),
        loss: found.loss,
        parameter_gradient: found.parameter_gradient.map(|slopes| form.column(slopes)),
        input_gradient: input_gradient.map(|cells| form.rows_of(cells.len() / steps, cells)),
        estimates: estimates.collect(),
        outliers: indices(found.outliers),
        outlier_scores: Some(form.tensor(request.series.shape(), found.outlier_scores)),
        outlier_threshold: found.outlier_threshold,
        warnings: found.warnings.into_iter().map(Into::into).collect(),
    }
}
