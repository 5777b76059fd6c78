//! From the text of a pattern to a tree.

use std::sync::Arc;

use foldhash::HashMap;
use sinnet_base::{Error, Result};

use super::char_set::{CharSet, MAX_CODE_POINT, Ranges, category};
use super::program::Direction;

/// The deepest nesting of groups.
const MAX_DEPTH: usize = 100;

pub(super) enum Node {
    /// One character of the set.
    Set(Arc<CharSet>),
    Sequence(Vec<Node>),
    /// The first option that leads to a match.
    Choice(Vec<Node>),
    Repeat {
        body: Box<Node>,
        min: usize,
        max: Option<usize>,
        is_greedy: bool,
    },
    Anchor(Anchor),
    /// A look-ahead or a look-behind.
    Look {
        body: Box<Node>,
        direction: Direction,
        is_negated: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    TextStart,
    TextEnd,
    /// `$`: the end, or before a line break that ends the text.
    LastLineEnd,
    LineStart,
    LineEnd,
    WordBorder,
    NoWordBorder,
}

impl Node {
    fn can_be_empty(&self) -> bool {
        match self {
            Self::Set(_) => false,
            Self::Sequence(items) => items.iter().all(Self::can_be_empty),
            Self::Choice(options) => options.iter().any(Self::can_be_empty),
            Self::Repeat { body, min, .. } => *min == 0 || body.can_be_empty(),
            Self::Anchor(_) | Self::Look { .. } => true,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Flags {
    ignores_case: bool,
    dot_matches_line_break: bool,
    is_multiline: bool,
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    /// The sets so far, by their text. French's rules repeat one class of letters 600 times.
    sets: HashMap<(&'a str, Flags), Arc<CharSet>>,
}

/// What a character or an escape stands for.
enum Item {
    Single(u32),
    /// Such as `\d`.
    Category(Ranges),
}

pub(super) fn parse(source: &str) -> Result<Node> {
    let mut parser = Parser { rest: source, flags: Flags::default(), sets: HashMap::default() };
    let mut tree = parser.choice(0);
    if tree.is_ok() && !parser.rest.is_empty() {
        tree = Err(Error::invalid("a `)` closes no group"));
    }
    tree.map_err(|error| {
        let position = source[..source.len() - parser.rest.len()].chars().count();
        Error::invalid(format!("{error}, at character {position} of the regular expression"))
    })
}

fn unsupported(what: &str) -> Error {
    Error::invalid(format!("Sinnet does not support {what}"))
}

impl<'a> Parser<'a> {
    /// Takes `expected` off the front, if it is there.
    fn eat(&mut self, expected: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(expected) else { return false };
        self.rest = rest;
        true
    }

    fn next_character(&mut self) -> Result<char> {
        let mut characters = self.rest.chars();
        let character =
            characters.next().ok_or_else(|| Error::invalid("the pattern ends early"))?;
        self.rest = characters.as_str();
        Ok(character)
    }

    fn skip_past(&mut self, end: char) -> Result<()> {
        while self.next_character()? != end {}
        Ok(())
    }

    fn choice(&mut self, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "groups nest deeper than the limit of {MAX_DEPTH}"
            )));
        }
        let mut options = vec![self.sequence(depth)?];
        while self.eat("|") {
            options.push(self.sequence(depth)?);
        }
        Ok(if options.len() == 1 { options.remove(0) } else { Node::Choice(options) })
    }

    fn sequence(&mut self, depth: usize) -> Result<Node> {
        let mut items = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            if let Some((min, max)) = self.counts()? {
                let body =
                    items.pop().ok_or_else(|| Error::invalid("there is nothing to repeat"))?;
                items.push(self.repeat(body, min, max)?);
            } else if self.eat("(") {
                items.extend(self.group(depth + 1)?);
            } else if let Some(anchor) = self.anchor() {
                items.push(Node::Anchor(anchor));
            } else {
                items.push(Node::Set(self.set()?));
            }
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Node::Sequence(items) })
    }

    /// The fewest and the most repeats, if a quantifier comes next.
    fn counts(&mut self) -> Result<Option<(usize, Option<usize>)>> {
        for (symbol, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(symbol) {
                return Ok(Some(counts));
            }
        }
        let Some(inside) = self.rest.strip_prefix('{') else { return Ok(None) };
        let after = inside.trim_start_matches(|next: char| next.is_ascii_digit() || next == ',');
        let numbers = &inside[..inside.len() - after.len()];
        // Anything else in braces is plain text.
        if !after.starts_with('}') || numbers.is_empty() || numbers.matches(',').count() > 1 {
            return Ok(None);
        }
        self.rest = &after[1..];
        let number = |digits: &str| match digits {
            "" => Ok(None),
            _ => digits.parse().map(Some).map_err(|_| Error::invalid("a count is too large")),
        };
        let (min, max) = numbers.split_once(',').unwrap_or((numbers, numbers));
        Ok(Some((number(min)?.unwrap_or(0), number(max)?)))
    }

    fn repeat(&mut self, body: Node, min: usize, max: Option<usize>) -> Result<Node> {
        if self.eat("+") {
            return Err(unsupported("possessive repeats"));
        }
        let is_greedy = !self.eat("?");
        if self.counts()?.is_some() {
            return Err(Error::invalid("a repeat is repeated"));
        }
        if max.is_some_and(|max| max < min) {
            return Err(Error::invalid("a repeat's first count is above its second"));
        }
        // Python ends such a loop by a rule that no automaton follows.
        if body.can_be_empty() && max.is_none_or(|max| max > 1) {
            return Err(unsupported("repeating what can be empty"));
        }
        Ok(Node::Repeat { body: Box::new(body), min, max, is_greedy })
    }

    /// What follows a `(`. A comment and the pattern's own flags give no node.
    fn group(&mut self, depth: usize) -> Result<Option<Node>> {
        let looks = [
            ("?=", Direction::Forward, false),
            ("?!", Direction::Forward, true),
            ("?<=", Direction::Backward, false),
            ("?<!", Direction::Backward, true),
        ];
        for (start, direction, is_negated) in looks {
            if self.eat(start) {
                let body = Box::new(self.group_body(depth)?);
                return Ok(Some(Node::Look { body, direction, is_negated }));
            }
        }
        for (start, what) in
            [("?P=", "back-references"), ("?>", "atomic groups"), ("?(", "conditions")]
        {
            if self.eat(start) {
                return Err(unsupported(what));
            }
        }
        if self.eat("?#") {
            self.skip_past(')')?;
            return Ok(None);
        }
        let outer_flags = self.flags;
        if self.eat("?P<") {
            self.skip_past('>')?;
        } else if self.eat("?") {
            self.read_flags()?;
            if self.next_character()? == ')' {
                return Ok(None);
            }
        }
        let body = self.group_body(depth)?;
        self.flags = outer_flags;
        Ok(Some(body))
    }

    fn group_body(&mut self, depth: usize) -> Result<Node> {
        let body = self.choice(depth)?;
        if !self.eat(")") {
            return Err(Error::invalid("a group is not closed"));
        }
        Ok(body)
    }

    /// Reads flags such as `i-s`, up to a `:` or a `)`.
    fn read_flags(&mut self) -> Result<()> {
        let mut is_on = true;
        while !self.rest.starts_with([':', ')']) {
            match self.next_character()? {
                '-' => is_on = false,
                'i' => self.flags.ignores_case = is_on,
                's' => self.flags.dot_matches_line_break = is_on,
                'm' => self.flags.is_multiline = is_on,
                // Unicode is the default.
                'u' => {}
                other => return Err(unsupported(&format!("the flag {other:?}"))),
            }
        }
        Ok(())
    }

    fn anchor(&mut self) -> Option<Anchor> {
        let is_multiline = self.flags.is_multiline;
        let anchors = [
            ("^", if is_multiline { Anchor::LineStart } else { Anchor::TextStart }),
            ("$", if is_multiline { Anchor::LineEnd } else { Anchor::LastLineEnd }),
            (r"\A", Anchor::TextStart),
            (r"\Z", Anchor::TextEnd),
            (r"\b", Anchor::WordBorder),
            (r"\B", Anchor::NoWordBorder),
        ];
        let (_, anchor) = anchors.into_iter().find(|(symbol, _)| self.eat(symbol))?;
        Some(anchor)
    }
}

/// Sets of characters.
impl<'a> Parser<'a> {
    /// A character, an escape, a dot or a class in brackets.
    fn set(&mut self) -> Result<Arc<CharSet>> {
        let start = self.rest;
        if self.eat("[") {
            self.skip_class()?;
        } else {
            self.item(false)?;
        }
        let text = &start[..start.len() - self.rest.len()];
        if let Some(set) = self.sets.get(&(text, self.flags)) {
            return Ok(set.clone());
        }

        self.rest = start;
        let ranges = if self.eat("[") {
            self.class()?
        } else if self.eat(".") {
            self.dot()
        } else {
            match self.item(false)? {
                Item::Single(code) => self.with_cases(vec![code..=code]),
                Item::Category(ranges) => ranges,
            }
        };
        let set = Arc::new(CharSet::new(ranges));
        self.sets.insert((text, self.flags), set.clone());
        Ok(set)
    }

    /// Finds the end of a class quickly, without reading what is in it.
    fn skip_class(&mut self) -> Result<()> {
        self.eat("^");
        // A bracket that comes first is a member.
        self.eat("]");
        let mut is_escaped = false;
        for (position, byte) in self.rest.bytes().enumerate() {
            if byte == b']' && !is_escaped {
                self.rest = &self.rest[position + 1..];
                return Ok(());
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
        Err(Error::invalid("a class of characters is not closed"))
    }

    /// What follows a `[`.
    fn class(&mut self) -> Result<Ranges> {
        let is_negated = self.eat("^");
        let mut listed = Ranges::new();
        let mut categories = Ranges::new();
        loop {
            let first = self.item(true)?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let last = if is_range { Some(self.item(true)?) } else { None };
            match (first, last) {
                (Item::Single(code), None) => listed.push(code..=code),
                (Item::Category(ranges), None) => categories.extend(ranges),
                (Item::Single(low), Some(Item::Single(high))) if low <= high => {
                    listed.push(low..=high);
                }
                _ => return Err(Error::invalid("a range of characters is not valid")),
            }
            if self.eat("]") {
                break;
            }
        }
        let mut members = self.with_cases(listed);
        members.extend(categories);
        Ok(if is_negated { CharSet::new(members).complement() } else { members })
    }

    fn dot(&self) -> Ranges {
        if self.flags.dot_matches_line_break {
            return vec![0..=MAX_CODE_POINT];
        }
        CharSet::new(vec!['\n'.into()..='\n'.into()]).complement()
    }

    fn with_cases(&self, ranges: Ranges) -> Ranges {
        if self.flags.ignores_case { CharSet::new(ranges).in_any_case() } else { ranges }
    }

    /// A character or an escape.
    fn item(&mut self, is_in_class: bool) -> Result<Item> {
        let character = self.next_character()?;
        if character != '\\' {
            return Ok(Item::Single(character.into()));
        }
        let after_backslash = self.rest;
        let letter = self.next_character()?;
        if let Some(ranges) = category(letter) {
            return Ok(Item::Category(ranges));
        }
        let code = match letter {
            'a' => 0x07,
            // Outside a class it is an anchor.
            'b' => 0x08,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            'x' => self.hexadecimal(2)?,
            'u' => self.hexadecimal(4)?,
            'U' => self.hexadecimal(8)?,
            '0'..='9' => {
                self.rest = after_backslash;
                self.octal(is_in_class)?
            }
            'A'..='Z' | 'a'..='z' => return Err(unsupported(&format!("the escape \\{letter}"))),
            other => other.into(),
        };
        Ok(Item::Single(code))
    }

    fn hexadecimal(&mut self, digit_count: usize) -> Result<u32> {
        let invalid = || Error::invalid("an escape is not a character's number");
        let (digits, rest) = self.rest.split_at_checked(digit_count).ok_or_else(invalid)?;
        self.rest = rest;
        match u32::from_str_radix(digits, 16) {
            Ok(code @ ..=MAX_CODE_POINT) => Ok(code),
            _ => Err(invalid()),
        }
    }

    fn octal(&mut self, is_in_class: bool) -> Result<u32> {
        let is_octal = |byte: &u8| (b'0'..=b'7').contains(byte);
        let digit_count = self.rest.bytes().take(3).take_while(is_octal).count();
        let (digits, rest) = self.rest.split_at(digit_count);
        if !is_in_class && digit_count < 3 && !digits.starts_with('0') {
            return Err(unsupported("back-references"));
        }
        self.rest = rest;
        u32::from_str_radix(digits, 8).map_err(|_| Error::invalid("an escape is not valid"))
    }
}
