//! Separate pieces of memory, read as one message.

use bytes::{Buf, Bytes};

pub(super) struct Pieces<'a> {
    /// The first is the one being read, and is used up only if all are.
    pieces: &'a [Bytes],
    /// How much of the first has been read.
    read: usize,
    remaining: usize,
}

impl<'a> Pieces<'a> {
    pub fn new(pieces: &'a [Bytes]) -> Self {
        let mut new = Self { pieces, read: 0, remaining: pieces.iter().map(Bytes::len).sum() };
        new.advance(0);
        new
    }
}

impl Buf for Pieces<'_> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.first().map_or(&[], |piece| &piece[self.read..])
    }

    fn advance(&mut self, count: usize) {
        (self.read, self.remaining) = (self.read + count, self.remaining - count);
        while let [first, rest @ ..] = self.pieces
            && self.read >= first.len()
        {
            (self.pieces, self.read) = (rest, self.read - first.len());
        }
    }

    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        if length == 0 || length > self.chunk().len() {
            let mut copy = vec![0; length];
            self.copy_to_slice(&mut copy);
            return copy.into();
        }
        let shared = self.pieces[0].slice(self.read..self.read + length);
        self.advance(length);
        shared
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::api::{decode, decode_pieces, pb};

    #[test]
    fn a_message_reads_the_same_wherever_it_is_cut_or_ends() {
        let target = Some(pb::Tensor::raw(&[200], vec![7_u8; 200]));
        let whole = pb::FitRequest { target, seed: 300, ..Default::default() }.encode_to_vec();
        let whole = Bytes::from(whole);
        for (end, cut) in (0..=whole.len()).flat_map(|end| (0..=end).map(move |cut| (end, cut))) {
            let pieces = [whole.slice(..cut), Bytes::new(), whole.slice(cut..end)];
            assert_eq!(decode_pieces::<pb::FitRequest>(&pieces), decode(whole.slice(..end)));
        }
    }
}
