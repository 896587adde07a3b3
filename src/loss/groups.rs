//! Reducing each group of samples alone.

use super::normaliser::Normaliser;
use super::{GroupLoss, Reduction};
use crate::error::Result;
use crate::numeric::Tensor;

/// The distinct ids of a batch, and which of them each sample has.
pub(super) struct Groups {
    ids: Vec<u64>,
    members: Vec<usize>,
}

impl Groups {
    pub fn new(group: &Tensor<'_>, samples: &[usize]) -> Result<Self> {
        let count = samples.iter().product::<usize>();
        if !group.has_shape(samples) && !group.has_shape(&[count]) {
            return Err(
                group.refuse_shape("group", format_args!("have one id a sample, {samples:?}"))
            );
        }
        let read = |sample| {
            let id = group.integer(sample).and_then(|id| u64::try_from(id).ok());
            let allowed = "ids must be whole numbers of at least 0, \
                sent as int64 if a float cannot tell them apart";
            id.ok_or_else(|| group.refuse("group", sample, allowed))
        };
        let given = (0..count).map(read).collect::<Result<Vec<u64>>>()?;
        let dense = given.iter().all(|&id| id < count as u64);
        Ok(if dense { Self::by_table(&given) } else { Self::by_sorting(&given) })
    }

    /// Finds the groups through a table, which takes ids below the number of samples.
    fn by_table(given: &[u64]) -> Self {
        const ABSENT: usize = usize::MAX;
        let mut places = vec![ABSENT; given.iter().max().map_or(0, |&id| id as usize + 1)];
        for &id in given {
            places[id as usize] = 0;
        }
        let mut ids = Vec::new();
        for (id, place) in places.iter_mut().enumerate().filter(|(_, place)| **place != ABSENT) {
            *place = ids.len();
            ids.push(id as u64);
        }
        Self { ids, members: given.iter().map(|&id| places[id as usize]).collect() }
    }

    fn by_sorting(given: &[u64]) -> Self {
        let mut ids = given.to_vec();
        ids.sort_unstable();
        ids.dedup();
        let members = given.iter().map(|id| ids.partition_point(|other| other < id)).collect();
        Self { ids, members }
    }

    /// Reduces the samples' unweighted `values`. Each is multiplied by its entry of `weights`, and
    /// adds its entry of `counts` to its group's total weight.
    pub fn reduce(
        &self,
        reduction: Reduction,
        values: &[f64],
        weights: &[f64],
        counts: &[f64],
    ) -> Result<Vec<GroupLoss>> {
        let mut groups: Vec<_> =
            self.ids.iter().map(|&id| GroupLoss { id, loss: 0.0, total_weight: 0.0 }).collect();
        for (&member, count) in self.members.iter().zip(counts) {
            groups[member].total_weight += count;
        }
        let normalisers: Vec<_> = groups
            .iter()
            .map(|group| Normaliser::new::<f64>(reduction, group.total_weight))
            .collect();
        for ((&member, weight), value) in self.members.iter().zip(weights).zip(values) {
            groups[member].loss += weight * normalisers[member].unit * value;
        }
        for (group, normaliser) in groups.iter_mut().zip(normalisers) {
            let weightless = reduction == Reduction::Mean && group.total_weight == 0.0;
            group.loss = if weightless { 0.0 } else { normaliser.finish(group.loss)? };
        }
        Ok(groups)
    }
}
