//! The rows of one tensor or one factor, as chunks add to them.

use bytes::Bytes;
use indexmap::IndexSet;
use itertools::Itertools;

use super::memory::Memory;
use crate::error::{Error, Reason, Result, quoted};
use crate::grpc::pb;
use crate::numeric::{Buffer, Tensor, chunks, empty_buffer};

/// A level takes this much beside its text, in the set and then in the request.
const LEVEL_BYTES: usize = 128;

/// One tensor's rows, in the type that they came in, or as float64 once the types have differed.
pub struct Numbers {
    pub dtype: pb::Dtype,
    pub width: usize,
    bytes: Vec<u8>,
    /// How many bytes the upload has been charged for them.
    charged: usize,
}

impl Numbers {
    pub fn new(dtype: pb::Dtype, width: usize) -> Self {
        Self { dtype, width, bytes: Vec::new(), charged: 0 }
    }

    /// Adds a chunk's `tensor`, which is a view of `message`, with room for so many `rows` in all.
    pub fn append(
        &mut self,
        tensor: &Tensor<'_>,
        message: &pb::Tensor,
        rows: usize,
        memory: &mut Memory,
    ) -> Result<()> {
        let wide = |dtype| matches!(dtype, pb::Dtype::Unspecified | pb::Dtype::Float64);
        let widens = message.dtype() != self.dtype && !wide(self.dtype);
        let size =
            if widens || wide(self.dtype) { size_of::<f64>() } else { tensor.dtype().size() };
        let whole = size.saturating_mul(self.width).saturating_mul(rows);
        if widens || whole > self.charged {
            memory.grow(whole)?;
            let earlier = std::mem::replace(&mut self.bytes, empty_buffer(whole));
            if widens {
                let earlier = pb::Tensor {
                    data: earlier.into(),
                    dtype: self.dtype.into(),
                    ..pb::Tensor::default()
                };
                self.dtype = pb::Dtype::Float64;
                self.extend_as_float64(&earlier.view()?);
            } else {
                self.bytes.extend(earlier);
            }
            memory.shrink(std::mem::replace(&mut self.charged, whole))?;
        }
        if wide(self.dtype) {
            self.extend_as_float64(tensor)
        } else {
            self.bytes.extend_from_slice(&tensor.row_major_bytes())
        }
        Ok(())
    }

    fn extend_as_float64(&mut self, tensor: &Tensor<'_>) {
        let mut scratch = Vec::new();
        for range in chunks(tensor.len(), 1 << 16) {
            self.bytes.extend_from_slice(tensor.bytes_as::<f64>(range, &mut scratch));
        }
    }

    pub fn into_tensor(self, rows: usize) -> pb::Tensor {
        let shape = pb::Tensor::listed(
            &[rows, self.width][..if self.width == 1 { 1 } else { 2 }],
            Vec::new(),
        );
        match self.dtype {
            pb::Dtype::Unspecified => {
                pb::Tensor { values: bytemuck::pod_collect_to_vec(&self.bytes), ..shape }
            }
            dtype => pb::Tensor {
                data: Bytes::from_owner(Buffer::from(self.bytes)),
                dtype: dtype.into(),
                ..shape
            },
        }
    }
}

/// A factor's rows as codes, in whichever form they came.
#[derive(Default)]
pub struct UploadedLabels {
    levels: IndexSet<String>,
    /// Whether a chunk has given the order of the levels.
    is_ordered: bool,
    codes: Vec<i32>,
}

impl UploadedLabels {
    /// Adds a chunk's `labels`. In the end there will be so many `rows`.
    pub fn append(&mut self, labels: &pb::Labels, rows: usize, memory: &mut Memory) -> Result<()> {
        if self.codes.capacity() == 0 {
            memory.grow(rows * size_of::<i32>())?;
            self.codes = empty_buffer(rows);
        }
        let known = self.levels.len();
        self.is_ordered |= !labels.levels.is_empty();
        let places = labels.levels.iter().map(|level| self.place_of(level)).collect_vec();
        let refuse = |row, problem| Error::new(Reason::InvalidValue, "table", problem).at([row]);
        if let Some(codes) = &labels.codes {
            let codes = codes.view()?;
            for row in 0..codes.len() {
                let place =
                    |code| usize::try_from(code).ok().and_then(|code| places.get(code).copied());
                let code = match codes.integer(row) {
                    Some(-1) => Some(-1),
                    Some(code) => place(code),
                    None => codes.get(row).is_nan().then_some(-1),
                };
                self.codes.push(code.ok_or_else(|| {
                    refuse(
                        row,
                        format!(
                            "is {}, which is the place of none of its chunk's levels",
                            codes.text(row)
                        ),
                    )
                })?);
            }
        }
        for (row, value) in labels.values.iter().enumerate() {
            if self.is_ordered && !value.is_empty() && !self.levels.contains(value) {
                return Err(refuse(
                    row,
                    format!("is {}, which is not among its levels", quoted(value)),
                ));
            }
            let code = if value.is_empty() { -1 } else { self.place_of(value) };
            self.codes.push(code);
        }
        memory.grow(self.levels[known..].iter().map(|level| level.len() + LEVEL_BYTES).sum())
    }

    fn place_of(&mut self, level: &String) -> i32 {
        self.levels.get_index_of(level).unwrap_or_else(|| self.levels.insert_full(level.clone()).0)
            as i32
    }

    pub fn into_message(mut self) -> pb::Labels {
        if !self.is_ordered {
            let mut places = vec![0; self.levels.len()];
            let order = (0..places.len()).sorted_by_key(|&level| &self.levels[level]);
            order.zip(0..).for_each(|(level, place)| places[level] = place);
            self.codes
                .iter_mut()
                .filter(|code| **code >= 0)
                .for_each(|code| *code = places[*code as usize]);
            self.levels.sort_unstable();
        }
        let codes = Some(pb::Tensor::raw(&[self.codes.len()], self.codes));
        pb::Labels { values: Vec::new(), codes, levels: self.levels.into_iter().collect() }
    }
}
