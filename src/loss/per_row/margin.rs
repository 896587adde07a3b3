//! Hinge losses between the scores of one row.

use itertools::{Itertools, izip};

use super::plan::{Plan, Target};
use super::{Expansion, Output, RowLoss, Rows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::non_negative;

/// How far `rival` intrudes on the margin below `score`. A masked score is infinitely far behind,
/// even against a masked rival.
fn slack(margin: f64, score: f64, rival: f64) -> f64 {
    if score == f64::NEG_INFINITY { f64::INFINITY } else { margin + (rival - score) }
}

/// The hinge loss against the best rival class.
#[derive(Clone, Copy, Debug)]
pub struct CrammerSinger {
    margin: f64,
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

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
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
    margin: f64,
    squared: bool,
}

impl WestonWatkins {
    /// Takes `margin` at least 0.
    pub fn new(margin: f64, squared: bool) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)?, squared })
    }
}

impl RowLoss for WestonWatkins {
    fn name(&self) -> &'static str {
        "weston_watkins"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.class_count()?;
        Ok(Plan::new(self.name(), batch, Domain::Logit, batch.target_classes(None, None)?, 4.0))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (row, &class) in rows.classes.iter().enumerate() {
            output.take(row, &Rivals { loss: *self, scores: rows.prediction(row), class });
        }
        Ok(())
    }
}

struct Rivals<'a> {
    loss: WestonWatkins,
    scores: &'a [f64],
    class: usize,
}

impl Rivals<'_> {
    /// Gives each rival at or within the margin `amount(rival, slack)`, and the class `sign` times all.
    fn spread(&self, out: &mut [f64], sign: f64, amount: impl Fn(usize, f64) -> f64) {
        let mut total = 0.0;
        for (rival, slack) in self.slacks() {
            out[rival] = if slack >= 0.0 { amount(rival, slack) } else { 0.0 };
            total += out[rival];
        }
        out[self.class] = sign * total;
    }

    fn slacks(&self) -> impl Iterator<Item = (usize, f64)> {
        let rivals = (0..self.scores.len()).filter(|&rival| rival != self.class);
        rivals.map(|rival| {
            (rival, slack(self.loss.margin, self.scores[self.class], self.scores[rival]))
        })
    }

    fn curvature(&self) -> f64 {
        if self.loss.squared { 2.0 } else { 0.0 }
    }
}

impl Expansion<f64> for Rivals<'_> {
    fn value(&self) -> f64 {
        self.slacks()
            .map(|(_, slack)| slack.max(0.0))
            .map(|slack| if self.loss.squared { slack * slack } else { slack })
            .sum()
    }

    fn gradient(&self, out: &mut [f64]) {
        self.spread(out, -1.0, |_, slack| {
            if self.loss.squared { 2.0 * slack } else { f64::from(slack > 0.0) }
        });
    }

    fn diagonal(&self, out: &mut [f64]) {
        self.spread(out, 1.0, |_, _| self.curvature());
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        self.spread(out, -1.0, |rival, _| self.curvature() * (vector[rival] - vector[self.class]));
    }
}

/// The hinge loss over each pair of a class that is present and one that is not.
#[derive(Clone, Copy, Debug)]
pub struct MultilabelHinge;

impl RowLoss for MultilabelHinge {
    fn name(&self) -> &'static str {
        "multilabel_hinge"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.class_count()?;
        batch.require_rival_classes("hinge")?;
        Ok(Plan::new(self.name(), batch, Domain::Logit, batch.target_values(Domain::Label)?, 40.0))
    }

    /// In order of score, each present class has the last one's rivals and some more, so the pairs
    /// need not be listed.
    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for row in 0..rows.count {
            let (scores, labels) = (rows.prediction(row), rows.target(row));
            let descending =
                (0..rows.width).sorted_unstable_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            let (present, absent): (Vec<usize>, Vec<usize>) =
                descending.partition(|&class| labels[class] > 0.0);
            let (gradient, mut value, mut slacks, mut rivals) = (output.gradient(row), 0.0, 0.0, 0);
            for (place, &class) in present.iter().enumerate() {
                if rivals > 0 {
                    slacks += rivals as f64 * (scores[present[place - 1]] - scores[class]);
                }
                for &rival in absent[rivals..]
                    .iter()
                    .take_while(|&&rival| slack(1.0, scores[class], scores[rival]) > 0.0)
                {
                    (slacks, rivals) =
                        (slacks + slack(1.0, scores[class], scores[rival]), rivals + 1);
                    gradient
                        .get_mut(rival)
                        .into_iter()
                        .for_each(|slope| *slope = (present.len() - place) as f64);
                }
                gradient.get_mut(class).into_iter().for_each(|slope| *slope = -(rivals as f64));
                value += slacks;
            }
            output.values[row] = value;
        }
        Ok(())
    }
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

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (row, scores, label) in izip!(0.., rows.predictions.chunks_exact(2), &rows.targets) {
            let sign = if *label > 0.0 { 1.0 } else { -1.0 };
            output.values[row] = (self.margin - sign * (scores[0] - scores[1])).max(0.0);
            let slope = sign * f64::from(output.values[row] > 0.0);
            izip!(output.gradient(row), [-slope, slope]).for_each(|(out, slope)| *out = slope);
        }
        Ok(())
    }
}
