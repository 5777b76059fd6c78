//! The command and the training run, end to end, in one program so that they link once.

mod bad_input;
#[cfg(feature = "cuda")]
mod devices;
mod digits;
mod divergence;
mod docs;
mod examples;
mod folders;
mod inspect;
mod long_runs;
mod onnx;
#[path = "../../../../tests/support/thinc.rs"]
mod oracle;
mod reruns;
mod saved_files;
mod saves;
mod sealed_backend;
mod tagger;
mod thinc;
mod workers;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value as Json;
use sinnet::RandomStream;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Sentences of a toy grammar in CoNLL-U. Only context tells whether "fish" is a noun or a verb.
fn corpus(sentences: usize, seed: u64) -> String {
    let words = |tag| match tag {
        "DET" => &["the", "a", "every"][..],
        "ADJ" => &["old", "quiet", "naïve"],
        "NOUN" => &["fish", "duck", "book", "river"],
        "VERB" => &["fish", "duck", "book", "see"],
        "PROPN" => &["Oslo", "NASA", "B-52"],
        _ => &[".", "!!!!!"],
    };
    let phrases = [&["DET", "NOUN"][..], &["DET", "ADJ", "NOUN"], &["PROPN"]];
    let (mut random, mut text) = (RandomStream::new(seed), String::new());
    for number in 0..sentences {
        text += &format!("# sent_id = {number}\n");
        let tags =
            [phrases[random.below(3)], &["VERB"], phrases[random.below(3)], &["PUNCT"]].concat();
        for (id, tag) in (1..).zip(tags) {
            let word = words(tag)[random.below(words(tag).len())];
            text += &format!("{id}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t_\n");
        }
        text += "\n";
    }
    text
}

/// A table of short texts. Among words that mean nothing, one or two tell each text's topic.
fn texts(count: usize, seed: u64) -> String {
    let topics = [
        ("sport", ["goal", "Match", "referee"]),
        ("food", ["café", "soup", "bake"]),
        ("money", ["€", "bank", "42"]),
    ];
    let (filler, mut random) =
        (["the", "a", "very", "today", "we", "saw", ",", "!"], RandomStream::new(seed));
    let rows = (0..count).map(|_| {
        let (label, cues) = topics[random.below(3)];
        let mut words: Vec<&str> = (0..random.below(8)).map(|_| filler[random.below(8)]).collect();
        words.extend((0..=random.below(2)).map(|_| cues[random.below(3)]));
        random.shuffle(&mut words);
        format!("\"{}\",{label}\n", words.join(" "))
    });
    format!("text,label\n{}", rows.collect::<String>())
}

/// Friedman's first test function for regression, with noise.
fn friedman(count: usize, seed: u64) -> String {
    let mut random = RandomStream::new(seed);
    let rows = (0..count).map(|_| {
        let [a, b, c, d, e] = [(); 5].map(|()| random.uniform(0.0, 1.0));
        let target = 10.0 * (std::f64::consts::PI * a * b).sin()
            + 20.0 * (c - 0.5).powi(2)
            + 10.0 * d
            + 5.0 * e;
        format!("{a:.4},{b:.4},{c:.4},{d:.4},{e:.4},{:.2}\n", target + 0.5 * random.normal())
    });
    format!("a,b,c,d,e,target\n{}", rows.collect::<String>())
}

fn copy_files(from: &Path, to: &Path) {
    for file in fs::read_dir(from).unwrap().flatten().filter(|file| file.path().is_file()) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// A working folder with the example files and toy data for each task.
struct Workspace(tempfile::TempDir);

impl Workspace {
    const TAGGER: &str = "train tagger.cfg --paths.train train.conllu --paths.dev dev.conllu";

    fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        copy_files(&repository("examples"), workspace.0.path());
        workspace.write("texts.csv", texts(300, 1));
        workspace.write("table.csv", friedman(600, 1));
        workspace.write("train.conllu", corpus(200, 1));
        workspace.write("dev.conllu", corpus(30, 2));
        workspace
    }

    /// With each stored model of format version 1, under its own name.
    fn with_models() -> Self {
        let workspace = Self::new();
        for model in ["tagger", "table", "text", "ngrams", "regressor"] {
            fs::create_dir(workspace.path(model)).unwrap();
            copy_files(&repository("tests/fixtures/format-1").join(model), &workspace.path(model));
        }
        workspace
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The content of each file in a folder, by name.
    fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.path(folder)).unwrap().flatten();
        entries
            .filter(|entry| entry.path().is_file())
            .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
            .collect()
    }

    fn metrics(&self, folder: &str) -> Vec<Json> {
        self.text(&format!("{folder}/metrics.jsonl"))
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sinnet"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &str, input: &[u8]) -> Output {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // The command may stop reading early, which is for the caller to judge.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        })
    }

    /// The output of a command that must succeed.
    #[track_caller]
    fn pipe(&self, arguments: &str, input: &str) -> String {
        let output = self.run(arguments, input.as_bytes());
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        self.pipe(arguments, "")
    }

    #[track_caller]
    fn scores(&self, model: &str, data: &str) -> Json {
        self.ok(&format!("evaluate {model} {data} --json")).parse().unwrap()
    }

    /// Requires exit code 2 and a message of one line that contains `expected`.
    #[track_caller]
    fn refuses(&self, arguments: &str, expected: &str) {
        let output = self.run(arguments, b"");
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(expected), "`{arguments}`: {message:?} lacks {expected:?}");
        assert_eq!((output.status.code(), message.lines().count()), (Some(2), 1), "{message}");
    }
}
