//! `lossd eval`.

use std::io::Write;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde_json::json;

use super::backend::Backend;
use super::remote::Remote;
use super::spec;
use super::table::{Reading, Source};
use super::text::{aligned, printable, rounded};
use crate::api::pb;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The loss and its parameters, such as huber:delta=1.5; see `lossd losses`
    #[arg(long, value_parser = spec::loss)]
    loss: pb::Loss,

    /// The column of predictions; for a loss over rows, several with commas between
    #[arg(long, required = true, value_name = "COLUMN")]
    prediction: Vec<String>,

    /// The column of targets, or several
    #[arg(long, required = true, value_name = "COLUMN")]
    target: Vec<String>,

    /// The column of row weights
    #[arg(long, alias = "weights", value_name = "COLUMN")]
    weight: Option<String>,

    /// Also give the loss for each label in this column
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,

    /// Give the weighted sum instead of the weighted mean
    #[arg(long)]
    sum: bool,

    /// Print JSON, with every digit
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    source: Source,

    #[command(flatten)]
    remote: Remote,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let table = arguments.source.open(Some(&arguments.target[0]))?;
    let (target, prediction) =
        (table.columns(&arguments.target)?, table.columns(&arguments.prediction)?);
    let (weight, group) = (table.optional(&arguments.weight)?, table.optional(&arguments.group)?);
    let chosen =
        prediction.iter().chain(&target).chain(&weight).map(|&column| (column, Reading::Numbers));
    let frame = table.read(&chosen.collect_vec(), group, &[])?;

    let rows = frame.groups.iter().flat_map(|group| group.rows.iter().copied()).collect_vec();
    let ids =
        frame.groups.iter().zip(0..).flat_map(|(group, id)| group.rows.iter().map(move |_| id));
    let request = pb::EvaluateRequest {
        loss: Some(arguments.loss.clone()),
        prediction: frame.tensor(&prediction, &rows),
        target: frame.tensor(&target, &rows),
        weight: frame.tensor(weight.as_slice(), &rows),
        group: group.map(|_| pb::Tensor::raw::<i32>(&[rows.len()], ids.collect())),
        reduction: if arguments.sum { pb::Reduction::Sum } else { pb::Reduction::Mean }.into(),
        ..Default::default()
    };
    let tensors =
        [("prediction", &*prediction), ("target", &target), ("weight", weight.as_slice())];
    let reply = Backend::new(&arguments.remote, 1)?
        .evaluate(&request)
        .map_err(|refusal| anyhow!(frame.explain(&refusal, &tensors, &rows)))?;

    let groups = frame.groups.iter().zip(&reply.groups);
    if arguments.json {
        let groups = groups.map(|(group, part)| {
            json!({
                "group": group.label,
                "loss": part.loss,
                "rows": group.rows.len(),
                "total_weight": part.total_weight,
            })
        });
        let whole = json!({
            "loss": reply.loss,
            "rows": rows.len(),
            "total_weight": reply.total_weight,
            "skipped_lines": frame.skipped_lines,
            "groups": groups.collect_vec(),
        });
        return Ok(super::json::print(&whole, out)?);
    }
    let line = |label: &str, rows: usize, weight: f64, loss: f64| {
        vec![printable(label), rows.to_string(), rounded(weight, 10), rounded(loss, 10)]
    };
    let head = [
        frame.group_name.as_deref().unwrap_or_default(),
        "rows",
        "weight",
        if arguments.sum { "total loss" } else { "mean loss" },
    ];
    let mut lines = vec![head.map(printable).to_vec()];
    lines.extend(groups.map(|(group, part)| {
        line(
            group.label.as_deref().unwrap_or_default(),
            group.rows.len(),
            part.total_weight,
            part.loss,
        )
    }));
    lines.push(line("(all)", rows.len(), reply.total_weight, reply.loss));
    Ok(aligned(&lines, 1, out)?)
}
