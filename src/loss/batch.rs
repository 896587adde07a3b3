//! What goes into an evaluation, and what comes out.

use ndarray::ArrayD;

use super::GroupLosses;
use crate::error::{Error, Result};
use crate::numeric::{Cost, Float, Tensor};

/// How the samples' losses become one number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// `sum(w l) / sum(w)`, and 0 where no weight is left.
    #[default]
    Mean,
    /// `sum(w l)`.
    Sum,
    /// The sum, with each sample's `w l` as well.
    None,
}

/// The form in which second derivatives are wanted.
#[derive(Clone, Debug, Default)]
pub enum Hessian<'a> {
    /// No second derivatives.
    #[default]
    None,
    /// The diagonal, in the prediction's shape.
    Diagonal,
    /// `[n, m, m]`, for `m` elements a sample.
    Block,
    /// The product with a vector in the prediction's shape.
    VectorProduct(Tensor<'a>),
}

/// Samples, and what to compute from them.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    /// What derivatives are taken by.
    pub prediction: Tensor<'a>,
    /// What the prediction is compared with. The triplet loss and InfoNCE have none.
    pub target: Option<Tensor<'a>>,
    /// A weight for each sample. A pointwise loss also takes one for each index of the first axis.
    pub weight: Option<Tensor<'a>>,
    /// A non-negative integer id for each sample.
    pub group: Option<Tensor<'a>>,
    /// How samples are reduced.
    pub reduction: Reduction,
    /// Whether to compute the gradient.
    pub gradient: bool,
    /// What the gradient and the hessian are multiplied by, before they are rounded.
    pub gradient_scale: f64,
    /// Which second derivatives to compute.
    pub hessian: Hessian<'a>,
    /// Whether NaN in prediction or target drops the sample instead of failing the call.
    pub skip_missing: bool,
}

impl<'a> Batch<'a> {
    /// A batch that asks for the unweighted mean alone.
    pub fn new(prediction: impl Into<Tensor<'a>>, target: impl Into<Tensor<'a>>) -> Self {
        Self {
            prediction: prediction.into(),
            target: Some(target.into()),
            weight: None,
            group: None,
            reduction: Reduction::Mean,
            gradient: false,
            gradient_scale: 1.0,
            hessian: Hessian::None,
            skip_missing: false,
        }
    }

    /// The size of one element of the results, in bytes.
    pub(super) fn result_size(&self) -> usize {
        let dtype = self.prediction.dtype();
        if dtype.is_narrow() { dtype.size() } else { size_of::<f64>() }
    }

    /// The cost of `count` samples of `width` elements that take `nanoseconds` each.
    pub(super) fn cost(&self, count: usize, width: usize, nanoseconds: f64) -> Cost {
        let (count, width) = (count as f64, width as f64);
        let hessian = match self.hessian {
            Hessian::None => 0.0,
            Hessian::Block => width * width,
            _ => width,
        };
        let derivatives = f64::from(self.gradient) * width + hessian;
        let losses = f64::from(self.reduction == Reduction::None);
        let size = self.result_size() as f64;
        // Ids, their places, the values and weights to reduce, and at worst a group a sample.
        let (group_time, group_bytes) =
            if self.group.is_some() { (40.0, 96.0) } else { (0.0, 0.0) };
        Cost {
            nanoseconds: count * (nanoseconds + group_time),
            bytes: count
                * (derivatives * size
                    + losses * size.max(size_of::<f32>() as f64)
                    + group_bytes
                    + f64::from(self.skip_missing)),
            bytes_a_thread: 64.0 * (count * width).min(16_384.0),
        }
    }

    /// The same elements with their axes reversed, if that puts the prediction in row-major order,
    /// and nothing in the batch goes by rows.
    pub(super) fn reversed(&self) -> Option<Self> {
        let prediction = self.prediction.steps().map(|_| self.prediction.reversed())?;
        let by_element = [&self.target, &self.weight, &self.group].into_iter().flatten();
        let hessian = match &self.hessian {
            Hessian::Block => return None,
            Hessian::VectorProduct(vector) => Hessian::VectorProduct(vector.reversed()),
            other => other.clone(),
        };
        by_element.into_iter().all(|own| own.shape() == self.prediction.shape()).then(|| Self {
            prediction,
            target: self.target.as_ref().map(Tensor::reversed),
            weight: self.weight.as_ref().map(Tensor::reversed),
            group: self.group.as_ref().map(Tensor::reversed),
            hessian,
            ..*self
        })
    }

    pub(super) fn required_target(&self) -> Result<&Tensor<'a>> {
        self.target.as_ref().ok_or_else(|| Error::missing("target"))
    }

    /// The vector of a vector product, once its shape is checked.
    pub(super) fn vector(&self) -> Result<Option<&Tensor<'a>>> {
        match &self.hessian {
            Hessian::VectorProduct(vector) => self.like_prediction("vector", vector).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn like_prediction<'t>(
        &self,
        name: &str,
        tensor: &'t Tensor<'a>,
    ) -> Result<&'t Tensor<'a>> {
        let shape = self.prediction.shape();
        if tensor.has_shape(shape) {
            return Ok(tensor);
        }
        Err(tensor.refuse_shape(name, format_args!("match the prediction's, {shape:?}")))
    }
}

/// A loss and its derivatives, all finite. Dropped samples report 0.
///
/// It is computed in `T`, and the derivatives are rounded to `D`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evaluation<T, D = T> {
    /// The reduced loss.
    pub loss: f64,
    /// Under [`Reduction::None`], each sample's loss times its weight.
    pub losses: Option<ArrayD<T>>,
    /// The derivative of `loss`, if asked for.
    pub gradient: Option<ArrayD<D>>,
    /// The second derivatives of `loss`, in the form asked for.
    pub hessian: Option<ArrayD<D>>,
    /// The sum of the kept samples' weights.
    pub total_weight: f64,
    /// How many samples were dropped for holding NaN.
    pub skipped: usize,
    /// Each group reduced alone, in ascending order of id.
    pub groups: GroupLosses,
}

impl<T, D> Evaluation<T, D> {
    /// With each array passed through the function for its type.
    pub(super) fn rearranged(
        self,
        losses: impl FnOnce(ArrayD<T>) -> ArrayD<T>,
        derivative: impl Fn(ArrayD<D>) -> ArrayD<D>,
    ) -> Self {
        Self {
            losses: self.losses.map(losses),
            gradient: self.gradient.map(&derivative),
            hessian: self.hessian.map(&derivative),
            ..self
        }
    }
}

/// Whether `value` is finite as a `T`.
pub(super) fn fits<T: Float>(value: f64) -> bool {
    T::from_f64(value).to_f64().is_finite()
}

/// Splits off the first `length` elements. An output that was not asked for stays empty.
pub(super) fn take_front<'a, T>(slice: &mut &'a mut [T], length: usize) -> &'a mut [T] {
    slice.split_off_mut(..length).unwrap_or_default()
}
