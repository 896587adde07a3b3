//! Choosing the penalty, Huber's delta and the smoothed rank function's width, on cells that are held out.

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::cells::{Cell, Cells};
use super::factors::Factors;
use super::solver::{Objective, Solver};
use crate::error::Result;
use crate::fit::Norm;
use crate::structure::mad;

/// One cell in so many is held out.
const HELD_OUT: usize = 10;
/// The penalty, and later the width, falls by this factor at each step.
const DESCENT: f64 = 0.7;
/// A descent ends after so many steps in a row that do no better, or after that many in all.
const PATIENCE: usize = 2;
const MOST_STEPS: usize = 60;
/// The fits on the way need only settle to this fraction, and the last one to that. It is far below the
/// doubt about the penalty itself.
const TOLERANCES: (f64, f64) = (1e-3, 1e-5);
/// Exact data are fitted to this fraction of their spread.
const LEAST_DELTA: f64 = 1e-5;
/// Below this many of the least delta, a penalty no longer shrinks anything that the data can show.
const LEAST_PENALTY: f64 = 0.1;
/// A held-out error counts up to so many deltas. Beyond that the cell is wild.
const CAP: f64 = 3.0;
/// The smoothed rank function does not shrink a wild cell's component, so cells beyond so many scales are dropped first.
const WILD: f64 = 4.0;
/// It must lower the held-out error to this fraction, or the gain may be chance.
const CLEARLY_BETTER: f64 = 0.98;
/// A component of so many widths is no longer shrunk.
const UNSHRUNK: f64 = 4.0;

#[derive(Clone)]
struct Choice {
    factors: Factors,
    objective: Objective,
}

impl Choice {
    /// The mean capped error of the `cells`, beyond what rounding to the `step` explains.
    fn error(&self, cells: &[Cell], step: f64, delta: f64) -> f64 {
        cells
            .iter()
            .map(|cell| (self.factors.residual(cell).abs() - step / 2.0).clamp(0.0, CAP * delta))
            .sum::<f64>()
            / cells.len() as f64
    }

    fn without_wild(&self, sides: [usize; 2], cells: &[Cell]) -> Cells {
        let reach = WILD * self.objective.delta / Norm::HUBER_DELTA;
        Cells::new(sides, cells.iter().filter(|cell| self.factors.residual(cell).abs() <= reach))
    }
}

/// The fit to all `cells`, what it minimises, and the value of that. Values were rounded to `step`, which may be 0.
pub fn choose(
    solver: &mut Solver<'_>,
    cells: &[Cell],
    step: f64,
    smoothed_rank: bool,
) -> Result<(Factors, Objective, f64)> {
    let mut shuffled = cells.to_vec();
    let (held_out, training) = shuffled.partial_shuffle(&mut solver.rng, cells.len() / HELD_OUT);
    let mut best = nuclear_path(solver, training, held_out, step)?;
    if smoothed_rank {
        best = width_path(solver, best, training, held_out, step)?;
    }
    let all = match best.objective.width {
        Some(_) => best.without_wild(solver.sides, cells),
        None => Cells::new(solver.sides, cells.iter()),
    };
    // The noise that the penalty must hold back grows with the root of the number of cells.
    best.objective.penalty *= (cells.len() as f64 / training.len() as f64).sqrt();
    let value = solver.minimise(&all, best.objective, &mut best.factors, TOLERANCES.1)?;
    Ok((best.factors, best.objective, value))
}

fn nuclear_path(
    solver: &mut Solver<'_>,
    training: &[Cell],
    held_out: &[Cell],
    step: f64,
) -> Result<Choice> {
    let cells = Cells::new(solver.sides, training.iter());
    // By the cells off the median, as most may tie there.
    let spread = mad(training.iter().map(|cell| cell.value).filter(|&value| value != 0.0));
    let least = (step / 2.0).max(LEAST_DELTA * spread).max(f64::MIN_POSITIVE);
    let delta = (Norm::HUBER_DELTA * spread).max(least);
    let penalty = solver.largest_penalty(&cells, delta)?.max(f64::MIN_POSITIVE);
    let mut current = Choice {
        factors: Factors::zero(solver.sides),
        objective: Objective { penalty, delta, width: None },
    };
    let (mut best, mut failures) = (current.clone(), 0);
    for _ in 0..MOST_STEPS {
        let Objective { penalty, delta, .. } = current.objective;
        let scale = mad(held_out.iter().map(|cell| current.factors.residual(cell)));
        // It falls no faster than the penalty can follow.
        let next = (Norm::HUBER_DELTA * scale).max(delta * DESCENT.powi(2)).max(least).min(delta);
        current.objective = Objective {
            penalty: penalty * DESCENT * (next / delta).sqrt(),
            delta: next,
            width: None,
        };
        solver.minimise(&cells, current.objective, &mut current.factors, TOLERANCES.0)?;
        if current.error(held_out, 0.0, next) < best.error(held_out, 0.0, next) {
            (best, failures) = (current.clone(), 0);
        } else {
            failures += 1;
        }
        // At the most components, a lower penalty only fits more noise, and slowly.
        let patience = if current.factors.rank() == solver.max_rank { 1 } else { PATIENCE };
        if failures >= patience || current.objective.penalty < least * LEAST_PENALTY {
            break;
        }
    }
    Ok(best)
}

/// From the `nuclear` fit, which is returned if no width does clearly better.
fn width_path(
    solver: &mut Solver<'_>,
    nuclear: Choice,
    training: &[Cell],
    held_out: &[Cell],
    step: f64,
) -> Result<Choice> {
    let (cells, delta) = (nuclear.without_wild(solver.sides, training), nuclear.objective.delta);
    let (mut current, mut best) = (nuclear.clone(), nuclear);
    let mut width = current.factors.values.first().copied().unwrap_or(0.0);
    for _ in 0..MOST_STEPS {
        if current
            .factors
            .values
            .last()
            .is_none_or(|&smallest| smallest > UNSHRUNK * width / DESCENT)
        {
            break;
        }
        current.objective.width = Some(width);
        let mut pruned = current.clone();
        let is_large = current.factors.values.iter().map(|&value| value >= width).collect_vec();
        pruned.factors.retain(|component| is_large[component]);
        let has_pruned = pruned.factors.rank() < current.factors.rank();
        for choice in [&mut pruned, &mut current].into_iter().skip(usize::from(!has_pruned)) {
            solver.minimise(&cells, choice.objective, &mut choice.factors, TOLERANCES.0)?;
            if choice.error(held_out, step, delta)
                < CLEARLY_BETTER * best.error(held_out, step, delta)
            {
                best = choice.clone();
            }
        }
        width *= DESCENT;
    }
    Ok(best)
}
