//! Losses of the Euclidean distances between vectors that are stacked in one sample.

use itertools::izip;

use super::plan::{Plan, Target};
use super::{Expansion, Output, RowLoss, Rows};
use crate::error::Result;
use crate::loss::Batch;
use crate::loss::domain::Domain;
use crate::loss::parameter::non_negative;
use crate::numeric::linear_algebra::binade;
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Float, dispatch};

/// A sum of squares in this range has lost nothing to overflow or underflow.
const SAFE_SQUARES: std::ops::Range<f64> = 1e-280..1e280;
/// A factor in this range is a normal `f32`, with room for its products.
const SAFE_IN_F32: std::ops::Range<f64> = 1e-30..1e30;

/// Pulls similar pairs together, and pushes others apart up to a margin (Hadsell et al. 2006).
#[derive(Clone, Copy, Debug)]
pub struct Contrastive {
    margin: f64,
}

impl Contrastive {
    /// Takes `margin` at least 0.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)? })
    }
}

impl RowLoss for Contrastive {
    fn name(&self) -> &'static str {
        "contrastive"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 2, d]", |[operands, _]| operands == 2)?;
        Ok(Plan::new(self.name(), batch, Domain::Any, batch.target_labels()?, 2.0))
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        for (row, label) in rows.targets.iter().enumerate() {
            let stack = rows.prediction(row);
            let distance = distance(stack, 2, 1);
            let (stretch, active) = if *label > 0.0 {
                (distance, true)
            } else {
                ((distance - self.margin).min(0.0), 0.0 < distance && distance <= self.margin)
            };
            let across = if *label > 0.0 { 1.0 } else { stretch / distance };
            let spring = Spring { operand: 1, distance, slope: stretch, along: 1.0, across };
            output.take(
                row,
                &Springs {
                    value: 0.5 * stretch * stretch,
                    stack,
                    length: rows.width / 2,
                    springs: [active.then_some(spring), None],
                },
            );
        }
        Ok(())
    }
}

/// Wants an anchor nearer to a positive than to a negative, by a margin.
#[derive(Clone, Copy, Debug)]
pub struct Triplet {
    margin: f64,
}

impl Triplet {
    /// Takes `margin` at least 0.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: non_negative("margin", margin)? })
    }

    #[inline(always)]
    fn on<T: Float>(self, rows: &Rows<'_, T>, output: &mut Output<'_, T>) {
        // A pass of their own lets the rows' roots overlap.
        let mut distances = Vec::with_capacity(rows.count);
        for stack in rows.predictions.chunks_exact(rows.width) {
            distances.push((distance(stack, 3, 1), distance(stack, 3, 2)));
        }
        for (row, (near, far)) in distances.into_iter().enumerate() {
            let stack = rows.prediction(row);
            let slack = self.margin + (near - far);
            let spring = |operand, distance: f64, slope: f64| {
                (slack > 0.0 && distance > 0.0).then_some(Spring {
                    operand,
                    distance,
                    slope,
                    along: 0.0,
                    across: slope / distance,
                })
            };
            // NaN, from two infinite distances, must stay NaN.
            let value = if slack < 0.0 { 0.0 } else { slack };
            output.take(
                row,
                &Springs {
                    value,
                    stack,
                    length: rows.width / 3,
                    springs: [spring(1, near, 1.0), spring(2, far, -1.0)],
                },
            );
        }
    }
}

impl RowLoss for Triplet {
    fn name(&self) -> &'static str {
        "triplet"
    }

    fn plan(&self, batch: &Batch<'_>) -> Result<Plan> {
        batch.trailing_axes("[n, 3, d]", |[operands, _]| operands == 3)?;
        Ok(Plan {
            runs_in_f32: true,
            ..Plan::new(self.name(), batch, Domain::Any, Target::None, 1.0)
        })
    }

    fn run(&self, rows: &Rows<'_, f64>, output: &mut Output<'_, f64>) -> Result<()> {
        dispatch!(rows.context.isa(), _simd => self.on(rows, output));
        Ok(())
    }

    fn run_f32(&self, rows: &Rows<'_, f32>, output: &mut Output<'_, f32>) {
        dispatch!(rows.context.isa(), _simd => self.on(rows, output));
    }
}

/// The distance from the first of `count` stacked vectors to another.
#[inline(always)]
fn distance<T: Float>(stack: &[T], count: usize, operand: usize) -> f64 {
    let length = stack.len() / count;
    let (first, other) = (&stack[..length], &stack[operand * length..][..length]);
    let square = sum_pairs(first, other, |a, b| (a - b) * (a - b));
    if SAFE_SQUARES.contains(&square) {
        return square.sqrt();
    }
    let unit = binade(
        izip!(first, other)
            .fold(0.0, |most, (a, b)| (a.to_f64() - b.to_f64()).abs().max(most))
            .min(f64::MAX),
    );
    unit * sum_pairs(first, other, |a, b| ((a - b) / unit).powi(2)).sqrt()
}

/// A function of the distance from the first vector to another.
#[derive(Clone, Copy)]
struct Spring {
    operand: usize,
    distance: f64,
    /// The function's derivative by the distance.
    slope: f64,
    /// The curvature along the line between the two, and across it.
    along: f64,
    across: f64,
}

struct Springs<'a, T> {
    value: f64,
    stack: &'a [T],
    length: usize,
    springs: [Option<Spring>; 2],
}

impl<T: Float> Springs<'_, T> {
    /// The unit vector from a spring's other end to the first vector; 0 if they coincide.
    #[inline(always)]
    fn direction(&self, spring: Spring) -> impl Iterator<Item = f64> {
        let ends = izip!(&self.stack[..self.length], &self.stack[spring.operand * self.length..]);
        ends.map(move |(a, b)| {
            if spring.distance > 0.0 { (a.to_f64() - b.to_f64()) / spring.distance } else { 0.0 }
        })
    }

    /// Adds `amounts` at the first vector, and `sign` times them at the spring's other end.
    #[inline(always)]
    fn add(&self, spring: Spring, sign: f64, amounts: impl Iterator<Item = T>, out: &mut [T]) {
        let (first, others) = out.split_at_mut(self.length);
        let other = &mut others[(spring.operand - 1) * self.length..][..self.length];
        for ((first, other), amount) in first.iter_mut().zip(other).zip(amounts) {
            (*first, *other) = (*first + amount, T::from_f64(sign) * amount);
        }
    }
}

impl<T: Float> Expansion<T> for Springs<'_, T> {
    #[inline(always)]
    fn value(&self) -> f64 {
        self.value
    }

    #[inline(always)]
    fn gradient(&self, out: &mut [T]) {
        for spring in self.springs.into_iter().flatten().filter(|spring| spring.distance > 0.0) {
            let (first, other) = (
                &self.stack[..self.length],
                &self.stack[spring.operand * self.length..][..self.length],
            );
            if SAFE_IN_F32.contains(&spring.across.abs()) {
                let across = T::from_f64(spring.across);
                self.add(
                    spring,
                    -1.0,
                    first.iter().zip(other).map(|(&a, &b)| (a - b) * across),
                    out,
                );
            } else {
                self.add(
                    spring,
                    -1.0,
                    self.direction(spring).map(|u| T::from_f64(u * spring.slope)),
                    out,
                );
            }
        }
    }

    fn diagonal(&self, out: &mut [T]) {
        for spring in self.springs.into_iter().flatten() {
            self.add(
                spring,
                1.0,
                self.direction(spring)
                    .map(|u| T::from_f64(spring.along * u * u + spring.across * (1.0 - u * u))),
                out,
            );
        }
    }

    fn product(&self, vector: &[T], out: &mut [T]) {
        for spring in self.springs.into_iter().flatten() {
            let ends = || {
                izip!(self.direction(spring), vector, &vector[spring.operand * self.length..])
                    .map(|(u, a, b)| (u, a.to_f64() - b.to_f64()))
            };
            let stretch: f64 = ends().map(|(u, apart)| u * apart).sum();
            self.add(
                spring,
                -1.0,
                ends().map(|(u, apart)| {
                    T::from_f64(spring.along * u * stretch + spring.across * (apart - u * stretch))
                }),
                out,
            );
        }
    }
}
