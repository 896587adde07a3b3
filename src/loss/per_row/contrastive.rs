//! The contrastive loss of a pair of vectors.

use itertools::izip;

use super::plan::Plan;
use super::triplet::norm;
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::non_negative;

/// Pulls similar pairs together, and pushes others apart up to a margin (Hadsell et al. 2006).
#[derive(Clone, Copy, Debug)]
pub struct Contrastive {
    margin: f64,
}

impl Contrastive {
    /// Takes `margin` at least 0.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)? })
    }
}

impl RowLoss for Contrastive {
    fn name(&self) -> &'static str {
        "contrastive"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 2, d]", |[operands, _]| operands == 2)?;
        Ok(Plan::new(self.name(), batch, Domain::Any, batch.target_labels()?, 2.0))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let length = rows.width / 2;
        let mut direction = vec![0.0; length];
        for (row, &label) in rows.targets.iter().enumerate() {
            let (first, second) = rows.prediction(row).split_at(length);
            izip!(&mut direction, first, second).for_each(|(out, a, b)| *out = a - b);
            let (distance, is_similar) = (norm(&direction, 2.0), label > 0.0);
            let stretch = if is_similar { distance } else { (distance - self.margin).min(0.0) };
            output.values[row] = 0.5 * stretch * stretch;
            if is_similar || (0.0 < distance && distance <= self.margin) {
                direction
                    .iter_mut()
                    .filter(|_| distance > 0.0)
                    .for_each(|entry| *entry /= distance);
                let across = if is_similar { 1.0 } else { stretch / distance };
                output.take(row, &Spring { direction: &direction, stretch, across });
            }
        }
        Ok(())
    }
}

/// Half the square of how far two vectors are from where they would cost nothing.
struct Spring<'a> {
    /// The unit vector from the second to the first; 0 if they coincide.
    direction: &'a [f64],
    stretch: f64,
    /// The curvature across that direction. Along it, it is 1.
    across: f64,
}

/// Writes `amounts` for the first vector, and `sign` times them for the second.
fn write_pair(amounts: impl Iterator<Item = f64>, sign: f64, out: &mut [f64]) {
    let (first, second) = out.split_at_mut(out.len() / 2);
    izip!(first, second, amounts)
        .for_each(|(first, second, amount)| (*first, *second) = (amount, sign * amount));
}

impl SampleDerivatives<f64> for Spring<'_> {
    fn value(&self) -> f64 {
        0.5 * self.stretch * self.stretch
    }

    fn gradient(&self, out: &mut [f64]) {
        write_pair(self.direction.iter().map(|u| u * self.stretch), -1.0, out);
    }

    fn diagonal(&self, out: &mut [f64]) {
        write_pair(self.direction.iter().map(|u| u * u + self.across * (1.0 - u * u)), 1.0, out);
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let moves = || {
            izip!(self.direction, vector, &vector[self.direction.len()..])
                .map(|(u, a, b)| (u, a - b))
        };
        let along: f64 = moves().map(|(u, apart)| u * apart).sum();
        write_pair(
            moves().map(|(u, apart)| u * along + self.across * (apart - u * along)),
            -1.0,
            out,
        );
    }
}
