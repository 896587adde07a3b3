//! The meat of the sandwich, for errors that are independent, clustered or autocorrelated.

use faer::{ColRef, Mat};
use itertools::{Itertools, izip};

use super::sandwich::Bread;
use super::{Evidence, cluster_degrees};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Level, Levels, Problem};
use crate::fit::options::{Inference, Options};
use crate::fit::warning::{Concern, Warning};
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// With fewer clusters than this, the errors are themselves too uncertain to go unremarked.
const FEW_CLUSTERS: usize = 20;
/// A cluster's leverage is capped here, since at 1 its correction would divide 0 by 0.
const MOST_LEVERAGE: f64 = 0.75;
/// Nearer to 1, a series cannot be told from a random walk, whose trend has no such error.
const MOST_CORRELATION: f64 = 0.97;

/// How the rows' errors depend on each other.
pub enum Dependence {
    None,
    Clusters(Clusters),
    /// Each row's error depends on the one before, as in a first-order autoregression.
    Serial,
}

pub struct Clusters {
    /// Each row's id.
    ids: Vec<i64>,
    /// The rows, in order of id.
    order: Vec<usize>,
    count: usize,
}

/// What the rows' scores add up to.
pub struct Meat {
    /// The covariance of their sum, over n.
    pub matrix: Mat<f64>,
    pub degrees_of_freedom: f64,
    /// The variance of a cluster's mean error, in squared scales; 0 without clusters.
    pub between_clusters: f64,
}

impl Dependence {
    /// Refuses two kinds of dependence at once.
    pub fn check(data: &Data<'_>, options: &Options) -> Result<()> {
        refuse_if(
            data.per_row.cluster.is_some() && options.inference != Inference::Default,
            "cluster",
            "is set together with inference; give one or the other",
        )
    }

    pub fn new(rows: &Rows<'_>, options: &Options) -> Result<Self> {
        if let Some(cluster) = &rows.data.per_row.cluster {
            let allowed =
                "ids must be whole numbers, sent as int64 if a float cannot tell them apart";
            let ids: Vec<i64> = (rows.kept.iter())
                .map(|&row| {
                    cluster.integer(row).ok_or_else(|| cluster.refuse("cluster", row, allowed))
                })
                .try_collect()?;
            let order = (0..ids.len()).sorted_by_key(|&row| ids[row]).collect_vec();
            let count = order.iter().map(|&row| ids[row]).dedup().count();
            if count < 2 {
                let problem = "has one id only; clustered errors need at least two clusters";
                return Err(Error::new(Reason::TooFewRows, "cluster", problem));
            }
            return Ok(Self::Clusters(Clusters { ids, order, count }));
        }
        if options.inference != Inference::Autocorrelated {
            return Ok(Self::None);
        }
        if let Some(weight) = &rows.data.per_row.weight
            && let Some(&row) = rows.kept.iter().find(|&&row| weight.get(row) != 1.0)
        {
            let allowed = "a row of a time series occurs once or not at all. For unequal variances, use precision";
            return Err(weight.refuse("weight", row, allowed));
        }
        Ok(Self::Serial)
    }

    /// The rows of each cluster, if there are clusters.
    pub fn clusters(&self) -> Option<Vec<&[usize]>> {
        let Self::Clusters(clusters) = self else { return None };
        Some(clusters.members().collect())
    }

    /// What the tests of `problem`'s coefficients must allow for.
    pub fn evidence(&self, problem: &Problem) -> Result<Evidence> {
        let (Self::Clusters(clusters), Some(gram)) = (self, &problem.gram) else {
            return Ok(Evidence::default());
        };
        let degrees = cluster_degrees::find(problem, gram, &clusters.members().collect_vec())?;
        Ok(Evidence { cluster_degrees: Some(degrees), ..Evidence::default() })
    }

    pub fn warning(&self) -> Option<Warning> {
        let Self::Clusters(Clusters { count: count @ ..FEW_CLUSTERS, .. }) = self else {
            return None;
        };
        Some(Concern::FewClusters.warning(format!(
            "there are only {count} clusters; with fewer than {FEW_CLUSTERS}, intervals may cover less than they claim"
        )))
    }

    /// The meat, from each row's score and the weighted variance that it is `lent` besides.
    pub(super) fn meat(
        &self,
        problem: &Problem,
        bread: &Bread,
        psi: &[f64],
        scores: &[f64],
        mut lent: Buffer<f64>,
    ) -> Result<Meat> {
        let mut meat = match self {
            Self::None => {
                let shares = problem.variance_weights();
                izip!(&mut *lent, scores, &*shares)
                    .for_each(|(variance, score, own)| *variance += own * score * score);
                let columns = problem.design.columns();
                Meat {
                    matrix: Mat::zeros(columns, columns),
                    degrees_of_freedom: problem.effective_degrees(),
                    between_clusters: 0.0,
                }
            }
            Self::Clusters(clusters) => clusters.meat(problem, bread, scores)?,
            Self::Serial => serial_meat(problem, psi, scores)?,
        };
        meat.matrix += problem.design.gram(&lent)?;
        Ok(meat)
    }

    /// The standard deviation, in scales, that a level within g clusters is lent: 1/g of that of a
    /// cluster's mean. The fit passes through a lone cluster's mean, which then shows none of it.
    pub(super) fn level_deviation(
        &self,
        levels: &Levels,
        level: &Level,
        between_clusters: f64,
        within: f64,
    ) -> f64 {
        let Self::Clusters(clusters) = self else { return 0.0 };
        let spanned =
            level.rows.ones().map(|row| clusters.ids[row]).dedup().unique().count() as f64;
        let effect = level.rows.ones().map(|row| levels.effect(row)).sum::<f64>()
            / level.rows.count_ones(..) as f64;
        between_clusters.max(within * spanned / level.count).sqrt() / (spanned * effect)
    }
}

impl Clusters {
    /// The rows of each.
    fn members(&self) -> impl Iterator<Item = &[usize]> {
        self.order.chunk_by(|&a, &b| self.ids[a] == self.ids[b])
    }

    /// Each cluster's score is what it would be had the fit left the cluster out, as in the
    /// jackknife. The plain score is too small where a few clusters decide a coefficient.
    fn meat(&self, problem: &Problem, bread: &Bread, scores: &[f64]) -> Result<Meat> {
        let (design, columns) = (&problem.design, problem.design.columns());
        let mut matrix = Mat::zeros(columns, columns);
        let (mut score_squares, mut curvature_squares) = (0.0, 0.0);
        let mut features = Vec::with_capacity(columns);
        for members in self.members() {
            problem.context().proceed()?;
            let mut sum_over_rows = |factor: &dyn Fn(usize, &[f64]) -> f64| {
                let mut sum = vec![0.0; columns];
                for &row in members {
                    features.splice(.., design.row(row));
                    add_scaled(&mut sum, factor(row, &features), &features);
                }
                sum
            };
            let mut score = sum_over_rows(&|row, _| problem.weights[row] * scores[row]);
            // The fit's step for this cluster, and how much of the score that step took away.
            let step = bread.factor.solve(score.clone());
            let absorbed = sum_over_rows(&|row, x| bread.curvatures[row] * dot(x, &step));
            let leverage =
                dot(&absorbed, &bread.factor.solve(absorbed.clone())) / dot(&absorbed, &step);
            if leverage > 0.0 {
                add_scaled(&mut score, (1.0 - leverage.min(MOST_LEVERAGE)).recip(), &absorbed);
            }
            let score = ColRef::from_slice(&score);
            matrix += score * score.transpose();
            let total =
                |by_row: &dyn Fn(usize) -> f64| members.iter().map(|&row| by_row(row)).sum::<f64>();
            score_squares += total(&|row| problem.weights[row] * scores[row]).powi(2);
            curvature_squares += total(&|row| bread.curvatures[row]).powi(2);
        }
        let count = self.count as f64;
        Ok(Meat {
            matrix: matrix * (problem.count * (count - 1.0) / count),
            degrees_of_freedom: problem.residual_degrees().min(count - 1.0),
            between_clusters: score_squares / curvature_squares,
        })
    }
}

/// Writes the sum of the scores as one of their innovations, which are independent. Each innovation
/// then acts through the discounted sum of the rows from its own onwards.
fn serial_meat(problem: &Problem, psi: &[f64], scores: &[f64]) -> Result<Meat> {
    let (design, count) = (&problem.design, problem.count);
    let (rows, columns) = (design.rows(), design.columns());
    let observed = dot(&psi[1..rows], psi) / dot(&psi[..rows], psi).max(f64::MIN_POSITIVE);
    // Residuals are less correlated than errors, by about (p + 3 rho) / n.
    let rho = (observed + (columns as f64 + 3.0 * observed) / count).clamp(0.0, MOST_CORRELATION);
    let mut innovations = vec![0.0; design.padded_rows()];
    for (row, square) in innovations[..rows].iter_mut().enumerate() {
        let before = row.checked_sub(1).map_or(0.0, |before| scores[before]);
        *square = (scores[row] - rho * before).powi(2) / count;
    }
    Ok(Meat {
        matrix: design.discounted_gram(rho, &innovations)?,
        degrees_of_freedom: (problem.residual_degrees() * (1.0 - rho) / (3.0 * (1.0 + rho)))
            .max(1.0),
        between_clusters: 0.0,
    })
}
