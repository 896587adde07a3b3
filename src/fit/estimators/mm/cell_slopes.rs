//! Getting the line of each cell right, where a formula crosses factors with numeric variables.
//!
//! A cell's intercept and slopes can only move together, so raising its level does not free it from
//! its outliers. A cell that looks wrong gets a search of its own, over elemental subsamples.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat};
use itertools::{Itertools, izip};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::rare_levels::{EQUAL, judging_scale, loss_of};
use super::strata::{Strata, Stratum};
use crate::fit::design::Problem;
use crate::fit::robust::BREAKDOWN_C;
use crate::fit::solve::Iterate;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// A cell is searched if this fraction of its weight is rejected. Of normal errors, an eighth is.
const SUSPECT: f64 = 0.25;
/// With four coefficients and 40% outliers, all of these subsamples hold one once in 7,000 times.
const SUBSAMPLES: usize = 64;
/// What other rows share of a direction shrinks at each projection, to about half or less.
const MOST_PROJECTIONS: usize = 30;
/// A projection that keeps all but this fraction of the square has moved no other row.
const CONFINED: f64 = 1e-9;
/// A row that is read alone takes about as long as so many in a product with the whole design.
const ROW_BY_ROW: usize = 16;

/// A change of the coefficients, and how it changes the residuals of one cell.
struct CellMove {
    coefficients: Vec<f64>,
    effects: Vec<f64>,
}

/// Coefficients with the lines of some cells moved, if that lowers the loss.
pub fn improve(problem: &Problem, strata: &Strata, solution: &Iterate) -> Option<Vec<f64>> {
    let (scale, mut moved) = (judging_scale(problem, solution), None::<Iterate>);
    for stratum in strata.with_slopes() {
        let at = moved.as_ref().unwrap_or(solution);
        let Some(step) = SlopeCell::new(problem, stratum, at).search(scale) else { continue };
        let at = moved.get_or_insert_with(|| solution.clone());
        add_scaled(&mut at.coefficients, 1.0, &step.coefficients);
        izip!(&stratum.rows, step.effects).for_each(|(&row, effect)| at.residuals[row] += effect);
    }
    moved.map(|moved| moved.coefficients)
}

/// The rows of a cell, in the table's order.
struct SlopeCell<'a> {
    problem: &'a Problem,
    rows: &'a [usize],
    residuals: Vec<f64>,
    weights: Vec<f64>,
    coefficients: usize,
}

impl<'a> SlopeCell<'a> {
    fn new(problem: &'a Problem, stratum: &'a Stratum, at: &Iterate) -> Self {
        let rows = &stratum.rows;
        let (residuals, weights) =
            rows.iter().map(|&row| (at.residuals[row], problem.weights[row])).unzip();
        Self { problem, rows, residuals, weights, coefficients: stratum.coefficients }
    }

    /// The best step onto the line through a few of its rows, if the cell is suspect and gains by it.
    fn search(&self, scale: f64) -> Option<CellMove> {
        let rejected = izip!(&self.residuals, &self.weights)
            .filter_map(|(r, weight)| (r.abs() > BREAKDOWN_C * scale).then_some(weight));
        if rejected.sum::<f64>() < SUSPECT * self.weights.iter().sum::<f64>() {
            return None;
        }
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        // Random draws go by the residuals' order, so that the table's does not decide.
        let by_residual = |a: &usize, b: &usize| self.residuals[*a].total_cmp(&self.residuals[*b]);
        let places = (0..self.rows.len()).sorted_unstable_by(by_residual).collect_vec();
        let own = Some(self.own_directions(&places, &mut rng)).filter(|own| !own.is_empty())?;
        let loss = |residuals: &[f64]| loss_of(self.problem, residuals, &self.weights, scale);
        let tries = (0..SUBSAMPLES).filter_map(|_| {
            let chosen = places.sample(&mut rng, own.len()).copied().collect_vec();
            let step = self.through(&own, &chosen)?;
            let moved = izip!(&self.residuals, &step.effects).map(|(r, effect)| r + effect);
            Some((loss(&moved.collect_vec()), step))
        });
        let (least, step) = tries.min_by(|a, b| a.0.total_cmp(&b.0))?;
        (least < (1.0 - EQUAL) * loss(&self.residuals)).then_some(step)
    }

    /// The combination of `own` that fits the `chosen` rows exactly, if they determine one.
    fn through(&self, own: &[CellMove], chosen: &[usize]) -> Option<CellMove> {
        let effects = Mat::from_fn(own.len(), own.len(), |i, j| own[j].effects[chosen[i]]);
        let wanted = Col::from_fn(own.len(), |i| -self.residuals[chosen[i]]);
        let amounts = effects.partial_piv_lu().solve(wanted);
        let mut step = CellMove {
            coefficients: vec![0.0; self.problem.design.columns()],
            effects: vec![0.0; self.rows.len()],
        };
        for (direction, &amount) in own.iter().zip(amounts.iter()) {
            add_scaled(&mut step.coefficients, amount, &direction.coefficients);
            add_scaled(&mut step.effects, amount, &direction.effects);
        }
        step.effects.iter().all(|effect| effect.is_finite()).then_some(step)
    }

    /// An orthonormal basis of the directions that move no row outside the cell. They are the
    /// eigenvectors of the cell's block of the hat matrix for the eigenvalue 1, by power iteration.
    fn own_directions(&self, places: &[usize], rng: &mut Xoshiro256PlusPlus) -> Vec<CellMove> {
        let mut own = Vec::new();
        while own.len() < self.coefficients.min(self.rows.len()) {
            let mut start = vec![0.0; places.len()];
            places.iter().for_each(|&place| start[place] = rng.random_range(-1.0..1.0));
            let Some(next) = self.own_direction(start, &own) else { break };
            own.push(next);
        }
        own
    }

    /// Whether a product with the whole design is quicker than one with its rows, taken one by one.
    fn is_large(&self) -> bool {
        ROW_BY_ROW * self.rows.len() > self.problem.design.rows()
    }

    /// X' v over its rows. `None` if the fit was cancelled.
    fn moments(&self, pulls: impl Iterator<Item = f64>) -> Option<Vec<f64>> {
        let design = &self.problem.design;
        if self.is_large() {
            let mut all = Buffer::filled(design.padded_rows(), 0.0);
            izip!(self.rows, pulls).for_each(|(&row, pull)| all[row] = pull);
            return design.transposed_times(&all).ok();
        }
        let mut moments = vec![0.0; design.columns()];
        izip!(self.rows, pulls).for_each(|(&row, pull)| design.add_row(&mut moments, pull, row));
        Some(moments)
    }

    /// X b at its rows. `None` if the fit was cancelled.
    fn effects(&self, coefficients: &[f64]) -> Option<Vec<f64>> {
        let design = &self.problem.design;
        let all = self.is_large().then(|| design.times(coefficients)).transpose().ok()?;
        let of_row = |&row: &usize| match &all {
            Some(all) => all[row],
            None => izip!(coefficients, design.row(row)).map(|(step, x)| step * x).sum(),
        };
        Some(self.rows.iter().map(of_row).collect())
    }

    fn own_direction(&self, mut effects: Vec<f64>, found: &[CellMove]) -> Option<CellMove> {
        let inner = |a: &[f64], b: &[f64]| -> f64 {
            izip!(a, b, &self.weights).map(|(a, b, weight)| a * b * weight).sum()
        };
        for _ in 0..MOST_PROJECTIONS {
            for known in found {
                let along = inner(&effects, &known.effects);
                add_scaled(&mut effects, -along, &known.effects);
            }
            let length = inner(&effects, &effects).sqrt();
            let pulls = izip!(&effects, &self.weights).map(|(effect, own)| own * effect / length);
            let moments = self.moments(pulls)?;
            let coefficients = self.problem.gram.as_ref()?.solve(moments.clone());
            effects = self.effects(&coefficients)?;
            if (dot(&coefficients, &moments) - 1.0).abs() < CONFINED {
                return Some(CellMove { coefficients, effects });
            }
        }
        None
    }
}
