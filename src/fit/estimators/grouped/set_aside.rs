//! Absorbed levels that fit their rows whatever the coefficients are.
//!
//! A level of one row passes through it. One whose counts are all 0 falls without bound. Neither says
//! anything of the coefficients, so they are fitted last. Taking one out may leave another such.

use std::ops::Range;

use itertools::{Itertools, izip};

use crate::error::{Error, Reason, Result, listed};
use crate::fit::data::{Layout, Rows};
use crate::fit::design::RowsByCode;
use crate::fit::estimators::Estimate;
use crate::fit::warning::{Concern, Warning};
use crate::loss::pointwise::{LossVariable, Span};
use crate::loss::{Link, PointwiseLoss};
use crate::numeric::Context;
use crate::numeric::linear_algebra::add_scaled;

/// The score that stands for an infinite one: a mean or a chance of 1e-13. It is also the standard
/// error of an effect that the rows do not bound.
pub const FAR: f64 = 30.0;
/// A score is a loss's minimum if Newton's step from it is shorter than this.
const AT_MINIMUM: f64 = 1e-8;

/// The score, with no offset, that each kept row would choose if it had a level to itself.
pub struct RowOptima {
    /// Infinite if the row's loss falls all the way, and NaN if that is not known.
    scores: Vec<f64>,
    /// The variance of each such score, over the dispersion.
    variances: Option<Vec<f64>>,
}

impl RowOptima {
    /// For a loss of the residual that is least at 0.
    pub fn of_residuals(rows: &Rows<'_>) -> Self {
        let precisions = rows.data.per_row.precision.as_ref().map(|own| rows.gather(own));
        Self {
            scores: rows.gather(&rows.target),
            variances: precisions.map(|all| all.into_iter().map(f64::recip).collect()),
        }
    }

    /// For any `loss`, of which each row's target is the mean of so many `precisions`.
    pub fn new(
        loss: &PointwiseLoss,
        rows: &Rows<'_>,
        targets: &[f64],
        precisions: Option<&[f64]>,
        context: &Context,
    ) -> Self {
        if loss.variable() == LossVariable::Residual && loss.composition().is_none() {
            return Self::of_residuals(rows);
        } else if loss.link() == Link::Identity {
            return Self { scores: vec![f64::NAN; targets.len()], variances: None };
        }
        // The label -1 is the chance 0.
        let mut scores =
            targets.iter().map(|target| loss.link().score(target.max(0.0))).collect_vec();
        let points = scores
            .iter()
            .map(|&score| if score.is_finite() { score } else { FAR.copysign(score) })
            .collect_vec();
        let [mut slopes, mut variances] = [(); 2].map(|()| vec![0.0; targets.len()]);
        loss.run(
            context.isa(),
            Span { gradient: &mut slopes, hessian: &mut variances, ..Span::new(&points, targets) },
        );
        for (row, (score, slope, variance)) in
            izip!(&mut scores, slopes, &mut variances).enumerate()
        {
            // A smoothed label, say, has its minimum elsewhere.
            let is_least = if score.is_finite() {
                slope.abs() <= AT_MINIMUM * *variance
            } else {
                slope * score.signum() <= 0.0
            };
            let offset = rows.offset.map_or(0.0, |offset| offset.get(rows.kept[row]));
            *score = if is_least { *score - offset } else { f64::NAN };
            *variance = (*variance * precisions.map_or(1.0, |all| all[row])).recip();
        }
        Self { scores, variances: Some(variances) }
    }
}

/// A level that was taken out, with its rows.
struct Removal {
    term: usize,
    level: usize,
    /// Places in the list of all such rows.
    rows: Range<usize>,
}

/// A row that was taken out: its place in the table, and its entries of [`RowOptima`].
struct RemovedRow {
    row: usize,
    score: f64,
    variance: f64,
}

pub struct SetAside {
    /// For each kept row.
    pub is_set_aside: Vec<bool>,
    removals: Vec<Removal>,
    rows: Vec<RemovedRow>,
}

/// Of the rows that a level has left: all, those that do not fall for ever, and those that do not rise.
#[derive(Clone, Copy, Default)]
struct LevelCounts([u32; 3]);

impl LevelCounts {
    fn of(score: f64) -> [u32; 3] {
        [1, u32::from(score != f64::NEG_INFINITY), u32::from(score != f64::INFINITY)]
    }

    fn is_one_sided(self) -> bool {
        self.0[0] > 0 && self.0[1..].contains(&0)
    }

    fn may_go(self) -> bool {
        self.0[0] == 1 || self.is_one_sided()
    }
}

impl SetAside {
    pub fn find(rows: &Rows<'_>, optima: RowOptima, context: &Context) -> Result<Self> {
        let groups = &rows.layout.groups;
        let code = |term: usize, place: usize| groups[term].codes[rows.kept[place]] as usize;
        let absorbed = groups.iter().positions(|group| group.is_absorbed()).collect_vec();
        let (mut counts, mut waiting) = (vec![Vec::new(); groups.len()], Vec::new());
        for &term in &absorbed {
            let mut own = vec![LevelCounts::default(); groups[term].grouping.count()];
            for (place, &score) in optima.scores.iter().enumerate() {
                izip!(&mut own[code(term, place)].0, LevelCounts::of(score))
                    .for_each(|(sum, part)| *sum += part);
            }
            waiting.extend(own.iter().positions(|own| own.may_go()).map(|level| (term, level)));
            counts[term] = own;
        }
        let mut found = Self {
            is_set_aside: vec![false; rows.kept.len()],
            removals: Vec::new(),
            rows: Vec::new(),
        };
        let mut by_level = groups.iter().map(|_| None).collect_vec();
        waiting.reverse();
        while let Some((term, level)) = waiting.pop() {
            context.proceed()?;
            if !counts[term][level].may_go() {
                continue;
            }
            let sorted = by_level[term].get_or_insert_with(|| {
                let codes =
                    (0..rows.kept.len()).map(|place| code(term, place) as u32).collect_vec();
                RowsByCode::new(&codes, groups[term].grouping.count())
            });
            let left = sorted
                .of(level)
                .iter()
                .copied()
                .filter(|&place| !found.is_set_aside[place])
                .collect_vec();
            let is_repeated = rows.mean_weight.is_none() && rows.count_of(left[0]) > 1.0;
            if !counts[term][level].is_one_sided()
                && (is_repeated || optima.scores[left[0]].is_nan())
            {
                continue;
            }
            found.removals.push(Removal {
                term,
                level,
                rows: found.rows.len()..found.rows.len() + left.len(),
            });
            for place in left {
                let (score, variance) =
                    (optima.scores[place], optima.variances.as_ref().map_or(1.0, |all| all[place]));
                found.is_set_aside[place] = true;
                found.rows.push(RemovedRow { row: rows.kept[place], score, variance });
                for &other in &absorbed {
                    let own = &mut counts[other][code(other, place)];
                    izip!(&mut own.0, LevelCounts::of(score)).for_each(|(sum, part)| *sum -= part);
                    waiting.extend(
                        (other != term && own.may_go()).then(|| (other, code(other, place))),
                    );
                }
            }
        }
        if found.count() == rows.kept.len() {
            let problem = "has no row that its absorbed levels do not fit by themselves: each level has one row, or only counts of 0, or one class. Absorb fewer factors";
            return Err(Error::new(Reason::TooFewRows, "table", problem));
        }
        Ok(found)
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// Gives each such level the effect that fits its rows, the last to be taken out first.
    pub fn fill_in(&self, estimate: &mut Estimate, rows: &Rows<'_>) {
        let (model, groups) = (&mut estimate.model, &rows.layout.groups);
        let deviation = match &model.uncertainty {
            Some(known) if model.link == Link::Identity => known.error_scale,
            _ => estimate.dispersion.unwrap_or(1.0).sqrt(),
        };
        let side = model.coefficients.len() + 1;
        for &Removal { term, level, rows: ref removed } in self.removals.iter().rev() {
            model.groups[term].effects[level] = 0.0;
            let wanted = |own: &RemovedRow| {
                let mut rest = model.intercept;
                rows.data.visit_row(own.row, |column, x| rest += x * model.coefficients[column]);
                rest += izip!(groups, &model.groups)
                    .map(|(codes, group)| codes.effect(&group.effects, own.row))
                    .sum::<f64>();
                let offset = rows.offset.map_or(0.0, |offset| offset.get(own.row));
                (if own.score.is_finite() { own.score } else { FAR.copysign(own.score) - offset })
                    - rest
            };
            let (first, all) =
                (&self.rows[removed.start], self.rows[removed.clone()].iter().map(wanted));
            let effect =
                all.reduce(if first.score < 0.0 { f64::min } else { f64::max }).unwrap_or_default();

            let mut center = vec![1.0; side];
            if let Some(known) =
                model.uncertainty.as_ref().filter(|_| !model.groups[term].centers.is_empty())
            {
                rows.data.read_row(first.row, &mut center[1..]);
                add_scaled(&mut center[1..], -1.0, &known.center);
                for (codes, group) in
                    izip!(groups, &model.groups).filter(|(_, group)| !group.centers.is_empty())
                {
                    let slope = codes.slopes.as_ref().map_or(1.0, |all| all[first.row]);
                    add_scaled(
                        &mut center,
                        -slope,
                        &group.centers[codes.codes[first.row] as usize * side..],
                    );
                }
                add_scaled(&mut model.groups[term].centers[level * side..], 1.0, &center);
            }
            let group = &mut model.groups[term];
            group.effects[level] = effect;
            if let Some(error) = group.errors.get_mut(level) {
                *error = if first.score.is_finite() {
                    (deviation * first.variance.sqrt()).min(f64::MAX)
                } else {
                    FAR
                };
            }
        }
    }

    /// One for the levels of one row, and one for those that have no finite effect.
    pub fn warnings(&self, layout: &Layout) -> impl Iterator<Item = Warning> {
        [true, false].into_iter().filter_map(move |is_finite| {
            let own = || self.removals.iter().filter(move |own| self.rows[own.rows.start].score.is_finite() == is_finite);
            let rows = own().flat_map(|own| &self.rows[own.rows.clone()]).map(|own| own.row).sorted_unstable().collect_vec();
            let counts = own().counts_by(|own| own.term).into_iter().sorted();
            let levels = listed(counts.map(|(term, count)| format!("{count} of {}", layout.groups[term].grouping.factor_names())));
            let message = match is_finite {
                true => format!("some levels have only one row to fit ({levels}). Each fits its row exactly, so those {} rows say nothing of the coefficients", rows.len()),
                false => format!("some levels have only counts of 0, or only one class ({levels}). Their effects have no bound, so their {} rows say nothing of the coefficients, and are fitted at that bound", rows.len()),
            };
            (!rows.is_empty()).then(|| Warning { rows, ..Concern::LevelsSetAside.warning(message) })
        })
    }
}
