//! The link between workers.

use sinnet::{Result, Tensor};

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

    /// If the workers share memory with room for it, an `f32` vector of `len` for each, by rank. That
    /// saves the copies of a [`sum`](Self::sum). A worker writes its own, calls
    /// [`wait_for_slots`](Self::wait_for_slots), and may then read all until its next call of any kind.
    #[doc(hidden)]
    fn shared_slots(&self, _len: usize) -> Result<Option<Vec<Tensor>>> {
        Ok(None)
    }

    /// Waits until every worker has written its slot of `len` values.
    #[doc(hidden)]
    fn wait_for_slots(&self, _len: usize) -> Result<()> {
        Ok(())
    }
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
