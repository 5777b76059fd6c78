//! Transposing, a few columns at a time.

use super::view::{View, ViewMut};
use crate::Result;
use crate::cpu::recycle::{CACHE_LINE_LEN, Scratch};

/// The columns that are written together: one vector of AVX.
const GROUP: usize = 8;

/// A transposed copy of a matrix.
pub(super) struct Transposed {
    values: Scratch,
    width: usize,
    stride: usize,
}

impl Transposed {
    pub(super) fn of(source: View<'_>) -> Result<Self> {
        let width = source.rows();
        // Rows that are an odd number of cache lines apart do not compete for one place in the cache.
        let stride = (width.div_ceil(CACHE_LINE_LEN) | 1) * CACHE_LINE_LEN;
        let mut values = Scratch::new(source.width() * stride)?;
        write_columns(source.iter_rows(), ViewMut::new(&mut values, stride));
        Ok(Self { values, width, stride })
    }

    pub(super) fn view(&self) -> View<'_> {
        let padded = View::new(&self.values, self.stride);
        padded.part(0..padded.rows(), 0..self.width)
    }
}

/// Writes each of `columns` to a column of `target`, from the left. They are as long as it is high.
pub(super) fn write_columns<'a>(columns: impl Iterator<Item = &'a [f32]>, mut target: ViewMut<'_>) {
    let rows = target.rows();
    let mut group: [&[f32]; GROUP] = [&[]; GROUP];
    let mut count = 0;
    for column in columns {
        group[count % GROUP] = column;
        count += 1;
        if count % GROUP == 0 {
            let mut target = target.part(0..rows, count - GROUP..count);
            let done = write_rows_quickly(&group, &mut target);
            write_rows_from(done, &group, target);
        }
    }
    let rest = count % GROUP;
    if rest > 0 {
        write_rows_from(0, &group[..rest], target.part(0..rows, count - rest..count));
    }
}

/// Fills the rows of `target` from `first_row` on, one value at a time.
#[inline(always)]
fn write_rows_from(first_row: usize, columns: &[&[f32]], mut target: ViewMut<'_>) {
    for row in first_row..target.rows() {
        for (value, column) in target.row(row).iter_mut().zip(columns) {
            *value = column[row];
        }
    }
}

/// Fills as many rows of `target` as this CPU has a faster way for, and returns their number.
#[cfg(not(target_arch = "x86_64"))]
fn write_rows_quickly(_: &[&[f32]; GROUP], _: &mut ViewMut<'_>) -> usize {
    0
}

/// Fills as many rows of `target` as this CPU has a faster way for, and returns their number.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn write_rows_quickly(columns: &[&[f32]; GROUP], target: &mut ViewMut<'_>) -> usize {
    if !is_x86_feature_detected!("avx") {
        return 0;
    }
    // SAFETY: this CPU has AVX.
    unsafe { avx::write_rows_quickly(columns, target) }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx {
    use std::arch::x86_64::*;

    use super::{GROUP, ViewMut};

    /// The values in half a vector. AVX shuffles each half of a vector by itself.
    const HALF: usize = GROUP / 2;

    #[target_feature(enable = "avx")]
    pub(super) fn write_rows_quickly(columns: &[&[f32]; GROUP], target: &mut ViewMut<'_>) -> usize {
        let rows = target.rows() - target.rows() % HALF;
        assert!(target.width() == GROUP);
        assert!(columns.iter().all(|column| column.len() >= rows));
        for first_row in (0..rows).step_by(HALF) {
            // Loading columns `i` and `i + 4` into one vector saves shuffles between its halves.
            let load = |left: usize| {
                let low = columns[left].as_ptr().wrapping_add(first_row);
                let high = columns[left + HALF].as_ptr().wrapping_add(first_row);
                // SAFETY: every column has at least `rows` values, as checked above.
                unsafe { _mm256_loadu2_m128(high, low) }
            };
            let transposed = transpose_halves([load(0), load(1), load(2), load(3)]);
            for (row, vector) in (first_row..).zip(transposed) {
                // SAFETY: the row is below `rows`, and as wide as a vector.
                unsafe { _mm256_storeu_ps(target.address(row, 0), vector) };
            }
        }
        rows
    }

    /// Transposes the 4 by 4 matrix in the vectors' low halves, and the one in their high halves.
    #[target_feature(enable = "avx")]
    #[inline]
    fn transpose_halves([a, b, c, d]: [__m256; HALF]) -> [__m256; HALF] {
        let ab_first = _mm256_unpacklo_ps(a, b); // a0 b0 a1 b1
        let ab_last = _mm256_unpackhi_ps(a, b); // a2 b2 a3 b3
        let cd_first = _mm256_unpacklo_ps(c, d); // c0 d0 c1 d1
        let cd_last = _mm256_unpackhi_ps(c, d); // c2 d2 c3 d3
        const FIRST_PAIRS: i32 = 0b01_00_01_00;
        const SECOND_PAIRS: i32 = 0b11_10_11_10;
        [
            _mm256_shuffle_ps::<FIRST_PAIRS>(ab_first, cd_first),
            _mm256_shuffle_ps::<SECOND_PAIRS>(ab_first, cd_first),
            _mm256_shuffle_ps::<FIRST_PAIRS>(ab_last, cd_last),
            _mm256_shuffle_ps::<SECOND_PAIRS>(ab_last, cd_last),
        ]
    }
}
