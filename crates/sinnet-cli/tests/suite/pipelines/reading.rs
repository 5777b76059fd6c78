//! How `predict` cuts its input into texts.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::{parse_lines, texts_of, with_rules};

#[test]
fn each_line_is_a_document_with_its_exact_text() {
    let workspace = with_rules();
    let printed = workspace.pipe("predict rules", "To São Paulo. Go!\n\n  cafe\u{301} \n");
    assert_eq!(texts_of(&printed), ["To São Paulo. Go!", "", "  cafe\u{301} "]);
    let first = &parse_lines(&printed)[0];
    assert_eq!(first["ents"], json!([{"start": 3, "end": 12, "label": "GPE"}]));
    assert_eq!(first["sents"], json!([{"start": 0, "end": 13}, {"start": 14, "end": 17}]));
    assert_eq!(workspace.pipe("predict rules -", ""), "");
}

#[test]
fn paragraphs_files_and_folders_are_documents() {
    let workspace = with_rules();
    let text = "\nOne\r\nline.\r\n \r\n\r\nTwo";
    let read =
        |unit: &str| texts_of(&workspace.pipe(&format!("predict rules --each {unit}"), text));
    assert_eq!(read("paragraph"), ["One\nline.", "Two"]);
    assert_eq!(read("file"), ["\nOne\nline.\n \n\nTwo"]);

    fs::create_dir(workspace.path("notes")).unwrap();
    workspace.write("notes/a.txt", "One\nline.\n");
    workspace.write("notes/b.txt", "");
    workspace.write("notes/c.txt", "Two");
    let printed = workspace.ok("predict rules notes");
    assert_eq!(texts_of(&printed), ["One\nline.", "", "Two"]);
    assert_eq!(parse_lines(&printed)[2]["path"], "notes/c.txt");
    assert_eq!(texts_of(&workspace.ok("predict rules notes --each line")), ["One", "line.", "Two"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let workspace = with_rules();
    let text = "id;Text\r\n1;São Paulo\r\n";
    let expected = workspace.pipe("predict rules", "id,text\n1,São Paulo\n");
    assert_eq!(texts_of(&expected), ["São Paulo"]);

    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(format!("\u{feff}{text}").as_bytes()).unwrap();
    workspace.write("packed.csv.gz", packed.finish().unwrap());
    let wide = format!("\u{feff}{}", text.replace(';', "\t"));
    workspace.write("excel.txt", Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes)));
    workspace.write("old.csv", Vec::from_iter(text.chars().map(|character| character as u8)));
    for file in ["packed.csv.gz", "excel.txt", "old.csv --encoding windows-1252"] {
        assert_eq!(workspace.ok(&format!("predict rules {file}")), expected, "{file}");
    }
    workspace.refuses("predict rules old.csv", "old.csv:2: the line is not valid UTF-8");
}

#[test]
fn a_row_keeps_its_other_fields_and_none_is_overwritten() {
    let workspace = with_rules();
    let rows = "{\"id\": 1.50, \"tokens\": [\"a\"], \"input_tokens\": 2, \"text\": \" Oslo\"}\n\
                {\"text\": null, \"more\": {\"a\": []}}\n";
    let printed = workspace.pipe("predict rules", rows);
    assert!(
        printed.starts_with(r#"{"id":1.50,"input_tokens_2":["a"],"input_tokens":2,"text":" Oslo""#)
    );
    let docs = parse_lines(&printed);
    assert_eq!(docs[0]["ents"][0]["start"], 1);
    assert_eq!(docs[1]["text"], "");
    assert_eq!(docs[1]["more"], json!({"a": []}));

    let table = "n,text,n,body\n007,kept,8,\"Oslo,\nthen\"\n2,,3,\n";
    let printed = workspace.pipe("predict rules --text-column body", table);
    assert!(
        printed.starts_with(r#"{"n":"007","input_text":"kept","input_n":"8","text":"Oslo,\nthen""#)
    );
    assert_eq!(texts_of(&printed), ["Oslo,\nthen", ""]);
}

#[test]
fn columns_are_joined_or_given_by_number() {
    let workspace = with_rules();
    let printed =
        workspace.pipe("predict rules --text-column b --text-column a", "a,b\nPaulo,São\n");
    assert!(printed.starts_with(r#"{"a":"Paulo","b":"São","text":"São Paulo""#), "{printed}");
    let printed = workspace.pipe("predict rules --text-column 2", "x\tOslo\ny\tRome\n");
    assert_eq!(texts_of(&printed), ["Oslo", "Rome"]);
    assert_eq!(parse_lines(&printed)[1]["1"], "y");
}

#[test]
fn prose_never_passes_for_a_table_in_silence() {
    let workspace = with_rules();
    let prose = "Notes\ntext\nOne\ttwo\n";
    workspace.write("prose.txt", prose);
    assert_eq!(texts_of(&workspace.ok("predict rules prose.txt")), ["Notes", "text", "One\ttwo"]);
    workspace.write("prose", "Notes\ntext\nOne\n");
    workspace.refuses("predict rules prose", "pass --each line");
    assert_eq!(texts_of(&workspace.ok("predict rules prose --each line")).len(), 3);

    workspace.write("rows.csv", "id,body\n1,Oslo\n");
    workspace.refuses("predict rules rows.csv", "--text-column");
    workspace.refuses("predict rules dev.conllu", "this file is for `evaluate`");
}

#[test]
fn a_bad_row_is_named_after_those_before_it_are_written() {
    let output = with_rules().run("predict rules", b"{\"text\": \"Oslo\"}\n{\"txt\": \"Rome\"}\n");
    assert_eq!(texts_of(&String::from_utf8_lossy(&output.stdout)), ["Oslo"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("<stdin>:2"));
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn piped_texts_are_answered_as_they_arrive() {
    let workspace = with_rules();
    let layouts =
        [("", "Oslo\n"), ("--each paragraph", "Oslo\n\n"), ("", "{\"text\": \"Oslo\"}\n")];
    for (option, input) in layouts {
        let mut child = workspace.command(&format!("predict rules {option}")).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
        for _ in 0..3 {
            stdin.write_all(input.as_bytes()).unwrap();
            assert_eq!(texts_of(&answers.next().unwrap().unwrap()), ["Oslo"]);
        }
        drop(stdin);
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn many_rounds_keep_their_order_on_any_number_of_threads() {
    let workspace = with_rules();
    let mut lines = Vec::from_iter((0..9000).map(|number| format!("Stop {number} is Oslo.")));
    // This one is too long to be buffered.
    lines[100] = "a ".repeat(50_001);
    workspace.write("many.txt", lines.join("\n"));
    let printed = workspace.ok("predict rules many.txt --threads 1");
    assert!(texts_of(&printed) == lines);
    assert!(printed == workspace.ok("predict rules many.txt --threads 3"));
}
