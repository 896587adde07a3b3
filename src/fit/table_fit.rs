//! Fitting a formula to a table.

use std::sync::Arc;

use itertools::Itertools;

use super::data::{Coded, Data, Features, GroupColumn, Layout, PerRow, Table};
use super::estimators::{Estimator, Footprint, TableSize, TargetKind};
use super::formula::{Binding, Encoding, Expansion, Formula, Learnt, ResponseKind, ResponseValues};
use super::limits::{MAX_CELLS, MAX_COEFFICIENTS, require_class_room};
use super::matrix_fit::fit_laid_out;
use super::model::GroupEffects;
use super::options::Options;
use super::report::Fit;
use super::warning::Warning;
use crate::error::{Error, Reason, Result, quoted};
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Buffer, Claim, Context, Cost, Dtype, Tensor, chunks};

/// The most columns that factors, bases and interactions may add to those of the table.
const MAX_ADDED_COLUMNS: usize = 100_000;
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
            size: TableSize::dense(self.table.rows(), self.formula.least_width(self.table.width())),
            text_bytes: NAME_COPIES * (names + self.formula.text_bytes()),
            effect_bytes: 0,
            levels: 0,
        }
    }

    /// Which rows take part, and which are left out for a missing value.
    fn select(&self, columns: &[&str], context: &Context) -> Result<(Vec<bool>, Vec<usize>)> {
        let count = self.table.rows();
        self.per_row.require_rows(count)?;
        let mut kept = (0..count).map(|row| self.per_row.keeps(row)).collect_vec();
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
}

/// How large the model of a table is.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub size: TableSize,
    /// The names and levels that one fit reports.
    pub text_bytes: usize,
    /// The labels and the effects of its absorbed factors and random terms.
    pub effect_bytes: usize,
    /// How many effects those have.
    pub levels: usize,
}

impl Estimator {
    /// What fitting will take where `formula` makes a table of this `size`, with making it.
    /// More features than it can take are costed as the most, and refused once they are certain.
    pub(crate) fn cost_of_formula(&self, formula: &Formula, size: TableSize) -> Result<Cost> {
        let TableSize { rows, features, .. } = size;
        let solved = features.min(self.with_method(|method| method.most_coefficients()));
        let (cells, count) = (rows as f64 * solved as f64, rows as f64);
        let making = Cost {
            nanoseconds: 3.0 * cells + 20.0 * count + FEATURE_NANOSECONDS * features as f64,
            bytes: 8.0 * (Footprint::ONE_DESIGN * cells + VECTORS * count)
                + FEATURE_BYTES * features as f64,
            bytes_a_thread: 0.0,
        };
        let arithmetic = formula.workload.cost(rows);
        let cost: Cost = [self.cost(TableSize { features: solved, ..size })?, making, arithmetic]
            .into_iter()
            .sum();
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
    target: Tensor<'static>,
    /// The labels of a loss of classes.
    classes: Vec<String>,
    groups: Vec<GroupColumn>,
    warning: Option<Warning>,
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
        let kind = estimator.with_method(|method| match method.target_kind() {
            TargetKind::Numbers if method.variable().target().is_label() => ResponseKind::TwoLabels,
            TargetKind::Numbers => ResponseKind::Numbers,
            TargetKind::Classes => ResponseKind::Classes,
            TargetKind::Survival => ResponseKind::Survival,
        });
        let ResponseValues { mut values, levels } =
            binding.response.target(kind, &data.table, is_kept, context)?;
        let width = values.len() / kept.len();
        missing.into_iter().for_each(|row| values[row * width] = f64::NAN);
        let shape = [kept.len(), width];
        let target =
            Tensor::shared(&shape[..width], Dtype::Float64, bytes::Bytes::from_owner(values))?;

        let Learnt { mut expansion, groups, warning, memory: _codes } =
            binding.learn(is_kept, context)?;
        let (classes, two_labels) =
            if kind == ResponseKind::Classes { (levels, Vec::new()) } else { (Vec::new(), levels) };
        expansion.encoding.to_mut().response_levels = two_labels;
        require_class_room(classes.len(), kept.len(), expansion.width)
            .map_err(|error| in_table_terms(error, &expansion.encoding))?;
        let expanded = Self {
            data,
            expansion,
            intercept: binding.intercept,
            kept,
            target,
            classes,
            groups,
            warning,
            _codes,
        };
        expanded.check_width(estimator).map(|()| expanded)
    }

    pub fn extent(&self) -> Extent {
        let Expansion { encoding, width, .. } = &self.expansion;
        let size = TableSize {
            outputs: self.classes.len().max(1),
            ..TableSize::dense(self.kept.len(), *width)
        };
        let names = encoding.name_bytes().saturating_mul(NAME_COPIES + self.classes.len());
        let labels: usize = self.classes.iter().map(String::len).sum();
        let effects =
            self.groups.iter().map(|group| GroupEffects::most_bytes(&group.grouping, *width));
        let text_bytes = names.saturating_add(encoding.bytes() + labels);
        let levels = self.groups.iter().map(|group| group.grouping.count()).sum();
        Extent { size, text_bytes, effect_bytes: effects.sum(), levels }
    }

    fn is_grouped(&self) -> bool {
        !self.groups.is_empty() || self.expansion.has_smooth_terms()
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
            .min(if self.is_grouped() { MAX_COEFFICIENTS } else { usize::MAX })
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
        let is_grouped = self.is_grouped();
        let Self { data, expansion, intercept, kept, target, classes, groups, warning, _codes } =
            self;
        // Taking out the levels' means, or a smooth term's roughness, mixes the columns.
        let expansion = if is_grouped { expansion } else { expansion.with_codes() };
        let mut offset = expansion.offset(&|row| kept[row], context)?;
        if let Some((sum, given)) = offset.as_mut().zip(data.per_row.offset.as_ref()) {
            add_scaled(sum, 1.0, &given.to_vec(0..given.len()));
        }
        let features = features(&expansion, &kept, context)?;
        let (encoding, layout) = expansion.into_layout()?;
        let matrix = Data {
            features,
            target,
            per_row: PerRow { offset: offset.map(Tensor::from), ..PerRow::default() }
                .or(&data.per_row),
            feature_names: Some(encoding.feature_names().into()),
            intercept,
            skip_missing: data.skip_missing,
        };
        let layout = Layout { classes, groups, ..layout };
        let mut fit = fit_laid_out(&matrix, &layout, estimator, options, context)
            .map_err(|error| in_table_terms(error, &encoding))?;
        for model in fit.quantiles.iter_mut().map(|one| &mut one.model).chain([&mut fit.model]) {
            (model.needs_offset, model.formula) =
                (data.per_row.offset.is_some(), Some(encoding.clone()));
        }
        fit.warnings.extend(warning);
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
        coded.as_mut().map_or((0, &mut [][..]), |coded| (coded.a_row, &mut coded.entries[..]));
    let runs = chunks(count, run).map(|rows| {
        let cells = cells_left.split_off_mut(..rows.len() * width).unwrap_or_default();
        (cells, entries_left.split_off_mut(..rows.len() * slots).unwrap_or_default(), rows)
    });
    context.map(runs, |(cells, entries, rows)| {
        expansion.write(rows, &|row| kept[row], cells, entries)
    })?;
    Features::of_cells([count, width], cells, coded.map(Coded::from)).map(Some)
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
