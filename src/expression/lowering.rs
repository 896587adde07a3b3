//! From a tree to a graph: each function in terms of operations, written so that its tails keep their digits.

use super::graph::{Composite, Graph, Node, NodeId, Rounding};
use super::operation::{Operation, ScalarFunction};
use super::syntax::Comparison;
use super::{Expr, Function, Operator, Syntax};
use crate::error::{Error, Result};
use Operation::{Abs, Add, AtMost, Divide, Equal, Less, Multiply, Scalar, Select, Sqrt, Subtract};

/// Up to this exponent, a few products are both faster than the C library and about as exact.
const MOST_BY_PRODUCTS: f64 = 16.0;

/// Gives the node that a part, which is a name, stands for.
pub type Names<'a> = dyn FnMut(&mut Graph, &Expr, &str) -> Result<NodeId> + 'a;

impl Graph {
    /// Adds a `part`, which must be arithmetic.
    pub fn lower(&mut self, part: &Expr, names: &mut Names<'_>) -> Result<NodeId> {
        Ok(match &part.kind {
            Syntax::Number(value) => self.constant(*value),
            Syntax::Name(name) => names(self, part, name)?,
            Syntax::Dot | Syntax::Grouped { .. } => return Err(Error::internal()),
            Syntax::Text(_) => return Err(part.refuse("where a number should be")),
            Syntax::Group(inner) => self.lower(inner, names)?,
            Syntax::Negate(inner) => {
                let inner = self.lower(inner, names)?;
                self.negative(inner)
            }
            Syntax::Power(base, exponent) => {
                let (base, exponent) = (self.lower(base, names)?, self.lower(exponent, names)?);
                self.power(base, exponent)
            }
            Syntax::Chain(first, rest) => {
                let mut left = self.lower(first, names)?;
                for (operator, part) in rest {
                    let right = self.lower(part, names)?;
                    left = self.operate(*operator, left, right);
                }
                left
            }
            Syntax::Call(function, arguments) => {
                let arguments = arguments.iter().map(|argument| self.lower(&argument.value, names));
                let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
                self.call(*function, &arguments).ok_or_else(Error::internal)?
            }
        })
    }

    fn operate(&mut self, operator: Operator, a: NodeId, b: NodeId) -> NodeId {
        match operator {
            Operator::Plus => self.binary(Add, a, b),
            Operator::Minus => self.binary(Subtract, a, b),
            Operator::Times | Operator::Colon => self.binary(Multiply, a, b),
            Operator::Over => self.binary(Divide, a, b),
            Operator::Compare(Comparison::Less) => self.binary(Less, a, b),
            Operator::Compare(Comparison::AtMost) => self.binary(AtMost, a, b),
            Operator::Compare(Comparison::Greater) => self.binary(Less, b, a),
            Operator::Compare(Comparison::AtLeast) => self.binary(AtMost, b, a),
            Operator::Compare(Comparison::Equal) => self.binary(Equal, a, b),
            Operator::Compare(Comparison::Unequal) => {
                let is_equal = self.binary(Equal, a, b);
                self.with_constant(1.0, Subtract, is_equal)
            }
        }
    }

    fn call(&mut self, function: Function, arguments: &[NodeId]) -> Option<NodeId> {
        Some(match (function, arguments) {
            (Function::Identity, &[x]) => x,
            (Function::Log, &[x]) => self.elementary(ScalarFunction::Ln, x),
            (Function::Log1p, &[x]) => self.elementary(ScalarFunction::Ln1p, x),
            (Function::Exp, &[x]) => self.elementary(ScalarFunction::Exp, x),
            (Function::Expm1, &[x]) => self.elementary(ScalarFunction::Expm1, x),
            (Function::Log2, &[x]) => self.unary(Scalar(ScalarFunction::Log2), x),
            (Function::Log10, &[x]) => self.unary(Scalar(ScalarFunction::Log10), x),
            (Function::Sin, &[x]) => self.unary(Scalar(ScalarFunction::Sin), x),
            (Function::Cos, &[x]) => self.unary(Scalar(ScalarFunction::Cos), x),
            (Function::Atan, &[x]) => self.unary(Scalar(ScalarFunction::Atan), x),
            (Function::Lgamma, &[x]) => self.unary(Scalar(ScalarFunction::Lgamma), x),
            (Function::Pnorm, &[x]) => self.unary(Scalar(ScalarFunction::Pnorm), x),
            (Function::LogPnorm, &[x]) => self.unary(Scalar(ScalarFunction::LogPnorm), x),
            (Function::Sqrt, &[x]) => self.unary(Sqrt, x),
            (Function::Abs, &[x]) => self.unary(Abs, x),
            (Function::Tanh, &[x]) => self.tanh(x),
            (Function::Sigmoid, &[x]) => self.sigmoid(x),
            (Function::Softplus, &[x]) => {
                let zero = self.constant(0.0);
                let body = self.log_add_exp(x, zero, x);
                self.composite(Composite::Softplus, [x; 2], body)
            }
            (Function::LogAddExp, &[a, b]) => {
                let gap = self.gap(a, b);
                let body = self.log_add_exp(a, b, gap);
                self.composite(Composite::LogAddExp, [a, b], body)
            }
            (Function::IfElse, &[test, a, b]) => self.apply(Select, [test, a, b]),
            (Function::Min | Function::Pmin, [first, rest @ ..]) => {
                rest.iter().fold(*first, |a, &b| {
                    let is_first = self.binary(AtMost, a, b);
                    self.apply(Select, [is_first, a, b])
                })
            }
            (Function::Max | Function::Pmax, [first, rest @ ..]) => {
                rest.iter().fold(*first, |a, &b| self.max(a, b))
            }
            _ => return None,
        })
    }

    pub(super) fn negative(&mut self, x: NodeId) -> NodeId {
        self.with_constant(-1.0, Multiply, x)
    }

    /// An exponential or a logarithm, as the graph's rounding has it.
    pub(super) fn elementary(&mut self, function: ScalarFunction, x: NodeId) -> NodeId {
        let operation = match (self.rounding, function) {
            (Rounding::Fast, ScalarFunction::Exp) => Operation::Exp,
            (Rounding::Fast, ScalarFunction::Expm1) => Operation::Expm1,
            (Rounding::Fast, ScalarFunction::Ln) => Operation::Ln,
            (Rounding::Fast, ScalarFunction::Ln1p) => Operation::Ln1p,
            _ => Scalar(function),
        };
        self.unary(operation, x)
    }

    fn max(&mut self, a: NodeId, b: NodeId) -> NodeId {
        let is_first = self.binary(AtMost, b, a);
        self.apply(Select, [is_first, a, b])
    }

    /// a - b, and 0 for equal infinities.
    pub(super) fn gap(&mut self, a: NodeId, b: NodeId) -> NodeId {
        let (is_equal, difference) = (self.binary(Equal, a, b), self.binary(Subtract, a, b));
        let zero = self.constant(0.0);
        let body = self.apply(Select, [is_equal, zero, difference]);
        self.composite(Composite::Gap, [a, b], body)
    }

    /// -|x|. It looks through a change of sign, so that f(x) and f(-x) share their exponential.
    fn minus_size(&mut self, x: NodeId) -> NodeId {
        let x = match self.node(x) {
            Node::Apply(Multiply, [a, b, _]) if self.value(a) == Some(-1.0) => b,
            Node::Apply(Multiply, [a, b, _]) if self.value(b) == Some(-1.0) => a,
            _ => x,
        };
        let size = self.unary(Abs, x);
        self.negative(size)
    }

    /// e^-|x|, which cannot overflow.
    fn fading(&mut self, x: NodeId) -> NodeId {
        let exponent = self.minus_size(x);
        self.elementary(ScalarFunction::Exp, exponent)
    }

    fn log_add_exp(&mut self, a: NodeId, b: NodeId, gap: NodeId) -> NodeId {
        let (larger, fading) = (self.max(a, b), self.fading(gap));
        let rest = self.elementary(ScalarFunction::Ln1p, fading);
        self.binary(Add, larger, rest)
    }

    /// The sigmoid of |x|, and that of -|x|.
    fn sigmoids(&mut self, x: NodeId) -> [NodeId; 2] {
        let fading = self.fading(x);
        let total = self.with_constant(1.0, Add, fading);
        let upper = self.with_constant(1.0, Divide, total);
        [upper, self.binary(Multiply, fading, upper)]
    }

    pub(super) fn sigmoid(&mut self, x: NodeId) -> NodeId {
        let ([upper, lower], is_positive) = (self.sigmoids(x), self.with_constant(0.0, Less, x));
        let body = self.apply(Select, [is_positive, upper, lower]);
        self.composite(Composite::Sigmoid, [x; 2], body)
    }

    pub(super) fn sigmoid_slope(&mut self, x: NodeId) -> NodeId {
        let [upper, lower] = self.sigmoids(x);
        let body = self.binary(Multiply, upper, lower);
        self.composite(Composite::SigmoidSlope, [x; 2], body)
    }

    pub(super) fn tanh(&mut self, x: NodeId) -> NodeId {
        let size = self.minus_size(x);
        let exponent = self.with_constant(2.0, Multiply, size);
        let fall = self.elementary(ScalarFunction::Expm1, exponent);
        let total = self.with_constant(-2.0, Subtract, fall);
        let (size, sign) = (self.binary(Divide, fall, total), self.unary(Operation::Sign, x));
        let body = self.binary(Multiply, sign, size);
        self.composite(Composite::Tanh, [x; 2], body)
    }

    pub(super) fn power(&mut self, base: NodeId, exponent: NodeId) -> NodeId {
        let (power, is_fast) = (self.value(exponent), self.rounding == Rounding::Fast);
        // An even power has no kink at 0, but the chain rule through abs would give it one.
        let base = match self.node(base) {
            Node::Apply(Abs, [x, ..]) if power.is_some_and(|power| power % 2.0 == 0.0) => x,
            _ => base,
        };
        let body = match power {
            Some(1.0) => return base,
            Some(2.0) => self.binary(Multiply, base, base),
            Some(power)
                if is_fast
                    && power != 0.0
                    && power % 0.5 == 0.0
                    && power.abs() <= MOST_BY_PRODUCTS =>
            {
                let product = self.by_products(base, power.abs());
                if power < 0.0 { self.with_constant(1.0, Divide, product) } else { product }
            }
            _ => self.binary(Operation::Power, base, exponent),
        };
        self.composite(Composite::Power, [base, exponent], body)
    }

    /// For a `power` that is a positive multiple of a half.
    fn by_products(&mut self, base: NodeId, power: f64) -> NodeId {
        let mut product =
            if power.fract() == 0.0 { self.constant(1.0) } else { self.unary(Sqrt, base) };
        let (mut square, mut rest) = (base, power as u32);
        while rest > 0 {
            if rest % 2 == 1 {
                product = self.binary(Multiply, product, square);
            }
            (square, rest) = (self.binary(Multiply, square, square), rest / 2);
        }
        product
    }
}
