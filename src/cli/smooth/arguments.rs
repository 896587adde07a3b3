//! The flags of `lossd smooth`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::{Span, SpanRelativeTo, Unit};

use crate::api::pb;
use crate::cli::remote::Remote;
use crate::cli::spec;
use crate::cli::table::Source;

/// The mean over the Gregorian calendar's cycle.
const DAYS_A_YEAR: f64 = 365.2425;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The column of values, in which an empty cell is a gap [default: the only column of numbers]
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,

    /// The column of times, as dates or numbers [default: the only column of dates, or else even steps]
    #[arg(long, value_name = "COLUMN")]
    pub time: Option<String>,

    /// Smooth one series for each label in this column
    #[arg(long, value_name = "COLUMN")]
    pub group: Option<String>,

    /// A season's length: 24h, 7d or 1y beside dates, and otherwise a number. 24h:12 gives it twelve harmonics. May be given again
    #[arg(long, value_name = "LENGTH", value_parser = period, value_delimiter = ',')]
    period: Vec<Period>,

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
    pub source: Source,

    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Clone, Debug)]
struct Period {
    season: pb::Season,
    /// Whether it had a unit, and so is in days.
    is_duration: bool,
}

fn period(text: &str) -> Result<Period> {
    let (length, harmonics) = match text.split_once(':') {
        Some((length, count)) => {
            (length, Some(count.parse().context("the harmonics must be a count")?))
        }
        None => (text, None),
    };
    let (period, is_duration) = match length.parse() {
        Ok(number) => (number, false),
        Err(_) => {
            let span: Span = length
                .parse()
                .ok()
                .context("give a number, or a duration such as 30min, 24h, 7d or 1y")?;
            let years = f64::from(span.get_years()) + f64::from(span.get_months()) / 12.0;
            let rest =
                span.years(0).months(0).total((Unit::Day, SpanRelativeTo::days_are_24_hours()))?;
            (years * DAYS_A_YEAR + rest, true)
        }
    };
    Ok(Period { season: pb::Season { period, harmonics }, is_duration })
}

impl Arguments {
    /// A request without its data, for times that are dates or not.
    pub fn options(&self, has_dates: bool) -> Result<pb::SmoothRequest> {
        // Beside dates, 24 could mean that many steps or that many days.
        match self.period.iter().find(|own| own.is_duration != has_dates) {
            Some(_) if has_dates => {
                bail!("the times are dates, so --period needs a unit, as in 24h, 7d or 1y")
            }
            Some(_) => {
                bail!("the times are not dates, so --period must be a plain number, in their unit")
            }
            None => {}
        }
        Ok(pb::SmoothRequest {
            trend: if self.no_slope { pb::Trend::Level } else { pb::Trend::Linear }.into(),
            seasons: self.period.iter().map(|own| own.season).collect(),
            horizon: self.horizon,
            coverage: self.level,
            min_scale: self.min_scale,
            outlier_threshold: self.outlier_threshold,
            ..Default::default()
        })
    }
}
