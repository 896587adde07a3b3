//! The covariance of coefficients that solve sum x u = 0, where each row's score u has a variance of
//! its own, as those of counts and classes do.
//!
//! A sandwich holds whatever those variances are, but is too small where a few rows agree by chance.
//! A model of the variances has the opposite fault. So each direction gets the larger of the two.

use faer::Mat;
use itertools::izip;

use super::dependence::Meat;
use super::sandwich::{Bread, clipped_root};
use super::{Covariance, Dependence};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{Cholesky, invert_upper};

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
        let Some(bread) = self.bread()? else { return Ok(None) };
        let (problem, count) = (self.problem, self.problem.count);
        let whitening = invert_upper(bread.factor.lower().transpose());
        let mut scores = problem.design.row_norms_after(whitening.as_ref())?;
        for (out, score, curvature) in izip!(&mut *scores, self.scores, self.curvatures) {
            *out = score / (1.0 - (*out * curvature / count).clamp(0.0, MOST_LEVERAGE)).sqrt();
        }
        let standardized = problem.by_row(self.scores, self.variances, |score, variance| {
            if variance > 0.0 { score / variance.sqrt() } else { 0.0 }
        });
        let nothing_lent = vec![0.0; scores.len()].into();
        let Meat { matrix, degrees_of_freedom, .. } =
            dependence.meat(problem, &bread, &standardized, &scores, nothing_lent)?;

        let whitened = |meat: Mat<f64>| whitening.transpose() * meat * &whitening;
        let expected = whitened(self.expected_meat()?);
        let root = clipped_root(whitened(matrix) - &expected)
            .and_then(|excess| clipped_root(expected + &excess * excess.transpose()));
        Ok(root
            .map(|root| Covariance { root: &whitening * root / count.sqrt(), degrees_of_freedom }))
    }

    /// The covariance by the expected variances alone, less `centring` from their meat.
    pub fn modelled(
        &self,
        centring: Option<Mat<f64>>,
        degrees_of_freedom: f64,
    ) -> Result<Option<Covariance>> {
        let Some(bread) = self.bread()? else { return Ok(None) };
        let whitening = invert_upper(bread.factor.lower().transpose());
        let mut meat = self.expected_meat()?;
        centring.iter().for_each(|centring| meat -= centring);
        let root = clipped_root(whitening.transpose() * meat * &whitening);
        Ok(root.map(|root| Covariance {
            root: &whitening * root / self.problem.count.sqrt(),
            degrees_of_freedom,
        }))
    }

    fn weighted(&self, values: &[f64]) -> Buffer<f64> {
        self.problem.by_row(values, &self.problem.weights, |value, own| {
            if own > 0.0 { value * own } else { 0.0 }
        })
    }

    fn expected_meat(&self) -> Result<Mat<f64>> {
        self.problem.design.gram(&self.weighted(self.variances))
    }

    fn bread(&self) -> Result<Option<Bread>> {
        let curvatures = self.weighted(self.curvatures);
        let factor = Cholesky::definite(&self.problem.design.gram(&curvatures)?);
        Ok(factor.map(|factor| Bread { curvatures, factor }))
    }
}
