//! An axis of a plot: where a value falls, and where the ticks go.

use itertools::Itertools;
use jiff::{SignedDuration, civil};

use crate::cli::text::rounded;

/// Holds its middle and half its span, as the whole span may overflow.
pub struct Axis {
    middle: f64,
    reach: f64,
    pixels: [f64; 2],
    is_date: bool,
}

impl Axis {
    pub fn over(values: impl Iterator<Item = f64>, pixels: [f64; 2], is_date: bool) -> Self {
        let (low, high) = values.minmax().into_option().unwrap_or_default();
        let (middle, reach) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
        Self {
            middle,
            reach: if reach > 0.0 { reach } else { middle.abs().max(1.0) },
            pixels,
            is_date,
        }
    }

    pub fn pixel(&self, value: f64) -> f64 {
        let fraction = 0.5 + 0.47 * ((value - self.middle) / self.reach);
        (10.0 * (self.pixels[0] + fraction * (self.pixels[1] - self.pixels[0]))).round() / 10.0
    }

    /// Round values, each with its pixel.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let power = 10_f64.powf((self.reach / 3.0).log10().floor());
        let step = power
            * [1.0, 2.0, 5.0]
                .into_iter()
                .find(|factor| factor * power >= self.reach / 3.0)
                .unwrap_or(10.0);
        let values =
            (-4..=4).map(move |count| ((self.middle / step).round() + f64::from(count)) * step);
        values.filter(|value| (value - self.middle).abs() / self.reach <= 1.06).map(move |value| {
            let since = SignedDuration::try_from_secs_f64((value * 86_400.0).round())
                .ok()
                .filter(|_| self.is_date);
            let moment = since.and_then(|since| {
                civil::DateTime::from(civil::date(1970, 1, 1)).checked_add(since).ok()
            });
            let shown = moment.map(|moment| {
                moment.strftime(if step < 1.0 { "%m-%d %H:%M" } else { "%F" }).to_string()
            });
            (self.pixel(value), shown.unwrap_or_else(|| rounded(value, 12)))
        })
    }
}
