//! The hessian of a mean loss in the rows' scores.

use std::ops::Range;

use itertools::{Itertools, izip};

use crate::error::Result;
use crate::fit::design::Design;
use crate::loss::per_row::{Cohort, SampleDerivatives};
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::total;
use crate::numeric::{Buffer, Claim};

/// The curved rows are copied if they are less than this fraction of all.
const FEW_CURVED: f64 = 0.4;

/// Some rows of a design, which have all of its curvature.
pub struct CurvedPart {
    pub design: Design,
    pub curvature: ScoreHessian,
    _memory: Option<Claim>,
}

pub enum ScoreHessian {
    Diagonal(Buffer<f64>),
    /// Each row's block is diag(d) - d d' / sum(d), where d are its `shares`.
    Classes {
        shares: Buffer<f64>,
        classes: usize,
    },
    /// The cohort's, times `share`.
    Cohort {
        cohort: Cohort,
        share: f64,
        rows: usize,
    },
}

impl ScoreHessian {
    /// Multiplies the entries of a vector for some `rows` by it. A cohort takes all rows at once.
    pub fn apply(&self, rows: Range<usize>, vector: &mut [f64]) {
        match *self {
            Self::Diagonal(ref all) => {
                izip!(vector, &all[rows]).for_each(|(entry, by)| *entry *= by)
            }
            Self::Classes { ref shares, classes } => {
                let shares = shares[rows.start * classes..].chunks_exact(classes);
                for (row, shares) in izip!(vector.chunks_exact_mut(classes), shares) {
                    let mean = dot(row, shares) / total(shares).max(f64::MIN_POSITIVE);
                    izip!(row, shares).for_each(|(entry, share)| *entry = share * (*entry - mean));
                }
            }
            Self::Cohort { ref cohort, share, rows } => {
                let mut product = vec![0.0; rows];
                cohort.product(vector, &mut product);
                izip!(vector, product).for_each(|(entry, product)| *entry = share * product);
            }
        }
    }

    /// X' H X times `vector`.
    pub fn between(&self, design: &Design, outputs: usize, vector: &[f64]) -> Result<Vec<f64>> {
        if let Self::Cohort { rows, .. } = *self {
            let mut by_row = design.times(vector)?;
            self.apply(0..rows, &mut by_row);
            return design.transposed_times(&by_row);
        }
        let (product, _) = design.products(outputs).round_trip(vector, |rows, by_row| {
            self.apply(rows, by_row);
            0.0
        })?;
        Ok(product)
    }

    /// For each row and output.
    pub fn diagonal(&self) -> Vec<f64> {
        match *self {
            Self::Diagonal(ref all) => all.to_vec(),
            Self::Classes { ref shares, classes } => (shares.chunks_exact(classes))
                .flat_map(|shares| {
                    let sum = total(shares).max(f64::MIN_POSITIVE);
                    shares.iter().map(move |share| share * (1.0 - share / sum))
                })
                .collect(),
            Self::Cohort { ref cohort, share, rows } => {
                let mut diagonal = vec![0.0; rows];
                cohort.diagonal(&mut diagonal);
                diagonal.into_iter().map(|entry| share * entry).collect()
            }
        }
    }

    /// For each row, the mean over its outputs.
    pub fn mean_diagonal(&self, outputs: usize) -> Vec<f64> {
        self.diagonal()
            .chunks_exact(outputs)
            .map(|row| row.iter().sum::<f64>() / outputs as f64)
            .collect()
    }

    /// The rows of `design` that are curved, if they are few enough to repay a copy.
    pub fn curved_part(&self, design: &Design, outputs: usize) -> Result<Option<CurvedPart>> {
        let rows = self.mean_diagonal(outputs).iter().positions(|&entry| entry > 0.0).collect_vec();
        if rows.is_empty() || rows.len() as f64 >= FEW_CURVED * design.rows() as f64 {
            return Ok(None);
        }
        let _memory =
            design.context().claim(2 * rows.len() * design.entries().div_ceil(design.rows()))?;
        let design = design.select_rows(&rows, design.context())?;
        Ok(self.select(&rows, design.padded_rows()).map(|curvature| CurvedPart {
            design,
            curvature,
            _memory,
        }))
    }

    /// Its part for these `rows`, padded to `length` of them. A cohort has no parts.
    fn select(&self, rows: &[usize], length: usize) -> Option<Self> {
        let part = |all: &[f64], width: usize| {
            let entries = rows.iter().flat_map(|row| &all[row * width..][..width]).copied();
            Buffer::collect(length * width, entries.pad_using(length * width, |_| 0.0))
        };
        match *self {
            Self::Diagonal(ref all) => Some(Self::Diagonal(part(all, 1))),
            Self::Classes { ref shares, classes } => {
                Some(Self::Classes { shares: part(shares, classes), classes })
            }
            Self::Cohort { .. } => None,
        }
    }
}
