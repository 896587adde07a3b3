//! A primal-dual interior-point method for a sum of kinks, with Mehrotra's (1992) corrector.
//!
//! A kink at c with slopes `left` and `right` is the largest a (x'b - c) for a between them. At
//! the minimum the weighted slopes balance the ridge, and each slope is at a bound unless x'b = c.
//! An l1 penalty is one more kink on each coefficient.

mod centring;
mod system;
mod term;

use itertools::{Itertools, izip};

use super::Penalty;
use crate::error::Result;
use crate::fit::design::{Problem, too_wild};
use crate::fit::solve::{Iterate, Iterations};
use crate::loss::pointwise::{Kink, Kinks};
use crate::numeric::linear_algebra::{Cholesky, add_scaled};
use crate::numeric::median;
use crate::numeric::slices::total;
use system::NewtonSystem;
use term::{Change, KinkTerm, gap_after};

pub struct QuadraticProgram<'a> {
    pub problem: &'a Problem,
    pub kinks: Kinks,
    pub penalty: &'a Penalty,
    /// A constant added to the gradient, by rows whose slopes are held fixed.
    pub linear_term: &'a [f64],
}

/// The duality gap that is aimed for, as a fraction of the objective: enough to land on the vertex.
const TIGHT_GAP: f64 = 1e-13;
/// The gap that is accepted once rounding stops progress.
const LOOSE_GAP: f64 = 1e-9;
/// Slopes balance when what is left of them is below this fraction of their sizes' sum.
const BALANCE: f64 = 1e-9;
/// A coefficient's l1 term is decided when either the coefficient or its slope's slack is this small.
const DECIDED: f64 = 1e-7;
/// A term lighter than the rows by more than this is lost in their rounding anyway.
const MOST_LIFT: f64 = 1e15;
/// An iterate is stuck at a bound after this many steps that went less than `SHORT_STEP` of the way.
const MOST_SHORT_STEPS: u32 = 6;
const SHORT_STEP: f64 = 0.05;
/// An iterate is crawling after this many steps that went less than `SLOW_STEP` of the way.
const MOST_SLOW_STEPS: u32 = 4;
const SLOW_STEP: f64 = 0.25;
/// A descent that has not ended after this many steps is going in circles.
const MOST_STEPS: u32 = 120;
/// A start must be about as far from the bounds as the solution is from it. A stuck iterate shows
/// that it was not, so the next start is this much farther, at most `MOST_STARTS` times.
const WIDENING: f64 = 30.0;
const MOST_STARTS: u32 = 12;
/// Without a penalty, a cost below this fraction of a residual's rounding means nothing.
const LEAST_COST: f64 = 1.0 / 16.0;
/// The relative rounding of a fitted value that is far from the others.
const VALUE_ROUNDING: f64 = 8.0 * f64::EPSILON;
/// The gap may run ahead of the slopes' imbalance by this factor. One that closes before they balance
/// leaves them no room to move.
const LAGGING_AIM: f64 = 0.1;
/// Mehrotra's centring parameter is kept above this, so that one step does not leave the central path.
const LEAST_CENTRING: f64 = 1e-4;
/// The least and the most of the way to a bound that a step goes. It goes further near the end.
const LEAST_TO_BOUNDARY: f64 = 0.9;
const MOST_TO_BOUNDARY: f64 = 0.9995;
/// A corrected step that would leave this fraction of the gap gives way to one that recentres.
const NO_PROGRESS: f64 = 0.9;
const RECENTRING: f64 = 0.4;

/// How much is proven of an iterate.
enum Certificate {
    /// No loss is below 0, so a loss of 0 is the least.
    ZeroLoss,
    /// The gap is within [`TIGHT_GAP`], and it is decided which coefficients are 0.
    Tight,
    /// The gap is within [`LOOSE_GAP`].
    Loose,
    /// The gap is small, or even `closed`, but the slopes do not balance.
    Unbalanced {
        closed: bool,
    },
    None,
}

/// The primal and dual variables.
#[derive(Clone)]
struct PrimalDual {
    coefficients: Vec<f64>,
    terms: Vec<KinkTerm>,
}

impl PrimalDual {
    fn complementarity(&self) -> f64 {
        self.terms.iter().map(KinkTerm::gap).sum()
    }
}

impl QuadraticProgram<'_> {
    /// The last iterate, and whether it is the minimum. `size` is that of a typical residual at
    /// `coefficients`.
    pub fn solve(
        &self,
        coefficients: Vec<f64>,
        size: f64,
        iterations: &mut Iterations,
    ) -> Result<(Iterate, bool)> {
        let rows = self.problem.design.padded_rows();
        let gradient_bounds = self.gradient_bounds()?;
        let (mut at, mut solved) = (PrimalDual { coefficients, terms: Vec::new() }, false);
        for start in 0..MOST_STARTS {
            let distance = size * WIDENING.powi(start as i32);
            at.terms = self.terms(&self.values(&at.coefficients)?, distance, &gradient_bounds);
            solved = self.descend(&mut at, size, &gradient_bounds, iterations)?;
            if solved || !iterations.converged() {
                break;
            }
        }
        let held = self.held(&at, &gradient_bounds);
        let PrimalDual { mut coefficients, terms } = at;
        for (column, ..) in held.into_iter().filter(|(_, size, room)| solved && size < room) {
            coefficients[column] = 0.0;
        }
        let mut slopes = self.gather(&terms, terms.iter().map(KinkTerm::slope));
        slopes.truncate(rows);
        let last = Iterate {
            duals: Some(slopes.into()),
            ..Iterate::unscaled(self.problem, coefficients)?
        };
        Ok((last, solved))
    }

    /// For each coefficient, the most that the rows' slopes can add to its gradient.
    fn gradient_bounds(&self) -> Result<Vec<f64>> {
        let sizes = self.problem.design.absolute_transposed_times(&self.problem.weights)?;
        // No kink has a slope beyond 1.
        Ok(izip!(sizes, self.linear_term)
            .map(|(size, linear_term)| size + linear_term.abs())
            .collect())
    }

    /// Follows the central path from `at`. Returns whether it ends on a certified minimum.
    fn descend(
        &self,
        at: &mut PrimalDual,
        size: f64,
        gradient_bounds: &[f64],
        iterations: &mut Iterations,
    ) -> Result<bool> {
        let total_weight: f64 = at.terms.iter().map(|term| term.weight * term.lift).sum();
        let first_gap = at.complementarity();
        // What is left of the first imbalance of the slopes, in exact arithmetic.
        let mut imbalance = 1.0;
        let (mut short_steps, mut slow_steps, mut setbacks) = (0, 0, 0);
        let (mut certified, mut refine) = (None, false);
        for _ in 0..MOST_STEPS {
            let values = self.values(&at.coefficients)?;
            match self.certify(at, &values, size, gradient_bounds)? {
                Certificate::ZeroLoss => {
                    at.terms.iter_mut().for_each(KinkTerm::level);
                    return Ok(true);
                }
                Certificate::Tight => return Ok(true),
                Certificate::Loose => certified = Some(at.clone()),
                Certificate::Unbalanced { closed } => {
                    setbacks += u32::from(closed);
                    refine = true;
                }
                Certificate::None => {}
            }
            let gap = at.complementarity();
            if short_steps.max(setbacks) >= MOST_SHORT_STEPS
                || !gap.is_finite()
                || !iterations.take()?
            {
                break;
            }
            let least_aim =
                LAGGING_AIM * imbalance * first_gap.min(gap / imbalance) / (2.0 * total_weight);
            let residuals = self.residuals(at, &values);
            let lengths = self.step(at, &residuals, gap, total_weight, least_aim, refine)?;
            imbalance *= 1.0 - lengths.1;
            short_steps = if lengths.0.min(lengths.1) < SHORT_STEP { short_steps + 1 } else { 0 };
            slow_steps = if lengths.0.min(lengths.1) < SLOW_STEP { slow_steps + 1 } else { 0 };
            if slow_steps == MOST_SLOW_STEPS
                && let Some(centred) =
                    self.centred(at, total_weight, gradient_bounds, iterations)?
            {
                (*at, imbalance, short_steps, slow_steps) = (centred, 0.0, 0, 0);
            }
        }
        Ok(certified.map(|certified| *at = certified).is_some())
    }

    /// What the duality gap and the dual's feasibility prove of `at`.
    fn certify(
        &self,
        at: &PrimalDual,
        values: &[f64],
        size: f64,
        gradient_bounds: &[f64],
    ) -> Result<Certificate> {
        let (gap, cost) = self.duality_gap(at, values, size);
        if cost == 0.0 && self.linear_term.iter().all(|&entry| entry == 0.0) {
            return Ok(Certificate::ZeroLoss);
        }
        let noise = self.problem.noise(&at.coefficients).arithmetic;
        // Under a ridge the coefficients are only as accurate as the root of the gap.
        let tight = if self.penalty.has_l2() { f64::EPSILON } else { TIGHT_GAP };
        let penalized = self.penalty.has_l1() || self.penalty.has_l2();
        let least = noise * if penalized { f64::EPSILON } else { LEAST_COST };
        let closed = at.complementarity() <= tight * cost + least;
        let bounded = gap <= LOOSE_GAP * cost + noise;
        Ok(if bounded && self.slopes_balance(at, gradient_bounds)? {
            let decided = |held: &(usize, f64, f64)| held.1.min(held.2) <= DECIDED;
            match closed && self.held(at, gradient_bounds).iter().all(decided) {
                true => Certificate::Tight,
                false => Certificate::Loose,
            }
        } else if bounded || closed {
            Certificate::Unbalanced { closed }
        } else {
            Certificate::None
        })
    }

    /// Each term's distance from its kink. A row's rounding is not chased, as it would block steps
    /// once the slacks are as small.
    fn residuals(&self, at: &PrimalDual, values: &[f64]) -> Vec<f64> {
        let rows = self.problem.design.padded_rows();
        let noise = self.problem.noise(&at.coefficients).arithmetic;
        let residuals = at.terms.iter().map(|term| {
            let (actual, split) = (values[term.place] - term.kink.at, term.above - term.below);
            let rounding = noise + VALUE_ROUNDING * values[term.place].abs();
            if term.place < rows && (actual - split).abs() <= rounding { split } else { actual }
        });
        residuals.collect()
    }

    /// How far the objective is above the bound that the slopes give if they balance, and the
    /// objective with no term counting for more than `size`.
    fn duality_gap(&self, at: &PrimalDual, values: &[f64], size: f64) -> (f64, f64) {
        let (mut gap, mut cost) = (0.0, 0.0);
        for term in &at.terms {
            let r = values[term.place] - term.kink.at;
            gap += term.weight * if r > 0.0 { r * term.upper_slack } else { -r * term.lower_slack };
            cost += term.weight * (r * term.kink.left).max(r * term.kink.right).min(size);
        }
        let ridge = izip!(&self.penalty.l2, &at.coefficients).map(|(l2, b)| 0.5 * l2 * b * b);
        (gap, cost + ridge.sum::<f64>().min(size))
    }

    /// Each column under an l1 penalty, with how much its coefficient matters to the rows or to the
    /// ridge, and how far its penalty's slope is from a bound. At the minimum one of the two is 0.
    fn held(&self, at: &PrimalDual, gradient_bounds: &[f64]) -> Vec<(usize, f64, f64)> {
        let first = self.problem.design.padded_rows();
        let (rows, penalties) =
            at.terms.split_at(at.terms.partition_point(|term| term.place < first));
        let mut distances = rows.iter().map(|term| term.above.max(term.below)).collect_vec();
        let noise = self.problem.noise(&at.coefficients).arithmetic;
        let typical = median(&mut distances) + noise;
        let held = penalties.iter().map(|term| {
            let column = term.place - first;
            let size = at.coefficients[column].abs();
            // Where most rows tie on their kinks, rounding is all that their distances hold.
            let to_rows = (gradient_bounds[column] * size - noise).max(0.0) / typical;
            let to_ridge = self.penalty.l2[column] * size / term.weight;
            (column, to_rows.max(to_ridge), term.upper_slack.min(term.lower_slack))
        });
        held.collect()
    }

    /// Whether the slopes are feasible for the dual: they leave no gradient on any coefficient.
    fn slopes_balance(&self, at: &PrimalDual, gradient_bounds: &[f64]) -> Result<bool> {
        let gradient =
            self.gradient(&at.terms, at.terms.iter().map(KinkTerm::slope), &at.coefficients)?;
        Ok(izip!(gradient, gradient_bounds)
            .all(|(left, bound)| left.abs() <= BALANCE * bound || *bound == 0.0))
    }

    /// The objective's gradient if the terms have these `slopes`.
    fn gradient(
        &self,
        terms: &[KinkTerm],
        slopes: impl Iterator<Item = f64>,
        coefficients: &[f64],
    ) -> Result<Vec<f64>> {
        let sums = self.gather(terms, slopes);
        let (rows, penalties) = sums.split_at(self.problem.design.padded_rows());
        let rows = self.problem.design.transposed_times(rows)?;
        let parts = izip!(rows, penalties, self.linear_term, &self.penalty.l2, coefficients);
        Ok(parts.map(|(rows, l1, linear_term, l2, b)| rows + l1 + linear_term + l2 * b).collect())
    }

    /// One predictor-corrector step. Returns its primal and dual lengths.
    fn step(
        &self,
        at: &mut PrimalDual,
        residuals: &[f64],
        gap: f64,
        total_weight: f64,
        least_aim: f64,
        refine: bool,
    ) -> Result<(f64, f64)> {
        let PrimalDual { terms, coefficients } = at;
        let barrier_weights = terms.iter().map(KinkTerm::barrier_weight).collect_vec();
        let factor = self.factor(terms, &barrier_weights)?.ok_or_else(too_wild)?;
        let system = NewtonSystem {
            program: self,
            terms,
            residuals,
            barrier_weights: &barrier_weights,
            factor,
            coefficients,
            refine,
        };

        let (_, affine) = system.direction(|_| (0.0, 0.0))?;
        let reached = gap_after(terms, &affine, self.step_lengths(terms, &affine, 1.0));
        let (left, product) = ((reached / gap).min(1.0), gap / (2.0 * total_weight));
        let aim = (left.powi(3).max(LEAST_CENTRING) * product).max(least_aim);
        let (mut step, mut changes) = system.direction(|k| {
            let aim = aim * terms[k].lift;
            (aim + affine[k].above * affine[k].slope, aim - affine[k].below * affine[k].slope)
        })?;
        let mut lengths = self.step_lengths(
            terms,
            &changes,
            (1.0 - left).clamp(LEAST_TO_BOUNDARY, MOST_TO_BOUNDARY),
        );
        if gap_after(terms, &changes, lengths) > NO_PROGRESS * gap {
            // The corrector misleads where the affine step was short, and can cycle. Recentre.
            (step, changes) = system.direction(|k| {
                (RECENTRING * product * terms[k].lift, RECENTRING * product * terms[k].lift)
            })?;
            lengths = self.step_lengths(terms, &changes, LEAST_TO_BOUNDARY);
        }
        izip!(terms, &changes).for_each(|(term, change)| *term = term.moved(change, lengths));
        add_scaled(coefficients, lengths.0, &step);
        Ok(lengths)
    }

    /// That of the normal equations, in which the terms have these `barrier_weights`.
    fn factor(&self, terms: &[KinkTerm], barrier_weights: &[f64]) -> Result<Option<Cholesky>> {
        let sums = self.gather(terms, barrier_weights.iter().copied());
        let (rows, penalties) = sums.split_at(self.problem.design.padded_rows());
        let diagonal = izip!(penalties, &self.penalty.l2).map(|(l1, l2)| l1 + l2).collect_vec();
        self.problem.design.factor(rows, &diagonal)
    }

    /// The value at each place.
    fn values(&self, coefficients: &[f64]) -> Result<Vec<f64>> {
        let mut values = self.problem.design.times(coefficients)?.into_vec();
        values.extend(coefficients);
        Ok(values)
    }

    /// The weighted sum of a number a term, at each place.
    fn gather(&self, terms: &[KinkTerm], numbers: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.problem.design.padded_rows() + self.problem.design.columns()];
        izip!(terms, numbers).for_each(|(term, number)| sums[term.place] += term.weight * number);
        sums
    }

    /// Each term starts where both its products are the same, however far its row lies.
    fn terms(&self, values: &[f64], size: f64, gradient_bounds: &[f64]) -> Vec<KinkTerm> {
        let (problem, design) = (self.problem, &self.problem.design);
        let rows = (0..design.rows()).flat_map(|row| {
            self.kinks.against(problem.target[row]).map(move |kink| {
                let offset = problem.offset.as_ref().map_or(0.0, |offset| offset[row]);
                (row, problem.weights[row], Kink { at: kink.at - offset, ..kink })
            })
        });
        let usual_weight = total(&problem.weights) / design.rows() as f64;
        let absolute = Kink { at: 0.0, left: -1.0, right: 1.0 };
        // A penalty that the rows cannot overcome holds as well at twice their gradient's bound, and a
        // heavier one would count for more than all the rows in the gap.
        let penalties = izip!(design.padded_rows().., &self.penalty.l1, gradient_bounds)
            .map(|(place, &l1, bound)| (place, l1.min(2.0 * bound), absolute));
        let terms =
            rows.chain(penalties).filter(|term| term.1 > 0.0).map(|(place, weight, kink)| {
                let (residual, width) = (values[place] - kink.at, kink.right - kink.left);
                let lift = (usual_weight / weight).clamp(1.0, MOST_LIFT);
                let size = size * lift;
                let far = (residual.abs() + size + residual.hypot(size)) / 2.0;
                let near = 0.5 * size * far / (far - 0.5 * size);
                let (above, below) = if residual > 0.0 { (far, near) } else { (near, far) };
                let product = 0.5 * size * width;
                KinkTerm {
                    place,
                    weight,
                    lift,
                    kink,
                    upper_slack: product / above,
                    lower_slack: product / below,
                    above,
                    below,
                }
            });
        terms.collect()
    }

    /// The longest primal and dual steps, up to 1, that go `fraction` of the way to a bound.
    fn step_lengths(&self, terms: &[KinkTerm], changes: &[Change], fraction: f64) -> (f64, f64) {
        let (mut primal, mut dual) = (fraction, fraction);
        for (term, change) in izip!(terms, changes) {
            primal = primal.max(-change.above / term.above).max(-change.below / term.below);
            dual = dual.max(change.slope / term.upper_slack).max(-change.slope / term.lower_slack);
        }
        // A ridge ties the coefficients to the slopes, so both must move alike.
        if self.penalty.has_l2() {
            (fraction / primal.max(dual), fraction / primal.max(dual))
        } else {
            (fraction / primal, fraction / dual)
        }
    }
}
