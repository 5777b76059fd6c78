//! `examples/custom_task.rs` through its command: training, interrupting, resuming, evaluating and
//! predicting.
//!
//! Cargo does not tell a test where an example's program is. So this program has the example
//! compiled in, and runs itself as that example. That is why it has its own `main`.

#[path = "../../../../examples/custom_task.rs"]
mod example;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::{env, fs};

use serde_json::Value as Json;

const RUN_AS_EXAMPLE: &str = "SINNET_TEST_RUN_AS_EXAMPLE";
const TRAIN: &str = "train custom_task/config.cfg";

fn main() -> ExitCode {
    if env::var_os(RUN_AS_EXAMPLE).is_some() {
        return example::main();
    }
    let workspace = Workspace::new();
    a_resumed_run_ends_as_an_unbroken_one(&workspace);
    every_loss_and_score_is_recorded(&workspace);
    it_evaluates_and_predicts(&workspace);
    bad_input_is_an_error(&workspace);
    println!("own_task: ok");
    ExitCode::SUCCESS
}

/// Leaves the folder `resumed`, which the later steps use.
fn a_resumed_run_ends_as_an_unbroken_one(workspace: &Workspace) {
    // It has epochs enough never to end before the signal, however late that comes.
    let endless = format!("{TRAIN} --output resumed --training.max_epochs 9999");
    let mut child = workspace.example(&endless).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.trim_start().starts_with("2 ")).unwrap();
    interrupt(&mut child);

    let epochs = workspace.metrics("resumed").len() + 2;
    let train = format!("{TRAIN} --training.max_epochs {epochs}");
    assert!(workspace.ok(&format!("{train} --output resumed --resume")).contains("Resuming after"));
    workspace.ok(&format!("{train} --output unbroken"));

    for name in ["model.bin", "meta.json", "config.cfg", "curves.svg"] {
        let resumed = workspace.read(&format!("resumed/{name}"));
        assert!(resumed == workspace.read(&format!("unbroken/{name}")), "{name}");
    }
    assert!(workspace.checkpoint_state("resumed") == workspace.checkpoint_state("unbroken"));
    for (resumed, unbroken) in
        workspace.metrics("resumed").iter().zip(workspace.metrics("unbroken"))
    {
        for key in ["loss", "losses", "dev_accuracy", "other_scores"] {
            assert_eq!(resumed[key], unbroken[key], "{key}");
        }
    }
}

#[cfg(unix)]
fn interrupt(child: &mut Child) {
    let kill = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[cfg(not(unix))]
fn interrupt(child: &mut Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

fn every_loss_and_score_is_recorded(workspace: &Workspace) {
    let epoch = &workspace.metrics("resumed")[0];
    let number = |path: &str| epoch.pointer(path).and_then(Json::as_f64).unwrap();
    assert!((number("/losses/digit") + number("/losses/pixels") - number("/loss")).abs() < 1e-12);
    assert!(number("/dev_accuracy") > 0.2);
    assert!(number("/other_scores/pixel_error") > 0.0);
}

fn it_evaluates_and_predicts(workspace: &Workspace) {
    let scores: Json = workspace.ok("evaluate resumed digits.csv --json").parse().unwrap();
    let accuracy = scores["accuracy"].as_f64().unwrap();
    assert!(accuracy > 0.85 && scores["pixel_error"].as_f64().unwrap() < 0.2, "{scores}");
    let report = workspace.ok("evaluate resumed digits.csv");
    assert!(report.starts_with(&format!("accuracy     {:.2}%\npixel_error  0.", 100.0 * accuracy)));

    let table = String::from_utf8(workspace.read("digits.csv")).unwrap();
    let digits: Vec<&str> = table.lines().skip(1).map(|row| &row[row.len() - 1..]).collect();
    let guesses = workspace.ok("predict resumed digits.csv");
    let right = guesses.lines().zip(&digits).filter(|(guess, digit)| guess == *digit).count();
    assert_eq!(right as f64 / digits.len() as f64, accuracy);

    assert!(workspace.ok("inspect resumed").contains("softmax"));
}

fn bad_input_is_an_error(workspace: &Workspace) {
    fs::write(workspace.path("short.csv"), "header\n1,2\n").unwrap();
    fs::write(workspace.path("empty.csv"), "header\n").unwrap();
    let changed = format!("{TRAIN} --output resumed --resume --task.reconstruction_weight 2");
    let cases = [
        ("evaluate resumed short.csv", "short.csv:2: expected 64 pixels"),
        ("evaluate resumed empty.csv", "empty.csv: the file has no examples"),
        ("export resumed --no-verify --output a.onnx", "the task gives no sample"),
        (&changed, "task.reconstruction_weight was 0.5 and is now 2"),
    ];
    for (arguments, expected) in cases {
        assert_refuses(&mut workspace.example(arguments), expected);
    }
    let mut plain_command = Command::new(env!("CARGO_BIN_EXE_sinnet"));
    plain_command.arg("predict").arg(workspace.path("resumed"));
    assert_refuses(&mut plain_command, "meta.json: unknown task \"digits_autoencoder\"");
}

fn assert_refuses(command: &mut Command, expected: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    assert_eq!(output.status.code(), Some(2));
}

/// A working folder with the example's config and data.
struct Workspace(tempfile::TempDir);

impl Workspace {
    fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
        fs::create_dir(workspace.path("custom_task")).unwrap();
        for name in ["custom_task/config.cfg", "digits.csv"] {
            fs::copy(examples.join(name), workspace.path(name)).unwrap();
        }
        workspace
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn metrics(&self, folder: &str) -> Vec<Json> {
        let text = fs::read_to_string(self.path(folder).join("metrics.jsonl")).unwrap();
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// The weights and the optimizer's state, without the two lines before them, which hold timings.
    fn checkpoint_state(&self, folder: &str) -> Vec<u8> {
        let checkpoint = self.read(&format!("{folder}/checkpoint.bin"));
        checkpoint.splitn(3, |&byte| byte == b'\n').nth(2).unwrap().into()
    }

    fn example(&self, arguments: &str) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(arguments.split_whitespace()).env(RUN_AS_EXAMPLE, "1").current_dir(&self.0);
        command
    }

    /// What the example prints for `arguments`, on which it must succeed.
    fn ok(&self, arguments: &str) -> String {
        let output = self.example(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}
