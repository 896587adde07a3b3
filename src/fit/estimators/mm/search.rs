//! The search for the S-estimate's basin: many rough starts (Salibian-Barrera and Yohai 2006) on a
//! sample of the rows.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::basins::distinct;
use super::strata::Strata;
use super::{narrow, wide};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::estimators::cost::DesignSize;
use crate::fit::robust::WeightedDraw;
use crate::fit::solve::Iterate;

/// How many distinct minima are solved to the end, on all the rows.
const FINALISTS: usize = 5;
/// A minimum whose scale on a sample is within this factor of the least may be the least on all rows.
const SAMPLE_MARGIN: f64 = 1.15;

/// The most rows that the search looks at: enough for a sample's minima to be near the table's.
pub fn sample_size(columns: usize) -> usize {
    columns.saturating_mul(25).max(1_000)
}

/// About how long the search takes on one core.
pub fn nanoseconds(DesignSize { rows, columns }: DesignSize) -> f64 {
    if columns <= narrow::MOST_COLUMNS as f64 {
        let sample = DesignSize { rows: rows.min(sample_size(columns as usize) as f64), columns };
        return 1e5 + 50.0 * columns * sample.least_squares();
    }
    // It refines hundreds of starts on part of the rows. With few rows to a coefficient there are
    // many minima, and it goes on to exchange rows between them.
    let solves = if rows < 10.0 * columns { 6e3 } else { 1e3 };
    2e6 + solves * DesignSize { rows: rows.min(400.0 + 5.0 * columns), columns }.least_squares()
}

/// A few distinct minima, best first, one of which should lead to the S-estimate. If the table is
/// larger than its sample, their scales and residuals are the sample's.
pub fn promising_starts(problem: &Problem, strata: &Strata, seed: u64) -> Result<Vec<Iterate>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let size = sample_size(problem.design.columns());
    let sample =
        (problem.design.rows() > size).then(|| sample_rows(problem, strata, size, &mut rng));
    let sample = sample.transpose()?;
    let (problem, strata) =
        sample.as_ref().map_or((problem, strata), |(rows, cells)| (rows, cells));
    let is_sampled = sample.is_some();

    let found = if narrow::suits(problem) {
        narrow::minima(problem, is_sampled, &mut rng)?
    } else {
        wide::minima(problem, strata, is_sampled, &mut rng)?
    };
    let mut found = distinct(problem, found, SAMPLE_MARGIN, is_sampled);
    found.truncate(FINALISTS);
    Ok(found)
}

/// One random row from each of `size` equal slices of the total weight, and more of any rare cell.
fn sample_rows(
    problem: &Problem,
    strata: &Strata,
    size: usize,
    rng: &mut Xoshiro256PlusPlus,
) -> Result<(Problem, Strata)> {
    let draw = WeightedDraw::new(problem.weights[..problem.design.rows()].iter().copied());
    let draws = (0..size).map(|slice| draw.at((slice as f64 + rng.random::<f64>()) / size as f64));
    let mut sample: BTreeMap<usize, f64> =
        draws.dedup_with_count().map(|(count, row)| (row, count as f64 / size as f64)).collect();
    strata.top_up(&mut sample, problem, rng);
    let (rows, weights): (Vec<usize>, Vec<f64>) = sample.into_iter().unzip();
    Ok((problem.select_rows(&rows, weights.into_iter())?, strata.within(&rows)))
}
