//! Reading and writing the INI layer of a config, as Python's `configparser` has it.

use std::fmt;

use sinnet_base::text::Lines;

use super::{Config, Entry, Json, MAX_DEPTH, MAX_SIZE, Section, dotted_path, non_finite, too_deep};
use crate::{Error, Result};

/// The most characters of a config that an error quotes.
const MAX_EXCERPT: usize = 60;

const COMMENT_STARTS: [char; 2] = ['#', ';'];

/// The root section of a config. `file` is the name that errors give it.
pub(super) fn parse(bytes: &[u8], file: &str) -> Result<Section> {
    if bytes.len() > MAX_SIZE {
        let message = format!("a config may be at most {MAX_SIZE} bytes long");
        return Err(Error::invalid(message).at(file));
    }
    let mut lines = Lines::new(bytes, file).without_gzip();
    let mut parser = Parser::default();
    while let Some(line) = lines.next_line()? {
        parser
            .read_line(line.number, &line.text)
            .map_err(|error| lines.locate(line.number, error))?;
    }
    check_parents(&parser.root, "").map_err(|(line, error)| lines.locate(line, error))?;
    Ok(parser.root)
}

#[derive(Default)]
struct Parser {
    root: Section,
    /// The section that keys go into.
    path: Vec<String>,
    /// The indent of the last key, while lines may still continue its value.
    key_indent: Option<usize>,
}

impl Parser {
    fn read_line(&mut self, number: usize, line: &str) -> Result<()> {
        let content = line.trim();
        if content.is_empty() || content.starts_with(COMMENT_STARTS) {
            return Ok(());
        }
        let indent = line.len() - line.trim_start().len();
        if self.key_indent.is_some_and(|key_indent| indent > key_indent) {
            self.continue_value(content)
        } else if content.starts_with('[') {
            self.key_indent = None;
            self.read_header(number, content)
        } else {
            self.key_indent = Some(indent);
            self.read_key(number, content)
        }
    }

    fn continue_value(&mut self, content: &str) -> Result<()> {
        if let Some((_, entry)) = self.current_section()?.entries.last_mut() {
            entry.text.push('\n');
            entry.text.push_str(content);
        }
        Ok(())
    }

    fn read_key(&mut self, number: usize, content: &str) -> Result<()> {
        let (key, value) = match content.split_once(['=', ':']) {
            Some((key, value)) if !key.is_empty() => (key.trim_end(), value.trim_start()),
            _ => return Err(Error::mismatch("`key = value` or a `[section]`", excerpt(content))),
        };
        if self.path.is_empty() {
            return Err(Error::invalid(format!("key {key:?} comes before any `[section]`")));
        }
        let section = self.current_section()?;
        if section.get(key).is_some() {
            return Err(Error::invalid(format!("{key:?} is set twice in this section")));
        }
        section.entries.insert(
            key.into(),
            Entry { text: value.into(), line: Some(number), is_default: false },
        );
        Ok(())
    }

    fn read_header(&mut self, number: usize, content: &str) -> Result<()> {
        let Some(name) = section_name(content) else {
            return Err(Error::mismatch("a header such as `[section.name]`", excerpt(content)));
        };
        self.path = name.split('.').map(str::to_owned).collect();
        if self.path.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        let section = self.current_section()?;
        if let Some(first) = section.line {
            let message = format!("section [{name}] was already opened on line {first}");
            return Err(Error::invalid(message));
        }
        section.line = Some(number);
        Ok(())
    }

    /// The section of the last header. It and its parents are created if need be.
    fn current_section(&mut self) -> Result<&mut Section> {
        let mut section = &mut self.root;
        for name in &self.path {
            if section.entries.contains_key(name) {
                return Err(Error::invalid(format!("{name:?} is both a key and a section")));
            }
            section = section.sections.entry(name.clone()).or_default();
        }
        Ok(section)
    }
}

/// The dotted name in a well-formed header, which only a comment may follow.
fn section_name(header: &str) -> Option<&str> {
    let (name, rest) = header.strip_prefix('[')?.split_once(']')?;
    let ends_properly = rest.is_empty() || rest.trim_start().starts_with(COMMENT_STARTS);
    let has_empty_part = name.split('.').any(str::is_empty);
    if ends_properly && !has_empty_part { Some(name) } else { None }
}

/// Every section but `*` needs a header of its own, which catches a misspelt parent. An error comes
/// with the number of its line.
fn check_parents(section: &Section, path: &str) -> Result<(), (usize, Error)> {
    for (name, child) in &section.sections {
        let child_path = dotted_path(path, name);
        if child.line.is_none() && name != "*" {
            let declared = section.sections.iter().filter(|(_, sibling)| sibling.line.is_some());
            let declared_paths = declared.map(|(name, _)| dotted_path(path, name));
            let error = Error::unknown("parent section", &child_path, declared_paths);
            return Err((first_header_line(child), error));
        }
        check_parents(child, &child_path)?;
    }
    Ok(())
}

/// The line of the header that created `section`: its own, or that of its first descendant.
fn first_header_line(section: &Section) -> usize {
    match section.line {
        Some(line) => line,
        None => section.sections.values().next().map_or(1, first_header_line),
    }
}

/// The start of some text, quoted.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_EXCERPT) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Whether `key` would be read back as the same key.
pub(super) fn is_key(key: &str) -> bool {
    !key.is_empty()
        && key == key.trim()
        && !key.starts_with(['#', ';', '['])
        && !key.contains(['=', ':', '\n', '\r'])
}

/// The text that reads as exactly `value`.
pub(super) fn literal(value: &Json) -> String {
    non_finite::to_text(value).replace('$', "$$")
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut blocks = Vec::new();
        write_sections(&self.root, "", &mut blocks);
        f.write_str(&blocks.join("\n"))
    }
}

/// Adds a block of text for each section below `parent`.
fn write_sections(parent: &Section, parent_path: &str, blocks: &mut Vec<String>) {
    for (name, section) in &parent.sections {
        let path = dotted_path(parent_path, name);
        // `[model.*.first]` implies `[model.*]`.
        let is_implied = name == "*" && section.entries.is_empty() && !section.sections.is_empty();
        if !is_implied {
            let mut block = format!("[{path}]\n");
            for (key, entry) in &section.entries {
                let indented = entry.text.replace('\n', "\n    ");
                block.push_str(&format!("{key} = {indented}\n"));
            }
            blocks.push(block);
        }
        write_sections(section, &path, blocks);
    }
}
