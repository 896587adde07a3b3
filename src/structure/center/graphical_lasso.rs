//! A sparse inverse of a correlation matrix, by Friedman, Hastie and Tibshirani's (2008) block descent.

use faer::Mat;

use crate::error::{Error, Reason, Result};
use crate::numeric::Context;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};

/// It has settled when no regression coefficient moves by more than this in a sweep.
const SETTLED: f64 = 1e-9;
const MOST_SWEEPS: usize = 2_000;
/// The passes over one column's coefficients in each sweep.
const MOST_PASSES: usize = 100;

/// Minimises tr(C P) - log det P + `l1` times the sizes of P's entries off the diagonal.
pub fn precision(correlation: &Mat<f64>, l1: f64, context: &Context) -> Result<Mat<f64>> {
    if l1 == 0.0
        && let Some(factor) = Cholesky::definite(correlation)
    {
        return Ok(factor.inverse());
    }
    let size = correlation.nrows();
    // Each column is regressed on the others by a lasso, under the current estimate of the covariance.
    let (mut covariance, mut slopes) = (correlation.clone(), Mat::<f64>::zeros(size, size));
    for _ in 0..MOST_SWEEPS {
        let mut largest_move = 0.0_f64;
        for column in 0..size {
            context.proceed()?;
            let (own, mut fitted) = (slopes.col_as_slice_mut(column), vec![0.0; size]);
            (0..size).for_each(|other| {
                add_scaled(&mut fitted, own[other], covariance.col_as_slice(other))
            });
            for _ in 0..MOST_PASSES {
                let mut moved = 0.0_f64;
                for other in (0..size).filter(|&other| other != column) {
                    let free = correlation[(other, column)] - fitted[other] + own[other];
                    let change = (free - free.clamp(-l1, l1)) - own[other];
                    if change != 0.0 {
                        own[other] = free - free.clamp(-l1, l1);
                        add_scaled(&mut fitted, change, covariance.col_as_slice(other));
                        moved = moved.max(change.abs());
                    }
                }
                largest_move = largest_move.max(moved);
                if moved <= SETTLED {
                    break;
                }
            }
            for other in (0..size).filter(|&other| other != column) {
                (covariance[(other, column)], covariance[(column, other)]) =
                    (fitted[other], fitted[other]);
            }
        }
        if largest_move <= SETTLED {
            let diagonal: Vec<_> = (0..size)
                .map(|j| (1.0 - dot(slopes.col_as_slice(j), covariance.col_as_slice(j))).recip())
                .collect();
            let half = |i: usize, j: usize| -slopes[(i, j)] * diagonal[j] / 2.0;
            return Ok(Mat::from_fn(size, size, |i, j| {
                if i == j { diagonal[i] } else { half(i, j) + half(j, i) + 0.0 }
            }));
        }
    }
    Err(Error::new(
        Reason::NotConverged,
        "l1",
        "is too small for the graph of such correlated columns to settle; raise it",
    ))
}
