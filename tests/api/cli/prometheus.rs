//! Replies of Prometheus and Unix times, which `lossd smooth` and `lossd watch` read by the same code.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{assert_refused, json, lossd};

/// 2024-01-01 00:00 UTC.
pub const START: u64 = 1_704_067_200;

/// An hourly load with a daily cycle.
pub fn load(hour: u64) -> f64 {
    let cycle = 10.0 * (std::f64::consts::TAU * hour as f64 / 24.0).sin();
    (100.0 * (50.0 + cycle + 0.3 * ((hour * hour) as f64).sin())).round() / 100.0
}

/// One series of a reply, from its hours and values.
pub fn series(labels: Value, points: impl Iterator<Item = (u64, f64)>) -> Value {
    let values = points.map(|(hour, value)| json!([START + 3600 * hour, value.to_string()]));
    json!({"metric": labels, "values": values.collect_vec()})
}

pub fn reply(result: impl Into<Value>) -> Value {
    json!({"status": "success", "data": {"resultType": "matrix", "result": result.into()}})
}

/// Five days, with a spike at 2024-01-03 12:00.
fn spiked() -> impl Iterator<Item = (u64, f64)> {
    (0..120).map(|hour| (hour, if hour == 60 { 99.0 } else { load(hour) }))
}

fn two_series() -> Value {
    reply([
        series(json!({"job": "a \"b\"", "__name__": "load", "dc": "é"}), spiked()),
        series(json!({}), (0..120).map(|hour| (hour, load(hour)))),
    ])
}

#[test]
fn each_series_is_named_by_its_labels_and_its_times_are_dates() {
    let folder = tempfile::tempdir().unwrap();
    let sheet = folder.path().join("r.csv");
    let command = format!("smooth - --period 24h --horizon 1 --rows {}", sheet.display());
    let ran = lossd(&command, two_series().to_string());
    for found in [
        r#"load{dc="é",job="a \"b\""}: value by time, 120 values"#,
        "{}: value by time",
        "2024-01-03 12:00:00Z     99",
        "2024-01-06 00:00:00Z",
    ] {
        assert!(ran.out.contains(found), "no {found} in {}{}", ran.out, ran.errors);
    }
    let rows: Vec<_> = csv::Reader::from_path(sheet).unwrap().records().flatten().collect();
    assert_eq!([&rows[60][1], &rows[60][2], &rows[60][7]], ["2024-01-03 12:00:00Z", "99.0", "1"]);
    assert_eq!((rows.len(), &rows[241][0], &rows[241][1]), (242, "{}", "2024-01-06 00:00:00Z"));
}

#[test]
fn a_reply_is_read_however_it_was_saved() {
    let (reply, command) = (two_series(), "smooth - --period 24h");
    let plain = json(command, reply.to_string());
    let pretty = format!("\u{feff}{reply:#}\n").replace('\n', "\r\n");
    let utf16 = pretty.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    let of_promtool = reply["data"]["result"].to_string();
    let past_the_limit_on_lines = format!("{reply}{}", " ".repeat(9 << 20));
    for saved in [pretty.into(), utf16, of_promtool.into(), past_the_limit_on_lines.into()] {
        assert_eq!(json(command, saved), plain);
    }
}

#[test]
fn values_that_are_not_finite_are_gaps() {
    let mut one = series(json!({"__name__": "ratio"}), spiked());
    for (point, value) in [(10, "NaN"), (60, "+Inf"), (70, "-Inf")] {
        one["values"][point][1] = value.into();
    }
    let ran = lossd("smooth - --period 24h", reply([one]).to_string());
    assert!(ran.out.contains("117 values, gaps: 3") && ran.out.contains("Outliers: none"));
    assert!(ran.errors.contains("taken for gaps: 2, the first at 2024-01-03 12:00:00Z"));
}

#[test]
fn a_reply_without_series_of_numbers_is_refused_with_its_cause() {
    let typed = |kind: &str, result: Value| json!({"status": "success", "data": {"resultType": kind, "result": result}});
    let instant = json!([{"metric": {}, "value": [1.5, "1"]}]);
    let one = json!({"metric": {"a": "b"}, "values": [[1, "1"]]});
    for (text, saying) in [
        (json!({"status": "error", "errorType": "bad_data", "error": "no \x1b"}), "query: no \\u"),
        (typed("vector", instant.clone()), "instant vector"),
        (instant, "instant vector"),
        (typed("scalar", json!([1.5, "1"])), "is a \"scalar\""),
        (reply(json!([])), "matched no series"),
        (reply([json!({"metric": {}, "histograms": [[1, {"count": "2"}]]})]), "native histograms"),
        (
            reply([json!({"metric": {}, "values": [[1, "1,5"]]})]),
            "\"1,5\" at 1, which is no number",
        ),
        (reply([one.clone(), one]), "the same labels, {a=\"b\"}"),
        (reply(["@{metric=; values=System.Object[]}"]), "as Prometheus sends it"),
        (json!({"intercept": 1}), "not a reply of Prometheus"),
    ] {
        assert_refused("smooth -", text.to_string(), saying);
    }
    let whole = two_series().to_string();
    assert_refused("smooth -", &whole[..1000], "cut short");
    assert_refused("smooth -", format!("<html><body><pre>{whole}</pre>"), "save the JSON alone");
    assert_refused("fit - --target y", &whole, "is JSON, and not a table");
    assert_refused("smooth - --period 24", &whole, "needs a unit");
    assert_refused("smooth - --group job", &whole, "--group is for tables");
    assert_refused("smooth - --skip-missing", &whole, "--skip-missing is for tables");
}

fn table(head: &str, time: impl Fn(u64) -> String) -> String {
    let rows = spiked().map(|(hour, value)| format!("{},{value}", time(START + 3600 * hour)));
    format!("{head}\n{}\n", { rows }.join("\n"))
}

#[test]
fn unix_times_of_any_unit_are_dates() {
    let scaled = |zeros: &'static str| move |seconds| format!("{seconds}{zeros}");
    for (table, flags, found) in [
        (table("timestamp,y", scaled("")), "", "2024-01-03 12:00:00Z"),
        (table("ts,y", scaled(".25")), "", "2024-01-03 12:00:00.25Z"),
        (table("created_at,y", scaled("123")), "", "2024-01-03 12:00:00.123Z"),
        (table("x,y", scaled("000000000")), " --time x", "2024-01-03 12:00:00Z"),
        (table("t,y", |time| (time - START).to_string()), " --unix s", "1970-01-03 12:00:00Z"),
    ] {
        let ran = lossd(&format!("smooth - --period 24h{flags}"), table);
        assert!(ran.out.contains(&format!("{found}    62  99")), "{}{}", ran.out, ran.errors);
    }
    let elapsed = table("t,y", |time| (time - START).to_string());
    assert_refused("smooth - --time t --period 24h", elapsed, "name their unit with --unix");
}

#[test]
fn a_plain_period_leaves_numbers_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let (sheet, table) = (folder.path().join("r.csv"), table("ts,y", |time| time.to_string()));
    let command =
        format!("smooth - --time ts --period 86400 --horizon 1 --rows {}", sheet.display());
    assert!(lossd(&command, &table).out.contains("1704283200    62  99"));
    assert!(fs::read_to_string(sheet).unwrap().contains("\n1704499200,"));
    let by_rows = lossd("smooth - --target y --period 24", &table).out;
    assert!(by_rows.contains("y by step") && by_rows.contains("Outliers: 1"), "{by_rows}");
}

#[test]
fn a_count_of_bytes_is_not_taken_for_times() {
    let ran = lossd("smooth - --target y --no-seasons", table("bytes,y", |time| time.to_string()));
    assert!(ran.out.starts_with("y by step"), "{}", ran.errors);
}
