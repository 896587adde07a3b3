//! The rows as the lanes read them: one number at a time, for all lanes at once.

use itertools::izip;

use super::super::ordered_rows::OrderedRows;
use super::Start;
use crate::fit::design::Problem;

/// Sums are taken this many at a time, which fills the registers of AVX2.
pub const TILE: usize = 3;

/// Every vector with an entry for each row is in the table's own order.
pub struct LaneTable<'a> {
    pub rows: &'a OrderedRows,
    pub columns: usize,
    pub target: &'a [f64],
    pub weights: &'a [f64],
    /// For each tile of columns, each row's entries.
    pub features: Vec<[f64; TILE]>,
    /// The same for the products of two columns, in the order of a row-major lower triangle.
    pub products: Vec<[f64; TILE]>,
    /// The mean of chi that defines the scale.
    pub mean: f64,
    /// The rounding of a residual. No scale is taken to be less.
    pub least_scale: f64,
    /// Each column's largest magnitude.
    sizes: Vec<f64>,
}

impl<'a> LaneTable<'a> {
    pub fn new(problem: &'a Problem, rows: &'a OrderedRows) -> Self {
        let (count, columns) = (problem.design.rows(), problem.design.columns());
        let mut features = vec![[0.0; TILE]; count * columns.div_ceil(TILE)];
        let mut products = vec![[0.0; TILE]; count * triangle(columns).div_ceil(TILE)];
        let mut sizes = vec![0.0_f64; columns];
        for row in 0..count {
            let entries = rows.features(row);
            for (i, &x) in entries.iter().enumerate() {
                features[i / TILE * count + row][i % TILE] = x;
                sizes[i] = sizes[i].max(x.abs());
                for (place, other) in (triangle(i)..).zip(&entries[..=i]) {
                    products[place / TILE * count + row][place % TILE] = x * other;
                }
            }
        }
        Self {
            rows,
            columns,
            target: &problem.target[..count],
            weights: &problem.weights[..count],
            features,
            products,
            mean: problem.s_mean(),
            least_scale: problem.noise(&[]).total,
            sizes,
        }
    }

    /// A bound on how far any row's residual differs between two starts.
    pub fn distance(&self, one: &Start, other: &Start) -> f64 {
        izip!(&self.sizes, &one.coefficients, &other.coefficients)
            .map(|(size, one, other)| size * (one - other).abs())
            .sum()
    }
}

/// How many entries the first `rows` of a lower triangle have.
#[inline(always)]
pub const fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}
