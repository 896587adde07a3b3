//! Fitting a formula to a table.

use std::sync::Arc;

use itertools::Itertools;

use super::data::{Data, MISSING, Table, require_rows};
use super::estimators::{Estimator, Footprint};
use super::formula::{Binding, Encoding, Expansion, Expr, Formula, Interned};
use super::options::Options;
use super::report::Fit;
use crate::error::{Error, Reason, Result, quoted};
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Buffer, Claim, Context, Cost, Dtype, Tensor, chunks};

/// The most columns that factors, bases and interactions may add to those of the table.
const MAX_ADDED_COLUMNS: usize = 100_000;
/// The most features in all rows together: 16 GiB of them.
const MAX_CELLS: usize = 1 << 31;
/// A formula can expand far beyond its estimate, so its job is long enough to be watched.
const LEAST_NANOSECONDS: f64 = 1e5;
/// Learning a basis holds the values, a sorted copy and two more vectors. Each row also has its
/// response, its offset and a flag.
const VECTORS: f64 = 7.0;
/// A feature's name is held by the data, the model and the summary, each with a struct about it.
const NAME_COPIES: usize = 3;
const FEATURE_BYTES: usize = 1024;

/// A table, and the formula that says what to make of it. The other fields are as in [`Data`].
#[derive(Clone, Debug)]
pub struct TableData<'a> {
    /// The columns that the formula may name.
    pub table: Table<'a>,
    /// The response and the terms.
    pub formula: Arc<Formula>,
    /// `[n]` counts.
    pub weight: Option<Tensor<'a>>,
    /// `[n]` inverse variances.
    pub precision: Option<Tensor<'a>>,
    /// `[n]` integer ids.
    pub cluster: Option<Tensor<'a>>,
    /// `[n]`, added to any offset in the formula.
    pub offset: Option<Tensor<'a>>,
    /// `[n]` binomial trials.
    pub trials: Option<Tensor<'a>>,
    /// If false, the model has no intercept, as if the formula said so.
    pub intercept: bool,
    /// Whether a missing value in a column that the formula uses drops its row.
    pub skip_missing: bool,
}

impl<'a> TableData<'a> {
    /// Unweighted rows.
    pub fn new(table: Table<'a>, formula: impl Into<Arc<Formula>>) -> Self {
        let formula = formula.into();
        Self {
            table,
            formula,
            weight: None,
            precision: None,
            cluster: None,
            offset: None,
            trials: None,
            intercept: true,
            skip_missing: false,
        }
    }

    /// A guess at the number of features that takes no look at the rows.
    pub(crate) fn least_width(&self) -> usize {
        self.formula.least_width(self.table.width())
    }

    /// Which rows take part, and which are left out for a missing value.
    fn select(&self, columns: &[&str], context: &Context) -> Result<(Vec<bool>, Vec<usize>)> {
        let count = self.table.rows();
        require_rows(
            count,
            [
                ("weight", self.weight.as_ref()),
                ("precision", self.precision.as_ref()),
                ("cluster", self.cluster.as_ref()),
                ("offset", self.offset.as_ref()),
                ("trials", self.trials.as_ref()),
            ],
        )?;
        let mut kept = vec![true; count];
        for factors in [&self.weight, &self.precision, &self.trials].into_iter().flatten() {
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
        if let Some(offset) = self.offset.as_ref().filter(|_| self.skip_missing) {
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

impl Estimator {
    /// What a formula that makes `features` of so many `rows` will take, with making them.
    pub(crate) fn cost_of_formula(&self, rows: usize, features: usize) -> Result<Cost> {
        let cost = self.cost_of_shape(rows, features)?;
        let (cells, rows) = (rows as f64 * features as f64, rows as f64);
        Ok(Cost {
            nanoseconds: (cost.nanoseconds + 3.0 * cells + 20.0 * rows).max(LEAST_NANOSECONDS),
            ..cost.plus_bytes(
                8.0 * (Footprint::ONE_DESIGN * cells + VECTORS * rows)
                    + (FEATURE_BYTES * features) as f64,
            )
        })
    }

    /// What a formula is charged before it is expanded. The rest is claimed once its width is known.
    pub(crate) fn least_cost_of_formula(&self, rows: usize, least_width: usize) -> Result<Cost> {
        self.cost_of_formula(
            rows,
            least_width.min(self.with_method(|method| method.most_coefficients())),
        )
    }
}

/// Fits a formula to a table. The model can then predict from a table with the same columns.
pub fn fit_table(
    data: &TableData<'_>,
    estimator: &Estimator,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    // A curve is fitted to its columns as they are, and brings its own function of them.
    let of_columns = match estimator {
        Estimator::Curve(curve) => Some(curve.linear_formula(&data.table)?),
        _ => None,
    };
    let binding = Binding::new(
        of_columns.as_ref().unwrap_or(&data.formula),
        &data.table,
        data.intercept,
        context,
    )?;
    let (kept, missing) = data.select(&binding.columns(), context)?;
    let is_kept = &|row: usize| kept[row];
    let takes_labels = estimator.with_method(|method| method.variable().target().is_label());
    let (mut target, response_levels) =
        data.target(&binding.response, takes_labels, is_kept, context)?;
    missing.into_iter().for_each(|row| target[row] = f64::NAN);

    let (expansion, _codes) = binding.learn(is_kept, context)?;
    let _rest = claim_rest(data, &expansion, binding.intercept, estimator, context)?;
    let mut offset = expansion.offset(is_kept, context)?;
    if let Some((sum, given)) = offset.as_mut().zip(data.offset.as_ref()) {
        add_scaled(sum, 1.0, &given.to_vec(0..given.len()));
    }
    let features = features(&expansion, &kept, context)?;
    let (encoding, layout) = expansion.into_layout();
    let expanded = Data {
        features,
        target: target.into(),
        weight: data.weight.clone(),
        precision: data.precision.clone(),
        cluster: data.cluster.clone(),
        offset: offset.map(Tensor::from).or_else(|| data.offset.clone()),
        trials: data.trials.clone(),
        feature_names: Some(encoding.feature_names().into()),
        intercept: binding.intercept,
        skip_missing: data.skip_missing,
    };
    let mut fit = super::fit_laid_out(&expanded, &layout, estimator, options, context)
        .map_err(|error| in_table_terms(error, &encoding))?;
    let formula = Some(Encoding { response_levels, ..encoding });
    for model in fit.quantiles.iter_mut().map(|one| &mut one.model).chain([&mut fit.model]) {
        (model.needs_offset, model.formula) = (data.offset.is_some(), formula.clone());
    }
    Ok(fit)
}

/// Refuses an expansion that is too wide, or claims what it takes beyond the job's cost.
fn claim_rest(
    data: &TableData<'_>,
    expansion: &Expansion<'_>,
    intercept: bool,
    estimator: &Estimator,
    context: &Context,
) -> Result<Option<Claim>> {
    let (rows, width) = (data.table.rows(), expansion.width);
    let most = (estimator.with_method(|method| method.most_coefficients()))
        .min(data.table.width() + MAX_ADDED_COLUMNS)
        .min(MAX_CELLS / rows);
    let is_isotonic = matches!(estimator, Estimator::Isotonic(_));
    if is_isotonic && width != 1 || width == 0 && !intercept {
        let needed = if is_isotonic {
            "isotonic takes exactly one"
        } else {
            "with no intercept there is nothing to fit"
        };
        return Err(Error::new(
            Reason::InvalidParameter,
            "formula",
            format!("makes {width} features; {needed}"),
        ));
    }
    if width > most {
        let problem = format!(
            "expands to {width} columns; the limit for this estimator and these rows is {most}"
        );
        return Err(with_widest_term(
            Error::new(Reason::LimitExceeded, "formula", problem),
            &expansion.encoding,
        ));
    }
    let threads = rayon::current_num_threads();
    let needed = estimator
        .cost_of_formula(rows, width)?
        .bytes_on(threads)
        .saturating_add(expansion.encoding.name_bytes().saturating_mul(NAME_COPIES));
    let charged = estimator.least_cost_of_formula(rows, data.least_width())?.bytes_on(threads);
    context.claim(needed.saturating_sub(charged) / size_of::<f64>())
}

fn features(
    expansion: &Expansion<'_>,
    kept: &[bool],
    context: &Context,
) -> Result<Option<Tensor<'static>>> {
    let (width, run) = (expansion.width, expansion.run_length());
    if width == 0 {
        return Ok(None);
    }
    let mut cells = Buffer::stale(kept.len() * width);
    context.map(chunks(kept.len(), run).zip(cells.chunks_mut(run * width)), |(rows, out)| {
        expansion.write(rows, &|row| kept[row], out)
    })?;
    Tensor::shared(&[kept.len(), width], Dtype::Float64, bytes::Bytes::from_owner(cells)).map(Some)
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
