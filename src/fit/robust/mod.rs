//! The parts of robust estimation that need no design matrix. All work on slices.

mod fixed_point;
mod influence;
mod plain;
mod psi;
mod scale;
mod subsampling;
mod weights;

pub use fixed_point::{Alternation, NextScale, Round, relative_gap};
pub use influence::{Influence, Jets, irls_weight, irls_weights};
pub use plain::{FALSE_ALARMS, huber, mad, median_of};
pub use psi::{Moments, Norm};
pub use scale::{BREAKDOWN_C, Chi, NORMAL_MAD, ScaleRule};
pub use subsampling::{WeightedDraw, plane_through};
pub use weights::{PIECE, RowWeights, targets_of};
