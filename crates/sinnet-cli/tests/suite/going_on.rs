//! `train --from`: going on from a trained folder, with new data and new labels.

use serde_json::json;

use crate::toy_data::passengers;
use crate::{Workspace, texts};

/// A few of the old topics, of which `café` and `€` are missing, and a new one.
fn new_texts() -> String {
    let rows = "the rain,ash\nwe saw snow,ash\nthe soup,food\na bank,money\nwe saw a goal,sport\n";
    format!("text,label\n{}", rows.repeat(30))
}

#[test]
fn a_text_classifier_learns_a_new_label_and_keeps_what_it_knew() {
    let workspace = Workspace::new();
    workspace.write("new.csv", new_texts());
    for config in ["text_classifier.cfg", "text_ngrams.cfg --model.*.scores.length 4096"] {
        workspace.ok(&format!("train {config} -o old --paths.train texts.csv"));
        let report =
            workspace.ok(&format!("train {config} -o new --from old --paths.train new.csv"));
        assert!(report.contains("New labels: \"ash\""), "{report}");
        assert_eq!(workspace.meta("new")["labels"], json!(["food", "money", "sport", "ash"]));
        assert_eq!(
            workspace.pipe("predict new", "snow\ncafé\n€\n"),
            "ash\tsnow\nfood\tcafé\nmoney\t€\n"
        );
    }
}

#[test]
fn every_stored_model_keeps_its_answers_until_it_learns() {
    let workspace = Workspace::with_models();
    workspace.write("points.csv", "x,y,label\n6,4,wide\n4,6,tall\n9,1,wide\n");
    let unlearning = "--paths.dev null --training.dev_fraction 0 --training.max_epochs 1 --training.optimizer.learn_rate 1e-12";
    for (model, data) in [
        ("tagger", "dev.conllu"),
        ("text", "texts.csv"),
        ("ngrams", "texts.csv"),
        ("table", "points.csv"),
        ("regressor", "table.csv"),
    ] {
        workspace.ok(&format!(
            "train {model}/config.cfg -o new --from {model} --paths.train {data} {unlearning}"
        ));
        let error = if model == "regressor" { "rmse" } else { "accuracy" };
        let before = workspace.score(model, data, error);
        assert!((workspace.score("new", data, error) / before - 1.0).abs() < 1e-5, "{model}");
    }
}

#[test]
fn a_table_keeps_its_columns_and_gains_a_label() {
    let workspace = Workspace::new();
    workspace.write("old.csv", passengers(200, 1));
    workspace.write("new.csv", passengers(200, 2).replace("lost", "missing"));
    let train = "train table_classifier.cfg --training.max_epochs 30";
    workspace.ok(&format!("{train} -o old --paths.train old.csv"));
    let report = workspace.ok(&format!("{train} -o model --paths.train new.csv --from old"));
    assert!(report.contains("no example of \"lost\""), "{report}");
    assert_eq!(workspace.meta("model")["features"], workspace.meta("old")["features"]);
    assert!(workspace.score("model", "new.csv", "accuracy") > 0.9);
}

#[test]
fn what_does_not_fit_the_trained_folder_is_refused() {
    let workspace = Workspace::with_models();
    let train = "train text_classifier.cfg --paths.train texts.csv";
    workspace.ok(&format!("{train} -o old"));
    workspace.refuses(&format!("{train} -o old --from ./old"), "choose another output folder");
    workspace.write("one.csv", "text,label\nrain,ash\nsnow,ash\n");
    workspace.write("loud.csv", texts(50, 1).replace("sport", "Sport"));
    for (options, expected) in [
        ("--from absent", "training.start_from: absent: there is no model folder"),
        ("--from old --paths.train one.csv", "every example has the label \"ash\", so the model"),
        ("--from tagger", "expected a model of the task \"text_classifier\""),
        ("--from text", "train with text/config.cfg"),
        ("--from old --task.ngrams 3", "its features are not those of [task]"),
        ("--from old --paths.train loud.csv", "the new data has the label \"Sport\""),
    ] {
        workspace.refuses(&format!("{train} -o new {options}"), expected);
    }
}
