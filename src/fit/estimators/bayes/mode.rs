//! The posterior's mode, and the coordinates in which its hessian there is the identity.
//!
//! A hessian is taken by differences of the gradient, in the coordinates that the last one whitened.
//! Each is then near the identity, however unequal the parameters' scales are.

use faer::Mat;
use itertools::{Itertools, izip};

use super::density::LogPosterior;
use super::units::no_noise;
use crate::error::Result;
use crate::fit::design::too_wild;
use crate::fit::solve::Iterations;
use crate::fit::solve::line_search::search;
use crate::fit::solve::newton::{Newton, Reuse, RowTerms, SecondOrder, StepTaken, Stop};
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot, times, upper_times};

/// About how many hessians a search takes, and how many square matrices it holds.
pub const USUAL_STEPS: f64 = 10.0;
pub const SQUARES: f64 = 8.0;
/// A search that stops short only slows the sampler, whose own diagnostics judge the result.
const MOST_STEPS: u32 = 100;
const MOST_RECENTERINGS: usize = 20;
/// A mode is found once it is within so many posterior deviations.
const NEAR: f64 = 0.05;
/// A step changes the logarithm of a positive parameter by at most this. Far below its mode the density
/// is all but straight in that, so a hessian there would give a step and a root with no bound.
const MOST_LOG_CHANGE: f64 = 2.0;
/// The step of a difference, in posterior deviations.
const DIFFERENCE: f64 = 1e-3;
/// A hessian that is not definite has its diagonal raised by this at first, and by `GROWTH` times more
/// at each further try.
const LEAST_SHIFT: f64 = 1e-3;
const GROWTH: f64 = 4.0;
/// A sigma under this many of the target's MADs is the rounding of an exact fit.
const LEAST_SIGMA: f64 = 1e-11;

pub struct Mode {
    /// Its standardised effects are 0.
    pub point: Vec<f64>,
    /// Upper triangular, with U U' the inverse of the hessian. It leaves out the effects, which need none.
    root: Mat<f64>,
}

impl Mode {
    /// A gradient takes about `step` nanoseconds.
    pub fn find(
        density: &mut LogPosterior,
        step: f64,
        iterations: &mut Iterations,
    ) -> Result<Self> {
        let (size, unit) = (density.shared(), (1.0 + density.likelihood.count).sqrt().recip());
        let mut mode =
            Self { point: density.start(), root: unit * Mat::<f64>::identity(size, size) };
        for _ in 0..if density.terms.is_empty() { 1 } else { MOST_RECENTERINGS } {
            if !density.terms.is_empty() {
                density.recenter(&mode.point)?;
            }
            let mut descent = ModeSearch { density, mode: &mut mode, step };
            let stop = Newton::new(Reuse::NEVER, None).run(&mut descent, MOST_STEPS, iterations)?;
            if !matches!(stop, Stop::Final { before, .. } if before.is_finite()) {
                break;
            }
        }
        Ok(mode)
    }

    /// Writes the point that has these `whitened` coordinates.
    pub fn write_point(&self, whitened: &[f64], point: &mut [f64]) {
        let size = self.root.ncols();
        point[..size].copy_from_slice(&self.point[..size]);
        point[size..].copy_from_slice(&whitened[size..]);
        for (column, &by) in whitened[..size].iter().enumerate() {
            add_scaled(point, by, self.column(column));
        }
    }

    /// Takes a `gradient` to that by the whitened coordinates.
    pub fn whiten(&self, gradient: &mut [f64]) {
        for column in (0..self.root.ncols()).rev() {
            gradient[column] = dot(self.column(column), gradient);
        }
    }

    fn column(&self, column: usize) -> &[f64] {
        &self.root.col_as_slice(column)[..=column]
    }
}

/// The search, in which the standardised effects stay at 0.
struct ModeSearch<'a> {
    density: &'a LogPosterior,
    mode: &'a mut Mode,
    step: f64,
}

impl ModeSearch<'_> {
    /// The point that is `length` times a whitened `direction` away.
    fn moved(&self, direction: &[f64], length: f64) -> Vec<f64> {
        let mut point = self.mode.point.clone();
        let whitened = direction.iter().map(|by| length * by).pad_using(point.len(), |_| 0.0);
        self.mode.write_point(&whitened.collect_vec(), &mut point);
        point
    }

    /// The most that a whitened `direction` may be multiplied by.
    fn longest(&self, direction: &[f64]) -> f64 {
        let changes = times(self.mode.root.get(self.density.coefficients().., ..), direction);
        changes.iter().fold(f64::MAX, |most, change| most.min(MOST_LOG_CHANGE / change.abs()))
    }

    /// The whitened gradient at `point`, unless something overflows.
    fn gradient(&self, point: &[f64]) -> Result<Option<Vec<f64>>> {
        let mut gradient = vec![0.0; point.len()];
        let value = self.density.at(point, &mut gradient)?;
        // The joint mode has sigma at 0 if the coefficients can fit every row. As in REML, this takes their
        // number from the count, which gives about the mode of sigma's own posterior.
        if let Some(place) = self.density.sigma() {
            gradient[place] -=
                self.density.likelihood.count.min(self.density.coefficients() as f64);
        }
        gradient.truncate(self.density.shared());
        self.mode.whiten(&mut gradient);
        Ok((value.is_finite() && gradient.iter().all(|slope| slope.is_finite()))
            .then_some(gradient))
    }
}

impl RowTerms for ModeSearch<'_> {
    /// The gradient again.
    type Derivatives = Vec<f64>;
    /// With whether it was definite as it stood.
    type Hessian = (Cholesky, bool);

    fn derivatives(&self) -> Result<(Vec<f64>, Vec<f64>)> {
        let gradient = self.gradient(&self.mode.point)?.ok_or_else(too_wild)?;
        Ok((gradient.clone(), gradient))
    }

    fn hessian(&self, gradient: &Vec<f64>) -> Result<Self::Hessian> {
        let size = gradient.len();
        let columns = self.density.problem.context().map(0..size, |column| {
            let mut point = self.mode.point.clone();
            add_scaled(&mut point, DIFFERENCE, self.mode.column(column));
            let moved = self.gradient(&point)?.ok_or_else(too_wild)?;
            Ok(izip!(moved, gradient).map(|(to, from)| (to - from) / DIFFERENCE).collect_vec())
        })?;
        let shifted = |shift: f64| {
            let entry = |i: usize, j: usize| {
                columns[i][j].midpoint(columns[j][i]) + if i == j { shift } else { 0.0 }
            };
            Cholesky::definite(&Mat::from_fn(size, size, entry))
        };
        if let Some(factor) = shifted(0.0) {
            return Ok((factor, true));
        }
        let mut shift = LEAST_SHIFT;
        while shift.is_finite() && shifted(shift).is_none() {
            self.density.problem.context().proceed()?;
            shift *= GROWTH;
        }
        // The least shift that will do may leave it all but singular.
        Ok((shifted(2.0 * shift).ok_or_else(too_wild)?, false))
    }

    fn advance(&mut self, at: SecondOrder<'_, Self>) -> Result<StepTaken> {
        if f64::from(at.iteration) >= USUAL_STEPS {
            self.density.problem.context().add_time(self.step * at.gradient.len() as f64)?;
        }
        let (factor, is_definite) = &*at.hessian;
        let direction = factor.solve(at.gradient.iter().map(|slope| -slope).collect());
        let slope = dot(at.gradient, &direction);
        let size = slope.abs().sqrt();
        if size > 0.0 {
            // A cancellation only ends the search, and is reported after it.
            let length = search(slope, self.longest(&direction), |length| {
                match self.gradient(&self.moved(&direction, length)) {
                    Ok(Some(gradient)) => dot(&gradient, &direction),
                    _ => f64::NAN,
                }
            });
            self.density.problem.context().proceed()?;
            self.mode.point = self.moved(&direction, length);
        }
        self.mode.root = upper_times(&self.mode.root, &factor.inverse_root());
        if self.density.sigma().is_some_and(|place| self.mode.point[place] < LEAST_SIGMA.ln()) {
            return Err(no_noise());
        }
        Ok(StepTaken { size, is_final: *is_definite && size < NEAR })
    }
}
