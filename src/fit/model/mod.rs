//! A fitted model: what is stored, and applying it to new rows.

mod predict;

pub use predict::{Interval, Prediction, Query, TableQuery};

use faer::Mat;

use super::formula::Encoding;
use crate::error::{Error, Reason, Result};
use crate::loss::{Link, parameter};
use crate::numeric::Tensor;

/// A model on the caller's own features, with all that a prediction needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    /// The constant term; 0 for a fit without one.
    pub intercept: f64,
    /// One for each feature.
    pub coefficients: Vec<f64>,
    /// How the score becomes the response.
    pub link: Link,
    /// For an isotonic model, its function, in place of the intercept and coefficients.
    pub knots: Option<Knots>,
    /// What intervals are computed from, for a model that has a covariance.
    pub uncertainty: Option<Uncertainty>,
    /// A name for each feature, if the fit had names.
    pub feature_names: Vec<String>,
    /// How a table becomes the features, if the fit had a formula.
    pub formula: Option<Encoding>,
    /// Whether the fit had an offset apart from its formula, which a prediction then needs too.
    pub needs_offset: bool,
}

/// A function that is linear between these points, and constant beyond the first and the last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Knots {
    /// Strictly ascending.
    pub x: Vec<f64>,
    /// The value at each.
    pub y: Vec<f64>,
}

/// A covariance in a form that keeps its accuracy for features far from 0, such as timestamps.
///
/// The variance of the score at x is the squared length of (1, x - `center`) times `root`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uncertainty {
    /// One for each feature.
    pub center: Vec<f64>,
    /// A row-major square with a row for the intercept and one a feature.
    pub root: Vec<f64>,
    /// The degrees of freedom of Student's t for a confidence interval.
    pub degrees_of_freedom: f64,
    /// The centre of the errors about the score.
    pub error_center: f64,
    /// The standard deviation of the errors at precision 1, outliers aside.
    pub error_scale: f64,
    /// The degrees of freedom of Student's t for a prediction interval.
    pub error_degrees_of_freedom: f64,
}

impl Model {
    pub(in crate::fit) fn linear((intercept, coefficients): (f64, Vec<f64>)) -> Self {
        Self { intercept, coefficients, ..Self::default() }
    }

    /// The intercept's, if the model `has_intercept`, then the coefficients'. Empty with no covariance.
    pub(in crate::fit) fn standard_errors(&self, has_intercept: bool) -> Vec<f64> {
        let Some(uncertainty) = &self.uncertainty else { return Vec::new() };
        let root = uncertainty.root_about_origin();
        root.row_iter().skip(usize::from(!has_intercept)).map(|row| row.norm_l2()).collect()
    }

    pub(in crate::fit) fn feature_count(&self) -> usize {
        if self.knots.is_some() { 1 } else { self.coefficients.len() }
    }

    pub(in crate::fit) fn score(&self, features: &[f64]) -> f64 {
        match &self.knots {
            Some(knots) => knots.at(features[0]),
            None => features
                .iter()
                .zip(&self.coefficients)
                .fold(self.intercept, |sum, (x, slope)| sum + x * slope),
        }
    }

    /// Refuses a model that does not hold together. It may have been stored, edited or made by hand.
    pub(in crate::fit) fn check(&self) -> Result<()> {
        let numbers = |name: &str, values: &[f64], length: usize| {
            let tensor = Tensor::from(values);
            match values.iter().position(|value| !value.is_finite()) {
                _ if values.len() != length => {
                    Err(tensor.refuse_shape(name, format_args!("be [{length}]")))
                }
                Some(index) => Err(tensor.refuse(name, index, "a model holds finite numbers")),
                None => Ok(()),
            }
        };
        parameter::finite("intercept", self.intercept)?;
        numbers("coefficients", &self.coefficients, self.coefficients.len())?;
        if let Some(knots) = &self.knots {
            numbers("knots.x", &knots.x, knots.x.len().max(1))?;
            numbers("knots.y", &knots.y, knots.x.len())?;
            if let Some(index) = knots.x.windows(2).position(|pair| pair[0] >= pair[1]) {
                return Err(Tensor::from(&knots.x[..]).refuse(
                    "knots.x",
                    index + 1,
                    "knots must be strictly ascending",
                ));
            }
            if self.intercept != 0.0 || !self.coefficients.is_empty() {
                return Err(Error::new(
                    Reason::InvalidParameter,
                    "knots",
                    "is set beside an intercept or coefficients; a model has one or the other",
                ));
            }
        }
        if ![0, self.feature_count()].contains(&self.feature_names.len()) {
            let problem = format!(
                "has {} names for {} features",
                self.feature_names.len(),
                self.feature_count()
            );
            return Err(Error::new(Reason::ShapeMismatch, "feature_names", problem));
        }
        if let Some(formula) = &self.formula {
            formula.check(self.feature_count()).map_err(|error| error.within("formula"))?;
        }
        if let Some(known) = &self.uncertainty {
            numbers("uncertainty.center", &known.center, self.feature_count())?;
            numbers("uncertainty.root", &known.root, (self.feature_count() + 1).pow(2))?;
            parameter::positive("uncertainty.degrees_of_freedom", known.degrees_of_freedom)?;
            parameter::finite("uncertainty.error_center", known.error_center)?;
            parameter::non_negative("uncertainty.error_scale", known.error_scale)?;
            parameter::positive(
                "uncertainty.error_degrees_of_freedom",
                known.error_degrees_of_freedom,
            )?;
        }
        Ok(())
    }
}

impl Knots {
    fn at(&self, x: f64) -> f64 {
        let right = self.x.partition_point(|&knot| knot <= x);
        let left = right.saturating_sub(1);
        if right == 0 || right == self.x.len() || self.y[left] == self.y[right] {
            return self.y[left];
        }
        // Halves, and a sum of two parts, so that no difference overflows.
        let fraction = (x / 2.0 - self.x[left] / 2.0)
            / (self.x[right] / 2.0 - self.x[left] / 2.0).max(f64::MIN_POSITIVE);
        (1.0 - fraction) * self.y[left] + fraction * self.y[right]
    }
}

impl Uncertainty {
    /// F with F F' the covariance of the intercept and the coefficients.
    pub(in crate::fit) fn root_about_origin(&self) -> Mat<f64> {
        let side = self.center.len() + 1;
        let at_origin = |j| {
            self.center
                .iter()
                .zip(1..)
                .fold(self.root[j], |sum, (center, i)| sum - center * self.root[i * side + j])
        };
        Mat::from_fn(side, side, |i, j| if i == 0 { at_origin(j) } else { self.root[i * side + j] })
    }
}
