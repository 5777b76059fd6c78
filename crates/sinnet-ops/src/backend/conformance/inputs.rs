//! Random inputs for a case.

use crate::{DType, DropoutMask, Ops, Ragged, RandomStream, Result, Tensor};

/// Draws tensors on one device. The same seed gives the same values on any device, in either float type.
pub(super) struct Inputs {
    ops: Ops,
    dtype: DType,
    pub(super) random: RandomStream,
}

impl Inputs {
    pub(super) fn new(ops: &Ops, dtype: DType, seed: u64) -> Self {
        Self { ops: ops.clone(), dtype, random: RandomStream::new(seed) }
    }

    fn draw(
        &mut self,
        shape: &[usize],
        value: impl Fn(&mut RandomStream) -> f64,
    ) -> Result<Tensor> {
        // Rounding to `f32` first gives both float types exactly the same values.
        let values = Tensor::from_fn(shape, |_| value(&mut self.random) as f32)?;
        self.ops.upload(&values.to_float(self.dtype)?)
    }

    pub(super) fn between(&mut self, shape: &[usize], low: f64, high: f64) -> Result<Tensor> {
        self.draw(shape, |random| random.uniform(low, high))
    }

    pub(super) fn one_of(&mut self, shape: &[usize], choices: &[f64]) -> Result<Tensor> {
        self.draw(shape, |random| choices[random.below(choices.len())])
    }

    pub(super) fn floats(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.between(shape, -2.0, 2.0)
    }

    /// Multiples of a quarter, whose dot products are exact in any order. So both backends pick the
    /// same winners, and ties occur.
    pub(super) fn quarters(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.one_of(shape, &[-1.0, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0])
    }

    pub(super) fn with_nans(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.one_of(shape, &[f64::NAN, -1.0, 0.0, 0.5, 1.0, 2.0])
    }

    /// Ids of one integer type, with repeats, and negative where the type allows.
    pub(super) fn ids(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        const DISTINCT_IDS: usize = 40;
        let mut bytes = Vec::new();
        for _ in 0..shape.iter().product() {
            // One of a few seeds, turned into an id that uses all its bits.
            let seed = self.random.below(DISTINCT_IDS) as u64;
            let id = RandomStream::new(seed).next_u64();
            bytes.extend_from_slice(&id.to_le_bytes()[..dtype.size()]);
        }
        self.ops.upload(&Tensor::from_le_bytes(shape, dtype, &bytes)?)
    }

    pub(super) fn ragged(&mut self, lengths: &[usize], width: usize) -> Result<Ragged> {
        Ragged::new(self.floats(&[lengths.iter().sum(), width])?, lengths)
    }

    pub(super) fn dropout_mask(&mut self, rate: f64) -> Result<DropoutMask> {
        DropoutMask::new(rate, &mut self.random)
    }
}
