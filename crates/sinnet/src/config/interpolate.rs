//! Turning the text of a value into JSON, with its `${variables}` replaced.

use super::non_finite::to_text;
use super::syntax::excerpt;
use super::{Config, Entry, Item, Json, MAX_DEPTH, join, parse_value, too_deep};
use crate::{Error, Result};

/// The most text that variables may expand to. Without it a few lines could double for ever.
const MAX_EXPANSION: usize = 16 << 20;

pub(super) fn expand(config: &Config, path: &str, item: Item<'_>) -> Result<Json> {
    Expansion { config, open: Vec::new(), size: 0 }.item(path, item)
}

/// Where a setting's value is written.
pub(super) struct Origin {
    pub(super) path: String,
    pub(super) line: Option<usize>,
    pub(super) is_override: bool,
}

/// Follows `path` through variables. What is not written takes the line of its section.
pub(super) fn origin(config: &Config, path: &str) -> Origin {
    let (mut reached, mut item) = (String::new(), Item::Section(&config.root));
    let mut names = path.split('.').filter(|name| !name.is_empty()).peekable();
    loop {
        for _ in 0..MAX_DEPTH {
            let Item::Entry(entry) = item else { break };
            let Ok(pieces) = pieces(&entry.text) else { break };
            let [Piece::Variable(name)] = pieces[..] else { break };
            let Ok(target) = target(config, &reached, name) else { break };
            (reached, item) = target;
        }
        let next = match (item, names.peek()) {
            (Item::Section(section), Some(name)) => section.get(name),
            _ => None,
        };
        let Some(next) = next else { break };
        (reached, item) = (join(&reached, names.next().unwrap_or_default()), next);
    }
    let line = match item {
        Item::Section(section) => section.line,
        Item::Entry(entry) => entry.line,
    };
    // A default has no line either, but is never what is wrong.
    let is_override = line.is_none() && matches!(item, Item::Entry(_));
    Origin { path: names.fold(reached, |path, name| join(&path, name)), line, is_override }
}

#[derive(Clone, Copy)]
enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = if let Some(rest) = text.strip_prefix("$$") {
            (Piece::Text("$"), rest)
        } else if let Some((name, rest)) =
            text.strip_prefix("${").and_then(|rest| rest.split_once('}'))
        {
            (Piece::Variable(name), rest)
        } else if text.starts_with('$') {
            return Err(Error::mismatch(
                "`${section.key}`, or `$$` for a dollar sign",
                excerpt(text),
            ));
        } else {
            let (plain, rest) = text.split_at(text.find('$').unwrap_or(text.len()));
            (Piece::Text(plain), rest)
        };
        pieces.push(piece);
        text = rest;
    }
    Ok(pieces)
}

/// What the variable `name` means in the entry at `path`: a bare name is a neighbouring key if
/// there is one, and otherwise a section.
fn target<'a>(config: &'a Config, path: &str, name: &str) -> Result<(String, Item<'a>)> {
    let name = name.replace(':', ".");
    let neighbour = join(path.rsplit_once('.').map_or("", |(section, _)| section), &name);
    match config.find(&neighbour) {
        Ok(item @ Item::Entry(_)) if !name.contains('.') && neighbour != path => {
            Ok((neighbour, item))
        }
        _ if name.is_empty() => Err(Error::invalid("the variable `${}` has no name")),
        _ => Ok((name.clone(), config.find(&name)?)),
    }
}

struct Expansion<'a> {
    config: &'a Config,
    /// The paths being expanded, outermost first.
    open: Vec<String>,
    size: usize,
}

impl Expansion<'_> {
    fn item(&mut self, path: &str, item: Item<'_>) -> Result<Json> {
        // Each item costs far more memory than its name.
        self.size += path.len() + 64;
        self.open.push(path.into());
        let value = match item {
            Item::Entry(entry) => self.entry(path, entry),
            // Thinc puts subsections before keys, and the order of `*` arguments depends on it.
            Item::Section(section) => section
                .names()
                .filter_map(|name| Some((name, section.get(name)?)))
                .map(|(name, item)| Ok((name.clone(), self.item(&join(path, name), item)?)))
                .collect::<Result<_>>()
                .map(Json::Object),
        };
        self.open.pop();
        value
    }

    fn entry(&mut self, path: &str, entry: &Entry) -> Result<Json> {
        let config = self.config;
        let here = |error: Error| error.at(path).at(config.place(entry.line));
        let pieces = pieces(&entry.text).map_err(here)?;
        self.size += entry.text.len();
        // The same text twice: with variables as JSON, and as they read in a bare word.
        let (mut json, mut bare) = (String::new(), String::new());
        let mut scanner = Scanner::default();
        for &piece in &pieces {
            let start = json.len();
            match piece {
                Piece::Text(text) => {
                    json.push_str(text);
                    bare.push_str(text);
                }
                Piece::Variable(name) => {
                    let (target_path, item) = target(config, path, name).map_err(here)?;
                    self.check_room(&target_path).map_err(here)?;
                    let value = self.item(&target_path, item)?;
                    if pieces.len() == 1 {
                        return Ok(value);
                    }
                    if scanner.in_string && matches!(item, Item::Section(_)) {
                        return Err(here(Error::invalid(format!(
                            "section [{target_path}] cannot go inside text"
                        ))));
                    }
                    let text = value.as_str().map_or_else(|| to_text(&value), str::to_owned);
                    let quoted = Json::from(text.as_str()).to_string();
                    json.push_str(&if scanner.in_string {
                        quoted[1..quoted.len() - 1].into()
                    } else {
                        to_text(&value)
                    });
                    bare.push_str(&text);
                    self.size += text.len();
                }
            }
            scanner.feed(&json[start..]);
        }
        if self.open.len() + scanner.deepest > MAX_DEPTH + 2 {
            return Err(here(too_deep()));
        }
        Ok(parse_value(&json).unwrap_or_else(|| bare.trim_start_matches('\n').into()))
    }

    fn check_room(&self, next: &str) -> Result<()> {
        if self.open.iter().any(|open| open == next) {
            return Err(Error::invalid(format!("the variable ${{{next}}} depends on itself")));
        }
        if self.size > MAX_EXPANSION {
            return Err(Error::invalid(format!(
                "variables expand past the limit of {MAX_EXPANSION} bytes"
            )));
        }
        if self.open.len() > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }
}

/// Tracks where some JSON text stands: inside a string or not, and how deep.
#[derive(Default)]
struct Scanner {
    in_string: bool,
    is_escaped: bool,
    depth: usize,
    deepest: usize,
}

impl Scanner {
    fn feed(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.in_string => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'[' | b'{' if !self.in_string => self.depth += 1,
                b']' | b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.deepest = self.deepest.max(self.depth);
        }
    }
}
