//! From an estimator's result to what the caller is told.

use faer::Mat;

use super::data::Rows;
use super::iterations::Iterations;
use super::problem::{Jets, Problem, too_wild};
use super::robust::{Solution, secant_weights};
use super::{Model, Options};
use crate::error::Result;
use crate::loss::PointwiseLoss;
use crate::numeric::Context;

/// A residual beyond this many scales marks an outlier.
const OUTLIER_SCALES: f64 = 2.5;

/// A fit. Row indices refer to the caller's table, and every number is finite.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// The robust scale of the residuals.
    pub scale: f64,
    /// The intercept's, if there is one, then the coefficients'. Empty if there is no covariance.
    pub standard_errors: Vec<f64>,
    /// The weighted mean loss.
    pub objective: f64,
    /// The rows beyond 2.5 scales or, for an exact fit, off the plane.
    pub outliers: Vec<usize>,
    /// Whether so many rows lie on one plane that the scale is 0.
    pub exact_fit: bool,
    /// How many iterations were taken.
    pub iterations: u32,
    /// False only if [`Options::max_iterations`] stopped the fit.
    pub converged: bool,
    /// If asked for.
    pub diagnostics: Option<Diagnostics>,
    /// The rows left out for holding NaN.
    pub skipped_rows: Vec<usize>,
}

/// One entry for each row that was not skipped, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnostics {
    /// The model's value.
    pub fitted: Vec<f64>,
    /// Target minus fitted.
    pub residuals: Vec<f64>,
    /// How much the row counted, from 0 to 1.
    pub robust_weights: Vec<f64>,
}

/// What an estimator found. Rows are counted among the kept ones.
#[derive(Default)]
pub(super) struct Estimate {
    pub fit: Fit,
    pub robust_weights: Vec<f64>,
}

impl Estimate {
    /// For an estimator that minimised `loss` of residual over scale.
    pub fn robust(
        problem: &Problem,
        loss: &PointwiseLoss,
        solution: &Solution,
        covariance_root: impl FnOnce(&Jets) -> Result<Option<Mat<f64>>>,
    ) -> Result<Self> {
        let (rows, columns) = (problem.design.rows(), problem.design.columns());
        let mut fit = Fit {
            model: problem.basis.model(&solution.coefficients),
            scale: solution.scale * problem.residual_unit,
            exact_fit: solution.scale == 0.0,
            ..Fit::default()
        };
        let (robust_weights, root);
        if fit.exact_fit {
            let on_plane = solution.on_plane(problem);
            fit.outliers = (0..rows).filter(|&row| !on_plane[row]).collect();
            robust_weights = on_plane.into_iter().map(f64::from).collect();
            root = Some(Mat::zeros(columns, columns));
        } else {
            let standardized = solution.standardized();
            let jets = problem.jets(loss, &standardized, &vec![0.0; standardized.len()]);
            fit.objective = jets.mean;
            fit.outliers =
                (0..rows).filter(|&row| standardized[row].abs() > OUTLIER_SCALES).collect();
            let weighted = secant_weights(&standardized, &jets);
            robust_weights = weighted
                .iter()
                .zip(&problem.weights)
                .map(|(weighted, weight)| (weighted / weight.max(f64::MIN_POSITIVE)).min(1.0) + 0.0)
                .collect();
            root = covariance_root(&jets)?;
        }
        if let Some(root) = root {
            let mut root = problem.basis.centered_root(root);
            if problem.basis.intercept {
                for (row, axis) in (1..).zip(&problem.basis.features) {
                    for column in 0..columns {
                        root[(0, column)] -= axis.center * root[(row, column)];
                    }
                }
            }
            fit.standard_errors = root.row_iter().map(|row| row.norm_l2()).collect();
        }
        Ok(Self { fit, robust_weights })
    }
}

pub(super) fn finish(
    estimate: Estimate,
    rows: &Rows<'_>,
    iterations: &Iterations,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    let Estimate { mut fit, robust_weights } = estimate;
    (fit.iterations, fit.converged) = (iterations.taken(), iterations.converged());
    fit.outliers.iter_mut().for_each(|row| *row = rows.kept[*row]);
    fit.skipped_rows = rows.skipped.clone();
    let numbers = [fit.model.intercept, fit.scale, fit.objective];
    if !numbers
        .iter()
        .chain(&fit.model.coefficients)
        .chain(&fit.standard_errors)
        .all(|number| number.is_finite())
    {
        return Err(too_wild());
    }
    if options.diagnostics {
        context.proceed()?;
        fit.diagnostics = Some(diagnose(&fit.model, rows, &robust_weights, &mut fit.skipped_rows)?);
    }
    Ok(fit)
}

fn diagnose(
    model: &Model,
    rows: &Rows<'_>,
    robust_weights: &[f64],
    skipped: &mut Vec<usize>,
) -> Result<Diagnostics> {
    let (data, mut diagnostics) = (rows.data, Diagnostics::default());
    let mut features = vec![0.0; data.feature_count()];
    let mut kept = rows.kept.iter().zip(robust_weights).peekable();
    skipped.clear();
    for row in 0..data.target.len() {
        data.read_row(row, &mut features);
        let fitted = model.score(&features);
        let residual = data.target.get(row) - fitted;
        let weight = kept.next_if(|(kept, _)| **kept == row).map(|(_, weight)| *weight);
        match (residual.is_finite(), weight) {
            (false, Some(_)) => return Err(too_wild()),
            (false, None) => skipped.push(row),
            (true, _) => {
                diagnostics.fitted.push(fitted);
                diagnostics.residuals.push(residual);
                diagnostics.robust_weights.push(weight.unwrap_or(0.0));
            }
        }
    }
    Ok(diagnostics)
}
