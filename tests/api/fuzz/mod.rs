//! A quick, seeded run of the fuzz target, on the reference requests with parts made extreme.

mod formulas;
mod oracle;

use std::panic::catch_unwind;

use lossd::grpc::{descriptors, pb};
use prost::Message;
use prost_reflect::{DynamicMessage, SerializeOptions};
use rand::{RngExt, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::conformance::cases;
use crate::properties::cases::every_case;
use crate::support::*;

const EXTREMES: [f64; 12] =
    [0.0, 1.0, -1.0, 5e-324, 1e-300, -1e-160, 1e-20, 1e20, 1e160, -1e300, f64::MAX, f64::MIN];

/// Fields that proto3 JSON would refuse an extreme for.
const INTEGERS: [&str; 13] = [
    "particles",
    "shape",
    "ignore_index",
    "max_nonzero",
    "folds",
    "horizon",
    "harmonics",
    "length",
    "band",
    "blank",
    "chains",
    "draws",
    "warmup",
];

fn rounds() -> u64 {
    std::env::var("LOSSD_FUZZ_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap())
}

/// Replaces some numbers, and sometimes scales or levels a whole list.
fn disturb(value: &mut Value, rate: f64, rng: &mut Rng) {
    let extreme = *EXTREMES.choose(rng).unwrap();
    match value {
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(name, _)| !INTEGERS.contains(&name.as_str()))
            .for_each(|(_, field)| disturb(field, rate, rng)),
        Value::Array(items) if items.iter().all(Value::is_number) && rng.random_bool(0.15) => {
            let level = rng.random_bool(0.3);
            items.iter_mut().for_each(|item| {
                *item = json!(if level {
                    extreme
                } else {
                    (item.as_f64().unwrap() * extreme).clamp(f64::MIN, f64::MAX)
                })
            });
        }
        Value::Array(items) => {
            let rate = rate / (items.len() as f64).sqrt();
            items.iter_mut().for_each(|item| disturb(item, rate, rng));
        }
        Value::Number(_) if rng.random_bool(rate) => *value = json!(extreme),
        _ => {}
    }
}

/// Takes the elements for column-major ones, or rounds them to halves, or both.
fn lay_out_anew(tensor: &mut pb::Tensor, rng: &mut Rng) {
    let elements = values(&Some(tensor.clone())).into_iter();
    let rounded = match rng.random_range(0..3) {
        0 => pb::Tensor::raw(&[], elements.map(half::f16::from_f64).collect()),
        1 => pb::Tensor::raw(&[], elements.map(half::bf16::from_f64).collect()),
        _ => tensor.clone(),
    };
    *tensor = pb::Tensor { shape: tensor.shape.clone(), column_major: rng.random(), ..rounded };
}

fn encode(mut request: Value, rng: &mut Rng) -> Vec<u8> {
    if request.get("loss").is_some() {
        let request: pb::EvaluateRequest = message(request);
        let mut request = if rng.random() { in_float32(&request) } else { request };
        if rng.random_bool(0.3) {
            request.gradient_scale = EXTREMES.choose(rng).copied();
            request.group_tensors = rng.random();
            request.prediction.iter_mut().for_each(|tensor| lay_out_anew(tensor, rng));
        }
        return request.encode_to_vec();
    }
    let per_row = [&request["target"], &request["table"]["columns"][0]["numbers"]];
    let rows = per_row.iter().find_map(|tensor| tensor["values"].as_array()).map_or(0, Vec::len);
    for field in ["weight", "precision", "offset"]
        .into_iter()
        .filter(|_| rng.random_bool(0.2))
        .collect::<Vec<_>>()
    {
        request[field] = json!({"values": vec![1.5; rows]});
        disturb(&mut request[field], 0.3, rng);
    }
    let extreme = json!(EXTREMES.choose(rng));
    match rng.random_range(0..8) {
        0 => request["min_scale"] = extreme,
        1 => request["outlier_threshold"] = extreme,
        2 => request["inference"] = json!("INFERENCE_AUTOCORRELATED"),
        3 => {
            let ids: Vec<u8> = (0..rows).map(|_| rng.random_range(0..6)).collect();
            (request["cluster"], request["inference"]) = (json!({"values": ids}), json!(0));
        }
        4 | 5 => request["inference"] = json!(0),
        _ => {}
    }
    pb::FitRequest { diagnostics: true, no_intercept: rng.random_bool(0.2), ..message(request) }
        .encode_to_vec()
}

#[test]
fn no_request_causes_a_panic_or_a_reply_that_is_not_finite() {
    let rounds = rounds();
    let files = [
        "losses",
        "expressions",
        "fit",
        "formulas",
        "reported",
        "groups",
        "glm",
        "paths",
        "wide",
        "likelihoods",
        "curves",
        "structure",
    ];
    let mut originals = files.map(|file| cases(&format!("{file}.jsonl"))).concat();
    // The reference matrices are so small that they are fitted as dense ones.
    for mut case in cases("wide.jsonl") {
        if let Some(width) = case["request"].pointer_mut("/sparse_features/shape/1") {
            *width = json!(2_000);
            originals.push(case);
        }
    }
    // Few particles keep it quick, and no reference case has estimates or Huber's update.
    for mut case in cases("filters.jsonl") {
        let request = &mut case["request"];
        request["gradient"] = json!(true);
        if let Some(particles) = request.get_mut("particles") {
            *particles = json!(20);
        } else if request["method"] == "FILTER_METHOD_EXTENDED" {
            (request["parameters"][1]["estimate"], request["delta"]) = (json!(true), json!(2));
        }
        originals.push(case);
    }
    // The reference chains are far longer than a search for panics needs.
    for mut case in cases("posteriors.jsonl") {
        let family = case["request"]["bayes"]["family"].take();
        case["request"]["bayes"] =
            json!({"family": family, "chains": 1, "draws": 10, "warmup": 20, "prior_scale": 1});
        originals.push(case);
    }
    // No reference case has a season whose shape has jumps and no noise.
    let ragged: Vec<_> =
        (0..96).map(|hour| (hour % 16 / 11) * 90 + hour % 2 * 4 + hour % 5).collect();
    let request = json!({"series": {"values": ragged}, "seasons": [{"period": 16}], "horizon": 2});
    originals
        .push(json!({"name": "ragged", "method": "StructureService/Smooth", "request": request}));
    let hours: Vec<_> = (0..ragged.len()).collect();
    let watch = json!({
        "series": {"values": ragged}, "time": {"values": hours}, "min_change": 1, "sensitivity": 1,
        "seasons": [{"period": 16}, {"period": 5}],
    });
    let batch = json!({"requests": [{"series": {"values": ragged}}, {}], "common": watch});
    for (name, request) in [("Watch", watch), ("WatchBatch", batch)] {
        let method = format!("StructureService/{name}");
        originals.push(json!({"name": name, "method": method, "request": request}));
    }
    let (mut rng, mut answered) = (seeded(rounds), 0);
    for (place, case) in every_case().iter().enumerate() {
        let request =
            pb::EvaluateRequest { hessian: 1 + place as i32 % 2, ..case.batch(&mut rng, 3) };
        let mut dynamic = DynamicMessage::new(
            descriptors().get_message_by_name("lossd.v1.EvaluateRequest").unwrap(),
        );
        dynamic.transcode_from(&request).unwrap();
        let options = SerializeOptions::new().use_proto_field_name(true);
        let request =
            dynamic.serialize_with_options(serde_json::value::Serializer, &options).unwrap();
        originals.push(
            json!({"name": format!("{}-{place}", case.description.name), "request": request}),
        );
    }
    for (round, case) in itertools::iproduct!(
        0..rounds,
        originals.iter().filter(|case| case.to_string().len() < 20_000)
    ) {
        let mut request = case["request"].clone();
        disturb(&mut request, 0.2, &mut rng);
        let mut bytes = match case["method"].as_str() {
            Some(method) => dynamic_request(method, request).0,
            None => encode(request, &mut rng),
        };
        if rng.random_bool(0.2) {
            let place = rng.random_range(0..bytes.len());
            bytes[place] = rng.random();
        }
        if let Some(corpus) = std::env::var_os("LOSSD_FUZZ_CORPUS").filter(|_| round == 0) {
            std::fs::write(
                std::path::Path::new(&corpus)
                    .join(case["name"].as_str().unwrap().replace('/', "-")),
                &bytes,
            )
            .unwrap();
        }
        answered += u64::from(
            catch_unwind(|| oracle::check(&bytes))
                .unwrap_or_else(|_| panic!("{}, round {round}", case["name"])),
        );
    }
    assert!(answered > 100 * rounds, "only {answered} requests got past the checks");
}
