//! Minimising along a direction.
//!
//! The search goes by the slope alone. One gross outlier makes the objective so large that its
//! changes are lost in rounding, while its slope stays accurate.

use std::ops::Range;

use crate::fit::robust::{PIECE, RowWeights, targets_of};
use crate::loss::PointwiseLoss;
use crate::loss::pointwise::Span;
use crate::numeric::chunks;
use crate::numeric::linear_algebra::dot;

/// The strong Wolfe curvature condition: a step is taken once the slope is this fraction of the first.
const FLAT: f64 = 0.02;
/// A step grows or shrinks by at most this factor while the minimum is not bracketed.
const EXPANSION: f64 = 16.0;
/// A bracket this narrow, relative to its ends, has closed on a jump in the slope.
const CLOSED: f64 = 1e-13;
/// Enough to expand to any useful length, and then close the bracket by bisection.
const MOST_ROUNDS: usize = 200;

/// The mean loss at `start + t * direction`.
pub struct Line<'a> {
    pub weights: RowWeights<'a>,
    pub loss: &'a PointwiseLoss,
    pub start: &'a [f64],
    pub direction: &'a [f64],
    /// `None` if `start` holds residuals.
    pub targets: Option<&'a [f64]>,
}

impl Line<'_> {
    /// The value and the slope at `t`.
    pub fn at(&self, t: f64) -> (f64, f64) {
        let parts = self
            .weights
            .context
            .map_to_end(chunks(self.start.len(), PIECE), |piece| self.piece_at(piece, t));
        parts.iter().fold((0.0, 0.0), |sums, part| (sums.0 + part.0, sums.1 + part.1))
    }

    fn piece_at(&self, piece: Range<usize>, t: f64) -> (f64, f64) {
        const BLOCK: usize = 128;
        let (mut point, mut slopes) = ([0.0; BLOCK], [0.0; BLOCK]);
        let (mut value, mut slope) = (0.0, 0.0);
        for rows in chunks(piece.len(), BLOCK)
            .map(|block| piece.start + block.start..piece.start + block.end)
        {
            let (point, slopes, direction) = (
                &mut point[..rows.len()],
                &mut slopes[..rows.len()],
                &self.direction[rows.clone()],
            );
            for (point, (start, step)) in
                point.iter_mut().zip(self.start[rows.clone()].iter().zip(direction))
            {
                *point = start + t * step;
            }
            let weight = bytemuck::cast_slice(&self.weights.values[rows.clone()]);
            let span = Span {
                weight,
                gradient: slopes,
                ..Span::new(point, targets_of(self.targets, rows))
            };
            value += self.loss.run(self.weights.context.isa(), span).sum;
            slope += dot(slopes, direction);
        }
        (value, slope)
    }
}

/// A step in (0, `longest`] at which `slope_at` has nearly risen from `initial`, below 0, to 0.
/// It tries 1 first, which is right for a Newton direction near the solution. Then come
/// secant steps, with bisection where those stall (Nocedal and Wright 2006, section 3.5).
pub fn search(initial: f64, longest: f64, mut slope_at: impl FnMut(f64) -> f64) -> f64 {
    let (mut low, mut high) = ((0.0, initial), None::<(f64, f64)>);
    let (mut t, mut width) = (longest.min(1.0), f64::INFINITY);
    for round in 0..MOST_ROUNDS {
        let slope = slope_at(t);
        if slope.abs() <= -FLAT * initial || (slope < 0.0 && t == longest) {
            return t;
        }
        // NaN, from an overflow, counts as having gone too far.
        if slope < 0.0 {
            low = (t, slope)
        } else {
            high = Some((t, slope))
        }
        let Some(high) = high else {
            let secant = t * initial / (initial - slope);
            t = if secant > t { secant.min(t * EXPANSION) } else { t * EXPANSION }.min(longest);
            continue;
        };
        let gap = high.0 - low.0;
        if gap <= CLOSED * high.0 {
            break;
        }
        let secant = low.0 + gap * low.1 / (low.1 - high.1);
        let stalled = round % 2 == 1 && gap > 0.5 * std::mem::replace(&mut width, gap);
        t = match (secant > low.0 && secant < high.0 && !stalled, low.0 > 0.0) {
            (true, _) => secant,
            (false, true) => (low.0 * high.0).sqrt(),
            (false, false) => high.0 / EXPANSION,
        };
    }
    low.0
}
