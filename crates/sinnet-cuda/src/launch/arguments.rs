//! How Rust values become the arguments of a kernel.

use sinnet_ops::backend::{Mask, Matrix};

use crate::driver::Argument;
use crate::memory::Memory;

/// The arguments of one launch, in the order in which the kernel declares them.
pub(super) type Arguments<'a> = &'a [&'a dyn ToArguments];

/// A null pointer.
pub(super) const NULL: Option<&Memory> = None;

/// A value that stands for one argument of a kernel, or for a few in a row.
pub(super) trait ToArguments {
    fn push_to(&self, arguments: &mut Vec<Argument>);
}

/// A pointer, which is null if the memory is empty.
impl ToArguments for Memory {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Pointer(self.address));
    }
}

/// A pointer that may be null.
impl ToArguments for Option<&Memory> {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Pointer(self.map_or(0, |memory| memory.address)));
    }
}

impl ToArguments for u32 {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Unsigned(*self));
    }
}

/// `unsigned`. No size is above `Tensor::MAX_LEN`, so it fits.
impl ToArguments for usize {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Unsigned(*self as u32));
    }
}

/// `unsigned`, as 0 or 1.
impl ToArguments for bool {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Unsigned(u32::from(*self)));
    }
}

/// `unsigned`, which the kernel compares with character literals.
impl ToArguments for char {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Unsigned(u32::from(*self)));
    }
}

impl ToArguments for f64 {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.push(Argument::Double(*self));
    }
}

/// `unsigned rows, unsigned width`.
impl ToArguments for Matrix {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        self.rows.push_to(arguments);
        self.width.push_to(arguments);
    }
}

/// The `MASK_PARAMETERS` of `common.cu`.
impl ToArguments for Mask {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        arguments.extend([
            Argument::Unsigned(self.key as u32),
            Argument::Unsigned((self.key >> 32) as u32),
            Argument::Unsigned(self.threshold),
            Argument::Unsigned(self.period as u32),
            Argument::Double(self.scale),
        ]);
    }
}

/// The same for a kernel whose dropout is optional. Without one, the mask keeps every value.
impl ToArguments for Option<Mask> {
    fn push_to(&self, arguments: &mut Vec<Argument>) {
        const KEEP_ALL: Mask = Mask { key: 0, threshold: 0, scale: 1.0, period: 1 };
        self.unwrap_or(KEEP_ALL).push_to(arguments);
    }
}
