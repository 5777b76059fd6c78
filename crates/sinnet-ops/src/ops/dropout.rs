//! Dropout.

use super::Ops;
use crate::backend::{Kernel, Mask};
use crate::{Error, RandomStream, Result, Tensor};

/// A random choice of values to drop.
///
/// It stores only a random key, from which the choice is computed again at each use. So it is cheap
/// to keep for the backward pass.
#[derive(Clone, Copy, Debug)]
pub struct DropoutMask {
    key: u64,
    rate: f64,
    whole_columns: bool,
}

impl DropoutMask {
    /// Drops each value with probability `rate`.
    pub fn new(rate: f64, random: &mut RandomStream) -> Result<Self> {
        if !(0.0..=1.0).contains(&rate) {
            return Err(Error::Invalid(format!("a dropout rate must be from 0 to 1, got {rate}")));
        }
        Ok(Self { key: random.next_u64(), rate, whole_columns: false })
    }

    /// Drops the same columns in every row.
    pub fn whole_columns(self) -> Self {
        Self { whole_columns: true, ..self }
    }

    /// The kernel's form of this mask, for a tensor of `len` values in rows of `width`.
    pub(crate) fn for_shape(self, len: usize, width: usize) -> Mask {
        Mask {
            key: self.key,
            threshold: (self.rate * 2f64.powi(32)) as u32,
            scale: if self.rate < 1.0 { 1.0 / (1.0 - self.rate) } else { 0.0 },
            period: if self.whole_columns { width } else { len },
        }
    }
}

impl Ops {
    /// Zeroes the values that `mask` drops and multiplies the rest by `1 / (1 - rate)`.
    /// For the gradient, call it on `dy` with the same mask.
    pub fn dropout(&self, x: &Tensor, mask: &DropoutMask) -> Result<Tensor> {
        self.map(Kernel::Dropout(mask.for_shape(x.len(), x.width())), &[x])
    }
}
