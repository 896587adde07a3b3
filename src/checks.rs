//! Refusals that the calls on series, matrices and centres share.

use crate::error::{Error, Reason, Result};
use crate::loss::parameter;
use crate::numeric::Tensor;

/// The elements of the field `name`, which must all be finite.
pub fn finite_values(name: &str, tensor: &Tensor<'_>) -> Result<Vec<f64>> {
    let values: Vec<f64> = tensor.to_vec(0..tensor.len());
    match values.iter().position(|value| !value.is_finite()) {
        Some(place) => Err(tensor.refuse(name, place, "it must be finite")),
        None => Ok(values),
    }
}

/// Refuses a result that is not finite, and blames the data in the field `name`.
pub fn require_finite<'a>(name: &str, results: impl IntoIterator<Item = &'a f64>) -> Result<()> {
    match results.into_iter().all(|value| value.is_finite()) {
        true => Ok(()),
        false => Err(overflow(name)),
    }
}

pub fn overflow(name: &str) -> Error {
    Error::new(Reason::Overflow, name, "gives a result beyond the range of float64; rescale it")
}

/// Refuses any of the named `parameters` that is set, and not above 0.
pub fn require_positive<const N: usize>(parameters: [(&str, Option<f64>); N]) -> Result<()> {
    let mut given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    given.try_for_each(|(name, value)| parameter::positive(name, value).map(drop))
}

/// Refuses the first of the named `fields` that is set, since it would be ignored.
pub fn refuse_any<const N: usize>(fields: [(&str, bool); N], why: &str) -> Result<()> {
    match fields.into_iter().find(|(_, is_set)| *is_set) {
        Some((name, _)) => {
            Err(Error::new(Reason::InvalidParameter, name, format!("is set, but {why}")))
        }
        None => Ok(()),
    }
}
