//! Naming what sets a target's classes, or its zeros, apart.

use itertools::Itertools;

use super::Rows;
use crate::error::{Error, Reason, listed};
use crate::loss::pointwise::LossVariable;

/// Adds to a refusal for separation the levels or the columns that cause it on their own.
pub fn with_separating_cause(error: Error, rows: &Rows<'_>, variable: LossVariable) -> Error {
    let is_sparse = rows.data.sparse_features().is_some();
    if error.reason() != Reason::NoMinimum || variable == LossVariable::Residual || is_sparse {
        return error;
    }
    let target = |place: usize| rows.target.get(rows.kept[place]);
    let trials = |place: usize| {
        rows.data.per_row.trials.as_ref().map_or(1.0, |all| all.get(rows.kept[place]))
    };
    let is_count = !variable.target().is_label();
    // Whether a row's loss falls for ever as its score goes down, and as it goes up.
    let falls = (0..rows.kept.len())
        .map(|place| [target(place) <= 0.0, !is_count && target(place) >= trials(place)])
        .collect_vec();
    let side =
        |places: &[usize]| (0..2).find(|&side| places.iter().all(|&place| falls[place][side]));
    if side(&(0..falls.len()).collect_vec()).is_some() {
        return error;
    }

    let blocks = rows.layout.blocks_with_cells().filter(|block| block.slopes.is_none());
    let cells = blocks.flat_map(|block| rows.layout.cells(block, &rows.kept));
    let levels = cells.filter(|cell| !cell.rows.is_empty() && side(&cell.rows).is_some());
    let levels = levels.map(|cell| format!("where {}", cell.name)).collect_vec();
    if !levels.is_empty() {
        let what = if is_count { "The target is always 0" } else { "There is only one class" };
        return error.adding(format_args!(
            "{what} {}; merge or drop such levels",
            listed(levels.into_iter())
        ));
    }

    // For each column and side, the range of the rows whose loss does not fall on that side.
    let width = rows.data.feature_count();
    let (mut ranges, mut features) =
        (vec![[(f64::INFINITY, f64::NEG_INFINITY); 2]; width], vec![0.0; width]);
    for (&row, falls) in rows.kept.iter().zip(&falls) {
        rows.data.read_row(row, &mut features);
        for (ranges, &x) in ranges.iter_mut().zip(&features) {
            for (range, _) in ranges.iter_mut().zip(falls).filter(|(_, falls)| !**falls) {
                *range = (range.0.min(x), range.1.max(x));
            }
        }
    }
    let separates =
        |[one, other]: &[(f64, f64); 2]| one != other && (one.0 >= other.1 || other.0 >= one.1);
    let columns =
        ranges.iter().positions(separates).map(|own| rows.data.feature_name(own)).collect_vec();
    match &columns[..] {
        [] => error.adding("No one column or level separates it; several do together"),
        _ => error.adding(format_args!("It is separated by {} alone", listed(columns.into_iter()))),
    }
}
