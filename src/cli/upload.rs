//! A fit's request as a stream, which no limit on one message stands in the way of.

use std::ops::Range;

use itertools::Itertools;
use prost::Message;

use super::runs;
use crate::api::pb::{self, column::Contents, fit_stream_request::Part};
use crate::numeric::chunks;

const CHUNK_BYTES: usize = 1 << 19;
/// A level takes up to this much on the wire beside its text: a tag and a length.
const LEVEL_BYTES: usize = 4;

/// The header and the chunks of `request`, which has so many `rows` in tensors of the raw form.
pub(super) fn messages(request: &pb::FitRequest, rows: usize) -> Vec<pb::FitStreamRequest> {
    let mut options = request.clone();
    let mut whole = options.take_rows();
    let sparse = whole.sparse_features.take();
    let levels = labels_of(&mut whole).map(|own| std::mem::take(&mut own.levels)).collect_vec();
    let longest =
        |levels: &[String]| levels.iter().map(String::len).max().unwrap_or(0) + LEVEL_BYTES;
    let row_bytes = whole.encoded_len().div_ceil(rows.max(1))
        + levels.iter().map(|own| longest(own)).sum::<usize>();
    let length = |bytes: usize| (CHUNK_BYTES / bytes.max(1)).max(1);

    // The server orders levels as they first appear, so they go ahead in chunks of no rows.
    let mut parts = Vec::new();
    for (column, own) in levels.iter().enumerate() {
        for some in own.chunks(length(longest(own))) {
            let mut chunk = cut(&whole, &(0..0));
            labels_of(&mut chunk).skip(column).take(1).for_each(|own| own.levels = some.to_vec());
            parts.push(chunk);
        }
    }
    let runs: Vec<_> = match &sparse {
        Some(matrix) => runs::of_sparse(matrix, row_bytes, CHUNK_BYTES)
            .into_iter()
            .map(|(run, own)| (run, Some(own)))
            .collect(),
        None => chunks(rows, length(row_bytes)).map(|run| (run, None)).collect(),
    };
    for (run, sparse_features) in runs {
        let mut chunk = pb::FitChunk { sparse_features, ..cut(&whole, &run) };
        for (labels, levels) in labels_of(&mut chunk).zip(&levels) {
            let codes = super::backend::numbers(&labels.codes);
            *labels = runs::labels(codes.iter().map(|&code| code as usize), levels);
        }
        parts.push(chunk);
    }
    let header = Part::Header(pb::FitHeader { rows: rows as u32, request: Some(options) });
    let parts = [header].into_iter().chain(parts.into_iter().map(Part::Chunk));
    parts.map(|part| pb::FitStreamRequest { part: Some(part) }).collect()
}

fn labels_of(chunk: &mut pb::FitChunk) -> impl Iterator<Item = &mut pb::Labels> {
    let columns = chunk.table.iter_mut().flat_map(|table| &mut table.columns);
    columns.filter_map(|column| match &mut column.contents {
        Some(Contents::Labels(labels)) => Some(labels),
        _ => None,
    })
}

/// The rows `run` of `whole`.
fn cut(whole: &pb::FitChunk, run: &Range<usize>) -> pb::FitChunk {
    let mut chunk = whole.clone();
    let keep = |tensor: &mut pb::Tensor| runs::keep(tensor, run);
    chunk.tensors().into_iter().flat_map(|(_, tensor)| tensor).for_each(keep);
    for column in chunk.table.iter_mut().flat_map(|table| &mut table.columns) {
        if let Some(
            Contents::Numbers(tensor) | Contents::Labels(pb::Labels { codes: Some(tensor), .. }),
        ) = &mut column.contents
        {
            keep(tensor);
        }
    }
    chunk
}
