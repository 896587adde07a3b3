//! Large buffers, kept for the next result. Zeroing a fresh one costs as much as a cheap loss.

use std::any::Any;
use std::sync::Mutex;

use super::Element;

/// Below this many bytes, a fresh buffer is as cheap as the lock.
const SMALLEST: usize = 1 << 17;
const MOST_BYTES_KEPT: usize = 72 << 20;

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
    let bytes = size_of_val(&buffer[..]);
    if (SMALLEST..=MOST_BYTES_KEPT / 2).contains(&bytes)
        && let Ok(mut spare) = SPARE.lock()
    {
        spare.push((bytes, Box::new(buffer)));
        while spare.iter().map(|(size, _)| size).sum::<usize>() > MOST_BYTES_KEPT {
            spare.remove(0);
        }
    }
}
