//! Named columns of numbers and of labels.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::{Error, Reason, Result, quoted};
use crate::numeric::{Isa, Tensor};

/// Stands among a factor's codes for a missing label.
pub const MISSING: u32 = u32::MAX;

/// One column of a [`Table`].
#[derive(Clone, Debug)]
pub enum Column<'a> {
    /// `[n]`. NaN is missing.
    Numbers(Tensor<'a>),
    /// A label for each row. An empty one is missing.
    Labels {
        /// The rows' labels.
        values: Vec<String>,
        /// The order of the levels. If it is empty, they are ordered by code point.
        levels: Vec<String>,
    },
    /// Labels, each given by its place among the levels.
    Codes {
        /// `[n]`. -1 and NaN are missing.
        codes: Tensor<'a>,
        /// The labels, in order.
        levels: Vec<String>,
    },
}

type Columns<'a> = Arc<IndexMap<String, Column<'a>>>;

/// Named columns of one length. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Table<'a> {
    own: Columns<'a>,
    /// Those of a batch, which stand wherever `own` lacks them.
    common: Option<Columns<'a>>,
    /// The length of all the columns' names.
    pub(in crate::fit) name_bytes: usize,
}

impl Column<'_> {
    fn tensor(&self) -> Option<&Tensor<'_>> {
        match self {
            Self::Numbers(tensor) | Self::Codes { codes: tensor, .. } => Some(tensor),
            Self::Labels { .. } => None,
        }
    }

    pub(in crate::fit) fn rows(&self) -> usize {
        match self {
            Self::Numbers(tensor) | Self::Codes { codes: tensor, .. } => tensor.shape()[0],
            Self::Labels { values, .. } => values.len(),
        }
    }

    /// The labels of its rows, if it has them as text, and its levels, if it lists them.
    pub(in crate::fit) fn labels(&self) -> (&[String], &[String]) {
        match self {
            Self::Numbers(_) => (&[], &[]),
            Self::Labels { values, levels } => (values, levels),
            Self::Codes { levels, .. } => (&[], levels),
        }
    }

    /// The rows that hold no value, ascending.
    pub(in crate::fit) fn missing_rows(&self, isa: Isa) -> Vec<usize> {
        let rows = 0..self.rows();
        match self {
            Self::Numbers(numbers) if numbers.is_finite(rows.clone(), isa) => Vec::new(),
            Self::Numbers(numbers) => rows.filter(|&row| numbers.get(row).is_nan()).collect(),
            Self::Labels { values, .. } => rows.filter(|&row| values[row].is_empty()).collect(),
            Self::Codes { codes, .. } => {
                rows.filter(|&row| codes.get(row) == -1.0 || codes.get(row).is_nan()).collect()
            }
        }
    }
}

impl<'a> Table<'a> {
    /// Refuses columns that have no name, the same name, or different lengths.
    pub fn new(columns: impl IntoIterator<Item = (String, Column<'a>)>) -> Result<Self> {
        let mut own: IndexMap<String, Column<'a>> = IndexMap::new();
        for (name, column) in columns {
            if name.is_empty() || own.contains_key(&name) {
                let problem = match name.is_empty() {
                    true => format!("has no name for column {}", own.len()),
                    false => format!("has two columns named {}", quoted(&name)),
                };
                return Err(Error::new(Reason::InvalidParameter, "table", problem));
            }
            if let Some(tensor) =
                column.tensor().filter(|tensor| !tensor.has_shape(&[column.rows()]))
            {
                return Err(tensor.refuse_shape("table", "be [n]").in_column(&name));
            }
            if let Some((first, other)) = own.first() {
                same_length((&name, &column), (first, other))?;
            }
            own.insert(name, column);
        }
        let name_bytes = own.keys().map(String::len).sum();
        Ok(Self { own: Arc::new(own), common: None, name_bytes })
    }

    /// This table, with the columns of `common` wherever it lacks them.
    pub(crate) fn over(self, common: &Self) -> Self {
        let name_bytes = self.name_bytes + common.name_bytes;
        Self { common: Some(common.own.clone()), name_bytes, ..self }
    }

    fn first(&self) -> Option<(&String, &Column<'a>)> {
        self.own.first().or_else(|| self.common.as_ref()?.first())
    }

    pub(crate) fn rows(&self) -> usize {
        self.first().map_or(0, |(_, column)| column.rows())
    }

    /// At least the number of columns.
    pub(in crate::fit) fn width(&self) -> usize {
        self.own.len() + self.common.as_ref().map_or(0, |common| common.len())
    }

    /// The common columns come first.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let common = self.common.iter().flat_map(|common| common.keys());
        common
            .filter(|name| !self.own.contains_key(*name))
            .chain(self.own.keys())
            .map(String::as_str)
    }

    fn get(&self, name: &str) -> Option<&Column<'a>> {
        self.own.get(name).or_else(|| self.common.as_ref()?.get(name))
    }

    pub(in crate::fit) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(in crate::fit) fn column(&self, name: &str) -> Result<&Column<'a>> {
        let Some((column, (first, other))) = self.get(name).zip(self.first()) else {
            let problem = "is required, as the model was fitted to it";
            return Err(Error::new(Reason::MissingField, "table", problem).in_column(name));
        };
        same_length((name, column), (first, other))?;
        Ok(column)
    }

    /// Refuses a missing value in any of the columns `names`, which a prediction needs.
    pub(in crate::fit) fn require_complete(&self, names: Vec<&str>, isa: Isa) -> Result<()> {
        for name in names {
            if let Some(&row) = self.column(name)?.missing_rows(isa).first() {
                let problem = "is missing; a prediction needs every column that the model uses";
                return Err(Error::new(Reason::InvalidValue, "table", problem)
                    .at([row])
                    .in_column(name));
            }
        }
        Ok(())
    }

    /// For each of `rows`, 1 if the column has this `label` there, and otherwise 0.
    pub(in crate::fit) fn matches(
        &self,
        name: &str,
        label: &str,
        rows: Range<usize>,
    ) -> Result<Vec<f64>> {
        match self.column(name)? {
            Column::Labels { values, .. } => {
                Ok(values[rows].iter().map(|value| f64::from(value == label)).collect())
            }
            Column::Codes { codes, levels } => {
                let level = |row| levels.get(usize::try_from(codes.integer(row)?).ok()?);
                Ok(rows.map(|row| f64::from(level(row).is_some_and(|own| own == label))).collect())
            }
            Column::Numbers(_) => {
                let problem = format!(
                    "holds numbers, but is compared with the label {}. Leave out the quotes",
                    quoted(label)
                );
                Err(Error::new(Reason::InvalidValue, "table", problem).in_column(name))
            }
        }
    }

    pub(crate) fn numbers(&self, name: &str) -> Result<&Tensor<'a>> {
        match self.column(name)? {
            Column::Numbers(numbers) => Ok(numbers),
            _ => {
                let problem = "holds labels, but is used as a number";
                Err(Error::new(Reason::InvalidValue, "table", problem).in_column(name))
            }
        }
    }
}

fn same_length(
    (name, column): (&str, &Column<'_>),
    (first, other): (&str, &Column<'_>),
) -> Result<()> {
    if column.rows() == other.rows() {
        return Ok(());
    }
    let problem = format!("has {} rows, but {} has {}", column.rows(), quoted(first), other.rows());
    Err(Error::new(Reason::ShapeMismatch, "table", problem).in_column(name))
}
