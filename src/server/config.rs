//! The server's settings, each a flag with a variable.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

/// How to serve.
#[derive(Clone, Debug, clap::Parser)]
pub struct Config {
    /// Address for gRPC; port 0 picks a free port
    #[arg(long, env = "LOSSD_LISTEN", default_value = "127.0.0.1:50051", value_name = "ADDRESS")]
    pub listen: SocketAddr,

    /// Address for Prometheus metrics, at /metrics
    #[arg(
        long,
        env = "LOSSD_METRICS_LISTEN",
        default_value = "127.0.0.1:9464",
        value_name = "ADDRESS"
    )]
    pub metrics_listen: SocketAddr,

    /// Largest request message
    #[arg(long, env = "LOSSD_MAX_MESSAGE_MIB", default_value_t = 64, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..2048))]
    pub max_message_mib: u32,

    /// Threads that compute [default: the cores that the process may use]
    #[arg(long, env = "LOSSD_THREADS", value_name = "COUNT")]
    pub threads: Option<NonZeroUsize>,
}

impl Config {
    pub(super) fn threads(&self) -> NonZeroUsize {
        self.threads
            .or_else(|| std::thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN)
    }

    pub(super) fn max_message_bytes(&self) -> usize {
        (self.max_message_mib as usize) << 20
    }
}
