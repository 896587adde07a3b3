//! Minimising a smooth loss, however narrow its curved part.
//!
//! Where a width such as Huber's is far below the residuals, hardly any row is curved, and Newton's
//! method finds the ones that should be only one at a time. The loss is then all but piecewise
//! linear, and the interior-point method finds them together. The same goes for a smooth hinge on
//! classes that a weak penalty lets it separate.

use itertools::{Itertools, izip};

use super::{Objective, SQUARES, newton};
use crate::error::Result;
use crate::fit::solve::{Iterate, Iterations};
use crate::loss::pointwise::{LossVariable, Span};
use crate::loss::{AbsoluteError, PointwiseLoss};

/// An objective within this fraction of another equals it but for rounding.
const EQUAL: f64 = 1e-12;
/// A row off the fit has a slope of 1 under the absolute error, so one with less than this is on it.
const OFF_THE_FIT: f64 = 0.999;
/// Newton's method needs fewer steps than this wherever enough rows are curved.
const PATIENCE: u32 = 40;
/// A width within this many roundings of a residual cannot be told from a kink.
const UNRESOLVED: f64 = 100.0;
/// Residuals within this many roundings of 0 are as good as 0.
const INTERPOLATED: f64 = 1e4;
/// A slope of this many times the penalty holds the rows of all but nearly collinear columns.
const GENTLE: f64 = 1e5;

pub fn minimise(
    objective: Objective<'_>,
    mut start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let newton = |start, most_steps, iterations: &mut Iterations| {
        newton::minimise(objective, start, newton::TOLERANCE, most_steps, iterations)
    };
    if let Some(minimum) = interpolant(objective, &start)? {
        return Ok(minimum);
    }
    if let Some(asymptote) = objective.loss.asymptote() {
        let resolves = |width: f64, coefficients: &[f64]| {
            width > UNRESOLVED * objective.problem.noise(coefficients).arithmetic
        };
        if resolves(asymptote.width, &start) {
            let solved;
            (start, solved) = newton(start, PATIENCE, iterations)?;
            if solved && resolves(asymptote.width, &start) || !iterations.converged() {
                return Iterate::unscaled(objective.problem, start);
            }
        }
        if let Some((kinked, steepest)) =
            with_kinks(objective, &asymptote.loss, asymptote.slope, &start)?
        {
            // To have the same slopes, the smooth loss needs rows at most this far from the kink.
            if !resolves(steepest * asymptote.width, &kinked.coefficients) {
                return Ok(kinked);
            }
            if objective.value(&kinked.coefficients)? <= objective.value(&start)? * (1.0 + EQUAL) {
                start = kinked.coefficients;
            }
        }
    }
    Iterate::unscaled(objective.problem, newton(start, u32::MAX, iterations)?.0)
}

/// The minimum with `slope` times the piecewise linear `loss` in place of the objective's own, and the
/// steepest slope that `loss` has at any row there. `None` if it was not found.
fn with_kinks(
    objective: Objective<'_>,
    loss: &PointwiseLoss,
    slope: f64,
    start: &[f64],
) -> Result<Option<(Iterate, f64)>> {
    let penalty = &objective.penalty.times(slope.recip());
    let _memory = objective.problem.context().claim(SQUARES * start.len().pow(2))?;
    let mut iterations = Iterations::tentative(objective.problem.context());
    let kinked = Objective { loss, penalty, ..objective };
    let minimum = kinked.minimise_all(start.to_vec(), &mut iterations)?;
    let mut slopes = kinked.slopes(&minimum)?;
    let steepest = izip!(&slopes, &objective.problem.weights)
        .fold(0.0, |most, (weighted, weight)| (weighted.abs() / weight).max(most));
    slopes.iter_mut().for_each(|weighted| *weighted *= slope);
    let minimum = Iterate { duals: Some(slopes), ..minimum };
    Ok(iterations.converged().then_some((minimum, steepest)))
}

/// The fit through every row that has the least penalty, if that is the minimum. It is where a lasso
/// on more columns than rows is so weak that the residuals balancing it would be lost in rounding.
fn interpolant(objective: Objective<'_>, start: &[f64]) -> Result<Option<Iterate>> {
    let Objective { problem, loss, penalty } = objective;
    if loss.variable() != LossVariable::Residual || start.len() < problem.design.rows() {
        return Ok(None);
    }
    let (near, mut slopes) = (INTERPOLATED * problem.noise(start).arithmetic, [0.0; 2]);
    loss.run(
        problem.context().isa(),
        Span { gradient: &mut slopes, ..Span::new(&[-near, near], &[0.0; 2]) },
    );
    let slope = slopes[1].min(-slopes[0]);
    let weakest = penalty.l1.iter().copied().filter(|&l1| l1 > 0.0).fold(f64::INFINITY, f64::min);
    // Any slope that holds every row will do, and a gentle one keeps the program well conditioned.
    for slope in
        [slope.min(GENTLE * weakest), slope].into_iter().dedup().filter(|&slope| slope > weakest)
    {
        if let Some((minimum, ..OFF_THE_FIT)) =
            with_kinks(objective, &AbsoluteError.into(), slope, start)?
        {
            return Ok(Some(minimum));
        }
    }
    Ok(None)
}
