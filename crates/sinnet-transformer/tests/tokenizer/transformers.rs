//! Comparing with transformers, on the folders and texts that `oracle.py` makes.
//!
//! `SINNET_TEST_TOKENIZERS` can name more folders, such as those of real models, as `PATH` does.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde::Deserialize;
use sinnet_transformer::{Files, SubwordTokenizer, Subwords};

#[derive(Deserialize)]
struct Expected {
    folder: PathBuf,
    limit: Option<usize>,
    size: usize,
    unknown_id: Option<u32>,
    special_ids: Vec<u32>,
    cases: Vec<Case>,
}

/// A subword's id, its range in characters, and its word.
type PlacedSubword = (u32, (usize, usize), usize);

#[derive(Deserialize)]
struct Case {
    text: String,
    pair: Option<String>,
    limit: usize,
    ids: Vec<u32>,
    type_ids: Vec<u32>,
    is_cut: bool,
    split: Vec<PlacedSubword>,
}

fn ask_transformers(scratch: &Path) -> Vec<Expected> {
    let python = env::var_os("SINNET_TEST_PYTHON").expect("source scripts/environment.sh first");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tokenizer/oracle.py");
    let mut command = Command::new(python);
    command.arg(script).arg(scratch).env("HF_HUB_OFFLINE", "1");
    if let Some(folders) = env::var_os("SINNET_TEST_TOKENIZERS") {
        command.args(env::split_paths(&folders));
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&fs::read(scratch.join("expected.json")).unwrap()).unwrap()
}

fn load(folder: &Path) -> SubwordTokenizer {
    let read = |&name: &&str| Some((name.to_owned(), fs::read(folder.join(name)).ok()?));
    let files: Files = SubwordTokenizer::FILE_NAMES.iter().filter_map(read).collect();
    SubwordTokenizer::from_files(&files).map_err(|error| error.at(folder.display())).unwrap()
}

fn split_in_characters(tokenizer: &SubwordTokenizer, text: &str) -> Vec<PlacedSubword> {
    let characters_before = |byte: usize| text[..byte].chars().count();
    let mut placed = Vec::new();
    for subword in tokenizer.split(text).unwrap() {
        let range = (characters_before(subword.bytes.start), characters_before(subword.bytes.end));
        placed.push((subword.id, range, subword.word));
    }
    placed
}

#[test]
fn ids_offsets_and_cuts_are_the_same() {
    let scratch = tempfile::tempdir().unwrap();
    let all_expected = ask_transformers(scratch.path());
    assert!(all_expected.len() >= 17);
    let mut failures = Vec::new();
    for expected in all_expected {
        let folder = expected.folder.display();
        let tokenizer = load(&expected.folder);
        let (before, after) = tokenizer.special_ids();
        assert_eq!([before, after].concat(), expected.special_ids, "{folder}");
        assert_eq!(tokenizer.model_max_length(), expected.limit, "{folder}");
        assert_eq!(tokenizer.vocabulary_size(), expected.size, "{folder}");
        assert_eq!(tokenizer.unknown_id(), expected.unknown_id, "{folder}");

        for Case { text, pair, limit, ids, type_ids, is_cut, split } in expected.cases {
            let encoded = tokenizer.encode(&text, pair.as_deref(), limit).unwrap();
            if encoded != (Subwords { ids, type_ids, is_cut }) {
                failures.push(format!("{folder}: encode({text:?}, {pair:?}, {limit})"));
            }
            if split_in_characters(&tokenizer, &text) != split {
                failures.push(format!("{folder}: split({text:?})"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
