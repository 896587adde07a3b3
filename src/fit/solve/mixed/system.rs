//! Henderson's (1950) equations, for the levels and the dense columns together.
//!
//! A vector of unknowns has the levels first, and then the dense columns.

use faer::{ColRef, Mat};
use itertools::{Itertools, izip};

use super::LevelColumns;
use super::elimination::Elimination;
use crate::error::Result;
use crate::fit::design::{Design, too_wild};
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot};

/// What conjugate gradients may leave of a column's sums. Standard errors rest on these solutions.
pub const EXACT: f64 = 1e-10;
/// The same for a step, which the next step corrects.
const ROUGH: f64 = 1e-4;
/// The fractions of its diagonal by which the dense columns' matrix is raised, in turn, to be definite.
const RAISES: [f64; 3] = [0.0, 1e-12, 1e-8];
/// A sum over rows that is scattered among levels takes about this long.
const NANOSECONDS_A_SUM: f64 = 2.0;

/// The weighted cross products of all the columns.
pub struct CrossProducts {
    /// Z' W Z.
    pub diagonal: Vec<f64>,
    links: Vec<f64>,
    /// Z' W X.
    cross: Mat<f64>,
    /// X' W X.
    pub gram: Mat<f64>,
}

impl CrossProducts {
    pub fn new(columns: &LevelColumns, design: &Design, weights: &[f64]) -> Result<Self> {
        let (diagonal, links) = (
            columns.sums(weights, |value, weight| weight * value * value),
            columns.link_sums(weights),
        );
        Ok(Self {
            diagonal,
            links,
            cross: columns.cross(design, weights)?,
            gram: design.gram(weights)?,
        })
    }

    /// About how long they take, with their factorisation.
    pub fn nanoseconds(columns: &LevelColumns, design: &Design) -> f64 {
        let (rows, width) = (design.rows() as f64, design.columns() as f64);
        let scattered = rows * (width + 2.0) * columns.terms.len() as f64
            + (width + 2.0) * columns.later.len() as f64;
        let factoring = if columns.is_direct { columns.factoring_work() } else { 20.0 * scattered };
        NANOSECONDS_A_SUM * (scattered + factoring)
            + 0.1 * width * width * (rows + columns.count() as f64 + width)
    }

    /// The levels' own equations under their `penalties`, and each dense column's regression on the levels.
    pub fn level_means(
        &self,
        columns: &LevelColumns,
        penalties: &[f64],
    ) -> Result<(Elimination, Mat<f64>)> {
        let diagonal =
            izip!(&self.diagonal, penalties).map(|(sum, penalty)| sum + penalty).collect_vec();
        let levels = Elimination::new(columns, &diagonal, self.links.clone())?;
        let mut means = self.cross.clone();
        columns.context.map(
            means.col_iter_mut().filter(|_| columns.count() > 0),
            |mut column| {
                let solved =
                    levels.solve(columns, column.as_ref().iter().copied().collect(), EXACT)?;
                column.copy_from(ColRef::from_slice(&solved));
                Ok(())
            },
        )?;
        Ok((levels, means))
    }
}

/// The factored equations.
pub struct MixedSystem {
    pub levels: Elimination,
    /// Each dense column's penalised regression on the levels.
    pub means: Mat<f64>,
    /// The dense columns' matrix, once the levels are eliminated.
    pub reduced: Mat<f64>,
    pub factor: Cholesky,
}

impl MixedSystem {
    /// `penalties` has a ridge for each unknown.
    pub fn new(
        columns: &LevelColumns,
        products: &CrossProducts,
        penalties: &[f64],
    ) -> Result<Self> {
        let (of_levels, of_dense) = penalties.split_at(columns.count());
        let (levels, means) = products.level_means(columns, of_levels)?;
        let mut reduced = &products.gram - products.cross.transpose() * &means;
        for (j, penalty) in of_dense.iter().enumerate() {
            reduced[(j, j)] += penalty;
            (0..j).for_each(|i| reduced[(i, j)] = reduced[(j, i)]);
        }
        // Where the levels leave the columns nothing but rounding, the matrix may not be definite.
        let raised = |fraction: f64| {
            Mat::from_fn(of_dense.len(), of_dense.len(), |i, j| {
                reduced[(i, j)] + if i == j { fraction * products.gram[(j, j)] } else { 0.0 }
            })
        };
        let factor = RAISES.into_iter().find_map(|fraction| Cholesky::damped(raised(fraction)));
        Ok(Self {
            levels,
            means,
            factor: factor.filter(|_| reduced.is_all_finite()).ok_or_else(too_wild)?,
            reduced,
        })
    }

    /// The right side of the dense columns' equations, once the levels are eliminated from `sums`.
    pub fn reduce(&self, sums: &[f64]) -> Vec<f64> {
        let (of_levels, of_dense) = sums.split_at(self.means.nrows());
        of_dense
            .iter()
            .enumerate()
            .map(|(j, sum)| sum - dot(self.means.col_as_slice(j), of_levels))
            .collect()
    }

    /// All the unknowns, from the solution for the `levels` alone and that for the `dense` columns.
    pub fn complete(&self, mut levels: Vec<f64>, dense: Vec<f64>) -> Vec<f64> {
        dense
            .iter()
            .enumerate()
            .for_each(|(j, own)| add_scaled(&mut levels, -own, self.means.col_as_slice(j)));
        levels.extend(dense);
        levels
    }

    /// The solution for the levels alone, of the start of `sums`.
    pub fn solve_levels(&self, columns: &LevelColumns, sums: &[f64]) -> Result<Vec<f64>> {
        self.levels.solve(columns, sums[..columns.count()].to_vec(), ROUGH)
    }

    pub fn solve(&self, columns: &LevelColumns, sums: &[f64]) -> Result<Vec<f64>> {
        Ok(self.complete(self.solve_levels(columns, sums)?, self.factor.solve(self.reduce(sums))))
    }
}
