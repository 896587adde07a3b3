//! lossd's engine as a Python extension. The `lossd` package is its only caller.
//!
//! It takes the messages that a server takes, in pieces, so that each large array is a piece of its own.

mod buffers;
mod pools;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use lossd::api::{
    Call, Dispatch, Job, Reply, catalogue, decode_pieces, dispatch, guarded, pb, rpc,
};
use lossd::numeric::{Allowance, Context, MemoryLimit, limit_spare_bytes, usable_memory};
use prost::{Message, Name};
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use buffers::{Elements, borrow, borrow_tensor};
use pools::Pools;

/// A job estimated below this many nanoseconds runs on the caller's thread, and is not watched: a
/// trip through a pool would take as long as it saves.
const INLINE: f64 = 1e5;
/// The same for a loss, whose estimate is often ten times its time.
const INLINE_LOSS: f64 = 1e6;
/// How often a waiting caller looks for Ctrl-C and for the end of its time.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// The most freed memory that is kept for later calls. The process is the host's, so it is less
/// than a server keeps.
const SPARE_BYTES: usize = 64 << 20;
/// The methods whose tensors the package takes as they lie. It joins the others' from several parts,
/// or they take far longer to compute than to copy.
const WITHOUT_A_COPY: [&str; 4] =
    ["LossService/Evaluate", "LossService/Proximal", "FitService/Fit", "FitService/Predict"];

pyo3::create_exception!(lossd_engine, Refusal, PyException, "Holds an encoded google.rpc.Status.");

/// Threads to compute on.
#[pyclass(frozen, module = "lossd_engine")]
struct Engine {
    pools: Pools,
    /// The memory that this process may use.
    memory: usize,
}

/// An encoded reply, and by path the elements of those tensors that were left out of it.
type Parts<'py> = (Bound<'py, PyBytes>, Bound<'py, PyDict>);

/// A computed tensor's shape, the number of its `Dtype`, and its elements.
type Computed = (Vec<u32>, i32, Elements);
/// The loss, the total weight, the samples skipped, the losses, the gradient and the hessian.
type Evaluation = (f64, f64, u64, Option<Computed>, Option<Computed>, Option<Computed>);

#[pymethods]
impl Engine {
    #[new]
    fn new(threads: Option<NonZeroUsize>) -> PyResult<Self> {
        let threads = threads.map_or_else(std::thread::available_parallelism, Ok)?;
        Ok(Self { pools: Pools::new(threads.get()), memory: usable_memory() as usize })
    }

    /// Answers the request in `pieces`. While that lasts, `watch` is called with the iterations so
    /// far, and whatever it raises stops the work.
    fn call<'py>(
        &self,
        method: &str,
        pieces: Vec<Bound<'py, PyAny>>,
        watch: &Bound<'py, PyAny>,
    ) -> PyResult<Parts<'py>> {
        // They outlive the job, so that no other thread is left to release them.
        let pieces = &pieces.iter().map(borrow).collect::<PyResult<Vec<_>>>()?;
        if method == "LossService/ListLosses" {
            let reply = pb::ListLossesResponse { losses: catalogue().to_vec() }.encode_to_vec();
            return Ok((PyBytes::new(watch.py(), &reply), PyDict::new(watch.py())));
        }
        let call =
            FramedCall { engine: self, pieces, watch, apart: WITHOUT_A_COPY.contains(&method) };
        dispatch(method, call).unwrap_or_else(|| {
            let problem =
                format!("this lossd-engine has no {method}; upgrade it to the version of lossd");
            Err(PyValueError::new_err(problem))
        })
    }

    /// `Evaluate` with no framing of its tensors or its reply, which takes longer than a small loss.
    /// `None` if an array cannot be read as it is. `new_watch` gives the `watch` of a long call.
    fn evaluate<'py>(
        &self,
        head: &[u8],
        prediction: Option<&Bound<'py, PyAny>>,
        target: Option<&Bound<'py, PyAny>>,
        weight: Option<&Bound<'py, PyAny>>,
        new_watch: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Evaluation>> {
        let mut request = evaluation(head)?;
        for (field, array) in [
            (&mut request.prediction, prediction),
            (&mut request.target, target),
            (&mut request.weight, weight),
        ] {
            let Some(array) = array else { continue };
            let Some(tensor) = borrow_tensor(array)? else { return Ok(None) };
            *field = Some(tensor);
        }
        let job = guarded(|| request.prepare()).map_err(refusal)?;
        let reply = self.run_loss(&job, new_watch)?;
        let [losses, gradient, hessian] =
            [reply.losses, reply.gradient, reply.hessian].map(|tensor| tensor.map(computed));
        Ok(Some((reply.loss, reply.total_weight, reply.skipped, losses, gradient, hessian)))
    }

    /// The same for a sum whose prediction is a stack of `matrices`: the loss, and their gradients.
    fn evaluate_stacked<'py>(
        &self,
        head: &[u8],
        matrices: Vec<Bound<'py, PyAny>>,
        target: Option<&Bound<'py, PyAny>>,
        new_watch: &Bound<'py, PyAny>,
    ) -> PyResult<Option<(f64, Vec<Computed>)>> {
        let arrays = matrices.iter().chain(target).map(borrow_tensor);
        let Some(mut tensors) = arrays.collect::<PyResult<Option<Vec<_>>>>()? else {
            return Ok(None);
        };
        let target = target.and_then(|_| tensors.pop());
        let request = pb::EvaluateRequest { target, ..evaluation(head)? };
        let job = guarded(|| request.prepare_stacked(tensors)).map_err(refusal)?;
        let (loss, gradients) = self.run_loss(&job, new_watch)?;
        Ok(Some((loss, gradients.into_iter().map(computed).collect())))
    }
}

/// A request in `pieces`, whose reply's tensors may come back `apart` from it.
struct FramedCall<'a, 'py> {
    engine: &'a Engine,
    pieces: &'a [Bytes],
    watch: &'a Bound<'py, PyAny>,
    apart: bool,
}

impl<'py> Dispatch for FramedCall<'_, 'py> {
    type Output = PyResult<Parts<'py>>;

    fn answer<R: Call + Name + Default>(self) -> Self::Output {
        let (py, elements) = (self.watch.py(), PyDict::new(self.watch.py()));
        let job = guarded(|| decode_pieces::<R>(self.pieces)?.prepare()).map_err(refusal)?;
        let mut reply = self.engine.run(py, &job, INLINE, || Ok(self.watch.clone()))?;
        for field in reply.tensors().filter(|_| self.apart) {
            if let Some(tensor) = field.tensor.as_mut().filter(|tensor| !tensor.data.is_empty()) {
                elements.set_item(field.name, Elements::new(std::mem::take(&mut tensor.data)))?;
            }
        }
        Ok((PyBytes::new(py, &reply.encode_to_vec()), elements))
    }
}

impl Engine {
    fn run_loss<R: Send>(&self, job: &Job<R>, new_watch: &Bound<'_, PyAny>) -> PyResult<R> {
        // A pool of one thread saves no time, and is only a way to watch.
        let inline =
            if self.pools.width() == 1 { WATCH_INTERVAL.as_nanos() as f64 } else { INLINE_LOSS };
        self.run(new_watch.py(), job, inline, || new_watch.call0())
    }

    /// Runs `job`, on the caller's thread if it is estimated below `inline` nanoseconds.
    fn run<'py, R: Send>(
        &self,
        py: Python<'py>,
        job: &Job<R>,
        inline: f64,
        watch: impl FnOnce() -> PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<R> {
        let limit = Arc::new(MemoryLimit::new(self.memory));
        let _foreseen = limit.claim(job.cost().bytes_on(self.pools.width())).map_err(refusal)?;
        let context = Context::default().with_allowance(limit);
        if job.cost().nanoseconds < inline {
            return Ok(py.detach(|| job.run(&context.serial())).map_err(refusal)?.reply);
        }
        self.watched(job, &context, &watch()?)
    }

    /// Runs `job` on a pool. It has stopped by the time that this returns.
    fn watched<R: Send>(
        &self,
        job: &Job<R>,
        context: &Context,
        watch: &Bound<'_, PyAny>,
    ) -> PyResult<R> {
        let (pool, watcher) = (self.pools.take(watch.py())?, watch.clone().unbind());
        let outcome = watch.py().detach(|| {
            pool.in_place_scope(|scope| {
                let (done, finished) = mpsc::sync_channel(1);
                scope.spawn(move |_| drop(done.send(job.run(context))));
                loop {
                    match finished.recv_timeout(WATCH_INTERVAL) {
                        Ok(answer) => return Ok(answer.map_err(refusal)?.reply),
                        Err(RecvTimeoutError::Disconnected) => unreachable!("a job always answers"),
                        Err(RecvTimeoutError::Timeout) => {}
                    }
                    // An interpreter that is shutting down has nobody left to tell.
                    let verdict = Python::try_attach(|py| {
                        py.check_signals()?;
                        watcher.call1(py, (context.iterations(),)).map(drop)
                    });
                    verdict.unwrap_or(Ok(())).inspect_err(|_| context.cancel())?;
                }
            })
        });
        self.pools.give_back(watch.py(), pool);
        outcome
    }
}

fn evaluation(head: &[u8]) -> PyResult<pb::EvaluateRequest> {
    guarded(|| decode_pieces(&[Bytes::copy_from_slice(head)])).map_err(refusal)
}

fn computed(tensor: pb::Tensor) -> Computed {
    (tensor.shape, tensor.dtype, Elements::new(tensor.data))
}

fn refusal(error: lossd::Error) -> PyErr {
    Refusal::new_err(rpc::Status::from(error).encode_to_vec())
}

#[pymodule]
fn lossd_engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
    limit_spare_bytes(SPARE_BYTES);
    // Built now, so that no fork can catch another thread halfway through building it.
    catalogue();
    module.add_class::<Engine>()?;
    module.add("Refusal", module.py().get_type::<Refusal>())
}
