//! A sheet of an xlsx workbook as text, so that its header is found as that of any table is.

use std::io::{self, Cursor};
use std::iter::repeat_n;

use anyhow::{Context, Result, ensure};
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use itertools::Itertools;
use jiff::civil;

use super::cells::Stored;
use super::expansion::ExpansionLimit;
use super::{dates, elapsed};
use crate::cli::names;
use crate::cli::text::{note, quoted};
use crate::error::{Number, listed};

pub(super) const DELIMITER: u8 = b'\t';
const MILLISECONDS_A_DAY: f64 = 86_400_000.0;

#[derive(Default)]
pub(in crate::cli) struct Sheet {
    /// A line for each row, so that lines have the rows' numbers.
    pub(super) text: String,
    /// For each column, the last line with a number, and the last with anything but text or an error.
    last_typed: Vec<[usize; 2]>,
}

impl Sheet {
    pub(super) fn read(
        bytes: &[u8],
        wanted: Option<&str>,
        mut expansion: ExpansionLimit,
    ) -> Result<Self> {
        check_expansion(bytes, expansion)?;
        let mut workbook = Xlsx::new(Cursor::new(bytes)).context(
            "it is a zip archive, but no xlsx workbook; unpack it, or save it as xlsx or CSV",
        )?;
        let name = chosen(workbook.sheets_metadata(), wanted)?;
        let mut cells = workbook.worksheet_cells_reader(&name)?;
        let (mut sheet, mut last) = (Self::default(), None);
        while let Some(cell) = cells.next_cell()? {
            let ((row, column), text) = (cell.get_position(), spelled(cell.get_value()));
            if text.is_empty() {
                continue;
            }
            ensure!(
                last < Some((row, column)),
                "the cells of row {} are out of order",
                u64::from(row) + 1
            );
            let (last_row, last_column) = last.replace((row, column)).unwrap_or_default();
            let (lines, gaps) =
                (row - last_row, column - if row == last_row { last_column } else { 0 });
            expansion.add_cells(u64::from(lines) + u64::from(gaps), text.len())?;
            sheet.text.extend(
                repeat_n('\n', lines as usize)
                    .chain(repeat_n(char::from(DELIMITER), gaps as usize)),
            );
            sheet.text += &text;
            sheet.note_type(row as usize + 1, column as usize, cell.get_value());
        }
        ensure!(last.is_some(), "the sheet {} is empty; name another with --sheet", quoted(&name));
        Ok(sheet)
    }

    fn note_type(&mut self, line: usize, column: usize, value: &DataRef<'_>) {
        self.last_typed.resize(self.last_typed.len().max(column + 1), [0; 2]);
        match value {
            DataRef::Int(_) | DataRef::Float(_) => self.last_typed[column] = [line; 2],
            DataRef::String(_) | DataRef::SharedString(_) | DataRef::Error(_) => {}
            _ => self.last_typed[column][1] = line,
        }
    }

    /// How each column is stored below the header's `line`.
    pub(super) fn stored_below(&self, line: usize) -> Vec<Stored> {
        let stored = |last: &[usize; 2]| match last.map(|own| own > line) {
            [true, _] => Stored::Numbers,
            [_, true] => Stored::Untyped,
            _ => Stored::Text,
        };
        self.last_typed.iter().map(stored).collect()
    }
}

/// The workbook's reader unpacks its strings whole, and an archive may understate their size.
fn check_expansion(bytes: &[u8], mut expansion: ExpansionLimit) -> Result<()> {
    let mut archive =
        zip::ZipArchive::new(Cursor::new(bytes)).context("the archive is damaged or cut short")?;
    for part in 0..archive.len() {
        let part = archive.by_index(part)?;
        expansion.clone().add(part.size())?;
        expansion.add(io::copy(&mut expansion.limiting(part), &mut io::sink())?)?;
    }
    Ok(())
}

/// The name of the sheet that is `wanted`, or else of the first that is shown.
fn chosen(all: &[calamine::Sheet], wanted: Option<&str>) -> Result<String> {
    let sheets = all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let shown = sheets.clone().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let shown = shown.map(|sheet| &sheet.name).collect_vec();
    let Some(wanted) = wanted else {
        let (first, others) =
            shown.split_first().context("the workbook shows no sheet of cells")?;
        if !others.is_empty() {
            let others = listed(others.iter().map(|name| quoted(name)));
            note(format!("the sheet {} is read; for {others}, pass --sheet", quoted(first)));
        }
        return Ok((*first).clone());
    };
    let names = sheets.map(|sheet| &sheet.name).collect_vec();
    let by_place = wanted.parse().ok().and_then(|place: usize| shown.get(place.checked_sub(1)?));
    let by_name = names::find("sheet", wanted, &names).map(|place| names[place]);
    by_name.or_else(|error| by_place.copied().ok_or(error)).cloned()
}

fn spelled(value: &DataRef<'_>) -> String {
    let quote = |text: &str| match text.trim() {
        "" => String::new(),
        text => format!(
            "\"{}\"",
            text.replace("\r\n", " ").replace(['\r', '\n'], " ").replace('"', "\"\"")
        ),
    };
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => Number(number).to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::DateTime(moment) => spelled_time(moment),
        DataRef::Error(error) => quote(&error.to_string()),
        DataRef::SharedString(text) => quote(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            quote(text)
        }
    }
}

/// A spreadsheet keeps a time of day as a date before its first.
fn spelled_time(moment: &ExcelDateTime) -> String {
    if moment.is_duration() || moment.as_f64() < 1.0 {
        let milliseconds = (moment.as_f64() * MILLISECONDS_A_DAY).round() as i64;
        return elapsed::spelled(milliseconds.saturating_mul(1_000));
    }
    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    let [month, day, hour, minute, second] =
        [month, day, hour, minute, second].map(|part| part as i8);
    let nanosecond = i32::from(millisecond).saturating_mul(1_000_000);
    civil::DateTime::new(year as i16, month, day, hour, minute, second, nanosecond)
        .map_or_else(|_| "#DATE!".to_owned(), dates::spelled)
}
