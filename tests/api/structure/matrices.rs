//! Matrix completion and barycenters.

use itertools::{Itertools, iproduct, izip};
use lossd::Reason;
use lossd::grpc::pb;
use rand::RngExt;
use serde_json::json;

use super::{answer, assert_refused, root_mean_square};
use crate::support::*;

/// A third of a matrix of rank 3, with noise of 0.1 and every 20th cell wild. Also the whole truth.
fn low_rank(unit: f64) -> (pb::CompleteRequest, Vec<f64>) {
    let mut rng = seeded(1);
    let (left, right, noise) =
        (normals(&mut rng, 3 * 150), normals(&mut rng, 3 * 100), normals(&mut rng, 15_000));
    let at = |&(row, column): &(usize, usize)| {
        unit * (7.0 + (0..3).map(|k| left[3 * row + k] * right[3 * column + k]).sum::<f64>())
    };
    let all = iproduct!(0..150, 0..100).collect_vec();
    let known = all.iter().copied().filter(|_| rng.random_bool(1.0 / 3.0)).collect_vec();
    let seen = izip!(0.., &known, noise).map(|(place, cell, noise)| {
        at(cell) + unit * (0.1 * noise + if place % 20 == 0 { 25.0 } else { 0.0 })
    });
    let places = |cells: &[(usize, usize)]| {
        let (rows, columns): (Vec<f64>, Vec<f64>) =
            cells.iter().map(|&(row, column)| (row as f64, column as f64)).unzip();
        (column(&rows), column(&columns))
    };
    let ((rows, columns), (query_rows, query_columns)) = (places(&known), places(&all));
    let values = column(&seen.collect_vec());
    let request = pb::CompleteRequest {
        shape: vec![150, 100],
        rows,
        columns,
        values,
        query_rows,
        query_columns,
        ..Default::default()
    };
    (request, all.iter().map(at).collect())
}

#[test]
fn a_matrix_with_wild_cells_is_recovered_to_its_noise_in_any_unit() {
    for (unit, smoothed_rank) in [(1.0, false), (1e-8, false), (1e9, true)] {
        let (request, truth) = low_rank(unit);
        let reply = answer(&pb::CompleteRequest { smoothed_rank, ..request.clone() });
        let error = root_mean_square(
            izip!(values(&reply.predictions), &truth).map(|(got, want)| (got - want) / unit),
        );
        // Least squares on the clean cells at the true rank would have 0.04. The nuclear norm also shrinks.
        assert!(error < if smoothed_rank { 0.06 } else { 0.2 }, "{error} in units of {unit}");
        let wild = (0..values(&request.values).len() as u32).step_by(20).collect_vec();
        assert!(
            wild.iter().all(|cell| reply.outliers.contains(cell))
                && reply.outliers.len() <= wild.len() + 2
        );
        let (rank, left, right) = (reply.rank as usize, values(&reply.left), values(&reply.right));
        let corner =
            reply.offset + izip!(&left[..rank], &right[..rank]).map(|(a, b)| a * b).sum::<f64>();
        assert_close(&[corner], &values(&reply.predictions)[..1], 1e-9, 0.0, "the factors");
    }
}

/// A request for all cells of a matrix, of which the `known` ones are given as (row, column, value).
fn request_for(shape: [usize; 2], known: &[(usize, usize, f64)]) -> pb::CompleteRequest {
    let list =
        |entry: fn(&(usize, usize, f64)) -> f64| column(&known.iter().map(entry).collect_vec());
    let (rows, columns): (Vec<f64>, Vec<f64>) = iproduct!(0..shape[0], 0..shape[1])
        .map(|(row, column)| (row as f64, column as f64))
        .unzip();
    pb::CompleteRequest {
        shape: shape.map(|side| side as u32).to_vec(),
        rows: list(|cell| cell.0 as f64),
        columns: list(|cell| cell.1 as f64),
        values: list(|cell| cell.2),
        query_rows: column(&rows),
        query_columns: column(&columns),
        ..Default::default()
    }
}

/// The row-major `offset + left right'`.
fn whole(reply: &pb::CompleteResponse) -> Vec<f64> {
    let (rank, left, right) = (reply.rank as usize, values(&reply.left), values(&reply.right));
    iproduct!(left.chunks(rank), right.chunks(rank))
        .map(|(left, right)| reply.offset + izip!(left, right).map(|(a, b)| a * b).sum::<f64>())
        .collect()
}

const LEVELS: [f64; 6] = [0.0, 3e-9, 1.7e9, -40.0, 5.0, 1e3];
const UNITS: [f64; 6] = [1.0, 1e-9, 1e6, -3.0, 0.01, 200.0];

/// 300 rows with a sixth of the cells hidden, and all cells in units of their columns. Five columns are
/// one factor plus noise of 0.2, and the last is noise alone. Row 300 and column 6 have no cell.
fn table() -> (Vec<(usize, usize, f64)>, Vec<f64>) {
    let mut rng = seeded(2);
    let (factor, noise) = (normals(&mut rng, 300), normals(&mut rng, 1_800));
    let standard = izip!(iproduct!(0..300, 0..6), noise)
        .map(|((row, column), noise)| if column < 5 { factor[row] + 0.2 * noise } else { noise })
        .collect_vec();
    let known = izip!(iproduct!(0..300, 0..6), &standard)
        .filter(|((row, column), _)| (row + column) % 6 != 0)
        .map(|((row, column), value)| (row, column, LEVELS[column] + UNITS[column] * value));
    (known.collect(), standard)
}

#[test]
fn each_column_of_a_table_is_filled_in_its_own_level_and_unit() {
    let (mut known, standard) = table();
    let wild = known.iter().position(|cell| (cell.0, cell.1) == (10, 1)).unwrap();
    known[wild].2 += 30.0 * UNITS[1];
    let reply = answer(&request_for([301, 7], &known));
    let (predicted, product) = (values(&reply.predictions), whole(&reply));
    for (column, level, unit) in izip!(0.., LEVELS, UNITS) {
        let at = |cells: &[f64], row: usize| (cells[7 * row + column] - level) / unit;
        let hidden = (0..300).filter(|row| (row + column) % 6 == 0);
        let error =
            root_mean_square(hidden.map(|row| at(&predicted, row) - standard[6 * row + column]));
        // The best possible errors are 0.22 and 1, and a column's mean has 1.
        assert!(error < if column < 5 { 0.35 } else { 1.25 }, "{error} in column {column}");
        // An empty row gets the median, whose standard error is 0.08.
        assert!(at(&predicted, 300).abs() < 0.3);
        assert!((0..301).all(|row| (at(&product, row) - at(&predicted, row)).abs() < 1e-9));
    }
    assert_close(&values(&reply.units)[..6], &UNITS.map(f64::abs), 0.3, 0.0, "units");
    assert_eq!(reply.outliers, [wild as u32]);
}

#[test]
fn a_column_that_is_the_sum_of_two_others_is_filled_from_them() {
    for seed in 0..4 {
        let mut rows = normals(&mut seeded(seed), 5 * 200);
        rows.chunks_mut(5).for_each(|row| row[4] = row[0] + row[1]);
        let is_hidden = |place: usize| place % 15 == 4;
        let known = izip!(0.., &rows).filter(|(place, _)| !is_hidden(*place));
        let known = known.map(|(place, &value)| (place / 5, place % 5, value)).collect_vec();
        let predicted = values(&answer(&request_for([200, 5], &known)).predictions);
        let errors = (0..1_000)
            .filter(|&place| is_hidden(place))
            .map(|place| predicted[place] - rows[place]);
        // The column's mean has 1.4.
        let error = root_mean_square(errors);
        assert!(error < 0.7, "{error}");
    }
}

#[test]
fn rows_that_differ_by_a_factor_get_no_effect_that_swamps_a_small_column() {
    for seed in 0..8 {
        let mut rng = seeded(seed);
        let (sizes, noise) = (normals(&mut rng, 150), normals(&mut rng, 750));
        let table = izip!(iproduct!(sizes, [1.0, 5.0, 10.0, 30.0, 50.0]), noise)
            .map(|((size, growth), noise)| growth * (5.0 * size + 0.3 * noise).exp())
            .collect_vec();
        let known = izip!(0.., &table).filter(|_| rng.random_bool(0.85));
        let known = known.map(|(place, &value)| (place / 5, place % 5, value)).collect_vec();
        let predicted = values(&answer(&request_for([150, 5], &known)).predictions);
        let first_column = |cells: &[f64]| root_mean_square(cells.iter().copied().step_by(5));
        // An effect would lift the first column to the middle one, which is ten times as large.
        let ratio = first_column(&predicted) / first_column(&table);
        assert!(ratio < 3.0, "{ratio}");
    }
}

#[test]
fn sparse_ratings_are_as_good_as_the_best_row_and_column_effects() {
    let (mut rng, shape, spreads) = (seeded(3), [400, 200], [0.5, 0.7]);
    let effects = [0, 1].map(|axis| {
        normals(&mut rng, shape[axis]).iter().map(|value| spreads[axis] * value).collect_vec()
    });
    let truth = |row: usize, column: usize| 3.0 + effects[0][row] + effects[1][column];
    // The last row and the last column have no cell.
    let known = normals(&mut rng, 2_400).into_iter().map(|noise| {
        let (row, column) = (rng.random_range(0..399), rng.random_range(0..199));
        (row, column, truth(row, column) + noise)
    });
    let known = known.collect_vec();
    // The best linear unbiased predictor, from the true mean and variances.
    let mut best = shape.map(|side| vec![0.0; side]);
    for axis in [0, 1].repeat(30) {
        let mut sums = vec![(0.0, spreads[axis].powi(-2)); shape[axis]];
        for &(row, column, value) in &known {
            let place = [row, column];
            sums[place[axis]].0 += value - 3.0 - best[1 - axis][place[1 - axis]];
            sums[place[axis]].1 += 1.0;
        }
        best[axis] = sums.iter().map(|(sum, count)| sum / count).collect();
    }
    let reply = answer(&request_for(shape, &known));
    let predicted = values(&reply.predictions);
    assert_close(&whole(&reply), &predicted, 0.0, 1e-12, "the factors");
    assert!(reply.units.is_none() && reply.outliers.is_empty());
    let error = |guess: &dyn Fn(usize, usize) -> f64| {
        root_mean_square(iproduct!(0..400, 0..200).map(|(i, j)| guess(i, j) - truth(i, j)))
    };
    let ratio =
        error(&|i, j| predicted[200 * i + j]) / error(&|i, j| 3.0 + best[0][i] + best[1][j]);
    // Huber's loss costs 2.5% on normal noise, and the variances are estimated.
    assert!(ratio < 1.1, "{ratio}");
    // An empty line has no effect of its own, and keeps those of the lines that cross it.
    let row = root_mean_square((0..200).map(|j| predicted[200 * 399 + j] - 3.0 - best[1][j]));
    let column = root_mean_square((0..400).map(|i| predicted[200 * i + 199] - 3.0 - best[0][i]));
    assert!(row < spreads[1] / 3.0 && column < spreads[0] / 3.0, "{row} and {column}");
}

#[test]
fn levels_and_effects_count_towards_max_rank() {
    let (matrix, truth) = low_rank(1.0);
    let table = request_for([300, 6], &table().0);
    for (request, most, smoothed_rank) in iproduct!([&matrix, &table], 1..=3, [false, true]) {
        let request =
            pb::CompleteRequest { max_rank: Some(most), smoothed_rank, ..request.clone() };
        let reply = answer(&request);
        assert!(reply.rank <= most && shape(&reply.left)[1] == reply.rank as usize);
    }
    // Effects do not take the place of components that are worth more.
    let reply = answer(&pb::CompleteRequest { max_rank: Some(3), ..matrix });
    let error = root_mean_square(izip!(whole(&reply), truth).map(|(got, want)| got - want));
    assert!(error < 0.2, "{error}");
}

#[test]
fn a_constant_matrix_has_rank_zero_and_no_outliers() {
    let (request, _) = low_rank(1.0);
    let reply = answer(&pb::CompleteRequest {
        values: column(&vec![4.0; values(&request.values).len()]),
        ..request
    });
    assert!(
        reply.rank == 0
            && reply.outliers.is_empty()
            && values(&reply.predictions).iter().all(|&value| value == 4.0)
    );
}

#[test]
fn completion_gives_the_same_bits_on_any_number_of_threads() {
    let (request, _) = low_rank(1.0);
    assert!(on_threads(1, || answer(&request)) == on_threads(3, || answer(&request)));
}

#[test]
fn bad_cells_and_settings_are_refused_by_their_field() {
    let (good, _) = low_rank(1.0);
    for (request, reason, field) in [
        (
            pb::CompleteRequest { shape: vec![150, 4_000_000_000], ..good.clone() },
            Reason::LimitExceeded,
            "shape",
        ),
        (pb::CompleteRequest { penalty: Some(1.0), ..good.clone() }, Reason::MissingField, "delta"),
        (
            pb::CompleteRequest { query_rows: None, ..good.clone() },
            Reason::MissingField,
            "query_rows",
        ),
        (
            pb::CompleteRequest { max_rank: Some(0), ..good.clone() },
            Reason::InvalidParameter,
            "max_rank",
        ),
        (pb::CompleteRequest { columns: column(&[0.0]), ..good }, Reason::ShapeMismatch, "columns"),
    ] {
        assert_refused(&request, reason, field);
    }
}

fn bump(center: f64, unit: f64) -> pb::Tensor {
    let heights = (0..60).map(|step| unit * (-(f64::from(step) - center).powi(2) / 8.0).exp());
    column(&heights.collect_vec()).unwrap()
}

#[test]
fn the_average_of_shifted_bumps_keeps_their_height_in_any_unit() {
    let average = |unit: f64| {
        let series = [22.0, 26.0, 30.0, 34.0, 38.0].map(|center| bump(center, unit)).to_vec();
        let reply = answer(&pb::BarycenterRequest { series, ..Default::default() });
        values(&reply.barycenter).iter().map(|value| value / unit).collect_vec()
    };
    let height = average(1.0).into_iter().fold(0.0, f64::max);
    // The plain mean is a quarter as high.
    assert!((0.8..1.1).contains(&height), "{height}");
    assert_close(&average(1e6), &average(1.0), 0.0, 1e-3, "units");
}

#[test]
fn series_that_cannot_be_averaged_are_refused_by_their_place() {
    let request =
        |settings| pb::BarycenterRequest { series: vec![bump(20.0, 1.0); 2], ..message(settings) };
    assert_refused(
        &request(json!({"weight": {"values": [1, -1]}})),
        Reason::InvalidValue,
        "weight[1]",
    );
    assert_refused(&request(json!({"length": 4_000_000_000_u32})), Reason::LimitExceeded, "series");
    let mut holed = request(json!({}));
    holed.series[1].values[3] = f64::NAN;
    assert_refused(&holed, Reason::InvalidValue, "series[1][3]");
}
