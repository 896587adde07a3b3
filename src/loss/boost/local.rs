//! Boosting with a scale that follows each row's neighbours.
//!
//! A robust gradient moves a row by about one scale a round, so under one scale for all, a group
//! that lies a thousand scales from the rest is never reached. Here rows with similar predictions
//! form a block, which moves together by its own residuals. docs/api.md has the formulas.

use std::ops::Range;

use itertools::{Itertools, izip};

use crate::error::Result;
use crate::loss::PointwiseLoss;
use crate::loss::pointwise::Span;
use crate::numeric::{Context, weighted_quantile};

/// The rows in a block: enough for a steady median, and at least `TAIL_ROWS` beyond a tail's quantile.
const BLOCK_ROWS: f64 = 50.0;
const TAIL_ROWS: f64 = 2.0;
/// Fewer rows than this could be outliers that the trees have set apart, so they join a neighbour.
const LEAST_ROWS: usize = 20;
/// A row one scale out asks for a step of this many scales. Longer steps overfit, and shorter ones
/// need more rounds.
const STRIDE: f64 = 1.5;
/// A redescending loss is wider, so its slope goes on rising for longer. This keeps its longest
/// step near Huber's.
const REDESCENDING_STRIDE: f64 = 1.0;
/// The curvature of a row at the usual scale, and the least fraction of that which any row has.
const CURVATURE: f64 = 0.5;
const LEAST_CURVATURE: f64 = 0.25;
/// A row this many of its block's scales out is wild even there, and moves at the usual scale.
const WILD: f64 = 1e3;
/// A block is far if its residuals are this many times the distance that it has come so far.
const FAR: f64 = 100.0;
/// The far blocks are one group if their predictions spread over less than this fraction of that distance.
const TOGETHER: f64 = 0.1;
/// Beyond this quantile, a few outliers in a leaf outweigh its other rows.
const TAIL: f64 = 0.25;

/// One row of one output.
#[derive(Clone, Copy)]
pub(super) struct BoostRow {
    /// The row's index in the prediction.
    pub place: usize,
    pub prediction: f64,
    pub residual: f64,
    /// The row's weight, which is above 0.
    pub weight: f64,
}

struct ScaleBlock {
    rows: Range<usize>,
    /// The residual that all its rows share, and the size of what is left.
    shift: f64,
    scale: f64,
}

/// Calls `write` with each row's place, gradient and curvature. `loss` has its widths for residuals
/// of size 1, and is least at the quantile `tau`.
pub(super) fn boost(
    mut rows: Vec<BoostRow>,
    loss: &PointwiseLoss,
    tau: f64,
    context: &Context,
    mut write: impl FnMut(usize, f64, f64),
) -> Result<()> {
    rows.sort_by(|a, b| a.prediction.total_cmp(&b.prediction));
    let mut blocks =
        context.map(cut(&rows, tau), |range| Ok(ScaleBlock::new(&rows, range, tau)))?;
    let weight_of =
        |block: &ScaleBlock| rows[block.rows.clone()].iter().map(|row| row.weight).sum();
    let usual = size(blocks.iter().map(|block| (block.scale, weight_of(block)))).unwrap_or(1.0);
    blocks.iter_mut().filter(|block| block.scale == 0.0).for_each(|block| block.scale = usual);
    if tau.min(1.0 - tau) < TAIL {
        distrust_scattered(&rows, &mut blocks, usual, if tau > 0.5 { 1.0 } else { -1.0 });
    }

    let psi = |errors: &[f64]| {
        let (zeros, mut slopes) = (vec![0.0; errors.len()], vec![0.0; errors.len()]);
        loss.run(context.isa(), Span { gradient: &mut slopes, ..Span::new(errors, &zeros) });
        slopes
    };
    let at_one = psi(&[1.0, -1.0]);
    let stride =
        if loss.is_convex() { STRIDE } else { REDESCENDING_STRIDE } / at_one[0].max(-at_one[1]);
    for block in blocks {
        context.proceed()?;
        let rows = &rows[block.rows];
        let errors = rows
            .iter()
            .map(|row| ((row.residual - block.shift) / block.scale).clamp(f64::MIN, f64::MAX));
        let errors = errors.collect_vec();
        for (row, error, psi) in izip!(rows, &errors, psi(&errors)) {
            let (shift, scale) = match error.abs() > WILD {
                true => (block.shift.clamp(-usual, usual), block.scale.min(usual)),
                false => (block.shift, block.scale),
            };
            let curvature = CURVATURE * row.weight * (usual / scale).clamp(LEAST_CURVATURE, 1.0);
            write(row.place, curvature * (shift + stride * scale * psi), curvature);
        }
    }
    Ok(())
}

/// Cuts the sorted `rows` into blocks of about equal length, but never between equal predictions.
fn cut(rows: &[BoostRow], tau: f64) -> Vec<Range<usize>> {
    let count = rows.len() as f64;
    let blocks =
        (count / BLOCK_ROWS.max((TAIL_ROWS / tau.min(1.0 - tau)).round())).floor().max(1.0);
    let (mut starts, mut start, mut last) = (vec![0], 0, 0.0);
    for tied in rows.chunk_by(|a, b| a.prediction == b.prediction) {
        let block = (blocks * (start as f64 + tied.len() as f64 / 2.0) / count).floor();
        let room = (start - starts[starts.len() - 1]).min(rows.len() - start);
        if block != last && room >= LEAST_ROWS {
            starts.push(start);
        }
        (start, last) = (start + tied.len(), block);
    }
    starts.into_iter().chain([rows.len()]).tuple_windows().map(|(start, end)| start..end).collect()
}

impl ScaleBlock {
    fn new(all: &[BoostRow], range: Range<usize>, tau: f64) -> Self {
        let rows = &all[range.clone()];
        let about = |shift: f64| size(rows.iter().map(|row| (row.residual - shift, row.weight)));
        let mut residuals = rows.iter().map(|row| (row.residual, row.weight)).collect_vec();
        // A tail's quantile may sit on outliers, so the shift goes no farther than the median agrees.
        let median = weighted_quantile(&mut residuals, 0.5);
        let at_tau = if tau == 0.5 { median } else { weighted_quantile(&mut residuals, 1.0 - tau) };
        let shift = at_tau.clamp(median.min(0.0), median.max(0.0));
        // Near its place a block has no shift, so that it settles where the loss itself is least.
        match about(shift).unwrap_or(0.0) {
            scale if shift.abs() > scale => Self { rows: range, shift, scale },
            _ => Self { rows: range, shift: 0.0, scale: about(0.0).unwrap_or(0.0) },
        }
    }
}

/// Takes the far blocks on the tail's `side` for outliers, unless their rows have moved together.
/// Trees move a real group as one, and pick outliers off one by one.
fn distrust_scattered(rows: &[BoostRow], blocks: &mut [ScaleBlock], usual: f64, side: f64) {
    let lead = |row: &BoostRow| side * (row.prediction - rows[rows.len() / 2].prediction);
    let mut far = blocks
        .iter_mut()
        .filter(|block| {
            let lead = lead(&rows[block.rows.start.midpoint(block.rows.end)]);
            lead > 0.0 && block.shift.abs().max(block.scale) > FAR * (usual + lead)
        })
        .collect_vec();
    let leads = far.iter().flat_map(|block| &rows[block.rows.clone()]).map(lead).collect_vec();
    let quartile = |which: usize| leads[leads.len() * which / 4];
    if !leads.is_empty() && (quartile(3) - quartile(1)).abs() > TOGETHER * quartile(2) {
        far.iter_mut().for_each(|block| (block.shift, block.scale) = (0.0, usual));
    }
}

/// The weighted median of the sizes of those `(value, weight)` pairs that are not 0.
fn size(pairs: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let sizes = pairs
        .filter(|pair| pair.0 != 0.0)
        .map(|(value, weight)| (value.abs().min(f64::MAX), weight));
    let mut sizes = sizes.collect_vec();
    (!sizes.is_empty()).then(|| weighted_quantile(&mut sizes, 0.5))
}
