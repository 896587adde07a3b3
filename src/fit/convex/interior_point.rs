//! A primal-dual interior-point method for a sum of corners, with Mehrotra's corrector.
//!
//! A corner at c with slopes `left` and `right` is the largest a (x'b - c) for a between them. At
//! the minimum the weighted slopes balance the ridge, and each slope is at a bound unless x'b = c.
//! An l1 penalty is one more corner on each coefficient.

use itertools::{Itertools, izip};

use super::Penalty;
use crate::error::Result;
use crate::fit::iterations::Iterations;
use crate::fit::problem::{Problem, too_wild};
use crate::loss::pointwise::{Corner, Corners};
use crate::numeric::dense::{Cholesky, add_scaled};

/// One corner, with its variables.
#[derive(Clone, Copy)]
struct Term {
    /// A row of the design or, past the padded rows, a coefficient.
    place: usize,
    weight: f64,
    corner: Corner,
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
            self.corner.right - self.headroom
        } else {
            self.corner.left + self.legroom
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
    pub corners: Corners,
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

impl Program<'_> {
    /// `size` is that of a typical residual at `coefficients`.
    pub fn solve(
        &self,
        mut coefficients: Vec<f64>,
        size: f64,
        iterations: &mut Iterations,
    ) -> Result<Outcome> {
        let (design, rows) = (&self.problem.design, self.problem.design.padded_rows());
        let mut terms = self.terms(&self.values(&coefficients)?, size);
        let total_weight: f64 = terms.iter().map(|term| term.weight).sum();
        // What is left of the first imbalance of the slopes.
        let (mut imbalance, mut solved, mut short_steps) = (1.0, false, 0);
        for _ in 0..400 {
            let values = self.values(&coefficients)?;
            let gap: f64 = terms.iter().map(Term::gap).sum();
            let residuals =
                terms.iter().map(|term| values[term.place] - term.corner.at).collect_vec();
            let costs = izip!(&terms, &residuals).map(|(term, r)| {
                term.weight * (r * term.corner.left).max(r * term.corner.right).min(size)
            });
            let ridge =
                izip!(&self.penalty.l2, &coefficients).map(|(l2, b)| 0.5 * l2 * b * b).sum::<f64>();
            let (cost, noise) = (
                costs.sum::<f64>() + ridge.min(size),
                self.problem.basis.noise(&coefficients).arithmetic,
            );
            let close = |share: f64| {
                imbalance < 1e3 * share
                    && gap <= share * cost + noise / 16.0 * (share / 1e-13) * total_weight.min(1.0)
            };
            let flawless = cost == 0.0 && self.tilt.iter().all(|&tilt| tilt == 0.0);
            solved = flawless || close(1e-13) || (short_steps >= 3 && close(1e-7));
            if flawless {
                terms.iter_mut().for_each(|term| {
                    (term.headroom, term.legroom) = (term.corner.right, -term.corner.left)
                });
            }
            if solved || short_steps >= 30 || !gap.is_finite() || !iterations.take()? {
                break;
            }

            let stiffnesses = terms.iter().map(Term::stiffness).collect_vec();
            let sums = self.gather(&terms, stiffnesses.iter().copied());
            let mut normal = design.gram(&sums[..rows])?;
            izip!(0.., &sums[rows..], &self.penalty.l2)
                .for_each(|(j, stiffness, l2)| normal[(j, j)] += stiffness + l2);
            let factor = Cholesky::damped(normal).ok_or_else(too_wild)?;
            let system = System {
                program: self,
                terms: &terms,
                residuals: &residuals,
                stiffnesses: &stiffnesses,
                factor,
                coefficients: &coefficients,
            };

            let (_, affine) = system.direction(|_| (0.0, 0.0))?;
            let reached = gap_after(&terms, &affine, self.step_lengths(&terms, &affine, 1.0));
            let (left, product) = ((reached / gap).min(1.0), gap / (2.0 * total_weight));
            let aim = left.powi(3).max(1e-4) * product;
            let (mut step, mut changes) = system.direction(|k| {
                (aim + affine[k].above * affine[k].slope, aim - affine[k].below * affine[k].slope)
            })?;
            let mut lengths = self.step_lengths(&terms, &changes, (1.0 - left).clamp(0.9, 0.9995));
            if gap_after(&terms, &changes, lengths) > 0.9 * gap {
                // The corrector misleads where the affine step was short, and can cycle. Recentre.
                (step, changes) = system.direction(|_| (0.4 * product, 0.4 * product))?;
                lengths = self.step_lengths(&terms, &changes, 0.9);
            }
            izip!(&mut terms, &changes)
                .for_each(|(term, change)| *term = term.moved(change, lengths));
            add_scaled(&mut coefficients, lengths.0, &step);
            imbalance *= 1.0 - lengths.1;
            short_steps = if lengths.0.min(lengths.1) < 0.05 { short_steps + 1 } else { 0 };
        }
        for term in terms.iter().filter(|term| solved && term.place >= rows) {
            // A slope clear of its bounds means that the penalty holds the coefficient at 0.
            if term.above.max(term.below) < size * term.headroom.min(term.legroom) * 1e-3 {
                coefficients[term.place - rows] = 0.0;
            }
        }
        let mut slopes = self.gather(&terms, terms.iter().map(Term::slope));
        slopes.truncate(rows);
        Ok(Outcome { coefficients, slopes, solved })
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
    fn terms(&self, values: &[f64], size: f64) -> Vec<Term> {
        let (problem, design) = (self.problem, &self.problem.design);
        let rows = (0..design.rows()).flat_map(|row| {
            self.corners
                .against(problem.target[row])
                .map(move |corner| (row, problem.weights[row], corner))
        });
        let absolute = Corner { at: 0.0, left: -1.0, right: 1.0 };
        let penalties = izip!(design.padded_rows().., &self.penalty.l1)
            .map(|(place, &l1)| (place, l1, absolute));
        let terms =
            rows.chain(penalties).filter(|term| term.1 > 0.0).map(|(place, weight, corner)| {
                let (residual, width) = (values[place] - corner.at, corner.right - corner.left);
                // A heavy penalty would otherwise count for more than all the rows in the gap.
                let size = size / weight.max(1.0);
                let far = (residual.abs() + size + residual.hypot(size)) / 2.0;
                let near = 0.5 * size * far / (far - 0.5 * size);
                let (above, below) = if residual > 0.0 { (far, near) } else { (near, far) };
                let product = 0.5 * size * width;
                Term {
                    place,
                    weight,
                    corner,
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
}

impl System<'_> {
    /// The Newton direction that takes term k's two products to `aims(k)`.
    fn direction(&self, aims: impl Fn(usize) -> (f64, f64)) -> Result<(Vec<f64>, Vec<Change>)> {
        let (program, design) = (self.program, &self.program.problem.design);
        let parts = self
            .terms
            .iter()
            .enumerate()
            .map(|(k, term)| (aims(k).0 / term.headroom, aims(k).1 / term.legroom))
            .collect_vec();
        let drifts = izip!(self.stiffnesses, self.residuals, &parts)
            .map(|(stiffness, residual, parts)| stiffness * (residual - parts.0 + parts.1))
            .collect_vec();
        let pulls = program.gather(
            self.terms,
            izip!(self.terms, &drifts).map(|(term, drift)| term.slope() + drift),
        );
        let (rows, penalties) = pulls.split_at(design.padded_rows());
        let gradient = izip!(
            design.transposed_times(rows)?,
            penalties,
            program.tilt,
            &program.penalty.l2,
            self.coefficients
        );
        let step = self
            .factor
            .solve(gradient.map(|(rows, l1, tilt, l2, b)| -(rows + l1 + tilt + l2 * b)).collect());
        let moves = program.values(&step)?;
        let changes = izip!(self.terms, self.stiffnesses, drifts, parts).map(
            |(term, stiffness, drift, parts)| {
                let slope = stiffness * moves[term.place] + drift;
                Change {
                    slope,
                    above: parts.0 + term.above * (slope / term.headroom - 1.0),
                    below: parts.1 - term.below * (slope / term.legroom + 1.0),
                }
            },
        );
        Ok((step, changes.collect()))
    }
}
