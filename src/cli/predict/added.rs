//! The columns that predictions add to each row.

use indexmap::IndexSet;
use itertools::{Itertools, chain, izip};

use crate::api::pb;
use crate::cli::backend::numbers;
use crate::cli::models::{planes, score_scale};
use crate::cli::sheet;

const ENDS: [&str; 4] =
    ["confidence_lower", "confidence_upper", "prediction_lower", "prediction_upper"];

const OF_A_SCORE: [&str; 3] = ["score_difference", "score_lower", "score_upper"];

/// What is predicted of each row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quantity {
    Fitted,
    /// The x that gives its response.
    Inverse,
    /// Its fitted value less that of a baseline.
    Difference,
}

/// The columns of all the models together. Groups may differ in their classes or their intervals.
pub(super) struct AddedColumns {
    has_class: bool,
    names: IndexSet<String>,
    quantity: Quantity,
    /// Those of a model of two classes that was fitted to a LIBSVM file.
    labels: Option<[i64; 2]>,
}

/// One row's results. One that was skipped has none.
#[derive(Clone, Default)]
pub(super) struct PredictedRow {
    pub class: Option<String>,
    numbers: Vec<Option<f64>>,
}

impl AddedColumns {
    pub fn new(models: &[&pb::Model], quantity: Quantity, labels: Option<[i64; 2]>) -> Self {
        let has_class = quantity == Quantity::Fitted
            && (labels.is_some() || models.iter().any(|model| !model.classes.is_empty()));
        let mut added = Self { has_class, names: IndexSet::new(), quantity, labels };
        added.names = models.iter().flat_map(|model| added.names_of(model)).collect();
        added
    }

    pub fn headings(&self) -> Vec<String> {
        let names = self.names.iter().map(|name| sheet::inert(name));
        self.has_class.then(|| "class".to_owned()).into_iter().chain(names).collect()
    }

    pub fn cells<'a>(&self, row: &'a PredictedRow) -> impl Iterator<Item = String> + use<'a> {
        let class = self.has_class.then(|| sheet::inert(row.class.as_deref().unwrap_or_default()));
        let number = |place| sheet::number(row.numbers.get(place).copied().flatten());
        class.into_iter().chain((0..self.names.len()).map(number))
    }

    /// The names of the numbers that `model` gives, in the order of its reply.
    fn names_of(&self, model: &pb::Model) -> Vec<String> {
        let of_class = if model.link() == pb::Link::Unspecified { "score" } else { "probability" };
        let prefix = if self.quantity == Quantity::Difference { "difference_" } else { "" };
        if !model.classes.is_empty() {
            return planes(model)
                .iter()
                .map(|plane| format!("{prefix}{of_class}_{}", plane.label))
                .collect();
        }
        if !model.quantiles.is_empty() {
            let has_errors = model.quantiles.iter().all(|plane| plane.uncertainty.is_some());
            let suffixes = &["", "_lower", "_upper"][..if has_errors { 3 } else { 1 }];
            let each = suffixes.iter().cartesian_product(&model.quantiles);
            return each
                .map(|(suffix, plane)| format!("{prefix}quantile_{}{suffix}", plane.tau))
                .collect();
        }
        let has_noise =
            (model.uncertainty.as_ref().map(|known| known.error_degrees_of_freedom > 0.0))
                .or(model.posterior.as_ref().map(|drawn| !drawn.errors.is_empty()));
        let ends = has_noise.map_or(0, |has_noise| if has_noise { 4 } else { 2 });
        let (first, ends, of_score) = match (self.quantity, self.labels) {
            (Quantity::Difference, _) => {
                let ends = ends.min(2);
                ("difference", ends, score_scale(model).map_or(0, |_| 1 + ends))
            }
            (_, Some(_)) => (of_class, ends, 0),
            (Quantity::Inverse, None) => ("inverse", ends, 0),
            (Quantity::Fitted, None) => ("fitted", ends, 0),
        };
        let names = [first].into_iter().chain(ENDS.into_iter().take(ends));
        names.chain(OF_A_SCORE.into_iter().take(of_score)).map(str::to_owned).collect()
    }

    /// The rows of the `reply` that `model` gave.
    pub fn rows(&self, model: &pb::Model, reply: pb::PredictResponse) -> Vec<PredictedRow> {
        let width = model.quantiles.len().max(model.classes.len()).max(1);
        let places = self
            .names_of(model)
            .iter()
            .filter_map(|name| self.names.get_index_of(name))
            .collect_vec();
        let ends = |interval: Option<pb::Interval>| {
            interval.into_iter().flat_map(|interval| [interval.lower, interval.upper])
        };
        let tensors = chain!(
            [reply.response],
            ends(reply.confidence),
            ends(reply.prediction),
            [reply.score.clone()],
            ends(reply.score_confidence)
        );
        let tensors = tensors.map(|own| numbers(&own)).collect_vec();
        let planes = planes(model);
        let class = |scores: &[f64]| match self.labels {
            _ if !model.classes.is_empty() => {
                // A tie goes to the first class.
                let best = scores.iter().position_min_by(|a, b| b.total_cmp(a))?;
                Some(planes[best].label.clone())
            }
            Some(labels) => Some(labels[usize::from(scores[0] > 0.0)].to_string()),
            None => None,
        };
        // A response beyond the curve has NaN for its x, and an interval with no end has the largest double.
        let is_known = |x: &f64| self.quantity != Quantity::Inverse || x.abs() < f64::MAX;
        let row = |(row, scores): (usize, &[f64])| {
            let mut numbers = vec![None; self.names.len()];
            let own = tensors.iter().flat_map(|all| all.iter().skip(row * width).take(width));
            izip!(&places, own)
                .for_each(|(&place, &number)| numbers[place] = Some(number).filter(is_known));
            PredictedRow { class: class(scores), numbers }
        };
        numbers(&reply.score).chunks(width).enumerate().map(row).collect()
    }
}
