//! How far each parameter can really move, with the others following it (Bates and Watts 1988).
//!
//! A standard error comes from the curvature at the minimum. Where the loss flattens out further on,
//! as it does beyond a plateau that the data never reach, the parameter is less certain than that.

use itertools::{Itertools, izip};

use super::levenberg_marquardt::{DEPENDENT, LevenbergMarquardt};
use super::regression::Regression;
use crate::error::Result;
use crate::expression::NamedCurve;
use crate::fit::options::DEFAULT_LEVEL;
use crate::fit::solve::Iterations;
use crate::numeric::distributions::t_quantile;
use crate::numeric::linear_algebra::dot;

/// If the loss at the end of a plain interval has risen by this many times what its curvature
/// foretold, that end is taken as it is.
const AS_FORETOLD: std::ops::Range<f64> = 0.7..1.6;
/// The distance is doubled this many times. A parameter that can go further still is undetermined.
const MOST_DOUBLINGS: i32 = 5;
/// Such a parameter's interval has no end. It is given one this many times as far as the parameter
/// went, or as it is from 0, so that nobody takes it for a limit.
const NO_END: f64 = 1e3;
/// The other parameters follow to within this fraction of the rise that is looked for, in so many steps.
const PRECISION: f64 = 0.1;
const MOST_STEPS: u32 = 30;
/// A parameter with under this fraction of its effect to itself is a combination of the others.
const CONFOUNDED: f64 = 10.0 * DEPENDENT;

pub struct Profile {
    /// What the standard error must be multiplied by for its interval to hold the profile's.
    pub factor: f64,
    pub is_undetermined: bool,
}

/// The profile of each parameter, and a root F of the covariance F F' that goes by the curvature alone,
/// as its rows. That is finite even where parameters are confounded.
pub fn profiles(
    regression: &Regression<'_>,
    minimum: &LevenbergMarquardt<'_>,
) -> Result<(Vec<Profile>, Vec<Vec<f64>>)> {
    let (at, size) = (&minimum.at, minimum.at.parameters.len());
    let losses = regression.losses(&regression.loss, at, minimum.scale);
    let moving = (0..size)
        .filter(|&j| regression.bounds[j].lower < regression.bounds[j].upper)
        .collect_vec();
    let (model, lengths) = regression.linearised(at, &losses, &moving, 1.0);
    let (model, own) = (model.damped(|_| DEPENDENT), regression.row_weights().values);
    let degrees = (regression.count - moving.len() as f64).max(1.0);

    // The mean loss is a chi-squared over 2 n, times this.
    let mean_square: f64 = izip!(&losses.psi, own).map(|(psi, own)| own * psi * psi).sum();
    let (curvature, weight) = (dot(&losses.curvatures, own), dot(&losses.weights, own));
    let unit = mean_square.max(f64::EPSILON) / curvature.max(weight / 2.0) / degrees;
    let spread = minimum.scale * (unit * weight / curvature.max(weight / 2.0)).sqrt();
    let mut root = vec![vec![0.0; size]; size];
    let mut confounded = vec![false; size];
    let unit_vector = |axis: usize| (0..moving.len()).map(|at| f64::from(at == axis)).collect();
    for (column, inverse) in
        (0..moving.len()).map(|axis| model.solve(unit_vector(axis))).enumerate()
    {
        for (&j, entry, length) in izip!(&moving, inverse, &lengths) {
            root[j][column] = (entry * spread / length).clamp(-LARGEST, LARGEST);
            confounded[j] |= entry.abs() > CONFOUNDED.recip();
        }
    }

    let t = t_quantile(DEFAULT_LEVEL, degrees);
    let walk = ProfileWalk { regression, minimum, least: losses.mean, rise: t * t * unit / 2.0 };
    drop(losses);
    let profile = |j: usize| {
        let error = dot(&root[j], &root[j]).sqrt();
        let ran_away = regression.bounds[j].holds(at.parameters[j]) == Some(false);
        if error == 0.0 || confounded[j] {
            return Ok(Profile { factor: 1.0, is_undetermined: confounded[j] });
        }
        let mut profile = Profile { factor: 1.0, is_undetermined: ran_away };
        for side in [-t, t] {
            let direction =
                root.iter().map(|other| side * dot(other, &root[j]) / error).collect_vec();
            let (distance, is_open) = walk.reach(j, &direction)?;
            let distance =
                if is_open { NO_END * distance.max(at.parameters[j].abs()) } else { distance };
            profile.factor = profile.factor.max(distance.min(LARGEST) / (t * error));
            profile.is_undetermined |= is_open;
        }
        Ok(profile)
    };
    let mut profiles: Vec<_> = (0..size).map(profile).collect::<Result<_>>()?;
    for j in unseen_plateaus(regression, &at.parameters, &profiles) {
        let (error, span) = (dot(&root[j], &root[j]).sqrt(), at.parameters[1] - at.parameters[0]);
        let factor =
            if error > 0.0 { (NO_END * span.abs()).min(LARGEST) / (t * error) } else { 1.0 };
        profiles[j] = Profile { factor: factor.max(profiles[j].factor), is_undetermined: true };
    }
    Ok((profiles, root))
}

/// A logistic whose slope or midpoint is undetermined is a step. If only one dose lies beyond the step,
/// the curve may go on rising there, but a local search never finds that out.
fn unseen_plateaus(
    regression: &Regression<'_>,
    parameters: &[f64],
    profiles: &[Profile],
) -> Vec<usize> {
    let (Some(NamedCurve::Logistic4), &[_, _, ec50, hill]) =
        (regression.function.shape(), parameters)
    else {
        return Vec::new();
    };
    if !profiles[2..].iter().any(|profile| profile.is_undetermined) {
        return Vec::new();
    }
    let doses = regression.arguments();
    let is_unseen = |&plateau: &usize| {
        let at_high_doses = (plateau == 1) == (hill > 0.0);
        let mut beyond = doses.iter().filter(|&&dose| (dose > ec50) == at_high_doses);
        let bounds = regression.bounds[plateau];
        let outer = if plateau == 1 { bounds.upper } else { bounds.lower };
        // A dose of 0 is on its plateau exactly.
        outer.is_infinite() && !beyond.clone().contains(&0.0) && beyond.all_equal()
    };
    (0..2).filter(is_unseen).collect()
}

/// An error is capped here, so that its square is finite.
const LARGEST: f64 = 1e100;

struct ProfileWalk<'a> {
    regression: &'a Regression<'a>,
    minimum: &'a LevenbergMarquardt<'a>,
    /// The mean loss at the minimum, and how much higher it is at the end of an interval.
    least: f64,
    rise: f64,
}

impl ProfileWalk<'_> {
    /// How far `parameter` goes until the loss has risen enough, and whether it never does. To first
    /// order, all the parameters move by `direction` on the way.
    fn reach(&self, parameter: usize, direction: &[f64]) -> Result<(f64, bool)> {
        let (regression, from) = (self.regression, &self.minimum.at.parameters);
        let (bounds, origin) = (regression.bounds[parameter], from[parameter]);
        let mut search = self.minimum.clone();
        search.pinned = Some(parameter);
        let (mut distance, mut height) = (0.0, 0.0);
        for doublings in 0..=MOST_DOUBLINGS {
            let pinned = bounds.moved(origin, direction[parameter] * 2.0_f64.powi(doublings));
            let mut along = izip!(&regression.bounds, &search.at.parameters, direction)
                .map(
                    |(bounds, &value, &by)| {
                        if doublings == 0 { bounds.moved(value, by) } else { value }
                    },
                )
                .collect_vec();
            along[parameter] = pinned;
            let Some(value) = self.follow(&mut search, along, doublings == 0)? else { break };
            let (further, higher) = (
                bounds.distance(origin, pinned),
                ((value - self.least) / self.rise).max(0.0).sqrt(),
            );
            if higher * higher >= if doublings == 0 { AS_FORETOLD.start } else { 1.0 } {
                let fraction = ((1.0 - height) / (higher - height)).min(1.0);
                return Ok((distance + fraction * (further - distance), false));
            }
            (distance, height) = (further, higher);
            if let Some(given) = bounds.holds(pinned) {
                return Ok((distance, !given));
            }
            if doublings == MOST_DOUBLINGS {
                return Ok((distance, true));
            }
        }
        Ok((distance, false))
    }

    /// The least mean loss with the pinned parameter where `parameters` has it. `None` if the curve
    /// has no value there. The `first` point needs no search if it is as foretold.
    fn follow(
        &self,
        search: &mut LevenbergMarquardt<'_>,
        parameters: Vec<f64>,
        first: bool,
    ) -> Result<Option<f64>> {
        let (regression, pinned) = (self.regression, search.pinned.unwrap_or_default());
        let mut alone = search.at.parameters.clone();
        alone[pinned] = parameters[pinned];
        let mut best = None::<(f64, _)>;
        for parameters in [parameters, alone].into_iter().dedup() {
            search.at = regression.at(parameters)?;
            let value = Some(search.value())
                .filter(|value| value.is_finite() && search.at.first_fault().is_none());
            let Some(value) = value else { continue };
            if first && best.is_none() && AS_FORETOLD.contains(&((value - self.least) / self.rise))
            {
                return Ok(Some(value));
            }
            if best.as_ref().is_none_or(|(least, _)| value < *least) {
                best = Some((value, search.at.clone()));
            }
        }
        let Some((_, start)) = best else { return Ok(None) };
        search.at = start;
        let iterations = &mut Iterations::inner(MOST_STEPS, regression.context);
        search.descend(&regression.loss, PRECISION * self.rise.sqrt(), iterations)?;
        Ok(Some(search.value()))
    }
}
