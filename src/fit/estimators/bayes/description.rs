//! From the draws to the summary and the stored model.

use faer::{ColRef, Mat};
use itertools::{Itertools, chain, izip};
use ndarray::Array3;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::chains::Draws;
use super::density::LogPosterior;
use super::doubts::{self, Sensitivity};
use super::mode::Mode;
use super::{BayesEstimator, BayesFamily};
use crate::error::{Result, excerpt};
use crate::fit::data::Rows;
use crate::fit::design::too_wild;
use crate::fit::estimators::{Component, Estimate};
use crate::fit::inference::summary::INTERCEPT;
use crate::fit::inference::{Assessment, ChainJudge, Coefficient};
use crate::fit::model::{GroupEffects, Model, Posterior, central_interval};
use crate::fit::options::{DEFAULT_LEVEL, Options};
use crate::numeric::distributions::{normal_beyond, t_beyond};

/// The chains of a posterior.
#[derive(Clone, Debug, PartialEq)]
pub struct ChainReport {
    /// How many there are.
    pub chains: usize,
    /// How many draws each has.
    pub draws: usize,
    /// The draws whose trajectory diverged, counted through all chains.
    pub divergences: Vec<usize>,
    /// The family's `sigma`, `degrees_of_freedom` or `inverse_size`, and then the deviation of each random term.
    pub parameters: Vec<Coefficient>,
}

/// What a posterior adds to an estimate.
pub struct Sampled {
    /// The intercept's, if there is one, and then the coefficients'.
    pub lines: Vec<Coefficient>,
    pub sampling: ChainReport,
    /// If they were asked for: F with F F' the covariance of the lines, and all the draws.
    pub diagnostics: Option<(Mat<f64>, Array3<f64>)>,
}

/// The draws, with the mean and the deviation of each parameter.
struct DrawMoments<'a> {
    values: &'a [f64],
    means: Vec<f64>,
    deviations: Vec<f64>,
}

impl<'a> DrawMoments<'a> {
    fn new(values: &'a [f64], width: usize) -> Result<Self> {
        let count = (values.len() / width) as f64;
        let of_parameter = |place: usize| {
            let mut draws = values[place..].iter().step_by(width).copied().collect_vec();
            // Summing differences keeps the digits of a parameter that is far from 0.
            let mean = draws[0] + draws.iter().map(|draw| (draw - draws[0]) / count).sum::<f64>();
            draws.iter_mut().for_each(|draw| *draw -= mean);
            (mean, ColRef::from_slice(&draws).norm_l2() / (count - 1.0).sqrt())
        };
        let (means, deviations): (Vec<f64>, Vec<f64>) = (0..width).map(of_parameter).unzip();
        let is_finite = chain(&means, &deviations).all(|own| own.is_finite());
        is_finite.then_some(Self { values, means, deviations }).ok_or_else(too_wild)
    }

    fn count(&self) -> usize {
        self.values.len() / self.means.len()
    }

    fn get(&self, draw: usize, place: usize) -> f64 {
        self.values[draw * self.means.len() + place]
    }
}

pub fn describe(
    estimator: &BayesEstimator,
    density: &LogPosterior,
    mode: &Mode,
    Draws { values, strains, divergences }: Draws,
    rows: &Rows<'_>,
    options: &Options,
) -> Result<Estimate> {
    let (context, family, width) =
        (density.problem.context(), estimator.family, density.dimension());
    let (moments, judge) =
        (DrawMoments::new(&values, width)?, ChainJudge::new(estimator.chains, estimator.draws));
    let judged = context.map(names(family, rows).enumerate(), |(place, name)| {
        let mut draws = (0..moments.count()).map(|draw| moments.get(draw, place)).collect_vec();
        let (estimate, deviation) = (moments.means[place], moments.deviations[place]);
        let sensitivity =
            Sensitivity::new(draws.iter().map(|draw| (draw - estimate) / deviation), &strains);
        let convergence = Some(judge.judge(&draws));
        let interval = Some(central_interval(&mut draws, options.level.unwrap_or(DEFAULT_LEVEL)));
        let line = Coefficient {
            name,
            estimate,
            standard_error: Some(deviation),
            interval,
            p_value: None,
            convergence,
        };
        Ok((line, sensitivity))
    })?;
    let (mut lines, sensitivities): (Vec<_>, Vec<_>) = judged.into_iter().unzip();
    let degrees = density.term_degrees(&mode.point)?;
    let left_over =
        (density.likelihood.count - density.coefficients() as f64 - degrees.iter().sum::<f64>())
            .max(0.0);
    let warnings = chain!(
        doubts::of_chains(&lines, divergences.len(), moments.count()),
        doubts::of_prior(&lines, &sensitivities, density.sigma()),
        doubts::of_dispersion(density, &mode.point, rows, left_over)?,
    );
    let warnings = warnings.collect();

    let (model, sigma) = (
        model(density, &moments, rows, options.seed)?,
        density.sigma().map(|place| moments.means[place]),
    );
    let of_terms = izip!(&model.groups, degrees).map(|(group, degrees_of_freedom)| Component {
        term: group.grouping.term.clone(),
        deviation: group.deviation.unwrap_or_default(),
        degrees_of_freedom,
        levels: Some(group.effects.len()),
    });
    let residual = sigma
        .filter(|_| !model.groups.is_empty())
        .map(|deviation| Component::residual(deviation, left_over));
    let components = of_terms.chain(residual).collect();

    let parameters = lines.split_off(density.coefficients());
    let (chains, draws) = (estimator.chains, estimator.draws);
    let _memory =
        context.claim(if options.diagnostics { lines.len() * moments.count() } else { 0 })?;
    let root = options.diagnostics.then(|| {
        let divisor = (moments.count() as f64 - 1.0).sqrt();
        Mat::from_fn(lines.len(), moments.count(), |place, draw| {
            (moments.get(draw, place) - moments.means[place]) / divisor
        })
    });
    let diagnostics = root.zip(Array3::from_shape_vec([chains, draws, width], values).ok());
    let objective = density.at(&mode.point, &mut vec![0.0; width])? / density.likelihood.count;
    Ok(Estimate {
        assessment: sigma.map(|scale| Assessment { scale, exact_fit: false, outliers: None }),
        warnings,
        components,
        sampled: Some(Sampled {
            lines,
            sampling: ChainReport { chains, draws, divergences, parameters },
            diagnostics,
        }),
        ..Estimate::new(model, objective)
    })
}

/// Those of all parameters but the effects.
fn names(family: BayesFamily, rows: &Rows<'_>) -> impl Iterator<Item = String> {
    chain!(
        rows.data.intercept.then(|| INTERCEPT.to_owned()),
        (0..rows.data.feature_count()).map(|feature| rows.data.feature_name(feature)),
        family.shape_names().iter().map(|&name| name.to_owned()),
        rows.layout.groups.iter().map(|group| format!("sd{}", excerpt(&group.grouping.term))),
    )
}

/// The posterior means, with draws from even steps along the chains.
fn model(
    density: &LogPosterior,
    moments: &DrawMoments<'_>,
    rows: &Rows<'_>,
    seed: u64,
) -> Result<Model> {
    let (first, terms) = (usize::from(rows.data.intercept), rows.layout.groups.len());
    // A model always has a row for the intercept, and may have one for errors and for each term's new level.
    let count = Posterior::kept_draws(moments.count(), density.dimension() + 1);
    let kept = || (0..count).map(move |place| place * moments.count() / count);
    let centred =
        |place: usize| kept().map(move |draw| moments.get(draw, place) - moments.means[place]);
    // One tail probability from each of `count` equal strata gives steadier quantiles than random ones.
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut tails = || {
        let mut tails =
            (0..count).map(|stratum| (stratum as f64 + 0.5) / count as f64).collect_vec();
        tails.shuffle(&mut random);
        kept().zip(tails)
    };

    let mut posterior =
        Posterior { coefficients: vec![0.0; (1 - first) * count], ..Posterior::default() };
    posterior.coefficients.extend((0..density.coefficients()).flat_map(centred));
    if let Some(sigma) = density.sigma() {
        let error = |(draw, tail)| {
            moments.get(draw, sigma)
                * match density.likelihood.family {
                    BayesFamily::Student => t_beyond(tail, moments.get(draw, sigma + 1)),
                    _ => normal_beyond(tail),
                }
        };
        posterior.errors = tails().map(error).collect();
    }
    let mut groups = Vec::with_capacity(terms);
    for (term, group) in
        izip!(density.terms.iter().sorted_by_key(|term| term.deviation), &rows.layout.groups)
    {
        posterior.effects.extend(term.effects.clone().flat_map(centred));
        posterior.effects.extend(
            tails().map(|(draw, tail)| moments.get(draw, term.deviation) * normal_beyond(tail)),
        );
        groups.push(GroupEffects {
            grouping: group.grouping.clone(),
            deviation: Some(moments.means[term.deviation]),
            effects: moments.means[term.effects.clone()].to_vec(),
            errors: moments.deviations[term.effects.clone()].to_vec(),
            covariances: Vec::new(),
            centers: Vec::new(),
            sets: Vec::new(),
        });
    }
    if !posterior.numbers().all(f64::is_finite) {
        return Err(too_wild());
    }
    let intercept = if rows.data.intercept { moments.means[0] } else { 0.0 };
    let plane = Model::linear((intercept, moments.means[first..density.coefficients()].to_vec()));
    Ok(Model {
        link: density.likelihood.family.link(),
        posterior: Some(posterior),
        groups,
        ..plane
    })
}
