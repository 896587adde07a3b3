//! A curve as a function of its parameters: its values and their exact derivatives.

mod scan;
mod shape;
mod start;
mod tape;

pub use shape::Shape;
pub use tape::Scratch;

use super::formula::Expr;
use crate::error::{Error, Reason, Result};
use tape::Tape;

/// The right side of a formula, with its names resolved.
pub struct Function {
    /// The whole of it or, for a named curve, its argument.
    tape: Tape,
    shape: Option<Shape>,
}

impl Function {
    /// Refuses a name that is none of `features` and `parameters`, nor a constant.
    pub fn new(expression: &Expr, features: &[String], parameters: &[String]) -> Result<Self> {
        expression.check_curve()?;
        let Some((shape, argument)) = expression.as_named_curve() else {
            return Ok(Self { tape: Tape::new(expression, features, parameters)?, shape: None });
        };
        if parameters != shape.parameters() {
            let problem = format!("has the parameters {}", shape.parameters().join(", "));
            return Err(Error::new(Reason::InvalidParameter, "formula", problem));
        }
        Ok(Self { tape: Tape::new(argument, features, &[])?, shape: Some(shape) })
    }

    pub fn shape(&self) -> Option<Shape> {
        self.shape
    }

    /// A named curve's x at each row of the row-major `features`.
    pub fn arguments(&self, features: &[f64], out: &mut [f64], scratch: &mut Scratch) {
        self.tape.evaluate(features, &[], out, &mut [], scratch);
    }

    /// Its `values` at the row-major `features` and, unless that is empty, its column-major `jacobian`.
    pub fn evaluate(
        &self,
        features: &[f64],
        parameters: &[f64],
        values: &mut [f64],
        jacobian: &mut [f64],
        scratch: &mut Scratch,
    ) {
        let Some(shape) = self.shape else {
            return self.tape.evaluate(features, parameters, values, jacobian, scratch);
        };
        self.arguments(features, values, scratch);
        let rows = values.len();
        for (row, value) in values.iter_mut().enumerate() {
            let gradient;
            (*value, gradient) = shape.at(parameters, *value);
            jacobian
                .iter_mut()
                .skip(row)
                .step_by(rows)
                .zip(gradient)
                .for_each(|(out, slope)| *out = slope);
        }
    }

    /// Parameters that it is linear in, all together.
    pub fn linear_parameters(&self) -> Vec<usize> {
        self.shape.map_or_else(
            || self.tape.linear_parameters(),
            |shape| (0..shape.linear_count()).collect(),
        )
    }
}
