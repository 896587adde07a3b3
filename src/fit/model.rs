//! A fitted model.

/// A linear model on the caller's own features.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    /// The constant term; 0 for a fit without one.
    pub intercept: f64,
    /// One a feature.
    pub coefficients: Vec<f64>,
}

impl Model {
    pub(super) fn score(&self, features: &[f64]) -> f64 {
        features
            .iter()
            .zip(&self.coefficients)
            .fold(self.intercept, |sum, (x, slope)| sum + x * slope)
    }
}
