//! Each example config, trained through the command.

use std::collections::BTreeSet;

use crate::{Workspace, friedman, repository, texts};

#[test]
fn each_example_beats_its_baseline_by_far_on_new_data() {
    let workspace = Workspace::new();
    workspace.write("new_texts.csv", texts(200, 2));
    workspace.write("new_table.csv", friedman(200, 2));
    let digits = workspace.text("digits.csv");
    let (header, rows) = digits.split_once('\n').unwrap();
    let rows: Vec<&str> = rows.lines().collect();
    workspace.write("some_digits.csv", format!("{header}\n{}", rows[300..].join("\n")));
    workspace.write("new_digits.csv", format!("{header}\n{}", rows[..300].join("\n")));
    let cases = [
        ("tagger", "train.conllu --training.max_epochs 3", "dev.conllu"),
        ("tagger_bilstm", "train.conllu --training.max_epochs 5", "dev.conllu"),
        ("text_classifier", "texts.csv", "new_texts.csv"),
        ("text_ngrams", "texts.csv", "new_texts.csv"),
        ("digits", "some_digits.csv", "new_digits.csv"),
        ("table_classifier", "some_digits.csv", "new_digits.csv"),
        ("table_regressor", "table.csv", "new_table.csv"),
    ];
    for (name, training, test) in cases {
        workspace.ok(&format!("train {name}.cfg --output {name} --paths.train {training}"));
        let scores = workspace.scores(name, test);
        // Guessing the mean gives an R² of zero.
        let supports = scores["labels"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(_, label)| label["support"].as_f64().unwrap());
        let baseline = supports.fold(0.0, f64::max) / scores["total"].as_f64().unwrap();
        let score = scores["accuracy"].as_f64().or(scores["r2"].as_f64()).unwrap();
        assert!(score > 0.9 && baseline < 0.45, "{name}: {score} against {baseline}");
    }
    let files = std::fs::read_dir(repository("examples")).unwrap().flatten();
    let configs: BTreeSet<_> = files
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".cfg")?.to_owned()))
        .collect();
    assert_eq!(configs, cases.map(|(name, ..)| name.to_owned()).into());
}

#[test]
fn init_writes_each_example_and_overwrites_nothing() {
    let workspace = Workspace::new();
    for name in [
        "tagger",
        "tagger_bilstm",
        "text_classifier",
        "text_ngrams",
        "table_classifier",
        "table_regressor",
    ] {
        assert_eq!(workspace.ok(&format!("init {name}")), workspace.text(&format!("{name}.cfg")));
    }
    workspace.ok("init text-ngrams --output mine.cfg");
    workspace.refuses("init tagger --output mine.cfg", "mine.cfg: ");
    assert_eq!(workspace.text("mine.cfg"), workspace.text("text_ngrams.cfg"));
}

#[test]
fn a_regression_answers_in_the_unit_of_its_target() {
    let workspace = Workspace::with_models();
    workspace.write("new.csv", friedman(50, 3));
    let last = |table: &str| {
        table
            .lines()
            .skip(1)
            .map(|row| row.rsplit(',').next().unwrap().parse().unwrap())
            .collect::<Vec<f64>>()
    };
    let (actual, predicted) =
        (last(&workspace.text("new.csv")), last(&workspace.ok("predict regressor new.csv")));
    let error = actual
        .iter()
        .zip(predicted)
        .map(|(actual, predicted)| (actual - predicted).abs())
        .sum::<f64>()
        / 50.0;
    let scores = workspace.scores("regressor", "new.csv");
    assert!(
        error < 2.0 && (scores["mae"].as_f64().unwrap() - error).abs() < 1e-5,
        "{error} and {scores}"
    );
    assert!(workspace.ok("evaluate regressor new.csv").contains("RMSE"));
    workspace.refuses(
        "train table_regressor.cfg -o m --paths.train table.csv --model.*.output.nO 2",
        "the model's output to have one column",
    );
}
