//! What is asked of a model, and refusing what does not go together.

use itertools::Itertools;

use super::Model;
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::{SparseMatrix, Table, require_rows};
use crate::numeric::Tensor;

/// Rows to apply a model to.
#[derive(Clone, Debug)]
pub struct Query<'a> {
    /// `[n, p]`, or `[n]` for one feature. With none, a model of location gives one row.
    pub features: Option<Tensor<'a>>,
    /// `[n]` inverse variances of the new observations, for the prediction interval.
    pub precision: Option<Tensor<'a>>,
    /// The coverage of the intervals, if they are wanted.
    pub level: Option<f64>,
}

/// A [`Query`] whose rows may come as a table or a sparse matrix, and may have an offset.
#[derive(Clone, Debug)]
pub struct TableQuery<'a> {
    /// Its `features` stay unset if there is a table.
    pub query: Query<'a>,
    /// The columns that the model's formula uses or, if it has none, those of its features' names.
    pub table: Option<Table<'a>>,
    /// In place of the query's `features`.
    pub sparse_features: Option<SparseMatrix<'a>>,
    /// `[n]`, added to the scores. It is required if the fit had one.
    pub offset: Option<Tensor<'a>>,
    /// `[n]` responses of a straight line or a monotone named curve, in place of features. The prediction is then of its x.
    pub inverse: Option<Tensor<'a>>,
    /// One row, or as many as the table has. The prediction is then of each row's difference from it.
    pub baseline: Option<Table<'a>>,
    /// A factor of the formula, whose levels are compared in pairs, in place of any prediction of rows.
    pub compare: Option<String>,
}

impl<'a> From<Query<'a>> for TableQuery<'a> {
    fn from(query: Query<'a>) -> Self {
        Self {
            query,
            table: None,
            sparse_features: None,
            offset: None,
            inverse: None,
            baseline: None,
            compare: None,
        }
    }
}

impl Query<'_> {
    pub(super) fn precision_root(&self, row: usize) -> f64 {
        self.precision.as_ref().map_or(1.0, |precision| precision.get(row).sqrt())
    }
}

impl TableQuery<'_> {
    pub(super) fn rows(&self) -> usize {
        let tensor =
            self.query.features.as_ref().or(self.inverse.as_ref()).or(self.offset.as_ref());
        let sparse = self.sparse_features.as_ref().map(|sparse| sparse.shape()[0]);
        let matrix = sparse.or(tensor.map(|tensor| tensor.shape()[0]));
        self.table.as_ref().map_or(matrix.unwrap_or(1), Table::rows)
    }

    /// Refuses more than one of the fields that change what is predicted.
    pub(super) fn require_one_mode(&self) -> Result<()> {
        let modes = [
            ("inverse", self.inverse.is_some()),
            ("baseline", self.baseline.is_some()),
            ("compare", self.compare.is_some()),
        ];
        if let Some((first, second)) = modes.iter().filter(|mode| mode.1).next_tuple() {
            refuse_if(
                true,
                second.0,
                &format!("is set together with {}; give one of them", first.0),
            )?;
        }
        Ok(())
    }

    /// Refuses all that a difference, which the field `mode` asks for, has no use for.
    pub(super) fn require_table_alone(&self, mode: &str) -> Result<()> {
        let given = [
            ("features", self.query.features.is_some()),
            ("sparse_features", self.sparse_features.is_some()),
            ("precision", self.query.precision.is_some()),
            ("offset", self.offset.is_some()),
        ];
        let problem = format!("is set together with {mode}, which takes only a table");
        given.into_iter().try_for_each(|(field, is_set)| refuse_if(is_set, field, &problem))
    }
}

impl Model {
    /// Refuses a matrix that is not as wide as the model's was.
    pub(in crate::fit) fn check_features(&self, features: Option<&Tensor<'_>>) -> Result<()> {
        match (features, self.feature_count()) {
            (None, 0) => Ok(()),
            (None, _) => Err(Error::missing("features")),
            (Some(features), 0) => {
                Err(features
                    .refuse_shape("features", "be unset for a model that has no coefficients"))
            }
            (Some(features), width) if features.has_shape(&[features.shape()[0], width]) => Ok(()),
            (Some(features), width) => Err(features
                .refuse_shape("features", format_args!("be [n, {width}], as the model's were"))),
        }
    }

    pub(super) fn check_per_row(&self, rows: &TableQuery<'_>) -> Result<()> {
        let (precision, offset) = (rows.query.precision.as_ref(), rows.offset.as_ref());
        require_rows(rows.rows(), [("precision", precision), ("offset", offset)])?;
        if self.needs_offset && offset.is_none() {
            let problem = "is required, as the model was fitted with one. For predictions without it, send zeros";
            return Err(Error::new(Reason::MissingField, "offset", problem));
        }
        let problem = "is set, but one number added to the scores of all classes changes nothing";
        refuse_if(offset.is_some() && !self.classes().is_empty(), "offset", problem)?;
        let checks = [
            ("precision", precision, 0.0, "it must be finite and above 0"),
            ("offset", offset, f64::NEG_INFINITY, "it must be finite"),
        ];
        for (name, tensor, least, allowed) in checks {
            let Some(tensor) = tensor else { continue };
            if let Some(row) = (0..tensor.len())
                .find(|&row| !(tensor.get(row) > least && tensor.get(row).is_finite()))
            {
                return Err(tensor.refuse(name, row, allowed));
            }
        }
        Ok(())
    }
}
