//! Saying, in the caller's own names, why some features cannot be told apart.

use itertools::Itertools;

use super::{Block, Rows};
use crate::error::{Error, listed, quoted};

/// A feature that earlier ones determine. Features are counted from 0, without the intercept.
pub struct Collinearity {
    pub column: usize,
    /// The features that it is a linear combination of, and whether the intercept is in that too.
    pub involved: Vec<usize>,
    pub with_intercept: bool,
    /// It, and every later feature that is redundant too.
    pub redundant: Vec<usize>,
}

impl Collinearity {
    pub fn refusal(self, rows: &Rows<'_>) -> Error {
        let problem = match rows.layout.block_of(self.column) {
            Some(block) => thin_cell(rows, block).unwrap_or_else(|| self.among_terms(rows, block)),
            None => self.among_columns(rows),
        };
        Error::collinear(problem, self.redundant)
    }

    fn relation(&self, rows: &Rows<'_>, names: Vec<String>) -> String {
        match (names.is_empty(), rows.data.intercept) {
            (true, true) => "is constant, like the intercept".to_owned(),
            (true, false) => "is all zero".to_owned(),
            (false, _) => {
                let intercept = if self.with_intercept { ", the intercept" } else { "" };
                format!("is a linear combination of {}{intercept}", listed(names.into_iter()))
            }
        }
    }

    fn among_columns(&self, rows: &Rows<'_>) -> String {
        let name = |&column: &usize| match &rows.data.feature_names {
            Some(names) => format!("column {}", quoted(&names[column])),
            None => format!("column {column}"),
        };
        let relation = self.relation(rows, self.involved.iter().map(name).collect());
        let advice = match self.redundant.len() - 1 {
            0 => "Drop one of them".to_owned(),
            1 => "One later column is redundant too. Drop both".to_owned(),
            more => format!("{more} later columns are redundant too. Drop them all"),
        };
        format!(
            "has collinear columns: {} {relation}. {advice}, or add an l2 penalty",
            name(&self.column)
        )
    }

    fn among_terms(&self, rows: &Rows<'_>, block: &Block) -> String {
        let terms = |columns: &[usize]| {
            let blocks = columns.iter().filter_map(|&column| rows.layout.block_of(column));
            blocks.dedup_by(|a, b| a.columns == b.columns).collect_vec()
        };
        let name = |other: &Block| match other.columns == block.columns {
            true => "its other columns".to_owned(),
            false => quoted(&other.name),
        };
        let relation = self.relation(rows, terms(&self.involved).into_iter().map(name).collect());
        let subject = match (&rows.data.feature_names, block.columns.len()) {
            (Some(names), 2..) => {
                format!("in {}, column {}", quoted(&block.name), quoted(&names[self.column]))
            }
            _ => format!("column {}", quoted(&block.name)),
        };
        let later = terms(&self.redundant).into_iter().skip(1).map(name).collect_vec();
        let also = match later.is_empty() {
            true => String::new(),
            false => format!(". Redundant too: {}", listed(later.into_iter())),
        };
        let advice = match block.slopes.is_none() && block.factors.len() > 1 && self.with_intercept
        {
            true => "Write the interaction with *, drop the intercept with 0 +, or drop the term",
            false => "Drop or simplify a term, or add an l2 penalty",
        };
        format!("has collinear terms: {subject} {relation}{also}. {advice}")
    }
}

/// The explanation if `block` is an interaction, and one of its cells has too few rows.
fn thin_cell(rows: &Rows<'_>, block: &Block) -> Option<String> {
    let layout = rows.layout;
    let needed = 1 + block.slopes.unwrap_or(0);
    layout.blocks_with_cells().find(|other| other.columns == block.columns)?;
    let cells = layout.cells(block, &rows.kept);
    let mut thin = cells.iter().filter(|cell| cell.rows.len() < needed);
    let (first, term) = (thin.next()?, quoted(&block.name));
    let others = match thin.count() {
        0 => String::new(),
        1 => ", and too few in one other cell".to_owned(),
        count => format!(", and too few in {count} other cells"),
    };
    let lack = match first.rows.len() {
        0 => "has an empty cell: no row",
        1 => "has only one row",
        _ => "has too few rows",
    };
    Some(format!(
        "{lack} where {}{others}, so the interaction {term} cannot be estimated. Drop it, merge levels, or add an l2 penalty",
        first.name
    ))
}
