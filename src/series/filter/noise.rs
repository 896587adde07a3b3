//! A covariance that is written as expressions, at each step.

use faer::{Mat, MatRef};

use super::evaluator::{Evaluator, Extras, Gradient, TimeStep};
use super::model::{EquationList, SystemModel};
use super::root::{cell_of, from_entries, square_root};
use crate::error::{Error, Reason, Result};
use crate::numeric::Isa;

pub struct NoiseCovariance<'a> {
    evaluator: Evaluator<'a>,
    entries: Vec<f64>,
    /// One row of the derivatives by them.
    by_entries: Mat<f64>,
    /// The lower Cholesky factor, with no variance where a channel has a gap.
    pub root: Mat<f64>,
    /// False for each channel that has a gap at the step of `root`.
    pub is_present: Vec<bool>,
    /// Whether `root` was found in this pass. It then holds until the gaps or the inputs change.
    is_found: bool,
}

impl<'a> NoiseCovariance<'a> {
    pub fn new(
        model: &'a SystemModel,
        equations: &'a EquationList,
        size: usize,
        pullback: bool,
        isa: Isa,
    ) -> Self {
        let extras = Extras { pullback, ..Extras::default() };
        Self {
            evaluator: Evaluator::new(model, equations, extras, 1, isa),
            entries: vec![0.0; equations.outputs.len()],
            by_entries: Mat::zeros(1, equations.outputs.len()),
            root: Mat::zeros(size, size),
            is_present: vec![true; size],
            is_found: false,
        }
    }

    /// Call this when the parameters change.
    pub fn forget(&mut self) {
        self.is_found = false;
    }

    /// Marks the gaps among the step's `observations`, and finds the root. The states' own noise has none.
    pub fn find_root(&mut self, step: TimeStep<'_>, observations: &[f64]) -> Result<()> {
        for (is_present, value) in self.is_present.iter_mut().zip(observations) {
            let was_present = std::mem::replace(is_present, !value.is_nan());
            self.is_found &= was_present == *is_present;
        }
        if self.is_found && !self.evaluator.uses_inputs() {
            return Ok(());
        }
        self.forget();
        let (count, size) = (self.entries.len(), self.root.nrows());
        let is_needed = |place| {
            let (row, column) = cell_of(place, count, size);
            self.is_present[row] && self.is_present[column]
        };
        self.evaluator.evaluate_at(step, &[], is_needed, &mut self.entries)?;
        from_entries(&self.entries, &mut self.root);
        square_root(&mut self.root).map_err(|fault| self.refuse(step, &fault))?;
        self.is_found = true;
        Ok(())
    }

    pub fn refuse(&self, step: TimeStep<'_>, fault: &str) -> Error {
        let problem = format!("at step {} {fault}", step.index);
        Error::new(Reason::InvalidValue, self.evaluator.equations.field, problem)
    }

    /// Adds to the `gradient`, from the symmetric derivatives by the covariance.
    pub fn pull_back(
        &mut self,
        step: TimeStep<'_>,
        adjoint: MatRef<'_, f64>,
        gradient: &mut Gradient,
    ) {
        if self.evaluator.equations.used.is_empty() {
            return;
        }
        let (count, size) = (self.entries.len(), self.root.nrows());
        (0..count)
            .for_each(|place| self.by_entries[(0, place)] = adjoint[cell_of(place, count, size)]);
        self.evaluator.pull_back(step, &Mat::new(), &self.by_entries, &mut Mat::new(), gradient);
    }
}
