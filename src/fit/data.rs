//! The caller's table, and which of its rows take part.

use std::ops::Range;

use crate::error::{Error, Number, Reason, Result};
use crate::loss::domain::Domain;
use crate::numeric::{Context, Isa, Tensor, chunks};

/// A table to fit.
#[derive(Clone, Debug)]
pub struct Data<'a> {
    /// `[n, p]`, or `[n]` for one feature. With none, the fit is of location and scale.
    pub features: Option<Tensor<'a>>,
    /// `[n]`.
    pub target: Tensor<'a>,
    /// `[n]` counts: 2 is the row twice.
    pub weight: Option<Tensor<'a>>,
    /// `[n]` inverse variances: the row is scaled by the root.
    pub precision: Option<Tensor<'a>>,
    /// Whether the model has a constant term.
    pub intercept: bool,
    /// Whether NaN in features or target drops the row instead of failing the fit.
    pub skip_missing: bool,
}

impl<'a> Data<'a> {
    /// Unweighted rows, fitted with an intercept.
    pub fn new(features: impl Into<Tensor<'a>>, target: impl Into<Tensor<'a>>) -> Self {
        Self { features: Some(features.into()), ..Self::location(target) }
    }

    /// A sample of which location and scale are wanted.
    pub fn location(target: impl Into<Tensor<'a>>) -> Self {
        Self {
            features: None,
            target: target.into(),
            weight: None,
            precision: None,
            intercept: true,
            skip_missing: false,
        }
    }

    /// At most about how many bytes a fit of it takes up.
    pub fn reply_bytes(&self, diagnostics: bool) -> f64 {
        let (rows, side) = (self.target.len() as f64, self.feature_count() as f64 + 1.0);
        512.0 + 16.0 * side * side.min(rows) + rows * if diagnostics { 48.0 } else { 24.0 }
    }

    pub(super) fn feature_count(&self) -> usize {
        self.features.as_ref().map_or(0, |features| features.shape().get(1).copied().unwrap_or(1))
    }

    /// Reads the features of one row.
    pub(super) fn read_row(&self, row: usize, out: &mut [f64]) {
        if let Some(features) = &self.features {
            features.copy_to(row * self.feature_count(), out);
        }
    }

    /// The features of these ascending rows as row-major float64, in place where they already are so.
    pub(super) fn feature_bytes<'s>(
        &'s self,
        rows: &[usize],
        scratch: &'s mut Vec<f64>,
    ) -> &'s [u8] {
        let (Some(features), width @ 1..) = (&self.features, self.feature_count()) else {
            return &[];
        };
        if rows[rows.len() - 1] - rows[0] == rows.len() - 1 {
            return features.bytes_as(rows[0] * width..(rows[0] + rows.len()) * width, scratch);
        }
        scratch.resize(rows.len() * width, 0.0);
        rows.iter()
            .zip(scratch.chunks_exact_mut(width))
            .for_each(|(&row, out)| self.read_row(row, out));
        bytemuck::cast_slice(scratch)
    }

    pub(super) fn check_lengths(&self) -> Result<()> {
        if let Some(features) = self.features.as_ref().filter(|features| features.shape().len() > 2)
        {
            return Err(features.refuse_shape("features", "be [n, p], or [n] for one feature"));
        }
        let count = self.features.as_ref().unwrap_or(&self.target).shape()[0];
        let columns = [
            ("target", Some(&self.target)),
            ("weight", self.weight.as_ref()),
            ("precision", self.precision.as_ref()),
        ];
        for (name, column) in columns {
            if let Some(column) = column.filter(|column| !column.has_shape(&[count])) {
                return Err(
                    column.refuse_shape(name, format_args!("have one entry a row, [{count}]"))
                );
            }
        }
        Ok(())
    }

    pub(super) fn check_shapes(&self) -> Result<()> {
        self.check_lengths()?;
        if self.feature_count() > MAX_FEATURES {
            return Err(Error::new(
                Reason::LimitExceeded,
                "features",
                format!("has {} columns; the limit is {MAX_FEATURES}", self.feature_count()),
            ));
        }
        if self.target.is_empty() {
            return Err(Error::new(Reason::TooFewRows, "target", "is empty; a fit needs rows"));
        }
        if !self.intercept && self.feature_count() == 0 {
            return Err(Error::new(
                Reason::MissingField,
                "features",
                "is required under no_intercept: there would be nothing to fit",
            ));
        }
        Ok(())
    }

    /// The rows in `range` that hold NaN or infinity.
    fn non_finite_rows(&self, range: Range<usize>, isa: Isa) -> Vec<usize> {
        let mut rows = Vec::new();
        for (tensor, width) in
            [(Some(&self.target), 1), (self.features.as_ref(), self.feature_count())]
        {
            if let Some(tensor) = tensor
                .filter(|tensor| !tensor.is_finite(range.start * width..range.end * width, isa))
            {
                rows.extend(
                    range
                        .clone()
                        .filter(|row| !tensor.is_finite(row * width..(row + 1) * width, isa)),
                );
            }
        }
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// Refuses a row that holds NaN or infinity, unless it is one to skip.
    pub(super) fn check_row(&self, row: usize) -> Result<()> {
        let width = self.feature_count();
        let features = self.features.iter().flat_map(|features| {
            (row * width..(row + 1) * width).map(move |index| ("features", features, index))
        });
        let mut cells = features.chain([("target", &self.target, row)]);
        if self.skip_missing && cells.clone().any(|(_, tensor, index)| tensor.get(index).is_nan()) {
            return Ok(());
        }
        cells.try_for_each(|(name, tensor, index)| Domain::Any.check("a fit", name, tensor, index))
    }
}

/// The rows that a fit uses: finite, and of positive weight and precision.
pub(super) struct Rows<'a> {
    pub data: &'a Data<'a>,
    /// Their places in the caller's table, ascending.
    pub kept: Vec<usize>,
    /// The places of the rows left out for holding NaN or, having no weight, infinity.
    pub skipped: Vec<usize>,
    /// The sum of their weights.
    pub count: f64,
}

impl<'a> Rows<'a> {
    pub fn select(data: &'a Data<'a>, context: &Context) -> Result<Self> {
        data.check_shapes()?;
        let length = data.target.len();
        let mut used = vec![true; length];
        for (name, factors) in [("weight", &data.weight), ("precision", &data.precision)] {
            let Some(factors) = factors else { continue };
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
        let piece = (1_usize << 17).div_ceil(data.feature_count() + 1);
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
        Ok(Self { data, kept, skipped, count })
    }

    /// The kept rows' entries of a column of the table.
    pub fn gather(&self, column: &Tensor<'_>) -> Vec<f64> {
        let all = column.to_vec(0..column.len());
        if self.kept.len() == all.len() {
            all
        } else {
            self.kept.iter().map(|&row| all[row]).collect()
        }
    }

    /// The number of coefficients, the intercept included.
    pub fn coefficient_count(&self) -> usize {
        self.data.feature_count() + usize::from(self.data.intercept)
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
        if data.weight.is_some()
            && self.count <= coefficients as f64
            && data.target.len() > coefficients
        {
            let problem = format!(
                "sums to {}, and must sum to more than the {coefficients} coefficients. Weights are counts: 2 is the row twice. For relative weights or inverse variances, use precision",
                Number(self.count)
            );
            return Err(Error::new(Reason::TooFewRows, "weight", problem));
        }
        let field = if data.features.is_some() { "features" } else { "target" };
        let problem = format!(
            "has {} usable rows for {coefficients} coefficients; without a penalty there must be more rows than coefficients",
            self.kept.len()
        );
        Err(Error::new(Reason::TooFewRows, field, problem))
    }
}

const MAX_FEATURES: usize = 1_000_000;

/// The most coefficients that are solved for at once. Time grows with the cube of their number.
pub(super) const MAX_COEFFICIENTS: usize = 4096;

pub(super) fn require_solvable(coefficients: usize) -> Result<()> {
    if coefficients <= MAX_COEFFICIENTS {
        return Ok(());
    }
    let problem = format!(
        "needs {coefficients} coefficients solved for at once; the limit is {MAX_COEFFICIENTS}. Use fewer features, or a larger l1 penalty"
    );
    Err(Error::new(Reason::LimitExceeded, "features", problem))
}
