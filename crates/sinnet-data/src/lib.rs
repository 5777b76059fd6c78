//! Streaming readers and writers of users' files. Every error names the file and the line.
//!
//! | Input | Read with | Written back with |
//! |---|---|---|
//! | Plain text | [`Lines`] | |
//! | CSV, TSV and JSON Lines | [`Table`], and [`NumberColumns`] for numbers | [`write_header`] and [`PendingRow`] |
//! | fastText's lines, which [`TextLayout`] tells from the two above | [`FastTextLine`] | [`FastTextLine::write`] |
//! | Folders of text files | [`read_labelled_folder`] and [`read_text_files`] | |
//! | CoNLL-U and CoNLL | [`conllu::Reader`] and [`conll::Reader`] | [`Sentence::write`] |
//!
//! The readers keep each record as it was written, so a program can fill in some columns and leave
//! the rest of the file unchanged.
//!
//! ```
//! use sinnet_data::{Lines, Spelling, Table, PendingRow, write_header};
//!
//! let input = "id;Text\n007;\"Hi; you\"\n";
//! let mut table = Table::new(Lines::new(input.as_bytes(), "messages.csv"), &["text"], 1)?;
//! let text = table.column("text")?;
//! let length = [table.optional_column("length")?];
//!
//! let mut output = Vec::new();
//! write_header(&table, &length, &mut output)?;
//! while let Some(row) = table.next_row()? {
//!     let value = table.text(&row, &text)?.len().to_string();
//!     let row = PendingRow::new(&table, row, &length)?;
//!     row.write(&[(&value, Spelling::Literal)], &mut output)?;
//! }
//! assert_eq!(output, b"id;Text;length\n007;\"Hi; you\";7\n");
//! # Ok::<(), sinnet_base::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod conll;
pub mod conllu;
mod names;
mod normalize;
mod number;
mod sentence;
mod table;
mod texts;

pub use normalize::{composed, fold_name};
pub use number::{DecimalMark, is_number, without_unit};
pub use sentence::Sentence;
pub use sinnet_base::text::{Encoding, Line, Lines};
pub use table::{
    Column, Gaps, KnownColumns, LabelList, NumberColumns, PendingRow, Row, Spelling, Table,
    are_distinct_literals, write_header,
};
pub use texts::{
    FastTextLine, LabelledFile, LabelledFolder, TextFile, TextLayout, files_under,
    read_labelled_folder, read_text_files,
};
