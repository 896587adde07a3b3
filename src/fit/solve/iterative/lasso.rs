//! Newton's step under an l1 penalty, on a working set of coefficients.
//!
//! Coordinate descent finds which are 0 (Friedman, Hastie and Tibshirani 2010). Where it crawls, it
//! takes turns with conjugate gradients on the others.

use itertools::{Itertools, izip};
use ndarray::ArrayView2;

use super::conjugate_gradients::Preconditioner;
use super::curvature::ScoreHessian;
use super::newton::{Step, StepModel};
use super::{IterativeSolver, conjugate_gradients};
use crate::error::Result;
use crate::fit::design::DesignLines;
use crate::fit::solve::convex::soft_threshold;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::{Context, dispatch};

/// The working set gains at most as many coefficients as it has, or else this many.
const LEAST_GAIN: usize = 100;
/// With some left out, a more exact step than this would be wasted.
const FORCING_IF_PARTIAL: f64 = 0.1;
/// A coefficient at 0 is wanted if its slope is this fraction of its penalty, since others will move it.
const NEARLY: f64 = 0.9;
/// After the first sweep, each move goes this many times as far, which speeds up the slow directions.
const RELAXATION: f64 = 1.3;
/// Sweeps are crawling if so many leave more than this fraction of the violation.
const JUDGED_SWEEPS: usize = 3;
const CRAWLING: f64 = 0.7;
/// Columns that repeat make the system singular, so a share of its diagonal is added. The share shrinks
/// by `CAUTION_FACTOR` after a turn that succeeds, and otherwise grows by it.
pub const MOST_CAUTION: f64 = 1e-2;
const LEAST_CAUTION: f64 = 1e-12;
const CAUTION_FACTOR: f64 = 8.0;
/// One turn of conjugate gradients goes no further than this, since the signs may yet change.
const TIGHTEST_TURN: f64 = 0.1;
/// The next step makes up for a model that was not quite minimised.
const MOST_TURNS: usize = 4;
const MOST_SWEEPS: usize = 100;
const MOST_SOLVES: usize = 3;
/// Each row of a hessian that couples scores sums to 0, so twice its diagonal is at least the whole.
const COUPLING: f64 = 2.0;

/// One coefficient of the working set.
struct Coordinate {
    column: usize,
    output: usize,
    /// Its value when the step began, the loss's slope there, and its value now.
    start: f64,
    slope: f64,
    value: f64,
    l1: f64,
    l2: f64,
    damping: f64,
    /// The model's, with the ridge and the damping.
    curvature: f64,
    /// What a slope that is out of balance is measured against.
    unit: f64,
}

/// Vectors by row hold all rows of one output, and then those of the next.
struct WorkingSet<'a> {
    coordinates: Vec<Coordinate>,
    columns: &'a DesignLines<'a>,
    curvature: &'a ScoreHessian,
    context: &'a Context,
    rows: usize,
    outputs: usize,
    /// A diagonal that is at least the loss's hessian.
    bound: Vec<f64>,
    /// How much the rows' slopes have changed under the model.
    changes: Vec<f64>,
    /// The share of its diagonal that is added to the system on the support.
    caution: f64,
    /// How many entries of the design have been read.
    entries: usize,
}

pub fn step(solver: &mut IterativeSolver<'_>, model: StepModel<'_>) -> Result<Step> {
    let (whole, outputs) = (&solver.problem.design, solver.outputs);
    let (coordinates, is_partial) = choose(solver, model);
    let few = model.point.local.curvature.curved_part(whole, outputs)?;
    let of_few;
    let (design, curvature, columns) = match &few {
        Some(few) => {
            of_few = few.design.by_columns()?;
            (&few.design, &few.curvature, &of_few)
        }
        None => {
            let columns = solver.columns.take().map_or_else(|| whole.by_columns(), Ok)?;
            (whole, &model.point.local.curvature, &*solver.columns.insert(columns))
        }
    };
    let rows = design.padded_rows();
    let mut bound = transposed(curvature.diagonal(), outputs);
    if !matches!(curvature, ScoreHessian::Diagonal(_)) {
        bound.iter_mut().for_each(|entry| *entry *= COUPLING);
    }
    let (context, changes) = (design.context(), vec![0.0; rows * outputs]);
    let mut set = WorkingSet {
        coordinates,
        columns,
        curvature,
        context,
        rows,
        outputs,
        bound,
        changes,
        caution: solver.caution,
        entries: 0,
    };
    set.minimise(if is_partial { model.forcing.max(FORCING_IF_PARTIAL) } else { model.forcing })?;

    let mut coefficients = vec![0.0; solver.coefficients.len()];
    for own in &set.coordinates {
        coefficients[own.column * outputs + own.output] = own.value - own.start;
    }
    let scores = match few.is_some() {
        true => whole.products(outputs).times(&coefficients)?,
        false => transposed(set.scores_so_far(), rows).into(),
    };
    let (entries, caution) = (set.entries + coefficients.len(), set.caution);
    solver.work += entries as f64 * solver.entry_time()
        + few.as_ref().map_or(0.0, |_| 2.0 * solver.pass_time());
    solver.caution = caution;
    Ok(Step { coefficients, scores })
}

/// The coefficients that are free or not 0, and those whose slopes most exceed their penalties. It also
/// says whether others do.
fn choose(
    solver: &IterativeSolver<'_>,
    StepModel { point, penalty, damping, .. }: StepModel<'_>,
) -> (Vec<Coordinate>, bool) {
    let (outputs, mut chosen, mut wanted) = (solver.outputs, Vec::new(), Vec::new());
    for (place, &b, slope, (l1, _)) in
        izip!(0.., &solver.coefficients, &point.gradient, penalty.weights(outputs))
    {
        if b != 0.0 || l1 == 0.0 {
            chosen.push(place);
        } else if slope.abs() > NEARLY * l1 {
            wanted.push(((slope.abs() - l1) / solver.mean_squares[place / outputs].sqrt(), place));
        }
    }
    let room = chosen.len().max(LEAST_GAIN);
    let is_partial = wanted.iter().filter(|wanted| wanted.0 > 0.0).count() > room;
    if wanted.len() > room {
        wanted.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
    }
    chosen.extend(wanted.iter().take(room).map(|wanted| wanted.1));
    // One output at a time, so that its rows stay in cache.
    chosen.sort_by_key(|&place| (place % outputs, place));
    let rms_slope = solver.pulls(&point.local.slopes).1;
    let coordinates = chosen.into_iter().map(|place| {
        let (column, start) = (place / outputs, solver.coefficients[place]);
        let (l1, square) = (penalty.l1[column], solver.mean_squares[column]);
        Coordinate {
            column,
            output: place % outputs,
            start,
            slope: point.gradient[place],
            value: start,
            l1,
            l2: penalty.l2[column],
            damping: damping * square,
            curvature: 0.0,
            unit: if l1 > 0.0 { l1 } else { rms_slope * square.sqrt() },
        }
    });
    (coordinates.collect(), is_partial)
}

/// The transpose of a row-major matrix of this `width`.
fn transposed(matrix: Vec<f64>, width: usize) -> Vec<f64> {
    match ArrayView2::from_shape((matrix.len() / width, width), &matrix) {
        Ok(view) if width > 1 && width < matrix.len() => view.t().iter().copied().collect(),
        _ => matrix,
    }
}

impl Coordinate {
    /// How many moves `by` this much take it to 0, where its penalty has a kink.
    fn crossing(&self, by: f64) -> f64 {
        if self.l1 > 0.0 && self.value * by < 0.0 { -self.value / by } else { f64::INFINITY }
    }

    /// The slope of all but the l1 penalty, where the loss's has changed by `change`.
    #[inline(always)]
    fn slope_after(&self, change: f64) -> f64 {
        self.slope + change + self.l2 * self.value + self.damping * (self.value - self.start)
    }
}

impl WorkingSet<'_> {
    fn minimise(&mut self, forcing: f64) -> Result<()> {
        let (mut goal, mut last, mut turns, mut sweeps) = (0.0, f64::INFINITY, 0, 0);
        for own in &mut self.coordinates {
            let (line, bound) =
                (self.columns.line(own.column), &self.bound[own.output * self.rows..]);
            own.curvature = line.sum(bound, |x, by| x * x * by) + own.l2 + own.damping;
            let slope = own.slope_after(0.0);
            let excess = if own.value == 0.0 {
                slope.abs() - own.l1
            } else {
                (slope + own.l1.copysign(own.value)).abs()
            };
            goal = (forcing * excess / own.unit).max(goal);
        }
        for _ in 0..MOST_SWEEPS {
            self.context.proceed()?;
            let violation = self.sweep(if sweeps == 0 { 1.0 } else { RELAXATION });
            sweeps += 1;
            if violation <= goal || turns == MOST_TURNS {
                break;
            }
            if sweeps % JUDGED_SWEEPS != 0 {
                continue;
            }
            if violation > CRAWLING * last {
                self.solve_on_support((goal / violation).max(TIGHTEST_TURN))?;
                (turns, sweeps) = (turns + 1, 0);
            }
            last = violation;
        }
        Ok(())
    }

    /// Minimises along each coordinate in turn. Returns the most that a slope was out of balance.
    fn sweep(&mut self, relaxation: f64) -> f64 {
        let mut violation = 0.0_f64;
        dispatch!(self.context.isa(), _simd => for own in self.coordinates.iter_mut().filter(|own| own.curvature > 0.0) {
            let (line, first) = (self.columns.line(own.column), own.output * self.rows);
            let changes = &mut self.changes[first..first + self.rows];
            let stiffness = own.curvature / relaxation;
            let pull = stiffness * own.value - own.slope_after(line.dot(changes));
            let value = soft_threshold(pull, own.l1) / stiffness;
            let by = value - std::mem::replace(&mut own.value, value);
            if by != 0.0 {
                line.add_weighted_to(changes, by, &self.bound[first..]);
                violation = violation.max(stiffness * by.abs() / own.unit);
            }
            self.entries += 2 * line.entries();
        });
        if !matches!(self.curvature, ScoreHessian::Diagonal(_)) {
            let scores = self.scores_so_far();
            self.changes = self.curved(scores);
        }
        violation
    }

    /// Moves towards the minimum over the coefficients that are not 0. Those that would change their signs
    /// stop at 0, and if that is not downhill, the others are solved for again.
    fn solve_on_support(&mut self, forcing: f64) -> Result<()> {
        let support = self
            .coordinates
            .iter()
            .positions(|own| own.value != 0.0 || own.l1 == 0.0)
            .collect_vec();
        let downhill =
            izip!(&support, self.slopes(&support, &self.changes)).map(|(&place, change)| {
                let own = &self.coordinates[place];
                -(own.slope_after(change) + own.l1.copysign(own.value))
            });
        let downhill = downhill.collect_vec();
        // A coefficient that has been stopped has 0 here, and is not moved again.
        let mut diagonal =
            support.iter().map(|&place| self.coordinates[place].curvature).collect_vec();
        let first = self.direction(&support, downhill.clone(), &diagonal, forcing)?;
        let mut moves = first.clone();
        for solves in 1.. {
            for (&place, by, curvature) in izip!(&support, &mut moves, &mut diagonal) {
                if self.coordinates[place].crossing(*by) <= 1.0 {
                    (*by, *curvature) = (-self.coordinates[place].value, 0.0);
                }
            }
            let Some(left) = self.try_moves(&support, &moves, &downhill) else {
                self.caution = (self.caution / CAUTION_FACTOR).max(LEAST_CAUTION);
                return Ok(());
            };
            if solves == MOST_SOLVES {
                break;
            }
            add_scaled(&mut moves, 1.0, &self.direction(&support, left, &diagonal, forcing)?);
        }
        self.caution = (self.caution * CAUTION_FACTOR).min(MOST_CAUTION);
        // Up to the first change of sign, the first direction is surely downhill.
        let crossings = izip!(&support, &first)
            .map(|(&place, &by)| self.coordinates[place].crossing(by))
            .collect_vec();
        let length = crossings.iter().copied().fold(1.0, f64::min);
        let moves = izip!(&support, first, crossings).map(|(&place, by, crossing)| {
            if crossing == length { -self.coordinates[place].value } else { length * by }
        });
        self.try_moves(&support, &moves.collect_vec(), &downhill);
        Ok(())
    }

    /// About the minimum of the model on `support`, from where its gradient is minus `downhill`.
    fn direction(
        &mut self,
        support: &[usize],
        downhill: Vec<f64>,
        diagonal: &[f64],
        forcing: f64,
    ) -> Result<Vec<f64>> {
        let lines = support.iter().map(|&place| self.columns.line(self.coordinates[place].column));
        let entries = lines.map(|line| line.entries()).sum();
        conjugate_gradients::solve(
            downhill,
            &Preconditioner::diagonal(diagonal.iter().copied()),
            (forcing, conjugate_gradients::MOST_STEPS),
            |_, _| false,
            entries,
            |vector| {
                self.context.proceed()?;
                self.entries += entries;
                let (mut image, _) = self.product(support, vector);
                izip!(&mut image, vector, diagonal)
                    .for_each(|(out, entry, own)| *out += self.caution * own * entry);
                Ok(image)
            },
        )
    }

    /// Makes `moves` if they lower the model. If not, it returns what would be left of `downhill` there.
    fn try_moves(
        &mut self,
        support: &[usize],
        moves: &[f64],
        downhill: &[f64],
    ) -> Option<Vec<f64>> {
        let (image, changes) = self.product(support, moves);
        if 0.5 * dot(moves, &image) < dot(moves, downhill) {
            izip!(support, moves).for_each(|(&place, by)| self.coordinates[place].value += by);
            add_scaled(&mut self.changes, 1.0, &changes);
            return None;
        }
        Some(izip!(downhill, image).map(|(before, change)| before - change).collect())
    }

    /// The model's hessian on `support` times `vector`, and the change of the rows' slopes on the way.
    fn product(&mut self, support: &[usize], vector: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let scores = self.scores(izip!(support.iter().copied(), vector.iter().copied()));
        let changes = self.curved(scores);
        let mut image = self.slopes(support, &changes);
        for (out, &place, entry) in izip!(&mut image, support, vector) {
            *out += (self.coordinates[place].l2 + self.coordinates[place].damping) * entry;
        }
        (image, changes)
    }

    fn scores_so_far(&mut self) -> Vec<f64> {
        let moves = self.coordinates.iter().map(|own| own.value - own.start).collect_vec();
        self.scores(moves.into_iter().enumerate())
    }

    /// The change of the scores when the coordinates at some places move.
    fn scores(&mut self, moves: impl Iterator<Item = (usize, f64)>) -> Vec<f64> {
        let mut scores = vec![0.0; self.changes.len()];
        dispatch!(self.context.isa(), _simd => for (place, by) in moves.filter(|moved| moved.1 != 0.0) {
            let own = &self.coordinates[place];
            let line = self.columns.line(own.column);
            line.add_to(&mut scores[own.output * self.rows..], by);
            self.entries += line.entries();
        });
        self.entries += scores.len();
        scores
    }

    /// The loss's hessian times a change of the scores.
    fn curved(&self, scores: Vec<f64>) -> Vec<f64> {
        let mut by_row = transposed(scores, self.rows);
        self.curvature.apply(0..self.rows, &mut by_row);
        transposed(by_row, self.outputs)
    }

    /// What `changes` of the rows' slopes do to those of the coordinates in `support`.
    fn slopes(&self, support: &[usize], changes: &[f64]) -> Vec<f64> {
        let mut slopes = vec![0.0; support.len()];
        dispatch!(self.context.isa(), _simd => for (slope, &place) in izip!(&mut slopes, support) {
            let own = &self.coordinates[place];
            *slope = self.columns.line(own.column).dot(&changes[own.output * self.rows..]);
        });
        slopes
    }
}
