//! Tables as they are published: with categories, text, gaps and ids, or with no header.

use serde_json::json;
use sinnet_train::{Answer, Record};

use crate::toy_data::passengers;
use crate::{Workspace, friedman};

const TRAIN: &str = "train table_classifier.cfg --output model --paths.train";
const QUICK: &str = "--training.max_epochs 1";

/// The names of the columns that a folder's model reads.
fn features(workspace: &Workspace) -> Vec<String> {
    let meta = workspace.meta("model");
    let columns = ["features", "word_features"].map(|key| meta[key].as_array().cloned());
    let columns = columns.into_iter().flatten().flatten();
    columns.map(|column| column["column"].as_str().unwrap().into()).collect()
}

#[test]
fn a_table_of_every_kind_of_column_needs_no_setting() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    workspace.write("train.csv", passengers(500, 1));
    workspace.write("test.csv", passengers(300, 2));
    let report = workspace.ok(&format!("{TRAIN} train.csv --training.max_epochs 30"));
    for note in [
        "Column Fare: numbers\n",
        "Column Age: numbers; ",
        "Column Sex: 2 categories (male, female)\n",
        "Column Port: 3 categories (S, ",
        "Column Name: text, with ",
        "Column PassengerId: left out, since it only numbers the rows\n",
        "Column Ticket: left out, since its words hardly ever repeat\n",
    ] {
        assert!(report.contains(note), "{report} lacks {note}");
    }
    assert!(workspace.score("model", "test.csv", "accuracy") > 0.97);

    let predictor = sinnet_train::load(workspace.path("model"))?;
    let probabilities = |age: &str, port: &str| {
        let row = format!(
            r#"{{"Name": "Dr Who", "Sex": "male", "Age": {age}, "Fare": 9, "Port": {port}}}"#
        );
        predictor.predict_proba([Record::Json(&row)]).unwrap()
    };
    let with_gaps = probabilities("null", "null");
    assert_eq!(probabilities("NaN", "\"Unheard of\""), with_gaps);
    assert_eq!(probabilities("\"N/A\"", "\"\""), with_gaps);
    assert_ne!(probabilities("null", "\"S\""), with_gaps);
    assert_eq!(probabilities("null", "\"s\""), probabilities("null", "\"S\""));

    let woman = r#"{"Name": "", "Sex": "female", "Age": 40, "Fare": null, "Port": "C"}"#;
    assert_eq!(predictor.predict([Record::Json(woman)])?, [Answer::Label("saved")]);
    let misspelt = woman.replace("Age", "Aeg");
    let error = predictor.predict([Record::Json(woman), Record::Json(&misspelt)]).unwrap_err();
    assert!(error.to_string().starts_with("<inputs>:2: key \"Age\" is missing"), "{error}");
    Ok(())
}

#[test]
fn the_config_overrules_what_the_cells_suggest() {
    let workspace = Workspace::new();
    workspace.write("ship.csv", passengers(60, 1));
    let train = format!("{TRAIN} ship.csv {QUICK}");
    workspace.ok(&format!(r#"{train} --task.exclude ["name","Fare"] --task.numbers PassengerId"#));
    assert_eq!(features(&workspace), ["Age", "PassengerId", "Port", "Sex"]);
    workspace.ok(&format!(r#"{train} --task.features ["Sex","Age"] --task.categories Age"#));
    assert_eq!(workspace.meta("model")["features"], json!([]));

    for (options, expected) in [
        ("--task.exclude Far", "column \"Far\" is missing; is \"Fare\" misspelt?"),
        ("--task.exclude Age --task.texts age", "column \"Age\" is in another list too"),
        ("--task.numbers Sex", "ship.csv:2: column 3 (\"Sex\"): expected a finite number"),
        ("--task.features [\"Ticket\"]", "no column is left to learn from"),
    ] {
        workspace.refuses(&format!("{train} {options}"), expected);
    }
}

#[test]
fn a_stray_word_among_numbers_is_an_error_with_a_remedy() {
    let workspace = Workspace::new();
    workspace.write("ship.csv", passengers(60, 1) + "61,Al,male,unknown,9,S,T,lost\n");
    let train = format!("{TRAIN} ship.csv {QUICK}");
    workspace.refuses(&train, "ship.csv:62: column 4 (\"Age\"): expected a finite number");
    workspace.refuses(&train, "add it to task.missing");
    workspace.ok(&format!("{train} --task.missing unknown"));
    assert_eq!(workspace.score("model", "ship.csv", "total"), 61.0);
}

#[test]
fn a_table_without_a_header_gives_the_model_of_one_with_it() {
    let workspace = Workspace::new();
    let table = passengers(80, 1);
    let rows = table.split_once('\n').unwrap().1;
    workspace.write("named.csv", format!("1,2,3,4,5,6,7,8\n{rows}"));
    workspace.write("bare.csv", rows);
    workspace.ok(&format!("{TRAIN} named.csv {QUICK} --task.label_column \"8\""));
    let expected = workspace.read("model/model.bin");

    workspace.refuses(&format!("{TRAIN} bare.csv"), "give columns by number");
    workspace.ok(&format!("{TRAIN} bare.csv {QUICK} --task.label_column 8"));
    assert!(workspace.read("model/model.bin") == expected);
    let answer = workspace.pipe("predict model", "1,Al,male,30,9.5,S,T\n");
    assert!(answer.starts_with("1,Al,male,30,9.5,S,T,") && answer.len() > 24, "{answer}");

    workspace.write("ship.csv", &table);
    workspace.refuses(&format!("{TRAIN} ship.csv --task.label_column 8"), "looks like a header");
}

#[test]
fn a_key_that_training_sometimes_lacked_may_be_absent() {
    let workspace = Workspace::new();
    let rows = "{\"x\": 1, \"label\": \"a\"}\n{\"x\": 2, \"note\": \"late\", \"label\": \"b\"}\n";
    workspace.write("rows.jsonl", rows.repeat(10));
    workspace.ok(&format!("{TRAIN} rows.jsonl"));
    assert_eq!(features(&workspace), ["x", "note"]);
    assert_eq!(workspace.pipe("predict model", "{\"x\": 1}\n"), "{\"x\": 1, \"label\": \"a\"}\n");
    workspace.write("new.csv", "x\n1\n");
    workspace.refuses("predict model new.csv", "column \"note\" is missing");
}

#[test]
fn a_missing_number_counts_as_the_mean() {
    let workspace = Workspace::with_models();
    workspace.write("gaps.csv", friedman(100, 1) + "1,1,1,1,1,NA\n");
    let train = format!("train table_regressor.cfg -o model --paths.train gaps.csv {QUICK}");
    let report = workspace.ok(&format!("{train} --task.standardize false"));
    assert!(report.contains("1 of 101 examples have no answer"), "{report}");
    assert_eq!(workspace.score("model", "gaps.csv", "unlabelled"), 1.0);

    for (model, key) in [("model", "fill"), ("regressor", "mean")] {
        let mean = &workspace.meta(model)["features"][0][key];
        let output = workspace
            .pipe(&format!("predict {model}"), &format!("a,b,c,d,e\n,1,1,1,1\n{mean},1,1,1,1\n"));
        let answers: Vec<&str> =
            output.lines().map(|row| row.rsplit(',').next().unwrap()).collect();
        assert!(answers[1] == answers[2] && mean.as_f64() > Some(0.4), "{output}");
    }

    // A stored model that does not standardize may not know the means.
    let mut meta = workspace.meta("model");
    meta["features"][0].as_object_mut().unwrap().remove("fill");
    workspace.write("model/meta.json", meta.to_string());
    workspace.write("new.csv", "a,b,c,d,e\n,1,1,1,1\n");
    workspace.refuses("predict model new.csv", "new.csv:2: column 1 (\"a\"): the value is missing");
}

#[test]
fn prices_dates_spellings_and_missing_labels_are_read_as_they_are_meant() {
    let workspace = Workspace::new();
    let mut table = String::from("price,share,sent,size,label\n");
    for row in 0..200 {
        let size = ["small", "large", "small", "large", "LARGE"][row % 5];
        let label = if row % 50 == 7 { "NA".into() } else { (row / 100).to_string() };
        let minute = row.max(5);
        table +=
            &format!("\"${row},000.50\",{} %,2024-05-01 08:{minute},{size},{label}\n", row % 9);
    }
    workspace.write("sales.csv", table.replace("$0,000", "$0"));
    let report = workspace.ok(&format!("{TRAIN} sales.csv"));
    for note in [
        "2 labels: 0, 1\n",
        "4 of 200 examples have no answer",
        "Column price: numbers in $\n",
        "Column share: numbers in %\n",
        "Column size: 2 categories (large, small)\n",
        "Column sent: left out",
    ] {
        assert!(report.contains(note), "{report} lacks {note}");
    }
    let output =
        workspace.pipe("predict model", "price,share,size\n-$5,1%,small\n190000,1,small\n");
    assert_eq!(output, "price,share,size,label\n-$5,1%,small,0\n190000,1,small,1\n");

    workspace.write("ship.csv", passengers(40, 1).replacen(",lost\n", ",NA\n", 2));
    let train = format!("{TRAIN} ship.csv {QUICK}");
    assert!(workspace.ok(&train).contains("\"NA\" is learnt as a label"));
    assert!(workspace.ok(&format!("{train} --task.missing NA")).contains("2 labels: lost, saved"));
}
