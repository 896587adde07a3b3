//! Several classes, and times to an event, in tables.

use std::f64::consts::FRAC_1_SQRT_2;
use std::fs;

use itertools::Itertools;

use super::{Saved, assert_refused, cells, json, lossd, terms, texts};
use crate::support::assert_close;

/// With a factor alone and no penalty, softmax gives each level's own frequencies.
const PETS: &str =
    "site,class\na,cat\na,cat\na,dog\na,=fox\nb,cat\nb,dog\nb,=fox\nb,=fox\nb,=fox\n";
/// The partial likelihood is u / ((2u + 1) (u + 1)) for the hazard ratio u, and is greatest at 1/√2.
const LIVES: &str = "time,status,x\n1,1,1\n2,1,0\n3,0,1\n";

#[test]
fn softmax_gives_each_row_its_class_and_probabilities() {
    let model = Saved::fit("--target class --loss cross_entropy", PETS);
    let out = model.predict("", "site,class\na,dog\nb,dog\n").out;
    assert_eq!(texts(&out, "class"), ["cat", "'=fox"]);
    assert_eq!(texts(&out, "class_input"), ["dog", "dog"]);
    assert_close(&cells(&out, "probability_cat"), &[0.5, 0.2], 0.0, 1e-6, "frequencies");
}

#[test]
fn groups_with_different_classes_share_the_columns() {
    let table = "g,y\np,1\np,1\np,2\nq,2\nq,3\nq,3\nq,3\n";
    let model = Saved::fit("--formula y~1 --loss cross_entropy --group g", table);
    let out = model.predict("", "g\nq\np\n").out;
    assert_eq!(texts(&out, "class"), ["3", "1"]);
    assert_close(&cells(&out, "probability_2"), &[0.25, 1.0 / 3.0], 0.0, 1e-6, "frequencies");
    assert_eq!(texts(&out, "probability_1")[0], "");
}

#[test]
fn cross_validation_of_classes_draws_the_held_out_loss() {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("p.svg");
    let table = format!("x,y\n{}", (0..30).map(|row| format!("{row},{}\n", row / 10)).format(""));
    let flags = "--loss weston_watkins --cross-validate=folds=3,l1_ratio=0,penalties=1/0.1";
    let ran = lossd(&format!("fit - --target y {flags} --plot {}", plot.display()), table);
    assert!(ran.out.contains("with 1 features in use"), "{}{}", ran.out, ran.errors);
    assert!(fs::read_to_string(plot).unwrap().contains("held-out loss"));
}

#[test]
fn a_time_and_an_event_mean_coxs_model() {
    let formula = "--formula Surv(time,status)~x";
    let fit = &json(&format!("fit - {formula}"), LIVES)["fits"][0];
    assert_close(&terms(fit, "estimate"), &[FRAC_1_SQRT_2.ln()], 1e-6, 0.0, "log hazard ratio");

    let folder = tempfile::tempdir().unwrap();
    let [rows, plot] =
        ["r.csv", "p.svg"].map(|name| folder.path().join(name).display().to_string());
    let model = Saved::fit(&format!("{formula} --loss cox --rows {rows} --plot {plot}"), LIVES);
    let ran = model.predict("", "x\n1\n0\n");
    let hazards = cells(&ran.out, "fitted");
    assert_close(&[hazards[0] / hazards[1]], &[FRAC_1_SQRT_2], 1e-6, 0.0, "hazard ratio");
    assert!(ran.errors.contains("hazards, relative"), "{}", ran.errors);
    // The first to die has the share u / (2u + 1) of the risk.
    let residual = cells(&fs::read_to_string(rows).unwrap(), "residual")[0];
    assert_close(&[residual], &[FRAC_1_SQRT_2], 1e-6, 0.0, "martingale residual");
}

#[test]
fn what_such_a_fit_lacks_is_named() {
    assert_refused("fit - --target time --loss cox", LIVES, "Surv(time, status)");
    assert_refused("fit - --formula Surv(time,status)~x", LIVES.replace("3,0", "3,7"), "line 4");
    assert_refused("fit - --target class", PETS, "--loss cross_entropy");
    for (flags, saying) in [
        ("crammer_singer", "penalized:l2="),
        ("cross_entropy --tolerance 0.1", "--tolerance"),
        ("cross_entropy --rows /dev/null", "lossd predict"),
    ] {
        assert_refused(&format!("fit - --target class --loss {flags}"), PETS, saying);
    }
}
