//! The coefficients that are shown of a model with too many to read.

use itertools::Itertools;

use super::results::{FitOrigin, Results};
use super::task::{FitTask, has_penalty};
use crate::api::pb;
use crate::cli::models::{ScorePlane, absorbed, feature_count, planes};
use crate::cli::text::{printable, rounded};
use crate::error::excerpt;

pub const DIGITS: usize = 6;
const INTERCEPT: &str = "(intercept)";
/// A penalised fit with more features than this shows only its `LARGEST` coefficients.
const MOST_FEATURES: usize = 100;
const LARGEST: usize = 20;
/// A table with a column for each class fits a terminal up to this many.
const MOST_COLUMNS: usize = 7;
/// Otherwise each class has a line, which names its `STRONGEST` features.
const MOST_CLASSES: usize = 50;
const STRONGEST: usize = 5;
const THE_REST: &str = "--json and --save have them all";

/// A table of text, how many of its columns are flush left, and a remark on what it leaves out.
pub struct BriefTable {
    pub rows: Vec<Vec<String>>,
    pub left: usize,
    pub remark: Option<String>,
}

/// The places of up to `count` of the `coefficients` with the greatest `size` above 0, greatest first.
fn greatest(coefficients: &[f64], count: usize, size: fn(f64) -> f64) -> Vec<usize> {
    let size = |place: &usize| size(coefficients[*place]);
    (0..coefficients.len())
        .filter(|place| size(place) > 0.0)
        .k_smallest_by(count, |a, b| size(b).total_cmp(&size(a)).then(a.cmp(b)))
        .collect()
}

fn has_intercept(results: &Results, model: &pb::Model) -> bool {
    let in_formula = || planes(model).iter().any(|plane| plane.intercept != 0.0);
    match results.origin {
        FitOrigin::Libsvm { .. } => !results.request.no_intercept,
        FitOrigin::Table { .. } => {
            results.task() != FitTask::Survival && absorbed(model).next().is_none() && in_formula()
        }
    }
}

/// The intercept of `plane` and its coefficients, or the largest of them, each with its name.
fn terms(results: &Results, model: &pb::Model, plane: &ScorePlane) -> Vec<(String, f64)> {
    let shown = match plane.coefficients.len() {
        all @ ..=MOST_FEATURES => (0..all).collect(),
        _ => greatest(plane.coefficients, LARGEST, f64::abs),
    };
    let slopes = shown
        .into_iter()
        .map(|place| (results.feature_name(model, place), plane.coefficients[place]));
    let intercept = has_intercept(results, model).then(|| (INTERCEPT.to_owned(), plane.intercept));
    intercept.into_iter().chain(slopes).collect()
}

/// A summary's lines for a `model` that came without them. Those of a class are named as in `2: x`.
pub fn lines(results: &Results, model: &pb::Model) -> Vec<pb::Coefficient> {
    let of_plane = |plane: ScorePlane| {
        let class =
            if model.classes.is_empty() { String::new() } else { format!("{}: ", plane.label) };
        terms(results, model, &plane).into_iter().map(move |(name, estimate)| pb::Coefficient {
            name: format!("{class}{name}"),
            estimate,
            ..Default::default()
        })
    };
    planes(model).into_iter().flat_map(of_plane).collect()
}

/// What is printed of `reply`, unless its summary is to be printed line by line.
pub fn table(results: &Results, reply: &pb::FitResponse) -> Option<BriefTable> {
    let model = reply.model.as_ref().filter(|_| reply.standard_errors.is_empty())?;
    let (planes, width) = (planes(model), feature_count(model));
    let is_wide = width > MOST_FEATURES;
    if model.classes.is_empty() {
        // A smooth term's columns are not in the summary.
        let is_long =
            reply.summary.len() > MOST_FEATURES && is_wide && has_penalty(results.request);
        if !is_long && !results.lacks_summary(reply) {
            return None;
        }
    } else if is_wide || planes.len() > MOST_COLUMNS {
        return Some(line_for_each_class(results, model, &planes));
    }
    let columns = planes.iter().map(|plane| terms(results, model, plane)).collect_vec();
    let heading = |plane: &ScorePlane| match model.classes.is_empty() {
        true => "estimate".to_owned(),
        false => printable(&plane.label),
    };
    let head = [String::new()].into_iter().chain(planes.iter().map(heading)).collect();
    let rows = columns[0].iter().enumerate().map(|(row, (name, _))| {
        let numbers = columns.iter().map(|column| rounded(column[row].1, DIGITS));
        [printable(name)].into_iter().chain(numbers).collect()
    });
    let remark = is_wide.then(|| {
        let used = planes[0].nonzero();
        format!("These are the largest of the {used} coefficients that are not 0; {THE_REST}.")
    });
    Some(BriefTable { rows: [head].into_iter().chain(rows).collect(), left: 1, remark })
}

fn line_for_each_class(results: &Results, model: &pb::Model, planes: &[ScorePlane]) -> BriefTable {
    let head = ["class", "features with the highest coefficients", "not 0", INTERCEPT];
    let columns = head.len() - usize::from(!has_intercept(results, model));
    let line = |plane: &ScorePlane| {
        let strongest = greatest(plane.coefficients, STRONGEST, std::convert::identity);
        let mut names =
            strongest.into_iter().map(|place| excerpt(&results.feature_name(model, place)));
        [
            printable(&plane.label),
            printable(&names.join(", ")),
            plane.nonzero().to_string(),
            rounded(plane.intercept, DIGITS),
        ]
    };
    let rows =
        [head.map(str::to_owned)].into_iter().chain(planes.iter().take(MOST_CLASSES).map(line));
    let which = match planes.len() {
        ..=MOST_CLASSES => "Each class".to_owned(),
        all => format!("These are the first of {all} classes. Each"),
    };
    BriefTable {
        rows: rows.map(|row| row[..columns].to_vec()).collect(),
        left: 2,
        remark: Some(format!("{which} has {} coefficients; {THE_REST}.", feature_count(model))),
    }
}
