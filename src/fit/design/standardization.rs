//! The coordinates that a fit works in, and the way back to the caller's.
//!
//! Columns are centred and scaled by order statistics, not by means: a few wild rows must not cost
//! the others their digits.

use std::borrow::Cow;

use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Mat, MatMut, Par};

use super::sparse::{self, UsedColumns};
use crate::fit::data::Rows;
use crate::numeric::linear_algebra::{binade, times};
use crate::numeric::{Tensor, ranked};

/// A residual is a sum of several rounded products, and is taken to be good to this many roundings.
pub const SUM_ROUNDINGS: f64 = 32.0;

/// Columns that are not collinear never need terms that cancel to more than this. A plane with larger
/// ones is a wild start, whose rounding must not excuse its residuals as those of an exact fit.
const MOST_CANCELLATION: f64 = 1e10;

/// How many rows the centres and scales are read from. They only need to be roughly right.
const SAMPLE: usize = 255;
/// A very wide table's sample has about so many cells, but at least `LEAST_SAMPLE` rows.
const SAMPLE_CELLS: usize = 1 << 18;
const LEAST_SAMPLE: usize = 9;

/// Steps of the golden ratio through a table fall in with no period that its rows may have.
const GOLDEN_STEP: f64 = 0.618_033_988_749_895;

/// The places of all `count` rows or, if they are more, of `size` that are spread among them.
pub fn spread_sample(count: usize, size: usize) -> impl Iterator<Item = usize> {
    let place = move |index| ((index as f64 * GOLDEN_STEP).fract() * count as f64) as usize;
    (0..count.min(size)).map(move |index| if count <= size { index } else { place(index) })
}

/// One column's map to (x - center) / unit.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// 0, or one of the column's own values, so that subtracting it from its neighbours is exact.
    pub center: f64,
    /// A power of two.
    pub unit: f64,
    /// The median distance from the centre, in units. 0 for a column that is mostly one value.
    pub spread: f64,
    /// The relative rounding of the column as it was sent.
    pub rounding: f64,
}

impl Axis {
    pub const IDENTITY: Self = Self { center: 0.0, unit: 1.0, spread: 1.0, rounding: f64::EPSILON };

    /// Measures the column of `tensor` whose entry for a row is at `place(row)`.
    fn of_tensor(
        tensor: &Tensor<'_>,
        rows: &Rows<'_>,
        sample: &[usize],
        place: impl Fn(usize) -> usize,
    ) -> Self {
        let value = |&row: &usize| tensor.get(place(row));
        let all = rows.kept.iter().filter(|_| sample.len() < rows.kept.len()).map(value);
        Self::measure(sample.iter().map(value).collect(), rows.data.intercept, all)
    }

    /// Measures a column from the `values` of a sample or, if those all agree, from `all` of them.
    pub(super) fn measure(
        mut values: Vec<f64>,
        is_centred: bool,
        all: impl Iterator<Item = f64>,
    ) -> Self {
        let count = values.len();
        let center = if is_centred { ranked(&mut values, count / 2) } else { 0.0 };
        let distance = |value: f64| (value - center).abs().min(f64::MAX);
        values.iter_mut().for_each(|value| *value = distance(*value));
        let typical = ranked(&mut values, (count - 1) / 2);
        values.retain(|&distance| distance > 0.0);
        if values.is_empty() {
            values.extend(all.map(distance).filter(|&distance| distance > 0.0));
        }
        let unit = match values.len() {
            0 => 1.0,
            _ if typical > 0.0 => binade(typical),
            count => binade(ranked(&mut values, count / 4)),
        };
        Self { center, unit, spread: typical / unit, ..Self::IDENTITY }
    }

    /// How far the centre is from 0, in units.
    pub fn offset(self) -> f64 {
        (self.center / self.unit).abs()
    }
}

/// The map between working coefficients and the caller's.
#[derive(Clone)]
pub struct Standardization {
    pub intercept: bool,
    pub features: Vec<Axis>,
    /// Which of a sparse matrix's columns those are.
    pub used: Option<UsedColumns>,
    pub target: Axis,
    /// If set, the design was multiplied by this, as to make its columns orthogonal. Beside absorbed
    /// factors it has no column for the intercept.
    pub whitening: Option<Mat<f64>>,
    /// The size of a typical fitted value in working units.
    pub resolution: f64,
}

impl Standardization {
    pub fn measure(rows: &Rows<'_>) -> Self {
        let (data, count, width) = (rows.data, rows.kept.len(), rows.data.feature_count());
        let dense_width = data.dense_features().map_or(0, |features| features.matrix_width());
        let size = (SAMPLE_CELLS / dense_width.max(1)).clamp(LEAST_SAMPLE, SAMPLE);
        let sample: Vec<usize> = spread_sample(count, size).map(|place| rows.kept[place]).collect();
        let dense = data.dense_features().into_iter().flat_map(|features| {
            let (sample, coded) = (&sample, features.coded.as_deref());
            let mut marked = vec![Vec::new(); coded.map_or(0, |coded| coded.columns)];
            let entries =
                coded.iter().flat_map(|coded| rows.kept.iter().flat_map(|&row| coded.row(row)));
            entries.for_each(|entry| marked[entry.column].push(entry.value));
            (0..width).map(move |column| {
                let axis = match features.matrix_place(column) {
                    Some(place) => {
                        let place = |row| row * features.matrix_width() + place;
                        Axis::of_tensor(&features.matrix, rows, sample, place)
                    }
                    // Centring would fill it.
                    None => {
                        let values = sample.iter().flat_map(|&row| Some(coded?.get(row, column)));
                        Axis::measure(values.collect(), false, marked[column].iter().copied())
                    }
                };
                Axis { rounding: rows.rounding(column), ..axis }
            })
        });
        let (sparse, used) =
            data.sparse_features().map(|matrix| sparse::measure(matrix, rows, &sample)).unzip();
        Self {
            intercept: data.intercept,
            features: sparse.unwrap_or_else(|| dense.collect()),
            used,
            target: Axis::of_tensor(&rows.target, rows, &sample, |row| row),
            whitening: None,
            resolution: 1.0,
        }
    }

    /// Leaves the target in its own units, as a loss with a parameter in those units needs. It stays
    /// centred only if the loss is a function of the residual.
    pub fn with_target_unscaled(mut self, residual: bool) -> Self {
        let Axis { unit, spread, .. } = self.target;
        (self.target, self.resolution) = if residual {
            (Axis { unit: 1.0, spread: spread * unit, ..self.target }, unit)
        } else {
            (Axis::IDENTITY, 1.0)
        };
        self
    }

    /// The axis of each of the design's columns before whitening, the intercept's first.
    pub fn axes(&self) -> impl Iterator<Item = Axis> {
        self.intercept.then_some(Axis::IDENTITY).into_iter().chain(self.features.iter().copied())
    }

    fn unwhitened<'a>(&self, working: &'a [f64]) -> Cow<'a, [f64]> {
        match &self.whitening {
            Some(whitening) => times(whitening.as_ref(), working).into(),
            None => working.into(),
        }
    }

    /// The intercept and the slopes that working coefficients stand for.
    pub fn original(&self, working: &[f64]) -> (f64, Vec<f64>) {
        let mut coefficients = self.unwhitened(working).into_owned();
        for (coefficient, axis) in coefficients.iter_mut().zip(self.axes()) {
            *coefficient = *coefficient * self.target.unit / axis.unit + 0.0;
        }
        let mut intercept = 0.0;
        if self.intercept {
            let at_center = coefficients.remove(0) + self.target.center;
            intercept = coefficients
                .iter()
                .zip(&self.features)
                .fold(at_center, |sum, (slope, axis)| slope.mul_add(-axis.center, sum));
        }
        let Some(UsedColumns { width, places }) = &self.used else {
            return (intercept, coefficients);
        };
        let mut all = vec![0.0; *width];
        places.iter().zip(coefficients).for_each(|(&place, slope)| all[place as usize] = slope);
        (intercept, all)
    }

    /// A row for each of the caller's coefficients, the intercept first. Its product with a change of
    /// the working coefficients is the change of that one, over its entry of [`Standardization::units`].
    pub fn contrasts(&self) -> Mat<f64> {
        let side = self.axes().count();
        let mut rows = self.whitening.clone().unwrap_or_else(|| Mat::identity(side, side));
        for (axis, feature) in self.features.iter().zip(1..).filter(|_| self.intercept) {
            (0..rows.ncols())
                .for_each(|j| rows[(0, j)] -= axis.center / axis.unit * rows[(feature, j)]);
        }
        rows
    }

    /// The caller's units in a working unit of each coefficient, before whitening.
    pub fn units(&self) -> impl Iterator<Item = f64> {
        self.axes().map(|axis| self.target.unit / axis.unit)
    }

    /// Converts `coefficients` of the columns before whitening to working ones.
    pub fn whitened(&self, mut coefficients: Vec<f64>) -> Vec<f64> {
        if let Some(whitening) = &self.whitening {
            let column =
                MatMut::from_column_major_slice_mut(&mut coefficients, whitening.nrows(), 1);
            solve_upper_triangular_in_place(whitening.as_ref(), column, Par::Seq);
        }
        coefficients
    }

    /// The standardization of these of the design's columns, which start with the intercept if there is one.
    pub fn select(&self, columns: &[usize]) -> Self {
        let first = usize::from(self.intercept);
        let features =
            columns[first..].iter().map(|column| self.features[column - first]).collect();
        Self { features, used: None, whitening: None, ..*self }
    }

    /// Takes a root F of the working covariance F F' to one for the model about the centres.
    pub fn centered_root(&self, root: Mat<f64>) -> Mat<f64> {
        let mut root = match &self.whitening {
            Some(whitening) => whitening * root,
            None => root,
        };
        for (row, axis) in root.row_iter_mut().zip(self.axes()) {
            row.iter_mut().for_each(|entry| *entry = *entry * self.target.unit / axis.unit);
        }
        root
    }

    /// The size of a typical row's residual that rounding alone explains, in working units.
    pub fn noise(&self, working: &[f64]) -> Noise {
        let (mut near, mut far) = (self.resolution, self.target.offset());
        for (coefficient, axis) in self.unwhitened(working).iter().zip(self.axes()) {
            let size = coefficient.abs().min(MOST_CANCELLATION * self.resolution);
            near += size * axis.spread;
            far += size * axis.offset();
        }
        let total = f64::EPSILON * (SUM_ROUNDINGS * near + far);
        if self.whitening.is_some() {
            // Whitening did its cancelling once. What that lost is now part of the data.
            near = near.min(
                self.resolution + working.iter().map(|coefficient| coefficient.abs()).sum::<f64>(),
            );
        }
        Noise { arithmetic: SUM_ROUNDINGS * f64::EPSILON * near, total }
    }
}

/// How small a residual can be told from 0.
#[derive(Clone, Copy)]
pub struct Noise {
    /// The rounding of computing a residual.
    pub arithmetic: f64,
    /// The rounding of computing it, plus that of data that lie far from 0.
    pub total: f64,
}
