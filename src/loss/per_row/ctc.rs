//! Connectionist temporal classification (Graves et al. 2006).
//!
//! A path goes through the states blank, first label, blank, second label and so on, one step at a
//! time. The loss is each step's log normaliser less the logarithm of a sum over paths, so its
//! hessian is the steps' softmax covariances less the covariance of the classes along a path.

use std::ops::Range;

use itertools::{Itertools, izip};

use super::inputs::IGNORED;
use super::plan::{Plan, Target};
use super::softmax::{Softmax, Softmaxes};
use super::{Output, RowLoss, SampleDerivatives, SampleRows};
use crate::error::{Error, Reason, Result};
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::numeric::slices::map_in_place;
use crate::numeric::{Context, Elementary, Real, WIDEST, dispatch_interleaved};

const NEVER: f64 = f64::NEG_INFINITY;
/// The index that pads a shorter list of labels.
const PADDING: i64 = -1;

/// The negative log probability of some labels, over all their alignments with the steps.
#[derive(Clone, Copy, Debug)]
pub struct Ctc {
    /// The class that stands for no label.
    pub blank: usize,
    /// Whether labels that no path gives cost 0, and are not refused.
    pub zero_infinity: bool,
    /// Whether the prediction is used as it is, with no normaliser.
    pub from_log_probabilities: bool,
}

impl RowLoss for Ctc {
    fn name(&self) -> &'static str {
        "ctc"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        let [steps, count] = batch.trailing_axes("[n, t, k]", |[_, _]| true)?;
        let target = batch.required_target()?;
        let labels = target.shape().get(1).copied().unwrap_or(1).max(1);
        batch.target_of_shape(
            &[batch.prediction.shape()[0], labels],
            "each sample's labels, padded with -1",
        )?;
        if self.blank >= count {
            return Err(Error::parameter(
                "loss.ctc.blank",
                self.blank as f64,
                format_args!("a class, from 0 to {}", count - 1),
            ));
        }
        let plan = Plan::new(
            self.name(),
            batch,
            Domain::Logit,
            Target::Classes { count, ignored: Some(PADDING) },
            6.0,
        );
        let cells = steps as f64 * (2.0 * labels as f64 + 1.0);
        Ok(Plan {
            nanoseconds: plan.nanoseconds + 40.0 * cells,
            scratch_bytes: 80.0 * cells + 48.0 * steps as f64,
            ..plan
        })
    }

    fn run(&self, rows: &SampleRows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        let classes = rows.batch.prediction.shape()[2];
        for row in 0..rows.count {
            if let Some(place) = rows.classes(row).iter().position(|&label| label == self.blank) {
                return Err(rows.refuse_target(
                    row,
                    place,
                    "that is the blank, and no label. Pad labels with -1",
                ));
            }
            let labels = rows.classes(row).iter().filter(|&&label| label != IGNORED);
            let states =
                labels.flat_map(|&label| [self.blank, label]).chain([self.blank]).collect_vec();
            let scores = rows.prediction(row);
            let softmaxes = (!self.from_log_probabilities)
                .then(|| Softmaxes::of(scores, classes, rows.context.isa()));
            match Paths::new(scores, softmaxes, classes, states, rows.context)? {
                Some(paths) => output.take_slowly(row, &paths, rows.context)?,
                None if self.zero_infinity => {}
                None => {
                    let problem = "has labels that no path gives: each needs a step, and a repeated one a blank before it. Set zero_infinity to count such a sample as 0";
                    return Err(
                        Error::new(Reason::InvalidValue, "target", problem).at([rows.samples[row]])
                    );
                }
            }
        }
        Ok(())
    }
}

/// The steps and the states, read in one direction. Each table has a row for each step, of logarithms.
struct Lattice {
    /// The probability of each state's class.
    emissions: Vec<f64>,
    /// 0 for a state that can be reached from two before it, past a blank, and otherwise [`NEVER`].
    skips: Vec<f64>,
    /// The probability of all ways to reach each state, before its own emission.
    arrivals: Vec<f64>,
}

impl Lattice {
    fn new(states: &[usize], emissions: Vec<f64>, context: &Context) -> Result<Self> {
        let skips = (0..states.len() + WIDEST).map(|state| match state {
            2.. if state < states.len() && states[state] != states[state - 2] => 0.0,
            _ => NEVER,
        });
        let (skips, mut arrivals) = (skips.collect_vec(), Vec::with_capacity(emissions.len()));
        let (mut reached, mut leaving) = (vec![NEVER; skips.len()], vec![NEVER; skips.len() + 2]);
        reached[..2].fill(0.0);
        for emitted in emissions.chunks_exact(states.len()) {
            context.proceed()?;
            arrivals.extend(&reached[..states.len()]);
            izip!(&mut leaving[2..], &reached, emitted)
                .for_each(|(out, reached, emitted)| *out = reached + emitted);
            dispatch_interleaved!(context.isa(), simd, R of f64 => {
                advance::<R>(simd, &leaving, &skips, states.len(), &mut reached)
            });
        }
        Ok(Self { emissions, skips, arrivals })
    }

    /// For each state at each step, the mean over the ways to reach it of the sum of their `rewards`.
    fn means(&self, states: usize, rewards: &[f64]) -> Vec<f64> {
        let mut means = vec![0.0; rewards.len()];
        for cell in (states..rewards.len()).filter(|&cell| self.arrivals[cell] > NEVER) {
            let state = cell % states;
            for back in 0..=state.min(if self.skips[state] == 0.0 { 2 } else { 1 }) {
                let from = cell - states - back;
                let chance =
                    (self.arrivals[from] + self.emissions[from] - self.arrivals[cell]).exp();
                means[cell] += chance * (means[from] + rewards[from]);
            }
        }
        means
    }
}

/// Sums the three ways into each of so many `states`. `leaving` starts two states early.
#[inline(always)]
fn advance<R: Real<Scalar = f64>>(
    simd: R::Simd,
    leaving: &[f64],
    skips: &[f64],
    states: usize,
    out: &mut [f64],
) {
    for first in (0..states).step_by(R::LANES) {
        let (stay, step) =
            (R::load(simd, &leaving[first + 2..]), R::load(simd, &leaving[first + 1..]));
        let skip = R::load(simd, &leaving[first..]) + R::load(simd, &skips[first..]);
        let (larger, smaller) = (stay.max(step), stay.min(step));
        let (top, other) = (larger.max(skip), larger.min(skip));
        // With no way in, `top` is minus infinity, and must not be subtracted from itself.
        let shift = top.max(f64::MIN);
        let sum = (smaller - shift).exp_negative() + (other - shift).exp_negative() + 1.0;
        (top + sum.ln()).store(&mut out[first..][..R::LANES]);
    }
}

/// All alignments of one sample.
struct Paths<'a> {
    value: f64,
    /// Of the steps, if they are normalised.
    softmaxes: Option<Softmaxes<'a, f64>>,
    classes: usize,
    /// The steps that are no padding.
    steps: Vec<usize>,
    /// Each state's class.
    states: Vec<usize>,
    forward: Lattice,
    backward: Lattice,
    /// The chance that a path is in each state at each step.
    occupancies: Vec<f64>,
}

impl<'a> Paths<'a> {
    /// `None` if there is no path.
    fn new(
        logits: &[f64],
        softmaxes: Option<Softmaxes<'a, f64>>,
        classes: usize,
        states: Vec<usize>,
        context: &Context,
    ) -> Result<Option<Self>> {
        let steps = logits
            .chunks_exact(classes)
            .positions(|step| step.iter().any(|&logit| logit > NEVER))
            .collect_vec();
        let mut emissions = Vec::with_capacity(steps.len() * states.len());
        for &step in &steps {
            match softmaxes.as_ref().map(|softmaxes| softmaxes.row(step)) {
                Some(softmax) => {
                    emissions.extend(states.iter().map(|&class| -softmax.log_loss(class)))
                }
                None => {
                    emissions.extend(states.iter().map(|&class| logits[step * classes + class]))
                }
            }
        }
        let backward = Lattice::new(&reversed(&states), reversed(&emissions), context)?;
        let forward = Lattice::new(&states, emissions, context)?;
        let mut occupancies = Vec::with_capacity(forward.arrivals.len() + WIDEST);
        occupancies.extend(
            izip!(&forward.arrivals, &forward.emissions, backward.arrivals.iter().rev())
                .map(|(before, own, after)| before + own + after),
        );
        // Every path starts in one of the first two states.
        let total = match (&occupancies[..], states.len()) {
            ([], 1) => 0.0,
            ([], _) => NEVER,
            ([only, ..], 1) => *only,
            (starts, _) => match (starts[0].max(starts[1]), starts[0].min(starts[1])) {
                (larger, NEVER) => larger,
                (larger, smaller) => larger + (smaller - larger).exp().ln_1p(),
            },
        };
        if total == NEVER {
            return Ok(None);
        }
        dispatch_interleaved!(context.isa(), simd, R of f64 => {
            map_in_place(simd, &mut occupancies, #[inline(always)] |log: R| (log - total).min(0.0).exp_negative())
        });
        Ok(Some(Self {
            value: if softmaxes.is_some() { (-total).max(0.0) } else { -total },
            softmaxes,
            classes,
            steps,
            states,
            forward,
            backward,
            occupancies,
        }))
    }

    /// Subtracts each of the `amounts`, which has an entry for each step and state, at that state's class.
    fn subtract(&self, amounts: &[f64], out: &mut [f64]) {
        for (step, amounts) in izip!(&self.steps, amounts.chunks_exact(self.states.len())) {
            izip!(&self.states, amounts)
                .for_each(|(class, amount)| out[step * self.classes + class] -= amount);
        }
    }

    /// Each normalised step's softmax, and its place in the sample.
    fn normalisers(&self) -> impl Iterator<Item = (Softmax<'_, f64>, Range<usize>)> {
        self.softmaxes.iter().flat_map(|softmaxes| {
            let place = |step: usize| step * self.classes..(step + 1) * self.classes;
            self.steps.iter().map(move |&step| (softmaxes.row(step), place(step)))
        })
    }
}

fn reversed<T: Copy>(values: &[T]) -> Vec<T> {
    values.iter().rev().copied().collect()
}

impl SampleDerivatives<f64> for Paths<'_> {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        self.normalisers().for_each(|(softmax, place)| softmax.scaled(1.0, &mut out[place]));
        self.subtract(&self.occupancies, out);
    }

    fn diagonal(&self, out: &mut [f64]) {
        let mut negated = vec![0.0; out.len()];
        self.subtract(&self.occupancies, &mut negated);
        self.normalisers().for_each(|(softmax, place)| softmax.diagonal(1.0, &mut out[place]));
        izip!(out, negated).for_each(|(out, negated)| *out += negated * (1.0 + negated));
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let count = self.states.len();
        let rewards = self
            .steps
            .iter()
            .cartesian_product(&self.states)
            .map(|(step, class)| vector[step * self.classes + class])
            .collect_vec();
        let (before, after) =
            (self.forward.means(count, &rewards), self.backward.means(count, &reversed(&rewards)));
        let mean: f64 =
            izip!(&self.occupancies, &rewards).map(|(chance, reward)| chance * reward).sum();
        let covariances = izip!(&self.occupancies, before, &rewards, after.iter().rev())
            .map(|(chance, before, own, after)| chance * (before + own + after - mean));
        for (softmax, place) in self.normalisers() {
            softmax.product(1.0, &vector[place.clone()], &mut out[place]);
        }
        self.subtract(&covariances.collect_vec(), out);
    }
}
