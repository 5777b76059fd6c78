//! Writing documents.

use std::io::Write;

use sinnet_base::{Error, Result};

use super::{NO_SPACE_AFTER, NO_VALUE};
use crate::characters::Kind;
use crate::{Doc, Iob, Token};

/// Writes a document's sentences after a `# newdoc`. Without sentences, it is all one.
///
/// Whitespace is no word in CoNLL-U. MISC records it instead, so the text can be rebuilt:
///
/// - One space follows each word but the document's last, unless it has `SpaceAfter=No` or a
///   `SpacesAfter` such as `\s\n`. The first word may have `SpacesBefore`.
/// - What depends on whitespace gets the nearest word above that as its head. A sentence has one
///   `root`, so any other word without a head in its sentence depends on that root as `dep`.
/// - A document without words writes nothing.
///
/// Entities are `NE=B-ORG`, `NE=I-ORG` and `NE=O`, which `spacy convert` reads.
pub fn write(doc: &Doc, output: &mut impl Write) -> Result<()> {
    Ok(output.write_all(document_lines(doc, None)?.as_bytes())?)
}

/// Like [`write()`], with the ids that the validator of Universal Dependencies asks for. Document 7
/// has `# newdoc id = 7`, and its first sentence `# sent_id = 7-1`.
pub fn write_numbered(doc: &Doc, number: usize, output: &mut impl Write) -> Result<()> {
    Ok(output.write_all(document_lines(doc, Some(number))?.as_bytes())?)
}

fn document_lines(doc: &Doc, number: Option<usize>) -> Result<String> {
    let mut lines = String::new();
    for (index, words) in sentences(doc).iter().enumerate() {
        match (index, number) {
            (0, Some(number)) => lines += &format!("# newdoc id = {number}\n"),
            (0, None) => lines += "# newdoc\n",
            _ => {}
        }
        if let Some(number) = number {
            lines += &format!("# sent_id = {number}-{}\n", index + 1);
        }
        lines += &format!("# text = {}\n", sentence_text(words));
        for (position, (word, arc)) in words.iter().zip(arcs(words)).enumerate() {
            let locate = |error: Error| error.at(format!("token {}", word.token.i() + 1));
            lines += &word.row(position + 1, arc).map_err(locate)?;
        }
        lines.push('\n');
    }
    Ok(lines)
}

/// A token that is not whitespace.
struct Word<'a> {
    token: Token<'a>,
    /// The whitespace before it, if it is the document's first word.
    before: &'a str,
    /// The whitespace up to the next word or the end.
    after: &'a str,
    is_last: bool,
    /// Its place in an entity, once whitespace is left out of that.
    iob: Iob,
}

/// The words of each sentence that has any.
fn sentences(doc: &Doc) -> Vec<Vec<Word<'_>>> {
    let mut sentences: Vec<Vec<Word<'_>>> = Vec::new();
    let mut tokens = doc.tokens().filter(|token| !token.is_space()).peekable();
    let mut first_unseen = 0;
    while let Some(token) = tokens.next() {
        let is_first = first_unseen == 0;
        // Whitespace before the word may begin its sentence or its entity.
        let mut with_whitespace = doc.span(first_unseen..token.i() + 1).tokens();
        let begins_entity = with_whitespace.clone().any(|token| token.ent_iob() == Iob::Begin);
        let starts_sentence = with_whitespace.any(|token| token.is_sent_start() == Some(true));
        first_unseen = token.i() + 1;

        let iob = match token.ent_iob() {
            Iob::Begin | Iob::Inside if !token.ent_type().is_set() => Iob::Outside,
            Iob::Inside if begins_entity => Iob::Begin,
            other => other,
        };
        let next_start = tokens.peek().map_or(doc.text().len(), |next| next.bytes().start);
        let word = Word {
            token,
            before: if is_first { &doc.text()[..token.bytes().start] } else { "" },
            after: &doc.text()[token.bytes().end..next_start],
            is_last: tokens.peek().is_none(),
            iob,
        };
        match sentences.last_mut() {
            Some(sentence) if !starts_sentence => sentence.push(word),
            _ => sentences.push(vec![word]),
        }
    }
    sentences
}

/// The text on one line, with one space for any whitespace.
fn sentence_text(words: &[Word<'_>]) -> String {
    let mut text = String::new();
    for (position, word) in words.iter().enumerate() {
        text += word.token.text();
        if !word.after.is_empty() && position + 1 < words.len() {
            text.push(' ');
        }
    }
    text
}

#[derive(Clone, Copy)]
struct Arc {
    /// The ID of the head, which is 0 for the root.
    head: usize,
    relation: &'static str,
}

/// The arc of each word of a sentence that has one.
fn arcs(words: &[Word<'_>]) -> Vec<Option<Arc>> {
    let head_position = |word: &Word<'_>| {
        let head = word.token.ancestors().find(|ancestor| !ancestor.is_space())?;
        words.binary_search_by_key(&head.i(), |word| word.token.i()).ok()
    };
    let heads: Vec<Option<usize>> = words.iter().map(head_position).collect();
    let is_parsed = |position: usize| words[position].token.dep().is_set();
    let headless = (0..words.len()).filter(|&at| is_parsed(at) && heads[at].is_none());
    // The parser's own root comes before a word that has only lost its head.
    let root = headless.min_by_key(|&position| !words[position].token.is_root());

    let arc_at = |position: usize| {
        if !is_parsed(position) {
            return None;
        }
        if root == Some(position) {
            return Some(Arc { head: 0, relation: "root" });
        }
        let relation = words[position].token.dep().as_str();
        match heads[position] {
            Some(head) if !relation.eq_ignore_ascii_case("root") => {
                Some(Arc { head: head + 1, relation })
            }
            head => Some(Arc { head: head.or(root)? + 1, relation: "dep" }),
        }
    };
    (0..words.len()).map(arc_at).collect()
}

impl Word<'_> {
    fn row(&self, id: usize, arc: Option<Arc>) -> Result<String> {
        let token = self.token;
        let cells: [&str; 10] = [
            &id.to_string(),
            token.text(),
            token.lemma(),
            token.pos().as_str(),
            token.tag().as_str(),
            &sorted_features(token.morph()),
            &arc.map_or(String::new(), |arc| arc.head.to_string()),
            arc.map_or("", |arc| arc.relation),
            "",
            &self.misc()?,
        ];
        for cell in cells {
            check_cell(cell)?;
        }
        Ok(cells.map(|cell| if cell.is_empty() { NO_VALUE } else { cell }).join("\t") + "\n")
    }

    fn misc(&self) -> Result<String> {
        let mut parts = Vec::new();
        let label = self.token.ent_type();
        match self.iob {
            Iob::Unset => {}
            Iob::Outside => parts.push("NE=O".into()),
            _ if label.as_str().contains('|') => {
                return Err(Error::invalid(format!("CoNLL-U cannot hold the label {label:?}")));
            }
            iob => parts.push(format!("NE={}-{label}", iob.letter())),
        }
        // The format forbids `SpaceAfter=No` at the end of a document.
        let usual = if self.is_last { "" } else { " " };
        if self.after.is_empty() && !self.is_last {
            parts.push(NO_SPACE_AFTER.into());
        } else if self.after != usual {
            parts.push(format!("SpacesAfter={}", escaped(self.after)));
        }
        if !self.before.is_empty() {
            parts.push(format!("SpacesBefore={}", escaped(self.before)));
        }
        Ok(parts.join("|"))
    }
}

/// The format has no way to quote a cell.
fn check_cell(cell: &str) -> Result<()> {
    let is_space = |character| Kind::Space.contains(character);
    if cell.contains(['\t', '\n', '\r']) || cell.starts_with(is_space) || cell.ends_with(is_space) {
        return Err(Error::invalid(format!("CoNLL-U cannot hold the whitespace in {cell:?}")));
    }
    Ok(())
}

/// Unlike spaCy, the format sorts without regard to case: `Number` comes before `NumType`.
fn sorted_features(features: &str) -> String {
    let mut pairs: Vec<&str> = features.split('|').collect();
    pairs.sort_by_cached_key(|pair| pair.to_lowercase());
    pairs.join("|")
}

fn escaped(whitespace: &str) -> String {
    let escape = |character| match character {
        ' ' => r"\s".into(),
        '\t' => r"\t".into(),
        '\r' => r"\r".into(),
        '\n' => r"\n".into(),
        other => format!(r"\u{:04X}", u32::from(other)),
    };
    whitespace.chars().map(escape).collect()
}
