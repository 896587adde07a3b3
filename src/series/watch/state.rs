//! What is kept between calls. It is a stored format: a change to its layout needs a new version.

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;

use super::MAX_SEASONS;
use super::detector::Detector;
use super::events::AlarmRun;
use crate::error::{Error, Reason, Result};

const VERSION: u32 = 1;
pub const MOST_BYTES: usize = size_of::<StateHead>();

/// A state as its caller keeps it.
#[derive(Clone, Default)]
pub struct Sealed {
    pub version: u32,
    pub last_time: Option<f64>,
    pub learnt: Bytes,
    pub checksum: u32,
}

pub struct State {
    pub last_time: Option<f64>,
    pub head: StateHead,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StateHead {
    /// How many points came without a time, gaps included.
    numbered: f64,
    periods: [f64; MAX_SEASONS],
    pub run: AlarmRun,
    pub detector: Detector,
}

fn refusal(problem: &str) -> Error {
    Error::new(Reason::InvalidValue, "state", problem)
}

impl Sealed {
    fn crc(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.version.to_le_bytes());
        // Some writers of JSON drop the sign of a zero.
        self.last_time.inspect(|time| hasher.update(&(time + 0.0).to_le_bytes()));
        hasher.update(&self.learnt);
        hasher.finalize()
    }

    pub(super) fn open(&self) -> Result<State> {
        let is_sound = self.version == VERSION && self.checksum == self.crc();
        let head = bytemuck::try_pod_read_unaligned(&self.learnt).ok().filter(|_| is_sound);
        let head = head.ok_or_else(|| refusal("is damaged, or was not written by Watch"))?;
        Ok(State { last_time: self.last_time, head })
    }
}

impl State {
    pub fn new(periods: &[f64]) -> Self {
        let mut head = StateHead::zeroed();
        head.periods[..periods.len()].copy_from_slice(periods);
        Self { last_time: None, head }
    }

    pub fn require_seasons(&self, periods: &[f64]) -> Result<()> {
        match periods.is_empty() || Self::new(periods).head.periods == self.head.periods {
            true => Ok(()),
            false => Err(refusal("was learnt with other seasons")),
        }
    }

    /// The times that were `given`, or else the next `count` numbers.
    pub fn times(&mut self, given: Option<Vec<f64>>, count: usize) -> Result<Vec<f64>> {
        let first = self.head.numbered;
        match given {
            Some(times) if count == 0 || first == 0.0 => Ok(times),
            None if count == 0 || first > 0.0 || self.last_time.is_none() => {
                self.head.numbered += count as f64;
                Ok((0..count).map(|place| first + place as f64).collect())
            }
            _ => Err(refusal("needs time in every call, or in none")),
        }
    }

    pub fn seal(&self) -> Sealed {
        let learnt = Bytes::copy_from_slice(bytemuck::bytes_of(&self.head));
        let sealed = Sealed { version: VERSION, last_time: self.last_time, learnt, checksum: 0 };
        Sealed { checksum: sealed.crc(), ..sealed }
    }
}
