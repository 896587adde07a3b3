//! Putting the chunks of a `FitStream` together into one request.

use bytes::Bytes;

use super::call_state::{Admitted, CHUNKS_HELD, CallState, Reservation};
use crate::error::{Error, Reason, Result};
use crate::grpc::pb::{self, fit_stream_request::Part};
use crate::numeric::{Buffer, Tensor, chunks, empty_buffer};

const FIELDS: [&str; 5] = ["features", "target", "weight", "precision", "cluster"];

fn broken(field: &str, problem: impl Into<String>) -> Error {
    Error::new(Reason::BrokenUpload, field, problem)
}

fn optional<'a>(name: &str, tensor: &'a Option<pb::Tensor>) -> Result<Option<Tensor<'a>>> {
    tensor.as_ref().map(|tensor| tensor.view().map_err(|error| error.within(name))).transpose()
}

/// The rows received so far.
pub(super) struct Upload {
    request: pb::FitRequest,
    threads: usize,
    declared: usize,
    received: usize,
    memory: Memory,
    /// In the order of [`FIELDS`], once a chunk has shown which are used.
    columns: Option<[Option<Column>; FIELDS.len()]>,
}

/// The memory for all the declared rows and their fit, which is taken at the first chunk so that a
/// long upload is not refused at its end.
struct Memory {
    admitted: Admitted,
    state: CallState,
    /// What the fit needs beside the rows.
    working: usize,
    /// The chunk in hand.
    chunk: Option<Admitted>,
}

impl Memory {
    /// Adds `bytes` of rows.
    fn grow(&mut self, bytes: usize) -> Result<()> {
        let Admitted { lease, length } = &mut self.admitted;
        *length = length.saturating_add(bytes);
        // The chunks that are here already move under this lease, and so cannot stand in its way.
        let longest =
            self.chunk.as_mut().map_or(0, Admitted::give_back).max(self.state.give_back());
        let spare = self.working.max(CHUNKS_HELD * longest);
        let bytes = length.saturating_add(spare);
        // The stream's own buffer has a lease too.
        lease.budget().require_room(bytes.saturating_add(longest))?;
        lease.resize(bytes)?;
        self.state.set_reservation(Reservation { bytes, chunk_length: spare / CHUNKS_HELD });
        Ok(())
    }
}

/// One tensor's rows, in the type that they came in, or as float64 once the types have differed.
struct Column {
    dtype: pb::Dtype,
    width: usize,
    bytes: Vec<u8>,
}

impl Upload {
    pub fn start(
        first: Option<pb::FitStreamRequest>,
        state: &CallState,
        threads: usize,
    ) -> Result<Self> {
        let Some(Part::Header(header)) = first.and_then(|message| message.part) else {
            return Err(broken("header", "must be the first message of the stream"));
        };
        let request = header.request.unwrap_or_default();
        let tensors = [
            &request.features,
            &request.target,
            &request.weight,
            &request.precision,
            &request.cluster,
        ];
        if let Some(place) = tensors.iter().position(|tensor| tensor.is_some()) {
            return Err(broken(
                &format!("header.request.{}", FIELDS[place]),
                "is set; rows go in chunks",
            ));
        }
        if header.rows == 0 {
            return Err(broken(
                "header.rows",
                "is 0; it must be the number of rows that the chunks hold",
            ));
        }
        // An estimator that is at fault is refused before any rows are sent.
        request.cost_of_shape(1, 0).map_err(|error| error.within("header.request"))?;
        Ok(Self {
            request,
            threads,
            declared: header.rows as usize,
            received: 0,
            columns: None,
            memory: Memory {
                admitted: Admitted { length: 0, ..state.take_admitted()? },
                state: state.clone(),
                working: 0,
                chunk: None,
            },
        })
    }

    pub fn received(&self) -> u32 {
        self.received as u32
    }

    pub fn add(&mut self, message: pb::FitStreamRequest) -> Result<()> {
        self.memory.chunk = Some(self.memory.state.take_admitted()?);
        let Some(Part::Chunk(chunk)) = message.part else {
            return Err(broken("chunk", "is required in every message after the header"));
        };
        self.add_chunk(&chunk).map_err(|error| error.within("chunk"))?;
        self.memory.chunk = None;
        Ok(())
    }

    fn add_chunk(&mut self, chunk: &pb::FitChunk) -> Result<()> {
        let messages =
            [&chunk.features, &chunk.target, &chunk.weight, &chunk.precision, &chunk.cluster];
        let rows =
            optional("target", &chunk.target)?.ok_or_else(|| Error::missing("target"))?.shape()[0];
        if self.received + rows > self.declared {
            return Err(broken(
                "target",
                format!(
                    "brings the rows to {}, but the header declared {}",
                    self.received + rows,
                    self.declared
                ),
            ));
        }
        if let Some([.., Some(ids)]) = &self.columns
            && chunk.cluster.as_ref().is_some_and(|cluster| cluster.dtype() != ids.dtype)
        {
            // Mixed types are widened to float64, which could merge large ids.
            return Err(broken("cluster", "must have the same type in every chunk"));
        }
        let first = self.columns.is_none();
        if first {
            self.memory.working = self.working_bytes(messages)?;
        }
        for ((name, message), column) in
            FIELDS.into_iter().zip(messages).zip(self.columns.get_or_insert_default())
        {
            let tensor = optional(name, message)?;
            if let (true, Some(tensor), Some(message)) = (first, &tensor, message) {
                let width = if name == "features" {
                    tensor.shape().get(1).copied().unwrap_or(1)
                } else {
                    1
                };
                *column = Some(Column { dtype: message.dtype(), width, bytes: Vec::new() });
            }
            match (column, tensor, message) {
                (Some(column), Some(tensor), Some(message))
                    if tensor.has_shape(&[rows, column.width]) =>
                {
                    column.append(&tensor, message, self.declared, &mut self.memory)?
                }
                (Some(column), Some(tensor), _) => {
                    return Err(
                        tensor.refuse_shape(name, format_args!("be [{rows}, {}]", column.width))
                    );
                }
                (None, None, _) => {}
                _ => return Err(broken(name, "must be set in every chunk or in none")),
            }
        }
        self.received += rows;
        Ok(())
    }

    /// What the fit will be charged beside its rows, going by the first chunk's `tensors`.
    fn working_bytes(&self, tensors: [&Option<pb::Tensor>; FIELDS.len()]) -> Result<usize> {
        let features = optional("features", tensors[0])?
            .map_or(0, |features| features.shape().get(1).copied().unwrap_or(1));
        let listed = tensors.into_iter().zip([features, 1, 1, 1, 1]).filter(|(tensor, _)| {
            tensor.as_ref().is_some_and(|tensor| tensor.dtype() == pb::Dtype::Unspecified)
        });
        let copied = listed.map(|(_, width)| width as f64).sum::<f64>() * self.declared as f64;
        let cost = self.request.cost_of_shape(self.declared, features)?;
        Ok(cost.bytes_on(self.threads).saturating_add((copied * size_of::<f64>() as f64) as usize))
    }

    /// The whole request. A cancelled stream ends as a closed one does, so only the count tells.
    pub fn finish(mut self) -> Result<(pb::FitRequest, Admitted)> {
        if self.received < self.declared {
            return Err(broken(
                "header.rows",
                format!(
                    "is {}, but the stream ended after {} rows; nothing was fitted",
                    self.declared, self.received
                ),
            ));
        }
        let request = &mut self.request;
        let tensors = [
            &mut request.features,
            &mut request.target,
            &mut request.weight,
            &mut request.precision,
            &mut request.cluster,
        ];
        for (tensor, column) in tensors.into_iter().zip(self.columns.unwrap_or_default()) {
            *tensor = column.map(|column| column.into_tensor(self.declared));
        }
        Ok((self.request, self.memory.admitted))
    }
}

impl Column {
    fn append(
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
        if widens || whole > self.bytes.capacity() {
            memory.grow(whole)?;
            // All at once, as growing would copy.
            let earlier = std::mem::replace(&mut self.bytes, empty_buffer(whole));
            if widens {
                let earlier = pb::Tensor {
                    data: earlier.into(),
                    dtype: self.dtype.into(),
                    ..pb::Tensor::default()
                };
                self.dtype = pb::Dtype::Float64;
                self.extend_as_float64(&earlier.view()?);
            }
        }
        if wide(self.dtype) {
            self.extend_as_float64(tensor)
        } else {
            self.bytes.extend_from_slice(&message.data)
        }
        Ok(())
    }

    fn extend_as_float64(&mut self, tensor: &Tensor<'_>) {
        let mut scratch = Vec::new();
        for range in chunks(tensor.len(), 1 << 16) {
            self.bytes.extend_from_slice(tensor.bytes_as::<f64>(range, &mut scratch));
        }
    }

    fn into_tensor(self, rows: usize) -> pb::Tensor {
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
