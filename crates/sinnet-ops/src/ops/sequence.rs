use std::cmp::Reverse;

use super::{Ops, axes, float_type};
use crate::backend::{Kernel, Span, Windows};
use crate::error::expect;
use crate::{Error, Padded, Ragged, Result, Tensor};

impl Ops {
    /// Puts each row between its `radius` neighbours on either side, with zeros beyond the ends of
    /// its sequence: `(rows, width)` to `(rows, (2 * reach + 1) * width)`.
    pub fn seq2col(&self, x: &Ragged, radius: usize) -> Result<Ragged> {
        let [rows, width] = axes(x.data())?;
        let shape = [rows, width.saturating_mul(window_len(radius))];
        let kernel = Kernel::Seq2Col(Windows { width, radius, bounds: &bounds(x.lengths()) });
        x.with_data(self.compute(kernel, &[x.data()], shape, float_type(&[x.data()])?)?)
    }

    /// The gradient of [`seq2col`](Self::seq2col).
    pub fn backprop_seq2col(&self, dy: &Ragged, radius: usize) -> Result<Ragged> {
        let [rows, window_width] = axes(dy.data())?;
        let width = window_width / window_len(radius);
        expect("gradient width", width * window_len(radius), window_width)?;
        let kernel =
            Kernel::Seq2ColBackward(Windows { width, radius, bounds: &bounds(dy.lengths()) });
        dy.with_data(self.compute(
            kernel,
            &[dy.data()],
            [rows, width],
            float_type(&[dy.data()])?,
        )?)
    }

    /// The joined rows, with `pad` rows of zeros before each sequence that has rows and after
    /// the last.
    pub fn flatten(&self, x: &Ragged, pad: usize) -> Result<Tensor> {
        let data = x.data();
        if pad == 0 {
            return Ok(data.clone());
        }
        let mut flat =
            self.zeros(data.shape_with_rows(padded_rows(x.lengths(), pad)), data.dtype())?;
        self.copy_spans(data, &mut flat, pad_spans(x.lengths(), pad, data.row_len()))?;
        Ok(flat)
    }

    /// The inverse of [`flatten`](Self::flatten).
    pub fn unflatten(&self, flat: &Tensor, lengths: &[usize], pad: usize) -> Result<Ragged> {
        if pad == 0 {
            return Ragged::new(flat.clone(), lengths);
        }
        expect("row count", padded_rows(lengths, pad), flat.rows())?;
        let mut data = self.allocate(flat.shape_with_rows(lengths.iter().sum()), flat.dtype())?;
        self.copy_spans(flat, &mut data, reversed(pad_spans(lengths, pad, flat.row_len())))?;
        Ragged::new(data, lengths)
    }

    /// Pads sequences of `(rows, width)`. Of two equally long ones, the later comes first.
    pub fn to_padded(&self, x: &Ragged) -> Result<Padded> {
        let mut indices: Vec<usize> = (0..x.len()).collect();
        indices.sort_unstable_by_key(|&index| Reverse((x.lengths()[index], index)));
        self.to_padded_as(x, &indices, x.lengths().iter().copied().max().unwrap_or(0))
    }

    /// Pads to `steps`, with the sequences in the order `indices`, which must be longest first.
    pub fn to_padded_as(&self, x: &Ragged, indices: &[usize], steps: usize) -> Result<Padded> {
        let [_, width] = axes(x.data())?;
        let lengths: Vec<usize> =
            indices.iter().filter_map(|&index| x.lengths().get(index).copied()).collect();
        let mut padded =
            Padded::new(self.zeros([steps, x.len(), width], x.data().dtype())?, lengths, indices)?;
        self.copy_spans(x.data(), &mut padded.data, time_major_spans(x.lengths(), indices, width))?;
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
        self.copy_spans(
            x.data(),
            &mut data,
            reversed(time_major_spans(&lengths, x.indices(), width)),
        )?;
        Ragged::new(data, lengths)
    }

    /// The rows of `x` without their padding, ordered by step. The result's lengths are the number
    /// of sequences at each step.
    pub fn pack(&self, x: &Padded) -> Result<Ragged> {
        let (sizes, data) = (x.size_at_t(), x.data());
        let mut rows = self.allocate([sizes.iter().sum(), data.width()], data.dtype())?;
        self.copy_spans(
            data,
            &mut rows,
            reversed(stacked_spans(&sizes, x.lengths().len(), data.width())),
        )?;
        Ragged::new(rows, sizes)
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
        let mut padded =
            self.zeros([&[x.len()], &data.shape_with_rows(steps)[..]].concat(), data.dtype())?;
        self.copy_spans(data, &mut padded, stacked_spans(x.lengths(), steps, data.row_len()))?;
        Ok(padded)
    }

    /// The inverse of [`pad`](Self::pad).
    pub fn unpad(&self, padded: &Tensor, lengths: &[usize]) -> Result<Ragged> {
        let [sequences, steps, rest @ ..] = padded.shape() else {
            let (expected, actual) =
                ("[sequences, steps, ...]".into(), format!("{:?}", padded.shape()));
            return Err(Error::Shape { what: "shape", expected, actual });
        };
        expect("sequence count", *sequences, lengths.len())?;
        check_steps(lengths, *steps)?;
        let mut data = self.allocate([&[lengths.iter().sum()], rest].concat(), padded.dtype())?;
        self.copy_spans(
            padded,
            &mut data,
            reversed(stacked_spans(lengths, *steps, rest.iter().product())),
        )?;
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
        Ragged::new(self.concat_rows(&sequences.iter().collect::<Vec<_>>())?, lengths)
    }

    /// A copy of each sequence.
    pub fn split(&self, x: &Ragged) -> Result<Vec<Tensor>> {
        bounds(x.lengths())
            .windows(2)
            .map(|ends| self.slice_rows(x.data(), ends[0]..ends[1]))
            .collect()
    }
}

fn window_len(radius: usize) -> usize {
    radius.saturating_mul(2).saturating_add(1)
}

/// The row at which each sequence starts, followed by the row count.
pub(crate) fn bounds(lengths: &[usize]) -> Vec<usize> {
    let ends = lengths.iter().scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

fn padded_rows(lengths: &[usize], pad: usize) -> usize {
    let sequences = lengths.iter().filter(|&&length| length > 0);
    match sequences.fold(0usize, |rows, &length| rows.saturating_add(length).saturating_add(pad)) {
        0 => 0,
        rows => rows.saturating_add(pad),
    }
}

/// Where each sequence goes when `pad` rows are put before it.
fn pad_spans(lengths: &[usize], pad: usize, row_len: usize) -> Vec<Span> {
    let (mut source, mut target) = (0, 0);
    let spans = lengths.iter().filter(|&&length| length > 0).map(|length| {
        let span = Span { source, target: target + pad * row_len, len: length * row_len };
        (source, target) = (span.source + span.len, span.target + span.len);
        span
    });
    spans.collect()
}

fn check_steps(lengths: &[usize], steps: usize) -> Result<()> {
    match lengths.iter().find(|&&length| length > steps) {
        Some(length) => Err(Error::Invalid(format!(
            "a sequence of {length} rows does not fit in {steps} steps"
        ))),
        None => Ok(()),
    }
}

/// Where each sequence goes when each has a block of `steps` rows.
fn stacked_spans(lengths: &[usize], steps: usize, row_len: usize) -> Vec<Span> {
    let spans =
        bounds(lengths).into_iter().zip(lengths).enumerate().map(|(index, (start, length))| Span {
            source: start * row_len,
            target: index * steps * row_len,
            len: length * row_len,
        });
    spans.collect()
}

/// Where each row goes in a time-major batch whose columns hold the sequences `indices`.
fn time_major_spans(lengths: &[usize], indices: &[usize], width: usize) -> Vec<Span> {
    let starts = bounds(lengths);
    let mut spans = Vec::new();
    for (column, &index) in indices.iter().enumerate() {
        spans.extend((0..lengths[index]).map(|step| Span {
            source: (starts[index] + step) * width,
            target: (step * indices.len() + column) * width,
            len: width,
        }));
    }
    spans
}

fn reversed(mut spans: Vec<Span>) -> Vec<Span> {
    spans.iter_mut().for_each(|span| std::mem::swap(&mut span.source, &mut span.target));
    spans
}
