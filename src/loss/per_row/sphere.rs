//! Losses of the directions of some vectors, and the chain rule back to the vectors themselves.
//!
//! For a vector x with direction u, let P = I - u u' and let g be the gradient by u. The gradient by x
//! is P g / |x|, and the hessian is (P H P - (g.u) P - u g'P - P g u') / |x|².

use itertools::izip;

use super::SampleDerivatives;
use crate::numeric::linear_algebra::{add_scaled, binade, dot};

/// The directions of some stacked vectors. That of a zero vector is zero, and never moves.
pub struct Directions {
    units: Vec<f64>,
    /// One over each vector's length, or 0.
    shrinks: Vec<f64>,
    length: usize,
}

impl Directions {
    pub fn new(stack: &[f64], length: usize) -> Self {
        let mut units = stack.to_vec();
        let shrinks = units.chunks_exact_mut(length).map(|unit| {
            let factor = binade(unit.iter().fold(0.0, |most, entry| entry.abs().max(most))).recip();
            unit.iter_mut().for_each(|entry| *entry *= factor);
            match dot(unit, unit).sqrt() {
                0.0 => 0.0,
                size => {
                    unit.iter_mut().for_each(|entry| *entry /= size);
                    factor / size
                }
            }
        });
        Self { shrinks: shrinks.collect(), units, length }
    }

    pub fn units(&self) -> &[f64] {
        &self.units
    }

    pub fn unit(&self, vector: usize) -> &[f64] {
        &self.units[vector * self.length..][..self.length]
    }

    pub fn has_zero(&self) -> bool {
        self.shrinks.contains(&0.0)
    }

    /// Applies P / |x| to each vector of `stack`.
    fn project(&self, stack: &mut [f64]) {
        for (own, unit, shrink) in izip!(
            stack.chunks_exact_mut(self.length),
            self.units.chunks_exact(self.length),
            &self.shrinks
        ) {
            add_scaled(own, -dot(own, unit), unit);
            own.iter_mut().for_each(|entry| *entry *= shrink);
        }
    }
}

/// The second derivatives of a loss by the directions, as if they could move freely.
pub trait Curvature {
    /// Adds H times `moves`.
    fn product(&self, moves: &[f64], out: &mut [f64]);
    /// Adds the diagonal of P H P.
    fn diagonal(&self, _out: &mut [f64]) {}
}

pub struct OnSphere<'a, C> {
    value: f64,
    directions: &'a Directions,
    /// The gradient by the vectors, and each one's g.u.
    slopes: Vec<f64>,
    radials: Vec<f64>,
    curvature: C,
}

impl<'a, C: Curvature> OnSphere<'a, C> {
    /// From the `slopes` by the directions.
    pub fn new(value: f64, directions: &'a Directions, mut slopes: Vec<f64>, curvature: C) -> Self {
        let radials = slopes
            .chunks_exact(directions.length)
            .enumerate()
            .map(|(vector, own)| dot(own, directions.unit(vector)))
            .collect();
        directions.project(&mut slopes);
        Self { value, directions, slopes, radials, curvature }
    }

    /// For each vector: its direction, its gradient, its g.u and one over its length.
    fn vectors(&self) -> impl Iterator<Item = (&[f64], &[f64], f64, f64)> {
        let Directions { units, shrinks, length } = self.directions;
        izip!(
            units.chunks_exact(*length),
            self.slopes.chunks_exact(*length),
            self.radials.iter().copied(),
            shrinks.iter().copied()
        )
    }
}

impl<C: Curvature> SampleDerivatives<f64> for OnSphere<'_, C> {
    fn value(&self) -> f64 {
        self.value
    }

    fn gradient(&self, out: &mut [f64]) {
        out.copy_from_slice(&self.slopes);
    }

    fn diagonal(&self, out: &mut [f64]) {
        self.curvature.diagonal(out);
        for (out, (unit, slopes, radial, shrink)) in
            out.chunks_exact_mut(self.directions.length).zip(self.vectors())
        {
            for (out, u, slope) in izip!(out, unit, slopes) {
                *out = ((*out - radial * (1.0 - u * u)) * shrink - 2.0 * u * slope) * shrink;
            }
        }
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        let (mut moves, length) = (vector.to_vec(), self.directions.length);
        self.directions.project(&mut moves);
        self.curvature.product(&moves, out);
        self.directions.project(out);
        for (out, given, moves, (unit, slopes, radial, shrink)) in izip!(
            out.chunks_exact_mut(length),
            vector.chunks_exact(length),
            moves.chunks_exact(length),
            self.vectors()
        ) {
            add_scaled(out, -radial * shrink, moves);
            add_scaled(out, -dot(slopes, given) * shrink, unit);
            add_scaled(out, -dot(unit, given) * shrink, slopes);
        }
    }
}
