//! The minimum of a negative log likelihood within bounds, and its curvature there.
//!
//! Each round takes the hessian by differences of the exact gradient, and runs L-BFGS in coordinates
//! that it whitens. The last round's hessian proves the minimum, and gives the standard errors.

use faer::{Mat, Side};
use itertools::{Itertools, izip};

use super::bounds::Folded;
use crate::error::Result;
use crate::numeric::lbfgs;
use crate::numeric::linear_algebra::{dot, times};

/// The step of a central difference, in standard errors. It leaves errors of a millionth or less.
const DIFFERENCE: f64 = 1e-3;
/// The differences are taken again if a standard error proves this many times smaller than was assumed.
const STALE: f64 = 10.0;
const MOST_RETAKES: usize = 8;
/// The squared distance from the minimum, in standard errors, at which the search ends.
const SETTLED: f64 = 1e-12;
/// The same if the loss falls no further, as at its rounding or at a kink.
const NEAR_ENOUGH: f64 = 1e-2;
const MOST_ROUNDS: usize = 60;
/// Eigenvalues of the hessian, with a diagonal of 1: below the first it is rounding, and below the
/// second it may be a bent ridge, so the loss itself is asked.
const FLAT: f64 = 1e-10;
const WEAK: f64 = 1e-3;
/// A parameter with more than this part in an undetermined direction is undetermined.
const INVOLVED: f64 = 1e-2;
/// Within so many standard errors of a bound, a parameter is at it.
const AT_BOUND: f64 = 1e-3;

/// The loss and its gradient at some values, or `None` where the model has no likelihood.
pub type LikelihoodFunction<'a> = dyn FnMut(&[f64]) -> Result<Option<(f64, Vec<f64>)>> + 'a;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    StandardError(f64),
    AtBound,
    Undetermined,
}

pub struct Search<'a, 'b> {
    loss: &'a mut LikelihoodFunction<'b>,
    pub at: Vec<Folded>,
    /// Each shift's standard error if the others were known.
    units: Vec<f64>,
}

struct Eigenbasis {
    /// Of the hessian in `units`, ascending.
    eigenvalues: Vec<f64>,
    eigenvectors: Mat<f64>,
    /// Each column is a shift of one standard error along an eigenvector.
    axes: Mat<f64>,
}

impl<'a, 'b> Search<'a, 'b> {
    pub fn new(start: Vec<Folded>, loss: &'a mut LikelihoodFunction<'b>) -> Self {
        Self { loss, units: start.iter().map(|own| own.natural_shift()).collect(), at: start }
    }

    /// Moves to a minimum, and says how well each value is known. `None` if it finds none.
    pub fn minimise(&mut self) -> Result<Option<Vec<Precision>>> {
        let origin = vec![0.0; self.at.len()];
        for _ in 0..MOST_ROUNDS {
            let (value, gradient) = self.evaluate(&origin)?;
            let Some(curvature) = self.curvature()? else { return Ok(None) };
            let slopes = times(curvature.axes.transpose(), &gradient);
            let distance = dot(&slopes, &slopes);
            let is_saddle = curvature.eigenvalues[0] < -WEAK;
            if distance > SETTLED && self.descend(&curvature.axes, value, distance)?
                || is_saddle && self.leave_saddle(&curvature.axes, value)?
            {
                continue;
            }
            return (distance <= NEAR_ENOUGH)
                .then(|| self.precisions(&curvature, value))
                .transpose();
        }
        Ok(None)
    }

    /// The loss after these `shifts`, which is infinite where there is none, and its gradient by them.
    fn evaluate(&mut self, shifts: &[f64]) -> Result<(f64, Vec<f64>)> {
        let moved = izip!(&self.at, shifts).map(|(own, &shift)| own.shifted(shift)).collect_vec();
        Ok(match (self.loss)(&moved.iter().map(|(own, _)| own.value).collect_vec())? {
            Some((value, gradient)) => {
                (value, izip!(gradient, moved).map(|(own, (_, slope))| own * slope).collect())
            }
            None => (f64::INFINITY, vec![f64::NAN; shifts.len()]),
        })
    }

    fn shift(&mut self, shifts: &[f64]) {
        izip!(&mut self.at, shifts).for_each(|(own, &shift)| *own = own.shifted(shift).0);
    }

    /// The hessian's column for one parameter, whose unit it renews.
    fn column(&mut self, place: usize) -> Result<Vec<f64>> {
        let (mut shifts, mut column) = (vec![0.0; self.at.len()], Vec::new());
        // After a long move, the last unit may be lost in the value's rounding.
        self.units[place] = self.units[place].max(DIFFERENCE * self.at[place].natural_shift());
        for _ in 0..MOST_RETAKES {
            let (assumed, step) = (self.units[place], DIFFERENCE * self.units[place]);
            shifts[place] = step;
            let above = self.evaluate(&shifts)?.1;
            shifts[place] = -step;
            let below = self.evaluate(&shifts)?.1;
            column =
                izip!(above, below).map(|(above, below)| (above - below) / (2.0 * step)).collect();
            self.units[place] = match column[place].abs() {
                0.0 => assumed,
                curvature if curvature.is_finite() => {
                    curvature.sqrt().recip().min(assumed / DIFFERENCE)
                }
                _ => step,
            };
            if self.units[place] * STALE > assumed {
                break;
            }
        }
        Ok(column)
    }

    fn curvature(&mut self) -> Result<Option<Eigenbasis>> {
        let size = self.at.len();
        let columns: Vec<_> = (0..size).map(|place| self.column(place)).try_collect()?;
        let units = &self.units;
        let hessian = Mat::from_fn(size, size, |i, j| {
            columns[i][j].midpoint(columns[j][i]) * units[i] * units[j]
        });
        let eigen = hessian.is_all_finite().then(|| hessian.self_adjoint_eigen(Side::Lower).ok());
        Ok(eigen.flatten().map(|eigen| {
            let eigenvalues = eigen.S().column_vector().iter().copied().collect_vec();
            let length = |j: usize| eigenvalues[j].abs().max(FLAT).sqrt().recip();
            let axes = Mat::from_fn(size, size, |i, j| units[i] * eigen.U()[(i, j)] * length(j));
            Eigenbasis { eigenvalues, eigenvectors: eigen.U().to_owned(), axes }
        }))
    }

    /// Whether the loss fell from its `value`, at this squared `distance` from the minimum.
    fn descend(&mut self, axes: &Mat<f64>, value: f64, distance: f64) -> Result<bool> {
        // L-BFGS starts with a step of at most 1, which this makes Newton's.
        let scale = distance.max(1.0);
        let axes = axes * faer::Scale(scale.sqrt());
        let (mut best, origin) = ((value, Vec::new()), vec![0.0; self.at.len()]);
        lbfgs::minimise(origin, |whitened| {
            let shifts = times(axes.as_ref(), whitened);
            let (found, gradient) = self.evaluate(&shifts)?;
            if found < best.0 {
                best = (found, shifts);
            }
            Ok((
                found / scale,
                times(axes.transpose(), &gradient).iter().map(|own| own / scale).collect(),
            ))
        })?;
        self.shift(&best.1);
        Ok(value - best.0 > SETTLED * value.abs().max(1.0))
    }

    /// Whether the loss falls along the first of the `axes`, where it curves downwards.
    fn leave_saddle(&mut self, axes: &Mat<f64>, value: f64) -> Result<bool> {
        for length in [1.0, -1.0, 0.1, -0.1, 0.01, -0.01] {
            let shifts = axes.col(0).iter().map(|own| length * own).collect_vec();
            if self.evaluate(&shifts)?.0 < value - length * length / 4.0 {
                self.shift(&shifts);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the loss rises from its `value` about as its curvature says, a tenth of the way along an `axis`.
    fn is_quadratic(&mut self, axis: &[f64], value: f64) -> Result<bool> {
        const LENGTH: f64 = 0.1;
        let mut rise = 0.0;
        for length in [LENGTH, -LENGTH] {
            rise += self.evaluate(&axis.iter().map(|own| length * own).collect_vec())?.0 - value;
        }
        Ok((0.5..2.0).contains(&(rise / LENGTH.powi(2))))
    }

    fn precisions(&mut self, curvature: &Eigenbasis, value: f64) -> Result<Vec<Precision>> {
        let Eigenbasis { eigenvalues, eigenvectors, axes } = curvature;
        let mut is_sound = Vec::new();
        for (axis, &eigenvalue) in eigenvalues.iter().enumerate() {
            is_sound.push(eigenvalue > WEAK || self.is_quadratic(axes.col_as_slice(axis), value)?);
        }
        let precision = |(place, own): (usize, &Folded)| {
            let (sound, unsound): (Vec<_>, Vec<_>) =
                (0..is_sound.len()).partition(|&axis| is_sound[axis]);
            if unsound.iter().any(|&axis| eigenvectors[(place, axis)].abs() > INVOLVED) {
                Precision::Undetermined
            } else if own.nearest_bound().1 < AT_BOUND * self.units[place] {
                Precision::AtBound
            } else {
                let variance: f64 = sound.iter().map(|&axis| axes[(place, axis)].powi(2)).sum();
                Precision::StandardError(own.shifted(0.0).1 * variance.sqrt())
            }
        };
        Ok(self.at.iter().enumerate().map(precision).collect())
    }
}
