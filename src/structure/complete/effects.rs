//! Row and column effects as random effects: how much they vary, and their values before any component.

use itertools::{Itertools, izip};

use super::cells::Cells;
use super::factors::Factors;
use crate::error::Result;
use crate::fit::robust::{huber, median_of};
use crate::numeric::Context;

/// The variances have settled when a round changes each by less than this fraction, far below their own doubt.
const SETTLED: f64 = 1e-2;
const MOST_ROUNDS: usize = 30;
/// Effects are kept if twice their log likelihood ratio is above this, which chance does once in a hundred.
const SIGNIFICANT: f64 = 5.41;
/// A row effect is the same in every column. A column belies that if taking the effects out widens it this much,
/// which chance does not do to one of so many cells.
const WIDER: f64 = 2.0;
const LONG_COLUMN: usize = 30;
/// Row effects are left to a component, which can differ by column, if such columns hold this share of the cells.
const BELYING_SHARE: f64 = 0.1;

pub struct Effects {
    /// With an offset and the effects, and no component.
    pub factors: Factors,
    /// Of the rows' effects and of the columns'. It is 0 for an axis that has none.
    pub variances: [f64; 2],
    /// The standard deviation of the clipped residuals.
    pub noise: f64,
}

/// Backfitting with Huber's weights, and MacKay's (1992) updates of the variances. `None` if
/// neither axis has effects. The noise is taken to be at least `least_noise`.
pub fn estimate(
    cells: &Cells,
    sides: [usize; 2],
    delta: f64,
    least_noise: f64,
    context: &Context,
) -> Result<Option<Effects>> {
    let mut fit = Factors { effects: sides.map(|side| vec![0.0; side]), ..Factors::zero(sides) };
    let (mut variances, mut noise) = ([delta * delta; 2], delta * delta);
    let (mut freedoms, mut evidence, count) = ([0.0; 2], [0.0; 2], cells.count() as f64);
    for _ in 0..MOST_ROUNDS {
        let (before, mut squares) = ([variances[0], variances[1], noise], 0.0);
        for (axis, lines) in cells.0.iter().enumerate() {
            context.proceed()?;
            let ridge = (noise / variances[axis]).min(f64::MAX);
            // Each line's total weight, and the weighted sum of what its effect has to explain.
            let mut sums = vec![(0.0, 0.0); sides[axis]];
            squares = 0.0;
            for (line, (total, sum), effect) in izip!(0.., &mut sums, &fit.effects[axis]) {
                let (others, values) = lines.of(line);
                for (&other, value) in izip!(others, values) {
                    let target = value - fit.effect(1 - axis, other as usize);
                    let residual = target - fit.offset - effect;
                    let weight = huber(residual, delta).1;
                    (*total, *sum) = (*total + weight, *sum + weight * target);
                    squares += (weight * residual).powi(2);
                }
            }
            // The offset and this axis's effects are solved together, as each can stand in for the other.
            let shares = sums.iter().map(|&(total, _)| total / (total + ridge)).collect_vec();
            freedoms[axis] = shares.iter().sum();
            let pooled: f64 = sums.iter().map(|&(total, sum)| sum / (total + ridge)).sum();
            fit.offset = pooled / freedoms[axis].max(f64::MIN_POSITIVE);
            evidence[axis] = 0.0;
            for (effect, &(total, sum)) in izip!(&mut fit.effects[axis], &sums) {
                *effect = (sum - total * fit.offset) / (total + ridge);
                evidence[axis] +=
                    effect.powi(2) * (total + ridge) / noise - (total / ridge).ln_1p();
            }
            let size: f64 = fit.effects[axis].iter().map(|effect| effect * effect).sum();
            // Below this the effects are lost in the rounding of the noise.
            variances[axis] = (size / freedoms[axis]).max(f64::EPSILON * noise);
        }
        let left = (count - freedoms[0] - freedoms[1]).max(1.0);
        noise = (squares / left).max(least_noise * least_noise).max(f64::MIN_POSITIVE);
        if izip!(before, [variances[0], variances[1], noise])
            .all(|(before, now)| (now - before).abs() <= SETTLED * before)
        {
            break;
        }
    }
    if belying_cells(cells, &fit) as f64 > BELYING_SHARE * count {
        evidence[0] = 0.0;
    }
    for (effects, variance, evidence) in izip!(&mut fit.effects, &mut variances, evidence) {
        let is_kept = evidence > SIGNIFICANT && variance.is_normal();
        if !is_kept {
            (*effects, *variance) = (Vec::new(), 0.0);
        }
    }
    Ok((fit.kinds_of_effect() > 0).then(|| Effects {
        factors: fit,
        variances,
        noise: noise.sqrt(),
    }))
}

/// The cells of the columns that the row effects make far wider, as when rows differ by a factor.
fn belying_cells(cells: &Cells, fit: &Factors) -> usize {
    let width = |values: &[f64]| -> f64 {
        let median = median_of(values.iter().copied());
        values.iter().map(|value| (value - median).abs()).sum()
    };
    let is_widened = |&(rows, values): &(&[u32], &[f64])| {
        let rest = izip!(rows, values).map(|(&row, value)| value - fit.effect(0, row as usize));
        values.len() >= LONG_COLUMN && width(&rest.collect_vec()) > WIDER * width(values)
    };
    let columns = (0..fit.sides[1]).map(|column| cells.0[1].of(column));
    columns.filter(is_widened).map(|(rows, _)| rows.len()).sum()
}
