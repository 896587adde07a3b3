//! Dot products and small symmetric systems.

use faer::linalg::matmul::triangular::BlockStructure::{
    self, Rectangular, TriangularLower, TriangularUpper,
};
use faer::linalg::matmul::triangular::matmul;
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

/// A pivot with less than this fraction of its diagonal entry is a few hundred roundings from 0.
const DEFINITE_PIVOT: f64 = 1e-13;
/// The fractions by which a diagonal is raised, in turn, from a little over its rounding upwards.
const DAMPINGS: [f64; 4] = [0.0, 1e-12, 1e-9, 1e-6];

/// The dot product, summed in an order that vectorises.
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    super::slices::sum_pairs(left, right, |a, b| a * b)
}

/// `out += factor * values`.
#[inline(always)]
pub fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out += factor * value;
    }
}

/// The product of a matrix and a vector.
pub fn times(matrix: MatRef<'_, f64>, vector: &[f64]) -> Vec<f64> {
    matrix.row_iter().map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
}

/// The largest power of two that is at most `value`, and never subnormal. Scaling by it is exact.
pub fn binade(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE)
}

/// A positive definite matrix as L L'.
#[derive(Clone)]
pub struct Cholesky(Mat<f64>);

impl Cholesky {
    /// Factors `matrix` if each pivot keeps at least the fraction `least` of its diagonal entry.
    pub fn new(matrix: MatRef<'_, f64>, least: f64) -> Option<Self> {
        let factor = matrix.llt(Side::Lower).ok()?;
        let lower = factor.L();
        let sound = (0..matrix.nrows()).all(|j| lower[(j, j)].powi(2) / matrix[(j, j)] >= least);
        sound.then(|| Self(lower.to_owned()))
    }

    /// The factor of R'R, if the triangle `upper` is not singular.
    pub fn from_upper(upper: MatRef<'_, f64>) -> Option<Self> {
        let regular = upper.diagonal().column_vector().iter().all(|pivot| pivot.is_normal());
        regular.then(|| Self(upper.transpose().to_owned()))
    }

    /// The factor that is the lower triangle of `matrix`.
    pub fn from_lower(mut matrix: Mat<f64>) -> Self {
        (0..matrix.ncols()).for_each(|column| matrix.col_as_slice_mut(column)[..column].fill(0.0));
        Self(matrix)
    }

    /// Factors `matrix` if it is definite by more than its rounding.
    pub fn definite(matrix: &Mat<f64>) -> Option<Self> {
        Self::new(matrix.as_ref(), DEFINITE_PIVOT)
    }

    /// Factors a semidefinite matrix, raising its diagonal no more than that takes. In a direction
    /// that the matrix knows nothing of, a solution then stays near 0.
    pub fn damped(mut matrix: Mat<f64>) -> Option<Self> {
        let diagonal: Vec<f64> = matrix.diagonal().column_vector().iter().copied().collect();
        for damping in DAMPINGS {
            for (j, &entry) in diagonal.iter().enumerate() {
                matrix[(j, j)] = if entry > 0.0 { entry * (1.0 + damping) } else { 1.0 };
            }
            if let Some(factor) = Self::definite(&matrix) {
                return Some(factor);
            }
        }
        None
    }

    pub fn lower(&self) -> MatRef<'_, f64> {
        self.0.as_ref()
    }

    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let length = vector.len();
        self.solve_in_place(MatMut::from_column_major_slice_mut(&mut vector, length, 1));
        vector
    }

    /// [`Cholesky::solve`] for each column.
    pub fn solve_columns(&self, columns: MatRef<'_, f64>) -> Mat<f64> {
        let mut solutions = columns.to_owned();
        self.solve_in_place(solutions.as_mut());
        solutions
    }

    pub fn inverse(&self) -> Mat<f64> {
        let mut inverse = Mat::identity(self.lower().nrows(), self.lower().nrows());
        self.solve_in_place(inverse.as_mut());
        inverse
    }

    /// U, with U U' the inverse.
    pub fn inverse_root(&self) -> Mat<f64> {
        invert_upper(self.lower().transpose())
    }

    /// The lower triangle of the inverse, in a third of the time that the whole takes.
    pub fn lower_inverse(&self) -> Mat<f64> {
        let root = self.inverse_root();
        product(
            TriangularLower,
            (root.as_ref(), TriangularUpper),
            (root.transpose(), TriangularLower),
        )
    }

    fn solve_in_place(&self, mut columns: MatMut<'_, f64>) {
        solve_lower_triangular_in_place(self.lower(), columns.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.lower().transpose(), columns, Par::Seq);
    }
}

/// The inverse of an upper triangular matrix.
pub fn invert_upper(upper: MatRef<'_, f64>) -> Mat<f64> {
    let mut inverse = Mat::zeros(upper.nrows(), upper.nrows());
    invert_upper_triangular(inverse.as_mut(), upper, Par::Seq);
    inverse
}

/// U M, for an upper triangular U.
pub fn upper_times(upper: &Mat<f64>, matrix: &Mat<f64>) -> Mat<f64> {
    product(Rectangular, (upper.as_ref(), TriangularUpper), (matrix.as_ref(), Rectangular))
}

/// U' S U, for a symmetric S and an upper triangular U.
pub fn whitened(symmetric: &Mat<f64>, upper: &Mat<f64>) -> Mat<f64> {
    let half =
        product(Rectangular, (symmetric.as_ref(), Rectangular), (upper.as_ref(), TriangularUpper));
    symmetric_product((upper.transpose(), TriangularLower), half.as_ref())
}

/// F F'.
pub fn outer_square(root: MatRef<'_, f64>) -> Mat<f64> {
    symmetric_product((root, Rectangular), root.transpose())
}

/// A matrix, and the part of it that is not known to be 0.
type Structured<'a> = (MatRef<'a, f64>, BlockStructure);

/// Only that `part` of the product is computed.
fn product(part: BlockStructure, left: Structured<'_>, right: Structured<'_>) -> Mat<f64> {
    let mut out = Mat::zeros(left.0.nrows(), right.0.ncols());
    matmul(&mut out, part, Accum::Replace, left.0, left.1, right.0, right.1, 1.0, Par::Seq);
    out
}

fn symmetric_product(left: Structured<'_>, right: MatRef<'_, f64>) -> Mat<f64> {
    let mut out = product(TriangularLower, left, (right, Rectangular));
    for column in 1..out.ncols() {
        (0..column).for_each(|row| out[(row, column)] = out[(column, row)]);
    }
    out
}
