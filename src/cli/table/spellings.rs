//! Labels that are numbers, such as ids and years, which programs spell in different ways.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::cells::{self, Mark, Text};
use super::frame::{FrameColumn, Group, Values};
use crate::cli::text::{note, quoted};
use crate::numeric::float_rank;

/// From here on, two ids may be the same double.
const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// What tells the number in `label` from all others, if it is one.
fn value_of(label: &str, mark: Option<Mark>) -> Option<i64> {
    let number = mark.map_or_else(|| cells::any_number(label), |mark| cells::number(label, mark));
    number.filter(|number| number.abs() < EXACT_INTEGERS).map(float_rank)
}

impl Values {
    /// Labels as they are spelled. If all are numbers, the levels are in order of value.
    pub(super) fn ids(text: &Text) -> Self {
        let mut groups = Group::by_label(text, "level");
        groups.sort_by(|a, b| a.label.cmp(&b.label));
        let value = |group: &Group| value_of(group.label.as_deref()?, None);
        if groups.iter().all(|group| value(group).is_some()) {
            groups.sort_by_cached_key(value);
            if let Some([one, other]) =
                groups.windows(2).find(|pair| value(&pair[0]) == value(&pair[1]))
            {
                let [one, other] = [one, other].map(|own| quoted(text.cells[own.rows[0]]));
                note(format!(
                    "column {} is read as labels, so {one} and {other} are different levels",
                    quoted(text.name)
                ));
            }
        }
        Self::of_groups(groups)
    }
}

impl FrameColumn {
    /// Replaces each label that is none of the `known` levels by the only one that is the same
    /// number, as 2020 is for 2020.0. Gives the first such label, and its level.
    pub fn respell(&mut self, known: &HashSet<&str>, mark: Option<Mark>) -> Option<[String; 2]> {
        let Values::Labels { codes, levels } = &mut self.values else { return None };
        if levels.iter().all(|label| known.contains(label.as_str())) {
            return None;
        }
        let by_value: HashMap<i64, Vec<&str>> = known
            .iter()
            .filter_map(|&level| Some((value_of(level, None)?, level)))
            .into_group_map();
        let (mut first, mut distinct) = (None, indexmap::IndexSet::new());
        let places = levels.drain(..).map(|label| {
            let same = value_of(&label, mark).and_then(|value| by_value.get(&value));
            let level = match same.map(Vec::as_slice) {
                Some(&[level]) if !known.contains(label.as_str()) => {
                    first.get_or_insert([label, level.to_owned()]);
                    level.to_owned()
                }
                _ => label,
            };
            distinct.insert_full(level).0 as i32
        });
        let places = places.collect_vec();
        codes.iter_mut().for_each(|code| *code = places[*code as usize]);
        levels.extend(distinct);
        first
    }
}
