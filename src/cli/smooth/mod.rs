//! `lossd smooth`.

mod arguments;
mod picture;
mod report;

use std::io::Write;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::backend::Backend;
use super::sheet::save;
use super::table::{CsvColumn, CsvTable, Frame, Group, Reading};
use super::text::quoted;
use crate::api::pb;
pub(super) use arguments::Arguments;

/// What was read.
struct SeriesTable<'a> {
    table: &'a CsvTable<'a>,
    frame: &'a Frame,
    target: &'a CsvColumn,
    time: Option<&'a CsvColumn>,
}

/// One group's series.
struct GroupSeries<'a> {
    label: Option<&'a str>,
    /// The frame's rows, in order of time.
    rows: Vec<usize>,
    outcome: Result<pb::SmoothResponse, String>,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let table = arguments.source.open(arguments.target.as_deref().or(arguments.time.as_deref()))?;
    let group = table.optional(&arguments.group)?;
    let (target, time) = columns(&table, arguments, group)?;
    let chosen =
        time.map(|time| (time, Reading::Times)).into_iter().chain([(target, Reading::WithGaps)]);
    let frame = table.read(&chosen.collect_vec(), group, None)?;
    let data = SeriesTable {
        table: &table,
        frame: &frame,
        target: frame.column(target),
        time: time.map(|time| frame.column(time)),
    };
    let options = arguments.options(data.has_dates())?;

    let backend = Backend::new(&arguments.remote, frame.groups.len())?;
    let all = frame.groups.iter().map(|group| data.smooth(group, &options, &backend)).collect_vec();
    drop(backend);
    let failures = all.iter().filter_map(|series| series.outcome.as_ref().err()).collect_vec();
    ensure!(failures.len() < all.len(), "{}", failures[0]);

    if let Some(path) = &arguments.rows {
        save(path, &report::rows(&data, &all)?)?;
    }
    if let Some(path) = &arguments.plot {
        save(path, picture::svg(&data, &all).as_bytes())?;
    }
    match arguments.json {
        true => super::json::print(&report::json(&data, &all)?, out)?,
        false => report::text(&data, &all, out)?,
    }
    ensure!(
        failures.is_empty(),
        "{} of the {} groups could not be smoothed",
        failures.len(),
        all.len()
    );
    Ok(())
}

/// The column of values and that of times: those that were named, or else the only ones that could be meant.
fn columns(
    table: &CsvTable,
    arguments: &Arguments,
    group: Option<usize>,
) -> Result<(usize, Option<usize>)> {
    let listed =
        |columns: &[usize]| columns.iter().map(|&column| quoted(&table.names()[column])).join(", ");
    let target = table.optional(&arguments.target)?;
    let dated = (0..table.names().len())
        .filter(|&column| ![group, target].contains(&Some(column)) && table.is_dated(column))
        .collect_vec();
    let time = match (table.optional(&arguments.time)?, &dated[..]) {
        (None, [_, _, ..]) => {
            bail!("there are several columns of dates: {}; name one with --time", listed(&dated))
        }
        (named, _) => named.or(dated.first().copied()),
    };
    ensure!(time.is_none() || time != target, "--time and --target name the same column");
    let target = match target {
        Some(target) => target,
        None => {
            let mut others =
                table.other_columns(&dated.into_iter().chain(time).chain(group).collect_vec());
            others.retain(|&column| !table.holds_labels(column));
            match others[..] {
                [only] => only,
                [] => bail!("there is no column of numbers; name one with --target"),
                _ => bail!(
                    "there are several columns of numbers: {}; name the values with --target, and any times with --time",
                    listed(&others)
                ),
            }
        }
    };
    if time.is_none() && table.names().len() > 1 {
        eprintln!(
            "note: with no --time, the rows are taken as even steps in the order of the file"
        );
    } else if time.is_none() {
        refuse_blank_line(table.lines())?;
    }
    Ok((target, time))
}

/// In a table of one column, an empty cell is a blank line. Passing over it would shift every later point.
fn refuse_blank_line(lines: &[usize]) -> Result<()> {
    let steps = lines.iter().tuple_windows().map(|(last, next)| (last, next - last));
    let usual = steps.clone().map(|(_, step)| step).min();
    match steps.into_iter().find(|&(_, step)| Some(step) != usual) {
        Some((line, _)) => {
            bail!("line {} is blank; write NA there if it is a gap, or else delete it", line + 1)
        }
        None => Ok(()),
    }
}

impl<'a> SeriesTable<'a> {
    fn has_dates(&self) -> bool {
        self.time.is_some_and(CsvColumn::is_date)
    }

    fn smooth(
        &self,
        group: &'a Group,
        options: &pb::SmoothRequest,
        backend: &Backend,
    ) -> GroupSeries<'a> {
        let (frame, mut rows) = (self.frame, group.rows.clone());
        let repeated = self.time.and_then(|time| {
            rows.sort_by(|&a, &b| time.number(a).total_cmp(&time.number(b)));
            rows.iter().tuple_windows().find(|&(&a, &b)| time.number(a) == time.number(b))
        });
        let outcome = match repeated {
            Some((&first, &second)) => Err(format!(
                "lines {} and {} have the same time; if they belong to different series, name the column that tells them apart with --group",
                frame.lines[first], frame.lines[second]
            )),
            None => {
                let (target, time) = ([self.target.position], self.time.map(|time| time.position));
                let tensors = [("series", &target[..]), ("time", time.as_slice())];
                let [series, time] = tensors.map(|(_, columns)| frame.tensor(columns, &rows));
                let outcome =
                    backend.smooth(&pb::SmoothRequest { series, time, ..options.clone() });
                outcome.map_err(|refusal| frame.explain(&refusal, &tensors, &rows))
            }
        };
        GroupSeries { label: group.label.as_deref(), rows, outcome }
    }

    /// The time of a `series`' `point`, as the request had it.
    fn time_at(&self, series: &GroupSeries, point: usize) -> f64 {
        self.time.map_or(point as f64, |time| time.number(series.rows[point]))
    }

    /// The same, as the file has it.
    fn written_time(&self, series: &GroupSeries, point: usize) -> String {
        let row = self.frame.table_rows[series.rows[point]];
        self.time.map_or(point.to_string(), |time| self.table.cell(row, time.position).to_owned())
    }

    fn time_name(&self) -> &str {
        self.time.map_or("step", |time| &time.name)
    }
}
