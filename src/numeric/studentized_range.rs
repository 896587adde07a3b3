//! The distribution of the largest t statistic among all pairs of some means.
//!
//! Both integrals have smooth integrands that vanish fast, for which the trapezoid rule converges
//! geometrically.

use std::f64::consts::{SQRT_2, TAU};

use itertools::Itertools;

use super::special::pnorm;

/// The step of the table of the range's tail, and of the integral behind each of its entries.
const STEP: f64 = 1.0 / 32.0;
const INNER_STEP: f64 = 0.2;
/// A normal density is negligible beyond this many deviations.
const REACH: f64 = 8.0;
/// The table ends here, where the tail is under 1e-80.
const WIDEST_RANGE: f64 = 28.0;
/// The outer integral takes in all of the estimated deviation's density that is above e to the minus this.
const LEAST_LOG_DENSITY: f64 = 60.0;
/// With so many degrees of freedom the deviation is as good as known. With far more, its density would
/// round to a constant, and the outer integral would never end.
const MOST_DEGREES: f64 = 1e12;
/// Halving the bracket so many times leaves only rounding.
const HALVINGS: usize = 100;

pub struct StudentizedRange {
    /// The logarithm of the chance that the range of so many standard normals exceeds each multiple of `STEP`.
    log_tails: Vec<f64>,
    /// Values of the estimated deviation over the true one, each with its probability.
    deviations: Vec<(f64, f64)>,
}

impl StudentizedRange {
    pub fn new(means: usize, degrees_of_freedom: f64) -> Self {
        let (others, degrees) = (means as f64 - 1.0, degrees_of_freedom.clamp(1.0, MOST_DEGREES));
        let log_tail = |range: f64| {
            // z is the largest, and some other is more than `range` below it.
            let at = |z: f64| {
                let some_below =
                    -(others * (-(pnorm(z - range) / pnorm(z)).min(1.0)).ln_1p()).exp_m1();
                (-0.5 * z * z).exp() * pnorm(z).powf(others) * some_below
            };
            let points = (0..).map(|step| f64::from(step) * INNER_STEP - REACH);
            let sum: f64 = points.take_while(|&z| z < REACH + range / 2.0).map(at).sum();
            (means as f64 * sum * INNER_STEP / TAU.sqrt()).ln()
        };
        // Over the deviation's logarithm u, the density is in proportion to exp(degrees (u - e^2u / 2)).
        let step = (0.5 / (2.0 * degrees).sqrt()).min(0.05);
        let side = |direction: f64, first: u32| {
            let points = (first..).map(move |place| direction * step * f64::from(place));
            let points = points.map(move |u| (u.exp(), degrees * (u - 0.5 * (2.0 * u).exp_m1())));
            points
                .take_while(|point| point.1 > -LEAST_LOG_DENSITY)
                .map(|(deviation, log)| (deviation, log.exp()))
        };
        let mut deviations = side(-1.0, 0).chain(side(1.0, 1)).collect_vec();
        let total: f64 = deviations.iter().map(|point| point.1).sum();
        deviations.iter_mut().for_each(|point| point.1 /= total);
        let log_tails =
            (0..=(WIDEST_RANGE / STEP) as u32).map(|place| log_tail(f64::from(place) * STEP));
        Self { log_tails: log_tails.collect(), deviations }
    }

    /// By a cubic through the four nearest entries of the table.
    fn range_tail(&self, range: f64) -> f64 {
        let first = ((range / STEP) as usize).saturating_sub(1);
        let Some(&[a, b, c, d]) = self.log_tails.get(first..first.saturating_add(4)) else {
            return 0.0;
        };
        let x = range / STEP - first as f64;
        let (first, second, third) = (b - a, c - 2.0 * b + a, d - 3.0 * (c - b) - a);
        (a + x * (first + (x - 1.0) / 2.0 * (second + (x - 2.0) / 3.0 * third))).exp()
    }

    /// The chance that some pair's difference is more than `t` of its standard errors.
    pub fn tail(&self, t: f64) -> f64 {
        let parts = self
            .deviations
            .iter()
            .map(|(deviation, mass)| mass * self.range_tail(SQRT_2 * t * deviation));
        parts.sum::<f64>().min(1.0)
    }

    /// The `t` that has this `tail`.
    pub fn beyond(&self, tail: f64) -> f64 {
        let (mut low, mut high) = (f64::MIN_POSITIVE.sqrt(), f64::MAX.sqrt());
        for _ in 0..HALVINGS {
            let middle = (low * high).sqrt();
            *(if self.tail(middle) > tail { &mut low } else { &mut high }) = middle;
        }
        high
    }
}
