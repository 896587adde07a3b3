//! Minimising a loss whose shape is not known: it may have kinks, a limited domain, or several minima.
//!
//! Newton's method is tried on the loss itself. If kinks stop it, they are rounded over a window that then
//! shrinks. Either way it ends only where the rows' slopes balance, each taken within that window of its score.

use itertools::{Itertools, izip};

use super::{Objective, newton};
use crate::error::{Error, Reason, Result};
use crate::fit::design::spread_sample;
use crate::fit::robust::{mad, median_of};
use crate::fit::solve::{Iterate, Iterations};
use crate::loss::AbsoluteError;
use crate::loss::pointwise::{LossVariable, Span};
use crate::numeric::linear_algebra::dot;

/// Newton's method needs fewer steps than this on a smooth loss, or from the minimum of the last window.
const PATIENCE: u32 = 40;
/// A loss with branches that has not settled after so many steps has probably run into a kink.
const PATIENCE_WITH_BRANCHES: u32 = 12;
/// The windows are the scale over 10, over 100 and so on, up to this power. A narrower one's chord would be rounding.
const WINDOWS: i32 = 7;
/// A chord has fewer digits than a slope, so a fit under a window is held to this.
const BLURRED_TOLERANCE: f64 = 1e-8;
/// A loss that never rises along a ray, out to 16 to this power, is taken to fall for ever.
const FARTHEST: i32 = 16;
/// Convexity is probed on so many rows, at moves from the scale times 2 to each of these powers.
const PROBED_ROWS: usize = 256;
const PROBED_POWERS: std::ops::RangeInclusive<i32> = -6..=4;
/// A slope that falls by less than this share of its size has only been rounded.
const ROUNDING: f64 = 1e-9;

pub fn minimise(
    objective: Objective<'_>,
    start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let start = objective.valid_start(start)?;
    match descend(objective, start.clone(), iterations) {
        Err(error)
            if [Reason::NotConverged, Reason::Overflow].contains(&error.reason())
                && objective.falls_for_ever(&start)? =>
        {
            Err(no_minimum())
        }
        outcome => outcome,
    }
}

fn descend(
    objective: Objective<'_>,
    start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let problem = objective.problem;
    let mut newton = |reach: f64, start, most_steps| {
        let (loss, tolerance) = (
            objective.loss.blurred(reach),
            if reach > 0.0 { BLURRED_TOLERANCE } else { newton::TOLERANCE },
        );
        let blurred = Objective { loss: &loss, ..objective };
        let (coefficients, is_solved) =
            newton::minimise(blurred, start, tolerance, most_steps, iterations)?;
        let duals = Some(blurred.jets(&coefficients)?.slopes);
        Ok::<_, Error>((Iterate { duals, ..Iterate::unscaled(problem, coefficients)? }, is_solved))
    };

    let origin = objective.origin();
    let has_branches = objective.loss.composition().is_some_and(|own| own.has_branches);
    let patience = if has_branches { PATIENCE_WITH_BRANCHES } else { PATIENCE };
    let (mut minimum, is_solved) = newton(0.0, start, patience)?;
    if !is_solved && objective.falls_along(&origin, &minimum.coefficients)? {
        return Err(no_minimum());
    }
    if !is_solved {
        let scale = objective.scale_of_scores(&minimum.coefficients)?;
        for power in 1..=WINDOWS {
            let most_steps = if power == WINDOWS { u32::MAX } else { PATIENCE };
            minimum = newton(scale / 10_f64.powi(power), minimum.coefficients, most_steps)?.0;
        }
    }
    Ok(minimum)
}

fn no_minimum() -> Error {
    let problem = "keeps falling as the scores grow, so it has no minimum on these rows. If the classes are separated, set l2 above 0";
    Error::new(Reason::NotConverged, "penalized.loss", problem)
}

impl Objective<'_> {
    /// Whether it keeps falling from `start`, down the gradient or along the first coefficient.
    fn falls_for_ever(self, start: &[f64]) -> Result<bool> {
        let gradient = self.problem.design.transposed_times(&self.jets(start)?.slopes)?;
        let downhill = gradient.iter().map(|slope| -slope).collect_vec();
        let mut first = self.origin();
        first[..1].copy_from_slice(&downhill[..1]);
        Ok(self.falls_along(start, &downhill)? || self.falls_along(start, &first)?)
    }

    /// Whether it falls, and never rises, over ever longer steps in `direction`.
    fn falls_along(self, start: &[f64], direction: &[f64]) -> Result<bool> {
        let mut values = Vec::new();
        for length in (0..=FARTHEST).map(|power| 16_f64.powi(power)) {
            let point = izip!(start, direction).map(|(b, by)| b + length * by).collect_vec();
            let value = self.value(&point)?;
            if value.is_nan() || values.last().is_some_and(|&last| value > last) {
                return Ok(false);
            }
            values.push(value);
        }
        Ok(values.last() < values.first())
    }

    /// A start at which every row has a loss. From the origin, a loss of the residual that is not convex
    /// starts at the least absolute errors, so that it finds the minimum that most rows agree on.
    fn valid_start(self, mut start: Vec<f64>) -> Result<Vec<f64>> {
        let (problem, is_origin) =
            (self.problem, start.iter().all(|&coefficient| coefficient == 0.0));
        if is_origin
            && self.loss.variable() == LossVariable::Residual
            && !self.seems_convex(&start)?
        {
            let ridge = super::Penalty { l1: vec![0.0; start.len()], ..self.penalty.clone() };
            let absolute = Objective { loss: &AbsoluteError.into(), penalty: &ridge, ..self };
            let robust = absolute
                .minimise_all(start.clone(), &mut Iterations::tentative(problem.context()))?
                .coefficients;
            if self.value(&robust)? < self.value(&start)? {
                start = robust;
            }
        }
        self.finite_start(start)
    }

    /// `start` if every row has a loss there, and otherwise the mean target.
    pub(in crate::fit::solve) fn finite_start(self, start: Vec<f64>) -> Result<Vec<f64>> {
        let problem = self.problem;
        if self.value(&start)?.is_finite() {
            return Ok(start);
        }
        let mut flat = self.origin();
        if problem.standardization.intercept {
            flat[0] = dot(&problem.weights, &problem.target) / problem.design.column(0)[0];
        }
        if self.value(&flat)?.is_finite() {
            return Ok(flat);
        }
        let (scores, mut values) = (problem.scores(&flat)?, vec![0.0; problem.design.rows()]);
        let samples = Span::new(&scores[..values.len()], &problem.target[..values.len()]);
        self.loss.run(problem.context().isa(), Span { values: &mut values, ..samples });
        let row = values.iter().position(|value| !value.is_finite());
        let why = row.and_then(|row| self.loss.explain(scores[row], problem.target[row]));
        let problem = format!(
            "has no value at some row when all scores are 0, or the mean target, so the fit cannot start; {}",
            why.unwrap_or_else(|| "it overflows".to_owned())
        );
        Err(Error::new(Reason::InvalidValue, "penalized.loss", problem))
    }

    /// How far a score must move to matter: the size of the residuals or, failing that, the spread of the scores.
    pub fn scale_of_scores(self, coefficients: &[f64]) -> Result<f64> {
        let (problem, rows) = (self.problem, self.problem.design.rows());
        let scores = &problem.scores(coefficients)?[..rows];
        let center = median_of(scores.iter().copied());
        let spread = mad(scores.iter().map(|score| score - center));
        let residual = mad(izip!(scores, &problem.target)
            .map(|(score, target)| score - target)
            .filter(|&residual| residual != 0.0));
        // Scores of another unit than the target's, such as logarithms, have residuals that mean nothing.
        let is_in_target_units =
            self.loss.variable() == LossVariable::Residual || residual < spread.max(center.abs());
        Ok([if is_in_target_units { residual } else { 0.0 }, spread]
            .into_iter()
            .find(|&scale| scale > 0.0)
            .unwrap_or(1.0))
    }

    /// Whether the slope of each of some rows rises over a wide range about its score, where it has one.
    pub fn seems_convex(self, coefficients: &[f64]) -> Result<bool> {
        let (problem, scale) = (self.problem, self.scale_of_scores(coefficients)?);
        let sizes = PROBED_POWERS.map(|power| scale * 2_f64.powi(power));
        let moves = sizes.clone().rev().map(|size| -size).chain([0.0]).chain(sizes).collect_vec();
        let (scores, loss) = (problem.scores(coefficients)?, self.loss.blurred(0.0));
        Ok(spread_sample(problem.design.rows(), PROBED_ROWS).all(|row| {
            let points = moves.iter().map(|by| scores[row] + by).collect_vec();
            let (targets, mut slopes) =
                (vec![problem.target[row]; points.len()], vec![0.0; points.len()]);
            loss.run(
                problem.context().isa(),
                Span { gradient: &mut slopes, ..Span::new(&points, &targets) },
            );
            let rounding = ROUNDING
                * median_of(slopes.iter().map(|slope| slope.abs()).filter(|size| size.is_finite()));
            !slopes
                .iter()
                .tuple_windows()
                .any(|(last, next)| last - next > rounding + ROUNDING * last.abs())
        }))
    }
}
