//! The losses that weigh the log-probabilities of classes.

use itertools::izip;

use super::fused::{Fused, dispatch_fused};
use super::fused_softmax::fused_log_loss;
use super::inputs::IGNORED;
use super::log_probability::{ManyClasses, OneClass, Scores};
use super::plan::{Plan, Target, check_length};
use super::softmax::Softmaxes;
use super::{Output, RowLoss, SampleRows};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::{are_moderate, each, finite, fraction, non_negative};
use crate::numeric::slices::total;
use crate::numeric::{Float, Real, dispatch_interleaved};

/// A smaller 1 - p is near enough to underflow that its ratios are replaced by their limits.
const LEAST_COMPLEMENT: f64 = 1e-300;

/// The log loss of softmax regression.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    scores: Scores,
    class_axis: i64,
    label_smoothing: f64,
    class_weight: Vec<f64>,
    ignore_index: Option<i64>,
}

/// The parameters of a cross-entropy.
pub struct LogLoss<'a> {
    pub scores: Scores,
    pub smoothing: f64,
    class_weight: &'a [f64],
}

impl LogLoss<'_> {
    #[inline(always)]
    pub fn weight_of(&self, class: usize) -> f64 {
        self.class_weight.get(class).copied().unwrap_or(1.0)
    }
}

impl CrossEntropy {
    /// Takes `label_smoothing` in [0, 1], and one weight of at least 0 a class, or none.
    pub fn new(
        from_probabilities: bool,
        label_smoothing: f64,
        class_weight: Vec<f64>,
        ignore_index: Option<i64>,
    ) -> Result<Self> {
        Ok(Self {
            scores: if from_probabilities { Scores::Probabilities } else { Scores::Logits },
            class_axis: 1,
            label_smoothing: fraction("label_smoothing", label_smoothing)?,
            class_weight: each("class_weight", class_weight, non_negative)?,
            ignore_index,
        })
    }

    /// The same loss on another kind of prediction.
    pub fn on(self, scores: Scores) -> Self {
        Self { scores, ..self }
    }

    /// With the classes along another axis than the second. -1 is the last.
    pub fn along(self, class_axis: i64) -> Self {
        Self { class_axis, ..self }
    }

    /// Refuses a setting that a linear model of so many `classes` has no use for.
    pub(crate) fn check_for_fit(&self, classes: Option<usize>) -> Result<()> {
        let why = "is set, but a linear model's scores are logits";
        refuse_if(matches!(self.scores, Scores::Probabilities), "from_probabilities", why)?;
        refuse_if(matches!(self.scores, Scores::LogProbabilities), "from_log_probabilities", why)?;
        refuse_if(
            ![1, -1].contains(&self.class_axis),
            "class_axis",
            "is set, but a fit's scores are [n, k]",
        )?;
        refuse_if(
            self.ignore_index.is_some(),
            "ignore_index",
            "is set; to leave rows out of a fit, give them a weight of 0",
        )?;
        if let Some(class) = self.class_weight.iter().position(|&weight| weight == 0.0) {
            return Err(Error::parameter("class_weight", 0.0, "above 0 in a fit").at([class]));
        }
        match classes.filter(|&count| ![0, count].contains(&self.class_weight.len())) {
            Some(count) => {
                let problem =
                    format!("has {} entries for {count} classes", self.class_weight.len());
                Err(Error::new(Reason::ShapeMismatch, "class_weight", problem))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn as_log_loss(&self) -> LogLoss<'_> {
        let (scores, smoothing) = (self.scores, self.label_smoothing);
        LogLoss { scores, smoothing, class_weight: &self.class_weight }
    }

    fn weight_of(&self, class: usize) -> f64 {
        self.as_log_loss().weight_of(class)
    }

    /// The weight of each class's log-probability in one row.
    #[inline(always)]
    fn masses<T: Float>(&self, rows: &SampleRows<'_, T>, row: usize, out: &mut [T]) {
        let (kept, spread) = (
            T::from_f64(1.0 - self.label_smoothing),
            T::from_f64(self.label_smoothing / rows.width as f64),
        );
        if let Some(&class) = rows.classes.get(row) {
            out.fill(spread);
            out[class] = kept + spread;
        } else {
            izip!(&mut *out, rows.target(row))
                .for_each(|(mass, &target)| *mass = target * kept + spread);
        }
        izip!(out, &self.class_weight)
            .for_each(|(mass, &weight)| *mass = *mass * T::from_f64(weight));
    }

    #[inline(always)]
    fn on_logits<R: Real>(
        &self,
        simd: R::Simd,
        rows: &SampleRows<'_, R::Scalar>,
        output: &mut Output<'_, R::Scalar>,
    ) {
        let (softmaxes, mut masses) = (
            Softmaxes::new::<R>(simd, &rows.predictions, rows.width),
            vec![R::Scalar::default(); rows.width],
        );
        for row in 0..rows.count {
            let softmax = softmaxes.row(row);
            match rows.classes.get(row) {
                Some(&class) if self.label_smoothing == 0.0 => {
                    output.take(row, &OneClass::weighted(softmax, class, self.weight_of(class)))
                }
                _ => {
                    self.masses(rows, row, &mut masses);
                    output.take(row, &ManyClasses::new(softmax, &masses, 0.0));
                }
            }
        }
    }
}

impl RowLoss for CrossEntropy {
    fn name(&self) -> &'static str {
        "cross_entropy"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let target =
            batch.target_classes(self.ignore_index, Some(Target::Values(Domain::NonNegative)))?;
        let (samples, classes) = batch.classes_last()?;
        let by_index = matches!(target, Target::Classes { .. });
        if !self.class_weight.is_empty() {
            check_length(self.name(), "class_weight", &self.class_weight, classes, "one a class")?;
        }
        if self.ignore_index.is_some() && !by_index {
            return Err(Error::new(
                Reason::InvalidParameter,
                "loss.cross_entropy.ignore_index",
                "needs class indices as the target, not distributions",
            ));
        }
        let is_narrow = by_index || batch.required_target()?.dtype().is_narrow();
        let is_moderate = are_moderate(&self.class_weight) && are_moderate(&[self.label_smoothing]);
        let is_plain = self.scores == Scores::Logits && is_moderate;
        Ok(Plan {
            runs_in_f32: is_plain && is_narrow,
            is_log_loss: is_moderate && by_index,
            is_fused: is_plain && by_index && self.label_smoothing == 0.0,
            weighs_samples: !by_index || self.own_weighting().is_some(),
            ..Plan::new(self.name(), batch, self.scores.domain(), target, 4.0)
                .over(batch, samples.len())
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        if self.scores == Scores::Logits {
            dispatch_interleaved!(rows.context.isa(), simd, R of f64 => {
                self.on_logits::<R>(simd, rows, output)
            });
            return Ok(());
        }
        let mut masses = vec![0.0; rows.width];
        for row in 0..rows.count {
            self.masses(rows, row, &mut masses);
            self.scores.give(rows, row, &masses, false, output);
        }
        Ok(())
    }

    fn run_f32(&self, rows: &SampleRows<'_, f32>, output: &mut Output<'_, f32>) {
        dispatch_interleaved!(rows.context.isa(), simd, R of f32 => {
            self.on_logits::<R>(simd, rows, output)
        });
    }

    fn run_fused(&self, chunk: Fused<'_>) -> bool {
        dispatch_fused!(chunk, simd, R => fused_log_loss::<R<_>>(simd, chunk, |class| self.weight_of(class)))
    }

    fn log_loss(&self) -> Option<LogLoss<'_>> {
        Some(self.as_log_loss())
    }

    fn class_axis(&self) -> Option<i64> {
        Some(self.class_axis)
    }

    #[inline(always)]
    fn mass(&self, rows: &SampleRows<'_, f64>, row: usize) -> Option<f64> {
        match rows.classes.get(row) {
            Some(&IGNORED) => None,
            Some(&class) => Some(self.weight_of(class)),
            None => Some(
                rows.target(row)
                    .iter()
                    .enumerate()
                    .map(|(class, fraction)| fraction * self.weight_of(class))
                    .sum(),
            ),
        }
    }

    fn own_weighting(&self) -> Option<&'static str> {
        self.ignore_index
            .map(|_| "ignore_index")
            .or((!self.class_weight.is_empty()).then_some("class_weight"))
    }
}

/// The cross-entropy, turned down for samples that are already well classified (Lin et al. 2017).
#[derive(Clone, Copy, Debug)]
pub struct SoftmaxFocal {
    gamma: f64,
    class_axis: i64,
}

impl SoftmaxFocal {
    /// Takes `gamma` at least 0.
    pub fn new(gamma: f64) -> Result<Self> {
        Ok(Self { gamma: non_negative("gamma", gamma)?, class_axis: 1 })
    }

    /// With the classes along another axis than the second. -1 is the last.
    pub fn along(self, class_axis: i64) -> Self {
        Self { class_axis, ..self }
    }
}

impl RowLoss for SoftmaxFocal {
    fn name(&self) -> &'static str {
        "softmax_focal"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let plan =
            Plan::new(self.name(), batch, Domain::Logit, batch.target_classes(None, None)?, 8.0);
        Ok(plan.over(batch, batch.classes_last()?.0.len()))
    }

    fn class_axis(&self) -> Option<i64> {
        Some(self.class_axis)
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (softmaxes, gamma) = (rows.softmaxes(), self.gamma);
        for (row, &class) in rows.classes.iter().enumerate() {
            let softmax = softmaxes.row(row);
            let (right, wrong, log_loss) =
                (softmax.probability(class), softmax.complement(class), softmax.log_loss(class));
            // -ln p over 1 - p tends to 1 as both vanish.
            let (focus, ratio) = (
                wrong.powf(gamma),
                if wrong > LEAST_COMPLEMENT { right * log_loss / wrong } else { 1.0 },
            );
            let curvature =
                focus * gamma * (right * (2.0 - log_loss) + right * (gamma - 1.0) * ratio);
            output.take(
                row,
                &OneClass {
                    softmax,
                    class,
                    value: focus * log_loss,
                    slope: focus * (1.0 + gamma * ratio),
                    curvature: if wrong > LEAST_COMPLEMENT { curvature } else { 0.0 },
                },
            );
        }
        Ok(())
    }
}

/// The cross-entropy with a matrix of gains between classes, as Caffe's.
#[derive(Clone, Debug)]
pub struct Infogain {
    matrix: Vec<f64>,
}

impl Infogain {
    /// Takes a finite k-by-k `matrix`, row-major.
    pub fn new(matrix: Vec<f64>) -> Result<Self> {
        Ok(Self { matrix: each("matrix", matrix, finite)? })
    }
}

impl RowLoss for Infogain {
    fn name(&self) -> &'static str {
        "infogain"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        check_length(
            self.name(),
            "matrix",
            &self.matrix,
            batch.class_count()?.saturating_pow(2),
            "k times k",
        )?;
        Ok(Plan::new(self.name(), batch, Domain::Logit, batch.target_classes(None, None)?, 8.0))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let softmaxes = rows.softmaxes();
        for (row, class) in rows.classes.iter().enumerate() {
            output.take(
                row,
                &ManyClasses::new(
                    softmaxes.row(row),
                    &self.matrix[class * rows.width..][..rows.width],
                    0.0,
                ),
            );
        }
        Ok(())
    }
}

/// For ranking: the cross-entropy between a list's softmax and its items' shares of the relevance.
#[derive(Clone, Copy, Debug)]
pub struct ListwiseSoftmax;

impl RowLoss for ListwiseSoftmax {
    fn name(&self) -> &'static str {
        "listwise_softmax"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.list_length("list")?;
        Ok(Plan::new(
            self.name(),
            batch,
            Domain::Logit,
            batch.target_values(Domain::NonNegative)?,
            8.0,
        ))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (softmaxes, mut shares) = (rows.softmaxes(), vec![0.0; rows.width]);
        for row in 0..rows.count {
            let most = rows.target(row).iter().copied().fold(0.0, f64::max);
            if most > 0.0 {
                izip!(&mut shares, rows.target(row))
                    .for_each(|(share, relevance)| *share = relevance / most);
                let sum = total(&shares);
                shares.iter_mut().for_each(|share| *share /= sum);
                output.take(row, &ManyClasses::new(softmaxes.row(row), &shares, 0.0));
            }
        }
        Ok(())
    }
}
