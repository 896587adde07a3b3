//! Smoothing under a model that the caller gives in full.

use itertools::{Itertools, izip};

use super::reweighting::{Pass, minimise, score, usual_threshold};
use super::{Smoothed, Smoothing};
use crate::checks::refuse_any;
use crate::error::{Error, Reason, Result};
use crate::loss::parameter;
use crate::numeric::distributions::normal_beyond;
use crate::numeric::linear_algebra::dot;
use crate::numeric::{Context, Cost, StateSpace};

/// About how many passes reweighting takes.
const PASSES: f64 = 20.0;

pub struct System {
    model: StateSpace,
    /// The standard deviation of each channel's noise.
    scales: Vec<f64>,
}

impl System {
    pub fn new(model: StateSpace, variances: Vec<f64>) -> Result<Self> {
        let (model, name) = (model.checked()?, "observation_variance");
        if variances.len() != model.channels() {
            let problem = format!(
                "has {} entries; it must have one for each of {} channels",
                variances.len(),
                model.channels()
            );
            return Err(Error::new(Reason::InvalidParameter, name, problem));
        }
        let scales =
            parameter::each(name, variances, parameter::positive)?.into_iter().map(f64::sqrt);
        Ok(Self { model, scales: scales.collect() })
    }

    pub(super) fn cost(&self, request: &Smoothing, points: f64) -> Result<(Cost, f64)> {
        let of_presets = [
            ("time", request.time.is_some()),
            ("trend", request.has_slope.is_some()),
            ("seasons", !request.seasons.is_empty()),
            ("scale", request.scale.is_some()),
            ("level_noise", request.level_noise.is_some()),
            ("slope_noise", request.slope_noise.is_some()),
            ("min_scale", request.min_scale.is_some()),
        ];
        refuse_any(of_presets, "system is the whole model")?;
        let (series, channels) = (request.series()?, self.scales.len());
        if !series.has_shape(&[series.shape()[0], channels]) || series.is_empty() {
            return Err(series.refuse_shape(
                "series",
                format_args!("be [T, {channels}], with a column for each of the system's channels"),
            ));
        }
        let (states, channels) = (self.model.states() as f64, channels as f64);
        let held = 16.0 * points * (states + 3.0 * channels);
        let working = 8.0 * (points + 8.0) * (states * states + channels * (states + 14.0));
        let nanoseconds = 1e4 + PASSES * points * self.model.nanoseconds();
        Ok((Cost { nanoseconds, bytes: held + working, ..Cost::default() }, held))
    }

    pub(super) fn smooth(
        &self,
        request: &Smoothing,
        values: &[f64],
        context: &Context,
    ) -> Result<Smoothed> {
        let (states, channels) = (self.model.states(), self.scales.len());
        let (steps, scale) = (values.len() / channels, |cell: usize| self.scales[cell % channels]);
        let mut weights = values.iter().map(|value| f64::from(!value.is_nan())).collect_vec();
        let observed = weights.iter().sum();
        let signal = |states_found: &[f64]| {
            let loadings = self.model.observation.chunks_exact(states);
            let each = states_found.chunks_exact(states).take(steps).cartesian_product(loadings);
            each.map(|(state, loading)| dot(state, loading)).collect_vec()
        };
        let (Pass { rest: mut smoothed, .. }, objective) =
            minimise(&mut weights, request.delta(), |weights| {
                let observe = |cell: usize| {
                    let weight = weights.get(cell).filter(|weight| **weight > 0.0)?;
                    Some((values[cell], scale(cell).powi(2) / weight))
                };
                let smoothed =
                    self.model.smooth(steps + request.horizon, observe, true, context)?;
                let residuals = izip!(0.., values, signal(&smoothed.states))
                    .map(|(cell, value, fitted)| (value - fitted) / scale(cell));
                Ok(Pass {
                    residuals: residuals.collect(),
                    roughness: smoothed.roughness,
                    rest: smoothed,
                })
            })?;

        let (past, future) = smoothed.cells.split_at(values.len());
        let scores = izip!(0.., past, weights).map(|(place, cell, weight)| {
            score(cell.error * scale(place), cell.precision * scale(place).powi(2), weight)
        });
        let quantile = normal_beyond(request.tail());
        let reach = izip!(0.., future)
            .map(|(place, cell)| quantile * cell.uncertainty.max(0.0).sqrt().hypot(scale(place)));
        let forecast = future.iter().map(|cell| cell.predicted).collect_vec();
        smoothed.states.truncate(steps * states);
        Ok(Smoothed {
            fitted: signal(&smoothed.states),
            scores: scores.collect(),
            threshold: usual_threshold(observed),
            interval: Smoothed::around(&forecast, &reach.collect_vec()),
            forecast,
            states: smoothed.states,
            objective,
            parts: None,
        })
    }
}
