//! How much each row counts, and the order statistics that follow.

use std::ops::Range;

use super::NORMAL_MAD;
use crate::numeric::{Buffer, Context, plain_quantile, weighted_quantile};

/// The rows in one parallel task, for work on slices. A shorter one is not worth a thread.
pub const PIECE: usize = 1 << 14;

/// The `targets` of some `rows`, at most a [`PIECE`]. With none they are zeros, for a loss that is given residuals.
pub fn targets_of(targets: Option<&[f64]>, rows: Range<usize>) -> &[f64] {
    static ZEROS: [f64; PIECE] = [0.0; PIECE];
    targets.map_or_else(|| &ZEROS[..rows.len()], |targets| &targets[rows.clone()])
}

/// The weights of some rows, with the context that sums over them run in.
#[derive(Clone, Copy)]
pub struct RowWeights<'a> {
    /// They sum to 1, and zeros pad them to a multiple of [`WIDEST`](crate::numeric::WIDEST).
    /// Every slice that goes with them has the same length.
    pub values: &'a [f64],
    /// How many come before the padding.
    pub rows: usize,
    pub are_equal: bool,
    pub context: &'a Context,
}

impl RowWeights<'_> {
    /// The weighted quantile of `values`, which has one for each row.
    pub fn quantile(self, values: impl Iterator<Item = f64>, fraction: f64) -> f64 {
        let values = values.take(self.rows);
        if self.are_equal {
            return plain_quantile(&mut Buffer::collect(self.rows, values), fraction);
        }
        weighted_quantile(
            &mut values.zip(self.values.iter().copied()).collect::<Vec<_>>(),
            fraction,
        )
    }

    /// The median absolute residual, about zero, scaled to estimate a normal standard deviation.
    pub fn mad(self, residuals: &[f64]) -> f64 {
        self.quantile(residuals.iter().map(|residual| residual.abs()), 0.5) / NORMAL_MAD
    }
}
