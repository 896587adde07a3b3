//! HTTP/2 settings for large tensors. Frames and windows help only together, and on both ends.

use tonic::transport::Endpoint;

pub(crate) const FRAME: u32 = 1 << 20;
pub(crate) const STREAM_WINDOW: u32 = 8 << 20;
pub(crate) const CONNECTION_WINDOW: u32 = 16 << 20;

pub(super) fn tuned_endpoint(endpoint: Endpoint) -> Endpoint {
    endpoint
        .max_frame_size(FRAME)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
}
