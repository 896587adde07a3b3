//! A weighted sum of losses over one prediction and target.

use std::sync::Arc;

use itertools::izip;

use super::output::HessianForm;
use super::plan::Plan;
use super::{Output, RowLoss, SampleRows, class_axis};
use crate::error::{Error, Reason, Result};
use crate::loss::parameter::non_negative;
use crate::loss::pointwise::Span;
use crate::loss::{Batch, Kind, Loss, PointwiseLoss};
use crate::numeric::linear_algebra::add_scaled;

/// Several losses as one. Beside a per-row term, a pointwise one is averaged over the row first.
#[derive(Clone, Debug)]
pub struct WeightedSum {
    terms: Vec<(f64, Arc<dyn RowLoss>)>,
    /// The time of all terms at one element, if all are pointwise.
    pointwise_nanoseconds: Option<f64>,
}

impl WeightedSum {
    /// The most terms that a sum may have.
    pub const MAX_TERMS: usize = 32;
    const NAME: &str = "weighted_sum";

    /// Takes each term's weight, at least 0, with its loss. None may be a sum, or weigh its own samples.
    pub fn new(terms: Vec<(f64, Loss)>) -> Result<Self> {
        if !(1..=Self::MAX_TERMS).contains(&terms.len()) {
            return Err(Error::new(
                Reason::InvalidParameter,
                "terms",
                format!("has {} entries; it must have from 1 to {}", terms.len(), Self::MAX_TERMS),
            ));
        }
        let each = terms.iter().map(|(_, loss)| Some(1.0 + loss.as_pointwise()?.nanoseconds()));
        let pointwise_nanoseconds = each.sum();
        let terms = terms.into_iter().enumerate().map(|(index, (weight, loss))| {
            term(weight, loss).map_err(|error| error.within(&format!("terms[{index}]")))
        });
        Ok(Self { terms: terms.collect::<Result<_>>()?, pointwise_nanoseconds })
    }

    /// The same for pointwise terms, as a pointwise loss, which fits and boosting take.
    pub fn pointwise(terms: Vec<(f64, PointwiseLoss)>) -> Result<PointwiseLoss> {
        Self::new(terms.iter().map(|(weight, loss)| (*weight, loss.clone().into())).collect())?;
        PointwiseLoss::sum(Self::NAME, terms)
    }
}

fn term(weight: f64, loss: Loss) -> Result<(f64, Arc<dyn RowLoss>)> {
    let loss = match loss.0 {
        Kind::Pointwise(loss) => Arc::new(Averaged(loss)),
        Kind::PerRow(loss) => loss,
    };
    let refuse = |field: &str, why| Err(Error::unsuitable(why).within(field).within("loss"));
    match loss.own_weighting() {
        _ if loss.name() == WeightedSum::NAME => {
            refuse(loss.name(), "a term may not be a sum itself")
        }
        Some(parameter) => refuse(
            &format!("{}.{parameter}", loss.name()),
            "the terms of a sum share one weight a sample",
        ),
        None => Ok((non_negative("weight", weight)?, loss)),
    }
}

impl RowLoss for WeightedSum {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let plan_of = |loss: &dyn RowLoss| {
            let has_pixels =
                class_axis::position(loss, batch)?.is_some() && batch.prediction.shape().len() > 2;
            match (!has_pixels).then(|| loss.plan(batch)).transpose()? {
                Some(plan) if plan.sample_axes == 1 => Ok(plan),
                _ => Err(batch.prediction.refuse_shape("prediction", format_args!("have one sample of {} in each row, as the terms of a sum share their samples", loss.name()))),
            }
        };
        let mut sum = plan_of(&*self.terms[0].1)?;
        for (_, loss) in &self.terms[1..] {
            let plan = plan_of(&**loss)?;
            sum.demands.extend(plan.demands);
            sum.nanoseconds += plan.nanoseconds;
            sum.diagonal_is_slow |= plan.diagonal_is_slow;
            sum.scratch_bytes += plan.scratch_bytes;
        }
        if let Some(nanoseconds) = self.pointwise_nanoseconds {
            (sum.sample_axes, sum.nanoseconds) =
                (batch.prediction.shape().len(), 10.0 + nanoseconds);
        }
        Ok(Plan {
            runs_in_f32: false,
            is_fused: false,
            is_log_loss: false,
            weighs_samples: false,
            ..sum
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (weight, loss) in self.terms.iter().filter(|(weight, _)| *weight > 0.0) {
            let mut term = Output::new(rows.batch, rows.count, rows.width, output.vectors);
            loss.run(rows, &mut term)?;
            add_scaled(&mut output.values, *weight, &term.values);
            add_scaled(&mut output.gradients, *weight, &term.gradients);
            add_scaled(&mut output.hessians, *weight, &term.hessians);
        }
        Ok(())
    }
}

/// The mean of a pointwise loss over each sample.
#[derive(Debug)]
struct Averaged(PointwiseLoss);

impl RowLoss for Averaged {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let variable = self.0.variable();
        let (target, setup) = (batch.target_values(variable.target())?, self.0.extra_cost(0.0));
        let plan = Plan::new(
            self.name(),
            batch,
            variable.prediction(),
            target,
            2.0 + self.0.nanoseconds(),
        );
        Ok(Plan { scratch_bytes: setup.bytes + setup.bytes_a_thread, ..plan })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (width, length) = (rows.width, rows.predictions.len());
        let (mut values, mut diagonal) = (
            vec![0.0; length],
            vec![0.0; if output.form == HessianForm::None { 0 } else { length }],
        );
        let mut span = Span {
            vector: bytemuck::cast_slice(output.vectors),
            values: &mut values,
            gradient: &mut output.gradients,
            hessian: &mut diagonal,
            ..Span::new(&rows.predictions, &rows.targets)
        };
        span.normaliser.divisor = width as f64;
        self.0.run(rows.context.isa(), span);
        if let Some(place) = values.iter().position(|value| !value.is_finite())
            && let Some(why) = self.0.explain(rows.predictions[place], rows.targets[place])
        {
            return Err(rows.refuse_prediction(place / width, place % width, &why));
        }
        izip!(&mut output.values, values.chunks_exact(width)).for_each(|(mean, values)| {
            *mean = values.iter().map(|value| value / width as f64).sum()
        });
        if output.form != HessianForm::Block {
            output.hessians = diagonal;
            return Ok(());
        }
        for (block, diagonal) in
            izip!(output.hessians.chunks_exact_mut(width * width), diagonal.chunks_exact(width))
        {
            izip!(block.iter_mut().step_by(width + 1), diagonal)
                .for_each(|(entry, value)| *entry = *value);
        }
        Ok(())
    }
}
