//! `lossd watch`.

mod arguments;
mod picture;
mod report;
mod state_file;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::backend::Backend;
use super::series::{InputSeries, SeriesFile};
use super::sheet::save;
use super::text::mute_notes;
use crate::api::pb;
pub(super) use arguments::Arguments;
use state_file::StateFile;

/// The exit status for new alarms. 1 is a failure, and 2 a mistake in the flags.
const ALARMED: u8 = 3;
/// A step into the future may be so many times the longest before it, as months differ in length.
const LONGEST_LEAP: f64 = 2.0;

/// The verdict on the points of a series that no earlier run has seen.
struct JudgedSeries<'a> {
    series: &'a InputSeries,
    /// The first of those points. The reply counts from it.
    first: usize,
    outcome: Result<pb::WatchResponse, String>,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<ExitCode> {
    arguments.check_outputs()?;
    // cron mails whatever a job prints, so a run that is like the last one says nothing.
    let is_attended = io::stderr().is_terminal() || !arguments.state.exists();
    if !is_attended {
        mute_notes();
    }
    // A slow query on standard input must not hold the lock.
    let file = arguments.source.read(&arguments.period)?;
    let options = arguments.options(&file)?;
    let mut states = StateFile::open(&arguments.state)?;

    let backend = Backend::new(&arguments.remote, file.series.len())?;
    let all =
        file.series.iter().map(|series| judge(&file, series, &options, &mut states, &backend));
    let all = all.collect_vec();
    drop(backend);
    all.iter().for_each(|each| file.warn_of_infinities(each.series, each.first));
    let failures = all.iter().filter_map(|each| Some((each.series, each.outcome.as_ref().err()?)));
    let failures = failures.collect_vec();
    if let [(series, problem), ..] = failures[..] {
        if failures.len() == all.len() {
            bail!("{}{problem}", series.prefix());
        }
        publish(arguments, &file, &all, out)?;
        bail!(
            "{} of the {} series could not be judged, so the state is as it was. {}{problem}",
            failures.len(),
            all.len(),
            series.prefix()
        );
    }

    // The state moves on last. If this run dies, the next reports the same alarms, and none is lost.
    let next = states.prepare()?;
    publish(arguments, &file, &all, out)?;
    next.commit()?;
    if io::stderr().is_terminal() {
        eprintln!("{}", report::tally(&all));
    }
    let has_alarms = all.iter().any(JudgedSeries::has_alarms);
    Ok(if has_alarms { ExitCode::from(ALARMED) } else { ExitCode::SUCCESS })
}

/// Also moves the series' entry in `states` on.
fn judge<'a>(
    file: &SeriesFile,
    series: &'a InputSeries,
    options: &pb::WatchRequest,
    states: &mut StateFile,
    backend: &Backend,
) -> JudgedSeries<'a> {
    let state = states.get(file, series);
    let state = match state.and_then(|state| refuse_leap(file, series, &state).map(|()| state)) {
        Ok(state) => state,
        Err(error) => return JudgedSeries { series, first: 0, outcome: Err(error.to_string()) },
    };
    let first = state.as_ref().map_or(0, |state| seen_points(series, state));
    let [values, time] = series.tensors(first);
    let outcome =
        backend.watch(&pb::WatchRequest { series: values, time, state, ..options.clone() });
    let outcome = outcome.map_err(|refusal| file.explain(&refusal, series, first));
    let outcome = outcome.map(|mut reply| {
        states.set(file, series, reply.state.take().unwrap_or_default());
        reply
    });
    JudgedSeries { series, first, outcome }
}

/// After one mistyped year, every real point would count as old, and pass in silence.
fn refuse_leap(
    file: &SeriesFile,
    series: &InputSeries,
    state: &Option<pb::WatchState>,
) -> Result<()> {
    let last = state.as_ref().and_then(|state| state.last_time);
    let known = series.times.iter().zip(&series.values).filter(|(_, value)| value.is_finite());
    let times = known.map(|(&time, _)| time).merge(last).dedup().collect_vec();
    let (past, ahead) = times.split_at(times.partition_point(|&time| !file.clock.is_future(time)));
    if let ([.., latest], [next, ..]) = (past, ahead) {
        let usual = past.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
        ensure!(
            next - latest <= LONGEST_LEAP * usual,
            "the time {} is in the future, and would hide every point until then; correct it",
            file.clock.written(*next)
        );
    }
    Ok(())
}

/// How many of the points of `series` come no later than the last that `state` has learnt from.
fn seen_points(series: &InputSeries, state: &pb::WatchState) -> usize {
    state.last_time.map_or(0, |last| series.times.partition_point(|&time| time <= last))
}

fn publish(
    arguments: &Arguments,
    file: &SeriesFile,
    all: &[JudgedSeries],
    out: &mut dyn Write,
) -> Result<()> {
    if let Some(path) = &arguments.rows {
        save(path, &report::rows(file, all)?)?;
    }
    if let Some(path) = &arguments.plot {
        save(path, picture::svg(file, all).as_bytes())?;
    }
    let mut printed = Vec::new();
    match arguments.json {
        true => super::json::print(&report::json(file, all)?, &mut printed)?,
        false => report::text(file, all, &mut printed)?,
    }
    let written = out.write_all(&printed).and_then(|()| out.flush());
    written.context("cannot write the report, so the state is as it was")
}

impl JudgedSeries<'_> {
    fn answered(&self) -> Option<(&Self, &pb::WatchResponse)> {
        Some((self, self.outcome.as_ref().ok()?))
    }

    fn has_alarms(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|reply| !reply.alarms.is_empty())
    }

    /// Whether `time` is that of a point that an earlier run judged, or before it.
    fn is_old(&self, time: f64) -> bool {
        self.series.times.get(self.first).is_none_or(|&earliest| time < earliest)
    }

    /// The events that have gained alarms in this run.
    fn new_events(&self) -> impl Iterator<Item = &pb::Event> {
        let events = self.outcome.iter().flat_map(|reply| &reply.events);
        events.filter(|event| !self.is_old(event.end))
    }
}
