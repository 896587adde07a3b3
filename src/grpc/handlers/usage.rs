//! Counts of the work that was done, for the server's metrics.

use prometheus_client::metrics::{counter::Counter, family::Family};

use crate::api::Work;
use crate::error::{Error, Reason};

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

    pub(super) fn count(&self, work: Work) {
        match work {
            Work::Elements(loss, count) => {
                self.elements.get_or_create(&[("loss", loss)]).inc_by(count as u64)
            }
            Work::Iterations(count) => self.fit_iterations.inc_by(count.into()),
        };
    }
}
