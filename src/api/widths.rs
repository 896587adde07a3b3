//! The parameters that are in the target's units, such as Huber's `delta`.

use super::pb::loss::Kind;
use crate::fit::Norm;

/// A wider quadratic part would turn a quantile into an expectile.
const QUANTILE_DELTA: f64 = 0.25;
/// The usual free band of support vector regression, for targets of unit variance.
const EPSILON: f64 = 0.1;

/// One such parameter of a loss's message.
pub(super) struct Width<'a> {
    pub name: &'static str,
    pub value: &'a mut Option<f64>,
    /// Its usual value, in standard deviations of the errors.
    pub deviations: f64,
}

/// The name of the first width that `kind` leaves unset.
pub(super) fn unset_width(kind: &Kind) -> Option<&'static str> {
    widths(&mut kind.clone()).iter().find(|width| width.value.is_none()).map(|width| width.name)
}

pub(super) fn widths(kind: &mut Kind) -> Vec<Width<'_>> {
    let width = |name, value, deviations| Width { name, value, deviations };
    match kind {
        Kind::Huber(p) => vec![width("delta", &mut p.delta, Norm::HUBER_DELTA)],
        Kind::SmoothL1(p) => vec![width("beta", &mut p.beta, Norm::HUBER_DELTA)],
        Kind::PseudoHuber(p) => vec![width("delta", &mut p.delta, Norm::PSEUDO_HUBER_DELTA)],
        Kind::QuantileHuber(p) => vec![width("delta", &mut p.delta, QUANTILE_DELTA)],
        Kind::EpsilonInsensitive(p) => vec![width("epsilon", &mut p.epsilon, EPSILON)],
        Kind::EpsilonHuber(p) => vec![
            width("delta", &mut p.delta, Norm::HUBER_DELTA),
            width("epsilon", &mut p.epsilon, EPSILON),
        ],
        Kind::LaplaceKl(p) => vec![width("alpha", &mut p.alpha, 1.0)],
        Kind::TukeyBiweight(p) => vec![width("c", &mut p.c, Norm::TUKEY_C)],
        Kind::Cauchy(p) => vec![width("c", &mut p.c, Norm::CAUCHY_C)],
        Kind::Welsch(p) => vec![width("c", &mut p.c, Norm::WELSCH_C)],
        Kind::Barron(p) => vec![width("c", &mut p.c, Norm::PSEUDO_HUBER_DELTA)],
        Kind::Hampel(p) => {
            let [a, b, c] = Norm::HAMPEL_ABC;
            vec![width("a", &mut p.a, a), width("b", &mut p.b, b), width("c", &mut p.c, c)]
        }
        _ => Vec::new(),
    }
}
