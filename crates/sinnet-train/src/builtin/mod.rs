//! The built-in tasks.
//!
//! This folder uses only what the crate exports, as a user's own task would. `tests/public_api.rs`
//! shows that by compiling it outside the crate.
//!
//! All four tasks have one model, which gives a label or a number for each word or row. So they
//! are one [`Task`](crate::Task), [`Supervised`], over a [`DataFormat`](format::DataFormat) that
//! knows the files and the features.

mod divergence;
mod format;
mod item;
mod label_column;
mod labels;
mod loss;
mod predictor;
mod scaled_column;
mod stream;
mod supervised;
mod table;
mod tagger;
mod text_classifier;
mod tokenizer;
mod word_features;

use supervised::Supervised;
use table::{TableClassifier, TableRegressor};
use tagger::Tagger;
use text_classifier::TextClassifier;

use crate::TaskType;

pub(crate) fn task_types() -> [TaskType; 4] {
    [
        Supervised::<Tagger>::task_type("tagger"),
        Supervised::<TextClassifier>::task_type("text_classifier"),
        Supervised::<TableClassifier>::task_type("table_classifier"),
        Supervised::<TableRegressor>::task_type("table_regressor"),
    ]
}
