//! `--baseline`: the rows that predictions are differences from.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;

use super::reading::NamedColumns;
use crate::api::{pb, rpc::Status};
use crate::cli::column_roles::ColumnRoles;
use crate::cli::names;
use crate::cli::table::{FileTable, Frame, FrameColumn, Source};
use crate::cli::text::quoted;

pub(super) enum BaselineRows<'a> {
    /// Each row itself, with other values in the columns of these names. Each has one row.
    Settings(Vec<(&'a str, FrameColumn)>),
    /// One row for all of the table's, or one for each.
    File { columns: NamedColumns<'a>, frame: Box<Frame>, is_one_row: bool },
}

impl<'a> BaselineRows<'a> {
    /// From the flag's values, for the `columns` of `table`, which is read from `source`.
    pub fn new(
        given: &[String],
        (source, table): (&Source, &FileTable),
        columns: &NamedColumns<'a>,
        roles: &'a ColumnRoles<'a>,
    ) -> Result<Option<Self>> {
        let names = columns.places.iter().map(|&(name, _)| name).collect_vec();
        let rows = match given {
            [] => return Ok(None),
            [path] if !path.contains('=') || Path::new(path).is_file() => {
                ensure!(
                    path != "-" || source.file.as_os_str() != "-",
                    "the table and --baseline cannot both be standard input"
                );
                Self::of_file(&source.with_file(path.into()), table.lines().len(), &names, roles)
            }
            settings => Self::of_settings(settings, table, columns, &names),
        };
        rows.map(Some).context("--baseline")
    }

    fn of_file(
        source: &Source,
        rows: usize,
        names: &[&'a str],
        roles: &'a ColumnRoles<'a>,
    ) -> Result<Self> {
        let table = source.open(names.first().copied())?;
        let count = table.lines().len();
        ensure!(
            count == 1 || count == rows,
            "the file has {count} rows; it must have one, or the table's {rows}"
        );
        let columns = NamedColumns::find(&table, names, roles)?;
        Ok(Self::File {
            frame: columns.read(&table, &[], None)?.into(),
            columns,
            is_one_row: count == 1,
        })
    }

    fn of_settings(
        lists: &[String],
        table: &FileTable,
        columns: &NamedColumns<'a>,
        names: &[&'a str],
    ) -> Result<Self> {
        // A comma may also be part of a value.
        let settings =
            lists.iter().flat_map(|list| match list.split(',').all(|own| own.contains('=')) {
                true => list.split(',').collect(),
                false => vec![list.as_str()],
            });
        let setting = |setting: &str| {
            let (name, cell) = (setting.split_once('='))
                .with_context(|| format!("{} is not COLUMN=VALUE", quoted(setting)))?;
            let (name, place) = columns.places[names::find("input", name, names)?];
            let value = table.constant(place, cell.trim(), columns.reading(name));
            let mut value = value.map_err(|error| anyhow!("{}: {error}", quoted(setting)))?;
            columns.respell(table, name, &mut value);
            anyhow::Ok((name, value))
        };
        let settings: Vec<_> = settings.map(setting).try_collect()?;
        match settings.iter().map(|(name, _)| name).duplicates().next() {
            Some(twice) => Err(anyhow!("{} is set twice", quoted(twice))),
            None => Ok(Self::Settings(settings)),
        }
    }

    /// Whether this row of the table has a baseline, which it lacks if that was skipped.
    pub fn covers(&self, table_row: usize) -> bool {
        matches!(self, Self::Settings(_)) || !self.rows_for([table_row]).is_empty()
    }

    /// The rows of the file's frame that go with these of the table.
    fn rows_for(&self, table_rows: impl IntoIterator<Item = usize>) -> Vec<usize> {
        match self {
            Self::File { frame, is_one_row: false, .. } => {
                let found = table_rows.into_iter().map(|row| frame.table_rows.binary_search(&row));
                found.flatten().collect()
            }
            _ => vec![0],
        }
    }

    /// The baseline of `own`, which holds these `rows` of the table's `frame`.
    pub fn table(&self, own: &pb::Table, frame: &Frame, rows: &[usize]) -> pb::Table {
        match self {
            Self::File { columns, frame: theirs, .. } => {
                columns.table(theirs, &self.rows_for(rows.iter().map(|&row| frame.table_rows[row])))
            }
            Self::Settings(settings) => {
                let column = |own: &pb::Column| match settings.iter().find(|set| set.0 == own.name)
                {
                    Some((name, value)) => value.message(name, &vec![0; rows.len()]),
                    None => own.clone(),
                };
                pb::Table { columns: own.columns.iter().map(column).collect() }
            }
        }
    }

    /// The message of a `refusal` of the baseline of these `rows` of the table's `frame`.
    pub fn explain(&self, refusal: &Status, frame: &Frame, rows: &[usize]) -> String {
        let problem = match self {
            Self::File { frame: theirs, .. } => {
                let rows = self.rows_for(rows.iter().map(|&row| frame.table_rows[row]));
                theirs.explain(refusal, &[], &rows)
            }
            Self::Settings(_) => frame.explain(refusal, &[], rows),
        };
        format!("--baseline: {problem}")
    }
}
