//! Naming the points of a series in text, CSV, JSON and plots.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Clock, InputSeries, SeriesFile};
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::plot::TimeChart;
use crate::cli::sheet::{heading, inert, number};
use crate::cli::text::{aligned, printable};

/// A list in the text stops after so many entries. `--rows` has them all.
const MOST_LISTED: usize = 30;
/// Of a value in the text.
pub const DIGITS: usize = 6;

/// Writes a table of `rows` under a `title`, with its first `left` columns flush left.
pub fn list(
    title: &str,
    head: Vec<String>,
    left: usize,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> Result<()> {
    match rows.len() {
        0 => return Ok(writeln!(out, "\n{title}: none")?),
        count @ ..=MOST_LISTED => writeln!(out, "\n{title}: {count}")?,
        count => writeln!(out, "\n{title}: {count}, of which --rows has all")?,
    }
    Ok(aligned(&[head].into_iter().chain(rows.take(MOST_LISTED)).collect_vec(), left, out)?)
}

/// Puts numbers in place of a reply's raw bytes.
pub fn unpack<'a>(
    tensors: impl IntoIterator<Item = &'a mut Option<pb::Tensor>>,
    interval: &'a mut Option<pb::Interval>,
) {
    let ends = interval.iter_mut().flat_map(|ends| [&mut ends.lower, &mut ends.upper]);
    for tensor in ends.chain(tensors) {
        let values = numbers(tensor);
        *tensor =
            tensor.take().map(|raw| pb::Tensor { shape: raw.shape, values, ..Default::default() });
    }
}

impl SeriesFile<'_> {
    /// The time of a `point` as the file has it, unless that is a Unix time.
    pub fn written_time(&self, series: &InputSeries, point: usize) -> String {
        let column = self.table.as_ref().and_then(|data| Some((data, data.time?)));
        match (column, self.clock) {
            (Some((data, time)), Clock::Days | Clock::Numbers) => {
                data.cell(series.rows[point], time).to_owned()
            }
            _ => self.clock.written(series.times[point]),
        }
    }

    pub fn written_periods(&self, seasons: &[pb::Season]) -> String {
        let each = seasons.iter().map(|season| self.clock.written_period(season.period));
        if seasons.is_empty() { "none".to_owned() } else { { each }.join(", ") }
    }

    fn line(&self, series: &InputSeries, point: usize) -> Option<usize> {
        self.table.as_ref().map(|data| data.frame.lines[series.rows[point]])
    }

    /// The head of a [`list`] of points, which have these `results`.
    pub fn list_head(&self, results: &[&str]) -> Vec<String> {
        let place = [self.time_name()].into_iter().chain(self.table.as_ref().map(|_| "line"));
        place.chain(results.iter().copied()).map(printable).collect()
    }

    /// A row under [`Self::list_head`].
    pub fn list_row(&self, series: &InputSeries, point: usize, results: &[String]) -> Vec<String> {
        let line = self.line(series, point).map(|line| line.to_string());
        [&[printable(&self.written_time(series, point))], line.as_slice(), results].concat()
    }

    /// The header of a sheet that has the file's columns, and then these `results`.
    pub fn sheet_head(&self, results: &[&str]) -> Vec<String> {
        let of_query = ["series", "time", "value"].map(str::to_owned);
        let names = self.table.as_ref().map_or(&of_query[..], |data| data.table.names());
        let taken = results.iter().copied().collect();
        let names = names.iter().map(|name| heading(name, &taken));
        names.chain(results.iter().map(|&name| name.to_owned())).collect()
    }

    /// The file's own cells for a `point`.
    pub fn cells(&self, series: &InputSeries, point: usize) -> Vec<String> {
        let Some(data) = &self.table else {
            let value = Some(series.values[point]).filter(|value| !value.is_nan());
            return self.query_cells(series, series.times[point], value);
        };
        let columns = 0..data.table.names().len();
        columns.map(|column| inert(data.cell(series.rows[point], column))).collect()
    }

    /// The same for a `time` that the file does not have. It is in the form of the file's times.
    pub fn future_cells(&self, series: &InputSeries, time: f64) -> Vec<String> {
        let Some(data) = &self.table else { return self.query_cells(series, time, None) };
        let cell = |column| match self.clock {
            _ if data.groups.contains(&column) => inert(data.cell(series.rows[0], column)),
            _ if data.time != Some(column) => String::new(),
            Clock::Days => self.clock.written(time),
            _ => time.to_string(),
        };
        (0..data.table.names().len()).map(cell).collect()
    }

    fn query_cells(&self, series: &InputSeries, time: f64, value: Option<f64>) -> Vec<String> {
        let label = inert(series.label.as_deref().unwrap_or_default());
        vec![label, self.clock.written(time), number(value)]
    }

    /// A series' entry in the JSON: its `outcome` on the points from `first` on, and where those are.
    pub fn json(
        &self,
        series: &InputSeries,
        first: usize,
        outcome: Result<Value, &String>,
    ) -> Value {
        let lines: Option<Vec<_>> =
            (first..series.times.len()).map(|point| self.line(series, point)).collect();
        let (lines, times) = (lines.filter(|_| self.table.is_some()), &series.times[first..]);
        match outcome {
            Ok(reply) => {
                json!({"group": series.label, "lines": lines, "times": times, "response": reply})
            }
            Err(problem) => json!({"group": series.label, "error": problem}),
        }
    }

    /// A plot of `series` with its titles, and nothing in it yet.
    pub fn chart(&self, series: &InputSeries) -> TimeChart {
        let (name, time) = (self.value_name(), self.time_name());
        let title = match (&series.label, &self.table) {
            (Some(label), Some(_)) => format!("{label}: {name}"),
            (label, _) => label.as_deref().unwrap_or(name).to_owned(),
        };
        let zone = if matches!(self.clock, Clock::Unix(_)) { " (UTC)" } else { "" };
        TimeChart::new(title, (format!("{time}{zone}"), self.clock.axis_scale()))
    }
}
