//! Fitting LIBSVM files, and predicting from them.

use std::fmt::Write;

use itertools::Itertools;
use serde_json::json;

use super::{STACKLOSS, Saved, assert_refused, cells, json, lossd, terms, texts};
use crate::support::{Process, assert_close};

/// At l2 = 1/2, the squared hinge's objective is (1 - w)^2 + w^2 / 2 for the coefficients (w, -w).
const TWO: &str = "4 1:1\n2 2:1\n";
const W: f64 = 2.0 / 3.0;
/// A gap of 1e-10 leaves an error of about its root.
const TIGHT: &str = "--tolerance 1e-10";
const NEAR: f64 = 1e-4;

#[test]
fn every_spelling_of_a_file_gives_the_same_machine() {
    let wide = format!("\u{feff}{TWO}").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    let spellings: [(&[u8], [&str; 2]); 7] = [
        (TWO.as_bytes(), ["1", "2"]),
        (b"4 0:1\n2 1:1", ["0", "1"]),
        (b"\xef\xbb\xbf+4\t1:1.0 \r\n\r\n2.0  2:1e0\r\n", ["1", "2"]),
        (b"# caf\xe9 9:9\n4 qid:1 1:1 # 3:1\n2 qid:1 2:1#\n", ["1", "2"]),
        (b"4 1:1\r2 2:1\r", ["1", "2"]),
        (b"4 2:0 1:1\n2 2:1\n", ["1", "2"]),
        (&wide, ["1", "2"]),
    ];
    for (file, names) in spellings {
        let fit = &json(&format!("fit - {TIGHT}"), file)["fits"][0];
        assert_close(&terms(fit, "estimate"), &[0.0, W, -W], 0.0, NEAR, file.escape_ascii());
        assert_eq!([&fit["terms"][1]["name"], &fit["terms"][2]["name"]], names);
        assert_eq!(fit["classes"], json!(["2", "4"]));
        assert!(fit["duality_gap"].as_f64().unwrap() <= 1e-10);
    }
}

#[test]
fn predictions_have_the_files_own_labels_whatever_its_width() {
    let model = Saved::fit(TIGHT, TWO);
    let wider = model.predict("", "2 2:3 7:100\n# no row\n2 1:1\n1:3 2:1\n");
    assert_eq!(texts(&wider.out, "class"), ["2", "4", "4"]);
    assert_eq!(texts(&wider.out, "label"), ["2", "2", ""]);
    assert_eq!(cells(&wider.out, "line"), [1.0, 3.0, 4.0]);
    assert_close(&cells(&wider.out, "score"), &[-3.0 * W, W, 2.0 * W], 0.0, 4.0 * NEAR, "scores");
    assert!(wider.errors.contains("from 3 on: 1") && wider.errors.contains("1 of 2 rows"));
    let narrower = model.predict("", "0 1:1\n0\n");
    assert_close(&cells(&narrower.out, "score"), &[W, 0.0], 0.0, NEAR, "scores");
    assert_eq!(texts(&model.predict(" --features a,b", "b,a\n1,0\n").out, "class"), ["2"]);
}

#[test]
fn the_numbering_of_the_fit_holds_in_predictions() {
    let from_zero = Saved::fit(TIGHT, "4 0:1\n2 1:1\n");
    assert_eq!(texts(&from_zero.predict("", "2 1:1\n").out, "class"), ["2"]);
    assert_eq!(texts(&from_zero.predict(" --first-index 1", TWO).out, "class"), ["4", "2"]);
    assert!(from_zero.predict("", TWO).errors.contains("pass --first-index 1"));

    let from_one = Saved::fit(TIGHT, TWO);
    assert_refused(&from_one.command(""), "2 1:1\n4 0:1\n", "line 2 has the index 0");
    assert_eq!(texts(&from_one.predict(" --first-index 0", "2 1:1\n").out, "class"), ["2"]);
    let told = Saved::fit("--first-index 0", TWO);
    assert_eq!(texts(&told.predict("", "4 0:9 1:1\n").out, "class"), ["4"]);
}

#[test]
fn several_classes_are_mapped_to_their_labels_and_back() {
    // By symmetry a class has a on its own feature and -a/2 on the others, and a = 2/3 meets the margin.
    let file = "10 1:1\n-3 2:1\n9 3:1\n";
    let out = Saved::fit(&format!("--loss crammer_singer {TIGHT}"), file).predict("", file).out;
    assert_eq!(texts(&out, "class"), ["10", "-3", "9"]);
    assert_close(&cells(&out, "score_9"), &[-W / 2.0, -W / 2.0, W], 0.0, NEAR, "scores");
}

#[test]
fn a_regression_gives_what_the_same_table_gives() {
    let row = |line: &str| {
        let (features, label) = line.rsplit_once(',').unwrap();
        let pairs = features.split(',').zip(1..).map(|(value, index)| format!("{index}:{value}"));
        format!("{label} {}\n", pairs.format(" "))
    };
    let (head, rows) = STACKLOSS.split_once('\n').unwrap();
    let target = head.rsplit(',').next().unwrap().trim().trim_matches('"');
    // The comment keeps the lines in step with the table's.
    let file = format!("#\n{}", rows.lines().map(row).join(""));
    let found = &json("fit - --estimator mm", file)["fits"][0];
    let wanted = &json(&format!("fit - --target {target}"), STACKLOSS)["fits"][0];
    for field in ["estimate", "standard_error"] {
        assert_close(&terms(found, field), &terms(wanted, field), 1e-9, 0.0, field);
    }
    assert_eq!(found["outlier_lines"], wanted["outlier_lines"]);
}

#[test]
fn a_wide_summary_is_short_and_has_the_largest_coefficients() {
    let pairs = (1..=500).map(|index| format!("{}:{index}e-3", 200 * index));
    let ran = lossd("fit -", format!("1 {}\n-1\n", pairs.format(" ")));
    let names = ran.out.lines().filter_map(|line| line.split(' ').next()?.parse::<u32>().ok());
    assert_eq!(names.collect_vec(), (481..=500).rev().map(|index| 200 * index).collect_vec());
    assert!(ran.out.lines().count() < 40 && ran.out.contains("duality gap"), "{}", ran.out);

    let file = (1..=20).map(|class| format!("{class} {}:1\n", 100 * class)).join("");
    let out = lossd("fit - --loss cross_entropy", file).out;
    let has = |words: [&str; 2]| out.lines().any(|line| line.split_whitespace().take(2).eq(words));
    assert!(out.lines().count() < 40 && has(["20", "2000"]), "{out}");
}

#[test]
fn a_server_gives_the_same_model_and_classes_past_its_message_limit() {
    let server = Process::start(&["--max-message-mib=1"], &[]);
    let address = format!(" --server {}", server.logged("grpc"));
    // All the entries are in a few of the rows, which would overfill a chunk of a fixed number of rows.
    let mut file = "0\n1\n".repeat(2_000);
    for row in 0..100 {
        let pairs = (1..=1_000).map(|index| format!("{index}:{}", (row * index + row % 2) % 7));
        writeln!(file, "{} {}", row % 2, pairs.format(" ")).unwrap();
    }
    let flags = "--estimator penalized:l2=1 --tolerance 1e-3";
    let [here, there] = ["", &address]
        .map(|address| Saved::fit(&format!("{flags}{address}"), &file).predict(address, &file).out);
    assert!(here == there && here.lines().count() == 4_101);
}

#[test]
fn a_fault_is_refused_by_its_line_and_token() {
    for (row, saying) in [
        ("1,3 1:1", "line 3: \"1,3\" is a list of labels"),
        ("1:1 2:1", "line 3 has no label"),
        ("spam 1:1", "line 3: the label \"spam\""),
        ("2 1:1 7", "line 3: \"7\" is not index:value"),
        ("2 -1:1", "line 3: the index in \"-1:1\""),
        ("2 1:nan", "line 3: the value in \"1:nan\""),
        ("2 1:0,5", "a decimal mark is a point"),
        ("2 1:\x1b[2J", "\"1:\\u{1b}[2J\""),
        ("2 cost:2 1:1", "is a weight"),
        ("2 2:1 1:1 2:1", "line 3 has the index 2 twice"),
        ("2 2000000000:1", "line 3 has the index 2000000000"),
        ("3 1:1", "--loss crammer_singer"),
        ("0.5 1:1", "--loss squared_error"),
    ] {
        assert_refused("fit -", format!("{TWO}{row}\n"), saying);
    }
    assert_refused("fit -", "1 1:1\n1 2:1\n", "every row has the label 1");
    assert_refused("fit -", "BZh91AY", "bzcat");
    assert_refused("fit -", "# nothing\n", "no rows");
    assert_refused("fit -", STACKLOSS, "--target");
}

#[test]
fn a_flag_that_the_file_has_no_use_for_is_refused() {
    for (flags, saying) in [
        ("--target y", "LIBSVM"),
        ("--group g", "--group is for tables"),
        ("--skip-missing", "--skip-missing is for tables"),
        ("--loss cox", "Surv"),
        ("--rows /dev/null", "lossd predict"),
        ("--plot /dev/null", "--cross-validate"),
        ("--estimator mm --tolerance 0.1", "--tolerance"),
        ("--tolerance 2", "--tolerance"),
    ] {
        assert_refused(&format!("fit - {flags}"), TWO, saying);
    }
    assert_refused("fit - --loss hinge", format!("{TWO}3 1:1"), "the file has 3 (2, 3, 4)");
    assert_refused(&Saved::fit(TIGHT, TWO).command(" --offset a"), TWO, "--offset is for tables");
}
