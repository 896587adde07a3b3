//! Fitting a matrix of features: the steps that every estimator goes through.

use super::data::{Data, Layout, Rows, with_separating_cause};
use super::estimators::Estimator;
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
    fit_laid_out(data, &Layout::default(), estimator, options, context)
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
        let problem = "is set, but only glm with the binomial family has trials";
        refuse_if(data.per_row.trials.is_some() && !method.takes_trials(), "trials", problem)?;
        let mut iterations = Iterations::new(options.max_iterations, context)?;
        let mut rows = Rows::select(data, layout, context)?.with_weights_as(options.weight_kind)?;
        if method.variable() == LossVariable::Residual {
            rows = rows.with_offset_subtracted();
        }
        let estimate = (method.solve(&rows, options, &mut iterations, context))
            .map_err(|error| with_separating_cause(error, &rows, method.variable()))?;
        verification::verify(&estimate, &rows)?;
        report::finish(estimate, &rows, &iterations, options, context)
    })
}
