//! The level and the unit in which each column is fitted.

use itertools::{Itertools, izip};

use super::cells::{Cells, KnownCell};
use crate::checks::require_finite;
use crate::error::Result;
use crate::fit::robust::{mad, median_of};
use crate::numeric::linear_algebra::binade;

pub enum Scaling {
    /// One level and one unit for all cells. The unit is a power of two, and only keeps squares in range.
    Common { level: f64, unit: f64 },
    /// Each column's median and robust spread.
    ByColumn { levels: Vec<f64>, units: Vec<f64> },
}

/// The `values`' distances from the `level`. Those at it are left out, as most may tie there.
fn deviations(values: impl Iterator<Item = f64>, level: f64) -> impl Iterator<Item = f64> {
    values.map(move |value| (value - level).abs()).filter(|&size| size > 0.0)
}

impl Scaling {
    pub fn common(cells: &[KnownCell]) -> Self {
        let values = || cells.iter().map(|cell| cell.value);
        let level = median_of(values());
        let unit = binade(median_of(deviations(values(), level)).max(f64::MIN_POSITIVE.sqrt()));
        Self::Common { level, unit }
    }

    /// A column with no cell gets the median level, and one with no spread the median unit.
    pub fn by_column(sides: [usize; 2], cells: &[KnownCell]) -> Self {
        let Cells([_, columns]) = Cells::new(sides, cells.iter());
        let values = |column: usize| columns.of(column).1.iter().copied();
        let levels = (0..sides[1])
            .map(|column| (values(column).len() > 0).then(|| median_of(values(column))))
            .collect_vec();
        let usual = median_of(levels.iter().flatten().copied());
        let levels = levels.into_iter().map(|level| level.unwrap_or(usual)).collect_vec();
        let spreads =
            izip!(0.., &levels).map(|(column, &level)| mad(deviations(values(column), level)));
        let mut units = spreads.collect_vec();
        let usual = median_of(units.iter().copied().filter(|unit| unit.is_normal()));
        let usual = if usual.is_normal() { usual } else { 1.0 };
        units.iter_mut().filter(|unit| !unit.is_normal()).for_each(|unit| *unit = usual);
        Self::ByColumn { levels, units }
    }

    pub fn is_by_column(&self) -> bool {
        matches!(self, Self::ByColumn { .. })
    }

    pub fn level(&self, column: u32) -> f64 {
        match self {
            Self::Common { level, .. } => *level,
            Self::ByColumn { levels, .. } => levels[column as usize],
        }
    }

    pub fn unit(&self, column: u32) -> f64 {
        match self {
            Self::Common { unit, .. } => *unit,
            Self::ByColumn { units, .. } => units[column as usize],
        }
    }

    /// The unit of the penalty and of delta. By column, they are multiples of each column's unit.
    pub fn unit_of_settings(&self) -> f64 {
        if self.is_by_column() { 1.0 } else { self.unit(0) }
    }

    pub fn apply(&self, cells: &[KnownCell]) -> Result<Vec<KnownCell>> {
        let scale = |&KnownCell { place, value }: &KnownCell| KnownCell {
            place,
            value: (value - self.level(place[1])) / self.unit(place[1]),
        };
        let scaled = cells.iter().map(scale).collect_vec();
        require_finite("values", scaled.iter().map(|cell| &cell.value))?;
        Ok(scaled)
    }

    /// A `column`'s `scaled` value in the caller's units.
    pub fn restore(&self, column: u32, scaled: f64) -> f64 {
        self.level(column) + self.unit(column) * scaled
    }
}
