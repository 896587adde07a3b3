//! The curves that have a name.

use crate::expression::NamedCurve;

impl NamedCurve {
    pub fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Logistic4 => &["bottom", "top", "ec50", "hill"],
            Self::Exponential => &["asymptote", "amplitude", "rate"],
            Self::MichaelisMenten => &["vmax", "km"],
            Self::Power => &["factor", "exponent"],
            Self::Peak => &["baseline", "height", "center", "width"],
        }
    }

    pub fn linear_count(self) -> usize {
        if matches!(self, Self::MichaelisMenten | Self::Power) { 1 } else { 2 }
    }

    /// The parameter that is a positive size on the axis of x, if it has one.
    pub fn positive_parameter(self) -> Option<usize> {
        match self {
            Self::Logistic4 => Some(2),
            Self::MichaelisMenten => Some(1),
            Self::Peak => Some(3),
            Self::Exponential | Self::Power => None,
        }
    }

    /// Whether x must be at least 0.
    pub fn has_positive_x(self) -> bool {
        matches!(self, Self::Logistic4 | Self::MichaelisMenten | Self::Power)
    }

    pub fn is_monotone(self) -> bool {
        self != Self::Peak
    }

    /// Its value at `x`, and its gradient by the parameters `b`. Outside its domain the value is NaN.
    pub fn at(self, b: &[f64], x: f64) -> (f64, [f64; 4]) {
        // Where a factor is 0, what it multiplies may be infinite.
        let times = |factor: f64, other: f64| if factor == 0.0 { 0.0 } else { factor * other };
        match self {
            _ if x < 0.0 && self.has_positive_x() => (f64::NAN, [0.0; 4]),
            Self::Logistic4 => {
                let (logarithm, span) = ((x / b[2]).ln(), b[1] - b[0]);
                let logit = times(b[3], logarithm);
                let small = (-logit.abs()).exp();
                let (near, far) = ((1.0 + small).recip(), small / (1.0 + small));
                let (low, high) = if logit > 0.0 { (far, near) } else { (near, far) };
                let slope = span * near * far;
                let by_hill = if x == 0.0 { 0.0 } else { slope * logarithm };
                (low * b[0] + high * b[1], [low, high, -slope * b[3] / b[2], by_hill])
            }
            Self::Exponential => {
                let decay = (-b[2] * x).exp();
                (b[0] + b[1] * decay, [1.0, decay, -b[1] * decay * x, 0.0])
            }
            Self::MichaelisMenten => {
                let fraction = x / (b[1] + x);
                (b[0] * fraction, [fraction, -b[0] * fraction / (b[1] + x), 0.0, 0.0])
            }
            Self::Power => {
                let raised = x.powf(b[1]);
                (b[0] * raised, [raised, times(b[0] * raised, x.ln()), 0.0, 0.0])
            }
            Self::Peak => {
                let z = (x - b[2]) / b[3];
                let bell = (-0.5 * z * z).exp();
                let slope = times(b[1] * bell, z / b[3]);
                (b[0] + b[1] * bell, [1.0, bell, slope, times(slope, z)])
            }
        }
    }

    /// The values that a monotone curve takes, from the lowest to the highest.
    pub fn range(self, b: &[f64]) -> [f64; 2] {
        let [one, other] = match self {
            Self::Logistic4 | Self::Peak => [b[0], b[1]],
            Self::Exponential => [b[0], f64::INFINITY.copysign(b[1])],
            Self::MichaelisMenten => [0.0, b[0]],
            Self::Power => [0.0, f64::INFINITY.copysign(b[0])],
        };
        [one.min(other), one.max(other)]
    }

    /// The x at which a monotone curve is `y`, and its slope there: by ln x if x must be positive.
    pub fn inverse(self, b: &[f64], y: f64) -> Option<(f64, f64)> {
        let [low, high] = self.range(b);
        let (x, slope) = match self {
            Self::Logistic4 => {
                let (above, below) = (y - b[0], b[1] - y);
                (b[2] * (above / below).powf(b[3].recip()), b[3] * above * (below / (b[1] - b[0])))
            }
            Self::Exponential => ((b[1] / (y - b[0])).ln() / b[2], -b[2] * (y - b[0])),
            Self::MichaelisMenten => (b[1] * y / (b[0] - y), y * (1.0 - y / b[0])),
            Self::Power => ((y / b[0]).powf(b[1].recip()), b[1] * y),
            Self::Peak => return None,
        };
        let is_sound = x.is_finite() && slope != 0.0 && (x > 0.0 || !self.has_positive_x());
        (low < y && y < high && is_sound).then_some((x, slope))
    }
}
