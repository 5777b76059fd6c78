//! Writing defaults into a config, so that it records every setting of a run.

use serde_json::Map;

use super::{Config, Entry, Registry, Section, Signature, dotted_path};
use crate::Result;

impl Registry {
    /// A copy of the config with every function's defaults written out. Variables stay.
    pub fn fill(&self, config: &Config) -> Result<Config> {
        let mut filled = config.clone();
        self.fill_section(config, "", &mut filled.root)?;
        Ok(filled)
    }

    /// Fills `section`, which is a copy of the one at `path` in `config`, and those below it.
    fn fill_section(&self, config: &Config, path: &str, section: &mut Section) -> Result<()> {
        for (name, child) in &mut section.sections {
            self.fill_section(config, &dotted_path(path, name), child)?;
        }
        // A function's name may be a variable, so it is read from the config.
        let mut function_keys = Map::new();
        for key in section.entries.keys() {
            if key.starts_with('@') {
                function_keys.insert(key.clone(), config.get(&dotted_path(path, key))?);
            }
        }
        if let Some(function) = self.take_function(config, path, &mut function_keys)? {
            section.add_defaults(&function.signature);
        }
        Ok(())
    }
}

impl Config {
    /// Writes the defaults of `signature` into the plain section at `path`, where they are missing.
    pub fn fill_defaults(&mut self, path: &str, signature: &Signature) -> Result<()> {
        self.find_required(path)?;
        self.section_mut(path)?.add_defaults(signature);
        Ok(())
    }
}

impl Section {
    fn add_defaults(&mut self, signature: &Signature) {
        for (key, default) in &signature.keys {
            let Some(default) = default else { continue };
            if key != "*" && self.get(key).is_none() {
                self.entries.insert(key.clone(), Entry::of(default));
            }
        }
    }
}
