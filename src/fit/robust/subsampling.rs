//! Elemental subsamples: random rows, and the plane through as few of them as determine one.

use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// A row whose own part is less than this fraction of its size is determined by the earlier ones.
const DEPENDENT: f64 = 1e-8;

/// Picks rows in proportion to their weights, which sum to 1.
pub struct WeightedDraw {
    running_sums: Buffer<f64>,
}

impl WeightedDraw {
    pub fn new(weights: impl ExactSizeIterator<Item = f64>) -> Self {
        let count = weights.len();
        let running_sums = weights.scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        Self { running_sums: Buffer::collect(count, running_sums) }
    }

    /// The row at which the running weight passes `fraction`.
    pub fn at(&self, fraction: f64) -> usize {
        self.running_sums.partition_point(|&sum| sum <= fraction).min(self.running_sums.len() - 1)
    }
}

/// Fits `rows` of `(features, target)` exactly, passing over each that the earlier ones determine.
/// That is what lets a random start get by a dummy column that is nearly all zeros
/// (nonsingular subsampling; Koller and Stahel 2017).
pub fn plane_through<'a>(columns: usize, rows: impl Iterator<Item = (&'a [f64], f64)>) -> Vec<f64> {
    let mut coefficients = vec![0.0; columns];
    // The directions in which the coefficients can move without leaving the rows taken so far.
    let mut free = vec![0.0; columns * columns];
    free.iter_mut().step_by(columns + 1).for_each(|entry| *entry = 1.0);
    let mut effects = Vec::with_capacity(columns);
    for (features, target) in rows {
        effects.clear();
        effects.extend(free.chunks_exact(columns).map(|direction| dot(direction, features)));
        let Some(pivot) =
            (0..effects.len()).max_by(|&a, &b| effects[a].abs().total_cmp(&effects[b].abs()))
        else {
            break;
        };
        if effects[pivot].abs()
            <= DEPENDENT * features.iter().fold(0.0, |size, x| x.abs().max(size))
        {
            continue;
        }
        let (effect, last) = (effects.swap_remove(pivot), effects.len() * columns);
        let (others, direction) = free.split_at_mut(last);
        if let Some(place) = others.chunks_exact_mut(columns).nth(pivot) {
            place.swap_with_slice(direction);
        }
        let step = (target - dot(&coefficients, features)) / effect;
        add_scaled(&mut coefficients, step, direction);
        for (other, other_effect) in others.chunks_exact_mut(columns).zip(&effects) {
            add_scaled(other, -other_effect / effect, direction);
        }
        free.truncate(last);
    }
    coefficients
}
