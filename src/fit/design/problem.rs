//! A table in working coordinates, ready for an estimator.

use std::borrow::Cow;

use itertools::{Itertools, izip};

use super::panels::Panels;
use super::sent::SentRows;
use super::{Axis, Design, Leverage, Noise, Standardization, rank, sparse};
use crate::error::{Error, Reason, Result};
use crate::fit::data::{Coded, Entry, Rows};
use crate::fit::robust::{Jets, PIECE, RowWeights, ScaleRule};
use crate::loss::PointwiseLoss;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, binade, dot};
use crate::numeric::{Buffer, Compressed, Context, WIDEST, median};

/// Vectors with an entry for each row have the design's padded length, with weight 0 in the padding.
pub struct Problem {
    pub design: Design,
    pub standardization: Standardization,
    pub target: Buffer<f64>,
    /// Added to each score, under a loss that is not a function of the residual.
    pub offset: Option<Vec<f64>>,
    /// The weights sum to 1, so weighted sums are means.
    pub weights: Buffer<f64>,
    pub weights_are_equal: bool,
    /// The number of observations.
    pub count: f64,
    /// Whether each row is one observation, whatever its weight.
    pub is_sampled: bool,
    /// What one working unit of residual is in the target's units, at precision 1.
    pub residual_unit: f64,
    /// The degrees of freedom that absorbed and random levels take, less those that smoothing gives back.
    pub spent: f64,
    /// X' W X, once the columns are known to be independent.
    pub gram: Option<Cholesky>,
}

impl Problem {
    /// The problem for an estimator that has no penalty, and whose fit does not depend on the target's units.
    pub fn equivariant(rows: &Rows<'_>, leverage: Leverage, context: &Context) -> Result<Self> {
        Self::unconditioned(rows, context)?.conditioned(rows, leverage)
    }

    /// As [`Problem::equivariant`], with the columns as they are.
    pub fn unconditioned(rows: &Rows<'_>, context: &Context) -> Result<Self> {
        rows.require_enough()?;
        let mut roots = rows.precision_roots();
        let root_unit = roots.clone().map_or(1.0, |mut roots| binade(median(&mut roots)));
        roots.iter_mut().flatten().for_each(|root| *root /= root_unit);
        let mut problem =
            Self::new(rows, Standardization::measure(rows), roots.as_deref(), context)?;
        problem.residual_unit *= root_unit;
        Ok(problem)
    }

    /// Refuses collinear columns, and makes the rest safe for normal equations.
    pub fn conditioned(mut self, rows: &Rows<'_>, leverage: Leverage) -> Result<Self> {
        self.gram = rank::condition(
            &|found| found.refusal(rows),
            &mut self.design,
            &mut self.standardization,
            &self.weights,
            leverage,
        )?;
        Ok(self)
    }

    /// The problem on these rows alone, with these weights.
    pub fn select_rows(
        &self,
        rows: &[usize],
        weights: impl ExactSizeIterator<Item = f64>,
    ) -> Result<Self> {
        self.select_rows_in(rows, with_room(weights), self.context())
    }

    /// The problem of a table that has only these rows, to be solved in `context`.
    pub fn part(&self, rows: &[usize], context: &Context) -> Result<Self> {
        let share = self.weight_of(rows);
        let weights = with_room(rows.iter().map(|&row| self.weights[row] / share));
        Ok(Self { count: self.count * share, ..self.select_rows_in(rows, weights, context)? })
    }

    /// The fraction of the weight that these rows have.
    pub fn weight_of(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| self.weights[row]).sum()
    }

    fn select_rows_in(
        &self,
        rows: &[usize],
        weights: Buffer<f64>,
        context: &Context,
    ) -> Result<Self> {
        let design = self.design.select_rows(rows, context)?;
        let select = |all: &[f64]| with_room(rows.iter().map(|&row| all[row]));
        let offset =
            self.offset.as_deref().map(|own| select(own).padded(design.padded_rows()).into_vec());
        Ok(Self { offset, ..self.with_rows(design, select(&self.target), weights) })
    }

    /// The same columns, on other rows that have no offset.
    pub(super) fn with_rows(
        &self,
        design: Design,
        target: Buffer<f64>,
        weights: Buffer<f64>,
    ) -> Self {
        Self {
            weights_are_equal: weights.iter().all(|&weight| weight == weights[0]),
            target: target.padded(design.padded_rows()),
            weights: weights.padded(design.padded_rows()),
            design,
            offset: None,
            standardization: self.standardization.clone(),
            gram: None,
            ..*self
        }
    }

    /// The problem on these columns alone, which start with the intercept if there is one.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        self.with_design(self.design.select_columns(columns), self.standardization.select(columns))
    }

    /// The same rows, described by other columns.
    pub fn with_design(&self, design: Design, standardization: Standardization) -> Self {
        Self {
            design,
            standardization,
            target: self.target.clone(),
            offset: self.offset.clone(),
            weights: self.weights.clone(),
            gram: None,
            ..*self
        }
    }

    /// Puts `rows` in the coordinates of `standardization`, each times its entry of `roots`.
    pub fn new(
        rows: &Rows<'_>,
        mut standardization: Standardization,
        roots: Option<&[f64]>,
        context: &Context,
    ) -> Result<Self> {
        let data = rows.data;
        let design = working_design(rows, &standardization, roots, context)?;
        let (center, factor) = (standardization.target.center, standardization.target.unit.recip());
        let mut target = Buffer::stale(design.padded_rows());
        rows.gather_into(&rows.target, &mut target[..design.rows()]);
        target.iter_mut().for_each(|value| *value = (*value - center) * factor);
        target[design.rows()..].fill(0.0);
        target.iter_mut().zip(roots.unwrap_or_default()).for_each(|(value, root)| *value *= root);
        target.iter_mut().for_each(|value| *value = value.clamp(-LARGEST, LARGEST));
        let weights_are_equal = data.per_row.weight.as_ref().is_none_or(|weight| {
            rows.kept.iter().all(|&row| weight.get(row) == weight.get(rows.kept[0]))
        });
        let weights = match rows.counts() {
            Some(counts) => with_room(counts.into_iter().map(|count| count / rows.count)),
            None => with_room(std::iter::repeat_n(rows.count.recip(), design.rows())),
        };
        let weights = weights.padded(design.padded_rows());
        let offset = rows.offset.map(|offset| {
            let offset = rows.gather(offset);
            // The intercept takes up the offset's middle, so that a solver starts near the scores.
            let middle = if data.intercept { median(&mut offset.clone()) } else { 0.0 };
            standardization.target.center = -middle;
            let centred = offset.into_iter().map(|entry| (entry - middle).clamp(-LARGEST, LARGEST));
            centred.pad_using(design.padded_rows(), |_| 0.0).collect()
        });
        Ok(Self {
            design,
            offset,
            residual_unit: standardization.target.unit,
            standardization,
            target,
            weights,
            weights_are_equal,
            count: rows.count,
            is_sampled: rows.mean_weight.is_some(),
            spent: 0.0,
            gram: None,
        })
    }

    pub fn context(&self) -> &Context {
        self.design.context()
    }

    /// Whether it has so many rows for each column that its objectives are smooth, and a sample's are like them.
    pub fn is_tall(&self) -> bool {
        const LEAST_ROWS: usize = 20_000;
        const ROWS_A_COLUMN: usize = 1_000;
        self.design.rows() >= LEAST_ROWS.max(ROWS_A_COLUMN * self.design.columns())
    }

    pub fn row_weights(&self) -> RowWeights<'_> {
        RowWeights {
            values: &self.weights,
            rows: self.design.rows(),
            are_equal: self.weights_are_equal,
            context: self.context(),
        }
    }

    /// How small a residual at these working coefficients can be told from 0.
    pub fn noise(&self, coefficients: &[f64]) -> Noise {
        self.standardization.noise(coefficients)
    }

    /// The rule of an S-estimate's scale, which allows for the degrees of freedom.
    pub fn s_scale(&self) -> ScaleRule {
        ScaleRule::Bisquare { mean: self.s_mean() }
    }

    /// The mean of chi at an S-estimate's scale.
    pub fn s_mean(&self) -> f64 {
        0.5 * (1.0 - self.design.columns() as f64 / self.count)
    }

    /// The residual degrees of freedom, n - p.
    pub fn residual_degrees(&self) -> f64 {
        self.count - self.design.columns() as f64 - self.spent
    }

    /// Those of Student's t for independent rows. Unequal sampling weights leave fewer (Kish 1965).
    pub fn effective_degrees(&self) -> f64 {
        let design_effect =
            if self.is_sampled { self.count * dot(&self.weights, &self.weights) } else { 1.0 };
        self.residual_degrees() / design_effect
    }

    /// How many times an ordinary observation's say one of a row of this `weight` has. Under counts,
    /// a heavy row is many ordinary observations.
    pub fn say(&self, weight: f64) -> f64 {
        if self.is_sampled { self.count * weight } else { 1.0 }
    }

    /// What each row's variance is multiplied by in that of a weighted mean, times the count.
    pub fn variance_weights(&self) -> Cow<'_, [f64]> {
        match self.is_sampled {
            true => self.weights.iter().map(|&weight| weight * self.say(weight)).collect(),
            false => self.weights[..].into(),
        }
    }

    /// Each row's linear predictor, with its offset.
    pub fn scores(&self, coefficients: &[f64]) -> Result<Buffer<f64>> {
        let mut scores = self.design.times(coefficients)?;
        self.offset.iter().for_each(|offset| self.add_scaled(&mut scores, 1.0, offset));
        Ok(scores)
    }

    /// The part of `scores` that the coefficients give.
    pub fn without_offset<'a>(&self, scores: &'a [f64]) -> Cow<'a, [f64]> {
        match &self.offset {
            Some(offset) => {
                self.by_row(scores, offset, |score, offset| score - offset).into_vec().into()
            }
            None => scores.into(),
        }
    }

    /// Fitted minus target, the sign that losses take.
    pub fn residuals(&self, coefficients: &[f64]) -> Result<Buffer<f64>> {
        let mut residuals = self.scores(coefficients)?;
        self.add_scaled(&mut residuals, -1.0, &self.target);
        Ok(residuals)
    }

    pub fn least_squares(&self) -> Result<Vec<f64>> {
        let weighted = self.by_row(&self.target, &self.weights, |target, weight| target * weight);
        Ok(self.gram.as_ref().ok_or_else(too_wild)?.solve(self.design.transposed_times(&weighted)?))
    }

    /// `function` of each row's entries in `left` and `right`.
    pub fn by_row(
        &self,
        left: &[f64],
        right: &[f64],
        function: impl Fn(f64, f64) -> f64 + Sync,
    ) -> Buffer<f64> {
        let mut out = Buffer::stale(left.len());
        let pieces =
            izip!(out.chunks_mut(PIECE), left.chunks(PIECE), right[..left.len()].chunks(PIECE));
        self.context().map_to_end(pieces, |(out, left, right)| {
            izip!(out, left, right).for_each(|(out, &left, &right)| *out = function(left, right));
        });
        out
    }

    /// `out += factor * values`, for vectors with an entry a row.
    pub fn add_scaled(&self, out: &mut [f64], factor: f64, values: &[f64]) {
        let pieces = out.chunks_mut(PIECE).zip(values.chunks(PIECE));
        self.context().map_to_end(pieces, |(out, values)| add_scaled(out, factor, values));
    }

    /// `loss` at each of `predictions` against `targets`.
    pub fn jets(&self, loss: &PointwiseLoss, predictions: &[f64], targets: &[f64]) -> Jets {
        Jets::new(loss, predictions, Some(targets), self.row_weights())
    }

    /// `loss` at each of `residuals`.
    pub fn residual_jets(&self, loss: &PointwiseLoss, residuals: &[f64]) -> Jets {
        Jets::new(loss, residuals, None, self.row_weights())
    }
}

/// A vector of `values` that padding will not move.
fn with_room(values: impl ExactSizeIterator<Item = f64>) -> Buffer<f64> {
    Buffer::collect(values.len().next_multiple_of(WIDEST), values)
}

fn working_design(
    rows: &Rows<'_>,
    standardization: &Standardization,
    roots: Option<&[f64]>,
    context: &Context,
) -> Result<Design> {
    if let Some((matrix, used)) = rows.data.sparse_features().zip(standardization.used.as_ref()) {
        let coded = sparse::working_rows(matrix, rows, (standardization, used), roots, context)?;
        return Ok(Design::build(rows.kept.len(), 0, context, |_, _| ())?.beside(Some(coded)));
    }
    let given = rows.data.dense_features();
    let coded = given.and_then(|features| features.coded.as_deref());
    let axes: Cow<'_, [Axis]> = match coded {
        Some(coded) => coded.dense.iter().map(|&column| standardization.features[column]).collect(),
        None => standardization.features[..].into(),
    };
    let sent = SentRows::new(given, &rows.kept, (standardization.intercept, &axes), roots);
    let dense = Design { panels: Panels::of(&sent, context)?, coded: None };
    Ok(dense.beside(coded.map(|coded| working_codes(coded, &rows.kept, standardization, roots))))
}

/// The `kept` rows of `coded` in working units, with the intercept's column before all others.
fn working_codes(
    coded: &Coded,
    kept: &[usize],
    standardization: &Standardization,
    roots: Option<&[f64]>,
) -> Coded {
    let first = usize::from(standardization.intercept);
    let mut rows = Compressed::with_capacity(kept.len(), coded.rows.entries());
    for (place, &row) in kept.iter().enumerate() {
        rows.push(coded.row(row).map(|Entry { column, value }| {
            let scaled = (value / standardization.features[column].unit).clamp(-LARGEST, LARGEST);
            (
                column + first,
                (scaled * roots.map_or(1.0, |roots| roots[place])).clamp(-LARGEST, LARGEST),
            )
        }));
    }
    let dense = (0..first).chain(coded.dense.iter().map(|column| column + first)).collect();
    Coded { columns: coded.columns + first, dense, rows }
}

/// Working values stop here, which is as far from the bulk as infinity for every purpose of a fit.
pub(super) const LARGEST: f64 = 1e300;

/// The error for arithmetic that overflowed although every column was scaled.
pub fn too_wild() -> Error {
    Error::new(
        Reason::Overflow,
        "features",
        "holds values so far apart, from each other or from the target's, that the fit overflows float64",
    )
}
