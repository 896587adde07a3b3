//! The covariance of coefficients that solve sum x u = 0, where each row's score u has a variance of
//! its own, as those of counts and classes do.
//!
//! A sandwich holds whatever those variances are, but is too small where a few rows agree by chance.
//! A model of the variances has the opposite fault. So each direction gets the larger of the two.
//! A test of several coefficients allows for the noise of a clustered sandwich, which is left as it is.

use faer::Mat;
use itertools::izip;

use super::dependence::Meat;
use super::sandwich::{Bread, clipped_root, larger};
use super::{Covariance, Dependence};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{Cholesky, invert_upper, upper_times, whitened};

/// Student's t with so many degrees of freedom is the normal distribution to nine digits.
pub const NORMAL_DEGREES: f64 = 1e9;
/// A row's leverage is capped here, since at 1 its correction would divide 0 by 0.
const MOST_LEVERAGE: f64 = 0.75;

/// Each slice has an entry a row, without the row's own weight.
pub struct ScoreEquations<'a> {
    pub problem: &'a Problem,
    pub scores: &'a [f64],
    /// How fast each score falls as the row's linear predictor rises.
    pub curvatures: &'a [f64],
    /// The variance that each score is expected to have.
    pub variances: &'a [f64],
}

impl ScoreEquations<'_> {
    /// `None` where the rows that have any curvature do not determine the coefficients.
    pub fn covariance(&self, dependence: &Dependence) -> Result<Option<Covariance>> {
        self.smoothed_covariance(dependence, None, 0.0)
    }

    /// The same, under a quadratic `penalty`. Its bias is allowed for as a Bayesian
    /// would, at this `dispersion` (Wahba 1983).
    pub fn smoothed_covariance(
        &self,
        dependence: &Dependence,
        penalty: Option<&Mat<f64>>,
        dispersion: f64,
    ) -> Result<Option<Covariance>> {
        let Some(bread) = self.bread(penalty)? else { return Ok(None) };
        let with_bias = |mut meat: Mat<f64>| {
            penalty.iter().for_each(|&penalty| meat += dispersion * penalty);
            meat
        };
        let (problem, count) = (self.problem, self.problem.count);
        let whitening = invert_upper(bread.factor.lower().transpose());
        let mut leverages = problem.design.row_norms_after(whitening.as_ref())?;
        for (leverage, curvature, &own) in izip!(&mut *leverages, self.curvatures, &problem.weights)
        {
            let share = if *curvature > 0.0 {
                *leverage * curvature * problem.say(own) / count
            } else {
                0.0
            };
            *leverage = share.min(1.0);
        }
        let is_clustered = matches!(dependence, Dependence::Clusters(_));
        // Each row's leverage gives way to the variance that the row is lent.
        let (scores, lent) = if is_clustered {
            // A row that the fit passes through shows no variance, and is lent what is expected of it.
            izip!(&mut *leverages, self.variances).for_each(|(own, variance)| *own *= variance);
            (None, weighted(problem, &leverages, &problem.variance_weights()))
        } else {
            // MacKinnon and White's (1985) HC2.
            let corrected =
                |score: f64, leverage: f64| score / (1.0 - leverage.min(MOST_LEVERAGE)).sqrt();
            let scores = problem.by_row(self.scores, &leverages, corrected);
            leverages.fill(0.0);
            (Some(scores), leverages)
        };
        let standardized = || {
            problem.by_row(self.scores, self.variances, |score, variance| {
                if variance > 0.0 { score / variance.sqrt() } else { 0.0 }
            })
        };
        let standardized = matches!(dependence, Dependence::Serial).then(standardized);
        let Meat { matrix, degrees_of_freedom, .. } = dependence.meat(
            problem,
            &bread,
            &standardized.unwrap_or_default(),
            scores.as_deref().unwrap_or(self.scores),
            lent,
        )?;

        let root = if is_clustered {
            clipped_root(whitened(&with_bias(matrix), &whitening))
        } else {
            let mut meats = [matrix, self.expected_meat()?].map(with_bias);
            (problem.context())
                .map_to_end(meats.iter_mut(), |meat| *meat = whitened(meat, &whitening));
            let [observed, expected] = meats;
            larger(observed, expected).and_then(clipped_root)
        };
        Ok(root.map(|root| Covariance {
            root: upper_times(&whitening, &root) / count.sqrt(),
            degrees_of_freedom,
        }))
    }

    /// The covariance by the expected variances alone, less `centring` from their meat.
    pub fn modelled(
        &self,
        centring: Option<Mat<f64>>,
        degrees_of_freedom: f64,
    ) -> Result<Option<Covariance>> {
        let Some(bread) = self.bread(None)? else { return Ok(None) };
        let whitening = invert_upper(bread.factor.lower().transpose());
        let mut meat = self.expected_meat()?;
        centring.iter().for_each(|centring| meat -= centring);
        let root = clipped_root(whitened(&meat, &whitening));
        Ok(root.map(|root| Covariance {
            root: upper_times(&whitening, &root) / self.problem.count.sqrt(),
            degrees_of_freedom,
        }))
    }

    fn expected_meat(&self) -> Result<Mat<f64>> {
        self.problem.design.gram(&weighted(
            self.problem,
            self.variances,
            &self.problem.variance_weights(),
        ))
    }

    fn bread(&self, penalty: Option<&Mat<f64>>) -> Result<Option<Bread>> {
        let curvatures = weighted(self.problem, self.curvatures, &self.problem.weights);
        let mut gram = self.problem.design.gram(&curvatures)?;
        penalty.iter().for_each(|&penalty| gram += penalty);
        let factor = Cholesky::definite(&gram);
        Ok(factor.map(|factor| Bread { curvatures, factor }))
    }
}

fn weighted(problem: &Problem, values: &[f64], weights: &[f64]) -> Buffer<f64> {
    problem.by_row(values, weights, |value, own| if own > 0.0 { value * own } else { 0.0 })
}
