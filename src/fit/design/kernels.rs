//! Products with one column-major panel of the design or one sparse row, a vector at a time.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};
use fearless_simd::Simd;
use itertools::{Itertools, izip};

use crate::numeric::{F64s, Real, SparseLine, WIDEST};

#[inline(always)]
pub fn combine_columns<S: Simd>(simd: S, panel: &[f64], coefficients: &[f64], out: &mut [f64]) {
    let (height, lanes) = (out.len(), F64s::<S>::LANES);
    out.fill(0.0);
    // Four columns at a time share each load and store of the result.
    let (mut group, mut grouped) = ([(&panel[..height], 0.0); 4], 0);
    for (column, &coefficient) in panel.chunks_exact(height).zip(coefficients) {
        group[grouped] = (column, coefficient);
        grouped += usize::from(coefficient != 0.0);
        if grouped == group.len() {
            let [(a, by_a), (b, by_b), (c, by_c), (d, by_d)] = group;
            for (out, a, b, c, d) in izip!(
                out.chunks_exact_mut(lanes),
                a.chunks_exact(lanes),
                b.chunks_exact(lanes),
                c.chunks_exact(lanes),
                d.chunks_exact(lanes)
            ) {
                let sum = F64s::load(simd, a).mul_add(by_a, F64s::load(simd, out));
                let sum = F64s::load(simd, b).mul_add(by_b, sum);
                let sum = F64s::load(simd, c).mul_add(by_c, sum);
                F64s::load(simd, d).mul_add(by_d, sum).store(out);
            }
            grouped = 0;
        }
    }
    for &(column, coefficient) in &group[..grouped] {
        for (out, column) in out.chunks_exact_mut(lanes).zip(column.chunks_exact(lanes)) {
            F64s::load(simd, column).mul_add(coefficient, F64s::load(simd, out)).store(out);
        }
    }
}

#[inline(always)]
pub fn add_column_dots<S: Simd>(simd: S, panel: &[f64], vector: &[f64], sums: &mut [f64]) {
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

/// Adds to `out` each entry of `line` times its row of the row-major `matrix`.
#[inline(always)]
pub fn add_combination(line: SparseLine<'_>, matrix: &[f64], out: &mut [f64]) {
    #[inline(always)]
    fn part<const N: usize>(
        line: SparseLine<'_>,
        matrix: &[f64],
        first: usize,
        out: &mut [f64],
    ) -> usize {
        let (width, mut sums) = (out.len(), [0.0; N]);
        for (place, value) in line.entries() {
            izip!(&mut sums, &matrix[place * width + first..][..N])
                .for_each(|(sum, b)| *sum += value * b);
        }
        izip!(&mut out[first..], sums).for_each(|(out, sum)| *out += sum);
        N
    }
    // With a fixed number of sums, they stay in registers.
    let mut first = 0;
    while first < out.len() {
        first += match out.len() - first {
            16.. => part::<16>(line, matrix, first, out),
            8.. => part::<8>(line, matrix, first, out),
            4.. => part::<4>(line, matrix, first, out),
            2.. => part::<2>(line, matrix, first, out),
            _ => part::<1>(line, matrix, first, out),
        };
    }
}

/// Adds each entry of `line` times `factors` to its row of the row-major `matrix`.
#[inline(always)]
pub fn add_outer_product(line: SparseLine<'_>, factors: &[f64], matrix: &mut [f64]) {
    #[inline(always)]
    fn part<const N: usize>(
        line: SparseLine<'_>,
        factors: &[f64],
        first: usize,
        matrix: &mut [f64],
    ) -> usize {
        let held: [f64; N] = std::array::from_fn(|lane| factors[first + lane]);
        for (place, value) in line.entries() {
            let sums = &mut matrix[place * factors.len() + first..][..N];
            izip!(sums, held).for_each(|(sum, factor)| *sum += value * factor);
        }
        N
    }
    let mut first = 0;
    while first < factors.len() {
        first += match factors.len() - first {
            16.. => part::<16>(line, factors, first, matrix),
            8.. => part::<8>(line, factors, first, matrix),
            4.. => part::<4>(line, factors, first, matrix),
            2.. => part::<2>(line, factors, first, matrix),
            _ => part::<1>(line, factors, first, matrix),
        };
    }
}

/// With two vectors of rows, this many columns give sums that fill half of AVX2's registers.
pub const COLUMNS_A_TILE: usize = 4;

/// Writes the squared length of each row of the panel times a matrix, which is given as `tiles` of
/// its columns, a row at a time and without the rows of zeros below.
#[inline(always)]
pub fn row_norms<S: Simd>(
    simd: S,
    panel: &[f64],
    tiles: &[Vec<[f64; COLUMNS_A_TILE]>],
    out: &mut [f64],
) {
    let (height, lanes) = (out.len(), F64s::<S>::LANES);
    for (block, out) in out.chunks_exact_mut(2 * lanes).enumerate() {
        let mut norms = [F64s::new(simd, 0.0); 2];
        for tile in tiles {
            let mut sums = [[F64s::new(simd, 0.0); 2]; COLUMNS_A_TILE];
            for (column, factors) in panel.chunks_exact(height).zip(tile) {
                let rows = &column[block * 2 * lanes..][..2 * lanes];
                let rows = [F64s::load(simd, &rows[..lanes]), F64s::load(simd, &rows[lanes..])];
                for j in 0..COLUMNS_A_TILE {
                    sums[j][0] = rows[0].mul_add(factors[j], sums[j][0]);
                    sums[j][1] = rows[1].mul_add(factors[j], sums[j][1]);
                }
            }
            for [first, second] in sums {
                norms = [first.mul_add(first, norms[0]), second.mul_add(second, norms[1])];
            }
        }
        norms[0].store(&mut out[..lanes]);
        norms[1].store(&mut out[lanes..]);
    }
}

/// Adds to the lower triangle of the row-major `gram`, in tiles of 3 by 3: enough independent sums
/// to hide the multiply-add's latency, and few enough for the 16 vector registers of AVX2.
#[inline(always)]
pub fn add_gram<S: Simd>(simd: S, panel: &[f64], weights: &[f64], gram: &mut [f64]) {
    let (height, lanes) = (weights.len(), F64s::<S>::LANES);
    let size = panel.len() / height;
    // A tile that overhangs the edge repeats the last column, and those sums are dropped.
    let column = |index: usize| panel[index.min(size - 1) * height..][..height].chunks_exact(lanes);
    let mut weighted = vec![[F64s::new(simd, 0.0); 3]; height / lanes];
    for top in (0..size).step_by(3) {
        // The tile on the diagonal weighs its columns on the way, for the rest of its row.
        let mut tile = [[F64s::new(simd, 0.0); 3]; 3];
        for (out, a, b, c, weight) in izip!(
            &mut weighted,
            column(top),
            column(top + 1),
            column(top + 2),
            weights.chunks_exact(lanes)
        ) {
            let (across, weight) = (load_three(simd, a, b, c), F64s::load(simd, weight));
            let down = [across[0] * weight, across[1] * weight, across[2] * weight];
            for (i, j) in [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)] {
                tile[i][j] = down[i].mul_add(across[j], tile[i][j]);
            }
            *out = down;
        }
        add_tile(tile, (top, top), size, gram);
        for left in (0..top).step_by(3) {
            let mut tile = [[F64s::new(simd, 0.0); 3]; 3];
            for (down, a, b, c) in
                izip!(&weighted, column(left), column(left + 1), column(left + 2))
            {
                let across = load_three(simd, a, b, c);
                for i in 0..3 {
                    for j in 0..3 {
                        tile[i][j] = down[i].mul_add(across[j], tile[i][j]);
                    }
                }
            }
            add_tile(tile, (top, left), size, gram);
        }
    }
}

/// As [`add_gram`], for a wide panel. Rows of weight 0 take no time.
pub fn add_blocked_gram(panel: &[f64], weights: &[f64], gram: &mut [f64]) {
    let (size, rows) = (
        panel.len() / weights.len(),
        weights.iter().positions(|&weight| weight != 0.0).collect_vec(),
    );
    let [mut plain, mut weighted] = [(); 2].map(|()| Vec::with_capacity(size * rows.len()));
    for column in panel.chunks_exact(weights.len()) {
        plain.extend(rows.iter().map(|&row| column[row]));
        weighted.extend(rows.iter().map(|&row| column[row] * weights[row]));
    }
    matmul(
        MatMut::from_column_major_slice_mut(gram, size, size),
        BlockStructure::TriangularUpper,
        Accum::Add,
        MatRef::from_row_major_slice(&weighted, size, rows.len()),
        BlockStructure::Rectangular,
        MatRef::from_column_major_slice(&plain, rows.len(), size),
        BlockStructure::Rectangular,
        1.0,
        Par::Seq,
    );
}

#[inline(always)]
fn load_three<S: Simd>(simd: S, a: &[f64], b: &[f64], c: &[f64]) -> [F64s<S>; 3] {
    [F64s::load(simd, a), F64s::load(simd, b), F64s::load(simd, c)]
}

#[inline(always)]
fn add_tile<S: Simd>(
    tile: [[F64s<S>; 3]; 3],
    (top, left): (usize, usize),
    size: usize,
    gram: &mut [f64],
) {
    for (i, sums) in (top..size).zip(tile) {
        for (j, sum) in (left..=i).zip(sums) {
            gram[i * size + j] += sum.sum_lanes();
        }
    }
}
