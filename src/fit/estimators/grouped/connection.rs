//! Which levels of two absorbed factors are linked by a chain of rows (Abowd, Creecy and Kramarz 2002).

use itertools::{Itertools, izip};

use crate::fit::data::{GroupColumn, Rows};
use crate::fit::warning::{Concern, Warning};

/// The levels of two factors, the first's first, in sets that share no row.
struct Partition {
    /// Each level's set, numbered from 0. A level with no row is in none.
    sets: Vec<Option<u32>>,
    count: usize,
}

impl Partition {
    fn new([first, second]: [&GroupColumn; 2], kept: &[usize]) -> Self {
        let split = first.grouping.count();
        let mut parents = (0..(split + second.grouping.count()) as u32).collect_vec();
        let mut has_rows = vec![false; parents.len()];
        let root = |parents: &mut [u32], mut level: usize| {
            while parents[level] as usize != level {
                parents[level] = parents[parents[level] as usize];
                level = parents[level] as usize;
            }
            level
        };
        for &row in kept {
            let levels = [first.codes[row] as usize, split + second.codes[row] as usize];
            levels.iter().for_each(|&level| has_rows[level] = true);
            let [a, b] = levels.map(|level| root(&mut parents, level));
            parents[a.max(b)] = a.min(b) as u32;
        }
        // A set's root is its first level.
        let (mut sets, mut count) = (Vec::with_capacity(parents.len()), 0);
        for (level, has_rows) in has_rows.into_iter().enumerate() {
            let root = root(&mut parents, level);
            sets.push(if root < level { sets[root] } else { has_rows.then_some(count as u32) });
            count += usize::from(root == level && has_rows);
        }
        Self { sets, count }
    }
}

fn absorbed<'a>(rows: &Rows<'a>) -> Vec<(usize, &'a GroupColumn)> {
    rows.layout.groups.iter().enumerate().filter(|(_, group)| group.is_absorbed()).collect()
}

/// How many of the absorbed levels' columns are independent. It is exact for two factors, and for more
/// it may be a little too high, which errs towards caution.
pub fn rank(rows: &Rows<'_>) -> usize {
    let terms = absorbed(rows);
    let own_rank = |(place, &(_, group)): (usize, &(usize, &GroupColumn))| {
        let mut has_rows = vec![false; group.grouping.count()];
        rows.kept.iter().for_each(|&row| has_rows[group.codes[row] as usize] = true);
        let shared = terms[..place]
            .iter()
            .map(|&(_, earlier)| Partition::new([earlier, group], &rows.kept).count);
        has_rows.into_iter().filter(|&has| has).count() - shared.max().unwrap_or(0)
    };
    terms.iter().enumerate().map(own_rank).sum()
}

/// For the two factors that fall into the most sets, if that is more than one: each one's place among the
/// groups, and its levels' sets. There is a warning unless one of the two is nested in the other.
pub fn sets(rows: &Rows<'_>) -> (Vec<(usize, Vec<u32>)>, Option<Warning>) {
    let pairs = absorbed(rows).into_iter().tuple_combinations();
    let split = pairs
        .map(|(first, second)| ([first, second], Partition::new([first.1, second.1], &rows.kept)));
    let Some((terms, Partition { sets, count })) =
        split.filter(|(_, own)| own.count > 1).max_by_key(|(_, own)| own.count)
    else {
        return (Vec::new(), None);
    };
    let [first, second] = terms.map(|(_, group)| &group.grouping);
    let warning = (count < first.count().min(second.count())).then(|| {
        Concern::Disconnected.warning(format!(
            "the levels of {} and {} fall into {count} sets that share no row. The coefficients allow for that, but effects can only be compared, and levels only be predicted together, within a set",
            first.factor_names(),
            second.factor_names()
        ))
    });
    let sets = sets.into_iter().map(Option::unwrap_or_default).collect_vec();
    let (of_first, of_second) = sets.split_at(first.count());
    (
        izip!(terms, [of_first, of_second])
            .map(|((term, _), sets)| (term, sets.to_vec()))
            .collect(),
        warning,
    )
}
