//! How far a fit can be trusted: its covariance, and which rows are outliers.

pub mod aligned_scores;
pub mod asymptotic;
mod cluster_degrees;
mod clusters;
mod convergence;
mod covariance;
mod dependence;
mod evidence;
mod level_variance;
pub mod mean_effect;
mod outliers;
mod quasi_likelihood;
mod sandwich;
pub mod summary;

pub use clusters::Clusters;
pub use convergence::{ChainJudge, Convergence};
pub use covariance::{Covariance, Errors, widened};
pub use dependence::Dependence;
pub use evidence::{Evidence, RankScores};
pub use level_variance::{exact_covariance, local_breakdown};
pub use outliers::{Assessment, Outliers, Yardstick, with_trimmed_mad};
pub use quasi_likelihood::{NORMAL_DEGREES, ScoreEquations};
pub use sandwich::{Sandwich, clipped_root, larger};
pub use summary::{Coefficient, TermTest};
