//! What is kept between calls.
//!
//! It is a stored format. Version 1 is the bytes of a [`StateHead`] and then, for each season, those
//! of a [`CycleHead`], its number of bins and its shape. All are little-endian words of 8 bytes. A
//! change to any struct within them needs a new version, and code that still reads the old ones.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};
use bytes::Bytes;
use itertools::Itertools;

use super::cycle::{CycleHead, LearntCycle, MOST_BINS};
use super::detector::{Detector, DetectorHead, LARGEST, MAX_SEASONS};
use super::events::AlarmRun;
use crate::error::{Error, Number, Reason, Result};

const VERSION: u32 = 1;
/// What a season takes without its shape.
const CYCLE_BYTES: usize = size_of::<CycleHead>() + size_of::<u64>();
const START_AGAIN: &str = "Without this state, the series would start again";

/// The largest size of a state with so many seasons.
pub fn most_bytes(seasons: usize) -> usize {
    size_of::<StateHead>() + seasons * (CYCLE_BYTES + MOST_BINS * size_of::<f64>())
}

/// A state as its caller keeps it.
#[derive(Clone, Default)]
pub struct Sealed {
    pub version: u32,
    pub last_time: Option<f64>,
    pub learnt: Bytes,
    pub checksum: u32,
}

pub struct State {
    /// How many points have come without a time, gaps included.
    numbered: u64,
    pub run: AlarmRun,
    pub detector: Detector,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StateHead {
    numbered: u64,
    run: AlarmRun,
    detector: DetectorHead,
}

fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(pod_read_unaligned)
}

impl Sealed {
    /// The most seasons that its size allows.
    pub(super) fn most_seasons(&self) -> usize {
        MAX_SEASONS.min(self.learnt.len().saturating_sub(size_of::<StateHead>()) / CYCLE_BYTES)
    }

    fn crc(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.version.to_le_bytes());
        if let Some(time) = self.last_time {
            // Some writers of JSON drop the sign of a zero, and so does adding 0.
            hasher.update(&(time + 0.0).to_le_bytes());
        }
        hasher.update(&self.learnt);
        hasher.finalize()
    }

    fn open(&self) -> Result<State> {
        let refusal = |problem: &str| Error::new(Reason::InvalidValue, "state", problem);
        let state = match self.version {
            0 => Err(refusal("has no version, so Watch did not write it")),
            VERSION if self.checksum != self.crc() => {
                Err(refusal("does not match its checksum, so it was damaged or edited"))
            }
            VERSION => self.read().ok_or_else(|| refusal("holds what Watch did not write")),
            later => Err(refusal(&format!(
                "has version {later}, and this lossd reads up to {VERSION}. It is damaged, or from a later release"
            ))),
        };
        state.map_err(|error| error.adding(START_AGAIN))
    }

    /// Only what is handed back as it stands is checked. The detector is safe on any numbers.
    fn read(&self) -> Option<State> {
        let bytes = &mut &self.learnt[..];
        let StateHead { numbered, run, detector } = take(bytes)?;
        let mut cycles = Vec::new();
        while !bytes.is_empty() && cycles.len() < MAX_SEASONS {
            let head = take(bytes).filter(|head: &CycleHead| head.period.is_finite())?;
            let bins = take(bytes).filter(|&bins: &u64| bins <= MOST_BINS as u64)?;
            let shape = pod_collect_to_vec(bytes.split_off(..bins as usize * size_of::<f64>())?);
            cycles.push(LearntCycle { head, shape });
        }
        let detector = Detector { head: detector, cycles };
        let is_sound = bytes.is_empty()
            && run.is_sound()
            && detector.last_time() == self.last_time
            && self.last_time.is_none_or(|time| time.abs() <= LARGEST);
        is_sound.then_some(State { numbered, run, detector })
    }
}

impl State {
    /// Goes on from `sealed` if there is one. Its seasons stand if there are no `periods`.
    pub fn new(sealed: Option<&Sealed>, periods: &[f64]) -> Result<Self> {
        let periods = periods.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        let Some(state) = sealed.map(Sealed::open).transpose()? else {
            let detector = Detector::new(&periods);
            return Ok(Self { numbered: 0, run: AlarmRun::zeroed(), detector });
        };
        let learnt = || state.detector.cycles.iter().map(|cycle| cycle.head.period);
        if periods.is_empty() || learnt().eq(periods.iter().copied()) {
            return Ok(state);
        }
        let problem = format!(
            "was learnt with other seasons: [{}], and not [{}]",
            learnt().map(Number).join(", "),
            periods.iter().map(Number).join(", ")
        );
        Err(Error::new(Reason::InvalidParameter, "state", problem).adding(START_AGAIN))
    }

    /// The times that were `given`, or else the next `count` numbers.
    pub fn times(&mut self, given: Option<Vec<f64>>, count: usize) -> Result<Vec<f64>> {
        let first = self.numbered;
        let (reason, problem) = match given {
            Some(times) if count == 0 || first == 0 => return self.unless_leapt_over(times),
            None if count == 0 || first > 0 || self.detector.last_time().is_none() => {
                self.numbered = first.saturating_add(count as u64);
                return Ok((0..count).map(|place| first as f64 + place as f64).collect());
            }
            Some(_) => (Reason::InvalidParameter, "is set, but state was learnt without times"),
            None => (Reason::MissingField, "is required, since state was learnt with times"),
        };
        Err(Error::new(reason, "time", problem).adding(START_AGAIN))
    }

    /// After one point from a wrong clock, all later ones would be skipped, and nothing would ever alarm.
    fn unless_leapt_over(&self, times: Vec<f64>) -> Result<Vec<f64>> {
        let newest = times.iter().copied().reduce(f64::max);
        match newest.zip(self.detector.last_time()) {
            Some((newest, last)) if self.detector.has_leapt_over(newest) => {
                let problem = format!(
                    "ends at {}, far before the state's last_time, {}. That may have come from a wrong clock; if so, send an earlier state or none",
                    Number(newest),
                    Number(last)
                );
                Err(Error::new(Reason::InvalidValue, "time", problem))
            }
            _ => Ok(times),
        }
    }

    pub fn seal(&self) -> Sealed {
        let Self { numbered, run, ref detector } = *self;
        let mut learnt = Vec::with_capacity(most_bytes(detector.cycles.len()));
        learnt.extend(bytes_of(&StateHead { numbered, run, detector: detector.head }));
        for LearntCycle { head, shape } in &detector.cycles {
            learnt.extend(bytes_of(head));
            learnt.extend(bytes_of(&(shape.len() as u64)));
            learnt.extend(cast_slice::<_, u8>(shape));
        }
        let last_time = detector.last_time();
        let sealed = Sealed { version: VERSION, last_time, learnt: learnt.into(), checksum: 0 };
        Sealed { checksum: sealed.crc(), ..sealed }
    }
}
