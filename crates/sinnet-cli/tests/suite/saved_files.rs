//! Files as people really save them.

mod encodings;
mod labels;
mod numbers;
mod rows;

use serde_json::Value as Json;

use crate::{Workspace, friedman, texts};

type Cells = Vec<Vec<String>>;

/// The same text in each encoding that needs no setting, and with each line ending.
fn in_each_encoding(text: &str) -> Vec<Vec<u8>> {
    let with_bom = format!("\u{feff}{text}");
    let windows_utf16 = with_bom.replace('\n', "\r\n");
    vec![
        windows_utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.replace('\n', "\r\n").into(),
        with_bom.into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
    ]
}

/// A table in other layouts, and as JSON Lines.
fn in_each_layout(rows: &Cells) -> Vec<String> {
    let quoted = |cell: &str| format!("\"{cell}\"");
    let with_decimal_comma = |cell: &str| cell.replace('.', ",");
    let quoted_csv = join_cells(rows, ",", quoted);
    let empty_row = ",".repeat(rows[0].len() - 1);
    vec![
        join_cells(rows, "\t", str::to_owned),
        join_cells(rows, ";", with_decimal_comma),
        join_cells(rows, ",", |cell| quoted(&with_decimal_comma(cell))),
        format!("sep=;\n{}", join_cells(rows, ";", quoted)),
        format!("My data; really\n{empty_row}\nSource: me\n\n{quoted_csv}"),
        // Empty columns, empty rows and blank lines.
        quoted_csv.replace('\n', ",,\n,,\n\n"),
        as_json_lines(rows),
    ]
}

fn join_cells(rows: &Cells, delimiter: &str, spell: impl Fn(&str) -> String) -> String {
    let mut table = String::new();
    for row in rows {
        let cells: Vec<String> = row.iter().map(|cell| spell(cell)).collect();
        table += &cells.join(delimiter);
        table += "\n";
    }
    table
}

/// Numbers become JSON's numbers, and a blank line follows each object.
fn as_json_lines(rows: &Cells) -> String {
    let (header, rows) = rows.split_first().unwrap();
    let mut lines = String::new();
    for row in rows {
        let mut object = serde_json::Map::new();
        for (key, cell) in header.iter().zip(row) {
            let value = cell.parse().unwrap_or_else(|_| Json::from(cell.as_str()));
            object.insert(key.clone(), value);
        }
        lines += &format!("{}\n\n", Json::Object(object));
    }
    lines
}

/// The cells of a toy table, in which only a first cell of two may be quoted.
fn split_cells(table: &str) -> Cells {
    let split = |line: &str| match line.strip_prefix('"').and_then(|rest| rest.split_once("\",")) {
        Some((text, label)) => vec![text.to_owned(), label.to_owned()],
        None => line.split(',').map(str::to_owned).collect(),
    };
    table.lines().map(split).collect()
}

/// The columns in reverse order, with their names in capitals and between stray spaces.
fn with_disguised_columns(rows: &Cells) -> Cells {
    let mut rows = rows.clone();
    for row in &mut rows {
        row.reverse();
    }
    for name in &mut rows[0] {
        *name = format!(" {}\u{a0}", name.to_uppercase());
    }
    rows
}

#[test]
fn every_way_to_save_a_table_trains_the_same_model() {
    let workspace = Workspace::new();
    for (config, table) in [
        ("text_ngrams.cfg --model.*.scores.length 99", texts(20, 1)),
        ("table_regressor.cfg", friedman(20, 1)),
    ] {
        let train = |content: &[u8]| {
            workspace.write("data.txt", content);
            workspace.ok(&format!(
                "train {config} --output model --paths.train data.txt --training.max_epochs 1"
            ));
            workspace.read("model/model.bin")
        };
        let expected = train(table.as_bytes());
        let rows = split_cells(&table);
        for variant in in_each_encoding(&table) {
            assert!(train(&variant) == expected, "{}", String::from_utf8_lossy(&variant));
        }
        for variant in in_each_layout(&rows) {
            assert!(train(variant.as_bytes()) == expected, "{variant}");
        }
        let decomposed = table.replace('é', "e\u{301}");
        assert!(train(decomposed.as_bytes()) == expected);

        // Columns are found by name.
        let scores = workspace.scores("model", "data.txt");
        for variant in in_each_layout(&with_disguised_columns(&rows)) {
            assert!(train(variant.as_bytes()) == expected, "{variant}");
            assert_eq!(workspace.scores("model", "data.txt"), scores, "{variant}");
        }
    }
}

#[test]
fn treebanks_and_configs_read_alike_in_every_encoding() {
    let workspace = Workspace::with_models();
    let treebank = workspace.text("dev.conllu");
    let config = workspace.text("digits.cfg").replace("digits.csv", "é.csv");
    workspace.write("é.csv", workspace.read("digits.csv"));
    // The cells of the output, whose line endings follow the input's.
    let tags = |file| -> Vec<String> {
        let output = workspace.ok(&format!("predict tagger {file}"));
        output.split_whitespace().map(str::to_owned).collect()
    };
    assert!(treebank.contains("naïve"));
    for (treebank, config) in in_each_encoding(&treebank).into_iter().zip(in_each_encoding(&config))
    {
        workspace.write("other.conllu", treebank);
        workspace.write("other.cfg", config);
        assert_eq!(tags("other.conllu"), tags("dev.conllu"));
        assert_eq!(workspace.ok("inspect other.cfg"), workspace.ok("inspect digits.cfg"));
    }
}

#[test]
fn predict_keeps_all_that_it_does_not_fill_in() {
    let workspace = Workspace::with_models();
    let cases = [
        (
            "table",
            "Points\n\ny;x\n1,5;9\n\n9;1,5\n",
            "Points\n\ny;x;label\n1,5;9;wide\n\n9;1,5;tall\n",
        ),
        ("table", "x,y\n1,9\n\"\",\"\"\n1,9\n\n", "x,y,label\n1,9,tall\n\"\",\"\"\n1,9,tall\n\n"),
        (
            "table",
            "{\"x\": 1.234, \"y\": \"9,5\"}",
            "{\"x\": 1.234, \"y\": \"9,5\", \"label\": \"tall\"}\n",
        ),
        ("table", "x;y\n1.000;9\n0,5;9\n", "x;y;label\n1.000;9;wide\n0,5;9;tall\n"),
        ("table", "x\ty\n1.000\t9\n", "x\ty\tlabel\n1.000\t9\ttall\n"),
        (
            "text",
            "id,text\n1,\"a goal,\n today\"\n2,soup\n",
            "id,text,label\n1,\"a goal,\n today\",sport\n2,soup,food\n",
        ),
        (
            "ngrams",
            "{\"id\": 1.10, \"Text\": \"caf\\u00e9\", \"x\": [1,{}]}\n{\"label\":null,\"text\":42}",
            "{\"id\": 1.10, \"Text\": \"caf\\u00e9\", \"x\": [1,{}], \"label\": \"food\"}\n{\"label\": \"money\", \"text\": 42}\n",
        ),
    ];
    for (model, input, expected) in cases {
        assert_eq!(workspace.pipe(&format!("predict {model}"), input), expected);
    }
    let answer = workspace.pipe("predict regressor", "a;b;c;d;e\n0,5;0,5;0,5;0,5;0,5\n");
    assert!(answer.contains(";14,") && !answer.contains('.'), "{answer}");
    let answer = workspace.pipe("predict regressor", "a;b;c;d;e\n1;1;1;1;1\n0,5;1;1;1;1\n");
    assert!(!answer.contains('.'), "{answer}");
}

#[test]
fn a_treebank_from_a_spreadsheet_is_read_or_refused() {
    let workspace = Workspace::with_models();
    let rest = "\t_".repeat(8);
    let tags = |input: String| -> Vec<String> {
        let output = workspace.pipe("predict tagger", &input);
        output.lines().filter_map(|line| line.split('\t').nth(3)).map(str::to_owned).collect()
    };
    let plain = tags(format!("# Hi, you\n1\t\"{rest}\n2\t,{rest}\n3\tnaïve{rest}\n"));
    let quoted =
        tags(format!("\"# Hi, you\"\n1\t\"\"\"\"{rest}\n2\t\",\"{rest}\n3\tnai\u{308}ve{rest}\n"));
    assert_eq!(quoted, plain);
    assert_eq!(plain.len(), 3);
    for (content, expected) in [
        (format!("A title\n1\tHi{rest}\n"), "bad:2: this looks like a row of CoNLL-U"),
        (format!("1\tHi{rest}\n").replace('\t', ";"), "bad:1: expected 10 tab-separated columns"),
    ] {
        workspace.write("bad", content);
        workspace.refuses("predict tagger bad", expected);
    }
}

#[test]
fn equal_targets_have_no_r2() {
    let workspace = Workspace::with_models();
    workspace.write("flat.csv", format!("a,b,c,d,e,target\n{}", "1,0,1,0,1,7\n".repeat(20)));
    assert!(workspace.scores("regressor", "flat.csv")["r2"].is_null());
    workspace.refuses(
        "train table_regressor.cfg -o m --paths.train flat.csv",
        "all training rows have the same target",
    );
}

#[test]
fn what_is_ambiguous_or_broken_is_located() {
    let workspace = Workspace::with_models();
    let cases = [
        (
            "table",
            "x;y;label\n1.250;2;a\n3;4;a\n",
            "bad:2: column 1 (\"x\"): \"1.250\" could be 1.25 or 1250",
        ),
        (
            "table",
            "x,y,label\n1,\"2,500\",a\n",
            "bad:2: column 2 (\"y\"): \"2,500\" could be 2500 or 2.5",
        ),
        (
            "table",
            "x;y;label\n1,5;2;a\n1;2.5;a\n",
            "bad:3: column 2 (\"y\"): expected a decimal comma, as on line 2, got \"2.5\"",
        ),
        ("table", "x,y,label\n1,5,2,a\n", "bad:2: expected 3 cells"),
        (
            "table",
            "1,2,a\nx,y,label\n3,4,b\n",
            "bad:1: this line may be data, but the header is line 2",
        ),
        ("text", "text,label\na,b\nText, LABEL\n", "bad:3: the header is repeated here"),
        ("table", "Title\n\nx,z,label\n3,4,b\n", "bad:3: column \"y\" is missing"),
        ("text", "text,label\na,b\ntext,label\n", "bad:3: the header is repeated here"),
        (
            "text",
            "{\"text\": \"a\", \"label\": \"b\"}\n{\"text\": \"a\"}",
            "bad:2: key \"label\" is missing",
        ),
        ("text", "{\"text\": \"a\", \"label\": null}", "bad: the file has no labelled examples"),
        (
            "text",
            "{\"text\": [\"a\"], \"label\": 1}",
            "bad:1: key \"text\": expected text or a number",
        ),
        (
            "text",
            "{\"text\": \"a\", \"label\": 1, \"label\": 2}",
            "bad:1: columns 2 and 3 are both named \"label\"",
        ),
        ("text", "\n{\"text\": \"a\" \"label\": 1}", "bad:2: column 14: expected `,` or `}`"),
        (
            "text",
            "{\"text\": \"a\", \"label\": 1}\n[1]",
            "bad:2: column 1: invalid type: sequence, expected one JSON object on each line",
        ),
        ("text", &format!("{{\"text\": {}", "[".repeat(100_000)), "bad:1: column "),
    ];
    for (model, content, expected) in cases {
        workspace.write("bad", content);
        workspace.refuses(&format!("evaluate {model} bad"), expected);
    }
    let surveyed = "{\"x\": 1, \"target\": 1}\n".repeat(10_000);
    workspace.write("bad", surveyed + "{\"x\": 1, \"y\": 2, \"target\": 1}");
    workspace.refuses(
        "train table_regressor.cfg -o m --paths.train bad",
        "bad:10001: key \"y\" is not on the first lines",
    );
}
