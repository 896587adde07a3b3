//! `Fit` and `FitBatch`: from a request to its rows, its estimator and its options.

use std::sync::Arc;

use itertools::Itertools;
use prost::Message;

use super::batch::Items;
use super::call::{Answer, Call, Job, Work};
use super::enums::known;
use super::estimator::Chosen;
use super::fit_reply::{encode, reply_bytes};
use super::table::{merged, string_bytes};
use super::tensor::{Form, decoded_bytes, optional};
use super::{method, pb, rpc};
use crate::error::{Error, Reason, Result, quoted};
use crate::fit::{
    DEFAULT_LEVEL, Data, Estimator, Formula, Inference, Options, Table, TableData, fit, fit_table,
};
use crate::numeric::{Cost, Tensor};

/// A parsed formula takes up to this much for each byte of its text.
const PARSED_BYTES: usize = 128;

impl Call for pb::FitRequest {
    type Reply = pb::FitResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        Ok(Parts::new(self)?.into_job()?.0)
    }
}

impl Call for pb::FitBatchRequest {
    type Reply = pb::FitBatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let common =
            Parts::new(self.common.unwrap_or_default()).map_err(|error| error.within("common"))?;
        let jobs =
            self.requests.into_iter().map(|request| Parts::new(request)?.or(&common).into_job());
        let (items, cost) = Items::in_turn(jobs);
        Ok(Job::new(cost.plus_bytes(common.decoded), move |context| {
            Ok(items.run(context)?.map(|results| pb::FitBatchResponse { results }))
        }))
    }
}

impl From<Result<pb::FitResponse, rpc::Status>> for pb::FitResult {
    fn from(outcome: Result<pb::FitResponse, rpc::Status>) -> Self {
        use pb::fit_result::Outcome::{Error, Response};
        Self { outcome: Some(outcome.map_or_else(Error, Response)) }
    }
}

impl pb::FitRequest {
    /// What fitting `rows` of so many `features` will take, before any of them has come. With a
    /// formula, those are the columns of its table.
    pub fn cost_of_shape(&self, rows: usize, features: usize) -> Result<Cost> {
        let formula =
            (!self.formula.is_empty()).then(|| Formula::parse(&self.formula).map(Arc::new));
        let (formula, chosen) =
            (formula.transpose()?, self.estimator.clone().map(Chosen::new).transpose()?);
        let estimator = Chosen::estimator(chosen.as_ref(), formula.as_ref())?;
        match formula {
            Some(formula) => estimator.least_cost_of_formula(rows, formula.least_width(features)),
            None => estimator.cost_of_shape(rows, features),
        }
    }

    /// Takes out the fields that have an entry for each row.
    pub fn take_rows(&mut self) -> pb::FitChunk {
        let mut rows = pb::FitChunk::default();
        self.swap_rows(&mut rows);
        rows
    }

    /// Exchanges the fields that have an entry for each row with those of `rows`.
    pub fn swap_rows(&mut self, rows: &mut pb::FitChunk) {
        let own = [
            &mut self.features,
            &mut self.target,
            &mut self.weight,
            &mut self.precision,
            &mut self.cluster,
            &mut self.offset,
            &mut self.trials,
        ];
        own.into_iter()
            .zip(rows.tensors())
            .for_each(|(own, (_, other))| std::mem::swap(own, other));
        std::mem::swap(&mut self.table, &mut rows.table);
    }
}

impl pb::FitChunk {
    /// Its tensors, each with the name of its field.
    pub fn tensors(&mut self) -> [(&'static str, &mut Option<pb::Tensor>); 7] {
        [
            ("features", &mut self.features),
            ("target", &mut self.target),
            ("weight", &mut self.weight),
            ("precision", &mut self.precision),
            ("cluster", &mut self.cluster),
            ("offset", &mut self.offset),
            ("trials", &mut self.trials),
        ]
    }
}

/// A request in domain types, any of which a batch's common request may yet supply. They are all
/// cheap to clone, so the items of a batch share them.
struct Parts {
    features: Option<Tensor<'static>>,
    target: Option<Tensor<'static>>,
    weight: Option<Tensor<'static>>,
    precision: Option<Tensor<'static>>,
    cluster: Option<Tensor<'static>>,
    offset: Option<Tensor<'static>>,
    trials: Option<Tensor<'static>>,
    table: Option<Table<'static>>,
    formula: Option<Arc<Formula>>,
    /// With the memory that one copy of them takes.
    feature_names: Option<(Arc<[String]>, f64)>,
    estimator: Option<Arc<Chosen>>,
    options: Options,
    no_intercept: bool,
    skip_missing: bool,
    form: Option<Form>,
    /// The memory that decoding it has taken beyond the message's own bytes.
    decoded: f64,
}

enum Input {
    Matrix(Data<'static>),
    Table(TableData<'static>),
}

impl Parts {
    fn new(mut request: pb::FitRequest) -> Result<Self> {
        let mut rows = request.take_rows();
        let names = std::mem::take(&mut request.feature_names);
        if let Some(twice) = names.iter().duplicates().next() {
            let problem =
                format!("has {} twice, so a table could not be matched with it", quoted(twice));
            return Err(Error::new(Reason::InvalidParameter, "feature_names", problem));
        }
        let name_bytes = string_bytes(&names);
        Ok(Self {
            decoded: decoded_bytes(rows.tensors().map(|(_, tensor)| &*tensor))
                + rows.table.as_ref().map_or(0.0, pb::Table::decoded_bytes)
                + name_bytes
                + request.estimator.as_ref().map_or(0.0, Chosen::decoded_bytes)
                + (PARSED_BYTES * request.formula.len()) as f64,
            form: rows.target.as_ref().map(Form::of_tensor).or_else(|| rows.table.as_ref()?.form()),
            options: options(&request)?,
            features: optional("features", rows.features)?,
            target: optional("target", rows.target)?,
            weight: optional("weight", rows.weight)?,
            precision: optional("precision", rows.precision)?,
            cluster: optional("cluster", rows.cluster)?,
            offset: optional("offset", rows.offset)?,
            trials: optional("trials", rows.trials)?,
            formula: (!request.formula.is_empty())
                .then(|| Formula::parse(&request.formula).map(Arc::new))
                .transpose()?,
            table: rows.table.map(pb::Table::into_domain).transpose()?,
            feature_names: (!names.is_empty()).then(|| (names.into(), name_bytes)),
            estimator: request
                .estimator
                .map(|message| Chosen::new(message).map(Arc::new))
                .transpose()?,
            no_intercept: request.no_intercept,
            skip_missing: request.skip_missing,
        })
    }

    /// These parts, with those of `common` wherever they are lacking.
    fn or(self, common: &Self) -> Self {
        fn or<T: Clone>(own: Option<T>, common: &Option<T>) -> Option<T> {
            own.or_else(|| common.clone())
        }
        let (own, theirs) = (self.options, common.options);
        Self {
            features: or(self.features, &common.features),
            target: or(self.target, &common.target),
            weight: or(self.weight, &common.weight),
            precision: or(self.precision, &common.precision),
            cluster: or(self.cluster, &common.cluster),
            offset: or(self.offset, &common.offset),
            trials: or(self.trials, &common.trials),
            table: merged(self.table, &common.table),
            formula: or(self.formula, &common.formula),
            feature_names: or(self.feature_names, &common.feature_names),
            estimator: or(self.estimator, &common.estimator),
            options: Options {
                diagnostics: own.diagnostics || theirs.diagnostics,
                seed: if own.seed == 0 { theirs.seed } else { own.seed },
                max_iterations: own.max_iterations.or(theirs.max_iterations),
                inference: if own.inference == Inference::Default {
                    theirs.inference
                } else {
                    own.inference
                },
                outlier_threshold: own.outlier_threshold.or(theirs.outlier_threshold),
                min_scale: own.min_scale.or(theirs.min_scale),
                level: own.level.or(theirs.level),
            },
            no_intercept: self.no_intercept || common.no_intercept,
            skip_missing: self.skip_missing || common.skip_missing,
            form: self.form.or(common.form),
            decoded: self.decoded,
        }
    }

    fn into_input(self) -> Result<Input> {
        let Self {
            features, target, weight, precision, cluster, offset, trials, skip_missing, ..
        } = self;
        let (intercept, feature_names) =
            (!self.no_intercept, self.feature_names.map(|(names, _)| names));
        let (table, formula) = match (self.table, self.formula) {
            (Some(table), Some(formula)) => (table, formula),
            (Some(_), None) => {
                return Err(Error::new(
                    Reason::MissingField,
                    "formula",
                    "is required with a table",
                ));
            }
            (None, Some(_)) => {
                return Err(Error::new(
                    Reason::MissingField,
                    "table",
                    "is required with a formula",
                ));
            }
            (None, None) => {
                let target = target.ok_or_else(|| Error::missing("target"))?;
                return Ok(Input::Matrix(Data {
                    features,
                    target,
                    weight,
                    precision,
                    cluster,
                    offset,
                    trials,
                    feature_names,
                    intercept,
                    skip_missing,
                }));
            }
        };
        let given = [
            ("features", features.is_some()),
            ("target", target.is_some()),
            ("feature_names", feature_names.is_some()),
        ];
        if let Some((field, _)) = given.into_iter().find(|(_, is_set)| *is_set) {
            return Err(Error::new(
                Reason::InvalidParameter,
                field,
                "is set together with a formula, which stands in its place",
            ));
        }
        Ok(Input::Table(TableData {
            table,
            formula,
            weight,
            precision,
            cluster,
            offset,
            trials,
            intercept,
            skip_missing,
        }))
    }

    /// The job, and about how many bytes it holds once it is done: its request's and its reply's.
    fn into_job(mut self) -> Result<(Job<pb::FitResponse>, f64)> {
        let (chosen, options) = (self.estimator.take(), self.options);
        let estimator = Chosen::estimator(chosen.as_deref(), self.formula.as_ref())?;
        if matches!(estimator, Estimator::Curve(_)) && self.table.is_none() && self.target.is_some()
        {
            self.formula = None;
        }
        let (form, decoded) = (self.form.unwrap_or(Form::Listed), self.decoded);
        let named = self.formula.is_some()
            || self.feature_names.is_some()
            || options.level.is_some()
            || matches!(estimator, Estimator::Curve(_));
        let names = self.feature_names.as_ref().map_or(0.0, |(_, bytes)| 2.0 * bytes);
        let input = self.into_input()?;
        let (rows, width, cost) = match &input {
            Input::Matrix(data) => (data.target.len(), data.feature_count(), estimator.cost(data)?),
            Input::Table(data) => {
                let (rows, width) = (data.table.rows(), data.least_width());
                (rows, width, estimator.least_cost_of_formula(rows, width)?)
            }
        };
        let (width, (fits, planes)) = (estimator.reported_width(width), estimator.reported_fits());
        let path = 16.0 * planes as f64 * (width + 4) as f64;
        let foreseen =
            fits as f64 * (reply_bytes(rows, width, options.diagnostics, named) + names) + path;
        // Of several fits, the replies of all but one are held beside the working memory.
        let summary = reply_bytes(0, width, false, named)
            + names
            + foreseen * (1.0 - 1.0 / fits as f64)
            + path;
        let job = Job::new(cost.plus_bytes(decoded + summary), move |context| {
            let fit = match &input {
                Input::Matrix(data) => fit(data, &estimator, &options, context)?,
                Input::Table(data) => fit_table(data, &estimator, &options, context)?,
            };
            let message = chosen.as_ref().map(|chosen| &chosen.message);
            let loss = fit.width_scale.and_then(|scale| chosen.as_ref()?.loss_at(scale));
            let work = [Work::Iterations(fit.iterations)];
            let mut reply = pb::FitResponse { loss, ..encode(fit, form) };
            if named {
                method::label(&mut reply, message, options.level.unwrap_or(DEFAULT_LEVEL));
            }
            // A formula's width was not known, and a batch keeps each reply until its last is done.
            let unforeseen = match input {
                Input::Table(_) => 2.0 * reply.encoded_len() as f64 - foreseen,
                Input::Matrix(_) => 0.0,
            };
            let claim =
                (unforeseen > 0.0).then(|| context.claim(unforeseen as usize / size_of::<f64>()));
            Ok(Answer::new(reply, work).holding(claim.transpose()?.flatten()))
        });
        Ok((job, decoded + foreseen))
    }
}

fn options(request: &pb::FitRequest) -> Result<Options> {
    Ok(Options {
        diagnostics: request.diagnostics,
        seed: request.seed,
        max_iterations: request.max_iterations,
        inference: match known("inference", "Inference", request.inference)? {
            pb::Inference::Unspecified => Inference::Default,
            pb::Inference::Autocorrelated => Inference::Autocorrelated,
            pb::Inference::Asymptotic => Inference::Asymptotic,
        },
        outlier_threshold: request.outlier_threshold,
        min_scale: request.min_scale,
        level: request.level,
    })
}
