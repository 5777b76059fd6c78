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
mod interpolate;
mod non_finite;
mod registry;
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

#[derive(Clone, Debug)]
struct Entry {
    text: String,
    /// Overrides and defaults have no line.
    line: Option<usize>,
}

impl Entry {
    fn of(value: &Json) -> Self {
        Self { text: syntax::literal(value), line: None }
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
        self.entries
            .get(name)
            .map(Item::Entry)
            .or_else(|| self.sections.get(name).map(Item::Section))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.sections.keys().chain(self.entries.keys())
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
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = File::open(path)
            .and_then(|file| file.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| Error::from(error).at(path.display()))?;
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

    /// Sets `section.key` in a section that exists. Variables that name it follow. An object in
    /// place of a subsection keeps that section's position.
    pub fn set(&mut self, path: &str, value: impl Into<Json>) -> Result<()> {
        let Some((parent, key)) = path.rsplit_once('.').filter(|(_, key)| syntax::is_key(key))
        else {
            return Err(Error::mismatch(
                "an override of the form section.key",
                format!("{path:?}"),
            ));
        };
        let here = |error: Error| error.at(format!("override {path}"));
        let section = self.section_mut(parent).map_err(here)?;
        let value = value.into();
        let is_number = non_finite::as_number(&value).is_some();
        match (section.sections.get_mut(key), value) {
            (Some(old), Json::Object(keys))
                if !is_number && keys.keys().all(|key| syntax::is_key(key)) =>
            {
                let entries =
                    keys.iter().map(|(key, value)| (key.clone(), Entry::of(value))).collect();
                *old = Section { entries, ..Section::default() };
            }
            // Keys come after subsections, so this would reorder the arguments.
            (Some(_), other) if parent.ends_with('*') => {
                return Err(here(Error::mismatch(
                    "an object in place of a positional section",
                    other,
                )));
            }
            (_, value) => {
                section.sections.shift_remove(key);
                section.entries.insert(key.into(), Entry::of(&value));
            }
        }
        Ok(())
    }

    /// Puts the file, line and dotted `path` of a setting in front of an error's message.
    pub fn locate(&self, path: &str, error: Error) -> Error {
        let origin = interpolate::origin(self, path);
        match origin.line {
            _ if origin.is_override => error.at(format!("override {}", origin.path)),
            line if origin.path.is_empty() => error.at(self.place(line)),
            line => error.at(origin.path).at(self.place(line)),
        }
    }

    fn place(&self, line: Option<usize>) -> String {
        let file = self.file.as_ref().map_or("config".into(), |file| file.display().to_string());
        line.map_or(file.clone(), |line| format!("{file}:{line}"))
    }

    /// Finds what a variable or an override names, where the name itself may be wrong.
    fn find(&self, path: &str) -> Result<Item<'_>> {
        self.find_or(path, |what, name, section| Error::unknown(what, name, section.names()))
    }

    /// Finds what a program needs, where the config is what may be wrong.
    fn find_required(&self, path: &str) -> Result<Item<'_>> {
        let missing =
            |what: &str, name: &str, section: &Section| Error::missing(what, name, section.names());
        self.find_or(path, missing).map_err(|error| error.at(self.place(None)))
    }

    fn find_or(
        &self,
        path: &str,
        fail: impl Fn(&str, &str, &Section) -> Error,
    ) -> Result<Item<'_>> {
        let mut item = Item::Section(&self.root);
        for (depth, name) in path.split('.').filter(|_| !path.is_empty()).enumerate() {
            let parent = || path.split('.').take(depth).collect::<Vec<_>>().join(".");
            let Item::Section(section) = item else {
                return Err(Error::invalid(format!("{} is a value, not a section", parent())));
            };
            let what = || if depth == 0 { "section".into() } else { format!("[{}] key", parent()) };
            item = section.get(name).ok_or_else(|| fail(&what(), name, section))?;
        }
        Ok(item)
    }

    fn section_mut(&mut self, path: &str) -> Result<&mut Section> {
        self.find(path)?;
        let section = path
            .split('.')
            .try_fold(&mut self.root, |section, name| section.sections.get_mut(name));
        section.ok_or_else(|| Error::invalid(format!("{path:?} is not a section")))
    }
}

/// Reads a value as a config has it, unless it is plain text: JSON, Python's `True`, `False` and
/// `None`, and `Infinity`, `-Infinity` and `NaN`. As [`Json`] lacks the last three, they are objects
/// such as `{"$number": "NaN"}`, which a registered function gets as numbers.
pub fn parse_value(text: &str) -> Option<Json> {
    match text {
        "True" => Some(true.into()),
        "False" => Some(false.into()),
        "None" => Some(Json::Null),
        _ => non_finite::parse(text),
    }
}

/// `parent.name`, or `name` at the top.
fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

fn too_deep() -> Error {
    Error::invalid(format!(
        "sections, lists and variables nest deeper than the limit of {MAX_DEPTH}"
    ))
}
