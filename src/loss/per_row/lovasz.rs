//! Convex surrogates of the Jaccard loss.

use itertools::{Itertools, izip};

use super::inputs::IGNORED;
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;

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

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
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

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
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

    fn mass(&self, rows: &SampleRows<'_, f64>, row: usize) -> Option<f64> {
        rows.classes(row).iter().any(|&class| class != IGNORED).then_some(1.0)
    }

    fn own_weighting(&self) -> Option<&'static str> {
        self.ignore_index.map(|_| "ignore_index")
    }
}
