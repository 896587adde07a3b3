//! The log loss and its relatives.

use super::{Jet, Link, LossVariable, Pointwise, ScalarLoss, label_sign};
use crate::error::Result;
use crate::loss::domain::Domain;
use crate::loss::parameter::{are_moderate, fraction, non_negative};
use crate::numeric::{Elementary, Mask, Real};

/// A log of a probability stops here.
pub(crate) const LOG_FLOOR: f64 = -100.0;

/// The probabilities that a logit gives to each class, and their negative logs.
pub(crate) struct Odds<R> {
    pub positive: R,
    pub negative: R,
    pub positive_log_loss: R,
    pub negative_log_loss: R,
}

impl<R: Real> Odds<R> {
    #[inline(always)]
    pub fn of(logit: R) -> Self {
        // Working from exp(-|x|) keeps both tails relatively accurate.
        let tail = (-logit.abs()).exp_negative();
        let likely = (tail + 1.0).recip();
        let (unlikely, log_loss) = (tail * likely, tail.ln_1p_unit());
        let leans_negative = logit.lt(0.0);
        Self {
            positive: R::select(leans_negative, unlikely, likely),
            negative: R::select(leans_negative, likely, unlikely),
            positive_log_loss: log_loss - logit.min(0.0),
            negative_log_loss: log_loss + logit.max(0.0),
        }
    }
}

/// The log loss on logits.
#[derive(Clone, Copy, Debug)]
pub struct BinaryCrossEntropy {
    label_smoothing: f64,
    positive_weight: f64,
}

impl Default for BinaryCrossEntropy {
    /// With no smoothing, and the classes weighed alike.
    fn default() -> Self {
        Self { label_smoothing: 0.0, positive_weight: 1.0 }
    }
}

impl BinaryCrossEntropy {
    /// Takes `label_smoothing` in [0, 1] and `positive_weight` at least 0.
    pub fn new(label_smoothing: f64, positive_weight: f64) -> Result<Self> {
        Ok(Self {
            label_smoothing: fraction("label_smoothing", label_smoothing)?,
            positive_weight: non_negative("positive_weight", positive_weight)?,
        })
    }

    /// The same loss on probabilities.
    pub fn on_probabilities(self) -> ProbabilityCrossEntropy {
        ProbabilityCrossEntropy(self)
    }

    /// How much of the positive and of the negative class a target stands for.
    #[inline(always)]
    fn masses<R: Real>(&self, target: R) -> (R, R) {
        let (kept, spread) = (1.0 - self.label_smoothing, self.label_smoothing / 2.0);
        let target = target.max(0.0);
        let positive = target.mul_add(kept * self.positive_weight, spread * self.positive_weight);
        (positive, (-target + 1.0).mul_add(kept, spread))
    }
}

impl Pointwise for BinaryCrossEntropy {
    const NAME: &'static str = "binary_cross_entropy";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Any, target: Domain::SoftLabel };
    const LINK: Link = Link::Logit;

    #[inline(always)]
    fn at<R: Real>(&self, logit: R, target: R) -> Jet<R> {
        let odds = Odds::of(logit);
        let (positive, negative) = self.masses(target);
        let mut slope = negative * odds.positive - positive * odds.negative;
        // With a target of one half the two terms cancel near a logit of 0, where the slope is tanh(x/2).
        let balanced = positive.eq(negative);
        if balanced.any() {
            let tanh = (-logit.abs()).exp_m1_negative() * odds.positive.max(odds.negative);
            slope = R::select(balanced, positive * tanh.copysign(logit), slope);
        }
        Jet {
            value: positive.mul_add(odds.positive_log_loss, negative * odds.negative_log_loss),
            slope,
            curvature: (positive + negative) * (odds.positive * odds.negative),
        }
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.label_smoothing, self.positive_weight])
    }
}

/// The log loss on probabilities, from [`BinaryCrossEntropy::on_probabilities`].
#[derive(Clone, Copy, Debug)]
pub struct ProbabilityCrossEntropy(BinaryCrossEntropy);

impl Pointwise for ProbabilityCrossEntropy {
    const NAME: &'static str = "binary_cross_entropy";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Probability, target: Domain::SoftLabel };

    #[inline(always)]
    fn at<R: Real>(&self, probability: R, target: R) -> Jet<R> {
        let (positive, negative) = self.0.masses(target);
        let up = floored_log_loss(positive, probability, probability.ln());
        let down = floored_log_loss(negative, -probability + 1.0, (-probability).ln_1p());
        Jet {
            value: up.value + down.value,
            slope: up.slope - down.slope,
            curvature: up.curvature + down.curvature,
        }
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        self.0.suits_f32()
    }
}

/// -mass ln p and its derivatives by p, given ln p. It is flat where the log has stopped.
#[inline(always)]
fn floored_log_loss<R: Real>(mass: R, probability: R, log: R) -> Jet<R> {
    let rate = R::select(log.lt(LOG_FLOOR) | mass.eq(0.0), 0.0, probability.recip());
    Jet { value: -mass * log.max(LOG_FLOOR), slope: -mass * rate, curvature: mass * rate * rate }
}

/// The focal loss on logits (Lin et al. 2017).
#[derive(Clone, Copy, Debug)]
pub struct BinaryFocal {
    gamma: f64,
    positive_weight: f64,
    negative_weight: f64,
}

impl BinaryFocal {
    /// Takes `gamma` at least 0. With `alpha` in [0, 1], the classes weigh `alpha` and 1 - `alpha`.
    pub fn new(gamma: f64, alpha: Option<f64>) -> Result<Self> {
        let alpha = alpha.map(|alpha| fraction("alpha", alpha)).transpose()?;
        Ok(Self {
            gamma: non_negative("gamma", gamma)?,
            positive_weight: alpha.unwrap_or(1.0),
            negative_weight: alpha.map_or(1.0, |alpha| 1.0 - alpha),
        })
    }
}

impl Pointwise for BinaryFocal {
    const NAME: &'static str = "binary_focal";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Any, target: Domain::Label };
    const LINK: Link = Link::Logit;

    #[inline(always)]
    fn at<R: Real>(&self, logit: R, label: R) -> Jet<R> {
        let (gamma, sign) = (self.gamma, label_sign(label));
        let odds = Odds::of(logit * sign);
        let (right, wrong, log_loss) = (odds.positive, odds.negative, odds.positive_log_loss);
        let class_weight = R::select(label.gt(0.0), self.positive_weight, self.negative_weight);
        let focus = if gamma == 2.0 {
            wrong.square()
        } else {
            (odds.negative_log_loss * -gamma).exp_negative()
        };
        let focus = focus * class_weight;
        let focal_slope = right * log_loss * gamma;
        Jet {
            value: focus * log_loss,
            slope: -sign * focus * (focal_slope + wrong),
            curvature: focus
                * focal_slope.mul_add(right * gamma - wrong, right * wrong * (2.0 * gamma + 1.0)),
        }
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.gamma, self.positive_weight])
    }
}

/// e^-z: the loss that AdaBoost minimises.
#[derive(Clone, Copy, Debug)]
pub struct Exponential;

impl ScalarLoss for Exponential {
    const NAME: &'static str = "exponential";
    const VARIABLE: LossVariable = LossVariable::Margin;
    const IS_SHORT: bool = false;
    const LINK: Link = Link::HalfLogit;

    #[inline(always)]
    fn jet<R: Real>(&self, margin: R) -> Jet<R> {
        let value = (-margin).exp();
        Jet { value, slope: -value, curvature: value }
    }

    fn is_convex(&self) -> bool {
        true
    }
}
