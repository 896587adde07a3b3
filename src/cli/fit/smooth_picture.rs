//! A panel for each curve of a model's smooth terms, with its band and its partial residuals.

use itertools::{Itertools, izip};

use super::picture::{Named, PicturedFit};
use super::results::FittedRow;
use super::task::FitTask;
use crate::api::Call;
use crate::api::pb::{self, variable};
use crate::cli::backend::numbers;
use crate::cli::column_roles::{as_factor, columns_of};
use crate::cli::models::{is_smooth, score_scale, without_groups};
use crate::cli::plot::{AxisScale, Panel, PlotMark, PlotSeries, Vertex};
use crate::cli::table::{column_of_numbers, written_date};
use crate::cli::text::rounded;
use crate::loss::Link;
use crate::numeric::Context;

/// Rows are predicted so many at a time, which bounds the memory of the columns that are held fixed.
const RUN_ROWS: usize = 1 << 16;
/// On the scale of a link, a rare event's residual is huge and would flatten the curve. It is drawn
/// at most this far away, which is a factor of 150 in the mean or the odds.
const LONGEST_RESIDUAL: f64 = 5.0;

/// A smooth variable, and what it is multiplied by.
struct SmoothTerm<'a> {
    name: &'a str,
    across: Named<'a>,
    /// It has a curve for each combination of their levels.
    factors: Vec<Named<'a>>,
    /// A column of numbers, whose coefficient the curve is.
    multiplier: Option<&'a str>,
}

/// No panels if the model has no smooth term.
pub(super) fn panels(fit: &PicturedFit) -> Vec<Panel> {
    let terms = smooth_terms(fit);
    if terms.is_empty() || !fit.model.quantiles.is_empty() {
        return Vec::new();
    }
    let mut model = without_groups(fit.model);
    model.formula.iter_mut().for_each(|formula| formula.offsets.clear());
    let multipliers = terms.iter().filter_map(|term| term.multiplier).collect();
    let painter = CurvePainter { fit, model, multipliers };
    // Beside a curve for each level, the common one is only that of the first level.
    let is_split = |term: &SmoothTerm| {
        let splits = |other: &SmoothTerm| {
            other.name == term.name && other.multiplier.is_none() && !other.factors.is_empty()
        };
        term.factors.is_empty() && term.multiplier.is_none() && terms.iter().any(splits)
    };
    let curves = terms.iter().filter(|term| !is_split(term)).flat_map(|term| {
        let parts = fit.split(fit.points, &term.factors, usize::MAX).unwrap_or_default();
        parts.into_iter().map(move |(levels, points)| (term, levels, points))
    });
    curves.filter_map(|(term, levels, points)| painter.panel(term, levels, &points)).collect()
}

fn smooth_terms<'a>(fit: &PicturedFit<'a>) -> Vec<SmoothTerm<'a>> {
    let Some(formula) = &fit.model.formula else { return Vec::new() };
    let named = |name: &str| {
        let name = formula.columns.iter().find(|own| *own == name)?;
        Some((name.as_str(), fit.results.column(name)?))
    };
    let term = |term: &pb::FormulaTerm| {
        let variables =
            term.variables.iter().filter_map(|&own| formula.variables.get(own as usize));
        let (smooth, others): (Vec<_>, Vec<_>) = variables.partition(|own| is_smooth(own));
        let smooth = *smooth.first()?;
        let across = named(columns_of(smooth).first()?)?;
        let multiplier = others.iter().find_map(|own| match (&own.argument, &own.basis) {
            (Some(variable::Argument::Column(name)), None) if name != across.0 => Some(&**name),
            _ => None,
        });
        let factors = others.iter().filter_map(|own| named(as_factor(own)?.0)).collect();
        Some(SmoothTerm { name: &smooth.name, across, factors, multiplier })
    };
    formula.terms.iter().filter_map(term).collect()
}

struct CurvePainter<'a> {
    fit: &'a PicturedFit<'a>,
    /// The fit's, less its groups and offsets, which are no part of any curve.
    model: pb::Model,
    /// The columns that multiply a curve. They are held at 0, which keeps that curve out of the others.
    multipliers: Vec<&'a str>,
}

impl CurvePainter<'_> {
    /// The curve through these `points`, which have the `levels`. The other columns are held at
    /// the row with the median x.
    fn panel(
        &self,
        term: &SmoothTerm,
        levels: Option<String>,
        points: &[&FittedRow],
    ) -> Option<Panel> {
        let (fit, (name, across)) = (self.fit, term.across);
        let x = |point: &FittedRow| across.number(point.row);
        let sorted = points.iter().sorted_by(|a, b| x(a).total_cmp(&x(b))).collect_vec();
        let middle = sorted[sorted.len() / 2];
        let scale = match across.is_date() {
            true => AxisScale::Dates,
            false => AxisScale::suiting(points.iter().map(|point| x(point))),
        };
        let xs = fit.grid(&scale, (x(sorted[0]), x(sorted[sorted.len() - 1])));
        let reply = self.differences(term, middle.row, &xs, true)?;
        let band = reply.score_confidence.map(|ends| [numbers(&ends.lower), numbers(&ends.upper)]);
        let vertices =
            izip!(0.., &xs, numbers(&reply.score)).map(|(place, &x, y): (usize, _, _)| Vertex {
                x,
                y,
                band: band.as_ref().map(|ends| [ends[0][place], ends[1][place]]),
            });
        let (marks, change) = match term.multiplier {
            Some(column) => (Vec::new(), format!("for each unit of {column}")),
            None => {
                let origin = match across.is_date() {
                    true => written_date(x(middle))?,
                    false => rounded(x(middle), 4),
                };
                (
                    self.partial_residuals(term, middle.row, points)?,
                    format!("from {name} = {origin}"),
                )
            }
        };
        let series = PlotSeries { name: None, marks, curves: vec![vertices.collect()] };
        let up = match score_scale(&self.model) {
            Some(scale) => format!("change in the {scale} {change}"),
            None => format!("change in {} {change}", fit.results.response()),
        };
        let factors = term.factors.iter().map(|(name, _)| name).join(", ");
        let title = [term.name.to_owned()].into_iter();
        let mut title = title
            .chain(term.multiplier.map(|column| format!("by {column}")))
            .chain(levels.map(|levels| format!("where {factors} is {levels}")));
        Some(Panel {
            title: fit.within_group(title.join(" ")),
            remark: fit.remark(points.iter().copied()),
            across: (name.to_owned(), scale),
            up: (up, AxisScale::Numbers),
            series: vec![series],
        })
    }

    /// Each of `points` at the curve plus its residual, which is taken to the scale of the score.
    fn partial_residuals(
        &self,
        term: &SmoothTerm,
        held: usize,
        points: &[&FittedRow],
    ) -> Option<Vec<PlotMark>> {
        let mut marks = Vec::new();
        if self.fit.results.task() == FitTask::Survival {
            return Some(marks);
        }
        for run in points.chunks(RUN_ROWS) {
            let xs = run.iter().map(|point| term.across.1.number(point.row)).collect_vec();
            let heights = numbers(&self.differences(term, held, &xs, false)?.score);
            marks.extend(izip!(run, xs, heights).filter_map(|(point, x, height)| {
                let y = height + self.working_residual(point);
                y.is_finite().then(|| self.fit.mark(point, x, y))
            }));
        }
        Some(marks)
    }

    fn working_residual(&self, &FittedRow { fitted, residual, .. }: &FittedRow) -> f64 {
        let slope = match self.model.link() {
            pb::Link::Unspecified | pb::Link::Softmax => return residual,
            pb::Link::Log => fitted,
            pb::Link::Logit => fitted * (1.0 - fitted),
            pb::Link::HalfLogit => 2.0 * fitted * (1.0 - fitted),
            pb::Link::Probit => Link::Probit.slope(Link::Probit.score(fitted)),
        };
        (residual / slope).clamp(-LONGEST_RESIDUAL, LONGEST_RESIDUAL)
    }

    /// The curve of `term` at `xs`, with the other columns as at the row `held`.
    fn differences(
        &self,
        term: &SmoothTerm,
        held: usize,
        xs: &[f64],
        has_band: bool,
    ) -> Option<pb::PredictResponse> {
        let table = |xs: &[f64], multiplier: f64| {
            let column = |name: &String| {
                let values = match name.as_str() {
                    own if own == term.across.0 => xs.to_vec(),
                    own if Some(own) == term.multiplier => vec![multiplier; xs.len()],
                    own if self.multipliers.contains(&own) => vec![0.0; xs.len()],
                    own => {
                        return Some(
                            self.fit.results.column(own)?.message(own, &vec![held; xs.len()]),
                        );
                    }
                };
                Some(column_of_numbers(name, values))
            };
            let columns = self.model.formula.as_ref()?.columns.iter().map(column);
            Some(pb::Table { columns: columns.collect::<Option<_>>()? })
        };
        let origin = [term.across.1.number(held)];
        let request = pb::PredictRequest {
            model: Some(self.model.clone()),
            table: Some(table(xs, 1.0)?),
            baseline: Some(table(if term.multiplier.is_some() { xs } else { &origin }, 0.0)?),
            level: has_band.then_some(self.fit.results.level),
            no_intervals: !has_band,
            ..Default::default()
        };
        request.answer(&Context::default()).ok()
    }
}
