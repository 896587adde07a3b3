//! How large a fit may be.

use crate::error::{Error, Reason, Result};

pub const MAX_FEATURES: usize = 1_000_000;

/// The most columns of a sparse matrix. The model has a coefficient for each, whether it is used or not.
pub const MAX_SPARSE_FEATURES: usize = 10_000_000;

/// The most features in all rows of a matrix that is made dense: 16 GiB of them.
pub const MAX_CELLS: usize = 1 << 31;

pub const MAX_CLASSES: usize = 10_000;

/// The most coefficients of all classes together, and the most scores of all rows: 1 GiB of either.
const MAX_CLASS_NUMBERS: usize = 1 << 27;

/// The most coefficients that are solved for at once. Time grows with the cube of their number.
pub const MAX_COEFFICIENTS: usize = 4096;

/// The most quantiles in one model: every percentile.
pub const MAX_QUANTILES: usize = 99;

/// The most levels of a factor that has a column for each.
pub const MAX_LEVELS: usize = 100_000;

/// The most levels of an absorbed factor or of a random term.
pub const MAX_GROUP_LEVELS: usize = 10_000_000;

/// The most absorbed factors and random terms together. Memory grows with the square of their number.
pub const MAX_GROUPS: usize = 12;

/// The most smooth curves. Each takes a solve of its own in each iteration.
pub const MAX_CURVES: usize = 200;

pub fn require_solvable(coefficients: usize) -> Result<()> {
    if coefficients <= MAX_COEFFICIENTS {
        return Ok(());
    }
    let problem = format!(
        "needs {coefficients} coefficients solved for at once; the limit is {MAX_COEFFICIENTS}. Use fewer features, or a larger l1 penalty"
    );
    Err(Error::new(Reason::LimitExceeded, "features", problem))
}

pub fn require_dense_width(features: usize) -> Result<()> {
    if features <= MAX_FEATURES {
        return Ok(());
    }
    let problem = format!("has {features} columns; the limit is {MAX_FEATURES}");
    Err(Error::new(Reason::LimitExceeded, "features", problem))
}

/// Refuses so many `classes` for a table of this many rows and features.
pub fn require_class_room(classes: usize, rows: usize, features: usize) -> Result<()> {
    let most = MAX_CLASSES.min(MAX_CLASS_NUMBERS / rows.max(features).max(1));
    if classes <= most.max(1) {
        return Ok(());
    }
    let problem = format!(
        "has {classes} classes; the limit for {rows} rows and {features} features is {most}"
    );
    Err(Error::new(Reason::LimitExceeded, "target", problem))
}
