//! `sinnet init ner_encoder`, on a tiny encoder in the place of the one that it names.

use std::fs;

use serde_json::json;
use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_train::{Ending, Trainer, load_config};

use super::{assert_same, results, run_for, tree, workspace, write_tree};
use crate::{Workspace, repository};

const NAME: &str = "components.ner.model.tok2vec.name";
const TRAIN: &str = "train ner_encoder.cfg --paths.train train.conllu --paths.dev dev.conllu \
    --components.ner.model.tok2vec.name ./encoder";

fn workspace_with_encoder() -> Workspace {
    let workspace = workspace();
    write_tree(&workspace.path("encoder"), &tree(&repository("tests/fixtures/encoders/embedder")));
    workspace
}

fn entity_labels(workspace: &Workspace, folder: &str, text: &str) -> Vec<String> {
    let doc = sinnet_pipeline::load(workspace.path(folder)).unwrap().process(text).unwrap();
    doc.ents().iter().map(|entity| entity.label().to_string()).collect()
}

#[test]
fn the_folder_predicts_and_is_fine_tuned_without_the_encoder_that_it_came_from() {
    let workspace = workspace_with_encoder();
    let quickly = "--training.max_steps 100 --training.batcher.size 40 \
        --training.optimizer.learn_rate 0.01 --components.ner.model.tok2vec.learn_rate_factor 0.1";
    workspace.ok(&format!("{TRAIN} --output model {quickly}"));
    fs::remove_dir_all(workspace.path("encoder")).unwrap();

    assert_eq!(entity_labels(&workspace, "model", "Eve likes quiet Rome ."), ["PER", "LOC"]);
    assert!(workspace.ok("evaluate model dev.conllu").contains("PER"));
    assert!(workspace.ok("inspect model").contains("ner"));

    for file in ["train.conllu", "dev.conllu"] {
        let with_qualities = workspace.text(file).replace("amod\t_\tNE=O", "amod\t_\tNE=B-QUALITY");
        workspace.write(file, with_qualities);
    }
    workspace.ok(&format!("{TRAIN} --output more --from model {quickly}"));
    let labels = entity_labels(&workspace, "more", "Eve likes quiet Rome .");
    assert_eq!(labels, ["PER", "QUALITY", "LOC"]);

    workspace.ok("save-encoder more --output encoder");
    workspace.ok(&format!("{TRAIN} --output again --training.max_steps 1"));
}

#[test]
fn a_listener_takes_its_own_copy_of_a_shared_encoder() {
    let workspace = workspace_with_encoder();
    let encoder = json!({"@architectures": "sinnet.Encoder.v1", "name": "./encoder"});
    let listener = json!({"@architectures": "spacy.Tok2VecListener.v1", "width": 16});
    let mut config = String::from("[nlp]\nlang = \"en\"\npipeline = [\"tok2vec\", \"ner\"]\n");
    config +=
        &format!("[components]\n[components.tok2vec]\nfactory = \"tok2vec\"\nmodel = {encoder}\n");
    config += "[components.ner]\nfactory = \"ner\"\n[components.ner.model]\n";
    config +=
        &format!("@architectures = \"spacy.TransitionBasedParser.v2\"\ntok2vec = {listener}\n");
    workspace.write("shared.cfg", config);
    let options = "--paths.train train.conllu --training.max_steps 2";
    workspace.ok(&format!("train shared.cfg --output shared {options}"));
    fs::remove_dir_all(workspace.path("encoder")).unwrap();

    workspace.ok(&format!("train ner.cfg --output own --from shared {options}"));
    let pipeline = sinnet_pipeline::load(workspace.path("own")).unwrap();
    assert!(pipeline.components().iter().all(|info| info.encoder().is_some()));
    assert!(workspace.read("own/tok2vec/model") == workspace.read("shared/tok2vec/model"));
}

#[test]
fn a_run_in_parts_ends_as_an_unbroken_one() {
    for is_frozen in ["false", "true"] {
        let workspace = workspace_with_encoder();
        let [encoder, train] =
            ["encoder", "train.conllu"].map(|name| json!(workspace.path(name)).to_string());
        let changes = [
            (NAME, &*encoder),
            ("components.ner.model.tok2vec.frozen", is_frozen),
            ("paths.train", &train),
            ("training.max_steps", "8"),
            ("training.eval_frequency", "4"),
        ];
        let config = load_config(workspace.path("ner_encoder.cfg"), &changes).unwrap();
        let trainer = || Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap().resume(true);
        trainer().run(workspace.path("whole"), |_| {}).unwrap();
        for steps in [3, 3] {
            assert_eq!(run_for(trainer(), &workspace, "parts", steps), Ending::Interrupted);
        }
        trainer().run(workspace.path("parts"), |_| {}).unwrap();
        assert_same(&results(&workspace, "parts"), &results(&workspace, "whole"), is_frozen);
    }
}

#[test]
fn a_run_does_not_resume_with_another_vocabulary() {
    let workspace = workspace_with_encoder();
    let train = format!("{TRAIN} --output model --training.optimizer.learn_rate 0.01");
    workspace.ok(&format!("{train} --training.max_steps 1"));
    let vocabulary = workspace.text("encoder/vocab.txt").replace("paris", "oslo");
    workspace.write("encoder/vocab.txt", vocabulary);
    workspace.refuses(
        &format!("{train} --training.max_steps 2 --resume"),
        "the weights are for an encoder with other files",
    );
}

#[test]
fn bad_settings_and_files_are_refused() {
    let workspace = workspace_with_encoder();
    let train = format!("{TRAIN} --output model --training.max_steps 1");
    for (setting, message) in [
        ("name ./none", "./none: there is no model folder of this name"),
        ("name 3", "tok2vec.name"),
        ("frozen 1", "tok2vec.frozen"),
        ("learn_rate_factor 0", "a number above 0"),
    ] {
        workspace.refuses(&format!("{train} --components.ner.model.tok2vec.{setting}"), message);
    }
    assert!(!workspace.path("model").exists());

    workspace.ok(&train);
    workspace.ok("train ner.cfg --output plain --paths.train train.conllu --training.max_steps 1");
    workspace.write("model/ner/model", workspace.read("plain/ner/model"));
    workspace.refuses(
        "evaluate model dev.conllu",
        "the config has an encoder, but this network has none",
    );
}

#[test]
fn inspect_shows_the_encoders_layers() {
    let sketch =
        workspace_with_encoder().ok(&format!("inspect ner_encoder.cfg --{NAME} ./encoder"));
    assert!(sketch.contains("transformer_block"), "{sketch}");
}
