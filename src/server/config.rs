//! The server's settings, each a flag with a variable.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::value_parser;
use http::uri::Authority;

use crate::numeric::usable_memory;

/// How to serve.
#[derive(Clone, Debug, clap::Parser)]
pub struct Config {
    /// Address for gRPC and HTTP, or unix:PATH for a Unix socket; port 0 picks a free port
    #[arg(long, env = "LOSSD_LISTEN", default_value = "127.0.0.1:50051", value_name = "ADDRESS")]
    pub listen: Address,

    /// Address for Prometheus metrics, at /metrics, and for HTTP health checks, at /ready
    #[arg(
        long,
        env = "LOSSD_METRICS_LISTEN",
        default_value = "127.0.0.1:9464",
        value_name = "ADDRESS"
    )]
    pub metrics_listen: SocketAddr,

    /// Address for a plaintext listener that serves health checks and nothing else, for probes that cannot do TLS
    #[arg(long, env = "LOSSD_HEALTH_LISTEN", value_name = "ADDRESS")]
    pub health_listen: Option<SocketAddr>,

    /// The form of the log
    #[arg(long, env = "LOSSD_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,

    #[command(flatten, next_help_heading = "Limits")]
    pub limits: LimitFlags,

    #[command(flatten, next_help_heading = "Access")]
    pub access: Access,
}

/// What the server takes on, and for how long.
#[derive(Clone, Debug, clap::Args)]
pub struct LimitFlags {
    /// Largest request message
    #[arg(long, env = "LOSSD_MAX_MESSAGE_MIB", default_value_t = 64, value_name = "MIB", value_parser = value_parser!(u32).range(1..2048))]
    pub max_message_mib: u32,

    /// Memory for requests, work and unsent replies [default: 60% of what the process may use]
    #[arg(long, env = "LOSSD_MEMORY_BUDGET_MIB", value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    pub memory_budget_mib: Option<u32>,

    /// Threads that compute [default: the cores that the process may use]
    #[arg(long, env = "LOSSD_THREADS", value_name = "COUNT")]
    pub threads: Option<NonZeroUsize>,

    /// Jobs that may wait for a thread
    #[arg(long, env = "LOSSD_MAX_QUEUE", default_value_t = 128, value_name = "COUNT")]
    pub max_queue: usize,

    /// Longest work of one request: estimated on one core, and then as it runs
    #[arg(long, env = "LOSSD_MAX_WORK_SECONDS", default_value = "600", value_name = "SECONDS", value_parser = positive_seconds)]
    pub max_work_seconds: Duration,

    /// Calls at once on one connection
    #[arg(long, env = "LOSSD_MAX_STREAMS", default_value_t = 256, value_name = "COUNT", value_parser = value_parser!(u32).range(1..))]
    pub max_streams: u32,

    /// Connections at once
    #[arg(long, env = "LOSSD_MAX_CONNECTIONS", default_value_t = 1000, value_name = "COUNT", value_parser = value_parser!(u32).range(1..))]
    pub max_connections: u32,

    /// Age at which a connection is asked to reconnect, so that new replicas get traffic
    #[arg(long, env = "LOSSD_MAX_CONNECTION_AGE_SECONDS", default_value = "300", value_name = "SECONDS", value_parser = positive_seconds)]
    pub max_connection_age_seconds: Duration,

    /// How long a peer may take to send or read a mebibyte
    #[arg(long, env = "LOSSD_STALL_TIMEOUT_SECONDS", default_value = "30", value_name = "SECONDS", value_parser = positive_seconds)]
    pub stall_timeout_seconds: Duration,

    /// How long new calls are still taken after SIGTERM, while health says NOT_SERVING
    #[arg(long, env = "LOSSD_SHUTDOWN_DELAY_SECONDS", default_value = "0", value_name = "SECONDS", value_parser = seconds)]
    pub shutdown_delay_seconds: Duration,

    /// How long calls in flight then have to finish
    #[arg(long, env = "LOSSD_DRAIN_SECONDS", default_value = "20", value_name = "SECONDS", value_parser = seconds)]
    pub drain_seconds: Duration,
}

/// Who may call.
#[derive(Clone, Debug, clap::Args)]
pub struct Access {
    /// PEM certificate chain; turns on TLS
    #[arg(long, env = "LOSSD_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// PEM private key
    #[arg(long, env = "LOSSD_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// PEM authorities; clients must show a certificate from one of them
    #[arg(long, env = "LOSSD_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,

    /// Bearer tokens, one a line. The variable LOSSD_TOKEN may hold one too
    #[arg(long, env = "LOSSD_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// Listen beyond loopback with neither a token nor client certificates
    #[arg(long, env = "LOSSD_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    pub allow_anonymous: bool,

    /// Names by which HTTP callers reach a server that has no token, beside localhost and IP addresses
    #[arg(long, env = "LOSSD_ALLOW_HOST", value_name = "NAMES", value_delimiter = ',', value_parser = host)]
    pub allow_host: Vec<String>,

    /// Origins whose web pages may call, such as https://app.example.com
    #[arg(long, env = "LOSSD_ALLOW_ORIGIN", value_name = "ORIGINS", value_delimiter = ',', value_parser = origin)]
    pub allow_origin: Vec<String>,
}

/// The form of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// A line an event
    Text,
    /// An object a line
    Json,
}

/// Where to listen.
#[derive(Clone, Debug)]
pub enum Address {
    /// A TCP port.
    Tcp(SocketAddr),
    /// A Unix socket.
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("unix:") {
            Some(path) => Ok(Self::Unix(path.strip_prefix("//").unwrap_or(path).into())),
            None => text
                .parse()
                .map(Self::Tcp)
                .map_err(|_| "expected IP:PORT, such as 127.0.0.1:50051, or unix:PATH"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_name =
        text.parse::<Authority>().is_ok_and(|own| own.host() == text) && !text.contains('*');
    is_name
        .then(|| text.to_owned())
        .ok_or("expected a host's name with no port, such as lossd.internal")
}

fn origin(text: &str) -> Result<String, &'static str> {
    let text = text.trim_end_matches('/');
    let is_origin = text
        .split_once("://")
        .is_some_and(|(_, rest)| rest.parse::<Authority>().is_ok() && !rest.contains('*'));
    is_origin
        .then(|| text.to_owned())
        .ok_or("expected a scheme and a host with no path, such as https://app.example.com")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e8).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds from 0 to 100000000")
}

fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?)
        .filter(|duration| duration.as_millis() > 0)
        .ok_or("expected at least 0.001 seconds")
}

impl LimitFlags {
    pub(super) fn threads(&self) -> NonZeroUsize {
        self.threads
            .or_else(|| std::thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN)
    }

    pub(super) fn max_message_bytes(&self) -> usize {
        (self.max_message_mib as usize) << 20
    }

    /// The rest is left for the program, connections' buffers and the allocator's slack.
    pub(super) fn budget_bytes(&self) -> usize {
        self.memory_budget_mib.map_or_else(
            || (usable_memory() / 5 * 3) as usize,
            |mebibytes| (mebibytes as usize) << 20,
        )
    }
}
