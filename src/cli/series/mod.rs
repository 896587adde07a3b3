//! Reading the series of a table or of a Prometheus range query, for `lossd smooth` and `lossd watch`.

mod clock;
mod columns;
mod mixed;
mod prometheus;
mod report;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::flags::explain;
use super::table::{Contents, FileTable, Frame, Reading, Source, is_json};
use super::text::printable;
use crate::api::{pb, rpc::Status};
pub(super) use clock::{Clock, Period, UnixUnit};
pub(super) use report::{DIGITS, list, unpack};

#[derive(Debug, clap::Args)]
pub(super) struct SeriesSource {
    /// The column of values, in which an empty cell is a gap [default: the only column of numbers]
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,

    /// The column of times, as dates, Unix times or other numbers [default: the only column of dates, or else even steps]
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,

    /// The unit of Unix times [default: by their size]
    #[arg(long, value_name = "UNIT")]
    unix: Option<UnixUnit>,

    /// Take one series for each label in this column, or in several with commas between
    #[arg(long, value_name = "COLUMNS")]
    group: Vec<String>,

    /// Take rows for one series even if many have the same time
    #[arg(long)]
    one_series: bool,

    #[command(flatten)]
    file: Source,
}

/// What was read.
pub(super) struct SeriesFile<'a> {
    /// There is at least one.
    pub series: Vec<InputSeries>,
    pub clock: Clock,
    /// None for a reply of Prometheus.
    table: Option<SeriesTable<'a>>,
}

/// One series, in order of time.
pub(super) struct InputSeries {
    pub label: Option<String>,
    pub times: Vec<f64>,
    /// NaN is a gap. Prometheus may also send infinities.
    pub values: Vec<f64>,
    /// Each point's row in the frame, if it came from a table.
    rows: Vec<usize>,
}

/// A table, and the places of the columns that are used.
struct SeriesTable<'a> {
    table: FileTable<'a>,
    frame: Frame,
    target: usize,
    time: Option<usize>,
    groups: Vec<usize>,
}

impl SeriesSource {
    pub const HELP: &str = "A table with a header (text, xlsx or Parquet), or the JSON of a Prometheus range query; - reads standard input";

    pub fn path(&self) -> &Path {
        &self.file.file
    }

    /// A plain number among the `periods` says that a table's times are plain numbers too.
    pub fn read(&self, periods: &[Period]) -> Result<SeriesFile<'_>> {
        let contents = self.file.contents()?;
        if let Contents::Text(text) = &contents {
            if is_json(text) {
                return self.read_query(text);
            }
            prometheus::refuse_wrapped(text)?;
        }
        self.read_table(contents, !periods.iter().any(Period::is_plain))
    }

    fn read_query(&self, text: &str) -> Result<SeriesFile<'_>> {
        let flags = [
            ("--target", self.target.is_some()),
            ("--time", self.time.is_some()),
            ("--unix", self.unix.is_some()),
            ("--group", !self.group.is_empty()),
            ("--one-series", self.one_series),
        ];
        if let Some((flag, _)) = flags.into_iter().chain(self.file.flags()).find(|flag| flag.1) {
            bail!("{flag} is for tables; a reply of Prometheus names its own series and times");
        }
        let clock = Clock::Unix(UnixUnit::Seconds);
        Ok(SeriesFile { series: prometheus::read(text)?, clock, table: None })
    }

    fn read_table(&self, contents: Contents, may_be_unix: bool) -> Result<SeriesFile<'_>> {
        let table = self.file.table(contents, self.target.as_deref().or(self.time.as_deref()))?;
        ensure!(!table.lines().is_empty(), "the table has a header, but no rows");
        let groups = table.columns(&self.group)?;
        let (target, time) = columns::choose(&table, self, &groups, may_be_unix)?;
        let chosen = (time.iter().map(|&time| (time, Reading::Times)))
            .chain([(target, Reading::WithGaps)])
            .chain(groups.iter().skip(1).map(|&group| (group, Reading::Labels)));
        let frame = table.read(&chosen.collect_vec(), groups.first().copied(), &[])?;
        let clock = match time.map(|time| frame.column(time)) {
            None => Clock::Rows,
            Some(time) if time.is_date() => Clock::Days,
            Some(time) => {
                let likely = time.numbers().filter(|_| may_be_unix).and_then(UnixUnit::suiting);
                self.unix.or(likely).map_or(Clock::Numbers, Clock::Unix)
            }
        };
        ensure!(
            self.unix.is_none() || matches!(clock, Clock::Unix(_)),
            "--unix needs times that are numbers; name their column with --time"
        );
        let data = SeriesTable { table, frame, target, time, groups };
        let series = data.series();
        if !self.one_series {
            series.iter().try_for_each(|series| mixed::refuse_several(&data, series))?;
        }
        Ok(SeriesFile { series, clock, table: Some(data) })
    }
}

impl SeriesTable<'_> {
    /// The cell at a `row` of the frame, as the file has it.
    fn cell(&self, row: usize, column: usize) -> &str {
        self.table.cell(self.frame.table_rows[row], column)
    }

    /// The frame's groups, split by any further columns, in order of first appearance.
    fn series(&self) -> Vec<InputSeries> {
        let further = self.groups.iter().skip(1).map(|&group| self.frame.column(group));
        let labelled = self.frame.groups.iter().flat_map(|group| {
            let further = further.clone();
            group.rows.iter().map(move |&row| {
                let others = further.clone().filter_map(|column| column.label(row));
                (group.label.as_deref().into_iter().chain(others).collect_vec(), row)
            })
        });
        let groups = labelled.into_group_map().into_iter().sorted_by_key(|(_, rows)| rows[0]);
        groups.map(|(labels, rows)| self.observed(&labels, rows)).collect()
    }

    fn observed(&self, labels: &[&str], mut rows: Vec<usize>) -> InputSeries {
        let (target, time) =
            (self.frame.column(self.target), self.time.map(|time| self.frame.column(time)));
        if let Some(time) = time {
            rows.sort_by(|&a, &b| time.number(a).total_cmp(&time.number(b)));
        }
        let time_at = |(point, &row)| time.map_or(point as f64, |time| time.number(row));
        // Quotes keep the labels of two series from joining into the same text.
        let part = |label: &&str| match labels.len() > 1 && label.contains([',', '"']) {
            true => format!("\"{}\"", label.replace('"', "\"\"")),
            false => (*label).to_owned(),
        };
        InputSeries {
            label: (!labels.is_empty()).then(|| labels.iter().map(part).join(", ")),
            times: rows.iter().enumerate().map(time_at).collect(),
            values: rows.iter().map(|&row| target.number(row)).collect(),
            rows,
        }
    }
}

impl InputSeries {
    /// The values and the times from the point `first` on. An infinite value goes as a gap.
    pub fn tensors(&self, first: usize) -> [Option<pb::Tensor>; 2] {
        let finite = |&value: &f64| if value.is_finite() { value } else { f64::NAN };
        [&self.values, &self.times].map(|all| {
            Some(pb::Tensor::raw(&[all.len() - first], all[first..].iter().map(finite).collect()))
        })
    }

    /// What goes before a remark on this series.
    pub fn prefix(&self) -> String {
        self.label.as_ref().map_or(String::new(), |label| format!("{}: ", printable(label)))
    }
}

impl SeriesFile<'_> {
    pub fn value_name(&self) -> &str {
        self.table.as_ref().map_or("value", |data| &data.table.names()[data.target])
    }

    pub fn time_name(&self) -> &str {
        let Some(data) = &self.table else { return "time" };
        data.time.map_or("step", |time| &data.table.names()[time])
    }

    pub fn seasons(&self, periods: &[Period]) -> Result<Vec<pb::Season>> {
        periods.iter().map(|period| self.clock.season(period)).collect()
    }

    /// Says so if `series` has infinite values from the point `first` on.
    pub fn warn_of_infinities(&self, series: &InputSeries, first: usize) {
        let points = (first..series.values.len()).filter(|&at| series.values[at].is_infinite());
        if let points @ [earliest, ..] = &points.collect_vec()[..] {
            eprintln!(
                "warning: {}infinite values were taken for gaps: {}, the first at {}",
                series.prefix(),
                points.len(),
                self.written_time(series, *earliest)
            );
        }
    }

    /// The message of a `refusal` of the points of `series` from `first` on.
    pub fn explain(&self, refusal: &Status, series: &InputSeries, first: usize) -> String {
        let Some(data) = &self.table else { return explain(refusal) };
        let tensors = [("series", &[data.target][..]), ("time", data.time.as_slice())];
        data.frame.explain(refusal, &tensors, &series.rows[first..])
    }
}
