//! Finding collinear columns, and taming those that are nearly so.

use faer::{Mat, MatRef};
use itertools::Itertools;

use super::basis::Basis;
use super::design::Design;
use crate::error::{Error, Reason, Result};
use crate::numeric::dense::{Cholesky, invert_upper, times};

/// A column is collinear if less than this share of its length is its own.
const COLLINEAR: f64 = 1e-9;
/// Normal equations are sound while each column has this share of its square to itself.
const WELL_CONDITIONED: f64 = 1e-6;

/// Which rows the columns should be orthogonal over, if they have to be made so.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leverage {
    /// All, as they are: the estimator follows far rows.
    Followed,
    /// The bulk: the estimator may reject far rows, which then must not set the coordinates.
    Resisted,
}

/// Refuses collinear columns, whitens nearly collinear ones, and factors X' W X.
pub(super) fn condition(
    design: &mut Design,
    basis: &mut Basis,
    weights: &[f64],
    leverage: Leverage,
) -> Result<Option<Cholesky>> {
    let factor = Cholesky::new(design.gram(weights)?.as_ref(), WELL_CONDITIONED);
    if factor
        .as_ref()
        .is_some_and(|factor| find_collinear(factor.lower().transpose(), basis).is_none())
    {
        return Ok(factor);
    }
    // Rank does not depend on the rows' lengths, but one huge row makes all columns look alike.
    let spread = (design.rows() as f64).sqrt();
    let evened: Vec<f64> = design
        .row_sizes()
        .iter()
        .map(|&size| if size.is_normal() { size.recip() / spread } else { 0.0 })
        .collect();
    let mut upper = design.triangle(&evened)?;
    if let Some(error) = find_collinear(upper.as_ref(), basis) {
        return Err(error);
    }
    if leverage == Leverage::Followed {
        upper = design.triangle(&weights.iter().map(|weight| weight.sqrt()).collect_vec())?;
    }
    let whitening = invert_upper(upper.as_ref());
    design.transform(whitening.as_ref())?;
    basis.whitening = Some(whitening);
    Ok(Cholesky::damped(design.gram(weights)?))
}

/// Names the first column that the earlier ones explain, given R of the design's QR factorisation.
fn find_collinear(upper: MatRef<'_, f64>, basis: &Basis) -> Option<Error> {
    let lengths = upper.col_iter().map(|column| column.norm_l2()).collect_vec();
    // Rounding is relative to a column as it was sent, before its centre was taken off.
    let roundings = basis
        .axes()
        .zip(&lengths)
        .map(|(axis, length)| basis.rounding * (length + axis.offset() * lengths[0]))
        .collect_vec();
    let worst = roundings
        .iter()
        .zip(&lengths)
        .map(|(rounding, length)| rounding / length)
        .fold(COLLINEAR, f64::max);
    let suspects = (0..lengths.len()).filter(|&column| {
        upper[(column, column)].abs() <= 1e3 * worst * lengths[column] || lengths[column] == 0.0
    });
    let mut inverse: Option<Mat<f64>> = None;
    for column in suspects {
        // Only the leading block of the inverse is read, which later columns do not touch.
        let inverse = inverse.get_or_insert_with(|| {
            invert_upper(
                Mat::from_fn(lengths.len(), lengths.len(), |i, j| {
                    if i == j && upper[(i, j)].abs() <= COLLINEAR * lengths[j] {
                        1.0
                    } else {
                        upper[(i, j)]
                    }
                })
                .as_ref(),
            )
        });
        let above = upper.col(column).iter().take(column).copied().collect_vec();
        let mix = times(inverse.get(..column, ..column), &above);
        let rounding = roundings[column]
            + mix
                .iter()
                .zip(&roundings)
                .map(|(share, rounding)| share.abs() * rounding)
                .sum::<f64>();
        if upper[(column, column)].abs() <= COLLINEAR * lengths[column] + rounding {
            return Some(describe(column, &mix, &lengths, basis));
        }
    }
    None
}

fn describe(column: usize, mix: &[f64], lengths: &[f64], basis: &Basis) -> Error {
    const MOST_NAMED: usize = 50;
    let first = usize::from(basis.intercept);
    let involved = (first..column)
        .filter(|&other| mix[other].abs() * lengths[other] > 1e-5 * lengths[column])
        .collect_vec();
    let mut names = involved
        .iter()
        .take(MOST_NAMED)
        .map(|other| format!("column {}", other - first))
        .collect_vec();
    if involved.len() > MOST_NAMED {
        names.push(format!("{} more", involved.len() - MOST_NAMED));
    }
    let axes = basis.axes().collect_vec();
    let centre = |index: usize| axes[index].center / axes[index].unit;
    let constant = mix.first().unwrap_or(&0.0) + centre(column)
        - involved.iter().map(|&other| mix[other] * centre(other)).sum::<f64>();
    let relation = if involved.is_empty() {
        if basis.intercept { "is constant, like the intercept" } else { "is all zero" }.to_owned()
    } else {
        if basis.intercept && constant.abs() > 1e-5 * (1.0 + axes[column].offset()) {
            names.push("the intercept".to_owned());
        }
        format!("is a linear combination of {}", names.join(", "))
    };
    let problem = format!(
        "has collinear columns: column {} {relation}. Drop one of them, or add an l2 penalty",
        column - first
    );
    Error::new(Reason::CollinearFeatures, "features", problem)
}
