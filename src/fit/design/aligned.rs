//! Entries that start on a cache line.
//!
//! glibc starts a large allocation 16 bytes into a page, so that every widest vector would straddle
//! two lines and load at half the speed.

use std::ops::{Deref, DerefMut};

use crate::numeric::Buffer;

const LINE_BYTES: usize = 64;
const SLACK: usize = LINE_BYTES / size_of::<f64>() - 1;

#[derive(Default)]
pub struct Aligned {
    buffer: Buffer<f64>,
    start: usize,
    length: usize,
}

impl Aligned {
    /// The caller must overwrite all of it.
    pub fn stale(length: usize) -> Self {
        let buffer = Buffer::<f64>::stale(length + SLACK);
        Self { start: buffer.as_ptr().align_offset(LINE_BYTES).min(SLACK), buffer, length }
    }
}

impl Deref for Aligned {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.buffer[self.start..][..self.length]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.buffer[self.start..][..self.length]
    }
}
