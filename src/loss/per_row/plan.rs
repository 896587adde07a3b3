//! What a loss asks of a batch.

use crate::error::{Error, Reason, Result};
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::numeric::Tensor;

/// What the driver takes for any sample.
const SAMPLE_NANOSECONDS: f64 = 20.0;

/// What a target must hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    None,
    Values(Domain),
    /// Indices below `count`, or `ignored`.
    Classes {
        count: usize,
        ignored: Option<i64>,
    },
    /// Rows of zeros with a single 1.
    OneHot,
    /// Corners x1, y1, x2, y2, with positive width and height.
    Boxes,
}

/// What one loss, or one term of a sum, takes.
pub struct Demand {
    pub loss: &'static str,
    pub prediction: Domain,
    pub target: Target,
}

pub struct Plan {
    pub demands: Vec<Demand>,
    /// How many leading axes count samples.
    pub sample_axes: usize,
    /// The time for one sample's value and gradient, and for one hessian-vector product.
    pub nanoseconds: f64,
    /// Whether the diagonal costs one product an element.
    pub diagonal_is_slow: bool,
    /// The working memory for one sample, beyond a few copies of it.
    pub scratch_bytes: f64,
    pub runs_in_f32: bool,
    pub is_fused: bool,
    /// Whether it is a cross-entropy of class indices, with parameters that are safe in `f32`.
    pub is_log_loss: bool,
    pub weighs_samples: bool,
}

impl Plan {
    /// For a loss that takes about `nanoseconds` an element of the prediction.
    pub fn new(
        loss: &'static str,
        batch: &Batch<'_>,
        prediction: Domain,
        target: Target,
        nanoseconds: f64,
    ) -> Self {
        Self {
            demands: vec![Demand { loss, prediction, target }],
            sample_axes: 1,
            nanoseconds: SAMPLE_NANOSECONDS
                + nanoseconds * batch.prediction.shape()[1..].iter().product::<usize>() as f64,
            diagonal_is_slow: false,
            scratch_bytes: 0.0,
            runs_in_f32: false,
            is_fused: false,
            is_log_loss: false,
            weighs_samples: false,
        }
    }

    /// With each place along the first so many `axes` as one sample.
    pub fn over(self, batch: &Batch<'_>, axes: usize) -> Self {
        let in_a_row: usize = batch.prediction.shape()[1..axes].iter().product();
        let nanoseconds =
            SAMPLE_NANOSECONDS + (self.nanoseconds - SAMPLE_NANOSECONDS) / in_a_row as f64;
        Self { sample_axes: axes, nanoseconds, ..self }
    }
}

impl<'a> Batch<'a> {
    /// The prediction's axes after the first, if there are `N` and `allowed` takes them.
    pub(super) fn trailing_axes<const N: usize>(
        &self,
        form: &str,
        allowed: impl Fn([usize; N]) -> bool,
    ) -> Result<[usize; N]> {
        let axes = <[usize; N]>::try_from(&self.prediction.shape()[1..])
            .ok()
            .filter(|&axes| allowed(axes));
        axes.ok_or_else(|| self.prediction.refuse_shape("prediction", format_args!("be {form}")))
    }

    /// m, for a prediction `[n, m]` whose rows are each one `list` of scores to compare. A column of
    /// scores is refused, as lists of one have a loss of 0 whatever they hold.
    pub(super) fn list_length(&self, list: &str) -> Result<usize> {
        match *self.prediction.shape() {
            [count @ (2..), 1] | [count] => Err(self.prediction.refuse_shape(
                "prediction",
                format_args!(
                    "be [1, {count}] for one {list}, as scores are compared only within a row"
                ),
            )),
            _ => {
                Ok(self
                    .trailing_axes(&format!("[n, m], with a row for each {list}"), |[_]| true)?[0])
            }
        }
    }

    /// Refuses one score a sample, for a loss that compares each sample's classes. It would be 0
    /// whatever the scores. The loss `binary` is the one that takes them.
    pub(super) fn require_rival_classes(&self, binary: &str) -> Result<()> {
        if self.classes_last()?.1 > 1 {
            return Ok(());
        }
        let problem = format!(
            "has one class, so the loss is 0 whatever the scores. Send a score for each class, or use {binary} for one score a sample"
        );
        Err(Error::new(Reason::ShapeMismatch, "prediction", problem))
    }

    /// k, for a prediction `[n, k]`.
    pub(super) fn class_count(&self) -> Result<usize> {
        Ok(self.trailing_axes("[n, k]", |[_]| true)?[0])
    }

    /// The shape of the samples and k, for a prediction `[n, ..., k]`.
    pub(super) fn classes_last(&self) -> Result<(&[usize], usize)> {
        match self.prediction.shape() {
            [samples @ .., count] if !samples.is_empty() => Ok((samples, *count)),
            _ => Err(self.prediction.refuse_shape("prediction", "be [n, k]")),
        }
    }

    pub(super) fn target_of_shape(&self, shape: &[usize], what: &str) -> Result<&Tensor<'a>> {
        let target = self.required_target()?;
        if target.has_shape(shape) {
            Ok(target)
        } else {
            Err(target.refuse_shape("target", format_args!("be {shape:?}: {what}")))
        }
    }

    /// A target in the prediction's shape.
    pub(super) fn target_values(&self, domain: Domain) -> Result<Target> {
        self.like_prediction("target", self.required_target()?).map(|_| Target::Values(domain))
    }

    /// One label a row.
    pub(super) fn target_labels(&self) -> Result<Target> {
        self.target_of_shape(&self.prediction.shape()[..1], "one label a row")
            .map(|_| Target::Values(Domain::Label))
    }

    /// One class a sample of a prediction `[n, ..., k]` or, if there is an `alternative`, a whole row.
    pub(super) fn target_classes(
        &self,
        ignored: Option<i64>,
        alternative: Option<Target>,
    ) -> Result<Target> {
        let ((samples, count), shape) = (self.classes_last()?, self.prediction.shape());
        match (self.target_of_shape(samples, "one class index a row"), alternative) {
            (Ok(_), _) => Ok(Target::Classes { count, ignored }),
            (Err(error), None) => Err(error),
            (Err(_), Some(rows)) => self
                .target_of_shape(shape, &format!("a row a sample; or {samples:?}: class indices"))
                .map(|_| rows),
        }
    }
}

/// Refuses a list parameter of `loss` whose length is not `wanted`, which is `why`.
pub fn check_length(loss: &str, name: &str, list: &[f64], wanted: usize, why: &str) -> Result<()> {
    if list.len() == wanted {
        return Ok(());
    }
    Err(Error::new(
        Reason::InvalidParameter,
        format!("loss.{loss}.{name}"),
        format!("has {} entries; it must have {wanted}, {why}", list.len()),
    ))
}
