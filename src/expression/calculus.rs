//! Derivatives, as more nodes of the same graph. Each takes a few nodes for each that it derives.

use std::f64::consts::{LN_2, LN_10, TAU};

use super::graph::{Composite, Graph, Node, NodeId};
use super::operation::{Operation, ScalarFunction};
use Operation::{Add, Chain, Divide, Multiply, Scalar, Select, Subtract};

/// How a change passes between a node and one of its arguments.
#[derive(Clone, Copy)]
enum Partial {
    Times(NodeId),
    /// Whole where this node is not 0, and otherwise not at all.
    Where(NodeId),
    Unless(NodeId),
}

impl Graph {
    /// The derivative of each of the `outputs` as each seed's first node, an input, moves at the rate of its second.
    pub fn tangents(&mut self, outputs: &[NodeId], seeds: &[(NodeId, NodeId)]) -> Vec<NodeId> {
        let (is_needed, zero) = (self.reachable(outputs, Node::arguments), self.constant(0.0));
        let mut tangents = vec![zero; is_needed.len()];
        for &(input, rate) in seeds.iter().filter(|(input, _)| *input < is_needed.len()) {
            tangents[input] = rate;
        }
        for id in (0..is_needed.len()).filter(|&id| is_needed[id]) {
            for (place, argument) in self.varying_arguments(id) {
                if tangents[argument] != zero {
                    let change = self.pass(id, place, tangents[argument]);
                    tangents[id] = self.accumulate(tangents[id], change);
                }
            }
        }
        outputs.iter().map(|&output| tangents[output]).collect()
    }

    /// The derivatives of `output` by each of the `inputs`, at a cost that does not grow with their number.
    pub fn gradient(&mut self, output: NodeId, inputs: &[NodeId]) -> Vec<NodeId> {
        let one = self.constant(1.0);
        self.pullback(&[(output, one)], inputs)
    }

    /// The same for a sum of outputs: each seed's first node, times its second, which is held fixed.
    pub fn pullback(&mut self, seeds: &[(NodeId, NodeId)], inputs: &[NodeId]) -> Vec<NodeId> {
        let length = seeds.iter().map(|(output, _)| output + 1).max().unwrap_or(0);
        let mut varies = vec![false; length];
        inputs.iter().filter(|&&input| input < length).for_each(|&input| varies[input] = true);
        for id in 0..length {
            varies[id] |= self.varying_arguments(id).any(|(_, argument)| varies[argument]);
        }
        let zero = self.constant(0.0);
        let mut adjoints = vec![zero; length];
        for &(output, factor) in seeds {
            adjoints[output] = self.accumulate(adjoints[output], factor);
        }
        for id in (0..length).rev() {
            for (place, argument) in self.varying_arguments(id) {
                if adjoints[id] != zero && varies[argument] {
                    let change = self.pass(id, place, adjoints[id]);
                    adjoints[argument] = self.accumulate(adjoints[argument], change);
                }
            }
        }
        inputs.iter().map(|&input| adjoints.get(input).copied().unwrap_or(zero)).collect()
    }

    /// The arguments by which a node has a slope, with their places.
    fn varying_arguments(&self, id: NodeId) -> impl Iterator<Item = (usize, NodeId)> + use<> {
        let node = self.node(id);
        let places = match node {
            Node::Constant(_) | Node::Input(_) => 0..0,
            Node::Apply(
                Operation::Less | Operation::AtMost | Operation::Equal | Operation::Sign,
                _,
            ) => 0..0,
            Node::Apply(Select, _) => 1..3,
            Node::Apply(Add | Subtract | Multiply | Divide | Chain | Operation::Power, _) => 0..2,
            Node::Composite {
                function: Composite::LogAddExp | Composite::Gap | Composite::Power,
                ..
            } => 0..2,
            _ => 0..1,
        };
        let arguments = node.arguments().unwrap_or_default();
        places.map(move |place| (place, arguments[place]))
    }

    /// Takes a `change` between a node and its argument at this `place`, in either direction.
    fn pass(&mut self, id: NodeId, place: usize, change: NodeId) -> NodeId {
        let zero = self.constant(0.0);
        match self.partial(id, place) {
            Partial::Times(slope) => self.binary(Chain, slope, change),
            Partial::Where(test) => self.apply(Select, [test, change, zero]),
            Partial::Unless(test) => self.apply(Select, [test, zero, change]),
        }
    }

    /// The sum of two changes. Those through the two branches of one choice are that choice again.
    fn accumulate(&mut self, sum: NodeId, change: NodeId) -> NodeId {
        let zero = self.constant(0.0);
        match (self.node(sum), self.node(change)) {
            (Node::Apply(Select, [test, a, none]), Node::Apply(Select, [same, nothing, b]))
                if test == same && [none, nothing] == [zero; 2] =>
            {
                self.apply(Select, [test, a, b])
            }
            _ => self.binary(Add, sum, change),
        }
    }

    fn partial(&mut self, id: NodeId, place: usize) -> Partial {
        let [x, y, _] = self.node(id).arguments().unwrap_or_default();
        let other = if place == 0 { y } else { x };
        Partial::Times(match (self.node(id), place) {
            (Node::Apply(Select, _), 1) => return Partial::Where(x),
            (Node::Apply(Select, _), _) => return Partial::Unless(x),
            (Node::Apply(Add, _), _) => self.constant(1.0),
            (Node::Apply(Subtract, _) | Node::Composite { function: Composite::Gap, .. }, _) => {
                self.constant(if place == 0 { 1.0 } else { -1.0 })
            }
            (Node::Apply(Multiply | Chain, _), _) => other,
            (Node::Apply(Divide, _), 0) => self.with_constant(1.0, Divide, y),
            (Node::Apply(Divide, _), _) => {
                let ratio = self.binary(Divide, id, y);
                self.negative(ratio)
            }
            (
                Node::Apply(Operation::Power, _)
                | Node::Composite { function: Composite::Power, .. },
                0,
            ) => {
                let lower = self.with_constant(-1.0, Add, y);
                let power = self.power(x, lower);
                self.binary(Chain, y, power)
            }
            (
                Node::Apply(Operation::Power, _)
                | Node::Composite { function: Composite::Power, .. },
                _,
            ) => {
                let logarithm = self.elementary(ScalarFunction::Ln, x);
                self.binary(Chain, id, logarithm)
            }
            (Node::Composite { function: Composite::LogAddExp, .. }, _) => {
                let gap = self.gap(x, y);
                let lead = if place == 0 { gap } else { self.negative(gap) };
                self.sigmoid(lead)
            }
            (Node::Composite { function, .. }, _) => self.composite_slope(function, id, x),
            (Node::Apply(operation, _), _) => self.slope(operation, id, x),
            (Node::Constant(_) | Node::Input(_), _) => self.constant(0.0),
        })
    }

    /// That of a `function` of one argument, which has this `value` at `x`.
    fn composite_slope(&mut self, function: Composite, value: NodeId, x: NodeId) -> NodeId {
        match function {
            Composite::Softplus => self.sigmoid(x),
            Composite::Sigmoid => self.sigmoid_slope(x),
            Composite::Tanh => {
                let double = self.with_constant(2.0, Multiply, x);
                let slope = self.sigmoid_slope(double);
                self.with_constant(4.0, Multiply, slope)
            }
            _ => {
                let half = self.with_constant(-0.5, Multiply, x);
                let tanh = self.tanh(half);
                self.binary(Multiply, value, tanh)
            }
        }
    }

    /// That of an `operation` of one argument, which has this `value` at `x`.
    fn slope(&mut self, operation: Operation, value: NodeId, x: NodeId) -> NodeId {
        use ScalarFunction as F;
        match operation {
            Operation::Abs => self.unary(Operation::Sign, x),
            Operation::Sqrt => self.with_constant(0.5, Divide, value),
            Operation::Exp | Scalar(F::Exp) => value,
            Operation::Expm1 | Scalar(F::Expm1) => self.elementary(F::Exp, x),
            Operation::Ln | Scalar(F::Ln) => self.with_constant(1.0, Divide, x),
            Scalar(F::Log2) => self.with_constant(LN_2.recip(), Divide, x),
            Scalar(F::Log10) => self.with_constant(LN_10.recip(), Divide, x),
            Operation::Ln1p | Scalar(F::Ln1p) => {
                let sum = self.with_constant(1.0, Add, x);
                self.with_constant(1.0, Divide, sum)
            }
            Scalar(F::Sin) => self.unary(Scalar(F::Cos), x),
            Scalar(F::Cos) => {
                let sine = self.unary(Scalar(F::Sin), x);
                self.negative(sine)
            }
            Scalar(F::Atan) => {
                let square = self.binary(Multiply, x, x);
                let sum = self.with_constant(1.0, Add, square);
                self.with_constant(1.0, Divide, sum)
            }
            Scalar(F::Lgamma) => self.unary(Scalar(F::Digamma), x),
            Scalar(F::Digamma) => self.unary(Scalar(F::Trigamma), x),
            Scalar(F::Pnorm) => {
                let square = self.binary(Multiply, x, x);
                let exponent = self.with_constant(-0.5, Multiply, square);
                let bell = self.elementary(F::Exp, exponent);
                self.with_constant(TAU.sqrt().recip(), Multiply, bell)
            }
            Scalar(F::LogPnorm) => self.unary(Scalar(F::InverseMills), x),
            Scalar(F::InverseMills) => {
                let excess = self.unary(Scalar(F::InverseMillsExcess), x);
                let product = self.binary(Chain, value, excess);
                self.negative(product)
            }
            // The rest first appear in a second derivative, and no third is taken.
            _ => self.constant(f64::NAN),
        }
    }
}
