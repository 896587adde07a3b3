//! `FitStream` with sparse features, and with times to an event.

use std::ops::Range;

use itertools::Itertools;
use lossd::grpc::pb::{self, fit_stream_request::Part, fit_stream_response::Event};
use serde_json::{Value, json};
use tonic::Code;

use super::upload;
use crate::support::*;

const COLUMNS: usize = 50;

fn ridge() -> Value {
    json!({"penalized": {"loss": {"squared_error": {}}, "l2": 0.1}})
}

fn stream(
    rows: usize,
    request: Value,
    chunks: impl IntoIterator<Item = pb::FitChunk>,
) -> Vec<Part> {
    let header = Part::Header(message(json!({"rows": rows, "request": request})));
    [header].into_iter().chain(chunks.into_iter().map(Part::Chunk)).collect()
}

/// Row i has i % 4 entries, out of order. They are whole numbers, which every type holds.
fn chunk(rows: Range<usize>) -> pb::FitChunk {
    let (mut starts, mut columns, mut entries) = (vec![0.0], Vec::new(), Vec::new());
    for row in rows.clone() {
        columns.extend((0..row % 4).map(|entry| ((row + 31 * entry) % COLUMNS) as f64));
        entries.extend((0..row % 4).map(|entry| (1 + (row + entry) % 5) as f64));
        starts.push(columns.len() as f64);
    }
    let matrix = pb::SparseMatrix {
        shape: vec![rows.len() as u32, COLUMNS as u32],
        row_starts: column(&starts),
        columns: column(&columns),
        values: column(&entries),
    };
    let target = column(&rows.map(|row| (row % 7) as f64).collect_vec());
    pb::FitChunk { sparse_features: Some(matrix), target, ..Default::default() }
}

fn changed(rows: Range<usize>, change: impl FnOnce(&mut pb::SparseMatrix)) -> pb::FitChunk {
    let mut chunk = chunk(rows);
    change(chunk.sparse_features.as_mut().unwrap());
    chunk
}

fn fit_whole(request: Value, mut rows: pb::FitChunk) -> Option<Event> {
    let mut request: pb::FitRequest = message(request);
    request.swap_rows(&mut rows);
    Some(Event::Result(fit(&request)))
}

#[tokio::test]
async fn sparse_chunks_of_any_size_and_type_give_the_fit_of_their_rows() {
    let server = Server::start(&[]).await;
    let narrow = |matrix: &mut pb::SparseMatrix| {
        for tensor in [&mut matrix.columns, &mut matrix.values] {
            let bytes = values(tensor).iter().map(|&own| own as u8).collect_vec();
            *tensor = Some(pb::Tensor::raw(&[bytes.len()], bytes));
        }
    };
    let first = [0..1, 1..3, 3..4, 4..40].map(|rows| changed(rows, narrow));
    let chunks = first.into_iter().chain([40..40, 40..41, 41..42, 42..300].map(chunk));
    let mut events = upload(&server, stream(300, ridge(), chunks)).await.unwrap();
    assert!(events.pop() == fit_whole(ridge(), chunk(0..300)));
}

#[tokio::test]
async fn times_and_events_travel_with_their_chunks() {
    let server = Server::start(&[]).await;
    let cox = json!({"penalized": {"loss": {"cox": {}}, "l2": 0.1}});
    let lives = |rows: Range<usize>| {
        let pairs = rows.clone().flat_map(|row| [(1 + row % 11) as f64, f64::from(row % 3 > 0)]);
        let target = Some(pb::Tensor::listed(&[rows.len(), 2], pairs.collect()));
        pb::FitChunk { target, ..chunk(rows) }
    };
    let parts = stream(60, cox.clone(), [0..1, 1..25, 25..60].map(lives));
    assert!(upload(&server, parts).await.unwrap().pop() == fit_whole(cox, lives(0..60)));
}

#[tokio::test]
async fn a_malformed_sparse_chunk_is_refused_by_field_and_position() {
    let server = Server::start(&[]).await;
    let set = |tensor: &mut Option<pb::Tensor>, place: usize, value| {
        tensor.as_mut().unwrap().values[place] = value;
    };
    let cases = [
        (changed(4..8, |own| set(&mut own.row_starts, 0, 6.0)), ".row_starts[0]"),
        (changed(4..8, |own| own.values = column(&[1.0])), ".values"),
        (changed(4..8, |own| own.shape[1] += 1), ".shape"),
        (pb::FitChunk { target: column(&[1.0]), ..chunk(4..8) }, ".shape"),
        (pb::FitChunk { features: column(&[1.0; 4]), ..chunk(4..8) }, ""),
        (pb::FitChunk { sparse_features: None, ..chunk(4..8) }, ""),
    ];
    for (second, field) in cases {
        let status = upload(&server, stream(8, ridge(), [chunk(0..4), second])).await.unwrap_err();
        assert_eq!(
            (status.code(), blamed(&status)),
            (Code::InvalidArgument, format!("chunk.sparse_features{field}"))
        );
    }
    let second = changed(4..8, |own| set(&mut own.columns, 2, COLUMNS as f64));
    let status = upload(&server, stream(8, ridge(), [chunk(0..4), second])).await.unwrap_err();
    let earlier = values(&chunk(0..4).sparse_features.unwrap().values).len();
    assert_eq!(blamed(&status), format!("sparse_features.columns[{}]", earlier + 2));
    let in_header = stream(4, json!({"sparse_features": {}}), [chunk(0..4)]);
    let status = upload(&server, in_header).await.unwrap_err();
    assert_eq!(blamed(&status), "header.request.sparse_features");
}

#[tokio::test]
async fn entries_and_columns_are_charged_before_the_stream_ends() {
    const ENTRIES: usize = 100_000;
    let server = Server::start(&["--memory-budget-mib=16", "--max-message-mib=2"]).await;
    let full = changed(0..1, |own| {
        own.row_starts = column(&[0.0, ENTRIES as f64]);
        own.columns = Some(pb::Tensor::raw(&[ENTRIES], vec![0_i32; ENTRIES]));
        own.values = Some(pb::Tensor::raw(&[ENTRIES], vec![1_f32; ENTRIES]));
    });
    let wide = changed(0..1, |own| own.shape[1] = 10_000_000);
    // Each stream stops short of its rows, which would be refused as broken.
    for chunks in [vec![full; 30], vec![wide]] {
        let status = upload(&server, stream(100, ridge(), chunks)).await.unwrap_err();
        assert!(status.message().contains("--memory-budget-mib"), "{status}");
    }
    eventually("the budget is free", || server.process.budget_used() == 0.0).await;
}
