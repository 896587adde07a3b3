//! The duality gap, which bounds how far an objective is above its minimum, and when it is small enough.
//!
//! The rows' slopes give a plane that is nowhere above the loss, and the minimum of that plane plus
//! the penalty has a closed form. Under a lasso it is finite only if no column's slope exceeds its
//! penalty, so the plane is first mixed with the loss's floor until none does.

use itertools::izip;

use super::IterativeSolver;
use super::terms::Local;
use crate::fit::design::SUM_ROUNDINGS;
use crate::fit::solve::convex::Penalty;

/// With no tolerance given, a solve aims for the first gap. Once it is within the second, it goes on
/// for at most as long again and `GRACE` nanoseconds.
const DEFAULT_AIM: f64 = 1e-12;
const DEFAULT_ENOUGH: f64 = 1e-6;
const GRACE: f64 = 2e7;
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
    pub(super) aim: f64,
    enough: f64,
    /// The work after which `enough` will do.
    deadline: Option<f64>,
    pub(super) last_gap: f64,
}

impl Goal {
    pub fn new(tolerance: Option<f64>) -> Self {
        let (aim, enough) = tolerance.map_or((DEFAULT_AIM, DEFAULT_ENOUGH), |given| (given, given));
        Self { aim, enough, deadline: None, last_gap: f64::INFINITY }
    }

    pub(super) fn at_least(self, gap: f64) -> Self {
        Self { aim: self.aim.max(gap), enough: self.enough.max(gap), ..self }
    }

    /// Notes the `gap` over the objective after so much `work`.
    pub(super) fn is_met(&mut self, gap: f64, work: f64) -> bool {
        self.last_gap = gap;
        gap <= self.aim
            || self.is_near() && work >= *self.deadline.get_or_insert(2.0 * work + GRACE)
    }

    /// Whether the last gap would do, if no more can be had.
    pub(super) fn is_near(&self) -> bool {
        self.last_gap <= self.enough
    }
}

impl IterativeSolver<'_> {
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
            let rounding = SUM_ROUNDINGS * f64::EPSILON * rms_slope * square.sqrt();
            for (&slope, &b) in izip!(slopes, coefficients) {
                // Within its rounding, the slope is moved towards the one that balances the penalty.
                let balance =
                    if b == 0.0 { -slope.clamp(-l1, l1) } else { l1.copysign(b) + l2 * b };
                let slope = slope - (slope + balance).max(-rounding).min(rounding);
                if l1 == 0.0 && l2 == 0.0 {
                    // No plane bounds a free coefficient, which is taken to be within a residual of its best.
                    free += slope.abs() * resolution / square.sqrt().max(f64::MIN_POSITIVE);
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
