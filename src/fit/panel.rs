//! Products with one column-major panel of the design, a vector at a time.

use fearless_simd::Simd;

use crate::numeric::{F64s, Real, WIDEST};

/// The most rows that a panel has.
pub(super) const TALLEST: usize = 256;

#[inline(always)]
pub(super) fn combine_columns<S: Simd>(
    simd: S,
    panel: &[f64],
    coefficients: &[f64],
    out: &mut [f64],
) {
    let (height, lanes) = (out.len(), F64s::<S>::LANES);
    let mut terms =
        panel.chunks_exact(height).zip(coefficients).filter(|(_, factor)| **factor != 0.0);
    out.fill(0.0);
    // Four columns at a time share each load and store of `out`.
    while let Some(first) = terms.next() {
        let mut next = || terms.next().unwrap_or((&[0.0; TALLEST], &0.0));
        let [a, b, c, d] = [first, next(), next(), next()];
        let vectors = itertools::izip!(
            out.chunks_exact_mut(lanes),
            a.0.chunks_exact(lanes),
            b.0.chunks_exact(lanes),
            c.0.chunks_exact(lanes),
            d.0.chunks_exact(lanes),
        );
        for (out, from_a, from_b, from_c, from_d) in vectors {
            let mut sum = F64s::load(simd, out);
            for (entries, factor) in
                [(from_a, *a.1), (from_b, *b.1), (from_c, *c.1), (from_d, *d.1)]
            {
                sum = F64s::load(simd, entries).mul_add(factor, sum);
            }
            sum.store(out);
        }
    }
}

#[inline(always)]
pub(super) fn add_column_dots<S: Simd>(simd: S, panel: &[f64], vector: &[f64], sums: &mut [f64]) {
    for (column, sum) in panel.chunks_exact(vector.len()).zip(sums) {
        // Independent sums hide the latency of the multiply-add.
        let mut parts = [F64s::new(simd, 0.0); WIDEST];
        let parts = &mut parts[..WIDEST / F64s::<S>::LANES];
        for (column, vector) in column.chunks_exact(WIDEST).zip(vector.chunks_exact(WIDEST)) {
            for (index, part) in parts.iter_mut().enumerate() {
                let at = index * F64s::<S>::LANES;
                *part =
                    F64s::load(simd, &column[at..]).mul_add(F64s::load(simd, &vector[at..]), *part);
            }
        }
        let mut total = parts[0];
        for &part in &parts[1..] {
            total = total + part;
        }
        *sum += total.sum_lanes();
    }
}

/// Adds to the lower triangle of the row-major `gram`, in tiles of 3 by 4: with their operands,
/// that fills the 16 vector registers of AVX2.
#[inline(always)]
pub(super) fn add_gram<S: Simd>(simd: S, panel: &[f64], weights: &[f64], gram: &mut [f64]) {
    let (height, lanes) = (weights.len(), F64s::<S>::LANES);
    let size = panel.len() / height;
    // A tile that overhangs the edge repeats the last column, and those sums are dropped.
    let column = |index: usize| &panel[index.min(size - 1) * height..][..height];
    let mut weighted = vec![0.0; 3 * height];
    for top in (0..size).step_by(3) {
        for (offset, weighted) in weighted.chunks_exact_mut(height).enumerate() {
            for (out, (entry, weight)) in
                weighted.iter_mut().zip(column(top + offset).iter().zip(weights))
            {
                *out = entry * weight;
            }
        }
        for left in (0..size.min(top + 3)).step_by(4) {
            let mut tile = [[F64s::new(simd, 0.0); 4]; 3];
            let steps = itertools::izip!(
                weighted[..height].chunks_exact(lanes),
                weighted[height..2 * height].chunks_exact(lanes),
                weighted[2 * height..].chunks_exact(lanes),
                column(left).chunks_exact(lanes),
                column(left + 1).chunks_exact(lanes),
                column(left + 2).chunks_exact(lanes),
                column(left + 3).chunks_exact(lanes),
            );
            for (a0, a1, a2, b0, b1, b2, b3) in steps {
                let down = [F64s::load(simd, a0), F64s::load(simd, a1), F64s::load(simd, a2)];
                for (j, across) in [b0, b1, b2, b3].into_iter().enumerate() {
                    let across = F64s::load(simd, across);
                    for i in 0..3 {
                        tile[i][j] = down[i].mul_add(across, tile[i][j]);
                    }
                }
            }
            for (i, sums) in (top..).zip(tile) {
                for (j, sum) in (left..).zip(sums) {
                    if i < size && j <= i {
                        gram[i * size + j] += sum.sum_lanes();
                    }
                }
            }
        }
    }
}
