//! Solving a positive definite system from products with its matrix.
//!
//! Rounding makes conjugate gradients find the same directions again and again where the matrix is
//! badly conditioned. So each residual is kept orthogonal to the first ones, as far as that is cheap.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{MatMut, MatRef, Par};
use itertools::{Itertools, izip};

use crate::error::Result;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};

/// A system with at most this many unknowns keeps all its residuals, and so is solved exactly.
const SMALL: usize = 1024;
/// A larger one keeps at most as many numbers.
pub const MOST_KEPT: usize = SMALL * SMALL;
/// Enough for a step that the next one corrects.
pub const MOST_STEPS: usize = SMALL;

/// L L', a matrix that is like the system's and quick to solve.
pub enum Preconditioner {
    /// The diagonal of the inverse of L, which is 0 for an unknown that is to stay 0.
    Diagonal(Vec<f64>),
    /// The same factor for each column of the unknowns, which are a row-major matrix.
    Dense(Cholesky),
}

impl Preconditioner {
    /// The matrix with this `diagonal`.
    pub fn diagonal(diagonal: impl Iterator<Item = f64>) -> Self {
        let inverse_root = |entry: f64| if entry > 0.0 { entry.sqrt().recip() } else { 0.0 };
        Self::Diagonal(diagonal.map(inverse_root).collect())
    }

    /// Multiplies by the inverse of L.
    fn whiten(&self, vector: &mut [f64]) {
        match self {
            Self::Diagonal(units) => izip!(vector, units).for_each(|(entry, unit)| *entry *= unit),
            Self::Dense(factor) => {
                solve_lower_triangular_in_place(factor.lower(), beside(factor, vector), Par::Seq);
            }
        }
    }

    /// Multiplies by the inverse of L', which takes a whitened solution to the system's.
    fn restore_solution(&self, vector: &mut [f64]) {
        let Self::Dense(factor) = self else { return self.whiten(vector) };
        solve_upper_triangular_in_place(
            factor.lower().transpose(),
            beside(factor, vector),
            Par::Seq,
        );
    }

    /// Writes L times `whitened`, which takes a whitened residual to the system's.
    fn restore_residual(&self, whitened: &[f64], out: &mut [f64]) {
        match self {
            Self::Diagonal(units) => izip!(out, whitened, units)
                .for_each(|(out, entry, unit)| *out = entry / unit.max(f64::MIN_POSITIVE)),
            Self::Dense(factor) => {
                let mut out = beside(factor, out);
                let whitened = MatRef::from_row_major_slice(whitened, out.nrows(), out.ncols());
                out.copy_from(factor.lower() * whitened);
            }
        }
    }
}

/// `vector` as a matrix with as many rows as `factor`.
fn beside<'a>(factor: &Cholesky, vector: &'a mut [f64]) -> MatMut<'a, f64> {
    let rows = factor.lower().nrows();
    let columns = vector.len() / rows;
    MatMut::from_row_major_slice_mut(vector, rows, columns)
}

/// Solves until the residual has shrunk by the factor `forcing`, or `is_enough`, given it and how far
/// the quadratic has fallen, or for `most_steps`. `product` reads about so many `entries`.
pub fn solve(
    mut residual: Vec<f64>,
    preconditioner: &Preconditioner,
    (forcing, most_steps): (f64, usize),
    is_enough: impl Fn(&[f64], f64) -> bool,
    entries: usize,
    mut product: impl FnMut(&[f64]) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let size = residual.len();
    let most_kept = if size <= SMALL { size } else { entries.min(MOST_KEPT) / size };
    preconditioner.whiten(&mut residual);
    let (mut solution, mut direction, mut scaled) =
        (vec![0.0; size], residual.clone(), vec![0.0; size]);
    let (mut square, mut kept) = (dot(&residual, &residual), Vec::new());
    let (goal, mut fall) = (forcing * forcing * square, 0.0);
    for _ in 0..if size <= SMALL { size } else { most_steps } {
        if kept.len() < most_kept {
            let factor = square.sqrt().recip();
            kept.push(residual.iter().map(|entry| entry * factor).collect_vec());
        }
        scaled.copy_from_slice(&direction);
        preconditioner.restore_solution(&mut scaled);
        let mut image = product(&scaled)?;
        preconditioner.whiten(&mut image);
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
        preconditioner.restore_residual(&residual, &mut scaled);
        if square <= goal || is_enough(&scaled, fall) {
            break;
        }
        let carried = square / last;
        izip!(&mut direction, &residual).for_each(|(entry, new)| *entry = new + carried * *entry);
    }
    preconditioner.restore_solution(&mut solution);
    Ok(solution)
}
