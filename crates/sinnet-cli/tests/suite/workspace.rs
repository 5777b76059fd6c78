//! A temporary folder in which the command runs.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value as Json;

use crate::toy_data::{corpus, friedman, texts};

/// The path of a file in the repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The paths of the files in a folder, without its subfolders.
fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file())
}

fn copy_files(from: &Path, to: &Path) {
    for file in files_in(from) {
        fs::copy(&file, to.join(file.file_name().unwrap())).unwrap();
    }
}

/// What a command with `--quantize` prints.
pub(crate) struct Quantized {
    pub(crate) output: String,
    /// Its standard error.
    pub(crate) report: String,
}

/// A working folder with the example files and toy data for each task.
pub(crate) struct Workspace(tempfile::TempDir);

impl Workspace {
    /// The start of a command that trains the tagger on the toy corpus.
    pub(crate) const TAGGER: &str =
        "train tagger.cfg --paths.train train.conllu --paths.dev dev.conllu";

    pub(crate) fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        copy_files(&repository("examples"), workspace.0.path());
        workspace.write("texts.csv", texts(300, 1));
        workspace.write("table.csv", friedman(600, 1));
        workspace.write("train.conllu", corpus(200, 1));
        workspace.write("dev.conllu", corpus(30, 2));
        workspace
    }

    /// A workspace that also has each stored model of format version 1, under its own name.
    pub(crate) fn with_models() -> Self {
        let workspace = Self::new();
        for model in ["tagger", "table", "text", "ngrams", "regressor", "weighted", "columns"] {
            fs::create_dir(workspace.path(model)).unwrap();
            copy_files(&repository("tests/fixtures/format-1").join(model), &workspace.path(model));
        }
        workspace
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The content of each file in a folder, by name.
    pub(crate) fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for path in files_in(&self.path(folder)) {
            let name = path.file_name().unwrap().to_str().unwrap().to_owned();
            files.insert(name, fs::read(&path).unwrap());
        }
        files
    }

    /// What a model folder records about each epoch.
    pub(crate) fn metrics(&self, folder: &str) -> Vec<Json> {
        let text = self.text(&format!("{folder}/metrics.jsonl"));
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// The command with these arguments, which are split at white space.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sinnet"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs the command to its end, with `input` on its standard input.
    pub(crate) fn run(&self, arguments: &str, input: &[u8]) -> Output {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // The command may stop reading early, which is for the caller to judge.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        })
    }

    /// The output of a command that is given `input`, and must succeed.
    #[track_caller]
    pub(crate) fn pipe(&self, arguments: &str, input: &str) -> String {
        let output = self.run(arguments, input.as_bytes());
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> String {
        self.pipe(arguments, "")
    }

    /// Runs a command with `--quantize`, which must succeed.
    #[track_caller]
    pub(crate) fn quantized(&self, arguments: &str) -> Quantized {
        let printed = self.run(arguments, b"");
        let report = String::from_utf8(printed.stderr).unwrap();
        assert!(printed.status.success() && report.contains("quantized"), "{report}");
        Quantized { output: String::from_utf8(printed.stdout).unwrap(), report }
    }

    /// What `evaluate --json` prints.
    #[track_caller]
    pub(crate) fn scores(&self, model: &str, data: &str) -> Json {
        self.ok(&format!("evaluate {model} {data} --json")).parse().unwrap()
    }

    /// A folder's `meta.json`.
    pub(crate) fn meta(&self, folder: &str) -> Json {
        self.text(&format!("{folder}/meta.json")).parse().unwrap()
    }

    /// One number of what `evaluate --json` prints.
    #[track_caller]
    pub(crate) fn score(&self, model: &str, data: &str, name: &str) -> f64 {
        self.scores(model, data)[name].as_f64().unwrap()
    }

    /// Requires exit code 2 and a message of one line that contains `expected`.
    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &str, expected: &str) {
        let output = self.run(arguments, b"");
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(expected), "`{arguments}`: {message:?} lacks {expected:?}");
        assert_eq!(output.status.code(), Some(2), "{message}");
        assert_eq!(message.lines().count(), 1, "{message}");
    }
}
