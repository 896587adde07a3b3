//! A loss that the caller writes down: its names, its checks, and the programs of its derivatives.

use std::sync::Arc;

use itertools::Itertools;

use super::domain::Domain;
use super::per_row::WrittenRows;
use super::pointwise::LossVariable;
use super::{Kind, Loss, PointwiseLoss, parameter};
use crate::error::{Error, Reason, Result, excerpt, quoted};
use crate::expression::{
    Expr, Graph, NodeId, Operator, Program, Rounding, Syntax, Workload, constant, suggestion,
};
use crate::numeric::Cost;

/// A loss as text, with what its names stand for.
///
/// With no `predictions` or `targets`, `f` and `y` are an element of each, `r` is f - y, and `z` is the margin.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expression<'a> {
    /// Its arithmetic.
    pub text: &'a str,
    /// Numbers by name. Each must be used.
    pub parameters: &'a [(&'a str, f64)],
    /// The names of the prediction's columns, if a row is one sample.
    pub predictions: &'a [String],
    /// The names of the target's columns.
    pub targets: &'a [String],
}

impl Expression<'_> {
    /// The most bytes of text.
    pub const MAX_BYTES: usize = 4096;
    /// The most predictions, and the most targets.
    pub const MAX_COLUMNS: usize = 64;

    /// Parses and checks it.
    pub fn into_loss(self) -> Result<Loss> {
        let written = Written::new(self)?;
        Ok(match self.predictions.is_empty() && self.targets.is_empty() {
            true => PointwiseLoss::written(written).into(),
            false => Loss(Kind::PerRow(Arc::new(WrittenRows::new(
                written,
                !self.predictions.is_empty(),
                !self.targets.is_empty(),
            )))),
        })
    }

    /// Refuses a `text` that is empty or too long.
    pub(crate) fn check_length(text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::missing("text"));
        } else if text.len() > Self::MAX_BYTES {
            let problem = format!("has {} bytes; the limit is {}", text.len(), Self::MAX_BYTES);
            return Err(Error::new(Reason::LimitExceeded, "text", problem));
        }
        Ok(())
    }

    /// Each name with its meaning.
    fn names(&self) -> Result<Vec<(String, Meaning)>> {
        let mut names: Vec<(String, Meaning)> = Vec::new();
        let mut add = |field: &str, name: &str, meaning| {
            if names.iter().any(|(known, _)| known == name) {
                let problem = format!("has the name {}, which is taken", quoted(name));
                return Err(Error::new(Reason::InvalidParameter, field, problem));
            }
            names.push((name.to_owned(), meaning));
            Ok(())
        };
        let mut inputs = 0..;
        for (field, list, plain) in
            [("predictions", self.predictions, "f"), ("targets", self.targets, "y")]
        {
            if list.len() > Self::MAX_COLUMNS {
                let problem =
                    format!("has {} entries; the limit is {}", list.len(), Self::MAX_COLUMNS);
                return Err(Error::new(Reason::LimitExceeded, field, problem));
            }
            let list = list.iter().map(String::as_str).chain(list.is_empty().then_some(plain));
            list.zip(&mut inputs)
                .try_for_each(|(name, input)| add(field, name, Meaning::Input(input)))?;
        }
        if self.predictions.is_empty() && self.targets.is_empty() {
            add("text", "r", Meaning::Residual)?;
            add("text", "z", Meaning::Margin)?;
        }
        for &(name, value) in self.parameters {
            let value = parameter::finite(&format!("parameters.{}", excerpt(name)), value)?;
            add("parameters", name, Meaning::Number(value))?;
        }
        Ok(names)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Meaning {
    /// The predictions come first, and then the targets.
    Input(usize),
    Residual,
    Margin,
    Number(f64),
}

/// A valid [`Expression`].
#[derive(Debug)]
pub(super) struct Written {
    tree: Expr,
    names: Vec<(String, Meaning)>,
    /// The meanings of the names in the text.
    used: Vec<Meaning>,
    pub predictions: usize,
    pub targets: usize,
    graph: Graph,
    value: NodeId,
    workload: Workload,
}

impl Written {
    pub const NAME: &str = "expression";

    fn new(expression: Expression<'_>) -> Result<Self> {
        Expression::check_length(expression.text)?;
        let tree = Expr::parse(expression.text).map_err(|error| error.moved_to("text"))?;
        let columns = tree.columns();
        let unused = expression
            .parameters
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !columns.contains(name))
            .min();
        // More parameters than names cannot all be used, and would take long to compare.
        let parameters =
            &expression.parameters[..expression.parameters.len().min(columns.len() + 1)];
        let names = Expression { parameters, ..expression }.names()?;
        let mut graph = Graph::new(Rounding::Fast);
        let lowered = lower(&mut graph, &tree, &names).map_err(|error| error.moved_to("text"));
        let value = match (lowered, unused) {
            (Err(error), _) if parameters.len() == expression.parameters.len() => Err(error),
            (_, Some(name)) => {
                let problem = format!("has {}, which the text does not use", quoted(name));
                Err(Error::new(Reason::InvalidParameter, "parameters", problem))
            }
            (lowered, None) => lowered,
        }?;
        let used = columns.iter().filter_map(|name| meaning(&names, name)).collect_vec();
        let (predictions, targets) =
            (expression.predictions.len().max(1), expression.targets.len().max(1));
        let is_of_prediction = |meaning: &Meaning| match *meaning {
            Meaning::Input(input) => input < predictions,
            other => matches!(other, Meaning::Residual | Meaning::Margin),
        };
        if !used.iter().any(is_of_prediction) {
            let names = names.iter().filter(|(_, meaning)| is_of_prediction(meaning));
            let problem = format!(
                "does not use the prediction: {}",
                names.map(|(name, _)| excerpt(name)).join(", ")
            );
            return Err(Error::new(Reason::InvalidParameter, "text", problem));
        }
        let workload = Workload::of([&tree]);
        Ok(Self { tree, names, used, predictions, targets, graph, value, workload })
    }

    /// What a loss of one prediction and one target is a function of.
    pub fn variable(&self) -> LossVariable {
        let variables = self.used.iter().filter(|meaning| !matches!(meaning, Meaning::Number(_)));
        match variables.collect_vec()[..] {
            [Meaning::Residual] => LossVariable::Residual,
            [Meaning::Margin] => LossVariable::Margin,
            _ if self.used.contains(&Meaning::Margin) => {
                LossVariable::Both { prediction: Domain::Any, target: Domain::Label }
            }
            _ => LossVariable::Both { prediction: Domain::Any, target: Domain::Any },
        }
    }

    pub fn uses_target(&self) -> bool {
        self.used
            .iter()
            .any(|meaning| matches!(meaning, Meaning::Input(input) if *input >= self.predictions))
    }

    pub fn has_branches(&self) -> bool {
        let mut has_branches = false;
        self.tree.visit(&mut |part| {
            has_branches |= match &part.kind {
                Syntax::Call(function, _) => function.has_branches(),
                Syntax::Chain(_, rest) => matches!(rest[0].0, Operator::Compare(_)),
                _ => false,
            }
        });
        has_branches
    }

    /// The numbers in it, once they are folded.
    pub fn constants(&self) -> impl Iterator<Item = f64> {
        self.graph.constants()
    }

    /// What compiling its three programs takes, and their registers.
    pub fn setup(&self) -> Cost {
        self.workload.with_two_derivatives(self.predictions + self.targets)
    }

    /// The time for one sample's value and two derivatives.
    pub fn nanoseconds(&self) -> f64 {
        self.workload.nanoseconds_a_jet()
    }

    /// The value, and so many derivatives by the first prediction.
    pub fn by_one_prediction(&self, order: usize) -> Program {
        let (mut graph, mut outputs) = (self.graph.clone(), vec![self.value]);
        let seed = (graph.input(0), graph.constant(1.0));
        for last in 0..order {
            outputs.extend(graph.tangents(&[outputs[last]], &[seed]));
        }
        Program::new(&graph, &outputs)
    }

    /// The value; from `order` 1 the gradient; and at 2 the hessian times a vector, whose inputs follow the targets.
    pub fn by_all_predictions(&self, order: usize) -> Program {
        let (mut graph, mut outputs) = (self.graph.clone(), vec![self.value]);
        let inputs = (0..self.predictions).map(|input| graph.input(input)).collect_vec();
        if order >= 1 {
            outputs.extend(graph.gradient(self.value, &inputs));
        }
        if order >= 2 {
            let rates = (self.predictions + self.targets..).map(|input| graph.input(input));
            let seeds = inputs.into_iter().zip(rates).collect_vec();
            outputs.extend(graph.tangents(&outputs[1..], &seeds));
        }
        Program::new(&graph, &outputs)
    }

    /// Why it has no finite value at these `inputs`, unless it has one.
    pub fn explain(&self, inputs: &[f64]) -> Option<String> {
        let lower = |graph: &mut Graph, part: &Expr| lower(graph, part, &self.names);
        Some(format!(
            "there, {}",
            self.tree.explain(" of the loss", &lower, &|input| inputs[input])?
        ))
    }
}

fn meaning(names: &[(String, Meaning)], name: &str) -> Option<Meaning> {
    let given = names.iter().find(|(known, _)| known == name).map(|&(_, meaning)| meaning);
    given.or_else(|| constant(name).map(Meaning::Number))
}

fn lower(graph: &mut Graph, tree: &Expr, names: &[(String, Meaning)]) -> Result<NodeId> {
    graph.lower(tree, &mut |graph, part, name| {
        let unknown = || {
            let advice = suggestion(name, names.iter().map(|(known, _)| known.as_str()));
            part.refuse(format_args!("which is no parameter, prediction or target; {advice}"))
        };
        Ok(match meaning(names, name).ok_or_else(unknown)? {
            Meaning::Input(input) => graph.input(input),
            Meaning::Number(value) => graph.constant(value),
            combination => {
                let (prediction, target) = (graph.input(0), graph.input(1));
                match combination {
                    Meaning::Residual => graph.difference(prediction, target),
                    _ => graph.margin(prediction, target),
                }
            }
        })
    })
}
