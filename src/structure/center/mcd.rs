//! The minimum covariance determinant by Rousseeuw and Van Driessen's (1999) FastMCD, and its reweighting.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use itertools::Itertools;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use statrs::function::gamma::gamma_lr;

use crate::error::{Error, Reason, Result};
use crate::fit::robust::FALSE_ALARMS;
use crate::numeric::distributions::wald_beyond;
use crate::numeric::linear_algebra::{Cholesky, add_scaled, dot, invert_upper};
use crate::numeric::{Context, Cost, ranked};

/// The search narrows in stages: so many random starts on groups of rows, the best of them on all
/// groups together, and the best of those on every row.
const STARTS: usize = 500;
const PROMISING: usize = 30;
const FINALISTS_OF_ALL: usize = 10;
/// If the groups are a sample, their best candidates all lead to the same minimum, and fewer will do.
const FINALISTS_OF_A_SAMPLE: usize = 3;
const GROUPS: usize = 5;
/// A group has at least so many rows, and so many for each column.
const LEAST_GROUP_ROWS: usize = 300;
const GROUP_ROWS_A_COLUMN: usize = 5;
/// The concentration steps in the early stages, which are enough to tell good starts from bad.
const EARLY_STEPS: usize = 2;
/// Both concentration and reweighting end by themselves long before this.
const MOST_STEPS: usize = 200;
/// The starts in one parallel task, and the rows in one matrix product.
const TASK: usize = 25;
const BLOCK: usize = 512;
/// Reweighting admits this fraction of normal rows.
const ADMITTED: f64 = 0.975;
/// A covariance with a variance above this holds a wild row, and is singular only by rounding.
const SWAMPED: f64 = 1e8;
/// A variance below this is that of a constant, as the columns have a spread of about 1.
const VANISHING: f64 = 1e-24;
/// With so many degrees of freedom, F is chi-squared.
const KNOWN: f64 = 1e30;

pub struct McdFit {
    pub center: Vec<f64>,
    pub covariance: Mat<f64>,
    pub distances: Vec<f64>,
    pub threshold: f64,
    /// Of the best half's covariance.
    pub log_determinant: f64,
}

/// How many rows the best half has.
pub fn half(rows: usize, columns: usize) -> usize {
    (rows + columns).div_ceil(2)
}

fn group_size(columns: usize) -> usize {
    LEAST_GROUP_ROWS.max(GROUP_ROWS_A_COLUMN * columns)
}

pub fn cost(rows: usize, columns: usize) -> Cost {
    let (count, width) = (rows as f64, columns as f64);
    let row_steps = 3.0 * (STARTS * rows.min(group_size(columns))) as f64 + 60.0 * count;
    Cost {
        nanoseconds: 3e6 + row_steps * (20.0 + 0.2 * width * width) + 2e3 * width.powi(3),
        bytes: 8.0
            * (count * (width + 8.0)
                + (GROUPS * group_size(columns)) as f64 * width
                + (STARTS + 100) as f64 * 2.0 * (width + 8.0).powi(2)),
        bytes_a_thread: 32.0 * count + 16.0 * BLOCK as f64 * (width + 8.0),
    }
}

/// The mean and the covariance of some rows.
#[derive(Clone)]
struct Ellipsoid {
    center: Vec<f64>,
    covariance: Mat<f64>,
    /// The inverse of the covariance's upper factor.
    whitening: Mat<f64>,
    log_determinant: f64,
}

/// Row-major rows.
#[derive(Clone, Copy)]
struct Cloud<'a> {
    values: &'a [f64],
    width: usize,
    /// Whether these are all the rows, so that a singular half is the answer and not a chance of the sample.
    is_whole: bool,
    context: &'a Context,
}

impl Cloud<'_> {
    fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    /// Calls `take` with each block of the `rows` less the `center`, as columns.
    fn blocks(
        &self,
        rows: impl Iterator<Item = usize>,
        center: &[f64],
        mut take: impl FnMut(MatRef<'_, f64>),
    ) -> Result<()> {
        let (mut rows, mut block) =
            (rows.peekable(), Vec::with_capacity(BLOCK.min(self.rows()) * self.width));
        while rows.peek().is_some() {
            self.context.proceed()?;
            block.clear();
            for row in rows.by_ref().take(BLOCK) {
                block.extend(
                    self.values[row * self.width..]
                        .iter()
                        .zip(center)
                        .map(|(value, center)| value - center),
                );
            }
            take(MatRef::from_column_major_slice(&block, self.width, block.len() / self.width));
        }
        Ok(())
    }

    /// `None` if the covariance of the `rows` is singular.
    fn ellipsoid(&self, rows: &[usize]) -> Result<Option<Ellipsoid>> {
        let (count, width) = (rows.len() as f64, self.width);
        let (mut center, mut covariance) = (vec![0.0; width], Mat::zeros(width, width));
        rows.iter()
            .for_each(|row| add_scaled(&mut center, count.recip(), &self.values[row * width..]));
        self.blocks(rows.iter().copied(), &center, |block| {
            matmul(
                &mut covariance,
                Accum::Add,
                block,
                block.transpose(),
                (count - 1.0).recip(),
                Par::Seq,
            )
        })?;
        let variances = || (0..width).map(|column| covariance[(column, column)]);
        let Some(factor) = Cholesky::definite(&covariance)
            .filter(|_| variances().all(|variance| variance > VANISHING))
        else {
            let is_exact = self.is_whole
                && rows.len() >= half(self.rows(), width)
                && variances().all(|variance| variance < SWAMPED);
            return if is_exact { Err(singular()) } else { Ok(None) };
        };
        let log_determinant = 2.0
            * factor.lower().diagonal().column_vector().iter().map(|pivot| pivot.ln()).sum::<f64>();
        Ok(Some(Ellipsoid {
            center,
            whitening: invert_upper(factor.lower().transpose()),
            covariance,
            log_determinant,
        }))
    }

    fn squared_distances(&self, from: &Ellipsoid) -> Result<Vec<f64>> {
        let (mut squares, mut whitened) =
            (Vec::with_capacity(self.rows()), Mat::zeros(BLOCK.min(self.rows()), self.width));
        self.blocks(0..self.rows(), &from.center, |block| {
            let (first, count) = (squares.len(), block.ncols());
            matmul(
                whitened.subrows_mut(0, count),
                Accum::Replace,
                block.transpose(),
                &from.whitening,
                1.0,
                Par::Seq,
            );
            squares.resize(first + count, 0.0);
            for column in 0..self.width {
                squares[first..]
                    .iter_mut()
                    .zip(whitened.col_as_slice(column))
                    .for_each(|(sum, entry)| *sum += entry * entry);
            }
        })?;
        Ok(squares)
    }

    /// The half of the rows with the least `squares`.
    fn nearest_half(&self, squares: &[f64]) -> Vec<usize> {
        let size = half(self.rows(), self.width);
        let edge = ranked(&mut squares.to_vec(), size - 1);
        let inside = squares.iter().positions(|&square| square < edge);
        inside.chain(squares.iter().positions(|&square| square == edge)).take(size).collect()
    }

    /// Up to so many concentration `steps`, none of which raises the determinant.
    fn concentrate(&self, start: &Ellipsoid, steps: usize) -> Result<Option<Ellipsoid>> {
        let mut best: Option<Ellipsoid> = None;
        for _ in 0..steps {
            let half = self.nearest_half(&self.squared_distances(best.as_ref().unwrap_or(start))?);
            match self.ellipsoid(&half)? {
                Some(next)
                    if best
                        .as_ref()
                        .is_none_or(|last| next.log_determinant < last.log_determinant) =>
                {
                    best = Some(next)
                }
                _ => break,
            }
        }
        Ok(best)
    }

    /// From as few random rows as span the space.
    fn random_start(&self, rng: &mut Xoshiro256PlusPlus) -> Result<Option<Ellipsoid>> {
        let (mut rows, mut size) = ((0..self.rows()).collect_vec(), self.width + 1);
        while size < half(self.rows(), self.width) || size == self.width + 1 {
            if let found @ Some(_) = self.ellipsoid(rows.partial_shuffle(rng, size).0)? {
                return Ok(found);
            }
            size *= 2;
        }
        Ok(None)
    }

    /// From the rows nearest the columns' medians. With many columns, a random start nearly always holds an outlier.
    fn central_start(&self) -> Result<Option<Ellipsoid>> {
        self.ellipsoid(&self.nearest_half(
            &self.values.chunks_exact(self.width).map(|row| dot(row, row)).collect_vec(),
        ))
    }

    fn best(&self, starts: &[Ellipsoid], steps: usize, count: usize) -> Result<Vec<Ellipsoid>> {
        Ok(least(
            self.context.map(starts, |start| self.concentrate(start, steps))?.into_iter().flatten(),
            count,
        ))
    }
}

/// The `count` different ones with the least determinants.
fn least(all: impl IntoIterator<Item = Ellipsoid>, count: usize) -> Vec<Ellipsoid> {
    let sorted = all.into_iter().sorted_by(|a, b| a.log_determinant.total_cmp(&b.log_determinant));
    sorted.dedup_by(|a, b| a.center == b.center).take(count).collect()
}

fn singular() -> Error {
    let problem = "has half or more of its rows on one plane, so their covariance is singular. Leave out a column that the others determine, or use geometric_median";
    Error::new(Reason::CollinearFeatures, "data", problem)
}

fn search(cloud: Cloud<'_>, seed: u64) -> Result<Ellipsoid> {
    let (width, size, mut rng) =
        (cloud.width, group_size(cloud.width), Xoshiro256PlusPlus::seed_from_u64(seed));
    let mut rows = (0..cloud.rows()).collect_vec();
    let drawn = rows.partial_shuffle(&mut rng, GROUPS * size).0.iter();
    let sample = drawn.flat_map(|row| &cloud.values[row * width..][..width]).copied().collect_vec();
    let sample = Cloud { values: &sample, is_whole: sample.len() == cloud.values.len(), ..cloud };
    let groups = (sample.rows() / size).max(1);
    let tasks = (0..STARTS / TASK).map(|task| (task % groups, rng.random())).collect_vec();
    let candidates = cloud.context.map(tasks, |(group, seed)| {
        let length = sample.rows() / groups * width;
        let group = Cloud {
            values: &sample.values[group * length..][..length],
            is_whole: sample.is_whole && groups == 1,
            ..cloud
        };
        let (mut rng, mut found) = (Xoshiro256PlusPlus::seed_from_u64(seed), Vec::new());
        for _ in 0..TASK {
            if let Some(start) = group.random_start(&mut rng)? {
                found.extend(group.concentrate(&start, EARLY_STEPS)?);
            }
        }
        Ok(found)
    })?;
    // Groups differ in their determinants, so each sends its own best.
    let by_group = candidates
        .into_iter()
        .enumerate()
        .flat_map(|(task, found)| found.into_iter().map(move |own| (task % groups, own)))
        .into_group_map();
    let promising = by_group
        .into_iter()
        .sorted_by_key(|group| group.0)
        .flat_map(|group| least(group.1, PROMISING / groups));
    let promising = promising.chain(cloud.central_start()?).collect_vec();
    let finalists = sample.best(
        &promising,
        2 * EARLY_STEPS,
        if sample.is_whole { FINALISTS_OF_ALL } else { FINALISTS_OF_A_SAMPLE },
    )?;
    cloud
        .best(if finalists.is_empty() { &promising } else { &finalists }, MOST_STEPS, 1)?
        .pop()
        .ok_or_else(singular)
}

/// The rows of `values` have `width` entries, with medians of 0 and spreads of about 1.
pub fn fit(values: &[f64], width: usize, seed: u64, context: &Context) -> Result<McdFit> {
    let cloud = Cloud { values, width, is_whole: true, context };
    let mut ellipsoid = search(cloud, seed)?;
    let (log_determinant, rows, columns) =
        (ellipsoid.log_determinant, cloud.rows() as f64, width as f64);
    // The covariance of the central `fraction` of a normal is too small by this factor.
    let consistency = |fraction: f64| match fraction {
        1.0.. => 1.0,
        _ => {
            fraction
                / gamma_lr(columns / 2.0 + 1.0, wald_beyond(1.0 - fraction, columns, KNOWN) / 2.0)
        }
    };
    // The squared distance that a new normal row passes with the chance `tail`, from so many `kept`.
    let bound = |tail: f64, kept: f64| {
        (kept * kept - 1.0) / (kept * (kept - columns)) * wald_beyond(tail, columns, kept - columns)
    };

    // The squared distance within which rows are admitted. Skewed or heavy-tailed rows leave more than
    // a normal's share outside, so each step would shrink the ellipse further. It stops at the best half.
    let size = half(cloud.rows(), width);
    let edge = |squares: &[f64], factor: f64, kept: usize| {
        (factor * bound(1.0 - ADMITTED, kept as f64)).max(ranked(&mut squares.to_vec(), size - 1))
    };

    let (mut kept, mut count, mut factor) = (Vec::new(), size, consistency(size as f64 / rows));
    let mut squares = cloud.squared_distances(&ellipsoid)?;
    for _ in 0..MOST_STEPS {
        let edge = edge(&squares, factor, count);
        let admitted = squares.iter().positions(|&square| square <= edge).collect_vec();
        if admitted == kept || admitted.len() <= width {
            break;
        }
        ellipsoid = cloud.ellipsoid(&admitted)?.ok_or_else(singular)?;
        (count, kept, factor) = (admitted.len(), admitted, consistency(ADMITTED));
        squares = cloud.squared_distances(&ellipsoid)?;
    }
    // The covariance is the one whose ellipse that edge is.
    let factor = edge(&squares, factor, count) / bound(1.0 - ADMITTED, count as f64);
    Ok(McdFit {
        distances: squares.iter().map(|square| (square / factor).sqrt()).collect(),
        threshold: bound(2.0 * FALSE_ALARMS.tail(rows), count as f64).sqrt(),
        covariance: Mat::from_fn(width, width, |i, j| {
            factor * ellipsoid.covariance[(i.max(j), i.min(j))]
        }),
        center: ellipsoid.center,
        log_determinant,
    })
}
