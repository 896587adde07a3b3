//! Finding collinear columns, and taming those that are nearly so.

use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Mat, Par};
use itertools::Itertools;

use super::{Design, Standardization};
use crate::error::{Error, Result};
use crate::fit::data::Collinearity;
use crate::numeric::Context;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot, invert_upper};

/// A column with this many times the least possible length of its own needs no closer look.
const CLEARLY_INDEPENDENT: f64 = 1e3;
/// A column is named in a linear relation if it makes up this fraction of it. Less is rounding.
const INVOLVED: f64 = 1e-5;
/// A column is collinear if less than this fraction of its length is its own.
const COLLINEAR: f64 = 1e-9;
/// Normal equations are sound while each column has this fraction of its square to itself.
const WELL_CONDITIONED: f64 = 1e-6;

/// Which rows the columns should be orthogonal over, if they have to be made so.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leverage {
    /// All, as they are: the estimator follows far rows.
    Followed,
    /// The bulk: the estimator may reject far rows, which then must not set the coordinates.
    Resisted,
}

/// Refuses collinear columns by `refusal`, whitens nearly collinear ones, and factors X' W X.
pub fn condition(
    refusal: &dyn Fn(Collinearity) -> Error,
    design: &mut Design,
    standardization: &mut Standardization,
    weights: &[f64],
    leverage: Leverage,
) -> Result<Option<Cholesky>> {
    let factor = Cholesky::new(design.gram(weights)?.as_ref(), WELL_CONDITIONED);
    if let Some(known) = &factor
        && find_collinear(known.lower().transpose().to_owned(), standardization, design.context())?
            .is_none()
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
    if let Some(found) = find_collinear(upper.clone(), standardization, design.context())? {
        return Err(refusal(found));
    }
    if leverage == Leverage::Followed {
        upper = design.triangle(&weights.iter().map(|weight| weight.sqrt()).collect_vec())?;
    }
    let whitening = invert_upper(upper.as_ref());
    design.transform(whitening.as_ref())?;
    standardization.whitening = Some(whitening);
    Ok(Cholesky::damped(design.gram(weights)?))
}

/// The columns that earlier ones explain, given R of the design's QR factorisation.
fn find_collinear(
    mut upper: Mat<f64>,
    standardization: &Standardization,
    context: &Context,
) -> Result<Option<Collinearity>> {
    let lengths = upper.col_iter().map(|column| column.norm_l2()).collect_vec();
    // Rounding is relative to a column as it was sent, before its centre was taken off.
    let roundings = standardization
        .axes()
        .zip(&lengths)
        .map(|(axis, length)| axis.rounding * (length + axis.offset() * lengths[0]))
        .collect_vec();
    let worst = roundings
        .iter()
        .zip(&lengths)
        .map(|(rounding, length)| rounding / length)
        .fold(COLLINEAR, f64::max);
    let (mut kept, mut redundant, mut first_relation) = (Vec::new(), Vec::new(), None);
    for column in 0..lengths.len() {
        // The kept columns are packed on the left, and are triangular.
        let rank = kept.len();
        let own = upper.col(column).get(rank..column + 1).norm_l2();
        if own <= CLEARLY_INDEPENDENT * worst * lengths[column] || lengths[column] == 0.0 {
            context.proceed()?;
            let mut mix = upper.get(..rank, column..column + 1).to_owned();
            solve_upper_triangular_in_place(upper.get(..rank, ..rank), mix.as_mut(), Par::Seq);
            let mix = mix.col_as_slice(0);
            let inherited = mix
                .iter()
                .zip(&kept)
                .map(|(part, &other): (_, &usize)| part.abs() * roundings[other]);
            if own <= COLLINEAR * lengths[column] + roundings[column] + inherited.sum::<f64>() {
                first_relation
                    .get_or_insert_with(|| relation(column, mix, &lengths, standardization));
                redundant.push(column.saturating_sub(usize::from(standardization.intercept)));
                continue;
            }
        }
        if rank < column {
            context.proceed()?;
            pack(&mut upper, column, rank, own);
        }
        kept.push(column);
    }
    Ok(first_relation.map(|relation| Collinearity { redundant, ..relation }))
}

/// Moves `column` left to the place `rank`, after a Householder reflection has gathered its entries
/// from that row down, whose length is `own`, into that row.
fn pack(upper: &mut Mat<f64>, column: usize, rank: usize, own: f64) {
    let mut normal =
        upper.col_as_slice(column)[rank..=column].iter().map(|entry| entry / own).collect_vec();
    normal[0] += normal[0].signum();
    for later in column..upper.ncols() {
        let entries = &mut upper.col_as_slice_mut(later)[rank..=column];
        add_scaled(entries, -dot(&normal, entries) / normal[0].abs(), &normal);
    }
    let moved = upper.col(column).to_owned();
    upper.col_mut(rank).copy_from(moved);
}

/// Which columns take part in `column`, which is the `mix` of those before it.
fn relation(
    column: usize,
    mix: &[f64],
    lengths: &[f64],
    standardization: &Standardization,
) -> Collinearity {
    let first = usize::from(standardization.intercept);
    let involved = (first..column)
        .filter(|&other| mix[other].abs() * lengths[other] > INVOLVED * lengths[column])
        .collect_vec();
    let axes = standardization.axes().collect_vec();
    let centre = |index: usize| axes[index].center / axes[index].unit;
    let constant = mix.first().unwrap_or(&0.0) + centre(column)
        - involved.iter().map(|&other| mix[other] * centre(other)).sum::<f64>();
    Collinearity {
        column: column.saturating_sub(first),
        involved: involved.into_iter().map(|other| other - first).collect(),
        with_intercept: standardization.intercept
            && constant.abs() > INVOLVED * (1.0 + axes[column].offset()),
        redundant: Vec::new(),
    }
}
