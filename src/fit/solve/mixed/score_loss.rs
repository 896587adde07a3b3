//! The loss of each row of a grouped fit, and its derivatives by the row's score.

use std::borrow::Cow;
use std::ops::Range;

use itertools::izip;

use crate::fit::design::Problem;
use crate::fit::robust::{PIECE, irls_weight};
use crate::loss::pointwise::{LossVariable, Span};
use crate::loss::{Link, PointwiseLoss};
use crate::numeric::linear_algebra::dot;
use crate::numeric::{Buffer, Context, chunks};

/// So many rows stay in the nearest cache while their loss is worked out.
const BLOCK: usize = 256;
/// A loss that may be straight somewhere lends every row this fraction of the mean curvature.
const LENT_CURVATURE: f64 = 0.05;
/// The step of the central difference that gives a third derivative.
const NUDGE: f64 = 1e-4;

/// What the variance of a row's slope is, as a multiple of its curvature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DispersionRule {
    Estimated,
    /// For counts, which may vary more than their family allows.
    AtLeastOne,
    One,
}

/// Slices with an entry for each row are padded as the design is.
#[derive(Clone)]
pub struct ScoreLoss<'a> {
    pub loss: &'a PointwiseLoss,
    pub targets: &'a [f64],
    /// Each row's share of the observations.
    pub shares: Cow<'a, [f64]>,
    /// What its loss is multiplied by: its share, times any precision that the design leaves out.
    pub weights: Cow<'a, [f64]>,
    pub dispersion: DispersionRule,
    pub context: &'a Context,
}

/// Each row's derivatives, without its weight.
pub struct RowDerivatives {
    /// The weighted mean loss.
    pub objective: f64,
    pub slopes: Buffer<f64>,
    pub hessians: Buffer<f64>,
    /// The curvature that the row can be expected to have, which is never negative.
    pub information: Buffer<f64>,
    /// What that was multiplied by, if it is made of the weights of IRLS.
    pub efficiency: f64,
}

impl<'a> ScoreLoss<'a> {
    pub fn new(loss: &'a PointwiseLoss, problem: &'a Problem) -> Self {
        let shares = Cow::from(&*problem.weights);
        let (targets, context) = (&problem.target, problem.context());
        Self {
            loss,
            targets,
            weights: shares.clone(),
            shares,
            dispersion: DispersionRule::Estimated,
            context,
        }
    }

    /// The same, if each row counts as so much of itself as it has `says`.
    pub fn with_says(mut self, says: &[f64]) -> Self {
        izip!(self.shares.to_mut(), says).for_each(|(share, say)| *share *= say);
        self.with_precisions(says)
    }

    pub fn with_precisions(mut self, precisions: &[f64]) -> Self {
        izip!(self.weights.to_mut(), precisions)
            .for_each(|(weight, precision)| *weight *= precision);
        self
    }

    pub fn is_of_residual(&self) -> bool {
        self.loss.variable() == LossVariable::Residual
    }

    /// Whether it is least at a residual of 0, so that IRLS applies.
    pub fn is_reweighted(&self) -> bool {
        self.is_of_residual() && self.loss.composition().is_none()
    }

    pub fn is_quadratic(&self) -> bool {
        self.loss.name() == "squared_error"
    }

    /// Runs the loss on `rows`, whose scores are in `points`. It leaves there what the loss was given.
    fn run(
        &self,
        rows: Range<usize>,
        scale: f64,
        points: &mut [f64],
        [values, gradient, hessian]: [&mut [f64]; 3],
    ) {
        let mut targets = [0.0; BLOCK];
        let (targets, own, factor) = (
            &mut targets[..rows.len()],
            izip!(&self.targets[rows.clone()], &self.weights[rows]),
            scale.recip(),
        );
        if self.is_of_residual() {
            for (point, (target, _)) in izip!(&mut *points, own) {
                *point = ((*point - target) * factor).clamp(f64::MIN, f64::MAX);
            }
        } else {
            // The mean of a row that has no weight may overflow.
            for (point, out, (&target, &weight)) in izip!(&mut *points, &mut *targets, own) {
                (*point, *out) = if weight > 0.0 { (*point, target) } else { (0.0, 1.0) };
            }
        }
        self.loss.run(
            self.context.isa(),
            Span { values, gradient, hessian, ..Span::new(points, targets) },
        );
    }

    /// Each row's weight times its slope at `scores` + `length` `moves`, and the slope along `moves`.
    /// A loss of the residual is taken at this `scale`, and keeps the curvature 1 near 0.
    pub fn slopes_along(
        &self,
        scores: &[f64],
        moves: &[f64],
        length: f64,
        scale: f64,
    ) -> (Buffer<f64>, f64) {
        let mut slopes = Buffer::stale(scores.len());
        let pieces = chunks(scores.len(), PIECE).zip(slopes.chunks_mut(PIECE));
        let parts = self.context.map_to_end(pieces, |(piece, out)| {
            let mut points = [0.0; BLOCK];
            for (start, out) in izip!(piece.clone().step_by(BLOCK), out.chunks_mut(BLOCK)) {
                let (rows, points) = (start..start + out.len(), &mut points[..out.len()]);
                izip!(&mut *points, &scores[rows.clone()], &moves[rows.clone()])
                    .for_each(|(point, score, by)| *point = score + length * by);
                self.run(rows.clone(), scale, points, [&mut [], &mut *out, &mut []]);
                izip!(out, &self.weights[rows])
                    .for_each(|(slope, weight)| *slope *= scale * weight);
            }
            dot(out, &moves[piece])
        });
        (slopes, parts.iter().sum())
    }

    pub fn derivatives(&self, scores: &[f64], scale: f64) -> RowDerivatives {
        self.derivatives_at(scores, scale, None)
    }

    /// The same, with a `known` efficiency if there is one.
    pub fn derivatives_at(&self, scores: &[f64], scale: f64, known: Option<f64>) -> RowDerivatives {
        let [mut slopes, mut hessians, mut information] =
            [(); 3].map(|()| Buffer::stale(scores.len()));
        let pieces = izip!(
            chunks(scores.len(), PIECE),
            slopes.chunks_mut(PIECE),
            hessians.chunks_mut(PIECE),
            information.chunks_mut(PIECE)
        );
        let is_reweighted = self.is_reweighted();
        let parts = self.context.map_to_end(pieces, |(piece, slopes, hessians, information)| {
            let (mut values, mut sums) = ([0.0; BLOCK], [0.0; 3]);
            let blocks = izip!(
                piece.step_by(BLOCK),
                slopes.chunks_mut(BLOCK),
                hessians.chunks_mut(BLOCK),
                information.chunks_mut(BLOCK)
            );
            for (start, slopes, hessians, points) in blocks {
                let (rows, values) = (start..start + points.len(), &mut values[..points.len()]);
                points.copy_from_slice(&scores[rows.clone()]);
                self.run(rows.clone(), scale, points, [&mut *values, &mut *slopes, &mut *hessians]);
                for (point, slope, &hessian) in izip!(&mut *points, slopes, &*hessians) {
                    *point = if is_reweighted {
                        irls_weight(*point, *slope, hessian)
                    } else {
                        hessian.abs()
                    };
                    *slope *= scale;
                }
                izip!(&mut sums, [&*values, hessians, points])
                    .for_each(|(sum, terms)| *sum += dot(terms, &self.weights[rows.clone()]));
            }
            sums
        });
        let [objective, curvature, mean] =
            [0, 1, 2].map(|sum| parts.iter().map(|part| part[sum]).sum::<f64>());
        let (mut efficiency, mut lent) = (1.0, 0.0);
        if is_reweighted {
            efficiency = known.unwrap_or((curvature / mean).max(LENT_CURVATURE));
        } else if self.loss.link() == Link::Identity {
            lent = if mean > 0.0 { LENT_CURVATURE * mean } else { 1.0 };
        }
        if (efficiency, lent) != (1.0, 0.0) {
            information.iter_mut().for_each(|own| *own = efficiency * *own + lent);
        }
        RowDerivatives { objective, slopes, hessians, information, efficiency }
    }

    /// `values`, each times its row's weight.
    pub fn weighted(&self, values: impl Fn(usize) -> f64 + Sync) -> Buffer<f64> {
        let mut out = Buffer::stale(self.weights.len());
        self.context.map_to_end(
            chunks(out.len(), PIECE).zip(out.chunks_mut(PIECE)),
            |(rows, out)| {
                izip!(out, rows).for_each(|(out, row)| *out = self.weights[row] * values(row));
            },
        );
        out
    }

    /// How fast each row's curvature grows with its score, over that curvature.
    pub fn curvature_rates(&self, scores: &[f64]) -> Vec<f64> {
        let at = |by: f64| {
            self.derivatives(&scores.iter().map(|score| score + by).collect::<Vec<_>>(), 1.0)
                .information
        };
        let rate = |(above, below): (&f64, &f64)| {
            (above - below) / (NUDGE * (above + below)).max(f64::MIN_POSITIVE)
        };
        izip!(&at(NUDGE), &at(-NUDGE)).map(rate).collect()
    }

    /// The dispersion that the `rows` show, if the fit has left each the fraction `left` of its variance.
    pub fn observed_dispersion(&self, rows: &RowDerivatives, left: impl Fn(usize) -> f64) -> f64 {
        let (mut squares, mut expected) = (0.0, f64::MIN_POSITIVE);
        let all = izip!(&rows.slopes, &rows.information, &*self.weights, &*self.shares);
        for (row, (slope, information, weight, &share)) in
            all.enumerate().filter(|(_, row)| *row.3 > 0.0)
        {
            // Large counts have an equal say, as in Pearson's statistic. Rare events would make that erratic.
            let is_count = self.dispersion == DispersionRule::AtLeastOne;
            let say = if is_count { weight / (share + information * weight) } else { 1.0 };
            squares += say * weight * slope * slope;
            expected += say * share * information * left(row);
        }
        squares / expected
    }
}

impl RowDerivatives {
    /// That of a row that the loss accepts in full.
    pub fn most_information(&self) -> f64 {
        self.information.iter().copied().fold(f64::MIN_POSITIVE, f64::max)
    }
}

impl DispersionRule {
    pub fn apply(self, observed: f64) -> f64 {
        match self {
            Self::Estimated => observed,
            Self::AtLeastOne => observed.max(1.0),
            Self::One => 1.0,
        }
    }
}
