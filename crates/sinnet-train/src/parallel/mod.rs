//! Training copies of one model on several workers, each on its share of every batch.

mod gradients;
mod messages;

use std::sync::Arc;

pub(crate) use gradients::combine;
pub(crate) use messages::{agree, broadcast, gather};
use sinnet::{Error, ModelDict, Node, Result, Tensor};

use crate::folder::load_keeping_ties;

/// One worker's link to the others. Sinnet has no transport of its own: the Python package
/// implements this with `torch.distributed`, and a Rust program can do so with MPI, say.
pub trait Workers: Send + Sync {
    /// This worker's number, from 0 to below [`count`](Self::count).
    fn rank(&self) -> usize;

    /// The number of workers.
    fn count(&self) -> usize;

    /// Adds up all workers' `values`, element by element, and waits for the result.
    ///
    /// All workers make the same calls in the same order, with flat tensors of one length and type:
    /// `u8`, `i64`, `f32` or `f64`. Only gradients can be on a GPU. Every worker must get the same
    /// bits, and an error rather than an endless wait if another has gone.
    fn sum(&self, values: Tensor) -> Result<Tensor>;
}

/// A worker without others.
pub(crate) struct Alone;

impl Workers for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn count(&self) -> usize {
        1
    }

    fn sum(&self, values: Tensor) -> Result<Tensor> {
        Ok(values)
    }
}

/// Keeps the workers' copies of a model equal in a training loop of your own.
///
/// Every worker calls one of the two methods between its backward pass and
/// [`finish_update`](Node::finish_update), even if it had no rows. The optimizer then clips and
/// applies the same gradient everywhere. [`Trainer::workers`](crate::Trainer::workers) does all this itself.
pub struct DataParallel {
    model: Node,
    workers: Arc<dyn Workers>,
}

impl DataParallel {
    /// Gives every worker's initialized `model` the first worker's weights.
    /// If one has another model, all fail.
    pub fn new(model: &Node, workers: Arc<dyn Workers>) -> Result<Self> {
        check_models(model, &*workers)?;
        let first = broadcast(&*workers, || model.to_bytes())?;
        let load = |bytes: Vec<u8>| load_keeping_ties(model, &ModelDict::from_bytes(&bytes)?);
        agree(&*workers, first.map_or(Ok(()), load))?;
        Ok(Self { model: model.clone(), workers })
    }

    /// Replaces each gradient with its sum over all workers.
    pub fn sum_gradients(&self) -> Result<()> {
        combine(&self.model, &*self.workers, None, &mut [])
    }

    /// Turns gradients that were divided by this worker's `count` of examples, as Sinnet's losses
    /// do, into those of the whole batch.
    pub fn average_gradients(&self, count: usize) -> Result<()> {
        combine(&self.model, &*self.workers, Some(count), &mut [])
    }
}

/// Fails on every worker unless all can exchange the gradients of `model`.
pub(crate) fn check_models(model: &Node, workers: &dyn Workers) -> Result<()> {
    if workers.count() == 1 {
        return Ok(());
    }
    let layouts = gather(workers, agree(workers, gradients::layout(model))?.as_bytes())?;
    match layouts.iter().position(|layout| *layout != layouts[0]) {
        Some(rank) => Err(Error::invalid(format!(
            "the weights of workers 0 and {rank} differ in their shapes, types or kind of device"
        ))),
        None => Ok(()),
    }
}

/// The items of `batch` that fall to this worker, in their order. Each worker gets about the same
/// total `size`, since all wait for the slowest.
pub(crate) fn share<T: Copy>(
    batch: &[T],
    size: impl Fn(T) -> usize,
    workers: &dyn Workers,
) -> Vec<T> {
    let mut largest_first: Vec<usize> = (0..batch.len()).collect();
    largest_first.sort_by_key(|&at| std::cmp::Reverse(size(batch[at])));
    let (mut loads, mut own) = (vec![0; workers.count()], Vec::new());
    for at in largest_first {
        let idlest = (0..loads.len()).min_by_key(|&rank| loads[rank]).unwrap_or(0);
        loads[idlest] += size(batch[at]) + 1;
        own.extend((idlest == workers.rank()).then_some(at));
    }
    own.sort_unstable();
    own.into_iter().map(|at| batch[at]).collect()
}
