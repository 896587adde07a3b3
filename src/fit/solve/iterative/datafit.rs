//! The losses that a linear model can be fitted under.

use itertools::Itertools;

use super::envelope::Lagrangian;
use super::piecewise::Piecewise;
use super::softmax::SoftmaxTerms;
use super::terms::{CoxTerms, MeanLoss, PointwiseTerms};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::loss::{Cox, CrammerSinger, CrossEntropy, Link, PointwiseLoss, WestonWatkins};
use crate::numeric::Buffer;

/// The part of an objective that depends on the rows. A loss of classes comes with their number.
#[derive(Clone, Copy)]
pub enum Datafit<'a> {
    Pointwise(&'a PointwiseLoss),
    Softmax(&'a CrossEntropy, usize),
    CrammerSinger(CrammerSinger, usize),
    WestonWatkins(WestonWatkins, usize),
    /// The targets are the ranks of the times, negated where they were censored.
    Cox(Cox),
}

impl<'a> Datafit<'a> {
    /// How many scores a row has.
    pub fn outputs(self) -> usize {
        match self {
            Self::Pointwise(_) | Self::Cox(_) => 1,
            Self::Softmax(_, classes)
            | Self::CrammerSinger(_, classes)
            | Self::WestonWatkins(_, classes) => classes,
        }
    }

    pub fn origin(self, problem: &Problem) -> Vec<f64> {
        vec![0.0; problem.design.columns() * self.outputs()]
    }

    /// Each row's, with any offset.
    pub fn scores(self, problem: &Problem, coefficients: &[f64]) -> Result<Buffer<f64>> {
        match self.outputs() {
            outputs if problem.offset.is_none() && coefficients.iter().all(|&b| b == 0.0) => {
                Ok(vec![0.0; problem.weights.len() * outputs].into())
            }
            1 => problem.scores(coefficients),
            outputs => problem.design.products(outputs).times(coefficients),
        }
    }

    /// The weighted mean loss.
    pub fn value(self, problem: &Problem, coefficients: &[f64]) -> Result<f64> {
        Ok(self.terms(problem).at(&self.scores(problem, coefficients)?).value)
    }

    /// Whether its slope is continuous, as far as is known.
    pub fn is_smooth(self) -> bool {
        self.piecewise().is_none_or(|piecewise| !piecewise.has_kinks())
    }

    pub(super) fn piecewise(self) -> Option<Piecewise> {
        match self {
            Self::Pointwise(loss) => Piecewise::of_ramps(loss),
            Self::CrammerSinger(loss, classes) => Some(Piecewise::CrammerSinger(loss, classes)),
            Self::WestonWatkins(loss, classes) => Some(Piecewise::WestonWatkins(loss, classes)),
            Self::Softmax(..) | Self::Cox(_) => None,
        }
    }

    pub(super) fn terms(self, problem: &'a Problem) -> Box<dyn MeanLoss + 'a> {
        let envelope = |piecewise| Box::new(Lagrangian::new(problem, piecewise, None));
        match self {
            Self::Pointwise(loss) => Box::new(PointwiseTerms { problem, loss: loss.clone() }),
            Self::Softmax(loss, classes) => Box::new(SoftmaxTerms::new(problem, loss, classes)),
            Self::CrammerSinger(loss, classes) => envelope(Piecewise::CrammerSinger(loss, classes)),
            Self::WestonWatkins(loss, classes) => envelope(Piecewise::WestonWatkins(loss, classes)),
            Self::Cox(loss) => Box::new(CoxTerms::new(problem, loss)),
        }
    }

    /// What the mean loss is never below, if that is known.
    pub(super) fn floor(self, problem: &Problem) -> Option<f64> {
        match self {
            Self::Pointwise(loss) if loss.composition().is_some() => None,
            Self::Pointwise(loss) if loss.link() == Link::Log => {
                let best = problem.target.iter().map(|target| target.max(f64::MIN_POSITIVE).ln());
                Some(problem.jets(loss, &best.collect_vec(), &problem.target).mean)
            }
            Self::Cox(_) if !problem.weights_are_equal => None,
            _ => Some(0.0),
        }
    }
}
