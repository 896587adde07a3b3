//! Tables as people save them.

use serde_json::json;

use super::{LEAST_SQUARES, assert_refused, json, lossd, terms};
use crate::support::assert_close;

const FIT: &str = "fit - --target prix --features durée";
/// On the line 1000.5 + 2x, but for the fourth row.
const CLEAN: &str =
    "durée,prix,note\n0.5,1001.5,a\n1,1002.5,b\n2,1004.5,c\n3,7,d\n4,1008.5,e\n5,1010.5,f\n";

#[test]
fn every_way_of_saving_gives_the_same_fit_and_the_outliers_own_line() {
    let european = CLEAN.replace(',', ";").replace('.', ",");
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        (CLEAN.to_owned(), 5),
        (european.clone(), 5),
        (european.replace(";10", ";1.0"), 5),
        (european.replace(";10", ";1\u{a0}0"), 5),
        (european.replace(';', "\t"), 5),
        (format!("sep=;\n{european}"), 6),
        (CLEAN.replace(',', ";"), 5),
        (CLEAN.replace(',', "\t"), 5),
        (CLEAN.replace(',', " , "), 5),
        (CLEAN.replace("1001.5", "\"1,001.5\""), 5),
        (format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")), 5),
        (CLEAN.replace('\n', "\r"), 5),
        (CLEAN.replace('\n', "\r\n\r\n"), 9),
        (CLEAN.replace('\n', ",,\n,,,,\n"), 9),
        (CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(), 5),
        (CLEAN.replace(",a\n", ",\"two\nlines, \"\"quoted\"\"\"\n"), 6),
        (format!("Prix, par durée; 2024\n\n{CLEAN}"), 7),
        (format!("Prix,,\nExported today\n{CLEAN}"), 7),
        (CLEAN.replace("durée,prix", " DURE\u{301}E , Prix "), 5),
        (CLEAN.replace("durée", "duree"), 5),
    ];
    for (bytes, line) in
        texts.map(|(text, line)| (text.into_bytes(), line)).into_iter().chain([(utf16, 5)])
    {
        let (fit, text) = (&json(FIT, &bytes)["fits"][0], String::from_utf8_lossy(&bytes));
        assert_close(&terms(fit, "estimate"), &[1000.5, 2.0], 1e-12, 0.0, &text);
        assert_eq!((&fit["rows"], &fit["outlier_lines"]), (&json!(6), &json!([line])), "{text}");
    }
}

#[test]
fn a_table_that_is_read_on_several_threads_keeps_its_order_and_blames_its_first_fault() {
    let rows = (0..40_000).map(|x| format!("{x},{}\n", if x == 30_000 { 7 } else { 2 * x + 1 }));
    let clean = format!("durée,prix\n{}", rows.collect::<String>());
    let fit = &json(FIT, &clean)["fits"][0];
    assert_close(&terms(fit, "estimate"), &[1.0, 2.0], 1e-9, 0.0, "the line");
    assert_eq!(fit["outlier_lines"], json!([30_002]));
    for (cell, saying) in [("ask", "\"ask\" is not"), ("", "the value is missing")] {
        let text = clean.replace(",39001\n", &format!(",{cell}\n"));
        let text = text.replace(",40003\n", &format!(",{cell}\n"));
        assert_refused(FIT, text, &format!("line 19502, column \"prix\": {saying}"));
    }
}

#[test]
fn what_is_in_doubt_is_refused_by_line_and_column() {
    for (text, saying) in [
        (CLEAN.replace("1004.5", ""), "line 4, column \"prix\": the value is missing"),
        (CLEAN.replace("\n2,", "\nNA,"), "line 4, column \"durée\": the value is missing"),
        (CLEAN.replace("1004.5", "ask"), "line 4, column \"prix\": \"ask\" is not"),
        (CLEAN.replace("1004.5", "1e999"), "line 4, column \"prix\": \"1e999\" is not"),
        (
            CLEAN.replace("1004.5", "\"1004,5\""),
            "line 4, column \"prix\": \"1004,5\" has a decimal comma",
        ),
        (CLEAN.replace("1004.5", "1004,5"), "line 4 has 4 cells"),
        (CLEAN.replace(",c\n", ",\"c\n"), "line 4 opens a quote"),
        (
            CLEAN.replace("\n0.5,", "\n01/02/2024,"),
            "line 2, column \"durée\": \"01/02/2024\" is not",
        ),
        (
            CLEAN.replace("\n0.5,", "\n2024-01-01,"),
            "line 3, column \"durée\": \"1\" is not an ISO date",
        ),
        (CLEAN.replace("note", "prix"), "could be column 2 or 3"),
        (CLEAN.replace("prix", "pirx"), "did you mean \"pirx\"?"),
        (format!("{CLEAN}15.5,5034.5,Total\n"), "line 8 says \"Total\""),
        (
            "durée;prix\n1;1.234\n2;3\n".to_owned(),
            "line 2, column \"prix\": \"1.234\" could be 1.234 or 1234",
        ),
        ("durée\tprix\n1\t1,234\n2\t3\n".to_owned(), "could be 1234 or 1.234"),
        ("durée,prix\n".to_owned(), "no complete row"),
        (String::new(), "empty"),
    ] {
        assert_refused(FIT, text, saying);
    }
}

#[test]
fn flags_settle_the_decimal_mark_the_encoding_and_missing_cells() {
    let sum = "eval - --loss absolute_error --prediction é --target y --sum";
    assert_eq!(json(&format!("{sum} --decimal comma"), "é;y\n0;1.234\n")["loss"], 1234.0);
    assert_eq!(json(&format!("{sum} --decimal point"), "é;y\n0;1.234\n")["loss"], 1.234);
    assert_refused(sum, b"\xe9,y\n0,3\n", "line 1 is not UTF-8");
    assert_eq!(json(&format!("{sum} --encoding windows-1252"), b"\xe9,y\n0,3\n")["loss"], 3.0);

    let (skipping, gappy) = (format!("{FIT} --skip-missing"), CLEAN.replace("1002.5", "NA"));
    assert!(lossd(&skipping, &gappy).errors.contains("1 (line 3)"));
    let reply = json(&skipping, &gappy);
    assert_eq!(
        (&reply["skipped_lines"], &reply["fits"][0]["outlier_lines"]),
        (&json!([3]), &json!([5]))
    );
}

#[test]
fn labels_that_differ_only_in_case_are_pointed_out() {
    let ran = lossd(
        "eval - --loss huber --prediction f --target y --group g",
        "f,y,g\n1,1,North\n1,2,NORTH\n",
    );
    assert!(
        ran.succeeded && ran.errors.contains("\"NORTH\" on line 3 looks like \"North\""),
        "{}",
        ran.errors
    );
}

#[test]
fn dates_count_days_since_1970() {
    let table = "day,y\n2024-02-28,0\n2024-02-29 12:00,3\n2024-03-01,4\n2024-03-03T00:00:00,8\n";
    let reply = json("fit - --target y", table);
    assert_close(
        &terms(&reply["fits"][0], "estimate"),
        &[-2.0 * 19_781.0, 2.0],
        1e-10,
        0.0,
        "dates",
    );
    assert_refused(
        "fit - --target y",
        table.replace("00:00:00", "00:00:00Z"),
        "line 5, column \"day\"",
    );
}

#[test]
fn a_line_past_the_limit_is_refused_by_its_number_and_a_longer_file_is_not() {
    let line = "1".repeat((8 << 20) + 1);
    assert_refused(
        "fit - --target y",
        format!("x,y\n1,2\n{line}\n"),
        "line 3 is longer than the limit of 8 MiB",
    );
    let note = "a".repeat(3 << 20);
    let rows: String = (0..4).map(|x| format!("{x},{},{note}\r", 2 * x)).collect();
    let fit = json("fit - --target y --features x", format!("x,y,note\r{rows}"));
    assert!((terms(&fit["fits"][0], "estimate")[1] - 2.0).abs() < 1e-9);
}

#[test]
fn a_mark_that_may_group_thousands_is_refused_unless_another_cell_settles_it() {
    let sum = "eval - --loss absolute_error --prediction f --target y --sum";
    for text in [
        "f;y\n0;950\n0;1,026\n",
        "f;y\n0;1,026\n",
        "f\ty\n0\t950\n0\t1.026\n",
        "f,y\n0,950\n0,1.026\n",
    ] {
        assert_refused(sum, text, "pass --decimal point or --decimal comma");
    }
    for (text, total) in [
        ("f;y\n0;0,5\n0;1,026\n", 1.526),
        ("f;y\n0.0;950\n0;1,026\n", 1976.0),
        ("f,y\n0,9\n0,1.026\n", 10.026),
    ] {
        assert_close(&[json(sum, text)["loss"].as_f64().unwrap()], &[total], 1e-14, 0.0, text);
    }
}

/// The slope of y, which rises by 62 from row to row, on these `cells`.
fn slope_on(cells: [&str; 3], flags: &str) -> Result<f64, String> {
    let text = format!("x,y\n{},0\n{},62\n{},124\n", cells[0], cells[1], cells[2]);
    let ran = lossd(&format!("fit - --target y {LEAST_SQUARES} --summary-json{flags}"), text);
    let fit: serde_json::Value = serde_json::from_str(&ran.out).map_err(|_| ran.errors)?;
    Ok(terms(&fit["fits"][0], "estimate")[1])
}

#[test]
fn months_compact_dates_and_elapsed_times_are_read_or_refused_by_their_cause() {
    let compact = ["20231201", "20240101", "20240201"];
    for (cells, flags, slope) in [
        (["2023-12", "2024-01", "2024-02"], "", 2.0),
        (["12/2023", "1/2024", "2/2024"], "", 2.0),
        (compact, " --compact dates", 2.0),
        (["202401011200", "202401020000", "202401021200"], " --compact dates", 124.0),
        (["20240101", "20240102", "20240103"], " --compact numbers", 62.0),
        (["20240100", "20240102", "20240104"], "", 31.0),
        (["23:30:00", "24:00:00", "24:30:00"], "", 124.0),
    ] {
        assert_close(&[slope_on(cells, flags).unwrap()], &[slope], 1e-9, 0.0, cells[0]);
    }
    for (cells, saying) in [
        (compact, "looks like a date"),
        (["2008-09", "2009-10", "2010-11"], "or a season"),
        (["3/1/24", "3/2/24", "3/3/24"], "a year of two digits"),
        (["14:16", "15:16", "16:16"], "or minutes and seconds"),
        (["0:14:16", "1:14", "2:14:16"], "line 3, column \"x\": \"1:14\" is not a time"),
    ] {
        let errors = slope_on(cells, "").unwrap_err();
        assert!(errors.contains(saying), "{errors}");
    }
}

#[test]
fn compact_dates_are_a_series_times_with_no_flag() {
    let series = |form: &str| {
        let days = jiff::civil::date(2024, 1, 20).series(jiff::Span::new().days(1)).zip(0..30);
        let rows: String =
            days.map(|(day, y)| format!("{},{}\n", day.strftime(form), y + y % 3)).collect();
        json("smooth - --horizon 2", format!("day,y\n{rows}"))
    };
    assert_eq!(series("%Y%m%d"), series("%Y-%m-%d"));
}

#[test]
fn a_series_with_no_header_never_loses_its_first_row() {
    for row in ["#", "120#", "2024-03-1#,5,north", "2024-0#,5", "3/1#/24,5", "#:30:00,5"] {
        let rows: String = (0..9)
            .map(|digit| {
                row.replace('#', &(digit + u8::from(row.contains('-'))).to_string()) + "\n"
            })
            .collect();
        assert_refused("smooth -", rows, "there is no header");
    }
    assert!(lossd("smooth - --target 0", "0\n1\n3\n2\n4\n6\n5\n").succeeded);
    assert_refused("smooth -", "day,y\n3/1/24,1\n3/2/24,2\n", "a year of two digits");
}

#[test]
fn a_label_that_is_its_columns_name_does_not_make_a_header() {
    let rows = "y,1\nn,2\ny,3\nn,1\ny,5\nn,4\n";
    let slope = |name| {
        let command = format!("fit - --formula {name}~x --family binomial");
        terms(&json(&command, format!("{name},x\n{rows}"))["fits"][0], "estimate")
    };
    assert_eq!(slope("y"), slope("sick"));
}
