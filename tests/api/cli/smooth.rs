//! `lossd smooth`.

use std::f64::consts::TAU;
use std::fs;

use itertools::Itertools;
use serde_json::json;

use super::{assert_refused, json, lossd};
use crate::support::assert_close;

fn truth(hour: usize) -> f64 {
    50.0 + 10.0 * (TAU * hour as f64 / 24.0).sin() + if hour >= 150 { 20.0 } else { 0.0 }
}

/// Ten days of hours, with a gap at 30, a spike at 100 and a shift at 150.
fn rows() -> Vec<(String, String)> {
    let row = |hour: usize| {
        let value = match hour {
            30 => String::new(),
            100 => "99".to_owned(),
            _ => format!("{:.2}", truth(hour) + 0.3 * ((hour * hour) as f64).sin()),
        };
        (format!("2024-01-{:02} {:02}:00", 1 + hour / 24, hour % 24), value)
    };
    (0..240).map(row).collect()
}

fn table(rows: impl Iterator<Item = (String, String)>) -> String {
    format!("when,load\n{}\n", rows.map(|(time, value)| format!("{time},{value}")).join("\n"))
}

#[test]
fn the_columns_are_found_and_the_findings_are_named_by_time_and_line() {
    let folder = tempfile::tempdir().unwrap();
    let [sheet, plot] =
        ["r.csv", "p.svg"].map(|name| folder.path().join(name).display().to_string());
    let ran = lossd(
        &format!("smooth - --period 24h --horizon 2 --rows {sheet} --plot {plot}"),
        table(rows().into_iter()),
    );
    let words = ran.out.split_whitespace().join(" ");
    for found in [
        "Outliers: 1",
        "2024-01-05 04:00 102 99",
        "Level shifts: 1",
        "2024-01-07 06:00 152",
        "2024-01-11 01:00:00",
    ] {
        assert!(words.contains(found), "no {found} in {}{}", ran.out, ran.errors);
    }
    let mut reader = csv::Reader::from_path(sheet).unwrap();
    let fitted = reader.records().map(|row| row.unwrap()[2].parse().unwrap()).collect_vec();
    assert_close(&fitted, &(0..242).map(truth).collect_vec(), 0.0, 0.3, "fitted");
    let plot = fs::read_to_string(plot).unwrap();
    assert!(plot.contains("2024-01-05 04:00") && !plot.contains("NaN"));
}

#[test]
fn an_output_overwrites_neither_the_series_nor_the_other_output() {
    let folder = tempfile::tempdir().unwrap();
    let (here, series) = (folder.path().display(), table(rows().into_iter()));
    fs::write(folder.path().join("in.csv"), &series).unwrap();
    for (flags, saying) in [
        (format!("--rows {here}/./in.csv"), "--rows names the same file as the input"),
        (format!("--rows {here}/out --plot {here}/./out"), "--plot names the same file as --rows"),
    ] {
        assert_refused(&format!("smooth {here}/in.csv {flags}"), "", saying);
    }
    assert_eq!(fs::read_to_string(folder.path().join("in.csv")).unwrap(), series);
}

#[test]
fn a_table_that_is_newest_first_or_has_decimal_commas_gives_the_same() {
    let fitted =
        |table: String| json("smooth - --period 1d", table)[0]["response"]["fitted"].clone();
    let plain = fitted(table(rows().into_iter()));
    assert_eq!(fitted(table(rows().into_iter().rev())), plain);
    assert_eq!(
        fitted(table(rows().into_iter()).replace(',', ";").replace('.', ",").replace('\n', "\r\n")),
        plain
    );
}

#[test]
fn months_and_groups_are_read() {
    let rows = (0..48).cartesian_product(["north", "south"]).map(|(month, site)| {
        let spike = if (month, site) == (20, "south") { 30.0 } else { 0.0 };
        format!(
            "{}-{:02},{site},{:.3}",
            2020 + month / 12,
            1 + month % 12,
            truth(2 * month) + spike + ((month * month) as f64).sin()
        )
    });
    let all = json(
        "smooth - --group site --period 1y",
        format!("month,site,sales\n{}", { rows }.join("\n")),
    );
    assert_eq!(
        [&all[0]["response"]["outliers"], &all[1]["response"]["outliers"]],
        [&json!([]), &json!([20])]
    );
}

#[test]
fn what_could_be_read_in_two_ways_is_refused() {
    let hourly = table(rows().into_iter());
    assert_refused("smooth - --period 24", &hourly, "needs a unit");
    assert_refused(
        "smooth - --period 1y",
        &hourly,
        "--period is 365.2425, but the series covers only 10",
    );
    assert_refused("smooth -", hourly.replacen('\n', "\n,kW\n", 1), "line 2, column \"when\"");
    assert_refused("smooth -", "2024-01-01,5\n2024-01-02,6\n", "there is no header");
    assert_refused("smooth -", "a,b\n1,2\n3,4\n", "name the values with --target");
    assert_refused("smooth -", "y\n1\n2\n\n3\n4\n5\n6\n", "line 4 is blank");
}

#[test]
fn several_series_are_not_taken_for_one() {
    let of = |host: &str, disk: &str, hours: usize| -> String {
        let rows = rows().into_iter().take(hours);
        rows.map(|(time, value)| format!("{time},{host},{disk},{value}\n")).collect()
    };
    let table = |parts: &[String]| format!("when,host,disk,load\n{}", parts.concat());
    for hours in [240, 6] {
        let hosts = table(&[of("a", "x", 240), of("b", "x", hours)]);
        assert_refused("smooth -", &hosts, "lines 2 and 242 have the same time");
        assert_refused("smooth -", &hosts, "pass --group \"host\"");
    }
    assert_refused("smooth -", table(&[of("a", "x", 240), of("a", "x", 240)]), "several series");

    let disks = table(&[of("a", "x", 50), of("b", "x", 50), of("a", "y", 50)]);
    assert_refused("smooth - --group host", &disks, "pass --group \"host,disk\"");
    let all = json("smooth - --group host,disk --no-seasons", &disks);
    let labels = all.as_array().unwrap().iter().map(|each| &each["group"]).collect_vec();
    assert_eq!(labels, ["a, x", "b, x", "a, y"]);
}

#[test]
fn the_period_is_found_and_named_unless_none_is_wanted() {
    for (flags, said) in [
        ("", "Periods found: 24h\n"),
        (" --period 1d", "Periods: 24h\n"),
        (" --no-seasons", "Periods: none\n"),
    ] {
        let ran = lossd(&format!("smooth -{flags}"), table(rows().into_iter()));
        assert!(ran.out.contains(said), "{}{}", ran.out, ran.errors);
    }
}

#[test]
fn a_few_times_may_repeat_and_many_if_they_are_said_to_be_one_series() {
    let mut set_back = rows();
    set_back.insert(50, set_back[50].clone());
    let found = &json("smooth - --period 24h", table(set_back.into_iter()))[0]["response"];
    assert_eq!([&found["outliers"], &found["shifts"]], [&json!([101]), &json!([151])]);

    let twice = table(rows().into_iter().chain(rows()));
    assert_eq!(json("smooth - --period 24h --one-series", twice)[0]["lines"][1], 242);
}

#[test]
fn forecasts_of_months_fall_on_the_first() {
    let rows = (0..48).map(|month| {
        (format!("{}-{:02}-01", 2020 + month / 12, 1 + month % 12), truth(2 * month).to_string())
    });
    let ran = lossd("smooth - --period 1y --horizon 14", table(rows));
    for month in 0..14 {
        let line = format!("\n{}-{:02}-01  ", 2024 + month / 12, 1 + month % 12);
        assert!(ran.out.contains(&line), "{}{}", ran.out, ran.errors);
    }
}
