//! `lossd fit`.

mod arguments;
mod design;
mod json;
mod path_picture;
mod picture;
mod results;
mod sheets;
mod summary;

use std::io::Write;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::backend::Backend;
use super::models;
use super::sheet::save;
use super::table::Reading;
use crate::api::pb::{self, fit_request::Estimator};
use crate::error::printable_json;
use crate::fit::Formula;
pub(super) use arguments::Arguments;
use design::FileFormula;
use results::Results;

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let formula = arguments.formula.as_deref().map(Formula::parse).transpose()?;
    let options = arguments.options(formula.as_ref())?;
    let first_name = formula.as_ref().and_then(|formula| Some(formula.names().first()?.0));
    let table = arguments.source.open(first_name.or(arguments.target.as_deref()))?;
    let column = |name| table.optional(name);
    let (weight, precision, offset) =
        (column(&arguments.weight)?, column(&arguments.precision)?, column(&arguments.offset)?);
    let (group, cluster) = (column(&arguments.group)?, column(&arguments.cluster)?);
    let (trials, fold) = (column(&arguments.trials)?, column(&arguments.fold)?);
    let taken = [weight, precision, offset, group, cluster, trials, fold]
        .into_iter()
        .flatten()
        .collect_vec();
    let mut design = match (&options.estimator, arguments.formula.as_deref().zip(formula.as_ref()))
    {
        (Some(Estimator::Curve(curve)), Some((typed, parsed))) => {
            FileFormula::of_curve(&table, typed, parsed, &curve.start)?
        }
        (_, Some((typed, parsed))) => FileFormula::of_formula(&table, typed, parsed, &taken)?,
        (_, None) => FileFormula::of_columns(
            &table,
            arguments.target.as_deref().unwrap_or_default(),
            &arguments.features,
            &taken,
        )?,
    };
    offset.into_iter().for_each(|column| design.add_offset(&table, column));

    let numeric = [weight, precision, trials, fold]
        .into_iter()
        .flatten()
        .map(|column| (column, Reading::Numbers));
    let chosen = numeric.chain(design.used.iter().map(|&(_, column, reading)| (column, reading)));
    let frame = table.read(&chosen.collect_vec(), group, cluster)?;

    let tensors = [
        ("weight", weight.as_slice()),
        ("precision", precision.as_slice()),
        ("trials", trials.as_slice()),
        ("penalized.cross_validation.fold", fold.as_slice()),
    ];
    let backend = Backend::new(&arguments.remote, frame.groups.len())?;
    let outcomes = frame.groups.iter().map(|group| {
        let [weight, precision, trials, fold] =
            tensors.map(|(_, columns)| frame.tensor(columns, &group.rows));
        let mut request = pb::FitRequest {
            table: Some(design.table(&frame, &group.rows)),
            formula: design.formula.clone(),
            weight,
            precision,
            trials,
            cluster: frame.cluster_ids(&group.rows),
            ..options.clone()
        };
        if let Some(Estimator::Penalized(pb::PenalizedEstimator {
            cross_validation: Some(own),
            ..
        })) = &mut request.estimator
        {
            own.fold = fold;
        }
        let outcome = backend.fit(&request, group.rows.len());
        (group, outcome.map_err(|refusal| frame.explain(&refusal, &tensors, &group.rows)))
    });
    let outcomes = outcomes.collect_vec();
    drop(backend);
    let failures =
        outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err()).cloned().collect_vec();
    ensure!(failures.len() < outcomes.len(), "{}", failures[0]);

    let results = Results {
        table: &table,
        frame: &frame,
        design: &design,
        level: arguments.level,
        has_trials: trials.is_some(),
        outcomes,
    };
    write(arguments, &results, out)?;
    ensure!(
        failures.is_empty(),
        "{} of the {} groups could not be fitted",
        failures.len(),
        results.outcomes.len()
    );
    Ok(())
}

fn write(arguments: &Arguments, results: &Results, out: &mut dyn Write) -> Result<()> {
    if let Some(path) = &arguments.save {
        let fitted = results
            .fits()
            .filter_map(|(group, reply)| Some((group.label.as_deref(), reply.model.as_ref()?)));
        let json = models::to_json(results.frame.group_name.as_deref(), fitted)?;
        save(path, printable_json(&format!("{json:#}\n")).as_bytes())?;
    }
    if let Some(path) = &arguments.rows {
        save(path, &sheets::rows(results)?)?;
    }
    if let Some(path) = &arguments.plot {
        save(path, picture::svg(results).as_bytes())?;
    }
    if arguments.json {
        super::json::print(&json::responses(results)?, out)?;
    } else if arguments.summary_json {
        super::json::print(&json::summary(results), out)?;
    } else if arguments.summary_csv {
        out.write_all(&sheets::groups(results)?)?;
    } else {
        summary::text(results, out)?;
    }
    Ok(())
}
