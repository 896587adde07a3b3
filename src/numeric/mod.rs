//! Numbers, vectors of them, and how work on them is spread. Nothing here knows of losses or fits.

mod context;
mod cost;
pub(crate) mod dense;
pub(crate) mod dual;
mod elementary;
mod isa;
mod lanes;
mod pair;
mod real;
mod select;
pub(crate) mod slices;
mod spare;
mod tensor;

pub use context::Context;
pub(crate) use context::chunks;
pub use cost::{Allowance, Claim, Cost};
pub(crate) use elementary::Elementary;
pub use isa::Isa;
pub(crate) use isa::{Token, dispatch, dispatch_interleaved};
pub use lanes::Float;
pub(crate) use lanes::{F64s, WIDEST};
pub(crate) use pair::Pair;
pub(crate) use real::{Mask, Real};
pub(crate) use select::{float_at, float_rank, median, plain_quantile, ranked, weighted_quantile};
pub use spare::limit_spare_bytes;
pub(crate) use spare::{Buffer, MOST_SPARE_BYTES, empty_buffer, stale_buffer};
pub use tensor::{Dtype, Element, Tensor};

#[cfg(target_endian = "big")]
compile_error!("tensors are read in place as little-endian");
