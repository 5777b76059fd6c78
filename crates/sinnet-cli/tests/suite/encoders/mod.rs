//! The command with tiny pretrained encoders: running them, training on them, and the model hub.

mod command;
mod hub;
mod mock_hub;
mod training;

use std::fs;
use std::path::Path;

use crate::{Workspace, repository};

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// Copies the tiny `embedder`, `classifier` or `entities` to the folder `name`.
pub(crate) fn copy_encoder(workspace: &Workspace, fixture: &str, name: &str) {
    copy_folder(&repository("tests/fixtures/encoders").join(fixture), &workspace.path(name));
}

fn with_encoders() -> Workspace {
    let workspace = Workspace::new();
    for name in ["embedder", "classifier", "entities"] {
        copy_encoder(&workspace, name, name);
    }
    workspace
}
