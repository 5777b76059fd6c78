//! What is known about words without their context.

mod attribute;
pub mod characters;
mod label;
mod language;
mod lexical;
mod strings;
mod vectors;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub use attribute::Attribute;
use foldhash::HashMap;
pub use label::Label;
pub use language::Language;
use language::SHARED;
pub(crate) use lexical::{prefix, shape, suffix};
use sinnet_base::{Error, Result};
pub use strings::{string_id, symbol_name};
pub use vectors::Vectors;

use crate::files::Files;
use crate::regex::Regex;

/// A language, with a pipeline's norms and word vectors. Documents share it.
///
/// Unlike spaCy's, it does not grow: a [`Doc`](crate::Doc) holds its own strings.
pub struct Vocab {
    language: &'static Language,
    /// By the id of a word's exact text.
    norms: HashMap<u64, String>,
    vectors: Option<Vectors>,
    /// spaCy's own pattern for URLs, once a tokenizer has brought it.
    url_pattern: OnceLock<Arc<Regex>>,
}

impl Vocab {
    /// The file of a pipeline that has its norms.
    pub const NORMS_FILE: &str = "vocab/lookups.bin";

    /// A vocabulary for a language such as `en`, without norms of its own and without vectors.
    pub fn blank(language: &str) -> Result<Arc<Self>> {
        Self::with_vectors(language, None)
    }

    pub(crate) fn with_vectors(language: &str, vectors: Option<Vectors>) -> Result<Arc<Self>> {
        let language = Language::named(language)?;
        let norms = HashMap::default();
        Ok(Arc::new(Self { language, norms, vectors, url_pattern: OnceLock::new() }))
    }

    /// Reads the norms and the vectors of a pipeline.
    pub fn from_files(language: &str, files: Files<'_>) -> Result<Arc<Self>> {
        Self::from_pipelines(language, Some(files), Some(files))
    }

    /// A vocabulary with the norms of one pipeline and the vectors of another, or without them.
    pub fn from_pipelines(
        language: &str,
        with_norms: Option<Files<'_>>,
        with_vectors: Option<Files<'_>>,
    ) -> Result<Arc<Self>> {
        #[derive(serde::Deserialize)]
        struct Lookups {
            #[serde(default)]
            lexeme_norm: HashMap<u64, String>,
        }
        let language = Language::named(language)?;
        let mut norms = HashMap::default();
        if let Some(files) = with_norms {
            norms = files.file(Self::NORMS_FILE).msgpack::<Lookups>()?.lexeme_norm;
        }
        let vectors = with_vectors.map(Vectors::from_files).transpose()?.flatten();
        Ok(Arc::new(Self { language, norms, vectors, url_pattern: OnceLock::new() }))
    }

    /// The language.
    pub fn language(&self) -> &'static Language {
        self.language
    }

    /// The word vectors, if there are any.
    pub fn vectors(&self) -> Option<&Vectors> {
        self.vectors.as_ref()
    }

    /// Fails if spaCy computes `attribute` for this language in a way that Sinnet lacks.
    pub fn check_attribute(&self, attribute: Attribute) -> Result<()> {
        let name = attribute.name();
        if attribute == Attribute::LikeUrl && self.url_pattern.get().is_none() {
            let message = format!("{name} needs a tokenizer with spaCy's own url_match");
            return Err(Error::invalid(message));
        }
        if !self.language.supports(attribute) {
            let code = self.language.code();
            let message = format!("Sinnet lacks spaCy's own {name} for the language {code:?}");
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    /// The usual spelling of a word, in lower case.
    pub(crate) fn norm<'a>(&'a self, text: &'a str, id: u64) -> Cow<'a, str> {
        match self.norms.get(&id).or_else(|| SHARED.norms.get(text)) {
            Some(norm) => Cow::Borrowed(norm),
            None => characters::lower(text),
        }
    }

    /// The value of a flag such as `IS_ALPHA`, which must have passed [`check_attribute`](Self::check_attribute).
    pub(crate) fn flag(&self, attribute: Attribute, text: &str) -> bool {
        match attribute {
            Attribute::IsStop => self.language.is_stop(text),
            Attribute::LikeNum => self.language.like_num(text),
            Attribute::LikeUrl => {
                self.url_pattern().is_some_and(|pattern| lexical::like_url(text, pattern))
            }
            _ => lexical::flag(attribute, text),
        }
    }

    /// Keeps a tokenizer's `url_match` for `LIKE_URL`, if it is the pattern that spaCy uses for that.
    pub(crate) fn offer_url_pattern(&self, pattern: &Arc<Regex>) {
        if string_id(pattern.source()) == SHARED.url_pattern_id {
            self.url_pattern.get_or_init(|| pattern.clone());
        }
    }

    pub(crate) fn url_pattern(&self) -> Option<&Regex> {
        self.url_pattern.get().map(Arc::as_ref)
    }
}
