//! The range that a statistic has kept to. Comparing it with its own past needs no distribution.

use bytemuck::{Pod, Zeroable};

use super::band::Band;

/// The past is cut into blocks of about this many values, so that an incident spoils one or two.
const BLOCK: f64 = 128.0;
/// The range is also taken without its 1, 2, 3 and 4 most extreme blocks, so that one incident does
/// not hide the next. What has happened in five blocks is normal.
const RANKS: usize = 5;
/// Without k blocks, the margin is wider by k² times this.
const MARGIN_A_RANK: f64 = 0.2;
/// After n values, margins are wider by this over n, as a short past has shown less of its range.
const YOUTH: f64 = 200.0;
/// A mean moves slowly, so it stays young for this many more of its windows.
const YOUTH_A_WINDOW: f64 = 8.0;
/// Values wait for two bunches before they count, or a climb would never leave the range. A bunch
/// is this share of the past, so that steady growth stays within every margin.
const BUNCH_SHARE: f64 = 0.01;
/// The same while its values alarm, which keeps an event open while its incident lasts.
const ALARMING_BUNCH_SHARE: f64 = 0.1;
/// The most values in a bunch. After two, a shift is the new normal.
const LONGEST_BUNCH: f64 = 32.0;

/// Some consecutive values.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Bunch {
    extremes: Band,
    count: f64,
    /// The steps of time within it that had no value.
    missed: f64,
}

impl Bunch {
    const NONE: Self = Self { extremes: Band::EMPTY, count: 0.0, missed: 0.0 };

    fn join(&mut self, other: Self) {
        self.extremes = self.extremes.hull(other.extremes);
        self.count += other.count;
        self.missed += other.missed;
    }
}

/// The lowest lows and the highest highs of some blocks, the most extreme first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Records {
    ranked: [Band; RANKS],
    /// The values in those blocks.
    count: f64,
}

impl Records {
    const NONE: Self = Self { ranked: [Band::EMPTY; RANKS], count: 0.0 };

    fn with(mut self, block: Bunch) -> Self {
        let mut rest = block.extremes;
        for record in &mut self.ranked {
            (*record, rest) = (record.hull(rest), record.intersection(rest));
        }
        Self { count: self.count + block.count, ..self }
    }

    /// The least gap between records, which is near 0 unless block after block has set one.
    fn creep(&self) -> Creep {
        let gaps = self.ranked.array_windows().map(|[a, b]| (b.low - a.low, a.high - b.high));
        let (low, high) = gaps.fold((f64::MAX, f64::MAX), |a, b| (a.0.min(b.0), a.1.min(b.1)));
        Creep { low, high }
    }
}

/// How far each end of a range moves outwards in a block.
#[derive(Clone, Copy)]
struct Creep {
    low: f64,
    high: f64,
}

/// A value passes through `newest`, `waiting` and `block` into the records. It counts from `block` on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Envelope {
    newest: Bunch,
    waiting: Bunch,
    /// The extremes of the bunch that joined `block` last.
    recent: Band,
    block: Bunch,
    records: Records,
    /// Those of the later blocks alone. They take the place of `records` to forget the rest.
    successors: Records,
}

/// The ranges of an envelope, as they stand for its next value.
#[derive(Clone, Copy)]
pub struct Ranges {
    ranked: [Band; RANKS],
    recent: Band,
    creep: Creep,
    count: f64,
    missed: f64,
}

impl Envelope {
    pub fn new() -> Self {
        Self {
            newest: Bunch::NONE,
            waiting: Bunch::NONE,
            recent: Band::EMPTY,
            block: Bunch::NONE,
            records: Records::NONE,
            successors: Records::NONE,
        }
    }

    /// How many values it remembers.
    pub fn count(&self) -> f64 {
        self.records.count + self.block.count + self.waiting.count + self.newest.count
    }

    /// For a value that comes after `missed` steps with none.
    pub fn ranges(&self, missed: f64) -> Ranges {
        let Records { ranked, count } = self.records.with(self.block);
        // At most a third of the blocks can be incidents.
        let deepest = (count / (3.0 * BLOCK)) as usize;
        Ranges {
            ranked: std::array::from_fn(|rank| ranked[rank.min(deepest)]),
            recent: self.recent,
            creep: self.records.creep(),
            count,
            missed: self.waiting.missed + self.newest.missed + missed,
        }
    }

    /// The range without past incidents, but with all that the latest bunches hold.
    pub fn usual(&self) -> Band {
        let counted = self.ranges(0.0).ranked[RANKS - 1].hull(self.recent);
        counted.hull(self.waiting.extremes).hull(self.newest.extremes)
    }

    /// Notes steps of time that have passed with no value.
    pub fn miss(&mut self, steps: f64) {
        self.newest.missed += steps;
    }

    /// It remembers between `memory` values and twice as many.
    pub fn learn(&mut self, value: f64, is_outside: bool, memory: f64) {
        self.newest.join(Bunch { extremes: Band::at(value), count: 1.0, missed: 0.0 });
        let share = if is_outside { ALARMING_BUNCH_SHARE } else { BUNCH_SHARE };
        if self.newest.count < LONGEST_BUNCH.min(share * self.count()) {
            return;
        }
        self.block.join(self.waiting);
        (self.recent, self.waiting, self.newest) =
            (self.waiting.extremes, self.newest, Bunch::NONE);
        if self.block.count >= BLOCK {
            self.records = self.records.with(self.block);
            self.successors = self.successors.with(self.block);
            self.block = Bunch::NONE;
        }
        if self.successors.count >= memory {
            (self.records, self.successors) = (self.successors, Records::NONE);
        }
    }
}

impl Ranges {
    /// For a mean of the values in `source`. Once a whole bunch of those has lain outside the mean's
    /// usual range, the shift is old news, and the mean may catch up with it.
    pub fn following(self, source: &Envelope) -> Self {
        let extremes = source.recent;
        let has_shifted = extremes.intersection(self.ranked[RANKS - 1]).width() < 0.0;
        Self { recent: if has_shifted { self.recent.hull(extremes) } else { self.recent }, ..self }
    }

    /// Where a mean over `window` raises no alarm. `margin` is a share of the range.
    pub fn limits(&self, margin: f64, window: f64, sensitivity: f64) -> Band {
        let factor = (1.0 + (YOUTH + YOUTH_A_WINDOW * window) / self.count) / sensitivity;
        // A steady trend goes on while nobody looks.
        let drift = self.missed / self.count;
        let widened = |(range, rank): (&Band, u32)| {
            let share = factor * (margin + MARGIN_A_RANK * f64::from(rank * rank)) + drift;
            // Where the series has just been is no past incident. It may go as far again.
            let reached = range.hull(self.recent);
            let onward = Band {
                low: reached.low - (range.low - reached.low).max(self.creep.low),
                high: reached.high + (reached.high - range.high).max(self.creep.high),
            };
            onward.widened(share * range.width().max(self.recent.width()))
        };
        self.ranked.iter().zip(0..).map(widened).fold(Band::ALL, Band::intersection)
    }
}
