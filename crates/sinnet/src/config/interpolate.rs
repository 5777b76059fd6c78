//! Turning the text of a value into JSON, with its `${variables}` replaced.

use serde_json::Map;

use super::non_finite::to_text;
use super::syntax::excerpt;
use super::{Config, Entry, Item, Json, MAX_DEPTH, Section, dotted_path, parse_value, too_deep};
use crate::{Error, Result};

/// The most text that variables may expand to. Without it a few lines could double for ever.
const MAX_EXPANSION: usize = 16 << 20;

/// The bytes that each value or section counts towards [`MAX_EXPANSION`], beside its text.
const BYTES_PER_ITEM: usize = 64;

/// The value of `item`, which is at `path`.
pub(super) fn expand(config: &Config, path: &str, item: Item<'_>) -> Result<Json> {
    let mut expansion = Expansion { config, open_paths: Vec::new(), size: 0 };
    expansion.expand_item(path, item)
}

/// A part of a value's text.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// The name between `${` and `}`.
    Variable(&'a str),
}

pub(super) fn split_into_pieces(mut text: &str) -> Result<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        if let Some(rest) = text.strip_prefix("$$") {
            pieces.push(Piece::Text("$"));
            text = rest;
        } else if let Some(rest) = text.strip_prefix("${")
            && let Some((name, rest)) = rest.split_once('}')
        {
            pieces.push(Piece::Variable(name));
            text = rest;
        } else if text.starts_with('$') {
            let expected = "`${section.key}`, or `$$` for a dollar sign";
            return Err(Error::mismatch(expected, excerpt(text)));
        } else {
            let end = text.find('$').unwrap_or(text.len());
            pieces.push(Piece::Text(&text[..end]));
            text = &text[end..];
        }
    }
    Ok(pieces)
}

/// The full path and the item that the variable `name` means, when the entry at `path` uses it.
pub(super) fn resolve_variable<'a>(
    config: &'a Config,
    path: &str,
    name: &str,
) -> Result<(String, Item<'a>)> {
    let name = name.replace(':', ".");
    if name.is_empty() {
        return Err(Error::invalid("the variable `${}` has no name"));
    }
    // A name without a dot is another key of the same section, or else a top-level section.
    if !name.contains('.') {
        let section = path.rsplit_once('.').map_or("", |(section, _)| section);
        let neighbour = dotted_path(section, &name);
        if neighbour != path
            && let Ok(item @ Item::Entry(_)) = config.find(&neighbour)
        {
            return Ok((neighbour, item));
        }
    }
    let item = config.find(&name)?;
    Ok((name, item))
}

/// The state of one call of [`expand`].
struct Expansion<'a> {
    config: &'a Config,
    /// The paths being expanded, outermost first.
    open_paths: Vec<String>,
    /// An estimate of the bytes made so far.
    size: usize,
}

impl Expansion<'_> {
    fn expand_item(&mut self, path: &str, item: Item<'_>) -> Result<Json> {
        self.size += path.len() + BYTES_PER_ITEM;
        self.open_paths.push(path.into());
        let value = match item {
            Item::Entry(entry) => self.expand_entry(path, entry),
            Item::Section(section) => self.expand_section(path, section),
        };
        self.open_paths.pop();
        value
    }

    fn expand_section(&mut self, path: &str, section: &Section) -> Result<Json> {
        let mut object = Map::new();
        for name in section.names() {
            if let Some(item) = section.get(name) {
                object.insert(name.clone(), self.expand_item(&dotted_path(path, name), item)?);
            }
        }
        Ok(Json::Object(object))
    }

    fn expand_entry(&mut self, path: &str, entry: &Entry) -> Result<Json> {
        let config = self.config;
        let at_entry = |error: Error| error.at(path).at(config.place(entry.line));
        let pieces = split_into_pieces(&entry.text).map_err(at_entry)?;
        self.size += entry.text.len();

        let mut text = ExpandedText::default();
        for &piece in &pieces {
            let name = match piece {
                Piece::Variable(name) => name,
                Piece::Text(literal) => {
                    text.push_literal(literal);
                    continue;
                }
            };
            let (target_path, target) = resolve_variable(config, path, name).map_err(at_entry)?;
            self.check_limits(&target_path).map_err(at_entry)?;
            let value = self.expand_item(&target_path, target)?;
            if pieces.len() == 1 {
                return Ok(value);
            }
            if text.scanner.in_string && matches!(target, Item::Section(_)) {
                let message = format!("section [{target_path}] cannot go inside text");
                return Err(at_entry(Error::invalid(message)));
            }
            let plain_text = value.as_str().map_or_else(|| to_text(&value), str::to_owned);
            self.size += plain_text.len();
            text.push_variable(&value, &plain_text);
        }

        // The root section and the entry itself are open too, and do not count as nesting.
        if self.open_paths.len() + text.scanner.max_depth > MAX_DEPTH + 2 {
            return Err(at_entry(too_deep()));
        }
        Ok(text.into_value())
    }

    /// Fails if expanding `next_path` would go in a circle, or pass a limit.
    fn check_limits(&self, next_path: &str) -> Result<()> {
        if self.open_paths.iter().any(|open| open == next_path) {
            return Err(Error::invalid(format!("the variable ${{{next_path}}} depends on itself")));
        }
        if self.size > MAX_EXPANSION {
            return Err(Error::invalid(format!(
                "variables expand past the limit of {MAX_EXPANSION} bytes"
            )));
        }
        if self.open_paths.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(())
    }
}

/// A value's text with its variables replaced. Whether it is JSON or plain text shows only at the
/// end, so it is built in both forms.
#[derive(Default)]
struct ExpandedText {
    /// Here a variable that is text gets quotes, as `[${name}]` needs.
    json: String,
    /// Here it gets none, as `${folder}/train.csv` needs.
    plain: String,
    scanner: JsonScanner,
}

impl ExpandedText {
    fn push_literal(&mut self, text: &str) {
        self.push_json(text);
        self.plain.push_str(text);
    }

    fn push_variable(&mut self, value: &Json, plain_text: &str) {
        if self.scanner.in_string {
            // The text needs JSON's escapes, but no quotes of its own.
            let quoted = Json::from(plain_text).to_string();
            self.push_json(&quoted[1..quoted.len() - 1]);
        } else {
            self.push_json(&to_text(value));
        }
        self.plain.push_str(plain_text);
    }

    fn push_json(&mut self, text: &str) {
        self.json.push_str(text);
        self.scanner.feed(text);
    }

    fn into_value(self) -> Json {
        parse_value(&self.json).unwrap_or_else(|| self.plain.trim_start_matches('\n').into())
    }
}

/// Follows JSON text, to know whether it ends inside a string, and how deep its brackets nest.
#[derive(Default)]
struct JsonScanner {
    in_string: bool,
    after_backslash: bool,
    depth: usize,
    max_depth: usize,
}

impl JsonScanner {
    fn feed(&mut self, text: &str) {
        for byte in text.bytes() {
            if self.after_backslash {
                self.after_backslash = false;
                continue;
            }
            match byte {
                b'\\' if self.in_string => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                b'[' | b'{' if !self.in_string => self.depth += 1,
                b']' | b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            self.max_depth = self.max_depth.max(self.depth);
        }
    }
}
