//! Soft dynamic time warping.

use super::output::HessianForm;
use super::plan::{Plan, Target};
use super::warping::{Alignment, Series};
use super::{Output, RowLoss, SampleRows};
use crate::error::{Error, Reason, Result};
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::positive;

const MAX_TABLE_BYTES: f64 = (1 << 30) as f64;

/// Dynamic time warping with a soft minimum over alignments (Cuturi and Blondel 2017).
#[derive(Clone, Copy, Debug)]
pub struct SoftDtw {
    gamma: f64,
    divergence: bool,
}

impl SoftDtw {
    /// Takes `gamma` above 0. The `divergence` subtracts each series's distance from itself.
    pub fn new(gamma: f64, divergence: bool) -> Result<Self> {
        Ok(Self { gamma: positive("gamma", gamma)?, divergence })
    }
}

/// The number of series, their steps and their dimensions.
fn series_shape(shape: &[usize]) -> Option<[usize; 3]> {
    match *shape {
        [count, steps @ (1..)] => Some([count, steps, 1]),
        [count, steps @ (1..), dimensions] => Some([count, steps, dimensions]),
        _ => None,
    }
}

impl RowLoss for SoftDtw {
    fn name(&self) -> &'static str {
        "soft_dtw"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let (prediction, target) = (&batch.prediction, batch.required_target()?);
        let [count, steps, dimensions] = series_shape(prediction.shape())
            .ok_or_else(|| prediction.refuse_shape("prediction", "be [n, a] or [n, a, d]"))?;
        let matching = series_shape(target.shape())
            .filter(|other| (other[0], other[2]) == (count, dimensions));
        let [_, other_steps, _] = matching.ok_or_else(|| {
            target.refuse_shape(
                "target",
                format_args!("be [{count}, b, {dimensions}], with b at least 1"),
            )
        })?;

        let (a, b, extra) = (steps as f64, other_steps as f64, f64::from(self.divergence));
        let tables = if HessianForm::of(batch) == HessianForm::None {
            f64::from(batch.gradient)
        } else {
            2.0
        };
        let table_bytes = 24.0 * tables * (a * b + extra * a * a);
        if table_bytes > MAX_TABLE_BYTES {
            let problem = format!(
                "has {steps} steps against the target's {other_steps}, and their derivatives need a table of {:.0} MiB; the limit is {} MiB. Shorten or downsample the series, or ask for the value alone",
                table_bytes / 1_048_576.0,
                MAX_TABLE_BYTES / 1_048_576.0
            );
            return Err(Error::new(Reason::LimitExceeded, "prediction", problem));
        }
        Ok(Plan {
            nanoseconds: 1_000.0
                + 100.0 * (a + b)
                + (a * b + extra * (a * a + b * b)) * (8.0 + dimensions as f64),
            diagonal_is_slow: true,
            scratch_bytes: table_bytes + 128.0 * (a + b),
            ..Plan::new(self.name(), batch, Domain::Any, Target::Values(Domain::Any), 0.0)
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (dimensions, derivatives) = (
            rows.batch.prediction.shape().get(2).copied().unwrap_or(1),
            output.wants_derivatives(),
        );
        let align = |first, second, with_weights| {
            Alignment::new(first, second, self.gamma, None, with_weights, rows.context)
        };
        let series: Vec<_> = (0..rows.count)
            .map(|row| {
                [rows.prediction(row), rows.target(row)]
                    .map(|values| Series::new(values, dimensions))
            })
            .collect();
        let still = Series::new(&vec![0.0; rows.target(0).len()], dimensions);
        for (row, [prediction, target]) in series.iter().enumerate() {
            let between = align(prediction, target, derivatives)?;
            // Both ends of this one move with the prediction, which doubles its half.
            let within =
                self.divergence.then(|| align(prediction, prediction, derivatives)).transpose()?;
            output.values[row] = match &within {
                Some(within) => {
                    between.value - within.value.midpoint(align(target, target, false)?.value)
                }
                None => between.value,
            };
            if let gradient @ [_, ..] = output.gradient(row) {
                between.add_gradient(1.0, gradient);
                within.iter().for_each(|within| within.add_gradient(-1.0, gradient));
            }
            output.take_products(row, rows.context, |vector, out| {
                let moved = Series::new(vector, dimensions);
                between.add_product([&moved, &still], 1.0, out);
                within.iter().for_each(|within| within.add_product([&moved, &moved], -1.0, out));
            })?;
        }
        Ok(())
    }
}
