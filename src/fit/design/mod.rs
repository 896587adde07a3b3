//! The design matrix in working coordinates: its standardisation, its rank and its products.

mod aligned;
mod coded_products;
mod kernels;
mod levels;
mod lines;
mod matrix;
mod panel_products;
mod panels;
mod problem;
mod products;
mod rank;
mod rows_by_code;
mod second_moments;
mod sent;
mod sparse;
mod standardization;

pub use levels::{Level, Levels};
pub use lines::DesignLines;
pub use matrix::Design;
pub use problem::{Problem, too_wild};
pub use rank::{Leverage, condition};
pub use rows_by_code::RowsByCode;
pub use second_moments::SecondMoments;
pub use standardization::{Axis, Noise, SUM_ROUNDINGS, Standardization, spread_sample};
