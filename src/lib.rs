//! Batched losses with exact gradients and hessians, and robust regression.
//!
//! [`loss`] and [`fit`] are a library over `ndarray` views. [`server`] serves them over gRPC.

pub mod cli;
pub mod engine;
mod error;
pub mod fit;
pub mod grpc;
pub mod loss;
pub mod numeric;
pub mod server;

pub use error::{Error, Reason, Result};
