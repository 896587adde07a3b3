//! Elapsed times and times of day, such as 1:14:16, as hours.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::cells::Text;
use crate::cli::text::{note, quoted};

const SECONDS_AN_HOUR: f64 = 3600.0;

fn read(cell: &str) -> Option<f64> {
    let (sign, size) = cell.strip_prefix('-').map_or((1.0, cell), |rest| (-1.0, rest));
    let (hours, minutes, seconds) = size.split(':').collect_tuple()?;
    let (hours, minutes, seconds): (u32, u8, f64) =
        (hours.parse().ok()?, minutes.parse().ok()?, seconds.parse().ok()?);
    let is_valid = minutes < 60 && (0.0..60.0).contains(&seconds);
    is_valid.then(|| {
        sign * (f64::from(hours) + (60.0 * f64::from(minutes) + seconds) / SECONDS_AN_HOUR)
    })
}

pub(super) fn is_elapsed(cell: &str) -> bool {
    read(cell).is_some()
}

/// So many `microseconds` as a cell that is read back as such.
pub(super) fn spelled(microseconds: i64) -> String {
    let (sign, size) = (if microseconds < 0 { "-" } else { "" }, microseconds.unsigned_abs());
    let (seconds, fraction) = (size / 1_000_000, format!(".{:06}", size % 1_000_000));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// The column as hours, if it starts with such a time.
pub(super) fn hours(text: &Text) -> Result<Option<Vec<f64>>> {
    let Some((first, subject)) = text.each().next() else { return Ok(None) };
    ensure!(
        !is_elapsed(&format!("0:{first}")) && !is_elapsed(&format!("{first}:00")),
        "{} could be hours and minutes, or minutes and seconds; write all three, as in 1:30:00",
        subject()
    );
    if !is_elapsed(first) {
        return Ok(None);
    }
    let each = text.each().map(|(cell, subject)| {
        read(cell).with_context(|| {
            format!("{} is not a time such as 1:30:00, as the cells above it are", subject())
        })
    });
    let hours = each.try_collect()?;
    note(format!("the times of {} are read as hours", quoted(text.name)));
    Ok(Some(hours))
}
