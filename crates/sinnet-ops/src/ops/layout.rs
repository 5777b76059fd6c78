//! Joining, slicing and reordering the rows and columns of tensors of any type.

use std::ops::Range;

use super::{Ops, common_type, matrix};
use crate::backend::{Columns, Kernel, Span};
use crate::error::expect;
use crate::{Error, Result, Tensor};

impl Ops {
    /// Joins tensors along their last axis.
    pub fn concat_columns(&self, parts: &[&Tensor]) -> Result<Tensor> {
        let first = first_part(parts)?;
        let rows = matrix(first)?.rows;
        let target_width = parts.iter().map(|part| part.width()).sum();
        let dtype = common_type(parts)?;
        let mut joined = self.allocate(first.shape_with_width(target_width), dtype)?;
        let mut target_start = 0;
        for part in parts {
            let width = part.width();
            expect("shape", &first.shape_with_width(width)[..], part.shape())?;
            let block = Columns {
                rows,
                width,
                source_width: width,
                source_start: 0,
                target_width,
                target_start,
            };
            if width > 0 {
                self.run(Kernel::CopyColumns(block), &[part], &mut [&mut joined])?;
            }
            target_start += width;
        }
        Ok(joined)
    }

    /// A copy of some columns: `(..., width)` to `(..., columns.len())`.
    pub fn slice_columns(&self, x: &Tensor, columns: Range<usize>) -> Result<Tensor> {
        let size = matrix(x)?;
        check_range("columns", &columns, size.width)?;
        let block = Columns {
            rows: size.rows,
            width: columns.len(),
            source_width: size.width,
            source_start: columns.start,
            target_width: columns.len(),
            target_start: 0,
        };
        self.compute(Kernel::CopyColumns(block), &[x], x.shape_with_width(block.width), x.dtype())
    }

    /// Joins tensors along their first axis.
    pub fn concat_rows(&self, parts: &[&Tensor]) -> Result<Tensor> {
        let first = first_part(parts)?;
        let rows = parts.iter().map(|part| part.rows()).sum();
        let mut joined = self.allocate(first.shape_with_rows(rows), common_type(parts)?)?;
        let mut target = 0;
        for part in parts {
            expect("shape", &first.shape_with_rows(part.rows())[..], part.shape())?;
            self.copy_spans(part, &mut joined, vec![Span { source: 0, target, len: part.len() }])?;
            target += part.len();
        }
        Ok(joined)
    }

    /// A copy of some rows: `(n, ...)` to `(rows.len(), ...)`.
    pub fn slice_rows(&self, x: &Tensor, rows: Range<usize>) -> Result<Tensor> {
        check_range("rows", &rows, x.rows())?;
        let mut slice = self.allocate(x.shape_with_rows(rows.len()), x.dtype())?;
        let span = Span { source: rows.start * x.row_len(), target: 0, len: slice.len() };
        self.copy_spans(x, &mut slice, vec![span])?;
        Ok(slice)
    }

    /// A copy of the given rows, in that order: `(n, ...)` to `(rows.len(), ...)`.
    pub fn take_rows(&self, x: &Tensor, rows: &[usize]) -> Result<Tensor> {
        check_rows(rows, x.rows())?;
        let mut y = self.allocate(x.shape_with_rows(rows.len()), x.dtype())?;
        let row_len = x.row_len();
        let mut spans = Vec::new();
        let mut target = 0;
        // Rows that follow each other in `x` are copied as one span.
        for run in rows.chunk_by(|&row, &next| row + 1 == next) {
            let len = run.len() * row_len;
            spans.push(Span { source: run[0] * row_len, target, len });
            target += len;
        }
        self.copy_spans(x, &mut y, spans)?;
        Ok(y)
    }

    /// The gradient of [`take_rows`](Self::take_rows), for an input of `count` rows.
    pub fn backprop_take_rows(&self, dy: &Tensor, rows: &[usize], count: usize) -> Result<Tensor> {
        expect("row count", rows.len(), dy.rows())?;
        check_rows(rows, count)?;
        let mut dx = self.zeros(dy.shape_with_rows(count), dy.dtype())?;
        // Row `i` of `dy` is added to row `rows[i]` of `dx`.
        let pairs: Vec<_> = rows.iter().map(|&row| row as u32).zip(0..).collect();
        self.add_rows(dy, &mut dx, &pairs)?;
        Ok(dx)
    }

    /// Repeats `x` along its last axis: `(..., width)` to `(..., times * width)`.
    pub fn tile(&self, x: &Tensor, times: usize) -> Result<Tensor> {
        let width = x.width();
        let mut y = self.allocate(x.shape_with_width(width.saturating_mul(times)), x.dtype())?;
        let copy_count = y.len() / width.max(1);
        let mut spans = Vec::with_capacity(copy_count);
        for copy in 0..copy_count {
            let row = copy / times;
            spans.push(Span { source: row * width, target: copy * width, len: width });
        }
        self.copy_spans(x, &mut y, spans)?;
        Ok(y)
    }

    /// Copies `spans`. The caller has checked that they lie inside both tensors.
    pub(super) fn copy_spans(
        &self,
        source: &Tensor,
        target: &mut Tensor,
        mut spans: Vec<Span>,
    ) -> Result<()> {
        spans.retain(|span| span.len > 0);
        if spans.is_empty() {
            return Ok(());
        }
        self.run(Kernel::CopySpans(&spans), &[source], &mut [target])
    }
}

fn first_part<'a>(parts: &[&'a Tensor]) -> Result<&'a Tensor> {
    parts.first().copied().ok_or_else(|| Error::Invalid("there are no tensors to join".into()))
}

fn check_range(what: &str, range: &Range<usize>, size: usize) -> Result<()> {
    if range.start > range.end || range.end > size {
        return Err(Error::Invalid(format!("cannot take {what} {range:?} of {size}")));
    }
    Ok(())
}

fn check_rows(rows: &[usize], count: usize) -> Result<()> {
    match rows.iter().find(|&&row| row >= count) {
        Some(row) => Err(Error::Index(format!("cannot take row {row} of {count}"))),
        None => Ok(()),
    }
}
