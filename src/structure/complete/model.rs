//! A finished fit, and its form in the caller's units.

use itertools::{Itertools, izip};

use super::cells::{Cells, KnownCell};
use super::factors::Factors;
use super::scaling::Scaling;
use super::solver::CompletionObjective;
use crate::fit::Norm;
use crate::fit::robust::mad;
use crate::numeric::linear_algebra::dot;

/// A cell is its column's level, plus its column's unit times the `factors`' value there.
pub struct Factorization {
    pub scaling: Scaling,
    pub factors: Factors,
    pub objective: CompletionObjective,
}

impl Factorization {
    pub fn predict(&self, place: [u32; 2]) -> f64 {
        self.scaling.restore(place[1], self.factors.at(place))
    }

    /// The places of the scaled `cells` that lie beyond so many scales. Values were rounded to `step`.
    pub fn outliers(&self, cells: &[KnownCell], threshold: f64, step: f64) -> Vec<usize> {
        let mut deltas = vec![self.objective.delta; self.factors.sides[1]];
        if self.scaling.is_by_column() {
            // The others may explain one column far less well than the usual one, or it may be coarser.
            let Cells([_, columns]) = Cells::new(self.factors.sides, cells.iter());
            for (column, delta) in izip!(0.., &mut deltas) {
                let (rows, values) = columns.of(column as usize);
                let residuals =
                    izip!(rows, values).map(|(&row, value)| value - self.factors.at([row, column]));
                let rounding = step / self.scaling.unit(column) / 2.0;
                *delta = delta.max(Norm::HUBER_DELTA * mad(residuals)).max(rounding);
            }
        }
        let reach =
            |cell: &KnownCell| threshold * deltas[cell.place[1] as usize] / Norm::HUBER_DELTA;
        cells.iter().positions(|cell| self.factors.residual(cell).abs() > reach(cell)).collect()
    }

    /// The offset, and the row-major left and right factors, of the same matrix in the caller's units.
    ///
    /// The terms are not made orthogonal, which would lose a small column in the rounding of a large one.
    pub fn expand(&self) -> (f64, [Vec<f64>; 2]) {
        let (Self { scaling, factors, .. }, [rows, columns]) = (self, self.factors.sides);
        let by_column = |entry: &dyn Fn(u32) -> f64| (0..columns as u32).map(entry).collect_vec();
        let column_effect = |column: u32| factors.effect(1, column as usize);
        let unit = scaling.unit_of_settings();
        let mut terms = Vec::new();
        for (component, root) in factors.roots().into_iter().enumerate() {
            let [left, right] = [0, 1].map(|axis| {
                let entries = factors.vectors[axis][component..].iter().step_by(factors.rank());
                entries.map(|entry| entry * root * unit.sqrt()).collect_vec()
            });
            let right = by_column(&|column| right[column as usize] * (scaling.unit(column) / unit));
            terms.push([left, right]);
        }
        if !factors.effects[0].is_empty() {
            terms.push([factors.effects[0].clone(), by_column(&|column| scaling.unit(column))]);
        }
        // By column the offset is 0, or a column of small values would be the difference of two large ones.
        let offset = if scaling.is_by_column() { 0.0 } else { scaling.restore(0, factors.offset) };
        if scaling.is_by_column() {
            let level = |column| scaling.restore(column, factors.offset + column_effect(column));
            terms.push([vec![1.0; rows], by_column(&level)]);
        } else if !factors.effects[1].is_empty() {
            terms.push([vec![1.0; rows], by_column(&|column| unit * column_effect(column))]);
        }
        if terms.len() > factors.rank() {
            let size =
                |term: &[Vec<f64>; 2]| term.iter().map(|side| dot(side, side).sqrt()).product();
            terms.sort_by(|a, b| f64::total_cmp(&size(b), &size(a)));
        }
        let side = |axis: usize| {
            let mut entries = Vec::with_capacity(factors.sides[axis] * terms.len());
            for line in 0..factors.sides[axis] {
                entries.extend(terms.iter().map(|term| term[axis][line]));
            }
            entries
        };
        (offset, [side(0), side(1)])
    }
}
