//! A written loss of one prediction and one target.

use std::sync::OnceLock;

use super::blockwise::{BlockLoss, Composition, finish};
use super::kernel::{Span, Tally};
use super::{Link, PointwiseLoss};
use crate::expression::{Program, Registers};
use crate::loss::parameter::are_moderate;
use crate::loss::written::Written;
use crate::numeric::{Float, Isa};

#[derive(Debug)]
struct WrittenElements {
    written: Written,
    composition: Composition,
    /// With none, one and two derivatives. Each is compiled when it is first needed.
    programs: [OnceLock<Program>; 3],
}

impl PointwiseLoss {
    pub(in crate::loss) fn written(written: Written) -> Self {
        let composition = Composition {
            name: Written::NAME,
            variable: written.variable(),
            link: Link::Identity,
            has_branches: written.has_branches(),
            suits_f32: written.constants().all(|constant| are_moderate(&[constant])),
            setup: written.setup(),
            nanoseconds: written.nanoseconds(),
        };
        Self::blockwise(WrittenElements { written, composition, programs: Default::default() })
    }
}

impl BlockLoss for WrittenElements {
    fn composition(&self) -> &Composition {
        &self.composition
    }

    fn run<T: Float>(&self, isa: Isa, mut span: Span<'_, T>) -> Tally {
        let order = span.order();
        let program = self.programs[order].get_or_init(|| self.written.by_one_prediction(order));
        let (mut registers, mut tally) = (Registers::default(), Tally::NONE);
        let longest = program.prepare(span.prediction.len() / size_of::<T>(), &mut registers);
        while let rows @ 1.. = longest.min(span.prediction.len() / size_of::<T>()) {
            let block = span.take_front(rows);
            program.run(isa, &mut registers, rows, |number, out| {
                bytemuck::cast_slice_mut(out)
                    .copy_from_slice([block.prediction, block.target][number]);
            });
            let jets = [0, 1, 2].map(|place| program.output(place, &registers));
            tally = tally.merge(finish(isa, self.composition.variable, jets, block));
        }
        tally
    }

    fn explain(&self, prediction: f64, target: f64) -> Option<String> {
        self.written.explain(&[prediction, target])
    }
}
