//! Small least-squares problems, by modified Gram-Schmidt.
//!
//! A curve's Jacobian can be too ill-conditioned for normal equations. And a fit of a few dozen rows
//! factors hundreds of them, where a blocked QR would spend most of its time on setting up.

use itertools::{Itertools, izip};

use crate::numeric::linear_algebra::{add_scaled, dot};

/// R of the QR factorisation of some columns, with Q' times a right-hand side.
pub struct Triangle {
    size: usize,
    /// Column-major, with the right-hand side last.
    entries: Vec<f64>,
}

impl Triangle {
    /// From the column-major `matrix` of `size` columns and a right-hand side, which it overwrites.
    pub fn new(matrix: &mut [f64], size: usize) -> Self {
        let (rows, mut entries) = (matrix.len() / (size + 1), vec![0.0; size * (size + 1)]);
        for i in 0..size {
            let (own, later) = matrix[i * rows..].split_at_mut(rows);
            let length = dot(own, own).sqrt();
            if length == 0.0 {
                continue;
            }
            own.iter_mut().for_each(|entry| *entry /= length);
            entries[i * size + i] = length;
            for (column, j) in later.chunks_exact_mut(rows).zip(i + 1..) {
                entries[j * size + i] = dot(own, column);
                add_scaled(column, -entries[j * size + i], own);
            }
        }
        Self { size, entries }
    }

    /// That of the same problem with `ridge(j)` squared times each coefficient's square added.
    pub fn damped(&self, ridge: impl Fn(usize) -> f64) -> Self {
        let size = self.size;
        let mut stacked = vec![0.0; 2 * size * (size + 1)];
        for (j, column) in stacked.chunks_exact_mut((2 * size).max(1)).enumerate() {
            column[..size].copy_from_slice(self.column(j));
            if j < size {
                column[size + j] = ridge(j);
            }
        }
        Self::new(&mut stacked, size)
    }

    /// That of its rows and those `below` together. In each, the columns are over their lengths, and the
    /// joint lengths are returned too.
    pub fn joined(&self, lengths: &[f64], below: &Self, theirs: &[f64]) -> (Self, Vec<f64>) {
        let joint = izip!(lengths, theirs).map(|(ours, theirs)| ours.hypot(*theirs)).collect_vec();
        let mut stacked = Vec::with_capacity(2 * self.entries.len());
        for j in 0..=self.size {
            for (part, lengths) in [(self, lengths), (below, theirs)] {
                let share = lengths.get(j).zip(joint.get(j)).map_or(1.0, |(part, all)| part / all);
                stacked.extend(part.column(j).iter().map(|entry| entry * share));
            }
        }
        (Self::new(&mut stacked, self.size), joint)
    }

    pub fn column(&self, j: usize) -> &[f64] {
        &self.entries[j * self.size..][..self.size]
    }

    /// The part of the right-hand side that the columns explain.
    pub fn projection(&self) -> &[f64] {
        self.column(self.size)
    }

    /// The least-squares coefficients. That of a column with nothing of its own is 0.
    pub fn solution(&self) -> Vec<f64> {
        self.solve(self.projection().to_vec())
    }

    /// The inverse of R times `vector`.
    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        for j in (0..self.size).rev() {
            let column = self.column(j);
            vector[j] = if column[j] > 0.0 { vector[j] / column[j] } else { 0.0 };
            let factor = -vector[j];
            add_scaled(&mut vector[..j], factor, column);
        }
        vector
    }

    /// How much `coefficients` lower the sum of squares.
    pub fn reduction(&self, coefficients: &[f64]) -> f64 {
        let mut fitted = vec![0.0; self.size];
        coefficients
            .iter()
            .enumerate()
            .for_each(|(j, &b)| add_scaled(&mut fitted, b, self.column(j)));
        2.0 * dot(&fitted, self.projection()) - dot(&fitted, &fitted)
    }
}
