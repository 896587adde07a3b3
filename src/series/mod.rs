//! Smoothing, forecasting and watching series.
//!
//! Each request has `cost`, which checks whatever needs no look at the data, and `solve`.

pub mod smooth;
pub mod watch;
