//! Minimising a convex objective by products with the design alone, until a duality gap closes.
//!
//! Time and memory follow the design's entries, however many columns it has. A piecewise quadratic
//! loss under a ridge goes to dual coordinate descent. Anything else, and whatever that is slow on,
//! goes to Newton's method, with the augmented Lagrangian for kinks.

pub(super) mod conjugate_gradients;
mod curvature;
mod datafit;
mod dual;
mod envelope;
mod gap;
mod lasso;
mod newton;
mod piecewise;
mod preconditioner;
mod softmax;
mod terms;
#[cfg(test)]
mod tests;

use itertools::izip;

pub use datafit::Datafit;
pub use gap::Goal;
pub use terms::cohort;

use super::Iterations;
use super::convex::{Objective, Penalty};
use crate::error::Result;
use crate::fit::design::{DesignLines, Problem};
use crate::loss::PointwiseLoss;
use crate::numeric::Buffer;
use envelope::Lagrangian;
use newton::Point;
use terms::PointwiseTerms;

/// The nanoseconds that a product takes for each entry and output, as measured on one core.
const SPARSE_ENTRY: f64 = 0.7;
const DENSE_ENTRY: f64 = 0.25;
/// A written loss's kinks are rounded over the scale of the scores divided by each of these in turn.
const WINDOWS: [f64; 4] = [1e1, 1e2, 1e3, 1e4];
/// A window is left once its own gap is this fraction of its share of the scale.
const WINDOW_GAP: f64 = 0.01;

/// It keeps its last minimum, from which it starts under the next penalty.
pub struct IterativeSolver<'a> {
    problem: &'a Problem,
    datafit: Datafit<'a>,
    outputs: usize,
    /// Each column's weighted mean square.
    mean_squares: Vec<f64>,
    /// What the mean loss is never below, if that is known.
    floor: Option<f64>,
    /// A row for each column of the design, and a column for each output.
    pub coefficients: Vec<f64>,
    /// The slopes that a piecewise loss was last given at each row.
    multipliers: Option<Vec<f64>>,
    /// The loss at `coefficients`, if that is known.
    point: Option<Point>,
    columns: Option<DesignLines<'a>>,
    /// How much a lasso's systems were last damped.
    caution: f64,
    /// An estimate of the nanoseconds taken under this penalty. A clock would make results vary.
    work: f64,
}

/// Why a solve ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The goal was met, the fit is exact but for rounding, or the caller's cap on iterations came.
    Done,
    /// It ran out of patience, or of ways to go on.
    Unfinished,
}

/// Given how many columns are in use or called for, the nanoseconds after which a solve ends unfinished.
pub type Patience<'a> = &'a dyn Fn(usize) -> f64;

/// One solve's settings and progress.
struct Solve<'a> {
    penalty: &'a Penalty,
    goal: Goal,
    patience: Patience<'a>,
    iterations: &'a mut Iterations,
}

impl<'a> IterativeSolver<'a> {
    pub fn new(problem: &'a Problem, datafit: Datafit<'a>, start: Vec<f64>) -> Result<Self> {
        Ok(Self {
            problem,
            datafit,
            outputs: datafit.outputs(),
            mean_squares: problem.design.gram_diagonal(&problem.weights)?,
            floor: datafit.floor(problem),
            coefficients: start,
            multipliers: None,
            point: None,
            columns: None,
            caution: lasso::MOST_CAUTION,
            work: 0.0,
        })
    }

    /// Moves `coefficients` to the minimum. Returns the last gap over the objective too.
    pub fn minimise(
        &mut self,
        penalty: &Penalty,
        goal: Goal,
        patience: Patience<'_>,
        iterations: &mut Iterations,
    ) -> Result<(Ending, f64)> {
        self.work = 0.0;
        let solve = &mut Solve { penalty, goal, patience, iterations };
        let ending = self.descend(solve)?;
        Ok((ending, solve.goal.last_gap))
    }

    fn descend(&mut self, solve: &mut Solve<'_>) -> Result<Ending> {
        let (problem, penalty) = (self.problem, solve.penalty);
        let piecewise = self.datafit.piecewise();
        if let Some(piecewise) = piecewise.filter(|_| penalty.has_l2() && !penalty.has_l1())
            && (piecewise.has_kinks() || problem.design.is_sparse())
        {
            self.point = None;
            if dual::minimise(self, piecewise, solve)? == Ending::Done {
                return Ok(Ending::Done);
            }
        }
        let resolution = problem.standardization.resolution;
        match (piecewise.filter(|piecewise| piecewise.needs_envelope(resolution)), self.datafit) {
            (Some(piecewise), _) => {
                let envelope = &mut Lagrangian::new(problem, piecewise, self.multipliers.take());
                let ending = newton::minimise(self, envelope, solve)?;
                self.multipliers =
                    self.point.take().map(|point| envelope.unweighted(&point.local.slopes));
                Ok(ending)
            }
            (None, Datafit::Pointwise(loss)) if loss.composition().is_some() => {
                self.descend_written(loss, solve)
            }
            (None, datafit) => newton::minimise(self, &mut *datafit.terms(problem), solve),
        }
    }

    /// A loss whose shape is not known. If it may have kinks, they are rounded over a window that shrinks.
    fn descend_written(&mut self, loss: &PointwiseLoss, solve: &mut Solve<'_>) -> Result<Ending> {
        let (problem, goal) = (self.problem, solve.goal);
        let objective = Objective { problem, loss, penalty: solve.penalty };
        self.coefficients = objective.finite_start(std::mem::take(&mut self.coefficients))?;
        let has_branches = loss.composition().is_some_and(|composition| composition.has_branches);
        let scale = objective.scale_of_scores(&self.coefficients)?;
        let mut ending = Ending::Done;
        // A smooth loss is solved once, under a window of no width.
        for divisor in if has_branches { &WINDOWS[..] } else { &[f64::INFINITY] } {
            (self.point, solve.goal) = (None, goal.at_least(WINDOW_GAP / divisor));
            let terms = &mut PointwiseTerms { problem, loss: loss.blurred(scale / divisor) };
            ending = newton::minimise(self, terms, solve)?;
        }
        Ok(ending)
    }

    /// Takes the last steps to a minimum that has no penalty. Returns false if they do not shrink, as
    /// when some scores would run to infinity.
    pub fn settle(&mut self, penalty: &Penalty) -> Result<bool> {
        newton::settle(self, &*self.datafit.terms(self.problem), penalty)
    }

    /// The gap over the objective at `coefficients`, where the rows' weighted slopes are any `duals`.
    pub fn certify(&mut self, penalty: &Penalty, duals: Option<&[f64]>) -> Result<f64> {
        let scores = self.scores()?;
        let local = match duals.zip(self.datafit.piecewise()) {
            Some((duals, piecewise)) => piecewise.with_slopes(self.problem, &scores, duals),
            None => self.datafit.terms(self.problem).at(&scores),
        };
        let gradient = self.transposed_times(&local.slopes)?;
        Ok(self.gap(penalty, &local, &gradient).relative())
    }

    /// The mean loss's gradient at the last minimum.
    pub fn gradient(&mut self) -> Result<Vec<f64>> {
        match (&self.point, &self.multipliers) {
            (None, Some(multipliers)) => self.transposed_times(&self.weighted(multipliers)),
            _ => {
                let local = self.datafit.terms(self.problem).at(&self.scores()?);
                self.transposed_times(&local.slopes)
            }
        }
    }

    /// Numbers for each row and output, times the row's weight.
    fn weighted(&self, by_row: &[f64]) -> Buffer<f64> {
        let rows = izip!(by_row.chunks_exact(self.outputs), &self.problem.weights);
        Buffer::collect(
            by_row.len(),
            rows.flat_map(|(row, weight)| row.iter().map(move |own| own * weight)),
        )
    }

    fn scores(&mut self) -> Result<Buffer<f64>> {
        self.work += self.pass_time();
        self.datafit.scores(self.problem, &self.coefficients)
    }

    fn transposed_times(&mut self, by_row: &[f64]) -> Result<Vec<f64>> {
        self.work += self.pass_time();
        self.problem.design.products(self.outputs).transposed_times(by_row)
    }

    fn entry_time(&self) -> f64 {
        if self.problem.design.is_sparse() { SPARSE_ENTRY } else { DENSE_ENTRY }
    }

    /// The nanoseconds of one product with the design.
    fn pass_time(&self) -> f64 {
        let design = &self.problem.design;
        ((design.entries() + design.rows() + design.columns()) * self.outputs) as f64
            * self.entry_time()
    }
}
