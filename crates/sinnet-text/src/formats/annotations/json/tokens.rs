//! The tokens of spaCy's `Doc.to_json`, with their tags, lemmas and parse.

use std::sync::Arc;

use serde_json::Value as Json;
use sinnet_base::{Error, Result};

use super::offsets::{Offsets, Unit};
use super::record::{self, get};
use crate::morphology::normalize;
use crate::{Annotation, Doc, Label, Vocab};

const ANNOTATION_KEYS: [&str; 5] = ["tag", "pos", "morph", "lemma", "dep"];

pub(super) struct RawToken {
    start: usize,
    end: usize,
    annotation: Annotation,
    lemma: String,
    head: Option<usize>,
}

/// The tokens in a list. Bare ones, such as Prodigy's, give none, since the tokenizer does their job.
pub(super) fn parse(value: &Json) -> Result<Vec<RawToken>> {
    let items = record::list(value)?;
    if !items.iter().any(|item| ANNOTATION_KEYS.iter().any(|key| item.get(key).is_some())) {
        return Ok(Vec::new());
    }
    let parse_numbered = |(index, item)| parse_token(item).map_err(|error| locate(index, error));
    items.iter().enumerate().map(parse_numbered).collect()
}

fn locate(index: usize, error: Error) -> Error {
    error.at(format!("token {}", index + 1))
}

fn parse_token(value: &Json) -> Result<RawToken> {
    let object = record::object(value)?;
    let string = |key| get(object, key).map_or(Ok(""), record::string);
    let mut annotation = Annotation {
        tag: Label::new(string("tag")?),
        pos: Label::new(string("pos")?),
        dep: Label::new(string("dep")?),
        ..Annotation::default()
    };
    if get(object, "morph").is_some() {
        annotation.morph = normalize(string("morph")?)?;
    }
    let mut head = None;
    if annotation.dep.is_set() {
        head = Some(record::offset(record::require(object, &["head"])?)?);
    }
    Ok(RawToken {
        start: record::offset(record::require(object, &["start"])?)?,
        end: record::offset(record::require(object, &["end"])?)?,
        annotation,
        lemma: string("lemma")?.into(),
        head,
    })
}

/// The document that these tokens make of a text.
pub(super) fn to_doc(tokens: &[RawToken], offsets: &Offsets, vocab: &Arc<Vocab>) -> Result<Doc> {
    let mut doc = Doc::from_words(vocab.clone(), words(tokens, offsets)?)?;
    for (index, token) in tokens.iter().enumerate() {
        let annotation = doc.annotation_mut(index);
        *annotation = Annotation { sent_start: annotation.sent_start, ..token.annotation };
        doc.set_lemma(index, &token.lemma)?;
    }
    if tokens.iter().any(|token| token.head.is_some()) {
        let heads = tokens.iter().enumerate().map(|(index, token)| token.head.unwrap_or(index));
        doc.set_heads(&Vec::from_iter(heads))?;
    }
    Ok(doc)
}

/// The text of each token, and whether a space follows it.
fn words<'a>(tokens: &[RawToken], offsets: &Offsets<'a>) -> Result<Vec<(&'a str, bool)>> {
    let text = offsets.text();
    let mut words: Vec<(&str, bool)> = Vec::new();
    let mut previous_end = 0;
    for (index, token) in tokens.iter().enumerate() {
        let bytes = offsets.bytes(token.start..token.end, Unit::CodePoints);
        let bytes = bytes.map_err(|error| locate(index, error))?;
        let gap = text.get(previous_end..bytes.start);
        match (gap, words.last_mut()) {
            (Some(""), _) if !bytes.is_empty() => {}
            (Some(" "), Some((_, has_space))) if !bytes.is_empty() => *has_space = true,
            _ => {
                let problem =
                    "it is empty, or does not follow the last token directly or after a space";
                return Err(locate(index, Error::invalid(problem)));
            }
        }
        previous_end = bytes.end;
        words.push((&text[bytes], false));
    }
    match (&text[previous_end..], words.last_mut()) {
        ("", _) => {}
        (" ", Some((_, has_space))) => *has_space = true,
        _ => return Err(Error::invalid("the tokens end before the text does")),
    }
    Ok(words)
}
