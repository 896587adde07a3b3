//! The search with few coefficients, which takes a start in each lane of a vector.
//!
//! Most starts are dropped after one pass over the rows, and most of the rest after a step or two.
//! Only the last few are followed until they settle.

mod irls;
mod planes;
mod table;

use rand::rngs::Xoshiro256PlusPlus;

use super::halves;
use super::ordered_rows::OrderedRows;
use super::schedule::{IMPROVEMENT, MARGIN, POOL, Schedule, Starts};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::estimators::cost::DesignSize;
use crate::fit::solve::Iterate;
use crate::numeric::{Real, dispatch_interleaved};
use irls::Irls;
use table::LaneTable;

/// With more coefficients, a start's sums no longer stay in the nearest cache.
pub const MOST_COLUMNS: usize = 12;
/// The products of entries up to this size, and their sums, cannot overflow.
const LARGEST_ENTRY: f64 = 1e100;
/// With up to this many coefficients, enough random planes are free of outliers without halves.
const FEW_COLUMNS: usize = 4;
/// For each unit of effort: the random planes, those of them that get a step of IRLS, and the
/// exchanges in a round.
const PLANES: usize = 256;
const STEPPED: usize = 64;
const EXCHANGES: usize = 32;
/// Exchanging ends after this many rounds that found nothing better.
const PATIENCE: usize = 2;
/// Each round of IRLS keeps one in this many starts.
const THINNING: usize = 3;
/// Starts whose residuals all agree within this many scales are on their way to one minimum.
const CONVERGING: f64 = 0.5;
/// How many starts are followed until they settle.
const SHORTLIST: usize = 16;
/// A start that still moves after this many steps is on a plateau, and near enough to its minimum.
const MOST_STEPS: usize = 40;
/// A scale within this factor of the residuals' rounding is that of an exact fit.
const EXACT: f64 = 1e3;

/// Coefficients, with an estimate of their residuals' scale.
#[derive(Clone, Copy)]
struct Start {
    scale: f64,
    coefficients: [f64; MOST_COLUMNS],
}

/// With few rows a coefficient, many minima are nearly as good as each other.
fn effort(rows: usize, columns: usize) -> usize {
    match (rows, columns) {
        (_, ..=3) => 1,
        (201.., _) | (_, 4) => 2,
        (_, 5 | 6) => 4,
        _ => 8,
    }
}

/// The memory of the starts, which does not grow with the rows. Sorting holds them nearly twice.
pub fn bytes(shape: DesignSize) -> f64 {
    (2 * PLANES * size_of::<Start>() * effort(shape.rows as usize, shape.columns as usize)) as f64
}

pub fn suits(problem: &Problem) -> bool {
    let is_tame = |values: &[f64]| values.iter().all(|value| value.abs() <= LARGEST_ENTRY);
    problem.design.columns() <= MOST_COLUMNS
        && is_tame(&problem.target)
        && is_tame(&problem.design.row_sizes())
}

/// The best minima, in order. Unless the table `is_sampled`, it goes on from them to their neighbours.
pub fn minima(
    problem: &Problem,
    is_sampled: bool,
    rng: &mut Xoshiro256PlusPlus,
) -> Result<Vec<Iterate>> {
    let rows = OrderedRows::new(problem);
    let table = LaneTable::new(problem, &rows);
    let effort = effort(problem.design.rows(), problem.design.columns());
    let with_halves = problem.design.columns() > FEW_COLUMNS;
    let schedule = Schedule { with_halves, patience: if is_sampled { 0 } else { PATIENCE } };
    let found = dispatch_interleaved!(problem.context().isa(), simd, R of f64 => {
        let irls = Irls::<R>::new(simd, &table);
        schedule.minima(problem, &mut NarrowSearch { problem, effort, table: &table, irls, rng })
    })?;
    let least = found.first().map_or(0.0, |best| best.scale);
    let mut minima = Vec::new();
    for start in found.iter().take_while(|start| start.scale <= MARGIN * least) {
        let minimum = iterate(problem, start)?;
        minima.extend(minimum.scale.is_finite().then_some(minimum));
    }
    minima.sort_by(|a, b| a.scale.total_cmp(&b.scale));
    Ok(minima)
}

fn iterate(problem: &Problem, start: &Start) -> Result<Iterate> {
    let coefficients = start.coefficients[..problem.design.columns()].to_vec();
    Iterate::new(problem, coefficients, problem.s_scale(), start.scale)
}

struct NarrowSearch<'a, R: Real> {
    problem: &'a Problem,
    table: &'a LaneTable<'a>,
    irls: Irls<'a, R>,
    effort: usize,
    rng: &'a mut Xoshiro256PlusPlus,
}

impl<R: Real<Scalar = f64>> Starts for NarrowSearch<'_, R> {
    type Start = Start;

    fn scale(start: &Start) -> f64 {
        start.scale
    }

    fn worst_fitted_first(&self, start: &Start) -> Result<Vec<f64>> {
        Ok(halves::worst_fitted_first(&iterate(self.problem, start)?.residuals))
    }

    fn random(&mut self) -> Result<Vec<Start>> {
        Ok(best(&self.irls.random_planes(PLANES * self.effort, self.rng), STEPPED * self.effort))
    }

    fn halves(&mut self, orders: &[Vec<f64>], guess: f64) -> Result<Vec<Start>> {
        let halves: Vec<_> =
            orders.iter().map(|order| halves::lower_half(self.problem, order)).collect();
        Ok(self.irls.least_squares(&halves, guess))
    }

    fn settle(&mut self, mut starts: Vec<Start>, known: Vec<Start>) -> Result<Vec<Start>> {
        let mut steps = 2;
        loop {
            self.problem.context().proceed()?;
            self.irls.reweight(&mut starts, steps);
            let kept = (starts.len() / THINNING).max(1).next_multiple_of(SHORTLIST);
            starts = self.distinct(best(&starts, starts.len()), &known, kept);
            if starts.len() <= SHORTLIST {
                break;
            }
            steps += 1;
        }
        self.irls.reweight(&mut starts, MOST_STEPS);
        starts.extend(known);
        Ok(self.distinct(best(&starts, starts.len()), &[], SHORTLIST))
    }

    fn prepare_exchange(&self, minima: &mut Vec<Start>) -> bool {
        minima.first().is_some_and(|best| best.scale >= EXACT * self.table.least_scale)
    }

    fn exchange(&mut self, pool: Vec<Start>) -> Result<Vec<Start>> {
        let near = pool.iter().take(POOL).filter(|start| start.scale < MARGIN * pool[0].scale);
        let mut tries: Vec<_> = near.cycle().take(EXCHANGES * self.effort).copied().collect();
        self.irls.exchange(&mut tries, self.rng);
        self.settle(tries, pool)
    }
}

impl<R: Real<Scalar = f64>> NarrowSearch<'_, R> {
    /// The first `count` of `starts` that are near no earlier one, nor a `known` one that is better.
    fn distinct(&self, mut starts: Vec<Start>, known: &[Start], count: usize) -> Vec<Start> {
        let mut kept = 0;
        for place in 0..starts.len() {
            let start = &starts[place];
            let is_near = |other: &Start| {
                other.scale <= start.scale * (1.0 + IMPROVEMENT)
                    && self.table.distance(start, other) <= CONVERGING * other.scale
            };
            if kept < count && !known.iter().chain(&starts[..kept]).any(is_near) {
                starts.copy_within(place..=place, kept);
                kept += 1;
            }
        }
        starts.truncate(kept);
        starts
    }
}

/// The `count` of least scale, in order.
fn best(starts: &[Start], count: usize) -> Vec<Start> {
    // Positive floats are in the order of their bits, and the last few of those make room for the place.
    const PLACE: u64 = 0xffff;
    let finite = starts.iter().zip(0..).filter(|(start, _)| start.scale.is_finite());
    let mut keys = Vec::with_capacity(starts.len());
    keys.extend(finite.map(|(start, place)| start.scale.to_bits() & !PLACE | place));
    if count < keys.len() {
        keys.select_nth_unstable(count);
        keys.truncate(count);
    }
    keys.sort_unstable();
    keys.iter().map(|key| starts[(key & PLACE) as usize]).collect()
}
