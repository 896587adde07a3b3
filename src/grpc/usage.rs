//! Counts of the work that was done, for the server's metrics.

use prometheus_client::metrics::{counter::Counter, family::Family};

use super::pb;
use crate::error::{Error, Reason};
use crate::numeric::Tensor;

/// Every label comes from the catalogue, never from a caller's text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub elements: Family<[(&'static str, &'static str); 1], Counter>,
    pub fit_iterations: Counter,
    pub shed: Counter,
}

impl Usage {
    pub fn count_if_shed(&self, error: &Error) {
        if matches!(error.reason(), Reason::Overloaded(_)) {
            self.shed.inc();
        }
    }

    pub(super) fn count_elements(&self, loss: &Option<pb::Loss>, input: &Option<pb::Tensor>) {
        if let (Some(pb::Loss { kind: Some(kind) }), Some(input)) = (loss, input) {
            let elements = input.view().as_ref().map_or(0, Tensor::len);
            self.elements
                .get_or_create(&[("loss", super::loss::name_of(kind))])
                .inc_by(elements as u64);
        }
    }
}
