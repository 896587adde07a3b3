//! Putting the chunks of a `FitStream` together into one request.

mod columns;
mod memory;
mod sparse;

use itertools::izip;

use super::call_state::{Admitted, CallState};
use crate::error::{Error, Reason, Result};
use crate::grpc::pb::{self, column::Contents, fit_request::Estimator, fit_stream_request::Part};
use columns::{Numbers, UploadedLabels};
use memory::Memory;
use sparse::UploadedMatrix;

const IN_ALL_OR_NONE: &str = "must be set in every chunk or in none";

fn broken(field: &str, problem: impl Into<String>) -> Error {
    Error::new(Reason::BrokenUpload, field, problem)
}

/// The rows received so far.
pub(super) struct Upload {
    request: pb::FitRequest,
    threads: usize,
    declared: usize,
    received: usize,
    memory: Memory,
    /// Once the first chunk has shown what there is.
    rows: Option<UploadedRows>,
}

struct UploadedRows {
    /// In the order of [`pb::FitChunk::tensors`].
    tensors: Vec<Option<Numbers>>,
    table: Option<Vec<(String, UploadedColumn)>>,
    sparse: Option<UploadedMatrix>,
    /// The bytes of the numbers in the `values` form, which are copied once more at the end.
    copied: f64,
}

enum UploadedColumn {
    Numbers(Numbers),
    Labels(UploadedLabels),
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
        let mut request = header.request.unwrap_or_default();
        let mut rows = request.take_rows();
        let table = rows.table.is_some().then_some("table");
        let sparse = rows.sparse_features.is_some().then_some("sparse_features");
        if let Some(field) = rows
            .tensors()
            .into_iter()
            .find_map(|(name, tensor)| tensor.is_some().then_some(name))
            .or(table)
            .or(sparse)
        {
            return Err(broken(&format!("header.request.{field}"), "is set; rows go in chunks"));
        }
        if header.rows == 0 {
            return Err(broken(
                "header.rows",
                "is 0; it must be the number of rows that the chunks hold",
            ));
        }
        // An estimator or a formula that is at fault is refused before any rows are sent.
        request.cost_of_shape(1, 0).map_err(|error| error.within("header.request"))?;
        // Its names are kept, and take several times their bytes on the wire.
        let length =
            request.feature_names.iter().map(|name| name.len() + 2 * size_of::<String>()).sum();
        let admitted = Admitted { length, ..state.take_admitted()? };
        let memory = Memory { admitted, state: state.clone(), working: 0, chunk: None };
        Ok(Self {
            request,
            threads,
            declared: header.rows as usize,
            received: 0,
            memory,
            rows: None,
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
        self.check_sparse(&chunk)?;
        self.add_chunk(chunk).map_err(|error| error.within("chunk"))?;
        self.memory.chunk = None;
        Ok(())
    }

    /// Refuses a sparse matrix that is malformed, or that comes with other features.
    fn check_sparse(&self, chunk: &pb::FitChunk) -> Result<()> {
        let Some(matrix) = &chunk.sparse_features else { return Ok(()) };
        let rivals = [("features", chunk.features.is_some()), ("table", chunk.table.is_some())];
        if let Some((rival, _)) = rivals.into_iter().find(|(_, is_set)| *is_set) {
            let problem = format!("is set together with {rival}; send one of them");
            return Err(Error::new(Reason::InvalidParameter, "chunk.sparse_features", problem));
        }
        let joined = self.rows.as_ref().and_then(|rows| rows.sparse.as_ref());
        matrix.view().map(drop).map_err(|error| match (error.whole_field(), error.index()) {
            // A wrong column is the caller's own, and not a fault of the chunking.
            (Some("columns"), &[place]) => error
                .at([place + joined.map_or(0, |so_far| so_far.entries)])
                .within("sparse_features"),
            _ => error.within("chunk.sparse_features"),
        })
    }

    fn add_chunk(&mut self, mut chunk: pb::FitChunk) -> Result<()> {
        let (field, count) = row_count(&chunk)?;
        if self.received + count > self.declared {
            let problem = format!(
                "brings the rows to {}, but the header declared {}",
                self.received + count,
                self.declared
            );
            return Err(broken(field, problem));
        }
        let rows = match self.rows.take() {
            Some(rows) => rows,
            None => self.plan(&mut chunk)?,
        };
        let UploadedRows { tensors, table, sparse, copied } = self.rows.insert(rows);
        let memory = &mut self.memory;
        match (sparse, &chunk.sparse_features) {
            (Some(sparse), Some(matrix)) => {
                let room = sparse.room;
                sparse.append(matrix, count, memory)?;
                // Costing reads the whole header, so it is not done for every chunk.
                if sparse.room > room {
                    let cost = self.request.cost_of_sparse_shape(
                        self.declared,
                        sparse.width,
                        sparse.entries,
                    )?;
                    memory.working = cost.plus_bytes(*copied).bytes_on(self.threads);
                    memory.grow(0)?;
                }
            }
            (None, None) => {}
            _ => return Err(broken("sparse_features", IN_ALL_OR_NONE)),
        }
        for ((name, message), numbers) in izip!(chunk.tensors(), tensors) {
            let (numbers, message) = match (numbers, message) {
                (Some(numbers), Some(message)) => (numbers, message),
                (None, None) => continue,
                _ => return Err(broken(name, IN_ALL_OR_NONE)),
            };
            // Mixed types are widened to float64, which could merge large ids.
            if name == "cluster" && message.dtype() != numbers.dtype {
                return Err(broken(name, "must have the same type in every chunk"));
            }
            let tensor = message.view().map_err(|error| error.within(name))?;
            if !tensor.has_shape(&[count, numbers.width]) {
                return Err(
                    tensor.refuse_shape(name, format_args!("be [{count}, {}]", numbers.width))
                );
            }
            numbers.append(&tensor, message, self.declared, memory)?;
        }
        let differs = || {
            broken(
                "table",
                "must have the same columns, of the same kinds and in the same order, in every chunk",
            )
        };
        if table.as_ref().map(Vec::len) != chunk.table.as_ref().map(|table| table.columns.len()) {
            return Err(differs());
        }
        for ((name, column), message) in
            izip!(table.iter_mut().flatten(), chunk.table.iter().flat_map(|table| &table.columns))
        {
            match (column, message.contents.as_ref().filter(|_| message.name == *name)) {
                (UploadedColumn::Numbers(numbers), Some(Contents::Numbers(message))) => {
                    numbers.append(&message.view()?, message, self.declared, memory)?
                }
                (UploadedColumn::Labels(labels), Some(Contents::Labels(message))) => labels
                    .append(message, self.declared, memory)
                    .map_err(|error| error.in_column(name))?,
                _ => return Err(differs()),
            }
        }
        self.received += count;
        Ok(())
    }

    /// Makes room for what the first chunk has, and works out what the fit will be charged beside it.
    fn plan(&mut self, first: &mut pb::FitChunk) -> Result<UploadedRows> {
        let features = first
            .features
            .as_ref()
            .map(|tensor| tensor.shape.get(1).map_or(1, |&width| width as usize));
        let is_two_way = first.cluster.as_ref().is_some_and(|ids| ids.shape.get(1) == Some(&2));
        let tensors = first.tensors().map(|(name, tensor)| {
            let width = match name {
                "cluster" if is_two_way => 2,
                "features" => features.unwrap_or(1),
                "target" => target_width(&self.request),
                _ => 1,
            };
            tensor.as_ref().map(|tensor| Numbers::new(tensor.dtype(), width))
        });
        let column = |message: &pb::Column| match &message.contents {
            Some(Contents::Numbers(tensor)) => {
                (message.name.clone(), UploadedColumn::Numbers(Numbers::new(tensor.dtype(), 1)))
            }
            _ => (message.name.clone(), UploadedColumn::Labels(UploadedLabels::default())),
        };
        let table: Option<Vec<_>> =
            first.table.as_ref().map(|table| table.columns.iter().map(column).collect());

        let columns = table.iter().flatten().filter_map(|(_, column)| match column {
            UploadedColumn::Numbers(numbers) => Some(numbers),
            UploadedColumn::Labels(_) => None,
        });
        let listed = tensors
            .iter()
            .flatten()
            .chain(columns)
            .filter(|numbers| numbers.dtype == pb::Dtype::Unspecified);
        let copied = listed.map(|numbers| numbers.width as f64).sum::<f64>()
            * (self.declared * size_of::<f64>()) as f64;
        let width = table.as_ref().map(Vec::len).or(features).unwrap_or(0);
        let cost = match &first.sparse_features {
            Some(matrix) => {
                self.request.cost_of_sparse_shape(self.declared, sparse::shape(matrix)[1], 0)?
            }
            None => self.request.cost_of_shape(self.declared, width)?,
        };
        self.memory.working = cost.plus_bytes(copied).bytes_on(self.threads);
        let sparse = (first.sparse_features.as_ref())
            .map(|matrix| UploadedMatrix::like(matrix, self.declared, &mut self.memory))
            .transpose()?;
        Ok(UploadedRows { tensors: tensors.into(), table, sparse, copied })
    }

    /// The whole request. A cancelled stream ends as a closed one does, so only the count tells.
    pub fn finish(mut self) -> Result<(pb::FitRequest, Admitted)> {
        let Some(UploadedRows { tensors, table, sparse, .. }) =
            self.rows.filter(|_| self.received == self.declared)
        else {
            let problem = format!(
                "is {}, but the stream ended after {} rows; nothing was fitted",
                self.declared, self.received
            );
            return Err(broken("header.rows", problem));
        };
        let column = |(name, column)| {
            let contents = match column {
                UploadedColumn::Numbers(numbers) => {
                    Contents::Numbers(numbers.into_tensor(self.declared))
                }
                UploadedColumn::Labels(labels) => Contents::Labels(labels.into_message()),
            };
            pb::Column { name, contents: Some(contents) }
        };
        let table =
            table.map(|columns| pb::Table { columns: columns.into_iter().map(column).collect() });
        let sparse_features = sparse.map(UploadedMatrix::into_message);
        let mut whole = pb::FitChunk { table, sparse_features, ..Default::default() };
        for ((_, tensor), numbers) in izip!(whole.tensors(), tensors) {
            *tensor = numbers.map(|numbers| numbers.into_tensor(self.declared));
        }
        self.request.swap_rows(&mut whole);
        Ok((self.request, self.memory.admitted))
    }
}

/// How many numbers the target has for each row: under Cox's loss, a time and an event.
fn target_width(request: &pb::FitRequest) -> usize {
    match &request.estimator {
        Some(Estimator::Penalized(pb::PenalizedEstimator {
            loss: Some(pb::Loss { kind: Some(pb::loss::Kind::Cox(_)) }),
            ..
        })) => 2,
        _ => 1,
    }
}

/// How many rows `chunk` has, and the field that says so. A table is checked on the way.
fn row_count(chunk: &pb::FitChunk) -> Result<(&'static str, usize)> {
    if let Some(table) = &chunk.table {
        return Ok(("table", table.clone().into_domain()?.rows()));
    }
    let target = chunk.target.as_ref().ok_or_else(|| Error::missing("target"))?;
    Ok(("target", target.view().map_err(|error| error.within("target"))?.shape()[0]))
}
