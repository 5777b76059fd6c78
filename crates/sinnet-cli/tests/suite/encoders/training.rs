//! `sinnet init text_encoder` and `tagger_encoder`, on a tiny encoder in the place of MiniLM.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value as Json, json};
use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_train::{Ending, Record, Trainer, load_config};

use super::{copy_folder, with_encoders};
use crate::{Workspace, repository, texts};

// The tiny encoder knows nothing, so it must learn far faster than a real one should.
const CLASSIFIER: &str = "train text_encoder.cfg --paths.train texts.csv --task.encoder ./embedder \
    --task.encoder_rate_factor 0.2";
const TAGGER: &str = "train tagger_encoder.cfg --paths.train train.conllu --task.encoder ./embedder \
    --task.encoder_rate_factor 1 --training.optimizer.learn_rate 0.02";
const BRIEFLY: &str = "--training.max_epochs 1";

fn vector(workspace: &Workspace, encoder: &str) -> Vec<f64> {
    let line: Json = workspace.pipe(&format!("embed {encoder}"), "the bank\n").parse().unwrap();
    serde_json::from_value(line["embedding"].clone()).unwrap()
}

fn distance(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(first, second)| (first - second).abs()).sum()
}

/// The vector that the encoder in the trained folder `model` gives.
fn trained_vector(workspace: &Workspace, model: &str) -> Vec<f64> {
    workspace.ok(&format!("save-encoder {model} --output saved"));
    let trained = vector(workspace, "saved");
    fs::remove_dir_all(workspace.path("saved")).unwrap();
    trained
}

#[test]
fn a_classifier_learns_and_needs_no_other_folder() {
    let workspace = with_encoders();
    workspace.ok(&format!("{CLASSIFIER} --output model --training.patience 5"));
    let first_vector = vector(&workspace, "embedder");
    fs::remove_dir_all(workspace.path("embedder")).unwrap();

    workspace.write("new.csv", texts(200, 2));
    assert!(workspace.score("model", "new.csv", "accuracy") > 0.9);
    assert_eq!(workspace.pipe("predict model", "we saw a goal\n"), "sport\twe saw a goal\n");
    assert!(workspace.ok("export model --output model.onnx").contains("checked with"));
    assert!(workspace.ok("inspect model --plan").contains("attention"));
    workspace.quantized("evaluate model new.csv --quantize texts.csv");
    assert!(distance(&trained_vector(&workspace, "model"), &first_vector) > 0.01);
}

#[test]
fn a_tagger_learns_and_reads_a_sentence_of_any_length() {
    let workspace = with_encoders();
    workspace
        .ok(&format!("{TAGGER} --output model --training.max_epochs 20 --training.patience 5"));
    fs::remove_dir_all(workspace.path("embedder")).unwrap();
    assert!(workspace.score("model", "dev.conllu", "accuracy") > 0.9);

    let tagged = workspace.pipe("predict model --format conll", &"the\ndog\n".repeat(200));
    assert_eq!(tagged.lines().filter(|line| line.contains('\t')).count(), 400);
}

#[test]
fn a_frozen_encoder_stays_as_it_was() {
    let workspace = with_encoders();
    for (train, data) in [(CLASSIFIER, "texts.csv"), (TAGGER, "train.conllu")] {
        let options =
            format!("--task.freeze_encoder true --paths.dev {data} --training.refit false");
        workspace.ok(&format!("{train} --output model {options}"));
        assert_eq!(trained_vector(&workspace, "model"), vector(&workspace, "embedder"));

        // Training scored the vectors that it kept, and `evaluate` runs the whole network.
        let epochs = workspace.metrics("model");
        let saved = epochs.iter().rfind(|epoch| epoch["saved"] == true).unwrap();
        assert_eq!(saved["dev_accuracy"], workspace.score("model", data, "accuracy"));
        assert!(epochs[1]["loss"].as_f64() < epochs[0]["loss"].as_f64());
    }
}

#[test]
fn a_run_goes_on_from_the_trained_encoder_and_gains_a_label() {
    let workspace = with_encoders();
    workspace.ok(&format!("{CLASSIFIER} --output old {BRIEFLY}"));
    let old_vector = trained_vector(&workspace, "old");
    fs::remove_dir_all(workspace.path("embedder")).unwrap();
    workspace.write("texts.csv", texts(300, 2).replace("sport", "games"));

    let go_on = format!("{CLASSIFIER} --output new --from old {BRIEFLY}");
    workspace.ok(&format!("{go_on} --task.freeze_encoder true"));
    assert_eq!(workspace.meta("new")["labels"], json!(["food", "money", "sport", "games"]));
    assert_eq!(trained_vector(&workspace, "new"), old_vector);

    // The factor is this run's, and not the one that the weights were saved with.
    // After a single step, a biased average would be far from the weights.
    workspace.ok(&(go_on.replace("factor 0.2", "factor 1e-30") + " --training.batch_size 1000"));
    assert!(distance(&trained_vector(&workspace, "new"), &old_vector) < 1e-5);
    workspace.ok(&go_on);
    assert!(distance(&trained_vector(&workspace, "new"), &old_vector) > 0.01);
}

#[test]
fn a_run_in_parts_ends_as_an_unbroken_one() {
    for is_frozen in ["false", "true"] {
        let workspace = with_encoders();
        let [encoder, train] =
            ["embedder", "texts.csv"].map(|name| json!(workspace.path(name)).to_string());
        let changes = [
            ("task.encoder", &*encoder),
            ("task.freeze_encoder", is_frozen),
            ("paths.train", &train),
            ("training.max_epochs", "2"),
        ];
        let config = load_config(workspace.path("text_encoder.cfg"), &changes).unwrap();
        let trainer = || Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap().resume(true);
        trainer().run(workspace.path("whole"), |_| {}).unwrap();
        for batches in [4, 16] {
            let asked = AtomicUsize::new(0);
            let part =
                trainer().stop_when(move || asked.fetch_add(1, Ordering::Relaxed) == batches);
            assert_eq!(
                part.run(workspace.path("parts"), |_| {}).unwrap().ending,
                Ending::Interrupted
            );
        }
        trainer().run(workspace.path("parts"), |_| {}).unwrap();
        assert!(
            workspace.read("parts/model.bin") == workspace.read("whole/model.bin"),
            "{is_frozen}"
        );
    }
}

#[test]
fn a_run_does_not_resume_with_another_encoder() {
    let workspace = with_encoders();
    workspace.ok(&format!("{TAGGER} --output model {BRIEFLY}"));
    workspace.ok("save-encoder model --output tuned");
    let vocabulary = workspace.text("embedder/vocab.txt").replace("\nthe\n", "\nan\n");
    for (file, changed) in [
        ("embedder/vocab.txt", vocabulary.into_bytes()),
        ("embedder/model.safetensors", workspace.read("tuned/model.safetensors")),
    ] {
        let original = workspace.read(file);
        workspace.write(file, changed);
        workspace.refuses(&format!("{TAGGER} --output model --resume"), "or the encoder,");
        workspace.write(file, original);
    }
    workspace.ok(&format!("{TAGGER} --output model --resume {BRIEFLY}"));
}

#[test]
fn a_run_does_not_hide_the_encoder_in_its_output_folder() {
    let workspace = with_encoders();
    let vector = workspace.pipe("embed embedder", "card");
    workspace.refuses(&format!("{TAGGER} --output embedder"), "holds a pretrained encoder");
    assert_eq!(workspace.pipe("embed embedder", "card"), vector);
}

#[test]
fn an_accent_counts_the_same_however_it_was_typed() {
    let workspace = with_encoders();
    workspace.write("embedder/tokenizer_config.json", r#"{"do_lower_case": false}"#);
    let vocabulary = workspace.text("embedder/vocab.txt").replace("\nparis\n", "\ncafé\n");
    workspace.write("embedder/vocab.txt", vocabulary);
    let spellings = ["café", "cafe\u{301}"];

    workspace.ok(&format!("{CLASSIFIER} --output classes {BRIEFLY}"));
    let [composed, decomposed] =
        spellings.map(|word| workspace.pipe("predict classes --top 1", word).replace(word, ""));
    assert_eq!(composed, decomposed);

    workspace.ok(&format!("{TAGGER} --output tags {BRIEFLY}"));
    let tagger = sinnet_train::load(workspace.path("tags")).unwrap();
    let [composed, decomposed] =
        spellings.map(|word| tagger.predict_proba([Record::Words(&[word])]).unwrap());
    assert_eq!(composed, decomposed);
}

#[test]
fn each_command_says_how_many_texts_were_cut() {
    const WARNING: &str = "2 texts were cut to the encoder's limit of 48 subwords.\n";
    let workspace = with_encoders();
    let long_rows = format!("{},money\n", "bank ".repeat(100)).repeat(2);
    workspace.write("texts.csv", texts(100, 1) + &long_rows);
    assert!(workspace.ok(&format!("{CLASSIFIER} --output model {BRIEFLY}")).contains(WARNING));
    for command in ["evaluate", "predict"] {
        let output = workspace.run(&format!("{command} model texts.csv"), b"");
        assert!(output.status.success());
        assert_eq!(String::from_utf8(output.stderr).unwrap(), WARNING, "{command}");
    }
}

#[test]
fn settings_that_do_not_fit_are_refused() {
    let workspace = with_encoders();
    let classifier = "train text_encoder.cfg --paths.train texts.csv --output model";
    let with_encoder = format!("{classifier} --task.encoder ./embedder");
    let plain_tagger = format!("{} {BRIEFLY}", Workspace::TAGGER);
    for (command, message) in [
        (format!("{classifier} --task.encoder ./none"), "there is no model folder of this name"),
        (format!("{with_encoder} --task.encoder_rate_factor 0"), "a factor above 0"),
        (format!("{with_encoder} --task.ngrams 2"), "takes no features"),
        (format!("{plain_tagger} -o model --task.encoder ./embedder"), "init tagger_encoder"),
        (format!("{plain_tagger} -o model --task.freeze_encoder true"), "this needs task.encoder"),
    ] {
        workspace.refuses(&command, message);
    }
    assert!(!workspace.path("model").exists());

    workspace.ok(&format!("{CLASSIFIER} --output old {BRIEFLY}"));
    workspace.refuses(
        &format!("{classifier} --from old"),
        "the trained folder's encoder \"./embedder\"",
    );
    workspace.refuses("save-encoder old --output embedder", "name a new folder");
    workspace.refuses("embed old", "save-encoder");
    workspace.refuses(&format!("{classifier} --task.encoder ./old"), "save-encoder");
    let vocabulary = workspace.text("old/encoder.vocab.txt").replace("\nthe\n", "\n");
    workspace.write("old/encoder.vocab.txt", vocabulary);
    workspace.refuses("predict old", "102 subwords");
    workspace.ok(&format!("{plain_tagger} --output plain"));
    workspace.refuses("save-encoder plain --output saved", "stands on no pretrained encoder");
}

#[test]
fn a_stored_folder_gives_the_same_probabilities() {
    let workspace = Workspace::new();
    copy_folder(&repository("tests/fixtures/format-1/encoder"), &workspace.path("model"));
    let answer = workspace.pipe("predict model --top 2", "Where is my card?\n");
    assert_eq!(answer, "product\t0.2381\tdelivery\t0.1967\tWhere is my card?\n");
}

#[test]
fn an_encoder_is_copied_with_its_head() {
    let workspace = with_encoders();
    workspace.ok("save-encoder classifier --output copy");
    let [original, copy] =
        ["classifier", "copy"].map(|model| workspace.pipe(&format!("predict {model}"), "good\n"));
    assert_eq!(copy, original);
}
