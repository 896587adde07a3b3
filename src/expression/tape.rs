//! The arithmetic of a formula or a curve: its values at some rows, and their derivatives by its parameters.

use std::sync::OnceLock;

use itertools::Itertools;

use super::graph::{Graph, Node, NodeId, Rounding};
use super::operation::Operation;
use super::{Expr, Program, Registers};
use crate::error::Result;
use crate::numeric::{Isa, chunks};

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

/// Its graph's even inputs are columns, and its odd ones parameters.
pub struct Tape {
    graph: Graph,
    whole: NodeId,
    values: Program,
    /// The value, and its derivative by each parameter.
    jacobian: OnceLock<Program>,
}

/// Working memory, which grows to what a tape needs.
#[derive(Default)]
pub struct Scratch(Registers<f64>);

impl Scratch {
    /// For each part of an expression: the nodes of its value and its derivative, and the registers that they hold at once.
    pub const BYTES_A_STEP: f64 = 2048.0;
}

impl Tape {
    /// Refuses a name that `resolve` does not know.
    pub fn new(expression: &Expr, resolve: &mut Resolve<'_>) -> Result<Self> {
        let mut graph = Graph::new(Rounding::Reproducible);
        let whole = graph.lower(expression, &mut |graph, part, name| {
            Ok(
                match resolve(name)?
                    .ok_or_else(|| part.refuse("which is no column and no parameter"))?
                {
                    Leaf::Number(value) => graph.constant(value),
                    Leaf::Input(column) => graph.input(2 * column),
                    Leaf::Parameter(place) => graph.input(2 * place + 1),
                },
            )
        })?;
        Ok(Self { values: Program::new(&graph, &[whole]), graph, whole, jacobian: OnceLock::new() })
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
        Scratch(registers): &mut Scratch,
    ) {
        let program = match jacobian {
            [] => &self.values,
            _ => self.jacobian.get_or_init(|| self.differentiated(parameters.len())),
        };
        let (rows, isa) = (values.len(), Isa::best());
        for block in chunks(rows, program.prepare(rows, registers)) {
            program.run(isa, registers, block.len(), |number, out| match number % 2 {
                0 => read(number / 2, block.start, out),
                _ => out.fill(parameters[number / 2]),
            });
            let columns = std::iter::once(&mut *values).chain(jacobian.chunks_exact_mut(rows));
            for (place, column) in columns.enumerate() {
                column[block.clone()]
                    .copy_from_slice(&program.output(place, registers)[..block.len()]);
            }
        }
    }

    fn differentiated(&self, parameters: usize) -> Program {
        let mut graph = self.graph.clone();
        let inputs = (0..parameters).map(|place| graph.input(2 * place + 1)).collect_vec();
        let gradient = graph.gradient(self.whole, &inputs);
        Program::new(&graph, &[&[self.whole], &gradient[..]].concat())
    }

    /// Takes each of so many `parameters` in turn, if the whole is still linear in all that were taken.
    pub fn linear_parameters(&self, parameters: usize) -> Vec<usize> {
        let mut taken = Vec::new();
        for parameter in 0..parameters {
            taken.push(parameter);
            // 2 stands for any degree above 1, and for what is no polynomial.
            let mut degrees: Vec<u8> = Vec::with_capacity(self.whole + 1);
            for node in (0..=self.whole).map(|id| self.graph.node(id)) {
                let [a, b, c] = node.arguments().map_or([0; 3], |ids| ids.map(|id| degrees[id]));
                let degree = match node {
                    Node::Input(number) => {
                        u8::from(number % 2 == 1 && taken.contains(&(number / 2)))
                    }
                    Node::Apply(Operation::Add | Operation::Subtract, _) => a.max(b),
                    Node::Apply(Operation::Multiply, _) => a + b,
                    Node::Apply(Operation::Divide, _) => a + 2 * b,
                    Node::Apply(Operation::Select, _) => (2 * a).max(b).max(c),
                    _ => 2 * a.max(b),
                };
                degrees.push(degree.min(2));
            }
            taken.pop_if(|_| degrees.last() != Some(&1));
        }
        taken
    }
}
