//! R's model formulas: parsing one, learning its levels and knots, and making its columns.

mod arithmetic;
mod basis;
mod binding;
mod curve_basis;
mod encoding;
mod expansion;
mod factor;
mod grouping;
mod intervals;
mod recipe;
mod response;
mod splines;
mod terms;

use std::ops::Range;

use foldhash::HashSet;
use itertools::Itertools;

pub use basis::Basis;
pub(super) use binding::{Binding, Learnt};
pub use encoding::{Encoding, Part, Variable};
pub(super) use expansion::Expansion;
pub(super) use factor::Interned;
pub(super) use grouping::GroupRows;
pub use intervals::Intervals;
pub(super) use response::{ResponseKind, ResponseValues};

use super::data::{Column, Table};
use crate::error::{Error, Reason, Result};
use crate::expression::{self, Expr, Function, Operator, Syntax, Workload};
use crate::numeric::{Context, Tensor};

/// A parsed formula, such as `y ~ site * log(x)`.
#[derive(Clone, Debug)]
pub struct Formula {
    text: String,
    response: Expr,
    right: Expr,
    /// How many names its right side has, and whether `.` is among them.
    name_count: usize,
    has_dot: bool,
    /// That of both sides. It is kept, as every item of a batch is costed by it.
    pub(super) workload: Workload,
}

impl Formula {
    /// The longest formula, in bytes. For more columns than it can name, there is `.`.
    pub const MAX_LENGTH: usize = 1 << 14;

    /// Refuses a fault of syntax, with its position.
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > Self::MAX_LENGTH {
            let problem = format!(
                "has {} bytes; the limit is {}. Write . for all the other columns",
                text.len(),
                Self::MAX_LENGTH
            );
            return Err(Error::new(Reason::LimitExceeded, "formula", problem));
        }
        let (response, right) = expression::formula(text)?;
        let (name_count, has_dot) = (right.names().len(), right.has_dot());
        let workload = Workload::of([&response, &right]);
        Ok(Self { text: text.to_owned(), response, right, name_count, has_dot, workload })
    }

    /// Each name in it, left to right, with the bytes of its text that spell it.
    pub fn names(&self) -> Vec<(&str, Range<usize>)> {
        let all = self.response.names().into_iter().chain(self.right.names());
        all.map(|(name, place)| (name, place.bytes.clone())).collect()
    }

    /// The names that it takes for factors, or compares with a label, which may therefore hold any labels.
    pub fn factor_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.right.visit(&mut |part| match &part.kind {
            Syntax::Call(Function::Factor | Function::Relevel, arguments) => {
                names.extend(arguments.first().and_then(|argument| argument.value.as_name()));
            }
            Syntax::Grouped { groups, .. } => names.extend(grouping::bare_names(groups)),
            _ => {}
        });
        for side in [&self.response, &self.right] {
            side.visit(&mut |part| names.extend(part.as_label_test().map(|(name, ..)| name)));
        }
        names
    }

    /// Whether it has `.`, which stands for all the other columns.
    pub fn has_dot(&self) -> bool {
        self.has_dot
    }

    /// `name` as a formula must spell it.
    pub fn spelled(name: &str) -> String {
        expression::spelled(name)
    }

    /// Its left side.
    pub fn response(&self) -> &Expr {
        &self.response
    }

    /// Its right side.
    pub fn right(&self) -> &Expr {
        &self.right
    }

    /// Whether its right side is one of the curves that find their own start.
    pub fn is_named_curve(&self) -> bool {
        self.right.as_named_curve().is_some()
    }

    /// The same response and text, explained by each of `columns` as it is. There must be one or more.
    pub(super) fn on_columns(&self, columns: &[&str]) -> Self {
        let mut terms = columns.iter().map(|name| Expr::column(name));
        let first = terms.next().unwrap_or_else(|| self.right.clone());
        let rest = terms.map(|term| (Operator::Plus, term)).collect_vec();
        let right = match rest.is_empty() {
            true => first,
            false => Expr { place: first.place.clone(), kind: Syntax::Chain(first.into(), rest) },
        };
        Self {
            text: self.text.clone(),
            response: self.response.clone(),
            right,
            name_count: columns.len(),
            has_dot: false,
            workload: self.workload,
        }
    }

    /// Those of the `available` columns that it would use, the response's first.
    pub fn columns<'a>(&self, available: &[&'a str]) -> Result<Vec<&'a str>> {
        let no_rows = || Column::Numbers(Tensor::from(&[0.0; 0][..]));
        let table = Table::new(available.iter().map(|&name| (name.to_owned(), no_rows())))?;
        let binding = Binding::new(self, &table, true, &Context::default())?;
        let known: HashSet<&str> = available.iter().copied().collect();
        Ok(binding.columns().into_iter().filter_map(|name| known.get(name).copied()).collect())
    }

    /// Whether `name` stands for a number where no column has it, as `pi` does.
    pub fn is_constant(name: &str) -> bool {
        expression::constant(name).is_some()
    }

    /// The length of its text.
    pub(crate) fn text_bytes(&self) -> usize {
        self.text.len()
    }

    /// About the memory of one copy of its tree.
    pub(crate) fn tree_bytes(&self) -> usize {
        2 * size_of::<Expr>() * self.workload.parts + self.text.len()
    }

    /// A guess at how many columns it makes of a table of so many `columns`, which takes no look at the rows.
    pub(crate) fn least_width(&self, columns: usize) -> usize {
        self.name_count + if self.has_dot { columns.saturating_sub(1) } else { 0 }
    }
}
