//! Training pipelines, with tiny networks on a toy treebank.

mod encoders;
mod examples;
mod fine_tuning;
mod folders;
mod refusals;
mod resuming;
mod runs;
mod short_configs;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value as Json;
use sinnet::config::Registry;
use sinnet::{Ops, RandomStream};
use sinnet_train::{Ending, Trainer, load_config};

use crate::Workspace;

/// A tagger, a parser and an entity recognizer on one `tok2vec`: 12 steps, with scores after every 4.
const TINY: &str = include_str!("tiny.cfg");
const TRAIN: &str = "train tiny.cfg --output model";

/// Overrides, as dotted paths with their values.
type Changes<'a> = [(&'a str, &'a str)];
/// The content of each file, by its path within a folder.
type Tree = BTreeMap<String, Vec<u8>>;

/// Sentences such as "Ann sees old Oslo ." in CoNLL-U, with tags, a parse and entities.
fn treebank(sentence_count: usize, seed: u64) -> String {
    let mut random = RandomStream::new(seed);
    let mut pick = |words: &[&'static str]| words[random.below(words.len())];
    let mut text = String::new();
    for _ in 0..sentence_count {
        // Each has its word, its two tags, its head, its relation and its entity tag.
        let mut tokens = vec![
            (pick(&["Ann", "Bob", "Eve"]), "PROPN\tNNP", 2, "nsubj", "B-PER"),
            (pick(&["sees", "likes"]), "VERB\tVBZ", 0, "root", "O"),
        ];
        let adjective = pick(&["old", "quiet", "", ""]);
        if !adjective.is_empty() {
            tokens.push((adjective, "ADJ\tJJ", 4, "amod", "O"));
        }
        tokens.push((pick(&["Oslo", "Rome"]), "PROPN\tNNP", 2, "obj", "B-LOC"));
        tokens.push((".", "PUNCT\t.", 2, "punct", "O"));
        for (id, (word, tags, head, relation, entity)) in (1..).zip(tokens) {
            text += &format!("{id}\t{word}\t_\t{tags}\t_\t{head}\t{relation}\t_\tNE={entity}\n");
        }
        text += "\n";
    }
    text
}

/// A workspace with `tiny.cfg` and its data.
fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("tiny.cfg", TINY);
    workspace.write("train.conllu", treebank(40, 1));
    workspace.write("dev.conllu", treebank(8, 2));
    workspace
}

/// The trainer for `tiny.cfg`.
fn trainer(workspace: &Workspace, changes: &Changes<'_>) -> Trainer {
    let config = load_config(workspace.path("tiny.cfg"), changes).unwrap();
    Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap()
}

/// Runs or resumes `trainer` in a folder, and stops it after so many more steps.
fn run_for(trainer: Trainer, workspace: &Workspace, folder: &str, steps: usize) -> Ending {
    let asked = AtomicUsize::new(0);
    let trainer = trainer.stop_when(move || asked.fetch_add(1, Ordering::Relaxed) == steps);
    trainer.run(workspace.path(folder), |_| {}).unwrap().ending
}

/// Every file below a folder.
fn tree(folder: &Path) -> Tree {
    let mut files = Tree::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            for (inner, content) in tree(&entry.path()) {
                files.insert(format!("{name}/{inner}"), content);
            }
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

fn write_tree(folder: &Path, files: &Tree) {
    for (name, content) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// The files of a run, without its timings and without the run before it.
fn results(workspace: &Workspace, folder: &str) -> Tree {
    let mut files = tree(&workspace.path(folder));
    files.retain(|name, _| !name.starts_with("previous/"));
    let mut metrics = workspace.metrics(folder);
    for line in &mut metrics {
        line["seconds"].take();
        line["words_per_second"].take();
    }
    files.insert("metrics.jsonl".into(), Json::from(metrics).to_string().into_bytes());
    // Its two lines of text have timings and a checksum.
    let state = files["checkpoint.bin"].splitn(3, |&byte| byte == b'\n').nth(2).unwrap().to_vec();
    files.insert("checkpoint.bin".into(), state);
    files
}

/// Names the files that differ, instead of printing their bytes.
#[track_caller]
fn assert_same(actual: &Tree, expected: &Tree, case: &str) {
    let mut differing: BTreeSet<&String> = actual.keys().chain(expected.keys()).collect();
    differing.retain(|&name| actual.get(name) != expected.get(name));
    assert!(differing.is_empty(), "{case}: {differing:?}");
}

/// The step of each line of `metrics.jsonl`.
fn scored_steps(workspace: &Workspace, folder: &str) -> Vec<u64> {
    workspace.metrics(folder).iter().map(|line| line["step"].as_u64().unwrap()).collect()
}
