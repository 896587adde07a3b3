//! IRLS for the S-estimate, with a start in each lane. Its memory is allocated once a search.

use fearless_simd::Simd;
use itertools::izip;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::super::basins::SETTLED;
use super::super::schedule::{FORCE, LEFT_OUT, MOST_EXCHANGED};
use super::planes::RandomPlanes;
use super::table::{LaneTable, TILE, triangle};
use super::{MOST_COLUMNS, Start};
use crate::fit::robust::BREAKDOWN_C;
use crate::numeric::{Mask, Real, WIDEST};

/// The target is in units of its own spread, so the best plane's scale is below this.
const FIRST_GUESS: f64 = 4.0;
/// From far below, the scale's equation is too flat to say more than that the scale must grow.
const MOST_GROWTH: f64 = 4.0;
/// A slope of the scale's equation, or a pivot over its diagonal entry, is rounding below this.
const FLAT: f64 = 1e-12;
/// IRLS falls short of the minimum. Any multiple of its step below 2 still goes downhill.
const OVER_RELAXATION: f64 = 1.5;
/// A guess of the scale from another start takes about this many updates to become a start's own.
const RESCALINGS: usize = 4;

pub struct Irls<'a, R: Real> {
    table: &'a LaneTable<'a>,
    scale: R,
    /// Padded with zeros to whole tiles, as are `gram` and `gradient`.
    coefficients: Vec<R>,
    /// Fitted minus target.
    residuals: Vec<R>,
    weights: Vec<R>,
    gram: Vec<R>,
    gradient: Vec<R>,
}

impl<'a, R: Real<Scalar = f64>> Irls<'a, R> {
    #[inline(always)]
    pub fn new(simd: R::Simd, table: &'a LaneTable<'a>) -> Self {
        let zero = R::new(simd, 0.0);
        Self {
            table,
            scale: zero,
            coefficients: vec![zero; table.columns.next_multiple_of(TILE)],
            residuals: vec![zero; table.target.len()],
            weights: vec![zero; table.target.len()],
            gram: vec![zero; triangle(table.columns).next_multiple_of(TILE)],
            gradient: vec![zero; table.columns.next_multiple_of(TILE)],
        }
    }

    /// Planes through random rows. One pass each, at the least scale so far, tells roughly their own.
    pub fn random_planes(&mut self, count: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<Start> {
        let mut starts = vec![Start { scale: 0.0, coefficients: [0.0; MOST_COLUMNS] }; count];
        self.scale.simd().vectorize(
            #[inline(always)]
            || {
                let columns = self.table.columns;
                let (mut planes, mut least) = (RandomPlanes::new(self.scale, columns), None);
                for batch in starts.chunks_mut(R::LANES) {
                    planes.draw(self.table, rng, &mut self.coefficients[..columns]);
                    self.scale = self.scale.splat(least.unwrap_or(FIRST_GUESS));
                    self.find_residuals();
                    for _ in 0..if least.is_some() { 1 } else { RESCALINGS } {
                        self.rescale();
                    }
                    self.store(batch);
                    least = batch
                        .iter()
                        .map(|start| start.scale)
                        .chain(least)
                        .filter(|scale| scale.is_finite())
                        .reduce(f64::min);
                }
            },
        );
        starts
    }

    /// The fit under each of `weights`, whose scale is near `guess` if it is any good.
    pub fn least_squares(&mut self, weights: &[Vec<f64>], guess: f64) -> Vec<Start> {
        let origin = Start { scale: guess, coefficients: [0.0; MOST_COLUMNS] };
        let mut starts = vec![origin; weights.len()];
        self.scale.simd().vectorize(
            #[inline(always)]
            || {
                for (batch, weights) in starts.chunks_mut(R::LANES).zip(weights.chunks(R::LANES)) {
                    self.load(batch);
                    for (row, weight) in self.weights.iter_mut().enumerate() {
                        let mut each = [0.0; WIDEST];
                        izip!(&mut each, weights).for_each(|(own, all)| *own = all[row]);
                        *weight = R::load(weight.simd(), &each);
                    }
                    self.refit(1.0);
                    for _ in 0..RESCALINGS {
                        self.rescale();
                    }
                    self.store(batch);
                }
            },
        );
        starts
    }

    /// Up to `steps` of IRLS from each of `starts`.
    pub fn reweight(&mut self, starts: &mut [Start], steps: usize) {
        self.scale.simd().vectorize(
            #[inline(always)]
            || {
                for batch in starts.chunks_mut(R::LANES) {
                    self.load(batch);
                    for _ in 0..steps {
                        let before = self.scale;
                        self.find_weights();
                        self.refit(OVER_RELAXATION);
                        self.rescale();
                        if !(self.scale - before).abs().gt(before * SETTLED).any() {
                            break;
                        }
                    }
                    self.store(batch);
                }
            },
        );
    }

    /// Refits each of `starts` with a few random rows taken in or left out.
    pub fn exchange(&mut self, starts: &mut [Start], rng: &mut Xoshiro256PlusPlus) {
        self.scale.simd().vectorize(
            #[inline(always)]
            || {
                let places: [f64; WIDEST] = std::array::from_fn(|lane| lane as f64);
                let places = R::load(self.scale.simd(), &places);
                for batch in starts.chunks_mut(R::LANES) {
                    self.load(batch);
                    self.find_weights();
                    for lane in 0..batch.len() {
                        for _ in 0..rng.random_range(1..=MOST_EXCHANGED) {
                            let row = self.table.rows.any(rng);
                            let is_out = self.residuals[row].abs().gt(self.scale * LEFT_OUT);
                            let new = R::select(is_out, FORCE * self.table.weights[row], 0.0);
                            self.weights[row] =
                                R::select(places.eq(lane as f64), new, self.weights[row]);
                        }
                    }
                    self.refit(1.0);
                    self.rescale();
                    self.store(batch);
                }
            },
        );
    }

    /// Takes up `batch`. Irls beyond it repeat its first start.
    #[inline(always)]
    fn load(&mut self, batch: &[Start]) {
        let simd = self.scale.simd();
        let mut each = [batch[0].scale; WIDEST];
        izip!(&mut each, batch).for_each(|(own, start)| *own = start.scale);
        self.scale = R::load(simd, &each);
        for column in 0..self.table.columns {
            each.fill(batch[0].coefficients[column]);
            izip!(&mut each, batch).for_each(|(own, start)| *own = start.coefficients[column]);
            self.coefficients[column] = R::load(simd, &each);
        }
        self.find_residuals();
    }

    /// A start that has overflowed gets a scale that is not finite.
    #[inline(always)]
    fn store(&self, batch: &mut [Start]) {
        let (mut each, mut scale) = ([0.0; WIDEST], self.scale);
        for column in 0..self.table.columns {
            scale = self.coefficients[column].mul_add(0.0, scale);
            self.coefficients[column].store(&mut each[..R::LANES]);
            izip!(&mut *batch, each).for_each(|(start, own)| start.coefficients[column] = own);
        }
        scale.store(&mut each[..R::LANES]);
        izip!(batch, each).for_each(|(start, own)| start.scale = own);
    }

    #[inline(always)]
    fn find_residuals(&mut self) {
        let mut tiles = izip!(
            self.coefficients.as_chunks::<TILE>().0,
            self.table.features.chunks_exact(self.residuals.len())
        );
        if let Some((&[a, b, c], rows)) = tiles.next() {
            for (residual, x, &y) in izip!(&mut self.residuals, rows, self.table.target) {
                *residual = c.mul_add(x[2], b.mul_add(x[1], a.mul_add(x[0], -y)));
            }
        }
        for (&[a, b, c], rows) in tiles {
            for (residual, x) in self.residuals.iter_mut().zip(rows) {
                *residual = c.mul_add(x[2], b.mul_add(x[1], a.mul_add(x[0], *residual)));
            }
        }
    }

    /// One Newton step on the scale's equation: in 1/s² from above, where it cannot overshoot, and
    /// in s from below.
    #[inline(always)]
    fn rescale(&mut self) {
        let factor = (self.scale * BREAKDOWN_C).recip();
        let [mut squares, mut cubes] = [factor.splat(0.0); 2];
        for (&residual, &own) in self.residuals.iter().zip(self.table.weights) {
            let room = room(residual * factor);
            let square = room * own * room;
            (squares, cubes) = (squares + square, square.mul_add(room, cubes));
        }
        // The mean of chi is 1 - cubes.
        let step = (cubes + (self.table.mean - 1.0)) / ((squares - cubes) * 3.0).max(FLAT);
        let growth = step.mul_add(-0.5, 1.0).min(MOST_GROWTH);
        let change = R::select(step.gt(0.0), (step.abs() + 1.0).sqrt().recip(), growth);
        self.scale = (self.scale * change).max(self.table.least_scale);
    }

    #[inline(always)]
    fn find_weights(&mut self) {
        let (scale, factor) = (self.scale, (self.scale * BREAKDOWN_C).recip());
        for (weight, &residual, &own, &trace) in
            izip!(&mut self.weights, &self.residuals, self.table.weights, &self.table.rows.traces)
        {
            let room = room(residual * factor);
            *weight = (room * own).mul_add(room, scale * trace / residual.abs().max(scale));
        }
    }

    /// Moves `length` times the way to the weighted least-squares fit. It uses up the weights.
    #[inline(always)]
    fn refit(&mut self, length: f64) {
        weighted_sums(&self.weights, &self.table.products, &mut self.gram);
        for (weight, &residual) in self.weights.iter_mut().zip(&self.residuals) {
            *weight = *weight * residual;
        }
        weighted_sums(&self.weights, &self.table.features, &mut self.gradient);
        let step = &mut self.gradient[..self.table.columns];
        solve(&mut self.gram, step);
        for (coefficient, step) in self.coefficients.iter_mut().zip(step) {
            *coefficient = step.mul_add(-length, *coefficient);
        }
        self.find_residuals();
    }
}

/// 1 - u², or 0 beyond 1. The bisquare's weight is its square, and chi is 1 less its cube.
#[inline(always)]
fn room<R: Real>(u: R) -> R {
    (-u).mul_add(u, 1.0).max(0.0)
}

/// For each column of `tiles`, its sum over the rows under `weights`.
#[inline(always)]
fn weighted_sums<R: Real>(weights: &[R], tiles: &[[f64; TILE]], sums: &mut [R]) {
    for (rows, out) in tiles.chunks_exact(weights.len()).zip(sums.as_chunks_mut::<TILE>().0) {
        let mut sums = [weights[0].splat(0.0); TILE];
        for (&weight, row) in weights.iter().zip(rows) {
            for place in 0..TILE {
                sums[place] = weight.mul_add(row[place], sums[place]);
            }
        }
        *out = sums;
    }
}

/// Gaussian elimination on the `lower` triangle of a semidefinite matrix. In a direction that the
/// matrix knows nothing of, the solution is 0.
#[inline(always)]
fn solve<R: Real>(lower: &mut [R], vector: &mut [R]) {
    let size = vector.len();
    for i in 0..size {
        let (above, row) = lower.split_at_mut(triangle(i));
        let diagonal = row[i];
        // Finished rows hold L, with the inverse of D on the diagonal. This one holds L D at first.
        for j in 0..i {
            for k in 0..j {
                row[j] = row[j] - row[k] * above[triangle(j) + k];
            }
        }
        for j in 0..i {
            let multiplier = row[j] * above[triangle(j) + j];
            (row[i], vector[i]) =
                (row[i] - multiplier * row[j], vector[i] - multiplier * vector[j]);
            row[j] = multiplier;
        }
        row[i] = R::select(row[i].gt(diagonal * FLAT), row[i].recip(), 0.0);
    }
    for i in (0..size).rev() {
        vector[i] = vector[i] * lower[triangle(i) + i];
        for j in i + 1..size {
            vector[i] = vector[i] - lower[triangle(j) + i] * vector[j];
        }
    }
}
