//! The model folder, whose files change together or not at all.
//!
//! New files are written to a hidden staging folder. Renaming that folder commits them, and they
//! are then moved into place one by one. Readers prefer a committed file to the one in place, so
//! they see the whole old model before that rename and the whole new one after it.

mod files;
mod lock;
mod meta;
mod open;
mod ownership;
mod weights;
mod writer;

pub(crate) use files::{
    CHECKPOINT, CHECKPOINT_START, CONFIG, CURVES, CURVES_START, META, METRICS, MODEL, PREVIOUS,
    open_file, read,
};
pub(crate) use meta::{Meta, listed_task_files, task_files_in};
pub(crate) use open::SavedModel;
pub(crate) use weights::{check_weights, load_keeping_ties, load_weights, read_weights};
pub(crate) use writer::{Keep, Save, Writer};
