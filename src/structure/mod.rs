//! Robust estimates for incomplete matrices, sets of curves and clouds of points.
//!
//! Each request has `cost`, which checks whatever needs no look at the data, and `solve`.

pub mod barycenter;
pub mod center;
pub mod complete;
