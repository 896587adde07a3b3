//! `Predict` and `PredictBatch`.

use std::sync::Arc;

use super::batch::RequestParts;
use super::call::{Answer, Call, Job};
use super::model::model;
use super::sparse::sparse_features;
use super::table::merged;
use super::tensor::{Form, decoded_bytes, optional};
use super::{pb, rpc};
use crate::error::{Error, Result};
use crate::fit::{
    DEFAULT_LEVEL, Interval, LevelDifference, Model, ModelSize, Prediction, Query, TableQuery,
};

impl Call for pb::PredictRequest {
    type Reply = pb::PredictResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        Ok(PredictParts::new(self)?.into_job()?.0)
    }
}

impl Call for pb::PredictBatchRequest {
    type Reply = pb::PredictBatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        PredictParts::batch(self.common, self.requests, |results| pb::PredictBatchResponse {
            results,
        })
    }
}

impl From<Result<pb::PredictResponse, rpc::Status>> for pb::PredictResult {
    fn from(outcome: Result<pb::PredictResponse, rpc::Status>) -> Self {
        use pb::predict_result::Outcome::{Error, Response};
        Self { outcome: Some(outcome.map_or_else(Error, Response)) }
    }
}

struct PredictParts {
    model: Option<(Arc<Model>, ModelSize)>,
    /// Its level is the request's own.
    rows: TableQuery<'static>,
    no_intervals: bool,
    form: Option<Form>,
    decoded: f64,
}

impl RequestParts for PredictParts {
    type Request = pb::PredictRequest;
    type Reply = pb::PredictResponse;

    fn new(request: pb::PredictRequest) -> Result<Self> {
        let pb::PredictRequest {
            model: stored,
            features,
            level,
            precision,
            no_intervals,
            table,
            offset,
            inverse,
            sparse_features: sparse,
            baseline,
            compare,
        } = request;
        Ok(Self {
            decoded: decoded_bytes([&features, &precision, &offset, &inverse])
                + table.iter().chain(&baseline).map(pb::Table::decoded_bytes).sum::<f64>()
                + sparse.as_ref().map_or(0.0, pb::SparseMatrix::decoded_bytes)
                + stored.as_ref().map_or(0.0, pb::Model::decoded_bytes),
            form: features
                .as_ref()
                .or(inverse.as_ref())
                .map(Form::of_tensor)
                .or(sparse.as_ref().map(pb::SparseMatrix::form))
                .or_else(|| table.as_ref()?.form()),
            model: stored.map(|stored| model(Some(stored))).transpose()?.map(|model| {
                let size = model.size();
                (Arc::new(model), size)
            }),
            rows: TableQuery {
                query: Query {
                    features: optional("features", features)?,
                    precision: optional("precision", precision)?,
                    level,
                },
                table: table.map(pb::Table::into_domain).transpose()?,
                sparse_features: sparse_features(sparse)?,
                offset: optional("offset", offset)?,
                inverse: optional("inverse", inverse)?,
                baseline: baseline
                    .map(pb::Table::into_domain)
                    .transpose()
                    .map_err(|error| error.moved_to("baseline"))?,
                compare: Some(compare).filter(|name| !name.is_empty()),
            },
            no_intervals,
        })
    }

    fn or(self, common: &Self) -> Self {
        let (
            TableQuery { query, table, sparse_features, offset, inverse, baseline, compare },
            theirs,
        ) = (self.rows, &common.rows);
        // Features of either form stand in place of the common request's.
        let lacks_features = query.features.is_none() && sparse_features.is_none();
        let query = Query {
            features: if lacks_features { theirs.query.features.clone() } else { query.features },
            precision: query.precision.or_else(|| theirs.query.precision.clone()),
            level: query.level.or(theirs.query.level),
        };
        Self {
            model: self.model.or_else(|| common.model.clone()),
            rows: TableQuery {
                query,
                table: merged(table, &theirs.table),
                sparse_features: if lacks_features {
                    theirs.sparse_features.clone()
                } else {
                    sparse_features
                },
                offset: offset.or_else(|| theirs.offset.clone()),
                inverse: inverse.or_else(|| theirs.inverse.clone()),
                baseline: merged(baseline, &theirs.baseline),
                compare: compare.or_else(|| theirs.compare.clone()),
            },
            no_intervals: self.no_intervals || common.no_intervals,
            form: self.form.or(common.form),
            decoded: self.decoded,
        }
    }

    fn decoded_bytes(&self) -> f64 {
        self.decoded
    }

    fn into_job(self) -> Result<(Job<pb::PredictResponse>, f64)> {
        let Self { mut rows, no_intervals, decoded, .. } = self;
        let ((model, size), form) =
            (self.model.ok_or_else(|| Error::missing("model"))?, self.form.unwrap_or(Form::Listed));
        rows.query.level = (!no_intervals).then_some(rows.query.level.unwrap_or(DEFAULT_LEVEL));
        let cost = size.cost(&rows);
        // The results are encoded into a copy.
        let cost = cost.plus_bytes(decoded + cost.bytes);
        let job = Job::new(cost, move |context| {
            let prediction = model.predict_rows(&rows, context)?;
            Ok(Answer::new(encode(prediction, model.named_scores(), form), []))
        });
        Ok((job, cost.bytes))
    }
}

fn encode(result: Prediction, width: usize, form: Form) -> pb::PredictResponse {
    let shaped = |values: Vec<f64>| form.rows_of(width, values);
    let interval = |Interval { lower, upper }| pb::Interval {
        lower: Some(shaped(lower)),
        upper: Some(shaped(upper)),
    };
    let has_rows = result.comparisons.is_empty();
    let comparison = |pair: LevelDifference| pb::Comparison {
        level: pair.level,
        baseline: pair.baseline,
        estimate: pair.estimate,
        standard_error: pair.standard_error,
        lower: pair.interval.map(|[lower, _]| lower),
        upper: pair.interval.map(|[_, upper]| upper),
        p_value: pair.p_value,
    };
    pb::PredictResponse {
        score: has_rows.then(|| shaped(result.score)),
        response: has_rows.then(|| shaped(result.response)),
        confidence: result.confidence.map(interval),
        prediction: result.prediction.map(interval),
        score_confidence: result.score_confidence.map(interval),
        comparisons: result.comparisons.into_iter().map(comparison).collect(),
        warnings: result.warnings.into_iter().map(Into::into).collect(),
    }
}
