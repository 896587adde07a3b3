//! The levels of factors: those that a formula knows of, and those that dummy columns show.

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::Problem;
use crate::fit::data::Rows;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// The levels that hold at most half of the weight. Larger ones are the bulk of the data.
pub struct Levels {
    pub all: Vec<Level>,
    /// Each row's factor for its precision, in working units.
    roots: Option<Vec<f64>>,
}

/// Rows whose fitted values the coefficients can move without moving any others.
pub struct Level {
    /// The working coefficients that raise these rows by 1.
    pub direction: Vec<f64>,
    pub rows: FixedBitSet,
    /// The sum of their weights, as counts.
    pub count: f64,
    /// How many observations of equal weight they are worth.
    pub size: f64,
    /// Such as `site is "north"`, if it is known.
    pub name: Option<String>,
}

/// A column that holds `first` in the first row, and at most one other value.
struct TwoValued {
    column: usize,
    first: f64,
    other: Option<f64>,
    /// A bit for each row, set where it holds the other.
    marks: Vec<usize>,
}

impl Level {
    /// `None` if `members` are the bulk of the data, or no `direction` moves them alone.
    fn new(
        rows: &Rows<'_>,
        members: FixedBitSet,
        direction: impl FnOnce() -> Option<Vec<f64>>,
    ) -> Option<Self> {
        let count = match rows.data.per_row.weight {
            Some(_) => members.ones().map(|row| rows.count_of(row)).sum(),
            None => members.count_ones(..) as f64,
        };
        let direction = (count > 0.0 && count <= rows.count / 2.0).then(direction)??;
        let size = match rows.mean_weight {
            Some(_) => {
                members.ones().map(|row| (rows.count_of(row) / count).powi(2)).sum::<f64>().recip()
            }
            None => count,
        };
        Some(Self { direction, rows: members, count, size, name: None })
    }
}

impl Levels {
    /// Each two-valued column marks a level. A run of columns that exclude each other is taken for
    /// a factor, whose baseline level is the rows that none of them marks.
    pub fn find(rows: &Rows<'_>, problem: &Problem) -> Self {
        let standardization = &problem.standardization;
        let along = |column: usize, length: f64| {
            let mut direction = vec![0.0; rows.coefficient_count()];
            direction[usize::from(standardization.intercept) + column] =
                length * standardization.features[column].unit;
            direction
        };
        let dummies = dummies(rows);
        // The coefficients that raise every row: the intercept, or a constant column in its place.
        let raise_all = match standardization.intercept {
            true => Some((0..rows.coefficient_count()).map(|j| f64::from(j == 0)).collect_vec()),
            false => dummies
                .iter()
                .find(|dummy| dummy.other.is_none())
                .map(|constant| along(constant.column, constant.first.recip())),
        };

        let mut marked = Vec::new();
        for TwoValued { column, first, other, marks } in dummies {
            let Some(other) = other else { continue };
            let mut members = FixedBitSet::with_capacity_and_blocks(rows.kept.len(), marks);
            // The value nearer to 0 is "off", as in a column of zeros and ones.
            let (off, on) = if (first.abs(), first) < (other.abs(), other) {
                (first, other)
            } else {
                (other, first)
            };
            if on == first {
                members.toggle_range(..);
            }
            let mut direction = along(column, (on - off).recip());
            let shift = (standardization.features[column].center - off) / (on - off);
            match &raise_all {
                Some(raise_all) => add_scaled(&mut direction, shift, raise_all),
                None if shift != 0.0 => continue,
                None => {}
            }
            marked.push((direction, members));
        }
        let baselines = raise_all.map_or(Vec::new(), |raise_all| baselines(&marked, &raise_all));

        let found = marked.into_iter().chain(baselines).filter_map(|(direction, members)| {
            Level::new(rows, members, || Some(standardization.whitened(direction)))
        });
        let all = found.collect_vec();
        let mut roots =
            rows.precision_roots().filter(|_| !(all.is_empty() && rows.layout.factors.is_empty()));
        let unit = problem.residual_unit / standardization.target.unit;
        roots.iter_mut().flatten().for_each(|root| *root /= unit);
        let mut levels = Self { all, roots };
        levels.add_cells(rows, problem);
        levels
    }

    /// Names the levels that a formula knows of, and adds those that no dummy column shows, such as
    /// an interaction's cells that have a baseline level.
    fn add_cells(&mut self, rows: &Rows<'_>, problem: &Problem) {
        let blocks = rows.layout.blocks_with_cells().filter(|block| block.slopes.is_none());
        for cell in blocks.flat_map(|block| rows.layout.cells(block, &rows.kept)) {
            let mut members = FixedBitSet::with_capacity(rows.kept.len());
            members.extend(cell.rows.iter().copied());
            let is_same = |level: &&mut Level| {
                cell.rows.first().is_some_and(|&row| level.rows[row]) && level.rows == members
            };
            match self.all.iter_mut().find(is_same) {
                Some(known) => known.name = Some(cell.name),
                None => {
                    let level = Level::new(rows, members, || self.direction(problem, &cell.rows));
                    self.all.extend(level.map(|level| Level { name: Some(cell.name), ..level }));
                }
            }
        }
    }

    /// The coefficients that raise only these `rows`, by least squares, if any do.
    fn direction(&self, problem: &Problem, rows: &[usize]) -> Option<Vec<f64>> {
        /// A projection that keeps all but this fraction of the square has lost only rounding.
        const SPANNED: f64 = 1e-8;
        let (mut moments, mut square) = (vec![0.0; problem.design.columns()], 0.0);
        for &row in rows {
            let weighted = problem.weights[row] * self.effect(row);
            problem.design.add_row(&mut moments, weighted, row);
            square += weighted * self.effect(row);
        }
        let direction = problem.gram.as_ref()?.solve(moments.clone());
        ((dot(&direction, &moments) / square - 1.0).abs() < SPANNED).then_some(direction)
    }

    /// How far a row's working residual moves when its level is raised by 1.
    pub fn effect(&self, row: usize) -> f64 {
        self.roots.as_ref().map_or(1.0, |roots| roots[row])
    }
}

/// The columns with one or two values. A continuous column is ruled out by its first few rows.
fn dummies(rows: &Rows<'_>) -> Vec<TwoValued> {
    const BLOCK: usize = usize::BITS as usize;
    let width = rows.data.feature_count();
    let mut first_row = vec![0.0; width];
    rows.data.read_row(rows.kept[0], &mut first_row);
    let mut dummies = (first_row.into_iter().enumerate())
        .map(|(column, first)| TwoValued { column, first, other: None, marks: Vec::new() })
        .collect_vec();
    let mut scratch = Vec::new();
    for block in rows.kept.chunks(BLOCK) {
        if dummies.is_empty() {
            break;
        }
        let cells = rows.data.feature_bytes(block, &mut scratch).as_chunks().0;
        dummies.retain_mut(|dummy| {
            let values =
                || cells.chunks_exact(width).map(|row| f64::from_le_bytes(row[dummy.column]));
            dummy.other = dummy.other.or_else(|| values().find(|&value| value != dummy.first));
            let (other, mut marks, mut known) = (dummy.other.unwrap_or(f64::NAN), 0, true);
            for (bit, value) in values().enumerate() {
                marks |= usize::from(value == other) << bit;
                known &= (value == other) | (value == dummy.first);
            }
            dummy.marks.push(marks);
            known
        });
    }
    dummies
}

/// For each run of `marked` levels that share no row, the rows that it leaves out.
fn baselines(
    marked: &[(Vec<f64>, FixedBitSet)],
    raise_all: &[f64],
) -> Vec<(Vec<f64>, FixedBitSet)> {
    let mut baselines: Vec<(Vec<f64>, FixedBitSet)> = Vec::new();
    for (direction, members) in marked {
        if baselines.last().is_none_or(|(_, left_out)| !members.is_subset(left_out)) {
            let mut everyone = FixedBitSet::with_capacity(members.len());
            everyone.insert_range(..);
            baselines.push((raise_all.to_vec(), everyone));
        }
        if let Some((rest, left_out)) = baselines.last_mut() {
            add_scaled(rest, -1.0, direction);
            left_out.difference_with(members);
        }
    }
    baselines
}
