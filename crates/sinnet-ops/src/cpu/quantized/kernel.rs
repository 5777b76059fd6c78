//! The choice among the instruction sets.

use super::layout::{Layout, MAX_DEPTH, Precision};
use super::portable;
use super::tile::{Block, Implementation};

/// An integer multiplication that this CPU can run.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct IntegerKernel(Implementation);

impl IntegerKernel {
    /// Whether 8-bit products have more than twice the rate of 16-bit ones. That is so with ARM's dot
    /// products. On x86 it is so only with AMX, and only for many rows.
    pub(in crate::cpu) const IS_I8_OVER_TWICE_AS_FAST: bool = cfg!(target_arch = "aarch64");

    /// The fastest kernel for sums of `depth` terms, or `None` if they must be made in `f32`.
    ///
    /// A CPU without instructions for 8 bits gets 16, which are then no slower.
    pub(in crate::cpu) fn choose(precision: Precision, depth: usize) -> Option<Self> {
        if precision == Precision::F32 || depth > MAX_DEPTH {
            return None;
        }
        let available = Self::available();
        let first_with = |wanted| available.iter().find(|kernel| kernel.precision() == wanted);
        first_with(precision).or(first_with(Precision::I16)).copied()
    }

    /// Every kernel that this CPU can run, with the fastest of each precision first.
    pub(super) fn available() -> Vec<Self> {
        let mut implementations = Vec::new();
        #[cfg(target_arch = "x86_64")]
        implementations.extend(super::x86::available());
        #[cfg(target_arch = "aarch64")]
        implementations.extend(super::arm::available());
        implementations.extend([portable::I16]);
        implementations.into_iter().map(Self).collect()
    }

    /// A kernel in plain code for any `layout`.
    #[cfg(test)]
    pub(super) fn portable(layout: Layout) -> Self {
        Self(portable::with_layout(layout))
    }

    pub(in crate::cpu) fn precision(self) -> Precision {
        self.0.layout.precision
    }

    pub(super) fn layout(self) -> Layout {
        self.0.layout
    }

    #[allow(unsafe_code)]
    pub(super) fn multiply(self, block: Block<'_>) {
        // SAFETY: A kernel is either plain code, or comes from `available`, which has checked that
        // this CPU has its instructions.
        unsafe { (self.0.multiply)(block) }
    }
}
