//! The fields of a fit's request that have an entry for each row, which a stream sends in chunks.

use super::pb;
use super::tensor::optional;
use crate::error::Result;
use crate::fit::{PerRow, per_row_inputs};

macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident),*) => {
        /// The features, the target and the other inputs.
        const TENSORS: usize = 2 + [$(stringify!($name)),*].len();

        impl pb::FitRequest {
            /// Exchanges the fields that have an entry for each row with those of `rows`.
            pub fn swap_rows(&mut self, rows: &mut pb::FitChunk) {
                std::mem::swap(&mut self.table, &mut rows.table);
                std::mem::swap(&mut self.features, &mut rows.features);
                std::mem::swap(&mut self.sparse_features, &mut rows.sparse_features);
                std::mem::swap(&mut self.target, &mut rows.target);
                $(std::mem::swap(&mut self.$name, &mut rows.$name);)*
            }
        }

        impl pb::FitChunk {
            /// Its tensors, each with the name of its field.
            pub fn tensors(&mut self) -> [(&'static str, &mut Option<pb::Tensor>); TENSORS] {
                [
                    ("features", &mut self.features),
                    ("target", &mut self.target),
                    $((stringify!($name), &mut self.$name)),*
                ]
            }

            pub(super) fn take_per_row(&mut self) -> Result<PerRow<'static>> {
                Ok(PerRow { $($name: optional(stringify!($name), self.$name.take())?),* })
            }
        }
    };
}
per_row_inputs!(fields);

impl pb::FitRequest {
    /// Takes out the fields that have an entry for each row.
    pub fn take_rows(&mut self) -> pb::FitChunk {
        let mut rows = pb::FitChunk::default();
        self.swap_rows(&mut rows);
        rows
    }
}
