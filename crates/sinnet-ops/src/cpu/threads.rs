//! The thread count, and the pool that helps a calling thread with its tasks.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::{Error, Result};

const VARIABLE: &str = "SINNET_NUM_THREADS";
const MAX_THREADS: usize = 1024;

/// Zero until it is set or first read.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// The helper threads, with the id of the process that started them.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

/// Sets the number of threads that CPU kernels use, from 1 to 1024. Results do not depend on it.
pub fn set_num_threads(count: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&count) {
        return Err(Error::Invalid(format!(
            "the thread count must be from 1 to {MAX_THREADS}, got {count}"
        )));
    }
    COUNT.store(count, Ordering::Relaxed);
    Ok(())
}

/// The number of threads that CPU kernels use: what [`set_num_threads`] set, or else
/// `SINNET_NUM_THREADS`, or else one for each core, shared among the `LOCAL_WORLD_SIZE` workers
/// that `torchrun` started. Fails if the first variable holds no valid count.
pub fn num_threads() -> Result<usize> {
    if COUNT.load(Ordering::Relaxed) == 0 {
        // Losing this race to `set_num_threads` is right.
        let _ = COUNT.compare_exchange(0, default_count()?, Ordering::Relaxed, Ordering::Relaxed);
    }
    Ok(COUNT.load(Ordering::Relaxed))
}

fn default_count() -> Result<usize> {
    let Some(text) = std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) else {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let workers = std::env::var("LOCAL_WORLD_SIZE").ok().and_then(|text| text.parse().ok());
        return Ok((cores / workers.unwrap_or(NonZero::<usize>::MIN)).clamp(1, MAX_THREADS));
    };
    let count = text.to_str().and_then(|text| text.trim().parse().ok());
    count.filter(|count| (1..=MAX_THREADS).contains(count)).ok_or_else(|| {
        Error::Invalid(format!(
            "{VARIABLE} must be a whole number from 1 to {MAX_THREADS}, got {text:?}"
        ))
    })
}

fn pool(helpers: usize) -> Result<Arc<ThreadPool>> {
    let process = std::process::id();
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    match &*slot {
        Some((owner, pool)) if *owner == process && pool.current_num_threads() == helpers => {
            return Ok(pool.clone());
        }
        // After a fork the threads are gone, and dropping the pool would signal them.
        Some((owner, _)) if *owner != process => std::mem::forget(slot.take()),
        _ => {}
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(helpers)
        .thread_name(|index| format!("sinnet-{index}"))
        .build()
        .map_err(|error| Error::Backend(format!("cannot start {helpers} threads: {error}")))?;
    Ok(slot.insert((process, Arc::new(pool))).1.clone())
}

/// Runs `work` on every task. The calling thread takes part, so with one thread or one task
/// nothing is queued and nobody is woken.
pub(super) fn for_each<T: Send>(
    mut tasks: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let threads = num_threads()?;
    let helpers = threads.min(tasks.len()).saturating_sub(1);
    if helpers == 0 {
        return tasks.try_for_each(work);
    }
    let (tasks, failure) = (Mutex::new(tasks), Mutex::new(None));
    share(&*pool(threads - 1)?, helpers, &|| {
        let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        if let Err(error) = std::iter::from_fn(next).try_for_each(&work) {
            *failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        }
    });
    failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
}

/// Runs `drain` on this thread and on `helpers` threads of the pool.
fn share(pool: &ThreadPool, helpers: usize, drain: &(dyn Fn() + Sync)) {
    /// Helpers are usually one short task behind, and waking from sleep takes longer than that.
    const YIELDS_BEFORE_SLEEP: usize = 2000;
    let running = AtomicUsize::new(helpers);
    pool.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                drain();
                running.fetch_sub(1, Ordering::Relaxed);
                stay_awake();
            });
        }
        drain();
        for _ in (0..YIELDS_BEFORE_SLEEP).take_while(|_| running.load(Ordering::Relaxed) > 0) {
            std::thread::yield_now();
        }
    });
}

/// Has this thread of a pool look out for work a while longer, once its present job is done.
///
/// It would fall asleep in every short stretch of serial work between two kernels, and waking it costs
/// about as much as a small kernel.
fn stay_awake() {
    const PATIENCE: Duration = Duration::from_micros(500);
    thread_local!(static IS_AWAKE: Cell<bool> = const { Cell::new(false) });
    if IS_AWAKE.get() {
        return;
    }
    rayon_core::spawn(|| {
        // A thread that is looking out already may have taken this job from another.
        if IS_AWAKE.replace(true) {
            return;
        }
        let mut last_work = Instant::now();
        while last_work.elapsed() < PATIENCE {
            match rayon_core::yield_now() {
                Some(Yield::Executed) => last_work = Instant::now(),
                _ => std::thread::yield_now(),
            }
        }
        IS_AWAKE.set(false);
    });
}
