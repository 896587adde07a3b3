//! Batched losses with exact gradients and hessians, and robust regression.
//!
//! [`loss`] and [`fit`] are a library over `ndarray` views. [`grpc`] has the messages of the
//! service that `lossd serve` runs, and a client for it.

#[doc(hidden)]
pub mod cli;
mod engine;
mod error;
pub mod fit;
pub mod grpc;
pub mod loss;
pub mod numeric;
mod server;

pub use error::{Error, Reason, Result};
