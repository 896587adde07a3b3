//! Losses for which one sample is several elements: usually, all those of one index along the first axis.
//!
//! A loss says what shapes and values it takes in a [`Plan`], and describes itself near each sample
//! as an [`SampleDerivatives`]. Checks, weights, reductions and the forms of the hessian live in the driver.

mod boxes;
mod class_axis;
mod class_planes;
mod cohort;
mod contrastive;
mod cosine;
mod cox;
mod cross_entropy;
mod ctc;
mod driver;
mod elementwise;
mod fused;
mod fused_softmax;
mod gaussian;
mod info_nce;
mod inputs;
mod job;
mod kalman;
mod kl_divergence;
mod log_probability;
mod lovasz;
mod margin;
mod output;
mod overlap;
mod plan;
mod shortcuts;
mod soft_dtw;
mod softmax;
mod sphere;
mod structured;
mod sum;
mod triplet;
pub(crate) mod warping;
mod written;

pub(super) mod catalogue {
    pub use super::boxes::BoxLoss;
    pub use super::contrastive::Contrastive;
    pub use super::cosine::{Cosine, CosineEmbedding};
    pub use super::cox::Cox;
    pub use super::cross_entropy::{CrossEntropy, Infogain, ListwiseSoftmax, SoftmaxFocal};
    pub use super::ctc::Ctc;
    pub use super::elementwise::MultilabelCrossEntropy;
    pub use super::gaussian::GaussianNll;
    pub use super::info_nce::InfoNce;
    pub use super::kalman::KalmanNll;
    pub use super::kl_divergence::KlDivergence;
    pub use super::log_probability::Scores;
    pub use super::lovasz::{LovaszHinge, LovaszSoftmax};
    pub use super::margin::{CrammerSinger, MarginRanking, MultilabelHinge, WestonWatkins};
    pub use super::overlap::Tversky;
    pub use super::soft_dtw::SoftDtw;
    pub use super::structured::StructuredHinge;
    pub use super::sum::WeightedSum;
    pub use super::triplet::Triplet;
}

use std::fmt::Debug;
use std::sync::Arc;

pub(super) use class_axis::{cost, evaluate};
pub(super) use written::WrittenRows;

use super::{Batch, Kind, Loss};
use crate::error::Result;
use catalogue::*;
pub(crate) use cohort::{Cohort, Subject};
use cross_entropy::LogLoss;
use fused::Fused;
use inputs::SampleRows;
use output::Output;
pub(crate) use output::SampleDerivatives;
use plan::Plan;

pub(super) trait RowLoss: Debug + Send + Sync {
    fn name(&self) -> &'static str;

    /// Checks the shapes in `batch`, and says what its values must be and what they will cost.
    fn plan(&self, batch: &Batch<'_>) -> Result<Plan>;

    /// Gives `output` every one of `rows`, which are all valid.
    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()>;

    /// Called instead for an `f32` batch if the plan says `runs_in_f32`. It need not be careful of
    /// overflow: rows with a result that is not finite are run again in `f64`.
    fn run_f32(&self, _: &SampleRows<'_, f32>, _: &mut Output<'_, f32>) {}

    /// Tried first if the plan says `is_fused`, and no hessian is wanted. Returns whether it could
    /// vouch for its results. If not, the chunk is checked and run in the usual way.
    fn run_fused(&self, _: Fused<'_>) -> bool {
        false
    }

    /// Called if the plan says `is_log_loss`.
    fn log_loss(&self) -> Option<LogLoss<'_>> {
        None
    }

    /// The axis of the classes, if the prediction may have more than two. The loss is given it as the last.
    fn class_axis(&self) -> Option<i64> {
        None
    }

    /// Called if the plan says `weighs_samples`: what a sample's weight is multiplied by in the
    /// total weight, or `None` if it is ignored.
    fn mass(&self, _: &SampleRows<'_, f64>, _row: usize) -> Option<f64> {
        Some(1.0)
    }

    /// Writes each of `rows`' part in the total weight into `counts`, and 0 into the `weights` of
    /// those that are ignored. Both lists begin at the sample `first`.
    fn weigh(
        &self,
        rows: &SampleRows<'_, f64>,
        first: usize,
        weights: &mut [f64],
        counts: &mut [f64],
    ) {
        for (row, sample) in rows.samples.iter().enumerate() {
            let weight = &mut weights[sample - first];
            (*weight, counts[sample - first]) =
                self.mass(rows, row).map_or((0.0, 0.0), |mass| (*weight, *weight * mass));
        }
    }

    /// Itself, if the caller wrote it.
    fn as_written(&self) -> Option<&WrittenRows> {
        None
    }

    /// The parameter, if one is set, that makes the loss unfit to be a term of a sum.
    fn own_weighting(&self) -> Option<&'static str> {
        None
    }
}

macro_rules! into_loss {
    ($($loss:ty),*) => {$(
        impl From<$loss> for Loss {
            fn from(loss: $loss) -> Self {
                Self(Kind::PerRow(Arc::new(loss)))
            }
        }
    )*};
}
into_loss! {
    BoxLoss, Contrastive, Cosine, CosineEmbedding, Cox, CrammerSinger, CrossEntropy, Ctc, GaussianNll,
    InfoNce, Infogain, KalmanNll, KlDivergence, ListwiseSoftmax, LovaszHinge,
    LovaszSoftmax, MarginRanking, MultilabelCrossEntropy, MultilabelHinge, SoftDtw, SoftmaxFocal,
    StructuredHinge, Triplet, Tversky, WeightedSum, WestonWatkins
}
