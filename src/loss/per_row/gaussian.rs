//! The likelihood of a normal distribution whose mean and variance are both predicted.

use std::f64::consts::TAU;

use super::plan::{Plan, Target};
use super::{Expansion, Output, RowLoss, Rows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;

/// (ln v + (m - y)² / v) / 2.
#[derive(Clone, Copy, Debug)]
pub struct GaussianNll {
    /// Whether the prediction holds ln v.
    pub from_log_variance: bool,
    /// Whether ln(2π) / 2 is added.
    pub full: bool,
}

impl RowLoss for GaussianNll {
    fn name(&self) -> &'static str {
        "gaussian_nll"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let Ok((samples, 2)) = batch.classes_last() else {
            return Err(batch
                .prediction
                .refuse_shape("prediction", "be [n, 2] or [n, ..., 2]: means and variances"));
        };
        batch.target_of_shape(samples, "one observation for each mean and variance")?;
        Ok(Plan::new(self.name(), batch, Domain::Any, Target::Values(Domain::Any), 8.0)
            .over(batch, samples.len()))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let constant = if self.full { TAU.ln() } else { 0.0 };
        for (row, (&[mean, spread], target)) in
            rows.predictions.as_chunks().0.iter().zip(&rows.targets).enumerate()
        {
            // The last is the derivative of ln v by the prediction.
            let (log_variance, precision, rate) = match self.from_log_variance {
                true => (spread, (-spread).exp(), 1.0),
                false if spread > 0.0 => (spread.ln(), spread.recip(), spread.recip()),
                false => return Err(rows.refuse_prediction(row, 1, "gaussian_nll takes variances above 0, or their logarithms with from_log_variance")),
            };
            let by_mean = (mean - target) * precision;
            let square = (mean - target) * by_mean;
            let bend = if self.from_log_variance { square / 2.0 } else { square - 0.5 };
            output.take(
                row,
                &Normal {
                    value: (log_variance + square + constant) / 2.0,
                    gradient: [by_mean, rate * (1.0 - square) / 2.0],
                    diagonal: [precision, bend * rate * rate],
                    cross: -by_mean * rate,
                },
            );
        }
        Ok(())
    }
}

/// Derivatives by the mean and by the variance.
struct Normal {
    value: f64,
    gradient: [f64; 2],
    diagonal: [f64; 2],
    cross: f64,
}

impl Expansion<f64> for Normal {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        out.copy_from_slice(&self.gradient);
    }

    fn diagonal(&self, out: &mut [f64]) {
        out.copy_from_slice(&self.diagonal);
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        out.copy_from_slice(
            &[0, 1].map(|own| self.diagonal[own] * vector[own] + self.cross * vector[1 - own]),
        );
    }
}
