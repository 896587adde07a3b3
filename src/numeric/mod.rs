//! Numbers, vectors of them, and how work on them is spread. Nothing here knows of losses or fits.

mod buffer_pool;
mod compressed;
mod context;
mod cost;
pub(crate) mod distributions;
pub(crate) mod kalman;
pub(crate) mod lbfgs;
pub(crate) mod linear_algebra;
mod memory_limit;
mod order_statistics;
mod simd;
pub(crate) mod special;
pub(crate) mod studentized_range;
mod tensor;
mod usable_memory;

pub(crate) use buffer_pool::{Buffer, empty_buffer, stale_buffer};
pub use buffer_pool::{DEFAULT_POOL_BYTES, limit_spare_bytes};
pub(crate) use compressed::{Compressed, SparseLine};
pub use context::Context;
pub(crate) use context::chunks;
pub use cost::{Allowance, Claim, Cost};
pub use kalman::StateSpace;
pub use memory_limit::MemoryLimit;
pub(crate) use order_statistics::{
    float_at, float_rank, median, plain_quantile, ranked, weighted_quantile,
};
pub(crate) use simd::elementary::Elementary;
pub use simd::isa::Isa;
pub(crate) use simd::isa::{Token, dispatch, dispatch_interleaved, prefetch};
pub use simd::lanes::Float;
pub(crate) use simd::lanes::{F32s, F64s, WIDEST};
pub(crate) use simd::pair::Pair;
pub(crate) use simd::real::{Mask, Real};
pub(crate) use simd::{dual, slices};
pub(crate) use tensor::row_major;
pub use tensor::{Dtype, Element, Tensor};
pub use usable_memory::usable_memory;

#[cfg(target_endian = "big")]
compile_error!("tensors are read in place as little-endian");
