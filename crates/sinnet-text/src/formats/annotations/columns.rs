//! CoNLL columns: a word on each line, with an entity tag in the last column.
//!
//! One rule reads all schemes. A tag continues the entity before it if it can, and otherwise begins
//! one. The file's scheme only decides whether that deserves a note.

use sinnet_base::{Error, Result};
use sinnet_data::{Lines, conll};

use super::collection::Collection;
use super::notes::{Problem, quote, quote_span};
use crate::{Doc, Iob, Label};

/// What a tag says about its word's place in an entity.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Unknown,
    Outside,
    First,
    Inside,
    Last,
    Only,
}

impl Position {
    fn must_begin(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    fn must_end(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

fn parse_tag(tag: &str) -> Option<(Position, &str)> {
    match tag {
        "O" => return Some((Position::Outside, "")),
        "_" | "-" => return Some((Position::Unknown, "")),
        _ => {}
    }
    let (letter, label) = tag.split_once('-')?;
    let position = match letter {
        "B" => Position::First,
        "I" | "M" => Position::Inside,
        "L" | "E" => Position::Last,
        "U" | "S" => Position::Only,
        _ => return None,
    };
    if label.is_empty() { None } else { Some((position, label)) }
}

pub(super) fn is_tag(cell: &str) -> bool {
    parse_tag(cell).is_some()
}

struct Word {
    text: String,
    line: usize,
    position: Position,
    label: Label,
}

impl Word {
    /// Whether it is in the same entity as the word before it.
    fn continues(&self, previous: &Word) -> bool {
        self.follows_same_label(previous)
            && !self.position.must_begin()
            && !previous.position.must_end()
    }

    fn follows_same_label(&self, previous: &Word) -> bool {
        self.label.is_set() && self.label == previous.label
    }
}

/// Which ends of its entities a file marks: none in IOB1, the first in IOB2, and both in BILUO.
#[derive(Default)]
struct Scheme {
    marks_first: bool,
    marks_last: bool,
}

impl Scheme {
    fn of(sentences: &[Vec<Word>]) -> Self {
        let mut scheme = Self::default();
        for words in sentences {
            for (index, word) in words.iter().enumerate() {
                // IOB1 has `B-` only between two entities of one label.
                let parts_two = index > 0 && word.follows_same_label(&words[index - 1]);
                scheme.marks_first |= word.position.must_begin() && !parts_two;
                scheme.marks_last |= word.position.must_end();
            }
        }
        scheme
    }
}

pub(super) fn read(mut lines: Lines<'_>, collection: &mut Collection) -> Result<()> {
    let sentences = read_sentences(&mut lines)?;
    let scheme = Scheme::of(&sentences);
    for words in sentences {
        let doc = sentence_doc(&words, collection)?;
        for entity in doc.ents() {
            let first = &words[entity.start()];
            let last = &words[entity.end() - 1];
            let describe = || quote_span(entity.text(), entity.label());
            if scheme.marks_first && !first.position.must_begin() {
                let place = format!("{}:{}", lines.name(), first.line);
                collection.notes.add(Problem::NoFirstTag, &place, describe);
            }
            if scheme.marks_last && !last.position.must_end() {
                let place = format!("{}:{}", lines.name(), last.line);
                collection.notes.add(Problem::NoLastTag, &place, describe);
            }
        }
        collection.add_sentence(doc, format!("{}:{}", lines.name(), words[0].line))?;
    }
    Ok(())
}

/// The sentences that have words.
fn read_sentences(lines: &mut Lines<'_>) -> Result<Vec<Vec<Word>>> {
    let mut reader = conll::Reader::new(true);
    let mut sentences = Vec::new();
    while let Some(sentence) = reader.read(lines)? {
        let mut words = Vec::new();
        let cells = sentence.words().zip(sentence.tags());
        for ((text, tag), line) in cells.zip(conll::line_numbers(&sentence)) {
            let tag = tag.unwrap_or("_".into());
            let Some((position, label)) = parse_tag(&tag) else {
                let error = Error::mismatch("a tag such as O, B-PER or I-PER", quote(&tag));
                return Err(lines.locate(line, error));
            };
            words.push(Word { text: text.into(), line, position, label: Label::new(label) });
        }
        if !words.is_empty() {
            sentences.push(words);
        }
    }
    Ok(sentences)
}

fn sentence_doc(words: &[Word], collection: &Collection) -> Result<Doc> {
    let texts = words.iter().map(|word| (word.text.as_str(), true));
    let mut doc = Doc::from_words(collection.tokenizer.vocab().clone(), texts)?;
    doc.set_unknown_spaces(true);
    for (index, word) in words.iter().enumerate() {
        let annotation = doc.annotation_mut(index);
        annotation.sent_start = Some(index == 0);
        annotation.ent_type = word.label;
        annotation.ent_iob = match word.position {
            Position::Unknown => Iob::Unset,
            Position::Outside => Iob::Outside,
            _ if index > 0 && word.continues(&words[index - 1]) => Iob::Inside,
            _ => Iob::Begin,
        };
    }
    Ok(doc)
}
