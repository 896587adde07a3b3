//! Following gRPC's length prefixes through a body's bytes, without holding any.

pub const PREFIX_BYTES: usize = 5;

/// The bytes before each message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    pub compressed: bool,
    pub length: usize,
}

#[derive(Default)]
pub struct Framing {
    prefix: [u8; PREFIX_BYTES],
    seen: usize,
    /// The bytes still to come of the message under way.
    remaining: usize,
}

impl Framing {
    /// Consumes `bytes` up to the end of the next prefix, and returns that.
    pub fn next_prefix(&mut self, bytes: &mut &[u8]) -> Option<Prefix> {
        let skipped = self.remaining.min(bytes.len());
        (self.remaining, *bytes) = (self.remaining - skipped, &bytes[skipped..]);
        while self.seen < self.prefix.len() {
            self.prefix[self.seen] = *bytes.split_off_first()?;
            self.seen += 1;
        }
        let [flag, length @ ..] = self.prefix;
        (self.seen, self.remaining) = (0, u32::from_be_bytes(length) as usize);
        Some(Prefix { compressed: flag != 0, length: self.remaining })
    }

    pub fn is_between_messages(&self) -> bool {
        self.seen == 0 && self.remaining == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_are_found_wherever_the_frames_are_cut() {
        let body =
            [&[0, 0, 0, 0, 3, 7, 7, 7][..], &[0, 0, 0, 0, 0], &[1, 0, 0, 1, 0], &[9; 256]].concat();
        for size in 1..20 {
            let (mut framing, mut found) = (Framing::default(), Vec::new());
            for mut frame in body.chunks(size) {
                found.extend(
                    std::iter::from_fn(|| framing.next_prefix(&mut frame))
                        .map(|prefix| (prefix.compressed, prefix.length)),
                );
            }
            assert_eq!(
                (found, framing.is_between_messages()),
                (vec![(false, 3), (false, 0), (true, 256)], true)
            );
        }
    }
}
