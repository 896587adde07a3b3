//! A fitted model: what is stored, and applying it to new rows.

mod check;
mod credible;
mod difference;
mod effects;
mod inverse;
mod new_rows;
mod noise;
mod pairwise;
mod posterior;
mod predict;
mod query;
mod scores;
mod size;

pub use effects::{GroupCovariance, GroupEffects};
pub use noise::{NoiseAt, VarianceFunction};
pub use pairwise::LevelDifference;
pub use posterior::Posterior;
pub(super) use posterior::central_interval;
pub use predict::{Interval, Prediction};
pub use query::{Query, TableQuery};
pub(crate) use size::ModelSize;

use faer::Mat;

use crate::error::Result;
use crate::expression::{Expr, Scratch};
use crate::fit::curve::CurveFunction;
use crate::fit::data::{Data, Layout};
use crate::fit::formula::Encoding;
use crate::loss::Link;

/// A model on the caller's own features, with all that a prediction needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    /// How features become a score.
    pub kind: ModelKind,
    /// The constant term of a linear model that has one, and otherwise 0.
    pub intercept: f64,
    /// A linear model's slopes, or a curve's parameters. The other kinds have none.
    pub coefficients: Vec<f64>,
    /// How the score becomes the response.
    pub link: Link,
    /// What intervals are computed from, for a model that has a covariance.
    pub uncertainty: Option<Uncertainty>,
    /// For a Bayesian linear model, the draws that intervals are computed from.
    pub posterior: Option<Posterior>,
    /// A name for each feature, if the fit had names.
    pub feature_names: Vec<String>,
    /// How a table becomes the features, if the fit had a formula.
    pub formula: Option<Encoding>,
    /// Whether the fit had an offset apart from its formula, which a prediction then needs too.
    pub needs_offset: bool,
    /// The absorbed factors and the random terms of a linear model's formula.
    pub groups: Vec<GroupEffects>,
}

/// The function that a [`Model`] is.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum ModelKind {
    /// The intercept plus each coefficient times its feature.
    #[default]
    Linear,
    /// A plane for each of several quantiles. There is at least one.
    Quantiles(Vec<QuantilePlane>),
    /// A monotone function of one feature.
    Isotonic(Knots),
    /// An expression in the features, whose parameters are the coefficients.
    Curve(Curve),
    /// A plane for each of several classes. A row's class is the one with the highest score.
    Classes(Classes),
}

/// The classes of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Classes {
    /// There are at least two.
    pub planes: Vec<ClassPlane>,
    /// Whether the response is the softmax of the scores, and not the scores themselves.
    pub is_softmax: bool,
}

/// One class of a model that has several.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassPlane {
    /// The constant term of its score. Those of all classes sum to 0.
    pub intercept: f64,
    /// One for each feature.
    pub coefficients: Vec<f64>,
    /// Its level in a formula's response. Empty if the target held class indices.
    pub label: String,
}

/// One quantile of a model that has several. The other fields are as in [`Model`].
#[derive(Clone, Debug, PartialEq)]
pub struct QuantilePlane {
    /// The quantile.
    pub tau: f64,
    /// The constant term.
    pub intercept: f64,
    /// One for each feature.
    pub coefficients: Vec<f64>,
    /// What intervals are computed from.
    pub uncertainty: Option<Uncertainty>,
}

/// A function of a model's named features and its parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    /// The right side of its formula.
    pub expression: Expr,
    /// A name for each of the model's coefficients.
    pub parameters: Vec<String>,
    /// Its noise, if that follows its value. Otherwise [`Uncertainty::error_scale`] holds everywhere.
    pub noise: Option<VarianceFunction>,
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
    /// The degrees of freedom of Student's t for a prediction interval; 0 if there is none.
    pub error_degrees_of_freedom: f64,
    /// Each feature's own degrees of freedom, if they differ. Otherwise empty.
    pub feature_degrees: Vec<f64>,
}

impl Model {
    pub(in crate::fit) fn linear((intercept, coefficients): (f64, Vec<f64>)) -> Self {
        Self { intercept, coefficients, ..Self::default() }
    }

    pub(in crate::fit) fn of_kind(kind: ModelKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub(in crate::fit) fn as_curve(&self) -> Option<&Curve> {
        match &self.kind {
            ModelKind::Curve(curve) => Some(curve),
            _ => None,
        }
    }

    /// The planes of a model of several quantiles, and otherwise none.
    pub(crate) fn quantiles(&self) -> &[QuantilePlane] {
        match &self.kind {
            ModelKind::Quantiles(planes) => planes,
            _ => &[],
        }
    }

    /// The planes of a model of several classes, and otherwise none.
    pub(crate) fn classes(&self) -> &[ClassPlane] {
        match &self.kind {
            ModelKind::Classes(classes) => &classes.planes,
            _ => &[],
        }
    }

    /// The intercept and the coefficients of each quantile or class, or else its own.
    pub(in crate::fit) fn planes(&self) -> impl Iterator<Item = (f64, &[f64])> {
        let quantiles = self.quantiles().iter().map(|own| (own.intercept, &own.coefficients[..]));
        let classes = self.classes().iter().map(|own| (own.intercept, &own.coefficients[..]));
        quantiles
            .chain(classes)
            .chain((self.named_scores() == 0).then_some((self.intercept, &self.coefficients[..])))
    }

    /// How many quantiles or classes it has.
    pub(crate) fn named_scores(&self) -> usize {
        self.quantiles().len() + self.classes().len()
    }

    /// How many scores a row has.
    fn scores_a_row(&self) -> usize {
        self.named_scores().max(1)
    }

    /// Whether its scores are linear in the features.
    fn is_planar(&self) -> bool {
        !matches!(self.kind, ModelKind::Isotonic(_) | ModelKind::Curve(_))
    }

    /// Replaces the `scores` of some whole rows by their responses.
    pub(in crate::fit) fn respond(&self, scores: &mut [f64]) {
        let ModelKind::Classes(Classes { planes, is_softmax: true }) = &self.kind else {
            return scores.iter_mut().for_each(|score| *score = self.link.response(*score));
        };
        for row in scores.chunks_exact_mut(planes.len()) {
            let top = row.iter().copied().fold(f64::MIN, f64::max);
            row.iter_mut().for_each(|score| *score = (*score - top).exp());
            let sum: f64 = row.iter().sum();
            row.iter_mut().for_each(|odds| *odds /= sum);
        }
    }

    /// The intercept's, if the model `has_intercept`, then the coefficients'. Empty with no covariance.
    pub(in crate::fit) fn standard_errors(&self, has_intercept: bool) -> Vec<f64> {
        let Some(uncertainty) = &self.uncertainty else { return Vec::new() };
        let root = uncertainty.root_about_origin();
        root.row_iter().skip(usize::from(!has_intercept)).map(|row| row.norm_l2()).collect()
    }

    pub(in crate::fit) fn feature_count(&self) -> usize {
        match &self.kind {
            ModelKind::Isotonic(_) => 1,
            ModelKind::Curve(_) => self.feature_names.len(),
            _ => self.planes().next().map_or(0, |(_, coefficients)| coefficients.len()),
        }
    }

    /// A curve, ready to be evaluated.
    fn function(&self) -> Result<Option<CurveFunction>> {
        let compile = |curve: &Curve| {
            CurveFunction::new(&curve.expression, &self.feature_names, &curve.parameters)
        };
        self.as_curve().map(compile).transpose()
    }

    /// What its groups add to the score of a row of the table that it was fitted to.
    pub(in crate::fit) fn group_score(&self, layout: &Layout, row: usize) -> f64 {
        layout
            .groups
            .iter()
            .zip(&self.groups)
            .map(|(codes, group)| codes.effect(&group.effects, row))
            .sum()
    }

    /// What writes the scores of one row of `data`. They are not finite if a feature is not.
    pub(in crate::fit) fn scorer(&self, data: &Data<'_>) -> Result<impl FnMut(usize, &mut [f64])> {
        let (function, mut scratch) = (self.function()?, Scratch::default());
        let mut features = vec![0.0; if self.is_planar() { 0 } else { data.feature_count() }];
        Ok(move |row: usize, scores: &mut [f64]| {
            if self.is_planar() {
                for (score, (intercept, slopes)) in scores.iter_mut().zip(self.planes()) {
                    *score = intercept;
                    data.visit_row(row, |column, x| *score += x * slopes[column]);
                }
                return;
            }
            data.read_row(row, &mut features);
            match (&function, &self.kind) {
                _ if !features.iter().all(|x| x.is_finite()) => scores.fill(f64::NAN),
                (Some(function), _) => {
                    function.evaluate(&features, &self.coefficients, scores, &mut [], &mut scratch)
                }
                (None, ModelKind::Isotonic(knots)) => scores[0] = knots.at(features[0]),
                (None, _) => {}
            }
        })
    }
}

pub(super) fn linear(intercept: f64, coefficients: &[f64], features: &[f64]) -> f64 {
    features.iter().zip(coefficients).fold(intercept, |sum, (x, slope)| sum + x * slope)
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
    /// The degrees of freedom of a difference in which just these `features` take part.
    fn degrees_of(&self, features: impl Iterator<Item = usize>) -> f64 {
        let own = features.map_while(|feature| self.feature_degrees.get(feature).copied());
        own.reduce(f64::min).unwrap_or(self.degrees_of_freedom)
    }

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
