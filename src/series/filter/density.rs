//! The density of a standardised observation: the normal one, or Huber's.

use std::f64::consts::TAU;

use crate::fit::robust::huber;
use crate::numeric::special::pnorm;

#[derive(Clone, Copy)]
pub struct Density {
    /// Infinite for the normal density.
    delta: f64,
    /// The logarithm of the integral of e to minus Huber's loss.
    pub log_normaliser: f64,
}

impl Density {
    pub fn new(delta: Option<f64>) -> Self {
        let delta = delta.unwrap_or(f64::INFINITY);
        let middle = TAU.sqrt() * (1.0 - 2.0 * pnorm(-delta));
        let tails = 2.0 * (-delta * delta / 2.0).exp() / delta;
        Self { delta, log_normaliser: (middle + tails).ln() }
    }

    /// The loss of a `score`, and its weight: 1 within delta, and delta over its size beyond.
    #[inline(always)]
    pub fn loss_and_weight(self, score: f64) -> (f64, f64) {
        if score.abs() > self.delta { huber(score, self.delta) } else { (score * score / 2.0, 1.0) }
    }
}
