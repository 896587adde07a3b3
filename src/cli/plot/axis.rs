//! An axis of a plot: where a value falls, and where the ticks go.

use itertools::Itertools;

use super::calendar;
use crate::cli::text::rounded;

/// The values take up this fraction of the axis, which leaves a margin at both ends.
const FILLED: f64 = 0.94;

/// What an axis measures.
#[derive(Clone)]
pub enum Scale {
    Numbers,
    /// Days since 1970.
    Dates,
    /// These labels, at 0, 1 and so on.
    Categories(Vec<String>),
}

/// Holds its middle and half its span, as the whole span may overflow.
pub struct Axis<'a> {
    middle: f64,
    reach: f64,
    pixels: [f64; 2],
    scale: &'a Scale,
}

impl<'a> Axis<'a> {
    pub fn over(values: impl Iterator<Item = f64>, pixels: [f64; 2], scale: &'a Scale) -> Self {
        let (low, high) = match scale {
            Scale::Categories(labels) => (-0.5, labels.len() as f64 - 0.5),
            _ => values.minmax().into_option().unwrap_or_default(),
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
        let fraction = (0.5 + 0.5 * FILLED * ((value - self.middle) / self.reach)).clamp(0.0, 1.0);
        (10.0 * (self.pixels[0] + fraction * (self.pixels[1] - self.pixels[0]))).round() / 10.0
    }

    /// Each tick's pixel and label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let reach = self.reach / FILLED;
        let ticks = match self.scale {
            Scale::Categories(labels) => Some((0..).map(f64::from).zip(labels.clone()).collect()),
            Scale::Dates => calendar::ticks(self.middle - reach, self.middle + reach),
            Scale::Numbers => None,
        };
        let ticks = ticks.unwrap_or_else(|| self.round_numbers());
        ticks.into_iter().map(|(value, label)| (self.pixel(value), label)).collect()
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
