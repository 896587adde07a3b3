//! A written loss of several predictions or targets a row.

use std::sync::OnceLock;

use itertools::izip;

use super::output::{HessianForm, symmetrise};
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleRows};
use crate::error::{Error, Reason, Result};
use crate::expression::{Program, Registers};
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::written::Written;
use crate::numeric::{Isa, chunks};

#[derive(Debug)]
pub struct WrittenRows {
    written: Written,
    /// Whether the predictions have names, and whether the targets have.
    are_named: [bool; 2],
    /// With none, one and two derivatives. Each is compiled when it is first needed.
    programs: [OnceLock<Program>; 3],
}

impl WrittenRows {
    pub(in crate::loss) fn new(
        written: Written,
        names_predictions: bool,
        names_targets: bool,
    ) -> Self {
        Self {
            written,
            are_named: [names_predictions, names_targets],
            programs: Default::default(),
        }
    }

    /// Calls `write` with a row, the place of one of the `order`'s outputs, and its value there. `vector`
    /// gives the entry of a row and a column that the hessian is multiplied by.
    fn each_output(
        &self,
        isa: Isa,
        order: usize,
        [predictions, targets]: [&[f64]; 2],
        vector: impl Fn(usize, usize) -> f64,
        mut write: impl FnMut(usize, usize, f64),
    ) {
        let program = self.programs[order].get_or_init(|| self.written.by_all_predictions(order));
        let Written { predictions: width, targets: target_width, .. } = self.written;
        let (count, mut registers) = (predictions.len() / width, Registers::default());
        for block in chunks(count, program.prepare(count, &mut registers)) {
            program.run(isa, &mut registers, block.len(), |input, out| {
                for (row, out) in izip!(block.clone(), out) {
                    *out = match input.checked_sub(width) {
                        None => predictions[row * width + input],
                        Some(column) if column < target_width => {
                            targets[row * target_width + column]
                        }
                        Some(column) => vector(row, column - target_width),
                    };
                }
            });
            for place in 0..=order * width {
                izip!(block.clone(), program.output(place, &registers))
                    .for_each(|(row, &value)| write(row, place, value));
            }
        }
    }

    /// Each row's value, and its slope by one `column`. They are not finite where it has none.
    pub(in crate::loss) fn probe(
        &self,
        isa: Isa,
        inputs: [&[f64]; 2],
        column: usize,
    ) -> [Vec<f64>; 2] {
        let mut found = [(); 2].map(|()| vec![0.0; inputs[0].len() / self.written.predictions]);
        self.each_output(
            isa,
            1,
            inputs,
            |_, _| 0.0,
            |row, place, value| {
                if place == 0 || place == column + 1 {
                    found[place.min(1)][row] = value;
                }
            },
        );
        found
    }
}

impl RowLoss for WrittenRows {
    fn name(&self) -> &'static str {
        Written::NAME
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let (count, Written { predictions, targets, .. }) =
            (batch.prediction.shape()[0], &self.written);
        let each = |is_named: bool, field: &str| {
            if is_named {
                format!("a column for each of {field}")
            } else {
                "one number a row".to_owned()
            }
        };
        if !batch.prediction.has_shape(&[count, *predictions]) {
            let wanted = format_args!(
                "be [{count}, {predictions}]: {}",
                each(self.are_named[0], "predictions")
            );
            return Err(batch.prediction.refuse_shape("prediction", wanted));
        }
        let target = if batch.target.is_some() || self.are_named[1] || self.written.uses_target() {
            batch.target_of_shape(&[count, *targets], &each(self.are_named[1], "targets"))?;
            Target::Values(Domain::Any)
        } else {
            Target::None
        };
        let plan = Plan::new(self.name(), batch, Domain::Any, target, 4.0);
        let setup = self.written.setup();
        Ok(Plan {
            nanoseconds: plan.nanoseconds + self.written.nanoseconds() + 2.0 * *targets as f64,
            diagonal_is_slow: true,
            scratch_bytes: setup.bytes + setup.bytes_a_thread,
            ..plan
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (width, form, inputs) =
            (rows.width, output.form, [&rows.predictions[..], &rows.targets[..]]);
        let order =
            if form == HessianForm::None { usize::from(output.wants_derivatives()) } else { 2 };
        // A diagonal or a block is taken a column at a time, as the product with a unit vector.
        let columns =
            if matches!(form, HessianForm::Diagonal | HessianForm::Block) { width } else { 1 };
        let Output { vectors, values, gradients, hessians, .. } = output;
        for unit in 0..columns {
            rows.context.proceed()?;
            let vector = |row: usize, column: usize| {
                vectors.get(row * width + column).map_or(f64::from(column == unit), |entry| *entry)
            };
            self.each_output(rows.context.isa(), order, inputs, vector, |row, place, value| {
                let out = match (
                    place.checked_sub(1).map(|place| (place / width, place % width)),
                    form,
                ) {
                    (None, _) => values.get_mut(row),
                    (Some((0, column)), _) => gradients.get_mut(row * width + column),
                    (Some((_, column)), HessianForm::Block) => {
                        hessians.get_mut((row * width + unit) * width + column)
                    }
                    (Some((_, column)), HessianForm::Diagonal) if column != unit => None,
                    (Some((_, column)), _) => hessians.get_mut(row * width + column),
                };
                out.into_iter().for_each(|out| *out = value);
            });
        }
        if form == HessianForm::Block {
            hessians.chunks_exact_mut(width * width).for_each(|block| symmetrise(width, block));
        }
        let Some(row) = values.iter().position(|value| !value.is_finite()) else { return Ok(()) };
        let why = self.written.explain(&[rows.prediction(row), rows.target(row)].concat());
        let refusal = |why| {
            Error::new(Reason::InvalidValue, "prediction", format!("has no loss; {why}"))
                .at([rows.samples[row]])
        };
        why.map(refusal).map_or(Ok(()), Err)
    }

    fn as_written(&self) -> Option<&WrittenRows> {
        Some(self)
    }
}
