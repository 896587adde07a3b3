//! `Fit` and `FitBatch`: from a request to its rows, its estimator and its options.

use std::sync::Arc;

use itertools::Itertools;

use super::batch::{self, Charge};
use super::call::{Call, Job};
use super::enums::known;
use super::estimator::Chosen;
use super::fitting::{Fitting, Input};
use super::inspect::PARSED_BYTES;
use super::sparse::sparse_features;
use super::table::{merged, string_bytes};
use super::tensor::{Form, decoded_bytes, optional};
use super::{pb, rpc};
use crate::error::{Error, Reason, Result, quoted, refuse_if};
use crate::fit::{
    Data, Features, Formula, Inference, Options, PerRow, Table, TableData, TableSize, WeightKind,
};
use crate::numeric::{Cost, Tensor};

impl Call for pb::FitRequest {
    type Reply = pb::FitResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let (fitting, least) = FitParts::new(self)?.into_fitting()?;
        Ok(Job::new(least.cost, move |context| {
            let survey = fitting.survey(context)?;
            let claim = context.top_up(least.cost, survey.charge.cost)?;
            Ok(survey.answer(context)?.holding(claim))
        }))
    }
}

impl Call for pb::FitBatchRequest {
    type Reply = pb::FitBatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let common = FitParts::new(self.common.unwrap_or_default())
            .map_err(|error| error.within("common"))?;
        let items = (self.requests.into_iter())
            .map(|request| FitParts::new(request)?.or(&common).into_fitting())
            .collect_vec();
        let least = batch::cost(&items, |(_, least)| *least);
        // A fit's structs are larger than those of other items.
        let each = size_of::<pb::FitRequest>()
            + size_of::<(Fitting, Data<'_>)>()
            + size_of::<pb::FitResult>();
        let structs = items.len() * each;
        Ok(Job::new(least.plus_bytes(common.decoded + structs as f64), move |context| {
            // The whole batch is costed before any of it is fitted. A survey holds too much to be
            // kept for every item, so each is made again.
            let surveyed = batch::each(&items, context, |(fitting, _)| {
                Ok((fitting, fitting.survey(context)?.charge))
            })?;
            let claim = context.top_up(least, batch::cost(&surveyed, |(_, charge)| *charge))?;
            let answer = batch::answer(&surveyed, context, |(fitting, _)| {
                fitting.survey(context)?.answer(context)
            })?;
            Ok(answer.map(|results| pb::FitBatchResponse { results }).holding(claim))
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
        self.cost_of_size(TableSize::dense(rows, features))
    }

    /// The same, for sparse features with so many `entries`.
    pub fn cost_of_sparse_shape(
        &self,
        rows: usize,
        columns: usize,
        entries: usize,
    ) -> Result<Cost> {
        self.cost_of_size(TableSize { entries: Some(entries), ..TableSize::dense(rows, columns) })
    }

    fn cost_of_size(&self, size: TableSize) -> Result<Cost> {
        let formula =
            (!self.formula.is_empty()).then(|| Formula::parse(&self.formula).map(Arc::new));
        let (formula, chosen) =
            (formula.transpose()?, self.estimator.clone().map(Chosen::new).transpose()?);
        let estimator = Chosen::cheapest(chosen.as_ref(), formula.as_ref())?;
        match formula {
            Some(formula) => estimator.cost_of_formula(
                &formula,
                TableSize::dense(size.rows, formula.least_width(size.features)),
            ),
            None => estimator.cost(size),
        }
    }
}

/// A request in domain types, any of which a batch's common request may yet supply. They are all
/// cheap to clone, so the items of a batch share them.
struct FitParts {
    features: Option<Features<'static>>,
    target: Option<Tensor<'static>>,
    per_row: PerRow<'static>,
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

impl FitParts {
    fn new(mut request: pb::FitRequest) -> Result<Self> {
        let mut rows = request.take_rows();
        let names = std::mem::take(&mut request.feature_names);
        if let Some(twice) = names.iter().duplicates().next() {
            let problem =
                format!("has {} twice, so a table could not be matched with it", quoted(twice));
            return Err(Error::new(Reason::InvalidParameter, "feature_names", problem));
        }
        let name_bytes = string_bytes(&names);
        let is_twice = rows.features.is_some() && rows.sparse_features.is_some();
        refuse_if(
            is_twice,
            "sparse_features",
            "is set together with features; give one or the other",
        )?;
        Ok(Self {
            decoded: decoded_bytes(rows.tensors().map(|(_, tensor)| &*tensor))
                + rows.table.as_ref().map_or(0.0, pb::Table::decoded_bytes)
                + rows.sparse_features.as_ref().map_or(0.0, pb::SparseMatrix::decoded_bytes)
                + name_bytes
                + request.estimator.as_ref().map_or(0.0, Chosen::decoded_bytes)
                + (PARSED_BYTES * request.formula.len()) as f64,
            form: rows.target.as_ref().map(Form::of_tensor).or_else(|| rows.table.as_ref()?.form()),
            options: options(&request)?,
            features: (optional("features", rows.features.take())?.map(Features::from))
                .or(sparse_features(rows.sparse_features.take())?.map(Features::from)),
            target: optional("target", rows.target.take())?,
            per_row: rows.take_per_row()?,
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
            per_row: self.per_row.or(&common.per_row),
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
                weight_kind: own.weight_kind.or(theirs.weight_kind),
            },
            no_intercept: self.no_intercept || common.no_intercept,
            skip_missing: self.skip_missing || common.skip_missing,
            form: self.form.or(common.form),
            decoded: self.decoded,
        }
    }

    fn into_input(self) -> Result<Input> {
        let Self { features, target, per_row, skip_missing, .. } = self;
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
                return Ok(Input::Matrix(Box::new(Data {
                    features,
                    target,
                    per_row,
                    feature_names,
                    intercept,
                    skip_missing,
                })));
            }
        };
        let given = [
            (features.as_ref().map_or("", Features::field), features.is_some()),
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
        Ok(Input::Table(TableData { table, formula, per_row, intercept, skip_missing }.into()))
    }

    /// With the least that it will take, which is known without a look at its rows.
    fn into_fitting(mut self) -> Result<(Fitting, Charge)> {
        let (chosen, formula) = (self.estimator.take(), self.formula.clone());
        let cheapest = Chosen::cheapest(chosen.as_deref(), formula.as_ref())?;
        if chosen.as_deref().is_some_and(Chosen::is_curve)
            && self.table.is_none()
            && self.target.is_some()
        {
            self.formula = None;
        }
        let fitting = Fitting {
            chosen,
            formula,
            options: self.options,
            form: self.form.unwrap_or(Form::Listed),
            decoded: self.decoded,
            name_bytes: self.feature_names.as_ref().map_or(0, |(_, bytes)| *bytes as usize),
            input: self.into_input()?,
        };
        let least = fitting.charge(&cheapest, fitting.least_extent())?;
        Ok((fitting, least))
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
        weight_kind: match known("weight_kind", "WeightKind", request.weight_kind)? {
            pb::WeightKind::Unspecified => None,
            pb::WeightKind::Counts => Some(WeightKind::Counts),
            pb::WeightKind::Sampling => Some(WeightKind::Sampling),
        },
    })
}
