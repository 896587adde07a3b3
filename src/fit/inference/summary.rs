//! Named coefficients with their intervals, and Wald tests of whole terms.

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, MatRef, Par};

use super::Convergence;
use crate::error::excerpt;
use crate::fit::data::Layout;
use crate::fit::model::{Model, ModelKind};
use crate::numeric::distributions::{t_quantile, wald_tail};

/// The name of the constant term.
pub const INTERCEPT: &str = "(intercept)";
/// A term's covariance is singular if one of its coefficients has less than this fraction of its
/// standard error to itself, as happens with fewer clusters than columns.
const SINGULAR: f64 = 1e-7;

/// One line of a summary. What the fit has no standard errors for is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coefficient {
    /// `(intercept)`, or the feature's name. For a model of classes, the class and a colon come first.
    pub name: String,
    /// Its value.
    pub estimate: f64,
    /// Its standard error.
    pub standard_error: Option<f64>,
    /// The ends of its confidence interval, or of a posterior's central credible interval.
    pub interval: Option<[f64; 2]>,
    /// Against 0, on both sides. An error of 0 gives none.
    pub p_value: Option<f64>,
    /// For a posterior, how far its draws can be trusted.
    pub convergence: Option<Convergence>,
}

impl Coefficient {
    /// Gives it a standard `error`, an interval of `t` of those, and Wald's p-value.
    pub(super) fn judge(&mut self, error: f64, t: f64, degrees_of_freedom: f64) {
        let ends = [self.estimate - t * error, self.estimate + t * error];
        self.standard_error = Some(error);
        self.interval = Some(ends).filter(|ends| ends.iter().all(|end| end.is_finite()));
        self.p_value = (error > 0.0)
            .then(|| wald_tail((self.estimate / error).powi(2), 1.0, degrees_of_freedom));
    }
}

/// A test that all of a term's coefficients are 0.
#[derive(Clone, Debug, PartialEq)]
pub struct TermTest {
    /// The term, as the formula has it.
    pub term: String,
    /// How many coefficients it has.
    pub degrees_of_freedom: usize,
    /// b'V⁻¹b. `None` if their covariance V is singular.
    pub statistic: Option<f64>,
    /// From F, with the degrees of freedom of the intervals.
    pub p_value: Option<f64>,
}

/// The intercept, if the model `has_intercept`, then each feature. Those with no name are numbered from 0.
pub fn coefficients(
    model: &Model,
    has_intercept: bool,
    standard_errors: &[f64],
    level: f64,
) -> Vec<Coefficient> {
    if matches!(model.kind, ModelKind::Isotonic(_) | ModelKind::Quantiles(_)) {
        return Vec::new();
    }
    let names = model.as_curve().map_or(&model.feature_names, |curve| &curve.parameters);
    let name =
        |feature: usize| names.get(feature).cloned().unwrap_or_else(|| format!("x{feature}"));
    let of_plane = |(place, (intercept, slopes)): (usize, (f64, &[f64]))| {
        let slopes = slopes.iter().enumerate().map(|(feature, &slope)| (name(feature), slope));
        let all =
            has_intercept.then(|| (INTERCEPT.to_owned(), intercept)).into_iter().chain(slopes);
        let of_class = |(name, estimate)| match model.classes().get(place) {
            Some(class) if class.label.is_empty() => (format!("{place}: {name}"), estimate),
            Some(class) => (format!("{}: {name}", excerpt(&class.label)), estimate),
            None => (name, estimate),
        };
        all.map(of_class).collect::<Vec<_>>()
    };
    let all = model.planes().enumerate().flat_map(of_plane);
    let degrees = model.uncertainty.as_ref().map(|known| known.degrees_of_freedom);
    let t = degrees.map(|degrees| t_quantile(level, degrees));
    let lines = all.enumerate().map(|(place, (name, estimate))| {
        let mut line = Coefficient { name, estimate, ..Coefficient::default() };
        if let (Some(&error), Some(t), Some(degrees)) = (standard_errors.get(place), t, degrees) {
            line.judge(error, t, degrees);
        }
        line
    });
    lines.collect()
}

/// A test of each term that no other contains.
pub fn tests(model: &Model, layout: &Layout) -> Vec<TermTest> {
    let Some(uncertainty) = model.uncertainty.as_ref().filter(|_| model.as_curve().is_none())
    else {
        return Vec::new();
    };
    let side = model.coefficients.len() + 1;
    let root = MatRef::from_row_major_slice(&uncertainty.root, side, side);
    let tests = layout.tested_blocks().map(|block| {
        let count = block.columns.len();
        let statistic = wald(
            &model.coefficients[block.columns.clone()],
            root.subrows(block.columns.start + 1, count),
        );
        TermTest {
            term: block.name.clone(),
            degrees_of_freedom: count,
            statistic,
            p_value: statistic.map(|statistic| {
                wald_tail(statistic, count as f64, uncertainty.degrees_of_freedom)
            }),
        }
    });
    tests.collect()
}

/// b'V⁻¹b, where V is `root` times its transpose. It goes by QR, as forming V would lose half the digits.
pub fn wald(coefficients: &[f64], root: MatRef<'_, f64>) -> Option<f64> {
    let errors: Vec<f64> = root.row_iter().map(|row| row.norm_l2()).collect();
    let correlations = Mat::from_fn(root.ncols(), root.nrows(), |i, j| root[(j, i)] / errors[j]);
    let factors = Some(correlations).filter(|all| all.is_all_finite())?.qr();
    let upper = factors.thin_R();
    let mut scores = Mat::from_fn(coefficients.len(), 1, |i, _| coefficients[i] / errors[i]);
    solve_lower_triangular_in_place(upper.transpose(), scores.as_mut(), Par::Seq);
    let is_regular = upper.diagonal().column_vector().iter().all(|pivot| pivot.abs() > SINGULAR);
    Some(scores.squared_norm_l2()).filter(|statistic| is_regular && statistic.is_finite())
}
