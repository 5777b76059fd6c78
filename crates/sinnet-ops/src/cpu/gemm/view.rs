//! Rectangular parts of row-major matrices.

use std::marker::PhantomData;
use std::ops::Range;

/// A matrix whose rows are `stride` values apart. All of its rows lie inside `values`.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct View<'a> {
    values: &'a [f32],
    rows: usize,
    width: usize,
    stride: usize,
}

impl<'a> View<'a> {
    /// All of a row-major matrix. `width` is above zero.
    #[inline(always)]
    pub(in crate::cpu) fn new(values: &'a [f32], width: usize) -> Self {
        Self { values, rows: values.len() / width, width, stride: width }
    }

    #[inline(always)]
    pub(in crate::cpu) fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub(in crate::cpu) fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub(in crate::cpu) fn stride(&self) -> usize {
        self.stride
    }

    /// The values from the top left corner on, with those between the rows.
    #[inline(always)]
    pub(in crate::cpu) fn values(&self) -> &'a [f32] {
        self.values
    }

    #[inline(always)]
    pub(in crate::cpu) fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.width]
    }

    pub(in crate::cpu) fn iter_rows(self) -> impl ExactSizeIterator<Item = &'a [f32]> + Clone {
        (0..self.rows).map(move |row| self.row(row))
    }

    /// The part with these rows and columns, of which there is at least one each.
    #[inline(always)]
    pub(in crate::cpu) fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        check_part(&rows, self.rows);
        check_part(&columns, self.width);
        Self {
            values: &self.values[rows.start * self.stride + columns.start..],
            rows: rows.len(),
            width: columns.len(),
            stride: self.stride,
        }
    }
}

/// A matrix to write to, whose rows are `stride` values apart.
///
/// It holds a pointer rather than a slice, because threads write to neighbouring groups of columns,
/// whose slices would overlap. It borrows only its own rows, and not the values between them.
pub(in crate::cpu) struct ViewMut<'a> {
    corner: *mut f32,
    rows: usize,
    width: usize,
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it is the only way to reach its values, as a `&mut [f32]` is.
#[allow(unsafe_code)]
unsafe impl Send for ViewMut<'_> {}

impl<'a> ViewMut<'a> {
    /// All of a row-major matrix. `width` is above zero.
    #[inline(always)]
    pub(in crate::cpu) fn new(values: &'a mut [f32], width: usize) -> Self {
        let rows = values.len() / width;
        Self { corner: values.as_mut_ptr(), rows, width, stride: width, borrow: PhantomData }
    }

    #[inline(always)]
    pub(in crate::cpu) fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub(in crate::cpu) fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub(in crate::cpu) fn stride(&self) -> usize {
        self.stride
    }

    /// Where a value is or would be. It is safe to compute for any position.
    #[inline(always)]
    pub(in crate::cpu) fn address(&self, row: usize, column: usize) -> *mut f32 {
        self.corner.wrapping_add(row * self.stride + column)
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    pub(in crate::cpu) fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: the row is one of this view's, and `self` is borrowed for as long as the slice.
        unsafe { std::slice::from_raw_parts_mut(self.address(row, 0), self.width) }
    }

    /// The part with these rows and columns, of which there is at least one each.
    #[inline(always)]
    pub(in crate::cpu) fn part(
        &mut self,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> ViewMut<'_> {
        self.alias(rows, columns)
    }

    /// Cuts the matrix into blocks of at most this size, each with its rows and columns.
    pub(in crate::cpu) fn into_blocks(
        self,
        block_rows: usize,
        block_width: usize,
    ) -> Vec<Block<'a>> {
        let mut blocks = Vec::new();
        for rows in ranges(self.rows, block_rows) {
            for columns in ranges(self.width, block_width) {
                let values = self.alias(rows.clone(), columns.clone());
                blocks.push(Block { rows: rows.clone(), columns, values });
            }
        }
        blocks
    }

    /// A second view of some values. The caller sees to it that only one of them can be used.
    #[inline(always)]
    fn alias(&self, rows: Range<usize>, columns: Range<usize>) -> ViewMut<'a> {
        check_part(&rows, self.rows);
        check_part(&columns, self.width);
        ViewMut {
            corner: self.address(rows.start, columns.start),
            rows: rows.len(),
            width: columns.len(),
            stride: self.stride,
            borrow: PhantomData,
        }
    }
}

/// One of the blocks that a matrix was cut into, and where it lies in that matrix.
pub(in crate::cpu) struct Block<'a> {
    pub(in crate::cpu) rows: Range<usize>,
    pub(in crate::cpu) columns: Range<usize>,
    pub(in crate::cpu) values: ViewMut<'a>,
}

#[inline(always)]
fn check_part(part: &Range<usize>, len: usize) {
    assert!(part.start < part.end && part.end <= len);
}

/// Cuts `0..len` into ranges of `step`. The last may be shorter.
#[inline(always)]
pub(in crate::cpu) fn ranges(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// The step that cuts `len` into as few ranges of at most about `max_step` as possible, all of nearly
/// the same length. It is a multiple of `unit`.
pub(in crate::cpu) fn even_step(len: usize, max_step: usize, unit: usize) -> usize {
    let count = len.div_ceil(max_step.max(unit));
    len.div_ceil(count).next_multiple_of(unit)
}
