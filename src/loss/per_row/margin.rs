//! Hinge losses between the scores of one row.

use itertools::{Itertools, izip};

use super::inputs::IGNORED;
use super::plan::{Plan, Target};
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::non_negative;
use crate::numeric::slices::{sum_pairs, total};
use crate::numeric::{Float, dispatch};

/// The index that ends a list of classes.
const END_OF_LIST: i64 = -1;
/// With up to so many classes present, a pass over the row for each is faster than sorting it.
const FEW_PRESENT: usize = 16;

/// How far `rival` intrudes on the margin below `score`. A masked score is infinitely far behind,
/// even against a masked rival.
#[inline(always)]
fn slack(margin: f64, score: f64, rival: f64) -> f64 {
    if score == f64::NEG_INFINITY { f64::INFINITY } else { margin + (rival - score) }
}

/// The hinge loss against the best rival class.
#[derive(Clone, Copy, Debug)]
pub struct CrammerSinger {
    pub(crate) margin: f64,
}

impl CrammerSinger {
    /// Takes `margin` at least 0.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)? })
    }
}

impl RowLoss for CrammerSinger {
    fn name(&self) -> &'static str {
        "crammer_singer"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.class_count()?;
        Ok(Plan::new(
            self.name(),
            batch,
            Domain::Logit,
            batch.target_classes(None, Some(Target::OneHot))?,
            4.0,
        ))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let scores = rows.prediction(row);
            let class = rows
                .classes
                .get(row)
                .copied()
                .or_else(|| rows.target(row).iter().position(|&hot| hot == 1.0))
                .unwrap_or(0);
            let rivals = || (0..scores.len()).filter(|&rival| rival != class);
            let best = rivals().map(|rival| scores[rival]).fold(f64::NEG_INFINITY, f64::max);
            output.values[row] = slack(self.margin, scores[class], best).max(0.0);
            if output.values[row] > 0.0
                && let gradient @ [_, ..] = output.gradient(row)
            {
                let tied = || rivals().filter(|&rival| scores[rival] == best);
                let fraction = (tied().count() as f64).recip();
                tied().for_each(|rival| gradient[rival] = fraction);
                gradient[class] = -1.0;
            }
        }
        Ok(())
    }
}

/// The hinge loss, or its square, summed over all rival classes.
#[derive(Clone, Copy, Debug)]
pub struct WestonWatkins {
    pub(crate) margin: f64,
    pub(crate) squared: bool,
}

impl WestonWatkins {
    /// Takes `margin` at least 0.
    pub fn new(margin: f64, squared: bool) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)?, squared })
    }

    #[inline(always)]
    fn give<T: Float>(self, rows: &SampleRows<'_, T>, output: &mut Output<'_, T>) {
        for (row, &class) in rows.classes.iter().enumerate() {
            output.take(row, &Rivals { loss: self, scores: rows.prediction(row), class });
        }
    }
}

impl RowLoss for WestonWatkins {
    fn name(&self) -> &'static str {
        "weston_watkins"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.class_count()?;
        let target = batch.target_classes(None, None)?;
        Ok(Plan { runs_in_f32: true, ..Plan::new(self.name(), batch, Domain::Logit, target, 4.0) })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        dispatch!(rows.context.isa(), _simd => self.give(rows, output));
        Ok(())
    }

    fn run_f32(&self, rows: &SampleRows<'_, f32>, output: &mut Output<'_, f32>) {
        dispatch!(rows.context.isa(), _simd => self.give(rows, output));
    }
}

struct Rivals<'a, T> {
    loss: WestonWatkins,
    scores: &'a [T],
    class: usize,
}

impl<T: Float> Rivals<'_, T> {
    #[inline(always)]
    fn slack(&self, rival: f64) -> f64 {
        slack(self.loss.margin, self.scores[self.class].to_f64(), rival)
    }

    /// Gives each rival at or within the margin `amount(rival, slack)`, and the class `sign` times all.
    #[inline(always)]
    fn spread(&self, out: &mut [T], sign: f64, amount: impl Fn(usize, f64) -> f64) {
        for (rival, (out, score)) in out.iter_mut().zip(self.scores).enumerate() {
            let slack = self.slack(score.to_f64());
            *out = T::from_f64(if slack >= 0.0 { amount(rival, slack) } else { 0.0 });
        }
        out[self.class] = T::default();
        out[self.class] = T::from_f64(sign * total(out));
    }

    fn curvature(&self) -> f64 {
        if self.loss.squared { 2.0 } else { 0.0 }
    }
}

impl<T: Float> SampleDerivatives<T> for Rivals<'_, T> {
    #[inline(always)]
    fn value(&self) -> f64 {
        let term = |rival, _| {
            let slack = self.slack(rival).max(0.0);
            if self.loss.squared { slack * slack } else { slack }
        };
        let (before, after) = (&self.scores[..self.class], &self.scores[self.class + 1..]);
        sum_pairs(before, before, term) + sum_pairs(after, after, term)
    }

    #[inline(always)]
    fn gradient(&self, out: &mut [T]) {
        match self.loss.squared {
            true => self.spread(out, -1.0, |_, slack| 2.0 * slack),
            false => self.spread(out, -1.0, |_, slack| if slack > 0.0 { 1.0 } else { 0.0 }),
        }
    }

    fn diagonal(&self, out: &mut [T]) {
        self.spread(out, 1.0, |_, _| self.curvature());
    }

    fn product(&self, vector: &[T], out: &mut [T]) {
        let own = vector[self.class].to_f64();
        self.spread(out, -1.0, |rival, _| self.curvature() * (vector[rival].to_f64() - own));
    }
}

/// The hinge loss over each pair of a class that is present and one that is not.
#[derive(Clone, Copy, Debug, Default)]
pub struct MultilabelHinge {
    /// Whether the target lists the classes that are present, and holds no labels.
    pub class_lists: bool,
}

impl RowLoss for MultilabelHinge {
    fn name(&self) -> &'static str {
        "multilabel_hinge"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let count = batch.class_count()?;
        batch.require_rival_classes("hinge")?;
        let labels = batch.target_values(Domain::Label)?;
        let lists = Target::Classes { count, ignored: Some(END_OF_LIST) };
        let target = if self.class_lists { lists } else { labels };
        Ok(Plan::new(self.name(), batch, Domain::Logit, target, 40.0))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let (mut present, mut rivals) = (Vec::new(), vec![0.0; rows.width]);
        for row in 0..rows.count {
            present.clear();
            if self.class_lists {
                present.extend(rows.classes(row).iter().take_while(|&&class| class != IGNORED));
            } else {
                present.extend(rows.target(row).iter().positions(|&label| label > 0.0));
            }
            let (scores, gradient) = (rows.prediction(row), output.gradient(row));
            let is_masked = |&class: &usize| scores[class] == f64::NEG_INFINITY;
            output.values[row] = if present.len() > FEW_PRESENT || present.iter().any(is_masked) {
                pairs_in_order(scores, &mut present, gradient)
            } else {
                rivals.copy_from_slice(scores);
                present.iter().for_each(|&class| rivals[class] = f64::NEG_INFINITY);
                dispatch!(rows.context.isa(), _simd => each_pair(scores, &present, &rivals, gradient))
            };
        }
        Ok(())
    }
}

/// The sum of the hinges. `rivals` are the `scores` with the classes that are `present` masked.
#[inline(always)]
fn each_pair(scores: &[f64], present: &[usize], rivals: &[f64], gradient: &mut [f64]) -> f64 {
    let mut value = 0.0;
    for &class in present {
        let score = scores[class];
        value += sum_pairs(rivals, rivals, |rival, _| slack(1.0, score, rival).max(0.0));
        if !gradient.is_empty() {
            let pull = |rival| if slack(1.0, score, rival) > 0.0 { 1.0 } else { 0.0 };
            gradient.iter_mut().zip(rivals).for_each(|(slope, &rival)| *slope += pull(rival));
            gradient[class] -= sum_pairs(rivals, rivals, |rival, _| pull(rival));
        }
    }
    value
}

/// The same sum. In order of score, each present class has the last one's rivals and some more, so
/// the pairs need not be listed.
fn pairs_in_order(scores: &[f64], present: &mut [usize], gradient: &mut [f64]) -> f64 {
    let descending = |&a: &usize, &b: &usize| scores[b].total_cmp(&scores[a]);
    let mut is_absent = vec![true; scores.len()];
    present.iter().for_each(|&class| is_absent[class] = false);
    let mut absent = is_absent.iter().positions(|&is_absent| is_absent).collect_vec();
    absent.sort_unstable_by(descending);
    present.sort_unstable_by(descending);
    let (mut value, mut slacks, mut rivals) = (0.0, 0.0, 0);
    for (place, &class) in present.iter().enumerate() {
        if rivals > 0 {
            slacks += rivals as f64 * (scores[present[place - 1]] - scores[class]);
        }
        for &rival in absent[rivals..]
            .iter()
            .take_while(|&&rival| slack(1.0, scores[class], scores[rival]) > 0.0)
        {
            (slacks, rivals) = (slacks + slack(1.0, scores[class], scores[rival]), rivals + 1);
            gradient
                .get_mut(rival)
                .into_iter()
                .for_each(|slope| *slope = (present.len() - place) as f64);
        }
        gradient.get_mut(class).into_iter().for_each(|slope| *slope -= rivals as f64);
        value += slacks;
    }
    value
}

/// The hinge loss on the difference of two scores.
#[derive(Clone, Copy, Debug)]
pub struct MarginRanking {
    margin: f64,
}

impl MarginRanking {
    /// Takes `margin` at least 0.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)? })
    }
}

impl RowLoss for MarginRanking {
    fn name(&self) -> &'static str {
        "margin_ranking"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 2]", |axes| axes == [2])?;
        Ok(Plan::new(self.name(), batch, Domain::Any, batch.target_labels()?, 2.0))
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (row, scores, label) in izip!(0.., rows.predictions.chunks_exact(2), &rows.targets) {
            let sign = if *label > 0.0 { 1.0 } else { -1.0 };
            output.values[row] = (self.margin - sign * (scores[0] - scores[1])).max(0.0);
            let slope = sign * f64::from(output.values[row] > 0.0);
            izip!(output.gradient(row), [-slope, slope]).for_each(|(out, slope)| *out = slope);
        }
        Ok(())
    }
}
