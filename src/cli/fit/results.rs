//! What was fitted to what, and how each group came out.

use std::collections::HashMap;

use itertools::{Itertools, izip};

use super::brief;
use super::design::FileFormula;
use super::task::FitTask;
use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::libsvm::LibsvmCoding;
use crate::cli::models::planes;
use crate::cli::table::{FileTable, Frame, FrameColumn, Group};

/// The kind of file that was fitted.
#[derive(Clone, Copy)]
pub enum FitOrigin<'a> {
    Table {
        table: &'a FileTable<'a>,
        design: &'a FileFormula,
    },
    /// Its frame has one column, of the labels.
    Libsvm {
        coding: LibsvmCoding,
        columns: usize,
    },
}

/// At least one group was fitted.
pub struct Results<'a> {
    pub origin: FitOrigin<'a>,
    pub frame: &'a Frame,
    /// The options that all groups share.
    pub request: &'a pb::FitRequest,
    /// The coverage of the intervals.
    pub level: f64,
    /// Whether the responses are fractions of trials.
    pub has_trials: bool,
    pub outcomes: Vec<(&'a Group, Result<pb::FitResponse, String>)>,
    /// What `--compare` asked for, by the label of each group that was fitted.
    pub comparisons: HashMap<Option<&'a str>, Vec<FactorComparison>>,
}

/// The differences between all pairs of a factor's levels.
pub struct FactorComparison {
    pub factor: String,
    pub pairs: Vec<pb::Comparison>,
}

impl FactorComparison {
    /// Each pair as a line of a summary, which is named as in `b - a`.
    pub fn lines(&self) -> impl Iterator<Item = pb::Coefficient> {
        self.pairs.iter().map(|pair| pb::Coefficient {
            name: format!("{} - {}", pair.level, pair.baseline),
            estimate: pair.estimate,
            standard_error: pair.standard_error,
            lower: pair.lower,
            upper: pair.upper,
            p_value: pair.p_value,
            ..Default::default()
        })
    }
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

impl Results<'_> {
    /// The groups that were fitted.
    pub fn fits(&self) -> impl Iterator<Item = (&Group, &pb::FitResponse)> {
        self.outcomes.iter().filter_map(|(group, outcome)| Some((*group, outcome.as_ref().ok()?)))
    }

    pub fn compared<'r>(&'r self, group: &'r Group) -> impl Iterator<Item = &'r FactorComparison> {
        let by_label: &HashMap<Option<&str>, _> = &self.comparisons;
        by_label.get(&group.label.as_deref()).into_iter().flatten()
    }

    /// The columns that the errors of `reply` are clustered by, whether given or chosen by the fit.
    pub fn clustered_by(&self, reply: &pb::FitResponse) -> Option<String> {
        let chosen = Some(reply.clustered_by.as_str()).filter(|names| !names.is_empty());
        Some(self.frame.cluster_names().chain(chosen).join(" and ")).filter(|all| !all.is_empty())
    }

    pub fn task(&self) -> FitTask {
        FitTask::of(self.request)
    }

    pub fn table(&self) -> Option<&FileTable<'_>> {
        let FitOrigin::Table { table, .. } = self.origin else { return None };
        Some(table)
    }

    pub fn design(&self) -> Option<&FileFormula> {
        let FitOrigin::Table { design, .. } = self.origin else { return None };
        Some(design)
    }

    pub fn coding(&self) -> Option<LibsvmCoding> {
        let FitOrigin::Libsvm { coding, .. } = self.origin else { return None };
        Some(coding)
    }

    /// The formula, or what stands for one in a LIBSVM file.
    pub fn title(&self) -> String {
        match self.origin {
            FitOrigin::Table { design, .. } => design.formula.clone(),
            FitOrigin::Libsvm { coding, columns } => {
                let first = usize::from(coding.first_index);
                format!("label ~ features {first} to {}", first + columns - 1)
            }
        }
    }

    /// The name of the feature at `place` in `model`, or its index in a LIBSVM file.
    pub fn feature_name(&self, model: &pb::Model, place: usize) -> String {
        let first = self.coding().map_or(0, |coding| usize::from(coding.first_index));
        model.feature_names.get(place).cloned().unwrap_or_else(|| (first + place).to_string())
    }

    /// Whether `reply` is of a linear model that was not asked for a summary, lest it be too long.
    pub fn lacks_summary(&self, reply: &pb::FitResponse) -> bool {
        self.request.level.is_none() && reply.quantiles.is_empty()
    }

    /// The lines of a fit's summary. Those of several quantiles are named as in `0.9:x`.
    pub fn coefficients(&self, reply: &pb::FitResponse) -> Vec<pb::Coefficient> {
        if let Some(model) = reply.model.as_ref().filter(|_| self.lacks_summary(reply)) {
            return brief::lines(self, model);
        }
        let of_quantiles = quantiles(reply).flat_map(|(tau, own)| {
            own.summary.iter().map(move |line| pb::Coefficient {
                name: format!("{tau}:{}", line.name),
                ..line.clone()
            })
        });
        reply.summary.iter().cloned().chain(of_quantiles).collect_vec()
    }

    /// The labels of a fit's classes, if it has any. Of two with one score, the negative one is first.
    pub fn classes(&self, reply: &pb::FitResponse) -> Option<Vec<String>> {
        let model = reply.model.as_ref()?;
        let labels = match self.coding().and_then(|coding| coding.labels) {
            Some(labels) => labels.iter().map(i64::to_string).collect(),
            None if model.classes.is_empty() => model.formula.as_ref()?.response_levels.clone(),
            None => planes(model).into_iter().map(|plane| plane.label).collect(),
        };
        Some(labels).filter(|labels| !labels.is_empty())
    }

    /// The formula's left side.
    pub fn response(&self) -> &str {
        if self.coding().is_some() {
            return &self.frame.column(0).name;
        }
        let formula = self.fits().find_map(|(_, reply)| reply.model.as_ref()?.formula.as_ref());
        formula.map_or("", |formula| &formula.response)
    }

    /// The response's column, if the left side is just that.
    pub fn target(&self) -> Option<&FrameColumn> {
        let Some(design) = self.design() else { return Some(self.frame.column(0)) };
        let (name, column, _) = design.used.first()?;
        (name == self.response()).then(|| self.frame.column(*column))
    }

    /// Every column that the formula uses, the response's first.
    pub fn columns(&self) -> impl Iterator<Item = &FrameColumn> {
        self.design()
            .into_iter()
            .flat_map(|design| &design.used)
            .map(|(_, column, _)| self.frame.column(*column))
    }

    /// The column that the formula calls `name`.
    pub fn column(&self, name: &str) -> Option<&FrameColumn> {
        let (_, column, _) = self.design()?.used.iter().find(|used| used.0 == name)?;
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
