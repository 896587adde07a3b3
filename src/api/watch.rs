//! `Watch` and `WatchBatch`.

use itertools::Itertools;

use super::batch::RequestParts;
use super::call::{Answer, Call, Job};
use super::enums::known;
use super::tensor::{Form, decoded_bytes, indices, optional};
use super::{pb, rpc};
use crate::error::{Result, refuse_if};
use crate::series::watch::{Event, Sealed, Side, Watched, Watching};

impl Call for pb::WatchRequest {
    type Reply = pb::WatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        Ok(WatchParts::new(self)?.into_job()?.0)
    }
}

impl Call for pb::WatchBatchRequest {
    type Reply = pb::WatchBatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        WatchParts::batch(self.common, self.requests, |results| pb::WatchBatchResponse { results })
    }
}

impl From<Result<pb::WatchResponse, rpc::Status>> for pb::WatchResult {
    fn from(outcome: Result<pb::WatchResponse, rpc::Status>) -> Self {
        use pb::watch_result::Outcome::{Error, Response};
        Self { outcome: Some(outcome.map_or_else(Error, Response)) }
    }
}

struct WatchParts {
    /// Without its `side`, since `direction` can also say that both sides were asked for.
    watching: Watching,
    direction: pb::Direction,
    form: Option<Form>,
    decoded: f64,
}

impl RequestParts for WatchParts {
    type Request = pb::WatchRequest;
    type Reply = pb::WatchResponse;

    fn new(request: pb::WatchRequest) -> Result<Self> {
        let pb::WatchRequest { series, time, seasons, state, direction, min_change, sensitivity } =
            request;
        let (form, decoded) =
            (series.as_ref().map(Form::of_tensor), decoded_bytes([&series, &time]));
        let period = |(place, season): (usize, &pb::Season)| {
            let field = format!("seasons[{place}].harmonics");
            let problem = "is set, but Watch learns a season's shape from the points; leave it out";
            refuse_if(season.harmonics.is_some(), &field, problem).map(|()| season.period)
        };
        let sealed = |pb::WatchState { version, last_time, learnt, checksum }| Sealed {
            version,
            last_time,
            learnt,
            checksum,
        };
        let watching = Watching {
            series: optional("series", series)?,
            time: optional("time", time)?,
            periods: seasons.iter().enumerate().map(period).try_collect()?,
            state: state.map(sealed),
            side: None,
            min_change,
            sensitivity,
        };
        Ok(Self { watching, direction: known("direction", "Direction", direction)?, form, decoded })
    }

    fn or(self, common: &Self) -> Self {
        let (item, shared) = (self.watching, common.watching.clone());
        let watching = Watching {
            series: item.series.or(shared.series),
            time: item.time.or(shared.time),
            periods: if item.periods.is_empty() { shared.periods } else { item.periods },
            state: item.state.or(shared.state),
            side: None,
            min_change: item.min_change.or(shared.min_change),
            sensitivity: item.sensitivity.or(shared.sensitivity),
        };
        let direction = match self.direction {
            pb::Direction::Unspecified => common.direction,
            given => given,
        };
        Self { watching, direction, form: self.form.or(common.form), decoded: self.decoded }
    }

    fn decoded_bytes(&self) -> f64 {
        self.decoded
    }

    fn into_job(self) -> Result<(Job<pb::WatchResponse>, f64)> {
        let Self { mut watching, direction, form, decoded } = self;
        watching.side = match direction {
            pb::Direction::Unspecified | pb::Direction::Both => None,
            pb::Direction::Up => Some(Side::Above),
            pb::Direction::Down => Some(Side::Below),
        };
        let (cost, held) = watching.cost()?;
        let job = Job::new(cost.plus_bytes(decoded), move |context| {
            Ok(Answer::new(encode(watching.solve(context)?, form.unwrap_or(Form::Listed)), []))
        });
        Ok((job, held + decoded))
    }
}

fn encode(result: Watched, form: Form) -> pb::WatchResponse {
    let event = |Event { start, end, side, size, is_open }| {
        let direction = match side {
            Side::Above => pb::Direction::Up,
            Side::Below => pb::Direction::Down,
        };
        pb::Event { start, end, direction: direction.into(), size, open: is_open }
    };
    let season = |period| pb::Season { period, harmonics: None };
    let Sealed { version, last_time, learnt, checksum } = result.state;
    let [lower, upper] = [result.lower, result.upper].map(|ends| Some(form.column(ends)));
    pb::WatchResponse {
        expected: Some(form.column(result.expected)),
        interval: Some(pb::Interval { lower, upper }),
        alarms: indices(result.alarms),
        events: result.events.into_iter().map(event).collect(),
        state: Some(pb::WatchState { version, last_time, learnt, checksum }),
        warmup: indices(result.warmup),
        skipped: indices(result.skipped),
        seasons: result.periods.into_iter().map(season).collect(),
    }
}
