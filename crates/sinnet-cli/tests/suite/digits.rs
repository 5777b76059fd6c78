use crate::Workspace;

#[test]
fn digits_reach_96_percent_on_rows_that_training_never_read() {
    let workspace = Workspace::new();
    let table = workspace.text("digits.csv");
    let part = |is_test: bool| {
        let rows =
            table.lines().enumerate().filter(|&(row, _)| row == 0 || (row % 5 == 0) == is_test);
        rows.map(|(_, row)| format!("{row}\n")).collect::<String>()
    };
    workspace.write("rest.csv", part(false));
    workspace.write("test.csv", part(true));
    workspace.ok("train digits.cfg --output model --paths.train rest.csv");
    let scores = workspace.scores("model", "test.csv");
    assert!(scores["accuracy"].as_f64() >= Some(0.96) && scores["total"] == 359, "{scores}");

    let predicted = workspace.ok("predict model test.csv");
    let unchanged = predicted
        .lines()
        .zip(part(true).lines())
        .skip(1)
        .filter(|(ours, gold)| ours == gold)
        .count();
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
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(2), &b"x,y,label\n9,1,wide\n"[..])
    );
}

#[test]
fn standardizing_makes_the_unit_of_a_column_irrelevant() {
    let workspace = Workspace::new();
    let rows = (0..200).map(|n| {
        format!("{},0.1,{}\n", 1_700_000_000_000u64 + n, if n < 100 { "early" } else { "late" })
    });
    workspace.write("times.csv", format!("time,constant,label\n{}", rows.collect::<String>()));
    workspace.ok("train digits.cfg --output model --paths.train times.csv --task.standardize true");
    assert!(workspace.scores("model", "times.csv")["accuracy"].as_f64() > Some(0.9));
}

#[test]
fn unseen_labels_are_wrong_reported_and_shown_as_text() {
    let workspace = Workspace::with_models();
    workspace.write("new.csv", "x,y,label\n9,1,wide\n1,9,\u{1b}[2Jround\n");
    let scores = workspace.scores("table", "new.csv");
    assert_eq!(
        (&scores["accuracy"], &scores["unseen_labels"][0]),
        (&0.5.into(), &"\u{1b}[2Jround".into())
    );
    let table = workspace.ok("evaluate table new.csv");
    assert!(
        table.contains("accuracy 50.00% of 2")
            && table.contains("not seen in training")
            && !table.contains('\u{1b}')
    );
}
