//! An estimator and its parameters in words, for the heading of a summary.

use itertools::Itertools;
use prost_reflect::{DynamicMessage, Value};

use super::pb::{self, fit_request::Estimator};
use super::{catalogue, loss};
use crate::error::Number;

pub(super) fn describe(estimator: Option<&Estimator>) -> String {
    match estimator {
        None | Some(Estimator::Mm(_)) => {
            "MM-estimate: bisquare, 50% breakdown, 95% efficiency".to_owned()
        }
        Some(Estimator::M(m)) => {
            let scale = if m.scale() == pb::Scale::Joint { "joint" } else { "MAD" };
            let huber = pb::Loss { kind: Some(pb::loss::Kind::Huber(pb::Huber::default())) };
            let (name, parameters) = parts(m.loss.as_ref().unwrap_or(&huber), true);
            let parameters = m.efficiency.map_or(parameters, |efficiency| {
                vec![format!("efficiency = {}", Number(efficiency))]
            });
            format!("M-estimate: {}, {scale} scale", with_parameters((name, parameters)))
        }
        Some(Estimator::Quantile(quantile)) => {
            format!("Quantile regression: tau = {}", Number(quantile.tau.unwrap_or(0.5)))
        }
        Some(Estimator::Penalized(penalized)) => {
            let subset = penalized
                .max_nonzero
                .map_or(String::new(), |most| format!(", max_nonzero = {most}"));
            let (l1, l2) = (Number(penalized.l1), Number(penalized.l2));
            format!(
                "Penalized regression: {}, l1 = {l1}, l2 = {l2}{subset}",
                in_target_units(&penalized.loss)
            )
        }
        Some(Estimator::Isotonic(isotonic)) => {
            let direction = if isotonic.decreasing { "decreasing" } else { "increasing" };
            format!("Isotonic regression: {}, {direction}", in_target_units(&isotonic.loss))
        }
    }
}

fn in_target_units(loss: &Option<pb::Loss>) -> String {
    loss.as_ref().map_or("squared_error".to_owned(), |loss| with_parameters(parts(loss, false)))
}

fn with_parameters((name, parameters): (&str, Vec<String>)) -> String {
    if parameters.is_empty() {
        name.to_owned()
    } else {
        format!("{name}({})", parameters.join(", "))
    }
}

/// A loss's name, and each parameter that has a value. `in_scales`, an unset width has its usual one.
fn parts(loss: &pb::Loss, in_scales: bool) -> (&'static str, Vec<String>) {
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
            Some(value) => value
                .as_f64()
                .map_or_else(|| value.to_string(), |number| Number(number).to_string()),
            None => parameter
                .usual_width
                .filter(|_| in_scales)
                .map_or(parameter.default_value.clone(), |width| Number(width).to_string()),
        };
        (!value.is_empty()).then(|| format!("{} = {value}", parameter.name))
    });
    (&known.name, parameters.collect_vec())
}
