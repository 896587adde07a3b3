//! Which of a table's rows take part in a fit.

use super::{Data, Layout};
use crate::error::{Error, Number, Reason, Result};
use crate::fit::limits::require_solvable;
use crate::loss::PointwiseLoss;
use crate::loss::domain::Labels;
use crate::loss::pointwise::LossVariable;
use crate::numeric::{Buffer, Context, Tensor, chunks};

/// The rows that a fit uses: finite, and of positive weight, precision and trials.
pub struct Rows<'a> {
    pub data: &'a Data<'a>,
    pub layout: &'a Layout,
    /// The table's target and offset. Under a loss of the residual, the offset has been subtracted
    /// from the target, and is `None`.
    pub target: Tensor<'a>,
    pub offset: Option<&'a Tensor<'a>>,
    /// Their places in the caller's table, ascending.
    pub kept: Vec<usize>,
    /// The places of the rows left out for holding NaN or, having no weight, infinity.
    pub skipped: Vec<usize>,
    /// How many observations they are: the sum of their counts.
    pub count: f64,
    /// For sampling weights, their mean, which counts as one observation.
    pub mean_weight: Option<f64>,
}

impl<'a> Rows<'a> {
    pub fn select(data: &'a Data<'a>, layout: &'a Layout, context: &Context) -> Result<Self> {
        data.check_shapes()?;
        let length = data.target.len();
        let mut used = vec![true; length];
        for (name, factors) in data.per_row.multipliers() {
            for (row, (used, factor)) in
                used.iter_mut().zip(factors.to_vec::<f64>(0..length)).enumerate()
            {
                if !(0.0..f64::INFINITY).contains(&factor) {
                    return Err(factors.refuse(name, row, "it must be finite and at least 0"));
                }
                *used &= factor > 0.0;
            }
            if !used.contains(&true) {
                return Err(Error::new(
                    Reason::TooFewRows,
                    name,
                    "is 0 for every row that could be fitted",
                ));
            }
        }
        let entries_a_row =
            data.sparse_features().map_or(data.feature_count(), |sparse| sparse.entries() / length);
        let piece = (1_usize << 17).div_ceil(entries_a_row + 1);
        let skipped = context
            .map(chunks(length, piece), |range| Ok(data.non_finite_rows(range, context.isa())))?
            .concat();
        for &row in &skipped {
            if std::mem::take(&mut used[row]) {
                data.check_row(row)?;
            }
        }
        let mut kept: Vec<usize> = (0..length).collect();
        if used.contains(&false) {
            kept.retain(|&row| used[row]);
        }
        if kept.is_empty() {
            return Err(Error::new(
                Reason::TooFewRows,
                "target",
                "has no row left once those with NaN are skipped",
            ));
        }
        let count = data
            .per_row
            .weight
            .as_ref()
            .map_or(kept.len() as f64, |weight| kept.iter().map(|&row| weight.get(row)).sum());
        if count.is_infinite() {
            return Err(Error::new(
                Reason::Overflow,
                "weight",
                "sums to more than a float64 holds",
            ));
        }
        Ok(Self {
            data,
            layout,
            target: data.target.clone(),
            offset: data.per_row.offset.as_ref(),
            kept,
            skipped,
            count,
            mean_weight: None,
        })
    }

    /// These rows, but for those at the places where `is_left_out`.
    pub fn without(self, is_left_out: &[bool]) -> Self {
        let places = || (0..self.kept.len()).filter(|&place| !is_left_out[place]);
        let (kept, weight) =
            (places().map(|place| self.kept[place]), places().map(|place| self.count_of(place)));
        let (kept, weight): (Vec<usize>, f64) = (kept.collect(), weight.sum());
        let count = if self.mean_weight.is_some() { kept.len() as f64 } else { weight };
        Self {
            mean_weight: self.mean_weight.map(|mean| mean * weight / count),
            kept,
            count,
            ..self
        }
    }

    /// The same fit with no offset, for a loss of the residual.
    pub fn with_offset_subtracted(self) -> Self {
        let Some(offset) = self.offset else { return self };
        let rest = (0..offset.len())
            .map(|row| (self.target.get(row) - offset.get(row)).clamp(f64::MIN, f64::MAX));
        Self { target: Buffer::collect(offset.len(), rest).into(), offset: None, ..self }
    }

    /// The relative rounding of a feature as it was sent.
    pub fn rounding(&self, feature: usize) -> f64 {
        let is_float32 = match self.layout.block_of(feature) {
            Some(block) => block.is_float32,
            None => {
                self.data.features.as_ref().is_some_and(|all| all.cells(0).1.dtype().is_narrow())
            }
        };
        if is_float32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// The kept rows' entries of a column of the table.
    pub fn gather(&self, column: &Tensor<'_>) -> Vec<f64> {
        let mut entries = vec![0.0; self.kept.len()];
        self.gather_into(column, &mut entries);
        entries
    }

    /// As [`Rows::gather`], into `out`.
    pub fn gather_into(&self, column: &Tensor<'_>, out: &mut [f64]) {
        if self.kept.len() == column.len() {
            return column.copy_to(0, out);
        }
        let all = column.to_vec(0..column.len());
        out.iter_mut().zip(&self.kept).for_each(|(out, &row)| *out = all[row]);
    }

    /// The root of each kept row's precision, which the row is multiplied by.
    pub fn precision_roots(&self) -> Option<Vec<f64>> {
        let precision = self.data.per_row.precision.as_ref()?;
        Some(self.gather(precision).into_iter().map(f64::sqrt).collect())
    }

    /// How many observations a kept row stands for.
    pub fn count_of(&self, row: usize) -> f64 {
        let given =
            self.data.per_row.weight.as_ref().map_or(1.0, |weight| weight.get(self.kept[row]));
        self.mean_weight.map_or(given, |mean| given / mean)
    }

    /// [`Rows::count_of`] each kept row, if there are weights.
    pub fn counts(&self) -> Option<Vec<f64>> {
        let mut counts = self.gather(self.data.per_row.weight.as_ref()?);
        self.mean_weight.iter().for_each(|mean| counts.iter_mut().for_each(|own| *own /= mean));
        Some(counts)
    }

    /// The number of observations, for an estimator whose weights may sum to less than their number.
    pub fn observations(&self) -> f64 {
        self.count.max(self.kept.len() as f64)
    }

    /// The number of coefficients, the intercept included.
    pub fn coefficient_count(&self) -> usize {
        self.data.feature_count() + usize::from(self.data.intercept)
    }

    /// Refuses targets that `loss` does not take, and a precision that it has no use for.
    pub fn check_targets(&self, loss: &PointwiseLoss) -> Result<()> {
        let (data, domain) = (self.data, loss.variable().target());
        if loss.variable() == LossVariable::Residual {
            return Ok(());
        }
        if data.per_row.precision.is_some() {
            let problem = format!(
                "scales residuals, and {} is not a function of the residual. For means of counts or amounts, use the estimator glm, which takes precision. For shares, use its trials",
                loss.name()
            );
            return Err(Error::new(Reason::InvalidParameter, "precision", problem));
        }
        self.kept
            .iter()
            .try_for_each(|&row| domain.check(loss.name(), "target", &data.target, row))?;
        if domain.is_label() {
            Labels::check(loss.name(), &data.target, self.kept.iter().copied())
        } else {
            Ok(())
        }
    }

    /// Refuses data that cannot determine the coefficients without a penalty.
    pub fn require_enough(&self) -> Result<()> {
        self.require_enough_for(self.coefficient_count())
    }

    pub fn require_enough_for(&self, coefficients: usize) -> Result<()> {
        let data = self.data;
        if self.kept.len() >= coefficients && self.count > coefficients as f64 {
            return require_solvable(coefficients);
        }
        if data.per_row.weight.is_some()
            && self.mean_weight.is_none()
            && self.count <= coefficients as f64
            && data.target.len() > coefficients
        {
            let problem = format!(
                "sums to {}, and must sum to more than the {coefficients} coefficients. These weights are counts: 2 is the row twice. For relative weights, set weight_kind to sampling",
                Number(self.count)
            );
            return Err(Error::new(Reason::TooFewRows, "weight", problem).naming("weight_kind"));
        }
        let field = if data.features.is_some() { "features" } else { "target" };
        let problem = format!(
            "has {} usable rows for {coefficients} coefficients; without a penalty there must be more rows than coefficients",
            self.kept.len()
        );
        Err(Error::new(Reason::TooFewRows, field, problem))
    }
}
