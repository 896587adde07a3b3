//! What each command prints and writes.

use std::fs;

use lossd::grpc::pb;
use serde_json::json;

use super::{STACKLOSS, STARS, assert_refused, json, lossd, terms};
use crate::support::*;

#[test]
fn the_default_fit_is_lmrobs() {
    let fit = &json("fit - --target log.light --inference asymptotic", STARS)["fits"][0];
    assert_close(&terms(fit, "estimate"), &[-4.969, 2.253], 0.0, 1e-3, "estimates");
    assert_close(&terms(fit, "standard_error"), &[3.410, 0.769], 0.0, 1e-3, "errors");
    // qt(0.975, 45) is 2.0141.
    assert_close(
        &[fit["terms"][1]["interval"][1].as_f64().unwrap()],
        &[2.2532 + 2.0141 * 0.7691],
        0.0,
        1e-3,
        "interval",
    );
    assert!(
        lossd("fit - --target log.light", STARS).out.contains("Outliers: 4 (lines 12, 21, 31, 35)")
    );
}

#[test]
fn json_is_the_fit_response_with_indices_into_the_whole_table() {
    let printed = |flags: &str, table: &str| -> serde_json::Value {
        serde_json::from_str(&lossd(&format!("fit - --target y --json {flags}"), table).out)
            .unwrap()
    };
    let table = "x,y,g\n0,1,a\n9,NA,a\n\n1,3,a\n2,70,a\n3,7,a\n4,9,a\n5,11,a\n";
    let reply: pb::FitResponse = message(printed("--features x --skip-missing", table));
    let model = reply.model.unwrap();
    assert_close(&[model.intercept, model.coefficients[0]], &[1.0, 2.0], 1e-12, 0.0, "line");
    assert_eq!((reply.outliers, reply.skipped_rows), (vec![3], vec![1]));

    let groups = printed("--group g --skip-missing", &table.replacen('\n', "\n7,7,alone\n", 1));
    assert!(groups[0]["group"] == "alone" && groups[0]["error"].is_string(), "{groups}");
    assert_eq!(message::<pb::FitResponse>(groups[1]["response"].clone()).outliers, [4]);
}

#[test]
fn estimators_and_losses_take_their_parameters() {
    for (flags, wanted) in [
        ("--loss huber", [-41.026, 0.829, 0.926, -0.128]),
        ("--loss expression:max(over*r,-r);over=0.333333", [-54.190, 0.871, 0.983, 0.0]),
        ("--estimator quantile:tau=0.75", [-54.190, 0.871, 0.983, 0.0]),
        ("--estimator penalized:l2=0 --loss squared-error", [-39.920, 0.716, 1.295, -0.152]),
    ] {
        let reply = json(&format!("fit - --target stack.loss {flags}"), STACKLOSS);
        assert_close(&terms(&reply["fits"][0], "estimate"), &wanted, 0.0, 1e-3, flags);
    }
}

#[test]
fn eval_weighs_and_groups() {
    let table = "f,y,w,g\n0.5,0,1,b\n3,0,2,a\n1,0,1,b\n";
    let reply =
        json("eval - --loss huber:delta=1.5 --prediction f --target y --weight w --group g", table);
    assert_eq!(reply["loss"], (0.125 + 2.0 * 3.375 + 0.5) / 4.0);
    assert_eq!(
        reply["groups"][0],
        json!({"group": "b", "loss": 0.3125, "rows": 2, "total_weight": 2.0})
    );
    let rows = json("eval - --loss cross_entropy --prediction a,b --target y", "a,b,y\n4,4,1\n");
    assert_close(&[rows["loss"].as_f64().unwrap()], &[2_f64.ln()], 1e-15, 0.0, "cross entropy");
}

#[test]
fn refusals_speak_of_lines_and_names() {
    let table = "a,b,y,w\n1,2,1,1\n\n2,4,5,-1\n3,6,2,1\n4,8,4,1\n5,10,9,1\n";
    for (command, saying) in [
        ("fit - --target y --features a --weight w", "line 4, column \"w\": the value is -1"),
        ("fit - --target y --features a,b", "column \"b\""),
        ("fit - --target y --features y", "both the target and a feature"),
        ("fit - --target y --estimator quantil", "did you mean \"quantile\""),
        ("eval - --prediction a --target y --loss hinge", "line 4, column \"y\": the value is 5"),
        ("eval - --prediction a --target y --loss hubr", "did you mean \"huber\""),
        ("eval - --prediction a --target y --loss huber:detla=1", "did you mean \"delta\""),
        ("eval - --prediction a --target y --loss huber:delta=1,5", "a decimal mark is a point"),
        ("losses hnge", "did you mean \"hinge\""),
    ] {
        assert_refused(command, table, saying);
    }
    assert_eq!(lossd("losses", "").out.lines().count(), lossd::grpc::catalogue().len());
}

#[test]
fn a_group_that_cannot_be_fitted_fails_alone_and_labels_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let [input, plot, rows] = ["in.csv", "plot.svg", "rows.csv"]
        .map(|name| folder.path().join(name).display().to_string());
    let label = "=1+1</text><script>&\u{1b}";
    let table: String = [(1, 3), (2, 5), (3, 70), (4, 9), (5, 11), (6, 13)]
        .map(|(x, y)| format!("{x},{y},{label}\n"))
        .concat();
    fs::write(&input, format!("<x>,@y,-g\n9,9,alone\n{table}")).unwrap();
    let command = format!("fit {input} --target @y --group=-g --plot {plot} --rows");

    let ran = lossd(&format!("{command} {rows}"), "");
    assert!(
        !ran.succeeded && ran.errors.contains("1 of the 2 groups") && !ran.out.contains('\u{1b}'),
        "{}",
        ran.errors
    );
    let picture = fs::read_to_string(&plot).unwrap();
    assert!(picture.contains("&lt;script&gt;&amp;") && picture.contains("line 5"));
    assert!(!["<script", "<x>", "\u{1b}", "NaN"].iter().any(|bad| picture.contains(bad)));
    let written = fs::read_to_string(&rows).unwrap();
    let lines: Vec<_> = written.lines().collect();
    assert!(lines[0].starts_with("\"line\",\"'-g\",\"'@y\""), "{written}");
    assert!(lines[3].starts_with("5,\"'=1+1") && lines[3].ends_with(",0.0,1,\"\",3"), "{written}");
    assert_refused(&format!("{command} {input}"), "", "would be overwritten");
}

#[test]
fn a_server_gives_the_same_answers_past_its_message_limit() {
    let server = Process::start(&["--max-message-mib=1"], &[("LOSSD_TOKEN", "secret")]);
    let token = tempfile::NamedTempFile::new().unwrap();
    fs::write(&token, "secret\n").unwrap();
    let address = format!("--server {}", server.logged("grpc"));
    let remote = format!("{address} --token-file {}", token.path().display());

    let rows = normals(&mut seeded(1), 140_000)
        .chunks(2)
        .map(|pair| format!("{},{}\n", pair[0], pair[1]))
        .collect::<String>();
    let fit = "fit - --target y --loss huber";
    for (command, table) in [
        (fit, &*format!("x,y\n{rows}")),
        ("eval - --loss huber --prediction x --target y", "x,y\n1,4\n"),
    ] {
        assert_eq!(json(&format!("{command} {remote}"), table), json(command, table));
    }
    assert_refused(&format!("{fit} {address}"), "y\n1\n2\n", "token");
    assert_refused(
        &format!("{fit} --weight w {remote}"),
        "y,w\n1,1\n2,-1\n",
        "line 3, column \"w\"",
    );
    assert_eq!(lossd(&format!("health {address}"), "").out, "SERVING\n");
    drop(server);
    assert_refused(&format!("health {address}"), "", "cannot connect");
}

#[test]
fn json_keeps_a_label_whole_but_has_none_of_its_control_characters_bare() {
    let label = "a\u{1b}[2J\u{9b}2J\u{202e}b";
    let rows = (0..12).map(|row| format!("{label},{row},{}\n", row * row % 7));
    let table = format!("g,x,y\n{}", rows.collect::<String>());
    for command in [
        "fit - --target y --group g --json",
        "fit - --target y --group g --summary-json",
        "smooth - --target y --group g --json",
    ] {
        let ran = lossd(command, &table);
        assert!(!ran.out.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{command}");
        let parsed: serde_json::Value = serde_json::from_str(&ran.out).expect(&ran.errors);
        assert!(parsed.to_string().contains(&serde_json::json!(label).to_string()), "{command}");
    }
}

#[test]
fn a_loss_that_m_does_not_take_is_fitted_by_penalized() {
    let fit = json("fit - --target y --loss squared_error", "x,y\n0,0\n1,3\n2,0\n3,7\n");
    assert_close(&terms(&fit["fits"][0], "estimate"), &[-0.2, 1.8], 1e-9, 0.0, "least squares");
}
