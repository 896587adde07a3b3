//! A loss averaged over a window of predictions, which rounds its kinks wherever they lie.

use itertools::{Itertools, izip};

use super::PointwiseLoss;
use super::blockwise::{BlockLoss, Composition, finish};
use super::kernel::{Span, Tally};
use crate::numeric::{Float, Isa};

#[derive(Debug)]
struct Blurred {
    loss: PointwiseLoss,
    reach: f64,
    composition: Composition,
}

impl PointwiseLoss {
    /// The mean of the loss within `reach` of each prediction, which may
    /// be 0. Where it has no value it has no slope either, so that a line search turns back.
    pub(crate) fn blurred(&self, reach: f64) -> Self {
        self.composition().map_or_else(
            || self.clone(),
            |&composition| Self::blockwise(Blurred { loss: self.clone(), reach, composition }),
        )
    }
}

impl BlockLoss for Blurred {
    fn composition(&self) -> &Composition {
        &self.composition
    }

    fn run<T: Float>(&self, isa: Isa, span: Span<'_, T>) -> Tally {
        let ([mut values, mut slopes, mut curvatures], _) =
            self.loss.jets_at::<T>(isa, span.prediction, span.target);
        if self.reach > 0.0 {
            let predictions: Vec<T> = bytemuck::pod_collect_to_vec(span.prediction);
            let [(below, low), (above, high)] = [-self.reach, self.reach].map(|by| {
                let moved = predictions
                    .iter()
                    .map(|&prediction| prediction + T::from_f64(by))
                    .collect_vec();
                (self.loss.jets_at::<T>(isa, bytemuck::cast_slice(&moved), span.target).0, moved)
            });
            for (row, slope, curvature) in izip!(0.., &mut slopes, &mut curvatures) {
                let width = (high[row] - low[row]).to_f64();
                let [chord, bend] =
                    [0, 1].map(|order| (above[order][row] - below[order][row]).to_f64() / width);
                if (chord + bend).is_finite() {
                    // Rounding spoils the chord of a narrow window, but it must lie among the slopes.
                    let [left, middle, right] =
                        [below[1][row], *slope, above[1][row]].map(T::to_f64);
                    *slope = T::from_f64(
                        chord.max(left.min(middle).min(right)).min(left.max(middle).max(right)),
                    );
                    *curvature = T::from_f64(bend);
                    let ends = below[0][row].to_f64().midpoint(above[0][row].to_f64());
                    values[row] = T::from_f64(ends.midpoint(values[row].to_f64()));
                }
            }
        }
        for (value, slope) in izip!(&values, &mut slopes) {
            *slope = *slope + *value * T::default();
        }
        finish(isa, self.composition.variable, [&values, &slopes, &curvatures], span)
    }

    fn explain(&self, prediction: f64, target: f64) -> Option<String> {
        self.loss.explain(prediction, target)
    }
}
