//! Enum fields, which protobuf leaves open to any number.

use super::descriptors;
use crate::error::{Error, Reason, Result};

/// Reads the enum field `name`. An unknown value is refused, never taken for the default.
pub(super) fn known<E: TryFrom<i32>>(name: &str, enumeration: &str, value: i32) -> Result<E> {
    E::try_from(value).map_err(|_| {
        let known = descriptors().get_enum_by_name(&format!("lossd.v1.{enumeration}"));
        let names: Vec<_> = known
            .iter()
            .flat_map(|known| known.values())
            .map(|value| format!("{} ({})", value.name(), value.number()))
            .collect();
        Error::new(
            Reason::UnknownField,
            name,
            format!("is {value}; it must be one of {}", names.join(", ")),
        )
    })
}
