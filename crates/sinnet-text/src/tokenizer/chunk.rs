//! Splitting one chunk: prefixes and suffixes come off its ends, and the rest is cut at infixes.

use std::ops::Range;
use std::sync::Arc;

use sinnet_base::Result;

use super::special_cases::SpecialCases;
use super::{Piece, TokenizerRules};
use crate::regex::{Regex, Scan};

pub(super) struct Patterns {
    prefix: Option<Arc<Regex>>,
    suffix: Option<Arc<Regex>>,
    infix: Option<Arc<Regex>>,
    token: Option<Arc<Regex>>,
    pub(super) url: Option<Arc<Regex>>,
}

impl Patterns {
    pub(super) fn new(rules: &TokenizerRules) -> Result<Self> {
        let compile = |name: &str, source: &Option<String>| -> Result<_> {
            let Some(source) = source else { return Ok(None) };
            Ok(Some(Arc::new(Regex::new(source).map_err(|error| error.at(name))?)))
        };
        Ok(Self {
            prefix: compile("prefix_search", &rules.prefix_search)?,
            suffix: compile("suffix_search", &rules.suffix_search)?,
            infix: compile("infix_finditer", &rules.infix_finditer)?,
            token: compile("token_match", &rules.token_match)?,
            url: compile("url_match", &rules.url_match)?,
        })
    }

    /// Whether `text` has a prefix, a suffix or an infix.
    pub(super) fn has_affix(&self, text: &str) -> bool {
        let is_at_end = |pattern: &Arc<Regex>| {
            pattern.search(text).found.is_some_and(|found| !found.is_empty())
        };
        self.prefix.iter().chain(&self.suffix).any(is_at_end) || !self.infixes(text).is_empty()
    }

    /// The tokens of a chunk, with their positions in it.
    pub(super) fn split(&self, chunk: &str, special_cases: &SpecialCases) -> Vec<Piece> {
        let mut word =
            Word { chunk, core: 0..chunk.len(), prefixes: Vec::new(), suffixes: Vec::new() };
        self.strip_affixes(&mut word, special_cases);

        let mut pieces = word.prefixes;
        let core = &chunk[word.core.clone()];
        let shifted = |piece: &Piece| piece.shifted(word.core.start);
        match special_cases.get(core) {
            Some(special) => pieces.extend(special.iter().map(shifted)),
            None => pieces.extend(self.split_at_infixes(core).iter().map(shifted)),
        }
        pieces.extend(word.suffixes.into_iter().rev());
        pieces
    }

    fn strip_affixes(&self, word: &mut Word<'_>, special_cases: &SpecialCases) {
        let chunk = word.chunk;
        let is_special = |bytes: Range<usize>| special_cases.get(&chunk[bytes]).is_some();
        let mut token = RepeatedSearch::new(&self.token, Regex::match_start);
        let mut prefix = RepeatedSearch::new(&self.prefix, Regex::search);
        let mut suffix = RepeatedSearch::new(&self.suffix, Regex::search);

        while !word.core.is_empty() {
            let Range { start, end } = word.core;
            if is_special(start..end) || token.characters_in(chunk, start..end).is_some() {
                return;
            }
            // Only the length of a match counts, wherever it lay.
            let prefix_length = prefix.characters_in(chunk, start..end).unwrap_or(0);
            let prefix_end = start + bytes_in(chunk[start..end].chars(), prefix_length);
            if is_special(prefix_end..end) {
                return word.take_prefix(prefix_end);
            }
            let suffix_length = suffix.characters_in(chunk, prefix_end..end).unwrap_or(0);
            let suffix_start = end - bytes_in(chunk[start..end].chars().rev(), suffix_length);
            if is_special(start..suffix_start) {
                return word.take_suffix(suffix_start);
            }
            if prefix_length == 0 && suffix_length == 0 {
                return;
            }
            word.take_prefix(prefix_end);
            word.take_suffix(suffix_start);
        }
    }

    fn split_at_infixes(&self, core: &str) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut push = |bytes: Range<usize>| {
            if !bytes.is_empty() {
                pieces.push(Piece::new(core, bytes));
            }
        };
        let mut infixes = self.infixes(core);
        infixes.retain(|infix| infix.start > 0);
        // Most words have no infix, and are spared these two patterns.
        let keeps_whole = |pattern: &Arc<Regex>| pattern.match_start(core).found.is_some();
        if !infixes.is_empty() && self.token.iter().chain(&self.url).any(keeps_whole) {
            infixes.clear();
        }
        let mut start = 0;
        for infix in infixes {
            push(start..infix.start);
            start = infix.end;
            push(infix);
        }
        push(start..core.len());
        pieces
    }

    fn infixes(&self, text: &str) -> Vec<Range<usize>> {
        self.infix.as_ref().map_or(Vec::new(), |pattern| pattern.find_all(text))
    }
}

/// The number of bytes in the first `count` of `characters`.
fn bytes_in(characters: impl Iterator<Item = char>, count: usize) -> usize {
    characters.take(count).map(char::len_utf8).sum()
}

/// A chunk while its affixes come off.
struct Word<'a> {
    chunk: &'a str,
    /// What is left.
    core: Range<usize>,
    prefixes: Vec<Piece>,
    /// From the outermost inwards.
    suffixes: Vec<Piece>,
}

impl Word<'_> {
    fn take_prefix(&mut self, end: usize) {
        if end > self.core.start {
            self.prefixes.push(Piece::new(self.chunk, self.core.start..end));
            self.core.start = end;
        }
    }

    fn take_suffix(&mut self, start: usize) {
        if start < self.core.end {
            self.suffixes.push(Piece::new(self.chunk, start..self.core.end));
            self.core.end = start;
        }
    }
}

/// A pattern that is tried on ever smaller parts of one chunk.
///
/// A search may read far into a long word and find nothing. Repeating that for each of many brackets
/// at the word's other end would take quadratic time. So a result is kept until the text that the
/// search has seen is cut.
struct RepeatedSearch<'a> {
    pattern: Option<&'a Regex>,
    search: fn(&Regex, &str) -> Scan,
    last: Option<Outcome>,
}

/// The result of a search. Its ranges are in the chunk.
struct Outcome {
    searched: Range<usize>,
    seen: Range<usize>,
    /// The number of characters in the match.
    characters: Option<usize>,
}

impl<'a> RepeatedSearch<'a> {
    fn new(pattern: &'a Option<Arc<Regex>>, search: fn(&Regex, &str) -> Scan) -> Self {
        Self { pattern: pattern.as_deref(), search, last: None }
    }

    /// The number of characters that the pattern matches in this part of `chunk`, if it matches.
    fn characters_in(&mut self, chunk: &str, part: Range<usize>) -> Option<usize> {
        let pattern = self.pattern?;
        if let Some(last) = &self.last
            && (part.start == last.searched.start || part.start < last.seen.start)
            && (part.end == last.searched.end || part.end > last.seen.end)
            // A line break that has become the last character moves `$`.
            && !chunk[part.clone()].ends_with('\n')
        {
            return last.characters;
        }
        let text = &chunk[part.clone()];
        let scan = (self.search)(pattern, text);
        let characters = scan.found.map(|found| text[found].chars().count());
        let seen_start = (part.start + scan.first_position).saturating_sub(char::MAX_LEN_UTF8);
        let seen_end = part.start + scan.last_position + char::MAX_LEN_UTF8;
        self.last = Some(Outcome { searched: part, seen: seen_start..seen_end, characters });
        characters
    }
}
