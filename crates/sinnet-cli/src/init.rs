//! `sinnet init`: configs to start from.

use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;
use sinnet::{Error, Result};
use sinnet_base::files::replace_file;

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Template {
    /// A tag for each word of CoNLL-U, with a CNN.
    Tagger,
    /// The same with a bidirectional LSTM.
    #[value(alias = "tagger-bilstm")]
    TaggerBilstm,
    /// Labels for each text, from its weighted n-grams of words and characters. Start with this one.
    #[value(alias = "text-classifier")]
    TextClassifier,
    /// A label for each text, with a CNN and attention.
    #[value(alias = "text-cnn")]
    TextCnn,
    /// A label for each text, from hashed n-grams of words, which need no vocabulary.
    #[value(alias = "text-ngrams")]
    TextNgrams,
    /// A label for each row of a table.
    #[value(alias = "table-classifier")]
    TableClassifier,
    /// A number for each row of a table.
    #[value(alias = "table-regressor")]
    TableRegressor,
}

/// Writes a template to a new file, or else to standard output.
pub(crate) fn write(template: Template, output: Option<&Path>) -> Result<()> {
    let text = match template {
        Template::Tagger => include_str!("../../../examples/tagger.cfg"),
        Template::TaggerBilstm => include_str!("../../../examples/tagger_bilstm.cfg"),
        Template::TextClassifier => include_str!("../../../examples/text_classifier.cfg"),
        Template::TextCnn => include_str!("../../../examples/text_cnn.cfg"),
        Template::TextNgrams => include_str!("../../../examples/text_ngrams.cfg"),
        Template::TableClassifier => include_str!("../../../examples/table_classifier.cfg"),
        Template::TableRegressor => include_str!("../../../examples/table_regressor.cfg"),
    };
    let Some(path) = output else { return Ok(io::stdout().write_all(text.as_bytes())?) };
    // Unlike `exists`, this also sees a link that leads nowhere.
    if path.symlink_metadata().is_ok() {
        return Err(Error::invalid("this file exists, and `init` replaces none").at(path.display()));
    }
    replace_file(path, text.as_bytes()).map_err(|error| Error::from(error).at(path.display()))
}
