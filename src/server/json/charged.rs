//! Bytes that are charged to the memory budget as they grow.

use crate::engine::{Budget, Lease};
use crate::error::Result;

pub(in crate::server) struct Charged {
    pub bytes: Vec<u8>,
    pub lease: Lease,
}

impl Charged {
    pub fn new(budget: &Budget) -> Self {
        Self { bytes: Vec::new(), lease: budget.lease() }
    }

    /// The bytes, with room for so many `more`.
    pub fn room(&mut self, more: usize) -> Result<&mut Vec<u8>> {
        /// Most messages fit in the first allocation.
        const LEAST: usize = 1 << 10;
        let (length, old) = (self.bytes.len(), self.bytes.capacity());
        if length + more > old {
            let new = (length + more).max(old + old / 2).max(LEAST);
            // While the bytes move, both allocations are held.
            self.lease.resize(old + new)?;
            self.bytes.reserve_exact(new - length);
            self.lease.assume(new);
        }
        Ok(&mut self.bytes)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.room(bytes.len())?.extend_from_slice(bytes);
        Ok(())
    }
}
