//! The Cholesky factor of a small covariance that may be singular, and derivatives through it.

use faer::Mat;

use crate::error::rounded;
use crate::numeric::kalman::TYPED_ROUNDING;

/// A pivot with less than this fraction of its diagonal entry is rounding, and stands for 0.
const NULL_PIVOT: f64 = 64.0 * f64::EPSILON;

/// Fills a square `matrix` from the `entries` of its diagonal, or all of them by rows.
pub fn from_entries(entries: &[f64], matrix: &mut Mat<f64>) {
    let size = matrix.nrows();
    matrix.fill(0.0);
    for (place, entry) in entries.iter().enumerate() {
        matrix[cell_of(place, entries.len(), size)] = *entry;
    }
}

/// The row and the column of the entry at this `place` among `count`.
pub fn cell_of(place: usize, count: usize, size: usize) -> (usize, usize) {
    if count == size { (place, place) } else { (place / size, place % size) }
}

/// Replaces a covariance by its lower factor, or says why it is none. A null pivot leaves a column of 0.
pub fn square_root(matrix: &mut Mat<f64>) -> Result<(), String> {
    let size = matrix.nrows();
    if let Some(variance) = (0..size).map(|j| matrix[(j, j)]).find(|variance| *variance < 0.0) {
        return Err(format!("has the variance {}, which may not be negative", rounded(variance)));
    }
    for j in 0..size {
        let (variance, earlier) = (matrix[(j, j)], 0..j);
        let pivot = variance - earlier.clone().map(|c| matrix[(j, c)].powi(2)).sum::<f64>();
        let deviation = if pivot > NULL_PIVOT * variance { pivot.sqrt() } else { 0.0 };
        let mut is_sound = pivot >= -TYPED_ROUNDING * size as f64 * variance;
        for i in j + 1..size {
            let (lower, upper) = (matrix[(i, j)], matrix[(j, i)]);
            let rest = lower.midpoint(upper)
                - earlier.clone().map(|c| matrix[(i, c)] * matrix[(j, c)]).sum::<f64>();
            if lower != upper || (deviation == 0.0 && rest != 0.0) {
                let most = variance.sqrt() * matrix[(i, i)].sqrt();
                if (lower - upper).abs() > TYPED_ROUNDING * most {
                    let [lower, upper] = [lower, upper].map(rounded);
                    return Err(format!(
                        "has {upper} in row {j} and column {i}, but {lower} opposite, and so is not symmetric"
                    ));
                }
                is_sound &= deviation > 0.0 || rest.abs() <= TYPED_ROUNDING.sqrt() * most;
            }
            (matrix[(i, j)], matrix[(j, i)]) =
                (if deviation > 0.0 { rest / deviation } else { 0.0 }, 0.0);
        }
        if !is_sound {
            return Err(
                "has a negative eigenvalue, as its entries off the diagonal are too large".into()
            );
        }
        matrix[(j, j)] = deviation;
    }
    Ok(())
}

/// Replaces the derivatives by the lower triangle of a `root` with the symmetric ones by its covariance.
/// There are none by a null pivot's row and column, which only a change of rank would need.
pub fn pull_back_root(root: &Mat<f64>, adjoint: &mut Mat<f64>) {
    let size = root.nrows();
    for j in (0..size).rev() {
        let (pivot, later) = (root[(j, j)], j + 1..size);
        let half_inverse = if pivot > 0.0 { 0.5 / pivot } else { 0.0 };
        let mut of_pivot = adjoint[(j, j)];
        for i in later.clone() {
            let through_later: f64 = later.clone().map(|c| adjoint[(i, c)] * root[(c, j)]).sum();
            let half = (adjoint[(i, j)] - 2.0 * through_later) * half_inverse;
            of_pivot -= 2.0 * half * root[(i, j)];
            (adjoint[(i, j)], adjoint[(j, i)]) = (half, half);
        }
        adjoint[(j, j)] = of_pivot * half_inverse;
    }
}
