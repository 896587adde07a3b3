//! Large buffers, kept for the next job. Faulting in a fresh one costs as much as a cheap loss.

use std::any::Any;
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::Element;

/// Below this many bytes, a fresh buffer is as cheap as the lock.
const SMALLEST: usize = 1 << 17;
/// A buffer serves a job that it is too large for by up to one part in so many.
const SLACK_DIVISOR: usize = 8;
static MOST_BYTES_KEPT: AtomicUsize = AtomicUsize::new(DEFAULT_POOL_BYTES);

/// The most that the pool of buffers keeps, unless [`limit_spare_bytes`] lowers it.
pub const DEFAULT_POOL_BYTES: usize = 256 << 20;

/// A buffer that no job has taken for so long is freed. A job that finds the lock held makes a fresh
/// one, so under steady load the pool would otherwise creep up to its limit.
const LONGEST_KEPT: Duration = Duration::from_secs(20);

/// Nothing waits for its lock, which in a forked child may be held by a thread that no longer exists.
static POOL: Mutex<Pool> = Mutex::new(Pool(Vec::new()));

/// Oldest first.
struct Pool(Vec<Spare>);

struct Spare {
    bytes: usize,
    since: Instant,
    /// A `Vec` of any element type.
    buffer: Box<dyn Any + Send>,
}

impl Pool {
    /// The newest buffer with room for `bytes`, and little more. Failing that, it frees one that is a little
    /// too small, whose jobs a fresh one will serve too.
    fn take<E: Element>(&mut self, bytes: usize) -> Option<Vec<E>> {
        let mut newest_of = |sizes: RangeInclusive<usize>| {
            let suits = |spare: &Spare| sizes.contains(&spare.bytes) && spare.buffer.is::<Vec<E>>();
            let place = self.0.iter().rposition(suits)?;
            self.0.remove(place).buffer.downcast().ok().map(|buffer| *buffer)
        };
        let found = newest_of(bytes..=bytes + bytes / SLACK_DIVISOR);
        if found.is_none() {
            drop(newest_of(bytes - bytes / (SLACK_DIVISOR + 1)..=bytes));
        }
        found
    }

    /// Keeps `buffer`, and frees those that are too old by `now` or bring it over `most` bytes.
    fn keep<E: Element>(&mut self, buffer: Vec<E>, now: Instant, most: usize) {
        let bytes = size_of::<E>() * buffer.capacity();
        self.0.push(Spare { bytes, since: now, buffer: Box::new(buffer) });
        let mut total: usize = self.0.iter().map(|spare| spare.bytes).sum();
        self.0.retain(|spare| {
            let stays = total <= most && now.duration_since(spare.since) <= LONGEST_KEPT;
            total -= if stays { 0 } else { spare.bytes };
            stays
        });
    }
}

/// A pooled buffer with room for `length` elements.
fn take<E: Element>(length: usize) -> Option<Vec<E>> {
    let bytes = Some(length * size_of::<E>()).filter(|&bytes| bytes >= SMALLEST)?;
    POOL.try_lock().ok()?.take(bytes)
}

/// A buffer that may hold an earlier result. The caller must overwrite all of it.
pub fn stale_buffer<E: Element>(length: usize) -> Vec<E> {
    let mut buffer = take(length).unwrap_or_else(|| bytemuck::zeroed_vec(length));
    buffer.resize(length, E::zeroed());
    if cfg!(debug_assertions) {
        // NaN, so that the tests see any element that is not overwritten.
        bytemuck::cast_slice_mut(&mut buffer).fill(u8::MAX);
    }
    buffer
}

/// An empty buffer with room for `length` elements.
pub fn empty_buffer<E: Element>(length: usize) -> Vec<E> {
    let mut buffer = take(length).unwrap_or_else(|| Vec::with_capacity(length));
    buffer.clear();
    buffer
}

/// Hands back memory that is no longer needed, to speed up the next job of about its size.
fn recycle<E: Element>(buffer: Vec<E>) {
    let (bytes, most) =
        (size_of::<E>() * buffer.capacity(), MOST_BYTES_KEPT.load(Ordering::Relaxed));
    if (SMALLEST..=most).contains(&bytes)
        && let Ok(mut pool) = POOL.try_lock()
    {
        pool.keep(buffer, Instant::now(), most);
    }
}

/// A `Vec` that is recycled when it is dropped.
#[derive(Default)]
pub struct Buffer<E: Element>(Vec<E>);

impl<E: Element> Buffer<E> {
    /// See [`stale_buffer`].
    pub fn stale(length: usize) -> Self {
        Self(stale_buffer(length))
    }

    /// Up to `length` of `elements`.
    pub fn collect(length: usize, elements: impl Iterator<Item = E>) -> Self {
        let mut buffer = empty_buffer(length);
        buffer.extend(elements.take(length));
        Self(buffer)
    }

    pub fn filled(length: usize, element: E) -> Self {
        Self::collect(length, std::iter::repeat_n(element, length))
    }

    /// These elements, and then zeros up to `length`.
    pub fn padded(mut self, length: usize) -> Self {
        self.0.resize(length, E::zeroed());
        self
    }

    pub fn into_vec(mut self) -> Vec<E> {
        std::mem::take(&mut self.0)
    }
}

impl<E: Element> Clone for Buffer<E> {
    fn clone(&self) -> Self {
        Self::collect(self.len(), self.iter().copied())
    }
}

impl<E: Element> From<Vec<E>> for Buffer<E> {
    fn from(elements: Vec<E>) -> Self {
        Self(elements)
    }
}

impl<E: Element> Deref for Buffer<E> {
    type Target = [E];

    fn deref(&self) -> &[E] {
        &self.0
    }
}

impl<E: Element> DerefMut for Buffer<E> {
    fn deref_mut(&mut self) -> &mut [E] {
        &mut self.0
    }
}

impl<'a, E: Element> IntoIterator for &'a Buffer<E> {
    type Item = &'a E;
    type IntoIter = std::slice::Iter<'a, E>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, E: Element> IntoIterator for &'a mut Buffer<E> {
    type Item = &'a mut E;
    type IntoIter = std::slice::IterMut<'a, E>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<E: Element> AsRef<[u8]> for Buffer<E> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl<E: Element> Drop for Buffer<E> {
    fn drop(&mut self) {
        recycle(std::mem::take(&mut self.0));
    }
}

/// Sets how many bytes of buffers this process may keep for later jobs.
pub fn limit_spare_bytes(most: usize) {
    MOST_BYTES_KEPT.store(most, Ordering::Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(pool: &Pool) -> Vec<usize> {
        pool.0.iter().map(|spare| spare.bytes).collect()
    }

    #[test]
    fn a_surplus_is_freed_while_the_buffer_in_use_stays() {
        let (mut pool, start) = (Pool(Vec::new()), Instant::now());
        (0..5).for_each(|_| pool.keep(vec![0_u8; 100], start, 1_000));
        for (wait, left) in [(LONGEST_KEPT, 5), (2 * LONGEST_KEPT, 1)] {
            let buffer = pool.take::<u8>(100).unwrap();
            pool.keep(buffer, start + wait, 1_000);
            assert_eq!(sizes(&pool), vec![100; left]);
        }
    }

    #[test]
    fn a_buffer_that_is_a_little_too_small_makes_way_for_a_fresh_one() {
        let (mut pool, now) = (Pool(Vec::new()), Instant::now());
        for bytes in [95, 50, 200] {
            pool.keep(vec![0_u8; bytes], now, 1_000);
        }
        assert!(pool.take::<u8>(100).is_none());
        assert_eq!(sizes(&pool), [50, 200]);
    }

    #[test]
    fn the_oldest_make_room_for_the_newest() {
        let (mut pool, now) = (Pool(Vec::new()), Instant::now());
        for bytes in [400, 300, 200, 500] {
            pool.keep(vec![0_u8; bytes], now, 1_000);
        }
        assert_eq!(sizes(&pool), [300, 200, 500]);
    }
}
