//! A way back to the central path, for an iterate that crawls.
//!
//! A primal-dual step stops at the first row that reaches a bound. Where many rows are near their kinks,
//! as when a classifier is almost constant, each step is then short. But given the coefficients, the
//! terms' place on the path has a closed form. That leaves a smooth function of the coefficients, on
//! which a line search lets any number of rows cross their kinks.

use itertools::Itertools;

use super::term::KinkTerm;
use super::{PrimalDual, QuadraticProgram};
use crate::error::Result;
use crate::fit::solve::Iterations;
use crate::fit::solve::line_search::search;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// With fewer terms than this, few can block a step, and a crawl ends by itself sooner than centring would.
const LEAST_TERMS: usize = 1_000;
/// The point that is sought has about this fraction of the present gap.
const NARROWING: f64 = 0.05;
/// Its kinks are rounded over at least so many roundings of a residual, so that its slopes have digits.
const LEAST_ROUNDINGS: f64 = 1e6;
/// It has been found when the squared Newton decrement is this fraction of its gap.
const CENTRED: f64 = 1e-6;
const MOST_STEPS: usize = 20;
/// A program of a few rows may have no minimum, so a line search must end.
const LONGEST_STEP: f64 = 100.0;

impl QuadraticProgram<'_> {
    /// A point of the central path that is further along than `from`, if Newton's method finds one.
    pub(super) fn centred(
        &self,
        from: &PrimalDual,
        total_weight: f64,
        gradient_bounds: &[f64],
        iterations: &mut Iterations,
    ) -> Result<Option<PrimalDual>> {
        let gap = NARROWING * from.complementarity();
        let (width, mut coefficients) = (gap / total_weight, from.coefficients.clone());
        let noise = self.problem.noise(&coefficients).arithmetic;
        if from.terms.len() < LEAST_TERMS || width < LEAST_ROUNDINGS * noise {
            return Ok(None);
        }
        let on_path = |coefficients: &[f64]| -> Result<_> {
            let terms = self.terms(&self.values(coefficients)?, width, gradient_bounds);
            Ok((self.gradient(&terms, terms.iter().map(KinkTerm::slope), coefficients)?, terms))
        };
        for _ in 0..MOST_STEPS {
            let (gradient, terms) = on_path(&coefficients)?;
            let curvatures = terms.iter().map(KinkTerm::barrier_weight).collect_vec();
            let Some(factor) = self.factor(&terms, &curvatures)? else { break };
            let step = factor.solve(gradient.iter().map(|slope| -slope).collect());
            let slope = dot(&gradient, &step);
            if -slope <= CENTRED * gap {
                return Ok(Some(PrimalDual { coefficients, terms }));
            }
            if !slope.is_finite() || !iterations.take()? {
                break;
            }
            drop(terms);
            let length = search(slope, LONGEST_STEP, |length| {
                let mut moved = coefficients.clone();
                add_scaled(&mut moved, length, &step);
                on_path(&moved).map_or(f64::NAN, |(gradient, _)| dot(&gradient, &step))
            });
            add_scaled(&mut coefficients, length, &step);
        }
        Ok(None)
    }
}
