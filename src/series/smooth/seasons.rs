//! The seasons that a caller asks for, and their checks.

use crate::error::{Error, Number, Reason, Result};
use crate::loss::parameter;

/// The harmonics of a season whose detail is neither given nor estimated. They draw a smooth shape.
pub const DEFAULT_HARMONICS: usize = 6;
/// With given noises, a point takes time in the square of their number.
const MAX_HARMONICS: usize = 200;
/// A period that is a whole number of steps may come out short by this fraction.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Season {
    pub period: f64,
    pub harmonics: Option<usize>,
}

impl Season {
    /// How many harmonics points that are `step` apart can show.
    pub(super) fn visible(self, step: f64) -> usize {
        (self.period / step / 2.0 * (1.0 + ROUNDING)) as usize
    }
}

/// Checks the `seasons`, and counts their harmonics.
pub fn harmonics(seasons: &[Season]) -> Result<usize> {
    for (place, season) in seasons.iter().enumerate() {
        parameter::positive(&format!("seasons[{place}].period"), season.period)?;
        if season.harmonics == Some(0) {
            return Err(Error::parameter(
                &format!("seasons[{place}].harmonics"),
                0.0,
                "at least 1",
            ));
        }
    }
    let harmonics: usize =
        seasons.iter().map(|season| season.harmonics.unwrap_or(DEFAULT_HARMONICS)).sum();
    if harmonics > MAX_HARMONICS {
        return Err(Error::new(
            Reason::LimitExceeded,
            "seasons",
            format!("has {harmonics} harmonics in all; the limit is {MAX_HARMONICS}"),
        ));
    }
    Ok(harmonics)
}

/// Refuses a season that a series of this `span` and median `step` cannot show.
pub fn require_visible(seasons: &[Season], step: f64, span: f64) -> Result<()> {
    for (place, season) in seasons.iter().enumerate() {
        let refuse = |reason, why: String| {
            Err(Error::new(
                reason,
                format!("seasons[{place}].period"),
                format!("is {}, but {why}. Is it in the unit of time?", Number(season.period)),
            ))
        };
        if season.visible(step) == 0 {
            return refuse(
                Reason::InvalidParameter,
                format!("a cycle needs two steps, and the median step is {}", Number(step)),
            );
        } else if season.period > (span + step) * (1.0 + ROUNDING) {
            return refuse(
                Reason::TooFewRows,
                format!("the series covers only {}", Number(span + step)),
            );
        }
    }
    Ok(())
}
