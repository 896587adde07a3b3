//! A curve as a function of its parameters: its values and their exact derivatives.

mod named;
mod scan;
mod start;

use foldhash::HashMap;
use itertools::izip;

use crate::error::{Error, Reason, Result};
use crate::expression::{Expr, Leaf, NamedCurve, Scratch, Tape, constant};

/// The right side of a formula, with its names resolved.
pub struct CurveFunction {
    /// The whole of it or, for a named curve, its argument.
    tape: Tape,
    shape: Option<NamedCurve>,
    features: usize,
    parameters: usize,
}

impl CurveFunction {
    /// Refuses a name that is none of `features` and `parameters`, nor a constant.
    pub fn new(expression: &Expr, features: &[String], parameters: &[String]) -> Result<Self> {
        expression.check_curve()?;
        let (shape, whole) = match expression.as_named_curve() {
            Some((shape, _)) if parameters != shape.parameters() => {
                let problem = format!("has the parameters {}", shape.parameters().join(", "));
                return Err(Error::new(Reason::InvalidParameter, "formula", problem));
            }
            Some((shape, argument)) => (Some(shape), argument),
            None => (None, expression),
        };
        // Of two entries with one name, the later stands.
        let known: HashMap<&str, Leaf> = leaves(parameters, Leaf::Parameter)
            .filter(|_| shape.is_none())
            .chain(leaves(features, Leaf::Input))
            .collect();
        let resolve = |name: &str| known.get(name).copied().or(constant(name).map(Leaf::Number));
        let tape = Tape::new(whole, &mut |name| Ok(resolve(name)))?;
        Ok(Self { tape, shape, features: features.len(), parameters: parameters.len() })
    }

    /// Reads one column of the row-major `features`, from a row on.
    fn reader(&self, features: &[f64]) -> impl Fn(usize, usize, &mut [f64]) {
        move |column, first, out| {
            let rows = features[first * self.features..].chunks_exact(self.features);
            izip!(out, rows).for_each(|(out, row)| *out = row[column]);
        }
    }

    pub fn shape(&self) -> Option<NamedCurve> {
        self.shape
    }

    /// A named curve's x at each row of the row-major `features`.
    pub fn arguments(&self, features: &[f64], out: &mut [f64], scratch: &mut Scratch) {
        self.tape.evaluate(&self.reader(features), &[], out, &mut [], scratch);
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
            return self.tape.evaluate(
                &self.reader(features),
                parameters,
                values,
                jacobian,
                scratch,
            );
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
            || self.tape.linear_parameters(self.parameters),
            |shape| (0..shape.linear_count()).collect(),
        )
    }
}

fn leaves(names: &[String], leaf: fn(usize) -> Leaf) -> impl Iterator<Item = (&str, Leaf)> {
    names.iter().enumerate().rev().map(move |(place, name)| (name.as_str(), leaf(place)))
}
