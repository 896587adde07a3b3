//! The language of formulas and curves: its syntax, its parser, and its evaluator with exact derivatives.
//!
//! Text is only ever parsed. It can name its caller's inputs and a fixed list of functions, and nothing else.

mod arithmetic;
mod function;
mod parser;
mod syntax;
mod tape;
mod workload;

pub use function::{Function, NamedCurve, constant};
pub use parser::formula;
pub use syntax::{Argument, Expr, Operator, Position, Syntax, fault, names_in, spelled};
pub use tape::{Leaf, Scratch, Tape};
pub use workload::Workload;
