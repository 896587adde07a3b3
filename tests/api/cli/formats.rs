//! Files in gzip, Parquet and xlsx.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{STARS, assert_refused, json, lossd, terms};
use crate::support::assert_close;

/// In both, y is 1.026 + 2x, and most other columns are x in some type.
const PARQUET: &[u8] = include_bytes!("../../data/tables/typed.parquet");
const WORKBOOK: &[u8] = include_bytes!("../../data/tables/workbook.xlsx");
/// Their first date, 2024-02-27.
const FIRST_DAY: f64 = 19_780.0;

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Checks that `column` is x plus its `first` value.
#[track_caller]
fn assert_is_x(file: &[u8], column: &str, first: f64) {
    let fit = json(&format!("fit - --target y --features {column} --skip-missing"), file);
    assert_close(
        &terms(&fit["fits"][0], "estimate"),
        &[1.026 - 2.0 * first, 2.0],
        1e-9,
        0.0,
        column,
    );
}

fn names(fit: &Value) -> Vec<&str> {
    fit["fits"][0]["terms"]
        .as_array()
        .unwrap()
        .iter()
        .map(|term| term["name"].as_str().unwrap())
        .collect()
}

#[test]
fn gzip_gives_the_plain_files_result_even_in_several_members() {
    let (fit, (start, rest)) = ("fit - --target log.light", STARS.split_at(100));
    for packed in [gzip(STARS), [gzip(start), gzip(rest)].concat()] {
        assert_eq!(json(fit, packed), json(fit, STARS));
    }
    let (fit, libsvm) = ("fit - --loss hinge --estimator penalized:l2=1", "1 1:2\n-1 2:1\n");
    assert_eq!(json(fit, gzip(libsvm)), json(fit, libsvm));
    assert_is_x(&gzip(PARQUET), "small", 0.0);
}

#[test]
fn each_type_of_parquet_keeps_its_value() {
    for column in ["small", "half", "single", "inner.x", "gappy"] {
        assert_is_x(PARQUET, column, 0.0);
    }
    for column in ["day", "naive", "zoned", "written"] {
        assert_is_x(PARQUET, column, FIRST_DAY);
    }
    for (column, first) in [("unsigned", 3e9), ("decimal", -2.125), ("clock", 0.5)] {
        assert_is_x(PARQUET, column, first);
    }
    assert_eq!(
        json("fit - --target y --features gappy --skip-missing", PARQUET)["skipped_lines"],
        json!([3, 5])
    );
    assert_eq!(
        names(&json("fit - --target y --features code", PARQUET)),
        ["(intercept)", "code02", "codeNA"]
    );
    assert!(
        lossd("smooth - --target y --time zoned", PARQUET).errors.contains("\"list\" holds lists")
    );
}

#[test]
fn a_sheets_cells_keep_their_values_whatever_they_show() {
    for (column, first) in [
        ("plain_number", 0.0),
        ("formula", 0.0),
        ("failed", 0.0),
        ("day", FIRST_DAY),
        ("clock", 0.5),
        ("lapsed", 24.0),
    ] {
        assert_is_x(WORKBOOK, column, first);
    }
    assert_eq!(
        names(&json("fit - --target y --features code", WORKBOOK)),
        ["(intercept)", "code02", "code03"]
    );
    assert_refused(
        "fit - --target y --features mixed",
        WORKBOOK,
        "line 6, column \"mixed\": \"2,000\" is stored as text",
    );
    assert_refused(
        "fit - --target y --features failed",
        WORKBOOK,
        "line 5, column \"failed\": the value is missing",
    );
}

#[test]
fn the_first_sheet_that_is_shown_is_read_unless_another_is_named() {
    let notes = lossd("fit - --target y --features day", WORKBOOK).errors;
    assert!(
        notes.contains("the sheet \"Plate one\" is read; for \"2024\", pass --sheet"),
        "{notes}"
    );
    for sheet in ["2024", "2"] {
        let fit = json(&format!("fit - --target y --sheet {sheet}"), WORKBOOK);
        assert_close(&terms(&fit["fits"][0], "estimate"), &[0.0, 5.0], 0.0, 1e-9, sheet);
    }
    assert_refused("fit - --target y --sheet Plate1", WORKBOOK, "Plate one");
}

#[test]
fn a_file_that_expands_past_the_limit_is_refused() {
    let rows = gzip(format!("y\n{}", "1\n".repeat(1 << 20)));
    let dictionary = include_bytes!("../../data/tables/repeated.parquet");
    for (file, limit) in [(&rows[..], 2), (dictionary, 2), (PARQUET, 0), (WORKBOOK, 0)] {
        let saying = format!("expands to more than the limit of {limit} MiB");
        assert_refused(&format!("fit - --target y --max-expanded-mib {limit}"), file, &saying);
    }
}

#[test]
fn a_flag_or_a_file_of_the_wrong_kind_is_refused_by_its_cause() {
    for (flags, file, saying) in [
        (" --target y --sheet 1", STARS.as_bytes(), "--sheet is for xlsx"),
        (" --target y --columns y", PARQUET, "--columns is not for Parquet"),
        (" --target y --encoding latin1", WORKBOOK, "--encoding is for text"),
        ("", WORKBOOK, "name a column with --target"),
        (" --target y", &PARQUET[..500], "damaged or cut short"),
        (" --target y", &WORKBOOK[..500], "damaged or cut short"),
        (" --target y", &gzip(STARS)[..200], "cannot read -"),
        (" --target y", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "save it as plain .xlsx"),
    ] {
        assert_refused(&format!("fit -{flags}"), file, saying);
    }
    assert!(lossd("fit - --target y", "PAR1,y\n1,2\n2,4\n3,6\n4,8\n").succeeded);
}

#[test]
fn no_damaged_byte_of_parquet_causes_a_panic() {
    for place in (8..PARQUET.len()).step_by(29) {
        let mut damaged = PARQUET.to_vec();
        damaged[place] ^= 0x55;
        let ran = lossd("eval - --loss huber --prediction small --target y", damaged);
        assert!(matches!(ran.status, Some(0 | 1)), "{place}: {}", ran.errors);
    }
}
