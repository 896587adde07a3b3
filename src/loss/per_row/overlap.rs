//! Losses of the overlap between a predicted and a true set.

use itertools::{Itertools, izip};

use super::inputs::IGNORED;
use super::plan::{Plan, Target};
use super::{Expansion, Output, RowLoss, Rows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::non_negative;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::sum_pairs;

/// One minus the soft Dice overlap of each sample.
#[derive(Clone, Copy, Debug)]
pub struct Dice {
    smooth: f64,
}

impl Dice {
    /// Takes `smooth` at least 0.
    pub fn new(smooth: f64) -> Result<Self> {
        Ok(Self { smooth: non_negative("smooth", smooth)? })
    }
}

impl RowLoss for Dice {
    fn name(&self) -> &'static str {
        "dice"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        Ok(Plan::new(
            self.name(),
            batch,
            Domain::Probability,
            batch.target_values(Domain::Probability)?,
            3.0,
        ))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let (prediction, target) = (rows.prediction(row), rows.target(row));
            // What the sets do not share is summed for itself, as it is tiny for a good prediction.
            let (shared, apart) = (
                2.0 * dot(prediction, target) + self.smooth,
                sum_pairs(prediction, target, |f, y| f * (1.0 - y) + y * (1.0 - f)),
            );
            let size = shared + apart;
            if size > 0.0 {
                output.take(
                    row,
                    &Overlap { target, value: apart / size, score: shared / size, size },
                );
            }
        }
        Ok(())
    }
}

/// Its hessian is -(g_i + g_j) / size, with g the gradient.
struct Overlap<'a> {
    target: &'a [f64],
    value: f64,
    score: f64,
    size: f64,
}

impl Overlap<'_> {
    fn slopes(&self) -> impl Iterator<Item = f64> {
        self.target.iter().map(|y| (self.score - 2.0 * y) / self.size)
    }
}

impl Expansion<f64> for Overlap<'_> {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        izip!(out, self.slopes()).for_each(|(out, slope)| *out = slope);
    }

    fn diagonal(&self, out: &mut [f64]) {
        izip!(out, self.slopes()).for_each(|(out, slope)| *out = -2.0 * slope / self.size);
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let (total, along) = izip!(vector, self.slopes())
            .fold((0.0, 0.0), |sums, (entry, slope)| (sums.0 + entry, sums.1 + entry * slope));
        izip!(out, self.slopes())
            .for_each(|(out, slope)| *out = -(slope * total + along) / self.size);
    }
}

/// The Lovász extension of the Jaccard loss, from each pixel's place, error and whether it is in
/// the true set. Adds `factor` times its derivative by the scores, which lower a member's error.
fn lovasz(
    pixels: impl Iterator<Item = (usize, f64, bool)>,
    factor: f64,
    gradient: &mut [f64],
) -> f64 {
    let mut members = 0.0;
    let wrong = pixels
        .inspect(|pixel| members += f64::from(pixel.2))
        .filter(|pixel| pixel.1 > 0.0)
        .sorted_unstable_by(|a, b| b.1.total_cmp(&a.1));
    let (mut value, mut intersection, mut union) = (0.0, members, members);
    for (place, error, member) in wrong {
        // How much 1 - intersection / union grows with this pixel wrong too, without subtracting.
        let step = match (member, union) {
            (true, _) => union.recip(),
            (false, 0.0) => 1.0,
            (false, _) => intersection / (union * (union + 1.0)),
        };
        (intersection, union) =
            if member { (intersection - 1.0, union) } else { (intersection, union + 1.0) };
        value += error * step;
        gradient
            .get_mut(place)
            .into_iter()
            .for_each(|slope| *slope = factor * if member { -step } else { step });
    }
    factor * value
}

/// A convex surrogate of one minus the Jaccard index of each image (Berman et al. 2018).
#[derive(Clone, Copy, Debug)]
pub struct LovaszHinge;

impl RowLoss for LovaszHinge {
    fn name(&self) -> &'static str {
        "lovasz_hinge"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        Ok(Plan::new(self.name(), batch, Domain::Any, batch.target_values(Domain::Label)?, 50.0))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let pixels =
                izip!(0.., rows.prediction(row), rows.target(row)).map(|(place, logit, &label)| {
                    (place, if label > 0.0 { 1.0 - logit } else { 1.0 + logit }, label > 0.0)
                });
            output.values[row] = lovasz(pixels, 1.0, output.gradient(row));
        }
        Ok(())
    }
}

/// The Lovász loss for many classes, averaged over those present in each image.
#[derive(Clone, Copy, Debug)]
pub struct LovaszSoftmax {
    /// Pixels with this index are left out.
    pub ignore_index: Option<i64>,
}

impl RowLoss for LovaszSoftmax {
    fn name(&self) -> &'static str {
        "lovasz_softmax"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let [images, count, pixels @ ..] = batch.prediction.shape() else {
            return Err(batch.prediction.refuse_shape("prediction", "be [n, k, ...]"));
        };
        batch.target_of_shape(&[&[*images], pixels].concat(), "one class index a pixel")?;
        let target = Target::Classes { count: *count, ignored: self.ignore_index };
        Ok(Plan {
            weighs_samples: self.ignore_index.is_some(),
            ..Plan::new(self.name(), batch, Domain::Probability, target, 50.0)
        })
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let (probabilities, classes) = (rows.prediction(row), rows.classes(row));
            let present = classes
                .iter()
                .copied()
                .filter(|&class| class != IGNORED)
                .dedup()
                .sorted_unstable()
                .dedup()
                .collect_vec();
            for &class in &present {
                rows.context.proceed()?;
                let pixels =
                    izip!(class * classes.len().., classes).filter(|(_, own)| **own != IGNORED);
                let pixels = pixels.map(|(place, &own)| {
                    (place, (f64::from(own == class) - probabilities[place]).abs(), own == class)
                });
                output.values[row] +=
                    lovasz(pixels, (present.len() as f64).recip(), output.gradient(row));
            }
        }
        Ok(())
    }

    fn mass(&self, rows: &Rows<'_, f64>, row: usize) -> Option<f64> {
        rows.classes(row).iter().any(|&class| class != IGNORED).then_some(1.0)
    }

    fn own_weighting(&self) -> Option<&'static str> {
        self.ignore_index.map(|_| "ignore_index")
    }
}
