//! Batched losses with exact gradients and hessians, and robust regression.
//!
//! [`loss`] and [`fit`] are a library over `ndarray` views. [`api`] answers the service's messages in
//! this process. The feature `grpc` adds a client for a server, and `cli` the `lossd` command; both
//! are on by default.

pub mod api;
mod checks;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod engine;
mod error;
mod expression;
pub mod fit;
#[cfg(feature = "grpc")]
pub mod grpc;
pub mod loss;
pub mod numeric;
mod series;
#[cfg(feature = "cli")]
mod server;
mod structure;
#[cfg(feature = "cli")]
mod text_file;

pub use error::{Error, Reason, Result};
