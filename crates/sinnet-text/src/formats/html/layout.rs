//! Where the words and arcs of a sentence go, in pixels.

use sinnet_base::text::shortened;

use super::look::{short_label, text_width};
use crate::{Label, Span, Token};

pub(super) const WORD_SIZE: usize = 16;
/// The size of tags and labels.
pub(super) const LABEL_SIZE: usize = 11;
/// The blank space around a sentence.
pub(super) const MARGIN: usize = 12;
/// On each side of a word.
const WORD_PADDING: usize = 8;
const WORD_GAP: usize = 6;
/// What an arc needs besides the width of its label.
const ARC_PADDING: usize = 22;
const MAX_WORD_CHARS: usize = 40;

pub(super) struct Word {
    pub(super) text: String,
    /// Its universal part of speech, or else its tag.
    pub(super) tag: Label,
    pub(super) is_root: bool,
    pub(super) left: usize,
    pub(super) width: usize,
}

impl Word {
    /// Its width is at least `min_width`, and it is yet to be placed.
    fn new(token: Token<'_>, min_width: usize) -> Self {
        let text = match token.text() {
            text if !token.is_space() => shortened(text, MAX_WORD_CHARS, "…"),
            text if text.contains('\n') => "↵".into(),
            _ => "␣".into(),
        };
        let tag = if token.pos().is_set() { token.pos() } else { token.tag() };
        let width = text_width(&text, WORD_SIZE).max(label_width(tag)).max(min_width);
        let is_root = token.dep().is_set() && token.is_root();
        Self { text, tag, is_root, left: 0, width: width + 2 * WORD_PADDING }
    }

    pub(super) fn center(&self) -> usize {
        self.left + self.width / 2
    }

    pub(super) fn right(&self) -> usize {
        self.left + self.width
    }
}

/// An arrow from a head to its dependent, which are positions in the sentence.
pub(super) struct Arc {
    pub(super) head: usize,
    pub(super) dependent: usize,
    pub(super) label: Label,
    /// 1 for the lowest arcs.
    pub(super) level: usize,
}

impl Arc {
    fn first(&self) -> usize {
        self.head.min(self.dependent)
    }

    fn last(&self) -> usize {
        self.head.max(self.dependent)
    }
}

fn label_width(label: Label) -> usize {
    text_width(&short_label(label.as_str()), LABEL_SIZE)
}

/// The arcs within a sentence, ordered by their last words. Of two that overlap, one is higher.
pub(super) fn stack_arcs(sentence: Span<'_>) -> Vec<Arc> {
    let start = sentence.start();
    let mut arcs = Vec::new();
    for token in sentence.tokens() {
        let head = token.head().i();
        if !token.is_root() && (start..sentence.end()).contains(&head) {
            let dependent = token.i() - start;
            arcs.push(Arc { head: head - start, dependent, label: token.dep(), level: 1 });
        }
    }
    // In this order, an arc comes after all that it spans.
    arcs.sort_by_key(|arc| (arc.last(), arc.last() - arc.first()));

    /// A stretch of words under arcs, with the level of the highest.
    struct Roof {
        first: usize,
        last: usize,
        level: usize,
    }
    // These do not overlap. Each arc merges those that it touches, so the time is linear.
    let mut roofs: Vec<Roof> = Vec::new();
    for arc in &mut arcs {
        let mut first = arc.first();
        while let Some(below) = roofs.pop_if(|roof| roof.last > arc.first()) {
            arc.level = arc.level.max(below.level + 1);
            first = first.min(below.first);
        }
        roofs.push(Roof { first, last: arc.last(), level: arc.level });
    }
    arcs
}

/// The words from left to right, far enough apart for the labels of `arcs` and of entities.
pub(super) fn place_words(sentence: Span<'_>, arcs: &[Arc]) -> Vec<Word> {
    let mut arcs = arcs.iter().peekable();
    let mut words: Vec<Word> = Vec::with_capacity(sentence.len());
    for (position, token) in sentence.tokens().enumerate() {
        let mut word = Word::new(token, label_width(token.ent_type()));
        word.left = words.last().map_or(MARGIN, |previous| previous.right() + WORD_GAP);
        while let Some(arc) = arcs.next_if(|arc| arc.last() == position) {
            let min_center = words[arc.first()].center() + label_width(arc.label) + ARC_PADDING;
            word.left += min_center.saturating_sub(word.center());
        }
        words.push(word);
    }
    words
}
