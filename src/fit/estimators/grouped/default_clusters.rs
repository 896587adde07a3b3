//! The factors whose levels stand in for clusters, where a caller has named none.

use itertools::{Itertools, izip};

use super::covariance::weighted;
use super::{GroupedProblem, ScoreTerms};
use crate::error::Result;
use crate::fit::data::{GroupColumn, Rows};
use crate::fit::inference::{Clusters, Dependence};
use crate::fit::solve::mixed::LevelTerm;

/// A factor needs so many levels to stand in for a caller's clusters.
const LEAST_CLUSTERS: usize = 8;
/// A second one joins the first if it gives some coefficient a variance that is larger by so many of
/// its own standard errors.
const CLEARLY_LARGER: f64 = 3.0;

impl GroupedProblem {
    /// The levels of the first absorbed factor as clusters, with their name. A unit's rows are seldom
    /// independent even once its mean is gone (Bertrand, Duflo and Mullainathan 2004). Another factor
    /// joins it if the rows clearly depend on each other within that one too.
    pub(super) fn own_clusters(
        &self,
        rows: &Rows<'_>,
        terms: &ScoreTerms,
    ) -> Result<(Dependence, Option<String>)> {
        let (problem, columns) = (&self.problem, &self.fit.columns);
        let mut chosen = self.large_factors(rows);
        if chosen.len() > 1 {
            let sums = columns.cross(&problem.design, &weighted(problem, &terms.scores))?;
            let moves = sums * self.fit.last_round()?.system.factor.inverse();
            let variances = |term: &LevelTerm| {
                (0..self.free.len())
                    .map(|column| moves.col(column).get(term.places.clone()).squared_norm_l2())
                    .collect_vec()
            };
            let first = variances(chosen[0].1);
            let gains = chosen.split_off(1).into_iter().map(|other| {
                let most = izip!(variances(other.1), &first)
                    .map(|(own, first)| own / first)
                    .fold(0.0, f64::max);
                (
                    most / (1.0 + CLEARLY_LARGER * (2.0 / other.2.min(chosen[0].2) as f64).sqrt()),
                    other,
                )
            });
            let second = gains.filter(|(gain, _)| *gain > 1.0).max_by(|a, b| a.0.total_cmp(&b.0));
            chosen.extend(second.map(|(_, other)| other));
        }
        let names = chosen.iter().map(|(group, ..)| group.grouping.factor_names()).join(" and ");
        let mut kinds = chosen
            .iter()
            .map(|(_, term, _)| Clusters::of_codes(term.codes.clone(), term.places.len()));
        let clusters = match (kinds.next(), kinds.next()) {
            (None, _) => return Ok((Dependence::None, None)),
            (Some(only), None) => only,
            (Some(first), Some(second)) => Clusters::crossed([first, second])?,
        };
        Ok((Dependence::Clusters(clusters), Some(names)))
    }

    /// The groups that have enough levels to be clusters, each with its term and the levels that have rows.
    pub(super) fn large_factors<'a>(
        &'a self,
        rows: &Rows<'a>,
    ) -> Vec<(&'a GroupColumn, &'a LevelTerm, usize)> {
        let count = |term: &LevelTerm| {
            term.sums(&self.problem.weights, |_, weight| weight)
                .iter()
                .filter(|&&share| share > 0.0)
                .count()
        };
        let all = izip!(&rows.layout.groups, &self.fit.columns.terms)
            .map(|(group, term)| (group, term, count(term)));
        all.filter(|&(.., count)| count >= LEAST_CLUSTERS).collect()
    }
}
