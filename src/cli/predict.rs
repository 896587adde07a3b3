//! `lossd predict`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::{Itertools, izip};

use super::backend::{Backend, numbers};
use super::models::{Models, levels_of};
use super::remote::Remote;
use super::sheet;
use super::table::{CsvTable, Frame, Reading, Source};
use super::text::{printable, quoted};
use crate::api::pb;

/// Rows are sent in runs of about this many cells, which any limit on messages allows.
const RUN_CELLS: usize = 1 << 16;
const ENDS: [&str; 4] =
    ["confidence_lower", "confidence_upper", "prediction_lower", "prediction_upper"];

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// A model, or one for each group, from `lossd fit --save`
    #[arg(value_name = "MODEL.json")]
    model: PathBuf,

    #[command(flatten)]
    source: Source,

    /// The coverage of the intervals
    #[arg(long, default_value_t = 0.95, value_parser = super::spec::level)]
    level: f64,

    /// The columns of the model's features in order, for a model that has no names
    #[arg(long, value_name = "COLUMNS")]
    features: Vec<String>,

    /// The column of the new observations' inverse variances, for the prediction interval
    #[arg(long, value_name = "COLUMN")]
    precision: Option<String>,

    /// The column to add to the scores, for a model that was fitted with an offset outside its formula
    #[arg(long, value_name = "COLUMN")]
    offset: Option<String>,

    /// Go backwards: for the responses in this column, find the x at which a named curve has them
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["features", "offset"])]
    inverse: Option<String>,

    /// The column of labels that choose among the groups' models [default: the one of the fit]
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,

    #[command(flatten)]
    remote: Remote,
}

/// The columns of the file that go into the requests.
struct ChosenColumns<'a> {
    /// By the models' own names for them.
    named: Vec<(&'a str, usize)>,
    features: Vec<usize>,
    precision: Option<usize>,
    offset: Option<usize>,
    inverse: Option<usize>,
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let models = Models::load(&arguments.model)?;
    let all = models.all();
    let forwards = all.iter().filter(|_| arguments.inverse.is_none());
    let names =
        forwards.flat_map(|model| column_names(model)).map(String::as_str).unique().collect_vec();
    let unnamed = all.iter().any(|model| {
        model.feature_names.is_empty()
            && (model.knots.is_some()
                || !model.coefficients.is_empty()
                || model.quantiles.iter().any(|plane| !plane.coefficients.is_empty()))
    });
    ensure!(
        !unnamed || !arguments.features.is_empty(),
        "the model has no names for its features; give their columns in order with --features"
    );
    ensure!(
        unnamed || arguments.features.is_empty(),
        "--features is for a model with no names, and this one matches its columns by name"
    );
    let group = match (&models, &arguments.group) {
        (Models::ByGroup { column, .. }, given) => Some(given.as_ref().unwrap_or(column).clone()),
        (Models::One(_), None) => None,
        (Models::One(_), Some(_)) => {
            return Err(anyhow!(
                "--group is for the models of a fit with --group, and there is only one"
            ));
        }
    };
    let landmark = names.first().copied().or(arguments
        .features
        .first()
        .or(arguments.inverse.as_ref())
        .or(group.as_ref())
        .map(String::as_str));
    let table = arguments.source.open(landmark)?;
    let inputs = ChosenColumns {
        named: names
            .into_iter()
            .map(|name| anyhow::Ok((name, table.column(name)?)))
            .try_collect()?,
        features: table.columns(&arguments.features)?,
        precision: table.optional(&arguments.precision)?,
        offset: table.optional(&arguments.offset)?,
        inverse: table.optional(&arguments.inverse)?,
    };
    let named =
        inputs.named.iter().map(|&(name, column)| (column, reading(&all, name, &table, column)));
    let numeric = inputs
        .features
        .iter()
        .chain(&inputs.precision)
        .chain(&inputs.offset)
        .chain(&inputs.inverse)
        .map(|&column| (column, Reading::Numbers));
    let frame = table.read(&named.chain(numeric).collect_vec(), table.optional(&group)?, None)?;

    let results = predict(arguments, &models, &inputs, &frame, table.lines().len())?;
    if let Some(formula) = all.first().and_then(|model| model.formula.as_ref()) {
        note_scale(formula);
    }
    let headings = all.iter().map(|model| headings(model, arguments.inverse.is_some()));
    write(&table, &results, &headings.max_by_key(Vec::len).unwrap_or_default(), out)
}

/// The names of the columns that `model` gives.
fn headings(model: &pb::Model, inverse: bool) -> Vec<String> {
    if !model.quantiles.is_empty() {
        let has_errors = model.quantiles.iter().all(|plane| plane.uncertainty.is_some());
        let suffixes = &["", "_lower", "_upper"][..if has_errors { 3 } else { 1 }];
        let each = suffixes.iter().cartesian_product(&model.quantiles);
        return each.map(|(suffix, plane)| format!("quantile_{}{suffix}", plane.tau)).collect();
    }
    let ends = model
        .uncertainty
        .as_ref()
        .map_or(0, |known| if known.error_degrees_of_freedom > 0.0 { 4 } else { 2 });
    [if inverse { "inverse" } else { "fitted" }]
        .iter()
        .chain(&ENDS[..ends])
        .map(|&name| name.to_owned())
        .collect()
}

fn column_names(model: &pb::Model) -> &[String] {
    model.formula.as_ref().map_or(&model.feature_names, |formula| &formula.columns)
}

/// A factor's column is read as labels if they are spelled as its levels are, and else as the fit read it.
fn reading(models: &[&pb::Model], name: &str, table: &CsvTable, column: usize) -> Reading {
    let levels = models.iter().filter_map(|model| levels_of(model, name));
    let levels: std::collections::HashSet<&str> = levels.flatten().map(String::as_str).collect();
    if levels.is_empty() {
        Reading::Numbers
    } else if levels.iter().all(|level| level.parse::<f64>().is_ok())
        && (0..table.lines().len()).any(|row| !levels.contains(table.cell(row, column)))
    {
        Reading::Factor
    } else {
        Reading::Labels
    }
}

/// For each of the table's so many `rows`, its results. A row that was skipped has none.
fn predict(
    arguments: &Arguments,
    models: &Models,
    inputs: &ChosenColumns,
    frame: &Frame,
    rows: usize,
) -> Result<Vec<Vec<f64>>> {
    let run_length = RUN_CELLS.div_ceil(inputs.named.len() + inputs.features.len() + 1);
    let runs = frame
        .groups
        .iter()
        .flat_map(|group| group.rows.chunks(run_length).map(move |run| (group, run)))
        .collect_vec();
    let backend = Backend::new(&arguments.remote, runs.len())?;
    let tensors = [
        ("features", &*inputs.features),
        ("precision", inputs.precision.as_slice()),
        ("offset", inputs.offset.as_slice()),
        ("inverse", inputs.inverse.as_slice()),
    ];
    let mut results = vec![Vec::new(); rows];
    for (group, run) in runs {
        let model = models.of(group.label.as_deref()).with_context(|| {
            format!(
                "line {} is in the group {}, which has no model",
                frame.lines[run[0]],
                quoted(group.label.as_deref().unwrap_or_default())
            )
        })?;
        let [features, precision, offset, inverse] =
            tensors.map(|(_, columns)| frame.tensor(columns, run));
        let mut columns = inputs
            .named
            .iter()
            .map(|&(name, column)| frame.column(column).message(name, run))
            .collect_vec();
        if columns.is_empty() {
            // A model of location uses no column, and one is sent only to say how many rows there are.
            let rows = pb::Tensor::raw(&[run.len()], vec![0_u8; run.len()]);
            columns.push(pb::Column {
                name: "row".to_owned(),
                contents: Some(pb::column::Contents::Numbers(rows)),
            });
        }
        let table = (features.is_none() && inverse.is_none()).then_some(pb::Table { columns });
        let request = pb::PredictRequest {
            sparse_features: None,
            model: Some(model.clone()),
            features,
            table,
            precision,
            offset,
            inverse,
            level: Some(arguments.level),
            no_intervals: false,
        };
        let reply = backend
            .predict(&request)
            .map_err(|refusal| anyhow!(frame.explain(&refusal, &tensors, run)))?;
        let ends = [reply.confidence, reply.prediction]
            .into_iter()
            .flatten()
            .flat_map(|interval| [interval.lower, interval.upper]);
        for column in [reply.response].into_iter().chain(ends) {
            izip!(run, numbers(&column).chunks(model.quantiles.len().max(1)))
                .for_each(|(&row, values)| results[frame.table_rows[row]].extend(values));
        }
    }
    Ok(results)
}

/// Says what `fitted` is, where that is not simply the response's column.
fn note_scale(formula: &pb::FittedFormula) {
    if let [_, positive] = &formula.response_levels[..] {
        eprintln!(
            "note: the results are for {} being {}",
            quoted(&formula.response),
            quoted(positive)
        );
    } else if crate::fit::Formula::parse(&formula.text)
        .is_ok_and(|parsed| parsed.response().as_name().is_none())
    {
        eprintln!("note: the results are on the scale of {}", printable(&formula.response));
    }
}

fn write(
    table: &CsvTable,
    results: &[Vec<f64>],
    added: &[String],
    out: &mut dyn Write,
) -> Result<()> {
    let mut writer = sheet::writer(Vec::new());
    let taken = added.iter().map(String::as_str).collect();
    let headings = table.names().iter().map(|name| sheet::heading(name, &taken));
    writer.write_record(headings.chain(added.iter().cloned()))?;
    for (row, results) in results.iter().enumerate() {
        let cells = (0..table.names().len()).map(|column| sheet::inert(table.cell(row, column)));
        writer.write_record(
            cells.chain((0..added.len()).map(|place| sheet::number(results.get(place).copied()))),
        )?;
    }
    Ok(out.write_all(&writer.into_inner()?)?)
}
