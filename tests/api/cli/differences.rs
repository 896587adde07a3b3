//! `--compare`, `--baseline` and `--inverse`.

use std::fs;

use itertools::Itertools;

use super::{LEAST_SQUARES, Saved, assert_refused, cells, json, lossd, texts};
use crate::support::assert_close;

/// R's `PlantGrowth` (Dobson 1983).
const PLANTS: [(&str, [f64; 10]); 3] = [
    ("ctrl", [4.17, 5.58, 5.18, 6.11, 4.5, 4.61, 5.17, 4.53, 5.33, 5.14]),
    ("trt1", [4.81, 4.17, 4.41, 3.59, 5.87, 3.83, 6.03, 4.89, 4.32, 4.69]),
    ("trt2", [6.31, 5.12, 5.54, 5.5, 5.37, 5.29, 4.92, 6.15, 5.8, 5.26]),
];
/// Exactly on 1 + 2x at the site "a", and on 4 + 5x at "b".
const CROSSING: &str = "site,x,y\na,0,1\na,1,3\na,2,5\na,3,7\nb,0,4\nb,1,9\nb,2,14\nb,7,39\n";

#[test]
fn compared_levels_have_the_intervals_of_tukey_hsd() {
    let rows = PLANTS.iter().flat_map(|(group, all)| all.map(|own| format!("{group},{own}\n")));
    let table = format!("Group,weight\n{}", rows.format(""));
    let flags = format!("--formula weight~group {LEAST_SQUARES} --inference asymptotic");
    let sheet = Saved::fit(&flags, &table).predict(" --compare group", &table).out;
    assert_eq!(texts(&sheet, "level"), ["trt1", "trt2", "trt2"]);
    assert_eq!(texts(&sheet, "baseline"), ["ctrl", "ctrl", "trt1"]);
    let p_values = [0.390_871_14, 0.197_995_99, 0.012_006_42];
    assert_close(&cells(&sheet, "lower"), &[-1.062_216, -0.197_216, 0.173_784], 0.0, 1e-5, "ends");
    assert_close(&cells(&sheet, "p_value"), &p_values, 1e-4, 0.0, "predict");

    let command = format!("fit - {flags} --compare group");
    let summary = json(&command, &table);
    let pairs = summary["fits"][0]["comparisons"].as_array().unwrap();
    let got = pairs.iter().map(|pair| pair["p_value"].as_f64().unwrap()).collect_vec();
    assert_close(&got, &p_values, 1e-4, 0.0, "fit");
    let sheet = lossd(&format!("{command} --summary-csv"), &table).out;
    assert_close(&cells(&sheet, "Group: trt2 - trt1"), &[0.865], 1e-9, 0.0, "sheet");
    let text = lossd(&command, &table).out;
    assert!(text.lines().any(|line| line.starts_with("trt2 - trt1") && line.ends_with(" 0.012")));
    assert_refused(&format!("fit - {flags} --compare weight"), &table, "--compare is");
}

#[test]
fn in_an_interaction_levels_are_compared_over_the_rows_at_hand() {
    // The sites differ by 3 + 3x, and the fit's mean x is 2.
    let summary = json("fit - --formula y~site*x --compare site", CROSSING);
    let estimate = summary["fits"][0]["comparisons"][0]["estimate"].as_f64().unwrap();
    let sheet = Saved::fit("--formula y~site*x", CROSSING).predict(" --compare site", "x\n9\n11\n");
    assert_close(&[estimate, cells(&sheet.out, "difference")[0]], &[9.0, 33.0], 1e-9, 0.0, "means");
}

#[test]
fn a_baseline_is_some_settings_or_a_file_of_one_row_or_of_as_many() {
    let (model, rows) = (Saved::fit("--formula y~site*x", CROSSING), "site,x\nb,1\na,2\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    let of_file = format!(" --baseline {}", file.path().display());
    for (flags, contents, want) in [
        (" --baseline site=a", "", [6.0, 0.0]),
        (" --baseline Site=a,x=0.5", "", [7.0, 3.0]),
        (" --baseline site=b --baseline x=-1", "", [10.0, 6.0]),
        (&of_file, "x;site\n0,5;a\n", [7.0, 3.0]),
        (&of_file, "site,x\na,0\nb,0\n", [8.0, 1.0]),
    ] {
        fs::write(&file, contents).unwrap();
        let got = cells(&model.predict(flags, rows).out, "difference");
        assert_close(&got, &want, 0.0, 1e-8, format!("{flags} {contents}"));
    }
    fs::write(&file, "site,x\na,\nb,0\n").unwrap();
    let sheet = model.predict(&format!("{of_file} --skip-missing"), rows).out;
    let got = texts(&sheet, "difference");
    assert_eq!((&*got[0], got[1].parse::<f64>().unwrap().round()), ("", 1.0));
    for (flags, contents, saying) in [
        (" --baseline y=1", "", r#"no input "y""#),
        (" --baseline x=high", "", "plain number"),
        (" --baseline x=1,x=2", "", "twice"),
        (" --baseline site=c", "", r#"--baseline: line 2, column "site": the value is "c""#),
        (&of_file, "site,x\na,0\nc,0\n", "--baseline: line 3"),
        (&of_file, "site,x\na,0\na,0\na,0\n", "has 3 rows"),
    ] {
        fs::write(&file, contents).unwrap();
        assert_refused(&model.command(flags), rows, saying);
    }
}

#[test]
fn counts_differ_from_a_baseline_in_their_means_and_in_their_logarithms() {
    let table = "site,n\na,1\na,2\na,3\nb,5\nb,6\nb,7\n";
    let model = Saved::fit("--formula n~site --estimator penalized --loss poisson", table);
    let sheet = model.predict(" --baseline site=a", "site\nb\n").out;
    let got = ["difference", "score_difference"].map(|name| cells(&sheet, name)[0]);
    assert_close(&got, &[4.0, 3_f64.ln()], 1e-6, 0.0, "the means are 6 and 2");
    assert!(cells(&sheet, "score_lower")[0] < got[1] && got[1] < cells(&sheet, "score_upper")[0]);
}

#[test]
fn a_straight_line_goes_backwards() {
    let model = Saved::fit("--formula y~x", "x,y\n0,1\n1,3\n2,5\n3,7\n");
    let sheet = model.predict(" --inverse seen", "seen\n2\n21\n").out;
    assert_close(&cells(&sheet, "inverse"), &[0.5, 10.0], 1e-9, 0.0, "1 + 2x");
}

#[test]
fn a_slope_that_may_be_0_leaves_the_inverse_no_interval() {
    let model = Saved::fit("--formula y~x", "x,y\n1,3\n2,1\n3,4\n4,1\n5,5\n6,2\n");
    let ran = model.predict(" --inverse y", "y\n3\n");
    assert_eq!(texts(&ran.out, "confidence_upper"), [""]);
    assert!(cells(&ran.out, "inverse")[0].is_finite() && ran.errors.contains("line 2"));
}

#[test]
fn a_response_beyond_the_curve_is_left_empty_even_where_a_whole_request_is() {
    // Exactly on 12 x / (2 + x).
    let table = "x,y\n0,0\n1,4\n2,6\n4,8\n6,9\n10,10\n22,11\n";
    let model = Saved::fit("--formula y~michaelis_menten(x)", table);
    for beyond in [1, 100_000] {
        let ran = model.predict(" --inverse y", &format!("y\n6\n{}8\n", "13\n".repeat(beyond)));
        let mut found = texts(&ran.out, "inverse");
        assert!(found.drain(1..=beyond).all(|cell| cell.is_empty()));
        let found = found.iter().map(|cell| cell.parse().unwrap()).collect_vec();
        assert_close(&found, &[2.0, 4.0], 1e-7, 0.0, "the others");
        let note = ran.errors.lines().exactly_one().ok().unwrap();
        assert!(note.contains("between 0 and 12"), "{note}");
        assert!(note.contains(&format!("empty: {beyond} (line")), "{note}");
    }
}
