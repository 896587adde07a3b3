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

    /// Of evaluating them at so many `rows`.
    pub fn cost(self, rows: usize) -> Cost {
        /// The most rows that are evaluated at a time.
        const LONGEST_RUN: f64 = (1 << 14) as f64;
        let [parts, operations, longest, rows] =
            [self.parts, self.operations, self.longest, rows].map(|count| count as f64);
        Cost {
            nanoseconds: 500.0 * parts + rows * (2.0 * parts + 20.0 * operations),
            bytes: 0.0,
            bytes_a_thread: 16.0 * rows.min(LONGEST_RUN)
                + Scratch::BYTES_A_STEP * longest
                + 64.0 * parts,
        }
    }
}
