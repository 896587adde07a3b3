//! Halves of the rows that may be free of outliers.
//!
//! Random planes are seldom free of outliers once there are many columns. So they are joined by
//! least-squares fits to halves, cut in ways that leave a cluster of outliers on the other side.

use itertools::{Itertools, izip};

use crate::fit::design::Problem;
use crate::numeric::median;

/// The rows are cut in half along at most this many columns, those with the longest tails.
const MOST_COLUMNS_CUT: usize = 24;

/// The weights of the half of the rows that are lowest in `order`, with 0 for the others.
pub fn lower_half(problem: &Problem, order: &[f64]) -> Vec<f64> {
    let middle = problem.row_weights().quantile(order.iter().copied(), 0.5);
    let mut weights = vec![0.0; problem.design.padded_rows()];
    for (weight, rank, own) in izip!(&mut weights, order, &problem.weights) {
        *weight = if *rank <= middle { *own } else { 0.0 };
    }
    weights
}

/// A tight cluster of outliers may be what the best plane fits. Then the good rows are those that
/// come first in this order of its `residuals`.
pub fn worst_fitted_first(residuals: &[f64]) -> Vec<f64> {
    residuals.iter().map(|residual| -residual.abs()).collect()
}

/// Ways to order the rows, in each of which the lower half may be free of outliers.
pub fn cuts(problem: &Problem) -> Vec<Vec<f64>> {
    let (design, first) = (&problem.design, usize::from(problem.standardization.intercept));
    // A column by its distances from its median, in units of their median, with its tail's reach.
    let standardize = |mut values: Vec<f64>| {
        values.truncate(design.rows());
        let center = median(&mut values.clone());
        let distances = || values.iter().map(|value| (value - center).abs());
        let (spread, tail) = (
            problem.row_weights().quantile(distances(), 0.5),
            problem.row_weights().quantile(distances(), 0.8),
        );
        (spread > 0.0).then(|| {
            (values.iter().map(|value| (value - center) / spread).collect_vec(), tail / spread)
        })
    };
    let mut columns = (first..design.columns())
        .filter_map(|column| standardize(design.column(column).into_vec()))
        .collect_vec();
    columns.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut distances = vec![0.0; design.rows()];
    for (column, _) in &columns {
        distances.iter_mut().zip(column).for_each(|(distance, value)| *distance += value * value);
    }
    columns.truncate(MOST_COLUMNS_CUT.min(2_000 / design.columns()).max(2));
    let lines =
        columns.into_iter().chain(standardize(problem.target.to_vec())).map(|(values, _)| values);
    let mut cuts = vec![
        vec![0.0; design.rows()],
        distances.iter().map(|distance| -distance).collect(),
        distances,
    ];
    for values in lines {
        cuts.extend([
            values.iter().map(|value| value.abs()).collect(),
            values.iter().map(|value| -value).collect(),
            values,
        ]);
    }
    cuts
}
