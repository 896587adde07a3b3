//! Where a summary's intervals and tests are not Wald's for independent rows.

use itertools::{Itertools, izip};

use super::{Coefficient, TermTest};
use crate::error::{excerpt, listed};
use crate::fit::data::{Data, Layout};
use crate::fit::warning::{Concern, Warning};
use crate::numeric::distributions::{t_quantile, wald_tail};

/// Its lists are in the order of the standard errors, or of the tests.
#[derive(Default)]
pub struct Evidence {
    /// With clusters, each coefficient's own degrees of freedom. One that rests on a lone cluster has none.
    pub cluster_degrees: Option<Vec<Option<f64>>>,
    /// With random terms, each coefficient's own degrees of freedom, by Satterthwaite's method.
    pub mixed_degrees: Vec<f64>,
    pub ranks: Option<RankScores>,
    /// The statistics of a second test of some terms. The more cautious of the two stands.
    pub second_tests: Vec<Option<f64>>,
    /// Those of the smooth curves, which follow the others.
    pub curve_tests: Vec<TermTest>,
}

/// Tests by the signs of residuals. Each statistic is on the scale of Wald's.
pub struct RankScores {
    /// Each coefficient's statistic, and its interval unless that has no end.
    pub coefficients: Vec<(f64, Option<[f64; 2]>)>,
    pub terms: Vec<Option<f64>>,
}

impl Evidence {
    /// The degrees of freedom of the coefficient at `place`, in a model that has at `most` so many.
    pub fn degrees(&self, place: usize, most: f64) -> Option<f64> {
        let own = self.mixed_degrees.get(place).copied().unwrap_or(most);
        self.cluster_degrees.as_ref().map_or(Some(own), |all| Some(all[place]?.min(most)))
    }

    /// Rewrites Wald's `lines`, whose intervals have the coverage `level` at the `most` degrees of freedom.
    pub fn revise_lines(&self, lines: &mut [Coefficient], level: f64, most: f64) {
        for (place, line) in lines.iter_mut().enumerate() {
            let Some((degrees, error)) = self.degrees(place, most).zip(line.standard_error) else {
                (line.standard_error, line.interval, line.p_value) = (None, None, None);
                continue;
            };
            if let Some(ranks) = &self.ranks {
                let (statistic, interval) = ranks.coefficients[place];
                (line.interval, line.p_value) =
                    (interval, Some(wald_tail(statistic, 1.0, degrees)));
            } else if degrees != most {
                line.judge(error, t_quantile(level, degrees), degrees);
            }
        }
    }

    /// Rewrites Wald's `tests` of the terms of `layout`.
    pub fn revise_tests(
        &self,
        tests: &mut [TermTest],
        layout: &Layout,
        has_intercept: bool,
        most: f64,
    ) {
        for (place, (test, block)) in izip!(tests, layout.tested_blocks()).enumerate() {
            let own = block
                .columns
                .clone()
                .map(|column| self.degrees(column + usize::from(has_intercept), most));
            let degrees = match self.mixed_degrees.is_empty() {
                true => own.sum::<Option<f64>>().map(|sum| sum.min(most)),
                false => own.flatten().reduce(f64::min),
            };
            let count = block.columns.len() as f64;
            let statistic = self.ranks.as_ref().map_or(test.statistic, |ranks| ranks.terms[place]);
            let second = self.second_tests.get(place).copied().flatten();
            let statistic = statistic.map(|first| second.map_or(first, |own| own.min(first)));
            test.statistic = statistic.filter(|_| degrees.is_some());
            test.p_value = statistic.zip(degrees).and_then(|(statistic, degrees)| {
                // A covariance from few clusters is noisy, and makes the statistic Hotelling's T².
                let left =
                    if self.cluster_degrees.is_some() { degrees - count + 1.0 } else { degrees };
                (left >= degrees.min(1.0))
                    .then(|| wald_tail(statistic * left / degrees, count, left))
            });
        }
    }

    /// Why some coefficients have no interval and no p-value, if that is so. A curve has its own `names`.
    pub fn warning(
        &self,
        data: &Data<'_>,
        has_intercept: bool,
        names: Option<&[String]>,
    ) -> Option<Warning> {
        let name = |place: usize| match (names, place.checked_sub(has_intercept.into())) {
            (Some(names), _) => excerpt(&names[place]),
            (None, Some(feature)) => data.feature_name(feature),
            (None, None) => "the intercept".to_owned(),
        };
        let lone = self.cluster_degrees.iter().flatten().positions(Option::is_none).collect_vec();
        (!lone.is_empty()).then(|| {
            Concern::LoneCluster.warning(format!(
                "there is no interval or p-value for {}, as each could not be estimated without some one cluster. Its effect cannot be told from that cluster's own noise, and its entry of standard_errors is only a guess. Testing it takes several clusters on each side of the comparison",
                listed(lone.into_iter().map(name))
            ))
        })
    }
}
