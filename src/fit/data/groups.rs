//! The terms of a formula that give each level of a factor an effect, and the smooth terms.

use std::sync::Arc;

use faer::Mat;
use itertools::Itertools;

use super::MISSING;
use crate::error::{excerpt, quoted};
use crate::expression::{Expr, names_in};

/// How a table's rows fall into the levels of an absorbed factor or a random term.
#[derive(Clone, Debug, PartialEq)]
pub struct Grouping {
    /// As the formula has it, such as `firm` or `(1 | block:plot)`.
    pub term: String,
    /// What the rows are grouped by. There is at least one.
    pub factors: Vec<GroupingFactor>,
    /// For several factors, row-major: each level's place among the levels of each factor.
    pub cells: Vec<u32>,
    /// What a random slope's effects are multiplied by.
    pub slope: Option<Expr>,
}

/// One factor of a [`Grouping`].
#[derive(Clone, Debug, PartialEq)]
pub struct GroupingFactor {
    /// A column, or arithmetic in columns.
    pub argument: Expr,
    /// Its labels.
    pub levels: Vec<String>,
}

impl Grouping {
    /// How many levels it has.
    pub fn count(&self) -> usize {
        match &self.factors[..] {
            [only] => only.levels.len(),
            all => self.cells.len() / all.len().max(1),
        }
    }

    /// The columns of a table that it reads.
    pub fn columns(&self) -> Vec<&str> {
        names_in(self.expressions())
    }

    pub(in crate::fit) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.factors.iter().map(|factor| &factor.argument).chain(&self.slope)
    }

    /// Such as `block:plot`.
    pub(in crate::fit) fn factor_names(&self) -> String {
        excerpt(&self.factors.iter().map(|factor| factor.argument.label()).join(":"))
    }

    /// A level, as a message shows it.
    pub(in crate::fit) fn label(&self, level: usize) -> String {
        let width = self.factors.len();
        let mut labels = self.factors.iter().enumerate().map(|(place, factor)| {
            let code = if width == 1 { level } else { self.cells[level * width + place] as usize };
            &factor.levels[code]
        });
        quoted(&labels.join(":"))
    }

    /// About the memory of its labels.
    pub(in crate::fit) fn bytes(&self) -> usize {
        let labels = self.factors.iter().flat_map(|factor| &factor.levels);
        labels.map(|label| size_of::<String>() + label.len()).sum::<usize>()
            + size_of_val(&self.cells[..])
            + 3 * self.term.len()
    }
}

/// A grouping at the rows of one table.
pub struct GroupColumn {
    pub grouping: Arc<Grouping>,
    /// Where the formula has it, if it is random. Otherwise it is absorbed.
    pub random_at: Option<usize>,
    /// For each row of the table, its level or [`MISSING`].
    pub codes: Vec<u32>,
    /// For a random slope, each row's value.
    pub slopes: Option<Vec<f64>>,
}

impl GroupColumn {
    pub fn is_absorbed(&self) -> bool {
        self.random_at.is_none()
    }

    /// What the `effects` of its levels add to the score of `row`. NaN if that is not known.
    pub fn effect(&self, effects: &[f64], row: usize) -> f64 {
        match self.codes[row] {
            MISSING if self.is_absorbed() => f64::NAN,
            MISSING => 0.0,
            code => effects[code as usize] * self.slopes.as_ref().map_or(1.0, |all| all[row]),
        }
    }
}

/// One curve whose smoothness is estimated. A term has one for each level that it is `by`.
pub struct SmoothCurve {
    pub name: String,
    /// Where the formula has it.
    pub position: usize,
    /// The features that it is made of.
    pub columns: Vec<usize>,
    pub roughness: Arc<Roughness>,
}

/// A spline's integrated squared second derivative, as a sum of squares (Demmler and Reinsch 1975).
pub struct Roughness {
    /// A column of coefficients for each mode: the straight line, and then ever rougher curves. At
    /// the knots, the modes are orthogonal and have a mean square of 1.
    pub modes: Mat<f64>,
    /// The weight of each mode but the first. Their inverses sum to 1.
    pub weights: Vec<f64>,
}
