//! A floor under the scale, where tied targets would take it to 0.
//!
//! A robust scale looks at the better half of the rows. If those are counts, scores or zeros, they
//! can lie on one plane however noisy the data are. That must not pass for an exact fit.

use std::ops::RangeInclusive;

use itertools::{Itertools, izip};

use super::Iterate;
use crate::error::{Result, rounded};
use crate::fit::data::Rows;
use crate::fit::design::{Problem, spread_sample};
use crate::fit::options::Options;
use crate::fit::robust::NORMAL_MAD;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, median, weighted_quantile};

/// Targets that differ by this many roundings, as 0.1 + 0.2 and 0.3 do, are one value.
const SAME_VALUE: f64 = 8.0 * f64::EPSILON;
/// With no more rows than this off a plane, ties cannot be told from wild values.
const FEW_OFF: f64 = 2.0;
/// Targets are in steps if this fraction of the rows lies one step off the plane.
const STEP_FRACTION: f64 = 0.02;
/// A second value in less than this fraction of the rows may be a code for a failed reading.
const RARE_FRACTION: f64 = 0.05;
/// So many rows off a tied plane are a spread. Beside a scale that is not quite 0, fewer will do.
const OFF_THE_PLANE: Spread = Spread { fraction: 0.1, rows: 4.0 };
const BESIDE_TIES: Spread = Spread { fraction: RARE_FRACTION, ..OFF_THE_PLANE };
/// Among this many rows, a value that a third of all rows have is sure to come twice.
const GLIMPSE: usize = 128;
/// A row is a step off the plane if it is within this range of steps. Nearer, it shows only that the
/// plane was not solved to the last digit. The upper end allows for targets rounded to float32.
const ONE_STEP: RangeInclusive<f64> = 0.25..=1.001;
/// A value in more than this fraction of the rows can decide a robust scale. It is just over a
/// third, so that rounding does not decide where a value has exactly that.
const MODE_FRACTION: f64 = 0.334;
/// A scale describes the tied rows, and not the data, if the other rows' median residual is this
/// many times larger.
const IMPLODED: f64 = 2.5;
/// Fewer rows a coefficient than this can share a few values by chance.
const REPEATS: f64 = 3.0;
/// A floor is raised to this many times the residuals' rounding, so that a solver can work at it.
const LEAST_FLOOR: f64 = 1e3;

/// When the rows that lie off a fit through tied targets are their spread, and not a few wild values.
#[derive(Clone, Copy)]
pub struct Spread {
    /// They are more than this fraction of all rows, and more than so many.
    pub fraction: f64,
    pub rows: f64,
}

impl Spread {
    pub fn is_shown_by(self, off: f64, count: f64) -> bool {
        off > (self.fraction * count).max(self.rows)
    }
}

/// A solution, and the floor that its scale was held above.
pub struct Floored {
    pub solution: Iterate,
    /// In working units; 0 if there is none.
    pub floor: f64,
    pub warning: Option<Warning>,
    /// Whether the fit is exact only in that most targets are one value, and the rest are not.
    pub explains_nothing: bool,
}

/// Calls `solve` with the floor that the request sets or, failing that, the one that ties call for.
/// `coefficients` is how many the fit is free to choose.
pub fn with_floor(
    rows: &Rows<'_>,
    problem: &Problem,
    options: &Options,
    coefficients: f64,
    mut solve: impl FnMut(f64) -> Result<Iterate>,
) -> Result<Floored> {
    let working = |floor: f64| {
        let rounding = problem.noise(&[]).total;
        (floor / problem.residual_unit).min(f64::MAX).max(LEAST_FLOOR * rounding)
    };
    let floor = options.min_scale.filter(|&floor| floor > 0.0).map_or(0.0, working);
    let solution = solve(floor)?;
    let mut floored = Floored { solution, floor, warning: None, explains_nothing: false };
    let found = if floored.solution.scale == 0.0 {
        let plane = Plane::new(rows, problem, &floored.solution, coefficients);
        floored.explains_nothing = plane.off > 0.0 && plane.values_on == 1;
        floored.warning = plane.doubt();
        plane.floor()
    } else if options.min_scale.is_none() {
        untied_size(rows, problem, &floored.solution.residuals, floored.solution.scale)
            .map(|floor| (floor * problem.residual_unit, Concern::Ties))
    } else {
        None
    };
    let Some((floor, concern)) = found.filter(|_| options.min_scale.is_none()) else {
        return Ok(floored);
    };
    let cause = match concern {
        Concern::FewRows => "there are so few rows a coefficient that the fit passes through most",
        _ => "so many targets tie that they hide the spread of the others",
    };
    let warning = concern.warning(format!(
        "{cause}, so the scale was kept from falling below {}. Set min_scale to choose that floor yourself",
        rounded(floor)
    )).naming("min_scale");
    let floor = working(floor);
    Ok(Floored { solution: solve(floor)?, floor, warning: Some(warning), explains_nothing: false })
}

/// The median size of the `residuals` of the rows that do not tie, if those that do have made `scale`
/// far smaller than that, though not 0.
pub fn untied_size(
    rows: &Rows<'_>,
    problem: &Problem,
    residuals: &[f64],
    scale: f64,
) -> Option<f64> {
    let mut targets = Buffer::stale(rows.kept.len());
    rows.gather_into(&rows.target, &mut targets);
    let size_beside = |is_tied: &dyn Fn(usize) -> bool| {
        let others = (0..targets.len()).filter(|&row| !is_tied(row));
        let mut others = others.map(|row| (residuals[row].abs(), rows.count_of(row))).collect_vec();
        let count: f64 = others.iter().map(|other| other.1).sum();
        (BESIDE_TIES.is_shown_by(count, rows.count) && count < (1.0 - MODE_FRACTION) * rows.count)
            .then(|| weighted_quantile(&mut others, 0.5))
            .filter(|&size| size > IMPLODED * scale)
    };
    let beside_mode =
        commonest(&targets, problem).and_then(|mode| size_beside(&|row| targets[row] == mode));
    // With factors, each group of rows can tie at a value of its own.
    beside_mode.or_else(|| {
        let is_close = |row: usize| residuals[row].abs() <= scale;
        let close = || (0..targets.len()).filter(|&row| is_close(row));
        let most = problem.design.columns();
        let values = close().map(|row| targets[row].to_bits()).unique().take(most + 1).count();
        let repeated =
            || close().map(|row| rows.count_of(row)).sum::<f64>() >= REPEATS * most as f64;
        (values <= most && repeated()).then(|| size_beside(&is_close))?
    })
}

/// The value with the most weight, if that is over [`MODE_FRACTION`].
/// The candidates come from Misra and Gries's (1982) summary.
fn commonest(values: &[f64], problem: &Problem) -> Option<f64> {
    // Most targets are continuous, which a glimpse of them can show.
    if problem.weights_are_equal
        && values.len() > 4 * GLIMPSE
        && spread_sample(values.len(), GLIMPSE).map(|row| values[row].to_bits()).all_unique()
    {
        return None;
    }
    let weights = &problem.weights;
    let mut candidates = [(f64::NAN, 0.0); 2];
    for (&value, &weight) in izip!(values, weights) {
        if let Some(known) = candidates.iter_mut().find(|known| known.0 == value) {
            known.1 += weight;
            continue;
        }
        let [weak, strong] = &mut candidates;
        if weak.1 > strong.1 {
            std::mem::swap(weak, strong);
        }
        strong.1 -= weight.min(weak.1);
        *weak = if weight < weak.1 { (weak.0, weak.1 - weight) } else { (value, weight - weak.1) };
    }
    let weight_of = |candidate: f64| {
        sum_pairs(values, weights, |value, weight| if value == candidate { weight } else { 0.0 })
    };
    let weighed = candidates.map(|(value, _)| (weight_of(value), value));
    let (weight, value) = if weighed[0] > weighed[1] { weighed[0] } else { weighed[1] };
    (weight > MODE_FRACTION).then_some(value)
}

/// How the rows lie about the plane of a solution whose scale is 0. Sizes are in the target's units.
struct Plane {
    count: f64,
    coefficients: f64,
    /// The count of the rows off the plane, and of those a step off it.
    off: f64,
    near: f64,
    /// The least gap between distinct targets, at a typical precision.
    step: f64,
    /// The median size of the residuals off the plane.
    typical_off: f64,
    /// How many distinct targets there are, and how many on the plane.
    values: usize,
    values_on: usize,
}

impl Plane {
    fn new(rows: &Rows<'_>, problem: &Problem, solution: &Iterate, coefficients: f64) -> Self {
        let (targets, on_plane) = (rows.gather(&rows.target), solution.on_plane(problem));
        let values = distinct(targets.iter().copied());
        let gaps = values.iter().tuple_windows().map(|(low, high)| high - low);
        let step = gaps.fold(f64::MAX, f64::min);
        let mut roots = rows.precision_roots().unwrap_or_else(|| vec![1.0; targets.len()]);
        let (mut sizes, mut near) = (Vec::new(), 0.0);
        for row in (0..targets.len()).filter(|&row| !on_plane[row]) {
            let size = solution.residuals[row].abs() * problem.residual_unit;
            let count = rows.count_of(row);
            near += if ONE_STEP.contains(&(size / (step * roots[row]))) { count } else { 0.0 };
            sizes.push((size, count));
        }
        let targets_on = izip!(&targets, &on_plane).filter(|row| *row.1).map(|row| *row.0);
        Self {
            count: rows.count,
            coefficients,
            off: sizes.iter().map(|size| size.1).sum(),
            near,
            step: step * median(&mut roots),
            typical_off: if sizes.is_empty() { 0.0 } else { weighted_quantile(&mut sizes, 0.5) },
            values: values.len(),
            values_on: distinct(targets_on).len(),
        }
    }

    /// Whether the plane only passes through groups of tied rows, as any plane could.
    fn is_tied(&self) -> bool {
        self.values_on as f64 <= self.coefficients
    }

    /// `None` if the fit is taken to be exact.
    fn floor(&self) -> Option<(f64, Concern)> {
        if self.off == 0.0 {
            return None;
        }
        // Any p rows lie on a plane, so only the rows beyond those are evidence of one.
        let evidence = self.count - self.off - self.coefficients;
        let too_few = Some((self.typical_off / NORMAL_MAD, Concern::FewRows));
        let rare = self.values == 2 && self.off <= (RARE_FRACTION * self.count).max(FEW_OFF + 1.0);
        if evidence <= 0.0 {
            too_few
        } else if self.off <= FEW_OFF {
            None
        } else if self.near >= (STEP_FRACTION * self.count).max(2.0) && !rare {
            Some((self.step, Concern::Ties))
        } else if self.is_tied() && OFF_THE_PLANE.is_shown_by(self.off, self.count) {
            Some((self.typical_off, Concern::Ties))
        } else {
            too_few.filter(|_| evidence < self.off)
        }
    }

    /// What to say if the fit is reported as exact.
    fn doubt(&self) -> Option<Warning> {
        (self.is_tied() && self.off > 0.0).then(|| {
            Concern::Ties.warning(
                "most targets tie and the rest were taken for wild values, so the scale is 0 and there are no standard errors. If they are ordinary values, set min_scale to the size of one step. For their effect on the mean, use penalized with the loss squared_error",
            ).naming("min_scale")
        })
    }
}

/// The distinct `values`, ascending.
fn distinct(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = values.sorted_unstable_by(f64::total_cmp).collect_vec();
    values.dedup_by(|high, low| *high - *low <= SAME_VALUE * high.abs());
    values
}
