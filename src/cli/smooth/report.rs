//! The results as text, as CSV and as JSON.

use std::io::Write;

use anyhow::Result;
use itertools::{Itertools, izip};
use serde_json::{Value, json};

use super::{GroupSeries, SeriesTable};
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::json::from_message;
use crate::cli::sheet::{heading, inert, number, writer};
use crate::cli::table::written_date;
use crate::cli::text::{aligned, printable, rounded};

/// A list in the text stops after so many entries. `--rows` has them all.
const MOST_LISTED: usize = 30;
const DIGITS: usize = 6;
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

fn future_time(data: &SeriesTable, time: f64) -> String {
    written_date(time).filter(|_| data.has_dates()).unwrap_or_else(|| time.to_string())
}

pub(super) fn text(data: &SeriesTable, all: &[GroupSeries], out: &mut dyn Write) -> Result<()> {
    for (place, series) in all.iter().enumerate() {
        let label = series.label.map_or(String::new(), |label| format!("{}: ", printable(label)));
        write!(out, "{}{label}", if place > 0 { "\n" } else { "" })?;
        match &series.outcome {
            Ok(reply) => describe(data, series, reply, out)?,
            Err(problem) => writeln!(out, "error: {problem}")?,
        }
    }
    Ok(())
}

fn describe(
    data: &SeriesTable,
    series: &GroupSeries,
    reply: &pb::SmoothResponse,
    out: &mut dyn Write,
) -> Result<()> {
    let values = series.rows.iter().map(|&row| data.target.number(row)).collect_vec();
    let gaps = values.iter().filter(|value| value.is_nan()).count();
    let (name, time) = (printable(&data.target.name), printable(data.time_name()));
    writeln!(out, "{name} by {time}, {} values, gaps: {gaps}", values.len() - gaps)?;
    writeln!(out, "Noise: {} (standard deviation)", rounded(reply.scale(), 4))?;
    let [fitted, trend, scores] = [&reply.fitted, &reply.trend, &reply.outlier_scores].map(numbers);
    let at = |point: usize, results: &[String]| {
        let line = data.frame.lines[series.rows[point]].to_string();
        [&[printable(&data.written_time(series, point)), line], results].concat()
    };
    let shown = |value: f64| rounded(value, DIGITS);
    let outliers = reply.outliers.iter().map(|&point| point as usize).map(|point| {
        at(point, &[shown(values[point]), shown(fitted[point]), format!("{:.1}", scores[point])])
    });
    list("Outliers", &[&time, "line", &name, "fitted", "score"], outliers, out)?;
    let shifts = reply.shifts.iter().map(|&point| point as usize);
    let shifts = shifts.map(|point| at(point, &[shown(trend[point - 1]), shown(trend[point])]));
    list("Level shifts", &[&time, "line", "from", "to"], shifts, out)?;
    if reply.forecast.is_some() {
        let ahead = forecasts(reply)
            .map(|[time, rest @ ..]| [&[future_time(data, time)][..], &rest.map(shown)].concat());
        list("Forecast", &[&time, &name, "lower", "upper"], ahead.collect_vec().into_iter(), out)?;
    }
    Ok(())
}

fn list(
    title: &str,
    head: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> Result<()> {
    match rows.len() {
        0 => return Ok(writeln!(out, "\n{title}: none")?),
        count @ ..=MOST_LISTED => writeln!(out, "\n{title}: {count}")?,
        count => writeln!(out, "\n{title}: {count}, of which --rows has all")?,
    }
    let head = head.iter().map(|&name| name.to_owned()).collect();
    Ok(aligned(&[head].into_iter().chain(rows.take(MOST_LISTED)).collect_vec(), 1, out)?)
}

/// Each series' rows in order of time, with the table's columns and the results, and then its forecast.
pub(super) fn rows(data: &SeriesTable, all: &[GroupSeries]) -> Result<Vec<u8>> {
    let (table, mut writer, taken) =
        (data.table, writer(Vec::new()), RESULTS.into_iter().collect());
    let names = table.names().iter().map(|name| heading(name, &taken));
    writer.write_record(names.chain(RESULTS.map(str::to_owned)))?;
    for (series, reply) in
        all.iter().filter_map(|series| Some((series, series.outcome.as_ref().ok()?)))
    {
        let results =
            [&reply.fitted, &reply.trend, &reply.seasonal, &reply.outlier_scores].map(numbers);
        for (point, &row) in series.rows.iter().enumerate() {
            let cells = (0..table.names().len())
                .map(|column| inert(table.cell(data.frame.table_rows[row], column)));
            let flags = [&reply.outliers, &reply.shifts]
                .map(|points| u8::from(points.binary_search(&(point as u32)).is_ok()).to_string());
            let own = results.iter().map(|values| number(values[point]));
            writer
                .write_record(cells.chain(own).chain(flags).chain([const { String::new() }; 2]))?;
        }
        for [time, value, lower, upper] in forecasts(reply) {
            let cells = table.names().iter().enumerate().map(|(column, name)| match series.label {
                _ if data.time.is_some_and(|own| own.position == column) => future_time(data, time),
                Some(label) if data.frame.group_name.as_ref() == Some(name) => inert(label),
                _ => String::new(),
            });
            let own = [Some(value), None, None, None, None, None, Some(lower), Some(upper)];
            writer.write_record(cells.chain(own.map(number)))?;
        }
    }
    Ok(writer.into_inner()?)
}

/// Each series' reply or error, with the line of each of its points.
pub(super) fn json(data: &SeriesTable, all: &[GroupSeries]) -> Result<Value> {
    let each = all.iter().map(|series| {
        let lines = series.rows.iter().map(|&row| data.frame.lines[row]).collect_vec();
        Ok(match &series.outcome {
            Ok(reply) => json!({"group": series.label, "lines": lines, "response": from_message(&listed(reply))?}),
            Err(problem) => json!({"group": series.label, "error": problem}),
        })
    });
    each.collect()
}

/// With numbers in place of raw bytes.
fn listed(reply: &pb::SmoothResponse) -> pb::SmoothResponse {
    let mut own = reply.clone();
    let ends = own.forecast_interval.iter_mut().flat_map(|ends| [&mut ends.lower, &mut ends.upper]);
    let others = [
        &mut own.fitted,
        &mut own.trend,
        &mut own.seasonal,
        &mut own.states,
        &mut own.outlier_scores,
        &mut own.forecast,
        &mut own.forecast_time,
    ];
    for tensor in ends.chain(others) {
        let values = numbers(tensor);
        *tensor =
            tensor.take().map(|raw| pb::Tensor { shape: raw.shape, values, ..Default::default() });
    }
    own
}
