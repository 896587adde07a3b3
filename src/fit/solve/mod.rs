//! The solvers: IRLS for a loss of residual over scale, and the methods for a convex objective.

pub mod convex;
pub mod irls;
mod iterate;
mod iterations;
pub mod iterative;
pub mod line_search;
mod minimiser;
pub mod mixed;
pub mod newton;
pub mod ties;

pub use iterate::Iterate;
pub use iterations::Iterations;
pub use minimiser::{Minimiser, Minimum};
