//! Predicting the rows of a table.

use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::{Itertools, izip};

use super::added::{AddedColumns, PredictedRow};
use super::{Arguments, run_cells};
use crate::api::pb;
use crate::cli::backend::Backend;
use crate::cli::models::{Models, feature_count, is_survival, levels_of};
use crate::cli::sheet;
use crate::cli::table::{CsvTable, Frame, Reading};
use crate::cli::text::{printable, quoted};
use crate::fit::Formula;

/// The columns of the file that go into the requests.
struct ChosenColumns<'a> {
    /// By the models' own names for them.
    named: Vec<(&'a str, usize)>,
    features: Vec<usize>,
    precision: Option<usize>,
    offset: Option<usize>,
    inverse: Option<usize>,
}

pub(super) fn run(arguments: &Arguments, models: &Models, out: &mut dyn Write) -> Result<()> {
    let all = models.all();
    let forwards = all.iter().filter(|_| arguments.inverse.is_none() && models.coding().is_none());
    let names =
        forwards.flat_map(|model| column_names(model)).map(String::as_str).unique().collect_vec();
    // The names of a LIBSVM file's features are only their indices.
    let is_named = |model: &pb::Model| !model.feature_names.is_empty() && models.coding().is_none();
    let unnamed = all.iter().any(|model| !is_named(model) && feature_count(model) > 0);
    ensure!(
        !unnamed || !arguments.features.is_empty(),
        "the model has no names for its features; give their columns in order with --features or, for a LIBSVM file, say where its indices start with --first-index"
    );
    ensure!(
        unnamed || arguments.features.is_empty(),
        "--features is for a model with no names, and this one matches its columns by name"
    );
    let group = match (models, &arguments.group) {
        (Models::ByGroup { column, .. }, given) => Some(given.as_ref().unwrap_or(column).clone()),
        (Models::One(..), None) => None,
        (Models::One(..), Some(_)) => {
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

    let labels = models.coding().and_then(|coding| coding.labels);
    let added = AddedColumns::new(&all, arguments.inverse.is_some(), labels);
    let results = predict(arguments, models, &inputs, &frame, &added, table.lines().len())?;
    if let Some(formula) = all
        .first()
        .filter(|model| model.classes.is_empty())
        .and_then(|model| model.formula.as_ref())
    {
        note_scale(formula);
    }
    write(&table, &results, &added, out)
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
    added: &AddedColumns,
    rows: usize,
) -> Result<Vec<PredictedRow>> {
    let cells = models.all().into_iter().map(run_cells).min().unwrap_or(1);
    let run_length =
        cells.div_ceil(inputs.named.len() + inputs.features.len() + added.headings().len().max(1));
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
    let mut results = vec![PredictedRow::default(); rows];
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
            model: Some(model.clone()),
            features,
            table,
            precision,
            offset,
            inverse,
            level: Some(arguments.level),
            ..pb::PredictRequest::default()
        };
        let reply = backend
            .predict(&request)
            .map_err(|refusal| anyhow!(frame.explain(&refusal, &tensors, run)))?;
        izip!(run, added.rows(model, reply))
            .for_each(|(&row, own)| results[frame.table_rows[row]] = own);
    }
    Ok(results)
}

/// Says what `fitted` is, where that is not simply the response's column.
fn note_scale(formula: &pb::FittedFormula) {
    let parsed = Formula::parse(&formula.text).ok();
    if parsed.as_ref().is_some_and(is_survival) {
        eprintln!("note: the results are hazards, relative to that of the fit's mean subject");
    } else if let [_, positive] = &formula.response_levels[..] {
        eprintln!(
            "note: the results are for {} being {}",
            quoted(&formula.response),
            quoted(positive)
        );
    } else if parsed.is_some_and(|parsed| parsed.response().as_name().is_none()) {
        eprintln!("note: the results are on the scale of {}", printable(&formula.response));
    }
}

fn write(
    table: &CsvTable,
    results: &[PredictedRow],
    added: &AddedColumns,
    out: &mut dyn Write,
) -> Result<()> {
    let mut writer = sheet::writer(Vec::new());
    let own = added.headings();
    let taken = own.iter().map(String::as_str).collect();
    let headings = table.names().iter().map(|name| sheet::heading(name, &taken));
    writer.write_record(headings.chain(own.iter().cloned()))?;
    for (row, results) in results.iter().enumerate() {
        let cells = (0..table.names().len()).map(|column| sheet::inert(table.cell(row, column)));
        writer.write_record(cells.chain(added.cells(results)))?;
    }
    Ok(out.write_all(&writer.into_inner()?)?)
}
