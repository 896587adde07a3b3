//! `Fit` and `FitBatch`: a request to data and an estimator, and a fit to its reply.

use super::estimator::estimator;
use super::pb::{self, fit_result::Outcome};
use super::status::embedded;
use super::tensor::{Form, optional, required};
use crate::engine::guarded;
use crate::error::Result;
use crate::fit::{Data, Fit, Options, SubsetSearch, fit};
use crate::numeric::Context;

impl pb::FitRequest {
    /// Roughly how many nanoseconds of one core it will take.
    pub(super) fn work(&self) -> Result<u64> {
        Ok(estimator(&self.estimator)?.work(&self.data()?))
    }

    /// Computes the reply in this process.
    pub fn answer(&self, context: &Context) -> Result<pb::FitResponse> {
        let options = Options {
            diagnostics: self.diagnostics,
            seed: self.seed,
            max_iterations: self.max_iterations,
        };
        Ok(encode(
            fit(&self.data()?, &estimator(&self.estimator)?, &options, context)?,
            Form::of(&self.target),
        ))
    }

    fn data(&self) -> Result<Data<'_>> {
        Ok(Data {
            features: optional("features", &self.features)?,
            target: required("target", &self.target)?,
            weight: optional("weight", &self.weight)?,
            precision: optional("precision", &self.precision)?,
            intercept: !self.no_intercept,
            skip_missing: self.skip_missing,
        })
    }
}

impl pb::FitBatchRequest {
    pub(super) fn work(&self) -> u64 {
        self.requests
            .iter()
            .fold(0, |sum, request| sum.saturating_add(request.work().unwrap_or(2_000)))
    }

    /// Computes the reply in this process.
    pub fn answer(&self, context: &Context) -> Result<pb::FitBatchResponse> {
        let results = context.map(&self.requests, |request| {
            let outcome = guarded(|context| request.answer(context), context)
                .map_or_else(|error| Outcome::Error(embedded(error)), Outcome::Response);
            Ok(pb::FitResult { outcome: Some(outcome) })
        })?;
        Ok(pb::FitBatchResponse { results })
    }
}

fn encode(fit: Fit, form: Form) -> pb::FitResponse {
    let indices = |rows: Vec<usize>| rows.into_iter().map(|row| row as u32).collect();
    let mut reply = pb::FitResponse {
        model: Some(fit.model.into()),
        scale: fit.scale,
        standard_errors: fit.standard_errors,
        objective: fit.objective,
        outliers: indices(fit.outliers),
        exact_fit: fit.exact_fit,
        iterations: fit.iterations,
        converged: fit.converged,
        skipped_rows: indices(fit.skipped_rows),
        r_squared: fit.r_squared,
        subset_search: match fit.subset_search {
            None => pb::SubsetSearch::Unspecified,
            Some(SubsetSearch::Exact) => pb::SubsetSearch::Exact,
            Some(SubsetSearch::Local) => pb::SubsetSearch::Local,
        }
        .into(),
        ..pb::FitResponse::default()
    };
    if let Some(diagnostics) = fit.diagnostics {
        reply.covariance =
            diagnostics.covariance.map(|covariance| form.array(covariance.into_dyn()));
        reply.fitted = Some(form.column(diagnostics.fitted));
        reply.residuals = Some(form.column(diagnostics.residuals));
        reply.robust_weights = Some(form.column(diagnostics.robust_weights));
    }
    reply
}
