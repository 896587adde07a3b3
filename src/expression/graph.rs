//! Arithmetic as a graph, in which constants are folded and equal parts are one node.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::operation::Operation;

/// A node's place in its graph. Its operands come before it.
pub type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of a float64.
    Constant(u64),
    /// By the caller's own number for it.
    Input(usize),
    /// Unused operands repeat the first.
    Apply(Operation, [NodeId; 3]),
    /// A function that is computed as its `body`, but differentiated by a rule of its own, which keeps its digits.
    Composite { function: Composite, arguments: [NodeId; 2], body: NodeId },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Composite {
    Sigmoid,
    SigmoidSlope,
    Softplus,
    LogAddExp,
    Gap,
    Tanh,
    Power,
}

/// How exponentials, logarithms and powers are computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// By the C library. A stored model may name a level by such a value, so no instruction set may move its last bit.
    Reproducible,
    /// By the vector functions, to within a few units in the last place.
    Fast,
}

#[derive(Clone, Debug)]
pub struct Graph {
    nodes: IndexSet<Node, RandomState>,
    pub(super) rounding: Rounding,
}

impl Graph {
    pub fn new(rounding: Rounding) -> Self {
        /// Room for a short formula and its derivatives.
        const USUAL_NODES: usize = 56;
        Self {
            nodes: IndexSet::with_capacity_and_hasher(USUAL_NODES, RandomState::default()),
            rounding,
        }
    }

    pub(super) fn node(&self, id: NodeId) -> Node {
        self.nodes[id]
    }

    pub(super) fn add(&mut self, node: Node) -> NodeId {
        self.nodes.insert_full(node).0
    }

    pub fn constant(&mut self, value: f64) -> NodeId {
        self.add(Node::Constant(value.to_bits()))
    }

    pub fn input(&mut self, number: usize) -> NodeId {
        self.add(Node::Input(number))
    }

    pub fn constants(&self) -> impl Iterator<Item = f64> {
        (0..self.nodes.len()).filter_map(|id| self.value(id))
    }

    /// Its value, if it is a constant.
    pub(super) fn value(&self, id: NodeId) -> Option<f64> {
        match self.node(id) {
            Node::Constant(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub(super) fn unary(&mut self, operation: Operation, x: NodeId) -> NodeId {
        self.apply(operation, [x; 3])
    }

    pub(super) fn binary(&mut self, operation: Operation, a: NodeId, b: NodeId) -> NodeId {
        self.apply(operation, [a, b, a])
    }

    /// The `operation` of a constant and `x`, in that order.
    pub(super) fn with_constant(&mut self, value: f64, operation: Operation, x: NodeId) -> NodeId {
        let constant = self.constant(value);
        self.binary(operation, constant, x)
    }

    pub fn difference(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.binary(Operation::Subtract, a, b)
    }

    /// `score` times the `label` as -1 or +1.
    pub fn margin(&mut self, score: NodeId, label: NodeId) -> NodeId {
        let (is_positive, plus, minus) = (
            self.with_constant(0.0, Operation::Less, label),
            self.constant(1.0),
            self.constant(-1.0),
        );
        let sign = self.apply(Operation::Select, [is_positive, plus, minus]);
        self.binary(Operation::Multiply, score, sign)
    }

    /// Only identities that hold for every number, NaN included, are used.
    pub(super) fn apply(&mut self, operation: Operation, operands: [NodeId; 3]) -> NodeId {
        use Operation::{Add, Chain, Divide, Multiply, Select, Subtract};
        let [a, b, c] = operands;
        match (operation, operands.map(|operand| self.value(operand))) {
            (Add, [Some(0.0), ..]) | (Multiply | Chain, [Some(1.0), ..]) => b,
            (Add | Subtract, [_, Some(0.0), _])
            | (Multiply | Chain | Divide, [_, Some(1.0), _]) => a,
            (Chain, [Some(0.0), ..] | [_, Some(0.0), _]) => self.constant(0.0),
            (Select, [Some(test), ..]) if !test.is_nan() => {
                if test == 0.0 {
                    c
                } else {
                    b
                }
            }
            (_, [Some(a), Some(b), Some(c)]) => self.constant(operation.of_constants([a, b, c])),
            (Chain, [Some(factor), ..] | [_, Some(factor), _]) if factor.is_finite() => {
                self.binary(Multiply, a, b)
            }
            (Add | Multiply | Chain, _) if a > b => self.binary(operation, b, a),
            _ => self.add(Node::Apply(operation, operands)),
        }
    }

    pub(super) fn composite(
        &mut self,
        function: Composite,
        arguments: [NodeId; 2],
        body: NodeId,
    ) -> NodeId {
        match self.value(body) {
            Some(_) => body,
            None => self.add(Node::Composite { function, arguments, body }),
        }
    }

    /// For each node up to the last of the `roots`, whether one of them leads to it by way of `operands`.
    pub(super) fn reachable(
        &self,
        roots: &[NodeId],
        operands: fn(Node) -> Option<[NodeId; 3]>,
    ) -> Vec<bool> {
        let mut is_reached = vec![false; roots.iter().max().map_or(0, |last| last + 1)];
        roots.iter().for_each(|&root| is_reached[root] = true);
        for id in (0..is_reached.len()).rev() {
            if is_reached[id] {
                operands(self.node(id))
                    .into_iter()
                    .flatten()
                    .for_each(|operand| is_reached[operand] = true);
            }
        }
        is_reached
    }
}

impl Node {
    /// The nodes that it is a function of.
    pub(super) fn arguments(self) -> Option<[NodeId; 3]> {
        match self {
            Self::Constant(_) | Self::Input(_) => None,
            Self::Apply(_, operands) => Some(operands),
            Self::Composite { arguments: [a, b], .. } => Some([a, b, a]),
        }
    }

    /// The nodes that it is computed from.
    pub(super) fn sources(self) -> Option<[NodeId; 3]> {
        match self {
            Self::Composite { body, .. } => Some([body; 3]),
            _ => self.arguments(),
        }
    }
}
