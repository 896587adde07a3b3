//! Choosing the penalty, Huber's delta and the smoothed rank function's width, on cells that are held out.

use itertools::Itertools;

use super::cells::{Cells, KnownCell};
use super::effects::{self, Effects};
use super::factors::Factors;
use super::scaling::Scaling;
use super::solver::{CompletionObjective, CompletionSolver};
use crate::error::Result;
use crate::fit::Norm;
use crate::fit::robust::{mad, median_of};

/// The penalty, and later the width, falls by this factor at each step.
const DESCENT: f64 = 0.7;
/// A descent ends after so many steps in a row that do no better, or after that many in all.
const PATIENCE: usize = 2;
const MOST_STEPS: usize = 60;
/// The fits on the way need only settle to this fraction.
const PATH_TOLERANCE: f64 = 1e-3;
/// The last one settles to this, which is far below the doubt about the penalty itself.
const FINAL_TOLERANCE: f64 = 1e-5;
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
/// The degrees of freedom of Student's t for held-out errors: the usual robust choice (Lange, Little and Taylor 1989).
const DEGREES: f64 = 4.0;
/// The EM steps for its scale. Each may double it, so they reach errors far beyond the start.
const SCALE_STEPS: usize = 50;

#[derive(Clone)]
pub struct PenaltyChoice {
    pub factors: Factors,
    pub objective: CompletionObjective,
}

impl PenaltyChoice {
    /// Fits all the `cells`, and returns the objective's value.
    pub fn finish(
        &mut self,
        solver: &mut CompletionSolver<'_>,
        cells: &[KnownCell],
    ) -> Result<f64> {
        let cells = match self.objective.width {
            Some(_) => self.without_wild(solver.sides, cells),
            None => Cells::new(solver.sides, cells.iter()),
        };
        Ok(solver.improve(&cells, self.objective, &mut self.factors, FINAL_TOLERANCE)?.value)
    }

    fn without_wild(&self, sides: [usize; 2], cells: &[KnownCell]) -> Cells {
        let reach = WILD * self.objective.delta / Norm::HUBER_DELTA;
        Cells::new(sides, cells.iter().filter(|cell| self.factors.residual(cell).abs() <= reach))
    }
}

/// The cells under one `scaling`.
pub struct Split<'a> {
    pub training: Vec<KnownCell>,
    pub held_out: Vec<KnownCell>,
    pub scaling: &'a Scaling,
    /// What the values were rounded to, in the caller's units, or 0.
    pub step: f64,
}

impl Split<'_> {
    /// The most that rounding can have moved a `cell`.
    fn rounding(&self, cell: &KnownCell) -> f64 {
        self.step / self.scaling.unit(cell.place[1]) / 2.0
    }

    /// The mean capped error of the held-out cells, beyond the `slack` of each.
    fn error(&self, choice: &PenaltyChoice, delta: f64, slack: impl Fn(&KnownCell) -> f64) -> f64 {
        let error =
            |cell| (choice.factors.residual(cell).abs() - slack(cell)).clamp(0.0, CAP * delta);
        self.held_out.iter().map(error).sum::<f64>() / self.held_out.len() as f64
    }

    /// Minus the log likelihood of the held-out cells in the caller's units, up to a constant. It compares
    /// scalings, as it asks both how small the errors are and whether they follow the columns' units.
    pub fn surprise(&self, choice: &PenaltyChoice) -> f64 {
        let errors = self.held_out.iter().map(|cell| choice.factors.residual(cell)).collect_vec();
        let scale = student_scale(&errors, choice.objective.delta);
        let of_cell = |(cell, error): (&KnownCell, f64)| {
            let size = (error / scale).hypot(DEGREES.sqrt()).min(f64::MAX);
            (DEGREES + 1.0) * size.ln() + scale.ln() + self.scaling.unit(cell.place[1]).ln()
        };
        self.held_out.iter().zip(errors).map(of_cell).sum()
    }

    /// The best fit under the nuclear norm, whose components and kinds of effect number at most `room`.
    pub fn nuclear_path(
        &self,
        solver: &mut CompletionSolver<'_>,
        room: usize,
        with_effects: bool,
    ) -> Result<PenaltyChoice> {
        let (Self { training, held_out, .. }, sides) = (self, solver.sides);
        let cells = Cells::new(sides, training.iter());
        // By the cells off the median, as most may tie there.
        let spread = mad(training.iter().map(|cell| cell.value).filter(|&value| value != 0.0));
        let rounding = median_of(training.iter().map(|cell| self.rounding(cell)));
        let least = rounding.max(LEAST_DELTA * spread).max(f64::MIN_POSITIVE);
        let delta_for = |scale: f64| (Norm::HUBER_DELTA * scale).max(least);
        let effects = match with_effects {
            true => effects::estimate(&cells, sides, delta_for(spread), least, solver.context)?,
            false => None,
        };
        let Effects { factors, variances, noise } =
            effects.filter(|effects| effects.factors.kinds_of_effect() <= room).unwrap_or(
                Effects { factors: Factors::zero(sides), variances: [0.0; 2], noise: spread },
            );
        solver.max_rank = sides.into_iter().fold(room - factors.kinds_of_effect(), usize::min);
        let delta = delta_for(noise);
        let penalty = solver.largest_penalty(&cells, &factors, delta)?.max(f64::MIN_POSITIVE);
        let mut current = PenaltyChoice {
            factors,
            objective: CompletionObjective { penalty, delta, width: None, variances },
        };
        let (mut best, mut failures) = (current.clone(), 0);
        for _ in 0..MOST_STEPS {
            let CompletionObjective { penalty, delta, .. } = current.objective;
            let scale = mad(held_out.iter().map(|cell| current.factors.residual(cell)));
            // It falls no faster than the penalty can follow.
            let next =
                (Norm::HUBER_DELTA * scale).max(delta * DESCENT.powi(2)).max(least).min(delta);
            current.objective = CompletionObjective {
                penalty: penalty * DESCENT * (next / delta).sqrt(),
                delta: next,
                ..current.objective
            };
            solver.improve(&cells, current.objective, &mut current.factors, PATH_TOLERANCE)?;
            if self.error(&current, next, |_| 0.0) < self.error(&best, next, |_| 0.0) {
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
    pub fn width_path(
        &self,
        solver: &mut CompletionSolver<'_>,
        nuclear: PenaltyChoice,
    ) -> Result<PenaltyChoice> {
        let (cells, delta) =
            (nuclear.without_wild(solver.sides, &self.training), nuclear.objective.delta);
        let error = |choice: &PenaltyChoice| self.error(choice, delta, |cell| self.rounding(cell));
        // Large components are no longer shrunk, so effects need no place of their own, and may prove idle.
        let mut current = PenaltyChoice { factors: nuclear.factors.without_effects()?, ..nuclear };
        let mut best = nuclear;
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
                solver.improve(&cells, choice.objective, &mut choice.factors, PATH_TOLERANCE)?;
                if error(choice) < CLEARLY_BETTER * error(&best) {
                    best = choice.clone();
                }
            }
            width *= DESCENT;
        }
        Ok(best)
    }
}

/// The likeliest scale of Student's t for the `errors`, from a `start` above 0.
fn student_scale(errors: &[f64], start: f64) -> f64 {
    (0..SCALE_STEPS).fold(start, |scale, _| {
        let share = |error: &f64| (DEGREES + 1.0) / (1.0 + DEGREES * (scale / error).powi(2));
        let ratio = errors.iter().map(share).sum::<f64>() / errors.len() as f64;
        (scale * ratio.sqrt()).clamp(f64::MIN_POSITIVE, f64::MAX)
    })
}
