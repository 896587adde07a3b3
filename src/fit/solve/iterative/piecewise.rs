//! The piecewise quadratic losses, whose conjugates and proximal operators have closed forms.
//!
//! Each method is of one row, with no weight. A class's target is its index.

use itertools::izip;

use super::curvature::ScoreHessian;
use super::terms::Local;
use crate::fit::design::Problem;
use crate::loss::pointwise::{LossVariable, Ramp};
use crate::loss::{CrammerSinger, PointwiseLoss, WestonWatkins};

/// A ramp that is curved over less than this fraction of a typical residual is as hard as a kink.
const NARROW: f64 = 0.02;
/// A squared hinge's conjugate is this times half the squared slope.
const SQUARED_HINGE_SOFTNESS: f64 = 0.5;
/// Newton's method, kept in a bracket, finds a root of a piecewise linear function in fewer steps.
const MOST_STEPS: usize = 100;

#[derive(Clone, Copy)]
pub enum Piecewise {
    /// The ramps below and above the target.
    Residual([Ramp; 2]),
    /// The ramp below a margin of 1.
    Margin(Ramp),
    CrammerSinger(CrammerSinger, usize),
    WestonWatkins(WestonWatkins, usize),
}

/// A loss of one score that is 0 between its `feet`. Beyond each, its slope grows by 1 in `softness`
/// until it reaches that side's limit.
struct Trough {
    feet: [f64; 2],
    softness: [f64; 2],
    limits: [f64; 2],
}

impl Trough {
    /// How far `score` is beyond a foot, and on which side.
    #[inline(always)]
    fn excess(&self, score: f64) -> (f64, usize) {
        let excess = score - score.max(self.feet[0]).min(self.feet[1]);
        (excess, usize::from(excess > 0.0))
    }

    #[inline(always)]
    fn limited(&self, slope: f64) -> f64 {
        slope.max(self.limits[0]).min(self.limits[1])
    }

    #[inline(always)]
    fn value(&self, score: f64) -> f64 {
        let (excess, side) = self.excess(score);
        let slope = self.limited(excess / self.softness[side].max(f64::MIN_POSITIVE));
        slope * (excess - 0.5 * self.softness[side] * slope)
    }

    /// The plane with this `slope` that touches the loss from below, at `score`.
    #[inline(always)]
    fn plane(&self, score: f64, slope: f64) -> f64 {
        let side = usize::from(slope > 0.0);
        slope * (score - self.feet[side] - 0.5 * self.softness[side] * slope)
    }
}

impl Piecewise {
    pub fn of_ramps(loss: &PointwiseLoss) -> Option<Self> {
        let ramps = loss.ramps()?;
        Some(if loss.variable() == LossVariable::Residual {
            Self::Residual(ramps)
        } else {
            Self::Margin(ramps[0])
        })
    }

    pub fn outputs(self) -> usize {
        match self {
            Self::Residual(_) | Self::Margin(_) => 1,
            Self::CrammerSinger(_, classes) | Self::WestonWatkins(_, classes) => classes,
        }
    }

    pub fn has_kinks(self) -> bool {
        self.width() == 0.0
    }

    /// Whether Newton's method has no grip on the loss itself, where residuals are about `resolution`.
    pub fn needs_envelope(self, resolution: f64) -> bool {
        self.width() < NARROW * resolution
    }

    /// Over how long a stretch it is curved. A loss of classes always goes by its envelope.
    fn width(self) -> f64 {
        match self {
            Self::Residual([ramp, _]) | Self::Margin(ramp) => ramp.cap / ramp.curvature,
            Self::CrammerSinger(..) | Self::WestonWatkins(..) => 0.0,
        }
    }

    /// The size of a typical slope.
    pub fn steepness(self) -> f64 {
        match self {
            Self::Residual([below, above]) if below.cap.is_finite() => {
                (below.cap + above.cap) / 2.0
            }
            _ => 1.0,
        }
    }

    #[inline(always)]
    fn trough(self, target: f64) -> Trough {
        match self {
            Self::Residual([below, above]) => Trough {
                feet: [target - below.band, target + above.band],
                softness: [below.curvature.recip(), above.curvature.recip()],
                limits: [-below.cap, above.cap],
            },
            Self::Margin(Ramp { curvature, cap, .. }) => {
                let (foot, limits) =
                    if target > 0.0 { (1.0, [-cap, 0.0]) } else { (-1.0, [0.0, cap]) };
                Trough { feet: [foot; 2], softness: [curvature.recip(); 2], limits }
            }
            Self::CrammerSinger(..) | Self::WestonWatkins(..) => {
                Trough { feet: [0.0; 2], softness: [0.0; 2], limits: [0.0; 2] }
            }
        }
    }

    /// The loss, and how far it is above the plane with these `slopes` that touches it from below.
    #[inline(always)]
    pub fn value_and_slack(self, target: f64, scores: &[f64], slopes: &[f64]) -> (f64, f64) {
        let rivals = |margin: f64| {
            let class = target as usize;
            let rivals = izip!(0.., scores, slopes).filter(move |rival| rival.0 != class);
            rivals.map(move |(_, score, &slope)| (margin + (score - scores[class]), slope))
        };
        let (value, plane) = match self {
            Self::Residual(_) | Self::Margin(_) => {
                let trough = self.trough(target);
                (trough.value(scores[0]), trough.plane(scores[0], slopes[0]))
            }
            Self::CrammerSinger(loss, _) => rivals(loss.margin)
                .fold((0.0, 0.0), |(value, plane), (lead, slope)| {
                    (lead.max(value), plane + slope * lead)
                }),
            Self::WestonWatkins(loss, _) => {
                rivals(loss.margin).fold((0.0, 0.0), |(value, plane), (lead, slope)| {
                    let (term, softness) = match loss.squared {
                        true => (lead.max(0.0).powi(2), SQUARED_HINGE_SOFTNESS),
                        false => (lead.max(0.0), 0.0),
                    };
                    (value + term, plane + slope * (lead - 0.5 * softness * slope))
                })
            }
        };
        (value, (value - plane).max(0.0))
    }

    /// Replaces `point` by the slopes there of the Moreau envelope with this `step`, and writes the
    /// envelope's curvature as [`ScoreHessian`] has it.
    #[inline(always)]
    pub fn envelope(self, target: f64, step: f64, point: &mut [f64], curvature: &mut [f64]) {
        match self {
            Self::Residual(_) | Self::Margin(_) => {
                let trough = self.trough(target);
                let (excess, side) = trough.excess(point[0]);
                let bend = (step + trough.softness[side]).recip();
                point[0] = trough.limited(excess * bend);
                let is_flat = excess == 0.0 && trough.feet[0] < trough.feet[1];
                curvature[0] = if is_flat || point[0] != excess * bend { 0.0 } else { bend };
            }
            Self::CrammerSinger(loss, _) => {
                best_rival(loss, target as usize, step, point, curvature)
            }
            Self::WestonWatkins(loss, _) => {
                all_rivals(loss, target as usize, step, point, curvature)
            }
        }
    }

    /// A loss of one score at `scores`, with weighted slopes as near to `duals` as it can have.
    pub fn with_slopes(self, problem: &Problem, scores: &[f64], duals: &[f64]) -> Local {
        let (mut value, mut slack, mut slopes) = (0.0, 0.0, vec![0.0; scores.len()]);
        let rows = izip!(&problem.target, &problem.weights, scores, duals, &mut slopes);
        for (&target, weight, &score, dual, out) in rows.filter(|row| *row.1 > 0.0) {
            let slope = self.trough(target).limited(dual / weight);
            let parts = self.value_and_slack(target, &[score], &[slope]);
            (value, slack, *out) =
                (value + weight * parts.0, slack + weight * parts.1, weight * slope);
        }
        Local {
            value,
            slack,
            slopes: slopes.into(),
            curvature: ScoreHessian::Diagonal(Vec::new().into()),
        }
    }
}

/// Replaces each score by how far it intrudes on the `margin` below that of `class`, which gets 0.
fn to_leads(margin: f64, class: usize, scores: &mut [f64]) {
    let ahead = scores[class];
    scores.iter_mut().for_each(|score| *score = margin + (*score - ahead));
    scores[class] = 0.0;
}

/// The slopes, with 1 added for `class`, are a projection on the simplex (Michelot 1986).
fn best_rival(loss: CrammerSinger, class: usize, step: f64, point: &mut [f64], shares: &mut [f64]) {
    to_leads(loss.margin, class, point);
    point[class] = step;
    // From the highest, so that a lead far above the step costs the others no digits.
    let top = point.iter().copied().fold(step, f64::max);
    point.iter_mut().for_each(|lead| *lead = (*lead - top) / step);
    let (mut level, mut above) = (-1.0, usize::MAX);
    loop {
        let high = point.iter().filter(|&&height| height > level);
        let (sum, count) = high.fold((0.0, 0), |(sum, count), height| (sum + height, count + 1));
        if count >= above || count == 0 {
            break;
        }
        (level, above) = ((sum - 1.0) / count as f64, count);
    }
    for (height, share) in izip!(&mut *point, shares) {
        (*height, *share) =
            if *height > level { (*height - level, step.recip()) } else { (0.0, 0.0) };
    }
    point[class] = 0.0;
    point[class] = -point.iter().sum::<f64>();
}

/// Each rival's slope follows from the sum of them all, which is a root of a piecewise linear function.
fn all_rivals(loss: WestonWatkins, class: usize, step: f64, point: &mut [f64], shares: &mut [f64]) {
    to_leads(loss.margin, class, point);
    let (softness, cap) =
        if loss.squared { (SQUARED_HINGE_SOFTNESS, f64::INFINITY) } else { (0.0, 1.0) };
    let bend = (step + softness).recip();
    let unlimited = |lead: f64, sum: f64| (lead - step * sum) * bend;
    let is_free = |slope: f64| slope > 0.0 && slope < cap;
    let (mut sum, mut low, mut high) = (0.0, 0.0, f64::INFINITY);
    for _ in 0..MOST_STEPS {
        let slopes = point.iter().map(|&lead| unlimited(lead, sum));
        let (found, free) = slopes.fold((0.0, 0.0), |(found, free), slope| {
            (found + slope.max(0.0).min(cap), free + f64::from(is_free(slope)))
        });
        let change = (found - sum) / (1.0 + free * step * bend);
        if change.abs() <= 4.0 * f64::EPSILON * sum || change.is_nan() {
            break;
        }
        *(if change > 0.0 { &mut low } else { &mut high }) = sum;
        sum = Some(sum + change)
            .filter(|&next| next > low && next < high)
            .unwrap_or((low + high) / 2.0);
    }
    for (lead, share) in izip!(&mut *point, &mut *shares) {
        let slope = unlimited(*lead, sum);
        (*lead, *share) = (slope.max(0.0).min(cap), if is_free(slope) { bend } else { 0.0 });
    }
    (point[class], shares[class]) = (-point.iter().sum::<f64>(), step.recip());
}
