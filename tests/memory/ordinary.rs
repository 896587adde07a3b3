//! Ordinary calls of every kind, at sizes where their memory shows.

use std::sync::Arc;
use std::time::Instant;

use lossd::api::{Call, pb};
use lossd::numeric::Context;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::ledger::Ledger;
use crate::{FIXED_BYTES, HEAP, alone, message};

fn uniform(shape: &[usize], seed: u64) -> Option<pb::Tensor> {
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| rng.random::<f64>());
    Some(pb::Tensor::raw(shape, values.collect::<Vec<_>>()))
}

fn fit(settings: &Value, rows: usize, width: usize) -> pb::FitRequest {
    let (features, target) = (uniform(&[rows, width], 1), uniform(&[rows], 2));
    pb::FitRequest { features, target, diagnostics: true, ..message(settings.clone()) }
}

/// Each row has so many `entries`, in columns that fall in with no period.
fn sparse(rows: usize, width: usize, entries: usize) -> Option<pb::SparseMatrix> {
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(3);
    let columns = (0..rows * entries).map(|_| rng.random_range(0..width as i32)).collect();
    let starts = (0..=rows).map(|row| (row * entries) as i32).collect();
    Some(pb::SparseMatrix {
        shape: vec![rows as u32, width as u32],
        row_starts: Some(pb::Tensor::raw(&[rows + 1], starts)),
        columns: Some(pb::Tensor::raw(&[rows * entries], columns)),
        values: uniform(&[rows * entries], 1),
    })
}

/// The calls that took more than their charge.
#[derive(Default)]
struct Overruns(Vec<String>);

impl Overruns {
    fn check<C: Call>(&mut self, name: String, call: &C) -> C::Reply {
        let (call, ledger) = (call.clone(), Arc::new(Ledger::new(f64::INFINITY, f64::INFINITY)));
        let context = Context::default().serial().with_allowance(ledger.clone());
        HEAP.reset_peak_usage();
        let (before, started) = (HEAP.current_usage(), Instant::now());
        let job = call.prepare().unwrap();
        let reply = job.run(&context).unwrap_or_else(|error| panic!("{name}: {error}")).reply;
        let cost = job.cost();
        let counted = (HEAP.peak_usage() - before) as f64;
        let charged = cost.bytes + cost.bytes_a_thread + ledger.most_bytes();
        let line = format!(
            "{name}: {:.1} MB of {:.1} charged, {} ms of {:.0} estimated",
            counted / 1e6,
            charged / 1e6,
            started.elapsed().as_millis(),
            cost.nanoseconds / 1e6
        );
        println!("{line}");
        if counted > charged + FIXED_BYTES {
            self.0.push(line);
        }
        reply
    }

    fn check_fits(&mut self) {
        let penalized = |loss: &str, l1: f64, l2: f64| json!({"penalized": {"loss": {loss: {}}, "l1": l1, "l2": l2}});
        let subset = json!({"penalized": {"loss": {"squared_error": {}}, "max_nonzero": 2}});
        let validated = |loss: &str, l1_ratio: f64| {
            let settings =
                json!({"l1_ratio": l1_ratio, "folds": 3, "penalties": [0.1, 0.03, 0.01]});
            json!({"penalized": {"loss": {loss: {}}, "cross_validation": settings}})
        };
        let (tall, square, wide) =
            ([(60_000, 1), (20_000, 20)], [(1_500, 100), (400, 200)], [(20, 4_000), (150, 600)]);
        let (narrow, any) = ([tall, square].concat(), [tall, square, wide].concat());
        let some = &narrow[..3];
        for (settings, shapes) in [
            (json!({}), some),
            (json!({"inference": "INFERENCE_AUTOCORRELATED"}), some),
            (json!({"m": {}}), &narrow),
            (json!({"m": {"loss": {"tukey_biweight": {}}}}), some),
            (json!({"quantile": {"tau": 0.999}}), &narrow),
            (penalized("squared_error", 0.0, 0.1), &any),
            (penalized("squared_error", 1e-3, 0.0), &any),
            (penalized("squared_error", 1e-4, 1.0), &any),
            (penalized("absolute_error", 1e-2, 0.0), &any),
            (penalized("absolute_error", 0.0, 0.1), &any),
            (json!({}), &[(8_000, 150), (300, 100)]),
            (subset, &[(20_000, 20), (30, 6), (100, 40)]),
            (json!({"isotonic": {}}), &tall[..1]),
            (json!({"isotonic": {"loss": {"poisson": {}}}}), &tall[..1]),
            (json!({"glm": {"family": "FAMILY_GAMMA"}}), some),
            (penalized("poisson", 0.0, 0.0), some),
            (json!({"quantile": {"taus": [0.01, 0.3, 0.5, 0.7, 0.9]}}), some),
            (validated("squared_error", 1.0), &any),
            (validated("poisson", 0.5), &any),
            (validated("huber", 0.0), &any),
            (validated("absolute_error", 1.0), &[(4_000, 10), (20, 200)]),
            (json!({"curve": {}, "formula": "y ~ logistic4(x)"}), &[(10_000, 1)]),
            (
                json!({"curve": {"start": {"a": 1, "b": 1}}, "formula": "y ~ a * exp(b * x0 * x1)"}),
                &[(30_000, 2)],
            ),
            (json!({"isotonic": {"loss": {"absolute_error": {}}}}), &tall[..1]),
        ] {
            for &(rows, width) in shapes {
                self.check(
                    format!("{settings} on {rows} by {width}"),
                    &fit(&settings, rows, width),
                );
            }
        }
        for family in ["FAMILY_POISSON", "FAMILY_BINOMIAL"] {
            let classes = (0..40_000).map(|row| f64::from(row % 3 == 0)).collect::<Vec<_>>();
            let target = Some(pb::Tensor::raw(&[40_000], classes));
            let request = fit(&json!({"glm": {"family": family}}), 40_000, 3);
            self.check(family.into(), &pb::FitRequest { target, ..request });
        }
        let path = json!({"penalized": {"loss": {"squared_error": {}}, "cross_validation": {}}});
        self.check("a whole path".into(), &fit(&path, 30, 2_000));
        let requests = vec![fit(&json!({"m": {}}), 200, 2); 1_000];
        self.check("FitBatch".into(), &pb::FitBatchRequest { requests, common: None });
    }

    fn check_sparse_and_multiclass_fits(&mut self) {
        let validation = json!({"l1_ratio": 0.5, "folds": 2, "penalties": [0.1, 0.05]});
        for (loss, classes, mut settings) in [
            ("hinge", 2, json!({"l2": 0.01})),
            ("binary_cross_entropy", 2, json!({"l2": 0.01})),
            ("squared_error", 7, json!({"l1": 1e-3})),
            ("squared_hinge", 2, json!({"cross_validation": validation})),
            ("cross_entropy", 12, json!({"l2": 0.01})),
            ("cross_entropy", 4, json!({"cross_validation": validation})),
            ("crammer_singer", 5, json!({"l2": 0.1})),
        ] {
            (settings["loss"], settings["tolerance"]) = (json!({loss: {}}), json!(0.01));
            let settings = json!({"penalized": settings});
            for (rows, width, entries) in [(8_000, 4_000, 20), (60, 200_000, 3), (5_000, 5, 0)] {
                let labels = (0..rows).map(|row| (row % classes) as f64).collect();
                let (features, sparse_features) = match entries {
                    0 => (uniform(&[rows, width], 1), None),
                    _ => (None, sparse(rows, width, entries)),
                };
                let request = pb::FitRequest {
                    features: features.clone(),
                    sparse_features: sparse_features.clone(),
                    target: Some(pb::Tensor::raw(&[rows], labels)),
                    diagnostics: true,
                    ..message(settings.clone())
                };
                let name = format!("{settings} on {rows} by {width}");
                let model = self.check(name.clone(), &request).model;
                let predict =
                    pb::PredictRequest { model, features, sparse_features, ..Default::default() };
                self.check(format!("Predict of {name}"), &predict);
            }
        }
        let filled = pb::FitRequest {
            features: None,
            sparse_features: sparse(20_000, 30, 3),
            ..fit(&json!({"m": {}}), 20_000, 1)
        };
        self.check("m on sparse features".into(), &filled);
        let outcomes = (0..20_000).flat_map(|row| [f64::from(row % 977), f64::from(row % 3 > 0)]);
        let target = Some(pb::Tensor::raw(&[20_000, 2], outcomes.collect()));
        let cox = fit(&json!({"penalized": {"loss": {"cox": {}}}}), 20_000, 4);
        self.check("cox".into(), &pb::FitRequest { target, ..cox });
    }

    fn check_models(&mut self) {
        let taus: Vec<_> = (1..20).map(|step| f64::from(step) / 20.0).collect();
        let curve = json!({"curve": {}, "formula": "y ~ power(x)"});
        for settings in [json!({"quantile": {"taus": taus}}), curve] {
            let model = fit(&settings, 2_000, 1).answer(&Context::default()).unwrap().model;
            let features = uniform(&[50_000], 3);
            let predict = pb::PredictRequest { model, features, ..Default::default() };
            self.check(format!("Predict of {settings}"), &predict);
        }
        for (rows, width) in [(200_000, 1), (2_000, 300)] {
            let fitted = fit(&json!({"m": {}}), rows, width);
            let model = fitted.answer(&Context::default()).unwrap().model;
            let pb::FitRequest { features, target, .. } = fitted;
            let predict = pb::PredictRequest {
                model: model.clone(),
                features: features.clone(),
                ..Default::default()
            };
            self.check(format!("Predict on {rows} by {width}"), &predict);
            let objective = pb::LinearObjectiveRequest {
                model,
                features,
                target,
                ..message(json!({"loss": {"huber": {}}}))
            };
            self.check(format!("LinearObjective on {rows} by {width}"), &objective);
        }
    }

    fn check_groups(&mut self) {
        const ROWS: usize = 40_000;
        let numbers = |name: &str, values| pb::Column {
            name: name.to_owned(),
            contents: Option::map(values, pb::column::Contents::Numbers),
        };
        let codes = |name, code: fn(usize) -> usize| {
            numbers(
                name,
                Some(pb::Tensor::raw(
                    &[ROWS],
                    (0..ROWS).map(|row| code(row) as f64).collect::<Vec<_>>(),
                )),
            )
        };
        let columns = vec![
            numbers("y", uniform(&[ROWS], 1)),
            numbers("x", uniform(&[ROWS], 2)),
            codes("n", |row| row * row % 7),
            codes("pair", |row| row / 2),
            codes("firm", |row| row * row % 9_973),
            codes("year", |row| row % 301),
        ];
        let table = Some(pb::Table { columns });
        for settings in [
            json!({"formula": "y ~ x | pair"}),
            json!({"formula": "y ~ x | pair + firm", "m": {}, "max_iterations": 2}),
            json!({"formula": "y ~ x | pair + year", "quantile": {}}),
            json!({"formula": "y ~ (x || pair) + (1 | year)", "max_iterations": 3}),
            json!({"formula": "n ~ s(x) + (1 | pair:year) | year", "glm": {"family": "FAMILY_POISSON"}, "max_iterations": 3}),
        ] {
            let request = pb::FitRequest {
                table: table.clone(),
                diagnostics: true,
                ..message(settings.clone())
            };
            let model = self.check(settings.to_string(), &request).model;
            let predict = pb::PredictRequest {
                model,
                table: table.clone(),
                baseline: table.clone(),
                ..Default::default()
            };
            self.check(format!("Predict of {settings}"), &predict);
        }
    }

    fn check_posteriors(&mut self) {
        let bayes = |chains: u32, draws: u32| json!({"bayes": {"family": "FAMILY_GAUSSIAN", "chains": chains, "draws": draws, "warmup": 20}});
        for (chains, draws, rows, width) in
            [(1, 10, 60_000, 2), (2, 20_000, 30, 3), (1, 1_000, 300, 150)]
        {
            let request = fit(&bayes(chains, draws), rows, width);
            let model = self.check(format!("{draws} draws on {rows} by {width}"), &request).model;
            let predict = pb::PredictRequest {
                model,
                features: uniform(&[2_000, width], 3),
                ..Default::default()
            };
            self.check(format!("Predict of {draws} draws by {width}"), &predict);
        }
        for (draws, rows, levels) in [(10, 30_000, 10), (300, 3_000, 1_500)] {
            let codes = pb::Tensor::raw(
                &[rows],
                (0..rows).map(|row| (row % levels) as f64).collect::<Vec<_>>(),
            );
            let columns =
                [("y", uniform(&[rows], 1)), ("x", uniform(&[rows], 2)), ("g", Some(codes))].map(
                    |(name, values)| pb::Column {
                        name: name.to_owned(),
                        contents: values.map(pb::column::Contents::Numbers),
                    },
                );
            let table = Some(pb::Table { columns: columns.into() });
            let request = pb::FitRequest {
                formula: "y ~ x + (x || g)".into(),
                table: table.clone(),
                diagnostics: true,
                ..message(bayes(1, draws))
            };
            let model = self.check(format!("{draws} draws of {levels} levels"), &request).model;
            let predict = pb::PredictRequest {
                model,
                table: table.clone(),
                baseline: table,
                ..Default::default()
            };
            self.check(format!("Predict of {draws} draws of {levels} levels"), &predict);
        }
    }

    fn check_formulas(&mut self) {
        let table = |rows: usize| {
            let numbers = [("y", 1), ("x", 2)].map(|(name, seed)| pb::Column {
                name: name.to_owned(),
                contents: uniform(&[rows], seed).map(pb::column::Contents::Numbers),
            });
            let sites: Vec<_> = (0..rows).map(|row| format!("site {}", row % 12)).collect();
            let halves: Vec<_> = (0..rows).map(|row| (row % 2).to_string()).collect();
            let labels = [("g", sites), ("h", halves)]
                .map(|(name, values)| message(json!({"name": name, "labels": {"values": values}})));
            Some(pb::Table { columns: numbers.into_iter().chain(labels).collect() })
        };
        for formula in [
            "y ~ x",
            "log(y) ~ g * x",
            "y ~ g + bs(x, df = 12) + offset(sqrt(x))",
            "y ~ poly(x, 9)",
            // So skewed a response that MM searches each cell.
            "I(y^8) ~ h * bs(x, df = 20)",
        ] {
            let request =
                pb::FitRequest { table: table(40_000), ..message(json!({"formula": formula})) };
            let model = self.check(formula.to_owned(), &request).model;
            let predict = pb::PredictRequest { model, table: request.table, ..Default::default() };
            self.check(format!("Predict of {formula}"), &predict);
            let batch = pb::PredictBatchRequest {
                requests: vec![pb::PredictRequest { table: None, ..predict }; 500],
                common: Some(pb::PredictRequest { table: table(300), ..Default::default() }),
            };
            self.check(format!("PredictBatch of {formula}"), &batch);
        }
        let batch = pb::FitBatchRequest {
            requests: vec![message(json!({"m": {}})); 1_000],
            common: Some(pb::FitRequest {
                table: table(200),
                ..message(json!({"formula": "y ~ g * x"}))
            }),
        };
        self.check("FitBatch with a common table".into(), &batch);
    }

    fn check_structures(&mut self) {
        let system = json!({"system": {
            "transition": [0.9, 0.1, 0, 0.8], "observation": [1, 0], "process_covariance": [1, 0, 0, 1],
            "initial_mean": [0, 0], "initial_covariance": [1, 0, 0, 1], "observation_variance": [0.01],
        }});
        let smooth = |settings: &Value, count| pb::SmoothRequest {
            series: uniform(&[count], 1),
            ..message(settings.clone())
        };
        for settings in [
            json!({"horizon": 20_000}),
            json!({"seasons": [{"period": 24}, {"period": 168}]}),
            json!({"seasons": [{"period": 14_983}], "horizon": 10}),
            json!({"seasons": [{"period": 24}], "scale": 1, "level_noise": 0.1, "slope_noise": 0}),
            system,
        ] {
            self.check(format!("Smooth with {settings}"), &smooth(&settings, 30_000));
        }
        // Gaps make the search for periods four times as long as the series.
        let time = (0..5_000).map(|point| f64::from(point + 100 * (point / 10)));
        let time = Some(pb::Tensor::raw(&[5_000], time.collect::<Vec<_>>()));
        self.check(
            "Smooth with gaps".into(),
            &pb::SmoothRequest { time, ..smooth(&json!({}), 5_000) },
        );
        let requests = vec![smooth(&json!({}), 100); 300];
        self.check("SmoothBatch".into(), &pb::SmoothBatchRequest { requests, common: None });

        let watch = |count| pb::WatchRequest {
            series: uniform(&[count], 1),
            ..message(json!({"seasons": [{"period": 288}, {"period": 2016}]}))
        };
        self.check("Watch".into(), &watch(30_000));
        let state = watch(20).answer(&Context::default()).unwrap().state;
        let requests = vec![pb::WatchRequest { state, seasons: Vec::new(), ..watch(1) }; 300];
        self.check("WatchBatch".into(), &pb::WatchBatchRequest { requests, common: None });

        for (count, sides, settings) in [
            (60_000, [600, 300], json!({"smoothed_rank": true})),
            (20_000, [10_000, 3_000], json!({"penalty": 0.7, "delta": 1, "max_rank": 10})),
        ] {
            let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(2);
            let [rows, columns] = sides.map(|side| {
                Some(pb::Tensor::raw(
                    &[count],
                    (0..count).map(|_| rng.random_range(0..side as i32)).collect::<Vec<_>>(),
                ))
            });
            let request = pb::CompleteRequest {
                shape: sides.to_vec(),
                rows,
                columns,
                values: uniform(&[count], 1),
                ..message(settings)
            };
            self.check(format!("Complete of {sides:?}"), &request);
        }
        for (length, settings) in [(150, json!({"divergence": true})), (1_000, json!({"band": 3}))]
        {
            let series = (0..4).filter_map(|seed| uniform(&[length, 2], seed)).collect();
            self.check(
                format!("Barycenter of {length}"),
                &pb::BarycenterRequest { series, ..message(settings) },
            );
        }
        for (shape, settings) in [
            ([40_000, 4], json!({})),
            ([400, 30], json!({"l1": 0.1})),
            ([2_000, 300], json!({"geometric_median": true})),
        ] {
            self.check(
                format!("Center of {shape:?}"),
                &pb::CenterRequest { data: uniform(&shape, 1), ..message(settings) },
            );
        }
    }

    fn check_filters(&mut self) {
        for (method, steps, states, particles) in [
            ("EXTENDED", 20_000, 4, None),
            ("EXTENDED", 20, 64, None),
            ("UNSCENTED", 20, 64, None),
            ("SAMPLED", 5, 4, Some(50_000)),
            ("PARTICLE", 5, 4, Some(50_000)),
            ("PARTICLE", 5_000, 2, Some(20)),
        ] {
            let names: Vec<_> = (0..states).map(|state| format!("x{state}")).collect();
            let transition = names.iter().zip(names.iter().cycle().skip(1));
            let transition = transition.map(|(own, next)| format!("tanh({own} / 2 + {next} * a)"));
            let request = pb::FilterRequest {
                series: uniform(&[steps, states], 1),
                vector: uniform(&[steps, states], 2),
                ..message(json!({
                    "states": names, "transition": transition.collect::<Vec<_>>(), "observation": names,
                    "process_covariance": vec!["a"; states], "observation_covariance": vec!["1"; states],
                    "initial_mean": vec![0; states], "initial_covariance": vec![1; states],
                    "parameters": [{"name": "a", "value": 0.3}], "gradient": true, "covariances": true,
                    "method": format!("FILTER_METHOD_{method}"), "particles": particles,
                }))
            };
            self.check(format!("Filter, {method}, of {steps} by {states}"), &request);
        }
    }

    fn check_losses(&mut self) {
        let evaluate = |loss: &str, hessian: &str, shape: &[usize]| pb::EvaluateRequest {
            prediction: uniform(shape, 1),
            target: uniform(shape, 2),
            ..message(json!({"loss": {loss: {}}, "gradient": true, "hessian": hessian}))
        };
        for (loss, hessian, shape) in [
            ("huber", "HESSIAN_DIAGONAL", &[500_000][..]),
            ("kl_divergence", "HESSIAN_BLOCK", &[200, 50]),
            ("kl_divergence", "HESSIAN_DIAGONAL", &[1, 300_000]),
            ("soft_dtw", "HESSIAN_UNSPECIFIED", &[2, 700, 2]),
        ] {
            self.check(format!("{loss} on {shape:?}"), &evaluate(loss, hessian, shape));
        }
        let whole = |shape: &[usize], value: fn(usize) -> i32| {
            Some(pb::Tensor::raw(shape, (0..shape.iter().product()).map(value).collect::<Vec<_>>()))
        };
        for (loss, shape, target) in [
            ("cross_entropy", &[4, 5, 100, 100][..], whole(&[4, 100, 100], |_| 1)),
            ("ctc", &[1, 600, 5], whole(&[1, 150], |place| 1 + place as i32 % 4)),
            (
                "cox",
                &[1, 60_000],
                whole(&[1, 60_000, 2], |place| if place % 2 == 0 { place as i32 } else { 1 }),
            ),
            ("info_nce", &[1, 2, 300, 8], None),
            ("info_nce", &[1, 30_000, 2], None),
            ("triplet", &[1, 3, 50_000], None),
            ("cosine_embedding", &[1, 2, 50_000], whole(&[1], |_| 1)),
        ] {
            let request = evaluate(loss, "HESSIAN_VECTOR_PRODUCT", shape);
            self.check(
                format!("{loss} on {shape:?}"),
                &pb::EvaluateRequest { target, vector: uniform(shape, 3), ..request },
            );
        }
        let requests = vec![evaluate("huber", "HESSIAN_DIAGONAL", &[4]); 20_000];
        self.check("EvaluateBatch".into(), &pb::EvaluateBatchRequest { requests });
        for shape in [&[300_000][..], &[100_000, 3]] {
            let (point, target) = (uniform(shape, 1), uniform(shape, 2));
            let huber = json!({"loss": {"huber": {}}});
            let boost = pb::BoostRequest {
                prediction: point.clone(),
                target: target.clone(),
                ..message(huber.clone())
            };
            self.check(format!("Boost on {shape:?}"), &boost);
            self.check(
                format!("Proximal on {shape:?}"),
                &pb::ProximalRequest { point, target, step: Some(1.0), ..message(huber) },
            );
        }
    }
}

#[test]
fn no_call_allocates_more_than_it_is_charged() {
    let _alone = alone();
    let mut overruns = Overruns::default();
    overruns.check_fits();
    overruns.check_sparse_and_multiclass_fits();
    overruns.check_models();
    overruns.check_groups();
    overruns.check_posteriors();
    overruns.check_formulas();
    overruns.check_losses();
    overruns.check_structures();
    overruns.check_filters();
    assert!(overruns.0.is_empty(), "{:#?}", overruns.0);
}
