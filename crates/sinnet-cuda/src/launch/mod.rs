//! Turns each operation into launches and products, with their arguments and grid sizes.
#![allow(unsafe_code)]

mod sequences;

use std::sync::Arc;

use sinnet_ops::backend::{
    Binary, Dense, HostBuffer, Kernel, LAYER_NORM_EPSILON, Mask, Matrix, Product, Step,
};
use sinnet_ops::{Activation, DType, Error, Result};

use crate::driver::{Argument, Driver, Gemm, Launch, Operand};
use crate::fusion::Block;
use crate::kernels::{BLOCK, WARP};
use crate::memory::Memory;

/// Kernels loop over what a grid of this many blocks leaves. It fills the largest GPUs.
const MAX_BLOCKS: usize = 2048;
/// Sums over a whole tensor have a partial sum from each of at most this many blocks.
const MAX_PARTIALS: usize = 256;
/// The rows that one block of `sum_rows` adds up.
const SUM_ROWS: usize = 4096;

/// How a kernel shares out its work.
#[derive(Clone, Copy)]
enum Grid {
    /// A thread for each of this many items.
    Threads(usize),
    /// A warp for each.
    Warps(usize),
    /// Exactly this many blocks of this many threads.
    Exact(usize, usize),
}

/// A Rust value that can be a kernel's argument.
trait Pass {
    fn pass(&self, arguments: &mut Vec<Argument>);
}

macro_rules! pass {
    ($($type:ty => |$value:ident| $arguments:expr;)*) => {$(
        impl Pass for $type {
            fn pass(&self, arguments: &mut Vec<Argument>) {
                let $value = self;
                arguments.extend($arguments);
            }
        }
    )*};
}

pass! {
    Memory => |memory| [Argument::Pointer(memory.address)];
    Arc<Memory> => |memory| [Argument::Pointer(memory.address)];
    Option<&Memory> => |memory| [Argument::Pointer(memory.map_or(0, |memory| memory.address))];
    // No size passes `Tensor::MAX_LEN`.
    usize => |size| [Argument::Unsigned(*size as u32)];
    u32 => |number| [Argument::Unsigned(*number)];
    f64 => |number| [Argument::Double(*number)];
    Matrix => |size| [size.rows, size.width].map(|size| Argument::Unsigned(size as u32));
    Option<Mask> => |mask| {
        let Mask { key, threshold, scale, period } = mask.unwrap_or(Mask { key: 0, threshold: 0, scale: 1.0, period: 1 });
        let words = [key as u32, (key >> 32) as u32, threshold, period as u32];
        words.map(Argument::Unsigned).into_iter().chain([Argument::Double(scale)])
    };
}

pub(crate) struct Launcher {
    pub(crate) driver: Arc<dyn Driver>,
}

impl Launcher {
    /// Runs any kernel but those that [`fusion`](crate::fusion) holds back.
    pub(crate) fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&Arc<Memory>],
        outputs: &[&Arc<Memory>],
    ) -> Result<()> {
        use Grid::{Threads, Warps};
        use Kernel::*;
        match (*kernel, inputs, outputs) {
            (Zero, [], [zeros]) => zeros.zero(),
            (CopySpans(spans), &[source], &[target]) => {
                let table = self.upload_sizes(
                    spans.iter().flat_map(|span| [span.source, span.target, span.len]),
                )?;
                // Long spans are shared among several blocks.
                let shares =
                    spans.iter().map(|span| span.len.div_ceil(4 * BLOCK)).max().unwrap_or(1);
                let shares = shares.min(MAX_BLOCKS.div_ceil(spans.len()));
                let grid = Grid::Exact(spans.len() * shares, BLOCK);
                self.launch(
                    "copy_spans",
                    source,
                    grid,
                    &[&source.dtype.size(), &table, &shares, source, target],
                )
            }
            (CopyColumns(block), &[source], &[target]) => self.launch(
                "copy_columns",
                source,
                Threads(block.rows * block.width),
                &[
                    &source.dtype.size(),
                    &block.rows,
                    &block.width,
                    source,
                    &block.source_width,
                    &block.source_start,
                    target,
                    &block.target_width,
                    &block.target_start,
                ],
            ),
            (WidenIds, &[ids], &[wide]) => {
                let is_signed = u32::from(ids.dtype == DType::I32);
                self.launch(
                    "widen_ids",
                    ids,
                    Threads(ids.len),
                    &[&ids.len, &ids.dtype.size(), &is_signed, ids, wide],
                )
            }
            (Binary(operation), &[a, b], &[y]) => self.binary(operation, a, b, y),
            (Accumulate, &[x], &[total]) => self.binary(self::Binary::Add, total, x, total),
            (Scale(factor), &[x], &[y]) => {
                self.launch("scale", x, Threads(x.len), &[&x.len, &factor, x, y])
            }
            (SumRows(size), &[x], &[sum]) => self.sum_rows(size, x, sum),
            (SumSquares, &[x], &[sum]) => {
                let (grid, partials) = self.partials(x.len, 1)?;
                self.launch(
                    "partial_squares",
                    x,
                    grid,
                    &[&x.len, &0.0, &None::<&Memory>, x, &partials],
                )?;
                self.launch(
                    "sum_partials",
                    x,
                    Grid::Exact(1, BLOCK),
                    &[&partials.len, &partials, sum],
                )
            }
            (Gemm(size), &[a, b], &[c]) => self.gemm(size, a, b, c),
            (Affine(size), &[x, w, b], &[y]) => {
                self.gemm(forward_product(size), x, w, y)?;
                self.binary(self::Binary::Add, y, b, y)
            }
            (MaxoutBackward(size), &[dy, winners, x, w], &[dx, dw, db]) => {
                self.maxout_backward(size, [dy, winners, x, w], [dx, dw, db])
            }
            (
                MaxoutBlock(size, mask),
                &[x, w, b, gain, bias, residual],
                &[best, winners, normalized, dropped, sum],
            ) => {
                let pieces = self.maxout_products(size, x, w)?;
                // Empty buffers have null addresses, which make the kernel skip their stages.
                self.launch(
                    "maxout_block",
                    x,
                    Warps(size.rows),
                    &[
                        &size.rows,
                        &size.n_out,
                        &size.pieces,
                        &pieces,
                        b,
                        best,
                        winners,
                        &LAYER_NORM_EPSILON,
                        gain,
                        bias,
                        normalized,
                        &mask,
                        dropped,
                        residual,
                        sum,
                    ],
                )
            }
            (LayerNormDropoutBackward(size, mask), &[dy, x, gain], &[dx, d_gain, d_bias]) => {
                let masked = self.scratch(dy.dtype, dy.len)?;
                self.layer_norm_backward(
                    size,
                    Some((mask, dy)),
                    [&masked, x, gain],
                    [dx, d_gain, d_bias],
                )
            }
            (Activate(function), &[x], &[y]) => self.activate(function, None, x, y),
            (ActivateBackward(function), &[dy, x], &[dx]) => {
                self.activate(function, Some(dy), x, dx)
            }
            (ScaleRows(size), &[x, factors], &[y]) => {
                self.launch("scale_rows", x, Warps(size.rows), &[&size, x, factors, y])
            }
            (RowDots(size), &[a, b], &[dots]) => {
                self.launch("row_dots", a, Warps(size.rows), &[&size, a, b, dots])
            }
            (AddRows(rows), &[source], &[target]) => self.add_rows(rows, source, target),
            (ReduceMax(segments), &[x], &[y, winners]) => {
                self.segments("reduce_max", segments, [x, y, winners])
            }
            (ReduceMaxBackward(segments), &[dy, winners], &[dx]) => {
                self.segments("reduce_max_backward", segments, [dy, winners, dx])
            }
            (Lstm(shape), &[w, start], &[gates, cells, hidden]) => {
                self.lstm(shape, [w, start, gates, cells, hidden])
            }
            (
                LstmBackward(shape),
                &[dy, gates, cells, last_cells, w],
                &[d_gates, d_cells, d_hidden],
            ) => self.lstm_backward(
                shape,
                [dy, gates, cells, last_cells, w],
                [d_gates, d_cells, d_hidden],
            ),
            (LayerNorm(size), &[x, gain, bias], &[y]) => self.launch(
                "layer_norm",
                x,
                Warps(size.rows),
                &[&size, &LAYER_NORM_EPSILON, x, gain, bias, y],
            ),
            (LayerNormBackward(size), &[dy, x, gain], &[dx, d_gain, d_bias]) => {
                self.layer_norm_backward(size, None, [dy, x, gain], [dx, d_gain, d_bias])
            }
            (Softmax(size, temperature), &[x], &[y]) => {
                self.launch("softmax", x, Warps(size.rows), &[&size, &temperature, x, y])
            }
            (Seq2Col(windows), &[x], &[y]) => self.windows("seq2col", windows, x, y),
            (Seq2ColBackward(windows), &[dy], &[dx]) => {
                self.windows("seq2col_backward", windows, dy, dx)
            }
            (HashEmbed(size), &[table, ids], &[y]) => self.launch(
                "hash_embed",
                y,
                Warps(ids.len),
                &[&ids.len, &size.width, &size.rows, &size.seed, table, ids, y],
            ),
            (HashEmbedBackward(size), &[dy, ids], &[d_table]) => {
                self.hash_embed_backward(size, dy, ids, d_table)
            }
            (MaskedDifference(factor), &[guess, target, mask], &[d, summary]) => {
                let (grid, partials) = self.partials(d.len, summary.len)?;
                self.launch(
                    "masked_difference",
                    d,
                    grid,
                    &[&d.len, &factor, guess, target, mask, d, &partials],
                )?;
                self.launch(
                    "sum_partials",
                    d,
                    Grid::Exact(summary.len, BLOCK),
                    &[&(partials.len / summary.len), &partials, summary],
                )
            }
            (Step(step), [], &[weights, gradient, first, second, average]) => {
                self.step(&step, [weights, gradient, first, second, average])
            }
            _ => Err(Error::Backend(format!("the CUDA backend has no kernel for {kernel:?}"))),
        }
    }

    /// `x wᵀ`, from which [`block`](Self::block) picks the winners.
    pub(crate) fn maxout_products(&self, size: Dense, x: &Memory, w: &Memory) -> Result<Memory> {
        let products = self.scratch(x.dtype, size.rows * size.n_out * size.pieces)?;
        self.gemm(forward_product(size), x, w, &products)?;
        Ok(products)
    }

    pub(crate) fn block(&self, block: &Block) -> Result<()> {
        let (Dense { rows, n_out, pieces, .. }, [products, b, y, winners]) =
            (block.size, &block.maxout);
        let [gain, bias, normal] =
            [0, 1, 2].map(|index| block.layer_norm.as_ref().map(|held| &*held[index]));
        let (mask, dropped) = block.dropout.as_ref().map(|(mask, y)| (*mask, &**y)).unzip();
        let [other, sum] = [0, 1].map(|index| block.residual.as_ref().map(|held| &*held[index]));
        self.launch(
            "maxout_block",
            y,
            Grid::Warps(rows),
            &[
                &rows,
                &n_out,
                &pieces,
                products,
                b,
                y,
                winners,
                &LAYER_NORM_EPSILON,
                &gain,
                &bias,
                &normal,
                &mask,
                &dropped,
                &other,
                &sum,
            ],
        )
    }

    pub(crate) fn dropout(&self, mask: Mask, x: &Memory, y: &Memory) -> Result<()> {
        self.launch("dropout", x, Grid::Threads(x.len), &[&x.len, &Some(mask), x, y])
    }

    /// With `dropout`, `dy` is first written by masking that other tensor.
    pub(crate) fn layer_norm_backward(
        &self,
        size: Matrix,
        dropout: Option<(Mask, &Memory)>,
        [dy, x, gain]: [&Memory; 3],
        [dx, d_gain, d_bias]: [&Memory; 3],
    ) -> Result<()> {
        let ((mask, unmasked), terms) = (dropout.unzip(), self.scratch(x.dtype, x.len)?);
        let arguments: &[&dyn Pass] =
            &[&size, &LAYER_NORM_EPSILON, &mask, &unmasked, dy, x, gain, dx, &terms];
        self.launch("layer_norm_backward", x, Grid::Warps(size.rows), arguments)?;
        self.sum_rows(size, &terms, d_gain)?;
        self.sum_rows(size, dy, d_bias)
    }

    /// Spreads the gradient over all pieces. On a GPU, dense products beat skipping the zeros.
    fn maxout_backward(
        &self,
        size: Dense,
        [dy, winners, x, w]: [&Memory; 4],
        [dx, dw, db]: [&Memory; 3],
    ) -> Result<()> {
        let (Dense { rows, n_in, .. }, units) = (size, size.n_out * size.pieces);
        let spread = self.scratch(dy.dtype, rows * units)?;
        self.launch(
            "spread_to_winners",
            dy,
            Grid::Threads(spread.len),
            &[&spread.len, &size.pieces, dy, winners, &spread],
        )?;
        self.gemm(
            Product { m: rows, n: n_in, k: units, transpose_a: false, transpose_b: false },
            &spread,
            w,
            dx,
        )?;
        self.gemm(
            Product { m: units, n: n_in, k: rows, transpose_a: true, transpose_b: false },
            &spread,
            x,
            dw,
        )?;
        self.sum_rows(Matrix { rows, width: units }, &spread, db)
    }

    fn step(
        &self,
        step: &Step,
        [weights, gradient, first, second, average]: [&Memory; 5],
    ) -> Result<()> {
        let (grid, partials) = self.partials(weights.len, usize::from(step.clip > 0.0))?;
        if partials.len > 0 {
            self.launch(
                "partial_squares",
                weights,
                grid,
                &[&weights.len, &step.l2, weights, gradient, &partials],
            )?;
        }
        let [beta1, beta2, eps] =
            step.adam.map_or([0.0; 3], |adam| [adam.beta1, adam.beta2, adam.eps]);
        let rate = step.average_rate.unwrap_or(0.0);
        self.launch(
            "step",
            weights,
            grid,
            &[
                &weights.len,
                &step.l2,
                &step.clip,
                &partials.len,
                &partials,
                &beta1,
                &beta2,
                &eps,
                &u32::from(step.adam.is_some_and(|adam| adam.is_momentum_only)),
                &step.learn_rate,
                &step.decay,
                &rate,
                weights,
                gradient,
                first,
                second,
                average,
            ],
        )
    }

    fn activate(
        &self,
        function: Activation,
        dy: Option<&Memory>,
        x: &Memory,
        y: &Memory,
    ) -> Result<()> {
        use Activation::*;
        let (letter, [a, b, c, d]) = match function {
            ClippedLinear { slope, offset, min, max } => ('c', [slope, offset, min, max]),
            HardSwish => ('h', [0.2, 0.5, 0.0, 1.0]),
            HardSwishMobilenet => ('h', [1.0 / 6.0, 0.5, 0.0, 1.0]),
            Mish { threshold } => ('m', [threshold; 4]),
            Relu => ('r', [0.0; 4]),
            Sigmoid => ('s', [0.0; 4]),
            Swish => ('w', [0.0; 4]),
            Dish => ('d', [0.0; 4]),
            Gelu => ('g', [0.0; 4]),
            GeluApprox => ('a', [0.0; 4]),
            Tanh => ('t', [0.0; 4]),
            SechSquared => ('q', [0.0; 4]),
            Erf => ('f', [0.0; 4]),
            Exp => ('e', [0.0; 4]),
            Log => ('l', [0.0; 4]),
            Sqrt => ('o', [0.0; 4]),
            Reciprocal => ('/', [0.0; 4]),
            other => return Err(Error::Backend(format!("the CUDA backend has no {other:?}"))),
        };
        self.launch(
            "activate",
            x,
            Grid::Threads(x.len),
            &[&x.len, &u32::from(letter), &a, &b, &c, &d, &dy, x, y],
        )
    }

    fn binary(&self, operation: Binary, a: &Memory, b: &Memory, y: &Memory) -> Result<()> {
        let symbol = match operation {
            Binary::Add => '+',
            Binary::Subtract => '-',
            Binary::Multiply => '*',
            Binary::Divide => '/',
        };
        self.launch(
            "binary",
            a,
            Grid::Threads(a.len),
            &[&u32::from(symbol), &a.len, &b.len, a, b, y],
        )
    }

    fn sum_rows(&self, size: Matrix, x: &Memory, sum: &Memory) -> Result<()> {
        let chunks = size.rows.div_ceil(SUM_ROWS);
        let grid = Grid::Exact(chunks * size.width.div_ceil(WARP), WARP * WARP);
        if chunks == 1 {
            return self.launch("sum_rows", x, grid, &[&size, &SUM_ROWS, x, sum]);
        }
        let partials = self.scratch(x.dtype, chunks * size.width)?;
        self.launch("sum_rows", x, grid, &[&size, &SUM_ROWS, x, &partials])?;
        self.sum_rows(Matrix { rows: chunks, ..size }, &partials, sum)
    }

    /// A row-major matrix is its column-major transpose, so cuBLAS computes `cᵀ = bᵀ aᵀ`.
    fn gemm(&self, size: Product, a: &Memory, b: &Memory, c: &Memory) -> Result<()> {
        let Product { m, n, k, transpose_a, transpose_b } = size;
        let operand = |memory: &Memory, rows, columns, is_transposed| Operand {
            address: memory.address,
            leading_dimension: if is_transposed { rows } else { columns },
            is_transposed,
        };
        let (a, b) = (operand(b, k, n, transpose_b), operand(a, m, k, transpose_a));
        // SAFETY: `Ops` checked that the three allocations have these sizes and one type.
        unsafe { self.driver.gemm(&Gemm { dtype: c.dtype, m: n, n: m, k, a, b, c: c.address }) }
    }

    /// Launches the kernel for the type of `typed`. Kernels that ignore `T` run as `float`.
    fn launch(
        &self,
        kernel: &'static str,
        typed: &Memory,
        grid: Grid,
        values: &[&dyn Pass],
    ) -> Result<()> {
        let (blocks, threads) = match grid {
            Grid::Threads(count) => (count.div_ceil(BLOCK).min(MAX_BLOCKS), BLOCK),
            Grid::Warps(count) => (count.div_ceil(BLOCK / WARP).min(MAX_BLOCKS), BLOCK),
            Grid::Exact(blocks, threads) => (blocks, threads),
        };
        let mut arguments = Vec::with_capacity(2 * values.len());
        values.iter().for_each(|value| value.pass(&mut arguments));
        let dtype = if typed.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        let launch = Launch {
            kernel,
            dtype,
            blocks: blocks as u32,
            threads: threads as u32,
            arguments: &arguments,
        };
        // SAFETY: `Ops` checked the buffers against the sizes that are passed, and each kernel stays
        // within those. The test double checks every launch's argument types and bounds.
        unsafe { self.driver.launch(&launch) }
    }

    /// A grid for `count` sums over `len` values, and room for each block's share of each sum.
    fn partials(&self, len: usize, count: usize) -> Result<(Grid, Memory)> {
        let blocks = len.div_ceil(4 * BLOCK).min(MAX_PARTIALS);
        Ok((Grid::Exact(blocks, BLOCK), self.scratch(DType::F64, blocks * count)?))
    }

    /// Working memory. It may be dropped right after a launch, since freeing waits its turn.
    fn scratch(&self, dtype: DType, len: usize) -> Result<Memory> {
        Memory::allocate(&self.driver, dtype, len)
    }

    fn upload_sizes(&self, sizes: impl Iterator<Item = usize>) -> Result<Memory> {
        Memory::upload(&self.driver, &HostBuffer::U32(sizes.map(|size| size as u32).collect()))
    }
}

/// `x wᵀ`, with a column for each piece of each output.
fn forward_product(size: Dense) -> Product {
    Product {
        m: size.rows,
        n: size.n_out * size.pieces,
        k: size.n_in,
        transpose_a: false,
        transpose_b: true,
    }
}
