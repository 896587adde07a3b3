//! The Rust side of the comparison in `benches/compare`, which starts it and reads its timings.

mod empty;
mod load;

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::Parser;
use lossd::grpc::{Call, Client, pb::EvaluateRequest};
use lossd::numeric::{Context, Isa};
use prost::Message;
use rayon::prelude::*;
use serde_json::json;
use tonic::transport::Endpoint;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Times an encoded request in process, and replaces the file with the reply
    Kernel { request: PathBuf, rounds: usize, isa: Option<String> },
    /// Lists this machine's vector instruction sets, the widest first
    Isas,
    /// Times reading the request's two arrays and writing two more: the least that a loss can take
    Floor { request: PathBuf, rounds: usize },
    /// Serves `Evaluate` with a handler that does nothing
    Empty,
    /// Offers mixed calls at `rate` a second, or with 0 as fast as they are answered
    Load { address: String, rate: f64, seconds: f64 },
    /// Sends 40 calls of 57 MiB at once, and counts their outcomes
    Flood { address: String },
    /// Times small calls while heavy ones keep the pool busy
    Crowd { address: String },
    /// Times an encoded request over loopback, in turns with raw TCP moving as many bytes
    Wire { request: PathBuf, rounds: usize, address: String },
}

fn main() -> Result<()> {
    if std::env::args().any(|argument| argument == "--bench") {
        println!("run benches/run.sh, which compares this program with its peers");
        return Ok(());
    }
    let seconds = match Command::parse() {
        Command::Kernel { request, rounds, isa } => kernel(&request, rounds, isa.as_deref())?,
        Command::Isas => Isa::available().iter().map(|isa| isa.name()).collect(),
        Command::Floor { request, rounds } => floor(&read(&request)?, rounds),
        Command::Empty => return empty::serve(),
        Command::Load { address, rate, seconds } => load::mixed(&address, rate, seconds)?,
        Command::Flood { address } => load::flood(&address)?,
        Command::Crowd { address } => load::crowd(&address)?,
        Command::Wire { request, rounds, address } => wire(read(&request)?, rounds, &address)?,
    };
    println!("{seconds}");
    Ok(())
}

fn read(path: &Path) -> Result<EvaluateRequest> {
    Ok(EvaluateRequest::decode(bytes::Bytes::from(std::fs::read(path)?))?)
}

fn kernel(path: &Path, rounds: usize, isa: Option<&str>) -> Result<serde_json::Value> {
    let found = Isa::available().iter().find(|known| isa.is_none_or(|name| known.name() == name));
    let isa = *found.ok_or_else(|| anyhow!("this machine lacks that instruction set"))?;
    let (request, context) = (read(path)?, Context::default().with_isa(isa));
    let time = |_| {
        let start = Instant::now();
        black_box(request.answer(&context)?);
        Ok(start.elapsed().as_secs_f64())
    };
    // From inside the pool, as in the server.
    let seconds: Result<Vec<f64>> =
        rayon::ThreadPoolBuilder::new().build()?.install(|| (0..rounds).map(time).collect());
    std::fs::write(path, request.answer(&context)?.encode_to_vec())?;
    Ok(json!({"lossd": seconds?}))
}

fn floor(request: &EvaluateRequest, rounds: usize) -> serde_json::Value {
    let [left, right] = [&request.prediction, &request.target]
        .map(|tensor| tensor.clone().unwrap_or_default().data);
    let (mut first, mut second) = (left.to_vec(), left.to_vec());
    let piece = left.len().div_ceil(rayon::current_num_threads());
    let time = |_| {
        let start = Instant::now();
        let pieces = (
            left.par_chunks(piece),
            right.par_chunks(piece),
            first.par_chunks_mut(piece),
            second.par_chunks_mut(piece),
        );
        pieces.into_par_iter().for_each(|(left, right, first, second)| {
            for ((left, right), (first, second)) in
                left.iter().zip(right).zip(first.iter_mut().zip(second))
            {
                (*first, *second) = (left ^ right, left & right);
            }
        });
        black_box((&first, &second));
        start.elapsed().as_secs_f64()
    };
    json!({"floor": rayon::scope(|_| (0..rounds).map(time).collect::<Vec<_>>())})
}

#[tokio::main(flavor = "current_thread")]
async fn wire(request: EvaluateRequest, rounds: usize, address: &str) -> Result<serde_json::Value> {
    let client = Client::connect(Endpoint::from_shared(format!("http://{address}"))?).await?;
    let reply = client.evaluate(request.clone()).await?;
    let (sent, mut received) = (request.encode_to_vec(), reply.encode_to_vec());
    let mut socket = raw_peer(sent.len(), received.clone())?;

    let (mut lossd, mut tcp) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let start = Instant::now();
        black_box(client.evaluate(request.clone()).await?);
        lossd.push(start.elapsed().as_secs_f64());
        let start = Instant::now();
        socket.write_all(&sent)?;
        socket.read_exact(&mut received)?;
        tcp.push(start.elapsed().as_secs_f64());
    }
    Ok(json!({"lossd": lossd, "tcp": tcp}))
}

/// Connects to a thread that answers each `length` bytes with `reply`, and does nothing else.
fn raw_peer(length: usize, reply: Vec<u8>) -> Result<TcpStream> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, _) = listener.accept()?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut request = vec![0; length];
    std::thread::spawn(move || {
        while server.read_exact(&mut request).and_then(|()| server.write_all(&reply)).is_ok() {}
    });
    Ok(client)
}
