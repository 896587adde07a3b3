//! The limit on a request's body, which holds for its compressed and its inflated bytes alike.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;

use super::Charged;
use crate::error::{Error, Reason, Result};
use crate::numeric::{Context, Cost};

/// Deflate makes at most this many bytes of one.
const GREATEST_RATIO: usize = 1032;
/// Inflating this much takes a few milliseconds at worst, so a cancelled call soon stops.
const PIECE_BYTES: usize = 2048;
/// The decoder's window, tables and buffer.
const DECODER_BYTES: f64 = (96 << 10) as f64;

pub(in crate::server) fn within_limit(length: usize, most: usize) -> Result<usize> {
    if length <= most {
        return Ok(length);
    }
    let problem = format!(
        "the body has more than {most} bytes, which is the limit. Send less at a time, or raise --max-message-mib"
    );
    Err(Error::general(Reason::LimitExceeded, problem))
}

/// Of inflating `length` bytes to at `most` so many. Its output is charged as it grows.
pub(in crate::server) fn inflation_cost(length: usize, most: usize) -> Cost {
    let nanoseconds = length.saturating_mul(GREATEST_RATIO).min(most) as f64;
    Cost { nanoseconds, bytes: DECODER_BYTES, ..Cost::default() }
}

/// Appends what `gzip` holds to `out`, which may grow to `most` bytes.
pub(in crate::server) fn inflate(
    gzip: &[u8],
    out: &mut Charged,
    most: usize,
    context: &Context,
) -> Result<()> {
    let cause = |error: io::Error| {
        error.downcast().unwrap_or_else(|error| {
            Error::general(Reason::MalformedMessage, format!("the body is not valid gzip: {error}"))
        })
    };
    let mut decoder = MultiGzDecoder::new(LimitedWriter { out, most });
    for piece in gzip.chunks(PIECE_BYTES) {
        context.proceed()?;
        decoder.write_all(piece).map_err(cause)?;
    }
    decoder.try_finish().map_err(cause)
}

struct LimitedWriter<'a> {
    out: &'a mut Charged,
    most: usize,
}

impl Write for LimitedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        within_limit(self.out.bytes.len() + bytes.len(), self.most)
            .and_then(|_| self.out.push(bytes))
            .map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
