//! The thread count, and the pool that helps a calling thread with its tasks.

use std::cell::Cell;
use std::ffi::OsStr;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::{Error, Result};

const THREAD_COUNT_VARIABLE: &str = "SINNET_NUM_THREADS";
const MAX_THREADS: usize = 1024;

/// How often the calling thread yields while it waits for its helpers, before it goes to sleep.
/// They are usually one short task behind, and waking from sleep takes longer than that.
const MAX_YIELDS_BEFORE_SLEEP: usize = 2000;
/// How long a helper keeps polling for work after its last task.
const POLLING_TIME: Duration = Duration::from_micros(500);

/// Zero until it is set or first read.
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);

static POOL: Mutex<Option<HelperPool>> = Mutex::new(None);

struct HelperPool {
    threads: Arc<ThreadPool>,
    /// The process that started the threads. A forked child inherits the pool but not its threads.
    process_id: u32,
}

/// Sets the number of threads that CPU kernels use, from 1 to 1024. Results do not depend on it.
pub fn set_num_threads(count: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&count) {
        return Err(Error::Invalid(format!(
            "the thread count must be from 1 to {MAX_THREADS}, got {count}"
        )));
    }
    THREAD_COUNT.store(count, Ordering::Relaxed);
    Ok(())
}

/// The number of threads that CPU kernels use. It is the first of these that exists:
///
/// 1. the count given to [`set_num_threads`];
/// 2. the environment variable `SINNET_NUM_THREADS`, where an invalid count is an error;
/// 3. the number of cores, divided among the `LOCAL_WORLD_SIZE` workers that `torchrun` started.
///
/// Within [`map_in_parallel`] it is 1, since the other threads have items of their own.
pub fn num_threads() -> Result<usize> {
    if HAS_OWN_ITEM.get() {
        return Ok(1);
    }
    if THREAD_COUNT.load(Ordering::Relaxed) == 0 {
        let count = match std::env::var_os(THREAD_COUNT_VARIABLE) {
            Some(text) if !text.is_empty() => parse_thread_count(&text)?,
            _ => cores_per_worker(),
        };
        // If another thread has called `set_num_threads` in the meantime, its count stays.
        let _ = THREAD_COUNT.compare_exchange(0, count, Ordering::Relaxed, Ordering::Relaxed);
    }
    Ok(THREAD_COUNT.load(Ordering::Relaxed))
}

fn parse_thread_count(text: &OsStr) -> Result<usize> {
    match text.to_string_lossy().trim().parse() {
        Ok(count @ 1..=MAX_THREADS) => Ok(count),
        _ => Err(Error::Invalid(format!(
            "{THREAD_COUNT_VARIABLE} must be a whole number from 1 to {MAX_THREADS}, got {text:?}"
        ))),
    }
}

fn cores_per_worker() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    // Without a valid count from `torchrun`, this process is the only worker.
    let world_size = std::env::var("LOCAL_WORLD_SIZE").unwrap_or_default();
    let workers = world_size.parse().map_or(1, NonZero::<usize>::get);
    (cores / workers).clamp(1, MAX_THREADS)
}

/// The result of `work` for each item, in order. The items are shared among the threads of CPU kernels.
///
/// That is faster than sharing out each kernel, if there are enough items. A single item's kernels
/// use all threads, as usual.
pub fn map_in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Result<Vec<R>> {
    if let [only] = items {
        return Ok(vec![work(only)]);
    }
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    for_each(items.iter().zip(&mut results), |(item, result)| {
        let _restore = RestoreFlag(HAS_OWN_ITEM.replace(true));
        *result = Some(work(item));
        Ok(())
    })?;
    Ok(results.into_iter().flatten().collect())
}

thread_local! {
    /// Whether this thread is working on an item of [`map_in_parallel`].
    static HAS_OWN_ITEM: Cell<bool> = const { Cell::new(false) };
}

/// Gives [`HAS_OWN_ITEM`] its earlier value when dropped, and so after a panic too.
struct RestoreFlag(bool);

impl Drop for RestoreFlag {
    fn drop(&mut self) {
        HAS_OWN_ITEM.set(self.0);
    }
}

/// Runs `work` on every task, in parallel. If tasks fail, it returns one of their errors.
///
/// The calling thread takes part, so with one thread or one task nothing is queued and no other
/// thread is woken.
pub(super) fn for_each<T: Send>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let thread_count = num_threads()?;
    let helper_count = thread_count.min(tasks.len()).saturating_sub(1);
    if helper_count == 0 {
        for task in tasks {
            work(task)?;
        }
        return Ok(());
    }

    let tasks = Mutex::new(tasks);
    let failure = Mutex::new(None);
    // A closure of its own, so that the lock is released before the task runs.
    let next_task = || lock(&tasks).next();
    let run_tasks = || {
        while let Some(task) = next_task() {
            if let Err(error) = work(task) {
                *lock(&failure) = Some(error);
                return;
            }
        }
    };
    let pool = pool_of_size(thread_count - 1)?;
    run_with_helpers(&pool, helper_count, &run_tasks);

    match lock(&failure).take() {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// Locks `mutex`, even if a thread has panicked while holding it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pool of helper threads. It is started anew when its size changes, and after a fork.
fn pool_of_size(size: usize) -> Result<Arc<ThreadPool>> {
    let process_id = std::process::id();
    let mut current = lock(&POOL);
    if let Some(pool) = &*current {
        if pool.process_id != process_id {
            // Dropping the pool would signal threads that do not exist in this process.
            std::mem::forget(current.take());
        } else if pool.threads.current_num_threads() == size {
            return Ok(pool.threads.clone());
        }
    }
    let threads = ThreadPoolBuilder::new()
        .num_threads(size)
        .thread_name(|index| format!("sinnet-{index}"))
        .build()
        .map_err(|error| Error::Backend(format!("cannot start {size} threads: {error}")))?;
    let threads = Arc::new(threads);
    *current = Some(HelperPool { threads: threads.clone(), process_id });
    Ok(threads)
}

/// Calls `job` on this thread and on `helper_count` threads of the pool, and waits for all of them.
fn run_with_helpers(pool: &ThreadPool, helper_count: usize, job: &(dyn Fn() + Sync)) {
    let busy_helpers = AtomicUsize::new(helper_count);
    pool.in_place_scope(|scope| {
        for _ in 0..helper_count {
            scope.spawn(|_| {
                job();
                busy_helpers.fetch_sub(1, Ordering::Relaxed);
                stay_awake();
            });
        }
        job();
        // The end of the scope waits for the helpers too, but by sleeping.
        for _ in 0..MAX_YIELDS_BEFORE_SLEEP {
            if busy_helpers.load(Ordering::Relaxed) == 0 {
                break;
            }
            std::thread::yield_now();
        }
    });
}

thread_local! {
    /// Whether this helper thread is inside [`poll_for_work`].
    static IS_POLLING: Cell<bool> = const { Cell::new(false) };
}

/// Makes this helper thread poll for more work, once its present job is done.
///
/// Otherwise it would fall asleep in every short stretch of serial work between two kernels, and
/// waking it costs about as much as a small kernel.
fn stay_awake() {
    if !IS_POLLING.get() {
        // A separate job, so that the caller's scope does not wait for the polling to end.
        rayon_core::spawn(poll_for_work);
    }
}

/// Runs the pool's jobs until none has come for [`POLLING_TIME`].
fn poll_for_work() {
    // A thread that is polling already may have stolen this job from another.
    if IS_POLLING.get() {
        return;
    }
    IS_POLLING.set(true);
    let mut last_job = Instant::now();
    while last_job.elapsed() < POLLING_TIME {
        match rayon_core::yield_now() {
            Some(Yield::Executed) => last_job = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    IS_POLLING.set(false);
}
