//! The real binary, on free loopback ports.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use lossd::grpc::Client;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Endpoint;

/// Waits for something that must happen. The limit only keeps a failure from hanging.
pub async fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(30), "{what} did not happen");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
}

impl Process {
    /// Returns once it has logged its first line: that it listens, or why it cannot.
    pub fn start(flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut child = Command::new(env!("CARGO_BIN_EXE_lossd"))
            .arg("serve")
            .args(flags)
            .env_clear()
            .envs([("LOSSD_LISTEN", "127.0.0.1:0"), ("LOSSD_METRICS_LISTEN", "127.0.0.1:0")])
            .envs(variables.iter().copied())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let log = Arc::new(Mutex::new(lines.next().unwrap()));
        let sink = log.clone();
        std::thread::spawn(move || {
            lines.for_each(|line| sink.lock().unwrap().extend(["\n", &line]))
        });
        Self { child, log }
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// A field of the first line of the log, in either format.
    pub fn logged(&self, field: &str) -> String {
        let log = self.log().replace("\":\"", "=").replace(['"', ','], " ");
        log.split(' ')
            .find_map(|word| word.strip_prefix(field)?.strip_prefix('='))
            .expect(&log)
            .to_owned()
    }

    pub fn endpoint(&self, scheme: &str) -> Endpoint {
        Endpoint::from_shared(format!("{scheme}://{}", self.logged("grpc"))).unwrap()
    }

    pub fn scrape(&self) -> String {
        let mut socket = TcpStream::connect(self.logged("metrics")).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut text = String::new();
        socket.read_to_string(&mut text).unwrap();
        text
    }

    /// The sum of the series of `name` whose labels hold all of `labels`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let text = self.scrape();
        let series = text.lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(name)
                && labels.iter().all(|label| line.contains(&format!("\"{label}\"")))
        });
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn budget_used(&self) -> f64 {
        self.metric("lossd_memory_budget_used_bytes", &[])
    }

    /// The most memory that it has had resident.
    #[cfg(target_os = "linux")]
    pub fn peak_bytes(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
        words.nth(1).unwrap().parse::<usize>().unwrap() << 10
    }

    pub fn terminate(&self) {
        self.signal("-TERM");
    }

    pub fn signal(&self, signal: &str) {
        assert!(
            Command::new("kill")
                .args([signal, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        eventually("the exit", || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// A process with a plaintext client.
pub struct Server {
    pub process: Process,
    client: Client,
}

impl Server {
    pub async fn start(flags: &[&str]) -> Self {
        Self::start_with(flags, &[]).await
    }

    pub async fn start_with(flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let process = Process::start(flags, variables);
        Self { client: Client::connect(process.endpoint("http")).await.unwrap(), process }
    }

    /// Calls `path` with any bytes as the message.
    pub async fn call(&self, path: &str, message: Vec<u8>) -> Result<Bytes, Status> {
        let mut client = tonic::client::Grpc::new(self.channel());
        client.ready().await.unwrap();
        let reply =
            client.unary(tonic::Request::new(message), path.parse().unwrap(), Verbatim).await?;
        Ok(reply.into_inner())
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(source.copy_to_bytes(source.remaining())))
    }
}
