//! The configs that `sinnet init` writes. Each has the name of its file in Sinnet's folder `examples`.
#![allow(missing_docs)]

pub const NER: &str = include_str!("ner.cfg");
pub const NER_ENCODER: &str = include_str!("ner_encoder.cfg");
pub const PARSER: &str = include_str!("parser.cfg");
pub const TABLE_CLASSIFIER: &str = include_str!("table_classifier.cfg");
pub const TABLE_REGRESSOR: &str = include_str!("table_regressor.cfg");
pub const TAGGER: &str = include_str!("tagger.cfg");
pub const TAGGER_BILSTM: &str = include_str!("tagger_bilstm.cfg");
pub const TAGGER_ENCODER: &str = include_str!("tagger_encoder.cfg");
pub const TEXT_CLASSIFIER: &str = include_str!("text_classifier.cfg");
pub const TEXT_CNN: &str = include_str!("text_cnn.cfg");
pub const TEXT_ENCODER: &str = include_str!("text_encoder.cfg");
pub const TEXT_NGRAMS: &str = include_str!("text_ngrams.cfg");
