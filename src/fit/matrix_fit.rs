//! Fitting a matrix of features: the steps that every estimator goes through.

use std::borrow::Cow;

use super::data::{Data, Features, Layout, Rows, with_separating_cause};
use super::estimators::{Estimator, TableSize, TargetKind, grouped};
use super::options::Options;
use super::report::{self, Fit};
use super::solve::Iterations;
use super::verification;
use crate::error::{Result, refuse_if};
use crate::loss::pointwise::LossVariable;
use crate::numeric::Context;

/// Fits `data`. The result does not depend on the number of threads.
pub fn fit(
    data: &Data<'_>,
    estimator: &Estimator,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    let Some(sparse) = data.sparse_features() else {
        return fit_laid_out(data, &Layout::default(), estimator, options, context);
    };
    let (size, mut data) = (TableSize::of(data), Cow::Borrowed(data));
    if !estimator.keeps_sparse(size) {
        estimator.check_shapes(&data)?;
        estimator.require_fillable(size)?;
        data.check_sparse_values(context)?;
        data.to_mut().features = Some(Features::filled_in(sparse, context)?);
    }
    fit_laid_out(&data, &Layout::default(), estimator, options, context).map_err(|error| {
        if error.whole_field() == Some("features") {
            error.moved_to("sparse_features")
        } else {
            error
        }
    })
}

pub(super) fn fit_laid_out(
    data: &Data<'_>,
    layout: &Layout,
    estimator: &Estimator,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    options.check()?;
    estimator.with_method(|method| {
        method.check(data, options)?;
        let problem = "is set, but only glm with the binomial family has trials, and bayes with that or probit";
        refuse_if(data.per_row.trials.is_some() && !method.takes_trials(), "trials", problem)?;
        let mut iterations = Iterations::new(options.max_iterations, context)?;
        let kind = method.target_kind();
        let ranked =
            (kind == TargetKind::Survival).then(|| data.with_signed_ranks()).transpose()?;
        let data = ranked.as_ref().unwrap_or(data);
        let mut rows = Rows::select(data, layout, context)?.with_weights_as(options.weight_kind)?;
        if method.variable() == LossVariable::Residual {
            rows = rows.with_offset_subtracted();
        }
        if layout.is_grouped() && !method.solves_groups() {
            let (estimate, rows, warnings) =
                grouped::solve(method, rows, options, &mut iterations, context)?;
            verification::verify(&estimate, &rows)?;
            let mut fit = report::finish(estimate, &rows, &iterations, options, context)?;
            fit.warnings.extend(warnings);
            return Ok(fit);
        }
        let estimate = (method.solve(&rows, options, &mut iterations, context)).map_err(
            |error| match kind {
                TargetKind::Numbers => with_separating_cause(error, &rows, method.variable()),
                _ => error,
            },
        )?;
        verification::verify(&estimate, &rows)?;
        report::finish(estimate, &rows, &iterations, options, context)
    })
}
