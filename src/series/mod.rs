//! Smoothing, forecasting, filtering and watching series.
//!
//! Each request has `cost`, which checks whatever needs no look at the data, and `solve`.

pub mod filter;
pub mod smooth;
pub mod watch;
