//! The matmul of a block: every piece of every output, in [`maxout`]'s piece-major order.

use super::rows_of;
use crate::backend::{self, DenseSize};
use crate::cpu::fused::rows::Tile;
use crate::cpu::fused::weights::Packing;
use crate::cpu::fused::winograd::Winograd;
use crate::cpu::gemm::Packed;
use crate::cpu::maxout;
use crate::cpu::recycle::with_workspace;
use crate::ops::Block;
use crate::reference::layout;
use crate::{Result, Tensor};

/// Training changes the weights, so each pass transforms them anew. With fewer rows or narrower
/// ones, that costs more than Winograd's algorithm saves.
const MIN_WINOGRAD_ROWS: usize = 150;
const MIN_WINOGRAD_WIDTH: usize = 48;

/// A block's weights, packed for one pass over `x`.
pub(super) struct Candidates<'a> {
    x: &'a Tensor,
    radius: usize,
    /// A bias for each candidate.
    bias: Vec<f32>,
    weights: Packed,
    winograd: Option<Winograd>,
}

impl<'a> Candidates<'a> {
    /// `size` has the number of rows that will be computed.
    pub(super) fn new(block: &Block, size: DenseSize, x: &'a Tensor) -> Result<Self> {
        let w = block.weights.as_slice()?;
        let b = block.bias.as_slice()?;
        let columns = 0..size.n_out * size.pieces;
        let bias: Vec<f32> =
            columns.map(|column| b[maxout::unit_of_column(size, column)]).collect();

        let is_large =
            size.rows >= MIN_WINOGRAD_ROWS && x.width().min(bias.len()) >= MIN_WINOGRAD_WIDTH;
        let mut winograd = None;
        if block.allows_winograd && block.radius == 1 && is_large {
            let weights_of = |column| maxout::column_weights(size, w, column);
            winograd = Some(Winograd::new(Packing::Floats, x.width(), weights_of, &bias)?);
        }
        let weights = maxout::pack(size, w, b)?;
        Ok(Self { x, radius: block.radius, bias, weights, winograd })
    }

    /// Writes a row of `candidates` for each row of `tiles`.
    pub(super) fn write(&self, tiles: &[Tile], candidates: &mut [f32]) -> Result<()> {
        match &self.winograd {
            Some(winograd) => self.write_by_winograd(winograd, tiles, candidates),
            None => self.write_directly(tiles, candidates),
        }
    }

    fn write_directly(&self, tiles: &[Tile], candidates: &mut [f32]) -> Result<()> {
        let windows = Windows::around(tiles, self.x, self.radius)?;
        self.weights.multiply_rows(rows_of(tiles).map(|row| windows.of(row)), candidates);
        Ok(())
    }

    fn write_by_winograd(
        &self,
        winograd: &Winograd,
        tiles: &[Tile],
        candidates: &mut [f32],
    ) -> Result<()> {
        let lengths = [winograd.scratch_len(tiles.len()), winograd.components_len(tiles.len())];
        let inexact = with_workspace(lengths, |[scratch, components]| {
            let inexact = winograd.multiply(tiles, self.x.as_slice()?, scratch, components);
            winograd.write_candidates(tiles, components, candidates);
            Ok(inexact)
        })?;

        let mut of_zeros = inexact.of_zeros.into_iter().peekable();
        let mut to_recompute = inexact.to_recompute.into_iter().peekable();
        for (row, candidates) in rows_of(tiles).zip(candidates.chunks_exact_mut(self.bias.len())) {
            if of_zeros.next_if_eq(&row).is_some() {
                candidates.copy_from_slice(&self.bias);
            }
            if let Some(tile) = to_recompute.next_if(|tile| tile.rows.start == row) {
                self.write_directly(&[tile], candidates)?;
            }
        }
        Ok(())
    }
}

/// The windows around one task's rows. They are overlapping slices of the input, so nothing is
/// copied but the few that reach beyond its ends.
struct Windows<'a> {
    x: &'a [f32],
    width: usize,
    radius: usize,
    /// The windows that need zeros, each with its row.
    padded: Vec<(usize, Vec<f32>)>,
}

impl<'a> Windows<'a> {
    fn around(tiles: &[Tile], x: &'a Tensor, radius: usize) -> Result<Self> {
        let row_count = x.rows();
        let width = x.width();
        let x = x.as_slice()?;
        let mut padded = Vec::new();
        for row in rows_of(tiles) {
            if row < radius || row + radius >= row_count {
                let mut window = vec![0.0; (2 * radius + 1) * width];
                let shape = backend::Windows { width, radius, bounds: &[0, row_count] };
                layout::seq2col(shape, row, x, &mut window);
                padded.push((row, window));
            }
        }
        Ok(Self { x, width, radius, padded })
    }

    fn of(&self, row: usize) -> &[f32] {
        match self.padded.binary_search_by_key(&row, |(row, _)| *row) {
            Ok(index) => &self.padded[index].1,
            Err(_) => {
                &self.x[(row - self.radius) * self.width..(row + self.radius + 1) * self.width]
            }
        }
    }
}
