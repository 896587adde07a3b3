//! The rank-score test of one coefficient, as the plane moves along a line and rows cross it.

use itertools::{Itertools, izip};

use super::density::Densities;
use crate::error::Result;

/// An end of an interval is first looked for within this many times Wald's distance, where few rows cross.
const FIRST_REACH: f64 = 3.0;
/// Two distances along a line are the same but for rounding within this fraction.
const SAME_DISTANCE: f64 = 1e-7;
/// The two ways along a line.
const SIDES: [f64; 2] = [-1.0, 1.0];

/// The planes on which one coefficient moves, and the others follow as they would if refitted.
pub struct CoefficientLine {
    /// Times a row, how far the plane rises there for a unit of the coefficient.
    pub rise: Vec<f64>,
    /// Times a row and its weight, its part in the statistic: what the other features do not explain of this one.
    pub part: Vec<f64>,
    pub estimate: f64,
    pub error: f64,
    /// The statistic that rejects a value.
    pub critical: f64,
}

impl CoefficientLine {
    /// The side on which the coefficient is 0, and a distance just short of that.
    fn hypothesis(&self) -> (f64, f64) {
        (-1.0_f64.copysign(self.estimate), self.estimate.abs() * (1.0 - SAME_DISTANCE))
    }
}

/// The sums of some rows' parts, and of the sizes of those.
#[derive(Clone, Copy, Default)]
struct PartSums {
    parts: f64,
    sizes: f64,
}

impl PartSums {
    fn add(&mut self, part: f64, times: f64) {
        (self.parts, self.sizes) = (self.parts + times * part, self.sizes + times * part.abs());
    }
}

/// Where a row crosses the moving plane.
struct Crossing {
    distance: f64,
    /// 1 if it is then above the plane, and -1 if below.
    change: f64,
    part: f64,
}

/// What one reading of the rows shows of a line.
#[derive(Default)]
struct Sweep {
    totals: PartSums,
    /// The rows above the fitted plane, and those above the plane of the hypothesis.
    above: PartSums,
    above_hypothesis: PartSums,
    /// On each side, the rows on the fitted plane that are above it as soon as it moves.
    uncovered: [PartSums; 2],
    crossings: [Vec<Crossing>; 2],
}

/// The squared statistic of the hypothesis, and how far the ends of the interval are from the estimate.
type Inverted = (f64, Option<[f64; 2]>);

pub struct Sweeper<'a> {
    pub densities: &'a Densities<'a>,
    /// A row this close to the plane is on it.
    pub touching: f64,
}

impl Sweeper<'_> {
    /// Each line's test and interval, which are at least as cautious as Wald's.
    pub fn invert(&self, lines: &[&CoefficientLine]) -> Result<Vec<Inverted>> {
        let each = izip!(lines, self.sweep(lines, FIRST_REACH)?).map(|(&line, mut sweep)| {
            let mut ends = self.ends(line, &mut sweep);
            if ends.is_none() {
                ends = self.ends(line, &mut self.sweep(&[line], f64::INFINITY)?[0]);
            }
            let (side, distance) = line.hypothesis();
            let score = self.statistic(side, sweep.totals, sweep.above_hypothesis);
            Ok((score.min(distance / line.error).max(0.0).powi(2).min(f64::MAX), ends))
        });
        each.collect()
    }

    /// Keeps the crossings within `reach` times Wald's distance.
    fn sweep(&self, lines: &[&CoefficientLine], reach: f64) -> Result<Vec<Sweep>> {
        let Densities { problem, solution, .. } = self.densities;
        let mut sweeps = lines.iter().map(|_| Sweep::default()).collect_vec();
        let directions =
            lines.iter().flat_map(|line| [&line.rise[..], &line.part[..]]).collect_vec();
        problem.design.scan(&directions, |rows, products| {
            let (residuals, weights) = (&solution.residuals[rows.clone()], &problem.weights[rows]);
            let pairs = products.chunks(residuals.len()).tuples();
            for (line, sweep, (rises, parts)) in izip!(lines, &mut sweeps, pairs) {
                let ((side, distance), reach) =
                    (line.hypothesis(), reach * line.critical * line.error);
                // Local copies stay in registers.
                let Sweep { mut totals, mut above, mut above_hypothesis, .. } = *sweep;
                for (&residual, &rise, part, weight) in izip!(residuals, rises, parts, weights) {
                    let residual = if residual.abs() <= self.touching { 0.0 } else { residual };
                    let (part, moved) = (part * weight, residual + distance * side * rise);
                    totals.add(part, 1.0);
                    above.add(part, f64::from(residual < 0.0));
                    let is_above = (moved < 0.0) | (moved == 0.0) & (side * rise < 0.0);
                    above_hypothesis.add(part, f64::from(is_above));
                    if residual == 0.0 {
                        sweep.uncovered[usize::from(rise < 0.0)].add(part, f64::from(rise != 0.0));
                    } else if residual.abs() <= reach * rise.abs() {
                        let (distance, change) = ((residual / rise).abs(), residual.signum());
                        let towards = usize::from((residual < 0.0) != (rise < 0.0));
                        sweep.crossings[towards].push(Crossing { distance, change, part });
                    }
                }
                (sweep.totals, sweep.above, sweep.above_hypothesis) =
                    (totals, above, above_hypothesis);
            }
        })?;
        Ok(sweeps)
    }

    /// A standard normal under the hypothesis, which grows as the plane moves off to `side`.
    fn statistic(&self, side: f64, totals: PartSums, above: PartSums) -> f64 {
        // Between two steps of a tied target, the share above the plane is not 1 - tau.
        let share = above.sizes / totals.sizes;
        let excess = (share * (1.0 - share) / self.densities.score_variance()).max(1.0);
        side * ((1.0 - self.densities.tau) * totals.parts - above.parts) / excess.sqrt()
    }

    /// Where the statistic first passes the critical one on each side. `None` if the crossings run out first.
    fn ends(&self, line: &CoefficientLine, sweep: &mut Sweep) -> Option<[f64; 2]> {
        let mut end = |way: usize| {
            let rejects = |above| self.statistic(SIDES[way], sweep.totals, above) > line.critical;
            let mut above = sweep.uncovered[way];
            (above.parts, above.sizes) =
                (above.parts + sweep.above.parts, above.sizes + sweep.above.sizes);
            let crossings = &mut sweep.crossings[way];
            crossings.sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));
            let mut ahead =
                crossings.chunk_by(|a, b| b.distance - a.distance <= SAME_DISTANCE * b.distance);
            let mut distance = 0.0;
            while !rejects(above) {
                let together = ahead.next()?;
                together.iter().for_each(|own| above.add(own.part, own.change));
                distance = together[0].distance;
            }
            Some(SIDES[way] * distance.max(line.critical * line.error))
        };
        Some([end(0)?, end(1)?])
    }
}
