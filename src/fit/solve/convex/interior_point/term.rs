//! One kink of the objective, with its primal and dual variables.

use itertools::izip;

use crate::loss::pointwise::Kink;

#[derive(Clone, Copy)]
pub struct KinkTerm {
    /// A row of the design or, past the padded rows, a coefficient.
    pub place: usize,
    pub weight: f64,
    /// What the barrier's weight on this term is, over the term's own. A light term gets a heavier
    /// barrier, or it would run into its bounds and hold back every step.
    pub lift: f64,
    pub kink: Kink,
    /// The dual slacks: the slope's distances from `right` and from `left`. Both are kept, as either can be tiny.
    pub upper_slack: f64,
    pub lower_slack: f64,
    /// The positive and negative parts of x'b - c.
    pub above: f64,
    pub below: f64,
}

impl KinkTerm {
    pub fn slope(&self) -> f64 {
        if self.upper_slack < self.lower_slack {
            self.kink.right - self.upper_slack
        } else {
            self.kink.left + self.lower_slack
        }
    }

    /// The term's weight in the normal equations: how fast its slope follows its residual.
    pub fn barrier_weight(&self) -> f64 {
        self.upper_slack * self.lower_slack
            / (self.above * self.lower_slack + self.below * self.upper_slack)
    }

    pub fn gap(&self) -> f64 {
        self.weight * (self.above * self.upper_slack + self.below * self.lower_slack)
    }

    /// Sets the slope to 0.
    pub fn level(&mut self) {
        (self.upper_slack, self.lower_slack) = (self.kink.right, -self.kink.left);
    }

    pub fn moved(&self, change: &Change, (primal, dual): (f64, f64)) -> Self {
        Self {
            upper_slack: self.upper_slack - dual * change.slope,
            lower_slack: self.lower_slack + dual * change.slope,
            above: self.above + primal * change.above,
            below: self.below + primal * change.below,
            ..*self
        }
    }
}

#[derive(Clone, Copy)]
pub struct Change {
    pub slope: f64,
    pub above: f64,
    pub below: f64,
}

pub fn gap_after(terms: &[KinkTerm], changes: &[Change], lengths: (f64, f64)) -> f64 {
    izip!(terms, changes).map(|(term, change)| term.moved(change, lengths).gap()).sum()
}
