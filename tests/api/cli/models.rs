//! Counts, curves, several quantiles and cross-validation.

use std::fs;

use itertools::Itertools;

use super::{STACKLOSS, assert_refused, cells, json, lossd, terms};
use crate::support::assert_close;

/// Exactly on 12 x / (2 + x).
const SATURATING: &str = "Dose,y\n0,0\n1,4\n2,6\n4,8\n6,9\n10,10\n22,11\n";

/// Fits with a plot, and predicts from the saved model. Returns the picture and the predictions.
fn round_trip(fit: &str, table: &str, predict: &str, rows: &str) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let [model, plot] =
        ["m.json", "p.svg"].map(|name| folder.path().join(name).display().to_string());
    let fitted = lossd(&format!("fit - {fit} --save {model} --plot {plot}"), table);
    assert!(fitted.succeeded, "{}", fitted.errors);
    let predicted = lossd(&format!("predict {model} -{predict}"), rows);
    assert!(predicted.succeeded, "{}", predicted.errors);
    (fs::read_to_string(plot).unwrap(), predicted.out)
}

#[test]
fn a_saved_model_opens_after_a_byte_order_mark_and_is_refused_with_a_bad_byte() {
    let folder = tempfile::tempdir().unwrap();
    let (path, model) =
        (folder.path().join("m.json"), r#"{"featureNames":["x"],"coefficients":[2]}"#);
    let command = format!("predict {} -", path.display());
    let wide = format!("\u{feff}{model}").encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    for marked in [format!("\u{feff}{model}").into_bytes(), wide] {
        fs::write(&path, marked).unwrap();
        assert_eq!(cells(&lossd(&command, "x\n4\n").out, "fitted"), [8.0]);
    }
    fs::write(
        &path,
        model.bytes().map(|byte| if byte == b'x' { 0xe9 } else { byte }).collect_vec(),
    )
    .unwrap();
    assert_refused(&command, "x\n4\n", "is not UTF-8 text");
}

#[test]
fn advice_names_a_flag_while_a_label_that_is_spelled_like_a_field_stays_as_it_is() {
    let ties = lossd("fit - --target y", "y\n4\n4\n4\n5\n4\n4\n3\n4\n4\n5\n4\n");
    assert!(ties.out.contains("Set --min-scale to"), "{}{}", ties.out, ties.errors);
    let table = "g,y\nthe min_scale one,0\nthe min_scale one,0\nb,1\nb,0\nb,2\nc,3\nc,1\n";
    assert_refused("fit - --formula y~g --family poisson", table, "the min_scale one");
}

#[test]
fn a_curve_is_named_or_written_out_and_predicts_both_ways() {
    let written = json("fit - --formula y~a*dose/(b+dose) --start a=5,b=1", SATURATING);
    assert_close(&terms(&written["fits"][0], "estimate"), &[12.0, 2.0], 1e-7, 0.0, "written");
    let named = "--formula y~michaelis_menten(dose)";
    let (_, doses) = round_trip(named, SATURATING, " --inverse seen", "seen\n3\n7.2\n");
    assert_close(&cells(&doses, "inverse"), &[2.0 / 3.0, 3.0], 1e-7, 0.0, "inverse");
}

#[test]
fn a_binomial_takes_its_trials_from_a_column() {
    let table = "site,cured,n\na,2,10\na,4,20\na,1,5\nb,6,10\nb,3,5\nb,9,15\n";
    let fit = "--target cured --trials n --family binomial --estimator glm:delta=100";
    let (_, chances) = round_trip(fit, table, "", "site\nb\na\n");
    assert_close(&cells(&chances, "fitted"), &[0.6, 0.2], 1e-7, 0.0, "proportions");
}

#[test]
fn each_quantile_gets_a_column() {
    let table = format!("x,y\n{}", (0..10).map(|row| format!("{},{row}\n", row / 5)).format(""));
    let (_, out) =
        round_trip("--target y --estimator quantile:taus=0.3/0.7", &table, "", "x\n0\n1\n");
    let got = ["quantile_0.3", "quantile_0.7"].map(|name| cells(&out, name)).concat();
    assert_close(&got, &[1.0, 6.0, 3.0, 8.0], 0.0, 1e-9, "order statistics");
}

#[test]
fn cross_validation_draws_its_curve_and_its_path() {
    let target = STACKLOSS.lines().next().unwrap().rsplit(',').next().unwrap().trim_matches('"');
    let fit = format!("--target {target} --loss huber --cross-validate=folds=3");
    let (picture, _) = round_trip(&fit, STACKLOSS, "", STACKLOSS);
    assert!(picture.contains("held-out loss") && picture.contains("coefficients"));
}

#[test]
fn a_flag_of_another_estimator_is_refused() {
    for (flags, saying) in [
        ("--cross-validate", "--loss"),
        ("--estimator mm --family poisson", "--family"),
        ("--family poisson --start a=1", "--start"),
        ("--start a=1", "--formula"),
        ("--trials dose", "trials"),
    ] {
        assert_refused(&format!("fit - --target y {flags}"), SATURATING, saying);
    }
}
