//! Minimising over the coefficients and the effects, while the scale and the variances stay fixed.
//!
//! One factorisation serves several steps, as the preconditioner of Polak and Ribière's conjugate
//! gradients. So the levels whose curvature it has wrong cost no further factorisation.

use faer::Mat;
use itertools::{Itertools, izip};

use super::{MixedFit, MixedSystem, ScoreLoss};
use crate::error::Result;
use crate::fit::design::{Design, too_wild};
use crate::fit::solve::convex::Quadratic;
use crate::fit::solve::line_search;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// A factorisation is used until the decrement has fallen by this factor, or for so many steps.
const FALL: f64 = 0.03;
const MOST_STEPS: usize = 6;
/// No step is longer than this many of Newton's.
const LONGEST: f64 = 64.0;
/// Laplace's term is linear only nearby, and beyond it could pull for ever. So while it is held fixed,
/// no score moves by more than this and half of itself.
const TILTED_MOVE: f64 = 4.0;

/// Newton's decrement before the first step and after the last.
pub struct Decrements {
    pub first: f64,
    pub last: f64,
    /// The step of the dense columns that would have come next.
    pub next: Vec<f64>,
}

impl MixedFit {
    /// Steps until the decrement is at most `enough`, or the `system` has done its part. The `slopes`
    /// are the rows' weighted ones, and `ridges` those of the system.
    pub(super) fn descend(
        &mut self,
        (design, loss): (&Design, &ScoreLoss<'_>),
        (system, ridges): (&MixedSystem, &[f64]),
        mut slopes: Buffer<f64>,
        enough: f64,
    ) -> Result<Decrements> {
        let levels = self.columns.count();
        let mut lasso = self
            .l1
            .iter()
            .any(|&weight| weight > 0.0)
            .then(|| Quadratic::new(Mat::clone(&system.reduced), &vec![0.0; self.l1.len()]));
        let (mut first, mut before) = (None, None::<(Vec<f64>, Vec<f64>, f64)>);
        let mut room = 1.0;
        for steps in 0.. {
            let mut pulls =
                izip!(&self.unknowns, ridges).map(|(own, ridge)| own * ridge).collect_vec();
            self.tilt.iter().for_each(|tilt| add_scaled(&mut pulls[levels..], 1.0, &tilt.pulls));
            let mut gradient = self.transposed_times(design, &slopes)?;
            add_scaled(&mut gradient, 1.0, &pulls);
            let (dense, reduced) = (&self.unknowns[levels..], system.reduce(&gradient));
            let (dense_step, lasso_change) = match &mut lasso {
                Some(lasso) => {
                    let found = lasso.minimise(&reduced, dense, &self.l1, design.context())?;
                    let change = izip!(&found, dense, &self.l1)
                        .map(|(new, old, l1)| l1 * (new.abs() - old.abs()))
                        .sum();
                    (izip!(dense, found).map(|(old, new)| old - new).collect(), change)
                }
                None => (system.factor.solve(reduced), 0.0),
            };
            let mut step =
                system.complete(system.solve_levels(&self.columns, &gradient)?, dense_step);
            step.iter_mut().for_each(|own| *own = -*own);
            let square = -dot(&gradient, &step) - lasso_change;
            if !square.is_finite() {
                return Err(too_wild());
            }
            let last = square.max(0.0).sqrt();
            let first = *first.get_or_insert(last);
            if last <= enough
                || steps == MOST_STEPS
                || room < 0.5
                || last <= FALL * first && !loss.is_quadratic()
            {
                return Ok(Decrements { first, last, next: step.split_off(levels) });
            }

            let mut direction = step.clone();
            if let Some((old_step, old_direction, old_square)) =
                before.filter(|_| lasso.is_none() && !loss.is_quadratic())
            {
                let carried = ((square + dot(&gradient, &old_step)) / old_square).max(0.0);
                // It is carried only if the sum still leads downhill.
                if carried * dot(&gradient, &old_direction) < square / 2.0 {
                    add_scaled(&mut direction, carried, &old_direction);
                }
            }
            let moves = self.times(design, &direction)?;
            let fixed = dot(&pulls, &direction) + lasso_change;
            let bend: f64 = izip!(&direction, ridges).map(|(own, ridge)| own * ridge * own).sum();
            let initial = dot(&gradient, &direction) + lasso_change;
            let mut longest = if lasso.is_some() { 1.0 } else { LONGEST };
            if self.tilt.is_some() {
                let fractions = izip!(&moves, &self.scores)
                    .map(|(by, score)| by.abs() / (TILTED_MOVE + score.abs() / 2.0));
                let farthest = fractions.fold(0.0, f64::max);
                longest = (room / farthest).min(1.0);
                room -= farthest * longest;
            }
            let mut tried = None;
            let slope_at = |length| {
                let (slopes, along) = loss.slopes_along(&self.scores, &moves, length, self.scale);
                tried = Some((length, slopes));
                along + fixed + length * bend
            };
            let length = if loss.is_quadratic() {
                1.0
            } else {
                line_search::search(initial, longest, slope_at)
            };
            slopes = match tried {
                Some((tried, slopes)) if tried == length => slopes,
                _ => loss.slopes_along(&self.scores, &moves, length, self.scale).0,
            };
            add_scaled(&mut self.unknowns, length, &direction);
            add_scaled(&mut self.scores, length, &moves);
            before = Some((step, direction, square));
        }
        Err(too_wild())
    }
}
