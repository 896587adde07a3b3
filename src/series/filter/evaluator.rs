//! One field's equations, compiled: their values at many points, and the way back for derivatives.

use faer::Mat;
use itertools::{Itertools, izip};

use super::model::{EquationList, SystemModel};
use crate::error::{Error, Reason, Result, listed, rounded};
use crate::expression::{Program, Registers, spelled};
use crate::numeric::slices::{every, total};
use crate::numeric::{Isa, chunks};

/// One step of one pass over the series.
#[derive(Clone, Copy)]
pub struct TimeStep<'a> {
    pub index: usize,
    pub parameters: &'a [f64],
}

/// The derivatives by the parameters, and by each step's row of inputs.
pub struct Gradient {
    pub parameters: Vec<f64>,
    pub inputs: Vec<f64>,
}

/// What an evaluator gives beside the values of its equations.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// The states themselves, as further values.
    pub states: bool,
    /// After the values, their slopes by each state in turn.
    pub jacobian: bool,
    /// Whether it will be asked to pull back.
    pub pullback: bool,
}

struct Compiled {
    program: Program,
    registers: Registers<f64>,
    block: usize,
}

impl Compiled {
    fn new(program: Program, points: usize) -> Self {
        let mut registers = Registers::default();
        Self { block: program.prepare(points, &mut registers), program, registers }
    }
}

/// Its matrices have a row for each point, and a column for each state or output.
pub struct Evaluator<'a> {
    model: &'a SystemModel,
    pub equations: &'a EquationList,
    isa: Isa,
    /// The equation of each output, unless it is a state or the slope of one.
    sources: Vec<Option<usize>>,
    forward: Compiled,
    backward: Compiled,
}

impl Gradient {
    pub fn zeros(model: &SystemModel, steps: usize) -> Self {
        Self {
            parameters: vec![0.0; model.names.parameters],
            inputs: vec![0.0; steps * model.inputs.len()],
        }
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(
        model: &'a SystemModel,
        equations: &'a EquationList,
        extras: Extras,
        points: usize,
        isa: Isa,
    ) -> Self {
        let (mut graph, mut outputs) = (equations.graph.clone(), equations.outputs.clone());
        let states = (0..model.names.states).map(|number| graph.input(number)).collect_vec();
        outputs.extend(states.iter().filter(|_| extras.states));
        let (values, one) = (outputs.len(), graph.constant(1.0));
        for &state in states.iter().filter(|_| extras.jacobian) {
            outputs.extend(graph.tangents(&outputs[..values], &[(state, one)]));
        }
        let forward = Program::new(&graph, &outputs);
        let mut backward = Program::default();
        if extras.pullback {
            let factors = (model.names.count()..).map(|number| graph.input(number));
            let seeds = outputs.iter().copied().zip(factors).collect_vec();
            let given = equations.used.iter().map(|&number| graph.input(number));
            let inputs = states.iter().copied().chain(given).collect_vec();
            let adjoints = graph.pullback(&seeds, &inputs);
            backward = Program::new(&graph, &adjoints);
        }
        let source =
            |output| Some(output % values).filter(|&place| place < equations.outputs.len());
        Self {
            model,
            equations,
            isa,
            sources: (0..outputs.len()).map(source).collect(),
            forward: Compiled::new(forward, points),
            backward: Compiled::new(backward, points),
        }
    }

    pub fn outputs(&self) -> usize {
        self.sources.len()
    }

    pub fn uses_inputs(&self) -> bool {
        self.equations.used.last().is_some_and(|&number| number >= self.model.names.first_input())
    }

    /// Writes the outputs at these `points`. Those of an equation that is not needed are 0, whatever it holds.
    pub fn evaluate(
        &mut self,
        step: TimeStep<'_>,
        points: &Mat<f64>,
        is_needed: impl Fn(usize) -> bool,
        out: &mut Mat<f64>,
    ) -> Result<()> {
        let (model, Compiled { program, registers, block }) = (self.model, &mut self.forward);
        for rows in chunks(out.nrows(), *block) {
            program.run(self.isa, registers, rows.len(), |number, cells| {
                read(model, step, points, rows.start, number, cells);
            });
            for (output, source) in self.sources.iter().enumerate() {
                let cells = &mut out.col_as_slice_mut(output)[rows.clone()];
                if source.is_some_and(|source| !is_needed(source)) {
                    cells.fill(0.0);
                    continue;
                }
                copy(program.output(output, registers), cells);
                if !every(cells, f64::is_finite) {
                    let point =
                        rows.start + cells.iter().take_while(|cell| cell.is_finite()).count();
                    let point = points.row(point).iter().copied().collect_vec();
                    return Err(self.refuse(step, &point, *source));
                }
            }
        }
        Ok(())
    }

    /// The same at one point, at a fraction of the overhead.
    pub fn evaluate_at(
        &mut self,
        step: TimeStep<'_>,
        point: &[f64],
        is_needed: impl Fn(usize) -> bool,
        out: &mut [f64],
    ) -> Result<()> {
        let (model, Compiled { program, registers, .. }) = (self.model, &mut self.forward);
        program.run(self.isa, registers, 1, |number, cells| {
            cells[0] = point.get(number).copied().unwrap_or_else(|| given(model, step, number));
        });
        for (cell, value, source) in izip!(&mut *out, program.first_row(registers), &self.sources) {
            *cell = if source.is_none_or(&is_needed) { value } else { 0.0 };
        }
        if every(out, f64::is_finite) {
            return Ok(());
        }
        let output = out.iter().take_while(|cell| cell.is_finite()).count();
        Err(self.refuse(step, point, self.sources[output]))
    }

    /// From the derivatives by the `outputs`, writes those by the `points` and adds to the `gradient`.
    pub fn pull_back(
        &mut self,
        step: TimeStep<'_>,
        points: &Mat<f64>,
        outputs: &Mat<f64>,
        by_points: &mut Mat<f64>,
        gradient: &mut Gradient,
    ) {
        let (model, Compiled { program, registers, block }) = (self.model, &mut self.backward);
        let (names, row) = (&model.names, step.index * model.inputs.len());
        for rows in chunks(outputs.nrows(), *block) {
            program.run(self.isa, registers, rows.len(), |number, cells| {
                match number.checked_sub(names.count()) {
                    Some(output) => copy(&outputs.col_as_slice(output)[rows.start..], cells),
                    None => read(model, step, points, rows.start, number, cells),
                }
            });
            for state in 0..by_points.ncols() {
                let cells = &mut by_points.col_as_slice_mut(state)[rows.clone()];
                copy(program.output(state, registers), cells);
            }
            for (place, &number) in (names.states..).zip(&self.equations.used) {
                let slope = total(&program.output(place, registers)[..rows.len()]);
                match number.checked_sub(names.first_input()) {
                    Some(column) => gradient.inputs[row + column] += slope,
                    None => gradient.parameters[number - names.states] += slope,
                }
            }
        }
    }

    #[cold]
    fn refuse(&self, step: TimeStep<'_>, point: &[f64], equation: Option<usize>) -> Error {
        let Some(place) = equation.filter(|_| every(point, f64::is_finite)) else {
            return super::diverged(step.index);
        };
        let (names, tree) = (&self.model.names, &self.equations.trees[place]);
        let value_of =
            |number| point.get(number).copied().unwrap_or_else(|| given(self.model, step, number));
        let (lower, used) = (|graph: &mut _, part: &_| names.lower(graph, part), tree.columns());
        let why = tree.explain("", &lower, &value_of).unwrap_or("its slope is not finite".into());
        let states = (0..names.states).filter(|&number| used.contains(&names.get(number)));
        let values =
            states.map(|own| format!("{} = {}", spelled(names.get(own)), rounded(value_of(own))));
        let mut problem = format!("fails at step {}: {why}", step.index);
        if let values @ [_, ..] = &values.collect_vec()[..] {
            problem += &format!(". It was evaluated at {}", listed(values.iter().cloned()));
        }
        Error::new(Reason::InvalidValue, self.equations.field, problem).at([place])
    }
}

/// Writes the values of the name of this `number`, from the point `first` on.
#[inline]
fn read(
    model: &SystemModel,
    step: TimeStep<'_>,
    points: &Mat<f64>,
    first: usize,
    number: usize,
    cells: &mut [f64],
) {
    match number < model.names.states {
        true => copy(&points.col_as_slice(number)[first..], cells),
        false => cells.fill(given(model, step, number)),
    }
}

/// The value of the parameter or the input of this `number`.
#[inline]
fn given(model: &SystemModel, step: TimeStep<'_>, number: usize) -> f64 {
    match number.checked_sub(model.names.first_input()) {
        Some(column) => model.inputs[column].as_ref().map_or(f64::NAN, |own| own.get(step.index)),
        None => step.parameters[number - model.names.states],
    }
}

/// Fills `out` from the start of `values`. A call to copy one number would take longer than the equations.
#[inline(always)]
fn copy(values: &[f64], out: &mut [f64]) {
    match out {
        [one] => *one = values[0],
        _ => out.copy_from_slice(&values[..out.len()]),
    }
}
