//! Smoothing under noises that the caller gives, with seasons of a fixed shape.

mod regression;
mod waves;

use itertools::{Itertools, izip};

use super::filter::Dynamics;
use super::reweighting::{minimise, usual_threshold};
use super::timeline::Timeline;
use super::{Decomposition, Smoothed, Smoothing, require_values};
use crate::error::Result;
use crate::fit::robust::median_of;
use crate::numeric::distributions::normal_beyond;
use crate::numeric::linear_algebra::binade;
use crate::numeric::{Context, Cost};
use regression::TrendRegression;

/// The work of smoothing so many `points`, beyond its result.
pub fn cost(points: f64, harmonics: f64) -> Cost {
    let width = 3.0 + 2.0 * harmonics;
    Cost {
        nanoseconds: 1e5 + points * (1_200.0 + 12.0 * width * width) + 10.0 * width.powi(3),
        bytes: points * (300.0 + 24.0 * width) + 48.0 * width * width,
        ..Cost::default()
    }
}

/// The `values` are in order of time.
pub fn smooth(
    request: &Smoothing,
    scale: f64,
    mut values: Vec<f64>,
    timeline: &Timeline,
    context: &Context,
) -> Result<Smoothed> {
    let (count, step, starts) = (values.len(), timeline.step, request.starts());
    let center = median_of(values.iter().copied().filter(|value| !value.is_nan()));
    let (unit, scale) = (binade(scale), scale.max(request.min_scale.unwrap_or(0.0)));
    values.iter_mut().for_each(|value| *value = (*value - center) / unit);
    values.resize(timeline.elapsed.len(), f64::NAN);
    let (columns, width) = waves::columns(&request.seasons, starts, timeline, &values, context)?;
    let observed = require_values(&values, width)?;

    let ratio = |noise: Option<f64>, time: f64| (noise.unwrap_or(0.0) * time / scale).powi(2);
    let dynamics = Dynamics {
        level: ratio(request.level_noise, step.sqrt()),
        slope: ratio(request.slope_noise, step.powf(1.5)),
        ..Dynamics::default()
    };
    let mut weights = values.iter().map(|value| f64::from(!value.is_nan())).collect_vec();
    let steps = timeline.steps();
    let model = TrendRegression {
        values,
        steps,
        columns,
        width,
        starts,
        dynamics,
        scale: scale / unit,
        context,
    };
    let (pass, objective) =
        minimise(&mut weights, request.delta(), |weights| model.smooth(weights))?;
    let mut diagnosis = model.diagnose(&pass, &weights)?;
    diagnosis.scores.truncate(count);

    let states = &pass.rest.states;
    let mut trend = states.iter().map(|state| center + unit * state.trend).collect_vec();
    let mut seasonal = pass.rest.seasonal.iter().map(|value| unit * value).collect_vec();
    let mut fitted = izip!(&trend, &seasonal).map(|(level, season)| level + season).collect_vec();
    let forecast = fitted.split_off(count);
    trend.truncate(count);
    seasonal.truncate(count);
    let states = izip!(&trend, states)
        .flat_map(|(&level, state)| [level, unit * state.slope / step].into_iter().take(starts));
    let quantile = normal_beyond(request.tail());
    let reach = diagnosis.uncertainties[count..].iter();
    let reach = reach.map(|variance| quantile * scale * (1.0 + variance).sqrt());
    Ok(Smoothed {
        fitted,
        states: states.collect(),
        scores: diagnosis.scores,
        threshold: usual_threshold(observed as f64),
        interval: Smoothed::around(&forecast, &reach.collect_vec()),
        forecast,
        objective,
        parts: Some(Decomposition {
            trend,
            seasonal,
            scale,
            level_noise: request.level_noise.unwrap_or_default(),
            slope_noise: request.slope_noise,
            seasons: request.seasons.clone(),
            forecast_time: timeline.future.clone(),
            ..Decomposition::default()
        }),
    })
}
