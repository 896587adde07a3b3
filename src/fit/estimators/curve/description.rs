//! Fitting a curve from one start, and what is reported of it.
//!
//! Near its minimum a curve is a linear model with its Jacobian for features. So its scale, its
//! outliers and its errors are found as those of `m` are, and then corrected if its noise is uneven.

use faer::Mat;
use itertools::{Itertools, izip};

use super::levenberg_marquardt::{LevenbergMarquardt, Outcome};
use super::leverage::Hat;
use super::profile::{Profile, profiles};
use super::regression::{CurvePoint, Regression};
use super::variance::Scatter;
use crate::error::{Error, Reason, Result, excerpt, listed};
use crate::expression::NamedCurve;
use crate::fit::data::{Data, Layout, Rows};
use crate::fit::design::{Levels, Leverage, Problem};
use crate::fit::estimators::Estimate;
use crate::fit::estimators::reweighted::Reweighted;
use crate::fit::inference::{Covariance, Dependence, Errors, Outliers, Yardstick, asymptotic};
use crate::fit::model::{Curve, Model, ModelKind, Uncertainty, VarianceFunction};
use crate::fit::options::{DEFAULT_LEVEL, Inference, Options};
use crate::fit::solve::ties::{self, Floored};
use crate::fit::solve::{Iterate, Iterations};
use crate::fit::warning::{Concern, Warning};
use crate::numeric::distributions::t_quantile;
use crate::numeric::linear_algebra::dot;
use crate::numeric::{Buffer, Dtype, Tensor};

/// The estimate, whose model has yet to be given the names of its features.
pub fn fit(
    regression: &Regression<'_>,
    rows: &Rows<'_>,
    curve: &Curve,
    start: Vec<f64>,
    options: &Options,
    iterations: &mut Iterations,
) -> Result<Estimate> {
    let start = regression.at(start)?;
    if let Some(place) = start.first_fault() {
        let problem = format!(
            "gives the curve no finite value or gradient at row {}; choose another",
            rows.kept[place]
        );
        return Err(Error::new(Reason::InvalidParameter, "curve.start", problem));
    }
    let (mut search, mut outcome) = (LevenbergMarquardt::new(regression, start), Outcome::Capped);
    let mut solve = |floor: f64, iterations: &mut Iterations| -> Result<(CurvePoint, f64)> {
        outcome = search.solve(floor, iterations)?;
        upright(regression, &mut search)?;
        Ok((search.at.clone(), search.scale))
    };
    let (mut at, mut scale) = solve(options.min_scale.unwrap_or(0.0), iterations)?;
    let mut linear = Linear::new(regression, rows, &at)?;
    let (first, mut moved) = (linear.iterate(&at, scale), false);
    let columns = linear.columns.len() as f64;
    let mut floored = ties::with_floor(rows, &linear.problem, options, columns, |floor| {
        if floor <= first.scale {
            return Ok(first.clone());
        }
        ((at, scale), moved) = (solve(floor * linear.problem.residual_unit, iterations)?, true);
        Ok(linear.iterate(&at, scale))
    })?;
    if moved {
        let unit = linear.problem.residual_unit;
        linear = Linear::new(regression, rows, &at)?;
        let floor = floored.floor * unit / linear.problem.residual_unit;
        floored = Floored { solution: linear.iterate(&at, scale), floor, ..floored };
    }

    let mut estimate = linear.describe(regression, rows, &floored, options)?;
    let mut uncertainty = estimate
        .model
        .uncertainty
        .take()
        .map(|known| linear.spread_out(known, at.parameters.len()));
    if let Some(degrees) = &mut estimate.evidence.cluster_degrees {
        let of = |parameter| linear.columns.iter().position(|&own| own == parameter);
        *degrees = (0..at.parameters.len())
            .map(|own| of(own).map_or(Some(f64::MAX), |place| degrees[place]))
            .collect();
    }
    let is_plain = options.inference == Inference::Asymptotic;
    let (mut undetermined, mut noise) = (Vec::new(), None);
    // A scale at its floor is not that of the residuals, which then say little of the noise.
    if floored.solution.scale > floored.floor
        && let Some(outliers) = estimate.assessment.as_mut().and_then(|own| own.outliers.as_mut())
    {
        let known = uncertainty.as_mut().filter(|_| !is_plain);
        noise = linear.allow_for_uneven_noise(regression, &at, &floored, outliers, known)?;
    }
    if scale > 0.0 && outcome != Outcome::Capped {
        let (profiles, root) = profiles(regression, &search)?;
        // A search that has crept down a flat valley has left its parameters far less sure than their size.
        let is_adrift = |j: usize| {
            outcome == Outcome::Stalled && dot(&root[j], &root[j]).sqrt() > at.parameters[j].abs()
        };
        undetermined =
            (0..root.len()).filter(|&j| profiles[j].is_undetermined || is_adrift(j)).collect();
        if linear.is_deficient || (uncertainty.is_none() && !undetermined.is_empty()) {
            uncertainty = linear.by_curvature(&root, scale);
            estimate.warnings.retain(|warning| warning.reason != Concern::NoStandardErrors);
        }
        let factors = profiles.iter().map(|Profile { factor, .. }| *factor);
        estimate.error_factors = (!is_plain).then(|| factors.collect());
    } else if linear.is_deficient {
        (uncertainty, undetermined) = (None, linear.left_out(regression));
    }
    if outcome == Outcome::Stalled && undetermined.is_empty() {
        iterations.give_up(
            "no step lowered the loss, though its gradient was not 0; try another start",
        )?;
    }
    estimate.warnings.extend(warnings(regression, curve, &at.parameters, &undetermined));
    let kind = ModelKind::Curve(Curve { noise, ..curve.clone() });
    Ok(Estimate {
        model: Model { coefficients: at.parameters, uncertainty, kind, ..Model::default() },
        bounds: if is_plain { Vec::new() } else { regression.bounds.clone() },
        r_squared: None,
        ..estimate
    })
}

/// A logistic is the same with its plateaus exchanged and its slope negated. This puts `top` on top,
/// unless that would break a bound.
fn upright(regression: &Regression<'_>, search: &mut LevenbergMarquardt<'_>) -> Result<()> {
    if let (Some(NamedCurve::Logistic4), &[bottom, top, ec50, hill]) =
        (regression.function.shape(), &search.at.parameters[..])
    {
        let mirrored = vec![top, bottom, ec50, -hill];
        let is_allowed = izip!(&mirrored, &regression.bounds)
            .all(|(value, own)| (own.lower..=own.upper).contains(value));
        if top < bottom && is_allowed {
            search.at = regression.at(mirrored)?;
        }
    }
    Ok(())
}

fn warnings(
    regression: &Regression<'_>,
    curve: &Curve,
    values: &[f64],
    undetermined: &[usize],
) -> Vec<Warning> {
    let names =
        |places: &[usize]| listed(places.iter().map(|&place| excerpt(&curve.parameters[place])));
    let held = izip!(&regression.bounds, values)
        .positions(|(own, &value)| own.lower < own.upper && own.holds(value) == Some(true));
    let held = held.collect_vec();
    let open = (!undetermined.is_empty()).then(|| {
        Concern::Undetermined.warning(format!(
            "the data do not determine {}: far other values fit nearly as well, so trust the curve only where it has rows. Add rows, set bounds, or fit a simpler curve",
            names(undetermined)
        ))
    });
    let bound = (!held.is_empty()).then(|| {
        Concern::AtBound.warning(format!(
            "a bound holds {}, and the standard errors take no account of it",
            names(&held)
        ))
    });
    open.into_iter().chain(bound).collect()
}

/// The linear model that a curve is near its minimum.
struct Linear {
    problem: Problem,
    levels: Levels,
    /// The parameters that it has a column for: those that can move, and that the others do not explain.
    columns: Vec<usize>,
    is_deficient: bool,
}

impl Linear {
    fn new(regression: &Regression<'_>, rows: &Rows<'_>, at: &CurvePoint) -> Result<Self> {
        let mut columns =
            regression.bounds.iter().positions(|own| own.lower < own.upper).collect_vec();
        let (count, layout, mut is_deficient) = (rows.data.target.len(), Layout::default(), false);
        loop {
            if columns.is_empty() {
                let problem = "leaves no parameter that is free and has any effect on the curve; choose another";
                return Err(Error::new(Reason::InvalidParameter, "curve.start", problem));
            }
            let mut cells = Buffer::from(vec![0.0; count * columns.len()]);
            for (place, &parameter) in columns.iter().enumerate() {
                izip!(&rows.kept, at.column(parameter))
                    .for_each(|(row, &slope)| cells[row * columns.len() + place] = slope);
            }
            let features = Tensor::shared(
                &[count, columns.len()],
                Dtype::Float64,
                bytes::Bytes::from_owner(cells),
            )?;
            let data = Data {
                features: Some(features.into()),
                feature_names: None,
                intercept: false,
                ..rows.data.clone()
            };
            let own = Rows {
                data: &data,
                layout: &layout,
                target: rows.target.clone(),
                offset: None,
                kept: rows.kept.clone(),
                skipped: Vec::new(),
                count: rows.count,
                mean_weight: rows.mean_weight,
            };
            match Problem::equivariant(&own, Leverage::Followed, regression.context) {
                Err(error) if !error.redundant_columns().is_empty() => {
                    error
                        .redundant_columns()
                        .iter()
                        .rev()
                        .for_each(|&place| _ = columns.remove(place));
                    is_deficient = true;
                }
                outcome => {
                    let problem = outcome?;
                    return Ok(Self {
                        levels: Levels::find(&own, &problem),
                        problem,
                        columns,
                        is_deficient,
                    });
                }
            }
        }
    }

    fn left_out(&self, regression: &Regression<'_>) -> Vec<usize> {
        let moving = regression.bounds.iter().positions(|own| own.lower < own.upper);
        moving.filter(|parameter| !self.columns.contains(parameter)).collect()
    }

    fn iterate(&self, at: &CurvePoint, scale: f64) -> Iterate {
        let (design, unit) = (&self.problem.design, self.problem.residual_unit);
        let residuals = at
            .residuals
            .iter()
            .map(|residual| residual / unit)
            .pad_using(design.padded_rows(), |_| 0.0);
        let residuals = Buffer::collect(design.padded_rows(), residuals);
        Iterate {
            coefficients: vec![0.0; design.columns()],
            residuals,
            scale: scale / unit,
            duals: None,
        }
    }

    fn describe(
        &self,
        regression: &Regression<'_>,
        rows: &Rows<'_>,
        floored: &Floored,
        options: &Options,
    ) -> Result<Estimate> {
        let (problem, loss, scale) = (&self.problem, &regression.loss, floored.solution.scale);
        Reweighted {
            problem,
            loss,
            floored,
            initial: None,
            errors: Errors::about_zero(problem, scale, Errors::MAD_EFFICIENCY),
            yardstick: Yardstick::of_mad(loss),
            levels: &self.levels,
            layout: &Layout::default(),
            dependence: &Dependence::new(rows, options)?,
        }
        .estimate(options, |influence| Ok(asymptotic::huber(problem, influence, scale)))
    }

    /// The noise, if it follows the curve's value. The `outliers` are then judged by it, and the
    /// `known` uncertainty is widened for it.
    fn allow_for_uneven_noise(
        &self,
        regression: &Regression<'_>,
        at: &CurvePoint,
        floored: &Floored,
        outliers: &mut Outliers,
        known: Option<&mut Uncertainty>,
    ) -> Result<Option<VarianceFunction>> {
        let (unit, columns) = (self.problem.residual_unit, self.columns.len() as f64);
        let (fitted, hat) =
            (regression.fitted(&at.parameters)?, Hat::new(regression, at, &self.columns));
        // The default threshold, as the caller's must change no interval.
        let threshold =
            Yardstick::Unbiased.threshold(&Options::default(), regression.count, columns);
        let scale = floored.solution.scale * unit;
        let scatter = Scatter::new(regression, &fitted, &at.residuals, &hat, scale, threshold);
        let noise = scatter.and_then(|scatter| scatter.noise(floored.floor * unit));
        let Some(noise) = noise else { return Ok(None) };
        let scores = izip!(&*at.residuals, &fitted).map(|(r, &value)| r / noise.deviation(value));
        *outliers = Outliers::beyond(&scores.collect_vec(), 1.0, outliers.threshold);
        if let Some(known) = known {
            // An end's noise has fewer degrees of freedom than the intervals, so it is raised to match.
            let reach = noise.reach(DEFAULT_LEVEL);
            let t = t_quantile(DEFAULT_LEVEL, self.problem.residual_degrees());
            hat.widen(known, &fitted.iter().map(|&value| reach(value) / t).collect_vec());
        }
        Ok(Some(noise))
    }

    /// The uncertainty whose root has these `rows`, for where a sandwich has none to give.
    fn by_curvature(&self, rows: &[Vec<f64>], scale: f64) -> Option<Uncertainty> {
        let (problem, columns) = (&self.problem, self.columns.len());
        let errors =
            Errors::about_zero(problem, scale / problem.residual_unit, Errors::MAD_EFFICIENCY);
        let known =
            Covariance::new(problem, Mat::zeros(columns, columns)).uncertainty(problem, errors)?;
        let padded = rows.iter().flat_map(|row| [0.0].into_iter().chain(row.iter().copied()));
        let root = vec![0.0; rows.len() + 1].into_iter().chain(padded).collect();
        Some(Uncertainty { center: vec![0.0; rows.len()], root, ..known })
    }

    /// `known`, which is of its own columns, for all `count` parameters. The others get no error.
    fn spread_out(&self, known: Uncertainty, count: usize) -> Uncertainty {
        let mut root = vec![0.0; (count + 1).pow(2)];
        for (own, parameter) in
            izip!(known.root.chunks_exact(self.columns.len() + 1).skip(1), &self.columns)
        {
            root[(parameter + 1) * (count + 1)..][..own.len()].copy_from_slice(own);
        }
        Uncertainty { center: vec![0.0; count], root, ..known }
    }
}
