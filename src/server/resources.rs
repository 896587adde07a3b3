//! How many connections the operating system lets this process have.

/// Connections at once to the metrics port, and to the health port.
pub(super) const SIDE_CONNECTIONS: u32 = 16;
/// Open files apart from gRPC connections: the other ports', the listeners, the runtime and tracing.
const OTHER_FILES: u64 = 2 * SIDE_CONNECTIONS as u64 + 32;

/// Raises the limit on open files for the `wanted` connections, and returns how many it allows.
pub(super) fn connections_allowed(wanted: u32) -> u32 {
    let files = rlimit::increase_nofile_limit(u64::from(wanted) + OTHER_FILES).unwrap_or(u64::MAX);
    files.saturating_sub(OTHER_FILES).clamp(1, wanted.into()) as u32
}
