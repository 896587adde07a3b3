//! The waves and edges that draw a series' seasons, and how more are added where the default ones fall short.

use itertools::{Itertools, izip};

use super::edges::{self, Edge};
use super::estimation::NoiseEstimate;
use super::overtones;
use super::seasons::{self, Season, Wave};
use super::trend::TrendData;
use crate::error::Result;
use crate::numeric::Claim;

/// The most columns that are added. A point takes time in the square of their number.
const MOST_ADDED: usize = 64;
/// Strong detail hides weaker, so the search is repeated up to so many times.
const MOST_SEARCHES: usize = 3;

/// The bytes that smoothing so many points with so many columns takes while it runs.
pub fn working_bytes(points: f64, width: f64) -> f64 {
    points * (260.0 + 24.0 * width) + 48.0 * width * width
}

pub struct SeasonShape<'a> {
    /// The seasons that may be added to, shortest first.
    open: Vec<Season>,
    /// The time of each point and each forecast since the first.
    elapsed: &'a [f64],
    step: f64,
    waves: Vec<Wave>,
    edges: Vec<Edge>,
    /// How many waves it started with.
    first_waves: usize,
    /// What the added columns take beyond the call's cost.
    memory: Option<Claim>,
}

impl<'a> SeasonShape<'a> {
    /// For a series of this `span` and median `step`.
    pub fn new(seasons: &[Season], elapsed: &'a [f64], step: f64, span: f64) -> Result<Self> {
        let waves = seasons::waves(seasons, step, span)?;
        let open = seasons.iter().copied().filter(|season| season.is_open(step, span));
        let open = open.sorted_by(|a, b| a.period.total_cmp(&b.period)).collect();
        let first_waves = waves.len();
        Ok(Self { open, elapsed, step, waves, edges: Vec::new(), first_waves, memory: None })
    }

    /// Gives `series` its columns.
    pub fn lay_out(&mut self, series: &mut TrendData<'_>) -> Result<()> {
        (series.columns, self.memory) = (Vec::new(), None);
        let width = series.starts() + 2 * self.waves.len() + self.edges.len();
        let [planned, needed] = [width - self.added(), width]
            .map(|width| working_bytes(self.elapsed.len() as f64, width as f64));
        self.memory = series.context.claim((needed - planned) as usize / size_of::<f64>())?;
        seasons::fill_columns(series, &self.waves, &self.edges, self.elapsed, self.step)
    }

    /// Runs `estimate`, and again after adding the edges and the waves that its fit was found to lack.
    pub fn refine(
        &mut self,
        series: &mut TrendData<'_>,
        estimate: impl Fn(&mut TrendData<'_>) -> Result<NoiseEstimate>,
    ) -> Result<NoiseEstimate> {
        // Half of the values are left to estimate the noises.
        let observed = series.values.iter().filter(|value| !value.is_nan()).count();
        let room = (observed / 2).saturating_sub(series.width).min(MOST_ADDED);
        if self.open.is_empty() || room == 0 {
            return estimate(series);
        }
        let (elapsed, step, context) = (self.elapsed, self.step, series.context);
        // Edges come first, since the ripples that they leave in a fit would pass for more of them.
        if self.add(edges::find(&self.open, elapsed, step, &series.values, context)?, vec![], room)
        {
            self.lay_out(series)?;
        }
        let mut found = estimate(series)?;
        for _ in 0..MOST_SEARCHES {
            let smooth = series.smooth(found.ratios, found.scale, &found.weights)?.rest;
            let innovations = smooth.standardized_innovations(found.scale);
            let adjusted = izip!(&series.values, smooth.into_seasonal());
            let adjusted = adjusted.map(|(value, seasonal)| value - seasonal).collect_vec();
            let edges = edges::find(&self.open, elapsed, step, &adjusted, context)?;
            let waves = overtones::find(&self.open, elapsed, step, &innovations, context)?;
            self.edges.clone_from(&series.edges);
            if !self.add(edges, waves, room) {
                break;
            }
            self.lay_out(series)?;
            series.is_shift.fill(false);
            found = estimate(series)?;
        }
        Ok(found)
    }

    /// How many columns have been added.
    fn added(&self) -> usize {
        2 * (self.waves.len() - self.first_waves) + self.edges.len()
    }

    /// Adds those that are new, until `room` columns have been added in all. Returns whether there was one.
    fn add(&mut self, edges: Vec<Edge>, waves: Vec<Wave>, room: usize) -> bool {
        let before = self.added();
        for edge in edges {
            if self.added() < room && !self.edges.contains(&edge) {
                self.edges.push(edge);
            }
        }
        for wave in waves {
            if self.added() + 2 <= room && !self.waves.iter().any(|own| own.coincides(wave)) {
                self.waves.push(wave);
            }
        }
        self.added() > before
    }
}
