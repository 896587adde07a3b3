//! What a call is charged against what it takes. The count of memory is the whole process's, so this
//! is a program of its own, whose tests take turns. `--nocapture` shows the estimates of time too.

mod inflation;
mod ledger;
mod ordinary;
mod seeds;
mod swelling;

use std::sync::{Mutex, MutexGuard, PoisonError};

use lossd::api::{Call, descriptors, pb};
use lossd::numeric::{Context, limit_spare_bytes};
use peak_alloc::PeakAlloc;
use prost_reflect::DynamicMessage;
use serde_json::Value;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// What any call may take uncharged, in small allocations.
const FIXED_BYTES: f64 = (1 << 17) as f64;

fn message<M: prost::Name + Default>(json: Value) -> M {
    let descriptor = descriptors().get_message_by_name(&M::full_name()).unwrap();
    DynamicMessage::deserialize(descriptor, json).unwrap().transcode_to().unwrap()
}

/// Waits until no other test runs, and makes what a process or a thread makes only once.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    limit_spare_bytes(0);
    let scattered =
        |count: u32| -> Vec<f64> { (0..count).map(|i| f64::from(i).powi(2).sin()).collect() };
    let request = pb::FitRequest {
        features: Some(pb::Tensor::raw(&[20_000, 20], scattered(400_000))),
        target: Some(pb::Tensor::raw(&[20_000], scattered(20_001).split_off(1))),
        ..Default::default()
    };
    // A thread takes its scratch space for matrix products once, and keeps it.
    request.answer(&Context::default().serial()).unwrap();
    lossd::api::decode::<pb::FitRequest>(Default::default()).unwrap();
    lossd::api::catalogue();
    turn
}
