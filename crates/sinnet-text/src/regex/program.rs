//! From the tree of a pattern to an automaton.

use std::sync::Arc;

use sinnet_base::{Error, Result};

use super::char_set::CharSet;
use super::parse::{Anchor, Node};

/// The most states of a pattern, with those of its look-arounds. French's largest has 7,000.
const MAX_STATES: usize = 1_000_000;

/// The way in which a program reads the text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

pub(super) type StateId = usize;

pub(super) enum State {
    /// Reads a character of the set.
    Read {
        set: Arc<CharSet>,
        next: StateId,
    },
    /// Goes on to each of these. An earlier one has priority.
    Branch(Vec<StateId>),
    /// Goes on without reading, if the test holds at this position.
    Check {
        test: Test,
        next: StateId,
    },
    Accept,
}

pub(super) enum Test {
    Anchor(Anchor),
    /// A look-around at one character, which is the usual kind.
    Neighbour {
        set: Arc<CharSet>,
        direction: Direction,
        is_negated: bool,
    },
    Look {
        program: Program,
        is_negated: bool,
    },
}

pub(super) struct Program {
    pub(super) states: Vec<State>,
    /// For each state, what can come next on a path to a match.
    pub(super) prospects: Vec<Prospects>,
    pub(super) start: StateId,
    pub(super) direction: Direction,
}

/// The characters that a state may read next. A search skips the state if the text has another,
/// which spares it nearly all of a long list of options.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Prospects {
    /// A bit for each ASCII character.
    ascii: u128,
    non_ascii: bool,
    /// Whether it may accept without reading.
    accepts: bool,
}

impl Prospects {
    /// Whether a path can lead on, where `next` is the coming character or the text has ended.
    pub(super) fn allow(&self, next: Option<char>) -> bool {
        match next {
            _ if self.accepts => true,
            Some(character) if character.is_ascii() => self.ascii & (1 << character as u32) != 0,
            Some(_) => self.non_ascii,
            None => false,
        }
    }

    fn union(self, other: Self) -> Self {
        Self {
            ascii: self.ascii | other.ascii,
            non_ascii: self.non_ascii || other.non_ascii,
            accepts: self.accepts || other.accepts,
        }
    }
}

impl Program {
    pub(super) fn new(tree: &Node, direction: Direction) -> Result<Self> {
        Self::counting_states(tree, direction, &mut 0)
    }

    fn counting_states(tree: &Node, direction: Direction, state_count: &mut usize) -> Result<Self> {
        let mut builder = Builder { states: Vec::new(), direction, state_count };
        let accept = builder.push(State::Accept)?;
        let start = builder.add(tree, accept)?;
        let prospects = find_prospects(&builder.states);
        Ok(Self { states: builder.states, prospects, start, direction })
    }
}

struct Builder<'a> {
    states: Vec<State>,
    direction: Direction,
    state_count: &'a mut usize,
}

impl Builder<'_> {
    fn push(&mut self, state: State) -> Result<StateId> {
        *self.state_count += 1;
        if *self.state_count > MAX_STATES {
            let message = format!("the regular expression passes the limit of {MAX_STATES} states");
            return Err(Error::invalid(message));
        }
        self.states.push(state);
        Ok(self.states.len() - 1)
    }

    /// Adds the states that match `node` and then go on to `next`. Returns the first of them.
    fn add(&mut self, node: &Node, next: StateId) -> Result<StateId> {
        match node {
            Node::Set(set) => self.push(State::Read { set: set.clone(), next }),
            Node::Anchor(anchor) => self.push(State::Check { test: Test::Anchor(*anchor), next }),
            // What is read last is added first.
            Node::Sequence(items) => match self.direction {
                Direction::Forward => {
                    items.iter().try_rfold(next, |next, item| self.add(item, next))
                }
                Direction::Backward => {
                    items.iter().try_fold(next, |next, item| self.add(item, next))
                }
            },
            Node::Choice(options) => {
                let starts = options.iter().map(|option| self.add(option, next));
                let starts = starts.collect::<Result<_>>()?;
                self.push(State::Branch(starts))
            }
            &Node::Look { ref body, direction, is_negated } => {
                let test = match body.as_ref() {
                    Node::Set(set) => Test::Neighbour { set: set.clone(), direction, is_negated },
                    _ => {
                        let program = Program::counting_states(body, direction, self.state_count)?;
                        Test::Look { program, is_negated }
                    }
                };
                self.push(State::Check { test, next })
            }
            &Node::Repeat { ref body, min, max, is_greedy } => {
                let mut start =
                    self.add_optional(body, max.map(|max| max - min), is_greedy, next)?;
                for _ in 0..min {
                    start = self.add(body, start)?;
                }
                Ok(start)
            }
        }
    }

    /// Adds up to `count` repeats of `body`, or any number.
    fn add_optional(
        &mut self,
        body: &Node,
        count: Option<usize>,
        is_greedy: bool,
        next: StateId,
    ) -> Result<StateId> {
        let once_more_or_next = |once_more| {
            State::Branch(if is_greedy { vec![once_more, next] } else { vec![next, once_more] })
        };
        let Some(count) = count else {
            // The body leads back to the branch, which must therefore exist first.
            let branch = self.push(State::Branch(Vec::new()))?;
            self.states[branch] = once_more_or_next(self.add(body, branch)?);
            return Ok(branch);
        };
        let mut start = next;
        for _ in 0..count {
            let once_more = self.add(body, start)?;
            start = self.push(once_more_or_next(once_more))?;
        }
        Ok(start)
    }
}

fn find_prospects(states: &[State]) -> Vec<Prospects> {
    let mut all = vec![Prospects::default(); states.len()];
    // A state leads to earlier ones, except in a loop. So a few rounds settle them all.
    let mut has_changed = true;
    while has_changed {
        has_changed = false;
        for (id, state) in states.iter().enumerate() {
            let prospects = match state {
                State::Read { set, .. } => {
                    Prospects { ascii: set.ascii, non_ascii: set.has_non_ascii(), accepts: false }
                }
                State::Branch(options) => {
                    options.iter().fold(Prospects::default(), |sum, &option| sum.union(all[option]))
                }
                State::Check { next, .. } => all[*next],
                State::Accept => Prospects { accepts: true, ..Prospects::default() },
            };
            has_changed |= prospects != all[id];
            all[id] = prospects;
        }
    }
    all
}
