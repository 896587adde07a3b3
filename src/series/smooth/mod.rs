//! A Kalman smoother under Huber's loss. docs/structure.md has the definitions.

mod edges;
mod estimation;
mod likelihood;
mod overtones;
mod preset;
mod reweighting;
mod running_median;
mod seasons;
mod shape;
mod shifts;
mod system;
mod tails;
mod trend;

use std::sync::Arc;

pub use seasons::Season;
pub use system::System;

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
    /// The half-width of each forecast's interval.
    pub reach: Vec<f64>,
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
    pub shifts: Vec<usize>,
    pub forecast_time: Vec<f64>,
}

impl Smoothed {
    pub fn outliers(&self) -> impl Iterator<Item = usize> {
        (0..self.scores.len()).filter(|&place| self.scores[place].abs() > self.threshold)
    }

    /// The lower ends of the forecast's intervals for a `side` of -1, and the upper for 1.
    pub fn ends(&self, side: f64) -> Vec<f64> {
        self.forecast.iter().zip(&self.reach).map(|(value, reach)| value + side * reach).collect()
    }
}

impl Smoothing {
    pub fn series(&self) -> Result<&Tensor<'static>> {
        self.series.as_ref().ok_or_else(|| Error::missing("series"))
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
            None => preset::cost(self, points as f64),
        }
    }

    pub fn solve(&self, context: &Context) -> Result<Smoothed> {
        let series = self.series()?;
        let values: Vec<f64> = series.to_vec(0..series.len());
        if let Some(place) = values.iter().position(|value| value.is_infinite()) {
            return Err(series.refuse("series", place, "it must be finite, or NaN for a gap"));
        }
        let mut result = match &self.system {
            Some(system) => system.smooth(self, &values, context),
            None => preset::smooth(self, values, context),
        }?;
        result.threshold = self.outlier_threshold.unwrap_or(result.threshold);
        result.scores.iter_mut().for_each(|score| *score = score.clamp(f64::MIN, f64::MAX));
        let lists =
            [&result.fitted, &result.states, &result.scores, &result.ends(-1.0), &result.ends(1.0)];
        require_finite("series", lists.into_iter().flatten().chain([&result.objective]))?;
        if let Some(own) = &result.parts {
            require_finite(
                "series",
                own.seasonal.iter().chain([&own.scale, &own.level_noise]).chain(&own.slope_noise),
            )?;
            require_finite("time", &own.forecast_time)?;
        }
        Ok(result)
    }
}
