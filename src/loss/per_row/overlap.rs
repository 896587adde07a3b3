//! Dice's and Tversky's losses: the soft overlap of a predicted and a true set.

use itertools::izip;

use super::plan::Plan;
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::non_negative;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::{map_in_place, sum_pairs};
use crate::numeric::{Elementary, Real, dispatch_interleaved};

/// One minus the Tversky index of each sample, of which Dice's is a special case.
#[derive(Clone, Copy, Debug)]
pub struct Tversky {
    name: &'static str,
    /// The weights of the overlap, of false positives and of false negatives.
    weights: [f64; 3],
    smooth: f64,
    from_logits: bool,
}

impl Tversky {
    /// Takes the weights of false positives and of false negatives, and `smooth`, each at least 0.
    pub fn new(alpha: f64, beta: f64, smooth: f64, from_logits: bool) -> Result<Self> {
        let weights = [1.0, non_negative("alpha", alpha)?, non_negative("beta", beta)?];
        Ok(Self { name: "tversky", weights, smooth: non_negative("smooth", smooth)?, from_logits })
    }

    /// Dice's loss, which counts the overlap twice.
    pub fn dice(smooth: f64, from_logits: bool) -> Result<Self> {
        Ok(Self {
            name: "dice",
            weights: [2.0, 1.0, 1.0],
            ..Self::new(1.0, 1.0, smooth, from_logits)?
        })
    }
}

#[inline(always)]
fn sigmoid<R: Real>(logit: R) -> R {
    let tail = (-logit.abs()).exp_negative();
    R::select(logit.lt(0.0), tail, 1.0) / (tail + 1.0)
}

impl RowLoss for Tversky {
    fn name(&self) -> &'static str {
        self.name
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let domain = if self.from_logits { Domain::Any } else { Domain::Probability };
        Ok(Plan::new(self.name(), batch, domain, batch.target_values(Domain::Probability)?, 6.0))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let mut inside = rows.predictions.clone();
        let mut outside: Vec<_> = inside.iter().map(|f| f64::from(!self.from_logits) - f).collect();
        for values in [&mut inside, &mut outside].into_iter().filter(|_| self.from_logits) {
            dispatch_interleaved!(rows.context.isa(), simd, R of f64 => {
                map_in_place(simd, values, #[inline(always)] |logit: R| sigmoid(logit))
            });
        }
        let [of_overlap, of_false, of_missed] = self.weights;
        for (row, inside, outside) in
            izip!(0.., inside.chunks_exact(rows.width), outside.chunks_exact(rows.width))
        {
            let target = rows.target(row);
            let shared = of_overlap * dot(inside, target) + self.smooth;
            // What the sets do not share is summed for itself, as it is tiny for a good prediction.
            let apart = of_false * sum_pairs(inside, target, |f, y| f * (1.0 - y))
                + of_missed * dot(outside, target);
            let size = shared + apart;
            if size > 0.0 {
                output.take(
                    row,
                    &Overlap {
                        loss: self,
                        inside,
                        outside,
                        target,
                        value: apart / size,
                        score: shared / size,
                        size,
                    },
                );
            }
        }
        Ok(())
    }
}

/// By the probabilities, its hessian is -(g_i r_j + r_i g_j), with g the gradient and r that of ln(size).
struct Overlap<'a> {
    loss: &'a Tversky,
    /// Each element's probability, and one minus that.
    inside: &'a [f64],
    outside: &'a [f64],
    target: &'a [f64],
    value: f64,
    score: f64,
    size: f64,
}

impl Overlap<'_> {
    /// Each element's g and r by the prediction, and the curvature that a sigmoid adds.
    fn terms(&self) -> impl Iterator<Item = [f64; 3]> {
        let [of_overlap, of_false, of_missed] = self.loss.weights;
        izip!(self.inside, self.outside, self.target).map(move |(inside, outside, y)| {
            let (by_shared, by_apart) = (of_overlap * y, of_false * (1.0 - y) - of_missed * y);
            let (rate, bend) = if self.loss.from_logits {
                (inside * outside, outside - inside)
            } else {
                (1.0, 0.0)
            };
            let slope = (self.score * by_apart - self.value * by_shared) * (rate / self.size);
            [slope, (by_shared + by_apart) * (rate / self.size), slope * bend]
        })
    }
}

impl SampleDerivatives<f64> for Overlap<'_> {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        izip!(out, self.terms()).for_each(|(out, [slope, ..])| *out = slope);
    }

    fn diagonal(&self, out: &mut [f64]) {
        izip!(out, self.terms()).for_each(|(out, [g, r, bend])| *out = bend - 2.0 * g * r);
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let (along_g, along_r) = izip!(vector, self.terms())
            .fold((0.0, 0.0), |sums, (entry, [g, r, _])| (sums.0 + entry * g, sums.1 + entry * r));
        izip!(out, vector, self.terms())
            .for_each(|(out, entry, [g, r, bend])| *out = bend * entry - g * along_r - r * along_g);
    }
}
