//! Tables whose cells are separated by commas, semicolons or tabs.

mod dialect;
mod find_header;
mod no_header;
mod quotes;
mod split;
mod survey;

pub(super) use dialect::Dialect;
pub(crate) use find_header::has_header;
pub(super) use find_header::{MAX_TITLE_LINES, is_wider_header, read_header};
pub use no_header::KnownColumns;
pub(super) use no_header::find_dialect;
pub(super) use quotes::{cell_text, cell_texts, quote};
pub(crate) use survey::{Reach, Surveys};
