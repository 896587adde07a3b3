//! The file that `lossd fit --save` writes: a `Model` in proto3 JSON, or one for each group.
//! A model of a LIBSVM file is under the key `model`, beside its `libsvm` coding.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use super::column_roles::ColumnRoles;
use super::json::{from_message, to_message};
use super::libsvm::LibsvmCoding;
use crate::api::pb::{self, variable};
use crate::expression::{Function, Syntax};
use crate::fit::Formula;
use crate::text_file::read_text;

pub(super) enum Models {
    One(Box<pb::Model>, Option<LibsvmCoding>),
    /// By their labels in the column of this name.
    ByGroup {
        column: String,
        models: HashMap<String, pb::Model>,
    },
}

/// The linear score of a model, or of one of its classes.
pub(super) struct ScorePlane<'a> {
    /// Empty if the model has no classes.
    pub label: String,
    pub intercept: f64,
    pub coefficients: &'a [f64],
}

impl ScorePlane<'_> {
    pub fn nonzero(&self) -> usize {
        self.coefficients.iter().filter(|&&b| b != 0.0).count()
    }
}

/// Those of the classes of `model`, or else its own. A class with no label is known by its index.
pub(super) fn planes(model: &pb::Model) -> Vec<ScorePlane<'_>> {
    if model.classes.is_empty() {
        let pb::Model { intercept, coefficients, .. } = model;
        return vec![ScorePlane { label: String::new(), intercept: *intercept, coefficients }];
    }
    let classes = model.classes.iter().enumerate().map(|(index, class)| ScorePlane {
        label: if class.label.is_empty() { index.to_string() } else { class.label.clone() },
        intercept: class.intercept,
        coefficients: &class.coefficients,
    });
    classes.collect()
}

/// How many features `model` takes.
pub(super) fn feature_count(model: &pb::Model) -> usize {
    match (model.classes.first(), model.quantiles.first()) {
        _ if !model.feature_names.is_empty() => model.feature_names.len(),
        (Some(class), _) => class.coefficients.len(),
        (_, Some(quantile)) => quantile.coefficients.len(),
        _ => model.coefficients.len().max(model.knots.is_some().into()),
    }
}

/// Whether the left side of `formula` is `Surv(time, event)`.
pub(super) fn is_survival(formula: &Formula) -> bool {
    matches!(formula.response().kind, Syntax::Call(Function::Surv, _))
}

/// Whether `variable` is an `s(x)`.
pub(super) fn is_smooth(variable: &pb::Variable) -> bool {
    matches!(&variable.basis, Some(variable::Basis::Splines(own)) if !own.means.is_empty())
}

/// The absorbed factors of `model`.
pub(super) fn absorbed(model: &pb::Model) -> impl Iterator<Item = &pb::GroupEffects> {
    model.groups.iter().filter(|group| group.deviation.is_none())
}

/// `model` with all its levels' effects at 0, and so with no use for their columns.
pub(super) fn without_groups(model: &pb::Model) -> pb::Model {
    let mut bare = pb::Model { groups: Vec::new(), ..model.clone() };
    bare.posterior.iter_mut().for_each(|posterior| posterior.effects.clear());
    let roles = ColumnRoles::new(&[&bare]);
    let columns = model.formula.iter().flat_map(|formula| &formula.columns);
    let columns = columns.filter(|name| roles.is_used(name)).cloned().collect();
    if let Some(formula) = &mut bare.formula {
        formula.columns = columns;
    }
    bare
}

/// What the score of `model` is of its response, unless it is the response itself.
pub(super) fn score_scale(model: &pb::Model) -> Option<&'static str> {
    match model.link() {
        pb::Link::Unspecified | pb::Link::Softmax => None,
        pb::Link::Log => Some("logarithm"),
        pb::Link::Logit => Some("log odds"),
        pb::Link::HalfLogit => Some("half log odds"),
        pb::Link::Probit => Some("probit"),
    }
}

/// The file's contents for `models`, each with its label in the `group` column if there is one.
pub(super) fn to_json<'a>(
    group: Option<&str>,
    coding: Option<LibsvmCoding>,
    models: impl Iterator<Item = (Option<&'a str>, &'a pb::Model)>,
) -> Result<Value> {
    let each = models.map(|(label, model)| {
        anyhow::Ok(Value::from_iter([("group", json!(label)), ("model", from_message(model)?)]))
    });
    let mut each: Vec<Value> = each.try_collect()?;
    if let Some(column) = group {
        return Ok(json!({"group_column": column, "models": each}));
    }
    let model = each.pop().context("there is no model")?["model"].take();
    Ok(match coding {
        Some(coding) => Value::from_iter([("libsvm", json!(coding)), ("model", model)]),
        None => model,
    })
}

impl Models {
    /// Also takes what `lossd fit --json` prints for one fit.
    pub fn load(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let parsed = serde_json::from_str(&text).map_err(Into::into).and_then(Self::from_json);
        parsed.with_context(|| {
            format!("{} is not a model as lossd fit --save writes it", path.display())
        })
    }

    fn from_json(mut json: Value) -> Result<Self> {
        let Some(column) = json.get("group_column").and_then(Value::as_str).map(str::to_owned)
        else {
            let coding = json.get_mut("libsvm").map(Value::take);
            let coding: Option<LibsvmCoding> = coding.map(serde_json::from_value).transpose()?;
            ensure!(coding.is_none_or(|own| own.first_index <= 1), "first_index must be 0 or 1");
            let model = json.get_mut("model").map(Value::take).unwrap_or(json);
            return Ok(Self::One(Box::new(to_message(model)?), coding));
        };
        let entries = json["models"].as_array().context("it has no list of models")?;
        let models = entries.iter().map(|entry| {
            let label = entry["group"].as_str().context("a model has no group")?;
            anyhow::Ok((label.to_owned(), to_message(entry["model"].clone())?))
        });
        Ok(Self::ByGroup { column, models: models.try_collect()? })
    }

    /// That of the LIBSVM file which the model was fitted to.
    pub fn coding(&self) -> Option<LibsvmCoding> {
        match self {
            Self::One(_, coding) => *coding,
            Self::ByGroup { .. } => None,
        }
    }

    pub fn all(&self) -> Vec<&pb::Model> {
        match self {
            Self::One(model, _) => vec![model],
            Self::ByGroup { models, .. } => {
                models.iter().sorted_by_key(|(label, _)| *label).map(|(_, model)| model).collect()
            }
        }
    }

    /// The model of the group with this `label`.
    pub fn of(&self, label: Option<&str>) -> Option<&pb::Model> {
        match self {
            Self::One(model, _) => Some(model),
            Self::ByGroup { models, .. } => models.get(label?),
        }
    }
}
