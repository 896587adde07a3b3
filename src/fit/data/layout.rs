//! What a formula knows of the features that it made: their terms, and the factors in those.

use std::ops::Range;

use itertools::Itertools;

use super::{GroupColumn, SmoothCurve};
use crate::error::{excerpt, quoted};

/// It is empty for a plain matrix of features.
#[derive(Default)]
pub struct Layout {
    /// One for each term, in the order of the features.
    pub blocks: Vec<Block>,
    pub factors: Vec<Factor>,
    /// The response's labels, under a loss of classes.
    pub classes: Vec<String>,
    /// The absorbed factors and the random terms.
    pub groups: Vec<GroupColumn>,
    pub curves: Vec<SmoothCurve>,
}

/// The features of one term.
pub struct Block {
    pub name: String,
    pub columns: Range<usize>,
    /// The places in [`Layout::factors`] of the factors that it crosses.
    pub factors: Vec<usize>,
    /// How many columns its numeric variables give to each cell. `None` if it has only factors.
    pub slopes: Option<usize>,
    /// Whether another term contains it, as `a:b` contains `a`.
    pub is_contained: bool,
    /// Whether its numbers were rounded to float32 when they were sent.
    pub is_float32: bool,
    /// What its columns were divided by for their norm: the root of the number of rows, for each `poly`.
    pub divisor: f64,
    /// Whether its columns are those of smooth curves.
    pub is_smooth: bool,
}

pub struct Factor {
    pub name: String,
    pub levels: Vec<String>,
    /// For each row of the table, its level or [`MISSING`](super::MISSING).
    pub codes: Vec<u32>,
}

/// The rows that have one level of each of a term's factors.
pub struct Cell {
    /// Such as `site is "north"`.
    pub name: String,
    /// Their places among the kept rows, ascending.
    pub rows: Vec<usize>,
}

impl Layout {
    /// Whether it has absorbed factors, random terms or smooth terms.
    pub fn is_grouped(&self) -> bool {
        !self.groups.is_empty() || !self.curves.is_empty()
    }

    pub fn absorbs(&self) -> bool {
        self.groups.iter().any(GroupColumn::is_absorbed)
    }

    pub fn has_random_terms(&self) -> bool {
        !self.groups.iter().all(GroupColumn::is_absorbed)
    }

    /// Whether it has terms whose variance is estimated.
    pub fn has_components(&self) -> bool {
        self.has_random_terms() || !self.curves.is_empty()
    }

    pub fn block_of(&self, column: usize) -> Option<&Block> {
        self.blocks.get(self.blocks.partition_point(|block| block.columns.end <= column))
    }

    /// The terms that no other contains, as R's `drop1` chooses them. Smooth terms have tests of their own.
    pub fn tested_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| !block.is_contained && !block.is_smooth)
    }

    /// How many combinations of levels `block` has.
    pub fn cell_count(&self, block: &Block) -> usize {
        let sizes = block.factors.iter().map(|&factor| self.factors[factor].levels.len());
        sizes.fold(1, usize::saturating_mul)
    }

    /// Every combination of the levels of `block`, with those of the `kept` rows that have it.
    pub fn cells(&self, block: &Block, kept: &[usize]) -> Vec<Cell> {
        let factors = block.factors.iter().map(|&factor| &self.factors[factor]).collect_vec();
        let names = factors.iter().map(|factor| {
            factor
                .levels
                .iter()
                .map(|level| format!("{} is {}", excerpt(&factor.name), quoted(level)))
        });
        let mut cells = names
            .multi_cartesian_product()
            .map(|names| Cell { name: names.join(" and "), rows: Vec::new() })
            .collect_vec();
        for (place, &row) in kept.iter().enumerate() {
            let cell = (factors.iter())
                .fold(0, |cell, factor| cell * factor.levels.len() + factor.codes[row] as usize);
            cells[cell].rows.push(place);
        }
        cells
    }

    /// The terms that have factors, for as long as their cells number at most a few for each column.
    /// Deep interactions have far more, each too small to say anything of.
    pub fn blocks_with_cells(&self) -> impl Iterator<Item = &Block> {
        const CELLS_A_COLUMN: usize = 4;
        let mut room = CELLS_A_COLUMN * self.blocks.last().map_or(0, |block| block.columns.end);
        self.blocks.iter().filter(|block| !block.factors.is_empty()).take_while(move |block| {
            room.checked_sub(self.cell_count(block)).map(|left| room = left).is_some()
        })
    }
}
