//! What a penalised fit will take.

use super::{LinearLoss, PenalizedEstimator};
use crate::fit::estimators::cost::DesignSize;
use crate::fit::estimators::{Footprint, TableSize};
use crate::fit::limits::MAX_COEFFICIENTS;
use crate::fit::solve::convex;
use crate::numeric::Cost;

/// A lasso's working set is expected to reach this many columns.
const TYPICAL_SUPPORT: f64 = 200.0;
/// An iterative solve takes about so many nanoseconds for each entry and output.
const NANOSECONDS_AN_ENTRY: f64 = 100.0;
/// It holds about so many vectors with a number for each output and row, and as many for each output
/// and column.
const VECTORS: f64 = 14.0;

impl PenalizedEstimator {
    /// For a pointwise loss and dense features.
    pub(super) fn dense_cost(&self, shape: DesignSize) -> Cost {
        let one = self.cost_of_one(shape, self.has_l1());
        self.cost_of_all(shape, one, self.cost_of_one(shape, true))
    }

    /// For a fit that is only solved directly where that is found to be quick, which claims its own memory.
    pub(in crate::fit::estimators) fn iterative_cost(&self, size: TableSize) -> Cost {
        /// The bytes of a sparse entry, which centring may double, and those that each declared column
        /// takes while the used ones are found.
        const ENTRY_BYTES: f64 = 24.0;
        const DECLARED_BYTES: f64 = 24.0;
        /// A line search of Cox's loss holds three cohorts, beside the subjects in their order.
        const COHORT_BYTES: f64 = 376.0;
        let (rows, width, outputs) =
            (size.rows as f64, size.features as f64 + 1.0, size.outputs as f64);
        let (entries, entry_bytes) = match size.entries {
            Some(entries) => (entries as f64 + rows, ENTRY_BYTES),
            None => (rows * width, 8.0 * Footprint::ONE_DESIGN),
        };
        let columns = width.min(entries);
        let squares = if self.is_penalized() {
            0.0
        } else {
            Footprint::IRLS.squares * columns.min(rows).powi(2)
        };
        let one = Cost {
            nanoseconds: 2e5 + outputs * (NANOSECONDS_AN_ENTRY * (entries + rows) + 10.0 * width),
            bytes: entries * (entry_bytes + outputs / 2.0)
                + width * (DECLARED_BYTES + 8.0 * outputs)
                + 8.0 * (VECTORS * (outputs + 1.0) * (rows + 32.0 + columns) + squares),
            bytes_a_thread: 0.0,
        };
        let is_cox = matches!(self.loss, LinearLoss::Cox(_));
        let one = one.plus_bytes(if is_cox { COHORT_BYTES * rows } else { 0.0 });
        let shape = DesignSize { rows, columns: entries / rows.max(1.0) };
        self.cost_of_all(shape, one, one)
    }

    /// From the cost of `one` solve, and of a `lasso`.
    fn cost_of_all(&self, shape: DesignSize, one: Cost, lasso: Cost) -> Cost {
        /// Finding a width takes about this many fits of a lasso.
        const PILOT_FITS: f64 = 4.0;
        /// A written loss with kinks is evaluated about so many times at each row.
        const EVALUATIONS: f64 = 1_000.0;
        let written =
            self.loss.as_pointwise().map(|loss| loss.extra_cost(EVALUATIONS * shape.rows));
        let mut cost = one.beside(written.unwrap_or_default());
        if let Some(validation) = &self.cross_validation {
            cost = validation.cost(shape, cost, self.loss.has_kinks());
        }
        cost.plus_time(self.scaled_loss.as_ref().map_or(0.0, |_| PILOT_FITS * lasso.nanoseconds))
    }

    fn has_l1(&self) -> bool {
        self.l1 > 0.0 || self.cross_validation.as_ref().is_some_and(|own| own.l1_ratio > 0.0)
    }

    fn cost_of_one(&self, shape: DesignSize, has_l1: bool) -> Cost {
        let DesignSize { rows, columns } = shape;
        let without_squares = |vectors| Footprint { vectors, squares: 0.0, ..Footprint::CONVEX };
        if let Some(size) = self.max_nonzero {
            let size = (size as f64).min(columns - 1.0);
            let solve = DesignSize { rows, columns: size + 1.0 }.least_squares();
            let ways = convex::subsets(columns as usize - 1, size as usize);
            let search = (ways * (1e4 + 5.0 * solve)).min(convex::SEARCH_BUDGET);
            // Each subset that is being compared, and each level of the proof, keeps its slopes.
            let vectors = 12.0 + columns.min(convex::MOST_TRIED as f64) + size + 1.0;
            let nanoseconds = 2e5 + 60.0 * solve + size * rows * columns + search;
            return shape.cost(nanoseconds, without_squares(vectors));
        }
        let nanoseconds = if has_l1 {
            let support = DesignSize { rows, columns: columns.min(TYPICAL_SUPPORT) };
            2e5 + 60.0 * support.least_squares() + 20.0 * rows * columns
        } else {
            2e5 + 60.0 * shape.least_squares()
        };
        let is_beyond_direct = rows.min(columns) > MAX_COEFFICIENTS as f64 && self.is_penalized();
        let nanoseconds =
            if is_beyond_direct { NANOSECONDS_AN_ENTRY * rows * columns } else { nanoseconds };
        let footprint = if has_l1 && columns > convex::NARROW as f64 || is_beyond_direct {
            without_squares(Footprint::CONVEX.vectors)
        } else if columns > rows {
            Footprint { designs: 4.5, squares: 8.0, ..Footprint::CONVEX }
        } else {
            Footprint::CONVEX
        };
        shape.cost(nanoseconds, footprint)
    }
}
