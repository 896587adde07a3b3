//! The Kullback-Leibler divergence between distributions over classes.

use itertools::izip;

use super::log_probability::{ManyClasses, Scores};
use super::plan::Plan;
use super::{Output, RowLoss, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::numeric::slices::{map_in_place, total};
use crate::numeric::{Elementary, Float, Real, dispatch_interleaved};

/// The Kullback-Leibler divergence of the prediction from the target.
#[derive(Clone, Copy, Debug)]
pub struct KlDivergence {
    /// What the prediction holds.
    pub scores: Scores,
    /// Whether the target holds logarithms.
    pub log_target: bool,
    /// The axis of the classes: usually 1, and -1 is the last.
    pub class_axis: i64,
}

impl KlDivergence {
    /// For a prediction that holds logarithms. The loss is linear in those, and has no hessian.
    #[inline(always)]
    fn on_logarithms<R: Real<Scalar = f64>, T: Float>(
        &self,
        simd: R::Simd,
        rows: &SampleRows<'_, T>,
        output: &mut Output<'_, T>,
    ) {
        let mut masses = vec![0.0; rows.targets.len()];
        masses.iter_mut().zip(&rows.targets).for_each(|(mass, target)| *mass = target.to_f64());
        let mut terms = masses.clone();
        if self.log_target {
            map_in_place(
                simd,
                &mut masses,
                #[inline(always)]
                |log: R| log.exp(),
            );
        } else {
            map_in_place(
                simd,
                &mut terms,
                #[inline(always)]
                |mass: R| mass.ln(),
            );
        }
        for (term, &mass, log) in izip!(&mut terms, &masses, &rows.predictions) {
            *term = if mass > 0.0 { mass * (*term - log.to_f64()) } else { 0.0 };
        }
        for (value, terms) in output.values.iter_mut().zip(terms.chunks_exact(rows.width)) {
            *value = total(terms);
        }
        for (slope, mass) in output.gradients.iter_mut().zip(&masses) {
            *slope = T::from_f64(-mass);
        }
    }
}

impl RowLoss for KlDivergence {
    fn name(&self) -> &'static str {
        "kl_divergence"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        if self.scores == Scores::Logits {
            batch.require_rival_classes("binary_cross_entropy")?;
        }
        let axes = batch.classes_last()?.0.len();
        let target = batch.target_values(if self.log_target {
            Domain::Logit
        } else {
            Domain::NonNegative
        })?;
        Ok(Plan {
            runs_in_f32: self.scores == Scores::LogProbabilities
                && batch.required_target()?.dtype().is_narrow(),
            ..Plan::new(self.name(), batch, self.scores.domain(), target, 10.0).over(batch, axes)
        })
    }

    fn class_axis(&self) -> Option<i64> {
        Some(self.class_axis)
    }

    /// In `f64` for any input, as the divergence is a small difference of two entropies.
    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        if self.scores == Scores::LogProbabilities {
            dispatch_interleaved!(rows.context.isa(), simd, R of f64 => {
                self.on_logarithms::<R, f64>(simd, rows, output)
            });
            return Ok(());
        }
        let mut targets = rows.targets.clone();
        if self.log_target {
            targets.iter_mut().for_each(|target| *target = target.exp());
        }
        let masses = targets.chunks_exact(rows.width).enumerate();
        if self.scores != Scores::Logits {
            masses.for_each(|(row, masses)| self.scores.give(rows, row, masses, true, output));
            return Ok(());
        }
        let (softmaxes, mut terms) = (rows.softmaxes(), targets.clone());
        dispatch_interleaved!(rows.context.isa(), simd, R of f64 => {
            map_in_place(simd, &mut terms, #[inline(always)] |y: R| times_own_log(y))
        });
        for ((row, masses), terms) in masses.zip(terms.chunks_exact(rows.width)) {
            output.take(row, &ManyClasses::new(softmaxes.row(row), masses, total(terms)));
        }
        Ok(())
    }

    fn run_f32(&self, rows: &SampleRows<'_, f32>, output: &mut Output<'_, f32>) {
        dispatch_interleaved!(rows.context.isa(), simd, R of f64 => {
            self.on_logarithms::<R, f32>(simd, rows, output)
        });
    }
}

#[inline(always)]
fn times_own_log<R: Real>(y: R) -> R {
    R::select(y.gt(0.0), y * y.ln(), 0.0)
}
