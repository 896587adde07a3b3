//! Dot products and small symmetric systems.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, MatRef, Par, Side};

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

    fn solve_in_place(&self, mut columns: MatMut<'_, f64>) {
        solve_lower_triangular_in_place(self.lower(), columns.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.lower().transpose(), columns, Par::Seq);
    }
}

/// The inverse of an upper triangular matrix.
pub fn invert_upper(upper: MatRef<'_, f64>) -> Mat<f64> {
    let mut inverse = Mat::identity(upper.nrows(), upper.nrows());
    solve_upper_triangular_in_place(upper, inverse.as_mut(), Par::Seq);
    inverse
}
