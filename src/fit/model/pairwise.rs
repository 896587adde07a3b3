//! The differences between all pairs of a factor's levels.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use itertools::{Itertools, izip};

use super::new_rows::FeatureSource;
use super::{Model, ModelKind, Prediction, TableQuery};
use crate::error::{Error, Reason, Result, listed, quoted, refuse_if};
use crate::fit::data::Table;
use crate::fit::formula::{Basis, Encoding, Expansion, Part, Variable};
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::studentized_range::StudentizedRange;
use crate::numeric::{Context, chunks};

/// The most levels that are compared, which make 4,950 pairs.
const MAX_COMPARED: usize = 100;
/// Making one feature of one row takes about this long, and one pair's p-value that long.
const NANOSECONDS_A_CELL: f64 = 20.0;
const NANOSECONDS_A_PAIR: f64 = 2e4;

/// The difference between the scores of two levels. Its interval and p-value hold for all pairs at
/// once (Tukey 1953, Kramer 1956). A posterior gives each pair its own credible interval, and no p-value.
#[derive(Clone, Debug, PartialEq)]
pub struct LevelDifference {
    /// The later level.
    pub level: String,
    /// The earlier one.
    pub baseline: String,
    /// The score at `level` less that at `baseline`.
    pub estimate: f64,
    /// Its standard error, if the model has a covariance.
    pub standard_error: Option<f64>,
    /// The ends of its interval.
    pub interval: Option<[f64; 2]>,
    /// Against 0, on both sides. An error of 0 gives none.
    pub p_value: Option<f64>,
}

impl Model {
    pub(super) fn compare_levels(
        &self,
        factor: &str,
        rows: &TableQuery<'_>,
        level: Option<f64>,
        context: &Context,
    ) -> Result<Prediction> {
        rows.require_table_alone("compare")?;
        refuse_if(
            self.kind != ModelKind::Linear,
            "compare",
            "needs a linear model with one score a row",
        )?;
        let (encoding, variable, levels) = find_factor(self.formula.as_ref(), factor)?;
        let (width, side) = (self.coefficients.len(), self.coefficients.len() + 1);
        let _memory = context.claim(3 * side * levels.len())?;
        context.add_time(NANOSECONDS_A_PAIR * levels.len().pow(2) as f64)?;
        let means =
            self.mean_features(encoding, variable, levels.len(), rows.table.as_ref(), context)?;

        let known = level.zip(self.uncertainty.as_ref());
        let spreads = known.map(|(_, known)| {
            let root = MatRef::from_row_major_slice(&known.root, side, side);
            root.get(1.., ..).transpose()
                * Mat::from_fn(width, levels.len(), |i, j| means[j][i] - means[0][i])
        });
        let differing =
            (0..width).filter(|&column| !means.iter().map(|mean| mean[column]).all_equal());
        let range = known.map(|(level, known)| {
            let range = StudentizedRange::new(levels.len(), known.degrees_of(differing));
            (range.beyond(1.0 - level), range)
        });
        let credible = self.credible(&rows.query);
        let drawn = credible.as_ref().map_or(0, |credible| credible.draws() * side);
        context.add_time((drawn * levels.len().pow(2)) as f64)?;
        let compare = |(earlier, later): (usize, usize)| {
            let gaps = izip!(&means[later], &means[earlier]).map(|(a, b)| a - b).collect_vec();
            let estimate = dot(&gaps, &self.coefficients);
            let (deviation, ends) =
                credible.as_ref().map(|own| own.contrast(estimate, &gaps)).unzip();
            let error = spreads
                .as_ref()
                .map(|all| (all.col(later) - all.col(earlier)).norm_l2())
                .or(deviation);
            self.require_finite(&[estimate + error.unwrap_or(0.0)])
                .map_err(|error| error.moved_to("compare"))?;
            let judged = error.zip(range.as_ref());
            Ok(LevelDifference {
                level: levels[later].clone(),
                baseline: levels[earlier].clone(),
                estimate,
                standard_error: error,
                interval: judged
                    .map(|(error, (reach, _))| {
                        [-reach, *reach].map(|by| (estimate + by * error).clamp(f64::MIN, f64::MAX))
                    })
                    .or(ends),
                p_value: judged
                    .filter(|(error, _)| *error > 0.0)
                    .map(|(error, (_, range))| range.tail((estimate / error).abs())),
            })
        };
        let comparisons = context.map((0..levels.len()).tuple_combinations(), compare)?;
        Ok(Prediction { comparisons, ..Prediction::default() })
    }

    /// For each level of the factor `variable`, the mean features of `table` if all its rows had that level.
    fn mean_features(
        &self,
        encoding: &Encoding,
        variable: usize,
        levels: usize,
        table: Option<&Table<'_>>,
        context: &Context,
    ) -> Result<Vec<Vec<f64>>> {
        let (width, name) = (self.coefficients.len(), quoted(&encoding.variables[variable].name));
        let has_factor = |term: &&Vec<Part>| term.iter().any(|part| part.variable == variable);
        let table = match table {
            _ if encoding.terms.iter().filter(has_factor).all(|term| term.len() == 1) => {
                return Ok(encoding.main_effect_features(variable, levels));
            }
            Some(table) if table.rows() > 0 => table,
            _ => {
                let problem = format!(
                    "is required, as {name} is in an interaction. Its differences are means over the table's rows, such as those of the fit"
                );
                return Err(Error::new(Reason::MissingField, "table", problem));
            }
        };
        context.add_time(NANOSECONDS_A_CELL * (table.rows() * width * levels) as f64)?;
        let mut source = FeatureSource::Table(
            Expansion::of_new_rows(Cow::Borrowed(encoding), table, Some(variable), context)?.into(),
        );
        let mut means = Vec::new();
        for level in 0..levels {
            if let FeatureSource::Table(expansion) = &mut source {
                expansion.set_level(variable, level);
            }
            let mut mean = vec![0.0; width];
            for rows in chunks(table.rows(), self.run_length(false)) {
                context.proceed()?;
                let run = source.features(rows, width)?;
                run.dense
                    .chunks(width)
                    .for_each(|row| add_scaled(&mut mean, (table.rows() as f64).recip(), row));
            }
            means.push(mean);
        }
        Ok(means)
    }
}

/// The factor that has this `name` in the formula, or is made of the column of that name. With it
/// come its place among the variables, and its levels.
fn find_factor<'a>(
    encoding: Option<&'a Encoding>,
    name: &str,
) -> Result<(&'a Encoding, usize, &'a [String])> {
    let refuse = |reason, problem: String| {
        Err(Error::new(reason, "compare", format!("is {}, {problem}", quoted(name))))
    };
    let variables = encoding.map_or(&[][..], |encoding| &encoding.variables);
    let factors =
        variables.iter().enumerate().filter_map(|(place, variable)| match &variable.basis {
            Basis::Levels(levels) => Some((place, variable, &levels[..])),
            _ => None,
        });
    let is_named =
        |variable: &Variable| variable.name == name || variable.argument.as_name() == Some(name);
    let Some((encoding, (place, factor, levels))) =
        encoding.zip(factors.clone().find(|(_, own, _)| is_named(own)))
    else {
        let known = factors.map(|(_, own, _)| quoted(&own.name)).collect_vec();
        let known = if known.is_empty() { "none".to_owned() } else { listed(known.into_iter()) };
        return refuse(
            Reason::InvalidParameter,
            format!("which is no factor with coefficients; the model has {known}"),
        );
    };
    if levels.len() > MAX_COMPARED {
        return refuse(
            Reason::LimitExceeded,
            format!("which has {} levels; the limit is {MAX_COMPARED}", levels.len()),
        );
    }
    let columns = factor.argument.columns();
    let shares = |(other, own): &(usize, &Variable)| {
        *other != place && own.argument.columns().iter().any(|name| columns.contains(name))
    };
    if let Some((_, other)) = variables.iter().enumerate().find(shares) {
        return refuse(
            Reason::InvalidParameter,
            format!(
                "which cannot change without {} changing too. Use baseline",
                quoted(&other.name)
            ),
        );
    }
    Ok((encoding, place, levels))
}
