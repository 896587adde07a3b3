//! Finding a table's times and values where no flag names them.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::SeriesSource;
use super::clock::UnixUnit;
use crate::cli::names::folded;
use crate::cli::table::FileTable;
use crate::cli::text::{note, quoted};

/// The column of values and that of times: those that were named, or else the only ones that could
/// be meant. Numbers are taken for times only if they `may_be_unix`.
pub(super) fn choose(
    table: &FileTable,
    source: &SeriesSource,
    groups: &[usize],
    may_be_unix: bool,
) -> Result<(usize, Option<usize>)> {
    let listed =
        |columns: &[usize]| columns.iter().map(|&column| quoted(&table.names()[column])).join(", ");
    let target = table.optional(&source.target)?;
    let free = (0..table.names().len())
        .filter(|&column| Some(column) != target && !groups.contains(&column));
    let mut dated = free.clone().filter(|&column| table.is_dated(column)).collect_vec();
    if dated.is_empty() && may_be_unix && source.time.is_none() && table.names().len() > 1 {
        dated.extend(free.filter(|&column| holds_unix_times(table, column, source.unix)));
    }
    let time = match (table.optional(&source.time)?, &dated[..]) {
        (None, [_, _, ..]) => {
            bail!("there are several columns of dates: {}; name one with --time", listed(&dated))
        }
        (named, _) => named.or(dated.first().copied()),
    };
    ensure!(time.is_none() || time != target, "--time and --target name the same column");
    let target = match target {
        Some(target) => target,
        None => {
            let mut others = table.other_columns(&[&dated, time.as_slice(), groups].concat());
            others.retain(|&column| !table.holds_labels(column));
            match others[..] {
                [only] => only,
                [] => bail!("there is no column of numbers; name one with --target"),
                _ => bail!(
                    "there are several columns of numbers: {}; name the values with --target, and any times with --time",
                    listed(&others)
                ),
            }
        }
    };
    if time.is_none() && table.names().len() > 1 {
        note("with no --time, the rows are taken as even steps in the order of the file");
    } else if time.is_none() {
        refuse_blank_line(table.lines())?;
    }
    Ok((target, time))
}

/// A count of bytes may be as large as a Unix time, so the column's name must speak of time too.
fn holds_unix_times(table: &FileTable, column: usize, given: Option<UnixUnit>) -> bool {
    const WORDS: [&str; 10] =
        ["at", "clock", "date", "datetime", "ds", "epoch", "t", "time", "ts", "when"];
    let is_of_time = |word: &str| {
        WORDS.contains(&word) || word.starts_with("unix") || word.contains("timestamp")
    };
    folded(&table.names()[column]).split(|c: char| !c.is_alphabetic()).any(is_of_time)
        && table
            .last_number(column)
            .is_some_and(|last| given.or(UnixUnit::suiting(&[last])).is_some())
}

/// In a table of one column, an empty cell is a blank line. Passing over it would shift every later point.
fn refuse_blank_line(lines: &[usize]) -> Result<()> {
    let steps = lines.iter().tuple_windows().map(|(last, next)| (last, next - last));
    let usual = steps.clone().map(|(_, step)| step).min();
    match steps.into_iter().find(|&(_, step)| Some(step) != usual) {
        Some((line, _)) => {
            bail!("line {} is blank; write NA there if it is a gap, or else delete it", line + 1)
        }
        None => Ok(()),
    }
}
