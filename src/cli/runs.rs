//! Cutting tensors, labels and sparse matrices into runs of rows, for messages of a bounded size.

use std::ops::Range;

use itertools::Itertools;

use crate::api::pb;

/// A column as int32 and a value as float64, as a LIBSVM file is read.
const ENTRY_BYTES: usize = size_of::<i32>() + size_of::<f64>();

/// Consecutive runs of the rows of `matrix`, whose tensors are in the raw form. Each is one row, or
/// takes up to `most_bytes`, of which a row takes `row_bytes` beside its entries.
pub(super) fn of_sparse(
    matrix: &pb::SparseMatrix,
    row_bytes: usize,
    most_bytes: usize,
) -> Vec<(Range<usize>, pb::SparseMatrix)> {
    let starts = super::backend::numbers(&matrix.row_starts);
    let entries = |rows: &Range<usize>| starts[rows.start] as usize..starts[rows.end] as usize;
    let bytes = |rows: Range<usize>| {
        rows.len() * (row_bytes + size_of::<f64>()) + entries(&rows).len() * ENTRY_BYTES
    };
    let (mut runs, mut first) = (Vec::new(), 0);
    for end in 1..starts.len() {
        if end + 1 < starts.len() && bytes(first..end + 1) <= most_bytes {
            continue;
        }
        let rows = std::mem::replace(&mut first, end)..end;
        let own_starts = starts[rows.start..=end].iter().map(|start| start - starts[rows.start]);
        let mut run = pb::SparseMatrix {
            shape: vec![rows.len() as u32, matrix.shape[1]],
            row_starts: Some(pb::Tensor::raw(&[rows.len() + 1], own_starts.collect())),
            columns: matrix.columns.clone(),
            values: matrix.values.clone(),
        };
        run.columns.iter_mut().chain(&mut run.values).for_each(|all| keep(all, &entries(&rows)));
        runs.push((rows, run));
    }
    runs
}

/// The rows whose `codes` are places in `levels`, with only the levels that they have.
pub(super) fn labels(codes: impl Iterator<Item = usize> + Clone, levels: &[String]) -> pb::Labels {
    let used = codes.clone().unique().sorted().collect_vec();
    let codes = codes.map(|code| used.partition_point(|&own| own < code) as i32).collect_vec();
    pb::Labels {
        values: Vec::new(),
        codes: Some(pb::Tensor::raw(&[codes.len()], codes)),
        levels: used.iter().map(|&code| levels[code].clone()).collect(),
    }
}

/// Cuts `tensor`, which is in the raw form, down to `part` of its first axis.
pub(super) fn keep(tensor: &mut pb::Tensor, part: &Range<usize>) {
    let each = tensor.data.len() / (tensor.shape[0] as usize).max(1);
    tensor.data = tensor.data.slice(part.start * each..part.end * each);
    tensor.shape[0] = part.len() as u32;
}
