//! The flags that decide how sure a fit is, and the doubts that it prints.

use itertools::Itertools;

use super::{STARS, assert_refused, json, lossd, terms};
use crate::support::*;

#[test]
fn warnings_name_flags_and_lines() {
    let gauge = "y\n4\n4\n4\n5\n4\n4\n3\n4\n4\n5\n4\n";
    let text = lossd("fit - --target y", gauge).out;
    assert!(
        text.contains("Warning: so many targets tie") && text.contains("--min-scale"),
        "{text}"
    );
    assert!(!lossd("fit - --target y --min-scale 0.5", gauge).out.contains("Warning"));

    let others: String = (0..10).map(|row| format!("0,{}\n", f64::from(row).sin())).collect();
    let table = format!("x,y\nNA,1\n{others}1,-10\n1,10\n");
    let warning = &json("fit - --target y --skip-missing", &table)["fits"][0]["warnings"][0];
    assert_eq!(
        (&warning["reason"], &warning["lines"]),
        (&"LOCAL_BREAKDOWN".into(), &[13, 14].into())
    );
    assert!(lossd("fit - --target y --skip-missing", &table).out.contains("(lines 13, 14)"));
}

#[test]
fn counts_are_not_said_to_be_free_of_outliers() {
    let text = lossd(
        "fit - --target y --estimator penalized --loss poisson",
        "x,y\n1,1\n2,900\n3,2\n4,3\n",
    )
    .out;
    assert!(text.contains("Outliers: not assessed") && !text.contains("Scale"), "{text}");
}

#[test]
fn a_column_of_labels_gives_clustered_errors_and_is_no_feature() {
    let means = normals(&mut seeded(1), 40);
    let rows = (0..400).map(|row| format!("site {},{}\n", row % 40, means[row % 40])).join("");
    let fit =
        &json("fit - --target y --cluster site --loss huber:delta=100", format!("site,y\n{rows}"))
            ["fits"][0];
    let mean = means.iter().sum::<f64>() / 40.0;
    let variance = means.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 39.0;
    assert_close(&terms(fit, "standard_error"), &[(variance / 40.0).sqrt()], 0.01, 0.0, "error");
}

#[test]
fn the_threshold_the_seed_and_the_cap_are_honoured_or_refused_by_their_flags() {
    let fit =
        |flags: &str| json(&format!("fit - --target log.light {flags}"), STARS)["fits"][0].clone();
    assert_eq!(
        fit("--outlier-threshold 6.5 --seed 5")["outlier_lines"],
        serde_json::json!([31, 35])
    );
    assert_eq!(fit("--max-iterations 1")["converged"], false);
    let text = lossd("fit - --target log.light --max-iterations 1", STARS).out;
    assert!(text.contains("before it converged"), "{text}");
    for (flags, saying) in [
        ("--max-iterations 0", "--max-iterations is 0"),
        ("--min-scale -1", "--min-scale is -1"),
        ("--estimator quantile --inference autocorrelated", "--inference asks"),
    ] {
        assert_refused(&format!("fit - --target log.light {flags}"), STARS, saying);
    }
}
