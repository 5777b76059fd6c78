//! The default text classifier: the layouts that it reads, and what it writes.

use std::fs;

use serde_json::{Value as Json, json};
use sinnet_train::{Answer, Record};

use crate::toy_data::text_rows;
use crate::{Workspace, texts};

const TRAIN: &str = "train text_classifier.cfg --output model --paths.train";

fn trained() -> Workspace {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} texts.csv"));
    workspace
}

/// The toy texts, each written by `line` from its text and its label.
fn written(line: impl Fn(&str, &str) -> String) -> String {
    text_rows(300, 1).iter().map(|(text, label)| line(text, label) + "\n").collect()
}

#[test]
fn every_layout_of_the_same_texts_gives_the_same_model() {
    let workspace = trained();
    let expected = workspace.read("model/model.bin");
    let in_two_columns = |text: &str, label: &str| {
        let (title, body) = text.split_once(' ').unwrap_or((text, ""));
        format!("\"{label}\",\"{title}\",\"{body}\"")
    };
    let cases = [
        ("a.txt", written(|text, label| format!("__label__{label} {text}")), ""),
        ("a.jsonl", written(|text, label| json!({"text": text, "label": label}).to_string()), ""),
        ("b.jsonl", written(|text, label| json!({"text": text, "label": [label]}).to_string()), ""),
        (
            "a.csv",
            written(|text, label| format!("\"{label}\",\"{text}\"")),
            "--task.label_column 1",
        ),
        ("b.csv", written(in_two_columns), "--task.label_column 1"),
        ("c.csv", written(in_two_columns), "--task.label_column 1 --task.text_column [2,3]"),
        (
            "d.csv",
            format!("label,title,body\n{}", written(in_two_columns)),
            r#"--task.text_column ["title","body"]"#,
        ),
    ];
    for (name, content, options) in cases {
        workspace.write(name, content);
        workspace.ok(&format!("{TRAIN} {name} {options}"));
        assert!(workspace.read("model/model.bin") == expected, "{name}");
        assert_eq!(workspace.score("model", name, "total"), 300.0, "{name}");
    }
}

#[test]
fn a_file_without_a_header_gets_advice_that_works() {
    let workspace = Workspace::new();
    workspace.write("news.csv", written(|text, label| format!("\"{label}\",\"{text}\"")));
    workspace.refuses(&format!("{TRAIN} news.csv"), "by number, as in `--task.label_column 1`");
    workspace.ok(&format!("{TRAIN} news.csv --task.label_column 1"));
    assert_eq!(
        workspace.pipe("predict model", "\"?\",\"a late goal\"\n"),
        "sport,\"a late goal\"\n"
    );
    assert_eq!(workspace.pipe("predict model", "a late goal\n"), "sport\ta late goal\n");
    // A word before a comma is no label's cell, which would be overwritten.
    assert_eq!(workspace.pipe("predict model", "Soup,please\n"), "food\tSoup,please\n");
    assert_eq!(workspace.pipe("predict model", "money,soup\n"), "food,soup\n");

    workspace.refuses(
        &format!("{TRAIN} texts.csv --task.label_column 2"),
        "texts.csv:1: this line looks like a header",
    );
    workspace.refuses(&format!("{TRAIN} news.csv --task.text_column 2"), "or all by number");
}

#[test]
fn a_folder_for_each_label_trains_and_predicts() {
    let workspace = Workspace::new();
    for (index, (text, label)) in text_rows(90, 1).into_iter().enumerate() {
        fs::create_dir_all(workspace.path(&format!("topics/{label}"))).unwrap();
        workspace.write(&format!("topics/{label}/{index}.txt"), text);
    }
    workspace.write("topics/README", "Toy texts");
    assert!(workspace.ok(&format!("{TRAIN} topics")).contains("skipped, such as topics/README"));
    assert!(workspace.score("model", "topics", "accuracy") > 0.95);

    fs::create_dir(workspace.path("new")).unwrap();
    workspace.write("new/a.txt", "hot\nsoup");
    workspace.write("new/b.txt", "the referee");
    assert_eq!(workspace.ok("predict model new"), "food\tnew/a.txt\nsport\tnew/b.txt\n");
}

#[test]
fn every_row_gets_an_answer_even_if_its_text_is_empty() {
    let workspace = Workspace::with_models();
    workspace.ok(&format!("{TRAIN} texts.csv"));
    let labels = ["food", "money", "sport"];
    for model in ["model", "text", "ngrams"] {
        let predict = |input| workspace.pipe(&format!("predict {model}"), input);
        for input in ["id,text\n1,\n2,soup\n", "text\n\"\"\nsoup\n"] {
            let output = predict(input);
            let answers: Vec<&str> =
                output.lines().map(|row| row.rsplit(',').next().unwrap()).collect();
            assert!(labels.contains(&answers[1]) && answers[2..] == ["food"], "{model}: {output}");
        }
        let output = predict("\n  \nsoup\n");
        assert!(output.lines().count() == 3 && output.ends_with("food\tsoup\n"), "{output}");
        assert_eq!(predict("{\"text\": null}\n{\"text\": NaN}\n").matches("label").count(), 2);
    }
}

#[test]
fn rows_without_a_label_are_counted_and_not_learnt() {
    let workspace = trained();
    let expected = workspace.read("model/model.bin");
    workspace.write("gaps.csv", texts(300, 1) + "soup,\ngoal,\n");
    assert!(
        workspace.ok(&format!("{TRAIN} gaps.csv")).contains("2 of 302 examples have no answer")
    );
    assert!(workspace.read("model/model.bin") == expected);
    assert_eq!(workspace.score("model", "gaps.csv", "unlabelled"), 2.0);
}

#[test]
fn top_ranks_the_probabilities_of_the_predictor() -> sinnet::Result<()> {
    let workspace = trained();
    let predictor = sinnet_train::load(workspace.path("model"))?;
    let text = "soup soup goal";
    let [food, money, sport] = predictor.predict_proba([text])?.to_vec::<f32>()?[..] else {
        panic!("there are three labels");
    };
    assert!(food > sport && sport > money && (food + sport + money - 1.0).abs() < 1e-5);
    let row = Record::Json(r#"{"id": 1, "text": "soup soup goal"}"#);
    assert_eq!(predictor.predict([row])?, [Answer::Label("food")]);

    let top = |input: String| workspace.pipe("predict model --top 2", &input);
    assert_eq!(top(format!("{text}\n")), format!("food\t{food:.4}\tsport\t{sport:.4}\t{text}\n"));
    assert_eq!(
        top(format!("text\n{text}\n")),
        format!(
            "text,label,label_score,label_2,label_2_score\n{text},food,{food:.4},sport,{sport:.4}\n"
        )
    );
    let object: Json = top(json!({"text": text}).to_string()).parse().unwrap();
    assert!(object["label_2"] == "sport" && object["label_2_score"].is_f64(), "{object}");
    assert_eq!(workspace.pipe("predict model --top 9", "soup\n").matches('\t').count(), 6);
    Ok(())
}

/// Texts that join any number of the toy topics, each written by `line`.
fn with_several_labels(seed: u64, line: impl Fn(&str, &[&str]) -> String) -> String {
    let rows = text_rows(900, seed);
    let mut file = String::new();
    for (index, group) in rows.chunks(2).enumerate() {
        let parts = &group[..index % 3];
        let mut words = vec!["today"];
        words.extend(parts.iter().map(|(text, _)| text.as_str()));
        let labels: Vec<&str> = parts.iter().map(|(_, label)| label.as_str()).collect();
        file += &(line(&words.join(" "), &labels) + "\n");
    }
    file
}

#[test]
fn a_text_may_have_several_labels_or_none() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let as_json = |text: &str, labels: &[&str]| json!({"text": text, "label": labels}).to_string();
    workspace.write("train.jsonl", with_several_labels(1, as_json));
    workspace.write("test.jsonl", with_several_labels(2, as_json));
    workspace.ok(&format!("{TRAIN} train.jsonl"));
    let expected = workspace.read("model/model.bin");
    assert!(workspace.score("model", "test.jsonl", "micro_f1") > 0.97);
    let predictor = sinnet_train::load(workspace.path("model"))?;
    let answers = predictor.predict(["today", "we saw soup"])?;
    assert_eq!(answers, [Answer::Labels(vec![]), Answer::Labels(vec!["food"])]);
    assert_eq!(workspace.pipe("predict model", "__label__x soup\n"), "__label__food soup\n");

    // What `predict` writes is read back as it was meant.
    workspace.write("answers.csv", workspace.pipe("predict model", "text\nsoup bank\ntoday\n"));
    let scores = workspace.scores("model", "answers.csv");
    assert!(scores["accuracy"] == 1.0 && scores["labels"]["money"]["support"] == 1, "{scores}");

    let as_python = |text: &str, labels: &[&str]| {
        format!("\"{text}\",\"{}\"", format!("{labels:?}").replace('"', "'"))
    };
    let separated = |text: &str, labels: &[&str]| format!("\"{text}\",{}", labels.join(" | "));
    for (rows, option) in [
        (with_several_labels(1, as_python), ""),
        (with_several_labels(1, separated), "--task.label_separator |"),
    ] {
        workspace.write("train.csv", format!("text,label\n{rows}"));
        workspace.ok(&format!("{TRAIN} train.csv {option}"));
        assert!(workspace.read("model/model.bin") == expected, "{option}");
    }
    assert_eq!(workspace.pipe("predict model", "soup soup bank\n"), "food|money\tsoup soup bank\n");
    workspace.refuses(
        "train text_cnn.cfg -o other --paths.train train.jsonl",
        "the model must end in `sinnet.Probabilities.v1`",
    );
    Ok(())
}

#[test]
fn ranges_are_labels_and_not_lists() {
    let workspace = Workspace::new();
    workspace.write(
        "bins.csv",
        format!("text,label\n{}", "low,\"[0, 5]\"\nhigh,\"[5, 9]\"\n".repeat(9)),
    );
    workspace.ok(&format!("{TRAIN} bins.csv"));
    assert_eq!(workspace.meta("model")["labels"], json!(["[0, 5]", "[5, 9]"]));
}

#[test]
fn rare_labels_are_learnt_by_both_linear_configs() {
    let workspace = Workspace::new();
    let rare =
        ["we saw rain", "the rain today", "a very rain", "rain !", "rain , we saw", "the rain"];
    let rows: String = rare.map(|text| format!("\"{text}\",weather\n")).concat();
    workspace.write("rare.csv", texts(600, 1) + &rows);
    for config in [
        "text_classifier.cfg",
        "text_ngrams.cfg --training.dev_fraction 0 --model.*.scores.length 4096",
    ] {
        workspace.ok(&format!("train {config} -o model --paths.train rare.csv"));
        assert_eq!(workspace.pipe("predict model", "very rain\n"), "weather\tvery rain\n");
    }
}

#[test]
fn a_damaged_vocabulary_is_refused() {
    let workspace = trained();
    let whole = workspace.text("model/vocabulary.tsv");
    let lines: Vec<&str> = whole.split_inclusive('\n').collect();
    let cases = [
        (lines[..9].concat(), "a vocabulary with a line for each of the"),
        (whole.clone() + lines[1], "is listed twice"),
        (whole.replacen("\t", " ", 3), "vocabulary.tsv: line 1: expected a kind"),
        (lines[1..].concat(), "vocabulary.tsv: line 1: expected a kind"),
        (whole.clone() + "words\tx\tNaN\n", "expected a kind, an n-gram and a weight"),
    ];
    for (content, expected) in cases {
        workspace.write("model/vocabulary.tsv", content);
        workspace.refuses("predict model texts.csv", expected);
    }
}

#[test]
fn wrong_settings_for_texts_are_named() {
    let workspace = Workspace::with_models();
    for (options, expected) in [
        ("--task.weighting idf", "unknown weighting \"idf\""),
        ("--task.weighting null", "task.char_ngrams: this needs task.weighting"),
        ("--task.char_ngrams [5,3]", "the fewest and the most characters"),
        ("--task.features [\"lower\"]", "with task.weighting, the features are n-grams"),
        ("--task.label_column 0", "a column's name, or its number from 1 on"),
        (
            "--model.*.probabilities.@layers softmax_activation.v1",
            "training.calibrate: the model must",
        ),
    ] {
        workspace.refuses(&format!("{TRAIN} texts.csv {options}"), expected);
    }
    for model in ["tagger", "regressor"] {
        workspace.refuses(&format!("predict {model} --top 2"), "--top: only a classifier");
    }
}
