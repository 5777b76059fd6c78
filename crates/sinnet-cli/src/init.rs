//! `sinnet init`: configs to start from.

use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;
use sinnet::{Error, Result};
use sinnet_base::files::replace_file;

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Template {
    /// Named entities in raw text, as a spaCy pipeline.
    Ner,
    /// The same on a pretrained transformer encoder, which needs fewer examples and more time.
    #[value(alias = "ner-encoder")]
    NerEncoder,
    /// Sentences, tags and dependencies in raw text, as a spaCy pipeline.
    Parser,
    /// A tag for each word of CoNLL-U, with a CNN.
    Tagger,
    /// The same with a bidirectional LSTM.
    #[value(alias = "tagger-bilstm")]
    TaggerBilstm,
    /// The same on a pretrained transformer encoder.
    #[value(alias = "tagger-encoder")]
    TaggerEncoder,
    /// Labels for each text, from its weighted n-grams of words and characters. Start with this one.
    #[value(alias = "text-classifier")]
    TextClassifier,
    /// Labels for each text, from a pretrained transformer encoder. It is the most accurate, by far with few examples.
    #[value(alias = "text-encoder")]
    TextEncoder,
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

impl Template {
    fn text(self) -> &'static str {
        match self {
            Self::Ner => sinnet_configs::NER,
            Self::NerEncoder => sinnet_configs::NER_ENCODER,
            Self::Parser => sinnet_configs::PARSER,
            Self::Tagger => sinnet_configs::TAGGER,
            Self::TaggerBilstm => sinnet_configs::TAGGER_BILSTM,
            Self::TaggerEncoder => sinnet_configs::TAGGER_ENCODER,
            Self::TextClassifier => sinnet_configs::TEXT_CLASSIFIER,
            Self::TextEncoder => sinnet_configs::TEXT_ENCODER,
            Self::TextCnn => sinnet_configs::TEXT_CNN,
            Self::TextNgrams => sinnet_configs::TEXT_NGRAMS,
            Self::TableClassifier => sinnet_configs::TABLE_CLASSIFIER,
            Self::TableRegressor => sinnet_configs::TABLE_REGRESSOR,
        }
    }
}

/// The name and the text of each config that `sinnet init` writes.
pub fn templates() -> Vec<(String, &'static str)> {
    let mut templates = Vec::new();
    for template in Template::value_variants() {
        if let Some(value) = template.to_possible_value() {
            templates.push((value.get_name().to_owned(), template.text()));
        }
    }
    templates
}

/// Writes a template to a new file, or else to standard output.
pub(crate) fn write(template: Template, output: Option<&Path>) -> Result<()> {
    let text = template.text();
    let Some(path) = output else { return Ok(io::stdout().write_all(text.as_bytes())?) };
    // Unlike `exists`, this also sees a link that leads nowhere.
    if path.symlink_metadata().is_ok() {
        return Err(Error::invalid("this file exists, and `init` replaces none").at(path.display()));
    }
    replace_file(path, text.as_bytes()).map_err(|error| Error::from(error).at(path.display()))
}
