//! A matrix as an offset, plus row and column effects, plus a thin singular value decomposition.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use itertools::{Itertools, izip};

use super::cells::KnownCell;
use crate::checks::overflow;
use crate::error::Result;

/// A singular value below this fraction of the largest is lost in rounding, since they come from squares.
const NEGLIGIBLE: f64 = 1e-7;

#[derive(Clone)]
pub struct Factors {
    pub offset: f64,
    /// Each row's effect and each column's. A list is empty if its axis has none.
    pub effects: [Vec<f64>; 2],
    /// The left and the right singular vectors, with a row for each line.
    pub vectors: [Vec<f64>; 2],
    pub values: Vec<f64>,
    pub sides: [usize; 2],
}

/// The row-major `matrix`, which has so many `rows`, times `other`.
pub fn product(matrix: &[f64], rows: usize, other: MatRef<'_, f64>) -> Vec<f64> {
    let mut out = vec![0.0; rows * other.ncols()];
    let left = MatRef::from_row_major_slice(matrix, rows, other.nrows());
    matmul(
        MatMut::from_row_major_slice_mut(&mut out, rows, other.ncols()),
        Accum::Replace,
        left,
        other,
        1.0,
        Par::Seq,
    );
    out
}

/// The transpose of one row-major matrix times another, both of so many `rows`.
pub fn cross_product(left: &[f64], right: &[f64], rows: usize) -> Mat<f64> {
    let [left, right] =
        [left, right].map(|own| MatRef::from_row_major_slice(own, rows, own.len() / rows));
    let mut out = Mat::zeros(left.ncols(), right.ncols());
    matmul(&mut out, Accum::Replace, left.transpose(), right, 1.0, Par::Seq);
    out
}

/// A tall row-major `matrix`'s left singular vectors, its singular values from the largest down, and its right vectors.
pub fn decompose(matrix: &[f64], rows: usize) -> Result<(Vec<f64>, Vec<f64>, Mat<f64>)> {
    let (gram, width) = (cross_product(matrix, matrix, rows), matrix.len() / rows);
    if width == 0 {
        return Ok((Vec::new(), Vec::new(), gram));
    }
    let eigen = gram
        .is_all_finite()
        .then(|| gram.self_adjoint_eigen(Side::Lower).ok())
        .flatten()
        .ok_or_else(|| overflow("values"))?;
    let values =
        eigen.S().column_vector().iter().rev().map(|square| square.max(0.0).sqrt()).collect_vec();
    let values =
        values.iter().copied().take_while(|&value| value > NEGLIGIBLE * values[0]).collect_vec();
    let right = Mat::from_fn(width, values.len(), |i, j| eigen.U()[(i, width - 1 - j)]);
    let scaled = Mat::from_fn(width, values.len(), |i, j| right[(i, j)] / values[j]);
    Ok((product(matrix, rows, scaled.as_ref()), values, right))
}

impl Factors {
    pub fn zero(sides: [usize; 2]) -> Self {
        let (effects, vectors) = Default::default();
        Self { offset: 0.0, effects, vectors, values: Vec::new(), sides }
    }

    pub fn rank(&self) -> usize {
        self.values.len()
    }

    /// How many of the two axes have effects.
    pub fn kinds_of_effect(&self) -> usize {
        self.effects.iter().filter(|effects| !effects.is_empty()).count()
    }

    #[inline(always)]
    pub fn effect(&self, axis: usize, line: usize) -> f64 {
        self.effects[axis].get(line).copied().unwrap_or(0.0)
    }

    pub fn roots(&self) -> Vec<f64> {
        self.values.iter().map(|value| value.sqrt()).collect()
    }

    #[inline(always)]
    pub fn row(&self, axis: usize, line: usize) -> &[f64] {
        &self.vectors[axis][line * self.rank()..][..self.rank()]
    }

    pub fn at(&self, [row, column]: [u32; 2]) -> f64 {
        let terms = izip!(self.row(0, row as usize), &self.values, self.row(1, column as usize));
        let effects = self.effect(0, row as usize) + self.effect(1, column as usize);
        self.offset + effects + terms.map(|(left, value, right)| left * value * right).sum::<f64>()
    }

    pub fn residual(&self, cell: &KnownCell) -> f64 {
        cell.value - self.at(cell.place)
    }

    /// Becomes the matrix whose lines along `axis` have these `coefficients` for the other axis's vectors.
    pub fn replace(&mut self, axis: usize, coefficients: &[f64]) -> Result<()> {
        let (own, values, rotation) = decompose(coefficients, self.sides[axis])?;
        self.vectors[1 - axis] =
            product(&self.vectors[1 - axis], self.sides[1 - axis], rotation.as_ref());
        (self.vectors[axis], self.values) = (own, values);
        Ok(())
    }

    /// The same matrix, with its effects as components like any other.
    pub fn without_effects(&self) -> Result<Self> {
        if self.kinds_of_effect() == 0 {
            return Ok(self.clone());
        }
        let [mut left, mut right] = [Vec::new(), Vec::new()];
        for row in 0..self.sides[0] {
            left.extend(izip!(self.row(0, row), &self.values).map(|(entry, value)| entry * value));
            left.extend([self.effect(0, row), 1.0]);
        }
        for column in 0..self.sides[1] {
            right.extend(self.row(1, column).iter().chain(&[1.0, self.effect(1, column)]));
        }
        let (basis, sizes, rotation) = decompose(&right, self.sides[1])?;
        let onto = Mat::from_fn(rotation.nrows(), sizes.len(), |i, j| rotation[(i, j)] * sizes[j]);
        let mut plain =
            Self { offset: self.offset, vectors: [Vec::new(), basis], ..Self::zero(self.sides) };
        plain.replace(0, &product(&left, self.sides[0], onto.as_ref()))?;
        Ok(plain)
    }

    /// Keeps the components for which `keep` holds.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let flags = (0..self.rank()).map(keep).collect_vec();
        for list in self.vectors.iter_mut().chain([&mut self.values]) {
            let mut flags = flags.iter().cycle();
            list.retain(|_| flags.next() == Some(&true));
        }
    }

    /// Adds the components of `others`, whose vectors are orthogonal to these.
    pub fn append(&mut self, others: &Self) {
        for axis in 0..2 {
            let rows = (0..self.sides[axis])
                .flat_map(|line| self.row(axis, line).iter().chain(others.row(axis, line)));
            self.vectors[axis] = rows.copied().collect();
        }
        self.values.extend(&others.values);
    }
}
