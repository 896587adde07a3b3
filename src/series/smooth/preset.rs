//! Smoothing under a model of trend and seasons: from the caller's units to working ones, and back.

use itertools::{Itertools, izip};

use super::estimation::{NoiseEstimate, estimate};
use super::reweighting::minimise;
use super::shape::{SeasonShape, working_bytes};
use super::trend::{Ratios, TrendData};
use super::{Decomposition, Smoothed, Smoothing, seasons, tails};
use crate::checks::{finite_values, refuse_any};
use crate::error::{Error, Reason, Result};
use crate::fit::robust::median_of;
use crate::numeric::distributions::{normal_beyond, t_beyond};
use crate::numeric::linear_algebra::binade;
use crate::numeric::{Context, Cost};

/// The least change between values is the data's step if it occurs so often, to within this fraction.
const STEP_RECURRENCES: usize = 5;
const STEP_SLACK: f64 = 1e-4;
/// Data with no step are taken to be good to this fraction of their median change.
const RESOLUTION: f64 = 1e-6;
/// No scale can be told from less than this fraction of the values' size.
const ROUNDING: f64 = 1e-14;
/// Estimating the noises takes at least so many more values than there are fixed coefficients.
const SPARE_VALUES: usize = 3;
/// The most median steps that a series may span. The filter works with the cube of a step.
const MAX_SPAN: f64 = 1e12;

pub fn cost(request: &Smoothing, points: f64) -> Result<(Cost, f64)> {
    let (series, has_slope) = (request.series()?, request.has_slope.unwrap_or(true));
    let count = series.shape()[0];
    if !series.has_shape(&[count]) {
        return Err(series.refuse_shape(
            "series",
            "be [T]. Send several series as a batch, or describe their channels in system",
        ));
    } else if let Some(time) = request.time.as_ref().filter(|time| !time.has_shape(&[count])) {
        return Err(time.refuse_shape("time", format_args!("be [{count}], as series is")));
    }
    refuse_any(
        [("slope_noise", !has_slope && request.slope_noise.is_some())],
        "a level has no slope",
    )?;
    let noises = [
        ("scale", request.scale),
        ("level_noise", request.level_noise),
        ("slope_noise", request.slope_noise),
    ];
    let noises = &noises[..2 + usize::from(has_slope)];
    if let (Some((given, _)), Some((lacking, _))) =
        (noises.iter().find(|own| own.1.is_some()), noises.iter().find(|own| own.1.is_none()))
    {
        let problem = format!(
            "is required with {given}; give all the noises, or none to have them estimated"
        );
        return Err(Error::new(Reason::MissingField, *lacking, problem));
    }
    let width = 3.0 + seasons::most_columns(&request.seasons)? as f64;
    let held = 120.0 * points;
    let nanoseconds = 1e5 + points * (1_200.0 + 12.0 * width * width) + 10.0 * width.powi(3);
    Ok((Cost { nanoseconds, bytes: held + working_bytes(points, width), ..Cost::default() }, held))
}

/// The time of each point and each forecast since the first, the first itself, and the median step.
fn times(request: &Smoothing, count: usize) -> Result<(Vec<f64>, f64, f64)> {
    let Some(tensor) = &request.time else {
        return Ok(((0..count + request.horizon).map(|point| point as f64).collect(), 0.0, 1.0));
    };
    let mut times = finite_values("time", tensor)?;
    if let Some(place) = times.iter().tuple_windows().position(|(last, next)| next <= last) {
        return Err(tensor.refuse("time", place + 1, "it must be later than the one before"));
    }
    let first = times[0];
    let step = if count > 1 {
        median_of(times.iter().tuple_windows().map(|(last, next)| next - last))
    } else {
        1.0
    };
    times.iter_mut().for_each(|time| *time -= first);
    let span = times[count - 1];
    if !(0.0..=MAX_SPAN).contains(&(span / step)) {
        return Err(Error::new(
            Reason::LimitExceeded,
            "time",
            format!("spans more than {MAX_SPAN:e} of its median steps, which is the limit"),
        ));
    }
    times.extend((1..=request.horizon).map(|ahead| span + ahead as f64 * step));
    Ok((times, first, step))
}

/// The least scale that values with these nonzero `changes` can show. Without it, sparse counts would always alarm.
fn resolution(changes: &[f64]) -> f64 {
    let least = changes.iter().copied().fold(f64::INFINITY, f64::min);
    let recurrences =
        changes.iter().filter(|&&change| change <= least * (1.0 + STEP_SLACK)).count();
    let are_counts = least == 1.0 && changes.iter().all(|change| change.fract() == 0.0);
    match are_counts || recurrences >= STEP_RECURRENCES {
        true => least,
        false => RESOLUTION * median_of(changes.iter().copied()),
    }
}

pub fn smooth(request: &Smoothing, mut values: Vec<f64>, context: &Context) -> Result<Smoothed> {
    let (count, has_slope) = (values.len(), request.has_slope.unwrap_or(true));
    let observed = values.iter().copied().filter(|value| !value.is_nan()).collect_vec();
    let require_values = |least: usize| {
        let problem = format!("has {} values; this model needs at least {least}", observed.len());
        if observed.len() < least {
            Err(Error::new(Reason::TooFewRows, "series", problem))
        } else {
            Ok(())
        }
    };
    let spare = if request.scale.is_some() { 0 } else { SPARE_VALUES };
    require_values(1 + usize::from(has_slope) + spare)?;
    let (elapsed, first_time, step) = times(request, count)?;
    values.resize(elapsed.len(), f64::NAN);
    let mut shape = SeasonShape::new(&request.seasons, &elapsed, step, elapsed[count - 1])?;

    let changes = observed
        .iter()
        .tuple_windows()
        .map(|(last, next)| (next - last).abs())
        .filter(|&change| change > 0.0)
        .collect_vec();
    let center = median_of(observed.iter().copied());
    let unit = binade(request.scale.unwrap_or_else(|| {
        if changes.is_empty() { 1.0 } else { median_of(changes.iter().copied()) }
    }));
    values.iter_mut().for_each(|value| *value = (*value - center) / unit);
    let steps = [0.0]
        .into_iter()
        .chain(elapsed.iter().tuple_windows().map(|(last, next)| (next - last) / step));
    let mut series = TrendData::new(values, steps.collect(), has_slope, context);
    shape.lay_out(&mut series)?;
    require_values(series.width + spare)?;

    let least_scale =
        request.min_scale.unwrap_or_else(|| if spare > 0 { resolution(&changes) } else { 0.0 });
    let is_exact = changes.is_empty() && least_scale == 0.0 && spare > 0;
    let NoiseEstimate { ratios, scale, mut weights, degrees, widening } =
        match request.scale.map(|scale| scale.max(least_scale)) {
            Some(scale) => {
                let ratio =
                    |noise: Option<f64>, time: f64| (noise.unwrap_or(0.0) * time / scale).powi(2);
                NoiseEstimate {
                    ratios: Ratios {
                        level: ratio(request.level_noise, step.sqrt()),
                        slope: ratio(request.slope_noise, step.powf(1.5)),
                    },
                    scale: scale / unit,
                    weights: series.values.iter().map(|value| f64::from(!value.is_nan())).collect(),
                    degrees: f64::INFINITY,
                    widening: vec![1.0; request.horizon],
                }
            }
            None => {
                let size = median_of(observed.iter().map(|value| value.abs())).max(unit);
                let floor = least_scale.max(ROUNDING * size) / unit;
                shape.refine(&mut series, |series| {
                    estimate(series, request.delta(), floor, request.horizon)
                })?
            }
        };
    let (pass, objective) =
        minimise(&mut weights, request.delta(), |weights| series.smooth(ratios, scale, weights))?;
    let (smooth, mut diagnosis) = (&pass.rest, series.diagnose(&pass.rest, scale, &weights)?);
    diagnosis.scores.truncate(count);

    let (points, is_estimated) = (observed.len() as f64, degrees.is_finite());
    // Where the floor holds the scale up, the scores are ties and not noise.
    let threshold = match is_estimated && scale * unit > least_scale {
        true => tails::threshold(
            izip!(&diagnosis.scores, &series.values)
                .filter(|own| !own.1.is_nan())
                .map(|own| *own.0),
            points,
        ),
        false => tails::usual_threshold(points),
    };
    let quantile = if is_estimated {
        t_beyond(request.tail(), degrees)
    } else {
        normal_beyond(request.tail())
    };
    let scale = if is_exact { 0.0 } else { scale * unit };
    let reach = izip!(&diagnosis.uncertainties[count..], widening)
        .map(|(variance, factor)| quantile * scale * ((1.0 + variance) * factor).sqrt());
    let mut trend = smooth.states.iter().map(|state| center + unit * state[0]).collect_vec();
    let mut seasonal = smooth.seasonal.iter().map(|value| unit * value).collect_vec();
    let mut fitted = izip!(&trend, &seasonal).map(|(level, season)| level + season).collect_vec();
    let forecast = fitted.split_off(count);
    trend.truncate(count);
    seasonal.truncate(count);
    let states = izip!(&trend, &smooth.states).flat_map(|(&level, state)| {
        [level, unit * state[1] / step].into_iter().take(series.starts())
    });
    Ok(Smoothed {
        fitted,
        states: states.collect(),
        scores: diagnosis.scores,
        threshold,
        forecast,
        reach: reach.collect(),
        objective,
        parts: Some(Decomposition {
            trend,
            seasonal,
            scale,
            level_noise: request.level_noise.unwrap_or(scale * (ratios.level / step).sqrt()),
            slope_noise: request
                .slope_noise
                .or(has_slope.then(|| scale * (ratios.slope / step).sqrt() / step)),
            shifts: series.is_shift.iter().positions(|&is_shift| is_shift).collect(),
            forecast_time: elapsed[count..].iter().map(|time| first_time + time).collect(),
        }),
    })
}
