//! How much of each row's noise the levels take up.
//!
//! Each term is taken to act alone, which is exact for one term and for a balanced table.

use itertools::{Itertools, izip};

use super::{LevelTerm, MixedFit, RowDerivatives, RowLoss};
use crate::error::Result;
use crate::fit::design::{Design, Problem};
use crate::fit::robust::PIECE;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::{Buffer, chunks};

/// No row is taken to keep less than this fraction of its variance.
pub const LEAST_LEFT: f64 = 1e-12;

/// The rows' weighted curvatures, and the diagonal of the levels' equations under them.
#[derive(Clone, Copy)]
pub struct LevelWeights<'a> {
    pub problem: &'a Problem,
    pub curvatures: &'a [f64],
    pub diagonal: &'a [f64],
}

impl LevelWeights<'_> {
    /// For each row, the product over `terms` of a `factor`. That is given the row's leverage, and the
    /// leverage that it would have at a curvature of 1.
    fn product<'t>(
        self,
        terms: impl Iterator<Item = &'t LevelTerm>,
        factor: impl Fn(f64, f64) -> f64 + Sync,
    ) -> Buffer<f64> {
        let (Self { problem, curvatures, .. }, terms) = (self, terms.collect_vec());
        let inverses = self
            .diagonal
            .iter()
            .map(|&sum| if sum.is_normal() { sum.recip() } else { 0.0 })
            .collect_vec();
        let mut products = Buffer::stale(curvatures.len());
        let pieces = chunks(products.len(), PIECE).zip(products.chunks_mut(PIECE));
        problem.context().map_to_end(pieces, |(rows, products)| {
            products.fill(1.0);
            for term in &terms {
                let inverses = &inverses[term.places.clone()];
                let items = izip!(
                    &mut *products,
                    &curvatures[rows.clone()],
                    &problem.weights[rows.clone()]
                );
                term.for_rows(
                    rows.clone(),
                    items,
                    |level, value, (product, curvature, &weight)| {
                        let reach = value * value * inverses[level] / observations(problem, weight);
                        *product *= factor(curvature * reach, weight * reach).max(LEAST_LEFT);
                    },
                );
            }
        });
        products
    }

    /// One less each row's leverage on `terms`.
    pub fn left<'t>(self, terms: impl Iterator<Item = &'t LevelTerm>) -> Buffer<f64> {
        self.product(terms, |leverage, _| 1.0 - leverage)
    }

    /// The variance of each row's residual, over that of its noise. A row that has lost its weight is
    /// predicted by the others, so its residual varies more than its noise. `full` is the curvature of
    /// a row that has lost none.
    fn residual_variances(self, terms: &[LevelTerm], full: f64) -> Buffer<f64> {
        self.product(terms.iter(), |leverage, reach| {
            (1.0 - leverage) * (1.0 - leverage + full * reach)
        })
    }
}

/// The rows' shares of their noise that a whole fit leaves them.
pub struct Leftovers {
    /// One less each row's leverage.
    pub left: Buffer<f64>,
    /// What the levels' part of that was multiplied by, so that the leverages sum to the fit's degrees of freedom.
    factor: f64,
}

impl Leftovers {
    pub fn new(weights: LevelWeights<'_>, terms: &[LevelTerm], shares: &[f64], mean: f64) -> Self {
        let mut left = weights.left(terms.iter());
        let factor = mean * shares.iter().sum::<f64>() / dot(&left, shares);
        left.iter_mut().for_each(|own| *own *= factor);
        Self { left, factor }
    }

    /// The variance of each row's residual, over that of its noise.
    pub fn residual_variances(
        &self,
        weights: LevelWeights<'_>,
        terms: &[LevelTerm],
        rows: &RowDerivatives,
    ) -> Buffer<f64> {
        let mut variances = weights.residual_variances(terms, rows.most_information());
        variances.iter_mut().for_each(|own| *own *= self.factor);
        variances
    }
}

/// How many observations a row of this `weight` is, whose leverage they share.
pub fn observations(problem: &Problem, weight: f64) -> f64 {
    if problem.is_sampled { 1.0 } else { (weight * problem.count).max(1.0) }
}

impl MixedFit {
    /// The variance of each of the final `rows`' residuals, over that of its noise.
    pub fn residual_variances(
        &self,
        problem: &Problem,
        loss: &RowLoss<'_>,
        rows: &RowDerivatives,
    ) -> Result<Buffer<f64>> {
        let curvatures = &loss.weighted(|row| rows.information[row]);
        let mut diagonal = self.columns.sums(curvatures, |value, weight| weight * value * value);
        add_scaled(&mut diagonal, 1.0, &self.ridges());
        let (weights, terms) =
            (LevelWeights { problem, curvatures, diagonal: &diagonal }, &self.columns.terms);
        let mean = (1.0 - self.last_round()?.degrees / problem.count).max(LEAST_LEFT);
        Ok(Leftovers::new(weights, terms, &loss.shares, mean)
            .residual_variances(weights, terms, rows))
    }

    /// About the variance of each row's score, times the count and over the dispersion.
    pub fn score_variances(&self, design: &Design) -> Result<Buffer<f64>> {
        let round = self.last_round()?;
        let mut variances = design.row_norms_after(round.system.factor.inverse_root().as_ref())?;
        for term in &self.columns.terms {
            let diagonal = &round.diagonal[term.places.clone()];
            term.for_rows(0..variances.len(), &mut *variances, |level, value, sum| {
                *sum += value * value / diagonal[level].max(LEAST_LEFT.powi(2));
            });
        }
        Ok(variances)
    }
}
