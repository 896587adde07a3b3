//! Machine vectors: choosing an instruction set, and arithmetic that is written once for all of them.

pub(crate) mod dual;
pub(super) mod elementary;
pub(super) mod isa;
pub(super) mod lanes;
pub(super) mod pair;
pub(super) mod real;
pub(crate) mod slices;
