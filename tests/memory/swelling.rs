//! Requests with each string, list and count blown up, alone and as a batch's `common`.
//!
//! Until it is admitted, a request may take time and memory in proportion to its bytes. After that it
//! may take what it is charged.

use std::sync::Arc;

use cpu_time::ThreadTime;
use itertools::Itertools;
use lossd::api::{Call, decode_charged, descriptors, pb};
use lossd::numeric::Context;
use prost::encoding::{WireType, encode_key, encode_varint};
use prost::{Message, Name};
use prost_reflect::{DynamicMessage, ReflectMessage};
use rand::{SeedableRng, seq::IndexedRandom};

use crate::inflation::Inflation;
use crate::ledger::Ledger;
use crate::{FIXED_BYTES, HEAP, alone, seeds};

/// The most bytes and nanoseconds that are granted, which keeps the test quick.
const GRANTED: (f64, f64) = (1e8, 2e7);
/// The largest batch that is tried.
const MOST_BYTES: usize = 4 << 20;
/// Decoding a list of numbers, and copying the names in a request, takes this many times their bytes.
const COPIES: f64 = 8.0;
/// Work is measured in the thread's own time on a core. The margins are wide, as the faults that
/// they look for are work that grows with a product of sizes.
const FIXED_NANOSECONDS: f64 = 5e7;
const NANOSECONDS_A_DECODED_BYTE: f64 = 100.0;
const TIMES_THE_ESTIMATE: f64 = 50.0;

/// Why the request was not answered, if it was not; or else what it took beyond its due.
fn check<C: Call<Reply: Message> + Name + Default>(
    bytes: Vec<u8>,
) -> Result<Option<String>, String> {
    let within = |what: &str, taken: f64, allowed: f64| match taken <= allowed {
        true => Ok(()),
        false => Err(format!("{what}: {taken:.2e} for {allowed:.2e}")),
    };
    let (length, before, mut announced) = (bytes.len() as f64, HEAP.current_usage(), 0.0);
    let measured = |started: ThreadTime| {
        (HEAP.peak_usage().saturating_sub(before) as f64, started.elapsed().as_nanos() as f64)
    };
    HEAP.reset_peak_usage();
    let (started, bytes) = (ThreadTime::now(), bytes::Bytes::from(bytes));
    let request = decode_charged::<C>(bytes.clone(), |own| {
        announced = own as f64;
        Ok(())
    });
    let job = request.and_then(Call::prepare);
    let ((memory, time), due) = (measured(started), announced + COPIES * length);
    within("bytes before admission", memory, due + FIXED_BYTES)?;
    within("ns before admission", time, NANOSECONDS_A_DECODED_BYTE * due + FIXED_NANOSECONDS)?;

    let job = match job {
        Ok(job) => job,
        Err(error) => return Ok(Some(error.to_string())),
    };
    let (charged, estimated) = (job.cost().bytes_on(1) as f64, job.cost().nanoseconds);
    if charged > GRANTED.0 || estimated > GRANTED.1 {
        return Ok(Some("it is too large to try".to_owned()));
    }
    let ledger = Arc::new(Ledger::new(GRANTED.0, GRANTED.1));
    HEAP.reset_peak_usage();
    let started = ThreadTime::now();
    let answer = job.run(&Context::default().serial().with_allowance(ledger.clone()));
    if let Err(error) = &answer {
        assert_ne!(error.reason(), lossd::Reason::Internal);
    }
    let sent = answer.map(|answer| answer.reply.encode_to_vec());
    let (memory, time) = measured(started);
    within("bytes", memory, charged + ledger.most_bytes() + FIXED_BYTES)?;
    let estimated = estimated + ledger.nanoseconds();
    within("ns", time, TIMES_THE_ESTIMATE * estimated + FIXED_NANOSECONDS)?;
    Ok(sent.err().map(|error| error.to_string()))
}

fn check_any(name: &str, bytes: Vec<u8>) -> Result<Option<String>, String> {
    macro_rules! by_name {
        ($($request:ident)*) => {
            match name {
                $(stringify!($request) => check::<pb::$request>(bytes),)*
                _ => panic!("{name} is not listed here"),
            }
        };
    }
    by_name!(
        EvaluateRequest EvaluateBatchRequest BoostRequest ProximalRequest FitRequest FitBatchRequest
        PredictRequest PredictBatchRequest LinearObjectiveRequest SmoothRequest SmoothBatchRequest
        WatchRequest WatchBatchRequest CompleteRequest BarycenterRequest CenterRequest
        FilterRequest
    )
}

/// The name and the bytes of `request` alone and, if its method has batches, of a few of those.
fn forms(request: &DynamicMessage) -> Vec<(String, usize, Vec<u8>)> {
    let (name, bytes) = (request.descriptor().name().to_owned(), request.encode_to_vec());
    let batch = name.replace("Request", "BatchRequest");
    let mut forms = vec![(name, 1, bytes.clone())];
    if let Some(descriptor) = descriptors().get_message_by_name(&format!("lossd.v1.{batch}")) {
        let field = |name, contents: &[u8]| {
            let mut out = Vec::new();
            let number = descriptor.get_field_by_name(name)?.number();
            encode_key(number, WireType::LengthDelimited, &mut out);
            encode_varint(contents.len() as u64, &mut out);
            Some([&out, contents].concat())
        };
        // The smaller is answered, and the larger shows what each item takes before admission.
        for items in [10, 1_000] {
            let whole = match field("common", &bytes) {
                Some(common) => [common, field("requests", &[]).unwrap().repeat(items)].concat(),
                None if items * bytes.len() > MOST_BYTES => continue,
                None => field("requests", &bytes).unwrap().repeat(items),
            };
            forms.push((batch.clone(), items, whole));
        }
    }
    forms
}

#[test]
fn no_blown_up_request_takes_more_than_its_bytes_or_its_charge_allow() {
    let _alone = alone();
    let rounds = std::env::var("LOSSD_FUZZ_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(rounds);
    let (mut overruns, mut answered) = (Vec::new(), Vec::new());
    for (place, seed) in seeds::all().into_iter().enumerate() {
        let name = seed.descriptor().name().to_owned();
        assert_eq!(check_any(&name, seed.encode_to_vec()), Ok(None), "{name} {place}");
        let ways = Inflation::all_of(&seed);
        let pairs = (0..rounds / 2).map(|_| ways.sample(&mut rng, 2).collect_vec());
        for chosen in ways.iter().map(|way| vec![way]).chain(pairs) {
            let mut request = seed.clone();
            for way in &chosen {
                // A second blow-up multiplies the first, so it is left out where that is large.
                if request.encoded_len() < MOST_BYTES / 100 {
                    way.apply(&mut request);
                }
            }
            for (name, items, bytes) in forms(&request) {
                match check_any(&name, bytes) {
                    Ok(None) => answered.push(name),
                    Ok(Some(_)) => {}
                    Err(overrun) => {
                        overruns.push(format!("{name} {place} of {items}, {chosen:?}: {overrun}"))
                    }
                }
            }
        }
    }
    assert!(overruns.is_empty(), "{}", overruns.join("\n"));
    let counts = answered.iter().counts();
    for method in descriptors().services().flat_map(|service| service.methods().collect_vec()) {
        let input = method.input();
        if !method.is_client_streaming() && input.fields().len() > 0 {
            assert!(counts.contains_key(&input.name().to_owned()), "{} has no seed", method.name());
        }
    }
}
