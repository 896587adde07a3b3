//! Arithmetic as a list of steps, differentiated in reverse mode on a block of rows at a time.

use itertools::izip;

use super::{Expr, Function, Operator, Syntax};
use crate::error::{Error, Result};
use crate::numeric::chunks;

/// Enough rows to hide the cost of choosing a step, and few enough that all steps stay in cache.
const BLOCK: usize = 32;

/// What a name stands for.
#[derive(Clone, Copy)]
pub enum Leaf {
    Number(f64),
    /// A column, by the caller's own number for it.
    Input(usize),
    /// One of the numbers that derivatives are taken by.
    Parameter(usize),
}

/// Says what a name stands for, if it knows.
type Resolve<'a> = dyn FnMut(&str) -> Result<Option<Leaf>> + 'a;
/// Writes an input's values from a row on.
type Read<'a> = dyn Fn(usize, usize, &mut [f64]) + 'a;

/// Operands are the places of earlier steps.
#[derive(Clone, Copy)]
enum Step {
    Leaf(Leaf),
    Binary(Operator, usize, usize),
    Power(usize, usize),
    Call(Function, fn(f64) -> f64, usize),
}

pub struct Tape {
    steps: Vec<Step>,
    /// Whether each step depends on any parameter.
    varies: Vec<bool>,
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
    /// Refuses a name that `resolve` does not know.
    pub fn new(expression: &Expr, resolve: &mut Resolve<'_>) -> Result<Self> {
        let mut tape = Self { steps: Vec::new(), varies: Vec::new() };
        tape.add(expression, resolve)?;
        Ok(tape)
    }

    fn add(&mut self, part: &Expr, resolve: &mut Resolve<'_>) -> Result<usize> {
        let step = match &part.kind {
            Syntax::Number(value) => Step::Leaf(Leaf::Number(*value)),
            Syntax::Name(name) => Step::Leaf(
                resolve(name)?.ok_or_else(|| part.refuse("which is no column and no parameter"))?,
            ),
            Syntax::Dot => return Err(Error::internal()),
            Syntax::Group(inner) => return self.add(inner, resolve),
            Syntax::Negate(inner) => Step::Binary(
                Operator::Times,
                self.push(Step::Leaf(Leaf::Number(-1.0))),
                self.add(inner, resolve)?,
            ),
            Syntax::Power(base, exponent) => {
                Step::Power(self.add(base, resolve)?, self.add(exponent, resolve)?)
            }
            Syntax::Chain(first, rest) => {
                let first = self.add(first, resolve)?;
                return rest.iter().try_fold(first, |left, (operator, part)| {
                    let right = self.add(part, resolve)?;
                    Ok(self.push(Step::Binary(*operator, left, right)))
                });
            }
            Syntax::Call(function, arguments) => {
                let (scalar, _) = function.scalar().ok_or_else(Error::internal)?;
                Step::Call(*function, scalar, self.add(&arguments[0].value, resolve)?)
            }
        };
        Ok(self.push(step))
    }

    fn push(&mut self, step: Step) -> usize {
        self.varies.push(match step {
            Step::Leaf(Leaf::Number(_)) | Step::Leaf(Leaf::Input(_)) => false,
            Step::Leaf(Leaf::Parameter(_)) => true,
            Step::Binary(_, left, right) | Step::Power(left, right) => {
                self.varies[left] || self.varies[right]
            }
            Step::Call(.., operand) => self.varies[operand],
        });
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// Its value at each row, if it has no parameters.
    pub fn values(&self, read: &Read<'_>, values: &mut [f64]) {
        self.evaluate(read, &[], values, &mut [], &mut Scratch::default());
    }

    /// Its `values` at each row and, unless that is empty, its column-major `jacobian`.
    pub fn evaluate(
        &self,
        read: &Read<'_>,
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
                &|input, out| read(input, block.start, out),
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
        read: &dyn Fn(usize, &mut [f64]),
        parameters: &[f64],
        rows: usize,
        values: &mut [[f64; BLOCK]],
    ) {
        for (place, step) in self.steps.iter().enumerate() {
            let (earlier, own) = values.split_at_mut(place);
            let own = &mut own[0][..rows];
            match *step {
                Step::Leaf(Leaf::Number(value)) => own.fill(value),
                Step::Leaf(Leaf::Parameter(index)) => own.fill(parameters[index]),
                Step::Leaf(Leaf::Input(index)) => read(index, own),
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
                Step::Leaf(Leaf::Number(_)) | Step::Leaf(Leaf::Input(_)) => {}
                Step::Leaf(Leaf::Parameter(index)) => add(index, &adjoint[..rows]),
                Step::Call(function, _, operand) => {
                    pass(operand, &|row| function.slope(values[operand][row], own[row]))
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

    /// Takes each of so many `parameters` in turn, if the whole is still linear in all that were taken.
    pub fn linear_parameters(&self, parameters: usize) -> Vec<usize> {
        let mut taken = Vec::new();
        for parameter in 0..parameters {
            taken.push(parameter);
            // 2 stands for any degree above 1, and for what is no polynomial.
            let mut degrees: Vec<u8> = Vec::with_capacity(self.steps.len());
            for step in &self.steps {
                degrees.push(
                    match *step {
                        Step::Leaf(Leaf::Number(_)) | Step::Leaf(Leaf::Input(_)) => 0,
                        Step::Leaf(Leaf::Parameter(index)) => taken.contains(&index).into(),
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

fn raised(x: f64, power: f64) -> f64 {
    match power {
        1.0 => x,
        2.0 => x * x,
        _ => x.powf(power),
    }
}
