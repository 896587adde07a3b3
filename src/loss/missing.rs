//! Finding the samples that `skip_missing` drops.

use super::Batch;
use crate::error::Result;
use crate::numeric::slices::every;
use crate::numeric::{Context, chunks};

const CHUNK_ELEMENTS: usize = 1 << 14;

impl Batch<'_> {
    /// Marks which of its `count` samples are dropped for holding NaN. Empty if none is.
    pub(super) fn missing(&self, count: usize, context: &Context) -> Result<Vec<bool>> {
        if !self.skip_missing || count == 0 {
            return Ok(Vec::new());
        }
        let (mut missing, piece) =
            (vec![false; count], CHUNK_ELEMENTS.div_ceil(self.prediction.len() / count));
        context.map(chunks(count, piece).zip(missing.chunks_mut(piece)), |(range, missing)| {
            for tensor in [&self.prediction].into_iter().chain(&self.target) {
                let width = tensor.len() / count;
                let values = tensor.to_vec::<f32>(range.start * width..range.end * width);
                if width == 1 {
                    missing
                        .iter_mut()
                        .zip(values)
                        .for_each(|(missing, value)| *missing |= value.is_nan());
                    continue;
                }
                for (missing, sample) in missing.iter_mut().zip(values.chunks_exact(width)) {
                    *missing |= !every(sample, |value| !value.is_nan());
                }
            }
            Ok(())
        })?;
        Ok(if missing.contains(&true) { missing } else { Vec::new() })
    }
}
