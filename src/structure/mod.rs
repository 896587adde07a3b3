//! Robust estimates for series, incomplete matrices and clouds of points.
//!
//! Each request has `cost`, which checks whatever needs no look at the data, and `solve`.

pub mod barycenter;
pub mod center;
pub mod complete;
mod lbfgs;
pub mod smooth;

use crate::error::{Error, Reason, Result};
use crate::fit::robust::NORMAL_MAD;
use crate::loss::parameter;
use crate::numeric::distributions::FalseAlarms;
use crate::numeric::{Tensor, median};

/// Under a default threshold, one clean table in a hundred has an outlier.
const FALSE_ALARMS: FalseAlarms = FalseAlarms { each_side: 0.005 };

/// The elements of the field `name`, which must all be finite.
fn finite_values(name: &str, tensor: &Tensor<'_>) -> Result<Vec<f64>> {
    let values: Vec<f64> = tensor.to_vec(0..tensor.len());
    match values.iter().position(|value| !value.is_finite()) {
        Some(place) => Err(tensor.refuse(name, place, "it must be finite")),
        None => Ok(values),
    }
}

/// Refuses a result that is not finite, and blames the data in the field `name`.
fn require_finite<'a>(name: &str, results: impl IntoIterator<Item = &'a f64>) -> Result<()> {
    match results.into_iter().all(|value| value.is_finite()) {
        true => Ok(()),
        false => Err(overflow(name)),
    }
}

fn overflow(name: &str) -> Error {
    Error::new(Reason::Overflow, name, "gives a result beyond the range of float64; rescale it")
}

/// Refuses any of the named `parameters` that is set, and not above 0.
fn require_positive<const N: usize>(parameters: [(&str, Option<f64>); N]) -> Result<()> {
    let mut given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    given.try_for_each(|(name, value)| parameter::positive(name, value).map(drop))
}

/// Refuses the first of the named `fields` that is set, since it would be ignored.
fn refuse_any<const N: usize>(fields: [(&str, bool); N], why: &str) -> Result<()> {
    match fields.into_iter().find(|(_, is_set)| *is_set) {
        Some((name, _)) => {
            Err(Error::new(Reason::InvalidParameter, name, format!("is set, but {why}")))
        }
        None => Ok(()),
    }
}

/// The median, or 0 if there are no `values`.
fn median_of(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    if values.is_empty() { 0.0 } else { median(&mut values) }
}

/// The median size of `residuals`, scaled to estimate a normal standard deviation.
fn mad(residuals: impl IntoIterator<Item = f64>) -> f64 {
    median_of(residuals.into_iter().map(f64::abs)) / NORMAL_MAD
}

/// Huber's loss of one residual, and its IRLS weight. These solvers meet residuals one at a time.
#[inline(always)]
fn huber(residual: f64, delta: f64) -> (f64, f64) {
    let (size, clipped) = (residual.abs(), residual.abs().min(delta));
    (clipped * (size - clipped / 2.0), delta / size.max(delta))
}
