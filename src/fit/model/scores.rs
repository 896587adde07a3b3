//! A model's scores at a run of rows, and their standard errors.

use std::borrow::Cow;

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularUpper};
use faer::linalg::matmul::triangular::matmul;
use faer::{Accum, Mat, MatRef, Par};
use itertools::{Itertools, izip};

use super::{Model, ModelKind, Uncertainty, linear};
use crate::expression::Scratch;
use crate::fit::curve::CurveFunction;
use crate::fit::data::Coded;
use crate::numeric::linear_algebra::add_scaled;

/// A root is worth making triangular if it has this many columns, and there are so many rows for each.
const LEAST_TRIANGLE: usize = 64;
const ROWS_A_SIDE: usize = 4;

/// The features of some rows.
pub(super) struct FeatureRun {
    pub count: usize,
    /// Row-major, without the columns that are `coded`.
    pub dense: Vec<f64>,
    pub coded: Option<Coded>,
}

impl FeatureRun {
    pub fn dense_rows(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.dense, self.count, self.dense.len() / self.count)
    }

    fn scores(&self, intercept: f64, coefficients: &[f64]) -> Vec<f64> {
        let of_dense = self.coded.as_ref().map(|coded| coded.of_dense(coefficients));
        let slopes = of_dense.as_deref().unwrap_or(coefficients);
        let score = |row: usize| {
            let dense = linear(intercept, slopes, &self.dense[row * slopes.len()..]);
            self.coded
                .as_ref()
                .map_or(dense, |coded| dense + coded.rows.line(row).dot(coefficients))
        };
        (0..self.count).map(score).collect()
    }
}

/// A covariance's root, ready for many rows.
pub(super) struct ErrorRoot<'a> {
    center: Cow<'a, [f64]>,
    /// Column-major, with a column for the intercept and one for each feature.
    transposed: Cow<'a, [f64]>,
    /// Whether that is upper triangular, which halves the work of each row.
    is_triangular: bool,
}

impl Model {
    /// Writes each row's scores with no offset. By each of `roots` it gives their spreads: a column for
    /// each row, whose length is the standard error. `function` is a curve's.
    pub(super) fn score(
        &self,
        run: &FeatureRun,
        function: Option<&CurveFunction>,
        roots: &[ErrorRoot<'_>],
        scores: &mut [f64],
    ) -> Vec<Mat<f64>> {
        let planes = self.scores_a_row();
        let write = |plane: usize, values: Vec<f64>, out: &mut [f64]| {
            izip!(out.chunks_mut(planes), values).for_each(|(row, value)| row[plane] = value);
        };
        // By the delta method, a curve's gradient stands for a linear model's features.
        let mut jacobian = Vec::new();
        match (&self.kind, function) {
            (_, Some(function)) => {
                jacobian.resize(roots.len() * run.count * self.coefficients.len(), 0.0);
                let scratch = &mut Scratch::default();
                function.evaluate(&run.dense, &self.coefficients, scores, &mut jacobian, scratch);
            }
            (ModelKind::Isotonic(knots), _) => {
                izip!(scores, &run.dense).for_each(|(score, &x)| *score = knots.at(x));
            }
            _ => {
                for (place, (intercept, slopes)) in self.planes().enumerate() {
                    write(place, run.scores(intercept, slopes), scores);
                }
            }
        }
        let spreads = |known: &ErrorRoot<'_>| {
            let at = match function {
                Some(_) => {
                    MatRef::from_column_major_slice(&jacobian, run.count, known.center.len())
                }
                None => run.dense_rows(),
            };
            known.spreads(at, run.coded.as_ref())
        };
        roots.iter().map(spreads).collect()
    }
}

impl Uncertainty {
    /// Its root, for so many `dense_rows`.
    pub(super) fn error_root(&self, dense_rows: usize) -> ErrorRoot<'_> {
        let (center, side) = (Cow::from(&self.center[..]), self.center.len() + 1);
        if side < LEAST_TRIANGLE || dense_rows < ROWS_A_SIDE * side {
            return ErrorRoot { center, transposed: self.root[..].into(), is_triangular: false };
        }
        // A rotation keeps every length, and Householder's keeps the digits of each column.
        let factors = MatRef::from_column_major_slice(&self.root, side, side).qr();
        let upper = factors.thin_R().col_iter().flat_map(|column| column.iter().copied());
        ErrorRoot { center, transposed: upper.collect(), is_triangular: true }
    }
}

impl<'a> ErrorRoot<'a> {
    /// One whose spreads are the draws of a score, from those of the intercept and of each coefficient.
    pub(super) fn of_draws(draws: &'a [f64], features: usize) -> Self {
        Self { center: vec![0.0; features].into(), transposed: draws.into(), is_triangular: false }
    }

    /// The length of a spread.
    fn height(&self) -> usize {
        self.transposed.len() / (self.center.len() + 1)
    }

    /// Its transpose.
    pub(super) fn whole(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.transposed, self.height(), self.center.len() + 1)
    }

    /// Those of the scores at each of the `dense` rows, which may have `coded` columns besides.
    pub(super) fn spreads(&self, dense: MatRef<'_, f64>, coded: Option<&Coded>) -> Mat<f64> {
        let whole = self.whole();
        let reduced = coded.map(|coded| (self.root_of_dense(coded), coded.of_dense(&self.center)));
        let (root, center) = match &reduced {
            Some((root, center)) => (root.as_ref(), &center[..]),
            None => (whole, &*self.center),
        };
        let mut centred = Mat::ones(center.len() + 1, dense.nrows());
        for (column, row) in izip!(centred.col_iter_mut(), dense.row_iter()) {
            izip!(column.iter_mut().skip(1), row.iter(), center)
                .for_each(|(out, feature, center)| *out = feature - center);
        }
        let mut spreads = Mat::zeros(self.height(), dense.nrows());
        let is_triangular = self.is_triangular && coded.is_none();
        let structure = if is_triangular { TriangularUpper } else { Rectangular };
        matmul(
            &mut spreads,
            Rectangular,
            Accum::Replace,
            root,
            structure,
            &centred,
            Rectangular,
            1.0,
            Par::Seq,
        );
        for (row, coded) in (0..dense.nrows()).cartesian_product(coded) {
            let spread = spreads.col_as_slice_mut(row);
            coded
                .row(row)
                .for_each(|own| add_scaled(spread, own.value, self.of_feature(own.column)));
        }
        spreads
    }

    /// A feature's row of the root.
    fn of_feature(&self, feature: usize) -> &[f64] {
        &self.transposed[(feature + 1) * self.height()..][..self.height()]
    }

    /// As columns: the row of the root where every coded feature is 0, and then each dense feature's.
    fn root_of_dense(&self, coded: &Coded) -> Mat<f64> {
        let mut root = Mat::zeros(self.height(), coded.dense.len() + 1);
        root.col_as_slice_mut(0).copy_from_slice(&self.transposed[..self.height()]);
        for (feature, &center) in self.center.iter().enumerate() {
            match coded.dense_place(feature) {
                Some(place) => {
                    root.col_as_slice_mut(place + 1).copy_from_slice(self.of_feature(feature))
                }
                None if center == 0.0 => {}
                None => add_scaled(root.col_as_slice_mut(0), -center, self.of_feature(feature)),
            }
        }
        root
    }
}
