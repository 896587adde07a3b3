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
use crate::numeric::linear_algebra::{add_scaled, dot, outer_square, whitened};

/// A cluster's leverage is capped here, since at 1 its correction would divide 0 by 0.
const MOST_LEVERAGE: f64 = 0.75;
/// The clusters are summed in parts that hold about so many numbers, which stay in the cache. A part
/// has at least as many clusters as there are columns, so that its square is not the larger.
const PART_NUMBERS: usize = 1 << 15;
/// So many parts are worked on at once.
const PARTS_AT_ONCE: usize = 8;

pub struct Clusters {
    /// Each row's cluster.
    pub codes: Vec<u32>,
    /// Each code is below it.
    bound: usize,
    pub(super) count: usize,
    /// For two kinds, of which this has the fewer clusters: the other, and their intersections.
    crossing: Option<Box<[Self; 2]>>,
}

impl Clusters {
    /// Each of `codes` is below `bound`.
    pub fn of_codes(codes: Vec<u32>, bound: usize) -> Self {
        let mut is_used = vec![false; bound];
        codes.iter().for_each(|&code| is_used[code as usize] = true);
        Self {
            codes,
            bound,
            count: is_used.into_iter().filter(|&used| used).count(),
            crossing: None,
        }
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

    /// The rows of each.
    pub(super) fn members(&self) -> RowsByCode {
        RowsByCode::new(&self.codes, self.bound)
    }

    /// For each cluster, the sum of its rows' `values`.
    pub(super) fn sums(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.bound];
        izip!(&self.codes, values).for_each(|(&code, value)| sums[code as usize] += value);
        sums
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
        let (design, context, columns) =
            (&problem.design, problem.context(), problem.design.columns());
        let (inverse, size) = (
            bread.factor.inverse(),
            (PART_NUMBERS / columns).max(columns).min(self.bound).next_power_of_two(),
        );
        let part_of = self.codes.iter().map(|code| code >> size.ilog2()).collect_vec();
        let parts = RowsByCode::new(&part_of, self.bound.div_ceil(size));
        let _memory = context
            .claim(self.bound.div_ceil(size).min(PARTS_AT_ONCE) * size * (5 * columns + 2))?;
        let sum_part = |rows: &[usize]| {
            let cluster = |row: usize| self.codes[row] as usize & (size - 1);
            let (mut sums, mut totals) = (Mat::<f64>::zeros(columns, size), vec![[0.0; 2]; size]);
            for &row in rows {
                let (score, totals) =
                    (problem.weights[row] * scores[row], &mut totals[cluster(row)]);
                design.add_row(sums.col_as_slice_mut(cluster(row)), score, row);
                *totals = [totals[0] + score, totals[1] + bread.curvatures[row]];
            }
            // The fit's step for each cluster, and how much of the score that step took away.
            let (steps, mut absorbed) = (&inverse * &sums, Mat::<f64>::zeros(columns, size));
            for &row in rows {
                let moved: f64 = izip!(design.row(row), steps.col_as_slice(cluster(row)))
                    .map(|(x, step)| x * step)
                    .sum();
                design.add_row(
                    absorbed.col_as_slice_mut(cluster(row)),
                    bread.curvatures[row] * moved,
                    row,
                );
            }
            let again = &inverse * &absorbed;
            for cluster in 0..size {
                let own = absorbed.col_as_slice(cluster);
                let leverage =
                    dot(own, again.col_as_slice(cluster)) / dot(own, steps.col_as_slice(cluster));
                if leverage > 0.0 {
                    add_scaled(
                        sums.col_as_slice_mut(cluster),
                        (1.0 - leverage.min(MOST_LEVERAGE)).recip(),
                        own,
                    );
                }
            }
            Ok((
                outer_square(sums.as_ref()),
                [0, 1].map(|sum| totals.iter().map(|own| own[sum].powi(2)).sum::<f64>()),
            ))
        };
        let (mut matrix, mut score_squares, mut curvature_squares) =
            (Mat::zeros(columns, columns), 0.0, 0.0);
        for some in &parts.groups().chunks(PARTS_AT_ONCE) {
            for (part, [of_scores, of_curvatures]) in context.map(some.collect_vec(), sum_part)? {
                matrix += part;
                (score_squares, curvature_squares) =
                    (score_squares + of_scores, curvature_squares + of_curvatures);
            }
        }
        let count = self.count as f64;
        Ok(Meat {
            matrix: matrix * (problem.count * (count - 1.0) / count),
            degrees_of_freedom: problem.residual_degrees().min(count - 1.0),
            between_clusters: score_squares / curvature_squares,
        })
    }
}
