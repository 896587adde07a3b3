//! Choosing between the direct solvers and the iterative ones.
//!
//! A direct solve is exact, and its time follows from the design's size. An iterative one is usually
//! far quicker on a large design, but its time follows the conditioning. So that goes first, and gives
//! way once it has taken as long as the direct one would.

use super::Iterations;
use super::convex::{Objective, PathSolver, Penalty, refuse_one_sided};
use super::iterative::{Datafit, Ending, Goal, IterativeSolver};
use crate::error::{Reason, Result};
use crate::fit::design::Problem;
use crate::fit::limits::MAX_COEFFICIENTS;
use crate::loss::PointwiseLoss;

/// A direct solve is taken at once if it needs fewer nanoseconds than this, or if a design that is not
/// sparse has fewer rows or columns than `LEAST_SIDE`.
const QUICK: f64 = 2e7;
const LEAST_SIDE: usize = 128;
/// On a path an iterative solve starts near its end, so a direct one must be quicker than this.
const QUICK_ON_A_PATH: f64 = 2e6;
/// A path that has gone to the direct solver stays there until that takes this many times as long.
const RETRY: f64 = 2.0;
/// A lasso is taken to use at least this many columns, and its working set to be this much larger.
const LEAST_SUPPORT: usize = 100;
const WORKING_SET: f64 = 1.5;
/// The nanoseconds of one multiplication in a Gram matrix, and of a factorisation for each cubed column.
const GRAM_TIME: f64 = 0.04;
const FACTOR_TIME: f64 = 0.02;
/// The direct solver makes a wide sparse design dense, which it may up to so many cells.
const MOST_FILLED: usize = 1 << 24;
/// It then holds so many copies, and in any case so many square matrices.
const FILLED_COPIES: usize = 4;
const SQUARES: usize = 11;
/// The last step of a direct fit on a path, over the root of the gap that is asked for.
const LAST_STEP: f64 = 0.01;

/// It starts each solve from the last minimum.
pub struct Minimiser<'a> {
    problem: &'a Problem,
    datafit: Datafit<'a>,
    start: Vec<f64>,
    iterative: Option<IterativeSolver<'a>>,
    direct: Option<PathSolver<'a>>,
    /// A direct solve is taken at once if it needs fewer nanoseconds than this.
    quick: f64,
}

pub struct Minimum {
    /// A row for each column of the design, and a column for each output.
    pub coefficients: Vec<f64>,
    /// The duality gap over the objective, where it means one.
    pub gap: Option<f64>,
}

impl<'a> Minimiser<'a> {
    pub fn new(problem: &'a Problem, datafit: Datafit<'a>, start: Option<Vec<f64>>) -> Self {
        let start = start.unwrap_or_else(|| datafit.origin(problem));
        Self { problem, datafit, start, iterative: None, direct: None, quick: QUICK }
    }

    /// One that is to [`Minimiser::follow`] a path.
    pub fn for_path(problem: &'a Problem, datafit: Datafit<'a>) -> Self {
        let keeps_hessian =
            matches!(datafit, Datafit::Pointwise(loss) if PathSolver::keeps_hessian(problem, loss));
        Self {
            quick: if keeps_hessian { f64::MAX } else { QUICK_ON_A_PATH },
            ..Self::new(problem, datafit, None)
        }
    }

    /// The minimum under `penalty`, to within a gap of `tolerance`.
    pub fn minimise(
        mut self,
        penalty: &Penalty,
        tolerance: Option<f64>,
        iterations: &mut Iterations,
    ) -> Result<Minimum> {
        let (problem, datafit) = (self.problem, self.datafit);
        let is_written =
            matches!(datafit, Datafit::Pointwise(loss) if loss.composition().is_some());
        let has_gap = !is_written && (penalty.has_l1() || penalty.has_l2());
        let minimum = self.by_quicker_solver(
            penalty,
            tolerance.map_or(Goal::default_for(datafit), Goal::within),
            iterations,
            |this, loss, iterations| {
                let found = Objective { problem, loss, penalty }
                    .minimise(this.start.clone(), iterations)?;
                let certify = || {
                    IterativeSolver::new(problem, datafit, found.coefficients.clone())?
                        .certify(penalty, found.duals.as_deref())
                };
                Ok(Minimum {
                    gap: has_gap.then(certify).transpose()?,
                    coefficients: found.coefficients,
                })
            },
        )?;
        // No objective is further above its minimum than above its floor.
        Ok(Minimum { gap: minimum.gap.filter(|_| has_gap).map(|gap| gap.min(1.0)), ..minimum })
    }

    /// The next minimum on a path, whose `penalty` should be a little lighter than the last. Its objective
    /// is about `tolerance` above the least, or no more than that if it `must_prove` so.
    pub fn follow(
        &mut self,
        penalty: &Penalty,
        (tolerance, must_prove): (f64, bool),
        iterations: &mut Iterations,
    ) -> Result<Vec<f64>> {
        // A smooth lasso's gap shrinks with its gradient, and its objective's excess with the square.
        let is_loose = !must_prove && self.datafit.is_smooth() && !penalty.has_l2();
        let goal = Goal::within(if is_loose { tolerance.sqrt() } else { tolerance });
        let minimum =
            self.by_quicker_solver(penalty, goal, iterations, |this, loss, iterations| {
                let new = || {
                    PathSolver::new(this.problem, loss, LAST_STEP * tolerance.sqrt())
                        .starting_at(this.start.clone())
                };
                let mut direct = this.direct.take().unwrap_or_else(new);
                let coefficients = direct.minimise(penalty, iterations)?;
                this.start.clone_from(&coefficients);
                this.direct = Some(direct);
                Ok(Minimum { coefficients, gap: None })
            })?;
        Ok(minimum.coefficients)
    }

    /// The least multiple of the `lasso` that holds every penalised coefficient at 0.
    pub fn zeroing_multiple(self, lasso: &Penalty) -> Result<f64> {
        let Self { problem, datafit, start, .. } = self;
        if let Datafit::Pointwise(loss) = datafit {
            return Objective { problem, loss, penalty: lasso }.zeroing_multiple();
        }
        let (mut solver, iterations) = (
            IterativeSolver::new(problem, datafit, start)?,
            &mut Iterations::tentative(problem.context()),
        );
        solver.minimise(
            &lasso.times(f64::MAX),
            Goal::default_for(datafit),
            &|_| f64::INFINITY,
            iterations,
        )?;
        Ok(lasso.multiple_to_hold(&solver.gradient()?))
    }

    /// The minimum by the iterative solver or by `direct`, whichever proves quicker.
    fn by_quicker_solver(
        &mut self,
        penalty: &Penalty,
        goal: Goal,
        iterations: &mut Iterations,
        direct: impl FnOnce(&mut Self, &'a PointwiseLoss, &mut Iterations) -> Result<Minimum>,
    ) -> Result<Minimum> {
        // The direct solvers take only a loss of one score.
        let Datafit::Pointwise(loss) = self.datafit else {
            return self.iterate_to_end(penalty, goal, iterations);
        };
        let objective = Objective { problem: self.problem, loss, penalty };
        let (times, has_penalty) =
            (DirectTime::new(objective), penalty.has_l1() || penalty.has_l2());
        if has_penalty && !self.should_start_directly(&times) {
            if self.iterative.is_none() {
                refuse_one_sided(objective)?;
            }
            if let (Ending::Done, minimum) =
                self.iterate(penalty, goal, &|in_use| times.at(in_use), iterations)?
            {
                return Ok(minimum);
            }
            // The next penalties of a path would be no easier.
            self.quick = (RETRY * times.at(self.in_use().max(LEAST_SUPPORT))).min(f64::MAX);
        }
        if !has_penalty || times.at(self.in_use()).is_finite() {
            let _memory = self.problem.design.context().claim(times.unforeseen_numbers)?;
            let iterative = self.iterative.take();
            match direct(self, loss, iterations) {
                Err(error) if has_penalty && error.reason() == Reason::LimitExceeded => {
                    self.iterative = iterative
                }
                outcome => return outcome,
            }
        }
        self.iterate_to_end(penalty, goal, iterations)
    }

    /// Whether a direct solve is possible, and so suited that an iterative one is not worth a try.
    fn should_start_directly(&self, times: &DirectTime<'_>) -> bool {
        let (design, in_use) = (&self.problem.design, self.in_use());
        // A lasso's support is known only on a path, and from scratch may reach the number of rows.
        let is_known = in_use > usize::from(self.problem.standardization.intercept);
        let expected = times.at(if is_known { in_use.max(LEAST_SUPPORT) } else { design.rows() });
        let is_narrow = !design.is_sparse() && design.rows().min(design.columns()) < LEAST_SIDE;
        let is_written = times.objective.loss.composition().is_some();
        (expected < self.quick || is_narrow || is_written) && times.at(in_use).is_finite()
    }

    /// For where there is no direct solve to give way to.
    fn iterate_to_end(
        &mut self,
        penalty: &Penalty,
        goal: Goal,
        iterations: &mut Iterations,
    ) -> Result<Minimum> {
        let (ending, minimum) = self.iterate(penalty, goal, &|_| f64::INFINITY, iterations)?;
        if ending == Ending::Unfinished {
            iterations.give_up(
                "the duality gap had stopped closing; a larger tolerance or penalty may do",
            )?;
        }
        Ok(minimum)
    }

    /// How many coefficients are not 0.
    fn in_use(&self) -> usize {
        self.start.iter().filter(|&&b| b != 0.0).count()
    }

    fn iterate(
        &mut self,
        penalty: &Penalty,
        goal: Goal,
        patience: &dyn Fn(usize) -> f64,
        iterations: &mut Iterations,
    ) -> Result<(Ending, Minimum)> {
        let new = || IterativeSolver::new(self.problem, self.datafit, self.start.clone());
        let mut solver = self.iterative.take().map_or_else(new, Ok)?;
        let (ending, gap) = solver.minimise(penalty, goal, patience, iterations)?;
        self.start.clone_from(&solver.coefficients);
        (self.iterative, self.direct) = (Some(solver), None);
        Ok((ending, Minimum { coefficients: self.start.clone(), gap: Some(gap) }))
    }
}

/// What a direct solve would take.
struct DirectTime<'a> {
    objective: Objective<'a>,
    gram_work: f64,
    /// The memory that a sparse fit's cost left out. A lasso claims its own.
    unforeseen_numbers: usize,
}

impl<'a> DirectTime<'a> {
    fn new(objective: Objective<'a>) -> Self {
        let design = &objective.problem.design;
        let (rows, columns) = (design.rows(), design.columns());
        let filled = if columns > rows { FILLED_COPIES * rows * columns } else { 0 };
        let is_unforeseen = design.is_sparse() && !objective.penalty.has_l1();
        let unforeseen_numbers =
            if is_unforeseen { filled + SQUARES * rows.min(columns).pow(2) } else { 0 };
        Self { objective, gram_work: design.gram_work(), unforeseen_numbers }
    }

    /// Its nanoseconds if so many columns are `in_use`. They are infinite if it cannot be done.
    fn at(&self, in_use: usize) -> f64 {
        /// How many systems the interior-point method solves, and Newton's method.
        const SOLVES_WITH_KINKS: f64 = 25.0;
        const SOLVES_IF_SMOOTH: f64 = 8.0;
        /// A lasso solves for about so many working sets.
        const ROUNDS: f64 = 2.0;
        /// Each takes about this many nanoseconds for each entry of the whole design.
        const ROUND_TIME: f64 = 2.0;
        /// Rotating into the space of the rows takes as long as so many Gram matrices.
        const ROTATION: f64 = 8.0;
        let Objective { problem: Problem { design, .. }, loss, penalty } = self.objective;
        let (rows, columns) = (design.rows() as f64, design.columns() as f64);
        let solves = match loss.kinks() {
            Some(_) => SOLVES_WITH_KINKS,
            None if loss.name() == "squared_error" => 1.0,
            None => SOLVES_IF_SMOOTH,
        };
        let (side, gram_work, rounds, rotation) = if penalty.has_l1() {
            let side = (WORKING_SET * in_use as f64).min(columns);
            // The sparse columns that are in use tend to be the fullest.
            (
                side,
                self.gram_work * (side / columns).powi(if design.is_sparse() { 1 } else { 2 }),
                ROUNDS,
                0.0,
            )
        } else if columns <= rows + 1.0 {
            (columns, self.gram_work, 1.0, 0.0)
        } else if design.is_sparse() && rows * columns > MOST_FILLED as f64 {
            return f64::INFINITY;
        } else {
            (rows + 1.0, rows.powi(3), 1.0, ROTATION * GRAM_TIME * columns * rows * rows)
        };
        match side > MAX_COEFFICIENTS as f64 {
            true => f64::INFINITY,
            false => {
                let solve = GRAM_TIME * gram_work + FACTOR_TIME * side.powi(3);
                rotation + rounds * (solves * solve + ROUND_TIME * design.entries() as f64)
            }
        }
    }
}
