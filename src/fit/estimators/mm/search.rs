//! The search for the S-estimate's basin: many rough starts on a sample of the rows.
//!
//! Random planes (Salibian-Barrera and Yohai 2006) are seldom free of outliers once there are many
//! columns. So they are joined by least-squares fits to halves of the rows, cut in ways that leave
//! a cluster of outliers on the other side.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use itertools::{Itertools, izip};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::exchange;
use super::strata::Strata;
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::robust::{BREAKDOWN_C, Chi, WeightedDraw, irls_weights, plane_through};
use crate::fit::solve::Iterate;
use crate::numeric::{chunks, median};

/// A rejected row keeps this fraction of its weight: too little to matter beside an accepted one.
const TRACE: f64 = 1e-4;
/// A start has settled when a step of IRLS lowers its scale by less than this fraction.
const SETTLED: f64 = 1e-5;
/// Starts whose scales agree to this fraction are the same one.
const SAME_SCALE: f64 = 1e-9;
/// On a sample, starts are in one basin if nine in ten residuals agree within this many scales.
const SAME_BASIN_SAMPLED: f64 = 1.4;
/// On all the rows, they are if every residual that either accepts agrees within this many.
const SAME_BASIN: f64 = 0.25;
/// Random starts that share one generator, as one parallel task.
const STARTS_A_TASK: usize = 50;
/// How many of the best starts are refined until they settle.
const SHORTLIST: usize = 12;
/// The rows are cut in half along at most this many columns, those with the longest tails.
const MOST_COLUMNS_CUT: usize = 24;
/// How many distinct minima are solved to the end, on all the rows.
const FINALISTS: usize = 5;
/// A minimum whose scale on a sample is within this factor of the least may be the least on all rows.
const SAMPLE_MARGIN: f64 = 1.15;

/// The most rows that the search looks at: enough for a sample's minima to be near the table's.
pub fn sample_size(columns: usize) -> usize {
    columns.saturating_mul(25).max(1_000)
}

/// A few distinct coefficient vectors, one of which should lead to the S-estimate.
pub fn promising_starts(problem: &Problem, strata: &Strata, seed: u64) -> Result<Vec<Vec<f64>>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (columns, size) = (problem.design.columns(), sample_size(problem.design.columns()));
    let sample = if problem.design.rows() > size {
        Some(sample_rows(problem, strata, size, &mut rng)?)
    } else {
        None
    };
    let search = match &sample {
        Some((sample, strata)) => Search::new(sample, strata),
        None => Search::new(problem, strata),
    };
    let context = problem.context();

    let starts = match (columns, problem.design.rows()) {
        (..=2, _) => 200,
        // With few rows the objective has many minima that are nearly as good as each other.
        (..=10, ..=200) => 1_500,
        _ => (500 * 24 * 24 / (columns * columns)).clamp(10, 500),
    };
    let tasks =
        chunks(starts, STARTS_A_TASK).map(|starts| (starts.len(), rng.random())).collect_vec();
    let mut found =
        context.map(tasks, |(starts, seed)| search.random_starts(starts, seed))?.concat();
    found.extend(context.map(search.cuts(), |cut| search.half_start(&cut))?.into_iter().flatten());
    let mut found = search.settled(found)?;
    if let Some(best) = found.first().filter(|best| best.scale > 0.0) {
        // A tight cluster of outliers may be what the best plane fits. Then the rest are good rows.
        let misfits = best.residuals.iter().map(|residual| -residual.abs()).collect_vec();
        found.extend(search.settled(search.half_start(&misfits)?.into_iter().collect())?);
        found.sort_by(|a, b| a.scale.total_cmp(&b.scale));
    }

    let found = match sample {
        Some(_) => search.distinct(found, SAMPLE_MARGIN, true),
        None => exchange::explore(&search, found, &mut rng)?,
    };
    Ok(found.into_iter().take(FINALISTS).map(|start| start.coefficients).collect())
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
    Ok((problem.select_rows(&rows, weights)?, strata.within(&rows)))
}

pub struct Search<'a> {
    pub problem: &'a Problem,
    /// The design, row-major.
    rows: Vec<f64>,
    /// The rows in order of their values. Random draws go by it, and so ignore the table's order.
    pub order: Vec<usize>,
    /// Picks places in `order`.
    draw: WeightedDraw,
    strata: Strata,
    /// The weight that a rejected row keeps; see [`Search::irls_weights`].
    traces: Vec<f64>,
    zeros: Vec<f64>,
}

impl<'a> Search<'a> {
    fn new(problem: &'a Problem, strata: &Strata) -> Self {
        let (design, columns) = (&problem.design, problem.design.columns());
        let rows = (0..design.rows()).flat_map(|row| design.row(row)).collect_vec();
        let values = |row: usize| (problem.target[row], &rows[row * columns..][..columns]);
        let order = (0..design.rows())
            .sorted_unstable_by(|&a, &b| {
                values(a).partial_cmp(&values(b)).unwrap_or(Ordering::Equal)
            })
            .collect_vec();
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &row)| ranks[row] = rank);
        Self {
            problem,
            strata: strata.ordered_by(&ranks),
            rows,
            draw: WeightedDraw::new(order.iter().map(|&row| problem.weights[row])),
            order,
            traces: izip!(design.row_sizes(), &problem.weights)
                .map(|(size, weight)| TRACE * weight / size.max(1.0).powi(2))
                .collect(),
            zeros: vec![0.0; design.padded_rows()],
        }
    }

    fn scored(&self, coefficients: Vec<f64>, guess: f64) -> Result<Option<Iterate>> {
        Ok(Some(Iterate::new(self.problem, coefficients, self.problem.s_scale(), guess)?)
            .filter(|start| start.scale.is_finite()))
    }

    /// Each row's weight in a step of IRLS from `start`.
    pub fn irls_weights(&self, start: &Iterate) -> Vec<f64> {
        let standardized = start.standardized(self.problem);
        let jets = self.problem.jets(Chi::loss(), &standardized, &self.zeros);
        let mut weights = irls_weights(&standardized, &jets);
        // Where every row that bears on a coefficient is rejected, this pulls it to their median.
        for (weight, trace, u) in izip!(&mut weights, &self.traces, &standardized) {
            *weight += trace / u.abs().max(1.0);
        }
        weights
    }

    /// Weighted least squares from `start`, unless it overflows.
    pub fn refitted(&self, start: &Iterate, weights: &[f64]) -> Result<Option<Iterate>> {
        let Some(coefficients) = start.refitted(self.problem, weights)? else { return Ok(None) };
        self.scored(coefficients, start.scale)
    }

    /// Of `starts`, best first, one from each basin whose scale is within `margin` times the least.
    pub fn distinct(&self, starts: Vec<Iterate>, margin: f64, sampled: bool) -> Vec<Iterate> {
        let mut distinct: Vec<Iterate> = Vec::new();
        for start in starts {
            let differs = |other: &Iterate| {
                let distances =
                    izip!(&start.residuals, &other.residuals).map(|(a, b)| (a - b).abs());
                match sampled {
                    // On a sample, starts that end close together are one basin seen through noise.
                    true => {
                        self.problem.row_weights().quantile(distances, 0.9)
                            > SAME_BASIN_SAMPLED * other.scale
                    }
                    // A row that one of them rejects may be anywhere, so only the others count.
                    false => izip!(distances, &start.residuals, &other.residuals).any(
                        |(distance, a, b)| {
                            distance > SAME_BASIN * other.scale
                                && a.abs().min(b.abs()) < BREAKDOWN_C * other.scale
                        },
                    ),
                }
            };
            if distinct.first().is_none_or(|best| start.scale < margin * best.scale)
                && distinct.iter().all(differs)
            {
                distinct.push(start);
            }
        }
        distinct
    }

    /// Up to `steps` of IRLS.
    pub fn reweighted(&self, mut start: Iterate, steps: usize) -> Result<Iterate> {
        for _ in 0..if start.scale > 0.0 { steps } else { 0 } {
            let Some(next) = self.refitted(&start, &self.irls_weights(&start))? else { break };
            let settled = next.scale == 0.0 || next.scale > start.scale * (1.0 - SETTLED);
            start = next;
            if settled {
                break;
            }
        }
        Ok(start)
    }

    /// The best few of `count` planes through random rows.
    fn random_starts(&self, count: usize, seed: u64) -> Result<Vec<Iterate>> {
        let (columns, rows) = (self.problem.design.columns(), self.problem.design.rows());
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut found, mut guess) = (Vec::with_capacity(count), 0.0);
        for _ in 0..count {
            // If random rows keep missing a level that no formula knows of, a sweep over all of them finds it.
            let sweep = (0..rows).cycle().skip(rng.random_range(0..rows)).take(rows);
            let of_cells = self.strata.draw(&mut rng);
            let drawn = (0..3 * columns)
                .map(|_| self.order[self.draw.at(rng.random())])
                .chain(of_cells)
                .chain(sweep.map(|place| self.order[place]));
            let plane = plane_through(
                columns,
                drawn.map(|row| (&self.rows[row * columns..][..columns], self.problem.target[row])),
            );
            let Some(start) = self.scored(plane, guess)? else { continue };
            let start = self.reweighted(start, if rows <= 200 { 2 } else { 1 })?;
            guess = 2.0 * if guess > 0.0 { start.scale.min(guess) } else { start.scale };
            found.push(start);
            if guess == 0.0 {
                break;
            }
        }
        Ok(best(found, 4))
    }

    /// Ways to order the rows, in each of which the lower half may be free of outliers.
    fn cuts(&self) -> Vec<Vec<f64>> {
        let (design, first) =
            (&self.problem.design, usize::from(self.problem.standardization.intercept));
        // A column by its distances from its median, in units of their median, with its tail's reach.
        let standardize = |mut values: Vec<f64>| {
            values.truncate(design.rows());
            let center = median(&mut values.clone());
            let distances = || values.iter().map(|value| (value - center).abs());
            let (spread, tail) = (
                self.problem.row_weights().quantile(distances(), 0.5),
                self.problem.row_weights().quantile(distances(), 0.8),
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
            distances
                .iter_mut()
                .zip(column)
                .for_each(|(distance, value)| *distance += value * value);
        }
        columns.truncate(MOST_COLUMNS_CUT.min(2_000 / design.columns()).max(2));
        let lines = columns
            .into_iter()
            .chain(standardize(self.problem.target.clone()))
            .map(|(values, _)| values);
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

    /// Least squares on the half of the rows that are lowest in `order`, then a few robust steps.
    fn half_start(&self, order: &[f64]) -> Result<Option<Iterate>> {
        let middle = self.problem.row_weights().quantile(order.iter().copied(), 0.5);
        let mut weights = self.zeros.clone();
        for (weight, rank, own) in izip!(&mut weights, order, &self.problem.weights) {
            *weight = if *rank <= middle { *own } else { 0.0 };
        }
        let origin = Iterate::unscaled(self.problem, vec![0.0; self.problem.design.columns()])?;
        let Some(coefficients) = origin.refitted(self.problem, &weights)? else { return Ok(None) };
        self.scored(coefficients, 0.0)?.map(|start| self.reweighted(start, 3)).transpose()
    }

    /// The best of `starts`, each refined until it settles, best first.
    pub fn settled(&self, starts: Vec<Iterate>) -> Result<Vec<Iterate>> {
        let steps = if self.problem.design.columns() > 50 { 8 } else { 40 };
        Ok(best(
            self.problem
                .context()
                .map(best(starts, SHORTLIST), |start| self.reweighted(start, steps))?,
            SHORTLIST,
        ))
    }
}

pub fn best(mut starts: Vec<Iterate>, count: usize) -> Vec<Iterate> {
    starts.sort_by(|a, b| a.scale.total_cmp(&b.scale));
    starts.dedup_by(|a, b| a.scale <= b.scale * (1.0 + SAME_SCALE));
    starts.truncate(count);
    starts
}
