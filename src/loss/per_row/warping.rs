//! The soft alignment of two series, with its derivatives.
//!
//! The table is walked by anti-diagonals, whose cells do not depend on each other and so fill
//! vectors. Each cell keeps the weights that its soft minimum gave its three predecessors. All
//! derivatives are then linear passes over those, with no further exponentials.

use std::ops::Range;

use itertools::izip;

use crate::error::Result;
use crate::numeric::{
    Buffer, Context, Elementary, Isa, Real, WIDEST, dispatch, dispatch_interleaved,
};

/// Stands for the cost of a cell that cannot be reached. Unlike infinity, it can be subtracted.
const WALL: f64 = f64::MAX;

/// A series with each dimension contiguous, forwards and backwards.
pub struct Series {
    steps: usize,
    forwards: Vec<f64>,
    backwards: Vec<f64>,
}

impl Series {
    /// From row-major `[steps, dimensions]`.
    pub fn new(values: &[f64], dimensions: usize) -> Self {
        let dimension = |index: usize| values[index..].iter().step_by(dimensions).copied();
        Self {
            steps: values.len() / dimensions,
            forwards: (0..dimensions).flat_map(dimension).collect(),
            backwards: (0..dimensions).flat_map(|index| dimension(index).rev()).collect(),
        }
    }
}

/// The cells (i, diagonal - i) of one anti-diagonal.
struct Diagonal {
    /// The cells' steps in the first series.
    rows: Range<usize>,
    /// The first cell's place in the second series, counted from its end.
    back: usize,
    /// The cells' places in the whole table.
    cells: Range<usize>,
}

impl Diagonal {
    /// For each dimension, the two series' values at these cells.
    #[inline(always)]
    fn ends<'s>(
        &self,
        first: &'s Series,
        second: &'s Series,
    ) -> impl Iterator<Item = (&'s [f64], &'s [f64])> {
        let (rows, back) = (self.rows.clone(), self.back);
        let dimensions = izip!(
            first.forwards.chunks_exact(first.steps),
            second.backwards.chunks_exact(second.steps)
        );
        dimensions.map(move |(first, second)| (&first[rows.clone()], &second[back..][..rows.len()]))
    }
}

/// A number for each cell of three diagonals in a row, at place i + 1.
struct Front([Vec<f64>; 3]);

impl Front {
    fn new(steps: usize, fill: f64) -> Self {
        Self(std::array::from_fn(|_| vec![fill; steps + 2 + WIDEST]))
    }
}

pub struct Alignment<'a> {
    first: &'a Series,
    second: &'a Series,
    gamma: f64,
    diagonals: Vec<Diagonal>,
    /// The weights of each cell's predecessors: above, to the left, and diagonal. Empty if only the value is wanted.
    weights: [Buffer<f64>; 3],
    isa: Isa,
    pub value: f64,
}

impl<'a> Alignment<'a> {
    /// With a `band`, a path strays at most so many steps beyond the difference of the two lengths.
    pub fn new(
        first: &'a Series,
        second: &'a Series,
        gamma: f64,
        band: Option<usize>,
        with_weights: bool,
        context: &Context,
    ) -> Result<Self> {
        let mut cells = 0;
        let band = band.unwrap_or(first.steps + second.steps);
        let ahead = band + second.steps.saturating_sub(first.steps);
        let behind = band + first.steps.saturating_sub(second.steps);
        let diagonals = (0..first.steps + second.steps - 1).map(|diagonal| {
            let start = (diagonal + 1)
                .saturating_sub(second.steps)
                .max(diagonal.saturating_sub(ahead).div_ceil(2));
            let rows = start..first.steps.min(diagonal + 1).min((diagonal + behind) / 2 + 1);
            cells += rows.len();
            Diagonal {
                back: second.steps - 1 + rows.start - diagonal,
                cells: cells - rows.len()..cells,
                rows,
            }
        });
        let diagonals = diagonals.collect();
        let weights =
            std::array::from_fn(|_| Buffer::stale(if with_weights { cells + WIDEST } else { 0 }));
        let mut alignment =
            Self { first, second, gamma, diagonals, weights, isa: context.isa(), value: 0.0 };
        dispatch_interleaved!(context.isa(), simd, R of f64 => alignment.fill::<R>(simd, context))?;
        Ok(alignment)
    }

    #[inline(always)]
    fn fill<R: Real<Scalar = f64>>(&mut self, simd: R::Simd, context: &Context) -> Result<()> {
        let (mut front, mut costs) =
            (Front::new(self.first.steps, WALL), vec![0.0; self.first.steps + WIDEST]);
        front.0[0][0] = 0.0;
        let sharpness = self.gamma.recip().min(f64::MAX);
        for diagonal in &self.diagonals {
            context.proceed()?;
            let ([older, last, next], Range { start, end }) = (&mut front.0, diagonal.rows.clone());
            costs[..end - start].fill(0.0);
            for (first, second) in diagonal.ends(self.first, self.second) {
                for ((cost, a), b) in costs.iter_mut().zip(first).zip(second) {
                    *cost += (a - b) * (a - b);
                }
            }
            // The last vector runs over the end. What it writes there is overwritten or never read.
            for row in (start..end).step_by(R::LANES) {
                let (above, left, across) = (
                    R::load(simd, &last[row..]),
                    R::load(simd, &last[row + 1..]),
                    R::load(simd, &older[row..]),
                );
                let (side, far_side) = (above.min(left), above.max(left));
                let (least, runner_up) = (side.min(across), side.max(across));
                let (far_odds, near_odds) = (
                    ((least - far_side) * sharpness).exp_negative(),
                    ((least - runner_up) * sharpness).exp_negative(),
                );
                let (log, largest) = (far_odds + near_odds).ln_1p_and_slope();
                let total = R::load(simd, &costs[row - start..]) + log.mul_add(-self.gamma, least);
                total.min(WALL).store(&mut next[row + 1..][..R::LANES]);
                if !self.weights[0].is_empty() {
                    let (across_wins, above_wins) = (across.lt(side), above.le(left));
                    let (near, far) =
                        (R::select(across_wins, near_odds, 1.0) * largest, far_odds * largest);
                    let transitions = [
                        R::select(above_wins, near, far),
                        R::select(above_wins, far, near),
                        R::select(across_wins, 1.0, near_odds) * largest,
                    ];
                    for (weights, transition) in self.weights.iter_mut().zip(transitions) {
                        transition
                            .store(&mut weights[diagonal.cells.start + row - start..][..R::LANES]);
                    }
                }
            }
            (next[start], next[end + 1], older[0]) = (WALL, WALL, WALL);
            front.step_forward();
        }
        let value = front.0[1][self.first.steps];
        self.value = if value < WALL { value } else { f64::INFINITY };
        Ok(())
    }

    /// Adds `factor` times the derivative by the first series to the row-major `out`.
    pub fn add_gradient(&self, factor: f64, out: &mut [f64]) {
        let (mut occupancies, mut sums) = (self.last_cell(), vec![0.0; out.len()]);
        dispatch!(self.isa, _simd => for diagonal in self.diagonals.iter().rev() {
            let ends = diagonal.ends(self.first, self.second);
            add_differences(diagonal, ends, &occupancies, &mut sums, self.first.steps);
            pass_back(diagonal, &self.weights, None, &mut occupancies);
            occupancies.step_back(diagonal);
        });
        self.add_transposed(&sums, 2.0 * factor, out);
    }

    /// Adds `factor` times the change of that derivative as the series move along `moves`.
    pub fn add_product(&self, moves: [&Series; 2], factor: f64, out: &mut [f64]) {
        let changes = self.weight_changes(moves);
        let (mut occupancies, mut occupancy_changes, mut sums) =
            (self.last_cell(), Front::new(self.first.steps, 0.0), vec![0.0; out.len()]);
        for diagonal in self.diagonals.iter().rev() {
            add_differences(
                diagonal,
                diagonal.ends(self.first, self.second),
                &occupancy_changes,
                &mut sums,
                self.first.steps,
            );
            add_differences(
                diagonal,
                diagonal.ends(moves[0], moves[1]),
                &occupancies,
                &mut sums,
                self.first.steps,
            );
            pass_back(diagonal, &self.weights, None, &mut occupancy_changes);
            pass_back(diagonal, &changes, Some(&occupancies), &mut occupancy_changes);
            pass_back(diagonal, &self.weights, None, &mut occupancies);
            occupancies.step_back(diagonal);
            occupancy_changes.step_back(diagonal);
        }
        self.add_transposed(&sums, 2.0 * factor, out);
    }

    fn weight_changes(&self, moves: [&Series; 2]) -> [Buffer<f64>; 3] {
        let mut changes = self.weights.clone();
        let mut front = Front::new(self.first.steps, 0.0);
        for diagonal in &self.diagonals {
            let ([older, last, next], rows) = (&mut front.0, diagonal.rows.clone());
            let next = &mut next[rows.start + 1..][..rows.len()];
            let [above, left, across] =
                changes.each_mut().map(|changes| &mut changes[diagonal.cells.clone()]);
            let predecessors =
                izip!(&last[rows.start..], &last[rows.start + 1..], &older[rows.start..]);
            for (total, above, left, across, (a, l, c)) in
                izip!(&mut *next, above, left, across, predecessors)
            {
                *total = *above * a + *left * l + *across * c;
                // By pairs, so that nothing cancels where one predecessor has nearly all the weight.
                let flows = [
                    *above * *left * (l - a),
                    *above * *across * (c - a),
                    *left * *across * (c - l),
                ]
                .map(|flow| flow / self.gamma);
                (*above, *left, *across) =
                    (flows[0] + flows[1], flows[2] - flows[0], -flows[1] - flows[2]);
            }
            for ((first, second), (first_move, second_move)) in
                diagonal.ends(self.first, self.second).zip(diagonal.ends(moves[0], moves[1]))
            {
                izip!(&mut *next, first, second, first_move, second_move)
                    .for_each(|(total, a, b, da, db)| *total += 2.0 * (a - b) * (da - db));
            }
            front.step_forward();
        }
        changes
    }

    /// Every path ends in the last cell, so its occupancy, the probability that a path visits it, is 1.
    fn last_cell(&self) -> Front {
        let mut occupancies = Front::new(self.first.steps, 0.0);
        occupancies.0[2][self.first.steps] = 1.0;
        occupancies
    }

    fn add_transposed(&self, sums: &[f64], factor: f64, out: &mut [f64]) {
        let dimensions = out.len() / self.first.steps;
        for (dimension, sums) in sums.chunks_exact(self.first.steps).enumerate() {
            izip!(out[dimension..].iter_mut().step_by(dimensions), sums)
                .for_each(|(out, sum)| *out += factor * sum);
        }
    }
}

impl Front {
    /// Makes the oldest diagonal the newest. Swaps are quicker than a rotation, which shows under a narrow band.
    #[inline(always)]
    fn step_forward(&mut self) {
        self.0.swap(0, 1);
        self.0.swap(1, 2);
    }

    /// Clears the newest diagonal, which is done, and makes it the oldest.
    #[inline(always)]
    fn step_back(&mut self, diagonal: &Diagonal) {
        self.0[2][diagonal.rows.start..diagonal.rows.end + 2].fill(0.0);
        self.0.swap(1, 2);
        self.0.swap(0, 1);
    }
}

/// Adds each cell's occupancy times the difference of its ends to the sum for its step of the first series.
#[inline(always)]
fn add_differences<'s>(
    diagonal: &Diagonal,
    ends: impl Iterator<Item = (&'s [f64], &'s [f64])>,
    occupancies: &Front,
    sums: &mut [f64],
    steps: usize,
) {
    for ((first, second), sums) in ends.zip(sums.chunks_exact_mut(steps)) {
        let cells = sums[diagonal.rows.clone()]
            .iter_mut()
            .zip(&occupancies.0[2][diagonal.rows.start + 1..]);
        for ((sum, occupancy), (a, b)) in cells.zip(first.iter().zip(second)) {
            *sum += occupancy * (a - b);
        }
    }
}

/// Hands each cell's occupancy, from `source` or else from `front` itself, on to its predecessors.
#[inline(always)]
fn pass_back(
    diagonal: &Diagonal,
    weights: &[Buffer<f64>; 3],
    source: Option<&Front>,
    front: &mut Front,
) {
    let ([older, last, own], start) = (&mut front.0, diagonal.rows.start);
    let occupancies = &source.map_or(&*own, |source| &source.0[2])[start + 1..];
    let cells = &diagonal.cells;
    add_products(&mut last[start..], &weights[0][cells.clone()], occupancies);
    add_products(&mut last[start + 1..], &weights[1][cells.clone()], occupancies);
    add_products(&mut older[start..], &weights[2][cells.clone()], occupancies);
}

#[inline(always)]
fn add_products(out: &mut [f64], weights: &[f64], occupancies: &[f64]) {
    for ((out, weight), occupancy) in out.iter_mut().zip(weights).zip(occupancies) {
        *out += weight * occupancy;
    }
}
