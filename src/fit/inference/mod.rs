//! How far a fit can be trusted: its covariance, and which rows are outliers.

pub mod asymptotic;
mod covariance;
mod dependence;
mod level_variance;
mod outliers;
mod quasi_likelihood;
mod sandwich;
pub mod summary;

pub use covariance::{Covariance, Errors};
pub use dependence::Dependence;
pub use level_variance::{exact_covariance, local_breakdown};
pub use outliers::{Assessment, Outliers, Yardstick, with_trimmed_mad};
pub use quasi_likelihood::{NORMAL_DEGREES, ScoreEquations};
pub use sandwich::Sandwich;
pub use summary::{Coefficient, TermTest};
