//! Classifying the rows of a table of numbers.

use crate::Workspace;

#[test]
fn digits_reach_96_percent_on_rows_that_training_never_read() {
    let workspace = Workspace::new();
    let table = workspace.text("digits.csv");
    let (header, rows) = table.split_once('\n').unwrap();
    let mut training_part = format!("{header}\n");
    let mut test_part = format!("{header}\n");
    for (number, row) in (1..).zip(rows.lines()) {
        let part = if number % 5 == 0 { &mut test_part } else { &mut training_part };
        *part += &format!("{row}\n");
    }
    workspace.write("rest.csv", training_part);
    workspace.write("test.csv", &test_part);
    workspace.ok("train digits.cfg --output model --paths.train rest.csv");
    let scores = workspace.scores("model", "test.csv");
    assert!(scores["accuracy"].as_f64() >= Some(0.96) && scores["total"] == 359, "{scores}");

    let predicted = workspace.ok("predict model test.csv");
    let row_pairs = predicted.lines().zip(test_part.lines()).skip(1);
    let unchanged = row_pairs.filter(|(predicted, gold)| predicted == gold).count();
    assert_eq!(scores["accuracy"], unchanged as f64 / 359.0);
}

#[test]
fn tables_read_alike_however_they_were_saved() {
    let workspace = Workspace::with_models();
    let cases = [
        ("x,y\n9,1\n1,9\n", "x,y,label\n9,1,wide\n1,9,tall\n"),
        (
            "\u{feff}X; y \r\n\r\n9;1\r\n;\r\n1;\"9\"",
            "X; y ;label\r\n\r\n9;1;wide\r\n;\r\n1;\"9\";tall\n",
        ),
        ("Label\ty\tx\n\t1\t9\n", "Label\ty\tx\nwide\t1\t9\n"),
        ("note,x,y\n\"a,\n\"\"b\"\"\",9e0,+1\n", "note,x,y,label\n\"a,\n\"\"b\"\"\",9e0,+1,wide\n"),
        ("x,y\r9,1\r", "x,y,label\r9,1,wide\r"),
        ("x,y\n", "x,y,label\n"),
    ];
    for (input, expected) in cases {
        assert_eq!(workspace.pipe("predict table", input), expected);
    }
}

#[test]
fn rows_before_a_bad_one_are_still_labelled() {
    let output = Workspace::with_models().run("predict table", b"x,y\n9,1\n1,oops\n");
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(output.stdout, b"x,y,label\n9,1,wide\n");
}

#[test]
fn standardizing_makes_the_unit_of_a_column_irrelevant() {
    let workspace = Workspace::new();
    let mut table = String::from("time,constant,label\n");
    for row in 0..200 {
        let milliseconds = 1_700_000_000_000u64 + row;
        let label = if row < 100 { "early" } else { "late" };
        table += &format!("{milliseconds},0.1,{label}\n");
    }
    workspace.write("times.csv", table);
    workspace.ok("train digits.cfg --output model --paths.train times.csv --task.standardize true");
    assert!(workspace.scores("model", "times.csv")["accuracy"].as_f64() > Some(0.9));
}

#[test]
fn unseen_labels_are_wrong_reported_and_shown_as_text() {
    let workspace = Workspace::with_models();
    workspace.write("new.csv", "x,y,label\n9,1,wide\n1,9,\u{1b}[2Jround\n");
    let scores = workspace.scores("table", "new.csv");
    assert_eq!(scores["accuracy"], 0.5);
    assert_eq!(scores["unseen_labels"][0], "\u{1b}[2Jround");

    let table = workspace.ok("evaluate table new.csv");
    assert!(table.contains("accuracy 50.00% of 2"), "{table}");
    assert!(table.contains("not seen in training"), "{table}");
    assert!(!table.contains('\u{1b}'), "{table}");
}
