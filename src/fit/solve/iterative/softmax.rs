//! The mean cross-entropy of rows of logits.

use itertools::{Itertools, izip};

use super::curvature::ScoreHessian;
use super::terms::{Local, MeanLoss};
use crate::fit::design::Problem;
use crate::fit::robust::PIECE;
use crate::loss::CrossEntropy;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::{map_in_place, total};
use crate::numeric::{Buffer, Elementary, F64s, chunks, dispatch};

pub struct SoftmaxTerms<'a> {
    problem: &'a Problem,
    /// What each class's log-probability weighs in every row, by label smoothing, and what it weighs
    /// besides in the rows of that class. They include the divisor of the mean.
    spread: Vec<f64>,
    labelled: Vec<f64>,
}

impl<'a> SoftmaxTerms<'a> {
    pub fn new(problem: &'a Problem, loss: &CrossEntropy, classes: usize) -> Self {
        let loss = loss.as_log_loss();
        let rows = izip!(&problem.target, &problem.weights);
        let divisor: f64 =
            rows.map(|(&class, weight)| weight * loss.weight_of(class as usize)).sum();
        let masses = |share: f64| {
            (0..classes).map(|class| share * loss.weight_of(class) / divisor).collect_vec()
        };
        Self {
            problem,
            spread: masses(loss.smoothing / classes as f64),
            labelled: masses(1.0 - loss.smoothing),
        }
    }

    /// Writes the slopes and the curvature's shares of the rows from `first` on, and returns their loss.
    fn piece(&self, first: usize, scores: &[f64], slopes: &mut [f64], shares: &mut [f64]) -> f64 {
        let (problem, classes) = (self.problem, self.spread.len());
        let tops = (scores.chunks_exact(classes))
            .map(|row| {
                (1..classes).fold(0, |top, class| if row[class] > row[top] { class } else { top })
            })
            .collect_vec();
        // `shares` holds how far each logit is below its row's highest, until that is no longer needed.
        for (out, row, &top) in
            izip!(shares.chunks_exact_mut(classes), scores.chunks_exact(classes), &tops)
        {
            izip!(out, row).for_each(|(out, score)| *out = score - row[top]);
        }
        let mut odds = shares.to_vec();
        dispatch!(problem.context().isa(), simd => map_in_place(simd, &mut odds, #[inline(always)] |lag: F64s<_>| lag.exp_negative()));

        let (spread_mass, mut value) = (total(&self.spread), 0.0);
        let rows = izip!(
            first..,
            tops,
            odds.chunks_exact_mut(classes),
            slopes.chunks_exact_mut(classes),
            shares.chunks_exact_mut(classes)
        );
        for (row, top, odds, slopes, shares) in rows {
            let (class, weight) = (problem.target[row] as usize, problem.weights[row]);
            // The others' odds are summed apart, so that a loss near 0 keeps its digits.
            odds[top] = 0.0;
            let (others, mass) = (total(odds), spread_mass + self.labelled[class]);
            let lags = dot(&self.spread, shares) + self.labelled[class] * shares[class];
            value += weight * (mass * others.ln_1p() - lags);
            odds[top] = 1.0;
            let factor = weight * mass / (1.0 + others);
            for (slope, share, odds, spread) in izip!(&mut *slopes, shares, odds, &self.spread) {
                *share = factor * *odds;
                *slope = *share - weight * spread;
            }
            slopes[class] -= weight * self.labelled[class];
            slopes[top] = 0.0;
            slopes[top] = -total(slopes);
        }
        value
    }
}

impl MeanLoss for SoftmaxTerms<'_> {
    fn at(&self, scores: &[f64]) -> Local {
        let classes = self.spread.len();
        let [mut slopes, mut shares] = [(); 2].map(|()| Buffer::stale(scores.len()));
        let rows = PIECE.div_ceil(classes);
        let pieces = izip!(
            chunks(scores.len() / classes, rows),
            scores.chunks(rows * classes),
            slopes.chunks_mut(rows * classes),
            shares.chunks_mut(rows * classes)
        );
        let values = (self.problem.context())
            .map_to_end(pieces, |(rows, scores, slopes, shares)| {
                self.piece(rows.start, scores, slopes, shares)
            });
        Local {
            value: total(&values),
            slopes,
            curvature: ScoreHessian::Classes { shares, classes },
            slack: 0.0,
        }
    }
}
