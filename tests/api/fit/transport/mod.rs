//! `FitBatch` and `FitStream`, over a socket.

mod sparse;

use lossd::grpc::pb::{
    self, fit_result::Outcome, fit_stream_request::Part, fit_stream_response::Event,
};
use serde_json::json;
use tonic::{Code, Status};

use super::table::Table;
use crate::support::*;

#[tokio::test]
async fn one_bad_series_of_a_batch_fails_alone() {
    let (server, mut rng) = (Server::start(&[]).await, seeded(1));
    let mut requests: Vec<_> = (0..2_000)
        .map(|_| Table::contaminated(&mut rng, 30, 2).request(&json!({"m": {}})))
        .collect();
    requests[700].target.as_mut().unwrap().values[3] = f64::NAN;
    let reply = server
        .fits()
        .fit_batch(pb::FitBatchRequest { requests: requests.clone(), common: None })
        .await
        .unwrap();
    let results = reply.into_inner().results;
    assert_eq!(results.len(), requests.len());
    for (index, (request, result)) in requests.iter().zip(results).enumerate() {
        match result.outcome.unwrap() {
            Outcome::Response(response) => assert_eq!(response, fit(request)),
            Outcome::Error(error) => {
                let field =
                    &error.detail::<lossd::api::rpc::BadRequest>().unwrap().field_violations[0]
                        .field;
                assert_eq!(
                    (index, error.code, field.as_str()),
                    (700, Code::InvalidArgument as i32, "target[3]")
                );
            }
        }
    }
}

fn header(rows: u32) -> Part {
    Part::Header(message(
        json!({"rows": rows, "request": {"diagnostics": true, "skip_missing": true}}),
    ))
}

fn chunk(table: &Table, rows: std::ops::Range<usize>) -> pb::FitChunk {
    let part = table.select(rows);
    pb::FitChunk { features: part.features(), target: column(&part.target), ..Default::default() }
}

async fn upload(server: &Server, parts: Vec<Part>) -> Result<Vec<Event>, Status> {
    let messages = parts.into_iter().map(|part| pb::FitStreamRequest { part: Some(part) });
    let mut stream = server.fits().fit_stream(tokio_stream::iter(messages)).await?.into_inner();
    let mut events = Vec::new();
    while let Some(message) = stream.message().await? {
        events.extend(message.event);
    }
    Ok(events)
}

#[tokio::test]
async fn a_stream_larger_than_a_message_gives_the_fit_of_its_rows() {
    let server = Server::start(&["--max-message-mib=1"]).await;
    let mut table = Table::contaminated(&mut seeded(2), 60_000, 3);
    table.rows.iter_mut().take(20_000).flatten().for_each(|x| *x = (*x as f32).into());
    table.target[31_000] = f64::NAN;
    let mut chunks = [0..20_000, 20_000..39_999, 39_999..60_000].map(|rows| chunk(&table, rows));
    chunks[0].features = Some(pb::Tensor::raw(
        &[20_000, 3],
        values(&chunks[0].features).iter().map(|&x| x as f32).collect(),
    ));
    let events =
        upload(&server, [header(60_000)].into_iter().chain(chunks.map(Part::Chunk)).collect())
            .await
            .unwrap();
    assert!(matches!(events[0], Event::Progress(pb::FitProgress { rows_received: 20_000, .. })));
    let want = fit(&table.request(&json!({"diagnostics": true, "skip_missing": true})));
    assert!(events.last() == Some(&Event::Result(want)));
}

#[tokio::test]
async fn trials_travel_with_their_chunks() {
    let server = Server::start(&[]).await;
    let table = Table {
        target: (0..40).map(|row| f64::from(row % 5)).collect(),
        ..Table::normal(&mut seeded(9), 40, 1)
    };
    let trials: Vec<_> = (0..40).map(|row| f64::from(5 + row / 9)).collect();
    let settings = json!({"glm": {"family": "FAMILY_BINOMIAL"}});
    let chunks = [0..25, 25..40].map(|rows| {
        Part::Chunk(pb::FitChunk { trials: column(&trials[rows.clone()]), ..chunk(&table, rows) })
    });
    let header = Part::Header(message(json!({"rows": 40, "request": settings})));
    let events = upload(&server, [header].into_iter().chain(chunks).collect()).await.unwrap();
    let want = fit(&pb::FitRequest { trials: column(&trials), ..table.request(&settings) });
    assert!(events.last() == Some(&Event::Result(want)));
}

#[tokio::test]
async fn chunks_of_any_two_types_give_the_fit_of_their_numbers() {
    let server = Server::start(&[]).await;
    let forms: [fn([u8; 2]) -> pb::Tensor; 6] = [
        |pair| pb::Tensor::raw(&[2], pair.to_vec()),
        |pair| pb::Tensor::raw(&[2], pair.map(i32::from).to_vec()),
        |pair| pb::Tensor::raw(&[2], pair.map(i64::from).to_vec()),
        |pair| pb::Tensor::raw(&[2], pair.map(f32::from).to_vec()),
        |pair| pb::Tensor::raw(&[2], pair.map(f64::from).to_vec()),
        |pair| pb::Tensor::listed(&[2], pair.map(f64::from).to_vec()),
    ];
    for (first, second) in itertools::iproduct!(forms, forms) {
        let chunks = [first([1, 2]), second([4, 5])]
            .map(|target| Part::Chunk(pb::FitChunk { target: Some(target), ..Default::default() }));
        let parts = [header(4)].into_iter().chain(chunks).collect();
        let Some(Event::Result(fit)) = upload(&server, parts).await.unwrap().pop() else {
            panic!("the stream has no result");
        };
        // The sample is symmetric about 3.
        assert!((fit.model.unwrap().intercept - 3.0).abs() < 1e-6);
    }
}

#[tokio::test]
async fn an_upload_that_does_not_add_up_is_never_fitted() {
    let server = Server::start(&[]).await;
    let table = Table::normal(&mut seeded(3), 100, 2);
    let rows = |range| Part::Chunk(chunk(&table, range));
    let weighted =
        Part::Chunk(pb::FitChunk { weight: column(&[1.0; 50]), ..chunk(&table, 50..100) });
    let narrow =
        Part::Chunk(pb::FitChunk { features: column(&[1.0; 50]), ..chunk(&table, 50..100) });
    let cases = [
        (vec![header(100), rows(0..99)], "header.rows"),
        (vec![header(100)], "header.rows"),
        (vec![header(99), rows(0..50), rows(50..100)], "chunk.target"),
        (vec![rows(0..100)], "header"),
        (vec![], "header"),
        (vec![header(100), header(100)], "chunk"),
        (vec![header(100), rows(0..50), weighted], "chunk.weight"),
        (vec![header(100), rows(0..50), narrow], "chunk.features"),
    ];
    for (parts, field) in cases {
        let status = upload(&server, parts).await.unwrap_err();
        assert_eq!((status.code(), blamed(&status).as_str()), (Code::InvalidArgument, field));
    }
}
