//! The file that `lossd fit --save` writes: a `Model` in proto3 JSON, or one for each group.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::{Value, json};

use super::json::{from_message, to_message};
use crate::api::pb::{self, variable};
use crate::text_file::read_text;

pub(super) enum Models {
    One(Box<pb::Model>),
    /// By their labels in the column of this name.
    ByGroup {
        column: String,
        models: HashMap<String, pb::Model>,
    },
}

/// The levels of the column `name`, if `model` uses it as a factor.
pub(super) fn levels_of<'a>(model: &'a pb::Model, name: &str) -> Option<&'a [String]> {
    model.formula.as_ref()?.variables.iter().find_map(|variable| {
        match (&variable.argument, &variable.basis) {
            (Some(variable::Argument::Column(own)), Some(variable::Basis::Factor(factor)))
                if own == name =>
            {
                Some(&factor.levels[..])
            }
            _ => None,
        }
    })
}

/// The file's contents for `models`, each with its label in the `group` column if there is one.
pub(super) fn to_json<'a>(
    group: Option<&str>,
    models: impl Iterator<Item = (Option<&'a str>, &'a pb::Model)>,
) -> Result<Value> {
    let each = models
        .map(|(label, model)| anyhow::Ok(json!({"group": label, "model": from_message(model)?})));
    let mut each: Vec<Value> = each.try_collect()?;
    Ok(match group {
        Some(column) => json!({"group_column": column, "models": each}),
        None => each.pop().context("there is no model")?["model"].take(),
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
            let model = json.get_mut("model").map(Value::take).unwrap_or(json);
            return Ok(Self::One(Box::new(to_message(model)?)));
        };
        let entries = json["models"].as_array().context("it has no list of models")?;
        let models = entries.iter().map(|entry| {
            let label = entry["group"].as_str().context("a model has no group")?;
            anyhow::Ok((label.to_owned(), to_message(entry["model"].clone())?))
        });
        Ok(Self::ByGroup { column, models: models.try_collect()? })
    }

    pub fn all(&self) -> Vec<&pb::Model> {
        match self {
            Self::One(model) => vec![model],
            Self::ByGroup { models, .. } => {
                models.iter().sorted_by_key(|(label, _)| *label).map(|(_, model)| model).collect()
            }
        }
    }

    /// The model of the group with this `label`.
    pub fn of(&self, label: Option<&str>) -> Option<&pb::Model> {
        match self {
            Self::One(model) => Some(model),
            Self::ByGroup { models, .. } => models.get(label?),
        }
    }
}
