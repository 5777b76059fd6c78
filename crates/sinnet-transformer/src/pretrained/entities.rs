//! From a token classifier's scores for subwords to entities.

use std::ops::Range;

use sinnet::ops::argmax;
use sinnet::{Ops, Result};
use unicode_normalization::char::is_combining_mark;

use super::batches::{TEXTS_PER_ROUND, batches, map_texts, map_with_pauses};
use super::{Kind, Pretrained};
use crate::windows::{Window, windows};
use crate::{Subword, Subwords};

/// One or more whole words with a label.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// The label, without a prefix such as `B-`.
    pub label: String,
    /// The words, as the text has them.
    pub text: String,
    /// Where it starts in the text, in characters.
    pub start: usize,
    /// Where it ends, in characters. This is one past its last.
    pub end: usize,
    /// The mean probability of its words' tags.
    pub score: f32,
}

/// The most probable label of a subword.
#[derive(Clone, Copy)]
struct Tag {
    label: usize,
    probability: f32,
}

/// A text's subwords, and the windows that cover them.
pub(super) struct Covered {
    subwords: Vec<Subword>,
    windows: Vec<Window>,
}

impl Pretrained {
    /// A token classifier's entities in each text. A long text is read in overlapping windows, so none is cut.
    ///
    /// A word takes the tag of its first subword. `B-` starts an entity, and `I-` or a label without a
    /// prefix continues one of the same label. `S-`, `U-`, `E-` and `L-` are understood too.
    pub fn entities(&self, texts: &[impl AsRef<str> + Sync]) -> Result<Vec<Vec<Entity>>> {
        self.expect("entities", &[Kind::TokenClassifier])?;
        let mut entities = Vec::new();
        for round in texts.chunks(TEXTS_PER_ROUND) {
            let covered = map_texts(round, |text| self.cover(text.as_ref()))?;
            let inputs = self.window_inputs(&covered);
            let tags = map_with_pauses(&batches(&inputs), |batch| self.tags(batch))?.concat();
            let mut tags = &tags[..];
            for (text, covered) in round.iter().zip(&covered) {
                let kept = self.take_kept_tags(&covered.windows, &mut tags);
                let words = words(text.as_ref(), &covered.subwords, &kept);
                entities.push(group(text.as_ref(), &words, self.labels()));
            }
        }
        Ok(entities)
    }

    pub(super) fn cover(&self, text: &str) -> Result<Covered> {
        let tokenizer = self.encoder().tokenizer();
        let (before, after) = tokenizer.special_ids();
        let subwords = tokenizer.split(text)?;
        let capacity = self.encoder().max_length() - before.len() - after.len();
        Ok(Covered { windows: windows(subwords.len(), capacity), subwords })
    }

    /// Each window of each text, between its special tokens.
    pub(super) fn window_inputs(&self, texts: &[Covered]) -> Vec<Subwords> {
        let (before, after) = self.encoder().tokenizer().special_ids();
        let mut inputs = Vec::new();
        for text in texts {
            for window in &text.windows {
                let mut ids = before.to_vec();
                ids.extend(text.subwords[window.read.clone()].iter().map(|subword| subword.id));
                ids.extend(after);
                inputs.push(Subwords { type_ids: vec![0; ids.len()], ids, is_cut: false });
            }
        }
        inputs
    }

    fn tags(&self, batch: &[&Subwords]) -> Result<Vec<Tag>> {
        let probabilities = Ops::cpu().softmax(&self.run_batch(batch)?, 1.0)?;
        let best = |row: &[f32]| {
            let label = argmax(row);
            Tag { label, probability: row[label] }
        };
        Ok(probabilities.as_slice::<f32>()?.chunks(self.labels().len()).map(best).collect())
    }

    /// Takes the tags of these windows from the front of `tags`, and returns one for each subword of their text.
    fn take_kept_tags(&self, windows: &[Window], tags: &mut &[Tag]) -> Vec<Tag> {
        let (before, after) = self.encoder().tokenizer().special_ids();
        let mut kept = Vec::new();
        for window in windows {
            let start = before.len() + window.kept.start - window.read.start;
            kept.extend(&tags[start..][..window.kept.len()]);
            *tags = &tags[before.len() + window.read.len() + after.len()..];
        }
        kept
    }
}

struct Word {
    bytes: Range<usize>,
    tag: Tag,
}

/// Joins subwords into words, without the white space that some tokenizers count among them.
fn words(text: &str, subwords: &[Subword], tags: &[Tag]) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    for (index, (subword, &tag)) in subwords.iter().zip(tags).enumerate() {
        let Range { start, end } = subword.bytes;
        match words.last_mut() {
            // Subwords overlap where they share a character.
            Some(word) if start < word.bytes.end => word.bytes.end = word.bytes.end.max(end),
            Some(word)
                if subwords[index - 1].word == subword.word
                    && !is_boundary(&text[word.bytes.clone()], &text[start..end]) =>
            {
                word.bytes.end = end;
            }
            _ => words.push(Word { bytes: start..end, tag }),
        }
    }
    for word in &mut words {
        let trimmed_start = text[word.bytes.clone()].trim_start();
        let start = word.bytes.end - trimmed_start.len();
        word.bytes = start..start + trimmed_start.trim_end().len();
    }
    words.retain(|word| !word.bytes.is_empty());
    // An accent that the tokenizer strips belongs to no subword.
    let mut next_start = text.len();
    for word in words.iter_mut().rev() {
        let gap = &text[word.bytes.end..next_start.max(word.bytes.end)];
        word.bytes.end += gap.len() - gap.trim_start_matches(is_combining_mark).len();
        next_start = word.bytes.start;
    }
    words
}

/// Whether a word ends between two pieces of what the tokenizer calls one word. XLM-RoBERTa's splits only
/// at spaces, so an entity would take the comma after it, or a whole sentence of Chinese.
fn is_boundary(left: &str, right: &str) -> bool {
    let stands_alone = |character: char| {
        character.is_ascii_punctuation()
            || matches!(
                character,
                '¡' | '«' | '»' | '¿' | '،' | '؟' | '।' | '\u{2010}'..='\u{205e}'
            )
            || matches!(
                character,
                '\u{3001}'..='\u{301f}' | '！' | '（' | '）' | '，' | '：' | '；' | '？'
            )
            || matches!(character, '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{2fa1f}')
    };
    // A lone space is the first subword of the word after it, and has that word's tag.
    !left.trim_end().is_empty() && (left.ends_with(stands_alone) || right.starts_with(stands_alone))
}

/// A tag's prefix and its label. A tag without a prefix counts as `I-`.
fn split_tag(tag: &str) -> (&str, &str) {
    match tag.split_once('-') {
        Some((prefix @ ("B" | "I" | "E" | "L" | "S" | "U"), label)) => (prefix, label),
        _ if tag == "B" || tag == "I" => (tag, "ENTITY"),
        _ => ("I", tag),
    }
}

fn group(text: &str, words: &[Word], tags: &[String]) -> Vec<Entity> {
    let tag_of = |word: &Word| split_tag(&tags[word.tag.label]);
    let belong_together = |left: &Word, right: &Word| {
        let (left_prefix, left_label) = tag_of(left);
        let (right_prefix, right_label) = tag_of(right);
        left_label == right_label
            && matches!(left_prefix, "B" | "I")
            && matches!(right_prefix, "I" | "E" | "L")
    };
    let mut entities = Vec::new();
    // Characters are counted from the end of the last entity, so that a long text is read once.
    let mut counted_bytes = 0;
    let mut counted_characters = 0;
    for run in words.chunk_by(belong_together) {
        let (_, label) = tag_of(&run[0]);
        if label == "O" {
            continue;
        }
        let bytes = run[0].bytes.start..run[run.len() - 1].bytes.end;
        let start = counted_characters + text[counted_bytes..bytes.start].chars().count();
        let end = start + text[bytes.clone()].chars().count();
        let score = run.iter().map(|word| word.tag.probability).sum::<f32>() / run.len() as f32;
        counted_bytes = bytes.end;
        counted_characters = end;
        entities.push(Entity {
            label: label.to_owned(),
            text: text[bytes].to_owned(),
            start,
            end,
            score,
        });
    }
    entities
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The entities of a text that is given as pieces, each with its word's number and its tag.
    fn entities(pieces: &[(&str, usize, &str)]) -> Vec<String> {
        let mut text = String::new();
        let mut subwords = Vec::new();
        for &(piece, word, _) in pieces {
            subwords.push(Subword { id: 0, bytes: text.len()..text.len() + piece.len(), word });
            text += piece;
        }
        let labels: Vec<String> = pieces.iter().map(|piece| piece.2.to_owned()).collect();
        let tags: Vec<Tag> =
            (0..pieces.len()).map(|label| Tag { label, probability: 1.0 }).collect();
        let found = group(&text, &words(&text, &subwords, &tags), &labels);
        found
            .iter()
            .map(|one| format!("{} {} {}..{}", one.label, one.text, one.start, one.end))
            .collect()
    }

    #[test]
    fn a_word_keeps_a_last_accent_that_no_subword_has() {
        let subwords = [0..4, 7..8].map(|bytes| Subword { id: 0, word: bytes.start, bytes });
        let tags = [Tag { label: 0, probability: 1.0 }; 2];
        let found = words("Jose\u{301} a", &subwords, &tags);
        assert_eq!([found[0].bytes.clone(), found[1].bytes.clone()], [0..6, 7..8]);
    }

    #[test]
    fn a_word_has_the_tag_of_its_first_subword() {
        let pieces =
            [("Zo", 0, "B-PER"), ("ë", 0, "B-LOC"), (" Li", 1, "I-PER"), (" Bo", 2, "B-PER")];
        assert_eq!(entities(&pieces), ["PER Zoë Li 0..6", "PER Bo 7..9"]);
    }

    #[test]
    fn punctuation_and_ideographs_end_a_word() {
        let pieces = [
            ("Rome", 0, "I-LOC"),
            (",", 0, "O"),
            (" ", 1, "B-LOC"),
            ("東京", 1, "O"),
            ("に", 1, "O"),
        ];
        assert_eq!(entities(&pieces), ["LOC Rome 0..4", "LOC 東京 6..8"]);
    }

    #[test]
    fn other_schemes_are_understood() {
        let tags = ["S-A", "I-A", "E-A", "I-A", "O", "B", "I", "X-Y", "X-Y"];
        let pieces: Vec<_> =
            tags.iter().enumerate().map(|(word, &tag)| (" w", word, tag)).collect();
        let expected =
            ["A w 1..2", "A w w 3..6", "A w 7..8", "ENTITY w w 11..14", "X-Y w w 15..18"];
        assert_eq!(entities(&pieces), expected);
    }
}
