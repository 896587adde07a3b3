//! What predicting from a model will take.

use super::credible::Credible;
use super::{GroupEffects, Model, ModelKind, TableQuery};
use crate::expression::{Expr, Scratch, Workload};
use crate::fit::formula::Basis;
use crate::numeric::Cost;

/// Checking a byte of a model's names, levels and knots takes about this long.
const NANOSECONDS_A_BYTE: f64 = 2.0;

/// All that a prediction's cost needs of its model. It is measured once, however many items share the model.
#[derive(Clone, Copy)]
pub(crate) struct ModelSize {
    planes: f64,
    /// The coefficients of one plane, with the intercept.
    side: f64,
    /// The entries of its covariances.
    covariance: f64,
    /// How many draws its posterior has, and how many numbers.
    draws: f64,
    drawn: f64,
    /// The parts of a curve's expression.
    steps: f64,
    factors: f64,
    /// The factors of its absorbed and random terms, and one more for each term.
    groups: f64,
    /// That of its formula's expressions.
    arithmetic: Workload,
    /// Of its names, levels and knots.
    bytes: f64,
    /// Of the names of its columns, which are looked up for each run of rows.
    name_bytes: f64,
    run_length: f64,
    is_planar: bool,
}

impl Model {
    pub(crate) fn size(&self) -> ModelSize {
        let planes = self.scores_a_row() as f64;
        let side = self.feature_count().max(self.coefficients.len()) as f64 + 1.0;
        let has_errors = self.uncertainties().flatten().next().is_some();
        let variables = || self.formula.iter().flat_map(|formula| &formula.variables);
        let expressions = || {
            let offsets = self.formula.iter().flat_map(|formula| &formula.offsets);
            let groups = self.groups.iter().flat_map(|group| group.grouping.expressions());
            variables().map(|variable| &variable.argument).chain(offsets).chain(groups)
        };
        let feature_names: usize = self.feature_names.iter().map(String::len).sum();
        let name_bytes = match self.formula {
            Some(_) => expressions().map(Expr::name_bytes).sum(),
            None => feature_names,
        };
        let knots = match &self.kind {
            ModelKind::Isotonic(knots) => 2 * size_of_val(&knots.x[..]),
            _ => 0,
        };
        let formula = self.formula.as_ref().map_or(0, |formula| formula.bytes());
        let groups = self.groups.iter().map(|group| GroupEffects::most_bytes(&group.grouping, 0));
        ModelSize {
            groups: self.groups.iter().map(|group| group.grouping.factors.len() + 1).sum::<usize>()
                as f64,
            planes,
            side,
            covariance: if has_errors { planes * side * side } else { 0.0 },
            draws: self
                .posterior
                .as_ref()
                .map_or(0.0, |own| own.draws(self.feature_count()) as f64),
            drawn: self.posterior.as_ref().map_or(0.0, |own| own.numbers().count() as f64),
            steps: self.as_curve().map_or(0.0, |curve| curve.expression.size() as f64),
            factors: variables().filter(|own| matches!(own.basis, Basis::Levels(_))).count() as f64,
            arithmetic: Workload::of(expressions()),
            bytes: (feature_names + knots + formula + groups.sum::<usize>()) as f64,
            name_bytes: name_bytes as f64,
            run_length: self.run_length(false) as f64,
            is_planar: self.is_planar(),
        }
    }
}

impl ModelSize {
    /// What `rows` will take.
    pub fn cost(&self, rows: &TableQuery<'_>) -> Cost {
        let Self { planes, side, covariance, steps, factors, bytes, run_length, .. } = *self;
        // A baseline's rows are made too, and their differences take as much again.
        let count = rows.rows() as f64 * if rows.baseline.is_some() { 3.0 } else { 1.0 };
        let intervals = rows.query.level.map_or(0.0, |_| covariance / 2.0);
        let expansion = rows.table.as_ref().map_or(0.0, |_| side);
        let arithmetic = self.arithmetic.cost(rows.rows());
        let entries = rows.sparse_features.as_ref().map_or(0.0, |sparse| sparse.entries() as f64);
        let dense_side = if rows.sparse_features.is_some() && self.is_planar && covariance == 0.0 {
            0.0
        } else {
            side
        };
        let each_row = planes * (40.0 + 2.0 * dense_side)
            + 20.0 * (steps + expansion)
            + intervals * (1.0 + self.groups)
            + 100.0 * self.groups
            + self.name_bytes / run_length;
        let draws = rows.query.level.map_or(0.0, |_| self.draws);
        let credible = Credible::cost(count, draws, side + self.groups).plus_time(self.drawn);
        credible.beside(Cost {
            nanoseconds: count * each_row
                + (5.0 + 2.0 * planes) * entries
                + 200.0 * (planes * dense_side + steps + expansion)
                + planes * side
                + covariance
                + NANOSECONDS_A_BYTE * bytes
                + arithmetic.nanoseconds,
            bytes: count * (72.0 * planes + 4.0 * factors + 64.0 * self.groups)
                + 96.0 * intervals
                + 512.0 * expansion
                + 20.0 * entries,
            bytes_a_thread: 40.0 * (dense_side + 8.0) * count.min(run_length)
                + Scratch::BYTES_A_STEP * steps
                + 3.0 * bytes
                + arithmetic.bytes_a_thread,
        })
    }
}
