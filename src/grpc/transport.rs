//! HTTP/2 settings for large tensors. Frames and windows help only together, and on both ends.

use tonic::transport::Endpoint;
#[cfg(feature = "cli")]
use tonic::transport::Server;

const FRAME: u32 = 1 << 20;
const STREAM_WINDOW: u32 = 8 << 20;
pub(crate) const CONNECTION_WINDOW: u32 = 16 << 20;

#[cfg(feature = "cli")]
pub(crate) fn tuned_server() -> Server {
    Server::builder()
        .max_frame_size(FRAME)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
}

pub(super) fn tuned_endpoint(endpoint: Endpoint) -> Endpoint {
    endpoint
        .max_frame_size(FRAME)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
}
