//! The flags of `lossd smooth`.

use std::path::PathBuf;

use anyhow::Result;

use crate::api::pb;
use crate::cli::paths::refuse_overwriting;
use crate::cli::remote::Remote;
use crate::cli::series::{Period, SeriesFile, SeriesSource};
use crate::cli::spec;

#[derive(Debug, clap::Args)]
#[command(mut_arg("file", |file| file.help(SeriesSource::HELP)))]
pub struct Arguments {
    /// A season's length: 24h, 7d or 1y beside dates, and otherwise a number. 24h:12 gives it twelve harmonics. May be given again [default: those that the series shows]
    #[arg(long, value_name = "LENGTH", value_parser = Period::parse, value_delimiter = ',')]
    pub period: Vec<Period>,

    /// Look for no seasons
    #[arg(long, conflicts_with = "period")]
    pub no_seasons: bool,

    /// Let the trend be a level with no slope
    #[arg(long)]
    no_slope: bool,

    /// How many points to forecast
    #[arg(long, value_name = "POINTS", default_value_t = 0)]
    horizon: u32,

    /// The coverage of the forecast's interval [default: 0.95]
    #[arg(long, value_parser = spec::level, requires = "horizon")]
    level: Option<f64>,

    /// A floor under the noise's standard deviation, in the target's units
    #[arg(long, value_name = "SCALE")]
    min_scale: Option<f64>,

    /// Flag points beyond this many standard deviations [default: by the series' length and tails]
    #[arg(long, value_name = "SCORE")]
    outlier_threshold: Option<f64>,

    /// Write each row's results, and then the forecast, as CSV
    #[arg(long, value_name = "FILE")]
    pub rows: Option<PathBuf>,

    /// Draw the series as SVG
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,

    /// Print each series' SmoothResponse as JSON, with its points in order of time
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub source: SeriesSource,

    #[command(flatten)]
    pub remote: Remote,
}

impl Arguments {
    pub fn check_outputs(&self) -> Result<()> {
        refuse_overwriting(
            &[("the input", self.source.path())],
            &[("--rows", &self.rows), ("--plot", &self.plot)],
        )
    }

    /// A request without its data.
    pub fn options(&self, file: &SeriesFile) -> Result<pb::SmoothRequest> {
        Ok(pb::SmoothRequest {
            trend: if self.no_slope { pb::Trend::Level } else { pb::Trend::Unspecified }.into(),
            seasons: file.seasons(&self.period)?,
            no_seasons: self.no_seasons,
            horizon: self.horizon,
            coverage: self.level,
            min_scale: self.min_scale,
            outlier_threshold: self.outlier_threshold,
            ..Default::default()
        })
    }
}
