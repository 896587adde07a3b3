//! Estimating a filter's parameters by maximum likelihood.

use itertools::{Itertools, izip};

use super::bounds::Folded;
use super::density::Density;
use super::likelihood::{Precision, Search};
use super::track::{Differentiated, Filter, FilterPass};
use super::{Parameter, ParameterEstimate, beyond};
use crate::error::{Error, Number, Reason, Result, listed, quoted, rounded};
use crate::fit::{Concern, Warning};
use crate::loss::parameter;

/// The hessian takes two passes for each parameter, and has their number squared.
const MAX_ESTIMATED: usize = 64;
/// A search gives up after so many passes over the series, and so many more for each parameter.
const MOST_PASSES: usize = 3_000;
const PASSES_A_PARAMETER: usize = 200;
/// The outliers rarely change after the second fit, and then only by a point at the threshold.
const MOST_REFITS: usize = 6;
/// A parameter is tried at minus this fraction of its start, to see whether it may be negative.
const BELOW_ZERO: f64 = 1e-6;

/// Refuses values and bounds that do not agree, and returns how many are to be estimated.
pub fn check(parameters: &[Parameter]) -> Result<usize> {
    for (place, own) in parameters.iter().enumerate() {
        let within = |error: Error| error.within(&format!("parameters[{place}]"));
        parameter::finite("value", own.value).map_err(within)?;
        let bounds = [("lower", own.lower.is_some()), ("upper", own.upper.is_some())];
        match own.estimate {
            true => check_start(own.folded(), &own.name),
            false => crate::checks::refuse_any(bounds, "estimate is not"),
        }
        .map_err(within)?;
    }
    let count = parameters.iter().filter(|own| own.estimate).count();
    if count > MAX_ESTIMATED {
        let problem = format!("has {count} to estimate; the limit is {MAX_ESTIMATED}");
        return Err(Error::new(Reason::LimitExceeded, "parameters", problem));
    }
    Ok(count)
}

fn check_start(Folded { value, lower, upper }: Folded, name: &str) -> Result<()> {
    if lower < value && value < upper {
        return Ok(());
    }
    let (name, lower, upper) = (quoted(name), Number(lower), Number(upper));
    let allowed =
        format_args!("strictly between {lower} and {upper}, as the search for {name} starts there");
    Err(Error::parameter("value", value, allowed))
}

impl Parameter {
    fn folded(&self) -> Folded {
        let (lower, upper) =
            (self.lower.unwrap_or(f64::NEG_INFINITY), self.upper.unwrap_or(f64::INFINITY));
        Folded { value: self.value, lower, upper }
    }
}

pub struct Estimation<'a> {
    pub filter: &'a mut dyn Filter,
    pub parameters: &'a [Parameter],
    /// With the values to start from.
    pub pass: FilterPass<'a>,
    /// The time that a pass takes.
    pub nanoseconds: f64,
    /// Under Huber's update, the score beyond which an observation is left out.
    pub threshold: Option<f64>,
}

impl Estimation<'_> {
    /// The value of every parameter, and the estimates with their warnings.
    pub fn solve(mut self) -> Result<(Vec<f64>, Vec<ParameterEstimate>, Vec<Warning>)> {
        self.filter.run(&self.pass)?;
        let (start, series) = (self.start()?, self.pass.series);
        let (mut at, mut found) = self.search(&start, series, self.pass.density)?;
        // Huber's likelihood finds the outliers, but they still swell its variances, and clean data
        // shrink them. So the answer is the normal likelihood's, with the outliers as gaps. It is
        // sought from the same start, so that a series with none gets the answer that it has without delta.
        let mut left_out = None;
        for threshold in self.threshold.into_iter().cycle().take(MOST_REFITS) {
            let scores =
                self.filter.run(&FilterPass { parameters: &self.values(&at), ..self.pass })?.scores;
            let outliers = beyond(&scores, threshold);
            if left_out.as_ref() == Some(&outliers) {
                break;
            }
            let mut clean = series.to_vec();
            outliers.iter().for_each(|&place| clean[place] = f64::NAN);
            (at, found) = self.search(&start, &clean, Density::new(None))?;
            left_out = Some(outliers);
        }
        let precisions = found.ok_or_else(|| self.no_maximum(&at))?;
        let mut bounded = at.clone();
        for (own, _) in
            izip!(&mut bounded, &precisions).filter(|(_, own)| **own == Precision::AtBound)
        {
            own.value = own.nearest_bound().0;
        }
        if self.has_likelihood(&self.values(&bounded))? {
            at = bounded;
        }
        let names = self.estimated().map(|(_, own)| &own.name);
        let estimates =
            izip!(names, &at, &precisions).map(|(name, own, precision)| ParameterEstimate {
                name: name.clone(),
                value: own.value,
                standard_error: match *precision {
                    Precision::StandardError(error) => Some(error),
                    _ => None,
                },
            });
        Ok((self.values(&at), estimates.collect(), self.warnings(&precisions)))
    }

    fn estimated(&self) -> impl Iterator<Item = (usize, &Parameter)> {
        self.parameters.iter().enumerate().filter(|(_, own)| own.estimate)
    }

    fn values(&self, at: &[Folded]) -> Vec<f64> {
        let mut values = self.pass.parameters.to_vec();
        izip!(self.estimated(), at).for_each(|((place, _), own)| values[place] = own.value);
        values
    }

    fn has_likelihood(&mut self, parameters: &[f64]) -> Result<bool> {
        self.pass.context.add_time(self.nanoseconds)?;
        let track = unless_invalid(self.filter.run(&FilterPass { parameters, ..self.pass }))?;
        Ok(track.is_some_and(|track| track.loss.is_finite()))
    }

    /// A variance's best value is often 0, which a search can only reach if it knows of the bound.
    fn start(&mut self) -> Result<Vec<Folded>> {
        let mut start = Vec::new();
        for (place, own) in self.parameters.iter().enumerate().filter(|(_, own)| own.estimate) {
            let (mut folded, mut values) = (own.folded(), self.pass.parameters.to_vec());
            values[place] = -BELOW_ZERO * if own.value == 0.0 { 1.0 } else { own.value };
            if folded.lower < 0.0 && own.value >= 0.0 && !self.has_likelihood(&values)? {
                folded.lower = 0.0;
            }
            check_start(folded, &own.name)
                .map_err(|error| error.within(&format!("parameters[{place}]")))?;
            start.push(folded);
        }
        Ok(start)
    }

    /// Where the search ends, and how well each value is known if that is a maximum.
    fn search(
        &mut self,
        start: &[Folded],
        series: &[f64],
        density: Density,
    ) -> Result<(Vec<Folded>, Option<Vec<Precision>>)> {
        let places = self.estimated().map(|(place, _)| place).collect_vec();
        let (mut parameters, mut passes) = (self.pass.parameters.to_vec(), 0);
        let mut loss = |values: &[f64]| {
            passes += 1;
            if passes > MOST_PASSES + PASSES_A_PARAMETER * places.len() {
                return Ok(None);
            }
            self.pass.context.add_time(self.nanoseconds)?;
            izip!(&places, values).for_each(|(&place, &value)| parameters[place] = value);
            let pass = FilterPass {
                series,
                density,
                parameters: &parameters,
                objective: Some(Differentiated::Loss),
                ..self.pass
            };
            let found = unless_invalid(self.filter.run(&pass))?.and_then(|track| {
                let gradient = track.gradient?.parameters;
                Some((track.loss, places.iter().map(|&place| gradient[place]).collect_vec()))
            });
            Ok(found.filter(|(loss, gradient)| {
                gradient.iter().chain([loss]).all(|own| own.is_finite())
            }))
        };
        let mut search = Search::new(start.to_vec(), &mut loss);
        let precisions = search.minimise()?;
        Ok((search.at, precisions))
    }

    fn no_maximum(&self, at: &[Folded]) -> Error {
        let values = izip!(self.estimated(), at).map(|((_, parameter), own)| {
            format!("{} = {}", quoted(&parameter.name), rounded(own.value))
        });
        let problem = format!(
            "reach no maximum of the likelihood; the search ended at {}. Bound any that ran away or that the model limits, start nearer, or estimate fewer",
            listed(values.collect_vec().into_iter())
        );
        Error::new(Reason::NotConverged, "parameters", problem)
    }

    fn warnings(&self, precisions: &[Precision]) -> Vec<Warning> {
        let kinds = [
            (
                Precision::AtBound,
                Concern::AtBound,
                "the likelihood is highest at a bound of",
                "The other errors take it as known",
            ),
            (
                Precision::Undetermined,
                Concern::Undetermined,
                "the series does not determine",
                "Other values fit as well, so give one of them a fixed value",
            ),
        ];
        let warning = |(kind, concern, before, after): (Precision, Concern, &str, &str)| {
            let names = izip!(self.estimated(), precisions).filter(|(_, own)| **own == kind);
            let names = names.map(|((_, own), _)| quoted(&own.name)).collect_vec();
            (!names.is_empty()).then(|| {
                concern.warning(format!("{before} {}. {after}", listed(names.into_iter())))
            })
        };
        kinds.into_iter().filter_map(warning).collect()
    }
}

/// `None` if the model fails at these parameters, which a search may try and leave.
fn unless_invalid<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.reason(), Reason::InvalidValue | Reason::Overflow) => Ok(None),
        other => other.map(Some),
    }
}
