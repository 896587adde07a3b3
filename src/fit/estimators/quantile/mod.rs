//! Exact quantile regression.

mod density;
mod grouped;
mod line;
mod rank_scores;

use std::cmp::Ordering;
use std::sync::OnceLock;

use faer::Mat;
use itertools::{Itertools, izip};
use statrs::distribution::{ContinuousCDF, Normal};

use super::cost::DesignSize;
use super::estimate::model_with_errors;
use super::grouped::GroupedProcedure;
use super::{Estimate, Footprint, Procedure};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Leverage, Problem};
use crate::fit::inference::{
    Assessment, Covariance, Dependence, Errors, Outliers, Yardstick, with_trimmed_mad,
};
use crate::fit::limits::MAX_QUANTILES;
use crate::fit::model::{Model, ModelKind, QuantilePlane};
use crate::fit::options::{Inference, Options};
use crate::fit::robust::{NORMAL_MAD, ScaleRule};
use crate::fit::solve::convex::{Objective, Penalty};
use crate::fit::solve::ties::Floored;
use crate::fit::solve::{Iterate, Iterations, ties};
use crate::fit::warning::Warning;
use crate::loss::{PointwiseLoss, Quantile};
use crate::numeric::{Context, Cost, weighted_quantile};
use density::Densities;
use rank_scores::Inversion;

/// The interior-point method stops within this many scales of the rows that the plane passes through,
/// or within `ROUNDINGS` of a residual's.
const GAP: f64 = 1e-9;
const ROUNDINGS: f64 = 1e3;
/// Closing that gap may move other rows by this many times as much, and a far one by the fraction
/// `FAR_ROUNDING` of its residual. More would be another plane.
const LEVERAGE: f64 = 1e3;
const FAR_ROUNDING: f64 = 1e-12;
/// With fewer rows a coefficient than this beyond it, a quantile's plane passes through outliers.
const THIN_TAIL: f64 = 10.0;
/// Two quantiles that are closer than this say too little about the spread between them.
const LEAST_SPAN: f64 = 0.25;

pub enum QuantileEstimator<'a> {
    One(f64),
    Several(&'a [f64]),
}

impl Procedure for QuantileEstimator<'_> {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        match *self {
            Self::One(tau) => Quantile::new(tau).map(drop),
            Self::Several(taus) => check_taus(taus),
        }
        .map_err(|error| error.within("quantile"))?;
        Dependence::check(data, options)?;
        refuse_if(
            options.inference == Inference::Autocorrelated,
            "inference",
            "asks for autocorrelated errors, which quantile does not have",
        )
    }

    fn grouped(&self) -> Option<&dyn GroupedProcedure> {
        Some(self)
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        shape.require_solvable()?;
        let count = match self {
            Self::One(_) => 1.0,
            Self::Several(taus) => taus.len().min(MAX_QUANTILES) as f64,
        };
        Ok(shape.cost(count * (2e5 + 60.0 * shape.least_squares()), Footprint::CONVEX))
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let planes = QuantileProblem::prepare(rows, options, context)?;
        match *self {
            Self::One(tau) => {
                let solution = planes.vertex(tau, planes.origin(), iterations)?;
                planes.describe(rows, tau, &solution, options, iterations.converged())
            }
            Self::Several(taus) => several(&planes, taus, rows, options, iterations),
        }
    }
}

fn check_taus(taus: &[f64]) -> Result<()> {
    if !(1..=MAX_QUANTILES).contains(&taus.len()) {
        let problem = format!("has {} entries; it must have from 1 to {MAX_QUANTILES}", taus.len());
        return Err(Error::new(Reason::LimitExceeded, "taus", problem));
    }
    let below = |place: usize| place.checked_sub(1).map_or(0.0, |before| taus[before]);
    match (0..taus.len()).find(|&place| !(taus[place] > below(place) && taus[place] < 1.0)) {
        Some(place) => {
            let allowed = "strictly between 0 and 1, and above the one before";
            Err(Error::parameter("taus", taus[place], allowed).at([place]))
        }
        None => Ok(()),
    }
}

/// Works outwards from the quantile nearest the median, each plane starting from its neighbour.
fn several(
    planes: &QuantileProblem,
    taus: &[f64],
    rows: &Rows<'_>,
    options: &Options,
    iterations: &mut Iterations,
) -> Result<Estimate> {
    let off_centre = taus.iter().map(|tau| (tau - 0.5).abs());
    let middle = off_centre.position_min_by(f64::total_cmp).unwrap_or_default();
    let (mut found, mut estimates) = (vec![Vec::new(); taus.len()], Vec::new());
    for place in (middle..taus.len()).chain((0..middle).rev()) {
        let start = match place.cmp(&middle) {
            Ordering::Equal => planes.origin(),
            Ordering::Greater => planes.shifted(&found[place - 1], taus[place])?,
            Ordering::Less => planes.shifted(&found[place + 1], taus[place])?,
        };
        let mut own = iterations.sibling();
        let solution = planes.vertex(taus[place], start, &mut own)?;
        let mut estimate =
            planes.describe(rows, taus[place], &solution, options, own.converged())?;
        if place != middle && !options.diagnostics {
            // Nothing reports these, and each quantile's would be held to the end.
            let outliers = estimate.assessment.as_mut().and_then(|own| own.outliers.as_mut());
            outliers.into_iter().for_each(|outliers| outliers.scores = None);
        }
        estimates.push(estimate);
        iterations.absorb(&own);
        found[place] = solution.coefficients;
    }
    estimates[taus.len() - middle..].reverse();
    estimates.rotate_right(middle);

    let quantiles = izip!(taus, &estimates).map(|(&tau, Estimate { model, .. })| QuantilePlane {
        tau,
        intercept: model.intercept,
        coefficients: model.coefficients.clone(),
        uncertainty: model.uncertainty.clone(),
    });
    let model = Model::of_kind(ModelKind::Quantiles(quantiles.collect()));
    let objective = estimates.iter().map(|own| own.objective / taus.len() as f64).sum();
    let mut assessment = estimates[middle].assessment.clone();
    if let Some(assessment) = &mut assessment {
        allow_for_spread(&planes.problem, taus, &found, assessment)?;
    }
    Ok(Estimate { assessment, quantiles: estimates, ..Estimate::new(model, objective) })
}

/// Where the planes fan out, as on a growth chart, a row must be far by the spread there too.
fn allow_for_spread(
    problem: &Problem,
    taus: &[f64],
    planes: &[Vec<f64>],
    assessment: &mut Assessment,
) -> Result<()> {
    let columns = problem.design.columns() as f64;
    let nearest = |to: f64| {
        let is_sound =
            |&at: &usize| problem.count * taus[at].min(1.0 - taus[at]) >= THIN_TAIL * columns;
        (0..taus.len())
            .filter(is_sound)
            .min_by(|&a, &b| (taus[a] - to).abs().total_cmp(&(taus[b] - to).abs()))
    };
    let (Some(low), Some(high)) = (nearest(0.0), nearest(1.0)) else { return Ok(()) };
    let Some(Outliers { rows, threshold, scores: Some(scores) }) = &mut assessment.outliers else {
        return Ok(());
    };
    if taus[high] - taus[low] < LEAST_SPAN {
        return Ok(());
    }
    let normal = Normal::standard();
    let usual_gap = (normal.inverse_cdf(taus[high]) - normal.inverse_cdf(taus[low]))
        * assessment.scale
        / problem.residual_unit;
    let gaps = problem
        .design
        .times(&izip!(&planes[high], &planes[low]).map(|(a, b)| a - b).collect_vec())?;
    izip!(scores.iter_mut(), &gaps).for_each(|(score, gap)| *score /= (gap / usual_gap).max(1.0));
    *rows = scores.iter().positions(|score| score.abs() > *threshold).collect();
    Ok(())
}

/// A table that is ready to have the plane of any quantile fitted to it.
struct QuantileProblem {
    problem: Problem,
    no_penalty: Penalty,
    dependence: Dependence,
    median: OnceLock<Result<Vec<f64>>>,
}

impl QuantileProblem {
    fn prepare(rows: &Rows<'_>, options: &Options, context: &Context) -> Result<Self> {
        let problem = Problem::equivariant(rows, Leverage::Followed, context)?;
        Ok(Self::new(problem, Dependence::new(rows, options)?))
    }

    fn new(problem: Problem, dependence: Dependence) -> Self {
        let no_penalty = Penalty::new(&problem.standardization, 0.0, 0.0);
        Self { problem, no_penalty, dependence, median: OnceLock::new() }
    }

    /// The same table with only these of its `columns`.
    fn restricted(&self, rows: &Rows<'_>, columns: &[usize]) -> Result<Self> {
        // Whitening mixes the columns, so they are taken from before it.
        let problem = match self.problem.standardization.whitening {
            Some(_) => {
                Problem::unconditioned(rows, self.problem.context())?.select_columns(columns)
            }
            None => self.problem.select_columns(columns),
        };
        let problem = if columns.is_empty() {
            problem
        } else {
            problem.conditioned(rows, Leverage::Followed)?
        };
        Ok(Self::new(problem, Dependence::None))
    }

    fn origin(&self) -> Vec<f64> {
        vec![0.0; self.problem.design.columns()]
    }

    fn objective<'a>(&'a self, loss: &'a PointwiseLoss) -> Objective<'a> {
        Objective { problem: &self.problem, loss, penalty: &self.no_penalty }
    }

    /// `plane`, raised or lowered until the fraction `tau` of the rows lies below it.
    fn shifted(&self, plane: &[f64], tau: f64) -> Result<Vec<f64>> {
        let (problem, mut plane) = (&self.problem, plane.to_vec());
        if problem.standardization.intercept {
            let (residuals, constant) = (problem.residuals(&plane)?, problem.design.column(0));
            let sign = constant[0].signum();
            let gaps = izip!(&residuals, &constant).map(|(residual, one)| -residual / one.abs());
            let shift = problem.row_weights().quantile(gaps, tau) * sign;
            plane[0] += if shift.is_finite() { shift } else { 0.0 };
        }
        Ok(plane)
    }

    /// The plane of the quantile `tau`. That of a nearby quantile is a good `start`.
    fn solve(&self, tau: f64, start: Vec<f64>, iterations: &mut Iterations) -> Result<Iterate> {
        self.objective(&Quantile::new(tau)?.into()).minimise_all(start, iterations)
    }

    /// As [`QuantileProblem::solve`], with the MAD for its scale, and exactly through the rows that it touches.
    fn vertex(&self, tau: f64, start: Vec<f64>, iterations: &mut Iterations) -> Result<Iterate> {
        let coefficients = self.solve(tau, start, iterations)?.coefficients;
        let solution = Iterate::new(&self.problem, coefficients, ScaleRule::Mad, 0.0)?;
        if iterations.converged() { onto_vertex(&self.problem, solution) } else { Ok(solution) }
    }

    fn describe(
        &self,
        rows: &Rows<'_>,
        tau: f64,
        solution: &Iterate,
        options: &Options,
        converged: bool,
    ) -> Result<Estimate> {
        let (problem, coefficients) = (&self.problem, &solution.coefficients);
        let (assessment, floor, ties) = self.assess(rows, tau, coefficients, options)?;
        let mut evidence = self.dependence.evidence(problem)?;
        let (covariance, why_not) = if !converged {
            (None, "the fit did not converge")
        } else if assessment.exact_fit && assessment.outlying_rows().is_empty() {
            (Some(Covariance::new(problem, Mat::zeros(coefficients.len(), coefficients.len()))), "")
        } else if options.inference == Inference::Asymptotic {
            let why_not = "too few distinct targets lie near this quantile. Leave inference unset";
            (Densities::new(self, tau, solution)?.asymptotic_covariance()?, why_not)
        } else {
            let densities = Densities::new(self, tau, solution)?.shrunk()?;
            let covariance = densities.covariance(&self.dependence)?;
            if let Some((covariance, level)) =
                covariance.as_ref().zip(options.summary_level(rows.data))
            {
                let inversion = Inversion::new(self, &densities, covariance)?;
                evidence.ranks =
                    inversion.map(|own| own.tests(rows, &evidence, level)).transpose()?;
            }
            (covariance, "the rows near this quantile do not determine them")
        };
        let errors = errors(problem, solution, floor);
        let (model, no_errors) =
            model_with_errors(problem, coefficients, covariance, errors, why_not);

        let loss = Quantile::new(tau)?.into();
        let left = self.objective(&loss).value(coefficients)?;
        let total = null_loss(problem, &loss, tau);
        Ok(Estimate {
            assessment: Some(assessment),
            borrows_scale: self.is_thin_tail(tau),
            r_squared: Some(if total > 0.0 { (1.0 - left / total).max(0.0) } else { 1.0 }),
            warnings: [ties, no_errors, self.dependence.warning()].into_iter().flatten().collect(),
            evidence,
            ..Estimate::new(model, left * problem.residual_unit)
        })
    }

    /// Whether so few rows lie beyond the plane that it tilts, and its residuals overstate the noise.
    fn is_thin_tail(&self, tau: f64) -> bool {
        let columns = self.problem.design.columns() as f64;
        tau != 0.5 && self.problem.count * tau.min(1.0 - tau) < THIN_TAIL * columns
    }

    /// The scale and the outliers, with the floor that ties called for and the warning of it.
    fn assess(
        &self,
        rows: &Rows<'_>,
        tau: f64,
        coefficients: &[f64],
        options: &Options,
    ) -> Result<(Assessment, f64, Option<Warning>)> {
        let problem = &self.problem;
        let columns = problem.design.columns() as f64;
        let central = if self.is_thin_tail(tau) {
            let solve = || {
                Ok(self
                    .vertex(0.5, self.origin(), &mut Iterations::new(None, problem.context())?)?
                    .coefficients)
            };
            self.median.get_or_init(solve).clone()?
        } else {
            coefficients.to_vec()
        };
        let central = with_trimmed_mad(problem, central, columns / problem.count, true)?;
        let Floored { solution, floor, warning, .. } =
            ties::with_floor(rows, problem, options, columns, |floor| Ok(central.floored(floor)))?;
        let threshold = Yardstick::Unbiased.threshold(options, problem.count, columns);
        Ok((Assessment::new(problem, &solution, solution.scale, threshold), floor, warning))
    }
}

/// A row this close to the plane of `solution` is on it.
fn touching(problem: &Problem, solution: &Iterate) -> f64 {
    GAP * solution.scale + ROUNDINGS * problem.noise(&solution.coefficients).arithmetic
}

/// An interior-point method stops just short of the rows that the plane passes through. This closes the gap.
fn onto_vertex(problem: &Problem, solution: Iterate) -> Result<Iterate> {
    let gap = touching(problem, &solution);
    let residuals = &solution.residuals;
    let touched =
        problem.by_row(residuals, residuals, |residual, _| (residual.abs() <= gap).into());
    let Some(coefficients) = solution.refitted(problem, &touched)? else { return Ok(solution) };
    let exact = Iterate::new(problem, coefficients, ScaleRule::Mad, 0.0)?;
    let stayed = izip!(&exact.residuals, &solution.residuals)
        .all(|(new, old)| (new - old).abs() <= LEVERAGE * gap + FAR_ROUNDING * old.abs());
    Ok(if stayed { exact } else { solution })
}

/// The least loss without features, which Koenker and Machado's R¹ compares with.
fn null_loss(problem: &Problem, loss: &PointwiseLoss, tau: f64) -> f64 {
    // Under `precision` the intercept's column is not constant, and weighs the rows.
    let mut fitted = problem.design.column(0);
    let mut level = 0.0;
    if problem.standardization.intercept {
        let (sign, ones) = (fitted[0].signum(), &fitted[..problem.design.rows()]);
        let levels = izip!(&problem.target, ones).map(|(y, one)| y / one * sign);
        level = sign
            * if ones.iter().all_equal() {
                problem.row_weights().quantile(levels, tau)
            } else {
                let weights = izip!(ones, &problem.weights).map(|(one, weight)| weight * one.abs());
                weighted_quantile(&mut levels.zip(weights).collect_vec(), tau)
            };
    }
    fitted.iter_mut().for_each(|one| *one *= level);
    problem.jets(loss, &fitted, &problem.target).mean
}

fn errors(problem: &Problem, solution: &Iterate, floor: f64) -> Errors {
    let middle = problem.row_weights().quantile(solution.residuals.iter().copied(), 0.5);
    let deviation = problem
        .row_weights()
        .quantile(solution.residuals.iter().map(|residual| (residual - middle).abs()), 0.5)
        / NORMAL_MAD;
    // As many residuals as coefficients are exactly 0, which shrinks their median by more than usual.
    let inflation = problem.count / problem.residual_degrees();
    Errors {
        center: -middle,
        deviation: deviation.max(floor),
        inflation,
        efficiency: Errors::MAD_EFFICIENCY,
    }
}
