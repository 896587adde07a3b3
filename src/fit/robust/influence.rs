//! A loss rho at each row, with its derivative psi and the weights of IRLS.

use itertools::izip;

use super::{PIECE, RowWeights, targets_of};
use crate::loss::PointwiseLoss;
use crate::loss::pointwise::Span;
use crate::numeric::linear_algebra::dot;
use crate::numeric::{Buffer, chunks};

/// Nearer to 0 than this, psi(u) / u is psi'(u) to the last bit, and psi(u) may have underflowed.
const NEAR_ZERO: f64 = 1e-100;

/// The mean of a loss, with each row's derivatives times the row's weight.
pub struct Jets {
    pub mean: f64,
    pub slopes: Buffer<f64>,
    pub curvatures: Buffer<f64>,
}

impl Jets {
    pub fn new(
        loss: &PointwiseLoss,
        predictions: &[f64],
        targets: Option<&[f64]>,
        weights: RowWeights<'_>,
    ) -> Self {
        let [mut slopes, mut curvatures] = [(); 2].map(|()| Buffer::stale(predictions.len()));
        let pieces = izip!(
            chunks(predictions.len(), PIECE),
            slopes.chunks_mut(PIECE),
            curvatures.chunks_mut(PIECE)
        );
        let sums = weights.context.map_to_end(pieces, |(rows, gradient, hessian)| {
            let weight = bytemuck::cast_slice(&weights.values[rows.clone()]);
            let samples = Span::new(&predictions[rows.clone()], targets_of(targets, rows));
            loss.run(weights.context.isa(), Span { weight, gradient, hessian, ..samples }).sum
        });
        Self { mean: sums.iter().sum(), slopes, curvatures }
    }
}

/// A loss rho at each row's residual over the scale, u. The rows' own weights are not applied.
pub struct Influence {
    /// The weighted mean of rho(u).
    pub objective: f64,
    pub psi: Buffer<f64>,
    /// psi'(u).
    pub curvatures: Buffer<f64>,
    /// psi(u) / u: the IRLS weights, which are 1 at u = 0.
    pub weights: Buffer<f64>,
}

impl Influence {
    /// The memory of `standardized`, which holds u, is taken over for the IRLS weights.
    pub fn new(loss: &PointwiseLoss, mut standardized: Buffer<f64>, own: RowWeights<'_>) -> Self {
        let [mut psi, mut curvatures] = [(); 2].map(|()| Buffer::stale(standardized.len()));
        let pieces = izip!(
            standardized.chunks_mut(PIECE),
            psi.chunks_mut(PIECE),
            curvatures.chunks_mut(PIECE),
            own.values.chunks(PIECE)
        );
        let sums = own.context.map_to_end(pieces, |(u, psi, curvatures, counts)| {
            let mut values = Buffer::stale(u.len());
            let span = Span {
                values: &mut values,
                gradient: psi,
                hessian: curvatures,
                ..Span::new(u, targets_of(None, 0..u.len()))
            };
            loss.run(own.context.isa(), span);
            izip!(u, &*psi, &*curvatures).for_each(|(u, &psi, &curvature)| {
                *u = irls_weight(*u, psi, curvature).min(1.0) + 0.0
            });
            dot(&values, counts)
        });
        Self { objective: sums.iter().sum(), psi, curvatures, weights: standardized }
    }
}

/// psi(u) / u, which near 0 is psi'(u).
#[inline(always)]
pub fn irls_weight(u: f64, psi: f64, curvature: f64) -> f64 {
    if u.abs() > NEAR_ZERO { psi / u } else { curvature }
}

/// psi(u) / u times each row's own weight.
pub fn irls_weights(standardized: &[f64], jets: &Jets) -> Buffer<f64> {
    let weights = izip!(standardized, &jets.slopes, &jets.curvatures)
        .map(|(&u, &slope, &curvature)| irls_weight(u, slope, curvature));
    Buffer::collect(standardized.len(), weights)
}
