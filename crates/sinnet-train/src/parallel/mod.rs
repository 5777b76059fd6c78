//! Training copies of one model on several workers, each on its share of every batch.

mod buffer;
mod gradients;
mod messages;
mod table;
mod trainable;
mod workers;

use std::cmp::Reverse;
use std::sync::Arc;

pub(crate) use gradients::{check_models_match, combine_gradients};
pub(crate) use messages::{broadcast, fail_together, gather_json};
use sinnet::{ModelDict, Node, Result};
pub(crate) use workers::Alone;
pub use workers::Workers;

use crate::folder::load_keeping_ties;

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
        check_models_match(model, &*workers)?;
        let loaded = match broadcast(&*workers, || model.to_bytes())? {
            Some(bytes) => {
                ModelDict::from_bytes(&bytes).and_then(|saved| load_keeping_ties(model, &saved))
            }
            None => Ok(()),
        };
        fail_together(&*workers, loaded)?;
        Ok(Self { model: model.clone(), workers })
    }

    /// Replaces each gradient with its sum over all workers.
    pub fn sum_gradients(&self) -> Result<()> {
        combine_gradients(&self.model, &*self.workers, None, &mut [])
    }

    /// Turns gradients that were divided by this worker's `count` of examples, as Sinnet's losses
    /// do, into those of the whole batch.
    pub fn average_gradients(&self, count: usize) -> Result<()> {
        combine_gradients(&self.model, &*self.workers, Some(count), &mut [])
    }
}

/// The items of `batch` that fall to this worker, in their order. Each worker gets about the same
/// total `size`, since all wait for the slowest.
pub(crate) fn own_share<T: Copy>(
    batch: &[T],
    size: impl Fn(T) -> usize,
    workers: &dyn Workers,
) -> Vec<T> {
    // Every worker makes the same assignment: the largest item goes to the least loaded worker.
    let mut largest_first: Vec<usize> = (0..batch.len()).collect();
    largest_first.sort_by_key(|&index| Reverse(size(batch[index])));
    let mut loads = vec![0; workers.count()];
    let mut own_indices = Vec::new();
    for index in largest_first {
        let least_loaded = (0..loads.len()).min_by_key(|&rank| loads[rank]).unwrap_or(0);
        // Adding one spreads out empty items too.
        loads[least_loaded] += size(batch[index]) + 1;
        if least_loaded == workers.rank() {
            own_indices.push(index);
        }
    }
    own_indices.sort_unstable();
    own_indices.into_iter().map(|index| batch[index]).collect()
}
