//! Losses of the cosine between two vectors.

use std::borrow::Cow;

use itertools::izip;

use super::fused::Fused;
use super::plan::Plan;
use super::sphere::{Curvature, Directions, OnSphere};
use super::triplet::SAFE_SQUARES;
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::{finite, non_negative};
use crate::numeric::dispatch;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::slices::sum_pairs;

/// Nearer than this to 1 or -1, a cosine from dot products in `f64` leaves too few digits for `f32`.
const NEARLY_PARALLEL: f64 = 1e-8;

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

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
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
    eps: f64,
}

impl CosineEmbedding {
    /// Takes any finite `margin`.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: finite("margin", margin)?, eps: 0.0 })
    }

    /// With `eps`, at least 0, added to each vector's squared length.
    pub fn with_eps(self, eps: f64) -> Result<Self> {
        Ok(Self { eps: non_negative("eps", eps)?, ..self })
    }

    /// The value of an `f32` pair, whose squares cannot overflow `f64`, with its gradient times
    /// `factor`. It is NaN where this way is not safe.
    #[inline(always)]
    fn by_dot_products(&self, pair: &[f32], is_similar: bool, factor: f64, out: &mut [f32]) -> f64 {
        let (first, second) = pair.split_at(pair.len() / 2);
        let first_square = sum_pairs(first, first, |a, _| a * a) + self.eps;
        let second_square = sum_pairs(second, second, |b, _| b * b) + self.eps;
        let shrink = (first_square * second_square).sqrt().recip();
        let cosine = sum_pairs(first, second, |a, b| a * b) * shrink;
        let is_safe = SAFE_SQUARES.contains(&first_square) && SAFE_SQUARES.contains(&second_square);
        if !is_safe || 1.0 - cosine.abs() < NEARLY_PARALLEL {
            return f64::NAN;
        }
        let (value, factor) = match is_similar {
            true => (1.0 - cosine, -factor),
            false => (cosine - self.margin, if cosine >= self.margin { factor } else { 0.0 }),
        };
        let (of_first, of_second) = out.split_at_mut(out.len() / 2);
        let (across, along) = (factor * shrink, -factor * cosine);
        let (along_first, along_second) = (along / first_square, along / second_square);
        for (of_first, of_second, &a, &b) in izip!(of_first, of_second, first, second) {
            let (a, b) = (f64::from(a), f64::from(b));
            // Adding 0 turns -0 into 0.
            *of_first = (across * b + along_first * a) as f32 + 0.0;
            *of_second = (across * a + along_second * b) as f32 + 0.0;
        }
        value.max(0.0)
    }
}

impl RowLoss for CosineEmbedding {
    fn name(&self) -> &'static str {
        "cosine_embedding"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 2, d]", |[operands, _]| operands == 2)?;
        let plan = Plan::new(self.name(), batch, Domain::Any, batch.target_labels()?, 8.0);
        Ok(Plan { is_fused: batch.prediction.dtype().is_narrow(), ..plan })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (row, &label) in rows.targets.iter().enumerate() {
            let pair = lengthened(rows.prediction(row), self.eps.sqrt());
            let pair = Directions::new(&pair, pair.len() / 2);
            let (first, second) = (pair.unit(0), pair.unit(1));
            let (value, sign) = match label > 0.0 {
                true if pair.has_zero() => (1.0, -1.0),
                true => (cosine_distance(first, second), -1.0),
                false => (dot(first, second) - self.margin, 1.0),
            };
            output.values[row] = value.max(0.0);
            if value >= 0.0 && !pair.has_zero() {
                let slopes = second.iter().chain(first).map(|entry| sign * entry).collect();
                output.take(row, &Shortened(OnSphere::new(value, &pair, slopes, Crossed(sign))));
            }
        }
        Ok(())
    }

    fn run_fused(&self, chunk: Fused<'_>) -> bool {
        let Fused { isa, width, predictions, rows, labels, values, gradient, .. } = chunk;
        let pairs: Cow<'_, [f32]> = bytemuck::try_cast_slice(predictions)
            .map_or_else(|_| bytemuck::pod_collect_to_vec(predictions).into(), Cow::from);
        let gradient: &mut [f32] = bytemuck::cast_slice_mut(gradient);
        dispatch!(isa, _simd => {
            for (&(row, factor), &label, value) in izip!(rows, labels, &mut *values) {
                let place = row * width..(row + 1) * width;
                let out = gradient.get_mut(place.clone()).unwrap_or_default();
                *value = self.by_dot_products(&pairs[place], label > 0.0, factor, out);
            }
        });
        values.iter().all(|value| value.is_finite())
    }
}

/// A `pair` with two more axes, each vector reaching `extra` along one. That adds the square of
/// `extra` to their squared lengths, and nothing to their dot product.
fn lengthened(pair: &[f64], extra: f64) -> Vec<f64> {
    let (first, second) = pair.split_at(pair.len() / 2);
    [first, &[extra, 0.0], second, &[0.0, extra]].concat()
}

/// A loss of a [`lengthened`] pair, as a loss of the pair itself.
struct Shortened<E>(E);

fn shortened(out: &mut [f64], fill: impl FnOnce(&mut [f64])) {
    let (mut long, length) = (lengthened(out, 0.0), out.len() / 2);
    fill(&mut long);
    for (out, long) in out.chunks_exact_mut(length).zip(long.chunks_exact(long.len() / 2)) {
        out.copy_from_slice(&long[..length]);
    }
}

impl<E: SampleDerivatives<f64>> SampleDerivatives<f64> for Shortened<E> {
    fn value(&self) -> f64 {
        self.0.value()
    }

    fn gradient(&self, out: &mut [f64]) {
        shortened(out, |long| self.0.gradient(long));
    }

    fn diagonal(&self, out: &mut [f64]) {
        shortened(out, |long| self.0.diagonal(long));
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        shortened(out, |long| self.0.product(&lengthened(vector, 0.0), long));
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
