//! The families of rho and psi that an M-estimate can use, and how they behave at normal errors.

use std::sync::LazyLock;

use crate::error::{Error, Result};
use crate::loss::pointwise::Span;
use crate::loss::{
    Cauchy, Hampel, Huber, PointwiseLoss, PseudoHuber, TukeyBiweight, Welsch, parameter,
};
use crate::numeric::Isa;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::sum_pairs;

/// The range in which a constant is sought. Its ends have efficiencies of about 0 and 1.
const LEAST_CONSTANT: f64 = 0.05;
const LARGEST_CONSTANT: f64 = 1e4;
/// The integrals behind an efficiency are no more accurate than this.
const CONSTANT_TOLERANCE: f64 = 1e-6;

/// The loss of an M-estimate, with constants in units of the scale.
#[derive(Clone, Copy, Debug)]
pub enum Norm {
    /// Convex: psi is constant for far residuals.
    Huber(Huber),
    /// Convex and smooth.
    PseudoHuber(PseudoHuber),
    /// Rejects far residuals entirely.
    TukeyBiweight(TukeyBiweight),
    /// Huber's loss in the middle, and rejects far residuals.
    Hampel(Hampel),
    /// Redescending: psi falls slowly towards 0.
    Cauchy(Cauchy),
    /// Redescending: psi falls fast towards 0.
    Welsch(Welsch),
}

impl Norm {
    /// Huber's `delta` for 95% efficiency at normal errors.
    pub const HUBER_DELTA: f64 = 1.345;
    /// The pseudo-Huber `delta` for 95% efficiency.
    pub const PSEUDO_HUBER_DELTA: f64 = 1.287;
    /// Tukey's `c` for 95% efficiency.
    pub const TUKEY_C: f64 = 4.685;
    /// Cauchy's `c` for 95% efficiency.
    pub const CAUCHY_C: f64 = 2.385;
    /// Welsch's `c` for 95% efficiency.
    pub const WELSCH_C: f64 = 2.985;
    /// Hampel's own `a`, `b` and `c`.
    pub const HAMPEL_ABC: [f64; 3] = [2.0, 4.0, 8.0];

    pub(in crate::fit) fn loss(self) -> PointwiseLoss {
        match self {
            Self::Huber(loss) => loss.into(),
            Self::PseudoHuber(loss) => loss.into(),
            Self::TukeyBiweight(loss) => loss.into(),
            Self::Hampel(loss) => loss.into(),
            Self::Cauchy(loss) => loss.into(),
            Self::Welsch(loss) => loss.into(),
        }
    }

    /// The same loss with another constant. Hampel's three keep the proportions 1, 2 and 4.
    pub(in crate::fit) fn with_constant(self, constant: f64) -> Result<Self> {
        Ok(match self {
            Self::Huber(_) => Self::Huber(Huber::new(constant)?),
            Self::PseudoHuber(_) => Self::PseudoHuber(PseudoHuber::new(constant)?),
            Self::TukeyBiweight(_) => Self::TukeyBiweight(TukeyBiweight::new(constant)?),
            Self::Hampel(_) => Self::Hampel(Hampel::new(constant, 2.0 * constant, 4.0 * constant)?),
            Self::Cauchy(_) => Self::Cauchy(Cauchy::new(constant)?),
            Self::Welsch(_) => Self::Welsch(Welsch::new(constant)?),
        })
    }

    /// The constant, in standard deviations, at which the loss has this efficiency.
    pub(in crate::fit) fn constant_for(self, efficiency: f64) -> Result<f64> {
        static GRID: LazyLock<NormalGrid> = LazyLock::new(|| NormalGrid::new(1024));
        let efficiency_at = |constant| -> Result<f64> {
            let moments = GRID.moments(&self.with_constant(constant)?.loss(), 1.0);
            Ok(moments.curvature.powi(2) / moments.square)
        };
        let (mut low, mut high) = (LEAST_CONSTANT, LARGEST_CONSTANT);
        let least = efficiency_at(low)?;
        if parameter::between("efficiency", efficiency, 0.0, 1.0)? < least {
            return Err(Error::parameter(
                "efficiency",
                efficiency,
                format_args!("at least {:.3} for this loss", (least * 1000.0).ceil() / 1000.0),
            ));
        }
        while high > low * (1.0 + CONSTANT_TOLERANCE) {
            let middle = (low * high).sqrt();
            *(if efficiency_at(middle)? < efficiency { &mut low } else { &mut high }) = middle;
        }
        Ok(high)
    }
}

impl Default for Norm {
    fn default() -> Self {
        Self::Huber(Huber::new(Self::HUBER_DELTA).expect("the constant is positive"))
    }
}

/// Means over normal errors u.
pub struct Moments {
    /// The mean of psi(u) / u.
    pub weight: f64,
    /// The mean of psi'(u).
    pub curvature: f64,
    /// The mean of psi(u)².
    pub square: f64,
}

impl Moments {
    /// The means to about four digits, for errors of standard deviation `deviation`.
    pub fn of(loss: &PointwiseLoss, deviation: f64) -> Self {
        static GRID: LazyLock<NormalGrid> = LazyLock::new(|| NormalGrid::new(128));
        GRID.moments(loss, deviation)
    }
}

/// The midpoint rule for an even function of a standard normal variable.
struct NormalGrid {
    points: Vec<f64>,
    masses: Vec<f64>,
}

impl NormalGrid {
    fn new(count: usize) -> Self {
        let step = 7.0 / count as f64;
        let points: Vec<f64> = (0..count).map(|index| (index as f64 + 0.5) * step).collect();
        let height = step * (2.0 / std::f64::consts::PI).sqrt();
        Self { masses: points.iter().map(|z| height * (-0.5 * z * z).exp()).collect(), points }
    }

    fn moments(&self, loss: &PointwiseLoss, deviation: f64) -> Moments {
        let errors: Vec<f64> = self.points.iter().map(|z| z * deviation).collect();
        let (zeros, mut psi) = (vec![0.0; errors.len()], vec![0.0; errors.len()]);
        loss.run(Isa::best(), Span { gradient: &mut psi, ..Span::new(&errors, &zeros) });
        let massed: Vec<f64> = psi.iter().zip(&self.masses).map(|(psi, mass)| psi * mass).collect();
        Moments {
            weight: sum_pairs(&massed, &errors, |massed, u| massed / u),
            // By Stein's identity, which spares the rule the jumps in psi'.
            curvature: dot(&massed, &self.points) / deviation,
            square: dot(&massed, &psi),
        }
    }
}
