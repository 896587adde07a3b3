//! A forecast's interval, from the errors that the same forecast made in the past.

use itertools::{Itertools, izip};

use super::backtest::Backtest;
use crate::numeric::distributions::{normal_beyond, t_beyond};
use crate::numeric::linear_algebra::dot;
use crate::numeric::plain_quantile;

/// Long leads have few independent errors. A random walk's growth from the lead before counts as so many more.
const PRIOR_ERRORS: f64 = 3.0;
/// The errors' own quantile and a normal's count equally where so many errors lie beyond it.
const TAIL_ERRORS: f64 = 10.0;

/// For each of the first `leads`, the size of error that is exceeded with the chance `tail` on each side.
/// The `errors` are those of the `backtest`'s hindcasts, and the data are good to about `floor`.
pub fn reaches(
    backtest: &Backtest<'_>,
    errors: &[f64],
    leads: usize,
    floor: f64,
    tail: f64,
) -> Vec<f64> {
    let (normal, mut last) = (normal_beyond(tail), None);
    let each = (0..leads).map(|lead| {
        let at_lead =
            izip!(errors, &backtest.hindcasts).filter(|(_, hindcast)| hindcast.lead == lead);
        let mut sizes = at_lead.map(|(error, _)| error.abs()).collect_vec();
        let count = sizes.len() as f64;
        let mean_square = dot(&sizes, &sizes) / count.max(1.0);
        let independent = count * (backtest.stride as f64 / backtest.leads[lead]).min(1.0);
        let (least, prior) = last.map_or((floor * floor / 12.0, 0.0), |last| (last, PRIOR_ERRORS));
        let degrees = (independent + prior).max(1.0);
        let variance = ((independent * mean_square + prior * 2.0 * least) / degrees).max(least);
        last = Some(variance);

        let mut quantile = normal;
        if mean_square > 0.0 {
            let observed = plain_quantile(&mut sizes, 1.0 - 2.0 * tail) / mean_square.sqrt();
            quantile +=
                (observed - normal) * 2.0 * tail * count / (2.0 * tail * count + TAIL_ERRORS);
        }
        // Student's t allows for the error of the variance.
        variance.sqrt() * quantile * (t_beyond(tail, degrees) / normal).max(1.0)
    });
    each.collect()
}
