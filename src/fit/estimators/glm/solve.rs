//! Solving the estimating equations.
//!
//! They are the gradient of a quasi-likelihood, so a line search on its slope makes every step an
//! ascent. Steps are Newton's where its hessian is definite, and Fisher's scoring elsewhere.

use itertools::{Itertools, izip};

use super::expectations::Expectations;
use super::family::{Count, Family};
use crate::error::{Error, Reason, Result};
use crate::fit::design::{Problem, too_wild};
use crate::fit::robust::{Alternation, NORMAL_MAD, NextScale, PIECE, Round, relative_gap};
use crate::fit::solve::convex::{Objective, Penalty};
use crate::fit::solve::newton::{Direction, Newton, Reuse, RowTerms, SecondOrder, StepTaken};
use crate::fit::solve::ties::Spread;
use crate::fit::solve::{Iterations, line_search};
use crate::fit::warning::{Concern, Warning};
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, Real, chunks, dispatch_interleaved, weighted_quantile};

/// The equations hold when Newton's step on them is under this many of one row's standard deviations.
const TOLERANCE: f64 = 1e-9;
/// The expectations have kinks and one small jump, at which steps this small may stop shrinking.
const STALLED: f64 = 1e-6;
/// A step has settled only if it also moves no score by more than this, as curvature fades far out.
const SETTLED_SCORES: f64 = 1e-3;
/// No step moves a typical score by more than this.
const LONGEST_MOVE: f64 = 3.0;
/// Steps that gain next to nothing, yet keep their length this many times, are running away.
const RUNAWAY_STEPS: u32 = 6;
/// For the start, a count is capped at this many times one more than a fit to the logarithms gives.
const CAP: f64 = 20.0;
/// Newton's hessian is used if each pivot keeps this fraction of its diagonal.
const DEFINITE: f64 = 1e-10;
/// A gamma's deviation moves slowly, so its fits may stay rough until the end. Iterations bound its rounds.
const ALTERNATION: Alternation = Alternation {
    roughness: 0.01,
    largest_gap: f64::INFINITY,
    first_gap: 1.0,
    closing: f64::INFINITY,
    wide: 0.0,
    most_rounds: usize::MAX,
};
/// The rows in one parallel task.
const TASK: usize = 2_048;
/// A gamma's coefficient of variation has collapsed below this.
pub const LEAST_DEVIATION: f64 = 1e-9;
/// Above this it has no solution.
pub const MOST_DEVIATION: f64 = 100.0;
/// So many rows off an exact fit are a spread, and not wild values.
pub const SPREAD: Spread = Spread { fraction: 0.05, rows: 0.0 };

pub struct Equations<'a> {
    pub problem: &'a Problem,
    pub family: Family,
    pub delta: f64,
    pub targets: &'a [f64],
    pub trials: &'a [f64],
}

/// One row's part in the equations.
#[derive(Clone, Copy, Default)]
pub struct ScoreTerm {
    /// Pearson's, signed as the target.
    pub residual: f64,
    /// What the residual's clipped value is multiplied by: the mean's slope over the deviation.
    pub factor: f64,
    pub score: f64,
    /// How fast the score falls as the linear predictor rises.
    pub curvature: f64,
    /// `psi` is signed as the target.
    pub expected: Expectations,
}

pub struct Solution {
    pub coefficients: Vec<f64>,
    pub predictors: Buffer<f64>,
    /// For a gamma, its coefficient of variation; otherwise 1.
    pub deviation: f64,
    pub terms: Vec<ScoreTerm>,
    pub is_exact: bool,
}

/// Coefficients to start from. For counts they maximise a likelihood, which refuses separated data.
pub fn start(
    problem: &mut Problem,
    family: Family,
    targets: &[f64],
    trials: &[f64],
) -> Result<Vec<f64>> {
    let (own_weights, mut start) = (problem.weights.clone(), vec![0.0; problem.design.columns()]);
    if family == Family::Binomial {
        let total = dot(trials, &own_weights);
        for (target, weight, successes, trials) in
            izip!(&mut problem.target, &mut problem.weights, targets, trials)
        {
            (*target, *weight) = (successes / trials, *weight * trials / total);
        }
    } else {
        let nudge = if family == Family::Poisson { 0.5 } else { 0.0 };
        izip!(&mut problem.target, targets).for_each(|(own, target)| *own = (target + nudge).ln());
        problem.target = problem.without_offset(&problem.target).into_owned().into();
        start = problem.least_squares()?;
        let fitted = problem.scores(&start)?;
        for (own, target, fitted) in izip!(&mut problem.target, targets, &fitted) {
            *own = target.min(CAP * (1.0 + fitted.exp()));
        }
    }
    if family != Family::Gamma {
        let (loss, penalty) = (&family.loss(), &Penalty::new(&problem.standardization, 0.0, 0.0));
        let iterations = &mut Iterations::tentative(problem.context());
        let minimum = Objective { problem, loss, penalty }.minimise(start, iterations);
        start = minimum.map_err(without_penalty)?.coefficients;
    }
    problem.weights = own_weights;
    Ok(start)
}

/// A refusal for separation suggests a penalty.
pub fn without_penalty(error: Error) -> Error {
    match error.reason() {
        Reason::NoMinimum => error
            .adding("glm takes no penalty; the estimator penalized does, and bayes has a prior"),
        _ => error,
    }
}

impl Equations<'_> {
    pub fn count(&self, row: usize, predictor: f64) -> Count {
        self.family.count(predictor, self.targets[row], self.trials[row])
    }

    /// A vector with `value` of each term, padded as the design is.
    pub fn by_row(
        &self,
        terms: &[ScoreTerm],
        value: impl Fn(&ScoreTerm) -> f64 + Sync,
    ) -> Buffer<f64> {
        self.each(terms, |term, _| value(term))
    }

    fn weighted(
        &self,
        terms: &[ScoreTerm],
        value: impl Fn(&ScoreTerm) -> f64 + Sync,
    ) -> Buffer<f64> {
        self.each(terms, |term, weight| value(term) * weight)
    }

    fn each(
        &self,
        terms: &[ScoreTerm],
        value: impl Fn(&ScoreTerm, f64) -> f64 + Sync,
    ) -> Buffer<f64> {
        let mut values = Buffer::stale(self.problem.design.padded_rows());
        values[terms.len()..].fill(0.0);
        let pieces = izip!(
            values.chunks_mut(PIECE),
            terms.chunks(PIECE),
            self.problem.weights.chunks(PIECE)
        );
        self.problem.context().map_to_end(pieces, |(values, terms, weights)| {
            izip!(values, terms, weights)
                .for_each(|(out, term, &weight)| *out = value(term, weight));
        });
        values
    }

    /// The solution, with a warning if ties among a gamma's targets called for a floor under its spread.
    pub fn solve(
        &self,
        start: Vec<f64>,
        iterations: &mut Iterations,
    ) -> Result<(Solution, Option<Warning>)> {
        let predictors = self.problem.scores(&start)?;
        let mut at = Solution {
            coefficients: start,
            predictors,
            deviation: 1.0,
            terms: vec![ScoreTerm::default(); self.targets.len()],
            is_exact: false,
        };
        if self.family != Family::Gamma {
            self.ascend(&mut at, TOLERANCE, iterations)?;
            return Ok((at, None));
        }
        at.deviation =
            self.problem.row_weights().mad(&self.log_ratios(&at)).clamp(LEAST_DEVIATION, 1.0);
        self.solve_with_deviation(&mut at, iterations)?;
        if at.deviation > LEAST_DEVIATION {
            return Ok((at, None));
        }
        let sizes = izip!(self.log_ratios(&at), &self.problem.weights)
            .map(|(ratio, &own)| (ratio.abs(), own));
        let mut off = sizes.filter(|&(size, _)| size > LEAST_DEVIATION.sqrt()).collect_vec();
        if !SPREAD.is_shown_by(off.iter().map(|row| row.1).sum(), 1.0) {
            return Ok((Solution { is_exact: true, ..at }, None));
        }
        at.deviation = (weighted_quantile(&mut off, 0.5) * NORMAL_MAD).min(1.0);
        self.ascend(&mut at, TOLERANCE, iterations)?;
        let message = "so many targets tie that they hide the spread of the others, so the dispersion was taken from those";
        Ok((at, Some(Concern::Ties.warning(message))))
    }

    /// The logarithm of each target over its mean.
    pub fn log_ratios(&self, at: &Solution) -> Vec<f64> {
        izip!(self.targets, &at.predictors)
            .map(|(target, predictor)| target.ln() - predictor)
            .collect()
    }

    /// Alternates between a gamma's coefficients and the deviation at which psi² has its expectation.
    fn solve_with_deviation(&self, at: &mut Solution, iterations: &mut Iterations) -> Result<()> {
        let outcome = ALTERNATION.run(at.deviation, LEAST_DEVIATION, |deviation, slack| {
            at.deviation = deviation;
            let enough = slack.max(TOLERANCE);
            self.ascend(at, enough, iterations)?;
            let clipped =
                self.by_row(&at.terms, |term| term.residual.clamp(-self.delta, self.delta));
            let mean_square =
                sum_pairs(&clipped, &self.problem.weights, |psi, own| own * psi * psi);
            let found = at.deviation * (mean_square / at.terms[0].expected.psi_squared).sqrt();
            let gap = relative_gap(found, deviation);
            let has_collapsed = at.deviation <= LEAST_DEVIATION && found <= at.deviation;
            if enough == TOLERANCE && gap < TOLERANCE + self.noise(at)
                || has_collapsed
                || !iterations.converged()
            {
                return Ok(Round::Done(()));
            }
            if found > MOST_DEVIATION {
                let problem = "has too many values far above the rest for a gamma's dispersion to be estimated. Fit its logarithm by mm instead";
                return Err(Error::new(Reason::NoMinimum, "target", problem));
            }
            Ok(Round::Left { scale: deviation, found, next: NextScale::Searched { is_exact: enough == TOLERANCE } })
        });
        outcome.map(drop)
    }

    /// What rounding alone makes of a step, in standard deviations of a typical row.
    fn noise(&self, at: &Solution) -> f64 {
        let information =
            self.weighted(&at.terms, |term| term.factor * term.factor).iter().sum::<f64>();
        self.problem.noise(&at.coefficients).total * information.sqrt()
    }

    /// Solves for the coefficients at the present deviation, to within `tolerance`.
    fn ascend(&self, at: &mut Solution, tolerance: f64, iterations: &mut Iterations) -> Result<()> {
        self.compute_terms(&at.predictors, at.deviation, &mut at.terms)?;
        let row_sizes = self.problem.design.row_sizes();
        let ascent = &mut Ascent { equations: self, at, tolerance, row_sizes, runaway_steps: 0 };
        Newton::new(Reuse::NEVER, None).run(ascent, u32::MAX, iterations).map(drop)
    }

    /// How far to go along `moves`. It leaves the terms that are found there in `at`.
    fn line_search(
        &self,
        at: &mut Solution,
        moves: &[f64],
        slope: f64,
        longest: f64,
    ) -> Result<f64> {
        let mut tried = None;
        let mut try_at = |t: f64| {
            let predictors = self.problem.by_row(&at.predictors, moves, |from, by| from + t * by);
            self.compute_terms(&predictors, at.deviation, &mut at.terms)?;
            Ok::<_, Error>(-dot(&self.weighted(&at.terms, |term| term.score), moves))
        };
        let length = line_search::search(slope, longest, |t| {
            tried = Some(t);
            // After a cancellation, a slope of 0 ends the search.
            try_at(t).unwrap_or(0.0)
        });
        self.problem.context().proceed()?;
        if tried != Some(length) {
            try_at(length)?;
        }
        Ok(length)
    }

    fn factor(&self, terms: &[ScoreTerm]) -> Result<Cholesky> {
        let design = &self.problem.design;
        let newton = design.gram(&self.weighted(terms, |term| term.curvature))?;
        if let Some(factor) = Cholesky::new(newton.as_ref(), DEFINITE) {
            return Ok(factor);
        }
        // A row far from the fit pulls no harder than a near one, and so gets less curvature.
        let scoring = |term: &ScoreTerm| {
            term.factor.powi(2)
                * term.expected.psi_times_r
                * (self.delta / term.residual.abs()).min(1.0)
        };
        Cholesky::damped(design.gram(&self.weighted(terms, scoring))?).ok_or_else(too_wild)
    }

    fn runaway(&self, terms: &[ScoreTerm]) -> Error {
        let set_aside = terms
            .iter()
            .filter(|term| term.residual.abs() > self.delta.recip().max(self.delta))
            .count();
        let problem = format!(
            "is separable but for {set_aside} of its rows, which a robust fit sets aside, so the coefficients would grow without bound. Raise delta, or leave it unset"
        );
        Error::new(Reason::NoMinimum, "target", problem)
    }

    fn compute_terms(
        &self,
        predictors: &[f64],
        deviation: f64,
        terms: &mut [ScoreTerm],
    ) -> Result<()> {
        let (context, rows) = (self.problem.context(), self.targets.len());
        let of_gamma = (self.family == Family::Gamma)
            .then(|| Expectations::of_gamma(self.delta, deviation * deviation));
        context.map(chunks(rows, TASK).zip(terms.chunks_mut(TASK)), |(rows, terms)| {
            if let Some(expected) = of_gamma {
                for (row, term) in rows.zip(terms) {
                    *term = self.gamma_term(
                        self.targets[row].ln() - predictors[row],
                        deviation,
                        expected,
                    );
                }
                return Ok(());
            }
            let counts = rows.map(|row| self.count(row, predictors[row])).collect_vec();
            let mut expected = vec![Expectations::default(); counts.len()];
            dispatch_interleaved!(context.isa(), simd, R of f64 => {
                for (counts, out) in counts.chunks(R::LANES).zip(expected.chunks_mut(R::LANES)) {
                    Expectations::of_counts::<R>(simd, self.delta, counts, out);
                }
            });
            izip!(terms, counts, expected)
                .for_each(|(term, count, expected)| *term = self.count_term(count, expected));
            Ok(())
        })?;
        Ok(())
    }

    fn count_term(&self, count: Count, expected: Expectations) -> ScoreTerm {
        let deviation = count.variance().sqrt();
        let residual = (count.observed - count.mean) / deviation;
        let psi = residual.clamp(-self.delta, self.delta);
        // How fast the deviation grows with the linear predictor, over itself.
        let growth = 0.5 - count.chance;
        let own = if psi == residual { deviation + residual * growth } else { 0.0 };
        let of_expectation =
            deviation * (expected.psi_times_r - expected.inside) - growth * expected.r_inside;
        ScoreTerm {
            residual: count.sign * residual,
            factor: deviation,
            score: count.sign * (psi - expected.psi) * deviation,
            curvature: (own + of_expectation - (psi - expected.psi) * growth) * deviation,
            expected: Expectations { psi: count.sign * expected.psi, ..expected },
        }
    }

    fn gamma_term(&self, log_ratio: f64, deviation: f64, expected: Expectations) -> ScoreTerm {
        let (excess, factor) = (log_ratio.exp_m1(), deviation.recip());
        let residual = (excess * factor).min(f64::MAX);
        let psi = residual.clamp(-self.delta, self.delta);
        let curvature = if psi == residual { (1.0 + excess) * factor * factor } else { 0.0 };
        ScoreTerm { residual, factor, score: (psi - expected.psi) * factor, curvature, expected }
    }
}

/// The quasi-likelihood, negated, at one deviation.
struct Ascent<'a> {
    equations: &'a Equations<'a>,
    at: &'a mut Solution,
    tolerance: f64,
    row_sizes: Vec<f64>,
    runaway_steps: u32,
}

impl RowTerms for Ascent<'_> {
    /// The line search leaves them in the solution.
    type Derivatives = ();
    type Hessian = Cholesky;

    fn derivatives(&self) -> Result<((), Vec<f64>)> {
        let slopes = self.equations.weighted(&self.at.terms, |term| -term.score);
        Ok(((), self.equations.problem.design.transposed_times(&slopes)?))
    }

    fn hessian(&self, (): &()) -> Result<Cholesky> {
        self.equations.factor(&self.at.terms)
    }

    fn advance(&mut self, local: SecondOrder<'_, Self>) -> Result<StepTaken> {
        let (equations, at) = (self.equations, &mut *self.at);
        let step = Direction::by(&equations.problem.design, local.gradient, local.hessian)?;
        let (size, largest) = (step.decrement(), largest_move(&step.scores, &self.row_sizes));
        let is_small = size <= self.tolerance + equations.noise(at)
            || (size < STALLED && size >= local.last_size);
        if is_small && (largest < SETTLED_SCORES || self.tolerance > TOLERANCE) {
            return Ok(StepTaken { size, is_final: true });
        }
        let runs_away = size < STALLED && largest > SETTLED_SCORES;
        self.runaway_steps = if runs_away { self.runaway_steps + 1 } else { 0 };
        if self.runaway_steps == RUNAWAY_STEPS {
            return Err(equations.runaway(&at.terms));
        }
        let length = equations.line_search(at, &step.scores, step.slope, LONGEST_MOVE / largest)?;
        add_scaled(&mut at.coefficients, length, &step.coefficients);
        add_scaled(&mut at.predictors, length, &step.scores);
        Ok(StepTaken { size, is_final: false })
    }
}

/// The largest of `moves`, with a far row's counted as if it were a near one.
fn largest_move(moves: &[f64], row_sizes: &[f64]) -> f64 {
    izip!(moves, row_sizes).fold(0.0, |most, (by, size)| (by.abs() / size.max(1.0)).max(most))
}
