//! The caller's table, and which of its rows take part in a fit.

mod collinearity;
mod layout;
mod per_row;
mod rows;
mod separation;
mod table;
mod weights;

pub(super) use collinearity::Collinearity;
pub(super) use layout::{Block, Factor, Layout};
pub use per_row::PerRow;
pub(crate) use per_row::per_row_inputs;
pub(super) use per_row::require_rows;
pub(super) use rows::Rows;
pub(super) use separation::with_separating_cause;
pub(super) use table::MISSING;
pub use table::{Column, Table};
pub use weights::WeightKind;

use std::ops::Range;
use std::sync::Arc;

use super::limits::MAX_FEATURES;
use crate::error::{Error, Reason, Result, excerpt};
use crate::loss::domain::Domain;
use crate::numeric::{Isa, Tensor};

/// A table to fit.
#[derive(Clone, Debug)]
pub struct Data<'a> {
    /// `[n, p]`, or `[n]` for one feature. With none, the fit is of location and scale.
    pub features: Option<Tensor<'a>>,
    /// `[n]`.
    pub target: Tensor<'a>,
    /// Weights and the like.
    pub per_row: PerRow<'a>,
    /// A name for each feature, which the model keeps and the summary shows.
    pub feature_names: Option<Arc<[String]>>,
    /// Whether the model has a constant term.
    pub intercept: bool,
    /// Whether NaN in features, target or offset drops the row instead of failing the fit.
    pub skip_missing: bool,
}

impl<'a> Data<'a> {
    /// Unweighted rows, fitted with an intercept.
    pub fn new(features: impl Into<Tensor<'a>>, target: impl Into<Tensor<'a>>) -> Self {
        Self { features: Some(features.into()), ..Self::location(target) }
    }

    /// A sample of which location and scale are wanted.
    pub fn location(target: impl Into<Tensor<'a>>) -> Self {
        Self {
            features: None,
            target: target.into(),
            per_row: PerRow::default(),
            feature_names: None,
            intercept: true,
            skip_missing: false,
        }
    }

    pub(crate) fn feature_count(&self) -> usize {
        self.features.as_ref().map_or(0, |features| features.shape().get(1).copied().unwrap_or(1))
    }

    /// What a summary or a message calls a feature.
    pub(in crate::fit) fn feature_name(&self, feature: usize) -> String {
        let given = self.feature_names.as_ref().map(|names| excerpt(&names[feature]));
        given.unwrap_or_else(|| format!("x{feature}"))
    }

    /// Reads the features of one row.
    pub(in crate::fit) fn read_row(&self, row: usize, out: &mut [f64]) {
        if let Some(features) = &self.features {
            features.copy_to(row * self.feature_count(), out);
        }
    }

    /// The features of these ascending rows as row-major float64, in place where they already are so.
    pub(in crate::fit) fn feature_bytes<'s>(
        &'s self,
        rows: &[usize],
        scratch: &'s mut Vec<f64>,
    ) -> &'s [u8] {
        let (Some(features), width @ 1..) = (&self.features, self.feature_count()) else {
            return &[];
        };
        if rows[rows.len() - 1] - rows[0] == rows.len() - 1 {
            return features.bytes_as(rows[0] * width..(rows[0] + rows.len()) * width, scratch);
        }
        scratch.resize(rows.len() * width, 0.0);
        rows.iter()
            .zip(scratch.chunks_exact_mut(width))
            .for_each(|(&row, out)| self.read_row(row, out));
        bytemuck::cast_slice(scratch)
    }

    pub(in crate::fit) fn check_lengths(&self) -> Result<()> {
        if let Some(features) = self.features.as_ref().filter(|features| features.shape().len() > 2)
        {
            return Err(features.refuse_shape("features", "be [n, p], or [n] for one feature"));
        }
        let count = self.features.as_ref().unwrap_or(&self.target).shape()[0];
        require_rows(count, [("target", Some(&self.target))])?;
        self.per_row.require_rows(count)
    }

    pub(in crate::fit) fn check_shapes(&self) -> Result<()> {
        self.check_lengths()?;
        if self.feature_count() > MAX_FEATURES {
            return Err(Error::new(
                Reason::LimitExceeded,
                "features",
                format!("has {} columns; the limit is {MAX_FEATURES}", self.feature_count()),
            ));
        }
        if let Some(names) =
            self.feature_names.as_ref().filter(|names| names.len() != self.feature_count())
        {
            let problem =
                format!("has {} names for {} features", names.len(), self.feature_count());
            return Err(Error::new(Reason::ShapeMismatch, "feature_names", problem));
        }
        if self.target.is_empty() {
            return Err(Error::new(Reason::TooFewRows, "target", "is empty; a fit needs rows"));
        }
        if !self.intercept && self.feature_count() == 0 {
            return Err(Error::new(
                Reason::MissingField,
                "features",
                "is required under no_intercept: there would be nothing to fit",
            )
            .naming("no_intercept"));
        }
        Ok(())
    }

    /// The rows in `range` that hold NaN or infinity.
    pub(in crate::fit) fn non_finite_rows(&self, range: Range<usize>, isa: Isa) -> Vec<usize> {
        let mut rows = Vec::new();
        for (tensor, width) in [
            (Some(&self.target), 1),
            (self.per_row.offset.as_ref(), 1),
            (self.features.as_ref(), self.feature_count()),
        ] {
            if let Some(tensor) = tensor
                .filter(|tensor| !tensor.is_finite(range.start * width..range.end * width, isa))
            {
                rows.extend(
                    range
                        .clone()
                        .filter(|row| !tensor.is_finite(row * width..(row + 1) * width, isa)),
                );
            }
        }
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// Refuses a row that holds NaN or infinity, unless it is one to skip.
    pub(in crate::fit) fn check_row(&self, row: usize) -> Result<()> {
        let width = self.feature_count();
        let features = self.features.iter().flat_map(|features| {
            (row * width..(row + 1) * width).map(move |index| ("features", features, index))
        });
        let mut cells = features
            .chain([("target", &self.target, row)])
            .chain(self.per_row.offset.iter().map(|offset| ("offset", offset, row)));
        if self.skip_missing && cells.clone().any(|(_, tensor, index)| tensor.get(index).is_nan()) {
            return Ok(());
        }
        cells.try_for_each(|(name, tensor, index)| Domain::Any.check("a fit", name, tensor, index))
    }
}
