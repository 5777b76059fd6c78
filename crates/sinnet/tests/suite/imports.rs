//! The crate's modules import in one direction, so that each can be understood from those before it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The top-level modules. Each may import only from those before it.
const ORDER: [&str; 18] = [
    "random",
    "pause",
    "index",
    "distinct",
    "initializers",
    "device",
    "value",
    "lower",
    "model",
    "format",
    "schedules",
    "optimizer",
    "loss",
    "config",
    "layers",
    "plan",
    "builtin",
    "bindings",
];

#[test]
fn modules_import_only_from_earlier_ones() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let homes = modules_of_root_names(&code_in(&source.join("lib.rs")));
    assert_eq!(homes["Node"], "model", "the re-exports of lib.rs were not understood");

    let mut violations = Vec::new();
    for file in rust_files(&source) {
        let relative = file.strip_prefix(&source).unwrap();
        let module_path = module_path(relative);
        let module = module_path[0].as_str();
        if module == "lib" {
            continue;
        }
        let Some(own_position) = position(module) else { panic!("add `{module}` to ORDER") };
        for name in names_taken_from_root(&code_in(&file), module_path.len()) {
            assert_ne!(name, "*", "{}: a glob hides what it imports", relative.display());
            // A name that is in neither comes from another crate.
            let home = homes.get(&name).unwrap_or(&name);
            if position(home).is_some_and(|position| position > own_position) {
                violations.push(format!("{} imports `{name}` from `{home}`", relative.display()));
            }
        }
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn every_form_of_import_is_found() {
    let code = "use crate::{A, b::{C, D}, e::F as G};\n\
                use super::sibling;\n\
                pub(crate) fn h() { crate::i::j(); super::super::k(); }";
    assert_eq!(names_taken_from_root(code, 2), ["A", "b", "e", "i", "k"]);
}

fn position(module: &str) -> Option<usize> {
    ORDER.iter().position(|&known| known == module)
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// `["model", "run"]` for `model/run.rs`, and `["model"]` for `model/mod.rs`.
fn module_path(file: &Path) -> Vec<String> {
    let without_extension = file.with_extension("");
    let parts = without_extension.iter().map(|part| part.to_string_lossy().into_owned());
    parts.filter(|part| part != "mod").collect()
}

/// The text of a file, without its comment lines and its `#[cfg(test)]` items.
fn code_in(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let mut code = String::new();
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if let Some(indent) = line.strip_suffix("#[cfg(test)]") {
            // In formatted code, an item ends with `}` or `;` at the indent where it began.
            lines.find(|line| {
                let is_nested = line.strip_prefix(indent).is_none_or(|rest| rest.starts_with(' '));
                !is_nested && line.ends_with(['}', ';'])
            });
        } else if !line.trim_start().starts_with("//") {
            code.push_str(line);
            code.push('\n');
        }
    }
    code
}

/// For each name that `lib.rs` re-exports, the module or crate that it comes from.
fn modules_of_root_names(lib: &str) -> HashMap<String, String> {
    let mut homes = HashMap::new();
    for statement in lib.split(';') {
        let Some((_, path)) = statement.split_once("pub use ") else { continue };
        let path = path.trim_start_matches("crate::");
        let Some((module, names)) = path.split_once("::") else { continue };
        for name in names.split(|character| !is_part_of_name(character)) {
            homes.insert(name.to_owned(), module.to_owned());
        }
    }
    homes
}

/// The first name of each path in `code` that starts at the crate's root, which is `depth` modules up.
fn names_taken_from_root(code: &str, depth: usize) -> Vec<String> {
    let mut names = Vec::new();
    for root in ["crate::".to_owned(), "super::".repeat(depth)] {
        for path in code.split(&root).skip(1) {
            match path.strip_prefix('{') {
                Some(group) => names.extend(first_names_in_group(group)),
                None => names.push(first_name(path)),
            }
        }
    }
    names
}

/// The first name of each item in a `{...}` of imports. `group` starts after the opening brace.
fn first_names_in_group(group: &str) -> Vec<String> {
    let mut names = vec![first_name(group)];
    let mut nesting = 0;
    for (offset, character) in group.char_indices() {
        match character {
            '{' => nesting += 1,
            '}' if nesting == 0 => break,
            '}' => nesting -= 1,
            ',' if nesting == 0 => names.push(first_name(&group[offset + 1..])),
            _ => {}
        }
    }
    // A trailing comma is followed by no name.
    names.retain(|name| !name.is_empty());
    names
}

fn first_name(path: &str) -> String {
    path.trim_start().chars().take_while(|&character| is_part_of_name(character)).collect()
}

fn is_part_of_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '*'
}
