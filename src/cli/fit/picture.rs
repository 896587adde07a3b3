//! What a fit's picture shows, which depends on the columns that its formula uses.

use itertools::{Itertools, izip};

use super::results::{FittedRow, Results};
use super::task::FitTask;
use super::{path_picture, smooth_picture};
use crate::api::Call;
use crate::api::pb::{self, variable};
use crate::cli::backend::numbers;
use crate::cli::column_roles::ColumnRoles;
use crate::cli::models::{absorbed, without_groups};
use crate::cli::plot::{self, AxisScale, COLOURS, Outlier, Panel, PlotMark, PlotSeries, Vertex};
use crate::cli::table::{FrameColumn, Group, column_of_numbers};
use crate::fit::Formula;
use crate::numeric::Context;

/// The points of a curve: enough for a smooth one, or for waves a few pixels long.
const SMOOTH_POINTS: usize = 200;
const WAVE_POINTS: usize = 2400;
/// More levels than this cannot be labelled along an axis.
const MOST_CATEGORIES: usize = 24;
/// More quantiles than this are counted in the remark, and not named.
const MOST_NAMED: usize = 7;
/// The series of one category share this much of the room between two.
const CATEGORY_WIDTH: f64 = 0.7;

pub(super) fn svg(results: &Results) -> String {
    let row_names = results.table().and_then(|table| table.row_names());
    let mut panels = Vec::new();
    for (group, reply) in results.fits() {
        let Some(model) = &reply.model else { continue };
        if let Some(path) = &reply.path {
            let heading = group.label.as_ref().map_or(String::new(), |label| format!("{label}: "));
            let name = |place| results.feature_name(model, place);
            panels.extend(path_picture::panels(&heading, path, name));
        }
        // A fit of classes has no results for its rows.
        if reply.fitted.is_none() && reply.quantiles.is_empty() {
            continue;
        }
        let points = &results.points(group, reply);
        panels.extend(PicturedFit { results, group, model, points, row_names }.panels());
    }
    plot::svg(&panels)
}

/// One group's fit.
#[derive(Clone, Copy)]
pub(super) struct PicturedFit<'a> {
    pub results: &'a Results<'a>,
    group: &'a Group,
    pub model: &'a pb::Model,
    pub points: &'a [FittedRow],
    /// The column of the table that outliers are labelled by.
    row_names: Option<usize>,
}

/// A column, with the formula's name for it.
pub(super) type Named<'a> = (&'a str, &'a FrameColumn);

impl<'a> PicturedFit<'a> {
    fn panels(&self) -> Vec<Panel> {
        let (factors, numeric) = self.columns();
        // A curve of the only column is best seen among the rows themselves.
        let curves = match factors.len() + numeric.len() {
            1 => Vec::new(),
            _ => smooth_picture::panels(self),
        };
        if !curves.is_empty() {
            return curves;
        }
        let drawn = self.among_rows().or_else(|| self.of_typical_level());
        vec![drawn.unwrap_or_else(|| self.residuals(&factors[..factors.len().min(1)]))]
    }

    /// The fit among the rows, if it has few enough columns and levels.
    fn among_rows(&self) -> Option<Panel> {
        let (factors, numeric) = self.columns();
        match (&numeric[..], &factors[..]) {
            // A time that may be censored cannot be drawn beside a hazard.
            _ if self.results.task() == FitTask::Survival => None,
            // Between two of its levels, a column that groups the rows has no effects.
            ([(name, _)], _) if ColumnRoles::new(&[self.model]).is_grouping(name) => None,
            ([across], factors) => self.curves(*across, factors),
            ([], [across, others @ ..]) => self.categories(*across, others),
            _ => None,
        }
    }

    /// The same, with the random effects at 0. Absorbed effects may go with the features, and a line
    /// without them could miss the rows.
    fn of_typical_level(&self) -> Option<Panel> {
        if self.model.groups.is_empty() || absorbed(self.model).next().is_some() {
            return None;
        }
        let panel = PicturedFit { model: &without_groups(self.model), ..*self }.among_rows()?;
        Some(Panel { remark: format!("random effects at 0; {}", panel.remark), ..panel })
    }

    /// The columns that the formula's right side uses only as factors, and the others.
    fn columns(&self) -> (Vec<Named<'a>>, Vec<Named<'a>>) {
        let Some(formula) = &self.model.formula else { return Default::default() };
        // Beyond a few columns only the residuals are drawn, so the rest need not be looked up.
        let columns = formula
            .columns
            .iter()
            .take(MOST_CATEGORIES)
            .filter_map(|name| Some((name.as_str(), self.results.column(name)?)));
        let roles = ColumnRoles::new(&[self.model]);
        columns.partition(|(name, _)| roles.takes_labels(name))
    }

    /// The points of each combination of the levels of `factors`, with its name. `None` if there are
    /// more than `most`.
    pub fn split<'p>(
        &self,
        points: impl IntoIterator<Item = &'p FittedRow>,
        factors: &[Named],
        most: usize,
    ) -> Option<Vec<(Option<String>, Vec<&'p FittedRow>)>> {
        let key = |point: &&FittedRow| {
            factors
                .iter()
                .map(|(_, column)| crate::numeric::float_rank(column.number(point.row)))
                .collect_vec()
        };
        let parts = points
            .into_iter()
            .into_group_map_by(key)
            .into_iter()
            .sorted_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, points)| {
                let row = self.results.frame.table_rows[points[0].row];
                let name = factors
                    .iter()
                    .filter_map(|(_, column)| {
                        Some(self.results.table()?.cell(row, column.position))
                    })
                    .join(", ");
                ((!factors.is_empty()).then_some(name), points)
            });
        Some(parts.collect_vec()).filter(|parts| parts.len() <= most)
    }

    /// The response against one numeric column, with a curve for each combination of levels.
    fn curves(&self, (name, across): Named, factors: &[Named]) -> Option<Panel> {
        let values = self.points.iter().map(|point| across.number(point.row));
        let of_doses = format!("logistic4({})", Formula::spelled(name));
        let scale = match &self.model.curve {
            _ if across.is_date() => AxisScale::Dates,
            Some(curve) if curve.expression == of_doses => AxisScale::of_doses(values),
            _ => AxisScale::suiting(values),
        };
        let series =
            self.split(self.points, factors, COLOURS.len())?.into_iter().map(|(legend, points)| {
                let xs = self.grid(
                    &scale,
                    points.iter().map(|point| across.number(point.row)).minmax().into_option()?,
                );
                let grid = column_of_numbers(name, xs.clone());
                let levels = factors
                    .iter()
                    .map(|(name, column)| column.message(name, &vec![points[0].row; xs.len()]));
                let curves = self.predict(levels.chain([grid]).collect(), &xs)?;
                let marks = points
                    .iter()
                    .map(|point| self.mark(point, across.number(point.row), point.observed));
                Some(PlotSeries { name: legend, marks: marks.collect(), curves })
            });
        let series = series.collect::<Option<_>>()?;
        Some(self.titled((name.to_owned(), scale), self.response(), series))
    }

    /// Where a curve is evaluated between `low` and `high`.
    pub fn grid(&self, scale: &AxisScale, (low, high): (f64, f64)) -> Vec<f64> {
        let mut variables = self.model.formula.iter().flat_map(|formula| &formula.variables);
        let has_waves =
            variables.any(|variable| matches!(variable.basis, Some(variable::Basis::Harmonics(_))));
        let steps = if has_waves { WAVE_POINTS } else { SMOOTH_POINTS };
        let even = (0..=steps).map(|step| scale.between(low, high, step as f64 / steps as f64));
        let knots = self.model.knots.iter().flat_map(|knots| knots.x.iter().copied());
        even.chain(knots).sorted_by(f64::total_cmp).collect()
    }

    /// The response by the levels of one factor, with a bar for each combination of the `others`' levels.
    fn categories(&self, across: Named, others: &[Named]) -> Option<Panel> {
        let labels = self
            .split(self.points, &[across], MOST_CATEGORIES)?
            .into_iter()
            .filter_map(|(label, _)| label)
            .collect_vec();
        let parts = self.split(self.points, others, COLOURS.len())?;
        let width = CATEGORY_WIDTH / parts.len() as f64;
        let mut all = Vec::new();
        for (place, (name, points)) in parts.into_iter().enumerate() {
            let mut series = PlotSeries { name, ..PlotSeries::default() };
            for (label, points) in self.split(points, &[across], MOST_CATEGORIES)? {
                let category = labels.iter().position(|known| Some(known) == label.as_ref())?;
                let left = category as f64 - CATEGORY_WIDTH / 2.0 + place as f64 * width;
                let at = |fraction: f64| left + width * (0.05 + 0.9 * fraction);
                let levels = others
                    .iter()
                    .chain([&across])
                    .map(|(name, column)| column.message(name, &[points[0].row; 2]));
                series.curves.extend(self.predict(levels.collect(), &[at(0.0), at(1.0)])?);
                // A cell's points are spread across its bar in the order of the file.
                let spread = |index: usize| at((index as f64 + 0.5) / points.len() as f64);
                series.marks.extend(
                    points
                        .iter()
                        .enumerate()
                        .map(|(index, point)| self.mark(point, spread(index), point.observed)),
                );
            }
            all.push(series);
        }
        Some(self.titled(
            (across.0.to_owned(), AxisScale::Categories(labels)),
            self.response(),
            all,
        ))
    }

    /// Residuals against fitted values, coloured by `factors` if they have few levels.
    fn residuals(&self, factors: &[Named]) -> Panel {
        let parts = self
            .split(self.points, factors, COLOURS.len())
            .unwrap_or_else(|| vec![(None, self.points.iter().collect())]);
        let series = parts.into_iter().map(|(name, points)| {
            let marks = points.iter().map(|point| self.mark(point, point.fitted, point.residual));
            PlotSeries { name, marks: marks.collect(), curves: Vec::new() }
        });
        let [across, up] = ["fitted", "residual"].map(|name| (name.to_owned(), AxisScale::Numbers));
        self.titled(across, up, series.collect())
    }

    /// The model's curve, or that of each of its quantiles, through the rows of `columns`, which stand
    /// at `xs`. `None` if it has a gap.
    fn predict(&self, columns: Vec<pb::Column>, xs: &[f64]) -> Option<Vec<Vec<Vertex>>> {
        let request = pb::PredictRequest {
            model: Some(self.model.clone()),
            table: Some(pb::Table { columns }),
            level: Some(self.results.level),
            ..Default::default()
        };
        let reply = request.answer(&Context::default()).ok()?;
        let (responses, planes) = (numbers(&reply.response), self.model.quantiles.len().max(1));
        // Bands about several quantiles would hide each other.
        let band = reply
            .confidence
            .filter(|_| planes == 1)
            .map(|ends| [numbers(&ends.lower), numbers(&ends.upper)]);
        let curve = |plane: usize| {
            let vertices = izip!(0.., xs, responses.iter().skip(plane).step_by(planes));
            let vertex = |(place, &x, &y): (usize, _, _)| Vertex {
                x,
                y,
                band: band.as_ref().map(|ends| [ends[0][place], ends[1][place]]),
            };
            vertices.map(vertex).collect()
        };
        Some((0..planes).map(curve).collect())
    }

    pub fn mark(&self, point: &FittedRow, x: f64, y: f64) -> PlotMark {
        let frame = self.results.frame;
        let outlier = (point.is_outlier == Some(true)).then(|| Outlier {
            label: match self.results.table().zip(self.row_names) {
                Some((table, column)) => table.cell(frame.table_rows[point.row], column).to_owned(),
                None => format!("line {}", frame.lines[point.row]),
            },
            size: point.residual.abs(),
        });
        PlotMark { x, y, outlier }
    }

    fn response(&self) -> (String, AxisScale) {
        let is_date = self.results.target().is_some_and(FrameColumn::is_date);
        let fraction = if self.results.has_trials { " / trials" } else { "" };
        (
            format!("{}{fraction}", self.results.response()),
            if is_date { AxisScale::Dates } else { AxisScale::Numbers },
        )
    }

    fn titled(
        &self,
        across: (String, AxisScale),
        up: (String, AxisScale),
        series: Vec<PlotSeries>,
    ) -> Panel {
        let (title, remark) = (self.within_group(self.results.title()), self.remark(self.points));
        Panel { title, remark, across, up, series }
    }

    /// `title`, after the group's label if there is one.
    pub fn within_group(&self, title: String) -> String {
        match &self.group.label {
            Some(label) => format!("{label}: {title}"),
            None => title,
        }
    }

    /// What stands at the top right of a panel of these `points`.
    pub fn remark<'p>(&self, points: impl IntoIterator<Item = &'p FittedRow>) -> String {
        let flags: Option<Vec<bool>> = points.into_iter().map(|point| point.is_outlier).collect();
        match flags {
            _ if !self.model.quantiles.is_empty() => {
                let mut taus = self.model.quantiles.iter().map(|plane| plane.tau);
                if taus.len() <= MOST_NAMED {
                    format!("quantiles {}", taus.join(", "))
                } else {
                    format!("{} quantiles", taus.len())
                }
            }
            Some(flags) => {
                format!(
                    "outliers: {} of {}",
                    flags.iter().filter(|&&flag| flag).count(),
                    flags.len()
                )
            }
            None => "outliers: not assessed".to_owned(),
        }
    }
}
