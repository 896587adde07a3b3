//! Minimising a quadratic plus an l1 penalty exactly.
//!
//! Coordinate descent (Friedman, Hastie and Tibshirani 2010) finds the signs but crawls where
//! columns are correlated, so it takes turns with direct solves on the coefficients that it has
//! made non-zero.

use faer::Mat;
use itertools::{Itertools, izip};

use crate::error::Result;
use crate::fit::design::too_wild;
use crate::numeric::Context;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};

/// A coefficient at 0 is freed if its gradient passes the penalty by more than this fraction, its rounding.
const VIOLATION: f64 = 1e-10;
/// Sweeps only have to find the signs, so they end once no gradient moves by this fraction of its penalty.
const STILL_MOVING: f64 = 1e-4;
/// The caller's line search and certificate make up for a model that was not quite minimised.
const MOST_ROUNDS: usize = 200;
/// Stands for 0, and can still be divided by and squared.
const LEAST_CURVATURE: f64 = 1e-150;
/// Raises the diagonal above its rounding, which could leave a singular hessian indefinite.
const DAMPING: f64 = 1e-14;

pub struct Quadratic {
    hessian: Mat<f64>,
    /// The last set of columns that was solved on, and its factor.
    factored: Option<(Vec<usize>, Cholesky)>,
}

/// A point, and the quadratic's gradient there.
struct DescentPoint {
    at: Vec<f64>,
    gradient: Vec<f64>,
}

impl Quadratic {
    pub fn new(mut hessian: Mat<f64>, ridge: &[f64]) -> Self {
        for (j, ridge) in ridge.iter().enumerate() {
            hessian[(j, j)] += ridge;
            // With no curvature at all, the penalty takes the coefficient straight to 0.
            hessian[(j, j)] = (hessian[(j, j)] * (1.0 + DAMPING)).max(LEAST_CURVATURE);
        }
        Self { hessian, factored: None }
    }

    /// The minimum of the quadratic that has `gradient` at `start`, plus `l1` times |b|.
    pub fn minimise(
        &mut self,
        gradient: &[f64],
        start: &[f64],
        l1: &[f64],
        context: &Context,
    ) -> Result<Vec<f64>> {
        let mut point = DescentPoint { at: start.to_vec(), gradient: gradient.to_vec() };
        for round in 0..MOST_ROUNDS {
            for _ in 0..10 + start.len() / 4 {
                context.proceed()?;
                if !self.sweep(&mut point, l1) {
                    break;
                }
            }
            let mut solved = false;
            for _ in 0..=2 * round {
                context.proceed()?;
                solved = self.solve_on_support(&mut point, l1)?;
                if solved {
                    break;
                }
            }
            let held_back = |(b, slope, l1): (&f64, &f64, &f64)| {
                *b == 0.0 && *l1 > 0.0 && slope.abs() > l1 * (1.0 + VIOLATION)
            };
            if solved && !izip!(&point.at, &point.gradient, l1).any(held_back) {
                break;
            }
        }
        Ok(point.at)
    }

    fn set(&self, point: &mut DescentPoint, j: usize, value: f64) {
        add_scaled(&mut point.gradient, value - point.at[j], self.hessian.col_as_slice(j));
        point.at[j] = value;
    }

    /// One pass of coordinate descent. Returns whether it still moved enough to be worth another.
    fn sweep(&self, point: &mut DescentPoint, l1: &[f64]) -> bool {
        let mut moving = false;
        for (j, &l1) in l1.iter().enumerate() {
            let curvature = self.hessian[(j, j)];
            let value = soft_threshold(point.at[j] * curvature - point.gradient[j], l1) / curvature;
            if value != point.at[j] {
                moving |= l1 > 0.0 && (value - point.at[j]).abs() * curvature > STILL_MOVING * l1;
                self.set(point, j, value);
            }
        }
        moving
    }

    /// Heads for the minimum with the present zeros and signs. Returns whether it got there, as
    /// opposed to stopping where a coefficient reached 0.
    fn solve_on_support(&mut self, point: &mut DescentPoint, l1: &[f64]) -> Result<bool> {
        let support = (0..l1.len()).filter(|&j| point.at[j] != 0.0 || l1[j] == 0.0).collect_vec();
        let factor = match self.factored.take() {
            Some((columns, factor)) if columns == support => factor,
            _ => Cholesky::damped(Mat::from_fn(support.len(), support.len(), |i, j| {
                self.hessian[(support[i], support[j])]
            }))
            .ok_or_else(too_wild)?,
        };
        let descent =
            support.iter().map(|&j| -point.gradient[j] - l1[j].copysign(point.at[j])).collect_vec();
        let step = factor.solve(descent.clone());
        // With more columns than rows the hessian is singular, and its damping cuts short a step
        // that could run on until a coefficient reaches 0.
        let curvature: f64 = izip!(&support, &step)
            .map(|(&j, by)| {
                by * izip!(&support, &step)
                    .map(|(&i, other)| self.hessian[(i, j)] * other)
                    .sum::<f64>()
            })
            .sum();
        let ideal = dot(&descent, &step) / curvature.max(0.0);
        let crossings =
            izip!(&support, &step).filter(|&(&j, step)| l1[j] > 0.0 && point.at[j] * step < 0.0);
        let first =
            crossings.map(|(&j, step)| (-point.at[j] / step, j)).min_by(|a, b| a.0.total_cmp(&b.0));
        let damped = ideal > 2.0 && first.is_some();
        let reach = if damped { ideal } else { 1.0 };
        let first = first.filter(|first| first.0 < reach);
        let (length, blocked) = first.unwrap_or((reach, usize::MAX));
        for (&j, step) in izip!(&support, &step) {
            self.set(point, j, if j == blocked { 0.0 } else { point.at[j] + length * step });
        }
        self.factored = Some((support, factor));
        Ok(first.is_none() && !damped)
    }
}

/// `value`, moved towards 0 by up to `threshold`.
pub fn soft_threshold(value: f64, threshold: f64) -> f64 {
    value - value.clamp(-threshold, threshold)
}
