//! An unpenalised fit changes with its data only as the algebra says.

use lossd::grpc::{Call, pb};
use lossd::numeric::{Context, Isa};
use rand::{RngExt, seq::SliceRandom};
use serde_json::Value;

use super::{equivariant_estimators, table::Table};
use crate::support::*;

fn for_every_estimator(seed: u64, mut check: impl FnMut(&Value, Table, &mut Rng)) {
    let mut rng = seeded(seed);
    for (estimator, (count, width)) in
        itertools::iproduct!(equivariant_estimators(), [(41, 2), (300, 8)])
    {
        let table = Table::contaminated(&mut rng, count, width);
        check(&estimator, table, &mut rng);
    }
}

fn summary(reply: &pb::FitResponse) -> Vec<f64> {
    [parameters(reply), reply.standard_errors.clone(), vec![reply.scale]].concat()
}

#[test]
fn shifting_and_rescaling_carry_through() {
    for_every_estimator(1, |estimator, table, rng| {
        let before = fit(&table.request(estimator));
        let width = table.rows[0].len();
        let maps: Vec<(f64, f64)> = (0..=width)
            .map(|column| {
                (
                    10_f64.powi(rng.random_range(-60..60)) * if column == 1 { -1.0 } else { 1.0 },
                    rng.random_range(-1e6..1e6),
                )
            })
            .collect();
        let moved = |x: f64, (factor, shift): (f64, f64)| (x + shift) * factor;
        let rows = table
            .rows
            .iter()
            .map(|row| row.iter().zip(&maps[1..]).map(|(&x, &map)| moved(x, map)).collect())
            .collect();
        let target = table.target.iter().map(|&y| moved(y, maps[0])).collect();
        let after = fit(&Table { rows, target }.request(estimator));

        let (unit, mut back, mut errors) =
            (maps[0].0, parameters(&after), after.standard_errors.clone());
        back[0] = back[0] / unit - maps[0].1;
        for column in 1..=width {
            back[column] *= maps[column].0 / unit;
            errors
                .get_mut(column)
                .into_iter()
                .for_each(|error| *error *= (maps[column].0 / unit).abs());
            back[0] += back[column] * maps[column].1;
        }
        assert_close(&back, &parameters(&before), 0.0, 1e-6, estimator);
        let slopes = 1.min(errors.len())..;
        assert_close(
            &errors[slopes.clone()],
            &before.standard_errors[slopes],
            1e-6,
            0.0,
            estimator,
        );
        assert_close(&[after.scale / unit], &[before.scale], 1e-6, 0.0, estimator);
        assert_eq!(after.outliers, before.outliers);
    });
}

#[test]
fn nearly_collinear_columns_give_the_fit_of_their_orthogonal_twins() {
    for_every_estimator(2, |estimator, table, _| {
        let before = fit(&table.request(estimator));
        let mut close = table.clone();
        close.rows.iter_mut().for_each(|row| row[1] = row[0] + 1e-7 * row[1]);
        let after = fit(&close.request(estimator));
        let mut back = parameters(&after);
        (back[1], back[2]) = (back[1] + back[2], back[2] * 1e-7);
        assert_close(&back, &parameters(&before), 0.0, 1e-5, estimator);
        for (after, before) in
            after.standard_errors.iter().zip(&before.standard_errors).skip(2).take(1)
        {
            assert_close(&[after * 1e-7], &[*before], 1e-5, 0.0, estimator);
        }
    });
}

#[test]
fn row_order_does_not_matter() {
    for_every_estimator(3, |estimator, table, rng| {
        let mut order: Vec<usize> = (0..table.rows.len()).collect();
        order.shuffle(rng);
        let (before, after) =
            (fit(&table.request(estimator)), fit(&table.select(order.clone()).request(estimator)));
        assert_close(&summary(&after), &summary(&before), 1e-7, 1e-8, estimator);
        let mut outliers: Vec<u32> =
            after.outliers.iter().map(|&row| order[row as usize] as u32).collect();
        outliers.sort_unstable();
        assert_eq!(outliers, before.outliers);
    });
}

#[test]
fn weights_are_counts_and_weightless_rows_may_hold_anything() {
    for_every_estimator(4, |estimator, mut table, rng| {
        let counts: Vec<usize> = table.rows.iter().map(|_| rng.random_range(0..4)).collect();
        let repeated =
            table.select(counts.iter().enumerate().flat_map(|(row, &count)| vec![row; count]));
        for (row, junk) in
            (0..counts.len()).filter(|&row| counts[row] == 0).zip([f64::NAN, f64::INFINITY, 1e308])
        {
            table.rows[row][0] = junk;
        }
        let weight = column(&counts.iter().map(|&count| count as f64).collect::<Vec<_>>());
        let weighted =
            fit(&pb::FitRequest { weight, diagnostics: true, ..table.request(estimator) });
        assert_close(
            &summary(&weighted),
            &summary(&fit(&repeated.request(estimator))),
            1e-7,
            1e-8,
            estimator,
        );
    });
}

#[test]
fn precision_scales_the_row_by_its_root() {
    for_every_estimator(5, |estimator, table, rng| {
        let roots: Vec<f64> = table.rows.iter().map(|_| rng.random_range(100.0..300.0)).collect();
        let precision = column(&roots.iter().map(|root| root * root).collect::<Vec<_>>());
        let got = fit(&pb::FitRequest { precision, ..table.request(estimator) });
        let rows = table
            .rows
            .iter()
            .zip(&roots)
            .map(|(row, root)| [1.0].iter().chain(row).map(|x| x * root).collect())
            .collect();
        let target = table.target.iter().zip(&roots).map(|(y, root)| y * root).collect();
        let want = fit(&pb::FitRequest {
            no_intercept: true,
            ..Table { rows, target }.request(estimator)
        });
        assert_close(&summary(&got), &summary(&want)[1..], 1e-7, 1e-8, estimator);
        assert_eq!(got.outliers, want.outliers);
    });
}

#[test]
fn skipped_rows_leave_the_other_rows_their_indices() {
    for_every_estimator(6, |estimator, mut table, _| {
        let kept: Vec<usize> = (0..table.rows.len()).filter(|row| ![1, 7].contains(row)).collect();
        let want = fit(&pb::FitRequest {
            diagnostics: true,
            ..table.select(kept.clone()).request(estimator)
        });
        (table.rows[1][1], table.target[7]) = (f64::NAN, f64::NAN);
        let got = fit(&pb::FitRequest {
            diagnostics: true,
            skip_missing: true,
            ..table.request(estimator)
        });
        let outliers = want.outliers.iter().map(|&row| kept[row as usize] as u32).collect();
        assert_eq!(got, pb::FitResponse { skipped_rows: vec![1, 7], outliers, ..want });
    });
}

#[test]
fn threads_change_no_bit_and_instruction_sets_only_the_last() {
    let table = Table::contaminated(&mut seeded(7), 40_000, 7);
    for estimator in equivariant_estimators() {
        let request = table.request(&estimator);
        let serial = request.answer(&Context::default().serial()).unwrap();
        assert!(on_threads(3, || fit(&request)) == serial, "{estimator}");
        for &isa in &Isa::available()[1..] {
            assert_close(
                &summary(&request.answer(&Context::default().with_isa(isa)).unwrap()),
                &summary(&serial),
                1e-7,
                0.0,
                isa.name(),
            );
        }
    }
}
