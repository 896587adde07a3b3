//! The units in which estimators state what a fit will take.

use crate::error::Result;
use crate::fit::limits::{MAX_COEFFICIENTS, require_solvable};
use crate::numeric::Cost;

/// The size of a design.
#[derive(Clone, Copy)]
pub struct DesignSize {
    pub rows: f64,
    /// The intercept's column is counted.
    pub columns: f64,
}

/// What a fit holds at its peak.
pub struct Footprint {
    /// Copies of the design.
    pub designs: f64,
    /// Vectors with an entry for each row.
    pub vectors: f64,
    /// Square matrices with a row for each coefficient.
    pub squares: f64,
}

impl Footprint {
    /// Pooled buffers may be larger than was asked, and the padding of a few rows counts too.
    pub const ONE_DESIGN: f64 = 1.25;
    /// IRLS, and the sandwich that follows it.
    pub const IRLS: Self = Self { designs: Self::ONE_DESIGN, vectors: 20.0, squares: 8.0 };
    /// The interior-point method, which holds more than Newton's.
    pub const CONVEX: Self = Self { designs: Self::ONE_DESIGN, vectors: 40.0, squares: 11.0 };
}

impl DesignSize {
    pub fn new(rows: usize, features: usize) -> Self {
        Self { rows: rows as f64, columns: features as f64 + 1.0 }
    }

    /// Refuses more coefficients than can be solved for at once. With fewer rows than that, the fit
    /// is refused for those instead.
    pub fn require_solvable(self) -> Result<()> {
        if self.columns <= self.rows { require_solvable(self.columns as usize - 1) } else { Ok(()) }
    }

    /// The nanoseconds of one weighted least-squares solve, as measured on one core.
    pub fn least_squares(self) -> f64 {
        let Self { rows, columns } = self;
        rows * (10.0 + columns * (0.5 + 0.05 * columns.min(rows)))
            + 0.02 * columns.min(rows).powi(3)
    }

    pub fn cost(self, nanoseconds: f64, footprint: Footprint) -> Cost {
        let (Self { rows, columns }, Footprint { designs, vectors, squares }) = (self, footprint);
        let square = columns.min(rows + 1.0).min(MAX_COEFFICIENTS as f64).powi(2);
        let numbers =
            (rows + 32.0) * (designs * columns + vectors) + squares * square + 32.0 * columns;
        Cost { nanoseconds, bytes: 8.0 * numbers, bytes_a_thread: 0.0 }
    }
}
