//! Runs each job where it does least harm, within a budget of memory and a bounded queue.

mod budget;
mod growth;
mod lane;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use budget::{Budget, Lease};

use crate::api;
use crate::error::{Error, Reason, Result};
use crate::numeric::{Context, Cost};
use growth::Growth;
use lane::Lane;

/// Jobs estimated below this many nanoseconds run on the calling thread: a trip through a pool
/// would take as long.
const INLINE: f64 = 1e5;
/// A stay is several times the estimate, so that a busy machine alone does not end it.
const LANES: [LaneRule; 3] = [
    LaneRule { name: "brief", below: 1e7, stay: Duration::from_millis(200) },
    LaneRule { name: "medium", below: 3e8, stay: Duration::from_millis(1500) },
    LaneRule { name: "long", below: f64::INFINITY, stay: Duration::MAX },
];

struct LaneRule {
    name: &'static str,
    /// The estimate, in nanoseconds, that its jobs are below.
    below: f64,
    /// How long one may stay.
    stay: Duration,
}

/// What an [`Engine`] may take on.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The threads in each of its pools.
    pub threads: NonZeroUsize,
    /// The jobs that may wait for each pool.
    pub queued_jobs: usize,
    /// The longest job. It bounds both the job's estimate for one core and the time that it really takes.
    pub work: Duration,
}

/// Where a job's time went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The time spent waiting for a thread.
    pub queued: Duration,
    /// The time spent running on a thread.
    pub computing: Duration,
}

/// What a job leaves.
#[derive(Debug)]
pub struct Finished<T> {
    /// Its result.
    pub outcome: Result<T>,
    /// The lease that it ran under, which now stands for the result.
    pub lease: Lease,
    /// Where its time went.
    pub timing: Timing,
}

/// Compute pools, apart from the threads that serve connections.
#[derive(Clone, Debug)]
pub struct Engine {
    lanes: Arc<[Lane]>,
    limits: Limits,
}

impl Engine {
    /// Starts the pools.
    pub fn new(limits: Limits) -> Result<Self, rayon::ThreadPoolBuildError> {
        let lanes = LANES.iter().map(|rule| Lane::new(rule.name, &limits));
        Ok(Self { lanes: lanes.collect::<Result<_, _>>()?, limits })
    }

    /// How many threads one job may use.
    pub fn threads(&self) -> usize {
        self.limits.threads.get()
    }

    /// How many jobs are waiting.
    pub fn queue_depth(&self) -> usize {
        self.lanes.iter().map(Lane::depth).sum()
    }

    /// Runs `job` under `context`, with `lease` resized to the `held` bytes of its input plus its
    /// `cost`. Dropping the future cancels the job, which keeps the lease until it has stopped.
    /// A job that cannot start well before its `deadline` is refused. One that outlasts its lane, or
    /// raises its estimate past the lane's, is stopped and starts again in a later one. So a wrong
    /// estimate holds no shorter job up for long.
    pub async fn run<T: Send + 'static>(
        &self,
        context: Context,
        deadline: Option<Instant>,
        cost: Cost,
        held: usize,
        lease: Lease,
        job: impl Fn(&Context) -> Result<T> + Send + 'static,
    ) -> Result<Finished<T>> {
        require_time(cost.nanoseconds, self.limits.work)?;
        let bytes_on = |threads| held.saturating_add(cost.bytes_on(threads));
        let (submitted, _caller) = (Instant::now(), CancelOnDrop(context.clone()));
        let growth =
            Arc::new(Growth::new(lease.budget().clone(), context.clone(), self.limits.work));
        let context = context.with_allowance(growth.clone());
        let (mut task, mut expected) = (Task { job, lease }, cost.nanoseconds);

        if expected < INLINE {
            task.lease.resize(bytes_on(1))?;
            growth.begin(cost.nanoseconds, INLINE);
            match task.attempt(&context.clone().serial()) {
                Attempt::Done(outcome, lease) => {
                    let timing = Timing { computing: submitted.elapsed(), ..Timing::default() };
                    return Ok(Finished { outcome, lease, timing });
                }
                Attempt::Interrupted(again) => (task, expected) = (again, growth.nanoseconds()),
            }
            growth.verdict()?;
        }
        task.lease.resize(bytes_on(self.threads()))?;
        let mut computing = Duration::ZERO;
        for (lane, LaneRule { below, stay, .. }) in self.lanes.iter().zip(LANES) {
            if expected >= below {
                continue;
            }
            let turn = lane.turn(expected, deadline).await?;
            growth.begin(cost.nanoseconds, below);
            let (started, own, stay) =
                (Instant::now(), context.clone(), stay.min(self.limits.work));
            let mut running = std::pin::pin!(lane.run(turn, move || task.attempt(&own)));
            let (attempt, overstayed) = match tokio::time::timeout(stay, &mut running).await {
                Ok(attempt) => (attempt, false),
                Err(_) => {
                    context.set_interrupted(true);
                    (running.await, true)
                }
            };
            computing += started.elapsed();
            growth.verdict()?;
            match attempt? {
                Attempt::Done(outcome, lease) => {
                    let queued = submitted.elapsed().saturating_sub(computing);
                    return Ok(Finished { outcome, lease, timing: Timing { queued, computing } });
                }
                Attempt::Interrupted(_) if overstayed && stay == self.limits.work => break,
                Attempt::Interrupted(again) => task = again,
            }
            expected = growth.nanoseconds().max(started.elapsed().min(stay).as_nanos() as f64);
        }
        let problem = format!(
            "this request was stopped after {} s, which is the limit. Send less at a time, or raise --max-work-seconds",
            self.limits.work.as_secs_f64()
        );
        Err(Error::general(Reason::LimitExceeded, problem))
    }
}

/// Refuses a job whose estimate is past the `limit`.
fn require_time(nanoseconds: f64, limit: Duration) -> Result<()> {
    if nanoseconds <= limit.as_nanos() as f64 {
        return Ok(());
    }
    let problem = format!(
        "this request would take about {:.0} s of one core; the limit is {} s. Send less at a time, or raise --max-work-seconds",
        (nanoseconds / 1e9).ceil(),
        limit.as_secs_f64()
    );
    Err(Error::general(Reason::LimitExceeded, problem))
}

/// A job, and the lease that must outlive its memory.
struct Task<J> {
    job: J,
    lease: Lease,
}

enum Attempt<T, J> {
    Done(Result<T>, Lease),
    Interrupted(Task<J>),
}

impl<T, J: Fn(&Context) -> Result<T>> Task<J> {
    fn attempt(self, context: &Context) -> Attempt<T, J> {
        let outcome = guarded(&self.job, context);
        // Even a success is thrown away, as a batch holds its items' failures.
        match context.is_interrupted() {
            true => Attempt::Interrupted(self),
            false => Attempt::Done(outcome, self.lease),
        }
    }
}

/// Runs `job`, and turns a panic into an error.
fn guarded<T>(job: impl FnOnce(&Context) -> Result<T>, context: &Context) -> Result<T> {
    context.proceed()?;
    api::guarded(|| job(context))
}

struct CancelOnDrop(Context);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_its_own_job_and_frees_its_lease_wherever_it_runs() {
        let engine =
            Engine::new(Limits { threads: NonZeroUsize::MIN, queued_jobs: 1, work: Duration::MAX })
                .unwrap();
        let budget = Budget::new(1_000);
        for nanoseconds in [0.0, INLINE, 1e7, 1e9] {
            let run = |job: fn(&Context) -> Result<u8>| {
                engine.run(
                    Context::default(),
                    None,
                    Cost { nanoseconds, ..Cost::default() },
                    1_000,
                    budget.lease(),
                    job,
                )
            };
            assert_eq!(
                run(|_| panic!("on purpose")).await.unwrap().outcome.unwrap_err().reason(),
                Reason::Internal
            );
            assert_eq!(run(|_| Ok(7)).await.unwrap().outcome, Ok(7));
        }
    }

    fn one_thread(work: Duration) -> Engine {
        Engine::new(Limits { threads: NonZeroUsize::MIN, queued_jobs: 4, work }).unwrap()
    }

    async fn as_brief<T: Send + 'static>(
        engine: &Engine,
        budget: &Budget,
        job: impl Fn(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let cost = Cost { nanoseconds: INLINE, ..Cost::default() };
        engine
            .run(Context::default(), None, cost, 100, budget.for_call().lease(), job)
            .await?
            .outcome
    }

    /// Runs until it is stopped, except in the lane `home`.
    fn endless_outside(home: &str, context: &Context) -> Result<()> {
        while !std::thread::current().name().unwrap().starts_with(home) {
            context.proceed()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    #[tokio::test]
    async fn a_job_that_outlasts_its_lane_gives_way_and_finishes_in_a_later_one() {
        let (engine, budget) = (one_thread(Duration::MAX), Budget::new(1_000));
        // Like a batch, it hides having been stopped.
        let slow = as_brief(&engine, &budget, |context| Ok(endless_outside("long", context)));
        assert_eq!(tokio::join!(slow, as_brief(&engine, &budget, |_| Ok(7))), (Ok(Ok(())), Ok(7)));
        assert_eq!(budget.used(), 0);
    }

    #[tokio::test]
    async fn a_job_that_raises_its_estimate_is_moved_or_refused_before_it_goes_on() {
        let (engine, budget) = (one_thread(Duration::from_secs(5)), Budget::new(1_000));
        for (more, lane) in [(2e5, Ok("brief-0")), (1e8, Ok("medium-0")), (4e9, Ok("long-0"))]
            .into_iter()
            .chain([(6e9, Err(Reason::LimitExceeded))])
        {
            let job = move |context: &Context| {
                context.add_time(more)?;
                Ok(std::thread::current().name().unwrap().to_owned())
            };
            let run = engine.run(Context::default(), None, Cost::default(), 0, budget.lease(), job);
            let outcome = run.await.and_then(|finished| finished.outcome);
            assert_eq!(outcome.as_deref().map_err(Error::reason), lane);
        }
    }

    #[tokio::test]
    async fn the_limit_on_work_holds_whatever_the_estimate() {
        let (engine, budget) = (one_thread(Duration::from_millis(300)), Budget::new(1_000));
        let error = as_brief(&engine, &budget, |context| endless_outside("none", context)).await;
        assert_eq!((error.unwrap_err().reason(), budget.used()), (Reason::LimitExceeded, 0));
    }

    #[tokio::test]
    async fn a_job_grows_into_the_budget_or_fails_as_a_whole() {
        let (engine, budget) = (one_thread(Duration::MAX), Budget::new(1_000));
        let growing = |numbers| {
            let seen = budget.clone();
            as_brief(&engine, &budget, move |context| {
                Ok(context.claim(numbers).map(|_held| seen.used()))
            })
        };
        assert_eq!(growing(100).await, Ok(Ok(900)));
        assert_eq!(growing(120).await.unwrap_err().reason(), Reason::LimitExceeded);
        let mut other = budget.lease();
        other.assume(500);
        assert!(matches!(growing(100).await.unwrap_err().reason(), Reason::Overloaded(_)));
        assert_eq!(budget.used(), 500);
    }
}
