//! Putting a config together from parts.

use super::{Config, Entry, Item, Json, MAX_DEPTH, Section, non_finite, syntax, too_deep};
use crate::{Error, Result};

impl Config {
    /// The config with these sections. Each object within them becomes a subsection.
    pub fn from_json(sections: &Json) -> Result<Self> {
        match Section::from_nested(sections, 0)? {
            Some(root) if root.entries.is_empty() => Ok(Self { root, file: None }),
            _ => Err(Error::mismatch("an object of sections", sections)),
        }
    }

    /// Adds the sections and keys of `defaults` that this config lacks. A section that calls
    /// another function than its default gets nothing from it.
    ///
    /// ```
    /// use sinnet::config::Config;
    ///
    /// let mut config = Config::parse("[sizes]\nwidth = 64")?;
    /// config.fill_from(&Config::parse("[sizes]\nwidth = 8\nhidden = ${sizes.width}")?);
    /// assert_eq!(config.get("sizes.hidden")?, 64);
    /// # Ok::<(), sinnet::Error>(())
    /// ```
    pub fn fill_from(&mut self, defaults: &Self) {
        self.root.fill_from(&defaults.root);
    }

    /// Whether the key or section at a dotted `path` is as [`fill_from`](Self::fill_from) made it.
    pub fn is_default(&self, path: &str) -> bool {
        match self.find(path) {
            Ok(Item::Entry(entry)) => entry.is_default,
            Ok(Item::Section(section)) => {
                section.names().all(|name| self.is_default(&format!("{path}.{name}")))
            }
            Err(_) => false,
        }
    }

    /// Removes the key or the subsection at a dotted `path`, if there is one.
    pub fn remove(&mut self, path: &str) {
        let Some((parent, name)) = path.rsplit_once('.') else { return };
        if let Ok(section) = self.section_mut(parent) {
            section.entries.shift_remove(name);
            section.sections.shift_remove(name);
        }
    }
}

impl Section {
    /// The section for `value`, if that is an object whose keys a config can have.
    fn from_nested(value: &Json, depth: usize) -> Result<Option<Self>> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let Some(object) = value.as_object() else { return Ok(None) };
        let is_name = |key: &String| syntax::is_key(key) && !key.contains(['.', ']']);
        if non_finite::as_number(value).is_some() || !object.keys().all(is_name) {
            return Ok(None);
        }
        let mut section = Self::default();
        for (key, value) in object {
            if let Some(subsection) = Self::from_nested(value, depth + 1)? {
                section.sections.insert(key.clone(), subsection);
            } else {
                section.entries.insert(key.clone(), Entry::of(value));
            }
        }
        Ok(Some(section))
    }

    fn fill_from(&mut self, defaults: &Self) {
        if self.function().is_some_and(|own| Some(own) != defaults.function()) {
            return;
        }
        for (key, entry) in &defaults.entries {
            if self.get(key).is_none() {
                // Its line is that of another file.
                self.entries.insert(
                    key.clone(),
                    Entry { text: entry.text.clone(), line: None, is_default: true },
                );
            }
        }
        for (name, default) in &defaults.sections {
            if !self.entries.contains_key(name) {
                self.sections.entry(name.clone()).or_default().fill_from(default);
            }
        }
    }

    /// The name of the function that it calls, as written but for any quotes.
    fn function(&self) -> Option<&str> {
        let (_, entry) = self.entries.iter().find(|(key, _)| key.starts_with('@'))?;
        Some(entry.text.trim_matches('"'))
    }
}

#[test]
fn defaults_fill_only_a_call_of_the_same_function() -> Result<()> {
    let defaults = serde_json::json!({
        "same": {"@misc": "a", "size": 1, "inner": {"depth": 2}},
        "other": {"@misc": "a", "size": 1},
    });
    let mut config = Config::parse("[same]\n@misc = a\n[other]\n@misc = \"b\"")?;
    config.fill_from(&Config::from_json(&defaults)?);
    let written = Config::parse(&config.to_string())?;
    assert_eq!(written.get("same")?, defaults["same"]);
    assert!(!written.contains("other.size"));

    config.remove("same.inner");
    assert!(!config.contains("same.inner"));
    Ok(())
}
