//! Tensors to and from the wire, without copying their elements.

use bytes::Bytes;
use ndarray::ArrayD;

use super::enums::known;
use super::pb;
use crate::error::{Error, Reason, Result};
use crate::numeric::{Buffer, Dtype, Element, Tensor};

/// Views the field `name`, if it is set.
pub(super) fn optional<'a>(
    name: &str,
    tensor: &'a Option<pb::Tensor>,
) -> Result<Option<Tensor<'a>>> {
    tensor.as_ref().map(|tensor| tensor.view().map_err(|error| error.within(name))).transpose()
}

pub(super) fn required<'a>(name: &str, tensor: &'a Option<pb::Tensor>) -> Result<Tensor<'a>> {
    optional(name, tensor)?.ok_or_else(|| Error::missing(name))
}

impl pb::Tensor {
    /// A checked view of the elements.
    pub fn view(&self) -> Result<Tensor<'_>> {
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
        };
        let bytes = match (self.values.is_empty(), self.data.is_empty(), dtype) {
            (true, ..) => &self.data[..],
            (false, true, Dtype::Float64) => bytemuck::cast_slice(&self.values),
            (false, true, _) => {
                return malformed(
                    "dtype",
                    "describes data, and values are always doubles; leave it unset",
                );
            }
            (false, false, _) => {
                return malformed("data", "is set together with values; send one of them");
            }
        };
        let shape: Vec<usize> = self.shape.iter().map(|&axis| axis as usize).collect();
        Tensor::new(&shape, dtype, bytes)
    }

    /// A tensor in the raw form that takes over `elements`.
    pub fn raw<E: Element>(shape: &[usize], elements: Vec<E>) -> Self {
        let dtype = match E::DTYPE {
            Dtype::Float32 => pb::Dtype::Float32,
            Dtype::Float64 => pb::Dtype::Float64,
            Dtype::Int32 => pb::Dtype::Int32,
            Dtype::Int64 => pb::Dtype::Int64,
            Dtype::Uint8 => pb::Dtype::Uint8,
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
        match tensor {
            Some(tensor) if tensor.values.is_empty() && tensor.dtype != 0 => Self::Raw,
            _ => Self::Listed,
        }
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

    /// `array` must be row-major and own exactly its elements, as computed arrays do.
    pub fn array<E: Element>(self, array: ArrayD<E>) -> pb::Tensor {
        let shape = array.raw_dim();
        self.tensor(ndarray::Dimension::slice(&shape), array.into_raw_vec_and_offset().0)
    }
}
