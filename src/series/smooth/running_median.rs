//! The median of the values around each one.

use itertools::Itertools;

/// Each value less the median of the `window` of values around it.
pub fn from_running_median(values: &[f64], window: usize) -> impl Iterator<Item = f64> {
    let mut first = 0;
    let mut sorted = values.iter().copied().take(window).sorted_by(f64::total_cmp).collect_vec();
    values.iter().enumerate().map(move |(place, value)| {
        if place > first + window / 2 && first + window < values.len() {
            let rank =
                |sorted: &[f64], value: f64| sorted.iter().filter(|&&own| own < value).count();
            sorted.remove(rank(&sorted, values[first]));
            sorted.insert(rank(&sorted, values[first + window]), values[first + window]);
            first += 1;
        }
        value - sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    })
}
