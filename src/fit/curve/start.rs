//! Where a named curve starts.
//!
//! The rows are smoothed by medians, which takes out wild values. Each point of a grid over the
//! parameters that are not linear then gets the best linear ones, and the closest fit wins.
//! Smoothing also takes out a narrow peak, so a scan of all the rows adds a start for that.

use itertools::{Itertools, iproduct, izip};

use super::scan::Scan;
use crate::expression::NamedCurve;
use crate::numeric::median;

/// More rows than this are first reduced to the medians of so many runs.
const MOST_POINTS: usize = 200;
/// From this many points on, a running median takes five and not three.
const MANY_POINTS: usize = 30;
/// A size on the axis of x is sought up to this factor beyond those that the rows have.
const REACH: f64 = 1e3;

impl NamedCurve {
    /// Starts for these rows, the best first. There are none if the curve overflows at every one.
    /// `centers` are the bounds of a peak's centre.
    pub fn starts(self, x: &[f64], y: &[f64], centers: [f64; 2]) -> Vec<Vec<f64>> {
        let (all_x, all_y): (Vec<f64>, Vec<f64>) = izip!(x, y)
            .sorted_unstable_by(|a, b| a.0.total_cmp(b.0).then(a.1.total_cmp(b.1)))
            .unzip();
        let (x, y) = smoothed(&all_x, &all_y);
        let scored =
            self.grid(&x, &y).into_iter().filter_map(|start| self.completed(start, &x, &y));
        let mut starts = scored
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, start)| start[..self.parameters().len()].to_vec())
            .collect_vec();
        if self == Self::Peak {
            let scan = Scan::new(&all_x, &all_y);
            if let Some(narrow) = scan.peak(centers) {
                let is_second = starts.first().is_some_and(|broad| {
                    (centers[0]..=centers[1]).contains(&broad[2])
                        && scan.misfit(broad) <= scan.misfit(&narrow)
                });
                starts.insert(usize::from(is_second), narrow.to_vec());
            }
        }
        starts
    }

    /// The bounds of its positive parameter. Beyond them it has no more effect on these rows.
    pub fn positive_range(self, x: &[f64]) -> [f64; 2] {
        let (low, high) = extent(x.iter().copied().filter(|&x| x > 0.0 || self == Self::Peak));
        match self {
            Self::Peak => [(high - low) / REACH / x.len() as f64, (high - low) * REACH],
            _ => [low / REACH, high * REACH],
        }
    }

    /// The greatest size of a peak's height. With no bound, a peak that fits only the first or the last
    /// rows moves away from them and grows until it overflows.
    pub fn tallest_peak(y: &[f64]) -> f64 {
        /// A peak is this many times as high as its tail five widths out.
        const BEYOND_TAIL: f64 = 2.7e5;
        (BEYOND_TAIL * y.iter().fold(f64::MIN_POSITIVE, |most, y| y.abs().max(most))).min(f64::MAX)
    }

    /// The size of `hill` at which a logistic is a step between any two of these doses.
    pub fn steepest_hill(x: &[f64]) -> f64 {
        /// Half of this logit is within 1e-4 of a plateau.
        const STEP: f64 = 20.0;
        let doses = x
            .iter()
            .filter(|&&x| x > 0.0)
            .map(|x| x.ln())
            .sorted_unstable_by(f64::total_cmp)
            .dedup();
        doses
            .tuple_windows()
            .map(|(low, high)| STEP / (high - low))
            .reduce(f64::max)
            .unwrap_or(STEP)
    }

    /// Values of the parameters that are not linear, from ascending `x`.
    fn grid(self, x: &[f64], y: &[f64]) -> Vec<[f64; 4]> {
        let (low, high) = extent(x.iter().copied().filter(|&x| x > 0.0 || !self.has_positive_x()));
        let log_span = (high / low).ln().max(0.1);
        let sizes = |count: i32| {
            (0..count).map(move |step| {
                low * (log_span * (f64::from(step) + 0.5) / f64::from(count)).exp()
            })
        };
        let signed = |sizes: &'static [f64]| sizes.iter().flat_map(|&size| [size, -size]);
        match self {
            Self::Logistic4 => iproduct!(sizes(8), [3.0, 8.0, 20.0])
                .map(|(ec50, steepness)| [0.0, 0.0, ec50, steepness / log_span])
                .collect(),
            Self::Exponential => signed(&[0.3, 1.0, 2.0, 4.0, 8.0, 20.0, 60.0])
                .map(|rate| [0.0, 0.0, rate / (high - low), 0.0])
                .collect(),
            Self::MichaelisMenten => {
                sizes(8).chain([low / 4.0, high * 4.0]).map(|km| [0.0, km, 0.0, 0.0]).collect()
            }
            Self::Power => signed(&[0.1, 0.3, 0.6, 1.0, 1.5, 2.0, 3.0, 5.0])
                .map(|exponent| [0.0, exponent, 0.0, 0.0])
                .collect(),
            Self::Peak => {
                let extremes = y
                    .iter()
                    .position_minmax_by(|a, b| a.total_cmp(b))
                    .into_option()
                    .unwrap_or_default();
                let places =
                    (1..8).map(|eighth| eighth * x.len() / 8).chain(<[usize; 2]>::from(extremes));
                let widths = (1..8).map(|halvings| (high - low) / f64::from(1 << halvings));
                iproduct!(places, widths)
                    .map(|(place, width)| [0.0, 0.0, x[place], width])
                    .collect()
            }
        }
    }

    /// `start` with its linear parameters by least squares, and the sum of its absolute residuals.
    fn completed(self, mut start: [f64; 4], x: &[f64], y: &[f64]) -> Option<(f64, [f64; 4])> {
        let has_constant = self.linear_count() == 2;
        let mut basis =
            x.iter().map(|&x| self.at(&start, x).1[usize::from(has_constant)]).collect_vec();
        let unit = basis.iter().fold(0.0, |most, value| value.abs().max(most));
        basis.iter_mut().for_each(|value| *value /= unit);
        let mean = |values: &[f64]| {
            if has_constant { values.iter().sum::<f64>() / values.len() as f64 } else { 0.0 }
        };
        let (center, level) = (mean(&basis), mean(y));
        let (products, squares) = izip!(&basis, y).fold((0.0, 0.0), |sums, (value, y)| {
            (sums.0 + (value - center) * (y - level), sums.1 + (value - center).powi(2))
        });
        let slope = products / squares;
        let constant = level - slope * center;
        let misfit: f64 =
            izip!(&basis, y).map(|(value, y)| (constant + slope * value - y).abs()).sum();
        match self {
            Self::Logistic4 if slope < 0.0 => {
                start = [constant + slope / unit, constant, start[2], -start[3]]
            }
            Self::Logistic4 => (start[0], start[1]) = (constant, constant + slope / unit),
            Self::Exponential | Self::Peak => (start[0], start[1]) = (constant, slope / unit),
            Self::MichaelisMenten | Self::Power => start[0] = slope / unit,
        }
        start.iter().all(|value| (value + misfit).is_finite()).then_some((misfit, start))
    }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.minmax_by(f64::total_cmp).into_option().unwrap_or((1.0, 1.0))
}

/// Rows that are in order of x, with running medians for y. Each end keeps its own value if that is in line
/// with its neighbours', as a steep curve's is (Tukey 1977).
fn smoothed(x: &[f64], y: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let run = x.len().div_ceil(MOST_POINTS);
    let (x, y): (Vec<f64>, Vec<f64>) = izip!(x.chunks(run), y.chunks(run))
        .map(|(x, y)| (x[x.len() / 2], median(&mut y.to_vec())))
        .unzip();
    let (count, reach) = (y.len(), if y.len() < MANY_POINTS { 1 } else { 2 });
    let around = |place: usize| {
        let reach = reach.min(place).min(count - 1 - place);
        median(&mut y[place - reach..=place + reach].to_vec())
    };
    let mut smooth = (0..count).map(around).collect_vec();
    if count > 3 {
        for [end, near, far] in [[0, 1, 2], [count - 1, count - 2, count - 3]] {
            smooth[end] =
                median(&mut [smooth[end], smooth[near], 3.0 * smooth[near] - 2.0 * smooth[far]]);
        }
    }
    (x, smooth)
}
