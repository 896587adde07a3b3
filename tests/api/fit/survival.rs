//! Cox's regression. Its numbers are checked against R's among the reference cases.

use itertools::{Itertools, izip};
use lossd::grpc::pb;
use rand::RngExt;
use serde_json::{Value, json};

use super::table::Table;
use crate::support::*;

/// Times whose logarithm falls with the table's target, of which a quarter are censored.
fn outcomes(table: &Table) -> Vec<f64> {
    let rng = &mut seeded(1);
    table.target.iter().flat_map(|risk| [(-risk).exp(), f64::from(rng.random_bool(0.75))]).collect()
}

fn request(table: &Table, outcomes: &[f64], mut settings: Value) -> pb::FitRequest {
    settings["loss"] = json!({"cox": {}});
    let target = Some(pb::Tensor::listed(&[outcomes.len() / 2, 2], outcomes.to_vec()));
    pb::FitRequest { target, ..table.sparse_request(json!({"penalized": settings})) }
}

#[test]
fn a_sparse_fit_balances_the_slopes_that_evaluate_gives() {
    let table = Table::mostly_zero(&mut seeded(2), 80, 300, 5);
    let (outcomes, l1, l2) = (outcomes(&table), 0.005, 0.01);
    let slopes =
        parameters(&fit(&request(&table, &outcomes, json!({"l1": l1, "l2": l2}))))[1..].to_vec();
    let scores = table.rows.iter().map(|row| izip!(row, &slopes).map(|(x, b)| x * b).sum());
    let reply = evaluate(&pb::EvaluateRequest {
        prediction: Some(pb::Tensor::listed(&[1, 80], scores.collect())),
        target: Some(pb::Tensor::listed(&[1, 80, 2], outcomes)),
        ..message(json!({"loss": {"cox": {}}, "gradient": true}))
    });
    assert!(slopes.iter().filter(|&&b| b != 0.0).count() > 10);
    for (column, &b) in slopes.iter().enumerate() {
        let pull: f64 = izip!(&table.rows, values(&reply.gradient))
            .map(|(row, own)| row[column] * own / 80.0)
            .sum();
        let left = if b == 0.0 { pull.abs() - l1 } else { (pull + l2 * b + l1.copysign(b)).abs() };
        assert!(left < 1e-6, "{column}: {left}");
    }
}

#[test]
fn only_the_order_of_the_times_counts_and_gaps_can_be_skipped() {
    let table = Table::mostly_zero(&mut seeded(3), 60, 2, 3);
    let mut outcomes = outcomes(&table);
    let want = fit(&request(&table.select(1..60), &outcomes[2..], json!({})));
    outcomes.iter_mut().step_by(2).for_each(|time| *time = time.ln() - 7.0);
    outcomes[1] = f64::NAN;
    let got = fit(&pb::FitRequest { skip_missing: true, ..request(&table, &outcomes, json!({})) });
    assert_eq!((&got.skipped_rows[..], got.standard_errors.len()), (&[0][..], 2));
    assert_close(&parameters(&got), &parameters(&want), 1e-10, 0.0, "the other rows' fit");
}

#[test]
fn what_has_no_minimum_or_no_meaning_is_refused() {
    let table = Table::mostly_zero(&mut seeded(4), 60, 2, 3);
    let outcomes = outcomes(&table);
    let changed = |change: &dyn Fn(usize, f64) -> f64| {
        request(
            &table,
            &outcomes.iter().enumerate().map(|(place, &own)| change(place, own)).collect_vec(),
            json!({}),
        )
    };
    // The group that the first feature marks has no event.
    let mut spared = table.clone();
    izip!(&mut spared.rows, outcomes.chunks(2)).for_each(|(row, own)| row[0] = 1.0 - own[1]);
    let columns = [
        numbers_named("t", &[1.0, 2.0, 3.0]),
        numbers_named("status", &[1.0, 2.0, 2.0]),
        numbers_named("x", &[0.0, 1.0, 0.5]),
    ];
    let cox = |formula| pb::FitRequest {
        estimator: changed(&|_, own| own).estimator,
        ..formula_request(formula, &columns)
    };
    for (request, field, cause) in [
        (
            changed(&|place, own| if place == 9 { 2.0 } else { own }),
            "target[4][1]",
            "1 for an event",
        ),
        (changed(&|place, own| if place % 2 == 1 { 0.0 } else { own }), "target", "no event"),
        (
            pb::FitRequest { target: column(&[1.0; 60]), ..changed(&|_, own| own) },
            "target",
            "[60, 2]",
        ),
        (request(&spared, &outcomes, json!({})), "target", "no minimum"),
        (cox("Surv(t, status) ~ x"), "table[1].status", "status == 2"),
        (cox("t ~ x"), "formula", "Surv(time, event)"),
        (formula_request("Surv(t, status) ~ x", &columns), "formula", "cox"),
    ] {
        let (blamed, message) = refusal(&request);
        assert!(blamed == field && message.contains(cause), "{field}, {blamed}: {message}");
    }
}
