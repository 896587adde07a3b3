//! The plane through as few rows as determine one.

use crate::numeric::linear_algebra::{add_scaled, dot};

/// Fits `rows` of `(features, target)` exactly, passing over each that the earlier ones determine.
/// That is what lets a random start get by a dummy column that is nearly all zeros.
pub(super) fn plane_through<'a>(
    columns: usize,
    rows: impl Iterator<Item = (&'a [f64], f64)>,
) -> Vec<f64> {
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
        if effects[pivot].abs() <= 1e-8 * features.iter().fold(0.0, |size, x| x.abs().max(size)) {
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
