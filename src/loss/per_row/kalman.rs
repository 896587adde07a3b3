//! The likelihood of a Kalman filter, as a loss of its observations' offsets and variances.

use std::f64::consts::TAU;

use super::output::HessianForm;
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::numeric::StateSpace;
use crate::numeric::dual::Dual;
use crate::numeric::kalman::{ChannelStep, Scalar};

/// The negative log likelihood of series under a linear state-space model.
#[derive(Clone, Debug)]
pub struct KalmanNll(StateSpace);

impl KalmanNll {
    /// Refuses a `model` whose sizes do not agree.
    pub fn new(model: StateSpace) -> Result<Self> {
        model.checked().map(Self)
    }

    /// The places in a sample's prediction of a cell's offset and of its log variance.
    fn places(&self, cell: usize) -> [usize; 2] {
        let channels = self.0.channels();
        let offset = cell / channels * 2 * channels + cell % channels;
        [offset, offset + channels]
    }
}

/// The derivatives of the loss by a cell's offset and by the logarithm of its noise `variance`.
fn slopes<N: Scalar>(cell: &ChannelStep<N>, variance: N) -> [N; 2] {
    [
        N::from(0.0) - cell.error,
        variance * (cell.precision - cell.error * cell.error) * N::from(0.5),
    ]
}

impl RowLoss for KalmanNll {
    fn name(&self) -> &'static str {
        "kalman_nll"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let channels = self.0.channels();
        let form =
            format!("[n, t, {}]: an offset and a log variance for each channel", 2 * channels);
        let [steps, _] = batch.trailing_axes(&form, |[_, width]| width == 2 * channels)?;
        batch.target_of_shape(
            &[batch.prediction.shape()[0], steps, channels],
            "an observation for each step and channel",
        )?;
        Ok(Plan {
            nanoseconds: 1_000.0 + 2.0 * steps as f64 * self.0.nanoseconds(),
            scratch_bytes: (steps * channels * (176 + 16 * self.0.states())
                + 200 * self.0.transition.len()) as f64,
            ..Plan::new(self.name(), batch, Domain::Any, Target::Values(Domain::Any), 0.0)
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let (prediction, target) = (rows.prediction(row), rows.target(row));
            let steps = target.len() / self.0.channels();
            let observe = |cell: usize| {
                let [offset, logarithm] = self.places(cell).map(|place| prediction[place]);
                (target[cell] - offset, logarithm.exp())
            };
            let cells =
                self.0.smooth(steps, |cell| Some(observe(cell)), false, rows.context)?.cells;
            let innovations = cells.iter().filter_map(|cell| cell.innovation);
            output.values[row] = innovations
                .map(|(e, variance)| ((TAU * variance).ln() + e * (e / variance)) / 2.0)
                .sum();
            for (place, cell) in cells.iter().enumerate() {
                let ([offset, logarithm], variance) = (self.places(place), observe(place).1);
                let [by_offset, by_logarithm] = slopes(cell, variance);
                if let gradient @ [_, ..] = output.gradient(row) {
                    (gradient[offset], gradient[logarithm]) = (by_offset, by_logarithm);
                }
                if output.form == HessianForm::Diagonal {
                    let (diagonal, share) =
                        (&mut output.hessians[row * output.width..], variance * cell.precision);
                    diagonal[offset] = cell.precision;
                    diagonal[logarithm] =
                        by_logarithm + share * (variance * cell.error.powi(2) - share / 2.0);
                }
            }
            if output.form == HessianForm::Diagonal {
                continue;
            }
            output.take_products(row, rows.context, |vector, out| {
                let moved = |cell: usize| {
                    let ((value, variance), [offset, logarithm]) =
                        (observe(cell), self.places(cell));
                    (
                        Dual { value, slopes: [-vector[offset]] },
                        Dual { value: variance, slopes: [variance * vector[logarithm]] },
                    )
                };
                // Only a cancellation fails it, which the caller then reports.
                let Ok(smoothed) =
                    self.0.smooth(steps, |cell| Some(moved(cell)), false, rows.context)
                else {
                    return;
                };
                for (place, cell) in smoothed.cells.iter().enumerate() {
                    let [offset, logarithm] = self.places(place);
                    [out[offset], out[logarithm]] =
                        slopes(cell, moved(place).1).map(|slope| slope.slopes[0]);
                }
            })?;
        }
        Ok(())
    }
}
