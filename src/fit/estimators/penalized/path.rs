//! The fits that cross-validation compared.

use itertools::izip;
use ndarray::Array2;

use crate::error::Result;
use crate::fit::design::too_wild;
use crate::fit::model::Model;

/// Sparse features or several classes could make a path's coefficients far larger than the table. They
/// are left out if they are more than this many.
const MOST_REPORTED: usize = 1 << 22;

/// A fit to all rows at each penalty, and how the penalty did on rows that were held out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path {
    /// Falling.
    pub penalties: Vec<f64>,
    /// One for each row of `coefficients`.
    pub intercepts: Vec<f64>,
    /// A row for each penalty, or for each penalty and class. For sparse features or several classes,
    /// it has no rows if they would hold more than 2^22 numbers.
    pub coefficients: Array2<f64>,
    /// The weighted mean loss of the rows when they were held out.
    pub validation_loss: Vec<f64>,
    /// Its standard error, from how the folds differ.
    pub validation_error: Vec<f64>,
    /// The place of the model's penalty.
    pub chosen: usize,
}

impl Path {
    /// How many rows its coefficients have.
    pub(in crate::fit) fn reported_planes(
        penalties: usize,
        outputs: usize,
        features: usize,
        is_sparse: bool,
    ) -> usize {
        let planes = penalties * outputs;
        if (is_sparse || outputs > 1) && planes.saturating_mul(features) > MOST_REPORTED {
            0
        } else {
            planes
        }
    }

    /// Puts in the `model` of the penalty at `place`, if it has coefficients.
    pub(super) fn set(&mut self, place: usize, model: &Model) {
        let rows = izip!(&mut self.intercepts, self.coefficients.rows_mut());
        for ((intercept, row), plane) in
            rows.skip(place * model.planes().count()).zip(model.planes())
        {
            *intercept = plane.0;
            izip!(row, plane.1).for_each(|(own, b)| *own = *b);
        }
    }

    /// Puts in the chosen fit, once that has been solved to the last digit.
    pub(super) fn set_chosen(&mut self, model: &Model) {
        self.set(self.chosen, model);
    }

    pub(super) fn require_finite(self) -> Result<Self> {
        let is_finite =
            self.coefficients.iter().chain(&self.intercepts).all(|value| value.is_finite());
        if is_finite { Ok(self) } else { Err(too_wild()) }
    }
}
