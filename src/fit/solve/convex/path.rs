//! Minimising under one penalty after another.
//!
//! Neighbouring minima are close, and so are their hessians. So each starts from a line through the
//! last two, and takes Newton's steps with a hessian that is formed again only when they slow down.
//! Whatever that does not finish at once is left to the general solvers.

use faer::Mat;
use itertools::{Itertools, izip};

use super::coordinate_descent::Quadratic;
use super::{Objective, Penalty};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::solve::Iterations;
use crate::loss::PointwiseLoss;
use crate::loss::pointwise::Span;
use crate::numeric::Claim;
use crate::numeric::linear_algebra::{add_scaled, times};
use crate::numeric::slices::{sum_pairs, total};

/// With more columns, solving for the few that are in use is quicker than a whole hessian.
const MOST_COLUMNS: usize = 600;
/// The hessian, its copy with a ridge, and the factors of that.
const SQUARES: usize = 6;
/// The hessian is kept while each decrement is under this fraction of the one before.
const KEEPING_PACE: f64 = 3e-3;
const MOST_STEPS: usize = 12;
/// An objective that rises by more than this fraction has risen by more than its rounding.
const UPHILL: f64 = 1e-12;

pub struct PathSolver<'a> {
    problem: &'a Problem,
    loss: &'a PointwiseLoss,
    last_step: f64,
    /// The last minimum, and the one before it.
    last: Vec<f64>,
    before: Option<Vec<f64>>,
    model: Option<LocalMeanLoss>,
}

/// The mean loss near some point.
struct LocalMeanLoss {
    hessian: Mat<f64>,
    /// The decrement of a step of one typical residual.
    spread: f64,
    /// For the squared error, which this model is exactly: the point and the gradient there.
    exact: Option<(Vec<f64>, Vec<f64>)>,
    _memory: Option<Claim>,
}

impl<'a> PathSolver<'a> {
    /// A step of `last_step` times the spread of the rows' own slopes is the last. What it leaves is
    /// smaller again by the pace of the steps.
    pub fn new(problem: &'a Problem, loss: &'a PointwiseLoss, last_step: f64) -> Self {
        Self {
            problem,
            loss,
            last_step,
            last: vec![0.0; problem.design.columns()],
            before: None,
            model: None,
        }
    }

    /// Whether it has a quicker way than solving for each penalty anew.
    pub fn keeps_hessian(Problem { design, .. }: &Problem, loss: &PointwiseLoss) -> bool {
        loss.is_smooth_and_convex() && design.columns() <= MOST_COLUMNS.min(design.rows())
    }

    /// Makes `coefficients` the start of its first solve.
    pub fn starting_at(self, coefficients: Vec<f64>) -> Self {
        Self { last: coefficients, ..self }
    }

    /// The minimum under `penalty`, which should be a little lighter than the last.
    pub fn minimise(&mut self, penalty: &Penalty, iterations: &mut Iterations) -> Result<Vec<f64>> {
        let Self { problem, loss, .. } = *self;
        let suits = self.before.is_some() && Self::keeps_hessian(problem, loss);
        let quick = if suits { self.by_kept_hessian(penalty, iterations)? } else { None };
        let minimum = match quick {
            Some(minimum) => minimum,
            None => {
                Objective { problem, loss, penalty }
                    .minimise(self.last.clone(), iterations)?
                    .coefficients
            }
        };
        let last = std::mem::replace(&mut self.last, minimum.clone());
        self.before = Some(if self.before.is_some() { last } else { minimum.clone() });
        Ok(minimum)
    }

    /// `None` if the steps go uphill or take too long.
    fn by_kept_hessian(
        &mut self,
        penalty: &Penalty,
        iterations: &mut Iterations,
    ) -> Result<Option<Vec<f64>>> {
        let onwards = |(&last, &before): (&f64, &f64)| {
            Some(2.0 * last - before).filter(|next| next * last > 0.0).unwrap_or(0.0)
        };
        let mut at = self.last.iter().zip(self.before.iter().flatten()).map(onwards).collect_vec();
        let (mut last_value, mut last_decrement) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..MOST_STEPS {
            let model = match self.model.take() {
                Some(model) => model,
                None => self.model_at(&at)?,
            };
            let (mut gradient, mean) = self.gradient(&model, &at)?;
            let value = mean + if model.exact.is_some() { 0.0 } else { penalty.value(&at) };
            if !value.is_finite()
                || value - last_value > UPHILL * last_value.abs()
                || !iterations.take()?
            {
                break;
            }
            izip!(&mut gradient, &penalty.l2, &at).for_each(|(slope, l2, b)| *slope += l2 * b);
            let mut quadratic = Quadratic::new(model.hessian.clone(), &penalty.l2);
            let Ok(goal) = quadratic.minimise(&gradient, &at, &penalty.l1, self.problem.context())
            else {
                break;
            };
            let decrement: f64 = izip!(&gradient, &penalty.l1, &at, &goal)
                .map(|(slope, l1, b, goal)| slope * (b - goal) + l1 * (b.abs() - goal.abs()))
                .sum();
            let done = decrement <= self.last_step.powi(2) * model.spread;
            self.model = (done || decrement < KEEPING_PACE * last_decrement).then_some(model);
            if done {
                return Ok(Some(goal));
            }
            (at, last_value, last_decrement) = (goal, value, decrement);
        }
        Ok(None)
    }

    fn model_at(&self, coefficients: &[f64]) -> Result<LocalMeanLoss> {
        let problem = self.problem;
        let _memory = problem.context().claim(SQUARES * coefficients.len().pow(2))?;
        let jets = problem.jets(self.loss, &problem.scores(coefficients)?, &problem.target);
        let squares = sum_pairs(&jets.slopes, &problem.weights, |slope, own| {
            if own > 0.0 { slope * slope / own } else { 0.0 }
        });
        // On a linear piece the ratio would be as large as curvature is scarce.
        let largest = squares.sqrt() * problem.standardization.resolution;
        let exact = (self.loss.name() == "squared_error").then(|| {
            problem
                .design
                .transposed_times(&jets.slopes)
                .map(|gradient| (coefficients.to_vec(), gradient))
        });
        Ok(LocalMeanLoss {
            hessian: problem.design.gram(&jets.curvatures)?,
            spread: (squares / total(&jets.curvatures)).min(largest),
            exact: exact.transpose()?,
            _memory,
        })
    }

    /// The mean loss's gradient and its value. An exact model needs no check on its steps, and gives 0.
    fn gradient(&self, model: &LocalMeanLoss, coefficients: &[f64]) -> Result<(Vec<f64>, f64)> {
        if let Some((point, gradient)) = &model.exact {
            let moved = izip!(coefficients, point).map(|(b, point)| b - point).collect_vec();
            let mut change = times(model.hessian.transpose(), &moved);
            add_scaled(&mut change, 1.0, gradient);
            return Ok((change, 0.0));
        }
        let problem = self.problem;
        problem.design.round_trip(coefficients, |rows, slopes| {
            let mut scores = slopes.to_vec();
            problem
                .offset
                .iter()
                .for_each(|offset| add_scaled(&mut scores, 1.0, &offset[rows.clone()]));
            let weight = bytemuck::cast_slice(&problem.weights[rows.clone()]);
            let span =
                Span { weight, gradient: slopes, ..Span::new(&scores, &problem.target[rows]) };
            self.loss.run(problem.context().isa(), span).sum
        })
    }
}
