//! Medians and quantiles in linear time.

/// The median of `values`, which must not be empty. Reorders them.
pub fn median(values: &mut [f64]) -> f64 {
    let even = values.len().is_multiple_of(2);
    let (below, &mut upper, _) = values.select_nth_unstable_by(values.len() / 2, f64::total_cmp);
    if even {
        below.iter().copied().fold(f64::NEG_INFINITY, f64::max).midpoint(upper)
    } else {
        upper
    }
}

/// The value at which the running weight of `(value, weight)` pairs passes `share` of the total,
/// or the mean of two neighbours where it lands there exactly. Weights are positive. Reorders the
/// pairs, which must not be empty.
pub fn weighted_quantile(mut pairs: &mut [(f64, f64)], share: f64) -> f64 {
    let weight_of = |pairs: &[(f64, f64)]| pairs.iter().map(|pair| pair.1).sum::<f64>();
    let total = weight_of(pairs);
    let mut wanted = total * share;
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

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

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
