//! The command with `en_core_web_sm`, which the tests' Python has.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use sinnet_text::formats::html;

use super::options::squeezed;
use super::parse_lines;
use crate::{Workspace, repository};

const SENTENCE: &str = "Apple is buying a startup in London for $1 billion.";

/// The folder of the installed package.
fn package() -> PathBuf {
    let python = env::var_os("SINNET_TEST_PYTHON").unwrap_or("python3".into());
    let program = "import importlib.util as u; print(u.find_spec('en_core_web_sm').origin)";
    let advice = "this test needs en_core_web_sm: run scripts/test, or set SINNET_TEST_PYTHON";
    let output = Command::new(python).args(["-c", program]).output().expect(advice);
    assert!(output.status.success(), "{advice}");
    PathBuf::from(String::from_utf8(output.stdout).unwrap().trim()).parent().unwrap().into()
}

/// Makes `name` a link to the package, so that the command finds it whatever is on `PATH`.
pub(crate) fn link_english(workspace: &Workspace, name: &str) {
    std::os::unix::fs::symlink(package(), workspace.path(name)).unwrap();
}

fn with_english() -> Workspace {
    let workspace = Workspace::new();
    link_english(&workspace, "english");
    workspace
}

#[test]
fn the_picture_in_the_readme_is_current() {
    let doc = sinnet_pipeline::load(package()).unwrap().process(SENTENCE).unwrap();
    let picture = html::picture(&doc);
    let path = repository("docs/pipeline.svg");
    if env::var_os("SINNET_REDRAW").is_some() {
        fs::write(&path, &picture).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == picture, "run this test with SINNET_REDRAW=1");
}

#[test]
fn a_trained_pipeline_predicts_in_full_and_quantized() {
    let workspace = with_english();
    workspace.write("in.txt", SENTENCE);
    let doc = &parse_lines(&workspace.ok("predict english in.txt"))[0];
    assert_eq!(doc["ents"][0], json!({"start": 0, "end": 5, "label": "ORG"}));
    assert_eq!(doc["tokens"][2]["lemma"], "buy");
    assert_eq!(doc["tokens"][0]["head"], 2);

    workspace.refuses("predict english in.txt --quantize in.txt", "100 words or more");
    let sample = std::fs::read_to_string(crate::repository("tests/texts/en.txt")).unwrap();
    workspace.write("sample.txt", Vec::from_iter(sample.lines().take(15)).join("\n"));
    let quantized = workspace.quantized("predict english in.txt --quantize sample.txt");
    assert_eq!(parse_lines(&quantized.output)[0]["ents"], doc["ents"]);
    workspace.write("blank.txt", "\n");
    workspace
        .refuses("predict english in.txt --quantize blank.txt", "blank.txt: the file has no text");
    workspace.refuses("predict english in.txt --disable tok2vec", "--exclude tagger,parser");
}

#[test]
fn a_trained_pipeline_agrees_with_its_own_output() {
    let workspace = with_english();
    for file in ["own.conllu", "own.spacy"] {
        workspace.pipe(&format!("predict english -o {file}"), SENTENCE);
        let tables = squeezed(&workspace.ok(&format!("evaluate english {file}")));
        for row in ["tag_acc 100.00%", "dep_las 100.00%", "nsubj 100.00% 100.00% 100.00% 1"] {
            assert!(tables.lines().any(|line| line == row), "{tables}");
        }
    }
}

#[test]
fn inspect_shows_listeners_weights_and_plans() {
    let workspace = with_english();
    let summary = squeezed(&workspace.ok("inspect english"));
    // The tagger is a softmax over 50 labels, on vectors of 96 values.
    assert!(summary.contains("\ntagger tagger 50 4,850 tok2vec enabled\n"), "{summary}");
    let senter = summary.lines().find(|line| line.starts_with("senter senter")).unwrap();
    assert!(senter.ends_with("disabled"));
    assert!(workspace.ok("inspect english --plan").starts_with("tok2vec:\n"));
}
