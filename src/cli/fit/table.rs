//! Fitting a table.

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::arguments::{Arguments, FitDefaults};
use super::design::{FileFormula, has_groups};
use super::results::{FactorComparison, FitOrigin, Results};
use super::task::{FitTask, has_penalty};
use crate::api::pb::{self, fit_request::Estimator, loss::Kind};
use crate::api::{Call, rpc::Status};
use crate::cli::backend::Backend;
use crate::cli::models;
use crate::cli::table::{FileTable, Reading};
use crate::fit::Formula;
use crate::numeric::Context;

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let formula = arguments.formula.as_deref().map(Formula::parse).transpose()?;
    let options = options(arguments, formula.as_ref())?;
    let first_name = formula.as_ref().and_then(|formula| Some(formula.names().first()?.0));
    let table = arguments.source.open(first_name.or(arguments.target.as_deref()))?;
    let column = |name| table.optional(name);
    let (weight, precision, offset) =
        (column(&arguments.weight)?, column(&arguments.precision)?, column(&arguments.offset)?);
    let (group, clusters) = (column(&arguments.group)?, table.columns(&arguments.cluster)?);
    ensure!(
        clusters.len() <= 2 && clusters.iter().all_unique(),
        "--cluster takes one column, or two different ones"
    );
    let (trials, fold) = (column(&arguments.trials)?, column(&arguments.fold)?);
    let taken = [weight, precision, offset, group, trials, fold]
        .into_iter()
        .flatten()
        .chain(clusters.iter().copied())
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
    if FitTask::of(&options) == FitTask::Classes {
        design.take_response_as_factor();
    }
    offset.into_iter().for_each(|column| design.add_offset(&table, column));

    let numeric = [weight, precision, trials, fold]
        .into_iter()
        .flatten()
        .map(|column| (column, Reading::Numbers));
    let chosen = numeric.chain(design.used.iter().map(|&(_, column, reading)| (column, reading)));
    let frame = table.read(&chosen.collect_vec(), group, &clusters)?;

    let tensors = [
        ("weight", weight.as_slice()),
        ("precision", precision.as_slice()),
        ("trials", trials.as_slice()),
        ("penalized.cross_validation.fold", fold.as_slice()),
    ];
    let backend = Backend::new(&arguments.remote, frame.groups.len())?;
    let mut comparisons = HashMap::new();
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
        let outcome = backend.fit(&request, group.rows.len()).and_then(|reply| {
            let compared = compare(arguments, &table, &request, &reply)?;
            comparisons.insert(group.label.as_deref(), compared);
            Ok(reply)
        });
        (group, outcome.map_err(|refusal| frame.explain(&refusal, &tensors, &group.rows)))
    });
    let outcomes = outcomes.collect_vec();
    drop(backend);
    let failures =
        outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err()).cloned().collect_vec();
    let has_labels =
        design.used.first().is_some_and(|used| frame.column(used.1).numbers().is_none());
    let may_be_classes = has_labels && FitTask::of(&options) == FitTask::Regression;
    let advice = if may_be_classes { ". To fit classes, use --loss cross_entropy" } else { "" };
    ensure!(failures.len() < outcomes.len(), "{}{advice}", failures[0]);

    let results = Results {
        origin: FitOrigin::Table { table: &table, design: &design },
        frame: &frame,
        request: &options,
        level: arguments.level,
        has_trials: trials.is_some(),
        outcomes,
        comparisons,
    };
    super::write(arguments, &results, out)?;
    ensure!(
        failures.is_empty(),
        "{} of the {} groups could not be fitted",
        failures.len(),
        results.outcomes.len()
    );
    Ok(())
}

/// The differences that `--compare` asks for, over the rows that were fitted. They are worked out
/// here, as those rows may not fit in one message to a server.
fn compare(
    arguments: &Arguments,
    table: &FileTable,
    request: &pb::FitRequest,
    reply: &pb::FitResponse,
) -> Result<Vec<FactorComparison>, Status> {
    let in_file = |name| table.column(name).map_or(name, |column| &table.names()[column]);
    let each = arguments.compare.iter().map(|name| in_file(name)).unique().map(|factor| {
        let request = pb::PredictRequest {
            model: reply.model.clone(),
            table: request.table.clone(),
            compare: factor.to_owned(),
            level: Some(arguments.level),
            ..Default::default()
        };
        let pairs = request.answer(&Context::default())?.comparisons;
        Ok(FactorComparison { factor: request.compare, pairs })
    });
    each.collect()
}

/// The request without its rows.
fn options(arguments: &Arguments, formula: Option<&Formula>) -> Result<pb::FitRequest> {
    ensure!(
        arguments.effects.is_none() || formula.is_some_and(has_groups),
        "--effects needs a formula with an absorbed factor or a random term, such as \"y ~ x | firm\" or \"y ~ x + (1 | site)\""
    );
    ensure!(!arguments.compare.iter().any(String::is_empty), "--compare needs a factor's name");
    let is_survival = formula.is_some_and(models::is_survival);
    let is_open = matches!(arguments.estimator, None | Some(Estimator::Penalized(_)));
    let loss = (is_survival && is_open).then(|| Kind::Cox(Default::default()));
    let options = arguments.options(formula, FitDefaults { loss, l2: None })?;
    let task = FitTask::of(&options);
    ensure!(
        is_survival || task != FitTask::Survival,
        "cox needs a time and an event, as in --formula \"Surv(time, status) ~ age + sex\""
    );
    let is_machine = matches!(
        arguments.loss.as_ref().and_then(|loss| loss.kind.as_ref()),
        Some(Kind::CrammerSinger(_) | Kind::WestonWatkins(_))
    );
    ensure!(
        !is_machine || has_penalty(&options),
        "this loss needs a penalty; add --cross-validate=l1_ratio=0, or one such as --estimator penalized:l2=0.01,standardize=true"
    );
    arguments.with_diagnostics(options, task == FitTask::Classes)
}
