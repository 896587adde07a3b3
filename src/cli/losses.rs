//! `lossd losses`.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use super::{names, text};
use crate::api::{catalogue, pb};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The loss to describe in full
    name: Option<String>,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let losses = catalogue();
    let Some(name) = &arguments.name else {
        let rows = losses.iter().map(|loss| {
            vec![
                loss.name.clone(),
                loss.family.clone(),
                loss.parameters.iter().map(setting).join(" "),
            ]
        });
        return Ok(text::aligned(&rows.collect_vec(), 3, out)?);
    };
    let loss =
        &losses[names::find("loss", name, &losses.iter().map(|loss| &loss.name).collect_vec())?];
    writeln!(out, "{}: {}\n", loss.name, loss.summary)?;
    let facts = [
        ("formula", &loss.formula),
        ("prediction", &loss.prediction),
        ("target", &loss.target),
        ("source", &loss.source),
        ("departure", &loss.departure),
    ];
    let facts = facts
        .into_iter()
        .filter(|(_, fact)| !fact.is_empty())
        .map(|(label, fact)| vec![label.to_owned(), fact.clone()]);
    let parameters =
        loss.parameters.iter().map(|parameter| vec![setting(parameter), parameter.summary.clone()]);
    Ok(text::aligned(&parameters.chain(facts).collect_vec(), 2, out)?)
}

fn setting(parameter: &pb::ParameterDescription) -> String {
    format!("{}={}", parameter.name, parameter.default_value).trim_end_matches('=').to_owned()
}
