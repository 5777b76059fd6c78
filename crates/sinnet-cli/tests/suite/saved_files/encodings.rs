//! Files that are not UTF-8.

use crate::Workspace;

/// `černý kůň` in Windows-1250.
const BLACK_HORSE: &[u8] = b"\xe8ern\xfd k\xf9\xf2";

#[test]
fn another_encoding_is_refused_until_it_is_named() {
    let workspace = Workspace::with_models();
    workspace.write("czech.csv", [b"text,label\nsoup,food\nsoup,", BLACK_HORSE, b"\n"].concat());
    for command in ["predict", "evaluate"] {
        workspace.refuses(
            &format!("{command} text czech.csv"),
            "czech.csv:3: the line is not valid UTF-8: save the file as UTF-8, or name its encoding, as in `--encoding",
        );
    }
    let scores = workspace.scores("text", "czech.csv --encoding windows-1250");
    assert_eq!(scores["unseen_labels"], serde_json::json!(["černý kůň"]));

    let output =
        workspace.run("predict text --encoding CP1250", &[b"text\n", BLACK_HORSE].concat());
    assert!(String::from_utf8(output.stdout).unwrap().starts_with("text,label\nčerný kůň,"));
    let output = workspace.run("predict text czech.csv --encoding klingon", b"");
    assert!(String::from_utf8(output.stderr).unwrap().contains("expected an encoding such as"));
}

#[test]
fn a_named_encoding_reads_as_utf8_does() {
    let workspace = Workspace::with_models();
    let utf16: Vec<u8> = "text\n東京\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&str, &[u8], &str); 4] = [
        ("latin1", b"text\ncaf\xe9 \x80\n", "text\ncafé €\n"),
        ("shift_jis", b"text\n\x93\x8c\x8b\x9e\n", "text\n東京\n"),
        ("utf-16le", &utf16, "text\n東京\n"),
        ("windows-1252", b"\xef\xbb\xbftext\ncaf\xc3\xa9\n", "text\ncafé\n"),
    ];
    for (label, bytes, text) in cases {
        workspace.write("input", bytes);
        let output = workspace.ok(&format!("predict text input --encoding {label}"));
        assert_eq!(output, workspace.pipe("predict text", text), "{label}");
    }
    workspace.write("input", utf16);
    workspace.refuses("predict text input", "input:1: the line has NUL characters");
    workspace.write("input", b"text\rsoup\r\x93");
    workspace.refuses(
        "predict text input --encoding shift_jis",
        "input:3: the line is not valid Shift_JIS",
    );
}

#[test]
fn characters_may_straddle_the_pieces_in_which_a_file_is_read() {
    let workspace = Workspace::with_models();
    let note = "é東😀".repeat(30_000);
    let text = format!("text,note\nsoup,{note}\n");
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        workspace.write("long.csv", bytes);
        let output = workspace.ok("predict ngrams long.csv");
        assert!(output == format!("text,note,label\nsoup,{note},food\n"));
    }
}

#[test]
fn training_takes_the_encoding_from_its_config() {
    let workspace = Workspace::new();
    let rows = [b"1,", BLACK_HORSE, b"\n2,pes\n"].concat();
    workspace.write("czech.csv", [b"x,label\n", &rows.repeat(5)[..]].concat());
    let train = "train table_classifier.cfg -o model --paths.train czech.csv --paths.dev czech.csv";
    workspace.refuses(train, "czech.csv:2: the line is not valid UTF-8");
    workspace.refuses(train, "`--task.encoding ");
    workspace
        .refuses(&format!("{train} --task.encoding cp"), "task.encoding: expected an encoding");
    let report =
        workspace.ok(&format!("{train} --task.encoding windows-1250 --training.max_epochs 1"));
    assert!(report.contains("2 labels: pes, černý kůň"), "{report}");

    // What counts on resuming is the text, however it is stored.
    workspace.write("czech.csv", format!("x,label\n{}", "1,černý kůň\n2,pes\n".repeat(5)));
    let report = workspace.ok(&format!("{train} --training.max_epochs 2 --resume"));
    assert!(report.contains("Resuming"), "{report}");
}

#[test]
fn the_encoding_may_be_added_on_resuming_a_stored_checkpoint() {
    let workspace = Workspace::with_models();
    let rows = workspace.read("regressor/rows.csv");
    workspace.write("western.csv", [b"Donn\xe9es\n", &rows[..]].concat());
    let resume = "train regressor/config.cfg -o regressor --resume --paths.train western.csv \
        --training.max_epochs 9";
    workspace.refuses(resume, "western.csv:1: the line is not valid UTF-8");
    let report = workspace.ok(&format!("{resume} --task.encoding windows-1252"));
    assert!(report.contains("Resuming"), "{report}");
    assert_eq!(workspace.metrics("regressor").len(), 9);
}

#[test]
fn a_config_in_another_encoding_is_told_how_to_be_saved() {
    let workspace = Workspace::new();
    workspace.write("western.cfg", [b"\n# caf\xe9\n", &workspace.read("digits.cfg")[..]].concat());
    workspace.refuses(
        "inspect western.cfg",
        "western.cfg:2: the line is not valid UTF-8: save the file as UTF-8\n",
    );
}
