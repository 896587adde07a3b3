//! The augmented Lagrangian of a piecewise loss (Li, Sun and Toh 2018).
//!
//! It is the loss's Moreau envelope, shifted by a multiplier for each row. That is smooth, and once the
//! multipliers are the rows' slopes at the minimum, it has the loss's own minimum at any width.

use itertools::izip;

use super::curvature::ScoreHessian;
use super::piecewise::Piecewise;
use super::terms::{Local, MeanLoss};
use crate::fit::design::Problem;
use crate::fit::robust::PIECE;
use crate::numeric::{Buffer, chunks};

/// The first width in typical residuals, with no multipliers to start from and with some.
const COLD_WIDTH: f64 = 1.0;
const WARM_WIDTH: f64 = 0.1;
/// A narrower envelope's slopes would be lost in the rounding of the scores.
const LEAST_WIDTH: f64 = 1e-5;
/// A narrower envelope takes fewer rounds and harder ones. It narrows by this factor after a round of
/// at most `EASY_STEPS`.
const NARROWING: f64 = 0.4;
const EASY_STEPS: u32 = 6;

pub struct Lagrangian<'a> {
    problem: &'a Problem,
    loss: Piecewise,
    multipliers: Vec<f64>,
    /// In typical residuals.
    width: f64,
}

impl<'a> Lagrangian<'a> {
    pub fn new(problem: &'a Problem, loss: Piecewise, multipliers: Option<Vec<f64>>) -> Self {
        let width = if multipliers.is_some() { WARM_WIDTH } else { COLD_WIDTH };
        let multipliers =
            multipliers.unwrap_or_else(|| vec![0.0; problem.weights.len() * loss.outputs()]);
        Self { problem, loss, multipliers, width }
    }

    /// Weighted `slopes`, over their rows' weights.
    pub fn unweighted(&self, slopes: &[f64]) -> Vec<f64> {
        let rows = izip!(slopes.chunks_exact(self.loss.outputs()), &self.problem.weights);
        rows.flat_map(|(row, weight)| row.iter().map(|slope| slope / weight.max(f64::MIN_POSITIVE)))
            .collect()
    }
}

impl MeanLoss for Lagrangian<'_> {
    fn at(&self, scores: &[f64]) -> Local {
        let Self { problem, loss, ref multipliers, width } = *self;
        let (outputs, step) =
            (loss.outputs(), width * problem.standardization.resolution / loss.steepness());
        let [mut slopes, mut shares] = [(); 2].map(|()| Buffer::stale(scores.len()));
        let rows = PIECE.div_ceil(outputs);
        let pieces = izip!(
            chunks(problem.weights.len(), rows),
            slopes.chunks_mut(rows * outputs),
            shares.chunks_mut(rows * outputs)
        );
        let parts = problem.context().map_to_end(pieces, |(rows, slopes, shares)| {
            let (mut value, mut slack) = (0.0, 0.0);
            for (row, slopes, shares) in
                izip!(rows, slopes.chunks_exact_mut(outputs), shares.chunks_exact_mut(outputs))
            {
                let (target, weight) = (problem.target[row], problem.weights[row]);
                let scores = &scores[row * outputs..][..outputs];
                izip!(&mut *slopes, scores, &multipliers[row * outputs..])
                    .for_each(|(point, score, multiplier)| *point = score + step * multiplier);
                loss.envelope(target, step, slopes, shares);
                let parts = loss.value_and_slack(target, scores, slopes);
                (value, slack) = (value + weight * parts.0, slack + weight * parts.1);
                slopes.iter_mut().chain(shares).for_each(|entry| *entry *= weight);
            }
            (value, slack)
        });
        let (value, slack) =
            parts.iter().fold((0.0, 0.0), |all, part| (all.0 + part.0, all.1 + part.1));
        let curvature = match outputs {
            1 => ScoreHessian::Diagonal(shares),
            classes => ScoreHessian::Classes { shares, classes },
        };
        Local { value, slopes, curvature, slack }
    }

    fn tighten(&mut self, minimum: &Local, steps: u32) {
        self.multipliers = self.unweighted(&minimum.slopes);
        if steps <= EASY_STEPS {
            self.width = (self.width * NARROWING).max(LEAST_WIDTH);
        }
    }
}
