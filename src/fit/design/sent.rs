//! The caller's dense features, read in working units.

use std::ops::Range;

use fearless_simd::Simd;
use itertools::izip;

use super::Axis;
use super::problem::LARGEST;
use crate::fit::data::DenseFeatures;
use crate::numeric::{F64s, Isa, Real, chunks, dispatch, prefetch};

/// The most lanes in a machine vector of `f64`.
const MOST_LANES: usize = 8;
/// So many rows stay in the nearest caches while each of their columns is read, and as many are fetched
/// meanwhile.
const ROWS_A_BLOCK: usize = 64;
const BYTES: usize = size_of::<f64>();

/// Some rows of the matrix that was sent, after a column of ones if there is an intercept.
#[derive(Clone)]
pub(super) struct SentRows<'a> {
    features: Option<DenseFeatures<'a>>,
    /// Their places in the matrix, unless they are all of its rows.
    places: Option<Vec<usize>>,
    count: usize,
    intercept: bool,
    /// A working value is (x - center) * factor, times its row's root if there are any.
    centers: Vec<f64>,
    factors: Vec<f64>,
    roots: Option<Vec<f64>>,
}

impl<'a> SentRows<'a> {
    /// The `kept` rows ascend, and each column of the matrix has an entry of `axes`.
    pub fn new(
        features: Option<&DenseFeatures<'a>>,
        kept: &[usize],
        (intercept, axes): (bool, &[Axis]),
        roots: Option<&[f64]>,
    ) -> Self {
        let are_first = kept.last().is_none_or(|&last| last + 1 == kept.len());
        Self {
            features: features.cloned(),
            places: (!are_first).then(|| kept.to_vec()),
            count: kept.len(),
            intercept,
            centers: axes.iter().map(|axis| axis.center).collect(),
            factors: axes.iter().map(|axis| axis.unit.recip()).collect(),
            roots: roots.map(<[f64]>::to_vec),
        }
    }

    /// These rows for any lifetime, if the matrix owns its bytes and is quick to read again and again.
    pub fn shared(&self) -> Option<SentRows<'static>> {
        let matrix = self.features.as_ref()?.matrix.to_shared()?;
        (matrix.steps().is_none() && self.centers.len() >= MOST_LANES).then(|| SentRows {
            features: Some(DenseFeatures { matrix, coded: None }),
            places: self.places.clone(),
            centers: self.centers.clone(),
            factors: self.factors.clone(),
            roots: self.roots.clone(),
            ..*self
        })
    }

    pub fn rows(&self) -> usize {
        self.count
    }

    pub fn columns(&self) -> usize {
        usize::from(self.intercept) + self.centers.len()
    }

    fn place(&self, row: usize) -> usize {
        self.places.as_ref().map_or(row, |places| places[row])
    }

    fn places_of(&self, rows: Range<usize>) -> Vec<usize> {
        self.places
            .as_ref()
            .map_or_else(|| rows.clone().collect(), |all| all[rows.clone()].to_vec())
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            features: self.features.clone(),
            places: Some(rows.iter().map(|&row| self.place(row)).collect()),
            count: rows.len(),
            centers: self.centers.clone(),
            factors: self.factors.clone(),
            roots: self.roots.as_ref().map(|roots| rows.iter().map(|&row| roots[row]).collect()),
            ..*self
        }
    }

    /// It is 0 below the last row.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        if row >= self.count {
            return 0.0;
        }
        let feature = column.checked_sub(self.intercept.into()).zip(self.features.as_ref());
        let value = feature.map_or(1.0, |(feature, features)| {
            self.working(
                features.matrix.get(self.place(row) * self.centers.len() + feature),
                feature,
            )
        });
        self.roots.as_ref().map_or(value, |roots| (value * roots[row]).clamp(-LARGEST, LARGEST))
    }

    #[inline(always)]
    fn working(&self, value: f64, feature: usize) -> f64 {
        ((value - self.centers[feature]) * self.factors[feature]).clamp(-LARGEST, LARGEST)
    }

    /// Writes these `rows` as a column-major `panel`, with zeros for any below the last row.
    pub fn write(&self, rows: Range<usize>, panel: &mut [f64], isa: Isa) {
        let (height, rows) = (rows.len(), rows.start..rows.end.min(self.count));
        let (constant, columns) = panel.split_at_mut(if self.intercept { height } else { 0 });
        constant.fill(1.0);
        if let Some(features) = &self.features {
            // The next panel's first block is listed too, to be fetched.
            let mut places = self.places_of(rows.start..(rows.end + ROWS_A_BLOCK).min(self.count));
            let mut scratch = Vec::new();
            let cells = features.matrix.as_float64().unwrap_or_else(|| {
                let converted = features.matrix_bytes(&places[..rows.len()], &mut scratch);
                places = (0..rows.len()).collect();
                converted
            });
            places.resize(rows.len() + ROWS_A_BLOCK, 0);
            dispatch!(isa, simd => self.transpose(simd, cells, &places, columns, height));
        }
        for column in panel.chunks_exact_mut(height) {
            column[rows.len()..].fill(0.0);
            if let Some(roots) = &self.roots {
                izip!(column, &roots[rows.clone()])
                    .for_each(|(entry, root)| *entry = (*entry * root).clamp(-LARGEST, LARGEST));
            }
        }
    }

    /// Writes the rows at `places` of the row-major `cells` as columns of `height` entries. The last block
    /// of `places` is only fetched.
    #[inline(always)]
    fn transpose<S: Simd>(
        &self,
        simd: S,
        cells: &[u8],
        places: &[usize],
        columns: &mut [f64],
        height: usize,
    ) {
        let (width, lanes) = (self.centers.len(), F64s::<S>::LANES);
        let (places, ahead) = (&places[..places.len() - ROWS_A_BLOCK], &places[ROWS_A_BLOCK..]);
        let in_squares = if width < lanes { 0 } else { places.len() - places.len() % lanes };
        for block in chunks(in_squares, ROWS_A_BLOCK) {
            // The last square of a row overlaps the one before it.
            for left in (0..width).step_by(lanes).map(|left| left.min(width - lanes)) {
                let centers = F64s::load(simd, &self.centers[left..]);
                let factors = F64s::load(simd, &self.factors[left..]);
                for top in block.clone().step_by(lanes) {
                    let mut square = [centers; MOST_LANES];
                    let rows = top..top + lanes;
                    for (row, place, next) in
                        izip!(&mut square, &places[rows.clone()], &ahead[rows])
                    {
                        prefetch(simd, cells, (next * width + left) * BYTES);
                        let start = (place * width + left) * BYTES;
                        let sent = F64s::from_bytes(simd, &cells[start..start + lanes * BYTES]);
                        *row = ((sent - centers) * factors).clamp(-LARGEST, LARGEST);
                    }
                    let square = transposed(square);
                    for (column, entries) in izip!(left.., &square[..lanes]) {
                        let start = column * height + top;
                        entries.store(&mut columns[start..start + lanes]);
                    }
                }
            }
        }
        let cells = cells.as_chunks().0;
        for (feature, column) in columns.chunks_exact_mut(height).enumerate() {
            for (out, place) in izip!(&mut column[in_squares..], &places[in_squares..]) {
                *out = self.working(f64::from_le_bytes(cells[place * width + feature]), feature);
            }
        }
    }
}

/// Of the square in the first vectors, by perfect shuffles.
#[inline(always)]
fn transposed<S: Simd>(mut square: [F64s<S>; MOST_LANES]) -> [F64s<S>; MOST_LANES] {
    let half = F64s::<S>::LANES / 2;
    for _ in 0..F64s::<S>::LANES.ilog2() {
        let before = square;
        for row in 0..half {
            (square[2 * row], square[2 * row + 1]) = before[row].interleave(before[row + half]);
        }
    }
    square
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;
    use crate::numeric::Tensor;

    #[test]
    fn a_panel_holds_the_kept_rows_in_working_units_at_any_width() {
        let kept = (0..300).filter(|row| row % 7 != 3).collect_vec();
        let roots = kept.iter().map(|&row| 1.0 + row as f64).collect_vec();
        let (top, height) = (160, 128);
        for (width, &isa) in iproduct!(1..20, Isa::available()) {
            let cells = (0..300 * width).map(|place| place as f64).collect_vec();
            let matrix = ndarray::ArrayView::from_shape([300, width], &cells).unwrap();
            let features = DenseFeatures { matrix: Tensor::from(matrix), coded: None };
            let axis = |column| Axis { center: column as f64, unit: 2.0, ..Axis::IDENTITY };
            let axes = (0..width).map(axis).collect_vec();
            let sent = SentRows::new(Some(&features), &kept, (true, &axes), Some(&roots));
            let mut panel = vec![f64::NAN; height * (width + 1)];
            sent.write(top..top + height, &mut panel, isa);
            for (column, row) in iproduct!(0..=width, top..top + height) {
                let wanted = kept.get(row).map_or(0.0, |&place| {
                    roots[row] * if column == 0 { 1.0 } else { (place * width) as f64 / 2.0 }
                });
                assert_eq!(panel[column * height + row - top], wanted, "{width}, {}", isa.name());
                assert_eq!(sent.get(row, column), wanted);
            }
        }
    }
}
