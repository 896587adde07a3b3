//! A sparse matrix in working coordinates.
//!
//! Columns with no entry are left out. The others are scaled by their largest entry, and only those
//! that are more than half full are centred, which at most doubles their entries.

use std::sync::Arc;

use itertools::{Itertools, izip};

use super::coded_products::WATCHED_ROWS;
use super::problem::LARGEST;
use super::{Axis, Standardization};
use crate::error::Result;
use crate::fit::data::{Coded, Rows, SentRow, SparseMatrix};
use crate::numeric::linear_algebra::binade;
use crate::numeric::{Compressed, Context};

/// Which of the caller's columns a design has.
#[derive(Clone)]
pub struct UsedColumns {
    /// How many the caller has.
    pub width: usize,
    /// Ascending.
    pub places: Arc<[u32]>,
}

/// The axes of the columns that the kept rows use. Centres are read from the `sample` of those rows.
pub(super) fn measure(
    matrix: &SparseMatrix<'_>,
    rows: &Rows<'_>,
    sample: &[usize],
) -> (Vec<Axis>, UsedColumns) {
    let (width, scratch) = (matrix.shape()[1], &mut SentRow::default());
    let (mut counts, mut largest) = (vec![0_u32; width], vec![0.0_f64; width]);
    for &row in &rows.kept {
        for (column, value) in matrix.row(row, scratch) {
            counts[column] += 1;
            if value.abs() > largest[column] {
                largest[column] = value.abs();
            }
        }
    }
    let used = largest.iter().positions(|&size| size > 0.0).collect_vec();
    let is_full =
        |&column: &usize| rows.data.intercept && counts[column] as usize > rows.kept.len() / 2;
    let full = used.iter().copied().filter(is_full).collect_vec();
    let mut samples = vec![vec![0.0; sample.len()]; full.len()];
    for (place, &row) in sample.iter().enumerate() {
        for (column, value) in matrix.row(row, scratch) {
            full.binary_search(&column).into_iter().for_each(|own| samples[own][place] += value);
        }
    }
    let rounding = rows.rounding(0);
    let axes = used.iter().map(|&column| match full.binary_search(&column) {
        Ok(own) => {
            let values = samples[own].iter().map(|value| value.clamp(f64::MIN, f64::MAX)).collect();
            Axis { rounding, ..Axis::measure(values, true, [0.0, largest[column]].into_iter()) }
        }
        Err(_) => Axis { center: 0.0, unit: binade(largest[column]), spread: 0.0, rounding },
    });
    (
        axes.collect(),
        UsedColumns { width, places: used.iter().map(|&column| column as u32).collect() },
    )
}

/// What an entry needs of its column.
#[derive(Clone, Copy, Default)]
struct Destination {
    /// The working column.
    column: u32,
    /// Where it stood among the entries of the last row that had it.
    last: u32,
    /// 0 for a column that is left out.
    factor: f64,
}

/// The kept rows, each multiplied by its entry of `roots`, with the intercept's column before all others.
pub(super) fn working_rows(
    matrix: &SparseMatrix<'_>,
    rows: &Rows<'_>,
    (standardization, used): (&Standardization, &UsedColumns),
    roots: Option<&[f64]>,
    context: &Context,
) -> Result<Coded> {
    let first = usize::from(standardization.intercept);
    let mut destinations = vec![Destination::default(); used.width];
    // The entries that every row has, before its own are added.
    let (mut common, mut centred) = (vec![(0, 1.0); first], Vec::new());
    for (column, &place, axis) in izip!(first.., &*used.places, &standardization.features) {
        let factor = axis.unit.recip();
        destinations[place as usize] = Destination { column: column as u32, last: 0, factor };
        if axis.center != 0.0 {
            common.push((column, -axis.center * factor));
            centred.push(place as usize);
        }
    }
    let most = matrix.entries() + rows.kept.len() * common.len();
    let mut working = Compressed::with_capacity(rows.kept.len(), most);
    let (scratch, mut entries) = (&mut SentRow::default(), Vec::new());
    for (place, &row) in rows.kept.iter().enumerate() {
        if place % WATCHED_ROWS == 0 {
            context.proceed()?;
        }
        entries.clone_from(&common);
        izip!(&centred, first..)
            .for_each(|(&column, slot)| destinations[column].last = slot as u32);
        for (column, value) in matrix.row(row, scratch) {
            let Destination { column, last, factor } = &mut destinations[column];
            // A place that an earlier row left behind holds another column here, or none.
            match entries.get_mut(*last as usize) {
                _ if *factor == 0.0 => {}
                Some((same, sum)) if *same == *column as usize => *sum += value * *factor,
                _ => {
                    *last = entries.len() as u32;
                    entries.push((*column as usize, value * *factor));
                }
            }
        }
        let root = roots.map_or(1.0, |roots| roots[place]);
        working
            .push(entries.iter().map(|&(column, x)| (column, (x * root).clamp(-LARGEST, LARGEST))));
    }
    Ok(Coded { columns: first + used.places.len(), dense: Vec::new(), rows: working })
}
