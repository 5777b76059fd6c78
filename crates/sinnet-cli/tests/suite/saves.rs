//! Saves that fail or are interrupted, and outputs that name the wrong file.

use crate::Workspace;
use crate::onnx::small_model;

#[test]
fn no_command_replaces_a_file_of_another_kind() {
    let workspace = Workspace::with_models();
    workspace.write("a.onnx", small_model("Relu"));
    workspace.write("weights.svg", workspace.read("table/model.bin"));
    workspace.write("logo.svg", "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"9\">\n</svg>\n");
    for (command, target, expected) in [
        ("inspect table --svg", "logo.svg", "is no drawing of a model"),
        ("export table --no-verify --output", "table/model.bin", "is no ONNX model"),
        ("optimize a.onnx --no-verify --output", "table.csv", "is no ONNX model"),
        ("inspect table --svg", "weights.svg", "is no drawing of a model"),
        ("inspect regressor --svg", "regressor/curves.svg", "is no drawing of a model"),
        ("init tagger --output", "table.csv", "this file exists"),
    ] {
        let before = workspace.read(target);
        workspace.refuses(&format!("{command} {target}"), expected);
        assert!(workspace.read(target) == before, "{command}");
    }

    workspace.write("empty", "");
    for target in ["a.onnx", "empty"] {
        workspace.ok(&format!("export table --no-verify --output {target}"));
    }
    assert!(workspace.read("a.onnx") == workspace.read("empty"));
    for model in ["table", "tagger"] {
        workspace.ok(&format!("inspect {model} --svg tree.svg"));
    }
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, ExitStatus};

    use super::*;

    /// Runs a command that must fail on a limit of so many `blocks` of 512 bytes for each file.
    fn hits_size_limit(workspace: &Workspace, blocks: usize, arguments: &str) {
        let script = format!("ulimit -f {blocks}; exec \"$0\" {arguments}");
        let output = Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_sinnet")])
            .current_dir(workspace.path("."))
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains("File too large"), "{arguments}: {message}");
        assert_eq!(output.status.code(), Some(2));
    }

    #[test]
    fn a_save_that_fails_leaves_what_was_there_and_nothing_else() {
        let workspace = Workspace::new();
        let train = "train table_regressor.cfg --output model --paths.train table.csv --training.max_epochs 1";
        workspace.ok(train);
        workspace.ok("inspect model --svg model/tree.svg");
        workspace.write("model/a.onnx", small_model("Relu"));
        let before = workspace.files("model");
        // Room for all but the checkpoint, which is written last.
        let blocks = before["checkpoint.bin"].len() / 512 - 8;
        hits_size_limit(&workspace, blocks, &format!("{train} --training.seed 1"));
        hits_size_limit(&workspace, blocks, &format!("{train} --resume --training.max_epochs 2"));
        hits_size_limit(&workspace, 1, "export model --no-verify --output model/a.onnx");
        hits_size_limit(&workspace, 1, "inspect model --svg model/tree.svg");
        hits_size_limit(&workspace, 1, "init tagger --output model/new.cfg");
        assert!(workspace.files("model") == before);
        assert_eq!(std::fs::read_dir(workspace.path("model")).unwrap().count(), before.len());
    }

    /// Sends a signal twice during one batch. Wider layers make that batch take longer.
    fn signal_twice(workspace: &Workspace, signal: &str, width: usize) -> ExitStatus {
        let arguments = format!(
            "train digits.cfg --output model --threads 1 --training.batch_size 2000 \
             --model.*.first.nO {width} --model.*.second.nO {width}"
        );
        let mut child = workspace.command(&arguments).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        // Training starts once the header of the table of epochs is printed.
        lines.find(|line| line.as_ref().unwrap().starts_with("epoch")).unwrap().unwrap();
        let send = format!("sleep 0.05; kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &format!("{send}; {send}")]).status().is_ok());
        child.wait().unwrap()
    }

    #[test]
    fn a_second_sigterm_does_not_cost_the_checkpoint() {
        let workspace = Workspace::new();
        assert_eq!(signal_twice(&workspace, "TERM", 1024).code(), Some(143));
        assert!(workspace.path("model/checkpoint.bin").exists());
    }

    #[test]
    fn a_second_ctrl_c_ends_a_run_at_once() {
        let workspace = Workspace::new();
        assert_eq!(signal_twice(&workspace, "INT", 3072).signal(), Some(2));
        assert_eq!(std::fs::read_dir(workspace.path("model")).unwrap().count(), 0);
    }
}
