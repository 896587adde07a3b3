//! Traffic for the overload benchmarks. It goes to loopback only, and for a bounded time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use lossd::grpc::{Call, Client, pb};
use lossd::numeric::Context;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tonic::transport::Endpoint;
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// An answer later than this is of no use.
const DEADLINE: Duration = Duration::from_secs(1);

async fn connect(address: &str) -> Result<Client> {
    ensure!(address.parse::<SocketAddr>()?.ip().is_loopback(), "load goes to loopback only");
    Ok(Client::connect(Endpoint::from_shared(format!("http://{address}"))?).await?)
}

fn wave(shape: &[usize], phase: f32) -> Option<pb::Tensor> {
    Some(pb::Tensor::raw(
        shape,
        (0..shape.iter().product())
            .map(|index: usize| (index as f32).powf(1.3).mul_add(0.7, phase).sin())
            .collect(),
    ))
}

fn evaluation(kind: pb::loss::Kind, shape: &[usize]) -> pb::EvaluateRequest {
    pb::EvaluateRequest {
        loss: Some(pb::Loss { kind: Some(kind) }),
        prediction: wave(shape, 0.0),
        target: wave(shape, 1.0),
        gradient: true,
        ..Default::default()
    }
}

fn huber(elements: usize) -> pb::EvaluateRequest {
    evaluation(pb::loss::Kind::Huber(pb::Huber::default()), &[elements])
}

fn warping(pairs: usize, steps: usize) -> pb::EvaluateRequest {
    evaluation(pb::loss::Kind::SoftDtw(pb::SoftDtw::default()), &[pairs, steps])
}

fn is_told_to_retry(status: &Status) -> bool {
    status.code() == Code::ResourceExhausted && status.get_details_retry_info().is_some()
}

/// A call with the answer that it must get.
enum Job {
    Evaluate(Box<pb::EvaluateRequest>, Box<pb::EvaluateResponse>),
    Fit(Box<pb::FitRequest>, Box<pb::FitResponse>),
}

impl Job {
    /// With the seconds of one core that it takes.
    fn timed(make: impl Fn(&Context) -> lossd::Result<Self>) -> Result<(Self, f64)> {
        let (context, start) = (Context::default().serial(), Instant::now());
        (0..10).try_for_each(|_| make(&context).map(drop))?;
        let seconds = start.elapsed().as_secs_f64() / 10.0;
        Ok((make(&context)?, seconds))
    }

    /// Whether it was answered in time. Any outcome but that, a refusal to retry or lateness is an error.
    async fn send(&self, client: &Client) -> Result<bool> {
        fn in_time<T: Clone>(message: &T) -> tonic::Request<T> {
            let mut request = tonic::Request::new(message.clone());
            request.set_timeout(DEADLINE);
            request
        }
        let right = match self {
            Self::Evaluate(request, want) => client
                .losses()
                .evaluate(in_time(&**request))
                .await
                .map(|reply| *reply.get_ref() == **want),
            Self::Fit(request, want) => {
                client.fits().fit(in_time(&**request)).await.map(|reply| *reply.get_ref() == **want)
            }
        };
        match right {
            Ok(right) => right.then_some(true).ok_or_else(|| anyhow::anyhow!("a reply was wrong")),
            // tonic's client reports its own timeout as cancelled.
            Err(status)
                if is_told_to_retry(&status)
                    || matches!(status.code(), Code::DeadlineExceeded | Code::Cancelled) =>
            {
                Ok(false)
            }
            Err(status) => Err(status.into()),
        }
    }
}

/// Of every ten calls: six tiny, one of 50,000 elements, two fits and one soft-DTW.
fn mix() -> Result<Vec<(Job, f64)>> {
    let evaluate = |request: pb::EvaluateRequest| {
        Job::timed(|context| {
            Ok(Job::Evaluate(request.clone().into(), request.answer(context)?.into()))
        })
    };
    let table = pb::FitRequest {
        features: wave(&[300, 4], 0.0),
        target: wave(&[300], 2.0),
        ..Default::default()
    };
    let job = |place| match place {
        1 | 6 => {
            Job::timed(|context| Ok(Job::Fit(table.clone().into(), table.answer(context)?.into())))
        }
        3 => evaluate(warping(32, 256)),
        8 => evaluate(huber(50_000)),
        _ => evaluate(huber(16)),
    };
    (0..10).map(job).collect()
}

/// Open loop: calls leave on schedule, however the earlier ones fare.
#[tokio::main(flavor = "current_thread")]
pub async fn mixed(address: &str, rate: f64, seconds: f64) -> Result<Value> {
    let (jobs, clients) = (Arc::new(mix()?), try_join_all((0..4).map(|_| connect(address))).await?);
    let (start, mut calls) = (Instant::now(), JoinSet::new());
    let (mut sent, mut answered, mut useful) = (0_usize, 0, 0.0);
    let mut count = |work: Option<f64>| {
        (answered, useful) = (answered + usize::from(work.is_some()), useful + work.unwrap_or(0.0))
    };
    while start.elapsed().as_secs_f64() < seconds {
        if rate > 0.0 {
            tokio::time::sleep_until((start + Duration::from_secs_f64(sent as f64 / rate)).into())
                .await;
        } else if calls.len() >= 16
            && let Some(outcome) = calls.join_next().await
        {
            count(outcome??);
        }
        let (jobs, client) = (jobs.clone(), clients[sent / 10 % 4].clone());
        calls.spawn(async move {
            jobs[sent % 10]
                .0
                .send(&client)
                .await
                .map(|answered| answered.then_some(jobs[sent % 10].1))
        });
        sent += 1;
        while let Some(outcome) = calls.try_join_next() {
            count(outcome??);
        }
    }
    while let Some(outcome) = calls.join_next().await {
        count(outcome??);
    }
    let elapsed = start.elapsed().as_secs_f64();
    Ok(json!({
        "offered": sent as f64 / seconds,
        "answered": answered as f64 / elapsed,
        "useful_cores": useful / elapsed,
    }))
}

#[tokio::main]
pub async fn flood(address: &str) -> Result<Value> {
    let request =
        pb::EvaluateRequest { hessian: pb::Hessian::Diagonal.into(), ..huber((57 << 20) / 8) };
    let call = async |_| match connect(address).await?.evaluate(request.clone()).await {
        Err(status) if !is_told_to_retry(&status) => Err(anyhow::Error::from(status)),
        outcome => Ok(outcome.is_ok()),
    };
    let served =
        try_join_all((0..40).map(call)).await?.into_iter().filter(|&served| served).count();
    Ok(json!({"served": served, "told_to_retry": 40 - served}))
}

#[tokio::main(flavor = "current_thread")]
pub async fn crowd(address: &str) -> Result<Value> {
    let (client, heavy, small) = (connect(address).await?, warping(256, 256), huber(16));
    let time = async |request: &pb::EvaluateRequest| {
        let start = Instant::now();
        client.evaluate(request.clone()).await.map(|_| start.elapsed().as_secs_f64())
    };
    time(&heavy).await?;
    let (alone, start) = (time(&heavy).await?, Instant::now());
    let repeat = async |request, pause| {
        let mut times = Vec::new();
        while start.elapsed() < Duration::from_secs(4) {
            times.push(time(request).await?);
            tokio::time::sleep(pause).await;
        }
        Ok::<_, Status>(times)
    };
    let crowding =
        try_join_all((0..4 * rayon::current_num_threads()).map(|_| repeat(&heavy, Duration::ZERO)));
    let (_, mut times) = tokio::try_join!(crowding, repeat(&small, Duration::from_millis(1)))?;
    times.sort_by(f64::total_cmp);
    Ok(json!({"heavy": alone, "small_p99": times[times.len() * 99 / 100]}))
}
