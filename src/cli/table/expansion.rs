//! The limit on what a compressed file may expand to.

use std::io::{self, Read};

/// What is left of the limit.
#[derive(Clone, Copy)]
pub(super) struct ExpansionLimit {
    mebibytes: u32,
    left: u64,
}

impl ExpansionLimit {
    pub fn new(mebibytes: u32) -> Self {
        Self { mebibytes, left: u64::from(mebibytes) << 20 }
    }

    pub fn add(&mut self, bytes: u64) -> io::Result<()> {
        self.left = self.left.checked_sub(bytes).ok_or_else(|| {
            io::Error::other(format!(
                "it expands to more than the limit of {} MiB; if there is memory for that, raise --max-expanded-mib",
                self.mebibytes
            ))
        })?;
        Ok(())
    }

    /// Counts so many `cells` that hold `text` bytes in all, as a table keeps them.
    pub fn add_cells(&mut self, cells: u64, text: usize) -> io::Result<()> {
        self.add(cells.saturating_mul(size_of::<usize>() as u64).saturating_add(text as u64))
    }

    /// A reader that fails once `source` has given more than is left.
    pub fn limiting(self, source: impl Read) -> impl Read {
        LimitedReader(self, source)
    }
}

struct LimitedReader<R>(ExpansionLimit, R);

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.1.read(buffer)?;
        self.0.add(count as u64).map(|()| count)
    }
}
