//! Finding a span's offsets in its text.
//!
//! Python counts code points. JavaScript counts UTF-16 units, of which most emoji have two, and
//! annotation tools are written in both. No file says which it has, so the spans must show it.

use std::cmp::Ordering;
use std::ops::Range;

use sinnet_base::{Error, Result};

use super::record::{RawSpan, Record};
use crate::Tokenizer;
use crate::characters::Kind;
use crate::formats::annotations::checks::TokenBytes;
use crate::formats::annotations::notes::quote;

/// How far from its offsets a span's own text is looked for, in code points.
const MAX_SHIFT: usize = 100;

/// What offsets count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    CodePoints,
    Utf16,
}

/// A text, with tables that make the cost of a span independent of its length.
pub(super) struct Offsets<'a> {
    text: &'a str,
    /// The byte at which each code point starts, and then the text's length.
    starts: Vec<usize>,
    /// The UTF-16 offset of each character that has two units.
    pairs: Vec<usize>,
    /// The bytes of each run of whitespace.
    gaps: Vec<Range<usize>>,
}

impl<'a> Offsets<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let mut starts = Vec::new();
        let mut pairs = Vec::new();
        let mut gaps: Vec<Range<usize>> = Vec::new();
        for (byte, character) in text.char_indices() {
            if character.len_utf16() == 2 {
                pairs.push(starts.len() + pairs.len());
            }
            starts.push(byte);
            if Kind::Space.contains(character) {
                let end = byte + character.len_utf8();
                match gaps.last_mut() {
                    Some(gap) if gap.end == byte => gap.end = end,
                    _ => gaps.push(byte..end),
                }
            }
        }
        starts.push(text.len());
        Self { text, starts, pairs, gaps }
    }

    pub(super) fn text(&self) -> &'a str {
        self.text
    }

    /// The bytes between two offsets.
    pub(super) fn bytes(&self, offsets: Range<usize>, unit: Unit) -> Result<Range<usize>> {
        Ok(self.byte(offsets.start, unit)?..self.byte(offsets.end, unit)?)
    }

    pub(super) fn byte(&self, offset: usize, unit: Unit) -> Result<usize> {
        let mut index = offset;
        if unit == Unit::Utf16 {
            let pairs_before = self.pairs.partition_point(|&pair| pair < offset);
            if pairs_before > 0 && self.pairs[pairs_before - 1] + 1 == offset {
                return Err(Error::invalid(format!(
                    "the UTF-16 offset {offset} splits a character"
                )));
            }
            index -= pairs_before;
        }
        self.starts.get(index).copied().ok_or_else(|| {
            let length = self.starts.len() - 1;
            Error::invalid(format!(
                "the offset {offset} is outside the text of {length} characters"
            ))
        })
    }

    /// The number of code points in these bytes.
    pub(super) fn length(&self, bytes: &Range<usize>) -> usize {
        self.code_point_at(bytes.end) - self.code_point_at(bytes.start)
    }

    fn code_point_at(&self, byte: usize) -> usize {
        self.starts.partition_point(|&start| start < byte)
    }

    /// These bytes without the whitespace at their ends. Nothing may be left.
    pub(super) fn trimmed(&self, bytes: &Range<usize>) -> Range<usize> {
        if bytes.is_empty() {
            return bytes.clone();
        }
        let start = self.gap_at(bytes.start).map_or(bytes.start, |gap| gap.end);
        let end = self.gap_at(bytes.end - 1).map_or(bytes.end, |gap| gap.start);
        start..end.max(start)
    }

    fn gap_at(&self, byte: usize) -> Option<&Range<usize>> {
        let gaps_before = self.gaps.partition_point(|gap| gap.end <= byte);
        self.gaps.get(gaps_before).filter(|gap| gap.start <= byte)
    }

    /// Whether these bytes have what the span says that they have, if it says anything.
    pub(super) fn agrees(&self, span: &RawSpan, bytes: &Range<usize>) -> bool {
        let Some(own_text) = &span.own_text else { return true };
        let found = &self.text[self.trimmed(bytes)];
        // Label Studio writes a line break in a span's text as a backslash and an `n`.
        trim(own_text) == found || trim(&own_text.replace("\\n", "\n")) == found
    }

    /// The one place near `bytes` that has the span's own text. A tool that counts a line's CR and
    /// LF as one character, or that includes the end, writes offsets that are a little off.
    pub(super) fn find_near(&self, span: &RawSpan, bytes: &Range<usize>) -> Result<Range<usize>> {
        let own_text = trim(span.own_text.as_deref().unwrap_or_default());
        let start = self.code_point_at(bytes.start);
        let first = self.starts[start.saturating_sub(MAX_SHIFT)];
        let reach = start + MAX_SHIFT + own_text.chars().count();
        let near = &self.text[first..self.starts[reach.min(self.starts.len() - 1)]];
        match near.find(own_text) {
            Some(at) if near.rfind(own_text) == Some(at) => {
                Ok(first + at..first + at + own_text.len())
            }
            _ => Err(Error::invalid(format!(
                "the span has the text {}, but from {} to {} there is {}",
                quote(own_text),
                span.start,
                span.end,
                quote(&self.text[bytes.clone()])
            ))),
        }
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|character| Kind::Space.contains(character))
}

/// What a record's spans show about the unit of their offsets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// Both units give the same spans.
    Irrelevant,
    /// In the other unit, spans leave the text, split a character or lack their own text.
    Proves(Unit),
    /// In the other unit, more spans miss token borders.
    Suggests(Unit),
    Unclear,
}

impl Evidence {
    pub(super) fn of(record: &Record, tokenizer: &Tokenizer) -> Result<Self> {
        // Only spaCy writes these.
        let is_from_python = !record.tokens.is_empty() || !record.sentence_starts.is_empty();
        let last_end = record.spans.iter().map(|span| span.end).max().unwrap_or(0);
        let has_pairs = record.text.chars().take(last_end).any(|next| next.len_utf16() == 2);
        if is_from_python || !has_pairs {
            return Ok(Self::Irrelevant);
        }

        let offsets = Offsets::new(&record.text);
        let tokens = TokenBytes::of(&tokenizer.tokenize(&record.text)?);
        let as_code_points = Fit::of(&record.spans, Unit::CodePoints, &offsets, &tokens);
        let as_utf16 = Fit::of(&record.spans, Unit::Utf16, &offsets, &tokens);
        let better = |order: Ordering| match order {
            Ordering::Greater => Some(Unit::CodePoints),
            Ordering::Less => Some(Unit::Utf16),
            Ordering::Equal => None,
        };
        if let Some(unit) = better(as_code_points.possible.cmp(&as_utf16.possible)) {
            return Ok(Self::Proves(unit));
        }
        let neater = better(as_code_points.on_borders.cmp(&as_utf16.on_borders));
        Ok(neater.map_or(Self::Unclear, Self::Suggests))
    }

    pub(super) fn unit(self) -> Option<Unit> {
        match self {
            Self::Proves(unit) | Self::Suggests(unit) => Some(unit),
            Self::Irrelevant | Self::Unclear => None,
        }
    }
}

/// How many of a record's spans make sense in one unit.
#[derive(Default)]
struct Fit {
    possible: usize,
    on_borders: usize,
}

impl Fit {
    fn of(spans: &[RawSpan], unit: Unit, offsets: &Offsets, tokens: &TokenBytes) -> Self {
        let mut fit = Self::default();
        for span in spans {
            let Ok(bytes) = offsets.bytes(span.start..span.end, unit) else { continue };
            if !offsets.agrees(span, &bytes) {
                continue;
            }
            fit.possible += 1;
            let is_neat = offsets.trimmed(&bytes) == bytes && tokens.covering(&bytes) == bytes;
            fit.on_borders += usize::from(is_neat);
        }
        fit
    }
}

/// The unit that most records of a file point to. Without a majority, it is code points.
pub(super) fn usual_unit(evidence: impl Iterator<Item = Evidence>) -> Unit {
    let units: Vec<Unit> = evidence.filter_map(Evidence::unit).collect();
    let utf16_count = units.iter().filter(|&&unit| unit == Unit::Utf16).count();
    if 2 * utf16_count > units.len() { Unit::Utf16 } else { Unit::CodePoints }
}
