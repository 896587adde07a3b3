//! Tensors to and from the wire, without copying their elements.

use bytes::Bytes;
use ndarray::ArrayD;

use super::enums::known;
use super::pb;
use crate::error::{Error, Reason, Result};
use crate::numeric::{Buffer, Dtype, Element, Tensor, row_major};

/// Takes over the field `name`, if it is set.
pub(super) fn optional(name: &str, tensor: Option<pb::Tensor>) -> Result<Option<Tensor<'static>>> {
    tensor.map(|tensor| tensor.into_domain().map_err(|error| error.within(name))).transpose()
}

pub(super) fn required(name: &str, tensor: Option<pb::Tensor>) -> Result<Tensor<'static>> {
    optional(name, tensor)?.ok_or_else(|| Error::missing(name))
}

/// The memory that decoding has taken for those of `tensors` that came in the `values` form.
pub(super) fn decoded_bytes<'a>(tensors: impl IntoIterator<Item = &'a Option<pb::Tensor>>) -> f64 {
    tensors.into_iter().flatten().map(|tensor| size_of_val(&tensor.values[..]) as f64).sum()
}

/// Places, as a reply lists them.
pub(super) fn indices(places: impl IntoIterator<Item = usize>) -> Vec<u32> {
    places.into_iter().map(|place| place as u32).collect()
}

/// The elements of a tensor in the `values` form, as bytes. They stay out of the pool of buffers,
/// where their odd capacities would fit nothing.
struct ListedValues(Vec<f64>);

impl AsRef<[u8]> for ListedValues {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

fn ordered<'a>(column_major: bool) -> impl Fn(Tensor<'a>) -> Tensor<'a> {
    move |tensor| if column_major { tensor.column_major() } else { tensor }
}

impl pb::Tensor {
    /// A checked view of the elements.
    pub fn view(&self) -> Result<Tensor<'_>> {
        let bytes = match self.values.is_empty() {
            true => &self.data[..],
            false => bytemuck::cast_slice(&self.values),
        };
        Tensor::new(&self.axes(), self.element_type()?, bytes).map(ordered(self.column_major))
    }

    pub(super) fn into_domain(self) -> Result<Tensor<'static>> {
        let (axes, dtype) = (self.axes(), self.element_type()?);
        let bytes = match self.values.is_empty() {
            true => self.data,
            false => Bytes::from_owner(ListedValues(self.values)),
        };
        Tensor::shared(&axes, dtype, bytes).map(ordered(self.column_major))
    }

    fn axes(&self) -> Vec<usize> {
        self.shape.iter().map(|&axis| axis as usize).collect()
    }

    /// The type of the elements, if the tensor is in exactly one of its two forms.
    fn element_type(&self) -> Result<Dtype> {
        let malformed = |field, problem| Err(Error::new(Reason::MalformedTensor, field, problem));
        let dtype = match known("dtype", "Dtype", self.dtype)? {
            pb::Dtype::Unspecified if !self.data.is_empty() => {
                return malformed("dtype", "is unset; data needs one");
            }
            pb::Dtype::Unspecified | pb::Dtype::Float64 => Dtype::Float64,
            pb::Dtype::Float32 => Dtype::Float32,
            pb::Dtype::Int32 => Dtype::Int32,
            pb::Dtype::Int64 => Dtype::Int64,
            pb::Dtype::Uint8 => Dtype::Uint8,
            pb::Dtype::Float16 => Dtype::Float16,
            pb::Dtype::Bfloat16 => Dtype::Bfloat16,
        };
        match (self.values.is_empty(), self.data.is_empty(), dtype) {
            (true, ..) | (false, true, Dtype::Float64) => Ok(dtype),
            (false, true, _) => {
                malformed("dtype", "describes data, and values are always doubles; leave it unset")
            }
            (false, false, _) => malformed("data", "is set together with values; send one of them"),
        }
    }

    /// A tensor in the raw form that takes over `elements`.
    pub fn raw<E: Element>(shape: &[usize], elements: Vec<E>) -> Self {
        let dtype = match E::DTYPE {
            Dtype::Float32 => pb::Dtype::Float32,
            Dtype::Float64 => pb::Dtype::Float64,
            Dtype::Int32 => pb::Dtype::Int32,
            Dtype::Int64 => pb::Dtype::Int64,
            Dtype::Uint8 => pb::Dtype::Uint8,
            Dtype::Float16 => pb::Dtype::Float16,
            Dtype::Bfloat16 => pb::Dtype::Bfloat16,
        };
        Self {
            data: Bytes::from_owner(Buffer::from(elements)),
            dtype: dtype.into(),
            ..Self::listed(shape, Vec::new())
        }
    }

    /// A tensor in the `values` form.
    pub fn listed(shape: &[usize], values: Vec<f64>) -> Self {
        Self { shape: shape.iter().map(|&axis| axis as u32).collect(), values, ..Self::default() }
    }
}

/// Which of its two forms a tensor in a reply takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Listed,
    Raw,
}

impl Form {
    /// The form that the caller used for `tensor`.
    pub fn of(tensor: &Option<pb::Tensor>) -> Self {
        tensor.as_ref().map_or(Self::Listed, Self::of_tensor)
    }

    pub fn of_tensor(tensor: &pb::Tensor) -> Self {
        if tensor.values.is_empty() && tensor.dtype != 0 { Self::Raw } else { Self::Listed }
    }

    pub fn tensor<E: Element>(self, shape: &[usize], elements: Vec<E>) -> pb::Tensor {
        match self {
            Self::Listed => {
                pb::Tensor::listed(shape, elements.into_iter().map(E::to_f64).collect())
            }
            Self::Raw => pb::Tensor::raw(shape, elements),
        }
    }

    pub fn column(self, elements: Vec<f64>) -> pb::Tensor {
        self.tensor(&[elements.len()], elements)
    }

    /// A matrix of this `width` or, if that is 0, a column.
    pub fn rows_of(self, width: usize, elements: Vec<f64>) -> pb::Tensor {
        match width {
            0 => self.column(elements),
            _ => self.tensor(&[elements.len() / width, width], elements),
        }
    }

    /// As [`Form::array`], but in column-major order if `array` lies so and that is `allowed`.
    pub fn array_as_it_lies<E: Element>(self, array: ArrayD<E>, allowed: bool) -> pb::Tensor {
        if !allowed || array.is_standard_layout() || !array.t().is_standard_layout() {
            return self.array(row_major(array));
        }
        pb::Tensor { column_major: true, ..self.array(array) }
    }

    /// `array` must be row-major and own exactly its elements, as computed arrays do.
    pub fn array<E: Element>(self, array: ArrayD<E>) -> pb::Tensor {
        let shape = array.raw_dim();
        self.tensor(ndarray::Dimension::slice(&shape), array.into_raw_vec_and_offset().0)
    }
}
