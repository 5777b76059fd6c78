//! A text with its tokens, and all that components have found out about them.

mod bytes;
mod concatenate;
mod derived;
mod entities;
mod json;
mod noun_chunks;
mod slice;
mod span;
mod token;
mod tree;
mod vectors;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use entities::Iob;
use serde::{Deserialize, Serialize};
use sinnet_base::{Error, Result};
pub use span::{Alignment, Span, SpanGroup, TokenRange};
pub use token::Token;
pub use vectors::Encoder;
use vectors::TokenVectors;

use crate::{Attribute, Label, Vocab, string_id};

/// The longest text of a document, in bytes. It keeps every position within 32 bits.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// A text and its annotations. Its tokens and their spaces make up exactly that text.
///
/// Read it through [`Token`] and [`Span`], whose methods have spaCy's names. A method that takes the
/// index of a token panics if there is none, as a slice does.
#[derive(Clone)]
pub struct Doc {
    vocab: Arc<Vocab>,
    text: String,
    tokens: Vec<TokenData>,
    /// The lemmas and norms that have been set, one after another.
    strings: String,
    tensor: Option<TokenVectors>,
    cats: Vec<(Label, f32)>,
    span_groups: Vec<SpanGroup>,
    has_unknown_spaces: bool,
}

#[derive(Clone)]
struct TokenData {
    /// The id of its text.
    orth: u64,
    /// Where it is in the text.
    bytes: Extent,
    /// Its offset in code points, which is how spaCy and Python count.
    idx: u32,
    /// Where these are in `strings`. They are empty until they are set.
    lemma: Extent,
    norm: Extent,
    /// The indices of its head, and of the first and the last token of its subtree.
    head: u32,
    left_edge: u32,
    right_edge: u32,
    annotation: Annotation,
}

/// A range of bytes, in half the room of a `Range<usize>`.
#[derive(Clone, Copy, Default)]
struct Extent {
    start: u32,
    end: u32,
}

impl Extent {
    fn of(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }
}

/// The labels of one token. Each is [`Label::NONE`] until a component sets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Annotation {
    /// The fine-grained part of speech, such as `NNS`.
    pub tag: Label,
    /// The universal part of speech, such as `NOUN`.
    pub pos: Label,
    /// The features, from [`morphology::normalize`](crate::morphology::normalize).
    pub morph: Label,
    /// The relation to its head.
    pub dep: Label,
    /// The type of the entity that it is in.
    pub ent_type: Label,
    /// The id that an entity ruler gave that entity.
    pub ent_id: Label,
    /// Its place in that entity.
    pub ent_iob: Iob,
    /// Whether it starts a sentence, if that is known.
    pub sent_start: Option<bool>,
}

impl Doc {
    /// A document of these words, each with whether a space follows it.
    pub fn from_words<'a>(
        vocab: Arc<Vocab>,
        words: impl IntoIterator<Item = (&'a str, bool)>,
    ) -> Result<Self> {
        let mut text = String::new();
        let mut tokens = Vec::new();
        for (word, has_space) in words {
            if word.is_empty() {
                return Err(Error::invalid(format!("word {} is empty", tokens.len() + 1)));
            }
            tokens.push((text.len()..text.len() + word.len(), string_id(word)));
            text.push_str(word);
            if has_space {
                text.push(' ');
            }
            Self::check_length(&text)?;
        }
        Ok(Self::from_ranges(vocab, text, tokens.into_iter()))
    }

    pub(crate) fn check_length(text: &str) -> Result<()> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::invalid("the text is longer than the limit of 1 GiB"));
        }
        Ok(())
    }

    /// A document of tokens with these bytes and ids. At most one space may follow each.
    pub(crate) fn from_ranges(
        vocab: Arc<Vocab>,
        text: String,
        ranges: impl ExactSizeIterator<Item = (Range<usize>, u64)>,
    ) -> Self {
        let mut tokens = Vec::with_capacity(ranges.len());
        let mut previous_start = 0;
        let mut idx = 0;
        for (index, (bytes, orth)) in (0..).zip(ranges) {
            idx += text[previous_start..bytes.start].chars().count() as u32;
            previous_start = bytes.start;
            let sent_start = if index == 0 { Some(true) } else { None };
            tokens.push(TokenData {
                orth,
                bytes: Extent { start: bytes.start as u32, end: bytes.end as u32 },
                idx,
                lemma: Extent::default(),
                norm: Extent::default(),
                head: index,
                left_edge: index,
                right_edge: index,
                annotation: Annotation { sent_start, ..Annotation::default() },
            });
        }
        let strings = String::new();
        Self {
            vocab,
            text,
            tokens,
            strings,
            tensor: None,
            cats: Vec::new(),
            span_groups: Vec::new(),
            has_unknown_spaces: false,
        }
    }

    /// Its language, norms and word vectors.
    pub fn vocab(&self) -> &Arc<Vocab> {
        &self.vocab
    }

    /// The text, exactly as it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it was made from words alone, so that the spaces in its text are a guess.
    pub fn has_unknown_spaces(&self) -> bool {
        self.has_unknown_spaces
    }

    /// Says whether the spaces are a guess. Scoring then keeps the tokens, instead of tokenizing the text.
    pub fn set_unknown_spaces(&mut self, are_unknown: bool) {
        self.has_unknown_spaces = are_unknown;
    }

    /// The number of tokens.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Whether it has no tokens, and so no text.
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// The token at `index`.
    pub fn token(&self, index: usize) -> Token<'_> {
        Token::new(self, index)
    }

    /// All tokens.
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = Token<'_>> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.token(index))
    }

    /// Whether any token has `attribute`. As in spaCy, an empty document has all, and a document of
    /// one token has sentences.
    pub fn has_annotation(&self, attribute: Attribute) -> bool {
        if !attribute.is_annotation() {
            return true;
        }
        // The first token always starts a sentence, so it shows nothing.
        let skipped = usize::from(attribute == Attribute::SentStart);
        let mut tokens = self.tokens().skip(skipped);
        tokens.len() == 0 || tokens.any(|token| token.unchecked_id(attribute) != 0)
    }

    /// The sentences. It fails if no component has found them.
    pub fn sents(&self) -> Result<Vec<Span<'_>>> {
        self.expect_sentences()?;
        let mut sentences = Vec::new();
        let mut start = 0;
        for token in self.tokens() {
            if token.ends_sentence() {
                sentences.push(self.span(start..token.i() + 1));
                start = token.i() + 1;
            }
        }
        Ok(sentences)
    }

    fn expect_sentences(&self) -> Result<()> {
        if self.has_annotation(Attribute::SentStart) {
            return Ok(());
        }
        Err(Error::invalid(
            "the document has no sentences: enable a parser, a senter or a sentencizer",
        ))
    }

    /// The score of each of a text classifier's labels.
    pub fn cats(&self) -> &[(Label, f32)] {
        &self.cats
    }
}

/// What components do to a document.
impl Doc {
    /// The labels of the token at `index`, to change them.
    pub fn annotation_mut(&mut self, index: usize) -> &mut Annotation {
        &mut self.tokens[index].annotation
    }

    /// Gives a token its lemma.
    pub fn set_lemma(&mut self, index: usize, lemma: &str) -> Result<()> {
        self.tokens[index].lemma = self.add_string(lemma)?;
        Ok(())
    }

    /// Gives a token another norm than its word has in the vocabulary.
    pub fn set_norm(&mut self, index: usize, norm: &str) -> Result<()> {
        // Networks read norms, so the vectors could not be computed as they were any more.
        self.store_tensor()?;
        self.tokens[index].norm = self.add_string(norm)?;
        Ok(())
    }

    fn add_string(&mut self, string: &str) -> Result<Extent> {
        let start = self.strings.len();
        let Ok(end) = u32::try_from(start + string.len()) else {
            return Err(Error::invalid("the lemmas and norms pass the limit of 4 GiB"));
        };
        self.strings.push_str(string);
        Ok(Extent { start: start as u32, end })
    }

    /// Sets the scores of a text classifier's labels, which are distinct. Other labels keep theirs.
    pub fn set_cats(&mut self, scores: impl IntoIterator<Item = (Label, f32)>) {
        let earlier_count = self.cats.len();
        for (label, score) in scores {
            match self.cats[..earlier_count].iter_mut().find(|(known, _)| *known == label) {
                Some((_, known_score)) => *known_score = score,
                None => self.cats.push((label, score)),
            }
        }
    }
}

impl fmt::Debug for Doc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Doc({:?})", self.text)
    }
}
