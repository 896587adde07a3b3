//! Matrix completion under Huber's loss. The matrix is only ever held as a thin singular value decomposition.

mod cells;
mod choosing;
mod effects;
mod factors;
mod model;
mod path;
mod regression;
mod scaling;
mod solver;

use itertools::{Itertools, izip};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::checks::{finite_values, refuse_any, require_finite, require_positive};
use crate::error::{Error, Reason, Result};
use crate::fit::robust::FALSE_ALARMS;
use crate::numeric::distributions::normal_beyond;
use crate::numeric::{Context, Cost, Tensor};
use cells::{Cells, KnownCell};
use choosing::Settings;
use factors::Factors;
use model::Factorization;
use scaling::Scaling;
use solver::{CompletionObjective, CompletionSolver, SEARCH_WIDTH};

const MAX_SIDE: usize = 10_000_000;
const DEFAULT_MAX_RANK: usize = 50;
/// A row's regression takes time in the cube of the rank.
const MAX_RANK: usize = 500;
/// Choosing holds out a tenth of the cells, which must be a few.
const FEWEST_TO_CHOOSE: usize = 20;

pub struct Completion {
    pub shape: Vec<usize>,
    /// The cells' rows and columns.
    pub places: [Tensor<'static>; 2],
    pub values: Tensor<'static>,
    pub queries: [Option<Tensor<'static>>; 2],
    pub penalty: Option<f64>,
    pub delta: Option<f64>,
    pub smoothed_rank: bool,
    pub step: Option<f64>,
    pub max_rank: Option<usize>,
    pub seed: u64,
    pub outlier_threshold: Option<f64>,
}

pub struct Completed {
    pub offset: f64,
    /// The left and the right factor, row-major.
    pub factors: [Vec<f64>; 2],
    pub rank: usize,
    /// Each column's unit, if they have their own. The penalty, delta, width and objective are then in those.
    pub units: Option<Vec<f64>>,
    pub predictions: Option<Vec<f64>>,
    pub outliers: Vec<usize>,
    pub threshold: f64,
    pub penalty: f64,
    pub delta: f64,
    pub width: f64,
    pub objective: f64,
}

impl Completion {
    fn sides(&self) -> Result<[usize; 2]> {
        match self.shape[..] {
            [rows @ 1..=MAX_SIDE, columns @ 1..=MAX_SIDE] => Ok([rows, columns]),
            [(1..), (1..)] => Err(Error::new(
                Reason::LimitExceeded,
                "shape",
                format!("is {:?}; the limit for each side is {MAX_SIDE}", self.shape),
            )),
            _ => Err(Error::new(
                Reason::InvalidParameter,
                "shape",
                format!(
                    "is {:?}; it must be the rows and the columns, each at least 1",
                    self.shape
                ),
            )),
        }
    }

    fn most_components(&self) -> usize {
        self.shape.iter().copied().fold(self.max_rank.unwrap_or(DEFAULT_MAX_RANK), usize::min)
    }

    /// Refuses settings that are out of range, or that do not go together.
    fn check_settings(&self) -> Result<()> {
        require_positive([
            ("penalty", self.penalty),
            ("delta", self.delta),
            ("step", self.step),
            ("outlier_threshold", self.outlier_threshold),
        ])?;
        if let Some(rank) = self.max_rank.filter(|rank| !(1..=MAX_RANK).contains(rank)) {
            return Err(Error::parameter(
                "max_rank",
                rank as f64,
                format_args!("from 1 to {MAX_RANK}"),
            ));
        }
        let require_both = |names: [&str; 2], given: [bool; 2]| match given {
            [true, false] | [false, true] => {
                let lacking = usize::from(given[0]);
                Err(Error::new(
                    Reason::MissingField,
                    names[lacking],
                    format!("is required with {}", names[1 - lacking]),
                ))
            }
            _ => Ok(()),
        };
        let is_given = self.penalty.is_some();
        refuse_any(
            [
                ("penalty", is_given && self.smoothed_rank),
                ("delta", self.delta.is_some() && self.smoothed_rank),
            ],
            "smoothed_rank chooses it",
        )?;
        require_both(["penalty", "delta"], [is_given, self.delta.is_some()])?;
        require_both(
            ["query_rows", "query_columns"],
            self.queries.each_ref().map(Option::is_some),
        )?;
        refuse_any(
            [("step", is_given && self.step.is_some())],
            "it serves only to choose penalty and delta",
        )
    }

    /// Refuses lists of cells that differ in length, or that are too short.
    fn check_cells(&self) -> Result<()> {
        let (count, is_given) = (self.values.len(), self.penalty.is_some());
        let queries = self.queries[0].as_ref().map_or(0, Tensor::len);
        let lists = [
            ("values", Some(&self.values), count),
            ("rows", Some(&self.places[0]), count),
            ("columns", Some(&self.places[1]), count),
        ];
        for (name, tensor, length) in lists.into_iter().chain(izip!(
            ["query_rows", "query_columns"],
            self.queries.iter().map(Option::as_ref),
            [queries; 2]
        )) {
            if let Some(tensor) = tensor.filter(|tensor| !tensor.has_shape(&[length])) {
                return Err(tensor.refuse_shape(
                    name,
                    format_args!("be [{length}], with an entry for each cell"),
                ));
            }
        }
        let least = if is_given { 1 } else { FEWEST_TO_CHOOSE };
        if count < least {
            let advice = if is_given { "" } else { " to choose penalty and delta" };
            return Err(Error::new(
                Reason::TooFewRows,
                "values",
                format!("has {count} cells; at least {least} are needed{advice}"),
            ));
        }
        Ok(())
    }

    pub fn cost(&self) -> Result<Cost> {
        let [rows, columns] = self.sides()?;
        self.check_settings()?;
        self.check_cells()?;
        let (queries, is_given) =
            (self.queries[0].as_ref().map_or(0, Tensor::len), self.penalty.is_some());
        let (count, lines, most) =
            (self.values.len() as f64, (rows + columns) as f64, self.most_components() as f64);
        // The rank that most fits stay below, and the sweeps that one takes.
        let (rank, sweeps) = (most.min(16.0), if is_given { 30.0 } else { 400.0 });
        // Choosing also holds the cells in the caller's units, and the best fit so far with its effects.
        let choosing = if is_given { 0.0 } else { 32.0 * count + 8.0 * lines * (most + 24.0) };
        Ok(Cost {
            nanoseconds: 1e5
                + sweeps
                    * (count * (30.0 + 0.2 * rank * rank) + lines * (100.0 + rank.powi(3) / 2.0)),
            bytes: choosing
                + 104.0 * count
                + 32.0 * queries as f64
                + 8.0 * lines * (8.0 * (most + SEARCH_WIDTH as f64) + 8.0),
            bytes_a_thread: regression::scratch_bytes(self.most_components()),
        })
    }

    /// The row and the column of each cell that these two fields list.
    fn read_places(&self, names: [&str; 2], tensors: [&Tensor<'_>; 2]) -> Result<Vec<[u32; 2]>> {
        let read = |axis: usize, cell: usize| {
            let (index, side) = (tensors[axis].integer(cell), self.shape[axis]);
            let refusal = || {
                tensors[axis].refuse(
                    names[axis],
                    cell,
                    format_args!("it must be a whole number from 0 to {}", side - 1),
                )
            };
            index
                .filter(|index| (0..side as i64).contains(index))
                .map(|index| index as u32)
                .ok_or_else(refusal)
        };
        (0..tensors[0].len()).map(|cell| Ok([read(0, cell)?, read(1, cell)?])).collect()
    }

    pub fn solve(&self, context: &Context) -> Result<Completed> {
        let (sides, places) =
            (self.sides()?, self.read_places(["rows", "columns"], self.places.each_ref())?);
        let queries = match &self.queries {
            [Some(rows), Some(columns)] => {
                Some(self.read_places(["query_rows", "query_columns"], [rows, columns])?)
            }
            _ => None,
        };
        let values = finite_values("values", &self.values)?;
        let cells =
            izip!(places, values).map(|(place, value)| KnownCell { place, value }).collect_vec();
        let (step, max_rank) =
            (self.step.unwrap_or(0.0), self.max_rank.unwrap_or(DEFAULT_MAX_RANK));

        let mut solver = CompletionSolver::new(
            sides,
            self.most_components(),
            Xoshiro256PlusPlus::seed_from_u64(self.seed),
            context,
        );
        let (model, value, cells) = match self.penalty.zip(self.delta) {
            Some((penalty, delta)) => {
                let (scaling, mut factors) = (Scaling::common(&cells), Factors::zero(sides));
                let (scaled, unit) = (scaling.apply(&cells)?, scaling.unit_of_settings());
                drop(cells);
                let objective = CompletionObjective {
                    penalty: penalty / unit,
                    delta: delta / unit,
                    width: None,
                    variances: [0.0; 2],
                };
                let value =
                    solver.minimise(&Cells::new(sides, scaled.iter()), objective, &mut factors)?;
                (Factorization { scaling, factors, objective }, value, scaled)
            }
            None => {
                let settings = Settings { step, smoothed_rank: self.smoothed_rank, max_rank };
                let (model, value) = choosing::choose(&mut solver, &cells, &settings)?;
                let scaled = model.scaling.apply(&cells)?;
                (model, value, scaled)
            }
        };

        let threshold = self
            .outlier_threshold
            .unwrap_or_else(|| normal_beyond(FALSE_ALARMS.tail(cells.len() as f64)));
        let ((offset, factors), objective) = (model.expand(), model.objective);
        let unit = model.scaling.unit_of_settings();
        let found = Completed {
            offset,
            rank: factors[0].len() / sides[0],
            factors,
            predictions: queries
                .map(|places| places.into_iter().map(|place| model.predict(place)).collect()),
            outliers: model.outliers(&cells, threshold, step),
            units: match model.scaling {
                Scaling::ByColumn { units, .. } => Some(units),
                Scaling::Common { .. } => None,
            },
            threshold,
            penalty: objective.penalty * unit,
            delta: objective.delta * unit,
            width: objective.width.unwrap_or(0.0) * unit,
            objective: value * unit * unit,
        };
        let lists = found.factors.iter().chain(&found.predictions).chain(&found.units).flatten();
        require_finite(
            "values",
            lists.chain([
                &found.offset,
                &found.penalty,
                &found.delta,
                &found.width,
                &found.objective,
            ]),
        )?;
        Ok(found)
    }
}
