//! Refusing a model that does not hold together. It may have been stored, edited or made by hand.

use super::{
    Classes, Curve, Knots, Model, ModelKind, QuantilePlane, Uncertainty, VarianceFunction,
};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::loss::{Link, parameter};
use crate::numeric::Tensor;

const BESIDE_A_PLANE: &str =
    "is set beside an intercept or coefficients; a model has one or the other";

impl Model {
    pub(in crate::fit) fn check(&self) -> Result<()> {
        let (features, coefficients) = (self.feature_count(), self.coefficients.len());
        let sized = if self.as_curve().is_some() { coefficients } else { features };
        check_plane(self.intercept, &self.coefficients, coefficients)?;
        self.uncertainty.iter().try_for_each(|known| known.check(sized))?;
        let has_plane = self.intercept != 0.0 || coefficients > 0;
        match &self.kind {
            ModelKind::Linear => {}
            ModelKind::Quantiles(planes) => {
                let is_mixed =
                    has_plane || self.uncertainty.is_some() || self.link != Link::Identity;
                refuse_if(is_mixed, "quantiles", BESIDE_A_PLANE)?;
                check_quantiles(planes, features)?;
            }
            ModelKind::Classes(Classes { planes, .. }) => {
                let is_mixed =
                    has_plane || self.uncertainty.is_some() || self.link != Link::Identity;
                refuse_if(is_mixed, "classes", BESIDE_A_PLANE)?;
                refuse_if(planes.len() < 2, "classes", "has fewer than two")?;
                refuse_if(
                    self.needs_offset,
                    "needs_offset",
                    "is set, but a model of classes has no offset",
                )?;
                planes.iter().enumerate().try_for_each(|(place, plane)| {
                    check_plane(plane.intercept, &plane.coefficients, features)
                        .map_err(|error| error.within(&format!("classes[{place}]")))
                })?;
            }
            ModelKind::Isotonic(knots) => {
                knots.check()?;
                refuse_if(has_plane, "knots", BESIDE_A_PLANE)?;
            }
            ModelKind::Curve(curve) => self.check_curve(curve)?,
        }
        let is_misplaced = !self.groups.is_empty() && self.kind != ModelKind::Linear;
        refuse_if(is_misplaced, "groups", "is set, but only a linear model has groups")?;
        for (place, group) in self.groups.iter().enumerate() {
            group
                .check(self.groups.len(), features)
                .map_err(|error| error.within(&format!("groups[{place}]")))?;
        }
        if let Some(posterior) = &self.posterior {
            let is_misplaced = self.kind != ModelKind::Linear || self.uncertainty.is_some();
            let problem = "is set, but only a linear model with no uncertainty has a posterior";
            refuse_if(is_misplaced, "posterior", problem)?;
            posterior.check(features, &self.groups).map_err(|error| error.within("posterior"))?;
        }
        if ![0, features].contains(&self.feature_names.len()) {
            let problem = format!("has {} names for {features} features", self.feature_names.len());
            return Err(Error::new(Reason::ShapeMismatch, "feature_names", problem));
        }
        (self.formula.iter()).try_for_each(|formula| {
            formula.check(features).map_err(|error| error.within("formula"))
        })
    }

    fn check_curve(&self, curve: &Curve) -> Result<()> {
        let is_mixed = self.intercept != 0.0 || self.link != Link::Identity;
        refuse_if(is_mixed, "curve", "is set beside an intercept or a link")?;
        let problem = "must have a name for each coefficient";
        refuse_if(curve.parameters.len() != self.coefficients.len(), "curve.parameters", problem)?;
        self.function().map_err(|error| error.moved_to("curve.expression"))?;
        curve.noise.iter().try_for_each(VarianceFunction::check)
    }
}

fn check_quantiles(planes: &[QuantilePlane], features: usize) -> Result<()> {
    refuse_if(planes.is_empty(), "quantiles", "is empty; such a model has at least one")?;
    planes.iter().enumerate().try_for_each(|(place, plane)| {
        check_plane(plane.intercept, &plane.coefficients, features)
            .and_then(|()| plane.uncertainty.iter().try_for_each(|known| known.check(features)))
            .map_err(|error| error.within(&format!("quantiles[{place}]")))
    })
}

fn check_plane(intercept: f64, coefficients: &[f64], length: usize) -> Result<()> {
    parameter::finite("intercept", intercept)?;
    numbers("coefficients", coefficients, length)
}

impl Knots {
    fn check(&self) -> Result<()> {
        numbers("knots.x", &self.x, self.x.len().max(1))?;
        numbers("knots.y", &self.y, self.x.len())?;
        match self.x.windows(2).position(|pair| pair[0] >= pair[1]) {
            Some(index) => Err(Tensor::from(&self.x[..]).refuse(
                "knots.x",
                index + 1,
                "knots must be strictly ascending",
            )),
            None => Ok(()),
        }
    }
}

impl VarianceFunction {
    fn check(&self) -> Result<()> {
        for (name, end) in [("curve.noise.quiet", self.quiet), ("curve.noise.noisy", self.noisy)] {
            parameter::finite("response", end.response)
                .and_then(|_| parameter::positive("deviation", end.deviation))
                .and_then(|_| parameter::positive("degrees_of_freedom", end.degrees_of_freedom))
                .map_err(|error| error.within(name))?;
        }
        let problem = "must differ from that of the quiet end";
        refuse_if(self.quiet.response == self.noisy.response, "curve.noise.noisy.response", problem)
    }
}

impl Uncertainty {
    fn check(&self, coefficients: usize) -> Result<()> {
        numbers("uncertainty.center", &self.center, coefficients)?;
        numbers("uncertainty.root", &self.root, (coefficients + 1).pow(2))?;
        parameter::positive("uncertainty.degrees_of_freedom", self.degrees_of_freedom)?;
        let own = &self.feature_degrees;
        numbers("uncertainty.feature_degrees", own, if own.is_empty() { 0 } else { coefficients })?;
        parameter::finite("uncertainty.error_center", self.error_center)?;
        parameter::non_negative("uncertainty.error_scale", self.error_scale)?;
        parameter::non_negative(
            "uncertainty.error_degrees_of_freedom",
            self.error_degrees_of_freedom,
        )
        .map(drop)
    }
}

/// Refuses `values` unless there are `length` of them, all finite.
pub(super) fn numbers(name: &str, values: &[f64], length: usize) -> Result<()> {
    let tensor = Tensor::from(values);
    match values.iter().position(|value| !value.is_finite()) {
        _ if values.len() != length => {
            Err(tensor.refuse_shape(name, format_args!("be [{length}]")))
        }
        Some(index) => Err(tensor.refuse(name, index, "a model holds finite numbers")),
        None => Ok(()),
    }
}
