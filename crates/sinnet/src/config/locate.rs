//! Finding the file and line to name in an error about a setting.

use super::interpolate::{Piece, resolve_variable, split_into_pieces};
use super::{Config, Item, MAX_DEPTH, dotted_path};
use crate::Error;

/// Where a setting's value is written.
struct Origin {
    path: String,
    line: Option<usize>,
    is_override: bool,
}

impl Config {
    /// Puts the file, line and dotted `path` of a setting in front of an error's message.
    pub fn locate(&self, path: &str, error: Error) -> Error {
        let origin = self.origin(path);
        if origin.is_override {
            error.at(format!("override {}", origin.path))
        } else if origin.path.is_empty() {
            error.at(self.place(origin.line))
        } else {
            error.at(origin.path).at(self.place(origin.line))
        }
    }

    /// `file:line`, with the word "config" for text that came from no file.
    pub(super) fn place(&self, line: Option<usize>) -> String {
        let file = match &self.file {
            Some(file) => file.display().to_string(),
            None => "config".to_owned(),
        };
        match line {
            Some(line) => format!("{file}:{line}"),
            None => file,
        }
    }

    /// Follows `path` through variables, as far as it is written in the config. A setting that is
    /// not written gets the line of its section.
    fn origin(&self, path: &str) -> Origin {
        let mut current_path = String::new();
        let mut item = Item::Section(&self.root);
        let mut names = path.split('.').filter(|name| !name.is_empty()).peekable();
        while let Item::Section(section) = item
            && let Some(&name) = names.peek()
            && let Some(child) = section.get(name)
        {
            names.next();
            (current_path, item) = self.follow_variables(dotted_path(&current_path, name), child);
        }
        for unwritten in names {
            current_path = dotted_path(&current_path, unwritten);
        }

        match item {
            Item::Section(section) => {
                Origin { path: current_path, line: section.line, is_override: false }
            }
            Item::Entry(entry) => {
                let is_override = entry.line.is_none() && !entry.is_default;
                Origin { path: current_path, line: entry.line, is_override }
            }
        }
    }

    /// While `item` is nothing but `${variable}`, moves on to what that names. A variable that is
    /// broken ends the search, since this is only looking for a place to put in another error.
    fn follow_variables<'a>(&'a self, mut path: String, mut item: Item<'a>) -> (String, Item<'a>) {
        // The limit ends a circle of variables.
        for _ in 0..MAX_DEPTH {
            let Item::Entry(entry) = item else { break };
            let Ok(pieces) = split_into_pieces(&entry.text) else { break };
            let [Piece::Variable(name)] = pieces[..] else { break };
            let Ok(target) = resolve_variable(self, &path, name) else { break };
            (path, item) = target;
        }
        (path, item)
    }
}
