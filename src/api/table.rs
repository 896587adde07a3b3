//! Tables from the wire, without copying their columns.

use super::pb::{self, column::Contents};
use super::tensor::{Form, decoded_bytes};
use crate::error::{Error, Reason, Result};
use crate::fit::{Column, Table};

/// A decoded string takes this much beside its text: its struct, room in its list, and the
/// allocator's rounding.
const STRING_BYTES: usize = 64;
/// A decoded column takes this much beside its rows.
const COLUMN_BYTES: usize = 512;

/// The memory that decoding has taken for `strings`.
pub(super) fn string_bytes(strings: &[String]) -> f64 {
    strings.iter().map(|text| text.len() + STRING_BYTES).sum::<usize>() as f64
}

impl pb::Column {
    /// Its numbers or its codes.
    pub fn tensor(&self) -> Option<&pb::Tensor> {
        match self.contents.as_ref()? {
            Contents::Numbers(numbers) => Some(numbers),
            Contents::Labels(labels) => labels.codes.as_ref(),
        }
    }

    /// Takes it over as a column of a table.
    fn into_domain(self) -> Result<(String, Column<'static>)> {
        let refuse =
            |reason, problem: &str| Error::new(reason, "table", problem).in_column(&self.name);
        let checked = |tensor: pb::Tensor| {
            let malformed = |error: Error| {
                refuse(error.reason(), &format!("is not a valid tensor: its {error}"))
            };
            tensor.into_domain().map_err(malformed)
        };
        let column = match self.contents {
            None => return Err(refuse(Reason::MissingField, "has neither numbers nor labels")),
            Some(Contents::Numbers(numbers)) => Column::Numbers(checked(numbers)?),
            Some(Contents::Labels(pb::Labels { values, codes: None, levels })) => {
                Column::Labels { values, levels }
            }
            Some(Contents::Labels(pb::Labels { values, codes: Some(codes), levels }))
                if values.is_empty() =>
            {
                Column::Codes { codes: checked(codes)?, levels }
            }
            Some(_) => {
                return Err(refuse(
                    Reason::InvalidParameter,
                    "has both values and codes; send one of them",
                ));
            }
        };
        Ok((self.name, column))
    }
}

impl pb::Table {
    pub(crate) fn into_domain(self) -> Result<Table<'static>> {
        Table::new(
            self.columns.into_iter().map(pb::Column::into_domain).collect::<Result<Vec<_>>>()?,
        )
    }

    /// The form of its first tensor, if it has one.
    pub(super) fn form(&self) -> Option<Form> {
        self.columns.iter().find_map(pb::Column::tensor).map(Form::of_tensor)
    }

    /// The memory that decoding has taken beyond the message's own bytes.
    pub(super) fn decoded_bytes(&self) -> f64 {
        let each = |column: &pb::Column| match &column.contents {
            Some(Contents::Labels(labels)) => {
                string_bytes(&labels.values)
                    + string_bytes(&labels.levels)
                    + decoded_bytes([&labels.codes])
            }
            Some(Contents::Numbers(numbers)) => size_of_val(&numbers.values[..]) as f64,
            None => 0.0,
        };
        self.columns
            .iter()
            .map(|column| each(column) + (COLUMN_BYTES + column.name.len()) as f64)
            .sum()
    }
}

/// An item's table, with the columns of a batch's `common` one wherever it lacks them.
pub(super) fn merged(
    own: Option<Table<'static>>,
    common: &Option<Table<'static>>,
) -> Option<Table<'static>> {
    match (own, common) {
        (Some(own), Some(common)) => Some(own.over(common)),
        (own, common) => own.or_else(|| common.clone()),
    }
}
