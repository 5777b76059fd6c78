//! Rows with named columns, from CSV, TSV or JSON Lines.
//!
//! `delimited` and `json_lines` each know one syntax, and produce a [`Row`]. `reader` hands out the
//! rows of either as a [`Table`]. The other modules read cells from those rows, or write them back.

mod cells;
mod delimited;
mod gaps;
mod header;
mod json_lines;
mod label_list;
mod number_columns;
mod reader;
mod row;
mod write_back;

pub use cells::Column;
pub use delimited::KnownColumns;
pub(crate) use delimited::{Reach, Surveys, has_header};
pub use gaps::Gaps;
pub use json_lines::are_distinct_literals;
pub(crate) use json_lines::is_json_lines;
pub use label_list::LabelList;
pub use number_columns::NumberColumns;
pub use reader::Table;
pub use row::Row;
pub use write_back::{PendingRow, Spelling, write_header};
