//! The features, effects and offsets of new rows, from a matrix or a table.

use std::borrow::Cow;
use std::ops::Range;

use faer::Mat;
use itertools::izip;

use super::effects::RowEffects;
use super::scores::{ErrorRoot, FeatureRun};
use super::{Model, TableQuery};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::curve::CurveFunction;
use crate::fit::data::{Coded, SparseMatrix, Table};
use crate::fit::formula::{Encoding, Expansion};
use crate::numeric::{Buffer, Context, Tensor};

/// Where the features of new rows come from.
pub(super) enum FeatureSource<'a> {
    Matrix(Option<&'a Tensor<'a>>),
    Table(Box<Expansion<'a>>),
    /// It is `filled` in for a model that is not linear in it.
    Sparse {
        matrix: &'a SparseMatrix<'a>,
        filled: bool,
    },
}

impl FeatureSource<'_> {
    /// The `width` features of `rows`, which are all finite.
    pub fn features(&self, rows: Range<usize>, width: usize) -> Result<FeatureRun> {
        let (count, mut coded, mut features) = (rows.len(), None, Vec::new());
        match self {
            Self::Table(expansion) => {
                features.resize(count * expansion.dense_width(), 0.0);
                let mut slots = expansion.blank_codes(count);
                let entries = slots.as_mut().map_or(&mut [][..], |slots| &mut slots.entries);
                expansion.write(rows, &|_| true, &mut features, entries)?;
                coded = slots.map(Coded::from);
            }
            Self::Sparse { matrix, filled } => {
                require_finite_cells(
                    "sparse_features.values",
                    matrix.values(),
                    matrix.span(rows.clone()),
                )?;
                if *filled {
                    features.resize(count * width, 0.0);
                    matrix.write_dense(rows, &mut features);
                } else {
                    coded = Some(Coded {
                        columns: width,
                        dense: Vec::new(),
                        rows: matrix.compressed(rows),
                    });
                }
            }
            Self::Matrix(None) => {}
            Self::Matrix(Some(tensor)) => {
                features =
                    require_finite_cells("features", tensor, rows.start * width..rows.end * width)?;
            }
        }
        Ok(FeatureRun { count, dense: features, coded })
    }
}

/// The `cells` of the field `name`.
fn require_finite_cells(name: &str, tensor: &Tensor<'_>, cells: Range<usize>) -> Result<Vec<f64>> {
    let values = tensor.to_vec::<f64>(cells.clone());
    match values.iter().position(|x| !x.is_finite()) {
        Some(place) => {
            Err(tensor.refuse(name, cells.start + place, "a prediction takes finite numbers"))
        }
        None => Ok(values),
    }
}

/// All that the scores of some new rows are made of.
pub(super) struct NewRows<'a> {
    pub features: FeatureSource<'a>,
    pub effects: RowEffects<'a>,
    /// The sum of the formula's offsets.
    pub offset: Option<Buffer<f64>>,
}

impl NewRows<'_> {
    /// Writes the scores of `rows`, and gives their features and their spreads by each of `roots`.
    pub fn score(
        &self,
        (model, function): (&Model, Option<&CurveFunction>),
        roots: &[ErrorRoot<'_>],
        rows: Range<usize>,
        scores: &mut [f64],
    ) -> Result<(FeatureRun, Vec<Mat<f64>>)> {
        let run = self.features.features(rows.clone(), model.feature_count())?;
        let mut spreads = model.score(&run, function, roots, scores);
        self.effects.add_to(scores, rows.clone());
        izip!(&mut spreads, roots)
            .for_each(|(own, root)| self.effects.recenter(own, rows.clone(), root));
        self.offset.iter().for_each(|offset| model.add_offset(scores, &offset[rows.clone()]));
        Ok((run, spreads))
    }
}

impl Model {
    pub(super) fn new_rows<'a>(
        &'a self,
        rows: &'a TableQuery<'a>,
        context: &Context,
    ) -> Result<NewRows<'a>> {
        let bare = |features| NewRows { features, effects: RowEffects::default(), offset: None };
        let has_other = rows.query.features.is_some() || rows.table.is_some();
        let problem = "is set together with features or a table; give one of them";
        refuse_if(rows.sparse_features.is_some() && has_other, "sparse_features", problem)?;
        let Some(table) = &rows.table else {
            if !self.is_plain() {
                let problem = "is required, as the model's formula makes its features from one";
                return Err(Error::new(Reason::MissingField, "table", problem));
            }
            if let Some(matrix) = &rows.sparse_features {
                let ([_, width], expected) = (matrix.shape(), self.feature_count());
                if width != expected {
                    let problem = format!("has {width} columns; the model's had {expected}");
                    return Err(Error::new(
                        Reason::ShapeMismatch,
                        "sparse_features.shape",
                        problem,
                    ));
                }
                return Ok(bare(FeatureSource::Sparse { matrix, filled: !self.is_planar() }));
            }
            self.check_features(rows.query.features.as_ref())?;
            return Ok(bare(FeatureSource::Matrix(rows.query.features.as_ref())));
        };
        refuse_if(
            rows.query.features.is_some(),
            "features",
            "is set together with table; give one or the other",
        )?;
        let [effects] = RowEffects::of_tables(&self.groups, [("table", table)], context)?;
        self.table_rows(table, effects, self.is_planar(), context)
    }

    /// Whether each feature is just a column, so that a matrix of them says the same as a table.
    pub(super) fn is_plain(&self) -> bool {
        self.groups.is_empty() && self.formula.as_ref().is_none_or(Encoding::is_plain)
    }

    /// The rows of `table`, whose wide factors are left as codes if they `may_be_coded`.
    pub(super) fn table_rows<'a>(
        &'a self,
        table: &'a Table<'a>,
        effects: RowEffects<'a>,
        may_be_coded: bool,
        context: &Context,
    ) -> Result<NewRows<'a>> {
        let encoding = match &self.formula {
            Some(formula) => Cow::Borrowed(formula),
            None => Cow::Owned(Encoding::of_columns(&self.feature_names)),
        };
        refuse_if(
            encoding.width() != self.feature_count(),
            "table",
            "is set, but the model has no names to match it by; send features",
        )?;
        let expansion = Expansion::of_new_rows(encoding, table, None, context)?;
        let offset = expansion.offset(&|_| true, context)?;
        let expansion = if may_be_coded { expansion.with_codes() } else { expansion };
        Ok(NewRows { features: FeatureSource::Table(expansion.into()), effects, offset })
    }
}
