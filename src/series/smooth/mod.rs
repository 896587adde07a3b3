//! Splitting a series into trend, seasons and noise, and forecasting it. docs/series.md has the definitions.
//!
//! The model is `estimated`, or has `given` noises, or is the caller's whole `system`.

mod calendar;
mod estimated;
mod filter;
mod given;
mod reweighting;
mod seasons;
mod smoother;
mod system;
mod timeline;

use std::sync::Arc;

use itertools::izip;

pub use seasons::Season;
pub use system::System;
use timeline::Timeline;

use crate::checks::{refuse_any, require_finite, require_positive};
use crate::error::{Error, Reason, Result};
use crate::fit::{DEFAULT_LEVEL, Norm};
use crate::loss::parameter;
use crate::numeric::{Context, Cost, Tensor};

/// The most points in a series and its forecast together.
const MAX_POINTS: usize = 10_000_000;

/// A series, and what is known of it. What is unset takes its default, or is estimated.
#[derive(Clone, Default)]
pub struct Smoothing {
    pub series: Option<Tensor<'static>>,
    pub time: Option<Tensor<'static>>,
    pub has_slope: Option<bool>,
    pub seasons: Vec<Season>,
    /// Without it, an estimated model that has no `seasons` seeks them.
    pub no_seasons: bool,
    pub scale: Option<f64>,
    pub level_noise: Option<f64>,
    pub slope_noise: Option<f64>,
    pub min_scale: Option<f64>,
    pub delta: Option<f64>,
    pub horizon: usize,
    pub coverage: Option<f64>,
    pub system: Option<Arc<System>>,
    pub outlier_threshold: Option<f64>,
}

#[derive(Default)]
pub struct Smoothed {
    pub fitted: Vec<f64>,
    /// A row for each point.
    pub states: Vec<f64>,
    pub scores: Vec<f64>,
    pub threshold: f64,
    pub forecast: Vec<f64>,
    /// The lower and the upper end of each forecast's interval.
    pub interval: [Vec<f64>; 2],
    pub objective: f64,
    /// `None` for a system.
    pub parts: Option<Decomposition>,
}

/// What only a model of trend and seasons has.
#[derive(Default)]
pub struct Decomposition {
    pub trend: Vec<f64>,
    pub seasonal: Vec<f64>,
    pub scale: f64,
    pub level_noise: f64,
    pub slope_noise: Option<f64>,
    pub seasons: Vec<Season>,
    pub shifts: Vec<usize>,
    /// Empty under given noises.
    pub transient: Vec<f64>,
    pub power: Option<f64>,
    pub forecast_time: Vec<f64>,
}

impl Smoothed {
    pub fn outliers(&self) -> impl Iterator<Item = usize> {
        (0..self.scores.len()).filter(|&place| self.scores[place].abs() > self.threshold)
    }

    /// The intervals that `reach` so far to each side of a `forecast`.
    fn around(forecast: &[f64], reach: &[f64]) -> [Vec<f64>; 2] {
        [-1.0, 1.0].map(|side| izip!(forecast, reach).map(|(at, by)| at + side * by).collect())
    }
}

/// How many of the `values` are no gaps, which must be at `least` so many.
fn require_values(values: &[f64], least: usize) -> Result<usize> {
    let count = values.iter().filter(|value| !value.is_nan()).count();
    if count < least {
        let problem = format!("has {count} values; this model needs at least {least}");
        return Err(Error::new(Reason::TooFewRows, "series", problem));
    }
    Ok(count)
}

impl Smoothing {
    pub fn series(&self) -> Result<&Tensor<'static>> {
        self.series.as_ref().ok_or_else(|| Error::missing("series"))
    }

    /// The length of the trend's state: a level, and any slope.
    fn starts(&self) -> usize {
        1 + usize::from(self.has_slope.unwrap_or(true))
    }

    fn delta(&self) -> f64 {
        self.delta.unwrap_or(Norm::HUBER_DELTA)
    }

    /// The chance that a new observation lies above its interval.
    fn tail(&self) -> f64 {
        (1.0 - self.coverage.unwrap_or(DEFAULT_LEVEL)) / 2.0
    }

    /// Its cost, and the memory of its result.
    pub fn cost(&self) -> Result<(Cost, f64)> {
        let series = self.series()?;
        require_positive([
            ("scale", self.scale),
            ("delta", self.delta),
            ("outlier_threshold", self.outlier_threshold),
        ])?;
        for (name, value) in [
            ("level_noise", self.level_noise),
            ("slope_noise", self.slope_noise),
            ("min_scale", self.min_scale),
        ] {
            value.map(|value| parameter::non_negative(name, value)).transpose()?;
        }
        self.coverage
            .map(|coverage| parameter::between("coverage", coverage, 0.0, 1.0))
            .transpose()?;
        refuse_any(
            [("coverage", self.coverage.is_some() && self.horizon == 0)],
            "there is no horizon to forecast",
        )?;
        let points = series.shape()[0] + self.horizon;
        if points > MAX_POINTS {
            let name = if self.horizon > series.shape()[0] { "horizon" } else { "series" };
            let problem =
                format!("makes {points} points with the forecast; the limit is {MAX_POINTS}");
            return Err(Error::new(Reason::LimitExceeded, name, problem));
        }
        match &self.system {
            Some(system) => system.cost(self, points as f64),
            None => self.decomposition_cost(points as f64),
        }
    }

    fn decomposition_cost(&self, points: f64) -> Result<(Cost, f64)> {
        let series = self.series()?;
        let count = series.shape()[0];
        if !series.has_shape(&[count]) {
            return Err(series.refuse_shape(
                "series",
                "be [T]. Send several series as a batch, or describe their channels in system",
            ));
        } else if let Some(time) = self.time.as_ref().filter(|time| !time.has_shape(&[count])) {
            return Err(time.refuse_shape("time", format_args!("be [{count}], as series is")));
        }
        let has_stray_noise = self.starts() == 1 && self.slope_noise.is_some();
        refuse_any([("slope_noise", has_stray_noise)], "a level has no slope")?;
        refuse_any([("no_seasons", self.no_seasons && !self.seasons.is_empty())], "so is seasons")?;
        let noises = [
            ("scale", self.scale),
            ("level_noise", self.level_noise),
            ("slope_noise", self.slope_noise),
        ];
        let first = |is_given: bool| {
            noises[..=self.starts()].iter().find(|(_, noise)| noise.is_some() == is_given)
        };
        if let (Some((given, _)), Some((lacking, _))) = (first(true), first(false)) {
            let problem = format!(
                "is required with {given}; give all the noises, or none to have them estimated"
            );
            return Err(Error::new(Reason::MissingField, *lacking, problem));
        }
        let harmonics = seasons::harmonics(&self.seasons)?;
        let work = match self.scale {
            Some(_) => given::cost(points, harmonics as f64),
            None => estimated::cost(self, count as f64),
        };
        let held = 120.0 * points;
        Ok((work.plus_bytes(held), held))
    }

    /// Smooths under a model of trend and seasons, with the points in order of time.
    fn decompose(&self, values: Vec<f64>, context: &Context) -> Result<Smoothed> {
        let spare = if self.scale.is_some() { 0 } else { estimated::SPARE_VALUES };
        require_values(&values, self.starts() + spare)?;
        let timeline =
            Timeline::new(self.time.as_ref(), values.len(), self.horizon, self.scale.is_none())?;
        let exact =
            |season: &Season| Season { period: timeline.exact_period(season.period), ..*season };
        let seasons: Vec<_> = self.seasons.iter().map(exact).collect();
        seasons::require_visible(&seasons, timeline.step, timeline.span())?;
        let values = timeline.sorted(values);
        let mut result = match self.scale {
            Some(scale) => given::smooth(self, scale, values, &timeline, context),
            None => estimated::smooth(self, seasons, &values, &timeline, context),
        }?;
        for rows in [&mut result.fitted, &mut result.states, &mut result.scores] {
            timeline.restore(rows);
        }
        if let Some(parts) = &mut result.parts {
            for rows in [&mut parts.trend, &mut parts.seasonal, &mut parts.transient] {
                timeline.restore(rows);
            }
            parts.shifts.iter_mut().for_each(|shift| *shift = timeline.place_of(*shift));
        }
        Ok(result)
    }

    pub fn solve(&self, context: &Context) -> Result<Smoothed> {
        let values = super::values_with_gaps(self.series()?)?;
        let mut result = match &self.system {
            Some(system) => system.smooth(self, &values, context),
            None => self.decompose(values, context),
        }?;
        result.threshold = self.outlier_threshold.unwrap_or(result.threshold);
        result.scores.iter_mut().for_each(|score| *score = score.clamp(f64::MIN, f64::MAX));
        let lists = [&result.fitted, &result.states, &result.scores].into_iter();
        require_finite(
            "series",
            lists.chain(&result.interval).flatten().chain([&result.objective]),
        )?;
        if let Some(parts) = &result.parts {
            let noises = [&parts.scale, &parts.level_noise].into_iter().chain(&parts.slope_noise);
            require_finite("series", parts.seasonal.iter().chain(&parts.transient).chain(noises))?;
            let periods = parts.seasons.iter().map(|season| &season.period);
            require_finite("time", parts.forecast_time.iter().chain(periods))?;
        }
        Ok(result)
    }
}
