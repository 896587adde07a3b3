//! The language of formulas, curves and written losses: its syntax, its parser, and its evaluator with exact derivatives.
//!
//! Text is only ever parsed. It can name its caller's inputs and a fixed list of functions, and nothing else.
//! A tree becomes a `graph`, `calculus` adds derivatives to that, and a `program` runs it on blocks of rows.

mod arithmetic;
mod calculus;
mod function;
mod graph;
mod lowering;
mod operation;
mod parser;
mod program;
mod syntax;
mod tape;
mod workload;

pub use function::{Function, NamedCurve, constant};
pub use graph::{Graph, NodeId, Rounding};
pub use parser::formula;
pub use program::{Program, Registers};
pub use syntax::{
    Argument, Expr, Operator, Position, Syntax, fault, names_in, spelled, suggestion,
};
pub use tape::{Leaf, Scratch, Tape};
pub use workload::Workload;
