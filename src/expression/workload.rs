//! What evaluating expressions will take.

use super::{Expr, Scratch, Syntax};
use crate::numeric::Cost;

/// The size of some expressions, as far as their cost goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    pub parts: usize,
    /// The parts that do more than read a column.
    operations: usize,
    /// The parts of the longest expression. Only one is evaluated at a time.
    longest: usize,
}

impl Workload {
    pub fn of<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut sum = Self::default();
        for expression in expressions {
            sum.longest = sum.longest.max(expression.size());
            expression.visit(&mut |part| {
                sum.parts += 1;
                sum.operations +=
                    usize::from(matches!(part.kind, Syntax::Call(..) | Syntax::Power(..)));
            });
        }
        sum
    }

    /// Of compiling them with two derivatives by some of so many `inputs`, and of the registers.
    pub fn with_two_derivatives(self, inputs: usize) -> Cost {
        /// A function and its derivatives have up to so many nodes, and any other part a few.
        const NODES_A_FUNCTION: f64 = 60.0;
        const NODES_A_PART: f64 = 12.0;
        let nodes =
            NODES_A_FUNCTION * self.operations as f64 + NODES_A_PART * (self.parts + inputs) as f64;
        Cost {
            nanoseconds: 50.0 * nodes,
            bytes: 300.0 * nodes,
            bytes_a_thread: 5e4 + 150.0 * nodes,
        }
    }

    /// The time for one row of a value and two derivatives.
    pub fn nanoseconds_a_jet(self) -> f64 {
        2.0 + self.parts as f64 + 40.0 * self.operations as f64
    }

    /// Of evaluating them at so many `rows`.
    pub fn cost(self, rows: usize) -> Cost {
        /// The most rows that are evaluated at a time.
        const LONGEST_RUN: f64 = (1 << 14) as f64;
        let [parts, operations, longest, rows] =
            [self.parts, self.operations, self.longest, rows].map(|count| count as f64);
        Cost {
            nanoseconds: 500.0 * parts + rows * (2.0 * parts + 20.0 * operations),
            bytes: 0.0,
            bytes_a_thread: 80.0 * rows.min(512.0)
                + 16.0 * rows.min(LONGEST_RUN)
                + Scratch::BYTES_A_STEP * longest
                + 64.0 * parts,
        }
    }
}
