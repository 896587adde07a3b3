//! A table's chosen columns as numbers, and the way back from a tensor's element to its cell.

use std::collections::HashMap;

use csv::StringRecord;
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::place;
use crate::api::{pb, rpc::Status};
use crate::cli::text::{in_flags, quoted};

pub(in crate::cli) struct Column {
    /// In the file.
    pub position: usize,
    pub name: String,
    /// If so, the values are days since 1970-01-01.
    pub is_date: bool,
    pub values: Vec<f64>,
}

/// The rows that share a label, or all rows where there is no grouping column.
pub(in crate::cli) struct Group {
    pub label: Option<String>,
    pub rows: Vec<usize>,
}

impl Group {
    /// In order of first appearance.
    pub(super) fn by_label(labels: &StringRecord) -> Vec<Self> {
        let rows = labels.iter().map(|label| label.nfc().collect()).zip(0..).into_group_map();
        rows.into_iter()
            .map(|(label, rows)| Self { label: Some(label), rows })
            .sorted_by_key(|group| group.rows[0])
            .collect()
    }
}

pub(in crate::cli) struct Frame {
    columns: HashMap<usize, Column>,
    pub group_name: Option<String>,
    /// In order of first appearance.
    pub groups: Vec<Group>,
    /// Each row's id, if there is a column of clusters.
    clusters: Option<Vec<f64>>,
    /// Each row's line in the file.
    pub lines: Vec<usize>,
    pub skipped_lines: Vec<usize>,
}

impl Frame {
    pub(super) fn new(
        columns: Vec<Column>,
        labels: Option<(&str, &StringRecord)>,
        clusters: Option<&[Group]>,
        lines: Vec<usize>,
        skipped_lines: Vec<usize>,
    ) -> Self {
        let groups = match labels {
            None => vec![Group { label: None, rows: (0..lines.len()).collect() }],
            Some((_, labels)) => Group::by_label(labels),
        };
        let clusters = clusters.map(|clusters| {
            let mut ids = vec![0.0; lines.len()];
            for (id, cluster) in clusters.iter().enumerate() {
                cluster.rows.iter().for_each(|&row| ids[row] = id as f64);
            }
            ids
        });
        let columns = columns.into_iter().map(|column| (column.position, column)).collect();
        Self {
            columns,
            group_name: labels.map(|(name, _)| name.to_owned()),
            groups,
            clusters,
            lines,
            skipped_lines,
        }
    }

    pub fn column(&self, position: usize) -> &Column {
        &self.columns[&position]
    }

    /// [rows] for one column, [rows, columns] for several, and nothing for none.
    pub fn tensor(&self, columns: &[usize], rows: &[usize]) -> Option<pb::Tensor> {
        let columns = columns.iter().map(|&column| &self.column(column).values).collect_vec();
        let elements =
            rows.iter().flat_map(|&row| columns.iter().map(move |values| values[row])).collect();
        let shape = [rows.len(), columns.len()];
        (!columns.is_empty())
            .then(|| pb::Tensor::raw::<f64>(&shape[..columns.len().min(2)], elements))
    }

    pub fn cluster_ids(&self, rows: &[usize]) -> Option<pb::Tensor> {
        let ids = self.clusters.as_ref()?;
        Some(pb::Tensor::raw(&[rows.len()], rows.iter().map(|&row| ids[row]).collect()))
    }

    /// The message of a refusal of `tensors` over `rows`, with lines and names for its indices.
    pub fn explain(
        &self,
        refusal: &Status,
        tensors: &[(&str, &[usize])],
        rows: &[usize],
    ) -> String {
        let message = in_flags(&refusal.message);
        let fault: pb::Fault = refusal.detail().unwrap_or_default();
        let Some((_, columns)) = tensors.iter().find(|(name, _)| *name == fault.field) else {
            return message;
        };
        let name = |index: usize| columns.get(index).map(|&column| &*self.column(column).name);
        let indices = fault.index.iter().map(|&place| place as usize).collect_vec();
        let problem = in_flags(&fault.problem);
        match (
            indices.first().and_then(|&row| rows.get(row)),
            name(indices.get(1).copied().unwrap_or(0)),
        ) {
            (Some(&row), Some(name)) => {
                format!("{}: the value {problem}", place(self.lines[row], name))
            }
            _ => {
                let named = |piece: &str| {
                    let (digits, rest) = piece
                        .split_at(piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len()));
                    digits
                        .parse()
                        .ok()
                        .and_then(name)
                        .map_or(piece.to_owned(), |name| quoted(name) + rest)
                };
                message.split("column ").map(named).join("column ")
            }
        }
    }
}
