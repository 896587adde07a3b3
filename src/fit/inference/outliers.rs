//! Which rows are too far from the fit to be chance.

use itertools::Itertools;

use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::options::Options;
use crate::fit::robust::NORMAL_MAD;
use crate::fit::solve::Iterate;
use crate::loss::PointwiseLoss;
use crate::numeric::Buffer;
use crate::numeric::distributions::{FalseAlarms, t_beyond};

/// The chance that a clean table has a row beyond the threshold on one side. Both sides make 3%,
/// which leaves room for the approximations below to stay under 5%.
const FALSE_ALARMS: FalseAlarms = FalseAlarms { each_side: 0.015 };

/// How the scale was found, which decides how far it tends to fall short when p is not small.
#[derive(Clone, Copy)]
pub enum Yardstick {
    /// An S-scale, whose equation allows for p.
    SScale,
    /// The MAD of a convex M-estimate's residuals.
    ConvexMad,
    /// The MAD of a redescending M-estimate's residuals, which it can shrink by rejecting rows.
    RedescendingMad,
    /// A scale that leaves out the rows that the fit passes through.
    Unbiased,
}

impl Yardstick {
    pub fn of_mad(loss: &PointwiseLoss) -> Self {
        if loss.is_convex() { Self::ConvexMad } else { Self::RedescendingMad }
    }

    /// The request's threshold or else Bonferroni's for `count` rows, by Student's t, as the scale is
    /// estimated. A robust scale has about half the degrees of freedom of a standard deviation.
    pub fn threshold(self, options: &Options, count: f64, coefficients: f64) -> f64 {
        options.outlier_threshold.unwrap_or_else(|| {
            let degrees = count - coefficients;
            let crowding = ((coefficients - 1.0).max(0.0) / count).powi(2);
            // The constants are from simulations of clean normal tables.
            let shortfall = match self {
                Self::SScale => 1.0 + 6.0 * crowding,
                Self::ConvexMad => (1.0 + 2.0 * crowding) * (count / degrees).sqrt(),
                Self::RedescendingMad => (1.0 + 6.0 * crowding) * (count / degrees).sqrt(),
                Self::Unbiased => 1.0,
            };
            shortfall * t_beyond(FALSE_ALARMS.tail(count), 2.0 + degrees / 2.0)
        })
    }
}

/// What the residuals show of the noise.
#[derive(Clone)]
pub struct Assessment {
    /// In the target's units. It is 0 for an exact fit.
    pub scale: f64,
    pub exact_fit: bool,
    /// `None` where the data give no scale to measure them by.
    pub outliers: Option<Outliers>,
}

#[derive(Clone)]
pub struct Outliers {
    /// Their places among the kept rows.
    pub rows: Vec<usize>,
    pub threshold: f64,
    /// Each row's target minus its fitted value, in the threshold's units. An exact fit has none.
    pub scores: Option<Buffer<f64>>,
}

impl Assessment {
    /// The scale of `solution`, and the rows that are over `threshold` times `deviation` from it.
    pub fn new(problem: &Problem, solution: &Iterate, deviation: f64, threshold: f64) -> Self {
        let (count, exact_fit) = (problem.design.rows(), solution.scale == 0.0);
        let outliers = if exact_fit {
            let rows = solution.on_plane(problem)[..count].iter().positions(|on| !on).collect();
            Outliers { rows, threshold, scores: None }
        } else {
            Outliers::beyond(&solution.residuals[..count], deviation, threshold)
        };
        Self { scale: solution.scale * problem.residual_unit, exact_fit, outliers: Some(outliers) }
    }

    pub fn outlying_rows(&self) -> &[usize] {
        self.outliers.as_ref().map_or(&[], |outliers| &outliers.rows)
    }
}

impl Outliers {
    /// The rows whose fitted value minus target is beyond `threshold` times `deviation`.
    pub fn beyond(residuals: &[f64], deviation: f64, threshold: f64) -> Self {
        let scores = residuals.iter().map(|r| (-r / deviation).clamp(f64::MIN, f64::MAX) + 0.0);
        let scores = Buffer::collect(residuals.len(), scores);
        let rows = scores.iter().positions(|score| score.abs() > threshold).collect();
        Self { rows, threshold, scores: Some(scores) }
    }
}

/// `coefficients` with their residuals, about their median if `centred`, and the MAD of all but the
/// smallest `fraction` of those. A fit with p coefficients can make p residuals 0 whatever the noise.
pub fn with_trimmed_mad(
    problem: &Problem,
    coefficients: Vec<f64>,
    fraction: f64,
    centred: bool,
) -> Result<Iterate> {
    let mut residuals = problem.residuals(&coefficients)?;
    if centred {
        let center = problem.row_weights().quantile(residuals.iter().copied(), 0.5);
        residuals[..problem.design.rows()].iter_mut().for_each(|residual| *residual -= center);
    }
    let sizes = residuals.iter().map(|residual| residual.abs());
    let scale = problem.row_weights().quantile(sizes, 0.5 + 0.5 * fraction) / NORMAL_MAD;
    let scale = if scale <= problem.noise(&coefficients).total { 0.0 } else { scale };
    Ok(Iterate { coefficients, residuals, scale, duals: None })
}
