//! A number means the same whichever rows surround it.

use crate::Workspace;

/// Trains `model` on a German table whose target is a tenth of `x`. Only its last row has a comma.
fn train_on_german_table(workspace: &Workspace) {
    let row = |x: usize| format!("{}.{:03}\t2\t{}\n", x / 1000, x % 1000, x / 10);
    let rows: String = (0..1200).map(|index| row(1000 + 7 * index)).collect();
    workspace.write("german.tsv", format!("x\ty\ttarget\n{rows}900\t2,5\t90\n"));
    workspace
        .ok("train table_regressor.cfg -o model --paths.train german.tsv --training.max_epochs 3");
}

/// The prediction for the first of some rows, as it is written.
fn first_answer(workspace: &Workspace, model: &str, rows: &str) -> String {
    let output = workspace.pipe(&format!("predict {model}"), &format!("x\ty\n{rows}"));
    output.lines().nth(1).unwrap().rsplit('\t').next().unwrap().to_owned()
}

#[test]
fn the_decimal_mark_of_the_training_file_settles_a_doubt() {
    let workspace = Workspace::new();
    train_on_german_table(&workspace);
    let alone = first_answer(&workspace, "model", "8.500\t2\n");
    assert_eq!(alone, first_answer(&workspace, "model", "8.500\t2\n1,5\t2\n"));
    assert_eq!(alone, first_answer(&workspace, "model", "8500\t2\n"));
    let number: f64 = alone.replace(',', ".").parse().unwrap();
    assert!((number - 850.0).abs() < 100.0, "{alone}");
    assert_eq!(workspace.scores("model", "german.tsv")["total"], 1201);

    // Commas between cells speak for a decimal point, so another number must tell.
    workspace.write("bad", "x,y\n8.500,2\n");
    workspace.refuses("predict model bad", "could be 8.5 or 8500, and no other number tells which");
    let confirmed = workspace.pipe("predict model", "x,y\n8.500,2\n\"1,5\",2\n");
    assert!(confirmed.contains(&format!("8.500,2,\"{alone}\"")), "{confirmed}");

    // A file that shows another mark is never read against it.
    workspace.write("bad", "x\ty\n8.500\t2\n1.5\t2\n");
    workspace.refuses(
        "predict model bad",
        "bad:3: column 1 (\"x\"): \"1.5\" has a decimal point, but a number on line 2",
    );
    workspace.write("bad", "x\ty\n1.5\t2\n8.500\t2\n");
    workspace.refuses(
        "predict model bad",
        "bad:3: column 1 (\"x\"): \"8.500\" could be 8.5 or 8500, and line 2 has a decimal point",
    );
}

#[test]
fn without_a_recorded_mark_a_doubtful_number_has_one_answer_or_an_error() {
    let workspace = Workspace::with_models();
    assert_eq!(first_answer(&workspace, "table", "1.000\t9\n"), "tall");
    assert_eq!(first_answer(&workspace, "table", "1.000\t9\n0.5\t9\n"), "tall");
    assert_eq!(first_answer(&workspace, "table", "1,000\t9\n0.5\t9\n"), "wide");
    // The row itself shows that it means a thousand.
    assert_eq!(first_answer(&workspace, "table", "1.000\t9,5\n"), "wide");
    let cases = [
        ("x\ty\n1.000\t9\n0,5\t9\n", "bad:3: column 1 (\"x\"): \"0,5\" has a decimal comma"),
        ("x\ty\n0,5\t9\n1.000\t9\n", "bad:3: column 1 (\"x\"): \"1.000\" could be 1 or 1000"),
        ("x;y\n1.000;9\n0.5;9\n", "bad:2: column 1 (\"x\"): \"1.000\" could be 1 or 1000"),
        ("x\ty\n0,5\t9\n1,000\t9\n", "bad:3: column 1 (\"x\"): \"1,000\" could be 1000 or 1"),
    ];
    for (content, expected) in cases {
        workspace.write("bad", content);
        workspace.refuses("predict table bad", expected);
    }

    let meta = workspace.text("table/meta.json");
    workspace.write("table/meta.json", meta.replacen('{', "{\"decimal_mark\": \"comma\",", 1));
    assert_eq!(first_answer(&workspace, "table", "1.000\t9\n"), "wide");
}
