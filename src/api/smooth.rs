//! `Smooth` and `SmoothBatch`.

use std::sync::Arc;

use super::batch::RequestParts;
use super::call::{Answer, Call, Job};
use super::enums::known;
use super::tensor::{Form, decoded_bytes, indices, optional};
use super::{pb, rpc};
use crate::error::Result;
use crate::numeric::StateSpace;
use crate::series::smooth::{Season, Smoothed, Smoothing, System};

impl Call for pb::SmoothRequest {
    type Reply = pb::SmoothResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        Ok(SmoothParts::new(self)?.into_job()?.0)
    }
}

impl Call for pb::SmoothBatchRequest {
    type Reply = pb::SmoothBatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        SmoothParts::batch(self.common, self.requests, |results| pb::SmoothBatchResponse {
            results,
        })
    }
}

impl From<Result<pb::SmoothResponse, rpc::Status>> for pb::SmoothResult {
    fn from(outcome: Result<pb::SmoothResponse, rpc::Status>) -> Self {
        use pb::smooth_result::Outcome::{Error, Response};
        Self { outcome: Some(outcome.map_or_else(Error, Response)) }
    }
}

struct SmoothParts {
    smoothing: Smoothing,
    form: Option<Form>,
    decoded: f64,
}

impl RequestParts for SmoothParts {
    type Request = pb::SmoothRequest;
    type Reply = pb::SmoothResponse;

    fn new(request: pb::SmoothRequest) -> Result<Self> {
        let pb::SmoothRequest {
            series,
            time,
            trend,
            seasons,
            scale,
            level_noise,
            slope_noise,
            min_scale,
            delta,
            horizon,
            coverage,
            system,
            outlier_threshold,
            no_seasons,
        } = request;
        let (form, decoded) =
            (series.as_ref().map(Form::of_tensor), decoded_bytes([&series, &time]));
        let trend: pb::Trend = known("trend", "Trend", trend)?;
        let seasons = seasons.iter().map(|own| Season {
            period: own.period,
            harmonics: own.harmonics.map(|count| count as usize),
        });
        let smoothing = Smoothing {
            series: optional("series", series)?,
            time: optional("time", time)?,
            has_slope: (trend != pb::Trend::Unspecified).then_some(trend == pb::Trend::Linear),
            seasons: seasons.collect(),
            no_seasons,
            scale,
            level_noise,
            slope_noise,
            min_scale,
            delta,
            horizon: horizon as usize,
            coverage,
            system: system.map(checked).transpose().map_err(|error| error.within("system"))?,
            outlier_threshold,
        };
        Ok(Self { smoothing, form, decoded })
    }

    fn or(self, common: &Self) -> Self {
        let (own, theirs) = (self.smoothing, common.smoothing.clone());
        // An item's word on seasons, for or against, replaces all that `common` says of them.
        let (seasons, no_seasons) = match own.no_seasons || !own.seasons.is_empty() {
            true => (own.seasons, own.no_seasons),
            false => (theirs.seasons, theirs.no_seasons),
        };
        let smoothing = Smoothing {
            series: own.series.or(theirs.series),
            time: own.time.or(theirs.time),
            has_slope: own.has_slope.or(theirs.has_slope),
            seasons,
            no_seasons,
            scale: own.scale.or(theirs.scale),
            level_noise: own.level_noise.or(theirs.level_noise),
            slope_noise: own.slope_noise.or(theirs.slope_noise),
            min_scale: own.min_scale.or(theirs.min_scale),
            delta: own.delta.or(theirs.delta),
            horizon: if own.horizon == 0 { theirs.horizon } else { own.horizon },
            coverage: own.coverage.or(theirs.coverage),
            system: own.system.or(theirs.system),
            outlier_threshold: own.outlier_threshold.or(theirs.outlier_threshold),
        };
        Self { smoothing, form: self.form.or(common.form), decoded: self.decoded }
    }

    fn decoded_bytes(&self) -> f64 {
        self.decoded
    }

    fn into_job(self) -> Result<(Job<pb::SmoothResponse>, f64)> {
        let Self { smoothing, form, decoded } = self;
        let (cost, held) = smoothing.cost()?;
        let job = Job::new(cost.plus_bytes(decoded), move |context| {
            let shape = smoothing.series()?.shape();
            Ok(Answer::new(
                encode(smoothing.solve(context)?, shape, form.unwrap_or(Form::Listed)),
                [],
            ))
        });
        Ok((job, held + decoded))
    }
}

fn checked(system: pb::System) -> Result<Arc<System>> {
    let pb::System {
        transition,
        observation,
        process_covariance,
        initial_mean,
        initial_covariance,
        observation_variance,
    } = system;
    let model = StateSpace {
        transition,
        observation,
        process_covariance,
        initial_mean,
        initial_covariance,
    };
    System::new(model, observation_variance).map(Arc::new)
}

fn encode(result: Smoothed, shape: &[usize], form: Form) -> pb::SmoothResponse {
    let channels = shape.get(1).copied().unwrap_or(1);
    let like_series = |values: Vec<f64>| {
        (!values.is_empty())
            .then(|| form.tensor(&[values.len() / channels, channels][..shape.len()], values))
    };
    let outliers = indices(result.outliers());
    let [lower, upper] = result.interval.map(like_series);
    let mut reply = pb::SmoothResponse {
        outliers,
        fitted: like_series(result.fitted),
        states: Some(form.tensor(&[shape[0], result.states.len() / shape[0]], result.states)),
        outlier_scores: like_series(result.scores),
        outlier_threshold: result.threshold,
        forecast: like_series(result.forecast),
        forecast_interval: lower.is_some().then_some(pb::Interval { lower, upper }),
        objective: result.objective,
        ..Default::default()
    };
    if let Some(parts) = result.parts {
        (reply.trend, reply.seasonal) = (like_series(parts.trend), like_series(parts.seasonal));
        (reply.scale, reply.level_noise, reply.slope_noise) =
            (Some(parts.scale), Some(parts.level_noise), parts.slope_noise);
        reply.forecast_time = reply.forecast.is_some().then(|| form.column(parts.forecast_time));
        reply.shifts = indices(parts.shifts);
        (reply.transient, reply.power) = (like_series(parts.transient), parts.power);
        let seasons = parts.seasons.iter().map(|season| pb::Season {
            period: season.period,
            harmonics: season.harmonics.map(|count| count as u32),
        });
        reply.seasons = seasons.collect();
    }
    reply
}
