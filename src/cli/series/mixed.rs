//! Telling a series in which a few times repeat from several series that share their times.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{InputSeries, SeriesTable};
use crate::cli::text::quoted;

/// A clock that is set back, or a retry, repeats far less than this share of a series.
const MOST_REPEATED: f64 = 0.25;
/// A label with fewer rows than this may share all their times by chance.
const LEAST_SERIES: usize = 4;

/// Refuses `series` if its rows are more likely those of several.
pub(super) fn refuse_several(data: &SeriesTable, series: &InputSeries) -> Result<()> {
    let places = (0..series.times.len()).collect_vec();
    let shared = places.chunk_by(|&a, &b| series.times[a] == series.times[b]);
    let shared = shared.filter(|points| points.len() > 1).collect_vec();
    let Some(&&[first, second, ..]) = shared.first() else { return Ok(()) };
    let repeats: usize = shared.iter().map(|points| points.len() - 1).sum();

    let unused = (0..data.table.names().len()).filter(|&column| {
        column != data.target && Some(column) != data.time && !data.groups.contains(&column)
    });
    // Each column that differs within most of the shared times, with whether one of its labels
    // lies mostly at those, as a whole series would.
    let keys = unused.filter_map(|column| {
        let label = |&point: &usize| data.cell(series.rows[point], column);
        let differing = shared.iter().filter(|points| !points.iter().map(label).all_equal());
        let overlaps = differing.clone().flat_map(|points| points.iter().map(label)).counts();
        let sizes = places.iter().map(label).counts();
        let has_series = overlaps
            .iter()
            .any(|(label, &overlap)| overlap >= LEAST_SERIES && 2 * overlap > sizes[label]);
        (2 * differing.count() > shared.len()).then_some((column, has_series, sizes.len()))
    });
    let key = keys.min_by_key(|&(_, has_series, labels)| (!has_series, labels));
    let is_mostly_repeats = repeats as f64 > MOST_REPEATED * places.len() as f64;
    let advice = match key {
        Some((column, has_series, _)) if has_series || is_mostly_repeats => {
            let name = |&column: &usize| &data.table.names()[column];
            let all = data.groups.iter().chain([&column]).map(name).join(",");
            let differing = quoted(name(&column));
            format!("They differ in {differing}; pass --group {} to take each alone", quoted(&all))
        }
        _ if is_mostly_repeats => "Name the column that tells them apart with --group".to_owned(),
        _ => return Ok(()),
    };
    let [first, second] = [first, second].map(|point| data.frame.lines[series.rows[point]]);
    bail!(
        "lines {first} and {second} have the same time, and {repeats} of {} rows repeat one, so the table seems to hold several series. {advice}, or pass --one-series if they are one",
        places.len()
    )
}
