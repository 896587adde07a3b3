//! The file that `lossd watch --state` keeps. It is a stored format: every later release must read
//! the samples in tests/data/watch-state.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use prost::Message;
use serde_derive::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::seen_points;
use crate::api::pb;
use crate::cli::json::{from_message, to_message};
use crate::cli::paths::resolved;
use crate::cli::series::{Clock, InputSeries, SeriesFile, UnixUnit};
use crate::cli::text::{printable, quoted};
use crate::text_file::decode;

const FORMAT: &str = "lossd watch state";
const VERSION: u32 = 1;
/// How long a run waits for another. Without a limit, runs would pile up behind one that hangs.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// What every version of the file starts with.
#[derive(Deserialize)]
struct StoredHead {
    format: String,
    version: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct StoredFile {
    format: String,
    version: u32,
    series: Vec<StoredSeries>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct StoredSeries {
    column: String,
    group: Option<String>,
    time_unit: String,
    /// The CRC-32 of the values that have been seen, if rows stand for times. Otherwise 0.
    seen_values: u32,
    /// A `WatchState` in proto3 JSON.
    state: Value,
    /// The CRC-32 of the other fields. With one for each series, a user can delete any of them.
    checksum: u32,
}

/// The column of a series' values, and its label.
type SeriesKey = (String, Option<String>);

struct KeptSeries {
    time_unit: String,
    seen_values: u32,
    state: pb::WatchState,
}

/// The states of all series. No other run can open them until this is dropped.
pub(super) struct StateFile {
    path: PathBuf,
    series: BTreeMap<SeriesKey, KeptSeries>,
    _lock: File,
}

/// A whole new file on the disk, which has yet to take the old one's place.
pub(super) struct NextState {
    file: NamedTempFile,
    current: StateFile,
}

impl StateFile {
    pub fn open(given: &Path) -> Result<Self> {
        let name = given.display();
        let path = resolved(given).with_context(|| format!("cannot keep a state at {name}"))?;
        ensure!(path.is_file() || !path.is_symlink() && !path.exists(), "{name} is not a file");
        let lock = lock(&path).with_context(|| format!("cannot lock {name}"))?;
        let series = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeMap::new(),
            Err(error) => bail!("cannot read {name}: {error}"),
            Ok(bytes) => parse(&bytes).map_err(|error| {
                let problem = printable(&error.to_string());
                anyhow!("{name} {problem}. It was left as it is; to start afresh, give --state a new name")
            })?,
        };
        Ok(Self { path, series, _lock: lock })
    }

    /// The state from which `series` goes on, if it has one.
    pub fn get(&self, file: &SeriesFile, series: &InputSeries) -> Result<Option<pb::WatchState>> {
        let Some(kept) = self.series.get(&key(file, series)) else { return Ok(None) };
        let (before, now) = (kept.time_unit.as_str(), time_unit(file.clock));
        // Whether numbers pass for Unix times depends on the flags, and changes none of them.
        let may_be_same = |one: &str, other: &str| {
            one == time_unit(Clock::Numbers)
                && ![Clock::Rows, Clock::Days].map(time_unit).contains(&other)
        };
        ensure!(
            before == now || may_be_same(before, now) || may_be_same(now, before),
            "the times are {now}, but those in the state are {}; give them as before, or give --state a new name",
            printable(before)
        );
        ensure!(
            seen_values(file.clock, series, &kept.state) == kept.seen_values,
            "the rows have no times, and do not start with those of the last run, so there is no telling which are new; add a column of times, or only append to the file"
        );
        Ok(Some(kept.state.clone()))
    }

    pub fn set(&mut self, file: &SeriesFile, series: &InputSeries, state: pb::WatchState) {
        let (time_unit, seen_values) =
            (time_unit(file.clock).to_owned(), seen_values(file.clock, series, &state));
        self.series.insert(key(file, series), KeptSeries { time_unit, seen_values, state });
    }

    /// Does all that could fail for lack of room or of rights.
    pub fn prepare(self) -> Result<NextState> {
        let series = self.series.iter().map(|(key, kept)| kept.stored(key)).try_collect()?;
        let stored = StoredFile { format: FORMAT.to_owned(), version: VERSION, series };
        let text = serde_json::to_string_pretty(&stored)? + "\n";
        let write = || -> io::Result<NamedTempFile> {
            let mut file = NamedTempFile::with_prefix_in(".lossd-", folder(&self.path))?;
            if let Ok(old) = fs::metadata(&self.path) {
                file.as_file().set_permissions(old.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all().map(|()| file)
        };
        let file = write().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(NextState { file, current: self })
    }
}

impl NextState {
    pub fn commit(self) -> Result<()> {
        let path = &self.current.path;
        self.file.persist(path).with_context(|| format!("cannot replace {}", path.display()))?;
        Ok(())
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The lock is on a file beside the state, as the state's own file is replaced while it is held.
fn lock(state: &Path) -> Result<File> {
    let file =
        File::options().create(true).append(true).open(state.with_added_extension("lock"))?;
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(LOCK_POLL);
            }
            Err(TryLockError::WouldBlock) => {
                bail!("another run has held it for {} seconds", LOCK_PATIENCE.as_secs())
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

/// An error is what to say after the file's name.
fn parse(bytes: &[u8]) -> Result<BTreeMap<SeriesKey, KeptSeries>> {
    const FOREIGN: &str = "is not a state file of lossd watch";
    let damaged = |problem: &dyn std::fmt::Display| anyhow!("is damaged: {problem}");
    ensure!(!bytes.is_empty(), "is empty");
    let text = decode(bytes, "it").ok().context(FOREIGN)?;
    let head: StoredHead = serde_json::from_str(&text)
        .map_err(|error| if text.contains(FORMAT) { damaged(&error) } else { anyhow!(FOREIGN) })?;
    ensure!(head.format == FORMAT, FOREIGN);
    ensure!(
        head.version == VERSION,
        "has version {}, and this release of lossd reads only {VERSION}",
        head.version
    );
    let stored: StoredFile = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
    let mut all = BTreeMap::new();
    for StoredSeries { column, group, time_unit, seen_values, state, checksum } in stored.series {
        let name = quoted(group.as_ref().unwrap_or(&column));
        let state = to_message(state).map_err(|error| damaged(&error))?;
        let (key, kept) = ((column, group), KeptSeries { time_unit, seen_values, state });
        ensure!(kept.checksum(&key) == checksum, "is damaged: {name} does not match its checksum");
        ensure!(all.insert(key, kept).is_none(), "is damaged: it has {name} twice");
    }
    Ok(all)
}

impl KeptSeries {
    fn checksum(&self, (column, group): &SeriesKey) -> u32 {
        let (group, unit) = (group.as_deref().unwrap_or_default(), &self.time_unit);
        let fields = format!("{column}\0{group}\0{unit}\0{}\0", self.seen_values);
        crc32fast::hash(&[fields.into_bytes(), self.state.encode_to_vec()].concat())
    }

    fn stored(&self, key: &SeriesKey) -> Result<StoredSeries> {
        Ok(StoredSeries {
            column: key.0.clone(),
            group: key.1.clone(),
            time_unit: self.time_unit.clone(),
            seen_values: self.seen_values,
            state: from_message(&self.state)?,
            checksum: self.checksum(key),
        })
    }
}

fn key(file: &SeriesFile, series: &InputSeries) -> SeriesKey {
    (file.value_name().to_owned(), series.label.clone())
}

fn time_unit(clock: Clock) -> &'static str {
    match clock {
        Clock::Rows => "row numbers",
        Clock::Numbers => "plain numbers",
        Clock::Days => "dates",
        Clock::Unix(UnixUnit::Seconds) => "Unix seconds",
        Clock::Unix(UnixUnit::Milliseconds) => "Unix milliseconds",
        Clock::Unix(UnixUnit::Microseconds) => "Unix microseconds",
        Clock::Unix(UnixUnit::Nanoseconds) => "Unix nanoseconds",
    }
}

/// Without times, only the values can show that a file has grown, and has not been replaced.
fn seen_values(clock: Clock, series: &InputSeries, state: &pb::WatchState) -> u32 {
    let count = if clock == Clock::Rows { seen_points(series, state) } else { 0 };
    let values = series.values[..count].iter().filter(|value| !value.is_nan());
    crc32fast::hash(&values.flat_map(|value| value.to_le_bytes()).collect_vec())
}
