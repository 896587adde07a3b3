//! Counting a fit's iterations against its cap.

use crate::error::{Error, Reason, Result};
use crate::numeric::Context;

/// The hardest problems in the tests take a few hundred. One that takes this many is going in circles.
const DEFAULT_CAP: u32 = 2_000;

pub struct Iterations {
    taken: u32,
    cap: Option<u32>,
    cut_short: bool,
    context: Context,
}

impl Iterations {
    pub fn new(cap: Option<u32>, context: &Context) -> Result<Self> {
        if cap == Some(0) {
            return Err(Error::parameter("max_iterations", 0.0, "at least 1, or unset"));
        }
        Ok(Self { taken: 0, cap, cut_short: false, context: context.clone() })
    }

    /// A count for an inner stage, which is allowed to stop short.
    pub fn inner(cap: u32, context: &Context) -> Self {
        Self { taken: 0, cap: Some(cap), cut_short: false, context: context.clone() }
    }

    /// A count for a solve whose failure to converge is for its caller to judge.
    pub fn tentative(context: &Context) -> Self {
        Self::inner(DEFAULT_CAP, context)
    }

    /// A new count under the same cap, for one of several solves. See [`Iterations::absorb`].
    pub fn sibling(&self) -> Self {
        Self { taken: 0, cap: self.cap, cut_short: false, context: self.context.clone() }
    }

    pub fn absorb(&mut self, sibling: &Self) {
        self.taken = self.taken.saturating_add(sibling.taken);
        self.cut_short |= sibling.cut_short;
    }

    /// Whether one more may be taken. If not, the solver returns what it has.
    pub fn take(&mut self) -> Result<bool> {
        if self.taken < self.cap.unwrap_or(DEFAULT_CAP) {
            self.taken += 1;
            self.context.count_iteration();
            return Ok(true);
        }
        self.give_up("the coefficients were still moving")?;
        Ok(false)
    }

    /// Whether the next [`Iterations::take`] will succeed.
    pub fn has_more(&self) -> bool {
        self.taken < self.cap.unwrap_or(DEFAULT_CAP)
    }

    /// Ends the fit unconverged, which is an error unless the caller set a cap.
    pub fn give_up(&mut self, why: &str) -> Result<()> {
        self.cut_short = true;
        if self.cap.is_some() {
            return Ok(());
        }
        let problem = format!(
            "the fit did not converge: after {} iterations {why}. Set max_iterations to get the last iterate",
            self.taken
        );
        Err(Error::general(Reason::NotConverged, problem).naming("max_iterations"))
    }

    pub fn taken(&self) -> u32 {
        self.taken
    }

    pub fn converged(&self) -> bool {
        !self.cut_short
    }
}
