//! The verdicts as text, as CSV and as JSON.

use std::io::Write;

use anyhow::Result;
use itertools::{Itertools, izip};
use serde_json::{Value, json};

use super::JudgedSeries;
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::json::from_message;
use crate::cli::series::{DIGITS, SeriesFile, list, unpack};
use crate::cli::sheet::{number, writer};
use crate::cli::text::{aligned, printable, rounded};

const RESULTS: [&str; 4] = ["expected", "lower", "upper", "alarm"];

/// What a point was expected to be, and the ends of its band.
pub(super) struct PointVerdict {
    pub expected: f64,
    pub band: [f64; 2],
    pub is_alarm: bool,
}

/// For each point of the call. There is none in the warm-up, or at a time that repeats.
pub(super) fn verdicts(reply: &pb::WatchResponse) -> Vec<Option<PointVerdict>> {
    let ends = reply.interval.clone().unwrap_or_default();
    let each = izip!(0.., numbers(&reply.expected), numbers(&ends.lower), numbers(&ends.upper));
    let verdict = |(place, expected, lower, upper)| {
        let is_in = |places: &[u32]| places.binary_search(&place).is_ok();
        let is_judged = !is_in(&reply.warmup) && !is_in(&reply.skipped);
        let is_alarm = is_in(&reply.alarms);
        is_judged.then_some(PointVerdict { expected, band: [lower, upper], is_alarm })
    };
    each.map(verdict).collect()
}

pub(super) fn side(event: &pb::Event) -> &'static str {
    if event.direction() == pb::Direction::Up { "up" } else { "down" }
}

/// One line on the whole run.
pub(super) fn tally(all: &[JudgedSeries]) -> String {
    let sum = |count: fn(&JudgedSeries, &pb::WatchResponse) -> usize| -> usize {
        all.iter().filter_map(JudgedSeries::answered).map(|(each, reply)| count(each, reply)).sum()
    };
    format!(
        "Series: {}; new points: {}, of which {} are warm-up and {} repeat a time; new alarms: {}",
        all.len(),
        sum(|each, _| each.series.times.len() - each.first),
        sum(|_, reply| reply.warmup.len()),
        sum(|_, reply| reply.skipped.len()),
        sum(|_, reply| reply.alarms.len())
    )
}

/// Only the series that have new alarms, or that were refused.
pub(super) fn text(file: &SeriesFile, all: &[JudgedSeries], out: &mut dyn Write) -> Result<()> {
    let reported = all.iter().filter(|each| each.has_alarms() || each.outcome.is_err());
    for (place, each) in reported.enumerate() {
        write!(out, "{}{}", if place > 0 { "\n" } else { "" }, each.series.prefix())?;
        match &each.outcome {
            Ok(reply) => describe(file, each, reply, out)?,
            Err(problem) => writeln!(out, "error: {problem}")?,
        }
    }
    Ok(())
}

fn describe(
    file: &SeriesFile,
    judged: &JudgedSeries,
    reply: &pb::WatchResponse,
    out: &mut dyn Write,
) -> Result<()> {
    let (series, name, shown) = (judged.series, file.value_name(), |value| rounded(value, DIGITS));
    let events = judged.new_events().map(|event| {
        let status = match (judged.is_old(event.start), event.open) {
            (_, false) => "over",
            (true, true) => "still open",
            (false, true) => "open",
        };
        let [start, end] = [event.start, event.end].map(|time| file.clock.written(time));
        vec![start, end, status.to_owned(), side(event).to_owned(), shown(event.size)]
    });
    let head = ["start", "end", "status", "direction", "size"].map(str::to_owned).to_vec();
    let table = [head].into_iter().chain(events).collect_vec();
    writeln!(out, "{}, new points: {}", printable(name), series.times.len() - judged.first)?;
    writeln!(out, "\nEvents: {}", table.len() - 1)?;
    aligned(&table, 4, out)?;

    let alarms = izip!(judged.first.., verdicts(reply)).filter_map(|(point, verdict)| {
        let PointVerdict { expected, band: [lower, upper], .. } =
            verdict.filter(|verdict| verdict.is_alarm)?;
        let results = [series.values[point], expected, lower, upper].map(shown);
        Some(file.list_row(series, point, &results))
    });
    let head = file.list_head(&[name, "expected", "lower", "upper"]);
    list("Alarms", head, 1, alarms.collect_vec().into_iter(), out)
}

/// Each series' new rows in order of time, with the file's columns and the results.
pub(super) fn rows(file: &SeriesFile, all: &[JudgedSeries]) -> Result<Vec<u8>> {
    let mut writer = writer(Vec::new());
    writer.write_record(file.sheet_head(&RESULTS))?;
    for (judged, reply) in all.iter().filter_map(JudgedSeries::answered) {
        for (point, verdict) in izip!(judged.first.., verdicts(reply)) {
            let results =
                verdict.map(|PointVerdict { expected, band: [lower, upper], is_alarm }| {
                    [number(expected), number(lower), number(upper), u8::from(is_alarm).to_string()]
                });
            let cells = file.cells(judged.series, point).into_iter();
            writer.write_record(cells.chain(results.unwrap_or_default()))?;
        }
    }
    Ok(writer.into_inner()?)
}

/// Each series' reply or error, with its new events as people would name them.
pub(super) fn json(file: &SeriesFile, all: &[JudgedSeries]) -> Result<Value> {
    let each = all.iter().map(|judged| {
        let outcome = match &judged.outcome {
            Ok(reply) => {
                let mut reply = reply.clone();
                unpack([&mut reply.expected], &mut reply.interval);
                Ok(from_message(&reply)?)
            }
            Err(problem) => Err(problem),
        };
        let mut entry = file.json(judged.series, judged.first, outcome);
        let events = judged.new_events().map(|event| {
            let [start, end] = [event.start, event.end].map(|time| file.clock.written(time));
            let pb::Event { size, open, .. } = event;
            json!({"start": start, "end": end, "direction": side(event), "size": size, "open": open})
        });
        entry["events"] = events.collect();
        Ok(entry)
    });
    each.collect()
}
