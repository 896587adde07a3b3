//! The caller's table, and which of its rows take part in a fit.

mod coded;
mod collinearity;
mod features;
mod groups;
mod layout;
mod per_row;
mod rows;
mod separation;
mod sparse;
mod survival;
mod table;
mod weights;

pub(super) use coded::{Coded, Entry, Slots};
pub(super) use collinearity::Collinearity;
pub use features::Features;
pub(super) use features::{DenseFeatures, FeatureForm};
pub(super) use groups::{GroupColumn, Roughness, SmoothCurve};
pub use groups::{Grouping, GroupingFactor};
pub(super) use layout::{Block, Factor, Layout};
pub use per_row::PerRow;
pub(crate) use per_row::per_row_inputs;
pub(super) use per_row::require_rows;
pub(super) use rows::Rows;
pub(super) use separation::with_separating_cause;
pub(super) use sparse::SentRow;
pub use sparse::SparseMatrix;
pub(super) use table::MISSING;
pub use table::{Column, Table};
pub use weights::WeightKind;

use std::ops::Range;
use std::sync::Arc;

use super::limits::require_dense_width;
use crate::error::{Error, Reason, Result, excerpt};
use crate::loss::domain::Domain;
use crate::numeric::{Context, Isa, Tensor};

/// A table to fit.
#[derive(Clone, Debug)]
pub struct Data<'a> {
    /// With none, the fit is of location and scale.
    pub features: Option<Features<'a>>,
    /// `[n]`. Under Cox's loss it is `[n, 2]`: a time, and 1 for an event or 0 if it was censored.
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
        Self { features: Some(features.into().into()), ..Self::location(target) }
    }

    /// Unweighted rows that are mostly 0, fitted with an intercept.
    pub fn sparse(features: SparseMatrix<'a>, target: impl Into<Tensor<'a>>) -> Self {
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

    pub(crate) fn row_count(&self) -> usize {
        self.features.as_ref().map_or(self.target.shape()[0], Features::rows)
    }

    pub(crate) fn feature_count(&self) -> usize {
        self.features.as_ref().map_or(0, Features::width)
    }

    /// What a summary or a message calls a feature.
    pub(in crate::fit) fn feature_name(&self, feature: usize) -> String {
        let given = self.feature_names.as_ref().map(|names| excerpt(&names[feature]));
        given.unwrap_or_else(|| format!("x{feature}"))
    }

    /// Reads the features of one row.
    pub(in crate::fit) fn read_row(&self, row: usize, out: &mut [f64]) {
        if let Some(features) = &self.features {
            features.read_row(row, out);
        }
    }

    /// Gives `visit` columns and values that add up to one row's features.
    pub(in crate::fit) fn visit_row(&self, row: usize, visit: impl FnMut(usize, f64)) {
        if let Some(features) = &self.features {
            features.visit_row(row, visit);
        }
    }

    /// The features of these ascending rows as row-major float64, in place where they already are so.
    pub(in crate::fit) fn feature_bytes<'s>(
        &'s self,
        rows: &[usize],
        scratch: &'s mut Vec<f64>,
    ) -> &'s [u8] {
        self.features.as_ref().map_or(&[], |features| features.bytes(rows, scratch))
    }

    pub(in crate::fit) fn dense_features(&self) -> Option<&DenseFeatures<'a>> {
        match &self.features.as_ref()?.0 {
            FeatureForm::Dense(dense) => Some(dense),
            FeatureForm::Sparse(_) => None,
        }
    }

    pub(crate) fn sparse_features(&self) -> Option<&SparseMatrix<'a>> {
        match &self.features.as_ref()?.0 {
            FeatureForm::Dense(_) => None,
            FeatureForm::Sparse(sparse) => Some(sparse),
        }
    }

    /// The dense features that are not coded.
    pub(in crate::fit) fn matrix(&self) -> Option<&Tensor<'a>> {
        self.dense_features().map(|features| &features.matrix)
    }

    pub(in crate::fit) fn check_lengths(&self) -> Result<()> {
        if let Some(features) = self.matrix().filter(|features| features.shape().len() > 2) {
            return Err(features.refuse_shape("features", "be [n, p], or [n] for one feature"));
        }
        require_rows(self.row_count(), [("target", Some(&self.target))])?;
        self.per_row.require_rows(self.row_count())
    }

    pub(in crate::fit) fn check_shapes(&self) -> Result<()> {
        self.check_lengths()?;
        if self.dense_features().is_some() {
            require_dense_width(self.feature_count())?;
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
        let are_finite = |rows: Range<usize>| {
            let mut columns = [&self.target].into_iter().chain(&self.per_row.offset);
            columns.all(|column| column.is_finite(rows.clone(), isa))
                && self.features.as_ref().is_none_or(|features| features.are_finite(rows, isa))
        };
        if are_finite(range.clone()) {
            return Vec::new();
        }
        range.filter(|&row| !are_finite(row..row + 1)).collect()
    }

    /// Refuses a sparse entry that is not finite by its own place, which is lost once the matrix is dense.
    pub(in crate::fit) fn check_sparse_values(&self, context: &Context) -> Result<()> {
        let Some(sparse) = self.sparse_features() else { return Ok(()) };
        self.per_row.require_rows(self.row_count())?;
        if sparse.are_finite(0..self.row_count(), context.isa()) {
            return Ok(());
        }
        let is_wrong = |&row: &usize| {
            self.per_row.keeps(row) && !sparse.are_finite(row..row + 1, context.isa())
        };
        (0..self.row_count()).filter(is_wrong).try_for_each(|row| self.check_row(row))
    }

    /// Refuses a row that holds NaN or infinity, unless it is one to skip.
    pub(in crate::fit) fn check_row(&self, row: usize) -> Result<()> {
        // A formula has already refused any such row whose codes are not finite.
        let features = self.features.iter().flat_map(|features| {
            let (name, tensor, places) = features.cells(row);
            places.map(move |index| (name, tensor, index))
        });
        let width = self.target.len() / self.row_count();
        let mut cells = features
            .chain((row * width..(row + 1) * width).map(|index| ("target", &self.target, index)))
            .chain(self.per_row.offset.iter().map(|offset| ("offset", offset, row)));
        if self.skip_missing && cells.clone().any(|(_, tensor, index)| tensor.get(index).is_nan()) {
            return Ok(());
        }
        cells.try_for_each(|(name, tensor, index)| Domain::Any.check("a fit", name, tensor, index))
    }
}
