//! Arithmetic as a list of steps, differentiated in reverse mode on a block of rows at a time.

use std::f64::consts::{LN_2, LN_10};

use foldhash::HashMap;
use itertools::izip;

use crate::error::{Error, Result};
use crate::fit::formula::{Expr, Function, Kind, Operator, constant};
use crate::numeric::chunks;

/// Enough rows to hide the cost of choosing a step, and few enough that all steps stay in cache.
const BLOCK: usize = 32;

/// Operands are the places of earlier steps.
#[derive(Clone, Copy)]
enum Step {
    Number(f64),
    Feature(usize),
    Parameter(usize),
    Binary(Operator, usize, usize),
    Power(usize, usize),
    Call(Function, fn(f64) -> f64, usize),
}

pub struct Tape {
    steps: Vec<Step>,
    /// Whether each step depends on any parameter.
    varies: Vec<bool>,
    features: usize,
    parameters: usize,
}

/// Working memory, which grows to what a tape needs.
#[derive(Default)]
pub struct Scratch {
    values: Vec<[f64; BLOCK]>,
    adjoints: Vec<[f64; BLOCK]>,
}

impl Scratch {
    /// For each part of an expression, which makes up to two steps.
    pub const BYTES_A_STEP: f64 = (4 * BLOCK * size_of::<f64>()) as f64;
}

impl Tape {
    pub fn new(expression: &Expr, features: &[String], parameters: &[String]) -> Result<Self> {
        let mut tape = Self {
            steps: Vec::new(),
            varies: Vec::new(),
            features: features.len(),
            parameters: parameters.len(),
        };
        let constants = (expression.columns().into_iter())
            .filter_map(|name| Some((name, Step::Number(constant(name)?))));
        // Of two entries with one name, the later stands.
        let known: HashMap<&str, Step> = constants
            .chain(named(parameters, Step::Parameter))
            .chain(named(features, Step::Feature))
            .collect();
        tape.add(expression, &|name| known.get(name).copied())?;
        Ok(tape)
    }

    fn add(&mut self, part: &Expr, resolve: &dyn Fn(&str) -> Option<Step>) -> Result<usize> {
        let step = match &part.kind {
            Kind::Number(value) => Step::Number(*value),
            Kind::Name(name) => {
                resolve(name).ok_or_else(|| part.refuse("which is no column and no parameter"))?
            }
            Kind::Dot => return Err(Error::internal()),
            Kind::Group(inner) => return self.add(inner, resolve),
            Kind::Negate(inner) => Step::Binary(
                Operator::Times,
                self.push(Step::Number(-1.0)),
                self.add(inner, resolve)?,
            ),
            Kind::Power(base, exponent) => {
                Step::Power(self.add(base, resolve)?, self.add(exponent, resolve)?)
            }
            Kind::Chain(first, rest) => {
                let first = self.add(first, resolve)?;
                return rest.iter().try_fold(first, |left, (operator, part)| {
                    let right = self.add(part, resolve)?;
                    Ok(self.push(Step::Binary(*operator, left, right)))
                });
            }
            Kind::Call(function, arguments) => {
                let (scalar, _) = function.scalar().ok_or_else(Error::internal)?;
                Step::Call(*function, scalar, self.add(&arguments[0].value, resolve)?)
            }
        };
        Ok(self.push(step))
    }

    fn push(&mut self, step: Step) -> usize {
        self.varies.push(match step {
            Step::Number(_) | Step::Feature(_) => false,
            Step::Parameter(_) => true,
            Step::Binary(_, left, right) | Step::Power(left, right) => {
                self.varies[left] || self.varies[right]
            }
            Step::Call(.., operand) => self.varies[operand],
        });
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// As [`super::Function::evaluate`].
    pub fn evaluate(
        &self,
        features: &[f64],
        parameters: &[f64],
        values: &mut [f64],
        jacobian: &mut [f64],
        scratch: &mut Scratch,
    ) {
        scratch.values.resize(self.steps.len(), [0.0; BLOCK]);
        jacobian.fill(0.0);
        let rows = values.len();
        for block in chunks(rows, BLOCK) {
            self.forward(
                &features[block.start * self.features..],
                parameters,
                block.len(),
                &mut scratch.values,
            );
            values[block.clone()]
                .copy_from_slice(&scratch.values[self.steps.len() - 1][..block.len()]);
            if !jacobian.is_empty() {
                self.backward(block.len(), scratch, |parameter, slopes| {
                    let column = &mut jacobian[parameter * rows..][block.clone()];
                    izip!(column, slopes).for_each(|(sum, slope)| *sum += slope);
                });
            }
        }
    }

    fn forward(
        &self,
        features: &[f64],
        parameters: &[f64],
        rows: usize,
        values: &mut [[f64; BLOCK]],
    ) {
        for (place, step) in self.steps.iter().enumerate() {
            let (earlier, own) = values.split_at_mut(place);
            let own = &mut own[0][..rows];
            match *step {
                Step::Number(value) => own.fill(value),
                Step::Parameter(index) => own.fill(parameters[index]),
                Step::Feature(index) => {
                    izip!(own, features.chunks_exact(self.features))
                        .for_each(|(own, row)| *own = row[index]);
                }
                Step::Call(_, scalar, operand) => {
                    izip!(own, &earlier[operand]).for_each(|(own, &x)| *own = scalar(x))
                }
                Step::Power(base, exponent) => {
                    izip!(own, &earlier[base], &earlier[exponent])
                        .for_each(|(own, &x, &power)| *own = raised(x, power));
                }
                Step::Binary(operator, left, right) => {
                    let rows = izip!(own, &earlier[left], &earlier[right]);
                    match operator {
                        Operator::Plus => rows.for_each(|(own, a, b)| *own = a + b),
                        Operator::Minus => rows.for_each(|(own, a, b)| *own = a - b),
                        Operator::Times | Operator::Colon => {
                            rows.for_each(|(own, a, b)| *own = a * b)
                        }
                        Operator::Over => rows.for_each(|(own, a, b)| *own = a / b),
                    }
                }
            }
        }
    }

    /// Calls `add` with a parameter and the slopes by it, once for each place where it stands.
    fn backward(&self, rows: usize, scratch: &mut Scratch, mut add: impl FnMut(usize, &[f64])) {
        let Scratch { values, adjoints } = scratch;
        adjoints.resize(self.steps.len(), [0.0; BLOCK]);
        adjoints[self.steps.len() - 1] = [1.0; BLOCK];
        // The steps form a tree, so each adjoint is written once, before it is read.
        for (place, step) in
            self.steps.iter().enumerate().rev().filter(|(place, _)| self.varies[*place])
        {
            let (adjoint, own) = (adjoints[place], &values[place]);
            let mut pass = |operand: usize, slope: &dyn Fn(usize) -> f64| {
                for row in (0..rows).filter(|_| self.varies[operand]) {
                    // A part that has no effect, as beside a dose of 0, may have an infinite slope.
                    adjoints[operand][row] =
                        if adjoint[row] == 0.0 { 0.0 } else { adjoint[row] * slope(row) };
                }
            };
            match *step {
                Step::Number(_) | Step::Feature(_) => {}
                Step::Parameter(index) => add(index, &adjoint[..rows]),
                Step::Call(function, _, operand) => {
                    pass(operand, &|row| slope(function, values[operand][row], own[row]))
                }
                Step::Power(base, exponent) => {
                    let (x, power) = (&values[base], &values[exponent]);
                    pass(base, &|row| power[row] * raised(x[row], power[row] - 1.0));
                    pass(exponent, &|row| {
                        if own[row] == 0.0 { 0.0 } else { own[row] * x[row].ln() }
                    });
                }
                Step::Binary(Operator::Plus, left, right) => {
                    pass(left, &|_| 1.0);
                    pass(right, &|_| 1.0);
                }
                Step::Binary(Operator::Minus, left, right) => {
                    pass(left, &|_| 1.0);
                    pass(right, &|_| -1.0);
                }
                Step::Binary(Operator::Times | Operator::Colon, left, right) => {
                    pass(left, &|row| values[right][row]);
                    pass(right, &|row| values[left][row]);
                }
                Step::Binary(Operator::Over, left, right) => {
                    pass(left, &|row| values[right][row].recip());
                    pass(right, &|row| -own[row] / values[right][row]);
                }
            }
        }
    }

    /// Takes each parameter in turn, if the whole is still linear in all that were taken.
    pub fn linear_parameters(&self) -> Vec<usize> {
        let mut taken = Vec::new();
        for parameter in 0..self.parameters {
            taken.push(parameter);
            // 2 stands for any degree above 1, and for what is no polynomial.
            let mut degrees: Vec<u8> = Vec::with_capacity(self.steps.len());
            for step in &self.steps {
                degrees.push(
                    match *step {
                        Step::Number(_) | Step::Feature(_) => 0,
                        Step::Parameter(index) => taken.contains(&index).into(),
                        Step::Binary(Operator::Plus | Operator::Minus, left, right) => {
                            degrees[left].max(degrees[right])
                        }
                        Step::Binary(Operator::Over, left, right) => {
                            degrees[left] + 2 * degrees[right]
                        }
                        Step::Binary(_, left, right) => degrees[left] + degrees[right],
                        Step::Power(base, exponent) => 2 * (degrees[base] + degrees[exponent]),
                        Step::Call(.., operand) => 2 * degrees[operand],
                    }
                    .min(2),
                );
            }
            taken.pop_if(|_| degrees.last() != Some(&1));
        }
        taken
    }
}

fn named(names: &[String], step: fn(usize) -> Step) -> impl Iterator<Item = (&str, Step)> {
    names.iter().enumerate().rev().map(move |(place, name)| (name.as_str(), step(place)))
}

fn raised(x: f64, power: f64) -> f64 {
    match power {
        1.0 => x,
        2.0 => x * x,
        _ => x.powf(power),
    }
}

/// The derivative of `function` at `x`, where it has `value`.
fn slope(function: Function, x: f64, value: f64) -> f64 {
    match function {
        Function::Log => x.recip(),
        Function::Log2 => (x * LN_2).recip(),
        Function::Log10 => (x * LN_10).recip(),
        Function::Log1p => (1.0 + x).recip(),
        Function::Sqrt => 0.5 / value,
        Function::Exp => value,
        Function::Abs => x.signum(),
        Function::Sin => x.cos(),
        Function::Cos => -x.sin(),
        Function::Atan => x.mul_add(x, 1.0).recip(),
        _ => 1.0,
    }
}
