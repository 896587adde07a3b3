//! Making a table's features, a run of rows at a time.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use itertools::{Itertools, izip};

use super::{Basis, Encoding, Interned, Part, Variable};
use crate::error::{Error, Reason, Result};
use crate::expression::names_in;
use crate::fit::data::{Block, Entry, Factor, Layout, MISSING, Slots, Table};
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::slices::every;
use crate::numeric::{Buffer, Context, WIDEST};

/// A run of rows has about this many features in all, so that it is written within the cache.
const RUN_CELLS: usize = 1 << 14;
/// A term whose factors have at least so many columns is faster as codes than as vectors of dummies.
const LEAST_CODED: usize = 16;

/// An encoding at work on one table.
pub struct Expansion<'a> {
    pub encoding: Cow<'a, Encoding>,
    table: &'a Table<'a>,
    /// For each variable that is a factor, every row's level.
    codes: Vec<Vec<u32>>,
    pub width: usize,
    /// For each term, the entries that a row has in place of its columns. 0 if it is dense.
    slots: Vec<usize>,
}

impl<'a> Expansion<'a> {
    pub fn new(encoding: Cow<'a, Encoding>, table: &'a Table<'a>, codes: Vec<Vec<u32>>) -> Self {
        let slots = vec![0; encoding.terms.len()];
        Self { width: encoding.width(), encoding, table, codes, slots }
    }

    /// The same, but the terms of wide factors are left as codes.
    pub fn with_codes(self) -> Self {
        let slots = self.encoding.terms.iter().map(|term| {
            let (factors, numeric): (Vec<Part>, Vec<Part>) =
                term.iter().partition(|part| self.is_factor(part));
            let is_wide = self.encoding.term_width(&factors) >= LEAST_CODED;
            if is_wide { self.encoding.term_width(&numeric) } else { 0 }
        });
        Self { slots: slots.collect(), ..self }
    }

    /// The columns that are not coded.
    fn dense_columns(&self) -> impl Iterator<Item = Range<usize>> {
        izip!(self.encoding.term_columns(), &self.slots)
            .filter(|term| *term.1 == 0)
            .map(|term| term.0)
    }

    pub fn has_smooth_terms(&self) -> bool {
        self.encoding.terms.iter().flatten().any(|part| self.encoding.is_smooth(part))
    }

    pub fn dense_width(&self) -> usize {
        self.dense_columns().map(|columns| columns.len()).sum()
    }

    /// Room for the entries of so many `rows`, if any term is coded.
    pub fn blank_codes(&self, rows: usize) -> Option<Slots> {
        let slots = Some(self.slots.iter().sum()).filter(|&slots: &usize| slots > 0)?;
        let (dense, entries) =
            (self.dense_columns().flatten().collect(), vec![Entry::default(); rows * slots]);
        Some(Slots { columns: self.width, dense, a_row: slots, entries })
    }

    /// For new rows under a model's `encoding`. Refuses a missing value, or a level that it lacks.
    /// The factor at the place `unread` is not looked for, and has its first level.
    pub fn of_new_rows(
        encoding: Cow<'a, Encoding>,
        table: &'a Table<'a>,
        unread: Option<usize>,
        context: &Context,
    ) -> Result<Self> {
        let read =
            encoding.variables.iter().enumerate().filter(|(place, _)| Some(*place) != unread);
        let names = names_in(read.map(|(_, variable)| &variable.argument).chain(&encoding.offsets));
        table.require_complete(names, context.isa())?;
        let codes = context.map(encoding.variables.iter().enumerate(), |(place, variable)| {
            let Variable { argument, basis, intervals, .. } = variable;
            match (basis, intervals) {
                _ if Some(place) == unread => Ok(vec![0; table.rows()]),
                (Basis::Levels(levels), None) => {
                    Interned::new(argument, table, &|_| true, context)?.among(levels)
                }
                (Basis::Levels(levels), Some(intervals)) => {
                    Interned::of_intervals(argument, intervals, table, &|_| true, context)?
                        .among(levels)
                }
                // Numbers are not read until there are rows, but labels are wrong even with none.
                _ => argument.values(table, 0..0).map(|_| Vec::new()),
            }
        })?;
        Ok(Self::new(encoding, table, codes))
    }

    /// Gives every row this `level` of the factor at the place `variable`.
    pub fn set_level(&mut self, variable: usize, level: usize) {
        self.codes[variable].fill(level as u32);
    }

    /// How many rows to make at a time.
    pub fn run_length(&self) -> usize {
        let cells = self.dense_width() + self.slots.iter().sum::<usize>();
        (RUN_CELLS / cells.max(1)).max(WIDEST)
    }

    /// The sum of the offsets at every row, if there are any.
    pub fn offset(
        &self,
        is_used: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<Option<Buffer<f64>>> {
        let mut sum: Option<Buffer<f64>> = None;
        for offset in &self.encoding.offsets {
            let values = offset.whole(self.table, is_used, context)?;
            match &mut sum {
                Some(sum) => add_scaled(sum, 1.0, &values),
                None => sum = Some(values),
            }
        }
        Ok(sum)
    }

    /// Writes the dense features of `rows`, row-major, and the `entries` of their coded ones. A row
    /// that has none is refused if it `is_used`, and otherwise holds NaN.
    pub fn write(
        &self,
        rows: Range<usize>,
        is_used: &dyn Fn(usize) -> bool,
        out: &mut [f64],
        entries: &mut [Entry],
    ) -> Result<()> {
        let encoding = &self.encoding;
        let (width, slots) = (out.len() / rows.len(), entries.len() / rows.len());
        let numbers =
            encoding.variables.iter().map(|Variable { argument, basis, .. }| match basis {
                Basis::Levels(_) => Ok(Vec::new()),
                _ => {
                    Ok(basis.columns(argument.finite_values(self.table, rows.clone(), is_used)?))
                }
            });
        let numbers: Vec<Vec<f64>> = numbers.collect::<Result<_>>()?;
        out.fill(0.0);
        // Where the term starts among all columns and among the dense ones, and the next free slot.
        let (mut start, mut dense_start, mut slot) = (0, 0, 0);
        for (term, &own_slots) in izip!(&encoding.terms, &self.slots) {
            let places = self.dummy_places(term, rows.clone());
            let mut write = |column: usize, values: &[f64]| {
                if !every(values, f64::is_finite)
                    && let Some((row, _)) = izip!(rows.clone(), values)
                        .find(|&(row, value)| !value.is_finite() && is_used(row))
                {
                    let error = Error::new(Reason::Overflow, "table", "overflows float64");
                    return Err(error.at([row]).in_column(&encoding.term_name(term)));
                }
                let marks =
                    izip!(values, places.iter().flatten()).map(|(&value, place)| match *place {
                        Dummy::At(place) => (column + place, value),
                        Dummy::Baseline => (column, 0.0),
                        Dummy::Unknown => (column, f64::NAN),
                    });
                if own_slots > 0 {
                    for (row, (column, value)) in izip!(entries.chunks_exact_mut(slots), marks) {
                        row[slot] = Entry { column: start + column, value };
                    }
                    slot += 1;
                    return Ok(());
                }
                let cells = out.chunks_exact_mut(width).map(|row| &mut row[dense_start..]);
                match places {
                    None => izip!(cells, values).for_each(|(cells, &value)| cells[column] = value),
                    Some(_) => {
                        izip!(cells, marks).for_each(|(cells, (at, value))| cells[at] = value)
                    }
                }
                Ok(())
            };
            let numeric =
                self.encoding.strides(term).filter(|(part, _)| !numbers[part.variable].is_empty());
            let numeric =
                numeric.map(|(part, stride)| (&numbers[part.variable][..], stride)).collect_vec();
            for_each_product(&numeric, rows.len(), (0, None), &mut write)?;
            start += encoding.term_width(term);
            dense_start += if own_slots == 0 { encoding.term_width(term) } else { 0 };
        }
        Ok(())
    }

    fn is_factor(&self, part: &Part) -> bool {
        matches!(self.encoding.variables[part.variable].basis, Basis::Levels(_))
    }

    /// For each of `rows`, the one column that the factors of `term` mark. `None` if it has no factor.
    fn dummy_places(&self, term: &[Part], rows: Range<usize>) -> Option<Vec<Dummy>> {
        let mut places = None;
        for (part, stride) in self.encoding.strides(term).filter(|(part, _)| self.is_factor(part)) {
            let places = places.get_or_insert_with(|| vec![Dummy::At(0); rows.len()]);
            for (place, &code) in izip!(places, &self.codes[part.variable][rows.clone()]) {
                *place = match (*place, (code as usize).checked_sub(part.contrasts.into())) {
                    _ if code == MISSING => Dummy::Unknown,
                    (Dummy::At(so_far), Some(column)) => Dummy::At(so_far + stride * column),
                    (Dummy::Unknown, _) => Dummy::Unknown,
                    _ => Dummy::Baseline,
                };
            }
        }
        places
    }

    /// The encoding, and what a fit can use of the terms and the factors.
    pub fn into_layout(mut self) -> Result<(Encoding, Layout)> {
        let mut layout = Layout { curves: self.encoding.smooth_curves()?, ..Layout::default() };
        let mut factor_of = Vec::new();
        for (variable, codes) in izip!(&self.encoding.variables, std::mem::take(&mut self.codes)) {
            factor_of.push(layout.factors.len());
            if let Basis::Levels(levels) = &variable.basis {
                layout.factors.push(Factor {
                    name: variable.argument.label(),
                    levels: levels.clone(),
                    codes,
                });
            }
        }
        let mut interactions = HashMap::<usize, Vec<&[Part]>>::default();
        // A smooth curve has the mean 0, so it leaves the terms within it their meaning.
        let is_smooth = |term: &[Part]| term.iter().any(|part| self.encoding.is_smooth(part));
        for term in self.encoding.terms.iter().filter(|term| term.len() > 1 && !is_smooth(term)) {
            term.iter().for_each(|part| interactions.entry(part.variable).or_default().push(term));
        }
        for (term, columns) in izip!(&self.encoding.terms, self.encoding.term_columns()) {
            let (factors, numeric): (Vec<Part>, Vec<Part>) =
                term.iter().partition(|part| self.is_factor(part));
            let contains = |other: &&[Part]| {
                other.len() > term.len()
                    && term
                        .iter()
                        .all(|part| other.iter().any(|theirs| theirs.variable == part.variable))
            };
            let used = names_in(
                numeric.iter().map(|part| &self.encoding.variables[part.variable].argument),
            );
            layout.blocks.push(Block {
                name: self.encoding.term_name(term),
                columns,
                is_smooth: is_smooth(term),
                factors: factors.iter().map(|part| factor_of[part.variable]).collect(),
                slopes: (!numeric.is_empty()).then(|| self.encoding.term_width(&numeric)),
                is_contained: interactions
                    .get(&term[0].variable)
                    .is_some_and(|all| all.iter().any(contains)),
                is_float32: used
                    .iter()
                    .flat_map(|name| self.table.numbers(name))
                    .any(|numbers| numbers.dtype().is_narrow()),
                divisor: (numeric.iter())
                    .map(|part| self.encoding.variables[part.variable].basis.divisor())
                    .product(),
            });
        }
        Ok((self.encoding.into_owned(), layout))
    }
}

/// Which of a term's columns a row's levels mark.
#[derive(Clone, Copy)]
enum Dummy {
    At(usize),
    /// None: the row has the baseline level of a factor.
    Baseline,
    /// The row has a level that no kept row has.
    Unknown,
}

/// Calls `write` with every product of one column from each of `parts`, and that product's place.
/// A part is its columns of `height` rows, and their stride. `so_far` is the same for earlier parts.
fn for_each_product(
    parts: &[(&[f64], usize)],
    height: usize,
    so_far: (usize, Option<&[f64]>),
    write: &mut impl FnMut(usize, &[f64]) -> Result<()>,
) -> Result<()> {
    let Some(((columns, stride), rest)) = parts.split_first() else {
        return match so_far {
            (place, Some(values)) => write(place, values),
            (place, None) => write(place, &vec![1.0; height]),
        };
    };
    for (index, column) in columns.chunks_exact(height).enumerate() {
        let product =
            so_far.1.map(|values| izip!(values, column).map(|(a, b)| a * b).collect_vec());
        for_each_product(
            rest,
            height,
            (so_far.0 + index * stride, Some(product.as_deref().unwrap_or(column))),
            write,
        )?;
    }
    Ok(())
}
