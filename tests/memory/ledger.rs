//! An allowance that keeps count of what a job asks for as it goes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use lossd::numeric::{Allowance, Claim, MemoryLimit};

#[derive(Debug)]
pub struct Ledger {
    /// The most that it grants, in bytes at a time and in nanoseconds.
    limits: (f64, f64),
    held: Arc<AtomicUsize>,
    most: AtomicUsize,
    nanoseconds: Mutex<f64>,
}

struct Entry(Arc<AtomicUsize>, usize);

impl Ledger {
    pub fn new(bytes: f64, nanoseconds: f64) -> Self {
        let limits = (bytes, nanoseconds);
        Self { limits, held: Arc::default(), most: 0.into(), nanoseconds: 0.0.into() }
    }

    /// The most that was held at once.
    pub fn most_bytes(&self) -> f64 {
        self.most.load(Ordering::Relaxed) as f64
    }

    /// All that were granted.
    pub fn nanoseconds(&self) -> f64 {
        *self.nanoseconds.lock().unwrap()
    }
}

fn refusal() -> lossd::Error {
    MemoryLimit::new(0).claim(1).err().unwrap()
}

impl Allowance for Ledger {
    fn claim(&self, bytes: usize) -> lossd::Result<Claim> {
        if self.held.load(Ordering::Relaxed) as f64 + bytes as f64 > self.limits.0 {
            return Err(refusal());
        }
        let held = self.held.fetch_add(bytes, Ordering::Relaxed) + bytes;
        self.most.fetch_max(held, Ordering::Relaxed);
        Ok(Box::new(Entry(self.held.clone(), bytes)))
    }

    fn add_time(&self, nanoseconds: f64) -> lossd::Result<()> {
        let mut granted = self.nanoseconds.lock().unwrap();
        if *granted + nanoseconds > self.limits.1 {
            return Err(refusal());
        }
        *granted += nanoseconds;
        Ok(())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}
