//! `Fit` and `FitBatch`: a request to data and an estimator, and a fit to its reply.

use super::batch::{ITEM_BYTES, answer_each, item_costs};
use super::call::{Call, with_copies};
use super::enums::known;
use super::estimator::estimator;
use super::pb::{self, fit_result::Outcome};
use super::tensor::{Form, optional, required};
use crate::error::Result;
use crate::fit::{Data, Fit, Inference, Options, SubsetSearch, fit};
use crate::numeric::{Context, Cost};

impl Call for pb::FitRequest {
    type Reply = pb::FitResponse;

    fn cost(&self) -> Result<Cost> {
        let inputs = [&self.features, &self.target, &self.weight, &self.precision, &self.cluster];
        Ok(with_copies(estimator(&self.estimator)?.cost(&self.data()?)?, inputs, false))
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        let options = Options {
            diagnostics: self.diagnostics,
            seed: self.seed,
            max_iterations: self.max_iterations,
            inference: match known("inference", "Inference", self.inference)? {
                pb::Inference::Unspecified => Inference::Default,
                pb::Inference::Autocorrelated => Inference::Autocorrelated,
                pb::Inference::Asymptotic => Inference::Asymptotic,
            },
            outlier_threshold: self.outlier_threshold,
            min_scale: self.min_scale,
        };
        Ok(encode(
            fit(&self.data()?, &estimator(&self.estimator)?, &options, context)?,
            Form::of(&self.target),
        ))
    }
}

impl pb::FitRequest {
    fn data(&self) -> Result<Data<'_>> {
        Ok(Data {
            features: optional("features", &self.features)?,
            target: required("target", &self.target)?,
            weight: optional("weight", &self.weight)?,
            precision: optional("precision", &self.precision)?,
            cluster: optional("cluster", &self.cluster)?,
            intercept: !self.no_intercept,
            skip_missing: self.skip_missing,
        })
    }
}

impl Call for pb::FitBatchRequest {
    type Reply = pb::FitBatchResponse;

    fn cost(&self) -> Result<Cost> {
        // A fit's working memory is freed before the thread takes the next, and only the reply stays.
        let replies: f64 = self
            .requests
            .iter()
            .map(|request| request.data().map_or(0.0, |data| data.reply_bytes(request.diagnostics)))
            .sum();
        let mut largest: f64 = 0.0;
        let all = item_costs(&self.requests)
            .inspect(|cost| largest = largest.max(cost.bytes_on(1) as f64))
            .sum();
        Ok(if self.requests.len() <= 8 {
            all
        } else {
            Cost {
                bytes: replies + ITEM_BYTES * self.requests.len() as f64,
                bytes_a_thread: 2.0 * largest,
                ..all
            }
        })
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        let result = |outcome: Result<_, _>| pb::FitResult {
            outcome: Some(outcome.map_or_else(Outcome::Error, Outcome::Response)),
        };
        Ok(pb::FitBatchResponse {
            results: answer_each(&self.requests, context)?.into_iter().map(result).collect(),
        })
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
        outlier_threshold: fit.outlier_threshold,
        warnings: (fit.warnings.into_iter())
            .map(|warning| pb::Warning {
                reason: warning.reason.name().to_owned(),
                message: warning.message,
                rows: indices(warning.rows),
            })
            .collect(),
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
        reply.outlier_scores = diagnostics.outlier_scores.map(|scores| form.column(scores));
    }
    reply
}
