//! Minus the log of the posterior density, with its gradient.
//!
//! A point has the coefficients of the standardised features, the logarithms of the family's shape
//! parameters and of the random terms' deviations, and then a standardised effect for each level.

use std::ops::Range;

use itertools::{Itertools, izip};

use super::family::GammaPrior;
use super::likelihood::Likelihood;
use super::random_term::{RandomTerm, TermEffects};
use super::units::{FeatureUnits, target_axis};
use super::{BayesEstimator, BayesFamily};
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::{Problem, Standardization};
use crate::fit::estimators::cost::DesignSize;
use crate::numeric::{Buffer, Context};

/// The prior's standard deviation of the score at the mean of the features.
const INTERCEPT_SCALE: f64 = 10.0;

pub struct LogPosterior {
    pub problem: Problem,
    pub likelihood: Likelihood,
    units: FeatureUnits,
    /// The mean and the precision of each coefficient's normal prior.
    priors: Vec<(f64, f64)>,
    /// From the term with the fewest levels to that with the most.
    pub terms: Vec<RandomTerm>,
}

impl LogPosterior {
    pub fn new(estimator: &BayesEstimator, rows: &Rows<'_>, context: &Context) -> Result<Self> {
        let mut standardization = Standardization::measure(rows).with_target_unscaled(false);
        if estimator.family.has_sigma() {
            standardization.target = target_axis(rows)?;
        }
        let mut problem = Problem::new(rows, standardization, None, context)?;
        let mut priors = vec![(0.0, estimator.prior_scale.powi(-2)); problem.design.columns()];
        if rows.data.intercept {
            // The working intercept has taken up the middle of an offset, and its prior moves with it.
            let mean =
                if rows.offset.is_some() { -problem.standardization.target.center } else { 0.0 };
            priors[0] = (mean, INTERCEPT_SCALE.powi(-2));
        }
        let likelihood = Likelihood::new(estimator.family, rows, &mut problem)?;
        let first = priors.len() + estimator.family.shape_names().len();
        let terms = RandomTerm::all(rows, &problem.weights, first)?;
        Ok(Self { units: FeatureUnits::measure(&problem)?, problem, likelihood, priors, terms })
    }

    /// About the time of one step of the sampler, with random `terms` of so many `levels` in all.
    pub fn nanoseconds(family: BayesFamily, shape: DesignSize, terms: usize, levels: usize) -> f64 {
        let a_row = Likelihood::nanoseconds(family) + 0.25 * shape.columns + 6.0 * terms as f64;
        1e3 + shape.rows * a_row + 0.3 * shape.columns.powi(2) + 30.0 * levels as f64
    }

    pub fn coefficients(&self) -> usize {
        self.priors.len()
    }

    /// Where a point has the family's parameters.
    pub fn shape(&self) -> Range<usize> {
        self.coefficients()..self.coefficients() + self.likelihood.family.shape_names().len()
    }

    /// Where it has ln(sigma), if the family has one.
    pub fn sigma(&self) -> Option<usize> {
        self.likelihood.family.has_sigma().then(|| self.coefficients())
    }

    /// How many of a point's coordinates come before the effects.
    pub fn shared(&self) -> usize {
        self.shape().end + self.terms.len()
    }

    pub fn dimension(&self) -> usize {
        self.shared() + self.terms.iter().map(|term| term.effects.len()).sum::<usize>()
    }

    /// A point with no slopes or effects, and with 1 for each positive parameter.
    pub fn start(&self) -> Vec<f64> {
        let mut point = vec![0.0; self.dimension()];
        if self.problem.standardization.intercept {
            point[0] = self.likelihood.usual_score();
        }
        point
    }

    /// Its value at `point`, which is not finite where something overflows. It writes the `gradient`.
    pub fn at(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (design, shape) = (&self.problem.design, &point[self.shape()]);
        gradient.fill(0.0);
        let (by_working, mut value) = if self.dimension() == self.coefficients() {
            // With no second sum to take, one reading of the design will do.
            design.round_trip(&self.units.working(point), |rows, scores| {
                self.likelihood.row_terms(shape, rows, scores)[0]
            })?
        } else {
            let (mut by_row, effects) = self.scores(point)?;
            let sums = self.likelihood.row_terms(shape, 0..by_row.len(), &mut by_row);
            let mut value = self.likelihood.with_shape(shape, sums, &mut gradient[self.shape()]);
            for (term, effects) in izip!(&self.terms, &effects).rev() {
                value += term.pull_back(effects, point, self.sigma(), &mut by_row, gradient);
            }
            (design.transposed_times(&by_row)?, value)
        };
        self.units.write_gradient(&by_working, gradient);
        for (slope, coefficient, (mean, precision)) in izip!(&mut *gradient, point, &self.priors) {
            value += 0.5 * precision * (coefficient - mean).powi(2);
            *slope += precision * (coefficient - mean);
        }
        let of_terms = self.terms.iter().map(|_| &GammaPrior::EXPONENTIAL);
        for (place, prior) in (self.coefficients()..)
            .zip(self.likelihood.family.shape_priors().iter().chain(of_terms))
        {
            let [own, slope] = prior.at(point[place]);
            (value, gradient[place]) = (value + own, gradient[place] + slope);
        }
        Ok(value)
    }

    /// Each row's score with no offset, and the effects of each term.
    pub fn scores(&self, point: &[f64]) -> Result<(Buffer<f64>, Vec<TermEffects>)> {
        let mut scores = self.problem.design.times(&self.units.working(point))?;
        let effects =
            self.terms.iter().map(|term| term.add_effects(point, self.sigma(), &mut scores));
        let effects = effects.collect();
        Ok((scores, effects))
    }

    /// Each row's slope and expected curvature, at its score.
    pub fn derivatives(&self, point: &[f64], scores: &[f64]) -> [Vec<f64>; 2] {
        let (shape, mut slopes) = (&point[self.shape()], scores.to_vec());
        self.likelihood.row_terms(shape, 0..scores.len(), &mut slopes);
        let information =
            izip!(0.., scores).map(|(row, &score)| self.likelihood.information(shape, row, score));
        [slopes, information.collect()]
    }

    /// Renews what the random terms standardise their effects by, from the rows as they are at `point`.
    pub fn recenter(&mut self, point: &[f64]) -> Result<()> {
        let (scores, effects) = self.scores(point)?;
        let ([slopes, information], sigma) = (self.derivatives(point, &scores), self.sigma());
        RandomTerm::recenter(
            &mut self.terms,
            &effects,
            [&scores, &slopes, &information],
            point,
            sigma,
        );
        Ok(())
    }

    /// Writes the parameters at `point` in the caller's units. The terms are in the formula's order.
    pub fn write_draw(&self, point: &[f64], draw: &mut [f64]) -> Result<()> {
        let standardization = &self.problem.standardization;
        let (intercept, slopes) = standardization.original(&self.units.working(point));
        let coefficients = standardization.intercept.then_some(intercept).into_iter().chain(slopes);
        let (unit, shape) = (standardization.target.unit, &point[self.shape()]);
        let shape = shape.iter().enumerate().map(|(place, own)| match self.likelihood.family {
            BayesFamily::NegativeBinomial => (2.0 * own).exp(),
            _ if place == 0 => own.exp() * unit * self.likelihood.usual_precision.sqrt(),
            _ => own.exp(),
        });
        izip!(&mut *draw, coefficients.chain(shape)).for_each(|(out, value)| *out = value);
        if !self.terms.is_empty() {
            izip!(&self.terms, self.scores(point)?.1)
                .for_each(|(term, own)| term.write_draw(&own, unit, draw));
        }
        Ok(())
    }

    /// The slope of the log prior at `point` by the logarithm of a factor that widens all its normal and
    /// exponential parts, up to a constant.
    pub fn prior_strain(&self, point: &[f64]) -> f64 {
        let normal = izip!(point, &self.priors)
            .map(|(own, (mean, precision))| precision * (own - mean).powi(2));
        let deviations = self.shape().take(1).chain(self.terms.iter().map(|term| term.deviation));
        normal.chain(deviations.map(|place| point[place].exp())).sum()
    }

    /// How many coefficients the effects of each term are worth at `point`, in the formula's order.
    pub fn term_degrees(&self, point: &[f64]) -> Result<Vec<f64>> {
        let all =
            izip!(&self.terms, self.scores(point)?.1).sorted_by_key(|(term, _)| term.deviation);
        Ok(all.map(|(_, effects)| effects.degrees()).collect())
    }
}
