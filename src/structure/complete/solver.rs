//! Minimising Huber's loss plus a penalty on the singular values, by alternating ridge regressions.
//!
//! Each penalty lies below a quadratic that touches it at the present values, so no regression raises the
//! objective (Hastie et al. 2015). Regressions cannot change the rank, so that is reviewed between them.

use itertools::{Itertools, izip};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::cells::{Cells, Lines};
use super::factors::{Factors, cross_product, decompose, product};
use super::regression::Regressions;
use crate::checks::overflow;
use crate::error::{Error, Reason, Result};
use crate::fit::Norm;
use crate::fit::robust::huber;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::{Context, dispatch};

/// A final fit has settled when a sweep lowers the objective by less than this fraction, and its rank stays.
const SETTLED: f64 = 1e-7;
/// Beyond so many cells a tolerance grows with their number, up to this factor and to that value.
/// Components near the noise settle slowly, and each is a smaller part of a larger objective.
const MANY_CELLS: f64 = 1e4;
const MOST_LENIENCE: f64 = 100.0;
const LOOSEST: f64 = 1e-4;
/// The rank is reviewed after so many sweeps.
const SWEEPS: usize = 3;
const MOST_REVIEWS: usize = 1_000;
/// New components are sought so many at a time, with so many steps of the power method.
pub const SEARCH_WIDTH: usize = 8;
const POWER_STEPS: usize = 3;
/// The ridge never falls below this, or a line with fewer cells than components would have no solution.
const LEAST_RIDGE: f64 = 1e-10;
/// A residual's loss counts only up to this many deltas when progress is judged, or one wild cell would hide all of it.
const ORDINARY: f64 = 1e2;

#[derive(Clone, Copy)]
pub struct CompletionObjective {
    pub penalty: f64,
    pub delta: f64,
    /// Of the smoothed rank function, which also frees the offset. `None` is the nuclear norm.
    pub width: Option<f64>,
    /// Of the rows' effects and of the columns', where the factors have them.
    pub variances: [f64; 2],
}

impl CompletionObjective {
    /// The penalty of a singular `value`, and its slope over that value.
    fn term(&self, value: f64) -> (f64, f64) {
        let Some(width) = self.width else { return (self.penalty * value, self.penalty / value) };
        let exponent = -(value / width).powi(2) / 2.0;
        (
            -2.0 * self.penalty * width * exponent.exp_m1(),
            2.0 * self.penalty / width * exponent.exp(),
        )
    }

    /// The ridge on the effects along an `axis`, if there are any: the noise's variance over theirs.
    fn effects_ridge(&self, factors: &Factors, axis: usize) -> Option<f64> {
        let ridge = (self.delta / Norm::HUBER_DELTA).powi(2) / self.variances[axis];
        (!factors.effects[axis].is_empty()).then(|| ridge.clamp(LEAST_RIDGE, f64::MAX))
    }

    /// All but the loss.
    fn penalties(&self, factors: &Factors) -> f64 {
        let of_effects = izip!(0.., &factors.effects).filter_map(|(axis, effects)| {
            Some(self.effects_ridge(factors, axis)? * dot(effects, effects) / 2.0)
        });
        factors.values.iter().map(|&value| self.term(value).0).chain(of_effects).sum()
    }
}

pub struct CompletionSolver<'a> {
    pub sides: [usize; 2],
    pub max_rank: usize,
    pub rng: Xoshiro256PlusPlus,
    /// Where the last search for components ended, with a row for each column. The next starts there.
    directions: Vec<f64>,
    pub context: &'a Context,
}

pub struct Progress {
    /// Of the objective.
    pub value: f64,
    has_settled: bool,
}

/// Each cell's clipped residual and its weight, in the order of the rows.
struct Residuals {
    clipped: Vec<f64>,
    weights: Vec<f64>,
    loss: f64,
    /// The part of the loss that is beyond [`ORDINARY`].
    wild: f64,
}

impl<'a> CompletionSolver<'a> {
    pub fn new(
        sides: [usize; 2],
        max_rank: usize,
        rng: Xoshiro256PlusPlus,
        context: &'a Context,
    ) -> Self {
        Self { sides, max_rank, rng, directions: Vec::new(), context }
    }

    /// Takes `factors` to the minimum of an `objective` that the caller gave, and returns its value.
    pub fn minimise(
        &mut self,
        cells: &Cells,
        objective: CompletionObjective,
        factors: &mut Factors,
    ) -> Result<f64> {
        let Progress { value, has_settled } = self.improve(cells, objective, factors, SETTLED)?;
        let problem = "is too small for the fit to settle, or delta is; raise them";
        has_settled
            .then_some(value)
            .ok_or_else(|| Error::new(Reason::NotConverged, "penalty", problem))
    }

    /// Improves `factors` until a sweep gains less than the fraction `tolerance`, or the reviews run out.
    /// They can where some columns determine another exactly, as the fit then creeps towards no error at all.
    pub fn improve(
        &mut self,
        cells: &Cells,
        objective: CompletionObjective,
        factors: &mut Factors,
        tolerance: f64,
    ) -> Result<Progress> {
        let lenience = (cells.count() as f64 / MANY_CELLS).clamp(1.0, MOST_LENIENCE);
        let tolerance = tolerance.max((lenience * tolerance).min(LOOSEST));
        let (mut gain, mut reviews) = (f64::INFINITY, 0);
        loop {
            let residuals = self.residuals(cells, factors, objective.delta)?;
            let value = residuals.loss + objective.penalties(factors);
            if !value.is_finite() {
                return Err(overflow("values"));
            }
            if reviews == MOST_REVIEWS {
                return Ok(Progress { value, has_settled: false });
            }
            reviews += 1;
            let negligible = tolerance * (value - residuals.wild).max(0.0) + f64::EPSILON * value;
            let has_changed = objective.width.is_none()
                && self.review(cells, &residuals, objective.penalty, negligible, factors)?;
            let is_fixed =
                factors.rank() + factors.kinds_of_effect() == 0 && objective.width.is_none();
            if !has_changed && (gain <= negligible || is_fixed) {
                return Ok(Progress { value, has_settled: true });
            }
            let mut last = f64::INFINITY;
            for _ in 0..SWEEPS {
                let before = self.sweep(cells, objective, factors)?;
                (gain, last) = (last - before, before);
            }
        }
    }

    /// Returns the objective as it was before.
    fn sweep(
        &self,
        cells: &Cells,
        objective: CompletionObjective,
        factors: &mut Factors,
    ) -> Result<f64> {
        let mut before = objective.penalties(factors);
        for (axis, lines) in cells.0.iter().enumerate() {
            let ridges = factors
                .values
                .iter()
                .map(|&value| objective.term(value).1.clamp(LEAST_RIDGE, f64::MAX))
                .chain(objective.effects_ridge(factors, axis))
                .collect_vec();
            let (mut coefficients, misfit) =
                Regressions { lines, axis, factors, ridges: &ridges, delta: objective.delta }
                    .solve(self.context)?;
            if ridges.len() > factors.rank() {
                take_effects(&mut coefficients, lines, axis, factors);
            }
            factors.replace(axis, &coefficients)?;
            before += if axis == 0 { misfit } else { 0.0 };
        }
        if objective.width.is_some() {
            let Residuals { clipped, weights, .. } =
                self.residuals(cells, factors, objective.delta)?;
            factors.offset +=
                clipped.iter().sum::<f64>() / weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        }
        Ok(before)
    }

    fn residuals(&self, cells: &Cells, factors: &Factors, delta: f64) -> Result<Residuals> {
        let rows = &cells.0[0];
        let parts = self.context.map(rows.runs(), |run| {
            let count = rows.span(run.end - 1).end - rows.span(run.start).start;
            let mut own = Residuals {
                clipped: Vec::with_capacity(count),
                weights: Vec::with_capacity(count),
                loss: 0.0,
                wild: 0.0,
            };
            for row in run {
                let (columns, values) = rows.of(row);
                for (&column, value) in izip!(columns, values) {
                    let residual = value - factors.at([row as u32, column]);
                    let (loss, weight) = huber(residual, delta);
                    own.clipped.push(residual.clamp(-delta, delta));
                    own.weights.push(weight);
                    (own.loss, own.wild) =
                        (own.loss + loss, own.wild + (loss - ORDINARY * delta * delta).max(0.0));
                }
            }
            Ok(own)
        })?;
        Ok(Residuals {
            clipped: parts.iter().map(|own| &own.clipped[..]).collect_vec().concat(),
            weights: parts.iter().map(|own| &own.weights[..]).collect_vec().concat(),
            loss: parts.iter().map(|own| own.loss).sum(),
            wild: parts.iter().map(|own| own.wild).sum(),
        })
    }

    /// Drops the components that are better at 0, and adds those that would gain more than a
    /// `negligible` amount. Returns whether it did either.
    fn review(
        &mut self,
        cells: &Cells,
        residuals: &Residuals,
        penalty: f64,
        negligible: f64,
        factors: &mut Factors,
    ) -> Result<bool> {
        let (rank, mut new) = (factors.rank(), self.search(cells, &residuals.clipped, factors)?);
        let best = |own: &Factors| {
            let along = self.along(cells, residuals, own)?;
            Ok(along
                .into_iter()
                .map(|[slope, curvature]| ((slope - penalty) / curvature, slope - penalty))
                .collect_vec())
        };
        let moves: Vec<_> = best(factors)?;
        let is_useful =
            izip!(&factors.values, moves).map(|(value, (by, _))| value + by > 0.0).collect_vec();
        factors.retain(|component| is_useful[component]);
        let room = self.max_rank - factors.rank();
        let is_promising = new.values.iter().map(|&value| value > penalty).collect_vec();
        new.retain(|component| is_promising[component] && component < room);
        let moves: Vec<_> = best(&new)?;
        new.values = moves.iter().map(|own| own.0).collect();
        // One that gains next to nothing would only be dropped again.
        new.retain(|component| {
            moves[component].0 > 0.0 && moves[component].0 * moves[component].1 > negligible
        });
        let has_changed = factors.rank() < rank || new.rank() > 0;
        factors.append(&new);
        Ok(has_changed)
    }

    /// For each component, how fast the loss falls as its value grows, and a bound on that slope's change.
    fn along(
        &self,
        cells: &Cells,
        residuals: &Residuals,
        factors: &Factors,
    ) -> Result<Vec<[f64; 2]>> {
        let (rows, rank) = (&cells.0[0], factors.rank());
        let parts = self.context.map(rows.runs().into_iter().filter(|_| rank > 0), |run| {
            let (mut slopes, mut curvatures) = (vec![0.0; rank], vec![0.0; rank]);
            for row in run {
                for (&column, clipped, weight) in izip!(
                    rows.of(row).0,
                    &residuals.clipped[rows.span(row)],
                    &residuals.weights[rows.span(row)]
                ) {
                    let (left, right) = (factors.row(0, row), factors.row(1, column as usize));
                    for (((slope, curvature), left), right) in
                        slopes.iter_mut().zip(&mut curvatures).zip(left).zip(right)
                    {
                        (*slope, *curvature) = (
                            *slope + clipped * left * right,
                            *curvature + weight * (left * right).powi(2),
                        );
                    }
                }
            }
            Ok([slopes, curvatures])
        })?;
        Ok((0..rank)
            .map(|component| [0, 1].map(|kind| parts.iter().map(|own| own[kind][component]).sum()))
            .collect())
    }

    /// The penalty at which no component is worth adding to the `start`.
    pub fn largest_penalty(&mut self, cells: &Cells, start: &Factors, delta: f64) -> Result<f64> {
        let clipped = self.residuals(cells, start, delta)?.clipped;
        self.search(cells, &clipped, start)?;
        Ok(self.search(cells, &clipped, start)?.values.first().copied().unwrap_or(0.0))
    }

    /// The leading components of the `clipped` residuals, apart from those of `factors`.
    fn search(&mut self, cells: &Cells, clipped: &[f64], factors: &Factors) -> Result<Factors> {
        /// The last directions may since have become components, so each gets this much of a random one.
        const STIRRING: f64 = 0.1;
        let ([rows, columns], lines) = (self.sides, &cells.0[0]);
        let mut right = std::mem::take(&mut self.directions);
        right.resize(columns * SEARCH_WIDTH, 0.0);
        right.iter_mut().for_each(|entry| {
            *entry += STIRRING / (columns as f64).sqrt() * self.rng.random_range(-1.0..1.0)
        });
        let apart = |axis: usize, mut block: Vec<f64>| {
            let shared = cross_product(&factors.vectors[axis], &block, self.sides[axis]);
            add_scaled(
                &mut block,
                -1.0,
                &product(&factors.vectors[axis], self.sides[axis], shared.as_ref()),
            );
            decompose(&block, self.sides[axis])
        };
        let mut found = Factors::zero(self.sides);
        right = widened(&apart(1, right)?.0, columns);
        for _ in 0..POWER_STEPS {
            self.context.proceed()?;
            let mut image = vec![0.0; rows * SEARCH_WIDTH];
            dispatch!(self.context.isa(), _simd => multiply::<false>(lines, clipped, &mut image, &mut right));
            let left = apart(0, image)?.0;
            right.fill(0.0);
            dispatch!(self.context.isa(), _simd => multiply::<true>(lines, clipped, &mut widened(&left, rows), &mut right));
            let (vectors, values, rotation) = apart(1, right)?;
            right = widened(&vectors, columns);
            let rotation = rotation.subrows(0, left.len() / rows);
            (found.vectors, found.values) = ([product(&left, rows, rotation), vectors], values);
        }
        self.directions = right;
        Ok(found)
    }
}

/// Moves the last of each line's `coefficients` to the effects along the `axis`, and their mean to the
/// offset, which has no penalty. A line with no cell keeps the effect 0.
fn take_effects(coefficients: &mut Vec<f64>, lines: &Lines, axis: usize, factors: &mut Factors) {
    let rank = factors.rank();
    let known = || (0..factors.sides[axis]).filter(|&line| !lines.span(line).is_empty());
    let effect = |line: usize| coefficients[line * (rank + 1) + rank];
    let mean = known().map(effect).sum::<f64>() / known().count().max(1) as f64;
    let mut effects = vec![0.0; factors.sides[axis]];
    known().for_each(|line| effects[line] = effect(line) - mean);
    (factors.effects[axis], factors.offset) = (effects, factors.offset + mean);
    let mut places = (0..=rank).cycle();
    coefficients.retain(|_| places.next() != Some(rank));
}

/// A row-major `block` of so many `rows`, with zeros to make up the search's width.
fn widened(block: &[f64], rows: usize) -> Vec<f64> {
    let (mut out, width) = (vec![0.0; rows * SEARCH_WIDTH], block.len() / rows);
    izip!(out.chunks_exact_mut(SEARCH_WIDTH), block.chunks_exact(width.max(1)))
        .for_each(|(out, row)| out[..width].copy_from_slice(row));
    out
}

/// Adds the sparse matrix times `right` to `left` or, if `TRANSPOSED`, its transpose times `left` to `right`.
#[inline(always)]
fn multiply<const TRANSPOSED: bool>(
    rows: &Lines,
    entries: &[f64],
    left: &mut [f64],
    right: &mut [f64],
) {
    let right = right.as_chunks_mut::<SEARCH_WIDTH>().0;
    for (row, out) in left.as_chunks_mut::<SEARCH_WIDTH>().0.iter_mut().enumerate() {
        let mut own = *out;
        for (&column, &entry) in rows.of(row).0.iter().zip(&entries[rows.span(row)]) {
            let mut other = right[column as usize];
            if TRANSPOSED {
                add_scaled(&mut other, entry, &own);
                right[column as usize] = other;
            } else {
                add_scaled(&mut own, entry, &other);
            }
        }
        *out = own;
    }
}
