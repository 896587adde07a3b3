//! `penalized` and `quantile`: minima are checked by their optimality conditions.

use itertools::Itertools;
use lossd::Reason;
use lossd::grpc::{catalogue, pb};
use rand::RngExt;
use serde_json::{Map, Value, json};

use super::certificate::{BALANCED, Claim};
use super::{degenerate::refusal, table::Table};
use crate::support::*;

/// Every convex pointwise loss, with a table whose targets suit it.
fn convex_losses(rng: &mut Rng, count: usize, width: usize) -> Vec<(Value, Table)> {
    let losses =
        catalogue().iter().filter(|loss| loss.convex && loss.argument() != pb::Argument::Rows);
    let cases = losses.map(|loss| {
        let widths = loss.parameters.iter().filter(|parameter| {
            ["delta", "epsilon", "beta", "c"].contains(&parameter.name.as_str())
                || loss.name == "laplace_kl"
        });
        let parameters: Map<_, _> =
            widths.map(|parameter| (parameter.name.clone(), json!(0.4))).collect();
        let mut table = Table::normal(rng, count, width);
        for (row, (y, error)) in
            table.rows.iter().zip(table.target.iter_mut().zip(normals(rng, count)))
        {
            let score = 0.3 + row[0] - 0.5 * row[1] + 1.5 * error;
            *y = match loss.argument() {
                _ if loss.binary_labels => f64::from(score > 0.0),
                pb::Argument::Residual => score,
                _ => (0.5 * score).exp(),
            };
        }
        (json!({&loss.name: parameters}), table)
    });
    cases.collect()
}

fn objective(loss: &Value, table: &Table, (l1, l2): (f64, f64), at: &[f64]) -> f64 {
    let scores = table
        .rows
        .iter()
        .map(|row| at[0] + row.iter().zip(&at[1..]).map(|(x, b)| x * b).sum::<f64>())
        .collect_vec();
    let request = pb::EvaluateRequest {
        prediction: column(&scores),
        target: column(&table.target),
        ..message(json!({"loss": loss}))
    };
    evaluate(&request).loss + at[1..].iter().map(|b| l1 * b.abs() + l2 / 2.0 * b * b).sum::<f64>()
}

fn assert_minimum(loss: &Value, table: &Table, penalties: (f64, f64)) -> Vec<f64> {
    let reply =
        fit(&table
            .request(&json!({"penalized": {"loss": loss, "l1": penalties.0, "l2": penalties.1}})));
    let (best, what) =
        (parameters(&reply), format!("{loss} {penalties:?} on {} rows", table.rows.len()));
    let least = objective(loss, table, penalties, &best);
    assert_close(&[reply.objective], &[least], 1e-9, 1e-12, &what);
    let (weights, (l1, l2)) = (&vec![1.0; table.rows.len()], penalties);
    let claim = Claim { table, weights, loss, scale: None, l1, l2, parameters: &best };
    assert!(claim.imbalance() <= BALANCED, "{what}");
    best
}

#[test]
fn every_convex_loss_is_minimised_with_each_kind_of_penalty() {
    let mut rng = seeded(1);
    for (count, width) in [(80, 4), (5_000, 3), (25, 100)] {
        let mut zeros = 0;
        for (loss, table) in convex_losses(&mut rng, count, width) {
            for penalties in [(0.05, 0.0), (0.0, 0.1), (0.02, 0.01), (0.0, 0.0)]
                .into_iter()
                .take(if count > width { 4 } else { 3 })
            {
                let best = assert_minimum(&loss, &table, penalties);
                if penalties.0 > 0.0 {
                    // A solver that only approached the lasso's zeros would leave them tiny.
                    let tiny = |b: &f64| *b != 0.0 && b.abs() < 1e-7;
                    assert!(!best[1..].iter().any(tiny), "{loss} on {count} rows: {best:?}");
                    zeros += best[1..].iter().filter(|b| **b == 0.0).count();
                }
                if penalties.1 == 0.0 && width > count {
                    assert!(best.iter().filter(|b| **b != 0.0).count() <= count, "{loss}");
                }
            }
        }
        assert!(zeros >= 10, "only {zeros} coefficients were 0 on {count} rows");
    }
}

#[test]
fn a_width_far_below_the_targets_scale_still_converges() {
    let mut table = Table::normal(&mut seeded(2), 300, 5);
    table.target.iter_mut().for_each(|y| *y *= 1e6);
    let median = parameters(&fit(&table.request(&json!({"quantile": {}}))));
    for loss in [
        json!({"huber": {"delta": 1}}),
        json!({"log_cosh": {}}),
        json!({"pseudo_huber": {"delta": 1}}),
    ] {
        assert_close(
            &parameters(&fit(&table.request(&json!({"penalized": {"loss": loss}})))),
            &median,
            1e-3,
            0.0,
            &loss,
        );
    }
}

#[test]
fn a_quantile_plane_passes_through_p_rows_and_splits_the_rest() {
    for (count, tau) in itertools::iproduct!([50, 30_000], [0.02, 0.5, 0.9]) {
        let table = Table::contaminated(&mut seeded(3), count, 3);
        let residuals = values(
            &fit(&table.request(&json!({"quantile": {"tau": tau}, "diagnostics": true}))).residuals,
        );
        let (below, on) = (
            residuals.iter().filter(|r| **r < -1e-12).count() as f64,
            residuals.iter().filter(|r| r.abs() <= 1e-12).count() as f64,
        );
        assert!(
            on == 4.0 && (below..=below + on).contains(&(tau * count as f64)),
            "{count} rows at {tau}: {below} below, {on} on"
        );
    }
}

#[test]
fn many_tied_rows_give_the_quantiles_of_their_groups() {
    let mut rng = seeded(4);
    let rows = (0..20_000).map(|row| vec![f64::from(row % 2)]).collect_vec();
    let target = rows.iter().map(|row| f64::from(rng.random_range(0..3)) + 5.0 * row[0]).collect();
    let reply = fit(&Table { rows, target }.request(&json!({"quantile": {}})));
    assert_close(&parameters(&reply), &[1.0, 5.0], 0.0, 1e-12, "medians");
}

#[test]
fn a_loss_with_no_minimum_is_refused_until_it_has_a_penalty() {
    let (mut rng, logistic) = (seeded(5), json!({"binary_cross_entropy": {}}));
    let labelled = |rng: &mut Rng, label: fn(&mut [f64], f64) -> f64| {
        let mut table = Table::normal(rng, 200, 3);
        table.target = table
            .rows
            .iter_mut()
            .zip(normals(rng, 200))
            .map(|(row, error)| label(row, error))
            .collect();
        table
    };
    let separable = labelled(&mut rng, |row, _| f64::from(row[0] + row[1] > 0.2));
    // One level of a dummy is all zeros, and the rest overlap.
    let partly = labelled(&mut rng, |row, error| {
        row[2] = f64::from(row[2] > 1.0);
        f64::from(row[2] == 0.0 && row[0] + error > 0.0)
    });
    let cases = [
        (&separable, logistic.clone()),
        (&separable, json!({"exponential": {}})),
        (&partly, logistic.clone()),
        (&partly, json!({"poisson": {}})),
    ];
    for (table, loss) in cases {
        let error = refusal(&table.request(&json!({"penalized": {"loss": loss}})));
        assert!(
            error.reason() == Reason::NoMinimum && error.to_string().contains("separable"),
            "{loss}: {error}"
        );
        assert_minimum(&loss, table, (0.0, 1e-6));
    }
    let one_class =
        labelled(&mut rng, |_, _| 1.0).request(&json!({"penalized": {"loss": logistic, "l2": 1}}));
    assert_eq!(refusal(&one_class).reason(), Reason::NoMinimum);
    for loss in ["hinge", "squared_hinge"] {
        assert!(
            fit(&separable.request(&json!({"penalized": {"loss": {loss: {}}}}))).objective < 1e-12,
            "{loss} reaches 0"
        );
    }
}

#[test]
fn the_best_subset_is_the_one_that_trying_all_of_them_finds() {
    let mut rng = seeded(6);
    for (loss, mut table) in convex_losses(&mut rng, 60, 7) {
        // A decoy that forward selection takes first.
        table.rows.iter_mut().for_each(|row| row[6] = row[0] - 0.5 * row[1] + 0.4 * row[6]);
        let request = |table: &Table, most: Option<u32>| {
            table.request(&json!({"penalized": {"loss": loss, "l2": 1e-3, "max_nonzero": most}}))
        };
        let subsets = (0..7).combinations(2).map(|columns| {
            let rows =
                table.rows.iter().map(|row| columns.iter().map(|&j| row[j]).collect()).collect();
            fit(&request(&Table { rows, ..table.clone() }, None)).objective
        });
        let reply = fit(&request(&table, Some(2)));
        assert_close(
            &[reply.objective],
            &[subsets.fold(f64::INFINITY, f64::min)],
            1e-9,
            0.0,
            &loss,
        );
        assert_eq!(reply.subset_search(), pb::SubsetSearch::Exact);
        assert!(parameters(&fit(&request(&table, Some(0))))[1..].iter().all(|b| *b == 0.0));
    }
}

#[test]
fn among_many_features_a_local_search_finds_the_few_that_matter_and_says_so() {
    let mut table = Table::normal(&mut seeded(7), 120, 400);
    table.rows.iter_mut().for_each(|row| row[399] = row[10] + row[20] + 0.7 * row[399]);
    table.target = table
        .rows
        .iter()
        .zip(normals(&mut seeded(8), 120))
        .map(|(row, error)| row[10] + row[20] - row[30] + row[40] + 0.1 * error)
        .collect();
    let reply =
        fit(&table
            .request(&json!({"penalized": {"loss": {"squared_error": {}}, "max_nonzero": 4}})));
    assert_eq!(
        parameters(&reply)[1..].iter().positions(|b| *b != 0.0).collect_vec(),
        [10, 20, 30, 40]
    );
    assert_eq!(reply.subset_search(), pb::SubsetSearch::Local);
}

#[test]
fn what_an_estimator_cannot_take_is_refused_by_name() {
    let table = Table::normal(&mut seeded(9), 20, 2);
    let cases = [
        (json!({"penalized": {}}), "penalized.loss"),
        (json!({"penalized": {"loss": {"huber": {}}}}), "penalized.loss.huber.delta"),
        (json!({"penalized": {"loss": {"smooth_l1": {}}}}), "penalized.loss.smooth_l1.beta"),
        (json!({"penalized": {"loss": {"laplace_kl": {}}}}), "penalized.loss.laplace_kl.alpha"),
        (json!({"isotonic": {"loss": {"barron": {}}}}), "isotonic.loss.barron.c"),
        (json!({"penalized": {"loss": {"cauchy": {}}}}), "penalized.loss.cauchy"),
        (json!({"penalized": {"loss": {"squared_error": {}}, "l1": -1}}), "penalized.l1"),
        (json!({"penalized": {"loss": {"hinge": {}}}}), "target[0]"),
        (
            json!({"penalized": {"loss": {"poisson": {}}}, "precision": {"values": vec![1; 20]}}),
            "precision",
        ),
        (json!({"quantile": {"tau": 1}}), "quantile.tau"),
        (json!({"m": {"loss": {"hinge": {}}}}), "m.loss.hinge"),
        (json!({"m": {"loss": {"cauchy": {}}, "scale": "SCALE_JOINT"}}), "m.scale"),
        (json!({"isotonic": {}}), "features"),
        (json!({"isotonic": {"loss": {"hinge": {}}}}), "isotonic.loss.hinge"),
    ];
    for (request, field) in cases {
        assert_eq!(refusal(&table.request(&request)).field(), Some(field));
    }
}
