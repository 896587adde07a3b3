//! A primal-dual interior-point method for a sum of kinks, with Mehrotra's corrector.
//!
//! A kink at c with slopes `left` and `right` is the largest a (x'b - c) for a between them. At
//! the minimum the weighted slopes balance the ridge, and each slope is at a bound unless x'b = c.
//! An l1 penalty is one more kink on each coefficient.

use itertools::{Itertools, izip};

use super::Penalty;
use crate::error::Result;
use crate::fit::iterations::Iterations;
use crate::fit::problem::{Problem, too_wild};
use crate::loss::pointwise::{Kink, Kinks};
use crate::numeric::linear_algebra::{Cholesky, add_scaled};
use crate::numeric::median;
use crate::numeric::slices::total;

/// One kink, with its variables.
#[derive(Clone, Copy)]
struct Term {
    /// A row of the design or, past the padded rows, a coefficient.
    place: usize,
    weight: f64,
    /// What the barrier's weight on this term is, over the term's own. A light term gets a heavier
    /// barrier, or it would run into its bounds and hold back every step.
    lift: f64,
    kink: Kink,
    /// The slope's distances from `right` and from `left`. Both are kept, as either can be tiny.
    headroom: f64,
    legroom: f64,
    /// The positive and negative parts of x'b - c.
    above: f64,
    below: f64,
}

impl Term {
    fn slope(&self) -> f64 {
        if self.headroom < self.legroom {
            self.kink.right - self.headroom
        } else {
            self.kink.left + self.legroom
        }
    }

    /// How fast the slope follows the residual.
    fn stiffness(&self) -> f64 {
        self.headroom * self.legroom / (self.above * self.legroom + self.below * self.headroom)
    }

    fn gap(&self) -> f64 {
        self.weight * (self.above * self.headroom + self.below * self.legroom)
    }

    fn moved(&self, change: &Change, (primal, dual): (f64, f64)) -> Self {
        Self {
            headroom: self.headroom - dual * change.slope,
            legroom: self.legroom + dual * change.slope,
            above: self.above + primal * change.above,
            below: self.below + primal * change.below,
            ..*self
        }
    }
}

#[derive(Clone, Copy)]
struct Change {
    slope: f64,
    above: f64,
    below: f64,
}

fn gap_after(terms: &[Term], changes: &[Change], lengths: (f64, f64)) -> f64 {
    izip!(terms, changes).map(|(term, change)| term.moved(change, lengths).gap()).sum()
}

pub(super) struct Program<'a> {
    pub problem: &'a Problem,
    pub kinks: Kinks,
    pub penalty: &'a Penalty,
    /// A constant added to the gradient, by rows whose slopes are held fixed.
    pub tilt: &'a [f64],
}

pub(super) struct Outcome {
    pub coefficients: Vec<f64>,
    /// Each row's weight times its slope.
    pub slopes: Vec<f64>,
    pub solved: bool,
}

/// The duality gap that is aimed for, as a fraction of the objective: enough to land on the vertex.
const TIGHT_GAP: f64 = 1e-13;
/// The gap that is accepted once rounding stops progress.
const LOOSE_GAP: f64 = 1e-9;
/// Slopes balance when what is left of them is below this fraction of their sizes' sum.
const BALANCE: f64 = 1e-9;
/// A coefficient's l1 term is decided when either the coefficient or its slope's room is this small.
const DECIDED: f64 = 1e-7;
/// A term lighter than the rows by more than this is lost in their rounding anyway.
const MOST_LIFT: f64 = 1e15;
/// Each solve gains as many digits as the first, so a few make up for the worst conditioning.
const REFINED_SOLVES: u32 = 4;
/// An iterate is stuck at a bound after this many steps that went less than `SHORT_STEP` of the way.
const MOST_SHORT_STEPS: u32 = 6;
const SHORT_STEP: f64 = 0.05;
/// A descent that has not ended after this many steps is going in circles.
const MOST_STEPS: u32 = 120;
/// A start must be about as far from the bounds as the solution is from it. A stuck iterate shows
/// that it was not, so the next start is this much farther, at most `MOST_STARTS` times.
const WIDENING: f64 = 30.0;
const MOST_STARTS: u32 = 12;

/// The primal and dual variables.
#[derive(Clone)]
struct Iterate {
    coefficients: Vec<f64>,
    terms: Vec<Term>,
}

impl Program<'_> {
    /// `size` is that of a typical residual at `coefficients`.
    pub fn solve(
        &self,
        coefficients: Vec<f64>,
        size: f64,
        iterations: &mut Iterations,
    ) -> Result<Outcome> {
        let rows = self.problem.design.padded_rows();
        let strengths = self.strengths()?;
        let (mut at, mut solved) = (Iterate { coefficients, terms: Vec::new() }, false);
        for start in 0..MOST_STARTS {
            let distance = size * WIDENING.powi(start as i32);
            at.terms = self.terms(&self.values(&at.coefficients)?, distance, &strengths);
            solved = self.descend(&mut at, size, &strengths, iterations)?;
            if solved || !iterations.converged() {
                break;
            }
        }
        let held = self.held(&at, &strengths);
        let Iterate { mut coefficients, terms } = at;
        for (column, ..) in held.into_iter().filter(|(_, size, room)| solved && size < room) {
            coefficients[column] = 0.0;
        }
        let mut slopes = self.gather(&terms, terms.iter().map(Term::slope));
        slopes.truncate(rows);
        Ok(Outcome { coefficients, slopes, solved })
    }

    /// For each coefficient, the most that the rows' slopes can add to its gradient.
    fn strengths(&self) -> Result<Vec<f64>> {
        let sizes = self.problem.design.absolute_transposed_times(&self.problem.weights)?;
        // No kink has a slope beyond 1.
        Ok(izip!(sizes, self.tilt).map(|(size, tilt)| size + tilt.abs()).collect())
    }

    /// Follows the central path from `at`. Returns whether it ends on a certified minimum.
    fn descend(
        &self,
        at: &mut Iterate,
        size: f64,
        strengths: &[f64],
        iterations: &mut Iterations,
    ) -> Result<bool> {
        let total_weight: f64 = at.terms.iter().map(|term| term.weight * term.lift).sum();
        let first_gap: f64 = at.terms.iter().map(Term::gap).sum();
        let rows = self.problem.design.padded_rows();
        // Under a ridge the coefficients are only as accurate as the root of the gap.
        let tight = if self.penalty.has_l2() { f64::EPSILON } else { TIGHT_GAP };
        let penalized = self.penalty.has_l1() || self.penalty.has_l2();
        // What is left of the first imbalance of the slopes, in exact arithmetic.
        let (mut imbalance, mut short_steps) = (1.0, 0);
        // Steps that ended with the gap closed but no certificate, and whether to take more care.
        let (mut setbacks, mut refine) = (0, false);
        let mut certified: Option<Iterate> = None;
        for _ in 0..MOST_STEPS {
            let values = self.values(&at.coefficients)?;
            let noise = self.problem.basis.noise(&at.coefficients).arithmetic;
            let (gap, cost) = self.duality_gap(at, &values, size);
            if cost == 0.0 && self.tilt.iter().all(|&tilt| tilt == 0.0) {
                // No loss is below 0, and slopes of 0 prove it.
                at.terms.iter_mut().for_each(|term| {
                    (term.headroom, term.legroom) = (term.kink.right, -term.kink.left)
                });
                return Ok(true);
            }
            let complementarity: f64 = at.terms.iter().map(Term::gap).sum();
            // Without a penalty, no cost below the rounding of the residuals means anything.
            let least = noise * if penalized { f64::EPSILON } else { 1.0 / 16.0 };
            let closed = complementarity <= tight * cost + least;
            let bounded = gap <= LOOSE_GAP * cost + noise;
            if bounded && self.slopes_balance(at, strengths)? {
                let decided = |held: &(usize, f64, f64)| held.1.min(held.2) <= DECIDED;
                if closed && self.held(at, strengths).iter().all(decided) {
                    return Ok(true);
                }
                certified = Some(at.clone());
            } else if bounded || closed {
                setbacks += u32::from(closed);
                refine = true;
            }
            if short_steps.max(setbacks) >= MOST_SHORT_STEPS
                || !complementarity.is_finite()
                || !iterations.take()?
            {
                break;
            }
            // A gap that closes before the slopes balance leaves them no room to move.
            let least_aim =
                0.1 * imbalance * first_gap.min(complementarity / imbalance) / (2.0 * total_weight);
            // A residual's rounding is not chased, as it would block steps once the slacks are as small.
            let residuals = at.terms.iter().map(|term| {
                let (actual, split) = (values[term.place] - term.kink.at, term.above - term.below);
                let rounding = noise + 8.0 * f64::EPSILON * values[term.place].abs();
                if term.place < rows && (actual - split).abs() <= rounding { split } else { actual }
            });
            let residuals = residuals.collect_vec();
            let lengths =
                self.step(at, &residuals, complementarity, total_weight, least_aim, refine)?;
            imbalance *= 1.0 - lengths.1;
            short_steps = if lengths.0.min(lengths.1) < SHORT_STEP { short_steps + 1 } else { 0 };
        }
        Ok(certified.map(|certified| *at = certified).is_some())
    }

    /// How far the objective is above the bound that the slopes give if they balance, and the
    /// objective with no term counting for more than `size`.
    fn duality_gap(&self, at: &Iterate, values: &[f64], size: f64) -> (f64, f64) {
        let (mut gap, mut cost) = (0.0, 0.0);
        for term in &at.terms {
            let r = values[term.place] - term.kink.at;
            gap += term.weight * if r > 0.0 { r * term.headroom } else { -r * term.legroom };
            cost += term.weight * (r * term.kink.left).max(r * term.kink.right).min(size);
        }
        let ridge = izip!(&self.penalty.l2, &at.coefficients).map(|(l2, b)| 0.5 * l2 * b * b);
        (gap, cost + ridge.sum::<f64>().min(size))
    }

    /// Each column under an l1 penalty, with how much its coefficient matters to the rows or to the
    /// ridge, and how far its penalty's slope is from a bound. At the minimum one of the two is 0.
    fn held(&self, at: &Iterate, strengths: &[f64]) -> Vec<(usize, f64, f64)> {
        let first = self.problem.design.padded_rows();
        let (rows, penalties) =
            at.terms.split_at(at.terms.partition_point(|term| term.place < first));
        let mut distances = rows.iter().map(|term| term.above.max(term.below)).collect_vec();
        let typical =
            median(&mut distances) + self.problem.basis.noise(&at.coefficients).arithmetic;
        let held = penalties.iter().map(|term| {
            let column = term.place - first;
            let rate = (strengths[column] / typical).max(self.penalty.l2[column] / term.weight);
            (column, rate * at.coefficients[column].abs(), term.headroom.min(term.legroom))
        });
        held.collect()
    }

    /// Whether the slopes are feasible for the dual: they leave no gradient on any coefficient.
    fn slopes_balance(&self, at: &Iterate, strengths: &[f64]) -> Result<bool> {
        let gradient =
            self.gradient(&at.terms, at.terms.iter().map(Term::slope), &at.coefficients)?;
        Ok(izip!(gradient, strengths)
            .all(|(left, strength)| left.abs() <= BALANCE * strength || *strength == 0.0))
    }

    /// The objective's gradient if the terms have these `slopes`.
    fn gradient(
        &self,
        terms: &[Term],
        slopes: impl Iterator<Item = f64>,
        coefficients: &[f64],
    ) -> Result<Vec<f64>> {
        let sums = self.gather(terms, slopes);
        let (rows, penalties) = sums.split_at(self.problem.design.padded_rows());
        let rows = self.problem.design.transposed_times(rows)?;
        let parts = izip!(rows, penalties, self.tilt, &self.penalty.l2, coefficients);
        Ok(parts.map(|(rows, l1, tilt, l2, b)| rows + l1 + tilt + l2 * b).collect())
    }

    /// One predictor-corrector step. Returns its primal and dual lengths.
    fn step(
        &self,
        at: &mut Iterate,
        residuals: &[f64],
        gap: f64,
        total_weight: f64,
        least_aim: f64,
        refine: bool,
    ) -> Result<(f64, f64)> {
        let (design, Iterate { terms, coefficients }) = (&self.problem.design, at);
        let stiffnesses = terms.iter().map(Term::stiffness).collect_vec();
        let sums = self.gather(terms, stiffnesses.iter().copied());
        let (rows, penalties) = sums.split_at(design.padded_rows());
        let diagonal = izip!(penalties, &self.penalty.l2).map(|(l1, l2)| l1 + l2).collect_vec();
        let factor = design.factor(rows, &diagonal)?.ok_or_else(too_wild)?;
        let system = System {
            program: self,
            terms,
            residuals,
            stiffnesses: &stiffnesses,
            factor,
            coefficients,
            refine,
        };

        let (_, affine) = system.direction(|_| (0.0, 0.0))?;
        let reached = gap_after(terms, &affine, self.step_lengths(terms, &affine, 1.0));
        let (left, product) = ((reached / gap).min(1.0), gap / (2.0 * total_weight));
        let aim = (left.powi(3).max(1e-4) * product).max(least_aim);
        let (mut step, mut changes) = system.direction(|k| {
            let aim = aim * terms[k].lift;
            (aim + affine[k].above * affine[k].slope, aim - affine[k].below * affine[k].slope)
        })?;
        let mut lengths = self.step_lengths(terms, &changes, (1.0 - left).clamp(0.9, 0.9995));
        if gap_after(terms, &changes, lengths) > 0.9 * gap {
            // The corrector misleads where the affine step was short, and can cycle. Recentre.
            (step, changes) = system
                .direction(|k| (0.4 * product * terms[k].lift, 0.4 * product * terms[k].lift))?;
            lengths = self.step_lengths(terms, &changes, 0.9);
        }
        izip!(terms, &changes).for_each(|(term, change)| *term = term.moved(change, lengths));
        add_scaled(coefficients, lengths.0, &step);
        Ok(lengths)
    }

    /// The value at each place.
    fn values(&self, coefficients: &[f64]) -> Result<Vec<f64>> {
        let mut values = self.problem.design.times(coefficients)?.into_vec();
        values.extend(coefficients);
        Ok(values)
    }

    /// The weighted sum of a number a term, at each place.
    fn gather(&self, terms: &[Term], numbers: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.problem.design.padded_rows() + self.problem.design.columns()];
        izip!(terms, numbers).for_each(|(term, number)| sums[term.place] += term.weight * number);
        sums
    }

    /// Each term starts where both its products are the same, however far its row lies.
    fn terms(&self, values: &[f64], size: f64, strengths: &[f64]) -> Vec<Term> {
        let (problem, design) = (self.problem, &self.problem.design);
        let rows = (0..design.rows()).flat_map(|row| {
            self.kinks
                .against(problem.target[row])
                .map(move |kink| (row, problem.weights[row], kink))
        });
        let usual_weight = total(&problem.weights) / design.rows() as f64;
        let absolute = Kink { at: 0.0, left: -1.0, right: 1.0 };
        // A penalty that the rows cannot overcome holds as well at twice their strength, and a
        // heavier one would count for more than all the rows in the gap.
        let penalties = izip!(design.padded_rows().., &self.penalty.l1, strengths)
            .map(|(place, &l1, strength)| (place, l1.min(2.0 * strength), absolute));
        let terms =
            rows.chain(penalties).filter(|term| term.1 > 0.0).map(|(place, weight, kink)| {
                let (residual, width) = (values[place] - kink.at, kink.right - kink.left);
                let lift = (usual_weight / weight).clamp(1.0, MOST_LIFT);
                let size = size * lift;
                let far = (residual.abs() + size + residual.hypot(size)) / 2.0;
                let near = 0.5 * size * far / (far - 0.5 * size);
                let (above, below) = if residual > 0.0 { (far, near) } else { (near, far) };
                let product = 0.5 * size * width;
                Term {
                    place,
                    weight,
                    lift,
                    kink,
                    headroom: product / above,
                    legroom: product / below,
                    above,
                    below,
                }
            });
        terms.collect()
    }

    /// The longest primal and dual steps, up to 1, that go `share` of the way to a bound.
    fn step_lengths(&self, terms: &[Term], changes: &[Change], share: f64) -> (f64, f64) {
        let (mut primal, mut dual) = (share, share);
        for (term, change) in izip!(terms, changes) {
            primal = primal.max(-change.above / term.above).max(-change.below / term.below);
            dual = dual.max(change.slope / term.headroom).max(-change.slope / term.legroom);
        }
        // A ridge ties the coefficients to the slopes, so both must move alike.
        if self.penalty.has_l2() {
            (share / primal.max(dual), share / primal.max(dual))
        } else {
            (share / primal, share / dual)
        }
    }
}

/// The linearised optimality conditions at one iterate.
struct System<'a> {
    program: &'a Program<'a>,
    terms: &'a [Term],
    residuals: &'a [f64],
    stiffnesses: &'a [f64],
    factor: Cholesky,
    coefficients: &'a [f64],
    /// Whether to solve again, for what rounding left of the slopes' imbalance.
    refine: bool,
}

impl System<'_> {
    /// The Newton direction that takes term k's two products to `aims(k)`.
    fn direction(&self, aims: impl Fn(usize) -> (f64, f64)) -> Result<(Vec<f64>, Vec<Change>)> {
        let program = self.program;
        let parts = self
            .terms
            .iter()
            .enumerate()
            .map(|(k, term)| (aims(k).0 / term.headroom, aims(k).1 / term.legroom))
            .collect_vec();
        let drifts = izip!(self.stiffnesses, self.residuals, &parts)
            .map(|(stiffness, residual, parts)| stiffness * (residual - parts.0 + parts.1))
            .collect_vec();
        let (mut step, mut changes) = (vec![0.0; self.coefficients.len()], drifts);
        for _ in 0..if self.refine { REFINED_SOLVES } else { 1 } {
            let slopes = izip!(self.terms, &changes).map(|(term, change)| term.slope() + change);
            let moved = izip!(self.coefficients, &step).map(|(b, step)| b + step).collect_vec();
            let gradient = program.gradient(self.terms, slopes, &moved)?;
            let correction = self.factor.solve(gradient.into_iter().map(|slope| -slope).collect());
            let moves = program.values(&correction)?;
            add_scaled(&mut step, 1.0, &correction);
            for (change, term, stiffness) in izip!(&mut changes, self.terms, self.stiffnesses) {
                *change += stiffness * moves[term.place];
            }
        }
        let changes = izip!(self.terms, changes, parts).map(|(term, slope, parts)| Change {
            slope,
            above: parts.0 + term.above * (slope / term.headroom - 1.0),
            below: parts.1 - term.below * (slope / term.legroom + 1.0),
        });
        Ok((step, changes.collect()))
    }
}
