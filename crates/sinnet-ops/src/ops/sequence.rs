//! Windows over sequences, and conversions between the layouts of a batch of sequences.
//!
//! | Layout | Shape | To it, and back |
//! |---|---|---|
//! | [`Ragged`]: the rows of each sequence in turn | `(rows, width)` | |
//! | Flat: the same, with rows of zeros between sequences | `(rows + padding, width)` | `flatten`, `unflatten` |
//! | Batch-major, with zeros after each sequence | `(sequences, steps, width)` | `pad`, `unpad` |
//! | [`Padded`]: time-major, longest first | `(steps, sequences, width)` | `to_padded`, `to_ragged` |
//! | Packed: a [`Padded`] without its zeros | `(rows, width)` | `pack`, `unpack` |
//!
//! Each conversion is a list of spans to copy. Its inverse copies the same spans the other way.

use std::cmp::Reverse;

use super::{Ops, axes, float_type};
use crate::backend::{Kernel, Span, Windows};
use crate::error::{expect, wrong_shape};
use crate::{Error, Padded, Ragged, Result, Tensor};

impl Ops {
    /// Puts each row between its `radius` neighbours on either side, with zeros beyond the ends of
    /// its sequence: `(rows, width)` to `(rows, (2 * radius + 1) * width)`.
    pub fn seq2col(&self, x: &Ragged, radius: usize) -> Result<Ragged> {
        let [rows, width] = axes(x.data())?;
        let shape = [rows, width.saturating_mul(window_rows(radius))];
        let kernel = Kernel::Seq2Col(Windows { width, radius, bounds: &bounds(x.lengths()) });
        let dtype = float_type(&[x.data()])?;
        x.with_data(self.compute(kernel, &[x.data()], shape, dtype)?)
    }

    /// The gradient of [`seq2col`](Self::seq2col).
    pub fn backprop_seq2col(&self, dy: &Ragged, radius: usize) -> Result<Ragged> {
        let [rows, window_width] = axes(dy.data())?;
        let width = window_width / window_rows(radius);
        expect("gradient width", width * window_rows(radius), window_width)?;
        let kernel =
            Kernel::Seq2ColBackward(Windows { width, radius, bounds: &bounds(dy.lengths()) });
        let dtype = float_type(&[dy.data()])?;
        dy.with_data(self.compute(kernel, &[dy.data()], [rows, width], dtype)?)
    }

    /// The rows of all sequences, with `pad` rows of zeros before each sequence and after the last.
    /// Empty sequences are skipped.
    pub fn flatten(&self, x: &Ragged, pad: usize) -> Result<Tensor> {
        let data = x.data();
        if pad == 0 {
            return Ok(data.clone());
        }
        let rows = flat_row_count(x.lengths(), pad);
        let mut flat = self.zeros(data.shape_with_rows(rows), data.dtype())?;
        let spans = flat_spans(x.lengths(), pad, data.row_len());
        self.copy_spans(data, &mut flat, spans)?;
        Ok(flat)
    }

    /// The inverse of [`flatten`](Self::flatten).
    pub fn unflatten(&self, flat: &Tensor, lengths: &[usize], pad: usize) -> Result<Ragged> {
        if pad == 0 {
            return Ragged::new(flat.clone(), lengths);
        }
        expect("row count", flat_row_count(lengths, pad), flat.rows())?;
        let mut data = self.allocate(flat.shape_with_rows(lengths.iter().sum()), flat.dtype())?;
        let spans = flat_spans(lengths, pad, flat.row_len());
        self.copy_spans(flat, &mut data, inverted(spans))?;
        Ragged::new(data, lengths)
    }

    /// Pads sequences of `(rows, width)` and sorts them, longest first. Of two equally long ones, the
    /// later comes first.
    pub fn to_padded(&self, x: &Ragged) -> Result<Padded> {
        let mut indices: Vec<usize> = (0..x.len()).collect();
        indices.sort_unstable_by_key(|&index| Reverse((x.lengths()[index], index)));
        let steps = x.lengths().iter().copied().max().unwrap_or(0);
        self.to_padded_as(x, &indices, steps)
    }

    /// Pads to `steps`, with the sequences in the order `indices`, which must be longest first.
    pub fn to_padded_as(&self, x: &Ragged, indices: &[usize], steps: usize) -> Result<Padded> {
        let [_, width] = axes(x.data())?;
        // An index that is out of range is skipped here, and `Padded::new` then fails.
        let lengths: Vec<usize> =
            indices.iter().filter_map(|&index| x.lengths().get(index).copied()).collect();
        let zeros = self.zeros([steps, x.len(), width], x.data().dtype())?;
        let mut padded = Padded::new(zeros, lengths, indices)?;
        let spans = time_major_spans(x.lengths(), indices, width);
        self.copy_spans(x.data(), &mut padded.data, spans)?;
        Ok(padded)
    }

    /// The inverse of [`to_padded`](Self::to_padded), in the original order.
    pub fn to_ragged(&self, x: &Padded) -> Result<Ragged> {
        let mut lengths = vec![0; x.lengths().len()];
        for (&index, &length) in x.indices().iter().zip(x.lengths()) {
            lengths[index] = length;
        }
        let width = x.data().width();
        let mut data = self.allocate([lengths.iter().sum(), width], x.data().dtype())?;
        let spans = time_major_spans(&lengths, x.indices(), width);
        self.copy_spans(x.data(), &mut data, inverted(spans))?;
        Ragged::new(data, lengths)
    }

    /// The rows of `x` without their padding, ordered by step. The result's lengths are the number
    /// of sequences at each step.
    pub fn pack(&self, x: &Padded) -> Result<Ragged> {
        let data = x.data();
        let step_sizes = x.size_at_t();
        let mut rows = self.allocate([step_sizes.iter().sum(), data.width()], data.dtype())?;
        // This is `unpad`, with the roles of steps and sequences exchanged.
        let spans = block_spans(&step_sizes, x.lengths().len(), data.width());
        self.copy_spans(data, &mut rows, inverted(spans))?;
        Ragged::new(rows, step_sizes)
    }

    /// The inverse of [`pack`](Self::pack), for the sequences of `like`.
    pub fn unpack(&self, rows: &Tensor, like: &Padded) -> Result<Padded> {
        let packed = Ragged::new(rows.clone(), like.size_at_t())?;
        like.with_data(self.pad(&packed, like.lengths().len())?)
    }

    /// Puts each sequence at the start of a block of `steps` rows of zeros: `(rows, ...)` to
    /// `(sequences, steps, ...)`. This is Thinc's `pad` and `insert_into`.
    pub fn pad(&self, x: &Ragged, steps: usize) -> Result<Tensor> {
        check_steps(x.lengths(), steps)?;
        let data = x.data();
        let mut shape = data.shape_with_rows(steps);
        shape.insert(0, x.len());
        let mut padded = self.zeros(shape, data.dtype())?;
        let spans = block_spans(x.lengths(), steps, data.row_len());
        self.copy_spans(data, &mut padded, spans)?;
        Ok(padded)
    }

    /// The inverse of [`pad`](Self::pad).
    pub fn unpad(&self, padded: &Tensor, lengths: &[usize]) -> Result<Ragged> {
        let &[sequences, steps, ref row_shape @ ..] = padded.shape() else {
            return Err(wrong_shape("shape", "[sequences, steps, ...]", padded.shape()));
        };
        expect("sequence count", sequences, lengths.len())?;
        check_steps(lengths, steps)?;
        let mut shape = vec![lengths.iter().sum()];
        shape.extend_from_slice(row_shape);
        let mut data = self.allocate(shape, padded.dtype())?;
        let spans = block_spans(lengths, steps, row_shape.iter().product());
        self.copy_spans(padded, &mut data, inverted(spans))?;
        Ragged::new(data, lengths)
    }

    /// Joins separate sequences, which must agree in all but their first axis.
    pub fn join(&self, sequences: &[Tensor]) -> Result<Ragged> {
        if sequences.is_empty() {
            return Err(Error::Invalid(
                "an empty list has no width: build it from a tensor with no rows".into(),
            ));
        }
        let lengths: Vec<usize> = sequences.iter().map(Tensor::rows).collect();
        let parts: Vec<&Tensor> = sequences.iter().collect();
        Ragged::new(self.concat_rows(&parts)?, lengths)
    }

    /// A copy of each sequence.
    pub fn split(&self, x: &Ragged) -> Result<Vec<Tensor>> {
        let mut sequences = Vec::with_capacity(x.len());
        let mut start = 0;
        for &length in x.lengths() {
            sequences.push(self.slice_rows(x.data(), start..start + length)?);
            start += length;
        }
        Ok(sequences)
    }
}

/// Saturates, so that an absurd radius fails the size check instead of overflowing.
fn window_rows(radius: usize) -> usize {
    radius.saturating_mul(2).saturating_add(1)
}

/// The row at which each sequence starts, followed by the row count.
pub(crate) fn bounds(lengths: &[usize]) -> Vec<usize> {
    let mut bounds = Vec::with_capacity(lengths.len() + 1);
    let mut row = 0;
    bounds.push(row);
    for length in lengths {
        row += length;
        bounds.push(row);
    }
    bounds
}

/// The number of rows that [`Ops::flatten`] gives. Saturates rather than overflows.
fn flat_row_count(lengths: &[usize], pad: usize) -> usize {
    let mut rows: usize = 0;
    for &length in lengths.iter().filter(|&&length| length > 0) {
        rows = rows.saturating_add(pad).saturating_add(length);
    }
    if rows == 0 { 0 } else { rows.saturating_add(pad) }
}

/// Where each sequence goes when `pad` rows are put before it.
fn flat_spans(lengths: &[usize], pad: usize, row_len: usize) -> Vec<Span> {
    let mut spans = Vec::with_capacity(lengths.len());
    let mut source = 0;
    let mut target = 0;
    for length in lengths.iter().filter(|&&length| length > 0) {
        let len = length * row_len;
        target += pad * row_len;
        spans.push(Span { source, target, len });
        source += len;
        target += len;
    }
    spans
}

fn check_steps(lengths: &[usize], steps: usize) -> Result<()> {
    match lengths.iter().find(|&&length| length > steps) {
        Some(length) => Err(Error::Invalid(format!(
            "a sequence of {length} rows does not fit in {steps} steps"
        ))),
        None => Ok(()),
    }
}

/// Where each sequence goes when each gets a block of `block_rows` rows.
fn block_spans(lengths: &[usize], block_rows: usize, row_len: usize) -> Vec<Span> {
    let mut spans = Vec::with_capacity(lengths.len());
    let mut source = 0;
    for (index, length) in lengths.iter().enumerate() {
        let len = length * row_len;
        spans.push(Span { source, target: index * block_rows * row_len, len });
        source += len;
    }
    spans
}

/// Where each row goes in a time-major batch whose columns hold the sequences `indices`.
fn time_major_spans(lengths: &[usize], indices: &[usize], width: usize) -> Vec<Span> {
    let starts = bounds(lengths);
    let mut spans = Vec::with_capacity(lengths.iter().sum());
    for (column, &index) in indices.iter().enumerate() {
        for step in 0..lengths[index] {
            let source_row = starts[index] + step;
            let target_row = step * indices.len() + column;
            spans.push(Span { source: source_row * width, target: target_row * width, len: width });
        }
    }
    spans
}

/// The spans that copy everything back.
fn inverted(mut spans: Vec<Span>) -> Vec<Span> {
    for span in &mut spans {
        std::mem::swap(&mut span.source, &mut span.target);
    }
    spans
}
