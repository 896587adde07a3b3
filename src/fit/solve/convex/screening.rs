//! Exact minima of piecewise linear losses, from the few rows that decide them.
//!
//! Only rows near a kink have a slope in doubt (Portnoy and Koenker 1997). With many rows, Newton's
//! method on a rounded loss shows which those are. The interior-point method gets just them, and
//! the rest are checked afterwards.

use itertools::{Itertools, izip};

use super::interior_point::QuadraticProgram;
use super::{Objective, newton};
use crate::error::Result;
use crate::fit::solve::{Iterate, Iterations};
use crate::loss::pointwise::Kinks;
use crate::numeric::{Buffer, median, ranked};

/// The rows in doubt are taken to be this many for each coefficient, one in `BAND_DIVISOR` of all, or
/// `LEAST_BAND`, whichever is most. A wider band costs time, and a narrower one needs a second try.
const BAND_A_COLUMN: usize = 24;
const BAND_DIVISOR: usize = 64;
const LEAST_BAND: usize = 400;
/// With fewer rows than this many bands, screening saves nothing.
const LEAST_BANDS: usize = 4;
/// The size of the sample from which a distance that holds so many rows is read.
const SAMPLE: usize = 200;
/// Rows this many roundings from a kink are on it. If most are, the rows cannot be narrowed down.
const TIED: f64 = 1e3;
/// Each stage of the rounding holds this many times fewer rows than the last.
const NARROWING: usize = 6;
/// A stage is repeated while its width shrinks to under this fraction.
const STAGE_SHRINKING: f64 = 0.3;
/// The last stage is repeated while it shrinks to under this one.
const LAST_STAGE_SHRINKING: f64 = 0.7;
/// Caps on work that only speeds the fit up: stages, Newton steps in each, tries of the small
/// program, and its iterations.
const MOST_STAGES: usize = 40;
const MOST_STEPS: u32 = 30;
const MOST_TRIES: usize = 6;
const MOST_ITERATIONS: u32 = 50;

pub fn minimise(
    objective: Objective<'_>,
    kinks: Kinks,
    mut start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let Objective { problem, penalty, .. } = objective;
    let (rows, columns) = (problem.design.rows(), problem.design.columns());
    let band = (BAND_A_COLUMN * columns).max(rows / BAND_DIVISOR).max(LEAST_BAND);
    let screen = Screen { objective, kinks, band };
    if rows > LEAST_BANDS * band
        && let Some(distances) = screen.approach(&mut start)?
        && let Some(minimum) = screen.solve_doubtful(&start, &distances, iterations)?
    {
        return Ok(minimum);
    }
    let size = median(&mut screen.distances(&start)?).max(problem.standardization.resolution);
    let program = QuadraticProgram { problem, kinks, penalty, linear_term: &objective.origin() };
    let (last, solved) = program.solve(start, size, iterations)?;
    if !solved && iterations.converged() {
        iterations
            .give_up("the duality gap had not closed; the features may be too badly conditioned")?;
    }
    Ok(last)
}

/// About the distance within which `count` of the rows lie, from a sample of them.
fn reach(distances: &[f64], count: usize) -> f64 {
    let stride = (count / SAMPLE) | 1;
    let mut sample = distances.iter().step_by(stride).copied().collect_vec();
    let rank = (count / stride).min(sample.len() - 1);
    ranked(&mut sample, rank)
}

struct Screen<'a> {
    objective: Objective<'a>,
    kinks: Kinks,
    /// About how many rows are left in doubt.
    band: usize,
}

impl Screen<'_> {
    /// How far each row's fitted value is from its nearest kink.
    fn distances(&self, coefficients: &[f64]) -> Result<Buffer<f64>> {
        let problem = self.objective.problem;
        let fitted = problem.scores(coefficients)?;
        Ok(problem.by_row(&fitted[..problem.design.rows()], &problem.target, |fitted, target| {
            let kinks = self.kinks.against(target);
            kinks.fold(f64::INFINITY, |least, kink| least.min((fitted - kink.at).abs()))
        }))
    }

    /// Moves `start` near the minimum by finite smoothing (Madsen and Nielsen 1993): the rounding of
    /// the kinks narrows until it holds about `band` rows. Returns the rows' distances there, or
    /// `None` if most of them tie.
    fn approach(&self, start: &mut Vec<f64>) -> Result<Option<Buffer<f64>>> {
        let Self { objective, band, .. } = *self;
        let (problem, rows) = (objective.problem, objective.problem.design.rows());
        let (mut distances, mut width) = (self.distances(start)?, f64::INFINITY);
        // A start other than the origin is the minimum of a similar problem, and skips a stage.
        let cold = start.iter().all(|&b| b == 0.0);
        let mut count = if cold { rows / 2 } else { (rows / 2 / NARROWING).max(band) };
        for _ in 0..MOST_STAGES {
            let next = reach(&distances, count);
            if next <= TIED * problem.noise(start).arithmetic {
                return Ok(None);
            }
            if count == band && next > LAST_STAGE_SHRINKING * width {
                break;
            }
            width = next;
            drop(distances);
            // A stage need only come well within its own width of its minimum.
            let tolerance = count as f64 / rows as f64 * if count == band { 0.1 } else { 0.5 };
            let rounded = Objective { loss: &self.kinks.rounded(width)?, ..objective };
            let iterations = &mut Iterations::tentative(problem.context());
            (*start, _) =
                newton::minimise(rounded, start.clone(), tolerance, MOST_STEPS, iterations)?;
            distances = self.distances(start)?;
            if reach(&distances, count) > STAGE_SHRINKING * width {
                count = (count / NARROWING).max(band);
            }
        }
        Ok(Some(distances))
    }

    /// Solves for the rows near a kink at `start`, with the others' slopes held. Any of those that
    /// crosses a kink joins the doubtful ones for another try. `None` if too many are in doubt.
    fn solve_doubtful(
        &self,
        start: &[f64],
        distances: &[f64],
        iterations: &mut Iterations,
    ) -> Result<Option<Iterate>> {
        let (problem, rows) = (self.objective.problem, distances.len());
        let slopes = self.objective.jets(start)?.slopes;
        let mut doubtful = vec![false; rows];
        let mut limit = reach(distances, self.band + self.band / 4);
        for _ in 0..MOST_TRIES {
            izip!(&mut doubtful, distances)
                .for_each(|(doubtful, distance)| *doubtful |= *distance <= limit);
            let chosen = doubtful.iter().positions(|&doubtful| doubtful).collect_vec();
            if chosen.len() > rows / 2 {
                break;
            }
            let Some(few) = self.solve_for(&chosen, &slopes, start, limit / 2.0)? else {
                limit = reach(distances, 3 * chosen.len());
                continue;
            };
            let mut duals = self.objective.jets(&few.coefficients)?.slopes;
            let crossed =
                (0..rows).filter(|&row| !doubtful[row] && duals[row] != slopes[row]).collect_vec();
            if !iterations.take()? || crossed.is_empty() {
                izip!(chosen, few.duals.iter().flatten())
                    .for_each(|(row, &dual)| duals[row] = dual);
                return Ok(Some(Iterate {
                    duals: Some(duals),
                    ..Iterate::unscaled(problem, few.coefficients)?
                }));
            }
            crossed.into_iter().for_each(|row| doubtful[row] = true);
        }
        Ok(None)
    }

    /// The minimum over the `chosen` rows, with the others held at their `slopes`. With too few rows
    /// the program is unbounded, and there is none.
    fn solve_for(
        &self,
        chosen: &[usize],
        slopes: &Buffer<f64>,
        start: &[f64],
        size: f64,
    ) -> Result<Option<Iterate>> {
        let Objective { problem, penalty, .. } = self.objective;
        let mut held = slopes.clone();
        chosen.iter().for_each(|&row| held[row] = 0.0);
        let few = problem.select_rows(chosen, chosen.iter().map(|&row| problem.weights[row]))?;
        let linear_term = &problem.design.transposed_times(&held)?;
        let program = QuadraticProgram { problem: &few, kinks: self.kinks, penalty, linear_term };
        let iterations = &mut Iterations::inner(MOST_ITERATIONS, problem.context());
        let outcome = program.solve(start.to_vec(), size, iterations);
        problem.context().proceed()?;
        Ok(outcome.ok().and_then(|(last, solved)| solved.then_some(last)))
    }
}
