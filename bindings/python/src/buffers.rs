//! Memory that crosses between Python and Rust without a copy, by the buffer protocol.

#![allow(unsafe_code, reason = "the buffer protocol deals in pointers")]

use std::ffi::c_int;

use bytes::Bytes;
use lossd::api::pb;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3::{ffi, pybacked::PyBackedBytes};

/// The bytes of `piece`, which stays alive and cannot be resized for as long as they do.
pub fn borrow(piece: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    if let Ok(bytes) = piece.cast::<PyBytes>() {
        return Ok(Bytes::from_owner(PyBackedBytes::from(bytes.clone())));
    }
    bytes_of(PyUntypedBuffer::get(piece)?)
}

/// An `array` as a tensor, on the same terms. `None` unless it is in C's order and of a plain type.
pub fn borrow_tensor(array: &Bound<'_, PyAny>) -> PyResult<Option<pb::Tensor>> {
    let buffer = PyUntypedBuffer::get(array)?;
    let dtype = match (buffer.format().to_bytes(), buffer.item_size()) {
        _ if !buffer.is_c_contiguous() => return Ok(None),
        (b"f", 4) => pb::Dtype::Float32,
        (b"d", 8) => pb::Dtype::Float64,
        (b"i" | b"l", 4) => pb::Dtype::Int32,
        (b"l" | b"q", 8) => pb::Dtype::Int64,
        (b"B", 1) => pb::Dtype::Uint8,
        _ => return Ok(None),
    };
    let shape = buffer.shape().iter().map(|&axis| axis.try_into()).collect::<Result<_, _>>()?;
    let data = bytes_of(buffer)?;
    Ok(Some(pb::Tensor { shape, dtype: dtype.into(), data, ..Default::default() }))
}

fn bytes_of(buffer: PyUntypedBuffer) -> PyResult<Bytes> {
    match buffer {
        buffer if buffer.len_bytes() == 0 => Ok(Bytes::new()),
        buffer if buffer.is_c_contiguous() => Ok(Bytes::from_owner(Borrowed(buffer))),
        _ => Err(PyBufferError::new_err("a piece of a message must be contiguous")),
    }
}

/// A buffer that is contiguous and not empty.
struct Borrowed(PyUntypedBuffer);

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the exporter keeps this many bytes in place until the buffer is released. As with
        // NumPy's own functions, the caller must not write to an array while a call reads it.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

/// The elements of a computed tensor, as a writable buffer for NumPy.
#[pyclass(frozen, module = "lossd_engine")]
pub struct Elements(Bytes);

impl Elements {
    /// `data` must be the only handle to an allocation on the heap, as a reply's tensors are.
    pub fn new(data: Bytes) -> Self {
        Self(data)
    }
}

#[pymethods]
impl Elements {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let data = &this.get().0;
        let (start, length) = (data.as_ptr().cast_mut().cast(), data.len() as ffi::Py_ssize_t);
        // SAFETY: the view holds a reference to this object, which owns the memory. Rust never
        // reads that again, so Python may write to it.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
