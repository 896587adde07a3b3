//! What was fitted to what, and how each group came out.

use itertools::{Itertools, izip};

use super::FileFormula;
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::table::{CsvColumn, CsvTable, Frame, Group};

/// At least one group was fitted.
pub struct Results<'a> {
    pub table: &'a CsvTable<'a>,
    pub frame: &'a Frame,
    pub design: &'a FileFormula,
    /// The coverage of the intervals.
    pub level: f64,
    /// Whether the responses are fractions of trials.
    pub has_trials: bool,
    pub outcomes: Vec<(&'a Group, Result<pb::FitResponse, String>)>,
}

/// One row under its group's model.
pub struct FittedRow {
    pub row: usize,
    /// The response, on the scale of the formula's left side.
    pub observed: f64,
    pub fitted: f64,
    pub residual: f64,
    pub robust_weight: f64,
    /// `None` where outliers were not assessed.
    pub is_outlier: Option<bool>,
    pub outlier_score: Option<f64>,
}

/// Each quantile of a fit that has several, with its own fit.
pub fn quantiles(reply: &pb::FitResponse) -> impl Iterator<Item = (f64, &pb::FitResponse)> {
    reply
        .model
        .iter()
        .flat_map(|model| &model.quantiles)
        .map(|plane| plane.tau)
        .zip(&reply.quantiles)
}

/// The fit itself or, of several quantiles, that of the one nearest the median.
fn central(reply: &pb::FitResponse) -> &pb::FitResponse {
    let nearest = quantiles(reply).min_by(|a, b| (a.0 - 0.5).abs().total_cmp(&(b.0 - 0.5).abs()));
    nearest.map_or(reply, |(_, own)| own)
}

/// The lines of a fit's summary. Those of several quantiles are named as in `0.9:x`.
pub fn coefficients(reply: &pb::FitResponse) -> Vec<pb::Coefficient> {
    let of_quantiles = quantiles(reply).flat_map(|(tau, own)| {
        own.summary.iter().map(move |line| pb::Coefficient {
            name: format!("{tau}:{}", line.name),
            ..line.clone()
        })
    });
    reply.summary.iter().cloned().chain(of_quantiles).collect_vec()
}

impl Results<'_> {
    /// The groups that were fitted.
    pub fn fits(&self) -> impl Iterator<Item = (&Group, &pb::FitResponse)> {
        self.outcomes.iter().filter_map(|(group, outcome)| Some((*group, outcome.as_ref().ok()?)))
    }

    /// The formula's left side.
    pub fn response(&self) -> &str {
        let formula = self.fits().find_map(|(_, reply)| reply.model.as_ref()?.formula.as_ref());
        formula.map_or("", |formula| &formula.response)
    }

    /// The response's column, if the left side is just that.
    pub fn target(&self) -> Option<&CsvColumn> {
        let (name, column, _) = self.design.used.first()?;
        (name == self.response()).then(|| self.frame.column(*column))
    }

    /// Every column that the formula uses, the response's first.
    pub fn columns(&self) -> impl Iterator<Item = &CsvColumn> {
        self.design.used.iter().map(|(_, column, _)| self.frame.column(*column))
    }

    /// The column that the formula calls `name`.
    pub fn column(&self, name: &str) -> Option<&CsvColumn> {
        let (_, column, _) = self.design.used.iter().find(|used| used.0 == name)?;
        Some(self.frame.column(*column))
    }

    /// The lines of the file that a reply's `indices` stand for.
    pub fn lines(&self, group: &Group, indices: &[u32]) -> Vec<usize> {
        let rows = indices.iter().filter_map(|&index| group.rows.get(index as usize));
        rows.map(|&row| self.frame.lines[row]).collect()
    }

    /// The rows of a fit that had `diagnostics`, without those of no weight that it has no value for.
    pub fn points(&self, group: &Group, reply: &pb::FitResponse) -> Vec<FittedRow> {
        let reply = central(reply);
        let [fitted, residuals, weights, scores] =
            [&reply.fitted, &reply.residuals, &reply.robust_weights, &reply.outlier_scores]
                .map(numbers);
        let rows = izip!(0.., &group.rows)
            .filter(|(index, _)| reply.skipped_rows.binary_search(index).is_err());
        let target = self.target().filter(|_| !self.has_trials);
        let points = izip!(0.., rows, fitted, residuals, weights).map(
            |(place, (index, &row), fitted, residual, robust_weight)| FittedRow {
                row,
                observed: target
                    .and_then(|column| column.numbers())
                    .map_or(fitted + residual, |numbers| numbers[row]),
                fitted,
                residual,
                robust_weight,
                is_outlier: reply
                    .outlier_threshold
                    .map(|_| reply.outliers.binary_search(&index).is_ok()),
                outlier_score: scores.get::<usize>(place).copied(),
            },
        );
        points.collect()
    }
}
