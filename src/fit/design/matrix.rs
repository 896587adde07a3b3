//! The design matrix: what a solver may ask of it, whichever blocks hold its columns.

use std::ops::Range;

use faer::{Mat, MatRef};
use itertools::{Either, Itertools, izip};

use super::panels::Panels;
use crate::error::Result;
use crate::fit::data::Coded;
use crate::numeric::linear_algebra::Cholesky;
use crate::numeric::{Buffer, Context, chunks};

/// Where the products are made whole, their rows are handed on so many at a time.
const VISITED_ROWS: usize = 256;

/// A matrix whose columns are in dense panels or, if they are mostly 0, in codes.
///
/// Rows of zeros pad it to whole vectors. Slices with an entry for each row have that padded length.
pub struct Design {
    pub(super) panels: Panels,
    pub(super) coded: Option<Coded>,
}

impl Design {
    /// Builds a dense matrix from `fill`, which is given some rows and writes each column's entries there.
    pub fn build(
        rows: usize,
        columns: usize,
        context: &Context,
        fill: impl Fn(Range<usize>, &mut dyn Iterator<Item = &mut [f64]>) + Sync,
    ) -> Result<Self> {
        Ok(Self { panels: Panels::build(rows, columns, context, fill)?, coded: None })
    }

    /// This matrix as the dense columns of one that has `coded` ones too.
    pub(super) fn beside(self, coded: Option<Coded>) -> Self {
        Self { coded, ..self }
    }

    pub fn rows(&self) -> usize {
        self.panels.rows()
    }

    pub fn padded_rows(&self) -> usize {
        self.panels.padded_rows()
    }

    pub fn columns(&self) -> usize {
        self.coded.as_ref().map_or(self.panels.columns(), |coded| coded.columns)
    }

    /// How many numbers it holds, which a product reads.
    pub fn entries(&self) -> usize {
        let coded = self.coded.as_ref().map_or(0, |coded| coded.rows.entries());
        self.rows() * self.panels.columns() + coded
    }

    /// The multiplications that a Gram matrix takes, each of a coded entry counted as many dense ones.
    pub fn gram_work(&self) -> f64 {
        /// A scattered sum takes about as long as this many in vectors.
        const SCATTERED: f64 = 30.0;
        let dense = self.panels.columns() as f64;
        let coded = self
            .coded
            .iter()
            .flat_map(|coded| (0..self.rows()).map(|row| coded.rows.line(row).places.len() as f64));
        self.rows() as f64 * dense * dense
            + SCATTERED * coded.map(|count| count * (count + dense)).sum::<f64>()
    }

    /// Whether it has no dense columns.
    pub fn is_sparse(&self) -> bool {
        self.coded.as_ref().is_some_and(|coded| coded.dense.is_empty())
    }

    pub fn context(&self) -> &Context {
        self.panels.context()
    }

    /// Where `column` is among the panels', or else the codes that hold it.
    fn home(&self, column: usize) -> Result<usize, &Coded> {
        self.coded.as_ref().map_or(Ok(column), |coded| coded.dense_place(column).ok_or(coded))
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self.home(column) {
            Ok(place) => self.panels.get(row, place),
            Err(coded) => coded.get(row, column),
        }
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        let Some(coded) = &self.coded else { return Either::Left(self.panels.row(row)) };
        let mut whole = vec![0.0; coded.columns];
        coded.write_row(row, self.panels.row(row), &mut whole);
        Either::Right(whole.into_iter())
    }

    /// Adds `factor` times a row to `sums`.
    pub fn add_row(&self, sums: &mut [f64], factor: f64, row: usize) {
        let dense = self.panels.row(row);
        let Some(coded) = &self.coded else {
            return izip!(sums, dense).for_each(|(sum, x)| *sum += factor * x);
        };
        izip!(&coded.dense, dense).for_each(|(&column, x)| sums[column] += factor * x);
        coded.row(row).for_each(|entry| sums[entry.column] += factor * entry.value);
    }

    pub fn column(&self, column: usize) -> Buffer<f64> {
        let rows = self.padded_rows();
        match self.home(column) {
            Ok(place) => self.panels.column(place),
            Err(coded) => Buffer::collect(rows, (0..rows).map(|row| coded.get(row, column))),
        }
    }

    /// Gives `visit` some rows of one column at a time.
    pub fn visit_column(&self, column: usize, mut visit: impl FnMut(Range<usize>, &[f64])) {
        match self.home(column) {
            Ok(place) => self.panels.visit_column(place, visit),
            Err(_) => visit(0..self.padded_rows(), &self.column(column)),
        }
    }

    /// Gives `visit` some rows of a column at a time, with that column's place, in one reading of the matrix.
    pub fn visit_columns(&self, mut visit: impl FnMut(Range<usize>, usize, &[f64])) {
        if self.coded.is_some() {
            for column in 0..self.columns() {
                self.visit_column(column, |rows, entries| visit(rows, column, entries));
            }
            return;
        }
        let mut reader = self.panels.reader();
        for rows in self.panels.all() {
            for (column, entries) in reader.read(&rows).chunks_exact(rows.len()).enumerate() {
                visit(rows.clone(), column, entries);
            }
        }
    }

    /// This matrix as a copy of its own, for a solver that reads one column at a time.
    pub fn hold(&mut self) -> Result<()> {
        self.panels.hold().map(drop)
    }

    /// The matrix of these rows alone.
    pub fn select_rows(&self, rows: &[usize], context: &Context) -> Result<Self> {
        let coded = self.coded.as_ref().map(|coded| coded.select_rows(rows));
        Ok(Self { panels: self.panels.select_rows(rows, context)?, coded })
    }

    /// The matrix of these columns alone.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let Some(coded) = &self.coded else {
            return Self { panels: self.panels.select_columns(columns), coded: None };
        };
        let (coded, dense) = coded.select_columns(columns);
        let coded = (dense.len() < columns.len()).then_some(coded);
        Self { panels: self.panels.select_columns(&dense), coded }
    }

    /// Each row's largest magnitude.
    pub fn row_sizes(&self) -> Vec<f64> {
        let mut sizes = self.panels.row_sizes();
        if let Some(coded) = &self.coded {
            for (row, size) in sizes.iter_mut().enumerate() {
                *size = coded.row(row).fold(*size, |size, entry| size.max(entry.value.abs()));
            }
        }
        sizes
    }

    /// X b.
    pub fn times(&self, coefficients: &[f64]) -> Result<Buffer<f64>> {
        self.products(1).times(coefficients)
    }

    /// Gives `visit` some rows at a time, with their entries of X b for each b of `several`, end to end.
    pub fn scan(
        &self,
        several: &[&[f64]],
        mut visit: impl FnMut(Range<usize>, &[f64]),
    ) -> Result<()> {
        if self.coded.is_none() {
            return self.panels.scan(several, visit);
        }
        let products: Vec<_> = several.iter().map(|own| self.times(own)).try_collect()?;
        for rows in chunks(self.padded_rows(), VISITED_ROWS) {
            let parts = products.iter().map(|product| &product[rows.clone()]).collect_vec();
            visit(rows, &parts.concat());
        }
        Ok(())
    }

    /// X' v.
    pub fn transposed_times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.products(1).transposed_times(vector)
    }

    /// X' v and a sum, where `terms` is given some rows and their entries of X b. It overwrites those
    /// with their entries of v, and returns their part of the sum.
    pub fn round_trip(
        &self,
        coefficients: &[f64],
        terms: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
    ) -> Result<(Vec<f64>, f64)> {
        self.products(1).round_trip(coefficients, terms)
    }

    /// |X|' v, which bounds X' u for any u with |u| <= v.
    pub fn absolute_transposed_times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        Ok(self.with_coded_sums(self.panels.column_sums(vector, f64::abs)?, vector, f64::abs))
    }

    /// The diagonal of X' diag(w) X.
    pub fn gram_diagonal(&self, weights: &[f64]) -> Result<Vec<f64>> {
        let square = |entry: f64| entry * entry;
        Ok(self.with_coded_sums(self.panels.column_sums(weights, square)?, weights, square))
    }

    fn with_coded_sums(
        &self,
        dense: Vec<f64>,
        by_row: &[f64],
        term: impl Fn(f64) -> f64,
    ) -> Vec<f64> {
        match &self.coded {
            Some(coded) => coded.column_sums(dense, by_row, term),
            None => dense,
        }
    }

    /// The squared length of each row of X U, for an upper triangular U.
    pub fn row_norms_after(&self, upper: MatRef<'_, f64>) -> Result<Buffer<f64>> {
        match &self.coded {
            Some(coded) => coded.row_norms_after(&self.panels, upper),
            None => self.panels.row_norms_after(upper),
        }
    }

    /// Z' diag(w) Z, where each row of Z is that of X plus `discount` times the next row of Z.
    pub fn discounted_gram(&self, discount: f64, weights: &[f64]) -> Result<Mat<f64>> {
        match &self.coded {
            Some(coded) => coded.with_dense(&self.panels)?.discounted_gram(discount, weights),
            None => self.panels.discounted_gram(discount, weights),
        }
    }

    /// X' diag(w) X.
    pub fn gram(&self, weights: &[f64]) -> Result<Mat<f64>> {
        match &self.coded {
            Some(coded) => coded.gram(&self.panels, weights),
            None => self.panels.gram(weights),
        }
    }

    /// R of the QR factorisation of diag(f) X. It resolves what X'X, with twice the digits lost, cannot.
    pub fn triangle(&self, row_factors: &[f64]) -> Result<Mat<f64>> {
        self.triangle_under(Mat::zeros(self.columns(), self.columns()), row_factors)
    }

    /// The factor of X' diag(w) X + diag(d), which must be definite. Where forming that matrix would
    /// lose its small eigenvalues, as it does a weak ridge's, the factor comes from QR.
    pub fn factor(&self, weights: &[f64], diagonal: &[f64]) -> Result<Option<Cholesky>> {
        /// A pivot with less of its diagonal entry than this has few digits left.
        const SOUND: f64 = 1e-11;
        let mut gram = self.gram(weights)?;
        // A column of zeros has nothing to solve for, and any pivot will do.
        let diagonal = (diagonal.iter().enumerate())
            .map(|(j, &entry)| if entry + gram[(j, j)] > 0.0 { entry } else { 1.0 })
            .collect_vec();
        diagonal.iter().enumerate().for_each(|(j, entry)| gram[(j, j)] += entry);
        if let Some(factor) = Cholesky::new(gram.as_ref(), SOUND) {
            return Ok(Some(factor));
        }
        let roots = Mat::from_fn(self.columns(), self.columns(), |i, j| {
            if i == j { diagonal[j].sqrt() } else { 0.0 }
        });
        let upper =
            self.triangle_under(roots, &weights.iter().map(|weight| weight.sqrt()).collect_vec())?;
        Ok(Cholesky::from_upper(upper.as_ref()).or_else(|| Cholesky::damped(gram)))
    }

    /// As [`Design::triangle`], with the rows of `upper` on top.
    fn triangle_under(&self, mut upper: Mat<f64>, row_factors: &[f64]) -> Result<Mat<f64>> {
        let size = self.columns();
        for rows in chunks(self.rows(), (2 * size).max(256)) {
            self.context().proceed()?;
            let stacked = Mat::from_fn(size + rows.len(), size, |i, j| match i.checked_sub(size) {
                None => upper[(i, j)],
                Some(offset) => row_factors[rows.start + offset] * self.get(rows.start + offset, j),
            });
            upper = stacked.qr().thin_R().to_owned();
        }
        Ok(upper)
    }

    /// Replaces X by X T, for a square T. That mixes the columns, so all become dense.
    pub fn transform(&mut self, by: MatRef<'_, f64>) -> Result<()> {
        self.made_dense()?.transform(by)
    }

    /// Gives `change` some rows of one column at a time, with that column's place. All become dense.
    pub fn update(
        &mut self,
        change: impl Fn(Range<usize>, usize, &mut [f64]) + Sync,
    ) -> Result<()> {
        self.made_dense()?.update(change)
    }

    fn made_dense(&mut self) -> Result<&mut Panels> {
        if let Some(coded) = self.coded.take() {
            self.panels = coded.with_dense(&self.panels)?;
        }
        Ok(&mut self.panels)
    }
}
