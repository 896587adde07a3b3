//! What was fitted to what, and how each group came out.

use itertools::{Itertools, izip};

use crate::api::pb;
use crate::cli::table::{Column, Frame, Group};
use crate::numeric::distributions::t_quantile;

pub struct Study<'a> {
    pub frame: &'a Frame,
    pub target: &'a Column,
    pub features: Vec<&'a Column>,
    pub options: pb::FitRequest,
    /// The coverage of the intervals.
    pub level: f64,
    pub outcomes: Vec<(&'a Group, Result<pb::FitResponse, String>)>,
}

/// The intercept or a coefficient.
pub struct Term<'a> {
    pub name: &'a str,
    pub estimate: f64,
    /// The standard error, and the ends of the interval.
    pub spread: Option<[f64; 3]>,
}

/// One row under its group's model.
pub struct Point {
    pub row: usize,
    pub fitted: f64,
    pub residual: f64,
    pub robust_weight: f64,
    /// `None` where outliers were not assessed.
    pub is_outlier: Option<bool>,
    pub outlier_score: Option<f64>,
}

impl Study<'_> {
    /// The features, then the target.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.features.iter().copied().chain([self.target])
    }

    /// The points of each group that was fitted. The fits must have had `diagnostics`.
    pub fn points(&self) -> impl Iterator<Item = (&Group, Vec<Point>)> {
        let outcomes = self.outcomes.iter();
        outcomes
            .filter_map(|(group, outcome)| Some((*group, points(group, outcome.as_ref().ok()?))))
    }

    /// None for a monotone function.
    pub fn terms(&self, reply: &pb::FitResponse) -> Vec<Term<'_>> {
        let Some(model) = reply.model.as_ref().filter(|model| model.knots.is_none()) else {
            return Vec::new();
        };
        let intercept = (!self.options.no_intercept).then_some(("(intercept)", &model.intercept));
        let slopes = self.features.iter().map(|feature| &*feature.name).zip(&model.coefficients);
        let t = model
            .uncertainty
            .as_ref()
            .map(|known| t_quantile(self.level, known.degrees_of_freedom));
        let terms =
            intercept.into_iter().chain(slopes).enumerate().map(|(index, (name, &estimate))| {
                let error = reply.standard_errors.get(index).zip(t);
                let spread =
                    error.map(|(&error, t)| [error, estimate - t * error, estimate + t * error]);
                Term { name, estimate, spread }
            });
        terms.collect()
    }

    /// The lines of the file that a reply's `indices` stand for.
    pub fn lines(&self, group: &Group, indices: &[u32]) -> Vec<usize> {
        let rows = indices.iter().filter_map(|&index| group.rows.get(index as usize));
        rows.map(|&row| self.frame.lines[row]).collect()
    }
}

fn points(group: &Group, reply: &pb::FitResponse) -> Vec<Point> {
    let [fitted, residuals, weights, scores] =
        [&reply.fitted, &reply.residuals, &reply.robust_weights, &reply.outlier_scores].map(
            |tensor| {
                let elements = tensor.iter().flat_map(|tensor| tensor.data.as_chunks().0);
                elements.map(|&bytes| f64::from_le_bytes(bytes)).collect_vec()
            },
        );
    let points = izip!(0.., &group.rows, fitted, residuals, weights).map(
        |(index, &row, fitted, residual, robust_weight)| {
            let is_outlier =
                reply.outlier_threshold.map(|_| reply.outliers.binary_search(&index).is_ok());
            let outlier_score = scores.get(index as usize).copied();
            Point { row, fitted, residual, robust_weight, is_outlier, outlier_score }
        },
    );
    points.collect()
}
