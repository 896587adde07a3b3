//! A state-space model as its caller wrote it: its names, and its equations as graphs.

use faer::Mat;
use indexmap::IndexSet;
use itertools::Itertools;

use super::root::{from_entries, square_root};
use super::{Filtering, Parameter};
use crate::error::{Error, Reason, Result, quoted};
use crate::expression::{Expr, Graph, NodeId, Rounding, Workload, constant, suggestion};
use crate::loss::{Expression, parameter};
use crate::numeric::{StateSpace, Tensor};

/// The most columns of inputs, and the most parameters.
const MAX_COLUMNS: usize = 1024;

/// The states, the parameters and the inputs, in that order. A name's place is its number in a graph.
pub struct SymbolTable {
    all: IndexSet<String>,
    pub states: usize,
    pub parameters: usize,
}

/// The expressions of one field.
pub struct EquationList {
    pub field: &'static str,
    pub trees: Vec<Expr>,
    pub graph: Graph,
    pub outputs: Vec<NodeId>,
    /// The numbers of the parameters and inputs that they use.
    pub used: Vec<usize>,
}

pub struct SystemModel {
    pub names: SymbolTable,
    pub transition: EquationList,
    pub observation: EquationList,
    pub process_covariance: EquationList,
    pub observation_covariance: EquationList,
    pub initial: GaussianState,
    /// `None` for a column that nothing uses.
    pub inputs: Vec<Option<Tensor<'static>>>,
}

/// A normal distribution of the states.
#[derive(Clone)]
pub struct GaussianState {
    pub mean: Vec<f64>,
    /// The lower Cholesky factor of the covariance. Where that is singular, whole columns are 0.
    pub root: Mat<f64>,
}

impl SymbolTable {
    fn new(request: &Filtering) -> Result<Self> {
        let parameters = request.parameters.iter().map(|own| own.name.as_str());
        let mut all = IndexSet::new();
        for (field, names, most) in [
            (
                "states",
                request.states.iter().map(String::as_str).collect_vec(),
                StateSpace::MAX_SIZE,
            ),
            ("parameters", parameters.collect(), MAX_COLUMNS),
            ("inputs", request.inputs.names().collect(), MAX_COLUMNS),
        ] {
            at_most(field, names.len(), most)?;
            for name in names {
                let problem = match name {
                    "" => "has an empty name".to_owned(),
                    _ if all.insert(name.to_owned()) => continue,
                    _ => format!("has the name {}, which is taken", quoted(name)),
                };
                return Err(Error::new(Reason::InvalidParameter, field, problem));
            }
        }
        Ok(Self { all, states: request.states.len(), parameters: request.parameters.len() })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, number: usize) -> &str {
        &self.all[number]
    }

    pub fn first_input(&self) -> usize {
        self.states + self.parameters
    }

    pub fn lower(&self, graph: &mut Graph, tree: &Expr) -> Result<NodeId> {
        graph.lower(tree, &mut |graph, part, name| match (
            self.all.get_index_of(name),
            constant(name),
        ) {
            (Some(number), _) => Ok(graph.input(number)),
            (_, Some(value)) => Ok(graph.constant(value)),
            _ => Err(part.refuse(format_args!(
                "which is no state, parameter or input; {}",
                suggestion(name, self.all.iter().map(String::as_str))
            ))),
        })
    }
}

impl EquationList {
    fn new(field: &'static str, texts: &[String], names: &SymbolTable) -> Result<Self> {
        let (mut graph, mut trees, mut outputs) = (Graph::new(Rounding::Fast), vec![], vec![]);
        for (place, text) in texts.iter().enumerate() {
            let within = |error: Error| error.moved_to(field).at([place]);
            Expression::check_length(text).map_err(within)?;
            trees.push(Expr::parse(text).map_err(within)?);
            outputs.push(names.lower(&mut graph, &trees[place]).map_err(within)?);
        }
        let numbers =
            trees.iter().flat_map(Expr::columns).filter_map(|name| names.all.get_index_of(name));
        let used = numbers.filter(|&number| number >= names.states).sorted().dedup().collect();
        Ok(Self { field, trees, graph, outputs, used })
    }

    fn covariance(
        field: &'static str,
        texts: &[String],
        size: usize,
        names: &SymbolTable,
    ) -> Result<Self> {
        check_entries(field, texts.len(), size)?;
        let equations = Self::new(field, texts, names)?;
        for (place, tree) in equations.trees.iter().enumerate() {
            let is_state = |name: &&str| {
                names.all.get_index_of(*name).is_some_and(|number| number < names.states)
            };
            if let Some(state) = tree.columns().into_iter().find(is_state) {
                let problem = format!(
                    "uses the state {}; a covariance may use only parameters and inputs. For noise that grows with a level, model the level's logarithm",
                    quoted(state)
                );
                return Err(Error::new(Reason::InvalidParameter, field, problem).at([place]));
            }
        }
        Ok(equations)
    }

    pub fn workload(&self) -> Workload {
        Workload::of(&self.trees)
    }
}

impl SystemModel {
    pub fn new(request: &Filtering) -> Result<Self> {
        let (states, channels) = (request.states.len(), request.observation.len());
        for (field, length) in [("states", states), ("observation", channels)] {
            (length > 0).then_some(()).ok_or_else(|| Error::missing(field))?;
            at_most(field, length, StateSpace::MAX_SIZE)?;
        }
        let lists = [
            ("transition", request.transition.len()),
            ("initial_mean", request.initial_mean.len()),
        ];
        if let Some((field, length)) = lists.into_iter().find(|(_, length)| *length != states) {
            let problem =
                format!("has {length} entries; it must have {states}, one for each state");
            return Err(Error::new(Reason::ShapeMismatch, field, problem));
        }
        let names = SymbolTable::new(request)?;
        let mut model = Self {
            transition: EquationList::new("transition", &request.transition, &names)?,
            observation: EquationList::new("observation", &request.observation, &names)?,
            process_covariance: EquationList::covariance(
                "process_covariance",
                &request.process_covariance,
                states,
                &names,
            )?,
            observation_covariance: EquationList::covariance(
                "observation_covariance",
                &request.observation_covariance,
                channels,
                &names,
            )?,
            initial: initial(request)?,
            inputs: Vec::new(),
            names,
        };
        let mut is_used = vec![false; model.names.count()];
        model
            .equations()
            .iter()
            .flat_map(|own| &own.used)
            .for_each(|&number| is_used[number] = true);
        if let Some((Parameter { name, .. }, _)) =
            request.parameters.iter().zip(&is_used[states..]).find(|(_, is_used)| !**is_used)
        {
            let problem = format!("has {}, which no expression uses", quoted(name));
            return Err(Error::new(Reason::InvalidParameter, "parameters", problem));
        }
        for (name, &is_used) in request.inputs.names().zip(&is_used[model.names.first_input()..]) {
            let column = is_used.then(|| request.inputs.numbers(name).cloned()).transpose();
            model.inputs.push(column.map_err(|error| error.moved_to("inputs"))?);
        }
        Ok(model)
    }

    pub fn channels(&self) -> usize {
        self.observation.outputs.len()
    }

    pub fn equations(&self) -> [&EquationList; 4] {
        [
            &self.transition,
            &self.observation,
            &self.process_covariance,
            &self.observation_covariance,
        ]
    }
}

fn initial(request: &Filtering) -> Result<GaussianState> {
    let (field, size) = ("initial_covariance", request.states.len());
    let mean = parameter::each("initial_mean", request.initial_mean.clone(), parameter::finite)?;
    check_entries(field, request.initial_covariance.len(), size)?;
    let entries = parameter::each(field, request.initial_covariance.clone(), parameter::finite)?;
    let mut root = Mat::zeros(size, size);
    from_entries(&entries, &mut root);
    square_root(&mut root).map_err(|fault| Error::new(Reason::InvalidParameter, field, fault))?;
    Ok(GaussianState { mean, root })
}

fn at_most(field: &str, length: usize, most: usize) -> Result<()> {
    if length <= most {
        return Ok(());
    }
    Err(Error::new(
        Reason::LimitExceeded,
        field,
        format!("has {length} entries; the limit is {most}"),
    ))
}

/// Refuses a covariance that has neither its diagonal nor all its entries.
fn check_entries(field: &str, length: usize, size: usize) -> Result<()> {
    let problem = match size {
        _ if length == size || length == size * size => return Ok(()),
        1 => format!("has {length} entries; it must have 1"),
        _ => format!(
            "has {length} entries; it must have {size} for its diagonal, or all {}",
            size * size
        ),
    };
    Err(Error::new(Reason::ShapeMismatch, field, problem))
}
