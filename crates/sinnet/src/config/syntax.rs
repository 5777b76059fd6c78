//! Reading and writing the INI layer of a config, as Python's `configparser` has it.

use std::fmt;

use super::{Config, Entry, Json, MAX_DEPTH, MAX_SIZE, Section, join, non_finite, too_deep};
use crate::{Error, Result};
use sinnet_base::text::Lines;

/// Errors name the text `file`.
pub(super) fn parse(bytes: &[u8], file: &str) -> Result<Section> {
    if bytes.len() > MAX_SIZE {
        return Err(
            Error::invalid(format!("a config may be at most {MAX_SIZE} bytes long")).at(file)
        );
    }
    let (mut lines, mut parser) = (Lines::new(bytes, file), Parser::default());
    while let Some(line) = lines.next_line()? {
        parser.line(line.number, &line.text).map_err(|error| lines.locate(line.number, error))?;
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
    fn line(&mut self, number: usize, line: &str) -> Result<()> {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        if content.is_empty() || content.starts_with(['#', ';']) {
            return Ok(());
        }
        if self.key_indent.is_some_and(|key_indent| indent > key_indent) {
            if let Some((_, entry)) = self.section()?.entries.last_mut() {
                entry.text.push('\n');
                entry.text.push_str(content);
            }
            return Ok(());
        }
        if let Some(header) = content.strip_prefix('[') {
            self.key_indent = None;
            return self.header(number, header);
        }
        let Some((key, value)) = content.split_once(['=', ':']).filter(|(key, _)| !key.is_empty())
        else {
            return Err(Error::mismatch("`key = value` or a `[section]`", excerpt(content)));
        };
        let key = key.trim_end();
        if self.path.is_empty() {
            return Err(Error::invalid(format!("key {key:?} comes before any `[section]`")));
        }
        self.key_indent = Some(indent);
        let section = self.section()?;
        if section.get(key).is_some() {
            return Err(Error::invalid(format!("{key:?} is set twice in this section")));
        }
        section
            .entries
            .insert(key.into(), Entry { text: value.trim_start().into(), line: Some(number) });
        Ok(())
    }

    fn header(&mut self, number: usize, header: &str) -> Result<()> {
        let is_comment = |rest: &str| rest.is_empty() || rest.trim_start().starts_with(['#', ';']);
        let name =
            header.split_once(']').filter(|(_, rest)| is_comment(rest)).map(|(name, _)| name);
        let Some(name) = name.filter(|name| name.split('.').all(|part| !part.is_empty())) else {
            return Err(Error::mismatch(
                "a header such as `[section.name]`",
                excerpt(&format!("[{header}")),
            ));
        };
        self.path = name.split('.').map(str::to_owned).collect();
        if self.path.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        match self.section()?.line.replace(number) {
            Some(first) => {
                Err(Error::invalid(format!("section [{name}] was already opened on line {first}")))
            }
            None => Ok(()),
        }
    }

    fn section(&mut self) -> Result<&mut Section> {
        self.path.iter().try_fold(&mut self.root, |section, name| {
            if section.entries.contains_key(name) {
                return Err(Error::invalid(format!("{name:?} is both a key and a section")));
            }
            Ok(section.sections.entry(name.clone()).or_default())
        })
    }
}

/// Every section but `*` needs a header of its own, which catches a misspelt parent.
fn check_parents(section: &Section, path: &str) -> Result<(), (usize, Error)> {
    for (name, child) in &section.sections {
        if child.line.is_none() && name != "*" {
            let descendants =
                std::iter::successors(Some(child), |section| section.sections.values().next());
            let declared = section.sections.iter().filter(|(_, other)| other.line.is_some());
            let error = Error::unknown(
                "parent section",
                &join(path, name),
                declared.map(|(name, _)| join(path, name)),
            );
            return Err((
                descendants.filter_map(|section| section.line).next().unwrap_or(1),
                error,
            ));
        }
        check_parents(child, &join(path, name))?;
    }
    Ok(())
}

/// The start of some text, quoted.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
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

fn write_sections(parent: &Section, parent_path: &str, blocks: &mut Vec<String>) {
    for (name, section) in &parent.sections {
        let path = join(parent_path, name);
        if name != "*" || !section.entries.is_empty() || section.sections.is_empty() {
            let line = |(key, entry): (&String, &Entry)| {
                format!("{key} = {}\n", entry.text.replace('\n', "\n    "))
            };
            blocks.push(format!(
                "[{path}]\n{}",
                section.entries.iter().map(line).collect::<String>()
            ));
        }
        write_sections(section, &path, blocks);
    }
}
