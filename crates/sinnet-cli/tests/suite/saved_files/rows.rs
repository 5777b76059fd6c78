//! No row is dropped, merged with another or changed.

use crate::{Workspace, friedman};

/// Thirty rows of `label` and `text`.
fn plain_rows(delimiter: char) -> String {
    format!("food{delimiter}soup\n").repeat(30)
}

#[test]
fn a_quote_in_tsv_may_be_part_of_the_text() {
    let workspace = Workspace::with_models();
    let rows = plain_rows('\t');
    let table = format!(
        "label\ttext\nfood\t\"Hi soup\n{rows}food\t\"soup\" she said\nfood\ta 5\" soup\nfood\t\"soup\n"
    );
    workspace.write("messages.tsv", &table);
    assert_eq!(workspace.scores("ngrams", "messages.tsv")["total"], 34);
    assert_eq!(workspace.ok("predict ngrams messages.tsv"), table);
    assert_eq!(
        workspace.pipe("predict ngrams", "text\tnote\n\"soup\tbye\"\n"),
        "text\tnote\tlabel\n\"soup\tbye\"\tfood\n"
    );
}

#[test]
fn two_stray_quotes_never_swallow_the_rows_between_them() {
    let workspace = Workspace::with_models();
    let tabs = plain_rows('\t');
    let commas = plain_rows(',');
    let single = "soup\n".repeat(30);
    let cases = [
        ("a.tsv", format!("label\ttext\nfood\t\"Hi there\n{tabs}food\tbye now\"\n"), 33),
        ("b.tsv", "label\ttext\nfood\t\"Hi there\n\nfood\tbye now\"\n".to_owned(), 4),
        ("c.tsv", format!("label\ttext\nfood\t\"Hi there\n{tabs}broken\nfood\tbye now\"\n"), 34),
        ("d.tsv", format!("text\n\"Hi there\n{single}bye now\"\n"), 33),
        ("e.txt", format!("text\n\"Hi there\n{single}bye now\"\n"), 33),
        ("f.csv", format!("label,text\nfood,\"Hi there\n{commas}food,bye now\"\n"), 33),
        ("g.csv", format!("label,text\nfood,\"Hi there\n{commas}\nfood,bye now\"\n"), 34),
        ("h.txt", "text\n\"Hi there\n\nsoup\nbye now\"\n".to_owned(), 5),
        ("i.tsv", "id\ttext\n1\t\"Hi there\n2\tsoup\textra\n3\tbye now\"\n".to_owned(), 4),
    ];
    for (name, table, last_line) in cases {
        workspace.write(name, table);
        workspace.refuses(
            &format!("predict ngrams {name}"),
            &format!("{name}:2: a quote opens here and closes on line {last_line}"),
        );
    }
    // The remedy that the message gives.
    let table = format!("label\ttext\nfood\t\"\"\"Hi there\"\n{tabs}food\tbye now\"\n");
    workspace.write("mended.tsv", table);
    assert_eq!(workspace.scores("ngrams", "mended.tsv")["total"], 32);
}

#[test]
fn properly_quoted_cells_are_one_cell() {
    let workspace = Workspace::with_models();
    let long = "soup\n".repeat(30);
    let tables = [
        ("a.tsv", "label\ttext\n\"food\"\t\"soup,\nand \"\"soup\"\"\"\n".to_owned()),
        ("b.tsv", format!("text\tlabel\n\"a\tsoup\n{long}\"\t\"food\"\n")),
        ("c.csv", "text,label\n\"soup,\nsoup\",food\n".to_owned()),
    ];
    for (name, table) in tables {
        workspace.write(name, table);
        let scores = workspace.scores("ngrams", name);
        assert_eq!([&scores["total"], &scores["accuracy"]], [1.0, 1.0], "{name}");
    }
    workspace.write("single.csv", format!("text\n\"{long}end\"\n"));
    let output = workspace.ok("predict ngrams single.csv");
    assert_eq!(output, format!("text,label\n\"{long}end\",food\n"));
}

#[test]
fn a_header_cell_may_span_lines() {
    let workspace = Workspace::with_models();
    for delimiter in [",", ";", "\t"] {
        let input = "Title\n\"sent\nat\",text\n9:00,soup\n".replace(',', delimiter);
        let expected = "Title\n\"sent\nat\",text,label\n9:00,soup,food\n".replace(',', delimiter);
        assert_eq!(workspace.pipe("predict ngrams", &input), expected);
    }
}

#[test]
fn cells_that_are_not_predicted_keep_their_bytes() {
    let workspace = Workspace::with_models();
    let row = "\"soup\r\nsoup\rsoup\n\", \"007\" ,cafe\u{301},5\" nail";
    let input = format!("\"text\",id,a,b\r\n{row}\r\n\" \",\" \",,\r\n");
    let expected = format!("\"text\",id,a,b,label\r\n{row},food\r\n\" \",\" \",,\r\n");
    assert_eq!(workspace.pipe("predict ngrams", &input), expected);
}

#[test]
fn a_single_column_has_one_cell_on_each_line() {
    let workspace = Workspace::with_models();
    let input = "text\nHello, where is my bank?\n\nsoup; soup\n";
    workspace.write("one.tsv", input);
    assert_eq!(
        workspace.ok("predict ngrams one.tsv"),
        "text\tlabel\nHello, where is my bank?\tmoney\n\nsoup; soup\tfood\n"
    );
    assert_eq!(
        workspace.pipe("predict ngrams", input),
        "text,label\n\"Hello, where is my bank?\",money\n\nsoup; soup,food\n"
    );
    assert_eq!(
        workspace.pipe("predict ngrams", "sep=,\ntext\nsoup"),
        "sep=,\ntext,label\nsoup,food\n"
    );
    assert_eq!(
        workspace.pipe("predict ngrams", "text\nsoup, text, soup\n"),
        "text,label\n\"soup, text, soup\",food\n"
    );
}

#[test]
fn an_index_beside_a_single_column_is_no_part_of_the_text() {
    let workspace = Workspace::with_models();
    for delimiter in [",", ";", "\t"] {
        let input = ",text\n0,soup\n".replace(',', delimiter);
        let expected = ",text,label\n0,soup,food\n".replace(',', delimiter);
        assert_eq!(workspace.pipe("predict ngrams", &input), expected);
    }
}

#[test]
fn what_may_be_a_row_is_never_passed_over() {
    let workspace = Workspace::with_models();
    let cases = [
        ("soup\ntext\ngoal\n", "bad:1: this line may be data, but the header is line 2"),
        ("1,soup,\nid,text,note\n2,goal,x\n", "bad:1: this line may be data"),
        ("Text\n\nid,text\n1,soup\n", "bad:3: this line may be the header, but so may line 1"),
        ("id,text\n1,soup\ntext,id\ngoal,2\n", "bad:3: the header is repeated here"),
    ];
    for (content, expected) in cases {
        workspace.write("bad", content);
        workspace.refuses("predict ngrams bad", expected);
    }
}

#[test]
fn json_values_that_are_not_read_pass_through() {
    let workspace = Workspace::with_models();
    let entries = r#""score": NaN, "range": [-Infinity, Infinity], "note": "NaN \" Infinity \\", "id": 123456789012345678901234567890, "id": 1E+2, "text": "soup""#;
    assert_eq!(
        workspace.pipe("predict ngrams", &format!("{{{entries}}}\n")),
        format!("{{{entries}, \"label\": \"food\"}}\n")
    );
    workspace.write("bad", r#"{"text": "soup", "label": Infinity}"#);
    workspace.refuses(
        "evaluate ngrams bad",
        "bad:1: key \"label\": expected text or a finite number, got Infinity",
    );
}

#[test]
fn the_index_that_pandas_writes_is_no_feature() {
    let workspace = Workspace::new();
    let train = |folder: &str, table: &str| {
        workspace.write("data.csv", table);
        workspace.ok(&format!(
            "train table_regressor.cfg -o {folder} --paths.train data.csv --training.max_epochs 1"
        ));
        workspace.read(&format!("{folder}/model.bin"))
    };
    let table = friedman(20, 1);
    let (header, rows) = table.split_once('\n').unwrap();
    let rows: String =
        rows.lines().zip(0..).map(|(row, index)| format!("{index},{row}\n")).collect();
    assert!(train("indexed", &format!(",{header}\n{rows}")) == train("plain", &table));
}

/// Searching the names once for each column would take minutes here.
#[test]
fn very_wide_rows_are_read() {
    let workspace = Workspace::new();
    let names: Vec<String> = (0..20_000).map(|column| format!("c{column}")).collect();
    let reversed_names: Vec<String> = names.iter().rev().cloned().collect();
    let object = |label: usize, names: &[String]| {
        let entries: String = names.iter().map(|name| format!("\"{name}\": {label}, ")).collect();
        format!("{{{entries}\"label\": {label}}}\n")
    };
    let ones = "1,".repeat(names.len());
    workspace.write("wide.csv", format!("{},label\n{ones}0\n{ones}1\n", names.join(",")));
    workspace.write("wide.jsonl", object(0, &names) + &object(1, &reversed_names));
    let config = workspace.text("digits.cfg");
    let settings = &config[..config.find("[model]").unwrap()];
    workspace.write("wide.cfg", format!("{settings}[model]\n@layers = \"Softmax.v1\"\n"));
    let layers = workspace.ok("inspect wide.cfg --paths.train wide.jsonl --paths.dev wide.csv");
    assert!(layers.contains("20000"), "{layers}");
}
