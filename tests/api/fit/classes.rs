//! Models of several classes.

use itertools::{Itertools, izip};
use lossd::api::Call;
use lossd::grpc::pb;
use lossd::numeric::Context;
use serde_json::{Value, json};

use super::table::Table;
use crate::support::*;

fn three_classes() -> Table {
    Table::mostly_zero(&mut seeded(1), 90, 3, 4).in_classes(3)
}

fn under(loss: Value, l2: f64) -> Value {
    json!({"penalized": {"loss": loss, "l2": l2}})
}

/// Two planes b/2 and -b/2 have half the ridge of b.
#[test]
fn two_classes_give_the_binary_fit() {
    let table = three_classes().in_classes(2);
    for (several, binary) in [
        ("cross_entropy", "binary_cross_entropy"),
        ("crammer_singer", "hinge"),
        ("weston_watkins", "hinge"),
    ] {
        let got = fit(&table.sparse_request(under(json!({several: {}}), 0.02)));
        let want = fit(&table.sparse_request(under(json!({binary: {}}), 0.01)));
        assert_close(&[got.objective], &[want.objective], 1e-9, 0.0, several);
        let halves = parameters(&want).iter().map(|b| b / 2.0).collect_vec();
        assert_close(&planes(&got)[1][1..], &halves[1..], 0.0, 1e-5, several);
        assert!((planes(&got)[0][0] + planes(&got)[1][0]).abs() < 1e-15);
    }
}

#[test]
fn class_weights_are_weights_of_the_rows() {
    let (table, by_class) = (three_classes(), [1.0, 5.0, 0.3]);
    let got =
        fit(&table
            .sparse_request(under(json!({"cross_entropy": {"class_weight": by_class}}), 0.01)));
    let weight = column(&table.target.iter().map(|&class| by_class[class as usize]).collect_vec());
    let want = fit(&pb::FitRequest {
        weight,
        ..table.sparse_request(under(json!({"cross_entropy": {}}), 0.01))
    });
    assert_close(&planes(&got).concat(), &planes(&want).concat(), 0.0, 1e-5, "planes");
}

#[test]
fn a_formula_names_the_classes_and_predicts_their_probabilities() {
    let (table, names) = (three_classes(), ["low", "mid", "top"]);
    let columns = [
        labels_named("grade", table.target.iter().map(|&class| names[class as usize])),
        numbers_named("code", &table.target.iter().map(|class| 10.0 * class - 5.0).collect_vec()),
        numbers_named("x", &table.rows.iter().map(|row| row[0]).collect_vec()),
    ];
    for (formula, labels) in [
        ("grade ~ x", names),
        ("code ~ x", ["-5", "5", "15"]),
        ("factor(code) ~ x", ["-5", "5", "15"]),
    ] {
        let estimator =
            message::<pb::FitRequest>(under(json!({"cross_entropy": {}}), 0.01)).estimator;
        let request =
            pb::FitRequest { estimator, diagnostics: true, ..formula_request(formula, &columns) };
        let reply = fit(&request);
        assert_eq!(
            reply.model.iter().flat_map(|model| &model.classes).map(|own| &own.label).collect_vec(),
            labels
        );
        assert_eq!(
            (reply.summary.len(), &reply.summary[3].name),
            (6, &format!("{}: x", labels[1]))
        );

        let query = pb::PredictRequest {
            model: reply.model.clone(),
            table: request.table,
            ..Default::default()
        };
        let predicted = query.answer(&Context::default()).unwrap();
        let want = table.rows.iter().flat_map(|row| {
            let odds = planes(&reply)
                .iter()
                .map(|plane| (plane[0] + plane[1] * row[0]).exp())
                .collect_vec();
            odds.iter().map(|own| own / odds.iter().sum::<f64>()).collect_vec()
        });
        assert_eq!([shape(&predicted.score), shape(&reply.fitted)], [[90, 3]; 2]);
        assert_close(&values(&predicted.response), &want.collect_vec(), 1e-12, 0.0, formula);
        let indicators = izip!(values(&reply.fitted), values(&reply.residuals)).map(|(a, b)| a + b);
        let want = table
            .target
            .iter()
            .flat_map(|&class| [0.0, 1.0, 2.0].map(|own| f64::from(own == class)));
        assert_close(
            &indicators.collect_vec(),
            &want.collect_vec(),
            0.0,
            1e-12,
            "fitted plus residuals",
        );
    }
}

#[test]
fn a_path_starts_with_no_coefficients_and_survives_a_class_of_one_row() {
    let mut table = three_classes();
    table.target[0] = 3.0;
    for loss in ["cross_entropy", "crammer_singer"] {
        let settings = json!({"penalized": {"loss": {loss: {}}, "cross_validation": {"folds": 2}, "tolerance": 1e-3}});
        let reply = fit(&table.sparse_request(settings));
        let path = reply.path.clone().unwrap();
        assert_eq!((shape(&path.coefficients), path.intercepts.len()), (vec![100, 4, 3], 400));
        let all = values(&path.coefficients);
        assert!(
            all[..12].iter().all(|b| b.abs() < 0.05)
                && all[all.len() - 12..].iter().any(|b| b.abs() > 0.5)
        );
        let chosen = planes(&reply).iter().flat_map(|plane| plane[1..].to_vec()).collect_vec();
        assert_eq!(all[12 * path.chosen as usize..][..12], chosen);
    }
}

#[test]
fn a_path_too_large_to_report_still_chooses_the_same_penalty() {
    let table = Table::mostly_zero(&mut seeded(2), 60, 400, 4).in_classes(3);
    let validation = json!({"folds": 3, "penalties": [0.2, 0.1, 0.05, 0.02]});
    let mut request = table.sparse_request(
        json!({"penalized": {"loss": {"cross_entropy": {}}, "cross_validation": validation}}),
    );
    let want = fit(&request);
    request.sparse_features.as_mut().unwrap().shape[1] = 400_000;
    let got = fit(&request);
    assert_close(&[got.objective], &[want.objective], 1e-9, 0.0, "objective");
    let bare = pb::Path { intercepts: Vec::new(), coefficients: None, ..want.path.unwrap() };
    assert_eq!(got.path, Some(bare));
}

#[test]
fn what_has_no_minimum_or_no_meaning_is_refused() {
    let table = three_classes();
    let softmax =
        |settings: Value| table.sparse_request(under(json!({"cross_entropy": settings}), 0.1));
    let with_target = |change: &dyn Fn(usize, f64) -> f64| {
        let target = column(
            &table.target.iter().enumerate().map(|(row, &class)| change(row, class)).collect_vec(),
        );
        pb::FitRequest { target, ..softmax(json!({})) }
    };
    let (ones, loss) = (column(&[1.0; 90]), "penalized.loss.cross_entropy");
    // The first feature sets the last class apart, and leaves the others mixed.
    let mut apart = table.clone();
    izip!(&mut apart.rows, &table.target)
        .for_each(|(row, &class)| row[0] = f64::from(class == 2.0));
    let all_apart =
        Table { rows: table.target.iter().map(|&class| vec![class]).collect(), ..table.clone() };
    for (request, field, cause) in [
        (
            all_apart.sparse_request(under(json!({"cross_entropy": {}}), 0.0)),
            "target".into(),
            "separable",
        ),
        (
            with_target(&|row, class| if row == 7 { 0.5 } else { class }),
            "target[7]".to_owned(),
            "whole number",
        ),
        (with_target(&|_, class| class + 1.0), "target".into(), "no row of class 0"),
        (with_target(&|_, _| 0.0), "target".into(), "one class"),
        (
            apart.sparse_request(under(json!({"cross_entropy": {}}), 0.0)),
            "target".into(),
            "separable",
        ),
        (
            table.sparse_request(under(json!({"crammer_singer": {}}), 0.0)),
            "penalized.loss.crammer_singer".into(),
            "penalty",
        ),
        (softmax(json!({"class_weight": [1, 2]})), format!("{loss}.class_weight"), "3 classes"),
        (softmax(json!({"ignore_index": 1})), format!("{loss}.ignore_index"), "weight of 0"),
        (
            softmax(json!({"from_probabilities": true})),
            format!("{loss}.from_probabilities"),
            "logits",
        ),
        (
            pb::FitRequest { offset: ones.clone(), ..softmax(json!({})) },
            "offset".into(),
            "all classes",
        ),
        (pb::FitRequest { precision: ones, ..softmax(json!({})) }, "precision".into(), "residual"),
    ] {
        let (blamed, message) = refusal(&request);
        assert!(blamed == field && message.contains(cause), "{field}: {message}");
    }
}

#[test]
fn a_model_whose_classes_do_not_hold_together_is_refused() {
    let (one, two) = (json!({"coefficients": [1]}), json!({"coefficients": [1, 2]}));
    for (model, field) in [
        (json!({"classes": [one]}), "model.classes"),
        (json!({"classes": [one, two]}), "model.classes[1].coefficients"),
        (json!({"classes": [one, one], "intercept": 1}), "model.classes"),
        (json!({"coefficients": [1], "link": "LINK_SOFTMAX"}), "model.link"),
    ] {
        let request: pb::PredictRequest =
            message(json!({"model": model, "features": {"values": [1]}}));
        assert_eq!(refusal(&request).0, field);
    }
}
