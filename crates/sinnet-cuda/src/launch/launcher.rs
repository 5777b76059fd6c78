//! What every launch needs: a grid, working memory, and the call into the driver.
#![allow(unsafe_code)]

use std::sync::Arc;

use sinnet_ops::backend::{HostBuffer, MatmulSize};
use sinnet_ops::{DType, Result};

use super::arguments::Arguments;
use crate::driver::{Driver, Gemm, Launch, Operand};
use crate::kernels::{BLOCK, WARP};
use crate::memory::Memory;

/// This many blocks fill the largest GPUs. If there is more work, the kernel's threads loop over it.
pub(super) const MAX_BLOCKS: usize = 2048;

/// The threads of one launch.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) blocks: usize,
    pub(super) threads_per_block: usize,
}

impl Grid {
    /// Exactly this many blocks of the usual size.
    pub(super) fn of_blocks(blocks: usize) -> Self {
        Self { blocks, threads_per_block: BLOCK }
    }

    /// For a kernel that loops over `count` items with `EACH_THREAD`.
    pub(super) fn thread_for_each(count: usize) -> Self {
        Self::of_blocks(count.div_ceil(BLOCK).min(MAX_BLOCKS))
    }

    /// For a kernel that loops over `count` items with `EACH_WARP`.
    pub(super) fn warp_for_each(count: usize) -> Self {
        Self::of_blocks(count.div_ceil(BLOCK / WARP).min(MAX_BLOCKS))
    }
}

/// Queues work on one GPU.
pub(crate) struct Launcher {
    pub(crate) driver: Arc<dyn Driver>,
}

impl Launcher {
    /// Launches a kernel on values of `dtype`.
    pub(super) fn launch(
        &self,
        kernel: &'static str,
        dtype: DType,
        grid: Grid,
        values: Arguments<'_>,
    ) -> Result<()> {
        let mut arguments = Vec::with_capacity(2 * values.len());
        for value in values {
            value.push_to(&mut arguments);
        }
        let launch = Launch {
            kernel,
            // Kernels that take integers ignore `T`, so they run from the module for `float`.
            dtype: if dtype == DType::F64 { DType::F64 } else { DType::F32 },
            blocks: grid.blocks as u32,
            threads: grid.threads_per_block as u32,
            arguments: &arguments,
        };
        // SAFETY: `Ops` checked the buffers against the sizes that are passed, and each kernel stays
        // within those. The test double checks every launch's argument types and bounds.
        unsafe { self.driver.launch(&launch) }
    }

    /// `c = a b`, by cuBLAS.
    pub(super) fn gemm(&self, size: MatmulSize, a: &Memory, b: &Memory, c: &Memory) -> Result<()> {
        let MatmulSize { m, n, k, transpose_a, transpose_b } = size;
        let a = Operand {
            address: a.address,
            leading_dimension: if transpose_a { m } else { k },
            is_transposed: transpose_a,
        };
        let b = Operand {
            address: b.address,
            leading_dimension: if transpose_b { k } else { n },
            is_transposed: transpose_b,
        };
        // cuBLAS is column-major, so it sees each of our matrices as its transpose. Swapping the
        // operands makes it compute `cᵀ = bᵀ aᵀ`.
        let gemm = Gemm { dtype: c.dtype, m: n, n: m, k, a: b, b: a, c: c.address };
        // SAFETY: `Ops` checked that the three allocations have these sizes and one type.
        unsafe { self.driver.gemm(&gemm) }
    }

    /// Working memory. It may be dropped right after a launch, since it is freed in the stream's order.
    pub(super) fn scratch(&self, dtype: DType, len: usize) -> Result<Memory> {
        Memory::allocate(&self.driver, dtype, len)
    }

    /// Copies sizes or positions to the GPU, as an array of `unsigned`.
    pub(super) fn upload_sizes(&self, sizes: &[usize]) -> Result<Memory> {
        let sizes = sizes.iter().map(|&size| size as u32).collect();
        Memory::upload(&self.driver, &HostBuffer::U32(sizes))
    }
}
