//! Reading gold documents.

use std::sync::Arc;

use sinnet_base::{Error, Result};
use sinnet_data::Lines;
use sinnet_data::conllu::{Column, Reader, Row};

use super::contractions::{self, Contraction};
use super::{NO_SPACE_AFTER, NO_VALUE};
use crate::morphology::normalize;
use crate::{Annotation, Doc, Iob, Label, Vocab};

/// The universal parts of speech, and three more that spaCy has.
const PARTS_OF_SPEECH: [&str; 20] = [
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN",
    "PUNCT", "SCONJ", "SYM", "VERB", "X", "CONJ", "EOL", "SPACE",
];

/// A document for each sentence, with the annotations that `spacy convert` gives it.
///
/// Entities are tags in MISC, such as `NE=B-ORG` or `name=U-PER`. It differs from that converter
/// where that loses something:
///
/// - `_` means unknown as a tag or a head, as the lemmas of a whole sentence, and as the features of
///   a whole file. A sentence with unknown heads stays one sentence.
/// - A multi-word token that its words do not spell, such as `zum` for `zu dem`, is one token, as
///   with `--merge-subtokens`. So the text is the real one.
/// - An entity's label may have any characters, not only capitals.
pub fn read(lines: Lines<'_>, vocab: &Arc<Vocab>) -> Result<Vec<Doc>> {
    Ok(read_numbered(lines, vocab)?.into_iter().map(|(_, doc)| doc).collect())
}

/// The same, each with the line of its first row.
pub(crate) fn read_numbered(mut lines: Lines<'_>, vocab: &Arc<Vocab>) -> Result<Vec<(usize, Doc)>> {
    let mut reader = Reader::new("FORM")?;
    let mut docs = Vec::new();
    let mut has_features = false;
    let mut has_entities = false;
    while let Some(sentence) = reader.read(&mut lines)? {
        let rows = reader.rows(&sentence).map_err(|error| error.at(lines.name()))?;
        let (words, contractions) = parse_sentence(&rows, &lines)?;
        if words.is_empty() {
            continue;
        }
        has_features |= rows.iter().any(|row| row.value(Column::Feats).is_some());
        has_entities |= rows.iter().any(|row| entity_tag(row).is_some());
        let doc = sentence_doc(words, &contractions, vocab);
        let line = rows[0].line_number();
        docs.push((line, doc.map_err(|error| lines.locate(line, error))?));
    }

    // Only the whole file shows whether these were annotated at all.
    for (_, doc) in &mut docs {
        for index in 0..doc.len() {
            let annotation = doc.annotation_mut(index);
            if !has_features {
                annotation.morph = Label::NONE;
            }
            if !has_entities {
                annotation.ent_iob = Iob::Unset;
            }
        }
    }
    Ok(docs)
}

/// What will be a token.
#[derive(Clone)]
pub(super) struct Word {
    pub(super) text: String,
    pub(super) has_space: bool,
    pub(super) lemma: String,
    /// The index of its head, which is its own for a root and where it is unknown.
    pub(super) head: usize,
    pub(super) annotation: Annotation,
}

/// The words of a sentence, and those of its multi-word tokens that their words do not spell.
fn parse_sentence(rows: &[Row<'_>], lines: &Lines<'_>) -> Result<(Vec<Word>, Vec<Contraction>)> {
    let is_word = |row: &&Row<'_>| !row.cell(Column::Id).contains(['-', '.']);
    let word_rows: Vec<&Row<'_>> = rows.iter().filter(is_word).collect();
    let has_lemmas = word_rows.iter().any(|row| row.value(Column::Lemma).is_some());
    let mut words: Vec<Word> = Vec::with_capacity(word_rows.len());
    for row in &word_rows {
        let word = parse_word(row, &words, word_rows.len());
        let mut word = word.map_err(|error| lines.locate(row.line_number(), error))?;
        if !has_lemmas && word.text != NO_VALUE {
            word.lemma.clear();
        }
        words.push(word);
    }

    let mut contractions = Vec::new();
    let mut first_free = 0;
    for row in rows {
        let Some((first, last)) = row.cell(Column::Id).split_once('-') else { continue };
        let range = first.parse::<usize>().unwrap_or(0).wrapping_sub(1)..last.parse().unwrap_or(0);
        if range.is_empty() || range.start < first_free || range.end > words.len() {
            let error = Error::invalid("the range overlaps another, or passes the sentence's end");
            return Err(lines.locate(row.line_number(), error));
        }
        first_free = range.end;
        for index in range.clone() {
            words[index].has_space = index + 1 == range.end && has_space_after(row);
        }
        let spelled: String = words[range.clone()].iter().map(|word| word.text.as_str()).collect();
        if spelled != row.cell(Column::Form) {
            contractions.push(Contraction { words: range, text: row.cell(Column::Form).into() });
        }
    }
    Ok((words, contractions))
}

fn parse_word(row: &Row<'_>, earlier: &[Word], word_count: usize) -> Result<Word> {
    let pos = row.value(Column::Upos);
    if let Some(pos) = pos
        && !PARTS_OF_SPEECH.contains(&pos)
    {
        return Err(Error::unknown("universal part of speech", pos, PARTS_OF_SPEECH));
    }
    let mut annotation = Annotation {
        pos: Label::new(pos.unwrap_or_default()),
        tag: Label::new(row.value(Column::Xpos).or(pos).unwrap_or_default()),
        morph: normalize(row.cell(Column::Feats))?,
        ent_iob: Iob::Outside,
        ..Annotation::default()
    };

    let mut head = earlier.len();
    if let Some(cell) = row.value(Column::Head) {
        match cell.parse::<usize>() {
            Ok(0) => {}
            Ok(id) if id <= word_count => head = id - 1,
            _ => {
                let expected = format!("a HEAD from 0 to {word_count}");
                return Err(Error::mismatch(expected, format!("{cell:?}")));
            }
        }
        let relation = row.cell(Column::Deprel);
        annotation.dep = Label::new(if relation == "root" { "ROOT" } else { relation });
    }

    if let Some(EntityTag::In { label, may_continue }) = entity_tag(row) {
        annotation.ent_type = Label::new(label);
        let follows_same = earlier.last().is_some_and(|word| word.annotation.ent_type == label);
        annotation.ent_iob = if may_continue && follows_same { Iob::Inside } else { Iob::Begin };
    }
    Ok(Word {
        text: row.cell(Column::Form).into(),
        has_space: has_space_after(row),
        lemma: row.cell(Column::Lemma).into(),
        head,
        annotation,
    })
}

fn has_space_after(row: &Row<'_>) -> bool {
    !row.cell(Column::Misc).split('|').any(|part| part == NO_SPACE_AFTER)
}

enum EntityTag<'a> {
    Outside,
    In { label: &'a str, may_continue: bool },
}

/// The first part of MISC that is an IOB or BILUO tag.
fn entity_tag<'a>(row: &'a Row<'_>) -> Option<EntityTag<'a>> {
    row.cell(Column::Misc).split('|').find_map(|part| {
        let tag = part.strip_prefix("NE=").or(part.strip_prefix("name=")).unwrap_or(part);
        match tag.split_once('-') {
            None if tag == "O" => Some(EntityTag::Outside),
            Some((_, "")) => None,
            Some(("B" | "U", label)) => Some(EntityTag::In { label, may_continue: false }),
            Some(("I" | "L", label)) => Some(EntityTag::In { label, may_continue: true }),
            _ => None,
        }
    })
}

fn sentence_doc(words: Vec<Word>, contractions: &[Contraction], vocab: &Arc<Vocab>) -> Result<Doc> {
    let doc = build_doc(&words, vocab)?;
    if contractions.is_empty() {
        return Ok(doc);
    }
    build_doc(&contractions::merge(&words, contractions, &doc)?, vocab)
}

fn build_doc(words: &[Word], vocab: &Arc<Vocab>) -> Result<Doc> {
    let texts = words.iter().map(|word| (word.text.as_str(), word.has_space));
    let mut doc = Doc::from_words(vocab.clone(), texts)?;
    for (index, word) in words.iter().enumerate() {
        *doc.annotation_mut(index) = word.annotation;
        doc.set_lemma(index, &word.lemma)?;
    }
    let heads: Vec<usize> = words.iter().map(|word| word.head).collect();
    if doc.set_heads(&heads).is_err() {
        return Err(Error::invalid("the heads of the sentence that starts here form a cycle"));
    }
    if words.iter().any(|word| !word.annotation.dep.is_set()) {
        for index in 0..doc.len() {
            doc.annotation_mut(index).sent_start = Some(index == 0);
        }
    }
    Ok(doc)
}
