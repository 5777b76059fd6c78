//! Configs in Thinc's format, and the registry that builds objects from them.
//!
//! ```
//! use sinnet::AnyModel;
//! use sinnet::config::{Config, Registry};
//!
//! let mut config = Config::parse(r#"
//! [sizes]
//! hidden = 32
//!
//! [model]
//! @layers = "chain.v1"
//!
//! [model.*.hidden]
//! @layers = "Relu.v1"
//! nO = ${sizes.hidden}
//!
//! [model.*.output]
//! @layers = "Softmax.v1"
//! "#)?;
//! config.set("sizes.hidden", 64)?;
//!
//! let model: AnyModel = Registry::new().resolve(&config, "model")?;
//! assert_eq!(model.child(0)?.get_dim("nO")?, 64);
//! # Ok::<(), sinnet::Error>(())
//! ```

mod arguments;
pub(crate) mod checked;
mod edit;
mod fill;
mod interpolate;
mod locate;
mod non_finite;
mod registry;
mod resolve;
mod syntax;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use arguments::{Argument, Arguments, FromArgument, Signature};
use indexmap::IndexMap;
pub use registry::Registry;
/// A value in a config.
pub use serde_json::Value as Json;

use crate::{Error, Result};

/// The longest config, in bytes.
const MAX_SIZE: usize = 1 << 20;
/// The deepest nesting of sections, lists and variables together.
const MAX_DEPTH: usize = 64;

/// A config as it was written, with its variables in place.
///
/// Printing it gives text that Thinc reads alike. Comments are not kept.
#[derive(Clone, Debug, Default)]
pub struct Config {
    root: Section,
    file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
struct Section {
    /// The line of its header, if it has one.
    line: Option<usize>,
    entries: IndexMap<String, Entry>,
    sections: IndexMap<String, Section>,
}

/// The value of one key.
#[derive(Clone, Debug)]
struct Entry {
    /// As it was written, with its variables in place.
    text: String,
    /// Overrides and defaults have no line.
    line: Option<usize>,
    /// Whether [`Config::fill_from`] put it there.
    is_default: bool,
}

impl Entry {
    fn of(value: &Json) -> Self {
        Self { text: syntax::literal(value), line: None, is_default: false }
    }
}

/// What a dotted path leads to.
#[derive(Clone, Copy)]
enum Item<'a> {
    Section(&'a Section),
    Entry(&'a Entry),
}

impl Section {
    fn get(&self, name: &str) -> Option<Item<'_>> {
        if let Some(entry) = self.entries.get(name) {
            return Some(Item::Entry(entry));
        }
        self.sections.get(name).map(Item::Section)
    }

    /// Subsections come before keys, as in Thinc. The order of `*` arguments depends on it.
    fn names(&self) -> impl Iterator<Item = &String> {
        self.sections.keys().chain(self.entries.keys())
    }

    /// The section with the keys of `value`, if that is an object whose keys a config can have.
    fn from_object(value: &Json) -> Option<Self> {
        if non_finite::as_number(value).is_some() {
            return None;
        }
        let mut section = Self::default();
        for (key, value) in value.as_object()? {
            if !syntax::is_key(key) {
                return None;
            }
            section.entries.insert(key.clone(), Entry::of(value));
        }
        Some(section)
    }
}

impl Config {
    /// Parses a config of at most 1 MiB.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_bytes(text.as_bytes(), None)
    }

    /// Parses the content of `file`, which errors then name. It is UTF-8, or UTF-16 with a byte-order mark.
    pub fn from_bytes(bytes: &[u8], file: impl Into<PathBuf>) -> Result<Self> {
        Self::parse_bytes(bytes, Some(file.into()))
    }

    /// Reads a config file.
    pub fn from_disk(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let in_file = |error: std::io::Error| Error::from(error).at(path.display());
        let file = File::open(path).map_err(in_file)?;
        // One byte more than the limit is enough for the parser to refuse the file.
        let mut bytes = Vec::new();
        file.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes).map_err(in_file)?;
        Self::from_bytes(&bytes, path)
    }

    fn parse_bytes(bytes: &[u8], file: Option<PathBuf>) -> Result<Self> {
        let mut config = Self { root: Section::default(), file };
        config.root = syntax::parse(bytes, &config.place(None))?;
        Ok(config)
    }

    /// The file that this config came from.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Whether a section or key is written at a dotted `path`.
    pub fn contains(&self, path: &str) -> bool {
        self.find(path).is_ok()
    }

    /// The value or section at a dotted `path`, with its variables replaced. An empty path gives
    /// the whole config.
    pub fn get(&self, path: &str) -> Result<Json> {
        let item = self.find_required(path)?;
        interpolate::expand(self, path, item)
    }

    /// Sets `section.key` in a section that exists. Variables that name the key get the new value.
    /// An object that replaces a subsection keeps that subsection's position.
    pub fn set(&mut self, path: &str, value: impl Into<Json>) -> Result<()> {
        match path.rsplit_once('.') {
            Some((parent, key)) if syntax::is_key(key) => self
                .set_key(parent, key, value.into())
                .map_err(|error| error.at(format!("override {path}"))),
            _ => Err(Error::mismatch("an override of the form section.key", format!("{path:?}"))),
        }
    }

    fn set_key(&mut self, parent: &str, key: &str, value: Json) -> Result<()> {
        let section = self.section_mut(parent)?;
        if let Some(subsection) = section.sections.get_mut(key) {
            if let Some(replacement) = Section::from_object(&value) {
                *subsection = replacement;
                return Ok(());
            }
            // Keys come after subsections, so turning one into a key would reorder the arguments.
            if parent.ends_with('*') {
                return Err(Error::mismatch("an object in place of a positional section", value));
            }
            section.sections.shift_remove(key);
        }
        section.entries.insert(key.into(), Entry::of(&value));
        Ok(())
    }

    /// Finds a path that a user wrote, in a variable or an override. An error blames the path.
    fn find(&self, path: &str) -> Result<Item<'_>> {
        self.find_or(path, |what, name, section| Error::unknown(what, name, section.names()))
    }

    /// Finds a path that a program needs. An error blames the config for lacking it.
    fn find_required(&self, path: &str) -> Result<Item<'_>> {
        let missing =
            |what: &str, name: &str, section: &Section| Error::missing(what, name, section.names());
        self.find_or(path, missing).map_err(|error| error.at(self.place(None)))
    }

    /// Follows a dotted `path`. `not_found` makes the error for a name that its section lacks.
    fn find_or(
        &self,
        path: &str,
        not_found: impl Fn(&str, &str, &Section) -> Error,
    ) -> Result<Item<'_>> {
        let mut item = Item::Section(&self.root);
        if path.is_empty() {
            return Ok(item);
        }
        let names: Vec<&str> = path.split('.').collect();
        for (depth, name) in names.iter().enumerate() {
            let parent = || names[..depth].join(".");
            let Item::Section(section) = item else {
                return Err(Error::invalid(format!("{} is a value, not a section", parent())));
            };
            let Some(child) = section.get(name) else {
                let what =
                    if depth == 0 { "section".into() } else { format!("[{}] key", parent()) };
                return Err(not_found(&what, name, section));
            };
            item = child;
        }
        Ok(item)
    }

    fn section_mut(&mut self, path: &str) -> Result<&mut Section> {
        // For a misspelt name, this error suggests the right one.
        self.find(path)?;
        let mut section = &mut self.root;
        for name in path.split('.') {
            let Some(child) = section.sections.get_mut(name) else {
                return Err(Error::invalid(format!("{path:?} is not a section")));
            };
            section = child;
        }
        Ok(section)
    }
}

/// Reads the value of a key: JSON, Python's `True`, `False` or `None`, or `Infinity`, `-Infinity` or
/// `NaN`. Anything else gives `None`, and a config takes it as plain text.
///
/// [`Json`] lacks the last three, so they become objects such as `{"$number": "NaN"}`. A registered
/// function gets those as numbers.
pub fn parse_value(text: &str) -> Option<Json> {
    match text {
        "True" => Some(true.into()),
        "False" => Some(false.into()),
        "None" => Some(Json::Null),
        _ => non_finite::parse(text),
    }
}

/// `parent.name`, or `name` at the top.
fn dotted_path(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

fn too_deep() -> Error {
    Error::invalid(format!(
        "sections, lists and variables nest deeper than the limit of {MAX_DEPTH}"
    ))
}
