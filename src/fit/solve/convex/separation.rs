//! Noticing that a loss has no minimum.
//!
//! Under a link, a row's loss may fall for ever on one side: a label's does towards its own class,
//! and a count of 0's does downwards. If some direction moves rows only to such sides, no fit exists.

use itertools::{Itertools, izip};

use super::Objective;
use crate::error::{Error, Reason, Result};
use crate::fit::design::Problem;
use crate::loss::Link;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::Cholesky;
use crate::numeric::slices::total;

/// At a score this far out, a row's slope has the sign that it keeps for ever.
const FAR_SCORE: f64 = 1e6;
/// A row that a direction moves by less than this fraction of the most is on the separating plane.
const UNMOVED: f64 = 1e-8;
/// A row with less than this fraction of the mean curvature has faded: it no longer steers a step.
pub const FADED: f64 = 1e-8;

/// The sides on which each row's loss never rises.
#[derive(Default)]
pub struct Watch {
    up: Vec<bool>,
    down: Vec<bool>,
    row_sizes: Vec<f64>,
    counts: bool,
}

impl Watch {
    /// With a penalty, or without a link, it watches for nothing.
    pub fn new(objective: Objective<'_>) -> Self {
        let Objective { problem, loss, penalty } = objective;
        if penalty.has_l1() || penalty.has_l2() || loss.link() == Link::Identity {
            return Self::default();
        }
        Self { row_sizes: problem.design.row_sizes(), ..Self::of_rows(objective) }
    }

    fn of_rows(objective: Objective<'_>) -> Self {
        let Objective { problem, loss, .. } = objective;
        if loss.link() == Link::Identity {
            return Self::default();
        }
        let slopes_at = |score| {
            problem
                .jets(loss, &vec![score; problem.target.len()], &problem.target)
                .slopes
                .into_vec()
                .into_iter()
                .take(problem.design.rows())
        };
        Self {
            up: slopes_at(FAR_SCORE).map(|slope| slope <= 0.0).collect(),
            down: slopes_at(-FAR_SCORE).map(|slope| slope >= 0.0).collect(),
            row_sizes: Vec::new(),
            counts: loss.link() == Link::Log,
        }
    }

    /// Refuses the fit if it has only seemed to settle, because the rows that are running away have
    /// lost their curvature to rounding. The direction tried is the part of their `scores` that the
    /// other rows leave free.
    pub fn check_faded(&self, problem: &Problem, scores: &[f64], curvatures: &[f64]) -> Result<()> {
        /// What a faded row weighs beside the others. Each round shrinks their moves by as much.
        const SAY: f64 = 1e-7;
        let least = FADED * total(curvatures);
        let faded =
            |row: usize| row < self.up.len() && curvatures[row] < least * problem.weights[row];
        if !(0..self.up.len()).any(faded) {
            return Ok(());
        }
        let weight = |row: usize| match self.row_sizes[row].max(1.0).powi(-2) {
            even if faded(row) => SAY * even,
            even => even,
        };
        let weights = (0..scores.len()).map(weight).collect_vec();
        let Some(factor) = Cholesky::damped(problem.design.gram(&weights)?) else { return Ok(()) };
        let mut direction = Buffer::from(scores.to_vec());
        for _ in 0..4 {
            let weighted = (0..scores.len())
                .map(|row| if faded(row) { weights[row] * direction[row] } else { 0.0 });
            direction = problem
                .design
                .times(&factor.solve(problem.design.transposed_times(&weighted.collect_vec())?))?;
        }
        self.check(&direction)
    }

    /// Refuses the fit if moving the scores by `direction` raises no row's loss.
    pub fn check(&self, direction: &[f64]) -> Result<()> {
        let moves = || {
            izip!(direction, &self.row_sizes, &self.up, &self.down)
                .filter(|row| !(*row.2 && *row.3))
                .map(|(by, size, up, down)| (by / size.max(f64::MIN_POSITIVE), *up, *down))
        };
        let largest = moves().fold(0.0, |largest, (by, ..)| by.abs().max(largest));
        if largest == 0.0
            || moves().any(|(by, up, down)| {
                by.abs() > UNMOVED * largest && !if by > 0.0 { up } else { down }
            })
        {
            return Ok(());
        }
        let what = if self.counts { "its zeros" } else { "its classes" };
        let problem = format!(
            "is separable: a plane in the features sets {what} apart, so the loss has no minimum and the coefficients would grow without bound. Add an l2 or l1 penalty"
        );
        Err(Error::new(Reason::NoMinimum, "target", problem))
    }
}

/// No penalty holds back the intercept, so it runs away if all rows' losses fall on one side.
pub fn refuse_one_sided(objective: Objective<'_>) -> Result<()> {
    let Watch { up, down, counts, .. } = Watch::of_rows(objective);
    if !objective.problem.standardization.intercept || up.contains(&false) == down.contains(&false)
    {
        return Ok(());
    }
    let what = if counts { "is 0 in every row" } else { "has one class only" };
    Err(Error::new(
        Reason::NoMinimum,
        "target",
        format!("{what}, so the loss has no minimum: the intercept would grow without bound"),
    ))
}
