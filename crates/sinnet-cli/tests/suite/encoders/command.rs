//! What the subcommands read and write.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use serde_json::{Value as Json, json};
use sinnet_base::npy::decode_header;
use sinnet_text::formats::annotations::{self, ReadOptions};
use sinnet_text::{Tokenizer, TokenizerRules, Vocab};
use sinnet_transformer::{Pretrained, TEXTS_PER_ROUND};

use super::with_encoders;
use crate::repository;

/// What transformers gives for some texts, and those texts on a line each.
fn expected() -> (Json, String) {
    let path = repository("tests/fixtures/encoders/expected.json");
    let expected: Json = fs::read_to_string(path).unwrap().parse().unwrap();
    let texts = expected["texts"].as_array().unwrap();
    let lines = texts.iter().map(|text| format!("{}\n", text.as_str().unwrap())).collect();
    (expected, lines)
}

fn rows(output: &str) -> Vec<Json> {
    output.lines().map(|line| line.parse().unwrap()).collect()
}

fn numbers(list: &Json) -> Vec<f32> {
    serde_json::from_value(list.clone()).unwrap()
}

fn keys(row: &Json) -> Vec<&str> {
    row.as_object().unwrap().keys().map(String::as_str).collect()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    let is_close = actual.iter().zip(expected).all(|(left, right)| (left - right).abs() < 1e-5);
    assert!(is_close, "{actual:?} is not {expected:?}");
}

#[test]
fn vectors_are_those_of_sentence_transformers_in_both_formats() {
    let workspace = with_encoders();
    let (expected, lines) = expected();
    let rows = rows(&workspace.pipe("embed embedder", &lines));
    assert_eq!(rows.len(), 3);
    let mut all_numbers = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        assert_eq!(keys(row), ["text", "embedding", "is_cut"]);
        assert_eq!(row["text"], expected["texts"][index]);
        assert_close(&numbers(&row["embedding"]), &numbers(&expected["embedder"][index]));
        all_numbers.extend(numbers(&row["embedding"]));
    }

    workspace.write("texts.txt", &lines);
    workspace.ok("embed embedder texts.txt --output vectors.npy");
    let file = workspace.read("vectors.npy");
    let (header, data) = decode_header(&file).unwrap();
    assert_eq!((header.type_code, header.shape), ("<f4", vec![3, 16]));
    let stored: Vec<f32> = data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    assert_close(&stored, &all_numbers);
}

#[test]
fn the_matrix_has_a_row_for_each_text_of_any_number() {
    let workspace = with_encoders();
    for count in [0, TEXTS_PER_ROUND + 1] {
        workspace.pipe("embed embedder --output vectors.npy", &"a\n".repeat(count));
        let file = workspace.read("vectors.npy");
        let (header, data) = decode_header(&file).unwrap();
        assert_eq!(header.shape, [count, 16]);
        assert_eq!(data.len(), count * 16 * 4);
    }
}

#[test]
fn other_cells_are_kept_and_cut_texts_are_reported() {
    let workspace = with_encoders();
    workspace
        .write("rows.csv", format!("id,body,embedding\n7,good,x\n8,{},y\n", "bad ".repeat(47)));
    let output = workspace.run("embed embedder rows.csv --text-column body", b"");
    let report = String::from_utf8(output.stderr).unwrap();
    assert_eq!(report, "1 text was cut to the encoder's limit of 48 subwords.\n");
    let rows = rows(&String::from_utf8(output.stdout).unwrap());
    assert_eq!(keys(&rows[0]), ["id", "input_embedding", "text", "embedding", "is_cut"]);
    assert_eq!([&rows[0]["id"], &rows[0]["is_cut"]], [&json!("7"), &json!(false)]);
    assert_eq!([&rows[1]["id"], &rows[1]["is_cut"]], [&json!("8"), &json!(true)]);
}

#[test]
fn piped_texts_are_answered_as_they_arrive() {
    let workspace = with_encoders();
    let mut child = workspace.command("embed embedder --each line").spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for text in ["good", "bad"] {
        writeln!(input, "{text}").unwrap();
        assert_eq!(rows(&answers.next().unwrap().unwrap())[0]["text"], text);
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_classifier_gives_the_labels_and_probabilities_of_transformers() {
    let workspace = with_encoders();
    let (expected, lines) = expected();
    let labels = Pretrained::load(workspace.path("classifier")).unwrap().labels().to_vec();
    let plain = rows(&workspace.pipe("predict classifier", &lines));
    let ranked = rows(&workspace.pipe("predict classifier --top 2", &lines));
    assert_eq!((plain.len(), ranked.len()), (3, 3));
    for (index, row) in ranked.iter().enumerate() {
        let odds: Vec<f32> =
            numbers(&expected["classifier"][index]).into_iter().map(f32::exp).collect();
        let mut order = [0, 1, 2];
        order.sort_by(|&left, &right| odds[right].total_cmp(&odds[left]));
        let probability = |rank: usize| odds[order[rank]] / odds.iter().sum::<f32>();
        assert_eq!(plain[index]["label"], labels[order[0]]);
        assert_eq!([&row["label"], &row["label_2"]], [&labels[order[0]], &labels[order[1]]]);
        let scores = numbers(&json!([row["label_score"], row["label_2_score"]]));
        assert_close(&scores, &[probability(0), probability(1)]);
    }
}

#[test]
fn a_second_column_makes_pairs() {
    let workspace = with_encoders();
    let model = Pretrained::load(workspace.path("classifier")).unwrap();
    let probabilities = model.predict_proba(&[("where is anna", "in paris")]).unwrap().values;
    let best = probabilities.as_slice::<f32>().unwrap().iter().copied().fold(0.0, f32::max);
    let cases = [
        ("answer,text\nin paris,where is anna\n", "--pair-column answer"),
        ("where is anna\tin paris\n", "--text-column 1 --pair-column 2"),
        ("{\"q\": \"where is anna\", \"a\": \"in paris\"}\n", "--text-column q --pair-column a"),
    ];
    for (table, options) in cases {
        let rows = rows(&workspace.pipe(&format!("predict classifier --top 1 {options}"), table));
        assert_close(&numbers(&json!([rows[0]["label_score"]])), &[best]);
    }
}

#[test]
fn entities_count_characters_and_read_back_as_annotations() {
    let workspace = with_encoders();
    let text = format!("東京 é {}", "anna lives in paris ".repeat(30));
    workspace.pipe("predict entities --output found.jsonl", &text);
    let found = rows(&workspace.text("found.jsonl")).remove(0);
    let entities = found["ents"].as_array().unwrap();
    let characters: Vec<char> = text.chars().collect();
    let offset = |entity: &Json, key: &str| entity[key].as_u64().unwrap() as usize;
    for entity in entities {
        let spanned: String =
            characters[offset(entity, "start")..offset(entity, "end")].iter().collect();
        assert_eq!(entity["text"], spanned);
    }
    // The model reads 64 subwords at a time.
    assert!(offset(entities.last().unwrap(), "end") > 500);

    let tokenizer = Tokenizer::new(Vocab::blank("xx").unwrap(), TokenizerRules::default()).unwrap();
    let read =
        annotations::read(&workspace.path("found.jsonl"), &tokenizer, &ReadOptions::default());
    let doc = serde_json::to_value(&read.unwrap().docs[0]).unwrap();
    assert_eq!(
        doc["ents"].as_array().unwrap().last().unwrap()["end"],
        entities.last().unwrap()["end"]
    );
}

#[test]
fn quantized_vectors_keep_their_direction() {
    let workspace = with_encoders();
    let (expected, lines) = expected();
    workspace.write("texts.txt", lines);
    let printed =
        workspace.quantized("embed embedder texts.txt --quantize texts.txt --min-cosine 0.99");
    let rows = rows(&printed.output);
    assert_eq!(rows.len(), 3);
    for (index, row) in rows.iter().enumerate() {
        let pairs =
            numbers(&row["embedding"]).into_iter().zip(numbers(&expected["embedder"][index]));
        assert!(pairs.map(|(left, right)| left * right).sum::<f32>() > 0.99);
    }
}

#[test]
fn weights_that_go_unused_are_warned_of() {
    let workspace = with_encoders();
    let config = workspace.text("embedder/config.json");
    workspace.write("embedder/config.json", config.replace("layers\": 2", "layers\": 1"));
    workspace.write("embedder/vocab.txt", &workspace.read("embedder/vocab.txt")[..100]);
    let warnings = String::from_utf8(workspace.run("embed embedder", b"a").stderr).unwrap();
    assert!(warnings.contains("more blocks than the 1 of config.json"), "{warnings}");
    assert!(warnings.contains("but vocab_size is 102"), "{warnings}");
}

#[test]
fn only_an_earlier_output_is_replaced_and_never_in_part() {
    let workspace = with_encoders();
    workspace.write("texts.txt", "good\n");
    workspace.write("bad.txt", b"good\n\xff\n");
    for name in ["out.jsonl", "out.npy"] {
        workspace.pipe(&format!("embed embedder --output {name}"), "bad\nbad\n");
        let first = workspace.read(name);
        workspace.refuses(&format!("embed embedder bad.txt --output {name}"), "bad.txt:2");
        assert_eq!(workspace.read(name), first);
        workspace.ok(&format!("embed embedder texts.txt --output {name}"));
        assert!(workspace.read(name).len() < first.len());
    }
    workspace.refuses("embed embedder out.jsonl --output out.jsonl", "also an input");
    workspace.refuses("predict classifier texts.txt --output out.jsonl", "out.jsonl");
    for _ in 0..2 {
        workspace.ok("predict classifier out.jsonl --output labels.jsonl");
    }
    workspace.refuses("embed embedder texts.txt --output labels.jsonl", "labels.jsonl");

    let numpy_header = "{'descr': '<f4', 'fortran_order': False, 'shape': (0, 16), }";
    workspace.write(
        "mine.npy",
        [b"\x93NUMPY\x01\0v\0", format!("{numpy_header:117}\n").as_bytes()].concat(),
    );
    workspace.write("mine.jsonl", "{\"text\":\"good\",\"embedding\":[1.0]}\n");
    for command in [
        "embed embedder texts.txt --output mine.npy",
        "embed embedder texts.txt --output mine.jsonl",
        "predict classifier texts.txt --output mine.jsonl",
    ] {
        workspace.refuses(command, "may be data of your own");
    }
}

#[test]
fn encoders_are_inspected_and_exported() {
    let workspace = with_encoders();
    let printed = workspace.ok("inspect embedder");
    assert!(printed.contains("A pretrained embedder, with vectors of 16 numbers"), "{printed}");
    assert!(printed.contains("up to 48 subwords"), "{printed}");
    for name in ["embedder", "classifier", "entities"] {
        let printed = workspace.ok(&format!("export {name} --output {name}.onnx"));
        assert!(printed.contains("checked with"), "{printed}");
    }
}

#[test]
fn what_does_not_apply_is_refused() {
    let workspace = with_encoders();
    let task_model = repository("tests/fixtures/format-1/text");
    super::copy_folder(&task_model, &workspace.path("trained"));
    for (command, expected) in [
        ("embed classifier", "use `sinnet predict`"),
        ("predict embedder", "use `sinnet embed`"),
        ("embed trained", "trained: `embed` takes a Hugging Face folder"),
        ("embed absent", "absent: there is no model folder of this name"),
        ("embed embedder absent.txt", "absent.txt: No such file"),
        ("embed embedder --output vectors.csv", "use .jsonl or .npy"),
        ("embed embedder --device cuda", "only on the CPU"),
        ("evaluate classifier texts.csv", "a pretrained encoder, which `evaluate` does not take"),
        ("predict classifier --format conllu", "can only be jsonl"),
        ("predict classifier --disable ner", "--disable applies only to a spaCy pipeline"),
        ("predict classifier texts.csv --pair-column other", "column \"other\" is missing"),
        ("predict entities --top 2", "--top does not apply"),
        ("predict trained --pair-column other", "--pair-column applies only to a pretrained"),
        ("inspect embedder --plan", "--plan does not apply to a pretrained encoder"),
    ] {
        workspace.refuses(command, expected);
    }
}
