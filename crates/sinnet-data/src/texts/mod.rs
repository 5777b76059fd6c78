//! Texts that are no table: fastText's lines, plain lines, and folders of text files.

mod fasttext;
mod folder;
mod layout;

pub use fasttext::FastTextLine;
pub use folder::{
    LabelledFile, LabelledFolder, TextFile, files_under, read_labelled_folder, read_text_files,
};
pub use layout::TextLayout;
