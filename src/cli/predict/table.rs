//! Predicting the rows of a table.

use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::{Itertools, izip};

use super::added::{AddedColumns, PredictedRow, Quantity};
use super::baseline::BaselineRows;
use super::doubts::{Doubts, is_beyond_curve};
use super::reading::NamedColumns;
use super::{Arguments, compare, run_cells};
use crate::api::{pb, rpc::Status};
use crate::cli::backend::Backend;
use crate::cli::column_roles::{ColumnRoles, as_factor};
use crate::cli::flags::fault;
use crate::cli::models::{Models, feature_count, is_survival, score_scale};
use crate::cli::table::{FileTable, Frame, Group};
use crate::cli::text::{note, printable, quoted};
use crate::cli::{names, sheet};
use crate::fit::Formula;

/// A table that has been read for some models, and the requests that are made of it.
pub(super) struct Predictor<'a> {
    pub arguments: &'a Arguments,
    pub models: &'a Models,
    pub frame: Frame,
    named: NamedColumns<'a>,
    /// The columns of `features`, `precision`, `offset` and `inverse`, with those fields' names.
    tensors: [(&'a str, &'a [usize]); 4],
    baseline: Option<BaselineRows<'a>>,
}

pub(super) fn run(arguments: &Arguments, models: &Models, out: &mut dyn Write) -> Result<()> {
    let all = models.all();
    let forwards = all.iter().filter(|_| arguments.inverse.is_none() && models.coding().is_none());
    let mut names =
        forwards.flat_map(|model| column_names(model)).map(String::as_str).unique().collect_vec();
    let compared = arguments.compare.as_deref();
    let compared =
        compared.map(|typed| names::find("column", typed, &names).map_or(typed, |own| names[own]));
    names.retain(|name| compared.is_none_or(|factor| !is_compared(&all, factor, name)));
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
    let roles = ColumnRoles::new(&all);
    let named = NamedColumns::find(&table, &names, &roles)?;
    let features = table.columns(&arguments.features)?;
    let (precision, offset, inverse) = (
        table.optional(&arguments.precision)?,
        table.optional(&arguments.offset)?,
        table.optional(&arguments.inverse)?,
    );
    let tensors = [
        ("features", &*features),
        ("precision", precision.as_slice()),
        ("offset", offset.as_slice()),
        ("inverse", inverse.as_slice()),
    ];
    let numeric = tensors.map(|(_, columns)| columns).concat();
    let frame = named.read(&table, &numeric, table.optional(&group)?)?;
    let baseline =
        BaselineRows::new(&arguments.baseline, (&arguments.source, &table), &named, &roles)?;
    let quantity = match (inverse, &baseline) {
        (Some(_), _) => Quantity::Inverse,
        (_, Some(_)) => Quantity::Difference,
        _ => Quantity::Fitted,
    };
    let predictor = Predictor { arguments, models, frame, named, tensors, baseline };
    if let Some(factor) = compared {
        return compare::run(&predictor, factor, out);
    }

    let labels = models.coding().and_then(|coding| coding.labels);
    let added = AddedColumns::new(&all, quantity, labels);
    let results = predictor.predict(&added, table.lines().len())?;
    all.first().into_iter().for_each(|model| note_scale(model, quantity));
    write(&table, &results, &added, out)
}

fn column_names(model: &pb::Model) -> &[String] {
    model.formula.as_ref().map_or(&model.feature_names, |formula| &formula.columns)
}

/// Whether `column` is that of the `factor`, whose levels a comparison sets by itself.
fn is_compared(models: &[&pb::Model], factor: &str, column: &str) -> bool {
    let formulas = models.iter().filter_map(|model| model.formula.as_ref());
    formulas.flat_map(|formula| &formula.variables).any(|variable| {
        as_factor(variable).is_some_and(|(own, _)| own == column)
            && (factor == column || factor == variable.name)
    })
}

impl Predictor<'_> {
    pub fn model(&self, group: &Group) -> Result<&pb::Model> {
        self.models.of(group.label.as_deref()).with_context(|| {
            format!(
                "line {} is in the group {}, which has no model",
                self.frame.lines[group.rows[0]],
                quoted(group.label.as_deref().unwrap_or_default())
            )
        })
    }

    /// The request that applies `model` to these `rows` of the frame.
    pub fn request(&self, model: &pb::Model, rows: &[usize]) -> pb::PredictRequest {
        let [features, precision, offset, inverse] =
            self.tensors.map(|(_, columns)| self.frame.tensor(columns, rows));
        let table =
            (features.is_none() && inverse.is_none()).then(|| self.named.table(&self.frame, rows));
        let baseline = self.baseline.as_ref().zip(table.as_ref());
        pb::PredictRequest {
            model: Some(model.clone()),
            features,
            baseline: baseline.map(|(baseline, own)| baseline.table(own, &self.frame, rows)),
            table,
            precision,
            offset,
            inverse,
            level: Some(self.arguments.level),
            ..pb::PredictRequest::default()
        }
    }

    /// The message of a `refusal` of the request for these `rows`.
    pub fn explain(&self, refusal: &Status, rows: &[usize]) -> String {
        match self.baseline.as_ref().filter(|_| fault(refusal).field == "baseline") {
            Some(baseline) => baseline.explain(refusal, &self.frame, rows),
            None => self.frame.explain(refusal, &self.tensors, rows),
        }
    }

    /// For each of the table's so many `rows`, its results. A row that was skipped has none.
    fn predict(&self, added: &AddedColumns, rows: usize) -> Result<Vec<PredictedRow>> {
        let frame = &self.frame;
        let cells = self.models.all().into_iter().map(run_cells).min().unwrap_or(1);
        let inputs = self.named.places.len() * (1 + usize::from(self.baseline.is_some()))
            + self.tensors[0].1.len();
        let run_length = cells.div_ceil(inputs + added.headings().len().max(1));
        let jobs = frame.groups.iter().map(|group| group.rows.len().div_ceil(run_length)).sum();
        let backend = Backend::new(&self.arguments.remote, jobs)?;
        let has_baseline =
            |&row: &usize| self.baseline.iter().all(|own| own.covers(frame.table_rows[row]));
        let (mut results, mut doubts) = (vec![PredictedRow::default(); rows], Doubts::default());
        for group in &frame.groups {
            let model = self.model(group)?;
            let rows = group.rows.iter().copied().filter(has_baseline).collect_vec();
            for run in rows.chunks(run_length) {
                let lines = run.iter().map(|&row| frame.lines[row]).collect_vec();
                let reply = match backend.predict(&self.request(model, run)) {
                    Ok(reply) => reply,
                    Err(refusal) if is_beyond_curve(&refusal) => {
                        doubts.add_beyond(&group.label, self.explain(&refusal, run), lines);
                        continue;
                    }
                    Err(refusal) => bail!(self.explain(&refusal, run)),
                };
                doubts.add(&reply, &group.label, &lines);
                if self.arguments.inverse.is_some() {
                    doubts.add_unbounded(&reply, &lines);
                }
                izip!(run, added.rows(model, reply))
                    .for_each(|(&row, own)| results[frame.table_rows[row]] = own);
            }
        }
        drop(backend);
        doubts.tell();
        Ok(results)
    }
}

/// Says what the results are, where that is not simply the response's column.
fn note_scale(model: &pb::Model, quantity: Quantity) {
    let Some(formula) = model.formula.as_ref().filter(|_| model.classes.is_empty()) else { return };
    let parsed = Formula::parse(&formula.text).ok();
    let subject = match quantity {
        Quantity::Inverse => "the given responses are read as",
        _ => "the results are",
    };
    if parsed.as_ref().is_some_and(is_survival) {
        note(format!("{subject} hazards, relative to that of the fit's mean subject"));
    } else if let [_, positive] = &formula.response_levels[..] {
        note(format!("{subject} for {} being {}", quoted(&formula.response), quoted(positive)));
    } else if parsed.is_some_and(|parsed| parsed.response().as_name().is_none()) {
        note(format!("{subject} on the scale of {}", printable(&formula.response)));
    }
    if let Some(scale) = score_scale(model).filter(|_| quantity == Quantity::Difference) {
        note(format!("score_difference is in the {scale} of the response"));
    }
}

fn write(
    table: &FileTable,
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
