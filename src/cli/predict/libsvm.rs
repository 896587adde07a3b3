//! Predicting the rows of a LIBSVM file.

use std::collections::HashSet;
use std::io::Write;

use anyhow::{Result, anyhow, bail};
use itertools::{Itertools, izip};

use super::added::{AddedColumns, PredictedRow, Quantity};
use super::{Arguments, run_cells};
use crate::api::pb;
use crate::cli::backend::Backend;
use crate::cli::libsvm::{LibsvmCoding, LibsvmFile};
use crate::cli::models::{feature_count, planes};
use crate::cli::text::{note, rounded};
use crate::cli::{runs, sheet};

/// Applies `model`, whose first feature has the index `first` in this file.
pub(super) fn run(
    arguments: &Arguments,
    model: &pb::Model,
    coding: Option<LibsvmCoding>,
    first: u8,
    out: &mut dyn Write,
) -> Result<()> {
    let flags = [
        ("--precision", arguments.precision.is_some()),
        ("--offset", arguments.offset.is_some()),
        ("--inverse", arguments.inverse.is_some()),
        ("--baseline", !arguments.baseline.is_empty()),
        ("--compare", arguments.compare.is_some()),
        ("--group", arguments.group.is_some()),
    ];
    if let Some((flag, _)) = flags.into_iter().chain(arguments.source.flags()).find(|flag| flag.1) {
        bail!(
            "{flag} is for tables, and this model reads a LIBSVM file unless --features is given"
        );
    }
    let advice = "This model reads a LIBSVM file; for a table, list its columns with --features";
    let mut file = LibsvmFile::read(&arguments.source, advice)?;
    let matrix = features(&mut file, feature_count(model), first, arguments.first_index.is_some())?;

    let labels = coding.and_then(|coding| coding.labels);
    let added = AddedColumns::new(&[model], Quantity::Fitted, labels);
    let reply_bytes = size_of::<f64>() * added.headings().len();
    let runs = runs::of_sparse(&matrix, reply_bytes, size_of::<f64>() * run_cells(model));
    let backend = Backend::new(&arguments.remote, runs.len())?;
    let mut results = Vec::new();
    for (rows, run) in runs {
        let request = pb::PredictRequest {
            model: Some(model.clone()),
            sparse_features: Some(run),
            level: Some(arguments.level),
            ..Default::default()
        };
        let reply = backend
            .predict(&request)
            .map_err(|refusal| anyhow!(file.explain(&refusal, rows.start)))?;
        results.extend(added.rows(model, reply));
    }
    drop(backend);

    let given =
        file.labels.iter().map(|label| (!label.is_nan()).then(|| label.to_string())).collect_vec();
    let classes = match labels {
        Some(labels) => labels.iter().map(i64::to_string).collect(),
        None => planes(model).into_iter().map(|plane| plane.label).collect(),
    };
    note_accuracy(&given, &results, &classes);
    let mut writer = sheet::writer(Vec::new());
    writer
        .write_record(["line", "label"].map(str::to_owned).into_iter().chain(added.headings()))?;
    for (line, label, row) in izip!(&file.lines, given, &results) {
        let own = [line.to_string(), label.unwrap_or_default()];
        writer.write_record(own.into_iter().chain(added.cells(row)))?;
    }
    Ok(out.write_all(&writer.into_inner()?)?)
}

/// The file's entries for a model of so many `columns`. A sign that it counts from another index than
/// `first` is refused or noted, as that would shift every column.
fn features(
    file: &mut LibsvmFile,
    columns: usize,
    first: u8,
    is_given: bool,
) -> Result<pb::SparseMatrix> {
    match file.line_of_zero.filter(|_| first == 1) {
        Some(line) if is_given => bail!("line {line} has the index 0, but --first-index is 1"),
        Some(line) => bail!(
            "line {line} has the index 0, but the fit counted from 1. If the fit's file counts from 0 too, fit it again with --first-index 0. If only this file does, pass --first-index 0 here"
        ),
        None => {}
    }
    let (matrix, beyond) = file.take_matrix(first, columns);
    let end = columns + usize::from(first);
    if beyond > 0 {
        note(format!(
            "entries that are not used, as the model has no index from {end} on: {beyond}"
        ));
    }
    let is_one_beyond = file.highest.is_some_and(|(highest, _)| highest == end);
    if first == 0 && !is_given && file.line_of_zero.is_none() && is_one_beyond {
        note(
            "indices count from 0, as in the fit; if this file's count from 1, pass --first-index 1",
        );
    }
    Ok(matrix)
}

/// Says how many of the `given` labels were predicted, unless they only stand in for `classes`.
fn note_accuracy(given: &[Option<String>], results: &[PredictedRow], classes: &HashSet<String>) {
    if given.iter().flatten().any(|label| classes.contains(label)) {
        let labelled = given.iter().flatten().count();
        let right = izip!(given, results).filter(|(label, row)| **label == row.class).count();
        let percent = rounded(100.0 * right as f64 / labelled as f64, 4);
        note(format!("the class is the label in {right} of {labelled} rows ({percent}%)"));
    }
}
