//! The duality gap, which bounds how far an objective is above its minimum, and when it is small enough.
//!
//! The rows' slopes give a plane that is nowhere above the loss, and the minimum of that plane plus
//! the penalty has a closed form. Under a lasso it is finite only if no column's slope exceeds its
//! penalty, so the plane is first mixed with the loss's floor until none does.

use itertools::izip;

use super::terms::Local;
use super::{Datafit, IterativeSolver};
use crate::fit::design::SUM_ROUNDINGS;
use crate::fit::solve::convex::Penalty;

/// With no tolerance given, a solve aims for `DEFAULT_AIM`. Once its gap is enough, it goes on for at
/// most `OVERTIME` of its work so far and `GRACE` nanoseconds, and for at most `LAST_ITERATIONS`. With
/// kinks, each further digit costs more than all before it.
const DEFAULT_AIM: f64 = 1e-15;
const ENOUGH_IF_SMOOTH: f64 = 1e-6;
const ENOUGH_WITH_KINKS: f64 = 1e-4;
const OVERTIME: f64 = 0.3;
const GRACE: f64 = 3e7;
const LAST_ITERATIONS: u32 = 100;
/// In that time, one step aims for no less than this fraction of the last gap.
const STRIDE: f64 = 1e-4;
/// One gross outlier makes an objective as large as it likes. So for the gap's purpose, the loss is
/// at most what moving every score by this many typical residuals would change it by.
const MOST_RESIDUALS: f64 = 100.0;
/// A loss with no known floor is taken to be above it by what a move of this many would.
const RESIDUALS_ABOVE_FLOOR: f64 = 10.0;

pub struct Gap {
    /// The part that is due to the rows' slopes not being the loss's own.
    pub rows: f64,
    /// The parts that shrink with the square of the gradient, and with the gradient itself.
    pub quadratic: f64,
    pub linear: f64,
    /// The objective, measured from the loss's floor.
    pub size: f64,
}

impl Gap {
    pub fn columns(&self) -> f64 {
        self.quadratic + self.linear
    }

    pub fn relative(&self) -> f64 {
        (self.rows + self.columns()) / self.size.max(f64::MIN_POSITIVE)
    }

    /// By what factor the gradient must shrink for the columns' part to come down to `goal`.
    pub fn shrinkage_for(&self, goal: f64) -> f64 {
        (goal / self.quadratic).sqrt().min(goal / self.linear)
    }
}

/// When a solve may stop.
#[derive(Clone, Copy)]
pub struct Goal {
    aim: f64,
    enough: f64,
    /// The work after which `enough` will do.
    deadline: Option<f64>,
    /// How many gaps have been within `enough`.
    times_near: u32,
    pub(super) last_gap: f64,
}

impl Goal {
    pub fn within(tolerance: f64) -> Self {
        Self {
            aim: tolerance,
            enough: tolerance,
            deadline: None,
            times_near: 0,
            last_gap: f64::INFINITY,
        }
    }

    pub fn default_for(datafit: Datafit<'_>) -> Self {
        let enough = if datafit.is_smooth() { ENOUGH_IF_SMOOTH } else { ENOUGH_WITH_KINKS };
        Self { aim: DEFAULT_AIM, ..Self::within(enough) }
    }

    pub(super) fn at_least(self, gap: f64) -> Self {
        Self { aim: self.aim.max(gap), enough: self.enough.max(gap), ..self }
    }

    /// Notes the `gap` over the objective after so much `work`.
    pub(super) fn is_met(&mut self, gap: f64, work: f64) -> bool {
        self.last_gap = gap;
        if !self.is_near() {
            return false;
        }
        self.times_near += 1;
        let deadline = *self.deadline.get_or_insert((1.0 + OVERTIME) * work + GRACE);
        gap <= self.aim || work >= deadline || self.times_near > LAST_ITERATIONS
    }

    /// The gap that the next steps should reach.
    pub(super) fn next(&self) -> f64 {
        if self.is_near() { self.aim.max(STRIDE * self.last_gap) } else { self.enough }
    }

    /// Whether the last gap would do, if no more can be had.
    pub(super) fn is_near(&self) -> bool {
        self.last_gap <= self.enough
    }
}

/// No plane bounds a free coefficient. It is taken to be so near its best that its column's scores are
/// within a typical residual of theirs.
fn reach(resolution: f64, mean_square: f64) -> f64 {
    resolution / mean_square.sqrt().max(f64::MIN_POSITIVE)
}

impl IterativeSolver<'_> {
    /// The columns' part of the gap where the objective, which has no l1 penalty, has this `gradient`.
    pub(super) fn ridge_gap(&self, penalty: &Penalty, gradient: &[f64]) -> f64 {
        let resolution = self.problem.standardization.resolution;
        let columns = izip!(gradient.chunks_exact(self.outputs), &penalty.l2, &self.mean_squares);
        let each = columns.map(|(slopes, &l2, &square)| match l2 {
            0.0 => slopes.iter().map(|slope| slope.abs()).sum::<f64>() * reach(resolution, square),
            _ => slopes.iter().map(|slope| slope * slope).sum::<f64>() / (2.0 * l2),
        });
        each.sum()
    }

    /// The sum of the sizes of weighted `slopes`, and the root of the mean square of the unweighted ones.
    pub(super) fn pulls(&self, slopes: &[f64]) -> (f64, f64) {
        let (mut sum, mut square) = (0.0, 0.0);
        for (row, &weight) in izip!(slopes.chunks_exact(self.outputs), &self.problem.weights) {
            let size: f64 = row.iter().map(|slope| slope.abs()).sum();
            (sum, square) = (sum + size, square + size * (size / weight.max(f64::MIN_POSITIVE)));
        }
        (sum, square.sqrt())
    }

    /// The gap at the coefficients, where the loss is `local` and has this `gradient`.
    pub(super) fn gap(&self, penalty: &Penalty, local: &Local, gradient: &[f64]) -> Gap {
        let (resolution, (pull, rms_slope)) =
            (self.problem.standardization.resolution, self.pulls(&local.slopes));
        let height = self.floor.map_or(RESIDUALS_ABOVE_FLOOR * resolution * pull, |floor| {
            (local.value - floor).max(0.0)
        });
        let penalty_value = penalty.value(&self.coefficients);

        // The gap of the plane as it is, and the sums that give the gap once it is flattened.
        let (mut quadratic, mut free, mut flattening, mut product) = (0.0, 0.0, 1.0_f64, 0.0);
        let columns = izip!(
            gradient.chunks_exact(self.outputs),
            self.coefficients.chunks_exact(self.outputs),
            &penalty.l1,
            &penalty.l2,
            &self.mean_squares
        );
        for (slopes, coefficients, &l1, &l2, square) in columns {
            for (&slope, &b) in izip!(slopes, coefficients) {
                if b == 0.0 && slope.abs() <= l1 {
                    continue;
                }
                let rounding = SUM_ROUNDINGS * f64::EPSILON * rms_slope * square.sqrt();
                // Within its rounding, the slope is moved towards the one that balances the penalty.
                let balance =
                    if b == 0.0 { -slope.clamp(-l1, l1) } else { l1.copysign(b) + l2 * b };
                let slope = slope - (slope + balance).max(-rounding).min(rounding);
                if l1 == 0.0 && l2 == 0.0 {
                    free += slope.abs() * reach(resolution, *square);
                    continue;
                }
                let held = slope.clamp(-l1, l1);
                let excess = slope - held + l2 * b;
                quadratic += l1 * b.abs()
                    + held * b
                    + if excess == 0.0 { 0.0 } else { excess * excess / (2.0 * l2) };
                (flattening, product) = (
                    if held == slope { flattening } else { flattening.min(held / slope) },
                    product + slope * b,
                );
            }
        }
        let flattened =
            ((1.0 - flattening) * (height - local.slack) + flattening * product + penalty_value)
                .max(0.0);
        let (quadratic, linear) = if quadratic <= flattened || !penalty.has_l1() {
            (quadratic, free)
        } else {
            (0.0, free + flattened)
        };
        let size = penalty_value + height.min(MOST_RESIDUALS * resolution * pull + local.slack);
        Gap { rows: local.slack, quadratic, linear, size }
    }
}
