//! Smoothing with nothing known: the seasons, the noises, the shifts and the outliers are all estimated.
//!
//! `periods` finds the seasons, and `power` the working units and a start from `medians`. `rounds` then
//! fits the seasons (`cycle`), the `trend`, the `shifts` and the `outliers` in turn. `forecast` comes last.

mod backtest;
mod candidates;
mod cycle;
mod drift;
mod forecast;
mod interval;
mod medians;
mod noise;
mod outliers;
mod periods;
mod points;
mod power;
mod profile;
mod rounds;
mod shifts;
mod trend;
mod units;

use itertools::{Itertools, izip};

use super::reweighting::minimise_within;
use super::seasons::Season;
use super::timeline::Timeline;
use super::{Decomposition, Smoothed, Smoothing};
use crate::checks::overflow;
use crate::error::Result;
use crate::numeric::{Context, Cost};
use cycle::Cycle;
use points::{Points, Sampling};
use units::{LARGEST, WorkingUnits};

/// Estimating the noises takes at least so many more values than the trend's start has.
pub const SPARE_VALUES: usize = 3;
/// The fit has settled when no residual moves by this many scales, which is far below its own error.
const SETTLED: f64 = 1e-2;

/// The work for so many `points`, beyond its result. Each cycle claims the memory of its slots.
pub fn cost(request: &Smoothing, points: f64) -> Cost {
    let is_searched = request.seasons.is_empty() && !request.no_seasons;
    let seasons = if is_searched { periods::MOST_PERIODS } else { request.seasons.len() } as f64;
    let (horizon, search) =
        (request.horizon as f64, f64::from(is_searched) * periods::bytes(points));
    Cost {
        nanoseconds: 2e5 + points * (3e3 + 1e3 * seasons) + horizon * 500.0,
        bytes: 1e5
            + search.max(points * (400.0 + 12.0 * seasons))
            + horizon * (60.0 + 4.0 * seasons),
        ..Cost::default()
    }
}

/// The `values` are in order of time.
pub fn smooth(
    request: &Smoothing,
    mut seasons: Vec<Season>,
    values: &[f64],
    timeline: &Timeline,
    context: &Context,
) -> Result<Smoothed> {
    let (sampling, plain) =
        (Sampling::new(values, timeline), WorkingUnits::new(values, request.min_scale));
    let (step, has_slope, working) =
        (sampling.step, request.starts() > 1, plain.all_working(values));
    if seasons.is_empty() && !request.no_seasons {
        let found = periods::find(&working, &sampling).into_iter();
        seasons = found
            .map(|period| Season { period: sampling.duration(period), harmonics: None })
            .collect();
    }
    let ordered = seasons.iter().sorted_by(|a, b| a.period.total_cmp(&b.period));
    let cycles = ordered
        .map(|season| Cycle::new(season.period / step, season.harmonics, &sampling, context));
    let mut cycles: Vec<_> = cycles.try_collect()?;
    let mut points = Points {
        sampling: &sampling,
        values: working,
        weights: vec![0.0; values.len()],
        shifts: Vec::new(),
        lasting: sampling.lasting(cycles.first().map(|cycle| cycle.period)),
        floor: 0.0,
        context,
    };
    // A season of fixed shape has a fixed size too.
    let may_transform = seasons.iter().all(|season| season.harmonics.is_none());
    let (units, start) = power::choose(values, plain, &mut points, &cycles, may_transform)?;
    let (mut fit, mut scores) = rounds::settle(&mut points, &mut cycles, start, has_slope)?;
    if izip!(&points.values, &points.weights).any(|(value, weight)| value.abs() * weight == LARGEST)
    {
        return Err(overflow("series"));
    }

    let scale = (fit.scale * scores.scale / (1.0 - fit.leverage).sqrt()).max(points.floor);
    let (pass, objective) =
        minimise_within(SETTLED, &mut points.weights.clone(), request.delta(), |weights| {
            context.proceed()?;
            Ok(points.smooth(&points.smoother(&fit.dynamics, weights), &fit.adjusted, scale))
        })?;
    fit.states = pass.rest.states;
    let trend = fit.states.iter().map(|state| units.original(state.trend)).collect_vec();
    let fitted = izip!(&fit.states, &fit.seasonal)
        .map(|(state, season)| units.original(state.trend + season));
    let fitted = fitted.collect_vec();
    // Under a power, the working floor is less than the caller's wherever the series is low.
    for (score, value, fitted, &weight) in
        izip!(&mut scores.values, values, &fitted, &points.weights)
    {
        if weight == 0.0 {
            *score = score.abs().min((value - fitted).abs() / units.floor).copysign(*score);
        }
    }

    let shifts = points.shifts.clone();
    let ahead = match request.horizon {
        0 => Vec::new(),
        _ => forecast::forecast(points, &fit, &cycles, has_slope, request.tail())?,
    };
    let ends = |side: f64| {
        ahead.iter().map(|[mean, reach]| units.extrapolated(mean + side * reach)).collect()
    };
    let states = izip!(&trend, &fit.states).flat_map(|(&level, state)| {
        [level, units.unit * units.stretch(level) * state.slope / step]
            .into_iter()
            .take(request.starts())
    });
    let transient = izip!(&fit.states, &trend)
        .map(|(state, trend)| trend - units.original(state.trend - state.transient));
    let scale = if units.is_exact { 0.0 } else { scale * units.unit };
    Ok(Smoothed {
        states: states.collect(),
        scores: scores.values,
        threshold: scores.threshold,
        forecast: ends(0.0),
        interval: [-1.0, 1.0].map(ends),
        objective,
        parts: Some(Decomposition {
            seasonal: izip!(&fitted, &trend).map(|(fitted, trend)| fitted - trend).collect(),
            transient: transient.collect(),
            trend,
            scale,
            level_noise: scale * (fit.dynamics.level / step).sqrt(),
            slope_noise: has_slope.then(|| scale * (fit.dynamics.slope / step).sqrt() / step),
            seasons,
            shifts,
            power: Some(units.power.exponent()),
            forecast_time: timeline.future.clone(),
        }),
        fitted,
    })
}
