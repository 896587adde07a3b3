//! Reading the columns of new rows as the fit read its own.

use anyhow::Result;
use itertools::Itertools;

use crate::api::pb;
use crate::cli::column_roles::ColumnRoles;
use crate::cli::table::{FileTable, Frame, FrameColumn, Reading, column_of_numbers};
use crate::cli::text::{note, quoted};

/// Some of the models' columns, each with its place in a file.
pub(super) struct NamedColumns<'a> {
    roles: &'a ColumnRoles<'a>,
    pub places: Vec<(&'a str, usize)>,
}

impl<'a> NamedColumns<'a> {
    pub fn find(table: &FileTable, names: &[&'a str], roles: &'a ColumnRoles<'a>) -> Result<Self> {
        let places = names.iter().map(|&name| anyhow::Ok((name, table.column(name)?)));
        Ok(Self { roles, places: places.try_collect()? })
    }

    pub fn reading(&self, name: &str) -> Reading {
        if self.roles.takes_labels(name) { Reading::Labels } else { Reading::Numbers }
    }

    /// Reads these columns and the `numeric` ones, and sorts the rows by their `group`.
    pub fn read(
        &self,
        table: &FileTable,
        numeric: &[usize],
        group: Option<usize>,
    ) -> Result<Frame> {
        let named = self.places.iter().map(|&(name, column)| (column, self.reading(name)));
        let numeric = numeric.iter().map(|&column| (column, Reading::Numbers));
        let mut frame = table.read(&named.chain(numeric).collect_vec(), group, &[])?;
        for &(name, place) in &self.places {
            frame.column_mut(place).into_iter().for_each(|own| self.respell(table, name, own));
        }
        Ok(frame)
    }

    /// Matches the labels that are numbers to the models' levels.
    pub fn respell(&self, table: &FileTable, name: &str, column: &mut FrameColumn) {
        let first = column.respell(&self.roles.levels(name), table.given_mark());
        // The fit too took the numbers of `factor(x)` by their values, but ids by their spelling.
        if let Some([label, level]) = first.filter(|_| self.roles.is_grouping(name)) {
            note(format!(
                "{} in column {} is taken for the level {}, which is the same number",
                quoted(&label),
                quoted(&column.name),
                quoted(&level)
            ));
        }
    }

    /// These `rows` of the `frame` that was read.
    pub fn table(&self, frame: &Frame, rows: &[usize]) -> pb::Table {
        let columns = self.places.iter().map(|&(name, own)| frame.column(own).message(name, rows));
        let mut columns = columns.collect_vec();
        if columns.is_empty() {
            // A model of location uses no column, and one is sent only to say how many rows there are.
            columns.push(column_of_numbers("row", vec![0_u8; rows.len()]));
        }
        pb::Table { columns }
    }
}
