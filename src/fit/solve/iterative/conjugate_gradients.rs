//! Solving a positive definite system from products with its matrix.
//!
//! Rounding makes conjugate gradients find the same directions again and again where the matrix is
//! badly conditioned. So each residual is kept orthogonal to the first ones, as far as that is cheap.

use itertools::{Itertools, izip};

use crate::error::Result;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// A system with at most this many unknowns keeps all its residuals, and so is solved exactly.
const SMALL: usize = 1024;
/// A larger one keeps at most as many numbers.
pub const MOST_KEPT: usize = SMALL * SMALL;
/// Enough for a step that the next one corrects.
pub const MOST_STEPS: usize = SMALL;

/// Solves until the residual has shrunk by the factor `forcing`, or `is_enough`, given it and how far
/// the quadratic has fallen, or for `most_steps`. `diagonal` is the preconditioner, and `product` reads
/// about so many `entries`.
pub fn solve(
    mut residual: Vec<f64>,
    diagonal: impl Iterator<Item = f64>,
    (forcing, most_steps): (f64, usize),
    is_enough: impl Fn(&[f64], f64) -> bool,
    entries: usize,
    mut product: impl FnMut(&[f64]) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let size = residual.len();
    let units =
        diagonal.map(|entry| if entry > 0.0 { entry.sqrt().recip() } else { 0.0 }).collect_vec();
    let rescale =
        |vector: &mut [f64]| izip!(vector, &units).for_each(|(entry, unit)| *entry *= unit);
    let most_kept = if size <= SMALL { size } else { entries.min(MOST_KEPT) / size };
    rescale(&mut residual);
    let (mut solution, mut direction, mut scaled) =
        (vec![0.0; size], residual.clone(), vec![0.0; size]);
    let (mut square, mut kept) = (dot(&residual, &residual), Vec::new());
    let (goal, mut fall) = (forcing * forcing * square, 0.0);
    for _ in 0..if size <= SMALL { size } else { most_steps } {
        if kept.len() < most_kept {
            let factor = square.sqrt().recip();
            kept.push(residual.iter().map(|entry| entry * factor).collect_vec());
        }
        izip!(&mut scaled, &direction, &units).for_each(|(out, entry, unit)| *out = entry * unit);
        let mut image = product(&scaled)?;
        rescale(&mut image);
        let length = square / dot(&direction, &image);
        if !(length > 0.0 && length.is_finite()) {
            break;
        }
        add_scaled(&mut solution, length, &direction);
        add_scaled(&mut residual, -length, &image);
        for earlier in &kept {
            let overlap = dot(&residual, earlier);
            add_scaled(&mut residual, -overlap, earlier);
        }
        let last = std::mem::replace(&mut square, dot(&residual, &residual));
        fall += 0.5 * length * last;
        izip!(&mut scaled, &residual, &units)
            .for_each(|(out, entry, unit)| *out = entry / unit.max(f64::MIN_POSITIVE));
        if square <= goal || is_enough(&scaled, fall) {
            break;
        }
        let carried = square / last;
        izip!(&mut direction, &residual).for_each(|(entry, new)| *entry = new + carried * *entry);
    }
    rescale(&mut solution);
    Ok(solution)
}
