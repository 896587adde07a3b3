//! The preconditioner of a Newton step under a ridge.

use itertools::izip;

use super::conjugate_gradients::Preconditioner;
use crate::error::Result;
use crate::fit::design::Design;
use crate::fit::solve::convex::Penalty;
use crate::numeric::linear_algebra::Cholesky;

/// With up to so many columns, a Gram matrix takes as long as a few products with the hessian. It saves
/// more than that, most of all where the columns are correlated.
const MOST_FACTORED: usize = 64;
/// A diagonal has this fraction of the loss's own. All of it would scatter the many eigenvalues that a
/// ridge holds equal (Hsia, Chiang and Lin 2018).
const DIAGONAL_SHARE: f64 = 0.01;
/// It has less if there are more than this many columns for each curved row.
const WIDE: usize = 2;

/// For a hessian in which the rows have about these `curvatures`, and the columns these `ridges`.
pub fn preconditioner(
    design: &Design,
    outputs: usize,
    mut curvatures: Vec<f64>,
    penalty: &Penalty,
    ridges: &[f64],
) -> Result<Preconditioner> {
    let curved = curvatures.iter().filter(|&&entry| entry > 0.0).count();
    curvatures.resize(design.padded_rows(), 0.0);
    if (1..=MOST_FACTORED.min(curved)).contains(&design.columns()) {
        let mut gram = design.gram(&curvatures)?;
        ridges.iter().enumerate().for_each(|(column, ridge)| gram[(column, column)] += ridge);
        if let Some(factor) = Cholesky::definite(&gram) {
            return Ok(Preconditioner::Dense(factor));
        }
    }
    let diagonal = design.gram_diagonal(&curvatures)?;
    // With few rows, nearly every eigenvalue is the ridge's, and the others are about trace / rows.
    let penalised = izip!(&diagonal, &penalty.l2).filter(|(_, l2)| **l2 > 0.0);
    let trace: f64 = penalised.map(|(entry, l2)| entry / l2).sum();
    let is_wide = design.columns() > WIDE * curved && trace.is_normal();
    let share = if is_wide { DIAGONAL_SHARE.min(curved as f64 / trace) } else { DIAGONAL_SHARE };
    let entries = izip!(diagonal, ridges).map(|(entry, ridge)| ridge + share * entry);
    Ok(Preconditioner::diagonal(entries.flat_map(|entry| std::iter::repeat_n(entry, outputs))))
}
