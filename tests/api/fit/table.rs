//! Random regression tables.

use lossd::grpc::pb;
use rand::RngExt;
use rayon::prelude::*;
use serde_json::Value;

use crate::support::*;

#[derive(Clone)]
pub struct Table {
    pub rows: Vec<Vec<f64>>,
    pub target: Vec<f64>,
}

impl Table {
    /// Standard normal features and errors, around an intercept of 1 and coefficients 2, 3, ...
    pub fn normal(rng: &mut Rng, count: usize, width: usize) -> Self {
        let rows: Vec<_> = (0..count).map(|_| normals(rng, width)).collect();
        let target = rows
            .iter()
            .zip(normals(rng, count))
            .map(|(row, error)| Self::plane(row) + error)
            .collect();
        Self { rows, target }
    }

    /// The same, with every tenth target far too high.
    pub fn contaminated(rng: &mut Rng, count: usize, width: usize) -> Self {
        let mut table = Self::normal(rng, count, width);
        table.target.iter_mut().step_by(10).for_each(|target| *target += 30.0);
        table
    }

    /// Rows with about so many positive `entries`, and a target that follows the odd columns less the even.
    pub fn mostly_zero(rng: &mut Rng, count: usize, width: usize, entries: usize) -> Self {
        let (mut rows, mut target) = (vec![vec![0.0; width]; count], normals(rng, count));
        for (row, target) in rows.iter_mut().zip(&mut target) {
            for _ in 0..entries {
                // Low columns are the common ones, as words are.
                let (column, value) =
                    ((rng.random::<f64>().powi(2) * width as f64) as usize, rng.random::<f64>());
                row[column] += value;
                *target += if column % 2 == 1 { value } else { -value };
            }
        }
        Self { rows, target }
    }

    /// The same rows, whose targets are cut into so many classes of equal size.
    pub fn in_classes(&self, classes: usize) -> Self {
        let rank = |own: &f64| self.target.iter().filter(|&other| other < own).count();
        let target = self.target.iter().map(|own| (rank(own) * classes / self.target.len()) as f64);
        Self { rows: self.rows.clone(), target: target.collect() }
    }

    pub fn sparse_features(&self) -> Option<pb::SparseMatrix> {
        let (mut starts, mut columns, mut values) = (vec![0.0], Vec::new(), Vec::new());
        for row in &self.rows {
            for (place, &value) in row.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
                columns.push(place as f64);
                values.push(value);
            }
            starts.push(values.len() as f64);
        }
        Some(pb::SparseMatrix {
            shape: vec![self.rows.len() as u32, self.rows[0].len() as u32],
            row_starts: column(&starts),
            columns: column(&columns),
            values: column(&values),
        })
    }

    pub fn sparse_request(&self, settings: Value) -> pb::FitRequest {
        pb::FitRequest {
            sparse_features: self.sparse_features(),
            target: column(&self.target),
            ..message(settings)
        }
    }

    pub fn plane(row: &[f64]) -> f64 {
        1.0 + row.iter().zip(2..).map(|(x, slope)| x * f64::from(slope)).sum::<f64>()
    }

    /// The intercept and coefficients that the table was drawn from.
    pub fn truth(&self) -> Vec<f64> {
        (1..).take(self.rows[0].len() + 1).map(f64::from).collect()
    }

    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let (rows, target) =
            rows.into_iter().map(|row| (self.rows[row].clone(), self.target[row])).unzip();
        Self { rows, target }
    }

    pub fn features(&self) -> Option<pb::Tensor> {
        Some(pb::Tensor::listed(&[self.rows.len(), self.rows[0].len()], self.rows.concat()))
    }

    /// A request for this table, with the other fields in `json`.
    pub fn request(&self, json: &Value) -> pb::FitRequest {
        pb::FitRequest {
            features: self.features(),
            target: column(&self.target),
            ..message(json.clone())
        }
    }
}

/// Over 400 seeded fits: the fraction of intervals that hold each of `truth`, and of fits with an outlier.
pub fn simulate(
    truth: &[f64],
    draw: impl Fn(&mut Rng) -> pb::FitRequest + Sync,
) -> (Vec<f64>, f64) {
    let ask = |seed| fit(&pb::FitRequest { level: Some(0.95), ..draw(&mut seeded(seed)) });
    let fits: Vec<_> = (0..400).into_par_iter().map(ask).collect();
    let fraction = |holds: &dyn Fn(&pb::FitResponse) -> bool| {
        fits.iter().filter(|reply| holds(reply)).count() as f64 / fits.len() as f64
    };
    let covered = truth.iter().enumerate().map(|(place, value)| {
        fraction(&|reply| {
            (reply.summary[place].lower()..reply.summary[place].upper()).contains(value)
        })
    });
    (covered.collect(), fraction(&|reply| !reply.outliers.is_empty()))
}

/// The fit of `formula` to `columns` of numbers, with the other fields from `settings`.
pub fn fit_formula(formula: &str, columns: &[(&str, &[f64])], settings: &Value) -> pb::FitResponse {
    fit(&on_columns(formula, columns, settings))
}

pub fn on_columns(formula: &str, columns: &[(&str, &[f64])], settings: &Value) -> pb::FitRequest {
    let columns = columns.iter().map(|(name, values)| pb::Column {
        name: (*name).to_owned(),
        contents: column(values).map(pb::column::Contents::Numbers),
    });
    let table = Some(pb::Table { columns: columns.collect() });
    pb::FitRequest { formula: formula.to_owned(), table, ..message(settings.clone()) }
}

/// The share of so many seeded `draws` that give true.
pub fn share_of(draws: u32, mut draw: impl FnMut(&mut Rng) -> bool) -> f64 {
    let rng = &mut seeded(draws.into());
    f64::from((0..draws).map(|_| u32::from(draw(rng))).sum::<u32>()) / f64::from(draws)
}
