//! A protobuf codec that refuses what the stock one would drop in silence.

use std::marker::PhantomData;

use bytes::Buf;
use prost::{Message, Name};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

#[cfg(feature = "cli")]
use super::handlers::decoding::decode;
#[cfg(not(feature = "cli"))]
use crate::api::decode;

/// Encodes `T` and decodes `U`, which is inspected first if it is a request.
#[derive(Debug)]
pub(super) struct StrictCodec<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for StrictCodec<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + Send + 'static, U: Name + Default + Send + 'static> Codec for StrictCodec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<T, U: Name + Default> Decoder for StrictCodec<T, U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        Ok(Some(decode(source.copy_to_bytes(source.remaining()))?))
    }
}
