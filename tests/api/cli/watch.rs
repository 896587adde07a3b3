//! `lossd watch`.

use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::prometheus::{START, load, reply, series};
use super::{Ran, lossd};
use crate::support::Process;

const ALARMED: Option<i32> = Some(3);
/// The hours at which the load is far too high, and far too low.
const SPIKE: u64 = 500;
const OUTAGE: u64 = 600;

fn troubled(hours: Range<u64>) -> impl Iterator<Item = (u64, f64)> {
    hours.map(|hour| match hour {
        SPIKE => (hour, 150.0),
        OUTAGE => (hour, 0.0),
        _ => (hour, load(hour)),
    })
}

fn table(hours: Range<u64>) -> String {
    let rows = troubled(hours).map(|(hour, value)| format!("{},{value}\n", START + 3600 * hour));
    format!("time,load\n{}", rows.collect::<String>())
}

fn query(hosts: &[&str], hours: Range<u64>) -> String {
    let each = hosts.iter().map(|host| series(json!({"host": host}), troubled(hours.clone())));
    reply(each.collect_vec()).to_string()
}

/// A job that runs now and then, with a folder of its own.
struct CronJob(tempfile::TempDir);

impl CronJob {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn state(&self) -> Vec<u8> {
        fs::read(self.path("state")).unwrap()
    }

    fn run(&self, flags: &str, input: &str) -> Ran {
        let flags = flags.replace("HERE", self.0.path().to_str().unwrap());
        lossd(format!("watch - --state {} {flags}", self.path("state").display()).trim(), input)
    }

    /// The start of each series' new events.
    fn starts(&self, flags: &str, input: &str) -> Vec<Vec<String>> {
        let ran = self.run(format!("--json {flags}").trim(), input);
        let all: Vec<Value> = serde_json::from_str(&ran.out).expect(&ran.errors);
        let start = |event: &Value| event["start"].as_str().unwrap().to_owned();
        all.iter()
            .map(|each| each["events"].as_array().unwrap().iter().map(start).collect())
            .collect()
    }

    /// A run on a file, which has yet to start.
    fn command(&self, input: &str) -> Command {
        fs::write(self.path("input"), input).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_lossd"));
        command.current_dir(self.0.path()).args(["watch", "input", "--state", "state"]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    #[track_caller]
    fn assert_refused(&self, flags: &str, input: &str, saying: &str) {
        let (before, ran) = (self.state(), self.run(flags, input));
        assert!(ran.status == Some(1) && ran.errors.contains(saying), "{}", ran.errors);
        assert_eq!(self.state(), before);
    }
}

const SPIKE_TIME: &str = "2024-01-21 20:00:00Z";
const OUTAGE_TIME: &str = "2024-01-26 00:00:00Z";

#[test]
fn a_growing_file_reports_each_alarm_once_and_is_silent_in_between() {
    let job = CronJob::new();
    let titled = |hours| format!("An export\n{}", table(0..hours));
    let first = job.run("--period 24h", &titled(SPIKE));
    assert_eq!((first.status, &*first.out), (Some(0), ""));
    assert!(first.errors.starts_with("note: the header is on line 2"), "{}", first.errors);

    let second = job.run("--period 24h", &titled(SPIKE + 1));
    let words = second.out.split_whitespace().join(" ");
    assert_eq!(second.status, ALARMED);
    assert!(words.contains(&format!("{SPIKE_TIME} {SPIKE_TIME} open up")), "{words}");
    assert!(words.contains(&format!("{SPIKE_TIME} 503 150")), "{words}");

    for hours in [SPIKE + 1, SPIKE - 100, SPIKE + 1] {
        let again = job.run("--period 24h", &titled(hours));
        assert_eq!((again.status, &*again.out, &*again.errors), (Some(0), "", ""));
    }
    assert_eq!(job.run("--sensitivity much", "").status, Some(2));
}

#[test]
fn overlapping_queries_give_what_one_gives_and_an_absent_series_keeps_its_state() {
    let (whole, parts) = (CronJob::new(), CronJob::new());
    let wanted = [SPIKE_TIME, OUTAGE_TIME];
    assert_eq!(whole.starts("--period 24h", &query(&["a", "b"], 0..620)), [wanted; 2]);
    parts.run("--period 24h", &query(&["a", "b"], 0..490));
    assert_eq!(parts.starts("", &query(&["b"], 480..590)), [[SPIKE_TIME]]);
    assert_eq!(parts.starts("", &query(&["b", "a"], 485..620)), [&wanted[1..], &wanted]);
    assert_eq!(parts.state(), whole.state());
}

#[test]
fn direction_least_change_and_sensitivity_are_honoured() {
    let starts = |flags: &str| CronJob::new().starts(flags, &table(0..620)).remove(0);
    assert_eq!(starts("--period 24h --direction down"), [OUTAGE_TIME]);
    assert_eq!(starts("--period 24h --direction up"), [SPIKE_TIME]);
    assert_eq!(starts("--period 24h --min-change 75"), [SPIKE_TIME]);
    assert_eq!(starts("--period 24h --sensitivity 1e-6"), [""; 0]);
    let refused = CronJob::new().run("--min-change -1", &table(0..9));
    assert!(refused.errors.contains("--min-change is -1"), "{}", refused.errors);
}

#[test]
fn rows_and_the_plot_hold_the_new_points() {
    let job = CronJob::new();
    job.run("--period 24h", &table(0..SPIKE - 1));
    job.run("--rows HERE/r.csv --plot HERE/p.svg", &table(0..SPIKE + 1));
    let rows = csv::Reader::from_path(job.path("r.csv")).unwrap().into_deserialize();
    let rows: Vec<[f64; 6]> = rows.try_collect().unwrap();
    let [[_, value, _, lower, upper, 0.0], [time, 150.0, _, _, most, 1.0]] = rows[..] else {
        panic!("{rows:?}")
    };
    assert!((lower..upper).contains(&value) && most < 150.0);
    assert_eq!(time, (START + 3600 * SPIKE) as f64);
    let plot = fs::read_to_string(job.path("p.svg")).unwrap();
    assert!(plot.contains(&format!("{SPIKE_TIME}, up")) && !plot.contains("NaN"));
}

#[test]
fn the_plot_of_a_long_series_is_small_and_has_a_close_up_of_its_event() {
    let job = CronJob::new();
    job.run("--period 24h --plot HERE/p.svg", &table(0..20_000));
    let plot = fs::read_to_string(job.path("p.svg")).unwrap();
    assert!(plot.len() < 150_000, "{} bytes", plot.len());
    assert!(plot.contains(&format!("A: {SPIKE_TIME}")));
}

#[test]
fn a_run_that_fails_leaves_the_state_so_that_no_alarm_is_lost() {
    let (job, alarming) = (CronJob::new(), table(0..SPIKE + 1));
    job.run("--period 24h", &table(0..SPIKE));
    job.assert_refused("--rows HERE/absent/r.csv", &alarming, "cannot write");
    job.assert_refused("--plot HERE/./state", &alarming, "the same file as --state");
    job.assert_refused("--period 12h", &alarming, "--state was learnt with other");
    job.assert_refused("", &format!("{alarming}soon,1\n"), "line 503");
    job.assert_refused(
        "",
        &format!("{alarming}4000000000,1\n"),
        "2096-10-02 07:06:40Z is in the future",
    );
    job.assert_refused("", "time,load\n2024-02-01,1\n", "those in the state are Unix seconds");

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(job.command(&alarming).stdout(writer).status().unwrap().code(), Some(1));
    assert_eq!(job.starts("", &alarming), [[SPIKE_TIME]]);
    let left = fs::read_dir(job.0.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.sorted().collect_vec(), ["input", "state", "state.lock"]);
}

#[test]
fn one_series_that_is_refused_holds_back_the_state_but_not_the_others_alarms() {
    let job = CronJob::new();
    job.run("--period 12h", &query(&["a"], 0..9));
    let (before, ran) = (job.state(), job.run("--period 24h", &query(&["a", "b"], 0..SPIKE + 1)));
    assert!(
        ran.errors.contains("1 of the 2 series") && ran.out.contains(SPIKE_TIME),
        "{}",
        ran.errors
    );
    assert_eq!((ran.status, job.state()), (Some(1), before));
}

#[test]
fn a_damaged_or_foreign_state_is_refused_and_left_as_it_is() {
    let job = CronJob::new();
    job.run("", &query(&["a", "b"], 0..50));
    let good = String::from_utf8(job.state()).unwrap();
    let learnt = good.rfind("\"learnt\": \"").unwrap() + 20;
    let other = if &good[learnt..=learnt] == "A" { "B" } else { "A" };
    for (text, saying) in [
        ("", "is empty"),
        (&good[..good.len() / 2], "is damaged"),
        (&[&good[..learnt], other, &good[learnt + 1..]].concat(), "is damaged"),
        (&good.replace("host=", "most="), "is damaged"),
        (&good.replacen("\"version\": 1", "\"version\": 9", 1), "has version 9"),
        (&table(0..9), "is not a state file"),
        ("{\"coefficients\": [1]}", "is not a state file"),
    ] {
        fs::write(job.path("state"), text).unwrap();
        job.assert_refused("", &query(&["a"], 50..51), saying);
    }
}

#[test]
fn of_runs_that_overlap_only_one_reports_the_alarm() {
    let job = CronJob::new();
    job.run("", &table(0..SPIKE));
    let (before, mut command) = (job.state(), job.command(&table(0..SPIKE + 1)));
    let lock = File::open(job.path("state.lock")).unwrap();
    lock.lock().unwrap();
    let runs = [(); 3].map(|()| command.spawn().unwrap());
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(job.state(), before);
    lock.unlock().unwrap();
    let statuses = runs.map(|mut run| run.wait().unwrap().code());
    assert_eq!(statuses.into_iter().sorted().collect_vec(), [Some(0), Some(0), ALARMED]);
}

#[test]
fn a_file_without_times_may_grow_but_not_be_replaced() {
    let job = CronJob::new();
    let column = |hours| format!("load\n{}\n", troubled(hours).map(|point| point.1).join("\n"));
    job.run("--period 24", &column(0..SPIKE));
    assert_eq!(job.starts("", &column(0..SPIKE + 1)), [["500"]]);
    for replaced in [1..SPIKE + 2, SPIKE + 1..SPIKE + 9] {
        job.assert_refused("", &column(replaced), "no telling which are new");
    }
}

#[test]
fn a_server_gives_the_same_events_and_state() {
    let (server, [here, there]) = (Process::start(&[], &[]), [(); 2].map(|()| CronJob::new()));
    let (input, flags) = (query(&["a"], 0..620), format!("--server {}", server.logged("grpc")));
    let (local, remote) = (here.run("", &input), there.run(&flags, &input));
    assert_eq!((remote.status, remote.out, there.state()), (ALARMED, local.out, here.state()));
    drop(server);
    there.assert_refused(&flags, &input, "cannot connect");
}

/// The file is what the first release of `lossd watch` kept of the hours before the spike, in three
/// runs with `--period`: on a query, on dates, and on rows without times.
#[test]
fn the_first_version_of_the_state_file_still_opens() {
    let job = CronJob::new();
    fs::copy("tests/data/watch-state/version-1.json", job.path("state")).unwrap();
    assert_eq!(job.starts("--period 24h", &query(&["a"], SPIKE..SPIKE + 1)), [[SPIKE_TIME]]);
    let dated = "time,dated\n2024-01-21 19:00,150\n2024-01-21 20:00,150\n";
    assert_eq!(job.starts("--period 24h", dated), [["2024-01-21 20:00:00"]]);
    let rows = (0..=SPIKE).map(|row| if row == SPIKE { 150 } else { row % 24 }).join("\n");
    let ran = job.run("--period 24", &format!("counted\n{rows}\n"));
    assert!(
        ran.status == ALARMED && ran.out.starts_with("counted, new points: 1\n"),
        "{}",
        ran.errors
    );
}
