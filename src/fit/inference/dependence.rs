//! The meat of the sandwich, for errors that are independent, clustered or autocorrelated.

use faer::Mat;
use itertools::{Itertools, izip};

use super::clusters::Clusters;
use super::sandwich::Bread;
use super::{Evidence, cluster_degrees};
use crate::error::{Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Level, Levels, Problem, RowsByCode};
use crate::fit::options::{Inference, Options};
use crate::fit::warning::{Concern, Warning};
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::dot;

/// With fewer clusters than this, the errors are themselves too uncertain to go unremarked.
const FEW_CLUSTERS: usize = 20;
/// Nearer to 1, a series cannot be told from a random walk, whose trend has no such error.
const MOST_CORRELATION: f64 = 0.97;

/// How the rows' errors depend on each other.
pub enum Dependence {
    None,
    Clusters(Clusters),
    /// Each row's error depends on the one before, as in a first-order autoregression.
    Serial,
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
            return Clusters::of_ids(cluster, &rows.kept).map(Self::Clusters);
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
    pub fn clusters(&self) -> Option<RowsByCode> {
        let Self::Clusters(clusters) = self else { return None };
        Some(clusters.members())
    }

    /// What the tests of `problem`'s coefficients must allow for.
    pub fn evidence(&self, problem: &Problem) -> Result<Evidence> {
        let (Self::Clusters(clusters), Some(gram)) = (self, &problem.gram) else {
            return Ok(Evidence::default());
        };
        let mut degrees = cluster_degrees::find(problem, gram, clusters)?;
        if let Some(other) = clusters.other_kind() {
            let theirs = cluster_degrees::find(problem, gram, other)?;
            izip!(&mut degrees, theirs)
                .for_each(|(own, theirs)| *own = own.zip(theirs).map(|(a, b)| a.min(b)));
        }
        Ok(Evidence { cluster_degrees: Some(degrees), ..Evidence::default() })
    }

    pub fn warning(&self) -> Option<Warning> {
        let Self::Clusters(Clusters { count: count @ ..FEW_CLUSTERS, .. }) = self else {
            return None;
        };
        Some(Concern::FewClusters.warning(format!(
            "there are only {count} clusters; with fewer than {FEW_CLUSTERS}, intervals may cover less than they claim, and are very wide for a feature that varies mostly in one or two of them"
        )))
    }

    /// The meat, from each row's score and the weighted variance that it is `lent` besides.
    /// Only serial errors need `psi`, the scores on one scale.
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
            level.rows.ones().map(|row| clusters.codes[row]).dedup().unique().count() as f64;
        let effect = level.rows.ones().map(|row| levels.effect(row)).sum::<f64>()
            / level.rows.count_ones(..) as f64;
        between_clusters.max(within * spanned / level.count).sqrt() / (spanned * effect)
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
