//! An estimator and its parameters in words, for the heading of a summary.

use itertools::Itertools;
use prost_reflect::{DynamicMessage, Value};

use super::pb::{self, fit_request::Estimator};
use super::{catalogue, estimator, loss};
use crate::error::{Number, printable, rounded};

/// Gives `reply`, and the fit of each of its quantiles, the heading and the level of its summary.
pub(crate) fn label(reply: &mut pb::FitResponse, estimator: Option<&Estimator>, level: f64) {
    (reply.method, reply.level) = (describe(estimator, reply), Some(level));
    reply.estimand = estimand(estimator).to_owned();
    let taus = reply.model.iter().flat_map(|model| &model.quantiles).map(|plane| plane.tau);
    for (own, tau) in reply.quantiles.iter_mut().zip(taus) {
        (own.method, own.level) = (quantiles(&[tau]), Some(level));
    }
}

/// What the coefficients describe.
fn estimand(estimator: Option<&Estimator>) -> &'static str {
    use pb::loss::Kind;
    const MEAN: &str = "the mean";
    const TYPICAL: &str = "the typical row, which is not the mean if the target is skewed";
    fn kind(loss: &Option<pb::Loss>) -> Option<&Kind> {
        loss.as_ref()?.kind.as_ref()
    }
    let of_loss = |kind: Option<&Kind>| match kind {
        None
        | Some(Kind::SquaredError(_) | Kind::Poisson(_) | Kind::Gamma(_) | Kind::Tweedie(_)) => {
            MEAN
        }
        Some(Kind::BinaryCrossEntropy(_)) => "the probability of the positive class",
        Some(Kind::CrossEntropy(_)) => "the probability of each class",
        Some(Kind::Cox(_)) => "the logarithm of the hazard ratio",
        Some(Kind::AbsoluteError(_)) => "the median",
        Some(Kind::Quantile(_)) => "a quantile",
        Some(Kind::Huber(_) | Kind::PseudoHuber(_) | Kind::SmoothL1(_) | Kind::LogCosh(_)) => {
            TYPICAL
        }
        Some(_) => "the score with the least expected loss",
    };
    match estimator {
        Some(Estimator::Curve(curve))
            if matches!(kind(&curve.loss), Some(Kind::SquaredError(_))) =>
        {
            MEAN
        }
        None | Some(Estimator::Mm(_) | Estimator::M(_) | Estimator::Curve(_)) => TYPICAL,
        Some(Estimator::Quantile(_)) => "the value that the share tau of the rows lies below",
        Some(Estimator::Glm(pb::GlmEstimator { delta: None, .. })) => "the mean, outliers aside",
        Some(Estimator::Glm(_)) => "the mean if the family is right, and otherwise the typical row",
        Some(Estimator::Bayes(bayes)) if bayes.family() == pb::Family::Student => TYPICAL,
        Some(Estimator::Bayes(_)) => MEAN,
        Some(Estimator::Penalized(penalized)) => of_loss(kind(&penalized.loss)),
        Some(Estimator::Isotonic(isotonic)) => of_loss(kind(&isotonic.loss)),
    }
}

fn quantiles(taus: &[f64]) -> String {
    format!("Quantile regression: tau = {}", taus.iter().map(Number).join(", "))
}

fn penalized(penalized: &pb::PenalizedEstimator, reply: &pb::FitResponse) -> String {
    let loss = match &reply.loss {
        Some(used) => with_parameters(parts(used, Widths::Computed)),
        None => in_target_units(&penalized.loss),
    };
    let penalties = match penalized.cross_validation.as_ref().zip(reply.path.as_ref()) {
        Some((validation, path)) => {
            let penalty = path.penalties[path.chosen as usize];
            let ratio = validation.l1_ratio.unwrap_or(1.0);
            let (l1, l2) = (rounded(penalty * ratio), rounded(penalty * (1.0 - ratio)));
            format!("l1 = {l1}, l2 = {l2} by cross-validation")
        }
        None => format!("l1 = {}, l2 = {}", Number(penalized.l1), Number(penalized.l2)),
    };
    let standardized =
        if penalized.standardize || reply.path.is_some() { ", standardised" } else { "" };
    let subset =
        penalized.max_nonzero.map_or(String::new(), |most| format!(", max_nonzero = {most}"));
    format!("Penalized regression: {loss}, {penalties}{standardized}{subset}")
}

fn describe(estimator: Option<&Estimator>, reply: &pb::FitResponse) -> String {
    let huber = pb::Loss { kind: Some(pb::loss::Kind::Huber(pb::Huber::default())) };
    let is_grouped =
        !reply.components.is_empty() || reply.model.iter().any(|model| !model.groups.is_empty());
    match estimator {
        None | Some(Estimator::Mm(_)) if is_grouped => {
            "MM-estimate: bisquare, 95% efficiency, from a start that resists leverage".to_owned()
        }
        None | Some(Estimator::Mm(_)) => {
            "MM-estimate: bisquare, 50% breakdown, 95% efficiency".to_owned()
        }
        Some(Estimator::M(m)) => {
            let scale = if m.scale() == pb::Scale::Joint { "joint" } else { "MAD" };
            let (name, parameters) = parts(m.loss.as_ref().unwrap_or(&huber), Widths::InScales);
            let parameters = m.efficiency.map_or(parameters, |efficiency| {
                vec![format!("efficiency = {}", Number(efficiency))]
            });
            format!("M-estimate: {}, {scale} scale", with_parameters((name, parameters)))
        }
        Some(Estimator::Quantile(pb::QuantileEstimator { tau, taus })) if taus.is_empty() => {
            quantiles(&[tau.unwrap_or(0.5)])
        }
        Some(Estimator::Quantile(quantile)) => quantiles(&quantile.taus),
        Some(Estimator::Penalized(message)) => penalized(message, reply),
        Some(Estimator::Glm(glm)) => {
            let family = family(glm.family());
            match glm.delta {
                Some(delta) => format!("Robust GLM: {family}, delta = {}", Number(delta)),
                None => format!("Robust GLM: {family}"),
            }
        }
        Some(Estimator::Bayes(message)) => estimator::bayes(message).map_or(String::new(), |own| {
            format!(
                "Bayesian regression: {}, prior_scale = {}",
                family(message.family()),
                Number(own.prior_scale)
            )
        }),
        Some(Estimator::Curve(curve)) => {
            let loss = parts(curve.loss.as_ref().unwrap_or(&huber), Widths::InScales);
            format!("Curve: {}, MAD scale", with_parameters(loss))
        }
        Some(Estimator::Isotonic(isotonic)) => {
            let direction = if isotonic.decreasing { "decreasing" } else { "increasing" };
            format!("Isotonic regression: {}, {direction}", in_target_units(&isotonic.loss))
        }
    }
}

fn family(family: pb::Family) -> &'static str {
    match family {
        pb::Family::Unspecified | pb::Family::Poisson => "Poisson, log link",
        pb::Family::Binomial => "binomial, logit link",
        pb::Family::Gamma => "gamma, log link",
        pb::Family::Probit => "binomial, probit link",
        pb::Family::NegativeBinomial => "negative binomial, log link",
        pb::Family::Gaussian => "normal errors",
        pb::Family::Student => "Student's t errors",
    }
}

fn in_target_units(loss: &Option<pb::Loss>) -> String {
    loss.as_ref()
        .map_or("squared_error".to_owned(), |loss| with_parameters(parts(loss, Widths::Given)))
}

fn with_parameters((name, parameters): (&str, Vec<String>)) -> String {
    if parameters.is_empty() {
        name.to_owned()
    } else {
        format!("{name}({})", parameters.join(", "))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Widths {
    Given,
    /// An unset one has its usual value.
    InScales,
    /// They are shown to a few digits.
    Computed,
}

/// A loss's name, and each parameter that has a value.
fn parts(loss: &pb::Loss, widths: Widths) -> (&'static str, Vec<String>) {
    match &loss.kind {
        Some(pb::loss::Kind::Expression(pb::Expression { text, parameters, .. })) => {
            let parameters =
                parameters.iter().map(|(name, &value)| format!("{name} = {}", Number(value)));
            let all = [text.clone()].into_iter().chain(parameters.sorted());
            return ("expression", all.map(|part| printable(&part)).collect());
        }
        Some(pb::loss::Kind::WeightedSum(sum)) => {
            let terms = sum.terms.iter().map(|term| {
                format!("{} * {}", Number(term.weight.unwrap_or(1.0)), in_target_units(&term.loss))
            });
            return ("weighted_sum", terms.collect());
        }
        _ => {}
    }
    let mut message = DynamicMessage::new(loss::descriptor());
    let chosen = message.transcode_from(loss).ok().and_then(|()| message.fields().next());
    let Some((field, Value::Message(given))) = chosen else { return Default::default() };
    let Some(known) = catalogue().iter().find(|known| known.name == field.name()) else {
        return Default::default();
    };
    let parameters = known.parameters.iter().filter_map(|parameter| {
        let value = match given
            .get_field_by_name(&parameter.name)
            .filter(|_| given.has_field_by_name(&parameter.name))
        {
            Some(value) => value.as_f64().map_or_else(
                || value.to_string(),
                |number| {
                    if widths == Widths::Computed { rounded(number) } else { Number(number) }
                        .to_string()
                },
            ),
            None => parameter
                .usual_width
                .filter(|_| widths == Widths::InScales)
                .map_or(parameter.default_value.clone(), |width| Number(width).to_string()),
        };
        (!value.is_empty()).then(|| format!("{} = {value}", parameter.name))
    });
    (&known.name, parameters.collect_vec())
}
