//! Choosing the passes of the graph optimizer.

use crate::Result;
use crate::lower::optimize::OptimizedGraph;
use crate::lower::{Graph, Id};

/// What [`compile`](crate::Model::compile) does besides packing weights. All is on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Passes {
    /// Runs each matrix multiplication together with the window before it and the work on each row
    /// after it, a block of rows at a time.
    pub fuse: bool,
    /// Computes only those pad rows of `with_array` that can affect a real row.
    pub skip_padding: bool,
    /// Multiplies hashed embedding tables with the weights of the layer after them, once, in place
    /// of multiplying each row's embeddings. The products take at most 64 MiB.
    pub fold_tables: bool,
    /// Keeps what depends on a row of ids alone, for the next time that row comes.
    pub cache_rows: bool,
    /// Also keeps what that row contributes to the multiplication after the first window.
    pub cache_windows: bool,
    /// Multiplies windows of three rows by Winograd's F(4,3), with half the multiplications.
    pub winograd: bool,
    /// The most memory that a cache takes: 64 MiB by default.
    pub cache_bytes: usize,
}

impl Default for Passes {
    fn default() -> Self {
        Self {
            fuse: true,
            skip_padding: true,
            fold_tables: true,
            cache_rows: true,
            cache_windows: true,
            winograd: true,
            cache_bytes: 64 << 20,
        }
    }
}

impl Passes {
    /// No passes: the plan only packs the weights.
    pub fn none() -> Self {
        Self {
            fuse: false,
            skip_padding: false,
            fold_tables: false,
            cache_rows: false,
            cache_windows: false,
            winograd: false,
            ..Self::default()
        }
    }

    pub(super) fn apply(self, graph: &Graph, outputs: Vec<Id>) -> Result<OptimizedGraph> {
        let mut optimized = OptimizedGraph::new(graph, outputs);
        // The last two work on a multiplication that knows its window.
        if self.fuse || self.winograd || self.cache_windows {
            optimized.fuse_windows();
        }
        if self.fuse {
            optimized.fuse_tails();
        }
        if self.skip_padding {
            optimized.skip_padding();
        }
        if self.fold_tables {
            optimized.fold_tables();
        }
        if self.cache_rows || self.cache_windows {
            optimized = optimized.with_caches(self.cache_rows, self.cache_windows)?;
        }
        Ok(optimized)
    }
}
