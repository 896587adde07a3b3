//! A table's chosen columns as values, and the way back from a request's element to its cell.

use std::collections::HashMap;

use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::cells::Text;
use super::notes::note_lookalikes;
use super::place;
use crate::api::pb::{self, column::Contents};
use crate::api::rpc::Status;
use crate::cli::flags::{explain, fault};
use crate::cli::runs;
use crate::cli::text::quoted;
use crate::numeric::Element;

pub(in crate::cli) struct FrameColumn {
    /// Its place in the file.
    pub position: usize,
    pub name: String,
    pub values: Values,
}

pub(in crate::cli) enum Values {
    Numbers(Vec<f64>),
    /// Days since 1970-01-01.
    Dates(Vec<f64>),
    Labels {
        codes: Vec<i32>,
        levels: Vec<String>,
    },
}

impl Values {
    /// The levels are in order of code point.
    pub(super) fn labels(text: &Text) -> Self {
        let mut groups = Group::by_label(text, "level");
        groups.sort_by(|a, b| a.label.cmp(&b.label));
        Self::of_groups(groups)
    }

    pub(super) fn of_groups(groups: Vec<Group>) -> Self {
        Self::Labels {
            codes: codes(&groups),
            levels: groups.into_iter().filter_map(|group| group.label).collect(),
        }
    }
}

/// Each row's place among `groups`.
fn codes(groups: &[Group]) -> Vec<i32> {
    let mut codes = vec![0; groups.iter().map(|group| group.rows.len()).sum()];
    for (group, code) in groups.iter().zip(0..) {
        group.rows.iter().for_each(|&row| codes[row] = code);
    }
    codes
}

impl FrameColumn {
    pub fn is_date(&self) -> bool {
        matches!(self.values, Values::Dates(_))
    }

    pub fn numbers(&self) -> Option<&[f64]> {
        match &self.values {
            Values::Numbers(numbers) | Values::Dates(numbers) => Some(numbers),
            Values::Labels { .. } => None,
        }
    }

    /// The number at `row`, or its label's code.
    pub fn number(&self, row: usize) -> f64 {
        match &self.values {
            Values::Numbers(numbers) | Values::Dates(numbers) => numbers[row],
            Values::Labels { codes, .. } => codes[row].into(),
        }
    }

    pub fn label(&self, row: usize) -> Option<&str> {
        let Values::Labels { codes, levels } = &self.values else { return None };
        Some(&levels[codes[row] as usize])
    }

    /// These `rows` of it as a column of a request's table, with only the levels that they have.
    pub fn message(&self, name: &str, rows: &[usize]) -> pb::Column {
        let Values::Labels { codes, levels } = &self.values else {
            return column_of_numbers(name, rows.iter().map(|&row| self.number(row)).collect());
        };
        let labels = runs::labels(rows.iter().map(|&row| codes[row] as usize), levels);
        pb::Column { name: name.to_owned(), contents: Some(Contents::Labels(labels)) }
    }
}

/// A column of a request's table.
pub(in crate::cli) fn column_of_numbers<E: Element>(name: &str, numbers: Vec<E>) -> pb::Column {
    let contents = Contents::Numbers(pb::Tensor::raw(&[numbers.len()], numbers));
    pb::Column { name: name.to_owned(), contents: Some(contents) }
}

/// The rows that share a label, or all rows where there is no grouping column.
pub(in crate::cli) struct Group {
    pub label: Option<String>,
    pub rows: Vec<usize>,
}

impl Group {
    /// In order of first appearance. Labels that look alike get a note, which calls each a `kind`.
    pub(super) fn by_label(text: &Text, kind: &str) -> Vec<Self> {
        let rows = text.cells.iter().map(|label| label.nfc().collect()).zip(0..).into_group_map();
        let groups = rows.into_iter().map(|(label, rows)| Self { label: Some(label), rows });
        let groups = groups.sorted_by_key(|group| group.rows[0]).collect_vec();
        note_lookalikes(&groups, text.lines, kind);
        groups
    }
}

/// The complete rows of a table. Its own rows count only those.
pub(in crate::cli) struct Frame {
    columns: HashMap<usize, FrameColumn>,
    pub group_name: Option<String>,
    /// In order of first appearance.
    pub groups: Vec<Group>,
    /// The name of each column of clusters, and each row's id in it.
    clusters: Vec<(String, Vec<i32>)>,
    /// Each row's place in the table, and its line in the file.
    pub table_rows: Vec<usize>,
    pub lines: Vec<usize>,
    pub skipped_lines: Vec<usize>,
}

impl Frame {
    pub(super) fn new(
        columns: Vec<FrameColumn>,
        group: Option<Text>,
        clusters: &[Text],
        table_rows: Vec<usize>,
        lines: &[usize],
        skipped_lines: Vec<usize>,
    ) -> Self {
        let groups = match &group {
            None => vec![Group { label: None, rows: (0..lines.len()).collect() }],
            Some(labels) => Group::by_label(labels, "group"),
        };
        let ids =
            |labels: &Text| (labels.name.to_owned(), codes(&Group::by_label(labels, "group")));
        Self {
            columns: columns.into_iter().map(|column| (column.position, column)).collect(),
            group_name: group.map(|text| text.name.to_owned()),
            groups,
            clusters: clusters.iter().map(ids).collect(),
            table_rows,
            lines: lines.to_vec(),
            skipped_lines,
        }
    }

    /// One column of `labels`, which are on these `lines` of a LIBSVM file.
    pub fn of_labels(labels: Vec<f64>, lines: &[usize]) -> Self {
        let column =
            FrameColumn { position: 0, name: "label".to_owned(), values: Values::Numbers(labels) };
        Self::new(vec![column], None, &[], (0..lines.len()).collect(), lines, Vec::new())
    }

    pub fn column(&self, position: usize) -> &FrameColumn {
        &self.columns[&position]
    }

    pub fn column_mut(&mut self, position: usize) -> Option<&mut FrameColumn> {
        self.columns.get_mut(&position)
    }

    /// [rows] for one column, [rows, columns] for several, and nothing for none.
    pub fn tensor(&self, columns: &[usize], rows: &[usize]) -> Option<pb::Tensor> {
        let columns = columns.iter().map(|&column| self.column(column)).collect_vec();
        let elements = rows
            .iter()
            .flat_map(|&row| columns.iter().map(move |column| column.number(row)))
            .collect();
        let shape = [rows.len(), columns.len()];
        (!columns.is_empty())
            .then(|| pb::Tensor::raw::<f64>(&shape[..columns.len().min(2)], elements))
    }

    pub fn cluster_names(&self) -> impl Iterator<Item = &str> {
        self.clusters.iter().map(|(name, _)| name.as_str())
    }

    /// Shaped as [`Frame::tensor`] is.
    pub fn cluster_ids(&self, rows: &[usize]) -> Option<pb::Tensor> {
        let ids = rows.iter().flat_map(|&row| self.clusters.iter().map(move |(_, ids)| ids[row]));
        let shape = [rows.len(), self.clusters.len()];
        (shape[1] > 0).then(|| pb::Tensor::raw(&shape[..shape[1].min(2)], ids.collect()))
    }

    /// The message of a refusal of a table and `tensors` over `rows`, with lines and names for its indices.
    pub fn explain(
        &self,
        refusal: &Status,
        tensors: &[(&str, &[usize])],
        rows: &[usize],
    ) -> String {
        let fault = fault(refusal);
        let problem = &fault.problem;
        let index = |axis: usize| fault.index.get(axis).map(|&place| place as usize);
        let line = index(0).and_then(|row| rows.get(row)).map(|&row| self.lines[row]);
        let of_tensor = tensors
            .iter()
            .find(|(field, _)| *field == fault.field)
            .and_then(|(_, columns)| columns.get(index(1).unwrap_or(0)));
        let column = of_tensor
            .map(|&column| &self.column(column).name)
            .or(Some(&fault.column).filter(|name| !name.is_empty()));
        match (fault.field.as_str(), line, column) {
            (_, Some(line), Some(column)) => {
                format!("{}: the value {problem}", place(line, column))
            }
            ("table" | "baseline", Some(line), None) => format!("line {line} {problem}"),
            ("table" | "baseline", None, Some(column)) => {
                format!("column {} {problem}", quoted(column))
            }
            ("table" | "baseline", None, None) => format!("the table {problem}"),
            _ => explain(refusal),
        }
    }
}
