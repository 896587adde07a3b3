//! `FitStream` with absorbed factors, and with clusters of two kinds.

use std::ops::Range;

use itertools::Itertools;
use lossd::grpc::pb::{self, fit_stream_request::Part, fit_stream_response::Event};
use serde_json::json;
use tonic::Status;

use crate::support::*;

const FIRMS: usize = 5_000;
const ROWS: usize = 3 * FIRMS;
const FORMULA: &str = "y ~ x | firm";

/// Each chunk of these has firms that are new, in no order, and firms that earlier ones had.
fn rows(range: Range<usize>) -> pb::FitChunk {
    let firm = |row: usize| row * 7 % FIRMS;
    let x = |row: usize| (row as f64).sin();
    let y = |row: usize| 2.0 * x(row) + (firm(row) % 9) as f64 + ((row * row) as f64).cos();
    let columns = [
        labels_named("firm", range.clone().map(firm)),
        numbers_named("x", &range.clone().map(x).collect_vec()),
        numbers_named("y", &range.clone().map(y).collect_vec()),
    ];
    let ids = range.clone().flat_map(|row| [firm(row) as i64, row as i64 % 23]).collect();
    pb::FitChunk {
        table: formula_request(FORMULA, &columns).table,
        cluster: Some(pb::Tensor::raw(&[range.len(), 2], ids)),
        ..Default::default()
    }
}

fn options() -> pb::FitRequest {
    message(json!({"formula": FORMULA, "penalized": {"loss": {"squared_error": {}}}}))
}

async fn streamed(chunks: Vec<pb::FitChunk>) -> Result<pb::FitResponse, Status> {
    let server = Server::start(&[]).await;
    let header = Part::Header(pb::FitHeader { rows: ROWS as u32, request: Some(options()) });
    let parts = [header].into_iter().chain(chunks.into_iter().map(Part::Chunk));
    let messages = tokio_stream::iter(parts.map(|part| pb::FitStreamRequest { part: Some(part) }));
    let mut events = server.fits().fit_stream(messages).await?.into_inner();
    loop {
        if let Some(Event::Result(reply)) = events.message().await?.unwrap().event {
            return Ok(reply);
        }
    }
}

#[tokio::test]
async fn chunks_give_the_grouped_fit_and_the_two_way_errors_of_one_message() {
    let pb::FitChunk { table, cluster, .. } = rows(0..ROWS);
    let want = fit(&pb::FitRequest { table, cluster, ..options() });
    let got = streamed([0..1, 1..3_000, 3_000..7_001, 7_001..ROWS].map(rows).into()).await.unwrap();
    assert_eq!((got.standard_errors.len(), &got.standard_errors), (1, &want.standard_errors));
    assert!(got == want);
}

#[tokio::test]
async fn a_chunk_with_clusters_of_one_kind_cannot_follow_one_with_two() {
    let cluster = Some(pb::Tensor::raw(&[ROWS - 10], vec![0_i64; ROWS - 10]));
    let chunks = vec![rows(0..10), pb::FitChunk { cluster, ..rows(10..ROWS) }];
    assert_eq!(blamed(&streamed(chunks).await.unwrap_err()), "chunk.cluster");
}
