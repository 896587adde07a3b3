//! What each row may have beside its features and its target.

use crate::error::Result;
use crate::numeric::Tensor;

/// Calls the macro `$with` on the list of these inputs. It is the only such list in the crate.
macro_rules! per_row_inputs {
    ($with:ident) => {
        $with! {
            /// How much each row counts. See [`WeightKind`](crate::fit::WeightKind).
            weight,
            /// Inverse variances: the row is scaled by the root.
            precision,
            /// Integer ids, or `[n, 2]` of two kinds. The errors of rows that share one may be correlated.
            cluster,
            /// Added to each row's score with no coefficient, beside any offset in a formula.
            offset,
            /// Whole numbers, for a binomial model: the target is the successes out of so many.
            trials
        }
    };
}
pub(crate) use per_row_inputs;

macro_rules! define {
    ($($(#[$doc:meta])* $name:ident),*) => {
        /// The optional inputs of a fit that have an entry for each row, each of shape `[n]`.
        #[derive(Clone, Debug, Default)]
        pub struct PerRow<'a> {
            $($(#[$doc])* pub $name: Option<Tensor<'a>>,)*
        }

        impl<'a> PerRow<'a> {
            /// These inputs, with those of `common` wherever they are lacking.
            pub(crate) fn or(self, common: &Self) -> Self {
                Self { $($name: self.$name.or_else(|| common.$name.clone()),)* }
            }

            /// Refuses one that does not have `count` entries.
            pub(in crate::fit) fn require_rows(&self, count: usize) -> Result<()> {
                let fits = |ids: &&Tensor<'_>| ids.has_shape(&[count]) || ids.shape() == [count, 2];
                if let Some(ids) = self.cluster.as_ref().filter(|ids| !fits(ids)) {
                    let must = format_args!("have one entry a row, [{count}], or two, [{count}, 2]");
                    return Err(ids.refuse_shape("cluster", must));
                }
                let others = Self { cluster: None, ..self.clone() };
                require_rows(count, [$((stringify!($name), others.$name.as_ref())),*])
            }
        }
    };
}
per_row_inputs!(define);

impl<'a> PerRow<'a> {
    /// Those that take a row out of the fit where they are 0, each with its name.
    pub(in crate::fit) fn multipliers(&self) -> impl Iterator<Item = (&'static str, &Tensor<'a>)> {
        [("weight", &self.weight), ("precision", &self.precision), ("trials", &self.trials)]
            .into_iter()
            .filter_map(|(name, tensor)| Some((name, tensor.as_ref()?)))
    }

    /// Whether none of the multipliers takes `row` out of the fit.
    pub(in crate::fit) fn keeps(&self, row: usize) -> bool {
        self.multipliers().all(|(_, factors)| factors.get(row) != 0.0)
    }
}

/// Refuses any of the named `tensors` that does not have `count` entries.
pub fn require_rows<const N: usize>(
    count: usize,
    tensors: [(&str, Option<&Tensor<'_>>); N],
) -> Result<()> {
    for (name, tensor) in tensors {
        if let Some(tensor) = tensor.filter(|tensor| !tensor.has_shape(&[count])) {
            return Err(tensor.refuse_shape(name, format_args!("have one entry a row, [{count}]")));
        }
    }
    Ok(())
}
