//! Tables so large that a fit takes another way through them.

use itertools::{Itertools, izip};
use lossd::fit::{
    CrossValidation, CurveEstimator, Data, Estimator, Folds, Formula, MEstimator, Options,
    PenalizedEstimator, PerRow, fit,
};
use lossd::loss::{Hinge, SquaredError};
use lossd::numeric::{Context, Dtype, Tensor};
use ndarray::ArrayView2;
use rand::RngExt;

use crate::support::{assert_close, normals, seeded};

#[test]
fn a_matrix_that_is_read_in_place_gives_the_fit_of_its_copy() {
    let (rows, width, rng) = (100_000, 43, &mut seeded(1));
    let mut cells = (0..rows * width).map(|_| rng.random::<f64>()).collect_vec();
    let noise = normals(rng, rows);
    let y = izip!(cells.chunks(width), noise).map(|(row, z)| row[0] - row[42] + z).collect_vec();
    let precision = (0..rows).map(|row| 1.0 + (row % 3) as f64).collect_vec();
    cells[777 * width + 5] = f64::NAN;
    let narrow = cells.iter().map(|&cell| cell as f32).collect_vec();
    let lasso = PenalizedEstimator {
        cross_validation: Some(CrossValidation {
            penalties: [0.01, 0.001].into(),
            folds: Folds::Random(Some(2)),
            ..CrossValidation::default()
        }),
        ..PenalizedEstimator::new(SquaredError)
    };
    let huber = Estimator::M(MEstimator::default());
    for (estimator, dtype, bytes) in [
        (&huber, Dtype::Float64, bytemuck::cast_slice::<_, u8>(&cells)),
        (&huber, Dtype::Float32, bytemuck::cast_slice(&narrow)),
        (&Estimator::Penalized(lasso), Dtype::Float64, bytemuck::cast_slice(&cells)),
    ] {
        // A fit may outlive borrowed bytes, so it copies those.
        let borrowed = Tensor::new(&[rows, width], dtype, bytes).unwrap();
        let shared = Tensor::shared(&[rows, width], dtype, bytes.to_vec().into()).unwrap();
        let [of_copy, in_place] = [borrowed, shared].map(|features| {
            let per_row = PerRow { precision: Some(precision[..].into()), ..PerRow::default() };
            let data = Data { per_row, skip_missing: true, ..Data::new(features, &y[..]) };
            fit(&data, estimator, &Options::default(), &Context::default()).unwrap()
        });
        assert!(of_copy == in_place, "{estimator:?}");
        assert_close(&in_place.model.coefficients[..1], &[1.0], 0.05, 0.0, "the true slope");
    }
}

#[test]
fn a_hinge_whose_best_classifier_is_constant_is_solved() {
    let (rows, width, rng) = (30_000, 12, &mut seeded(2));
    let mut cells = normals(rng, rows * width);
    let mut labels = Vec::new();
    for row in cells.chunks_mut(width) {
        row.iter_mut().step_by(3).for_each(|x| *x = (*x * 0.7).exp());
        let score = 0.08 * (row[0] - row[3] + row[1] - row[2]) - 0.27;
        labels.push(f64::from(rng.random_bool(1.0 / (1.0 + (-score).exp()))));
    }
    let data = Data::new(ArrayView2::from_shape([rows, width], &cells).unwrap(), &labels[..]);
    // With every score at -1, each row of the rarer class costs 2.
    let constant = 2.0 * labels.iter().sum::<f64>() / rows as f64;
    for (l1, l2) in [(1e-3, 0.0), (0.0, 1e-3)] {
        let estimator = PenalizedEstimator { l1, l2, ..PenalizedEstimator::new(Hinge) };
        let found =
            fit(&data, &Estimator::Penalized(estimator), &Options::default(), &Context::default());
        let found = found.unwrap();
        assert_close(&[found.objective, found.model.intercept], &[constant, -1.0], 1e-9, 0.0, l1);
        assert!(l1 == 0.0 || found.model.coefficients.iter().all(|&slope| slope == 0.0));
    }
}

#[test]
fn a_curve_on_many_runs_of_rows_is_that_of_the_same_rows_with_counts() {
    let (distinct, repeats) = (50, 200);
    let x = (0..distinct).map(|dose| 1.2_f64.powi(dose - 25)).collect_vec();
    let noise = normals(&mut seeded(3), x.len());
    let y = izip!(&x, noise).map(|(x, z)| 100.0 / (1.0 + 1.0 / x) + z).collect_vec();
    let repeated = |all: &[f64]| all.iter().flat_map(|&value| vec![value; repeats]).collect_vec();
    let (long_x, long_y, counts) = (repeated(&x), repeated(&y), vec![repeats as f64; x.len()]);
    let per_row = PerRow { weight: Some(counts[..].into()), ..PerRow::default() };
    let estimator =
        Estimator::Curve(CurveEstimator::new(Formula::parse("y ~ logistic4(x)").unwrap()));
    let [long, short] =
        [Data::new(&long_x[..], &long_y[..]), Data { per_row, ..Data::new(&x[..], &y[..]) }].map(
            |data| fit(&data, &estimator, &Options::default(), &Context::default()).unwrap().model,
        );
    assert_close(&long.coefficients, &short.coefficients, 1e-6, 1e-6, "parameters");
}

#[test]
fn mm_on_a_tall_table_is_that_of_its_distinct_rows_with_counts() {
    let (distinct, repeats, width, rng) = (700, 30, 14, &mut seeded(4));
    let (mut cells, mut y) = (normals(rng, distinct * width), normals(rng, distinct));
    for (place, row, y) in izip!(0.., cells.chunks_mut(width), &mut y) {
        *y += row.iter().sum::<f64>();
        // A tenth of the rows are leverage points, so far off that no other plane comes close.
        if place % 10 == 0 {
            (row[0], *y) = (row[0] + 8.0, *y - 30.0);
        }
    }
    let (long_cells, long_y) = (cells.repeat(repeats), y.repeat(repeats));
    let counts = vec![repeats as f64; distinct];
    let per_row = PerRow { weight: Some(counts[..].into()), ..PerRow::default() };
    let matrix = |cells| {
        let cells: &[f64] = cells;
        ArrayView2::from_shape([cells.len() / width, width], cells).unwrap()
    };
    let [long, short] = [
        Data::new(matrix(&long_cells), &long_y[..]),
        Data { per_row, ..Data::new(matrix(&cells), &y[..]) },
    ]
    .map(|data| fit(&data, &Estimator::Mm, &Options::default(), &Context::default()).unwrap());
    assert_close(&long.model.coefficients, &vec![1.0; width], 0.2, 0.0, "the true slopes");
    assert_close(&long.model.coefficients, &short.model.coefficients, 1e-6, 0.0, "slopes");
    assert_close(&long.standard_errors, &short.standard_errors, 1e-5, 0.0, "errors");
}

#[test]
fn mm_on_a_sample_follows_both_of_two_minima_that_are_nearly_as_good() {
    let (distinct, repeats, width) = (700, 30, 14);
    let counts = vec![repeats as f64; distinct];
    let misses = (0..12).filter(|&seed| {
        let rng = &mut seeded(seed);
        let (mut cells, mut y) = (normals(rng, distinct * width), normals(rng, distinct));
        izip!(cells.chunks(width), &mut y).for_each(|(row, y)| *y += row.iter().sum::<f64>());
        // With a sixth of the first feature wrong, a plane that ignores it has about the same scale.
        cells.iter_mut().step_by(6 * width).for_each(|x| *x += 15.0);
        let scale = |cells: &[f64], y: &[f64], weight: Option<&[f64]>| {
            let features = ArrayView2::from_shape([y.len(), width], cells).unwrap();
            let per_row = PerRow { weight: weight.map(Into::into), ..PerRow::default() };
            let data = Data { per_row, ..Data::new(features, y) };
            fit(&data, &Estimator::Mm, &Options::default(), &Context::default()).unwrap().scale
        };
        // The short table is searched whole, and has the same minima.
        scale(&cells.repeat(repeats), &y.repeat(repeats), None)
            > 1.001 * scale(&cells, &y, Some(&counts))
    });
    assert_eq!(misses.collect_vec(), [0; 0]);
}
