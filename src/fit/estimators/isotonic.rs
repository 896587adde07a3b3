//! Monotone regression for any convex residual loss, and for means under a link.
//!
//! At any threshold, the rows' slopes alone say where the best monotone fit crosses it. So each run
//! of rows is split at the middle of its range of values, again and again. Pooling adjacent
//! violators would take quadratic time for a loss whose minimum is not a mean.

use std::ops::Range;

use itertools::{Itertools, izip};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::cost::DesignSize;
use super::{Estimate, Footprint, Procedure};
use crate::error::{Error, Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::inference::{Assessment, Outliers, Yardstick};
use crate::fit::model::{Knots, Model, ModelKind};
use crate::fit::options::Options;
use crate::fit::robust::NORMAL_MAD;
use crate::fit::solve::Iterations;
use crate::loss::domain::Domain;
use crate::loss::pointwise::{LossVariable, Span};
use crate::loss::{Link, PointwiseLoss, SquaredError};
use crate::numeric::linear_algebra::binade;
use crate::numeric::{Context, Cost, float_at, float_rank, weighted_quantile};

/// The relative rounding of a row's distance from the line through its neighbours.
const LINE_ROUNDING: f64 = 8.0 * f64::EPSILON;
/// The score that stands for a mean of 0 or a probability of 1. Its exponential is still finite.
const FAR_SCORE: f64 = 700.0;

/// The monotone function of one feature with the least loss. Tied features share a value.
#[derive(Clone, Debug)]
pub struct IsotonicEstimator {
    /// A convex function of the residual, with its parameters in the target's units, or a convex loss
    /// with a link. The function's values are then means or probabilities.
    pub loss: PointwiseLoss,
    /// Whether the function falls instead of rises.
    pub decreasing: bool,
}

impl Procedure for IsotonicEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        options.refuse_inference(data, "isotonic")?;
        if self.loss.link() != Link::Identity {
            options.refuse_residual_scale()?;
        }
        let is_suitable = self.loss.variable() == LossVariable::Residual
            || (self.loss.link() != Link::Identity
                && self.loss.variable().prediction() == Domain::Any);
        if !self.loss.is_convex() || !is_suitable {
            let allowed = "isotonic takes convex functions of the residual, and convex losses with a link, such as poisson, gamma and binary_cross_entropy";
            return Err(Error::unsuitable(allowed)
                .within(self.loss.name())
                .within("isotonic.loss"));
        }
        refuse_if(!data.intercept, "no_intercept", "has no meaning for isotonic")?;
        refuse_if(
            data.per_row.offset.is_some(),
            "offset",
            "is for linear models, and isotonic is not one",
        )?;
        let features = data.matrix().ok_or_else(|| Error::missing("features"))?;
        if data.feature_count() != 1 {
            return Err(features.refuse_shape("features", "be [n] or [n, 1] for isotonic"));
        }
        Ok(())
    }

    fn variable(&self) -> LossVariable {
        self.loss.variable()
    }

    fn most_coefficients(&self) -> usize {
        1
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        let footprint = Footprint { vectors: 30.0, squares: 0.0, ..Footprint::IRLS };
        Ok(shape.cost(1e5 + 100.0 * shape.least_squares(), footprint))
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        _: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let data = rows.data;
        rows.check_targets(&self.loss)?;
        let features = data.matrix().ok_or_else(|| Error::missing("features"))?;
        let x = rows.gather(features).into_iter().map(|x| x + 0.0).collect_vec();
        let direction = if self.decreasing { -1.0 } else { 1.0 };
        let order = (0..x.len())
            .sorted_by(|&a, &b| (direction * x[a]).total_cmp(&(direction * x[b])))
            .collect_vec();
        let sorted = |values: Option<Vec<f64>>| {
            order.iter().map(|&row| values.as_ref().map_or(1.0, |values| values[row])).collect_vec()
        };
        // A power of two, so that whole weights still balance exactly.
        let weight_unit = 2.0 * binade(rows.count / 2.0);
        let chain = Chain {
            loss: &self.loss,
            x: sorted(Some(x.clone())),
            y: sorted(Some(rows.gather(&rows.target))),
            weights: sorted(rows.counts()).into_iter().map(|weight| weight / weight_unit).collect(),
            roots: sorted(rows.precision_roots()),
            context,
        };
        if self.loss.link() != Link::Identity {
            let (fitted, total) = chain.means()?;
            let knots = knots(&chain.x, &fitted, self.decreasing);
            let estimate = Estimate::new(
                Model::of_kind(ModelKind::Isotonic(knots)),
                total * (weight_unit / rows.count),
            );
            return Ok(Estimate { is_probability: self.loss.link() != Link::Log, ..estimate });
        }
        // Where the loss leaves a choice, as a median of two does, take the middle.
        let ends = context.map([false, true], |highest| chain.solve(highest))?;
        let fitted = izip!(&ends[0], &ends[1]).map(|(low, high)| low.midpoint(*high)).collect_vec();

        let residuals = chain.residuals(&fitted);
        let model = Model::of_kind(ModelKind::Isotonic(knots(&chain.x, &fitted, self.decreasing)));
        let objective = chain.run(&residuals, &mut []) * (weight_unit / rows.count);
        let scale = chain.noise().max(options.min_scale.unwrap_or(0.0));
        let assessment = if scale == 0.0 {
            // Ties hide the noise from its estimate, which does not mean that there is none.
            let sizes = izip!(&residuals, &chain.weights).map(|(r, weight)| r * weight.sqrt());
            let scale = sizes.fold(0.0, f64::hypot) * (weight_unit / rows.count).sqrt();
            Assessment { scale, exact_fit: scale == 0.0, outliers: None }
        } else {
            let center = match self.loss.is_symmetric() {
                true => 0.0,
                false => weighted_quantile(
                    &mut izip!(residuals.clone(), chain.weights).collect_vec(),
                    0.5,
                ),
            };
            let mut unsorted = vec![0.0; order.len()];
            izip!(order, residuals).for_each(|(row, residual)| unsorted[row] = residual - center);
            // The noise is measured about local lines, which have two coefficients.
            let count = rows.observations();
            let threshold = Yardstick::Unbiased.threshold(options, count, count.min(2.0));
            let outliers = Some(Outliers::beyond(&unsorted, scale, threshold));
            Assessment { scale, exact_fit: false, outliers }
        };
        Ok(Estimate { assessment: Some(assessment), ..Estimate::new(model, objective) })
    }
}

/// The rows, in the order along which the fit must rise.
struct Chain<'a> {
    loss: &'a PointwiseLoss,
    x: Vec<f64>,
    y: Vec<f64>,
    weights: Vec<f64>,
    roots: Vec<f64>,
    context: &'a Context,
}

/// Rows whose fitted values lie between two floats, given by their ranks among all floats.
struct Run {
    rows: Range<usize>,
    low: i64,
    high: i64,
}

impl Chain<'_> {
    fn residuals(&self, fitted: &[f64]) -> Vec<f64> {
        izip!(fitted, &self.y, &self.roots).map(|(fitted, y, root)| (fitted - y) * root).collect()
    }

    /// Under a link, the fitted responses and the sum of their losses. Whatever the likelihood, the
    /// best value for a run of rows is their mean, as it is under the squared error.
    fn means(&self) -> Result<(Vec<f64>, f64)> {
        let (link, isa, count) = (self.loss.link(), self.context.isa(), self.y.len());
        let (mut y, mut weights) = (self.y.clone(), self.weights.clone());
        if link != Link::Log {
            // Far out, the slopes show how much of each class a row is, with any weighing or smoothing.
            let slopes_at = |score: f64| {
                let mut slopes = vec![0.0; count];
                self.loss.run(
                    isa,
                    Span { gradient: &mut slopes, ..Span::new(&vec![score; count], &self.y) },
                );
                slopes
            };
            let (ones, zeros) = (slopes_at(-FAR_SCORE / 2.0), slopes_at(FAR_SCORE / 2.0));
            let unit = izip!(&ones, &zeros).fold(0.0, |most, (one, zero)| (zero - one).max(most));
            for (y, weight, one, zero) in izip!(&mut y, &mut weights, ones, zeros) {
                let [one, zero] = [-one, zero].map(|part| (part / unit).max(0.0));
                let one = if one < f64::EPSILON { 0.0 } else { one };
                (*y, *weight) = (one / (one + zero), *weight * (one + zero));
            }
        }
        let (loss, x, roots) = (&SquaredError.into(), self.x.clone(), self.roots.clone());
        let fitted = Chain { loss, x, y, weights, roots, ..*self }.solve(false)?;
        let score = |mean: f64| match link {
            Link::Log => mean.ln().max(-FAR_SCORE),
            Link::HalfLogit => ((mean / (1.0 - mean)).ln() / 2.0).clamp(-FAR_SCORE, FAR_SCORE),
            _ => (mean / (1.0 - mean)).ln().clamp(-FAR_SCORE, FAR_SCORE),
        };
        let scores = fitted.iter().map(|&mean| score(mean)).collect_vec();
        let span =
            Span { weight: bytemuck::cast_slice(&self.weights), ..Span::new(&scores, &self.y) };
        Ok((fitted, self.loss.run(isa, span).sum))
    }

    /// The standard deviation of the errors, from how far each row is from the line through its
    /// neighbours (Gasser, Sroka and Jennen-Steinmetz 1986). The fit's own residuals will not do, as
    /// they are 0 wherever the targets happen to rise.
    fn noise(&self) -> f64 {
        let Self { x, y, roots, .. } = self;
        // Rows that tie in x are shuffled, as a table sorted by its target would seem to have no noise.
        let (mut order, mut rng) =
            ((0..x.len()).collect_vec(), Xoshiro256PlusPlus::seed_from_u64(0));
        for tied in order.chunk_by_mut(|&a, &b| x[a] == x[b]) {
            tied.sort_by(|&a, &b| y[a].total_cmp(&y[b]));
            tied.shuffle(&mut rng);
        }
        let sizes = order.into_iter().tuple_windows().map(|(before, row, after)| {
            // In halves, so that no difference overflows.
            let span = x[after] / 2.0 - x[before] / 2.0;
            let fraction = if span == 0.0 { 0.5 } else { (x[after] / 2.0 - x[row] / 2.0) / span };
            let [up, down] = [before, after].map(|other| y[row] / 2.0 - y[other] / 2.0);
            let miss = 2.0 * (fraction * up + (1.0 - fraction) * down).abs();
            let slope = (y[after] / 2.0 - y[before] / 2.0) / span;
            let moved = if span == 0.0 { 0.0 } else { (slope * x[row]).abs() };
            let rounding = LINE_ROUNDING * (y[row].abs() + up.abs().min(down.abs()) + moved);
            let spread = (fraction / roots[before])
                .hypot((1.0 - fraction) / roots[after])
                .hypot(roots[row].recip());
            (if miss > rounding { miss / spread } else { 0.0 }, self.weights[row])
        });
        let mut sizes = sizes.collect_vec();
        if sizes.is_empty() { 0.0 } else { weighted_quantile(&mut sizes, 0.5) / NORMAL_MAD }
    }

    /// The weighted sum of the losses, with each row's weighted slope if there is room for it.
    fn run(&self, residuals: &[f64], slopes: &mut [f64]) -> f64 {
        let zeros = vec![0.0; residuals.len()];
        let span = Span {
            weight: bytemuck::cast_slice(&self.weights),
            gradient: slopes,
            ..Span::new(residuals, &zeros)
        };
        self.loss.run(self.context.isa(), span).sum
    }

    /// The lowest of the best fits, or the highest.
    fn solve(&self, highest: bool) -> Result<Vec<f64>> {
        let (low, high) =
            self.y.iter().map(|&y| float_rank(y)).minmax().into_option().unwrap_or_default();
        let mut runs = vec![Run { rows: 0..self.y.len(), low, high }];
        let (mut fitted, mut slopes) = (vec![0.0; self.y.len()], vec![0.0; self.y.len()]);
        loop {
            self.context.proceed()?;
            runs.retain(|run| {
                let open = run.high.abs_diff(run.low) > 1;
                let value = if open {
                    float_at(run.low.midpoint(run.high))
                } else {
                    self.closing_value(run, highest)
                };
                fitted[run.rows.clone()].fill(value);
                open
            });
            if runs.is_empty() {
                return Ok(fitted);
            }
            self.run(&self.residuals(&fitted), &mut slopes);
            let halves = runs.iter().flat_map(|run| {
                let (cut, middle) =
                    (self.cut(run.rows.clone(), &slopes, highest), run.low.midpoint(run.high));
                [
                    Run { rows: run.rows.start..cut, low: run.low, high: middle },
                    Run { rows: cut..run.rows.end, low: middle, high: run.high },
                ]
            });
            runs = halves.filter(|run| !run.rows.is_empty()).collect();
        }
    }

    /// Where the rows that gain most from rising above the threshold begin.
    fn cut(&self, rows: Range<usize>, slopes: &[f64], highest: bool) -> usize {
        // Only the sum since the best cut so far is kept, so that one huge slope swamps no others.
        let (mut cut, mut sum) = (rows.end, 0.0);
        for row in rows.clone().rev() {
            sum += slopes[row] * self.roots[row];
            let splits_no_tie = row == rows.start || self.x[row - 1] != self.x[row];
            if splits_no_tie && (sum < 0.0 || (sum == 0.0 && highest)) {
                (cut, sum) = (row, 0.0);
            }
        }
        cut
    }

    /// Of two neighbouring floats, the one that is exact if either is: a target, or else the one
    /// at which the slopes may have balanced.
    fn closing_value(&self, run: &Run, highest: bool) -> f64 {
        let [balanced, other] =
            if highest { [run.low, run.high] } else { [run.high, run.low] }.map(float_at);
        let targets = &self.y[run.rows.clone()];
        let value =
            if targets.contains(&other) && !targets.contains(&balanced) { other } else { balanced };
        // Next to 0 the slopes underflow, and so seem to balance.
        if value.is_subnormal() && !targets.iter().any(|y| y.is_subnormal()) {
            0.0
        } else {
            value + 0.0
        }
    }
}

/// The first and last point of each level stretch.
fn knots(x: &[f64], fitted: &[f64], decreasing: bool) -> Knots {
    let ends = (0..x.len()).filter(|&row| {
        row == 0
            || row + 1 == x.len()
            || fitted[row - 1] != fitted[row]
            || fitted[row + 1] != fitted[row]
    });
    let mut points = ends.map(|row| (x[row], fitted[row])).dedup().collect_vec();
    if decreasing {
        points.reverse();
    }
    let (x, y) = points.into_iter().unzip();
    Knots { x, y }
}
