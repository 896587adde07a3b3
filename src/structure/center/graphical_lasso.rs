//! A sparse inverse of a correlation matrix, by Friedman, Hastie and Tibshirani's (2008) block descent.
//!
//! The estimate of the covariance stays definite only if each column's lasso is solved exactly. Coordinate
//! descent alone is too slow for that on correlated columns, so it only picks the slopes that are not 0.

use faer::Mat;
use itertools::{Itertools, iproduct, izip};

use crate::error::{Error, Reason, Result};
use crate::numeric::Context;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};

/// It has settled when a sweep moves no covariance by more than this fraction of `l1`, which bounds every move.
const SETTLED: f64 = 1e-8;
/// A smaller move of a correlation may be the rounding of a sum of products.
const ROUNDING: f64 = 1e-12;
const MOST_SWEEPS: usize = 2_000;
/// A lasso finds its signs in a few rounds. More than these go round in rounding errors.
const MOST_ROUNDS: usize = 100;

/// The time of so many sweeps as most graphs take, with a factorisation for each column.
pub fn nanoseconds(columns: usize) -> f64 {
    let columns = columns as f64;
    20.0 * columns * (1e3 + 10.0 * columns.powi(2) + columns.powi(3) / 30.0)
}

/// Minimises tr(C P) - log det P + `l1` times the sizes of P's entries off the diagonal.
pub fn precision(correlation: &Mat<f64>, l1: f64, context: &Context) -> Result<Mat<f64>> {
    if l1 == 0.0
        && let Some(factor) = Cholesky::definite(correlation)
    {
        return Ok(factor.inverse());
    }
    let size = correlation.nrows();
    // The start is as near the identity as the penalty allows, and so better conditioned than the correlation.
    let largest = iproduct!(0..size, 0..size)
        .filter(|(i, j)| i != j)
        .fold(f64::MIN_POSITIVE, |largest, pair| correlation[pair].abs().max(largest));
    let kept = (1.0 - l1 / largest).max(0.0);
    let mut covariance =
        Mat::from_fn(size, size, |i, j| if i == j { 1.0 } else { kept * correlation[(i, j)] });
    let (mut slopes, tolerance) = (Mat::<f64>::zeros(size, size), (SETTLED * l1).max(ROUNDING));
    for _ in 0..MOST_SWEEPS {
        let mut largest_move = 0.0_f64;
        for column in 0..size {
            let target = correlation.col_as_slice(column);
            let lasso = Lasso { covariance: &covariance, target, column, l1 };
            let fitted = lasso.solve(slopes.col_as_slice_mut(column), tolerance, context)?;
            for other in (0..size).filter(|&other| other != column) {
                largest_move =
                    largest_move.max((fitted[other] - covariance[(other, column)]).abs());
                (covariance[(other, column)], covariance[(column, other)]) =
                    (fitted[other], fitted[other]);
            }
        }
        if largest_move <= tolerance {
            let diagonal: Vec<_> = (0..size)
                .map(|j| (1.0 - dot(slopes.col_as_slice(j), covariance.col_as_slice(j))).recip())
                .collect();
            let half = |i: usize, j: usize| -slopes[(i, j)] * diagonal[j] / 2.0;
            return Ok(Mat::from_fn(size, size, |i, j| {
                if i == j { diagonal[i] } else { half(i, j) + half(j, i) + 0.0 }
            }));
        }
    }
    Err(unsettled())
}

fn unsettled() -> Error {
    let problem = "is too small for the graph of such correlated columns to settle; raise it";
    Error::new(Reason::NotConverged, "l1", problem)
}

/// The regression of one `column` on the others, under the present estimate of their `covariance`.
struct Lasso<'a> {
    covariance: &'a Mat<f64>,
    /// The column's correlations.
    target: &'a [f64],
    column: usize,
    l1: f64,
}

impl Lasso<'_> {
    /// Improves the `slopes` to the minimum, and returns the covariance times them.
    fn solve(&self, slopes: &mut [f64], tolerance: f64, context: &Context) -> Result<Vec<f64>> {
        let mut fitted = self.fitted(slopes);
        for _ in 0..MOST_ROUNDS {
            context.proceed()?;
            self.descend(slopes, &mut fitted);
            self.solve_with_signs(slopes)?;
            fitted = self.fitted(slopes);
            let should_enter = |other: usize| {
                slopes[other] == 0.0
                    && (self.target[other] - fitted[other]).abs() > self.l1 + tolerance
            };
            if !self.others().any(should_enter) {
                break;
            }
        }
        Ok(fitted)
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.target.len()).filter(|&other| other != self.column)
    }

    fn fitted(&self, slopes: &[f64]) -> Vec<f64> {
        let mut fitted = vec![0.0; slopes.len()];
        for other in self.others().filter(|&other| slopes[other] != 0.0) {
            add_scaled(&mut fitted, slopes[other], self.covariance.col_as_slice(other));
        }
        fitted
    }

    /// One pass of coordinate descent.
    fn descend(&self, slopes: &mut [f64], fitted: &mut [f64]) {
        for other in self.others() {
            let free = self.target[other] - fitted[other] + slopes[other];
            let slope = free - free.clamp(-self.l1, self.l1);
            if slope != slopes[other] {
                add_scaled(fitted, slope - slopes[other], self.covariance.col_as_slice(other));
                slopes[other] = slope;
            }
        }
    }

    /// Moves the `slopes` to the minimum for their signs. One that reaches 0 on the way stays there
    /// (Osborne, Presnell and Turlach 2000).
    fn solve_with_signs(&self, slopes: &mut [f64]) -> Result<()> {
        let active = self.others().filter(|&other| slopes[other] != 0.0).collect_vec();
        let count = active.len();
        let gram = Mat::from_fn(count, count, |i, j| self.covariance[(active[i], active[j])]);
        let factor = Cholesky::new(gram.as_ref(), 0.0).ok_or_else(unsettled)?;
        let pulls =
            active.iter().map(|&other| self.target[other] - self.l1.copysign(slopes[other]));
        let mut goal = factor.solve(pulls.collect());
        let mut present = active.iter().map(|&other| slopes[other]).collect_vec();
        // For each slope that has stopped, its place, and how the others respond to holding it.
        let mut stopped: Vec<(usize, Vec<f64>)> = Vec::new();
        while let Some((place, fraction)) = first_to_vanish(&present, &goal) {
            izip!(&mut present, &goal).for_each(|(at, goal)| *at += fraction * (goal - *at));
            let mut response = factor.solve((0..count).map(|i| f64::from(i == place)).collect());
            for (earlier, other) in &stopped {
                eliminate(&mut response, *earlier, other);
            }
            eliminate(&mut goal, place, &response);
            present[place] = 0.0;
            stopped.push((place, response));
            if stopped.len() > count {
                return Err(unsettled());
            }
        }
        izip!(active, goal).for_each(|(other, slope)| slopes[other] = slope);
        Ok(())
    }
}

/// The first slope to change its sign between `present` and `goal`, and the fraction of the way to there.
fn first_to_vanish(present: &[f64], goal: &[f64]) -> Option<(usize, f64)> {
    izip!(0.., present, goal)
        .filter(|&(_, at, &goal)| goal != 0.0 && at * goal <= 0.0)
        .map(|(place, at, goal)| (place, at / (at - goal)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Subtracts the multiple of `response` that leaves 0 at the `place`.
fn eliminate(vector: &mut [f64], place: usize, response: &[f64]) {
    add_scaled(vector, -vector[place] / response[place], response);
    vector[place] = 0.0;
}
