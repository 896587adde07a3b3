//! The memory of an upload.

use crate::error::Result;
use crate::grpc::handlers::call_state::{Admitted, CHUNKS_HELD, CallState, Reservation};

/// The memory for all the declared rows and their fit, which is taken at the first chunk so that a
/// long upload is not refused at its end. Only levels and sparse entries are charged as they come.
pub struct Memory {
    pub admitted: Admitted,
    pub state: CallState,
    /// What the fit needs beside the rows.
    pub working: usize,
    /// The chunk in hand.
    pub chunk: Option<Admitted>,
}

impl Memory {
    /// Gives back `bytes` of rows that have been freed.
    pub fn shrink(&mut self, bytes: usize) -> Result<()> {
        self.admitted.length -= bytes;
        self.grow(0)
    }

    /// Adds `bytes` of rows or of levels.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let Admitted { lease, length } = &mut self.admitted;
        *length = length.saturating_add(bytes);
        // The chunks that are here already move under this lease, and so cannot stand in its way.
        let longest =
            self.chunk.as_mut().map_or(0, Admitted::give_back).max(self.state.give_back());
        let spare = self.working.max(CHUNKS_HELD * longest);
        let bytes = length.saturating_add(spare);
        // The stream's own buffer has a lease too.
        lease.budget().require_room(bytes.saturating_add(longest))?;
        lease.resize(bytes)?;
        self.state.set_reservation(Reservation { bytes, chunk_length: spare / CHUNKS_HELD });
        Ok(())
    }
}
