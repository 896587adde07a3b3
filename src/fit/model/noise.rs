//! How far a new observation may lie from a model's value.

use super::{Model, Uncertainty};
use crate::numeric::distributions::t_quantile;

/// Noise whose standard deviation is linear in a curve's value. Beyond the quiet end it is constant,
/// and beyond the noisy end it grows in proportion to the distance from the quiet one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VarianceFunction {
    /// The end of the fitted values at which the noise is least. It may be the higher one.
    pub quiet: NoiseAt,
    /// The other end.
    pub noisy: NoiseAt,
}

/// The noise at one value of a curve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NoiseAt {
    /// The curve's value.
    pub response: f64,
    /// The standard deviation of the errors at precision 1, outliers aside.
    pub deviation: f64,
    /// Those of `deviation`, for Student's t.
    pub degrees_of_freedom: f64,
}

impl VarianceFunction {
    /// The standard deviation at precision 1, where the curve's value is `response`.
    pub fn deviation(&self, response: f64) -> f64 {
        self.interpolate([self.quiet.deviation, self.noisy.deviation], response)
    }

    /// What gives, from the curve's value, the size that the fraction `level` of new errors stay within.
    pub(in crate::fit) fn reach(self, level: f64) -> impl Fn(f64) -> f64 {
        let at = |end: NoiseAt| t_quantile(level, end.degrees_of_freedom) * end.deviation;
        let reaches = [self.quiet, self.noisy].map(at);
        move |response| self.interpolate(reaches, response)
    }

    /// From a size at the quiet end and one at the noisy end. A stored model may hold any finite
    /// numbers, so each factor is kept finite.
    fn interpolate(&self, sizes: [f64; 2], response: f64) -> f64 {
        let [quiet, noisy] = sizes.map(|size| size.min(f64::MAX));
        let fraction =
            (response - self.quiet.response) / (self.noisy.response - self.quiet.response);
        let fraction = if fraction > 0.0 { fraction.min(f64::MAX) } else { 0.0 };
        (1.0 - fraction).max(0.0) * quiet + fraction * noisy
    }
}

impl Model {
    /// What gives half the width of a prediction interval of coverage `level`: from the model's value,
    /// that value's standard error, and the root of the new observation's precision.
    pub(super) fn prediction_reach(
        &self,
        known: &Uncertainty,
        level: f64,
    ) -> impl Fn(f64, f64, f64) -> f64 {
        let noise = self.as_curve().and_then(|curve| curve.noise);
        let uneven = noise.map(|noise| noise.reach(level));
        // The model's own error may rest on far fewer degrees of freedom than the noise, as on a few groups.
        let [own, of_noise] = [known.degrees_of_freedom, known.error_degrees_of_freedom]
            .map(|degrees| t_quantile(level, degrees));
        let (widening, even) = ((own / of_noise).max(1.0), known.error_scale);
        move |response, error, root| match &uneven {
            Some(reach) => (own * error).hypot(reach(response) / root),
            None => of_noise * (widening * error).hypot(even / root),
        }
    }
}
