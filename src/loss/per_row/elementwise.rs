//! A loss of single elements that is no pointwise one, since it depends on an element's place.

use itertools::izip;

use super::output::HessianForm;
use super::plan::Plan;
use super::{Output, RowLoss, SampleRows};
use crate::error::{Error, Reason, Result};
use crate::loss::parameter::{each, fraction, non_negative};
use crate::loss::pointwise::Span;
use crate::loss::{Batch, BinaryCrossEntropy, PointwiseLoss};

/// The binary cross-entropy, with a weight of its own on the positive term of each class.
#[derive(Clone, Debug)]
pub struct MultilabelCrossEntropy {
    plain: PointwiseLoss,
    positive_weights: Vec<f64>,
    label_smoothing: f64,
}

impl MultilabelCrossEntropy {
    const WEIGHTS: &str = "class_positive_weight";

    /// Takes a weight of at least 0 for each index of the prediction's last axis, or of its last few.
    pub fn new(
        positive_weights: Vec<f64>,
        label_smoothing: f64,
        from_probabilities: bool,
    ) -> Result<Self> {
        let plain = BinaryCrossEntropy::default();
        Ok(Self {
            plain: if from_probabilities { plain.on_probabilities().into() } else { plain.into() },
            positive_weights: each(Self::WEIGHTS, positive_weights, non_negative)?,
            label_smoothing: fraction("label_smoothing", label_smoothing)?,
        })
    }
}

impl RowLoss for MultilabelCrossEntropy {
    fn name(&self) -> &'static str {
        self.plain.name()
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let (shape, count) = (batch.prediction.shape(), self.positive_weights.len());
        if count == 0
            || !(0..=shape.len()).any(|first| shape[first..].iter().product::<usize>() == count)
        {
            let problem = format!(
                "has {count} entries; it must have {}, one a class",
                shape[shape.len() - 1]
            );
            return Err(Error::new(
                Reason::InvalidParameter,
                format!("loss.{}.{}", self.name(), Self::WEIGHTS),
                problem,
            ));
        }
        let variable = self.plain.variable();
        let plan = Plan::new(
            self.name(),
            batch,
            variable.prediction(),
            batch.target_values(variable.target())?,
            10.0,
        );
        Ok(plan.over(batch, shape.len()))
    }

    /// It adds up the plain loss against 1 and against 0, each weighed by its part of the target.
    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (kept, spread) = (1.0 - self.label_smoothing, self.label_smoothing / 2.0);
        for is_positive in [true, false] {
            let mass = |(sample, target): (&usize, &f64)| match is_positive {
                true => {
                    (target.max(0.0) * kept + spread)
                        * self.positive_weights[sample % self.positive_weights.len()]
                }
                false => (1.0 - target.max(0.0)) * kept + spread,
            };
            let masses: Vec<_> = izip!(rows.samples, &rows.targets).map(mass).collect();
            let labels = vec![f64::from(is_positive); rows.count];
            let lengths = [
                rows.count,
                output.gradients.len(),
                if output.form == HessianForm::None { 0 } else { rows.count },
            ];
            let [mut values, mut gradient, mut hessian] = lengths.map(|length| vec![0.0; length]);
            let span = Span {
                weight: bytemuck::cast_slice(&masses),
                vector: bytemuck::cast_slice(output.vectors),
                values: &mut values,
                gradient: &mut gradient,
                hessian: &mut hessian,
                ..Span::new(&rows.predictions, &labels)
            };
            self.plain.run(rows.context.isa(), span);
            izip!(&mut output.values, values, masses)
                .for_each(|(sum, value, mass)| *sum += mass * value);
            izip!(&mut output.gradients, gradient).for_each(|(sum, slope)| *sum += slope);
            izip!(&mut output.hessians, hessian).for_each(|(sum, curvature)| *sum += curvature);
        }
        Ok(())
    }
}
