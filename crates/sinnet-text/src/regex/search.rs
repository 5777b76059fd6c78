//! Running an automaton over a text, by Pike's method: all paths advance together, a character at
//! a time, and of two that reach the same state only the one with priority goes on.

use std::ops::Range;

use super::parse::Anchor;
use super::program::{Direction, Program, State, StateId, Test};
use crate::characters::Kind;

/// Where a match may start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Starts {
    /// At the given position.
    Here,
    /// There or later.
    Anywhere,
    /// There or later, but an empty match must be later.
    AfterEmptyMatch,
}

/// The result of a search. All positions count bytes.
pub(crate) struct Scan {
    pub(crate) found: Option<Range<usize>>,
    /// The first and the last position at which the search stood. It has seen nothing but the text
    /// between them and one character on each side.
    pub(crate) first_position: usize,
    pub(crate) last_position: usize,
}

impl Scan {
    fn include(&mut self, position: usize) {
        self.first_position = self.first_position.min(position);
        self.last_position = self.last_position.max(position);
    }
}

/// One way through the automaton so far.
#[derive(Clone, Copy)]
struct Path {
    state: StateId,
    /// Where its match would start.
    origin: usize,
}

/// A position in the text.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    text: &'a str,
    position: usize,
}

impl Cursor<'_> {
    fn peek(self, direction: Direction) -> Option<char> {
        match direction {
            Direction::Forward => self.text[self.position..].chars().next(),
            Direction::Backward => self.text[..self.position].chars().next_back(),
        }
    }

    fn step_over(&mut self, character: char, direction: Direction) {
        match direction {
            Direction::Forward => self.position += character.len_utf8(),
            Direction::Backward => self.position -= character.len_utf8(),
        }
    }

    fn is_at(self, anchor: Anchor) -> bool {
        let is_line_border = |direction| matches!(self.peek(direction), None | Some('\n'));
        match anchor {
            Anchor::TextStart => self.position == 0,
            Anchor::TextEnd => self.position == self.text.len(),
            Anchor::LastLineEnd => matches!(&self.text[self.position..], "" | "\n"),
            Anchor::LineStart => is_line_border(Direction::Backward),
            Anchor::LineEnd => is_line_border(Direction::Forward),
            Anchor::WordBorder => self.is_at_word_border(),
            Anchor::NoWordBorder => !self.text.is_empty() && !self.is_at_word_border(),
        }
    }

    fn is_at_word_border(self) -> bool {
        let is_word = |character| character == '_' || Kind::Alphanumeric.contains(character);
        let has_word = |direction| self.peek(direction).is_some_and(is_word);
        has_word(Direction::Backward) != has_word(Direction::Forward)
    }

    fn passes(self, test: &Test, scan: &mut Scan) -> bool {
        match test {
            Test::Anchor(anchor) => self.is_at(*anchor),
            Test::Neighbour { set, direction, is_negated } => {
                self.peek(*direction).is_some_and(|next| set.contains(next)) != *is_negated
            }
            Test::Look { program, is_negated } => {
                let inner = program.run(self.text, self.position, Starts::Here);
                scan.include(inner.first_position);
                scan.include(inner.last_position);
                inner.found.is_some() != *is_negated
            }
        }
    }
}

impl Program {
    /// Searches `text` from the position `from`. A forward program finds the match that Python
    /// would, and a backward one the longest.
    pub(super) fn run(&self, text: &str, from: usize, starts: Starts) -> Scan {
        let mut scan = Scan { found: None, first_position: from, last_position: from };
        let mut cursor = Cursor { text, position: from };
        if starts == Starts::Here && !self.prospects[self.start].allow(cursor.peek(self.direction))
        {
            return scan;
        }

        // The paths at the cursor, as a stack with the highest priority on top.
        let mut pending = vec![Path { state: self.start, origin: from }];
        // Those that have read the character at the cursor, with the highest priority first.
        let mut advanced = Vec::new();
        // A bit for each state.
        let mut visited = vec![0u64; self.states.len().div_ceil(64)];
        loop {
            scan.include(cursor.position);
            let coming = cursor.peek(self.direction);
            let can_lead_on = |state: StateId| self.prospects[state].allow(coming);
            while let Some(Path { state, origin }) = pending.pop() {
                let bit = 1 << (state % 64);
                if visited[state / 64] & bit != 0 || !can_lead_on(state) {
                    continue;
                }
                visited[state / 64] |= bit;
                match &self.states[state] {
                    State::Read { set, next } => {
                        if coming.is_some_and(|character| set.contains(character)) {
                            advanced.push(Path { state: *next, origin });
                        }
                    }
                    State::Branch(options) => {
                        let options = options.iter().rev().filter(|&&option| can_lead_on(option));
                        pending.extend(options.map(|&state| Path { state, origin }));
                    }
                    State::Check { test, next } => {
                        if cursor.passes(test, &mut scan) {
                            pending.push(Path { state: *next, origin });
                        }
                    }
                    State::Accept
                        if starts == Starts::AfterEmptyMatch && cursor.position == from => {}
                    State::Accept if self.direction == Direction::Backward => {
                        scan.found = Some(cursor.position..origin);
                    }
                    State::Accept => {
                        scan.found = Some(origin..cursor.position);
                        // Only the paths with a higher priority can still find a better match.
                        pending.clear();
                    }
                }
            }

            let may_start_later = starts != Starts::Here && scan.found.is_none();
            let Some(character) = coming else { return scan };
            if advanced.is_empty() && !may_start_later {
                return scan;
            }
            cursor.step_over(character, self.direction);
            if may_start_later {
                pending.push(Path { state: self.start, origin: cursor.position });
            }
            pending.extend(advanced.drain(..).rev());
            visited.fill(0);
        }
    }
}
