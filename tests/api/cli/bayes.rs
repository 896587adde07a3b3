//! Posteriors on the command line.

use itertools::Itertools;

use super::{Saved, assert_refused, cells, json, lossd, terms, texts};
use crate::support::assert_close;

/// No finite logistic fit exists: every dose above 3 cures.
const SEPARATED: &str = "dose,ward,cured\n1,a,no\n2,b,no\n3,a,no\n4,b,yes\n5,a,yes\n6,b,yes\n";
const BAYES: &str = "--estimator bayes:draws=250 --family binomial";

#[test]
fn a_posterior_is_printed_with_its_diagnostics_where_glm_refuses() {
    assert_refused("fit - --formula cured~dose --family binomial", SEPARATED, "bayes");
    let out = lossd(&format!("fit - --formula cured~dose {BAYES}"), SEPARATED).out;
    for part in
        ["R-hat", "tail ESS", "250 in each of 4 chains", "decides", "prior_scale in --estimator"]
    {
        assert!(out.contains(part), "{part}: {out}");
    }
    assert!(!out.contains("p-value"), "{out}");
    assert_refused("fit - --target dose --estimator bayes", SEPARATED, "--family");
    assert_refused("fit - --target dose --draws draws.csv", SEPARATED, "--draws goes with");
}

#[test]
fn the_draws_give_the_summary_and_the_saved_models_intervals() {
    let (folder, flags) =
        (tempfile::tempdir().unwrap(), format!("--formula cured~dose+(1|ward) {BAYES}"));
    let [draws, plot] = ["draws.csv", "fit.svg"].map(|name| folder.path().join(name));
    let summary = json(
        &format!("fit - {flags} --draws {} --plot {}", draws.display(), plot.display()),
        SEPARATED,
    );
    let draws = std::fs::read_to_string(draws).unwrap();
    assert_eq!(texts(&draws, "chain").iter().dedup().join(""), "0123");
    let [intercepts, slopes, effects] =
        ["(intercept)", "dose", "(1 | ward)[b]"].map(|name| cells(&draws, name));
    let means = [&intercepts, &slopes].map(|all| all.iter().sum::<f64>() / 1e3);
    assert_close(&terms(&summary["fits"][0], "estimate"), &means, 1e-10, 0.0, "means");
    assert_eq!(summary["fits"][0]["sampling"]["parameters"][0]["name"], "sd(1 | ward)");

    let out = Saved::fit(&flags, SEPARATED).predict("", "dose,ward\n3,b\n").out;
    let lower = cells(&out, "confidence_lower")[0];
    let is_below = |&draw: &usize| {
        intercepts[draw] + 3.0 * slopes[draw] + effects[draw] < (lower / (1.0 - lower)).ln()
    };
    assert!((24..=26).contains(&(0..1000).filter(is_below).count()), "{out}");
}
