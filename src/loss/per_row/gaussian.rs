//! The likelihood of a normal distribution whose mean and variance are both predicted.

use std::f64::consts::TAU;

use itertools::izip;

use super::output::HessianForm;
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::numeric::slices::{every, map_in_place, total};
use crate::numeric::{Elementary, Float, Real, dispatch_interleaved};

/// (ln v + (m - y)² / v) / 2.
#[derive(Clone, Copy, Debug)]
pub struct GaussianNll {
    /// Whether the prediction holds ln v.
    pub from_log_variance: bool,
    /// Whether ln(2π) / 2 is added.
    pub full: bool,
    /// Whether a sample is several independent variables: their means, and then their variances.
    pub multivariate: bool,
}

impl GaussianNll {
    /// The first of the variances that is not above 0, by its row and its place in that.
    #[inline(always)]
    fn impossible_variance<T: Float>(&self, rows: &SampleRows<'_, T>) -> Option<(usize, usize)> {
        let (length, is_valid) = (rows.width / 2, |variance: T| variance > T::default());
        for row in (0..rows.count).filter(|_| !self.from_log_variance) {
            let variances = &rows.prediction(row)[length..];
            if !every(variances, is_valid) {
                return Some((row, length + variances.iter().position(|&own| !is_valid(own))?));
            }
        }
        None
    }

    /// In `f64` for any input, as the two terms may cancel.
    #[inline(always)]
    fn give<R: Real<Scalar = f64>, T: Float>(
        &self,
        simd: R::Simd,
        rows: &SampleRows<'_, T>,
        output: &mut Output<'_, T>,
    ) {
        let length = rows.width / 2;
        let [mut residuals, mut logs] = [(); 2].map(|()| vec![0.0; rows.targets.len()]);
        for (sample, targets, residuals, logs) in izip!(
            rows.predictions.chunks_exact(rows.width),
            rows.targets.chunks_exact(length),
            residuals.chunks_exact_mut(length),
            logs.chunks_exact_mut(length)
        ) {
            for (mean, spread, target, residual, log) in
                izip!(&sample[..length], &sample[length..], targets, residuals, logs)
            {
                (*residual, *log) = (mean.to_f64() - target.to_f64(), spread.to_f64());
            }
        }
        let mut precisions = logs.clone();
        if self.from_log_variance {
            map_in_place(
                simd,
                &mut precisions,
                #[inline(always)]
                |log: R| (-log).exp(),
            );
        } else {
            precisions.iter_mut().for_each(|variance| *variance = variance.recip());
            map_in_place(
                simd,
                &mut logs,
                #[inline(always)]
                |variance: R| variance.ln(),
            );
        }
        let constant = if self.full { TAU.ln() } else { 0.0 };
        let mut terms = logs;
        for (term, residual, precision) in izip!(&mut terms, &residuals, &precisions) {
            *term = (*term + residual * (residual * precision) + constant) / 2.0;
        }
        for (row, terms, residuals, precisions) in izip!(
            0..,
            terms.chunks_exact(length),
            residuals.chunks_exact(length),
            precisions.chunks_exact(length)
        ) {
            let from_log_variance = self.from_log_variance;
            output.take(
                row,
                &Normals { value: total(terms), residuals, precisions, from_log_variance },
            );
        }
    }
}

impl RowLoss for GaussianNll {
    fn name(&self) -> &'static str {
        "gaussian_nll"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let (observations, axes) = match (self.multivariate, batch.classes_last()) {
            (true, _) => {
                let form = "[n, 2, d]: means and variances";
                let [_, length] = batch.trailing_axes(form, |[operands, _]| operands == 2)?;
                (vec![batch.prediction.shape()[0], length], 1)
            }
            (false, Ok((samples, 2))) => (samples.to_vec(), samples.len()),
            (false, _) => {
                return Err(batch
                    .prediction
                    .refuse_shape("prediction", "be [n, 2] or [n, ..., 2]: means and variances"));
            }
        };
        let target =
            batch.target_of_shape(&observations, "one observation for each mean and variance")?;
        Ok(Plan {
            runs_in_f32: target.dtype().is_narrow() && HessianForm::of(batch) == HessianForm::None,
            ..Plan::new(self.name(), batch, Domain::Any, Target::Values(Domain::Any), 8.0)
                .over(batch, axes)
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        if let Some((row, place)) = self.impossible_variance(rows) {
            let allowed =
                "gaussian_nll takes variances above 0, or their logarithms with from_log_variance";
            return Err(rows.refuse_prediction(row, place, allowed));
        }
        dispatch_interleaved!(rows.context.isa(), simd, R of f64 => {
            self.give::<R, f64>(simd, rows, output)
        });
        Ok(())
    }

    fn run_f32(&self, rows: &SampleRows<'_, f32>, output: &mut Output<'_, f32>) {
        dispatch_interleaved!(rows.context.isa(), simd, R of f64 => {
            match self.impossible_variance(rows) {
                Some((row, _)) => output.values[row] = f64::NAN,
                None => self.give::<R, f32>(simd, rows, output),
            }
        });
    }
}

/// The variables of one sample.
struct Normals<'a> {
    value: f64,
    residuals: &'a [f64],
    precisions: &'a [f64],
    from_log_variance: bool,
}

/// The derivatives of one variable, by its mean and by its variance.
struct Normal {
    gradient: [f64; 2],
    diagonal: [f64; 2],
    cross: f64,
}

impl Normals<'_> {
    /// Writes what `entries` gives for each variable, from its place and its derivatives.
    #[inline(always)]
    fn write<T: Float>(&self, out: &mut [T], entries: impl Fn(usize, Normal) -> [f64; 2]) {
        let (of_means, of_variances) = out.split_at_mut(self.residuals.len());
        for (place, (of_mean, of_variance, &residual, &precision)) in
            izip!(of_means, of_variances, self.residuals, self.precisions).enumerate()
        {
            let by_mean = residual * precision;
            let square = residual * by_mean;
            // The rate is the derivative of ln v by the prediction.
            let (rate, bend) = match self.from_log_variance {
                true => (1.0, square / 2.0),
                false => (precision, square - 0.5),
            };
            let normal = Normal {
                gradient: [by_mean, rate * (1.0 - square) / 2.0],
                diagonal: [precision, bend * rate * rate],
                cross: -by_mean * rate,
            };
            let [first, second] = entries(place, normal);
            (*of_mean, *of_variance) = (T::from_f64(first), T::from_f64(second));
        }
    }
}

impl<T: Float> SampleDerivatives<T> for Normals<'_> {
    #[inline(always)]
    fn value(&self) -> f64 {
        self.value
    }

    #[inline(always)]
    fn gradient(&self, out: &mut [T]) {
        self.write(out, |_, normal| normal.gradient);
    }

    fn diagonal(&self, out: &mut [T]) {
        self.write(out, |_, normal| normal.diagonal);
    }

    fn product(&self, vector: &[T], out: &mut [T]) {
        self.write(out, |place, normal| {
            let moves = [place, self.residuals.len() + place].map(|own| vector[own].to_f64());
            [0, 1].map(|own| normal.diagonal[own] * moves[own] + normal.cross * moves[1 - own])
        });
    }
}
