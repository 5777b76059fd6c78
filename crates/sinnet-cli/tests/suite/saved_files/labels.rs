//! Labels come back as training saw them, and two files must spell them alike.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::Workspace;

#[test]
fn json_labels_keep_the_type_that_training_saw() {
    let workspace = Workspace::new();
    let cases = [
        ("table_classifier.cfg", ["\"1.1\"", "\"1.10\"", "\"A1\""]),
        ("table_classifier.cfg", ["\"1\"", "\"2\"", "\"true\""]),
        ("table_classifier.cfg", ["1", "2.5", "true"]),
        (
            "text_ngrams.cfg --task.text_column x --model.*.scores.length 999",
            ["\"1\"", "\"2\"", "\"3\""],
        ),
    ];
    for (number, (config, labels)) in cases.into_iter().enumerate() {
        let mut rows = String::new();
        for (x, label) in labels.iter().enumerate() {
            rows += &format!("{{\"x\": {x}, \"label\": {label}}}\n");
        }
        workspace.write("data.jsonl", rows.repeat(20));
        workspace.ok(&format!(
            "train {config} -o m{number} --paths.train data.jsonl --training.max_epochs 3 \
             --training.batch_size 2 --training.optimizer.use_averages false"
        ));
        let output =
            workspace.pipe(&format!("predict m{number}"), "{\"x\": 0}\n{\"x\": 1}\n{\"x\": 2}\n");
        let written: BTreeSet<String> =
            output.lines().map(|line| line.parse::<Json>().unwrap()["label"].to_string()).collect();
        let seen_in_training = labels.map(str::to_owned).into();
        assert!(written.len() > 1 && written.is_subset(&seen_in_training), "{written:?}");
    }
}

#[test]
fn labels_of_unknown_type_are_numbers_only_if_all_are_different_numbers() {
    let workspace = Workspace::with_models();
    let meta = workspace.text("table/meta.json");
    for (tall, wide, expected) in [("1", "2", "1"), ("1.1", "1.10", "\"1.1\""), ("1", "A", "\"1\"")]
    {
        workspace.write("table/meta.json", meta.replace("tall", tall).replace("wide", wide));
        assert_eq!(
            workspace.pipe("predict table", "{\"x\": 1, \"y\": 9}"),
            format!("{{\"x\": 1, \"y\": 9, \"label\": {expected}}}\n")
        );
    }
}

#[test]
fn a_development_file_that_spells_its_labels_otherwise_is_refused() {
    let workspace = Workspace::new();
    workspace.write("train.csv", "x,label\n1,0\n2,1\n3,other\n");
    let train = "train table_classifier.cfg -o model --paths.train train.csv --paths.dev dev.csv \
        --training.max_epochs 1";
    let cases = [
        (
            "1,0.0\n2,1.0\n",
            r#"dev.csv: none of the development labels "0.0", "1.0" is among the training labels "0", "1", "other""#,
        ),
        ("1,0.0\n3,other\n", r#"the label "0.0" where the training data has "0""#),
        ("1,0\n3,Other\n", r#"the label "Other" where the training data has "other""#),
    ];
    for (rows, expected) in cases {
        workspace.write("dev.csv", format!("x,label\n{rows}"));
        workspace.refuses(train, expected);
    }
    // A rare label that training lacks is no such slip.
    workspace.write("dev.csv", "x,label\n1,0\n4,rare\n");
    workspace.ok(train);

    workspace.write("unique.csv", "x,label\n1,a\n2,b\n3,c\n4,d\n5,e\n");
    workspace.refuses(
        "train table_classifier.cfg -o other --paths.train unique.csv",
        "unique.csv: no label occurs twice",
    );
}

#[test]
fn a_random_split_may_part_labels_that_look_alike() {
    let workspace = Workspace::new();
    let common_rows = "1,A\n2,B\n".repeat(10);
    workspace.write("data.csv", format!("x,label\n{common_rows}3,1.1\n4,1.10\n"));
    for seed in 0..4 {
        workspace.ok(&format!(
            "train table_classifier.cfg -o model --paths.train data.csv --training.max_epochs 1 \
             --training.dev_fraction 0.5 --training.seed {seed}"
        ));
    }
}
