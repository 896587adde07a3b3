//! The warnings of a posterior.

use itertools::{Itertools, izip};

use super::BayesFamily;
use super::density::LogPosterior;
use crate::error::{Number, Result, listed};
use crate::fit::data::Rows;
use crate::fit::estimators::glm::overdispersion;
use crate::fit::inference::Coefficient;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::slices::total;

/// The bounds that Vehtari and others (2021) recommend.
const MOST_R_HAT: f64 = 1.01;
const LEAST_EFFECTIVE_SIZE: f64 = 400.0;
/// A prior dominates a parameter if it gives more than this share of its precision, or if it holds
/// its mean back by more than so many posterior deviations.
const MOST_SHARE: f64 = 0.5;
const MOST_SHIFT: f64 = 1.0;

/// How a parameter's posterior changes as the prior is widened. The slope of any posterior mean by a
/// parameter of the prior is a covariance (Giordano, Broderick and Jordan 2018), so the draws give it.
pub struct Sensitivity {
    /// The prior's share of its precision, if both are normal.
    share: f64,
    /// How far its mean would move with no prior, in posterior deviations, to first order.
    shift: f64,
}

impl Sensitivity {
    /// From its `standardised` draws, and [`LogPosterior::prior_strain`] at each.
    pub fn new(standardised: impl Iterator<Item = f64>, strains: &[f64]) -> Self {
        let (count, mean) = (strains.len() as f64, total(strains) / strains.len() as f64);
        let (mut share, mut shift) = (0.0, 0.0);
        for (draw, strain) in izip!(standardised, strains) {
            let part = draw * (strain - mean) / (2.0 * count);
            (share, shift) = (share + draw * part, shift + part);
        }
        Self { share, shift }
    }
}

pub fn of_chains(lines: &[Coefficient], divergences: usize, draws: usize) -> Vec<Warning> {
    let judged = || lines.iter().filter_map(|line| Some((&line.name, line.convergence?)));
    let r_hat = judged().map(|(name, own)| (name, own.r_hat)).max_by(|a, b| a.1.total_cmp(&b.1));
    let sizes = judged().map(|(name, own)| (name, own.effective_size.min(own.tail_effective_size)));
    let size = sizes.min_by(|a, b| a.1.total_cmp(&b.1));
    let warnings = [
        r_hat.filter(|own| own.1 > MOST_R_HAT).map(|(name, r_hat)| {
            Concern::HighRHat.warning(format!(
                "the chains disagree: R-hat is {} for {name}, and should be at most {MOST_R_HAT}. Raise bayes.draws",
                Number((r_hat.min(1e6) * 1e3).ceil() / 1e3)
            )).naming("bayes.draws")
        }),
        size.filter(|own| own.1 < LEAST_EFFECTIVE_SIZE).map(|(name, size)| {
            Concern::FewEffectiveDraws.warning(format!(
                "the {draws} draws are worth only {} independent ones for {name}, and a steady interval needs {LEAST_EFFECTIVE_SIZE}. Raise bayes.draws",
                size.floor()
            )).naming("bayes.draws")
        }),
        (divergences > 0).then(|| {
            Concern::Divergences.warning(format!(
                "{divergences} of the {draws} draws diverged, so the sampler may have missed a part of the posterior. Set bayes.target_acceptance nearer to 1, such as 0.99"
            )).naming("bayes.target_acceptance")
        }),
    ];
    warnings.into_iter().flatten().collect()
}

/// `sigma` is the place of that line, if there is one.
pub fn of_prior(
    lines: &[Coefficient],
    sensitivities: &[Sensitivity],
    sigma: Option<usize>,
) -> Option<Warning> {
    if sigma.is_some_and(|place| sensitivities[place].shift > MOST_SHIFT) {
        return Some(Concern::PriorDominates.warning(
            "the errors are many times the target's MAD, which sets the scale of the priors, so the priors hold back sigma and the coefficients. Use the student family, or fit the target's logarithm",
        ));
    }
    let dominated = izip!(lines, sensitivities)
        .filter(|(_, own)| own.share > MOST_SHARE || own.shift.abs() > MOST_SHIFT);
    let names = dominated.map(|(line, _)| line.name.clone()).collect_vec();
    (!names.is_empty()).then(|| {
        Concern::PriorDominates.warning(format!(
            "the prior, more than the data, decides {}, as happens with few rows, separated classes or collinear features. Report the prior with the result, and compare a fit at another bayes.prior_scale",
            listed(names.into_iter())
        )).naming("bayes.prior_scale")
    })
}

/// By Pearson's statistic at the `mode`, which has so many `degrees` of freedom.
pub fn of_dispersion(
    density: &LogPosterior,
    mode: &[f64],
    rows: &Rows<'_>,
    degrees: f64,
) -> Result<Option<Warning>> {
    let advice = match density.likelihood.family {
        _ if degrees < 1.0 => return Ok(None),
        BayesFamily::Poisson => "The intervals are too narrow; use the negative_binomial family",
        _ if rows.data.per_row.trials.is_some() => {
            "The intervals are too narrow; add a random term with a level for each row"
        }
        _ => return Ok(None),
    };
    let [slopes, information] = density.derivatives(mode, &density.scores(mode)?.0);
    let squares = izip!(slopes, information)
        .filter(|row| row.1 > 0.0)
        .map(|(slope, information)| slope * slope / information);
    Ok(overdispersion((squares.sum::<f64>() / degrees).min(f64::MAX / 16.0), degrees, advice))
}
