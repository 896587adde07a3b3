//! How large a fit may be.

use crate::error::{Error, Reason, Result};

pub const MAX_FEATURES: usize = 1_000_000;

/// The most coefficients that are solved for at once. Time grows with the cube of their number.
pub const MAX_COEFFICIENTS: usize = 4096;

/// The most quantiles in one model: every percentile.
pub const MAX_QUANTILES: usize = 99;

pub fn require_solvable(coefficients: usize) -> Result<()> {
    if coefficients <= MAX_COEFFICIENTS {
        return Ok(());
    }
    let problem = format!(
        "needs {coefficients} coefficients solved for at once; the limit is {MAX_COEFFICIENTS}. Use fewer features, or a larger l1 penalty"
    );
    Err(Error::new(Reason::LimitExceeded, "features", problem))
}
