//! The ranges that parameters may have. Each check returns the value that it passed.

use crate::error::{Error, Number, Result};

/// A product of four numbers in this range is still a normal `f32`.
const MODERATE: std::ops::RangeInclusive<f64> = 1e-9..=1e9;

fn check(name: &str, value: f64, within: bool, allowed: impl std::fmt::Display) -> Result<f64> {
    if within && value.is_finite() {
        Ok(value)
    } else {
        Err(Error::parameter(name, value, allowed))
    }
}

pub(crate) fn finite(name: &str, value: f64) -> Result<f64> {
    check(name, value, true, "finite")
}

pub(crate) fn positive(name: &str, value: f64) -> Result<f64> {
    check(name, value, value > 0.0, "finite and above 0")
}

pub(crate) fn non_negative(name: &str, value: f64) -> Result<f64> {
    check(name, value, value >= 0.0, "finite and at least 0")
}

pub(crate) fn fraction(name: &str, value: f64) -> Result<f64> {
    check(name, value, (0.0..=1.0).contains(&value), "in [0, 1]")
}

pub(crate) fn between(name: &str, value: f64, low: f64, high: f64) -> Result<f64> {
    let allowed = format_args!("strictly between {} and {}", Number(low), Number(high));
    check(name, value, low < value && value < high, allowed)
}

/// Applies `check` to every entry of a list.
pub(crate) fn each(
    name: &str,
    list: Vec<f64>,
    check: fn(&str, f64) -> Result<f64>,
) -> Result<Vec<f64>> {
    match list.iter().position(|&value| check(name, value).is_err()) {
        Some(index) => check(name, list[index]).map(|_| list).map_err(|error| error.at([index])),
        None => Ok(list),
    }
}

/// Whether `f32` arithmetic can carry these parameters, and products of a few of them.
pub(crate) fn are_moderate(values: &[f64]) -> bool {
    values.iter().all(|value| *value == 0.0 || MODERATE.contains(&value.abs()))
}
