//! Planes through random rows, a lane each.

use rand::rngs::Xoshiro256PlusPlus;

use super::MOST_COLUMNS;
use super::table::{LaneTable, triangle};
use crate::numeric::{Mask, Real, WIDEST};

/// A row whose own part is less than this fraction of its square is determined by the earlier ones.
const DEPENDENT: f64 = 1e-11;
/// Each lane draws up to this many rows a coefficient. Then all share one sweep over the table.
const DRAWS_A_COLUMN: usize = 3;

/// Each lane passes over the rows that its earlier ones determine, as
/// [`plane_through`](crate::fit::robust::plane_through) does.
pub struct RandomPlanes<R> {
    /// The lower triangle of the projection onto the directions that no row has fixed yet.
    free: Vec<R>,
    /// A row's features, and last its target.
    row: Vec<R>,
    direction: Vec<R>,
    drawn: [[f64; WIDEST]; MOST_COLUMNS + 1],
}

impl<R: Real<Scalar = f64>> RandomPlanes<R> {
    #[inline(always)]
    pub fn new(zero: R, columns: usize) -> Self {
        Self {
            free: vec![zero; triangle(columns)],
            row: vec![zero; columns + 1],
            direction: vec![zero; columns],
            drawn: [[0.0; WIDEST]; MOST_COLUMNS + 1],
        }
    }

    #[inline(always)]
    pub fn draw(
        &mut self,
        table: &LaneTable<'_>,
        rng: &mut Xoshiro256PlusPlus,
        coefficients: &mut [R],
    ) {
        let (columns, zero) = (table.columns, coefficients[0].splat(0.0));
        coefficients.fill(zero);
        self.free.fill(zero);
        for column in 0..columns {
            self.free[triangle(column) + column] = zero.splat(1.0);
        }
        let mut rank = zero;
        for _ in 0..DRAWS_A_COLUMN * columns {
            for lane in 0..R::LANES {
                let row = table.rows.draw(rng);
                for (drawn, &x) in self.drawn.iter_mut().zip(table.rows.features(row)) {
                    drawn[lane] = x;
                }
                self.drawn[columns][lane] = table.target[row];
            }
            for (entry, drawn) in self.row.iter_mut().zip(&self.drawn) {
                *entry = R::load(zero.simd(), drawn);
            }
            rank = rank + self.pass_through_row(coefficients);
            if !rank.lt(columns as f64).any() {
                return;
            }
        }
        for row in table.rows.sweep(rng) {
            for (entry, &x) in self.row.iter_mut().zip(table.rows.features(row)) {
                *entry = zero.splat(x);
            }
            self.row[columns] = zero.splat(table.target[row]);
            rank = rank + self.pass_through_row(coefficients);
            if !rank.lt(columns as f64).any() {
                return;
            }
        }
    }

    /// Moves the planes onto `self.row`. Gives 1 in the lanes that were free to go, and 0 in the rest.
    #[inline(always)]
    fn pass_through_row(&mut self, coefficients: &mut [R]) -> R {
        let Self { free, row, direction, .. } = self;
        let (columns, zero) = (direction.len(), row[0].splat(0.0));
        let (mut own, mut square, mut gap) = (zero, zero, row[columns]);
        for i in 0..columns {
            let mut sum = zero;
            for j in 0..columns {
                sum = free[triangle(i.max(j)) + i.min(j)].mul_add(row[j], sum);
            }
            direction[i] = sum;
            own = sum.mul_add(row[i], own);
            square = row[i].mul_add(row[i], square);
            gap = gap - coefficients[i] * row[i];
        }
        let is_new = own.gt(square * DEPENDENT);
        let inverse = R::select(is_new, own.recip(), 0.0);
        for i in 0..columns {
            let scaled = direction[i] * inverse;
            coefficients[i] = scaled.mul_add(gap, coefficients[i]);
            for j in 0..=i {
                free[triangle(i) + j] = free[triangle(i) + j] - scaled * direction[j];
            }
        }
        R::select(is_new, 1.0, 0.0)
    }
}
