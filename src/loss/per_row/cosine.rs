//! The cosine distance.

use itertools::izip;

use super::plan::Plan;
use super::{Expansion, Output, RowLoss, Rows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::numeric::linear_algebra::{binade, dot};

/// 1 - cos(prediction, target); 1 where either is zero.
#[derive(Clone, Copy, Debug)]
pub struct Cosine;

impl RowLoss for Cosine {
    fn name(&self) -> &'static str {
        "cosine"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.class_count()?;
        Ok(Plan::new(self.name(), batch, Domain::Any, batch.target_values(Domain::Any)?, 6.0))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (mut unit, mut turn) = (vec![0.0; rows.width], vec![0.0; rows.width]);
        for row in 0..rows.count {
            let (Some(shrink), Some(_)) = (
                normalise(rows.prediction(row), &mut unit),
                normalise(rows.target(row), &mut turn),
            ) else {
                output.values[row] = 1.0;
                continue;
            };
            // Half the squared distance of the unit vectors stays accurate at small angles.
            let cosine = dot(&unit, &turn);
            izip!(&mut turn, &unit).for_each(|(turn, unit)| *turn = unit - *turn);
            let value = 0.5 * dot(&turn, &turn);
            izip!(&mut turn, &unit).for_each(|(turn, unit)| *turn -= value * unit);
            output.take(row, &Angle { value, cosine, shrink, unit: &unit, turn: &turn });
        }
        Ok(())
    }
}

/// Writes the direction of `vector`, and returns 1 over its length, unless it is zero.
fn normalise(vector: &[f64], unit: &mut [f64]) -> Option<f64> {
    let factor = binade(vector.iter().fold(0.0, |most, entry| entry.abs().max(most))).recip();
    izip!(&mut *unit, vector).for_each(|(unit, entry)| *unit = entry * factor);
    let length = Some(dot(unit, unit).sqrt()).filter(|&length| length > 0.0)?;
    unit.iter_mut().for_each(|unit| *unit /= length);
    Some(factor / length)
}

/// With u the prediction's direction and t = cos u - the target's, the hessian is
/// (cos (I - u u') - u t' - t u') over the squared length.
struct Angle<'a> {
    value: f64,
    cosine: f64,
    shrink: f64,
    unit: &'a [f64],
    turn: &'a [f64],
}

impl Expansion<f64> for Angle<'_> {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        izip!(out, self.turn).for_each(|(out, turn)| *out = turn * self.shrink);
    }

    fn diagonal(&self, out: &mut [f64]) {
        for (out, u, t) in izip!(out, self.unit, self.turn) {
            *out = (self.cosine * (1.0 - u * u) - 2.0 * u * t) * self.shrink * self.shrink;
        }
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let (along, across) = (dot(self.unit, vector), dot(self.turn, vector));
        for (out, u, t, v) in izip!(out, self.unit, self.turn, vector) {
            *out = (self.cosine * (v - u * along) - u * across - t * along)
                * self.shrink
                * self.shrink;
        }
    }
}
