//! The launches of `elementwise.cu` and `activations.cu`.

use sinnet_ops::backend::{Binary, Mask};
use sinnet_ops::{Activation, Error, Result};

use super::arguments::Arguments;
use super::launcher::{Grid, Launcher};
use crate::memory::Memory;

impl Launcher {
    /// `y = a op b`. A shorter `b` repeats, and `y` may be `a`.
    pub(super) fn binary(
        &self,
        operation: Binary,
        a: &Memory,
        b: &Memory,
        y: &Memory,
    ) -> Result<()> {
        let symbol = match operation {
            Binary::Add => '+',
            Binary::Subtract => '-',
            Binary::Multiply => '*',
            Binary::Divide => '/',
        };
        let grid = Grid::thread_for_each(a.len);
        self.launch("binary", a.dtype, grid, &[&symbol, &a.len, &b.len, a, b, y])
    }

    pub(super) fn scale(&self, factor: f64, x: &Memory, y: &Memory) -> Result<()> {
        self.launch("scale", x.dtype, Grid::thread_for_each(x.len), &[&x.len, &factor, x, y])
    }

    pub(super) fn dropout(&self, mask: Mask, x: &Memory, y: &Memory) -> Result<()> {
        self.launch("dropout", x.dtype, Grid::thread_for_each(x.len), &[&x.len, &mask, x, y])
    }

    /// `y = f(x)` without `dy`, and `y = dy f'(x)` with it.
    pub(super) fn activate(
        &self,
        function: Activation,
        dy: Option<&Memory>,
        x: &Memory,
        y: &Memory,
    ) -> Result<()> {
        let (letter, [a, b, c, d]) = encode(function)?;
        let arguments: Arguments = &[&x.len, &letter, &a, &b, &c, &d, &dy, x, y];
        self.launch("activate", x.dtype, Grid::thread_for_each(x.len), arguments)
    }
}

/// The letter by which `curve` in `activations.cu` knows an activation, and its four constants.
fn encode(function: Activation) -> Result<(char, [f64; 4])> {
    use Activation::*;
    const UNUSED: [f64; 4] = [0.0; 4];
    Ok(match function {
        ClippedLinear { slope, offset, min, max } => ('c', [slope, offset, min, max]),
        // The constants of these two are those of their gate, which is a `ClippedLinear`.
        HardSwish => ('h', [0.2, 0.5, 0.0, 1.0]),
        HardSwishMobilenet => ('h', [1.0 / 6.0, 0.5, 0.0, 1.0]),
        Mish { threshold } => ('m', [threshold; 4]),
        Relu => ('r', UNUSED),
        Sigmoid => ('s', UNUSED),
        Swish => ('w', UNUSED),
        Dish => ('d', UNUSED),
        Gelu => ('g', UNUSED),
        GeluApprox => ('a', UNUSED),
        Tanh => ('t', UNUSED),
        SechSquared => ('q', UNUSED),
        Erf => ('f', UNUSED),
        Exp => ('e', UNUSED),
        Log => ('l', UNUSED),
        Sqrt => ('o', UNUSED),
        Reciprocal => ('/', UNUSED),
        other => return Err(Error::Backend(format!("the CUDA backend has no {other:?}"))),
    })
}
