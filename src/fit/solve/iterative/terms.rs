//! A mean loss as a function of the rows' scores, which is all that Newton's method sees of it.

use itertools::izip;

use super::curvature::ScoreHessian;
use crate::fit::design::Problem;
use crate::loss::per_row::{Cohort, SampleDerivatives, Subject};
use crate::loss::{Cox, PointwiseLoss};
use crate::numeric::Buffer;

/// The mean loss near some scores.
pub struct Local {
    pub value: f64,
    /// Weighted, for each row and output.
    pub slopes: Buffer<f64>,
    pub curvature: ScoreHessian,
    /// How far `value` is above the highest plane with those slopes that is nowhere above the loss.
    /// It is 0 where they are the loss's own.
    pub slack: f64,
}

pub trait MeanLoss {
    fn at(&self, scores: &[f64]) -> Local;

    /// Whether the curvature is the same everywhere, so that one exact step would do.
    fn is_quadratic(&self) -> bool {
        false
    }

    /// For terms that only stand in for a loss: comes closer to it, given their own minimum and the
    /// steps that it took.
    fn tighten(&mut self, _minimum: &Local, _steps: u32) {}
}

pub struct PointwiseTerms<'a> {
    pub problem: &'a Problem,
    pub loss: PointwiseLoss,
}

impl MeanLoss for PointwiseTerms<'_> {
    fn at(&self, scores: &[f64]) -> Local {
        let mut jets = self.problem.jets(&self.loss, scores, &self.problem.target);
        // A written loss need not be convex.
        jets.curvatures.iter_mut().for_each(|curvature| *curvature = curvature.max(0.0));
        let curvature = ScoreHessian::Diagonal(jets.curvatures);
        Local { value: jets.mean, slopes: jets.slopes, curvature, slack: 0.0 }
    }

    fn is_quadratic(&self) -> bool {
        self.loss.name() == "squared_error"
    }
}

pub struct CoxTerms {
    subjects: Vec<Subject>,
    loss: Cox,
    /// The likelihood is divided by this number of observations.
    count: f64,
}

impl CoxTerms {
    pub fn new(problem: &Problem, loss: Cox) -> Self {
        let rows = izip!(&problem.target, &problem.weights).take(problem.design.rows());
        let outcomes = rows.map(|(&rank, weight)| (rank.abs(), rank > 0.0, weight * problem.count));
        Self { subjects: Subject::latest_first(outcomes), loss, count: problem.count }
    }
}

/// The likelihood of all of `problem`'s observations at these `scores`.
pub fn cohort(problem: &Problem, loss: Cox, scores: &[f64]) -> Cohort {
    Cohort::new(CoxTerms::new(problem, loss).subjects, scores, loss.breslow)
}

impl MeanLoss for CoxTerms {
    fn at(&self, scores: &[f64]) -> Local {
        let cohort = Cohort::new(self.subjects.clone(), scores, self.loss.breslow);
        let (mut slopes, share) = (vec![0.0; scores.len()], self.count.recip());
        cohort.gradient(&mut slopes);
        slopes.iter_mut().for_each(|slope| *slope *= share);
        Local {
            value: cohort.value() * share,
            slopes: slopes.into(),
            curvature: ScoreHessian::Cohort { cohort, share, rows: scores.len() },
            slack: 0.0,
        }
    }
}
