//! Charging a call for its message's decoded form, which may be a thousand times its bytes.
//!
//! tonic tells a codec nothing of the call that it decodes for, so the task holds that.

use bytes::Bytes;
use prometheus_client::metrics::counter::Counter;
use prost::Name;

use super::call_state::CallState;
use crate::api::decode_charged;
use crate::error::{Reason, Result};

tokio::task_local! {
    static PAYER: Payer;
}

#[derive(Clone)]
pub(crate) struct Payer {
    pub state: CallState,
    /// Counts the calls that are refused for overload.
    pub shed: Counter,
}

impl Payer {
    /// Charges this call for what `future` decodes.
    pub fn pays_for<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        PAYER.scope(self, future)
    }

    fn pay(&self, bytes: usize) -> Result<()> {
        self.state.charge_decoding(bytes).inspect_err(|error| {
            self.shed.inc_by(matches!(error.reason(), Reason::Overloaded(_)).into());
        })
    }
}

/// A client's replies have no payer.
pub(in crate::grpc) fn decode<M: Name + Default>(bytes: Bytes) -> Result<M> {
    decode_charged(bytes, |bytes| PAYER.try_with(|payer| payer.pay(bytes)).unwrap_or(Ok(())))
}
