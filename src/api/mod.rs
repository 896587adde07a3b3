//! The messages of `lossd.v1`, with their defaults and rules, apart from any transport.
//!
//! Every front, whether gRPC or the command line, answers a request through [`Call`].
//!
//! ```
//! use lossd::api::{Call, pb};
//! use lossd::numeric::Context;
//!
//! let target = Some(pb::Tensor::listed(&[5], vec![1.0, 2.0, 3.0, 4.0, 900.0]));
//! let reply = pb::FitRequest { target, ..Default::default() }.answer(&Context::default())?;
//! assert_eq!(reply.outliers, [4]);
//! # Ok::<(), lossd::Error>(())
//! ```

mod batch;
mod boost;
mod call;
mod catalogue;
mod comments;
mod dispatch;
mod enums;
mod estimator;
mod evaluate;
mod filter;
mod fit;
mod fit_reply;
mod fit_rows;
mod fitting;
mod formula;
mod groups;
mod inspect;
mod linear_objective;
mod loss;
pub(crate) mod method;
mod model;
mod pieces;
mod predict;
mod proximal;
mod smooth;
mod sparse;
mod status;
mod structure;
mod table;
mod tensor;
mod watch;
mod widths;

use std::sync::LazyLock;

use prost_reflect::DescriptorPool;

pub use call::{Answer, Call, Job, Work, guarded};
pub use catalogue::catalogue;
#[cfg(feature = "cli")]
pub(crate) use comments::Comment;
pub use dispatch::{Dispatch, Reply, TensorField, dispatch};
#[cfg(feature = "cli")]
pub(crate) use estimator::is_norm;
pub use inspect::{decode, decode_charged, decode_pieces};

/// The messages of `google.rpc`, in which refusals are reported.
pub use generated::google::rpc;
/// The messages of `lossd.v1`.
pub use generated::lossd::v1 as pb;

#[allow(missing_docs, clippy::all, rustdoc::all, reason = "generated")]
mod generated {
    pub mod google {
        pub mod rpc {
            include!(concat!(env!("OUT_DIR"), "/google.rpc.rs"));
        }
    }
    pub mod lossd {
        pub mod v1 {
            include!(concat!(env!("OUT_DIR"), "/lossd.v1.rs"));
        }
    }
}

/// The encoded `FileDescriptorSet` of `lossd.v1` and its imports, with comments.
pub(crate) const DESCRIPTOR_SET: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The descriptors of `lossd.v1`, which turn its messages to and from JSON.
pub fn descriptors() -> &'static DescriptorPool {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        DescriptorPool::decode(DESCRIPTOR_SET).expect("the build wrote valid descriptors")
    });
    &POOL
}
