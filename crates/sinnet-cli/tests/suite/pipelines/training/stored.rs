//! The pipeline that an earlier release trained, with its checkpoint.

use serde_json::Value as Json;

use super::{scored_steps, tree, write_tree};
use crate::{Workspace, repository};

fn with_stored_pipeline() -> Workspace {
    let workspace = Workspace::new();
    write_tree(&workspace.path("model"), &tree(&repository("tests/fixtures/format-1/pipeline")));
    workspace
}

#[track_caller]
fn check_annotations(workspace: &Workspace) {
    let doc: Json = workspace.pipe("predict model", "Eve likes old Rome.\n").parse().unwrap();
    let column = |list: &str, key: &str| -> Vec<&str> {
        doc[list].as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
    };
    assert_eq!(column("tokens", "tag"), ["NNP", "VBZ", "JJ", "NNP", "."]);
    assert_eq!(column("tokens", "dep"), ["nsubj", "ROOT", "amod", "obj", "punct"]);
    assert_eq!(column("ents", "label"), ["PER", "LOC"]);
}

#[test]
fn it_opens_and_predicts() {
    check_annotations(&with_stored_pipeline());
}

#[test]
fn it_resumes() {
    let workspace = with_stored_pipeline();
    let data = "--paths.train model/train.conllu --paths.dev model/dev.conllu";
    let report = workspace.ok(&format!(
        "train model/config.cfg --output model --resume {data} --training.max_steps 60"
    ));
    assert!(report.contains("Resuming after 40 steps"), "{report}");
    assert_eq!(scored_steps(&workspace, "model"), [20, 40, 60]);
    let metrics = workspace.metrics("model");
    assert!(metrics[2]["dev_score"].as_f64() > Some(0.95), "{metrics:?}");
    assert!(metrics[2]["loss"].as_f64() < metrics[0]["loss"].as_f64(), "{metrics:?}");
    check_annotations(&workspace);
}
