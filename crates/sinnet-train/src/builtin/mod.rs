//! The built-in tasks.
//!
//! This folder uses only what the crate exports, as a user's own task would. `tests/public_api.rs`
//! shows that by compiling it outside the crate.
//!
//! All four tasks have one model, which gives labels or a number for each word or row. So they
//! are one [`Task`](crate::Task), [`Supervised`], over a [`DataFormat`](format::DataFormat) that
//! knows the files and the features.
//!
//! | Part | Job |
//! |---|---|
//! | `tagger`, `text`, `table` | The formats: from files and records to items, and on to tensors |
//! | `columns` | What all tasks on tables share: the header, the label's column, writing answers |
//! | `backbone` | A pretrained encoder below the model, for texts and for words |
//! | `objective` | The loss, and the calibration of probabilities |
//! | `runner`, `scoring`, `answers` | From the model's output to scores and answers |

mod answers;
mod backbone;
mod checks;
mod columns;
mod divergence;
mod format;
mod item;
mod labels;
mod objective;
mod runner;
mod scoring;
mod stream;
mod supervised;
mod table;
mod tagger;
mod text;
mod word_features;
mod word_splitter;

use supervised::Supervised;
use table::{TableClassifier, TableRegressor};
use tagger::Tagger;
use text::TextClassifier;

use crate::TaskType;

pub(crate) fn task_types() -> [TaskType; 4] {
    [
        Supervised::<Tagger>::task_type("tagger"),
        Supervised::<TextClassifier>::task_type("text_classifier"),
        Supervised::<TableClassifier>::task_type("table_classifier"),
        Supervised::<TableRegressor>::task_type("table_regressor"),
    ]
}
