//! The results as text, as CSV and as JSON.

use std::io::Write;

use anyhow::Result;
use itertools::{Itertools, izip};
use serde_json::Value;

use super::SmoothedSeries;
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::json::from_message;
use crate::cli::series::{DIGITS, InputSeries, SeriesFile, list, unpack};
use crate::cli::sheet::{number, writer};
use crate::cli::text::{printable, rounded};

const RESULTS: [&str; 8] = [
    "fitted",
    "trend",
    "seasonal",
    "outlier_score",
    "outlier",
    "shift",
    "forecast_lower",
    "forecast_upper",
];

/// Each forecast's time, its value, and the two ends of its interval.
pub(super) fn forecasts(reply: &pb::SmoothResponse) -> impl Iterator<Item = [f64; 4]> {
    let ends = reply.forecast_interval.clone().unwrap_or_default();
    izip!(
        numbers(&reply.forecast_time),
        numbers(&reply.forecast),
        numbers(&ends.lower),
        numbers(&ends.upper)
    )
    .map(<[f64; 4]>::from)
}

/// The trend without the correlated noise that it holds.
pub(super) fn lasting_trend(reply: &pb::SmoothResponse) -> Vec<f64> {
    let transient = numbers(&reply.transient).into_iter().chain(std::iter::repeat(0.0));
    izip!(numbers(&reply.trend), transient).map(|(trend, transient)| trend - transient).collect()
}

/// The periods `were_sought` if none was given.
pub(super) fn text(
    file: &SeriesFile,
    all: &[SmoothedSeries],
    were_sought: bool,
    out: &mut dyn Write,
) -> Result<()> {
    for (place, SmoothedSeries { series, outcome }) in all.iter().enumerate() {
        write!(out, "{}{}", if place > 0 { "\n" } else { "" }, series.prefix())?;
        match outcome {
            Ok(reply) => {
                summarize(file, series, reply, were_sought, out)?;
                list_findings(file, series, reply, out)?;
            }
            Err(problem) => writeln!(out, "error: {problem}")?,
        }
    }
    Ok(())
}

fn summarize(
    file: &SeriesFile,
    series: &InputSeries,
    reply: &pb::SmoothResponse,
    were_sought: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let gaps = series.values.iter().filter(|value| !value.is_finite()).count();
    let (name, time) = (printable(file.value_name()), printable(file.time_name()));
    writeln!(out, "{name} by {time}, {} values, gaps: {gaps}", series.values.len() - gaps)?;
    let found = if were_sought { " found" } else { "" };
    writeln!(out, "Periods{found}: {}", file.written_periods(&reply.seasons))?;
    Ok(writeln!(out, "Noise: {} (standard deviation)", rounded(reply.scale(), 4))?)
}

fn list_findings(
    file: &SeriesFile,
    series: &InputSeries,
    reply: &pb::SmoothResponse,
    out: &mut dyn Write,
) -> Result<()> {
    let [fitted, scores] = [&reply.fitted, &reply.outlier_scores].map(numbers);
    let (name, trend) = (file.value_name(), lasting_trend(reply));
    let shown = |value: f64| rounded(value, DIGITS);
    let outliers = reply.outliers.iter().map(|&point| point as usize).map(|point| {
        let score = format!("{:.1}", scores[point]);
        file.list_row(series, point, &[shown(series.values[point]), shown(fitted[point]), score])
    });
    list("Outliers", file.list_head(&[name, "fitted", "score"]), 1, outliers, out)?;
    let shifts = reply.shifts.iter().map(|&point| point as usize).map(|point| {
        file.list_row(series, point, &[shown(trend[point.saturating_sub(1)]), shown(trend[point])])
    });
    list("Level shifts", file.list_head(&["from", "to"]), 1, shifts, out)?;
    if reply.forecast.is_some() {
        let ahead = forecasts(reply)
            .map(|[time, rest @ ..]| [&[file.clock.written(time)][..], &rest.map(shown)].concat());
        let head = [file.time_name(), name, "lower", "upper"].map(printable).to_vec();
        list("Forecast", head, 1, ahead.collect_vec().into_iter(), out)?;
    }
    Ok(())
}

/// Each series' rows in order of time, with the file's columns and the results, and then its forecast.
pub(super) fn rows(file: &SeriesFile, all: &[SmoothedSeries]) -> Result<Vec<u8>> {
    let mut writer = writer(Vec::new());
    writer.write_record(file.sheet_head(&RESULTS))?;
    for (series, reply) in all.iter().filter_map(SmoothedSeries::answered) {
        let results =
            [&reply.fitted, &reply.trend, &reply.seasonal, &reply.outlier_scores].map(numbers);
        for point in 0..series.times.len() {
            let flags = [&reply.outliers, &reply.shifts]
                .map(|points| u8::from(points.binary_search(&(point as u32)).is_ok()).to_string());
            let mut cells = file.cells(series, point);
            cells.extend(results.iter().map(|values| number(values[point])));
            writer.write_record([&cells[..], &flags, &[const { String::new() }; 2]].concat())?;
        }
        for [time, value, lower, upper] in forecasts(reply) {
            let results = [Some(value), None, None, None, None, None, Some(lower), Some(upper)];
            let cells = file.future_cells(series, time).into_iter();
            writer.write_record(cells.chain(results.map(number)))?;
        }
    }
    Ok(writer.into_inner()?)
}

/// Each series' reply or error.
pub(super) fn json(file: &SeriesFile, all: &[SmoothedSeries]) -> Result<Value> {
    let each = all.iter().map(|SmoothedSeries { series, outcome }| {
        let outcome = match outcome {
            Ok(reply) => Ok(from_message(&listed(reply.clone()))?),
            Err(problem) => Err(problem),
        };
        Ok(file.json(series, 0, outcome))
    });
    each.collect()
}

fn listed(mut reply: pb::SmoothResponse) -> pb::SmoothResponse {
    let tensors = [
        &mut reply.fitted,
        &mut reply.trend,
        &mut reply.seasonal,
        &mut reply.transient,
        &mut reply.states,
        &mut reply.outlier_scores,
        &mut reply.forecast,
        &mut reply.forecast_time,
    ];
    unpack(tensors, &mut reply.forecast_interval);
    reply
}
