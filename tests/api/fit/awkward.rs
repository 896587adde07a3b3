//! Valid tables with what makes real ones hard: few rows, ties, skew, rare levels, timestamps,
//! unlike units and unlike weights.

use itertools::{Itertools, izip};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::table::Table;
use crate::support::*;

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices.choose(rng).unwrap().clone()
}

fn lognormals(rng: &mut Rng, count: usize, spread: f64) -> Vec<f64> {
    normals(rng, count).iter().map(|z| (spread * z).exp()).collect()
}

/// A column of values near 1 in size.
fn feature(rng: &mut Rng, count: usize, earlier: &[Vec<f64>]) -> Vec<f64> {
    match (rng.random_range(0..7), earlier.last()) {
        (0, _) => lognormals(rng, count, 1.5),
        (1, _) => (0..count).map(|_| rng.random_range(0..4).into()).collect(),
        (2, _) => {
            let size = pick(rng, &[1, 2, 3, count / 2]);
            let mut dummy = (0..count).map(|row| f64::from(row < size)).collect_vec();
            dummy.shuffle(rng);
            dummy
        }
        (3, Some(last)) => izip!(last, normals(rng, count)).map(|(x, z)| x + 0.01 * z).collect(),
        _ => normals(rng, count),
    }
}

fn errors(rng: &mut Rng, count: usize) -> Vec<f64> {
    match rng.random_range(0..6) {
        0 => lognormals(rng, count, 1.5),
        1 => (0..count).map(|_| rng.random_range(-1.57_f64..1.57).tan()).collect(),
        2 => (0..count).map(|_| pick(rng, &[0.0, 0.0, 0.0, 1.0, -1.0, 2.0])).collect(),
        3 => {
            normals(rng, count).iter().map(|z| z + pick(rng, &[0.0, 0.0, 0.0, 0.0, 1e4])).collect()
        }
        _ => normals(rng, count),
    }
}

/// A table whose targets are near 1 in size, and a weight for each row.
pub fn table(rng: &mut Rng, count: usize, width: usize) -> (Table, Vec<f64>) {
    let (mut columns, mut target) = (Vec::new(), errors(rng, count));
    for _ in 0..width {
        let (column, slope) = (feature(rng, count, &columns), pick(rng, &[0.0, 1.0, -2.0, 0.3]));
        izip!(&mut target, &column).for_each(|(y, x)| *y += slope * x);
        columns.push(column);
    }
    if let Some(steps) = pick(rng, &[None, None, Some(1.0), Some(10.0)]) {
        target.iter_mut().for_each(|y| *y = (*y * steps).round() / steps);
    }
    for column in &mut columns {
        let maps = [(1.0, 0.0), (1.0, 0.0), (1.0, 0.0), (1e-3, 0.0), (1e5, 0.0), (86_400.0, 1.8e9)];
        let (unit, origin) = pick(rng, &maps);
        column.iter_mut().for_each(|x| *x = origin + unit * *x);
    }
    let weights = match rng.random_range(0..4) {
        0 => lognormals(rng, count, 2.0).iter().map(|weight| weight + 1.0).collect(),
        1 => (0..count).map(|_| rng.random_range(1..4).into()).collect(),
        _ => vec![1.0; count],
    };
    let rows = (0..count).map(|row| columns.iter().map(|column| column[row]).collect()).collect();
    (Table { rows, target }, weights)
}
