//! What a fit and its reply will take, from the size of its table.

use super::cost::DesignSize;
use super::{Estimator, Footprint, Path, PenalizedEstimator, TargetKind};
use crate::error::{Error, Reason, Result};
use crate::fit::data::Data;
use crate::fit::limits::{
    MAX_CELLS, MAX_CLASSES, MAX_COEFFICIENTS, MAX_QUANTILES, require_class_room,
};
use crate::numeric::Cost;

/// A sparse matrix is quicker to fit as a dense one if it has at most this many cells, or at most
/// `CELLS_AN_ENTRY` for each of its entries.
const FEW_CELLS: usize = 1 << 14;
const CELLS_AN_ENTRY: usize = 2;

#[derive(Clone, Copy)]
pub struct TableSize {
    pub rows: usize,
    pub features: usize,
    /// Those of a sparse matrix.
    pub entries: Option<usize>,
    /// How many scores the fit gives a row: one, or one for each class.
    pub outputs: usize,
}

impl TableSize {
    pub fn dense(rows: usize, features: usize) -> Self {
        Self { rows, features, entries: None, outputs: 1 }
    }

    pub fn of(data: &Data<'_>) -> Self {
        let entries = data.sparse_features().map(|sparse| sparse.entries());
        Self { entries, ..Self::dense(data.row_count(), data.feature_count()) }
    }
}

impl Estimator {
    /// How many coefficients one plane of its reply has, for so many `features`.
    pub(crate) fn reported_width(&self, features: usize) -> usize {
        match self {
            Self::Curve(curve) => features.max(curve.parameter_count()),
            _ => features,
        }
    }

    /// How many whole fits its reply holds, and how many more sets of coefficients.
    pub(crate) fn reported_fits(&self, size: TableSize) -> (usize, usize) {
        match self {
            Self::Quantiles { taus } => (2 * taus.len().min(MAX_QUANTILES) + 1, 0),
            Self::Penalized(PenalizedEstimator { cross_validation: Some(validation), .. }) => {
                let is_sparse = self.keeps_sparse(size);
                (
                    1,
                    Path::reported_planes(
                        validation.penalty_count(),
                        size.outputs,
                        size.features,
                        is_sparse,
                    ),
                )
            }
            _ => (1, 0),
        }
    }

    pub(crate) fn may_report_covariance(&self) -> bool {
        !matches!(self, Self::Penalized(penalized) if !penalized.has_errors())
    }

    /// The memory of the draws in its reply, for so many `features` and `levels` of random terms.
    pub(crate) fn reported_draw_bytes(
        &self,
        features: usize,
        levels: usize,
        diagnostics: bool,
    ) -> f64 {
        match self {
            Self::Bayes(bayes) => bayes.reply_bytes(features, levels, diagnostics),
            _ => 0.0,
        }
    }

    /// Whether it fits a table of this `size` as the sparse matrix that it is.
    pub(in crate::fit) fn keeps_sparse(&self, size: TableSize) -> bool {
        let TableSize { rows, features, entries: Some(entries), .. } = size else { return false };
        let is_full = rows.saturating_mul(features) <= FEW_CELLS.max(CELLS_AN_ENTRY * entries);
        self.with_method(|method| {
            method.takes_sparse() && (!is_full || features > method.most_coefficients())
        })
    }

    /// Refuses a sparse matrix of this `size` if it is too large to be made dense for this estimator.
    pub(in crate::fit) fn require_fillable(
        &self,
        TableSize { rows, features, .. }: TableSize,
    ) -> Result<()> {
        let most = self.with_method(|method| method.most_coefficients()).max(MAX_COEFFICIENTS);
        let most = most.min(MAX_CELLS / rows.max(1));
        if features <= most {
            return Ok(());
        }
        let problem = format!(
            "has {features} columns. This fit would make it dense, and then takes at most {most} for {rows} rows; penalized with l1 or l2 keeps it sparse"
        );
        Err(Error::new(Reason::LimitExceeded, "sparse_features", problem))
    }

    pub(crate) fn check_shapes(&self, data: &Data<'_>) -> Result<()> {
        match self.with_method(|method| method.target_kind()) {
            TargetKind::Survival => data.check_outcome_shape(),
            _ => data.check_shapes(),
        }
    }

    /// How many scores it gives a row of `data`. A target that it will refuse counts for one.
    pub(crate) fn outputs(&self, data: &Data<'_>) -> usize {
        if self.with_method(|method| method.target_kind()) != TargetKind::Classes {
            return 1;
        }
        let rows = data.target.len();
        let is_weighed = |&row: &usize| data.per_row.keeps(row);
        let classes = (0..rows).filter(is_weighed).map(|row| data.target.get(row));
        let is_class = |class: &f64| class.fract() == 0.0 && *class < rows.min(MAX_CLASSES) as f64;
        let count = classes.filter(is_class).fold(0.0, f64::max) as usize + 1;
        require_class_room(count, rows, data.feature_count()).map_or(1, |()| count)
    }

    pub(crate) fn cost(&self, size: TableSize) -> Result<Cost> {
        let dense = TableSize { entries: None, ..size };
        match self {
            Self::Penalized(penalized) if self.keeps_sparse(size) => {
                Ok(penalized.iterative_cost(size))
            }
            _ if size.entries.is_some() => {
                self.require_fillable(size)?;
                let cells = size.rows as f64 * size.features as f64;
                Ok(self
                    .cost(dense)?
                    .plus_bytes(8.0 * Footprint::ONE_DESIGN * cells)
                    .plus_time(cells))
            }
            Self::Penalized(penalized)
                if self.with_method(|method| method.target_kind()) != TargetKind::Numbers =>
            {
                Ok(penalized.iterative_cost(size))
            }
            _ => self.with_method(|method| method.cost(DesignSize::new(size.rows, size.features))),
        }
    }
}
