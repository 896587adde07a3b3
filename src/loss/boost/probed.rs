//! Boosting under a loss whose shape is not known, and so is probed.
//!
//! A row keeps its true curvature if Newton's step would lower its loss. Any other row gets the
//! curvature at which it would move by one scale: the median distance over which such rows' slopes halve.

use itertools::{Itertools, izip};

use super::{Boosted, FLOOR, unreduced};
use crate::error::Result;
use crate::loss::pointwise::Span;
use crate::loss::weights::Weights;
use crate::loss::{Batch, Kind, Loss};
use crate::numeric::{Context, Cost, Float, chunks, median};

/// The rows whose distances give the scale.
const SAMPLE: usize = 512;
/// A distance is sought between these powers of two, in so many halvings, which find it to within a tenth.
const EXPONENTS: f64 = 128.0;
const HALVINGS: usize = 11;
/// A row on a flat stretch has this share of the mean curvature, so that no leaf divides by 0.
const FLAT: f64 = 0.01;
/// The rows that are probed between two looks at whether the call is still wanted.
const RUN: usize = 1024;

/// A loss and its inputs, a row after another.
struct Probe<'a> {
    loss: &'a Loss,
    predictions: Vec<f64>,
    targets: Vec<f64>,
    rows: usize,
    context: &'a Context,
}

impl Probe<'_> {
    /// The value and the slope of each of the `moves`' rows, once one `column` has moved by so much.
    fn at(&self, column: usize, moves: &[(usize, f64)]) -> Result<Vec<(f64, f64)>> {
        let (width, target_width) =
            (self.predictions.len() / self.rows, self.targets.len() / self.rows);
        let parts = self.context.map(chunks(moves.len(), RUN), |run| {
            let (mut predictions, mut targets) = (Vec::new(), Vec::new());
            for (place, &(row, by)) in moves[run].iter().enumerate() {
                predictions.extend(&self.predictions[row * width..][..width]);
                targets.extend(&self.targets[row * target_width..][..target_width]);
                predictions[place * width + column] += by;
            }
            let isa = self.context.isa();
            let [values, slopes] = match &self.loss.0 {
                Kind::Pointwise(loss) => {
                    let [mut values, mut slopes] = [(); 2].map(|()| vec![0.0; predictions.len()]);
                    loss.run(
                        isa,
                        Span {
                            values: &mut values,
                            gradient: &mut slopes,
                            ..Span::new(&predictions, &targets)
                        },
                    );
                    [values, slopes]
                }
                Kind::PerRow(loss) => loss
                    .as_written()
                    .map(|loss| loss.probe(isa, [&predictions, &targets], column))
                    .unwrap_or_default(),
            };
            Ok(izip!(values, slopes).collect_vec())
        })?;
        Ok(parts.concat())
    }

    /// The median distance downhill at which the `slopes` of some rows have halved, or their losses have ended.
    fn scale(&self, column: usize, slopes: &[(usize, f64)]) -> Result<Option<f64>> {
        let sample = slopes.iter().step_by(slopes.len().div_ceil(SAMPLE).max(1)).collect_vec();
        let (mut exponents, mut step) = (vec![0_f64; sample.len()], EXPONENTS);
        for _ in 0..HALVINGS {
            let moves = izip!(&sample, &exponents)
                .map(|((row, slope), exponent)| (*row, -exponent.exp2().copysign(*slope)));
            let found = self.at(column, &moves.collect_vec())?;
            step /= 2.0;
            for ((_, slope), (value, there), exponent) in izip!(&sample, found, &mut exponents) {
                *exponent += if value.is_finite() && there / slope > 0.5 { step } else { -step };
            }
        }
        Ok((!sample.is_empty()).then(|| median(&mut exponents).exp2()))
    }
}

impl Loss {
    /// Whether it was written, or is a sum of pointwise terms. Its shape is then not known.
    pub fn is_composed(&self) -> bool {
        match &self.0 {
            Kind::Pointwise(loss) => loss.composition().is_some(),
            Kind::PerRow(loss) => loss.as_written().is_some(),
        }
    }

    /// What [`Loss::boost_composed`] will take, beyond what boosting under any loss does.
    pub(crate) fn probing_cost(&self, batch: &Batch<'_>) -> Result<Cost> {
        let once = self.cost(&unreduced(batch))?;
        let inputs =
            batch.prediction.len() + batch.target.as_ref().map_or(0, |target| target.len());
        let sampled = (SAMPLE as f64 / batch.prediction.shape()[0].max(1) as f64).min(1.0);
        let probes = 2.0 + HALVINGS as f64 * sampled;
        Ok(once.plus_time(probes * once.nanoseconds).plus_bytes(32.0 * inputs as f64))
    }

    /// One round of boosting under a loss that [`Loss::is_composed`], and the first column's scale, as given or found.
    pub fn boost_composed<T: Float>(
        &self,
        batch: &Batch<'_>,
        scale: Option<f64>,
        context: &Context,
    ) -> Result<(Boosted<T>, f64)> {
        let [losses, mut gradient, mut curvature] = self.weighted_jets(batch, context)?;
        let (rows, prediction) = (losses.len(), &batch.prediction);
        let samples = &prediction.shape()
            [..if self.as_pointwise().is_some() { prediction.shape().len() } else { 1 }];
        let weights = Weights::new(batch.weight.as_ref(), samples, Vec::new(), context)?
            .to_vec::<f64>(0..rows);
        let targets =
            batch.target.as_ref().map_or(Vec::new(), |target| target.to_vec(0..target.len()));
        let probe = Probe {
            loss: self,
            predictions: prediction.to_vec(0..prediction.len()),
            targets,
            rows,
            context,
        };
        let (width, total_weight) = (gradient.len() / rows.max(1), weights.iter().sum::<f64>());
        let takes_labels =
            self.as_pointwise().is_some_and(|loss| loss.variable().target().is_label());

        let mut scales = Vec::new();
        for column in (0..width).filter(|_| total_weight > 0.0) {
            let place = |row: usize| row * width + column;
            let kept = (0..rows).filter(|&row| weights[row] > 0.0);
            let (curved, mut doubtful): (Vec<_>, Vec<_>) =
                kept.partition(|&row| curvature[place(row)] > 0.0);
            let steps = curved
                .iter()
                .map(|&row| (row, -gradient[place(row)] / curvature[place(row)]))
                .collect_vec();
            for (row, (value, _)) in izip!(curved, probe.at(column, &steps)?) {
                // Near a row's minimum, rounding alone can raise its loss.
                let is_lower =
                    value * weights[row] <= losses[row] + f64::EPSILON.sqrt() * losses[row].abs();
                doubtful.extend((!is_lower).then_some(row));
            }
            let slopes = doubtful.iter().map(|&row| (row, gradient[place(row)] / weights[row]));
            let scale = match scale {
                Some(scale) => scale,
                None => probe
                    .scale(column, &slopes.filter(|&(_, slope)| slope != 0.0).collect_vec())?
                    .unwrap_or(1.0),
            };
            scales.push(scale);
            for place in doubtful.iter().map(|&row| place(row)) {
                curvature[place] = curvature[place].max(gradient[place].abs() / scale).max(0.0);
            }

            let mean = (0..rows).map(|row| curvature[place(row)] / total_weight).sum::<f64>();
            let mean = if mean > 0.0 { mean } else { 1.0 };
            doubtful.iter().for_each(|&row| {
                curvature[place(row)] = curvature[place(row)].max(FLAT * mean * weights[row])
            });
            // A booster will not split leaves whose curvatures add up to little, as in large units they do.
            if !takes_labels && mean < FLOOR {
                for place in (0..rows).map(place) {
                    (gradient[place], curvature[place]) =
                        (gradient[place] / mean * FLOOR, curvature[place] / mean * FLOOR);
                }
            }
        }
        Ok((
            Boosted::new(gradient, curvature, batch)?,
            scales.first().copied().or(scale).unwrap_or(1.0),
        ))
    }
}
