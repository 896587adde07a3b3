//! Order: medians and quantiles in linear time, and the ranks of floats.

/// The median of `values`, which must not be empty. Reorders them.
pub fn median(values: &mut [f64]) -> f64 {
    plain_quantile(values, 0.5)
}

/// As [`weighted_quantile`], where all weights are equal.
pub fn plain_quantile(values: &mut [f64], fraction: f64) -> f64 {
    let place = fraction * values.len() as f64;
    let lands = (place - place.round()).abs() <= 4.0 * f64::EPSILON * place;
    let rank = if lands { place.round() } else { place } as usize;
    let (upper, even) = (rank.min(values.len() - 1), lands && 0 < rank && rank < values.len());
    match middle_band(values) {
        Some((below, mut band)) if below < upper && upper < below + band.len() => {
            middle(&mut band, upper - below, even)
        }
        _ => middle(values, upper, even),
    }
}

/// The value that would stand at `rank` if `values` were sorted. Those before it end up no larger.
pub fn ranked(values: &mut [f64], rank: usize) -> f64 {
    // Integers compare faster, and this flip orders the bits as it does the floats.
    let flip = |bits: &mut i64| *bits ^= (*bits >> 63) & i64::MAX;
    let keys: &mut [i64] = bytemuck::cast_slice_mut(values);
    keys.iter_mut().for_each(flip);
    keys.select_nth_unstable(rank);
    keys.iter_mut().for_each(flip);
    values[rank]
}

fn middle(values: &mut [f64], rank: usize, even: bool) -> f64 {
    let upper = ranked(values, rank);
    if even {
        values[..rank].iter().copied().fold(f64::NEG_INFINITY, f64::max).midpoint(upper)
    } else {
        upper
    }
}

/// For many values, the tenth or so that a sample puts around the median, and how many lie below.
fn middle_band(values: &[f64]) -> Option<(usize, Vec<f64>)> {
    const SAMPLE: usize = 1024;
    let stride = Some(values.len() / SAMPLE).filter(|&stride| stride >= 8)?;
    let mut sample: Vec<f64> =
        (0..SAMPLE).map(|index| values[index * stride + index % stride]).collect();
    let [low, high] = [SAMPLE / 2 - 50, SAMPLE / 2 + 50].map(|rank| ranked(&mut sample, rank));
    let (mut band, mut length, mut below) = (vec![0.0; values.len() / 4], 0, 0);
    // Every value is written and few are kept, as a branch here would be mispredicted.
    for &value in values {
        *band.get_mut(length)? = value;
        length += usize::from((value >= low) & (value <= high));
        below += usize::from(value < low);
    }
    band.truncate(length);
    Some((below, band))
}

/// The value at which the running weight of `(value, weight)` pairs passes `fraction` of the total,
/// or the mean of two neighbours where it lands there exactly. Weights are positive. Reorders the
/// pairs, which must not be empty.
pub fn weighted_quantile(mut pairs: &mut [(f64, f64)], fraction: f64) -> f64 {
    let weight_of = |pairs: &[(f64, f64)]| pairs.iter().map(|pair| pair.1).sum::<f64>();
    let total = weight_of(pairs);
    let mut wanted = total * fraction;
    // Weights such as 0.1 land on half only up to rounding, which must not depend on their order.
    let slack = total * f64::EPSILON * (pairs.len() as f64).sqrt();
    let mut next_above = None;
    loop {
        let (below, &mut (value, weight), above) =
            pairs.select_nth_unstable_by(pairs.len() / 2, |a, b| a.0.total_cmp(&b.0));
        let weight_below = weight_of(below);
        let surplus = weight_below + weight - wanted;
        if !below.is_empty() && weight_below >= wanted - slack {
            (pairs, next_above) = (below, Some(value));
        } else if surplus.abs() <= slack {
            let next = above.iter().map(|pair| pair.0).reduce(f64::min).or(next_above);
            return value.midpoint(next.unwrap_or(value));
        } else if surplus > 0.0 || above.is_empty() {
            return value;
        } else {
            (pairs, wanted) = (above, -surplus);
        }
    }
}

/// A float's place among all floats. Halving a range of places closes it in at most 64 steps.
pub fn float_rank(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    if value < 0.0 { -magnitude } else { magnitude }
}

/// The inverse of [`float_rank`].
pub fn float_at(rank: i64) -> f64 {
    f64::from_bits(rank.unsigned_abs()).copysign(rank as f64)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn the_median_of_many_is_exact_whatever_their_order_or_ties() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for (length, levels) in itertools::iproduct!([8_192, 20_001, 20_480], [3, 1 << 30]) {
            let random: Vec<f64> =
                (0..length).map(|_| rng.random_range(0..levels).into()).collect();
            // The sample sees only the first kind of value here, and misleads.
            let periodic = (0..length)
                .map(|i| if i % 20 == i / 20 % 20 { -f64::from(i) } else { i.into() })
                .collect();
            for mut values in [random, periodic] {
                let got = median(&mut values.clone());
                values.sort_by(f64::total_cmp);
                assert_eq!(got, (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0);
            }
        }
    }

    #[test]
    fn weights_count_as_repeats_whatever_their_unit() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
        for length in (1..40).cycle().take(2000) {
            let counts: Vec<(f64, usize)> = (0..length)
                .map(|_| (rng.random_range(0..20).into(), rng.random_range(1..4)))
                .collect();
            let mut repeated: Vec<f64> =
                counts.iter().flat_map(|&(x, count)| vec![x; count]).collect();
            let got = median(&mut repeated);
            repeated.sort_by(f64::total_cmp);
            let want = (repeated[(repeated.len() - 1) / 2] + repeated[repeated.len() / 2]) / 2.0;
            assert_eq!(got, want);
            for unit in [1.0, 0.1] {
                let mut pairs: Vec<_> =
                    counts.iter().map(|&(x, count)| (x, count as f64 * unit)).collect();
                assert_eq!(weighted_quantile(&mut pairs, 0.5), want);
            }
        }
    }
}
