//! Reducing each group of samples alone.

use std::ops::Range;

use indexmap::IndexSet;
use itertools::{Itertools, izip};

use super::Reduction;
use super::normaliser::Normaliser;
use crate::error::Result;
use crate::numeric::slices::every;
use crate::numeric::{Buffer, Context, Tensor, chunks, dispatch, stale_buffer};

/// Ids are read so many at a time, which stay in the first cache.
const CHUNK: usize = 1 << 11;
/// And checked in tasks of so many.
const TASK: usize = 1 << 16;
/// What a group's weight starts at. Adding any weight, even 0, clears the sign.
const UNSEEN: f64 = -0.0;
/// Under a total weight below this, a weight times a value may have underflowed.
const TINY: f64 = 1e-30;

/// Each group reduced alone, in ascending order of id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupLosses {
    /// The ids that the batch gave them. None is negative.
    pub ids: Vec<i64>,
    /// Their losses under the batch's reduction.
    pub losses: Vec<f64>,
    /// The sums of their kept samples' weights.
    pub total_weights: Vec<f64>,
}

/// One group, reduced alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupLoss {
    /// The id that the batch gave it.
    pub id: u64,
    /// Its loss under the batch's reduction.
    pub loss: f64,
    /// The sum of its kept samples' weights.
    pub total_weight: f64,
}

impl GroupLosses {
    /// The groups one by one.
    pub fn iter(&self) -> impl Iterator<Item = GroupLoss> {
        izip!(&self.ids, &self.losses, &self.total_weights)
            .map(|(&id, &loss, &total_weight)| GroupLoss { id: id as u64, loss, total_weight })
    }
}

/// Each sample's place in a table of groups.
pub(super) struct Groups<'a> {
    places: Tensor<'a>,
    count: usize,
    /// The id at each place. Ids below the number of samples are their own places, and need no list.
    ids: Option<Vec<i64>>,
}

/// What each sample's value is multiplied by, and what it adds to its group's total weight.
#[derive(Clone, Copy)]
pub(super) struct Weighting<'a> {
    pub weights: &'a [f64],
    pub counts: &'a [f64],
}

impl<'a> Groups<'a> {
    pub fn new(group: &Tensor<'a>, samples: &[usize], context: &Context) -> Result<Self> {
        let count = samples.iter().product::<usize>();
        if !group.has_shape(samples) && !group.has_shape(&[count]) {
            return Err(
                group.refuse_shape("group", format_args!("have one id a sample, {samples:?}"))
            );
        }
        let largest = context.map(chunks(count, TASK), |task| largest_id(group, task, context))?;
        let past_largest = largest.into_iter().max().map_or(0, |id| id as u64 + 1);
        if past_largest <= count as u64 {
            return Ok(Self { places: group.clone(), count: past_largest as usize, ids: None });
        }
        let mut ids = IndexSet::<i64, foldhash::fast::RandomState>::default();
        let mut places = Buffer::stale(count);
        for (start, places) in (0..).step_by(TASK).zip(places.chunks_mut(TASK)) {
            context.proceed()?;
            group.copy_integers(start, places);
            places.iter_mut().for_each(|id| *id = ids.insert_full(*id).0 as i64);
        }
        Ok(Self { places: places.into(), count: ids.len(), ids: Some(ids.into_iter().collect()) })
    }

    /// Reduces the samples' unweighted `values`. With no `weighting`, each counts once.
    pub fn reduce(
        &self,
        reduction: Reduction,
        values: &[f64],
        weighting: Option<Weighting<'_>>,
    ) -> Result<GroupLosses> {
        let mut table = self.sums(values, weighting, |_| 1.0);
        let (is_mean, sums) = (reduction == Reduction::Mean, table.as_chunks_mut::<2>().0);
        if every(sums, |[sum, total]| sum.is_finite() & !(0.0 < total && total < TINY)) {
            let mean = |[sum, total]: [f64; 2]| if total > 0.0 { sum / total } else { 0.0 };
            return Ok(self.listed(sums, |own| if is_mean { mean(own) } else { own[0] }));
        }
        let normalisers = sums.iter().map(|&[_, total]| Normaliser::new::<f64>(reduction, total));
        let normalisers = normalisers.collect_vec();
        let scaled = self.sums(values, weighting, |place| normalisers[place].unit);
        for ([loss, total], &[sum, _], normaliser) in
            izip!(&mut *sums, scaled.as_chunks().0, normalisers)
        {
            *loss = if is_mean && *total == 0.0 { 0.0 } else { normaliser.finish(sum)? };
        }
        Ok(self.listed(sums, |[loss, _]| loss))
    }

    /// The groups that have any sample, each with the `loss` of its `sums`.
    fn listed(&self, sums: &[[f64; 2]], loss: impl Fn([f64; 2]) -> f64) -> GroupLosses {
        let (mut ids, mut losses, mut total_weights) =
            (stale_buffer(sums.len()), stale_buffer(sums.len()), stale_buffer(sums.len()));
        let mut count = 0;
        // An unseen group is overwritten by the next, as a branch here would be taken at random.
        let add = |(id, place): (i64, usize)| {
            (ids[count], losses[count], total_weights[count]) =
                (id, loss(sums[place]), sums[place][1]);
            count += usize::from(sums[place][1].is_sign_positive());
        };
        match &self.ids {
            None => izip!(0.., 0..sums.len()).for_each(add),
            Some(given) => izip!(given.iter().copied(), 0..).sorted_unstable().for_each(add),
        }
        ids.truncate(count);
        losses.truncate(count);
        total_weights.truncate(count);
        GroupLosses { ids, losses, total_weights }
    }

    /// For each place in turn, its weighted sum times its `unit`, and its total weight.
    fn sums(
        &self,
        values: &[f64],
        weighting: Option<Weighting<'_>>,
        unit: impl Fn(usize) -> f64,
    ) -> Buffer<f64> {
        let mut table = Buffer::stale(2 * self.count);
        let sums = table.as_chunks_mut::<2>().0;
        sums.fill([0.0, UNSEEN]);
        let (mut places, ones) = ([0; CHUNK], [1.0; CHUNK]);
        for range in chunks(values.len(), CHUNK) {
            self.places.copy_integers(range.start, &mut places[..range.len()]);
            let (weights, counts) = weighting.map_or((&ones[..], &ones[..]), |given| {
                (&given.weights[range.clone()], &given.counts[range.clone()])
            });
            for (&place, value, weight, count) in izip!(&places, &values[range], weights, counts) {
                let [sum, total] = &mut sums[place as usize];
                *sum += weight * unit(place as usize) * value;
                *total += count.abs();
            }
        }
        table
    }
}

/// Refuses an id in `task` that is no whole number, or negative.
fn largest_id(group: &Tensor<'_>, task: Range<usize>, context: &Context) -> Result<i64> {
    let (mut ids, mut largest) = ([0; CHUNK], 0);
    for start in task.clone().step_by(CHUNK) {
        let ids = &mut ids[..CHUNK.min(task.end - start)];
        let are_whole = group.copy_integers(start, ids);
        let (signs, most) = dispatch!(context.isa(), _simd => {
            ids.iter().fold((0, 0), |(signs, most), &id| (signs | id, id.max(most)))
        });
        if !are_whole || signs < 0 {
            let is_valid = |&sample: &usize| group.integer(sample).is_some_and(|id| id >= 0);
            let allowed = "ids must be whole numbers of at least 0, \
                sent as int64 if a float cannot tell them apart";
            return Err(group.refuse(
                "group",
                start + (start..).take_while(is_valid).count(),
                allowed,
            ));
        }
        largest = largest.max(most);
    }
    Ok(largest)
}
