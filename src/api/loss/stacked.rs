//! A loss of several vectors a sample, whose vectors lie in separate matrices.
//!
//! They are stacked a block at a time, in cache. Stacking them whole takes longer than the loss.

use std::ops::Range;

use itertools::{Itertools, izip};

use crate::api::{Answer, Call, Job, pb};
use crate::error::{Error, Reason, Result};
use crate::numeric::{Context, Cost, Dtype, Float, chunks, stale_buffer};

/// A block and its gradient fit in the second cache.
const BLOCK_BYTES: usize = 96 << 10;
const ELEMENT_NANOSECONDS: f64 = 4.0;
/// How many times its own size a block may take to evaluate.
const WORKING_COPIES: f64 = 32.0;

/// The sum of the losses and, if it was asked for, its gradient by each matrix.
type Sum = (f64, Vec<pb::Tensor>);

impl pb::EvaluateRequest {
    /// The job for a prediction `[n, m, d]` that is given as m raw matrices `[n, d]` of one float type.
    /// The request is for a plain sum. An error's indices count from the start of its block.
    pub fn prepare_stacked(self, matrices: Vec<pb::Tensor>) -> Result<Job<Sum>> {
        let refuse = |field, problem| Err(Error::new(Reason::ShapeMismatch, field, problem));
        let is_plain = [&self.prediction, &self.weight, &self.group] == [&None; 3];
        if !is_plain || self.reduction() != pb::Reduction::Sum || self.hessian != 0 {
            return refuse(
                "prediction",
                "can be stacked only for a sum with no weights or hessian",
            );
        }
        let views: Vec<_> = matrices.iter().map(pb::Tensor::view).try_collect()?;
        let kind = views.iter().map(|own| (own.shape(), own.dtype())).all_equal_value();
        let Ok((
            &[count @ 1..=usize::MAX, 1..=usize::MAX],
            dtype @ (Dtype::Float32 | Dtype::Float64),
        )) = kind
        else {
            return refuse("prediction", "must be matrices of one shape and one float type");
        };
        if self
            .target
            .as_ref()
            .map(pb::Tensor::view)
            .transpose()?
            .is_some_and(|own| own.shape()[0] != count)
        {
            return refuse("target", "must have a row for each row of the matrices");
        }
        if matrices.iter().chain(&self.target).any(|own| own.data.is_empty() || own.column_major) {
            return refuse("prediction", "and the target must be raw, and in row-major order");
        }
        let bytes = matrices.len() * matrices[0].data.len();
        let cost = Cost {
            nanoseconds: ELEMENT_NANOSECONDS * (bytes / dtype.size()) as f64,
            bytes: bytes as f64,
            bytes_a_thread: WORKING_COPIES * (bytes / count).max(BLOCK_BYTES) as f64,
        };
        let stack = Matrices { request: self, matrices, count };
        Ok(Job::new(cost, move |context| {
            let sum = match dtype {
                Dtype::Float32 => stack.sum::<f32>(context)?,
                _ => stack.sum::<f64>(context)?,
            };
            Ok(Answer::new(sum, []))
        }))
    }
}

struct Matrices {
    request: pb::EvaluateRequest,
    matrices: Vec<pb::Tensor>,
    count: usize,
}

impl Matrices {
    fn row_bytes(&self) -> usize {
        self.matrices[0].data.len() / self.count
    }

    fn sum<T: Float>(&self, context: &Context) -> Result<Sum> {
        let length = self.row_bytes() / size_of::<T>();
        let piece = (BLOCK_BYTES / (self.matrices.len() * self.row_bytes())).max(1);
        let wanted = if self.request.gradient { self.matrices.len() } else { 0 };
        let mut gradients =
            (0..wanted).map(|_| stale_buffer::<T>(self.count * length)).collect_vec();
        let mut parts =
            gradients.iter_mut().map(|own| own.chunks_mut(piece * length)).collect_vec();
        let blocks = chunks(self.count, piece)
            .map(|rows| (rows, parts.iter_mut().filter_map(Iterator::next).collect_vec()));
        let serial = context.clone().serial();
        let sums = context.map(blocks, |(rows, outs)| {
            let reply = self.block(rows).answer(&serial)?;
            let stacked = reply.gradient.unwrap_or_default().data;
            for (place, out) in outs.into_iter().enumerate() {
                let vectors = stacked.chunks_exact(self.row_bytes()).skip(place).step_by(wanted);
                for (out, vector) in izip!(out.chunks_exact_mut(length), vectors) {
                    bytemuck::cast_slice_mut(out).copy_from_slice(vector);
                }
            }
            Ok(reply.loss)
        })?;
        let gradients =
            gradients.into_iter().map(|own| pb::Tensor::raw(&[self.count, length], own));
        Ok((sums.iter().sum(), gradients.collect()))
    }

    /// The request for these `rows` alone.
    fn block(&self, rows: Range<usize>) -> pb::EvaluateRequest {
        let (size, first) = (self.row_bytes(), &self.matrices[0]);
        let mut data = Vec::with_capacity(rows.len() * self.matrices.len() * size);
        for row in rows.clone() {
            self.matrices
                .iter()
                .for_each(|own| data.extend_from_slice(&own.data[row * size..][..size]));
        }
        let shape = vec![rows.len() as u32, self.matrices.len() as u32, first.shape[1]];
        let mut request = self.request.clone();
        request.prediction =
            Some(pb::Tensor { shape, data: data.into(), dtype: first.dtype, ..Default::default() });
        if let Some(target) = &mut request.target {
            let size = target.data.len() / self.count;
            target.data = target.data.slice(rows.start * size..rows.end * size);
            target.shape.iter_mut().take(1).for_each(|axis| *axis = rows.len() as u32);
        }
        request
    }
}
