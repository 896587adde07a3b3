//! An axis of a plot: where a value falls, and where the ticks go.

use itertools::Itertools;

use super::calendar;
use crate::cli::text::rounded;

/// The values take up this fraction of the axis, which leaves a margin at both ends.
const FILLED: f64 = 0.94;

/// What an axis measures.
#[derive(Clone)]
pub enum AxisScale {
    Numbers,
    /// Positive numbers, with each power of ten as long as the next. 0 may stand at the power `zero`.
    Logarithmic {
        zero: Option<f64>,
    },
    /// Days since 1970.
    Dates,
    /// These labels, at 0, 1 and so on.
    Categories(Vec<String>),
}

impl AxisScale {
    /// The scale for these numbers: logarithmic if they are positive, and most would crowd the left end.
    pub fn suiting(values: impl Iterator<Item = f64>) -> Self {
        /// Up to this ratio of the greatest value to the median, a plain axis has room for the rest.
        const MOST_SKEW: f64 = 30.0;
        let sorted = values.sorted_unstable_by(f64::total_cmp).collect_vec();
        match sorted[..] {
            [low, .., high] if low > 0.0 && high / MOST_SKEW > sorted[sorted.len() / 2] => {
                Self::Logarithmic { zero: None }
            }
            _ => Self::Numbers,
        }
    }

    /// A logarithmic scale, on which a control with no dose stands a power of ten or two below the least.
    pub fn of_doses(values: impl Iterator<Item = f64>) -> Self {
        let (zeros, doses): (Vec<f64>, Vec<f64>) = values.partition(|&dose| dose <= 0.0);
        let least = doses.into_iter().fold(f64::MAX, f64::min);
        Self::Logarithmic { zero: zeros.first().map(|_| least.log10().floor() - 1.0) }
    }

    /// Where `value` stands along the axis.
    fn position(&self, value: f64) -> f64 {
        match *self {
            Self::Logarithmic { zero } => value.log10().max(zero.unwrap_or(f64::NEG_INFINITY)),
            _ => value,
        }
    }

    /// The value that stands this `fraction` of the way from `low` to `high`.
    pub fn between(&self, low: f64, high: f64, fraction: f64) -> f64 {
        let position = (1.0 - fraction) * self.position(low) + fraction * self.position(high);
        if matches!(self, Self::Logarithmic { .. }) { 10_f64.powf(position) } else { position }
            .clamp(low, high)
    }
}

/// Holds its middle and half its span, as the whole span may overflow.
pub struct PlotAxis<'a> {
    middle: f64,
    reach: f64,
    pixels: [f64; 2],
    scale: &'a AxisScale,
}

impl<'a> PlotAxis<'a> {
    pub fn over(values: impl Iterator<Item = f64>, pixels: [f64; 2], scale: &'a AxisScale) -> Self {
        let (low, high) = match scale {
            AxisScale::Categories(labels) => (-0.5, labels.len() as f64 - 0.5),
            _ => {
                values.map(|value| scale.position(value)).minmax().into_option().unwrap_or_default()
            }
        };
        let (middle, reach) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
        Self {
            middle,
            reach: if reach > 0.0 { reach } else { middle.abs().max(1.0) },
            pixels,
            scale,
        }
    }

    /// To a tenth of a pixel. A value beyond the axis stops at its end.
    pub fn pixel(&self, value: f64) -> f64 {
        let value = self.scale.position(value);
        let fraction = (0.5 + 0.5 * FILLED * ((value - self.middle) / self.reach)).clamp(0.0, 1.0);
        (10.0 * (self.pixels[0] + fraction * (self.pixels[1] - self.pixels[0]))).round() / 10.0
    }

    /// Each tick's pixel and label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        /// As many as the width of a panel has room for.
        const MOST_DATES: u32 = 7;
        self.ticks_with_dates(MOST_DATES)
    }

    /// The same, with about this many at `most` if they are dates.
    pub fn ticks_with_dates(&self, most: u32) -> Vec<(f64, String)> {
        let reach = self.reach / FILLED;
        let ticks = match self.scale {
            AxisScale::Categories(labels) => {
                Some((0..).map(f64::from).zip(labels.clone()).collect())
            }
            AxisScale::Dates => calendar::ticks(self.middle - reach, self.middle + reach, most),
            AxisScale::Logarithmic { zero } => Some(self.powers_of_ten(*zero)),
            AxisScale::Numbers => None,
        };
        let ticks = ticks.unwrap_or_else(|| self.round_numbers());
        ticks.into_iter().map(|(value, label)| (self.pixel(value), label)).collect()
    }

    fn powers_of_ten(&self, zero: Option<f64>) -> Vec<(f64, String)> {
        /// More labels than this would run into each other.
        const MOST: f64 = 8.0;
        let reach = self.reach / FILLED;
        let least = zero.map_or(self.middle - reach, |zero| zero + 1.0);
        let powers = least.ceil() as i32..=(self.middle + reach).floor() as i32;
        let shown =
            powers.step_by((2.0 * reach / MOST) as usize + 1).map(|power| 10_f64.powi(power));
        zero.map(|_| 0.0)
            .into_iter()
            .chain(shown)
            .map(|value| (value, rounded(value, 12)))
            .collect()
    }

    /// About six multiples of 1, 2 or 5 times a power of ten.
    fn round_numbers(&self) -> Vec<(f64, String)> {
        let least = self.reach / 3.5;
        let power = 10_f64.powf(least.log10().floor());
        let step = power
            * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0);
        let values = (-4..=4).map(|count| ((self.middle / step).round() + f64::from(count)) * step);
        let shown =
            values.filter(|value| (value - self.middle).abs() / self.reach <= FILLED.recip());
        shown.map(|value| (value, rounded(value, 12))).collect()
    }
}
