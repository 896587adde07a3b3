//! InfoNCE: the cross-entropy of picking each query's own key by its cosine.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use itertools::izip;

use super::log_probability::OneClass;
use super::plan::{Plan, Target};
use super::softmax::Softmaxes;
use super::sphere::{Curvature, Directions, OnSphere};
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::positive;
use crate::numeric::Context;
use crate::numeric::linear_algebra::dot;

/// The contrastive loss of van den Oord et al. (2018).
#[derive(Clone, Copy, Debug)]
pub struct InfoNce {
    temperature: f64,
}

impl InfoNce {
    /// Takes `temperature` above 0.
    pub fn new(temperature: f64) -> Result<Self> {
        Ok(Self { temperature: positive("temperature", temperature)? })
    }
}

/// A sample holds its queries and then its keys. Each query's positive is the key of the same number.
#[derive(Clone, Copy)]
struct PairLayout {
    queries: usize,
    keys: usize,
    length: usize,
}

impl PairLayout {
    fn of(batch: &Batch<'_>) -> Result<Self> {
        match *batch.prediction.shape() {
            [_, vectors @ (3..), length] => Ok(Self { queries: 1, keys: vectors - 1, length }),
            // A pair that is alone in its sample has no negative, and a loss of 0 whatever it holds.
            [count @ (2..), 2, 1, length] | [count @ (2..), 2, length] => Err(batch.prediction.refuse_shape(
                "prediction",
                format_args!("be [1, 2, {count}, {length}] for pairs that are each other's negatives: all the queries, and then all their keys"),
            )),
            [_, 2, pairs, length] => Ok(Self { queries: pairs, keys: pairs, length }),
            _ => Err(batch.prediction.refuse_shape("prediction", "be [n, k, d] with k at least 3 for a query, its positive and negatives, or [n, 2, b, d] for b queries and their keys")),
        }
    }

    fn split(self, stack: &[f64]) -> [MatRef<'_, f64>; 2] {
        let (queries, keys) =
            MatRef::from_row_major_slice(stack, self.queries + self.keys, self.length)
                .split_at_row(self.queries);
        [queries, keys]
    }

    /// Adds `factor` times the dot product of each query in one stack with each key in another.
    fn add_products(self, queries: &[f64], keys: &[f64], factor: f64, out: &mut [f64]) {
        let out = MatMut::from_row_major_slice_mut(out, self.queries, self.keys);
        matmul(
            out,
            Accum::Add,
            self.split(queries)[0],
            self.split(keys)[1].transpose(),
            factor,
            Par::Seq,
        );
    }

    /// Adds `factor` times the gradient by `stack` of its dot products, each times its entry of `weights`.
    fn add_gradient(self, weights: &[f64], stack: &[f64], factor: f64, out: &mut [f64]) {
        let (weights, [queries, keys]) =
            (MatRef::from_row_major_slice(weights, self.queries, self.keys), self.split(stack));
        let (by_queries, by_keys) =
            MatMut::from_row_major_slice_mut(out, self.queries + self.keys, self.length)
                .split_at_row_mut(self.queries);
        matmul(by_queries, Accum::Add, weights, keys, factor, Par::Seq);
        matmul(by_keys, Accum::Add, weights.transpose(), queries, factor, Par::Seq);
    }
}

impl RowLoss for InfoNce {
    fn name(&self) -> &'static str {
        "info_nce"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let PairLayout { queries, keys, length } = PairLayout::of(batch)?;
        let (plan, pairs) = (
            Plan::new(self.name(), batch, Domain::Any, Target::None, 8.0),
            queries as f64 * keys as f64,
        );
        Ok(Plan {
            nanoseconds: plan.nanoseconds + 500.0 + pairs * (10.0 + 0.5 * length as f64),
            scratch_bytes: 48.0 * pairs,
            ..plan
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (layout, sharpness) = (PairLayout::of(rows.batch)?, self.temperature.recip());
        for row in 0..rows.count {
            let directions = Directions::new(rows.prediction(row), layout.length);
            let mut logits = vec![0.0; layout.queries * layout.keys];
            layout.add_products(directions.units(), directions.units(), sharpness, &mut logits);
            rows.context.proceed()?;
            let softmaxes = Softmaxes::of(&logits, layout.keys, rows.context.isa());
            let (mut value, mut by_logits) = (0.0, vec![0.0; logits.len()]);
            for (query, out) in by_logits.chunks_exact_mut(layout.keys).enumerate() {
                let choice = OneClass::weighted(
                    softmaxes.row(query),
                    query,
                    (layout.queries as f64).recip(),
                );
                value += choice.value();
                choice.gradient(out);
            }
            let mut slopes = vec![0.0; rows.width];
            layout.add_gradient(&by_logits, directions.units(), sharpness, &mut slopes);
            let choices = Choices {
                layout,
                sharpness,
                directions: &directions,
                softmaxes,
                by_logits,
                context: rows.context,
            };
            output.take_slowly(
                row,
                &OnSphere::new(value, &directions, slopes, choices),
                rows.context,
            )?;
        }
        Ok(())
    }
}

struct Choices<'a> {
    layout: PairLayout,
    /// One over the temperature.
    sharpness: f64,
    directions: &'a Directions,
    softmaxes: Softmaxes<'a, f64>,
    /// The gradient by each query's logits.
    by_logits: Vec<f64>,
    context: &'a Context,
}

impl Curvature for Choices<'_> {
    fn product(&self, moves: &[f64], out: &mut [f64]) {
        let (layout, units) = (self.layout, self.directions.units());
        let (mut logits, mut changes) =
            (vec![0.0; self.by_logits.len()], vec![0.0; self.by_logits.len()]);
        layout.add_products(moves, units, self.sharpness, &mut logits);
        layout.add_products(units, moves, self.sharpness, &mut logits);
        for (query, logits, out) in
            izip!(0.., logits.chunks_exact(layout.keys), changes.chunks_exact_mut(layout.keys))
        {
            self.softmaxes.row(query).product((layout.queries as f64).recip(), logits, out);
        }
        layout.add_gradient(&changes, units, self.sharpness, out);
        layout.add_gradient(&self.by_logits, moves, self.sharpness, out);
    }

    /// For a query it is the variance, under its softmax, of the keys' parts across it.
    fn diagonal(&self, out: &mut [f64]) {
        let PairLayout { queries, keys, length } = self.layout;
        let factor = self.sharpness.powi(2) / queries as f64;
        let (of_queries, of_keys) = out.split_at_mut(queries * length);
        let each = of_queries.chunks_exact_mut(length).enumerate();
        for (query, of_query) in each.take_while(|_| self.context.proceed().is_ok()) {
            let (softmax, own, mut mean) =
                (self.softmaxes.row(query), self.directions.unit(query), vec![0.0; length]);
            for (key, of_key) in (0..keys).zip(of_keys.chunks_exact_mut(length)) {
                let (other, chance) =
                    (self.directions.unit(queries + key), softmax.probability(key));
                let (cosine, variance) = (dot(own, other), chance * softmax.complement(key));
                for (of_query, of_key, mean, q, k) in
                    izip!(&mut *of_query, of_key, &mut mean, own, other)
                {
                    *mean += chance * (k - cosine * q);
                    *of_query += factor * chance * (k - cosine * q).powi(2);
                    *of_key += factor * variance * (q - cosine * k).powi(2);
                }
            }
            izip!(of_query, mean).for_each(|(out, mean)| *out -= factor * mean * mean);
        }
    }
}
