//! Files as people really save them.

mod encodings;
mod labels;
mod numbers;
mod rows;

use crate::{Workspace, friedman, texts};

/// The same text in each encoding that needs no setting, and with each line ending.
fn encodings(text: &str) -> Vec<Vec<u8>> {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let marked = format!("\u{feff}{text}");
    vec![
        utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        text.replace('\n', "\r\n").into(),
        marked.into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
    ]
}

/// A table of plain cells in other layouts, and as JSON Lines.
fn layouts(rows: &[Vec<String>]) -> Vec<String> {
    let join = |delimiter: &str, cell: &dyn Fn(usize, &str) -> String| {
        let line = |(number, row): (usize, &Vec<String>)| {
            row.iter().map(|text| cell(number, text)).collect::<Vec<_>>().join(delimiter) + "\n"
        };
        rows.iter().enumerate().map(line).collect::<String>()
    };
    let quoted = |_, cell: &str| format!("\"{cell}\"");
    let with_commas = |number, cell: &str| quoted(number, &cell.replace('.', ","));
    let objects = rows[1..].iter().map(|row| {
        let value =
            |cell: &String| cell.parse().unwrap_or_else(|_| serde_json::Value::from(cell.as_str()));
        rows[0]
            .iter()
            .zip(row)
            .map(|(key, cell)| (key.clone(), value(cell)))
            .collect::<serde_json::Value>()
            .to_string()
            + "\n\n"
    });
    vec![
        join("\t", &|_, cell| cell.into()),
        join(";", &|_, cell| cell.replace('.', ",")),
        join(",", &with_commas),
        format!("sep=;\n{}", join(";", &quoted)),
        format!(
            "My data; really\n{}\nSource: me\n\n{}",
            ",".repeat(rows[0].len() - 1),
            join(",", &quoted)
        ),
        join(",", &quoted).replace('\n', ",,\n,,\n\n"),
        objects.collect(),
    ]
}

fn cells(table: &str) -> Vec<Vec<String>> {
    let split = |line: &str| match line.strip_prefix('"').and_then(|rest| rest.split_once("\",")) {
        Some((text, label)) => vec![text.to_owned(), label.to_owned()],
        None => line.split(',').map(str::to_owned).collect(),
    };
    table.lines().map(split).collect()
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
        let (expected, rows) = (train(table.as_bytes()), cells(&table));
        for variant in
            encodings(&table).into_iter().chain(layouts(&rows).into_iter().map(Vec::from))
        {
            assert!(train(&variant) == expected, "{}", String::from_utf8_lossy(&variant));
        }
        assert!(train(table.replace('é', "e\u{301}").as_bytes()) == expected);
        // Columns are found by name.
        let scores = workspace.scores("model", "data.txt");
        let mut turned: Vec<Vec<String>> =
            rows.iter().map(|row| row.iter().rev().cloned().collect()).collect();
        turned[0].iter_mut().for_each(|name| *name = format!(" {}\u{a0}", name.to_uppercase()));
        for variant in layouts(&turned) {
            assert!(train(variant.as_bytes()) == expected, "{variant}");
            assert_eq!(workspace.scores("model", "data.txt"), scores, "{variant}");
        }
    }
}

#[test]
fn treebanks_and_configs_read_alike_in_every_encoding() {
    let workspace = Workspace::with_models();
    let (treebank, config) =
        (workspace.text("dev.conllu"), workspace.text("digits.cfg").replace("digits.csv", "é.csv"));
    workspace.write("é.csv", workspace.read("digits.csv"));
    let tags = |file| {
        workspace
            .ok(&format!("predict tagger {file}"))
            .split_whitespace()
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    assert!(treebank.contains("naïve"));
    for (treebank, config) in encodings(&treebank).into_iter().zip(encodings(&config)) {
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
    let (workspace, rest) = (Workspace::with_models(), "\t_".repeat(8));
    let tags = |input: String| {
        let output = workspace.pipe("predict tagger", &input);
        output
            .lines()
            .filter_map(|line| Some(line.split('\t').nth(3)?.to_owned()))
            .collect::<Vec<_>>()
    };
    let plain = tags(format!("# Hi, you\n1\t\"{rest}\n2\t,{rest}\n3\tnaïve{rest}\n"));
    assert_eq!(
        tags(format!("\"# Hi, you\"\n1\t\"\"\"\"{rest}\n2\t\",\"{rest}\n3\tnai\u{308}ve{rest}\n")),
        plain
    );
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
        ("text", "text,label\n \" \",b\n", "bad:2: column 1 (\"text\"): the cell is empty"),
        (
            "text",
            "{\"text\": \"a\", \"label\": \"b\"}\n{\"text\": \"a\"}",
            "bad:2: key \"label\" is missing",
        ),
        ("text", "{\"text\": \"a\", \"label\": null}", "bad:1: key \"label\": the cell is empty"),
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
    workspace.write("bad", "{\"x\": 1, \"target\": 1}\n{\"x\": 1, \"y\": 2, \"target\": 1}");
    workspace.refuses(
        "train table_regressor.cfg -o m --paths.train bad",
        "bad:2: key \"y\" is not on the first line",
    );
}
