//! A grouped table in working coordinates.
//!
//! The dense columns are the free ones, and then the rough modes of each smooth curve. Each has had
//! its regression on the absorbed levels taken off, so that later sums lose no digits to it.

use faer::Mat;
use itertools::{Itertools, izip};

use super::{GroupedTask, connection};
use crate::error::{Error, Reason, Result, excerpt, listed, quoted};
use crate::fit::data::{Collinearity, GroupColumn, Rows};
use crate::fit::design::{Axis, Design, Leverage, Problem, Standardization, condition};
use crate::fit::options::Inference;
use crate::fit::solve::mixed::{
    CrossProducts, DispersionRule, LevelColumns, LevelTerm, MixedFit, VarianceTerm,
};
use crate::loss::pointwise::LossVariable;
use crate::numeric::linear_algebra::binade;
use crate::numeric::median;

/// A column is constant within the levels if they leave it less than this fraction of its length.
const CONSTANT: f64 = 1e-7;
/// The same for one that was rounded when it was sent, in roundings of its values.
const ROUNDINGS: f64 = 4.0;
/// A ridge that holds the random levels at 0.
const RIGID: f64 = 1e100;

/// What an estimator needs of its coordinates.
#[derive(Clone, Copy)]
pub struct Setup {
    /// What its loss is a function of, if that is in the target's own units.
    pub own_units: Option<LossVariable>,
    pub leverage: Leverage,
    /// Whether it has a penalty, which needs the columns unmixed and lets them be collinear.
    pub is_penalized: bool,
    /// Whether its weights are too uneven for conjugate gradients.
    pub must_be_factored: bool,
}

impl Setup {
    pub fn new(own_units: Option<LossVariable>, leverage: Leverage) -> Self {
        Self { own_units, leverage, is_penalized: false, must_be_factored: false }
    }
}

pub struct GroupedProblem {
    /// Its whitening takes the working coefficients to those of the standardised features.
    pub problem: Problem,
    pub fit: MixedFit,
    /// What was taken off the working columns, for each level.
    pub(super) means: Mat<f64>,
    /// What each group's slope was divided by.
    pub(super) slope_units: Vec<f64>,
    /// For each working column that is free, its feature. The intercept has none.
    pub(super) free: Vec<Option<usize>>,
    /// Whether each curve's variable has more distinct values than it has knots.
    pub(super) can_grow: Vec<bool>,
}

impl GroupedProblem {
    /// `inspect` sees the standardised features before anything is done to them.
    pub fn new<T>(
        task: &GroupedTask<'_>,
        setup: Setup,
        inspect: impl FnOnce(&Problem, Option<&[f64]>) -> Result<T>,
    ) -> Result<(Self, T)> {
        let GroupedTask { rows, context, .. } = *task;
        let (layout, first) = (rows.layout, usize::from(rows.data.intercept));
        let is_of_residual =
            setup.own_units.is_none_or(|variable| variable == LossVariable::Residual);
        let mut roots = rows.precision_roots().filter(|_| is_of_residual);
        let root_unit = roots
            .clone()
            .filter(|_| setup.own_units.is_none())
            .map_or(1.0, |mut roots| binade(median(&mut roots)));
        roots.iter_mut().flatten().for_each(|root| *root /= root_unit);
        let mut standardization = Standardization::measure(rows);
        if setup.own_units.is_some() {
            standardization = standardization.with_target_unscaled(is_of_residual);
        }
        let mut problem = Problem::new(rows, standardization, roots.as_deref(), context)?;
        problem.design.hold()?;
        problem.residual_unit *= root_unit;
        let seen = inspect(&problem, roots.as_deref())?;

        let (mut map, mut free) = separate_modes(rows, &problem.standardization);
        if !layout.curves.is_empty() {
            problem.design.transform(map.as_ref())?;
        }
        let can_grow = layout.curves.iter().map(|curve| {
            let line = free
                .iter()
                .position(|feature| *feature == Some(curve.columns[0]))
                .unwrap_or_default();
            let values = (0..rows.kept.len()).map(|row| problem.design.get(row, line).to_bits());
            values.unique().nth(curve.columns.len() + 2).is_some()
        });
        let can_grow = can_grow.collect();
        if layout.absorbs() {
            problem.design = problem.design.select_columns(&(first..map.ncols()).collect_vec());
            (map, free) = (map.get(.., first..).to_owned(), free.split_off(first));
        }

        let (terms, slope_units) =
            layout.groups.iter().map(|group| level_term(group, rows, roots.as_deref())).unzip();
        let columns =
            LevelColumns::new(terms, setup.must_be_factored || layout.has_random_terms(), context)?;
        let rank = connection::rank(rows);
        if !setup.is_penalized && rows.count <= (rank + free.len()) as f64 {
            let problem = format!(
                "has {} usable rows for {} coefficients and {rank} absorbed levels; there must be more rows than both together",
                rows.kept.len(),
                free.len()
            );
            return Err(Error::new(Reason::TooFewRows, "features", problem));
        }
        let mut means = Mat::zeros(columns.count(), map.ncols());
        if layout.absorbs() && map.ncols() > 0 {
            means = absorb(rows, &mut problem, &columns, &free, setup.leverage)?;
        }
        if let Some(whitening) = (!setup.is_penalized)
            .then(|| whiten(rows, &mut problem, &free, setup.leverage))
            .transpose()?
            .flatten()
        {
            (map, means) = (map * &whitening, means * &whitening);
        }
        problem.standardization.whitening = Some(map);

        let random =
            izip!(&layout.groups, &columns.terms).filter(|(group, _)| !group.is_absorbed());
        let mut terms = random
            .map(|(_, term)| VarianceTerm::new(term.places.clone(), vec![1.0; term.places.len()]))
            .collect_vec();
        let mut start = columns.count() + free.len();
        for weights in layout.curves.iter().map(|curve| &curve.roughness.weights) {
            terms.push(VarianceTerm::new(start..start + weights.len(), weights.clone()));
            start += weights.len();
        }
        let fit = MixedFit::new(&problem, columns, terms, rank)?;
        Ok((Self { problem, fit, means, slope_units, free, can_grow }, seen))
    }

    /// The random term that has a level for each row, if there is one.
    fn term_of_rows<'a>(rows: &Rows<'a>) -> Option<&'a GroupColumn> {
        let is_of_rows = |group: &&GroupColumn| {
            group.slopes.is_none() && group.grouping.count() as f64 >= rows.count
        };
        rows.layout.groups.iter().filter(|group| !group.is_absorbed()).find(is_of_rows)
    }

    /// Counts may vary more than their family allows, unless such a term takes that up, or the caller
    /// asks for R's formulas.
    pub fn rule_of_counts(task: &GroupedTask<'_>) -> DispersionRule {
        let is_fixed = task.options.inference == Inference::Asymptotic
            || Self::term_of_rows(task.rows).is_some();
        if is_fixed { DispersionRule::One } else { DispersionRule::AtLeastOne }
    }

    /// Refuses a random term that has a level for each row, for a fit whose dispersion is estimated too.
    pub fn refuse_term_of_rows(rows: &Rows<'_>) -> Result<()> {
        let Some(group) = Self::term_of_rows(rows) else { return Ok(()) };
        let problem = format!(
            "has a level of {} for each row, so that term cannot be told from the noise. Leave it out",
            excerpt(&group.grouping.term)
        );
        Err(Error::new(Reason::TooFewRows, "table", problem))
    }
}

/// A group's term at the kept `rows`, and the unit of its slope.
fn level_term(group: &GroupColumn, rows: &Rows<'_>, roots: Option<&[f64]>) -> (LevelTerm, f64) {
    let slopes =
        group.slopes.as_ref().map(|all| rows.kept.iter().map(|&row| all[row]).collect_vec());
    let unit = slopes
        .as_ref()
        .map_or(1.0, |all| binade(all.iter().fold(0.0, |most, own| own.abs().max(most))));
    let values = match slopes {
        Some(all) => Some(
            all.iter()
                .enumerate()
                .map(|(row, slope)| slope / unit * roots.map_or(1.0, |roots| roots[row]))
                .collect(),
        ),
        None => roots.map(<[f64]>::to_vec),
    };
    let codes = rows.kept.iter().map(|&row| group.codes[row]).collect();
    (LevelTerm { codes, values, places: 0..group.grouping.count() }, unit)
}

/// What takes the standardised columns to the free ones and the rough modes, and each free one's feature.
fn separate_modes(
    rows: &Rows<'_>,
    standardization: &Standardization,
) -> (Mat<f64>, Vec<Option<usize>>) {
    let (side, first, curves) =
        (rows.coefficient_count(), usize::from(rows.data.intercept), &rows.layout.curves);
    let mut curve_of = vec![None; side - first];
    curves.iter().for_each(|curve| {
        curve.columns.iter().for_each(|&feature| curve_of[feature] = Some(curve))
    });
    let leads = (0..side - first)
        .filter(|&feature| curve_of[feature].is_none_or(|curve| curve.columns[0] == feature));
    let free = (0..first).map(|_| None).chain(leads.map(Some)).collect_vec();
    let rough = curves
        .iter()
        .flat_map(|curve| (1..curve.columns.len()).map(|mode| (Some(curve.columns[0]), mode)));
    let mut map = Mat::zeros(side, side);
    for (column, (feature, mode)) in
        free.iter().map(|&feature| (feature, 0)).chain(rough).enumerate()
    {
        match feature.and_then(|feature| curve_of[feature]) {
            Some(curve) => {
                for (&feature, part) in
                    izip!(&curve.columns, curve.roughness.modes.col(mode).iter())
                {
                    map[(first + feature, column)] = part * standardization.features[feature].unit;
                }
            }
            None => map[(feature.map_or(0, |feature| first + feature), column)] = 1.0,
        }
    }
    (map, free)
}

/// Takes each column's `means` in the levels off it.
pub(super) fn take_off(
    design: &mut Design,
    columns: &LevelColumns,
    means: &Mat<f64>,
) -> Result<()> {
    design.update(|rows, column, entries| {
        columns.add_to_rows(entries, rows, -1.0, means.col_as_slice(column))
    })
}

/// Takes each column's regression on the absorbed levels off it, and gives those. Refuses a free
/// column that has nothing left.
fn absorb(
    rows: &Rows<'_>,
    problem: &mut Problem,
    columns: &LevelColumns,
    free: &[Option<usize>],
    leverage: Leverage,
) -> Result<Mat<f64>> {
    let mut weights = problem.weights.clone();
    if leverage == Leverage::Resisted {
        // A far row would otherwise spread to all the rows of its levels.
        izip!(&mut weights, problem.design.row_sizes())
            .for_each(|(weight, size)| *weight /= size.clamp(1.0, RIGID).powi(2));
    }
    let mut ridges = vec![0.0; columns.count()];
    for (_, term) in
        izip!(&rows.layout.groups, &columns.terms).filter(|(group, _)| !group.is_absorbed())
    {
        ridges[term.places.clone()].fill(RIGID);
    }
    problem.context().add_time(CrossProducts::nanoseconds(columns, &problem.design))?;
    let products = CrossProducts::new(columns, &problem.design, &weights)?;
    let (_, means) = products.level_means(columns, &ridges)?;
    take_off(&mut problem.design, columns, &means)?;
    let (left, total) = (problem.design.gram_diagonal(&weights)?, weights.iter().sum::<f64>());
    let is_constant = |&(column, feature): &(usize, usize)| {
        let (axis, length) =
            (problem.standardization.features[feature], products.gram[(column, column)].sqrt());
        left[column].sqrt()
            <= CONSTANT * length
                + ROUNDINGS * axis.rounding * (length + axis.offset() * total.sqrt())
            && length.is_finite()
    };
    let constant = free
        .iter()
        .flatten()
        .copied()
        .enumerate()
        .filter(is_constant)
        .map(|(_, feature)| feature)
        .collect_vec();
    if constant.is_empty() {
        return Ok(means);
    }
    let name = |&feature: &usize| match rows.layout.block_of(feature) {
        Some(block) if block.is_smooth => quoted(&block.name),
        _ => quoted(&rows.data.feature_name(feature)),
    };
    let factors = rows
        .layout
        .groups
        .iter()
        .filter(|group| group.is_absorbed())
        .map(|group| group.grouping.factor_names());
    let problem = format!(
        "has features that the levels of {} determine, as they do one that is constant within each level: {}. Drop them, or use a random term in place of the absorbed factor",
        listed(factors.collect_vec().into_iter()),
        listed(constant.iter().map(name))
    );
    Err(Error::collinear(problem, constant))
}

/// Refuses `free` columns that are collinear. If they are nearly so they are made orthogonal, and this
/// gives what all the columns were multiplied by.
fn whiten(
    rows: &Rows<'_>,
    problem: &mut Problem,
    free: &[Option<usize>],
    leverage: Leverage,
) -> Result<Option<Mat<f64>>> {
    if free.is_empty() {
        return Ok(None);
    }
    let (features, width) =
        (free.iter().flatten().copied().collect_vec(), problem.design.columns());
    let axis = |&feature: &usize| match rows.layout.block_of(feature) {
        Some(block) if block.is_smooth => Axis::IDENTITY,
        _ => problem.standardization.features[feature],
    };
    let mut own = Standardization {
        intercept: free[0].is_none(),
        features: features.iter().map(axis).collect(),
        ..problem.standardization.clone()
    };
    let refusal = |found: Collinearity| {
        let all = |places: Vec<usize>| places.into_iter().map(|place| features[place]).collect();
        let column = features.get(found.column).copied().unwrap_or_default();
        let error = Collinearity {
            column,
            involved: all(found.involved),
            redundant: all(found.redundant),
            ..found
        }
        .refusal(rows);
        if rows.layout.absorbs() {
            error.adding("That holds once the absorbed levels are allowed for")
        } else {
            error
        }
    };
    if free.len() == width {
        condition(&refusal, &mut problem.design, &mut own, &problem.weights, leverage)?;
        return Ok(own.whitening);
    }
    condition(
        &refusal,
        &mut problem.design.select_columns(&(0..free.len()).collect_vec()),
        &mut own,
        &problem.weights,
        leverage,
    )?;
    let Some(block) = own.whitening else { return Ok(None) };
    let mut whitening = Mat::identity(width, width);
    whitening.get_mut(..free.len(), ..free.len()).copy_from(block);
    problem.design.transform(whitening.as_ref()).map(|()| Some(whitening))
}
