//! Losses of the cosine between two vectors.

use super::plan::Plan;
use super::sphere::{Curvature, Directions, OnSphere};
use super::{Output, RowLoss, Rows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::finite;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::slices::sum_pairs;

/// One minus the cosine of two directions, in a form that stays accurate at small angles.
fn cosine_distance(first: &[f64], second: &[f64]) -> f64 {
    0.5 * sum_pairs(first, second, |a, b| (a - b) * (a - b))
}

/// 1 - cos(prediction, target); 1 where either is zero.
#[derive(Clone, Copy, Debug)]
pub struct Cosine;

impl RowLoss for Cosine {
    fn name(&self) -> &'static str {
        "cosine"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.list_length("vector")?;
        Ok(Plan::new(self.name(), batch, Domain::Any, batch.target_values(Domain::Any)?, 8.0))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let [own, aim] = [rows.prediction(row), rows.target(row)]
                .map(|vector| Directions::new(vector, rows.width));
            if own.has_zero() || aim.has_zero() {
                output.values[row] = 1.0;
                continue;
            }
            // As half the squared distance of the directions, whose gradient does not cancel at small angles.
            let mut slopes = own.unit(0).to_vec();
            add_scaled(&mut slopes, -1.0, aim.unit(0));
            output.take(
                row,
                &OnSphere::new(
                    cosine_distance(own.unit(0), aim.unit(0)),
                    &own,
                    slopes,
                    Identity(own.unit(0)),
                ),
            );
        }
        Ok(())
    }
}

/// The curvature of half the squared distance from this direction to a fixed point.
struct Identity<'a>(&'a [f64]);

impl Curvature for Identity<'_> {
    fn product(&self, moves: &[f64], out: &mut [f64]) {
        add_scaled(out, 1.0, moves);
    }

    fn diagonal(&self, out: &mut [f64]) {
        out.iter_mut().zip(self.0).for_each(|(out, u)| *out += 1.0 - u * u);
    }
}

/// Turns similar vectors towards each other, and others apart until their cosine is below a margin.
#[derive(Clone, Copy, Debug)]
pub struct CosineEmbedding {
    margin: f64,
}

impl CosineEmbedding {
    /// Takes any finite `margin`.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: finite("margin", margin)? })
    }
}

impl RowLoss for CosineEmbedding {
    fn name(&self) -> &'static str {
        "cosine_embedding"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 2, d]", |[operands, _]| operands == 2)?;
        Ok(Plan::new(self.name(), batch, Domain::Any, batch.target_labels()?, 8.0))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (row, &label) in rows.targets.iter().enumerate() {
            let pair = Directions::new(rows.prediction(row), rows.width / 2);
            let (first, second) = (pair.unit(0), pair.unit(1));
            let (value, sign) = match label > 0.0 {
                true if pair.has_zero() => (1.0, -1.0),
                true => (cosine_distance(first, second), -1.0),
                false => (dot(first, second) - self.margin, 1.0),
            };
            output.values[row] = value.max(0.0);
            if value >= 0.0 && !pair.has_zero() {
                let slopes = second.iter().chain(first).map(|entry| sign * entry).collect();
                output.take(row, &OnSphere::new(value, &pair, slopes, Crossed(sign)));
            }
        }
        Ok(())
    }
}

/// The curvature of this multiple of the dot product of two directions.
struct Crossed(f64);

impl Curvature for Crossed {
    fn product(&self, moves: &[f64], out: &mut [f64]) {
        let (first, second) = out.split_at_mut(moves.len() / 2);
        add_scaled(first, self.0, &moves[moves.len() / 2..]);
        add_scaled(second, self.0, moves);
    }
}
