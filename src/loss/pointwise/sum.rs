//! A weighted sum of pointwise losses, as one. Fits and boosting take it so.

use itertools::{Itertools, izip};

use super::blockwise::{BlockLoss, Composition, finish};
use super::kernel::{Span, Tally};
use super::{LossVariable, PointwiseLoss};
use crate::error::{Error, Result};
use crate::loss::domain::Domain;
use crate::numeric::{Cost, Float, Isa};

/// The samples whose terms are added up at a time, so that they stay in cache.
const BLOCK: usize = 1024;

#[derive(Debug)]
struct PointwiseSum {
    terms: Vec<(f64, PointwiseLoss)>,
    composition: Composition,
}

impl PointwiseLoss {
    /// Takes some terms, each with a weight of at least 0.
    pub(in crate::loss) fn sum(name: &'static str, terms: Vec<(f64, Self)>) -> Result<Self> {
        let losses = || terms.iter().map(|(_, loss)| loss);
        let shared = |side: fn(LossVariable) -> Domain| {
            let domains = losses().map(|loss| side(loss.variable()));
            domains.into_iter().try_fold(Domain::Any, |a, b| match (a, b) {
                (Domain::Any, domain) | (domain, Domain::Any) => Ok(domain),
                _ if a == b => Ok(a),
                _ if a.is_label() && b.is_label() => Ok(Domain::Label),
                _ => Err(Error::unsuitable(
                    "its terms must take the same kind of prediction and of target",
                )),
            })
        };
        let both = LossVariable::Both {
            prediction: shared(LossVariable::prediction)?,
            target: shared(LossVariable::target)?,
        };
        let composition = Composition {
            name,
            variable: losses().map(Self::variable).all_equal_value().unwrap_or(both),
            link: losses().map(Self::link).all_equal_value().unwrap_or_default(),
            has_branches: losses().any(|loss| {
                loss.composition().map_or(loss.kinks().is_some(), |known| known.has_branches)
            }),
            suits_f32: false,
            setup: losses()
                .map(|loss| loss.extra_cost(0.0))
                .chain([Cost { bytes_a_thread: 64.0 * BLOCK as f64, ..Cost::default() }])
                .sum(),
            nanoseconds: losses().map(|loss| loss.nanoseconds() + 2.0).sum(),
        };
        Ok(Self::blockwise(PointwiseSum { terms, composition }))
    }
}

impl BlockLoss for PointwiseSum {
    fn composition(&self) -> &Composition {
        &self.composition
    }

    fn run<T: Float>(&self, isa: Isa, mut span: Span<'_, T>) -> Tally {
        let mut tally = Tally::NONE;
        while let rows @ 1.. = BLOCK.min(span.prediction.len() / size_of::<T>()) {
            let (block, mut sums) =
                (span.take_front(rows), [(); 3].map(|()| vec![T::default(); rows]));
            for (weight, loss) in self.terms.iter().filter(|(weight, _)| *weight > 0.0) {
                let (jets, checked) = loss.jets_at::<T>(isa, block.prediction, block.target);
                tally = tally.merge(Tally { sum: 0.0, ..checked });
                for (sum, term) in
                    izip!(&mut sums, jets).flat_map(|(sums, terms)| izip!(sums, terms))
                {
                    *sum = *sum + T::from_f64(*weight) * term;
                }
            }
            tally = tally.merge(finish(
                isa,
                self.composition.variable,
                sums.each_ref().map(|sum| &sum[..]),
                block,
            ));
        }
        tally
    }

    fn explain(&self, prediction: f64, target: f64) -> Option<String> {
        self.terms.iter().find_map(|(_, loss)| loss.explain(prediction, target))
    }
}
