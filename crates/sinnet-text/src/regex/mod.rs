//! Python's regular expressions, as spaCy's tokenizer rules and token patterns use them.
//!
//! The `regex` crate lacks look-around, which every language's rules need, and a backtracking engine
//! can take exponential time. So a pattern is parsed (`parse`), compiled to an automaton (`program`),
//! and run by following all its paths at once (`search`). One search takes time linear in the text,
//! unless a look-around has no bound on its length. Matches have Python's priorities.
//!
//! There are no captures. What needs them, such as a back-reference, is refused.

mod char_set;
mod parse;
mod program;
mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

use parse::{Anchor, Node};
use program::{Direction, Program};
pub(crate) use search::Scan;
use search::Starts;
use sinnet_base::Result;

pub(crate) struct Regex {
    source: String,
    forward: Program,
    /// Whether every match starts where the text does.
    is_anchored_at_start: bool,
    /// Only for a pattern that must end where the text does, and may start anywhere. Searching
    /// from the end then reads no more than it must.
    backward: Option<Program>,
}

impl Regex {
    pub(crate) fn new(source: &str) -> Result<Self> {
        let tree = parse::parse(source)?;
        let is_anchored_at_start = is_anchored(&tree, Direction::Forward);
        let mut backward = None;
        if !is_anchored_at_start && is_anchored(&tree, Direction::Backward) {
            backward = Some(Program::new(&tree, Direction::Backward)?);
        }
        let forward = Program::new(&tree, Direction::Forward)?;
        Ok(Self { source: source.into(), forward, is_anchored_at_start, backward })
    }

    pub(crate) fn source(&self) -> &str {
        &self.source
    }

    /// Python's `match`: a match at the start of `text`.
    pub(crate) fn match_start(&self, text: &str) -> Scan {
        self.forward.run(text, 0, Starts::Here)
    }

    /// Python's `search`: the leftmost match.
    pub(crate) fn search(&self, text: &str) -> Scan {
        if self.is_anchored_at_start {
            return self.match_start(text);
        }
        match &self.backward {
            // `$` also matches before a last line break, so such a text has two ends.
            Some(backward) if !text.ends_with('\n') => backward.run(text, text.len(), Starts::Here),
            _ => self.forward.run(text, 0, Starts::Anywhere),
        }
    }

    /// Python's `finditer`: all matches that do not overlap, as ranges of bytes.
    pub(crate) fn find_all(&self, text: &str) -> Vec<Range<usize>> {
        let mut matches = Vec::new();
        let mut from = 0;
        let mut starts = Starts::Anywhere;
        while let Some(found) = self.forward.run(text, from, starts).found {
            from = found.end;
            starts = if found.is_empty() { Starts::AfterEmptyMatch } else { Starts::Anywhere };
            matches.push(found);
        }
        matches
    }
}

/// Whether every path through `node`, read in this direction, begins with the anchor for that end
/// of the text.
fn is_anchored(node: &Node, direction: Direction) -> bool {
    match (node, direction) {
        (Node::Anchor(Anchor::TextStart), Direction::Forward) => true,
        (Node::Anchor(Anchor::TextEnd | Anchor::LastLineEnd), Direction::Backward) => true,
        (Node::Sequence(items), Direction::Forward) => {
            items.first().is_some_and(|first| is_anchored(first, direction))
        }
        (Node::Sequence(items), Direction::Backward) => {
            items.last().is_some_and(|last| is_anchored(last, direction))
        }
        (Node::Choice(options), _) => options.iter().all(|option| is_anchored(option, direction)),
        _ => false,
    }
}
