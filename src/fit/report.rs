//! From an estimator's result to what the caller is told.

use faer::MatRef;
use itertools::izip;
use ndarray::{Array2, Array3};

use super::data::Rows;
use super::design::too_wild;
use super::estimators::{ChainReport, Component, Estimate, Path};
use super::inference::{Coefficient, TermTest, summary};
use super::model::{GroupEffects, Model, ModelKind};
use super::options::{DEFAULT_LEVEL, Options};
use super::solve::Iterations;
use super::solve::convex::SubsetSearch;
use super::warning::{Concern, Warning};
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::numeric::Context;
use crate::numeric::linear_algebra::outer_square;

/// A fit. Row indices refer to the caller's table, and every number is finite.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// The robust scale of the residuals.
    pub scale: f64,
    /// The intercept's, if there is one, then the coefficients'. Empty if there is no covariance.
    pub standard_errors: Vec<f64>,
    /// The weighted mean loss, plus penalties.
    pub objective: f64,
    /// The rows whose score is beyond `outlier_threshold` or, for an exact fit, off the plane.
    pub outliers: Vec<usize>,
    /// The threshold that was used, in scales. `None` where outliers were not assessed.
    pub outlier_threshold: Option<f64>,
    /// What to know before acting on the fit.
    pub warnings: Vec<Warning>,
    /// Whether so many rows lie on one plane that the scale is 0.
    pub exact_fit: bool,
    /// How many iterations were taken.
    pub iterations: u32,
    /// False only if [`Options::max_iterations`] stopped the fit.
    pub converged: bool,
    /// A robust fraction of the variation explained, for the estimators that have one.
    pub r_squared: Option<f64>,
    /// How the subset was found, if one was asked for.
    pub subset_search: Option<SubsetSearch>,
    /// The larger parts, if they were asked for.
    pub diagnostics: Option<Diagnostics>,
    /// The rows left out for holding NaN.
    pub skipped_rows: Vec<usize>,
    /// Each coefficient with its name and interval, if there are names or a level was asked for.
    pub summary: Vec<Coefficient>,
    /// For a formula and an estimator with standard errors, a test of each term that no other contains.
    pub tests: Vec<TermTest>,
    /// How many rows took part.
    pub row_count: usize,
    /// The fit of each quantile, if there are several. `objective` is then the mean of theirs, and the
    /// scale and the outliers are those of the quantile nearest the median.
    pub quantiles: Vec<Fit>,
    /// Under cross-validation, the fit at each penalty.
    pub path: Option<Path>,
    /// The scale that the widths of a [`ScaledLoss`](super::ScaledLoss) were taken from.
    pub width_scale: Option<f64>,
    /// For a generalised linear model, the targets' variance over their family's.
    pub dispersion: Option<f64>,
    /// With a penalty on a loss of the catalogue: `objective` is above its minimum by at most this
    /// fraction of itself.
    pub duality_gap: Option<f64>,
    /// Each random term and each smooth one, in the formula's order, and then any residual.
    pub components: Vec<Component>,
    /// The absorbed factor whose levels were taken for clusters.
    pub clustered_by: Option<String>,
    /// For a posterior, how the sampling went.
    pub sampling: Option<ChainReport>,
}

/// The larger parts of a fit. Vectors have an entry for each row that was not skipped, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnostics {
    /// The model's response. For k classes a row has k.
    pub fitted: Vec<f64>,
    /// Target minus fitted, where a class is a row of zeros with one 1. Under Cox's loss, the
    /// martingale residuals.
    pub residuals: Vec<f64>,
    /// How much the row counted, from 0 to 1.
    pub robust_weights: Vec<f64>,
    /// What is compared with the threshold for outliers, signed as the residual, and 0 for a row of
    /// no weight. `None` where the scale is 0, or outliers were not assessed.
    pub outlier_scores: Option<Vec<f64>>,
    /// The covariance in the order of the standard errors, if there is one and it does not overflow.
    pub covariance: Option<Array2<f64>>,
    /// A posterior's, by chain, draw and parameter. A draw has the summary's lines, then
    /// [`ChainReport::parameters`], and then the effects of each of the model's groups.
    pub draws: Option<Array3<f64>>,
}

/// The one place where a [`Fit`] is built.
pub fn finish(
    estimate: Estimate,
    rows: &Rows<'_>,
    iterations: &Iterations,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    let Estimate {
        model,
        objective,
        assessment,
        robust_weights,
        r_squared,
        subset_search,
        mut warnings,
        quantiles,
        path,
        width_scale,
        dispersion,
        error_factors,
        bounds,
        is_probability,
        evidence,
        duality_gap,
        residuals,
        reports_intercept,
        components,
        clustered_by,
        mut sampled,
        borrows_scale: _,
    } = estimate;
    let quantiles =
        quantiles.into_iter().map(|own| finish(own, rows, iterations, options, context));
    let quantiles: Vec<Fit> = quantiles.collect::<Result<_>>()?;
    let has_intercept = rows.data.intercept && reports_intercept && model.as_curve().is_none();
    let mut model = Model {
        feature_names: rows
            .data
            .feature_names
            .as_deref()
            .map_or(model.feature_names, <[_]>::to_vec),
        needs_offset: rows.data.per_row.offset.is_some(),
        ..model
    };
    if let ModelKind::Classes(classes) = &mut model.kind {
        izip!(&mut classes.planes, &rows.layout.classes)
            .for_each(|(plane, label)| plane.label.clone_from(label));
    }
    let (scale, exact_fit, outliers) = assessment
        .map_or((0.0, false, None), |known| (known.scale, known.exact_fit, known.outliers));
    let outlier_threshold = outliers.as_ref().map(|outliers| outliers.threshold);
    if options.outlier_threshold.is_some() && outliers.is_none() {
        warnings.push(Concern::OutliersNotAssessed.warning(
            "outliers were not assessed, as the data give no scale to measure them by. Set min_scale to supply one",
        ).naming("min_scale"));
    }
    let in_table = |kept: &[usize]| kept.iter().map(|&row| rows.kept[row]).collect();
    warnings.iter_mut().for_each(|warning| warning.rows = in_table(&warning.rows));

    let mut standard_errors = match &sampled {
        Some(sampled) => sampled.lines.iter().filter_map(|line| line.standard_error).collect(),
        None => model.standard_errors(has_intercept),
    };
    izip!(&mut standard_errors, error_factors.iter().flatten())
        .for_each(|(error, factor)| *error *= factor);
    let errors = model.uncertainty.iter().flat_map(|known| [known.error_center, known.error_scale]);
    let single =
        [scale, objective].into_iter().chain(outlier_threshold).chain(dispersion).chain(errors);
    let planes =
        model.planes().flat_map(|(intercept, slopes)| slopes.iter().copied().chain([intercept]));
    let single =
        single.chain(components.iter().flat_map(|own| [own.deviation, own.degrees_of_freedom]));
    let single = single.chain(model.groups.iter().flat_map(GroupEffects::numbers));
    if !single.chain(planes).chain(standard_errors.iter().copied()).all(f64::is_finite) {
        return Err(too_wild());
    }

    let mut skipped_rows = rows.skipped.clone();
    let diagnostics = (options.diagnostics && quantiles.is_empty()).then(|| {
        context.proceed()?;
        let scores = outliers.as_ref().and_then(|outliers| outliers.scores.as_deref());
        let is_probability =
            is_probability || matches!(model.link, Link::Logit | Link::HalfLogit | Link::Probit);
        let kept = KeptRows {
            robust_weights: robust_weights.as_deref(),
            outlier_scores: scores,
            residuals: residuals.as_deref(),
        };
        let (root, draws) = sampled.as_mut().and_then(|own| own.diagnostics.take()).unzip();
        let covariance = match root {
            Some(root) => covariance(root.as_ref()),
            None => model.uncertainty.as_ref().and_then(|known| {
                covariance(known.root_about_origin().get(usize::from(!has_intercept).., ..))
            }),
        };
        Ok::<_, Error>(Diagnostics {
            covariance,
            draws,
            ..diagnose(&model, rows, is_probability, kept, &mut skipped_rows)?
        })
    });
    let needs_summary = model.as_curve().is_some() || sampled.is_some();
    let level = options.summary_level(rows.data).or(needs_summary.then_some(DEFAULT_LEVEL));
    let mut lines = level.map_or(Vec::new(), |level| {
        summary::coefficients(&model, has_intercept, &standard_errors, level)
    });
    let mut tests = summary::tests(&model, rows.layout);
    if let Some(known) = &model.uncertainty {
        let degrees = known.degrees_of_freedom;
        evidence.revise_lines(&mut lines, level.unwrap_or(DEFAULT_LEVEL), degrees);
        evidence.revise_tests(&mut tests, rows.layout, has_intercept, degrees);
        let names = model.as_curve().map(|curve| &curve.parameters[..]);
        warnings.extend(evidence.warning(rows.data, has_intercept, names));
    }
    if (model.uncertainty.is_some() || sampled.is_some()) && options.weight_kind.is_none() {
        warnings.extend(rows.doubt_of_counts());
    }
    for (line, drawn) in izip!(&mut lines, sampled.iter().flat_map(|own| &own.lines)) {
        *line = Coefficient { name: std::mem::take(&mut line.name), ..*drawn };
    }
    izip!(&bounds, &mut lines).for_each(|(bounds, line)| bounds.confine(line));
    tests.extend(evidence.curve_tests);
    // A smooth term's coefficients mean nothing one by one.
    let is_smooth = |place: usize| {
        rows.layout
            .block_of(place.checked_sub(has_intercept.into())?)
            .filter(|block| block.is_smooth)
    };
    let lines = lines
        .into_iter()
        .enumerate()
        .filter(|(place, _)| is_smooth(*place).is_none())
        .map(|(_, line)| line);
    for warning in quantiles.iter().flat_map(|own| &own.warnings) {
        if warnings.iter().all(|known| known.reason != warning.reason) {
            warnings.push(warning.clone());
        }
    }
    Ok(Fit {
        summary: lines.collect(),
        tests,
        row_count: rows.kept.len(),
        diagnostics: diagnostics.transpose()?,
        outliers: outliers.map_or(Vec::new(), |outliers| in_table(&outliers.rows)),
        iterations: iterations.taken(),
        converged: iterations.converged(),
        model,
        scale,
        standard_errors,
        objective,
        outlier_threshold,
        warnings,
        exact_fit,
        r_squared,
        subset_search,
        skipped_rows,
        quantiles,
        path,
        width_scale,
        dispersion,
        duality_gap,
        components,
        clustered_by,
        sampling: sampled.map(|own| own.sampling),
    })
}

fn covariance(root: MatRef<'_, f64>) -> Option<Array2<f64>> {
    let covariance = outer_square(root);
    covariance
        .is_all_finite()
        .then(|| Array2::from_shape_fn(covariance.shape(), |index| covariance[index]))
}

/// What an estimator found for each kept row.
struct KeptRows<'a> {
    robust_weights: Option<&'a [f64]>,
    outlier_scores: Option<&'a [f64]>,
    residuals: Option<&'a [f64]>,
}

fn diagnose(
    model: &Model,
    rows: &Rows<'_>,
    is_probability: bool,
    KeptRows { robust_weights, outlier_scores, residuals }: KeptRows<'_>,
    skipped: &mut Vec<usize>,
) -> Result<Diagnostics> {
    let (data, mut diagnostics) = (rows.data, Diagnostics::default());
    let mut kept = rows.kept.iter().enumerate().peekable();
    diagnostics.outlier_scores = outlier_scores.map(|scores| Vec::with_capacity(scores.len()));
    skipped.clear();
    let (mut scorer, classes) = (model.scorer(data)?, model.classes().len());
    let mut fitted = vec![0.0; classes.max(1)];
    for row in 0..data.target.len() {
        scorer(row, &mut fitted);
        let offset = data.per_row.offset.as_ref().map_or(0.0, |offset| offset.get(row));
        fitted[0] += offset + model.group_score(rows.layout, row);
        let has_scores = fitted.iter().all(|score| score.is_finite());
        model.respond(&mut fitted);
        // The label -1 is the probability 0.
        let least = if is_probability { 0.0 } else { f64::NEG_INFINITY };
        let trials = data.per_row.trials.as_ref().map_or(1.0, |trials| trials.get(row));
        let target = data.target.get(row).clamp(least, f64::INFINITY) / trials;
        let place = kept.next_if(|(_, kept)| **kept == row).map(|(place, _)| place);
        match (has_scores && (target - fitted[0]).is_finite(), place) {
            (false, Some(_)) => return Err(too_wild()),
            (false, None) => skipped.push(row),
            (true, _) => {
                let of_row = |all: &[f64]| place.map_or(0.0, |place| all[place]);
                let residual = |(class, fitted): (usize, &f64)| match residuals {
                    Some(residuals) => of_row(residuals),
                    None if classes > 0 => f64::from(class as f64 == target) - fitted,
                    None => target - fitted,
                };
                diagnostics.residuals.extend(fitted.iter().enumerate().map(residual));
                diagnostics.fitted.extend(&fitted);
                diagnostics
                    .robust_weights
                    .push(robust_weights.map_or(f64::from(place.is_some()), of_row));
                if let Some((all, scores)) = diagnostics.outlier_scores.as_mut().zip(outlier_scores)
                {
                    all.push(of_row(scores));
                }
            }
        }
    }
    let is_finite = diagnostics.residuals.iter().all(|residual| residual.is_finite());
    if is_finite { Ok(diagnostics) } else { Err(too_wild()) }
}
