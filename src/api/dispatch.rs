//! From a method's name to its request, for every front. The build lists the methods from `proto/`.

use prost::{Message, Name};

use super::{Call, pb};

/// What a front does with a request of whichever type a method takes.
pub trait Dispatch {
    /// What comes of it.
    type Output;

    /// Answers a request of the type `R`.
    fn answer<R: Call + Name + Default>(self) -> Self::Output;
}

/// The reply to a [`Call`].
pub trait Reply: Message + 'static {
    /// Its own tensors, which a front may hand over apart from it and without a copy.
    fn tensors(&mut self) -> impl Iterator<Item = TensorField<'_>>;
}

/// A field of a message that holds one tensor.
pub struct TensorField<'a> {
    /// Its name.
    pub name: &'static str,
    /// Its number.
    pub number: u32,
    /// Its contents.
    pub tensor: &'a mut Option<pb::Tensor>,
}

macro_rules! requests {
    ($($path:literal => $request:ident,)*) => {
        /// Has `front` answer the `method`, such as `FitService/Fit`. `None` if that is no [`Call`].
        pub fn dispatch<D: Dispatch>(method: &str, front: D) -> Option<D::Output> {
            match method {
                $($path => Some(front.answer::<pb::$request>()),)*
                _ => None,
            }
        }
    };
}

macro_rules! replies {
    ($($reply:ident: $($field:ident = $number:literal,)*;)*) => {$(
        impl Reply for pb::$reply {
            fn tensors(&mut self) -> impl Iterator<Item = TensorField<'_>> {
                [$(TensorField { name: stringify!($field), number: $number, tensor: &mut self.$field }),*]
                    .into_iter()
            }
        }
    )*};
}

include!(concat!(env!("OUT_DIR"), "/dispatch.rs"));
