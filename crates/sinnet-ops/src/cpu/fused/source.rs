//! The two forms in which a fused layer can read a matrix.

use crate::Result;
use crate::error::expect;

/// A matrix that a [`Dense`](super::Dense) reads: its input, or an addend.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// One row-major slice.
    Whole(&'a [f32]),
    /// A slice for each row, or `None` for a row of zeros.
    ///
    /// As an input, these are not the rows themselves, but each row multiplied with
    /// [`Dense::side_weights`](super::Dense::side_weights).
    Rows(&'a [Option<&'a [f32]>]),
}

impl Source<'_> {
    pub(super) fn check_shape(self, row_count: usize, width: usize) -> Result<()> {
        match self {
            Self::Whole(values) => expect("value count", row_count * width, values.len()),
            Self::Rows(rows) => {
                expect("row count", row_count, rows.len())?;
                for row in rows.iter().flatten() {
                    expect("width", width, row.len())?;
                }
                Ok(())
            }
        }
    }
}
