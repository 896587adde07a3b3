//! Smoothing, forecasting, filtering and watching series.
//!
//! Each request has `cost`, which checks whatever needs no look at the data, and `solve`.

pub mod filter;
pub mod smooth;
pub mod watch;

use crate::error::Result;
use crate::numeric::Tensor;

/// The elements of the field `series`, in which NaN is a gap.
fn values_with_gaps(series: &Tensor<'_>) -> Result<Vec<f64>> {
    let values: Vec<f64> = series.to_vec(0..series.len());
    match values.iter().position(|value| value.is_infinite()) {
        Some(place) => Err(series.refuse("series", place, "it must be finite, or NaN for a gap")),
        None => Ok(values),
    }
}
