//! Damped Newton's method, on any objective that is a sum of a term for each row.
//!
//! The driver counts the steps, and decides when a hessian is formed anew. The terms say what a row's
//! slope and curvature are, how far a step goes, and when to stop.

use super::Iterations;
use crate::error::Result;
use crate::fit::design::{Design, too_wild};
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{Cholesky, dot};

/// The hessian of up to this many columns costs no more to form than a pass over the rows.
const CHEAP_COLUMNS: usize = 6;

/// An objective, and the point that has been reached on it.
pub trait RowTerms {
    /// Each row's slope and curvature.
    type Derivatives;
    /// The second-order model, in the form that solving it takes.
    type Hessian;

    /// With the gradient by the coefficients.
    fn derivatives(&self) -> Result<(Self::Derivatives, Vec<f64>)>;

    fn hessian(&self, rows: &Self::Derivatives) -> Result<Self::Hessian>;

    /// Moves towards the minimum of the second-order model, unless the point is final.
    fn advance(&mut self, at: SecondOrder<'_, Self>) -> Result<StepTaken>;
}

/// An objective to second order about its point.
pub struct SecondOrder<'a, T: RowTerms + ?Sized> {
    pub rows: &'a T::Derivatives,
    pub gradient: &'a [f64],
    /// It may be from an earlier point.
    pub hessian: &'a mut T::Hessian,
    /// The size of the step before; infinite if there was none.
    pub last_size: f64,
    /// How many iterations the fit has taken, this one included.
    pub iteration: u32,
}

/// What one step did.
pub struct StepTaken {
    /// Its decrement, in whichever unit the terms choose.
    pub size: f64,
    pub is_final: bool,
}

/// When a hessian is used again.
#[derive(Clone, Copy)]
pub struct Reuse {
    /// It is kept while each step's size is under this fraction of the last.
    pub pace: f64,
    /// A cheap one is kept only once the size is under this too.
    pub settled: f64,
    /// Whether it is kept after the first step, which has no last one to be compared with.
    pub after_first: bool,
}

impl Reuse {
    pub const NEVER: Self = Self { pace: 0.0, settled: 0.0, after_first: false };
}

/// How a run of steps ended.
pub enum Stop {
    /// With the last step's size, and that of the one before.
    Final {
        size: f64,
        before: f64,
    },
    OutOfSteps,
    /// The request's cap on iterations was reached.
    Capped,
}

/// What Newton's method carries from one step to the next, and from one run to the next.
pub struct Newton<H> {
    reuse: Reuse,
    hessian: Option<H>,
    last_size: f64,
}

impl<H> Newton<H> {
    /// With a `hessian` for the first step, if one is known that will do.
    pub fn new(reuse: Reuse, hessian: Option<H>) -> Self {
        Self { reuse, hessian, last_size: f64::INFINITY }
    }

    pub fn run<T: RowTerms<Hessian = H>>(
        &mut self,
        terms: &mut T,
        most_steps: u32,
        iterations: &mut Iterations,
    ) -> Result<Stop> {
        for _ in 0..most_steps {
            if !iterations.take()? {
                return Ok(Stop::Capped);
            }
            let ((rows, gradient), before) = (terms.derivatives()?, self.last_size);
            let mut hessian = self.hessian.take().map_or_else(|| terms.hessian(&rows), Ok)?;
            let StepTaken { size, is_final } = terms.advance(SecondOrder {
                rows: &rows,
                gradient: &gradient,
                hessian: &mut hessian,
                last_size: before,
                iteration: iterations.taken(),
            })?;
            let Reuse { pace, settled, after_first } = self.reuse;
            let is_kept = (gradient.len() > CHEAP_COLUMNS || (0.0..settled).contains(&size))
                && if before.is_finite() { size < pace * before } else { after_first };
            (self.hessian, self.last_size) = (is_kept.then_some(hessian), size);
            if is_final {
                return Ok(Stop::Final { size, before });
            }
        }
        Ok(Stop::OutOfSteps)
    }
}

/// A change in the coefficients, with what follows from it.
pub struct Direction {
    pub coefficients: Vec<f64>,
    /// The change in each row's score.
    pub scores: Buffer<f64>,
    /// That of the objective's smooth part along it.
    pub slope: f64,
}

impl Direction {
    pub fn new(design: &Design, gradient: &[f64], coefficients: Vec<f64>) -> Result<Self> {
        let slope = Some(dot(gradient, &coefficients))
            .filter(|own| own.is_finite())
            .ok_or_else(too_wild)?;
        Ok(Self { scores: design.times(&coefficients)?, coefficients, slope })
    }

    /// Newton's, where `factor` is that of the hessian.
    pub fn by(design: &Design, gradient: &[f64], factor: &Cholesky) -> Result<Self> {
        Self::new(design, gradient, factor.solve(gradient.iter().map(|slope| -slope).collect()))
    }

    /// The Newton decrement: the size of the gradient, as the root mean square move that it asks of
    /// the rows that count.
    pub fn decrement(&self) -> f64 {
        self.slope.abs().sqrt()
    }
}
