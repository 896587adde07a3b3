//! Large buffers, kept for the next result. Zeroing a fresh one costs as much as a cheap loss.

use std::any::Any;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Element;

/// Below this many bytes, a fresh buffer is as cheap as the lock.
const SMALLEST: usize = 1 << 17;
static MOST_BYTES_KEPT: AtomicUsize = AtomicUsize::new(MOST_SPARE_BYTES);

/// The most that is kept, unless [`limit_spare_bytes`] lowers it.
pub const MOST_SPARE_BYTES: usize = 72 << 20;

/// Sizes in bytes and `Vec`s of any element type, oldest first.
static SPARE: Mutex<Vec<(usize, Box<dyn Any + Send>)>> = Mutex::new(Vec::new());

/// A buffer that may hold an earlier result. The caller must overwrite all of it.
pub fn stale_buffer<E: Element>(length: usize) -> Vec<E> {
    let bytes = length * size_of::<E>();
    let found = (bytes >= SMALLEST).then(|| {
        let mut spare = SPARE.lock().ok()?;
        let place =
            spare.iter().rposition(|(size, buffer)| *size == bytes && buffer.is::<Vec<E>>())?;
        spare.remove(place).1.downcast().ok()
    });
    found.flatten().map_or_else(|| bytemuck::zeroed_vec(length), |buffer| *buffer)
}

/// Hands back the memory of a result that is no longer needed, to speed up the next of its size.
pub fn recycle<E: Element>(buffer: Vec<E>) {
    let (bytes, most) =
        (size_of::<E>() * buffer.capacity(), MOST_BYTES_KEPT.load(Ordering::Relaxed));
    if (SMALLEST..=most / 2).contains(&bytes)
        && buffer.len() == buffer.capacity()
        && let Ok(mut spare) = SPARE.lock()
    {
        spare.push((bytes, Box::new(buffer)));
        while spare.iter().map(|(size, _)| size).sum::<usize>() > most {
            spare.remove(0);
        }
    }
}

/// Sets how much this process may keep.
pub fn limit_spare_bytes(most: usize) {
    MOST_BYTES_KEPT.store(most, Ordering::Relaxed);
}
