//! Rows that fall into clusters of one kind or of two, and the variance of the sum of their scores.

use std::hash::Hash;

use faer::Mat;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::{Itertools, izip};

use super::dependence::Meat;
use super::sandwich::{Bread, larger};
use crate::error::{Error, Reason, Result};
use crate::fit::design::{Problem, RowsByCode, too_wild};
use crate::numeric::Tensor;
use crate::numeric::linear_algebra::{add_scaled, dot, whitened};

/// A cluster's leverage is capped here, since at 1 its correction would divide 0 by 0.
const MOST_LEVERAGE: f64 = 0.75;
/// The clusters are summed in at most so many parts, each of at least so many clusters.
const MOST_PARTS: usize = 8;
const LEAST_PART: usize = 64;

pub struct Clusters {
    /// Each row's cluster.
    pub codes: Vec<u32>,
    rows: RowsByCode,
    pub(super) count: usize,
    /// For two kinds, of which this has the fewer clusters: the other, and their intersections.
    crossing: Option<Box<[Self; 2]>>,
}

impl Clusters {
    /// Each of `codes` is below `bound`.
    pub fn of_codes(codes: Vec<u32>, bound: usize) -> Self {
        let rows = RowsByCode::new(&codes, bound);
        let count = rows.groups().filter(|rows| !rows.is_empty()).count();
        Self { codes, rows, count, crossing: None }
    }

    fn of_keys<K: Hash + Eq>(keys: impl Iterator<Item = Result<K>>) -> Result<Self> {
        let mut known = IndexSet::<K, RandomState>::default();
        let codes = keys.map_ok(|key| known.insert_full(key).0 as u32).try_collect()?;
        Ok(Self::of_codes(codes, known.len()))
    }

    /// From a caller's `ids`, `[n]` or `[n, 2]`, at the `kept` rows.
    pub(super) fn of_ids(ids: &Tensor<'_>, kept: &[usize]) -> Result<Self> {
        let width = ids.len() / ids.shape()[0];
        let of_kind = |kind: usize| {
            let allowed =
                "ids must be whole numbers, sent as int64 if a float cannot tell them apart";
            let id =
                |index| ids.integer(index).ok_or_else(|| ids.refuse("cluster", index, allowed));
            let clusters = Self::of_keys(kept.iter().map(|row| id(row * width + kind)))?;
            let problem = "has one id only; clustered errors need at least two clusters";
            if clusters.count < 2 {
                Err(Error::new(Reason::TooFewRows, "cluster", problem))
            } else {
                Ok(clusters)
            }
        };
        if width == 1 {
            return of_kind(0);
        }
        Self::crossed([of_kind(0)?, of_kind(1)?])
    }

    /// Those of two kinds at once.
    pub fn crossed(mut kinds: [Self; 2]) -> Result<Self> {
        kinds.sort_by_key(|kind| kind.count);
        let [fewer, more] = kinds;
        let both = Self::of_keys(izip!(&fewer.codes, &more.codes).map(Ok))?;
        Ok(Self { crossing: Some([more, both].into()), ..fewer })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The rows of each.
    pub(super) fn members(&self) -> Vec<&[usize]> {
        self.rows.groups().filter(|rows| !rows.is_empty()).collect()
    }

    pub fn other_kind(&self) -> Option<&Self> {
        self.crossing.as_deref().map(|[other, _]| other)
    }

    /// For two kinds it is the sum of theirs less that of their intersections (Cameron, Gelbach and
    /// Miller 2011). That can be too small or even negative, so it is nowhere less than either's own.
    pub(super) fn meat(&self, problem: &Problem, bread: &Bread, scores: &[f64]) -> Result<Meat> {
        let own = self.one_way(problem, bread, scores)?;
        let Some([other, both]) = self.crossing.as_deref() else { return Ok(own) };
        let (other, both) =
            (other.one_way(problem, bread, scores)?, both.one_way(problem, bread, scores)?);
        let (whitening, lower) = (bread.factor.inverse_root(), bread.factor.lower());
        let [first, second, both] =
            [&own, &other, &both].map(|meat| whitened(&meat.matrix, &whitening));
        let sum = &first + &second - both;
        let matrix = larger(sum, first).and_then(|sum| larger(sum, second)).ok_or_else(too_wild)?;
        Ok(Meat { matrix: lower * matrix * lower.transpose(), ..own })
    }

    /// Each cluster's score is what it would be had the fit left the cluster out, as in the
    /// jackknife. The plain score is too small where a few clusters decide a coefficient.
    fn one_way(&self, problem: &Problem, bread: &Bread, scores: &[f64]) -> Result<Meat> {
        let (design, columns, members) =
            (&problem.design, problem.design.columns(), self.members());
        let inverse = bread.factor.inverse();
        let solve = |out: &mut [f64], sums: &[f64]| {
            (0..columns).for_each(|j| out[j] = dot(inverse.col_as_slice(j), sums))
        };
        let size = self.count.div_ceil(MOST_PARTS).max(LEAST_PART).max(columns);
        let _memory = problem.context().claim(self.count.div_ceil(size) * columns * columns)?;
        let parts = problem.context().map(members.chunks(size), |part| {
            let (mut matrix, mut squares) = (Mat::<f64>::zeros(columns, columns), [0.0; 2]);
            let [mut score, mut step, mut absorbed, mut again, mut features] =
                [(); 5].map(|()| vec![0.0; columns]);
            for &rows in part {
                problem.context().proceed()?;
                score.fill(0.0);
                rows.iter().for_each(|&row| {
                    design.add_row(&mut score, problem.weights[row] * scores[row], row)
                });
                // The fit's step for this cluster, and how much of the score that step took away.
                solve(&mut step, &score);
                absorbed.fill(0.0);
                for &row in rows {
                    izip!(&mut features, design.row(row)).for_each(|(out, x)| *out = x);
                    add_scaled(
                        &mut absorbed,
                        bread.curvatures[row] * dot(&features, &step),
                        &features,
                    );
                }
                solve(&mut again, &absorbed);
                let leverage = dot(&absorbed, &again) / dot(&absorbed, &step);
                if leverage > 0.0 {
                    add_scaled(&mut score, (1.0 - leverage.min(MOST_LEVERAGE)).recip(), &absorbed);
                }
                (0..columns).for_each(|j| add_scaled(matrix.col_as_slice_mut(j), score[j], &score));
                squares[0] +=
                    rows.iter().map(|&row| problem.weights[row] * scores[row]).sum::<f64>().powi(2);
                squares[1] += rows.iter().map(|&row| bread.curvatures[row]).sum::<f64>().powi(2);
            }
            Ok((matrix, squares))
        })?;
        let [score_squares, curvature_squares] =
            [0, 1].map(|sum| parts.iter().map(|part| part.1[sum]).sum::<f64>());
        let matrix = parts.into_iter().fold(Mat::zeros(columns, columns), |sum, part| sum + part.0);
        let count = self.count as f64;
        Ok(Meat {
            matrix: matrix * (problem.count * (count - 1.0) / count),
            degrees_of_freedom: problem.residual_degrees().min(count - 1.0),
            between_clusters: score_squares / curvature_squares,
        })
    }
}
