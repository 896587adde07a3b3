//! How much each row decides its own fitted value, and the uncertainty that this hides.

use faer::Mat;
use itertools::{Itertools, izip};

use super::least_squares::Triangle;
use super::regression::{CurvePoint, Regression};
use crate::fit::model::Uncertainty;

/// The QR factorisation of a curve's weighted Jacobian.
pub struct Hat {
    /// The leverage of one observation of each row.
    pub leverages: Vec<f64>,
    /// Q, column-major, and then a column of zeros.
    basis: Vec<f64>,
    /// R, for columns that were each divided by their length.
    triangle: Triangle,
    lengths: Vec<f64>,
    parameters: Vec<usize>,
    count: f64,
}

impl Hat {
    /// For these `parameters`, whose columns are independent.
    pub fn new(regression: &Regression<'_>, at: &CurvePoint, parameters: &[usize]) -> Self {
        let (rows, weights) = (at.residuals.len(), regression.row_weights().values);
        let factors = izip!(weights, &regression.roots).map(|(own, root)| own.sqrt() * root);
        let (mut basis, lengths) = at.unit_columns(parameters, 0..rows, &factors.collect_vec());
        let triangle = Triangle::new(&mut basis, parameters.len());
        let mut leverages = vec![0.0; rows];
        for column in basis.chunks_exact(rows) {
            izip!(&mut leverages, column).for_each(|(sum, entry)| *sum += entry * entry);
        }
        let count = regression.count;
        izip!(&mut leverages, weights)
            .for_each(|(sum, own)| *sum = (*sum / (own * count)).min(1.0));
        Self { leverages, basis, triangle, lengths, parameters: parameters.to_vec(), count }
    }

    /// Widens `known` for rows whose noise has these `deviations`.
    ///
    /// A residual hides the fraction of its row's variance that is its leverage. The sandwich makes
    /// that up as if the noise were even, which is too little for a noisy row.
    pub fn widen(mut self, known: &mut Uncertainty, deviations: &[f64]) {
        let (size, side) = (self.parameters.len(), known.center.len() + 1);
        let even = known.error_scale;
        let hidden = izip!(&self.leverages, deviations)
            .map(|(leverage, own)| (leverage * ((own / even).powi(2) - 1.0).max(0.0)).sqrt())
            .collect_vec();
        for column in self.basis.chunks_exact_mut(hidden.len()) {
            izip!(column, &hidden).for_each(|(entry, hidden)| *entry *= hidden);
        }
        let middle = Triangle::new(&mut self.basis, size);
        // The rows of this matrix are independent errors, and its columns are the parameters.
        let mut errors = Mat::from_fn(side + size, side - 1, |i, j| {
            if i < side { known.root[(j + 1) * side + i] } else { 0.0 }
        });
        for i in 0..size {
            let error = self.triangle.solve((0..size).map(|j| middle.column(j)[i]).collect());
            for (&j, entry, length) in izip!(&self.parameters, error, &self.lengths) {
                errors[(side + i, j)] = entry * (even / length) / self.count.sqrt();
            }
        }
        let factors = errors.qr();
        let upper = factors.thin_R();
        if upper.is_all_finite() {
            let entry =
                |(i, j): (usize, usize)| if i.min(j) == 0 { 0.0 } else { upper[(j - 1, i - 1)] };
            known.root = (0..side).cartesian_product(0..side).map(entry).collect();
        }
    }
}
