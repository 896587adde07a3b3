//! `Fit` and `FitBatch`: a request to data and an estimator, and a fit to its reply.

use super::batch::{ITEM_BYTES, Items};
use super::call::{Answer, Call, Job, Work};
use super::enums::known;
use super::estimator::estimator;
use super::tensor::{Form, decoded_bytes, optional, required};
use super::{pb, rpc};
use crate::error::Result;
use crate::fit::{Data, Fit, Inference, Options, SubsetSearch, fit};
use crate::numeric::Cost;

/// Up to this many fits of a batch may all be running at once, and are charged as if they were.
const SIDE_BY_SIDE: usize = 8;

impl Call for pb::FitRequest {
    type Reply = pb::FitResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        Ok(self.prepare_item()?.0)
    }
}

impl pb::FitRequest {
    /// The job, and at most about how many bytes its reply takes up.
    fn prepare_item(self) -> Result<(Job<pb::FitResponse>, f64)> {
        let (estimator, options) = (estimator(&self.estimator)?, self.options()?);
        let form = Form::of(&self.target);
        let decoded = decoded_bytes([
            &self.features,
            &self.target,
            &self.weight,
            &self.precision,
            &self.cluster,
        ]);
        let data = Data {
            features: optional("features", self.features)?,
            target: required("target", self.target)?,
            weight: optional("weight", self.weight)?,
            precision: optional("precision", self.precision)?,
            cluster: optional("cluster", self.cluster)?,
            intercept: !self.no_intercept,
            skip_missing: self.skip_missing,
        };
        let reply_bytes = data.reply_bytes(options.diagnostics);
        let job = Job::new(estimator.cost(&data)?.plus_bytes(decoded), move |context| {
            let fit = fit(&data, &estimator, &options, context)?;
            let work = [Work::Iterations(fit.iterations)];
            Ok(Answer::new(encode(fit, form), work))
        });
        Ok((job, reply_bytes))
    }

    /// What fitting `rows` of so many `features` would take, before any of them has come.
    pub fn cost_of_shape(&self, rows: usize, features: usize) -> Result<Cost> {
        estimator(&self.estimator)?.cost_of_shape(rows, features)
    }

    fn options(&self) -> Result<Options> {
        Ok(Options {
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
        })
    }
}

impl Call for pb::FitBatchRequest {
    type Reply = pb::FitBatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let mut replies = 0.0;
        let jobs = self.requests.into_iter().map(|request| {
            let (job, reply_bytes) = request.prepare_item()?;
            replies += reply_bytes;
            Ok(job)
        });
        let items: Items<_> = jobs.collect();
        let mut cost: Cost = items.costs().sum();
        // A fit's working memory is freed before the thread takes the next, and only the reply stays.
        if items.costs().len() > SIDE_BY_SIDE {
            let largest = items.costs().map(|cost| cost.bytes_on(1)).max().unwrap_or(0);
            cost.bytes = replies + ITEM_BYTES * items.costs().len() as f64;
            cost.bytes_a_thread = 2.0 * largest as f64;
        }
        Ok(Job::new(cost, move |context| {
            let Answer { reply: results, work } = items.run(context)?;
            Ok(Answer { reply: pb::FitBatchResponse { results }, work })
        }))
    }
}

impl From<Result<pb::FitResponse, rpc::Status>> for pb::FitResult {
    fn from(outcome: Result<pb::FitResponse, rpc::Status>) -> Self {
        use pb::fit_result::Outcome::{Error, Response};
        Self { outcome: Some(outcome.map_or_else(Error, Response)) }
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
