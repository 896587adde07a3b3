//! Fitting a formula to a table.

use std::sync::Arc;

use itertools::Itertools;

use super::data::{Data, Features, MISSING, PerRow, Table};
use super::estimators::{Estimator, Footprint};
use super::formula::{Binding, Encoding, Expansion, Formula, Interned};
use super::matrix_fit::fit_laid_out;
use super::options::Options;
use super::report::Fit;
use crate::error::{Error, Reason, Result, quoted};
use crate::expression::Expr;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Buffer, Claim, Context, Cost, Dtype, Tensor, chunks};

/// The most columns that factors, bases and interactions may add to those of the table.
const MAX_ADDED_COLUMNS: usize = 100_000;
/// The most features in all rows together: 16 GiB of them.
const MAX_CELLS: usize = 1 << 31;
/// Binding even the shortest formula takes a good part of this, so no fit of one runs unwatched.
const LEAST_NANOSECONDS: f64 = 1e5;
/// Learning a basis holds the values, a sorted copy and two more vectors. Each row also has its
/// response, its offset and a flag.
const VECTORS: f64 = 7.0;
/// A feature's name is held by the model, the summary and the test of its term.
const NAME_COPIES: usize = 3;
/// What a feature's variable, term and name take, as structs and in the making.
const FEATURE_BYTES: f64 = 1024.0;
const FEATURE_NANOSECONDS: f64 = 2e3;

/// A table, and the formula that says what to make of it. The other fields are as in [`Data`].
#[derive(Clone, Debug)]
pub struct TableData<'a> {
    /// The columns that the formula may name.
    pub table: Table<'a>,
    /// The response and the terms.
    pub formula: Arc<Formula>,
    /// Weights and the like.
    pub per_row: PerRow<'a>,
    /// If false, the model has no intercept, as if the formula said so.
    pub intercept: bool,
    /// Whether a missing value in a column that the formula uses drops its row.
    pub skip_missing: bool,
}

impl<'a> TableData<'a> {
    /// Unweighted rows.
    pub fn new(table: Table<'a>, formula: impl Into<Arc<Formula>>) -> Self {
        let formula = formula.into();
        Self { table, formula, per_row: PerRow::default(), intercept: true, skip_missing: false }
    }

    /// A guess at its extent that takes no look at the rows.
    pub(crate) fn least_extent(&self) -> Extent {
        let names = if self.formula.has_dot() { self.table.name_bytes } else { 0 };
        Extent {
            features: self.formula.least_width(self.table.width()),
            text_bytes: NAME_COPIES * (names + self.formula.text_bytes()),
        }
    }

    /// Which rows take part, and which are left out for a missing value.
    fn select(&self, columns: &[&str], context: &Context) -> Result<(Vec<bool>, Vec<usize>)> {
        let count = self.table.rows();
        self.per_row.require_rows(count)?;
        let mut kept = vec![true; count];
        for (_, factors) in self.per_row.multipliers() {
            kept.iter_mut().enumerate().for_each(|(row, kept)| *kept &= factors.get(row) != 0.0);
        }
        let mut is_missing = vec![false; count];
        for name in columns {
            context.proceed()?;
            for row in self.table.column(name)?.missing_rows(context.isa()) {
                if kept[row] && !self.skip_missing {
                    let problem = "is missing (set skip_missing to drop such rows)";
                    return Err(Error::new(Reason::InvalidValue, "table", problem)
                        .at([row])
                        .in_column(name));
                }
                (kept[row], is_missing[row]) = (false, true);
            }
        }
        if let Some(offset) = self.per_row.offset.as_ref().filter(|_| self.skip_missing) {
            kept.iter_mut().enumerate().for_each(|(row, kept)| *kept &= !offset.get(row).is_nan());
        }
        if !kept.contains(&true) {
            let problem = if count == 0 {
                "is empty; a fit needs rows"
            } else {
                "has no complete row of positive weight"
            };
            return Err(Error::new(Reason::TooFewRows, "table", problem));
        }
        Ok((kept, is_missing.into_iter().positions(|missing| missing).collect()))
    }

    /// The response as numbers. For a loss of classes it may hold two labels, which are returned too.
    fn target(
        &self,
        response: &Expr,
        takes_labels: bool,
        is_kept: &(dyn Fn(usize) -> bool + Sync),
        context: &Context,
    ) -> Result<(Buffer<f64>, Vec<String>)> {
        let Some(name) =
            response.as_name().filter(|name| takes_labels && self.table.numbers(name).is_err())
        else {
            return Ok((response.whole(&self.table, is_kept, context)?, Vec::new()));
        };
        let (levels, codes) =
            Interned::new(response, &self.table, is_kept, context)?.learn(is_kept)?;
        if levels.len() > 2 {
            let problem =
                format!("has {} levels; a response of labels must have two", levels.len());
            return Err(Error::new(Reason::InvalidValue, "table", problem).in_column(name));
        }
        let labels = codes.iter().map(|&code| if code == MISSING { f64::NAN } else { code.into() });
        Ok((Buffer::collect(codes.len(), labels), levels))
    }
}

/// How large the model of a table is.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub features: usize,
    /// The names and levels that one fit reports.
    pub text_bytes: usize,
}

impl Estimator {
    /// What fitting will take where `formula` makes `features` of so many `rows`, with making them.
    /// More features than it can take are costed as the most, and refused once they are certain.
    pub(crate) fn cost_of_formula(
        &self,
        formula: &Formula,
        rows: usize,
        features: usize,
    ) -> Result<Cost> {
        let solved = features.min(self.with_method(|method| method.most_coefficients()));
        let (cells, count) = (rows as f64 * solved as f64, rows as f64);
        let making = Cost {
            nanoseconds: 3.0 * cells + 20.0 * count + FEATURE_NANOSECONDS * features as f64,
            bytes: 8.0 * (Footprint::ONE_DESIGN * cells + VECTORS * count)
                + FEATURE_BYTES * features as f64,
            bytes_a_thread: 0.0,
        };
        let arithmetic = formula.workload.cost(rows);
        let cost: Cost = [self.cost_of_shape(rows, solved)?, making, arithmetic].into_iter().sum();
        Ok(Cost { nanoseconds: cost.nanoseconds.max(LEAST_NANOSECONDS), ..cost })
    }
}

/// Fits a formula to a table. The model can then predict from a table with the same columns.
pub fn fit_table(
    data: &TableData<'_>,
    estimator: &Estimator,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    Expanded::new(data, estimator, context)?.fit(estimator, options, context)
}

/// A formula that has learnt its levels and knots from a table. Its features have yet to be made.
pub(crate) struct Expanded<'a> {
    data: &'a TableData<'a>,
    expansion: Expansion<'a>,
    intercept: bool,
    kept: Vec<bool>,
    target: Buffer<f64>,
    _codes: Vec<Claim>,
}

impl<'a> Expanded<'a> {
    /// Refuses an expansion that is too wide for `estimator`.
    pub fn new(data: &'a TableData<'a>, estimator: &Estimator, context: &Context) -> Result<Self> {
        // A curve is fitted to its columns as they are, and brings its own function of them.
        let of_columns = match estimator {
            Estimator::Curve(curve) => Some(curve.linear_formula(&data.table)?),
            _ => None,
        };
        let formula = of_columns.as_ref().unwrap_or(&data.formula);
        let binding = Binding::new(formula, &data.table, data.intercept, context)?;
        let (kept, missing) = data.select(&binding.columns(), context)?;
        let is_kept = &|row: usize| kept[row];
        let takes_labels = estimator.with_method(|method| method.variable().target().is_label());
        let (mut target, response_levels) =
            data.target(&binding.response, takes_labels, is_kept, context)?;
        missing.into_iter().for_each(|row| target[row] = f64::NAN);

        let (mut expansion, _codes) = binding.learn(is_kept, context)?;
        expansion.encoding.to_mut().response_levels = response_levels;
        let expanded = Self { data, expansion, intercept: binding.intercept, kept, target, _codes };
        expanded.check_width(estimator).map(|()| expanded)
    }

    pub fn extent(&self) -> Extent {
        let Expansion { encoding, width, .. } = &self.expansion;
        let names = encoding.name_bytes().saturating_mul(NAME_COPIES);
        Extent { features: *width, text_bytes: names.saturating_add(encoding.bytes()) }
    }

    fn check_width(&self, estimator: &Estimator) -> Result<()> {
        let (table, width) = (&self.data.table, self.expansion.width);
        let is_isotonic = matches!(estimator, Estimator::Isotonic(_));
        if is_isotonic && width != 1 || width == 0 && !self.intercept {
            let needed = if is_isotonic {
                "isotonic takes exactly one"
            } else {
                "with no intercept there is nothing to fit"
            };
            let problem = format!("makes {width} features; {needed}");
            return Err(Error::new(Reason::InvalidParameter, "formula", problem));
        }
        let most = (estimator.with_method(|method| method.most_coefficients()))
            .min(table.width() + MAX_ADDED_COLUMNS)
            .min(MAX_CELLS / table.rows());
        if width > most {
            let problem = format!(
                "expands to {width} columns; the limit for this estimator and these rows is {most}"
            );
            let error = Error::new(Reason::LimitExceeded, "formula", problem);
            return Err(with_widest_term(error, &self.expansion.encoding));
        }
        Ok(())
    }

    pub fn fit(self, estimator: &Estimator, options: &Options, context: &Context) -> Result<Fit> {
        let Self { data, expansion, intercept, kept, target, _codes } = self;
        let expansion = expansion.with_codes();
        let mut offset = expansion.offset(&|row| kept[row], context)?;
        if let Some((sum, given)) = offset.as_mut().zip(data.per_row.offset.as_ref()) {
            add_scaled(sum, 1.0, &given.to_vec(0..given.len()));
        }
        let features = features(&expansion, &kept, context)?;
        let (encoding, layout) = expansion.into_layout();
        let matrix = Data {
            features,
            target: target.into(),
            per_row: PerRow { offset: offset.map(Tensor::from), ..PerRow::default() }
                .or(&data.per_row),
            feature_names: Some(encoding.feature_names().into()),
            intercept,
            skip_missing: data.skip_missing,
        };
        let mut fit = fit_laid_out(&matrix, &layout, estimator, options, context)
            .map_err(|error| in_table_terms(error, &encoding))?;
        for model in fit.quantiles.iter_mut().map(|one| &mut one.model).chain([&mut fit.model]) {
            (model.needs_offset, model.formula) =
                (data.per_row.offset.is_some(), Some(encoding.clone()));
        }
        Ok(fit)
    }
}

fn features(
    expansion: &Expansion<'_>,
    kept: &[bool],
    context: &Context,
) -> Result<Option<Features<'static>>> {
    if expansion.width == 0 {
        return Ok(None);
    }
    let (count, width, run) = (kept.len(), expansion.dense_width(), expansion.run_length());
    let (mut cells, mut coded) = (Buffer::stale(count * width), expansion.blank_codes(count));
    let mut cells_left = &mut cells[..];
    let (slots, mut entries_left) =
        coded.as_mut().map_or((0, &mut [][..]), |coded| (coded.slots, &mut coded.entries[..]));
    let runs = chunks(count, run).map(|rows| {
        let cells = cells_left.split_off_mut(..rows.len() * width).unwrap_or_default();
        (cells, entries_left.split_off_mut(..rows.len() * slots).unwrap_or_default(), rows)
    });
    context.map(runs, |(cells, entries, rows)| {
        expansion.write(rows, &|row| kept[row], cells, entries)
    })?;
    let matrix = Tensor::shared(&[count, width], Dtype::Float64, bytes::Bytes::from_owner(cells))?;
    Ok(Some(Features { matrix, coded: coded.map(Arc::new) }))
}

fn with_widest_term(error: Error, encoding: &Encoding) -> Error {
    match encoding.widest_term() {
        Some((name, width @ 2..)) => {
            error.adding(format_args!("The term {} alone has {width}", quoted(&name)))
        }
        _ => error,
    }
}

/// The caller sent a table, and knows nothing of the features and the target that were made of it.
fn in_table_terms(error: Error, encoding: &Encoding) -> Error {
    match (error.whole_field(), error.reason()) {
        (Some("features" | "target"), Reason::TooFewRows) => {
            with_widest_term(error.moved_to("table"), encoding)
        }
        (Some("features"), _) => error.moved_to("table"),
        (Some("target"), _) => error.moved_to("table").in_column(&encoding.response),
        _ => error,
    }
}
