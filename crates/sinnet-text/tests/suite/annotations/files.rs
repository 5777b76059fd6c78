//! Files, folders and DocBins.

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use sinnet_text::formats::docbin::DocBinWriter;
use sinnet_text::{Label, TokenRange};

use super::*;
use crate::samples::{annotated, doc_of};

const RECORD: &str = r#"{"text": "Zoë left", "entities": [[0, 3, "PERSON"]]}"#;

fn read_path(path: &Path, options: &ReadOptions) -> Annotations {
    annotations::read(path, &tokenizer(), options).unwrap()
}

fn write_docbin(path: &Path, doc: &Doc) {
    let mut writer = DocBinWriter::new();
    writer.add(doc).unwrap();
    writer.finish(&mut fs::File::create(path).unwrap()).unwrap();
}

#[test]
fn a_file_may_be_saved_in_many_ways() {
    let text = format!("\u{feff}{RECORD}\r\n\r\n{RECORD}");
    let mut gzipped = GzEncoder::new(Vec::new(), Default::default());
    gzipped.write_all(text.as_bytes()).unwrap();
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gold.txt");
    for bytes in [text.clone().into_bytes(), gzipped.finish().unwrap(), utf16] {
        fs::write(&path, bytes).unwrap();
        let gold = read_path(&path, &ReadOptions::default());
        assert_eq!(entities(&gold.docs[1]), ["Zoë/PERSON"]);
        assert!(gold.places[1].ends_with("gold.txt:3"));
    }

    fs::write(&path, b"Zo\xeb B-PERSON\n").unwrap();
    let mut options = ReadOptions::default();
    options.encoding_option = "--own";
    let error = annotations::read(&path, &tokenizer(), &options).unwrap_err();
    assert!(error.to_string().contains("--own windows-1252"), "{error}");
    options.encoding = "latin1".parse().unwrap();
    assert_eq!(entities(&read_path(&path, &options).docs[0]), ["Zoë/PERSON"]);
}

#[test]
fn an_array_may_be_longer_than_a_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("export.json");
    let padded = format!(r#"{{"text": "a", "label": "X", "meta": "{}"}}"#, "x".repeat(9 << 20));
    fs::write(&path, format!("\u{feff}[{padded},{padded}]")).unwrap();
    let gold = read_path(&path, &ReadOptions::default());
    assert!(gold.places[1].ends_with("export.json:1, record 2"));
}

#[test]
fn the_files_of_a_folder_are_one_set_of_annotations() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for (name, text) in [
        ("c.txt", "Oslo B-CITY\n"),
        ("b/1.json", "{\n  \"text\": \"b\",\n  \"label\": \"B\"\n}"),
        ("a.jsonl", r#"{"text": "a", "label": ["A"]}"#),
        ("empty.jsonl", ""),
        ("README", "Our annotations\n"),
        (".hidden.json", "{"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let gold = read_path(folder.path(), &ReadOptions::default());
    assert_eq!(Vec::from_iter(gold.docs.iter().map(cats)), ["A=1 B=0", "A=0 B=1", ""]);
    assert!(!gold.are_sentences);
    assert_eq!(notes(&gold)[0], "Other files in the folder: 1");
    assert!(gold.notes[1].ends_with("README: its format is unknown"));

    write_docbin(&folder.path().join("b/gold.spacy"), &annotated());
    let gold = read_path(folder.path(), &for_spancat());
    assert_eq!(gold.docs[0].to_json(), annotated().to_json());
    assert_eq!(gold.places.len(), 1);
    assert!(gold.places[0].ends_with("gold.spacy, document 1"));
    assert_eq!(notes(&gold)[0], "Other files in the folder: 5");
}

#[test]
fn the_entities_of_a_docbin_are_checked_but_not_changed() {
    let mut doc = doc_of("Oslo|s|\n|Rome");
    let label = Label::new("X");
    doc.set_ents(&[TokenRange::new(0..1, label), TokenRange::new(2..4, label)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gold.spacy");
    write_docbin(&path, &doc);

    let mut options = for_spancat();
    options.wants_entities = true;
    let gold = read_path(&path, &options);
    assert_eq!(entities(&gold.docs[0]), entities(&doc));
    assert_eq!(group(&gold.docs[0]), entities(&doc));
    let headings = Vec::from_iter(notes(&gold).into_iter().step_by(2));
    let expected = [
        "Entities that begin or end in a token of whitespace: 1",
        "Spans that miss token borders: 1",
        "DocBins without the span group: 1",
    ];
    assert_eq!(headings, expected);
}
