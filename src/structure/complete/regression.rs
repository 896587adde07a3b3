//! Half a sweep: each line's ridge regression on the other axis's singular vectors, with Huber's weights.

use std::ops::Range;

use itertools::{Itertools, izip};

use super::cells::Lines;
use super::factors::Factors;
use crate::error::Result;
use crate::fit::robust::huber;
use crate::numeric::{Context, F64s, Real, WIDEST, dispatch};

/// The cells that are gathered at a time, which stay in the first cache.
const BLOCK: usize = 64;
/// The rows of the normal equations that are summed at a time, in registers.
const TILE: usize = 4;
/// The lanes of the widest single vector of float64, which the tile divides.
const PADDING: usize = 8;

pub fn scratch_bytes(rank: usize) -> f64 {
    let padded = rank + 1 + WIDEST;
    (8 * padded * (padded + 2 * BLOCK + 4)) as f64
}

pub struct Regressions<'a> {
    pub lines: &'a Lines,
    pub axis: usize,
    pub factors: &'a Factors,
    /// One for each component, and one more if the lines have effects.
    pub ridges: &'a [f64],
    pub delta: f64,
}

impl Regressions<'_> {
    /// For each line a coefficient for each ridge, and the loss as it was before.
    pub fn solve(&self, context: &Context) -> Result<(Vec<f64>, f64)> {
        let (rank, width) = (self.factors.rank(), self.ridges.len());
        // Each row gets room for the target beside it, and is padded to whole vectors.
        let padded = (width + 1).next_multiple_of(PADDING);
        let mut others = vec![0.0; self.factors.sides[1 - self.axis] * padded];
        for (line, out) in others.chunks_exact_mut(padded).enumerate() {
            out[..rank].copy_from_slice(self.factors.row(1 - self.axis, line));
            // An effect is the coefficient of a constant.
            out[rank..width].fill(1.0);
        }
        let parts = context.map(self.lines.runs(), |run| {
            Ok(dispatch!(context.isa(), simd => self.run::<F64s<_>>(simd, run, &others, padded)))
        })?;
        let total = parts.iter().map(|part| part.1).sum();
        Ok((parts.into_iter().map(|part| part.0).collect_vec().concat(), total))
    }

    #[inline(always)]
    fn run<R: Real<Scalar = f64>>(
        &self,
        simd: R::Simd,
        run: Range<usize>,
        others: &[f64],
        padded: usize,
    ) -> (Vec<f64>, f64) {
        let (factors, rank) = (self.factors, self.factors.rank());
        let width = self.ridges.len();
        let (mut out, mut misfit) = (Vec::with_capacity(run.len() * width), 0.0);
        let (mut own, mut normal) = (vec![0.0; padded], vec![0.0; padded * padded]);
        let (mut rows, mut weighted) = (vec![0.0; BLOCK * padded], vec![0.0; BLOCK * padded]);
        for line in run {
            for (own, entry, value) in
                izip!(&mut own, factors.row(self.axis, line), &factors.values)
            {
                *own = entry * value;
            }
            own[rank..width].fill(factors.effect(self.axis, line));
            normal.fill(0.0);
            let (places, values) = self.lines.of(line);
            for (places, values) in places.chunks(BLOCK).zip(values.chunks(BLOCK)) {
                for (&place, value, row, weighted) in izip!(
                    places,
                    values,
                    rows.chunks_exact_mut(padded),
                    weighted.chunks_exact_mut(padded)
                ) {
                    let other = &others[place as usize * padded..][..padded];
                    let target =
                        value - factors.offset - factors.effect(1 - self.axis, place as usize);
                    let mut fitted = R::new(simd, 0.0);
                    for (other, own) in other.chunks_exact(R::LANES).zip(own.chunks_exact(R::LANES))
                    {
                        fitted = R::load(simd, other).mul_add(R::load(simd, own), fitted);
                    }
                    let residual = target - fitted.sum_lanes();
                    let (loss, weight) = huber(residual, self.delta);
                    misfit += loss;
                    for (other, row, weighted) in izip!(
                        other.chunks_exact(R::LANES),
                        row.chunks_exact_mut(R::LANES),
                        weighted.chunks_exact_mut(R::LANES)
                    ) {
                        R::load(simd, other).store(row);
                        (R::load(simd, other) * weight).store(weighted);
                    }
                    weighted[width] = weight * target;
                }
                add_products::<R>(
                    simd,
                    &rows[..places.len() * padded],
                    &weighted,
                    padded,
                    width,
                    &mut normal,
                );
            }
            solve_ridge::<R>(simd, &mut normal, padded, self.ridges, &mut out);
        }
        (out, misfit)
    }
}

/// Adds `rows`' times `weighted` to the first `rank` rows of `normal`, on and above the diagonal.
#[inline(always)]
fn add_products<R: Real<Scalar = f64>>(
    simd: R::Simd,
    rows: &[f64],
    weighted: &[f64],
    padded: usize,
    rank: usize,
    normal: &mut [f64],
) {
    for top in (0..rank).step_by(TILE) {
        for left in (top / R::LANES * R::LANES..=rank).step_by(R::LANES) {
            let mut sums = [R::new(simd, 0.0); TILE];
            for (row, weighted) in rows.chunks_exact(padded).zip(weighted.chunks_exact(padded)) {
                let (entries, weighted) = (&row[top..][..TILE], R::load(simd, &weighted[left..]));
                for (sum, &entry) in sums.iter_mut().zip(entries) {
                    *sum = weighted.mul_add(entry, *sum);
                }
            }
            for (row, &sum) in sums.iter().enumerate() {
                let out = &mut normal[(top + row) * padded + left..][..R::LANES];
                (R::load(simd, out) + sum).store(out);
            }
        }
    }
}

/// Appends the solution of the `normal` equations, whose last column is their right side, by Gaussian elimination.
#[inline(always)]
fn solve_ridge<R: Real<Scalar = f64>>(
    simd: R::Simd,
    normal: &mut [f64],
    padded: usize,
    ridges: &[f64],
    out: &mut Vec<f64>,
) {
    let (rank, first) = (ridges.len(), out.len());
    out.resize(first + rank, 0.0);
    let solution = &mut out[first..];
    for (step, ridge) in ridges.iter().enumerate() {
        let (above, below) = normal.split_at_mut((step + 1) * padded);
        let pivot_row = &above[step * padded..];
        // Until the way back, each entry holds one over its pivot.
        solution[step] = (pivot_row[step].max(0.0) + ridge).recip();
        for (row, entries) in (step + 1..rank).zip(below.chunks_exact_mut(padded)) {
            let factor = -pivot_row[row] * solution[step];
            for left in (row / R::LANES * R::LANES..=rank).step_by(R::LANES) {
                R::load(simd, &pivot_row[left..])
                    .mul_add(factor, R::load(simd, &entries[left..]))
                    .store(&mut entries[left..][..R::LANES]);
            }
        }
    }
    for step in (0..rank).rev() {
        let row = &normal[step * padded..];
        let known: f64 = row[step + 1..rank]
            .iter()
            .zip(&solution[step + 1..])
            .map(|(entry, value)| entry * value)
            .sum();
        solution[step] *= row[rank] - known;
    }
}
