//! The flags of `lossd watch`.

use std::path::PathBuf;

use anyhow::Result;

use crate::api::pb;
use crate::cli::paths::refuse_overwriting;
use crate::cli::remote::Remote;
use crate::cli::series::{Period, SeriesFile, SeriesSource};

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("file", |file| file.help(SeriesSource::HELP)),
    after_help = "The exit status is 0 if no new point alarms, 3 if one does, 1 after an error, and 2 for wrong flags."
)]
pub struct Arguments {
    /// What has been learnt of each series. It is created if it is absent, and replaced after each run that succeeds
    #[arg(long, value_name = "FILE")]
    pub state: PathBuf,

    /// A season's length: 24h, 7d or 1y beside dates, and otherwise a number. May be given again
    #[arg(long, value_name = "LENGTH", value_parser = Period::parse, value_delimiter = ',')]
    pub period: Vec<Period>,

    /// The side on which points alarm
    #[arg(long, value_name = "SIDE", default_value = "both")]
    direction: AlarmSide,

    /// A point this near to what was expected never alarms; in the values' units
    #[arg(long, value_name = "CHANGE", allow_negative_numbers = true)]
    min_change: Option<f64>,

    /// A higher one narrows the band, and so gives more alarms [default: 1]
    #[arg(long, value_name = "FACTOR", allow_negative_numbers = true)]
    sensitivity: Option<f64>,

    /// Write the results for each new row as CSV
    #[arg(long, value_name = "FILE")]
    pub rows: Option<PathBuf>,

    /// Draw the series as SVG
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,

    /// Print each series' new events and its WatchResponse as JSON, even if all is well
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub source: SeriesSource,

    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum AlarmSide {
    Both,
    Up,
    Down,
}

impl Arguments {
    /// A request without its data and its state.
    pub fn options(&self, file: &SeriesFile) -> Result<pb::WatchRequest> {
        let direction = match self.direction {
            AlarmSide::Both => pb::Direction::Both,
            AlarmSide::Up => pb::Direction::Up,
            AlarmSide::Down => pb::Direction::Down,
        };
        Ok(pb::WatchRequest {
            seasons: file.seasons(&self.period)?,
            direction: direction.into(),
            min_change: self.min_change,
            sensitivity: self.sensitivity,
            ..Default::default()
        })
    }

    /// Writing a report must destroy neither the state nor the series.
    pub fn check_outputs(&self) -> Result<()> {
        refuse_overwriting(
            &[("--state", &self.state), ("the input", self.source.path())],
            &[("--rows", &self.rows), ("--plot", &self.plot)],
        )
    }
}
