//! Penalties and widths that follow the data's own units.

use std::borrow::Cow;

use itertools::izip;

use super::description::assess;
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::{Axis, Problem, Standardization};
use crate::fit::options::Options;
use crate::fit::robust::Norm;
use crate::fit::solve::convex::{Objective, Penalty};
use crate::fit::solve::iterative::Datafit;
use crate::fit::solve::{Iterations, Minimiser};
use crate::loss::Huber;

/// A column whose variance is less than this fraction of its mean square is constant but for rounding.
const CONSTANT: f64 = 1e-13;
/// So is one whose standard deviation is within this many roundings of its values as they were sent.
/// A sum of a few dozen shares varies by less.
const ROUNDINGS: f64 = 4.0;
/// A width need only be roughly right, so its scale has settled when it moves by less than this fraction.
const SETTLED: f64 = 0.02;
/// A pilot fit within this duality gap has the same scale by that measure.
const PILOT_GAP: f64 = 1e-3;
/// Where the scale heads for 0, the fit is all but exact, and the width no longer matters.
const MOST_PILOTS: usize = 20;

/// What stands for each working column's deviation under a penalty that is not standardised: one unit
/// of the feature, and 0 for the intercept. The columns of `poly` shrink as rows are added, so they
/// are penalised as if they had a mean square of 1.
pub fn plain_units(rows: &Rows<'_>, problem: &Problem) -> Vec<f64> {
    let standardization = &problem.standardization;
    let units = standardization.features.iter().enumerate().map(|(feature, axis)| {
        let divisor = rows.layout.block_of(feature).map_or(1.0, |block| block.divisor);
        (axis.unit * divisor).recip().min(f64::MAX)
    });
    standardization.intercept.then_some(0.0).into_iter().chain(units).collect()
}

/// Each working column's weighted standard deviation, and 0 for the intercept's. `roots` are what
/// the rows were multiplied by for their precision.
pub fn deviations(problem: &Problem, roots: Option<&[f64]>) -> Result<Vec<f64>> {
    let over_roots = |power| {
        let mut weights = Cow::Borrowed(&problem.weights[..]);
        if let Some(roots) = roots {
            izip!(weights.to_mut(), roots).for_each(|(weight, root)| *weight /= root.powi(power));
        }
        weights
    };
    let means = problem.design.transposed_times(&over_roots(1))?;
    let squares = problem.design.gram_diagonal(&over_roots(2))?;
    Ok(deviations_from(&problem.standardization, means, squares))
}

/// [`deviations`], from the mean and the mean square of each column.
pub fn deviations_from(
    standardization: &Standardization,
    means: Vec<f64>,
    squares: Vec<f64>,
) -> Vec<f64> {
    let has_intercept = standardization.intercept;
    let deviation = |(column, axis, mean, square): (usize, Axis, f64, f64)| match (square
        - mean * mean)
        .max(0.0)
    {
        _ if has_intercept && column == 0 => 0.0,
        _ if square.is_infinite() => f64::MAX,
        // Centring and scaling have blown its rounding up to a full column, which only the heaviest
        // penalty holds at 0.
        variance
            if square > 0.0 && variance < (ROUNDINGS * axis.rounding * axis.offset()).powi(2) =>
        {
            f64::MAX
        }
        variance if variance > CONSTANT * square => variance.sqrt(),
        // Any penalty leaves a constant column's work to the intercept.
        _ if has_intercept || square == 0.0 => 1.0,
        _ => 0.0,
    };
    izip!(0.., standardization.axes(), means, squares).map(deviation).collect()
}

/// A robust scale of the errors, in the target's units: that of a Huber fit whose width follows it.
/// If `sparse`, a lasso at the penalty that noise alone would not pass (Sun and Zhang 2012) keeps the
/// fit from passing through the rows.
pub fn pilot_scale(
    rows: &Rows<'_>,
    problem: &Problem,
    deviations: &[f64],
    sparse: bool,
    options: &Options,
) -> Result<f64> {
    let noise =
        if sparse { ((deviations.len() as f64).ln() / rows.observations()).sqrt() } else { 0.0 };
    let (mut scale, mut coefficients) =
        (problem.standardization.resolution, vec![0.0; deviations.len()]);
    for _ in 0..MOST_PILOTS {
        let loss = &Huber::new(Norm::HUBER_DELTA * scale)?.into();
        let penalty = &Penalty::standardized(deviations, noise * scale, 0.0);
        let objective = Objective { problem, loss, penalty };
        let iterations = &mut Iterations::tentative(problem.context());
        let minimiser = Minimiser::new(problem, Datafit::Pointwise(loss), Some(coefficients));
        coefficients = minimiser.minimise(penalty, Some(PILOT_GAP), iterations)?.coefficients;
        let found = assess(rows, objective, coefficients.clone(), options)?.0.scale;
        if found == 0.0 || (std::mem::replace(&mut scale, found) / found - 1.0).abs() < SETTLED {
            break;
        }
    }
    Ok(scale)
}
