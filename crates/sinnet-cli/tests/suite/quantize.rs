//! `predict` and `evaluate` with `--quantize`.

use serde_json::Value as Json;

use crate::Workspace;

fn workspace_with_digits_model() -> Workspace {
    let workspace = Workspace::new();
    workspace.ok("train digits.cfg --output model --training.max_epochs 3");
    workspace
}

#[test]
fn a_quantized_classifier_answers_as_the_full_one_does() {
    let workspace = workspace_with_digits_model();
    let mut unlabelled = String::new();
    for line in workspace.text("digits.csv").lines().take(301) {
        let (pixels, _label) = line.rsplit_once(',').unwrap();
        unlabelled += &format!("{pixels}\n");
    }
    workspace.write("sample.csv", unlabelled);

    let full = workspace.ok("predict model digits.csv");
    let quantized = workspace.quantized("predict model digits.csv --quantize sample.csv");
    let report = &quantized.report;
    assert!(report.starts_with("quantized 2 of 3") && report.contains("int8"), "{report}");
    assert!(report.contains("in 300 output rows"), "{report}");
    assert_eq!(quantized.output.lines().count(), full.lines().count());
    let changed = full.lines().zip(quantized.output.lines()).filter(|(a, b)| a != b).count();
    assert!(changed <= 9, "{changed} of 1797");

    let on_threads = |threads: usize| {
        let options = format!("--quantize sample.csv --threads {threads}");
        let printed = workspace.quantized(&format!("predict model digits.csv {options}"));
        printed.report + &printed.output
    };
    assert!(on_threads(1) == on_threads(3));

    let tight = "evaluate model digits.csv --quantize sample.csv --min-cosine 0.99999";
    let report = workspace.quantized(tight).report;
    assert!(report.contains("int16") && !report.contains("int8"), "{report}");
}

#[test]
fn both_commands_use_the_quantized_plan() {
    // A regression prints enough digits to show the rounding.
    let workspace = Workspace::new();
    let data = "--paths.train table.csv --training.max_epochs 5";
    workspace.ok(&format!("train table_regressor.cfg --output model {data}"));

    let predicted = workspace.quantized("predict model table.csv --quantize table.csv");
    assert!(predicted.output != workspace.ok("predict model table.csv"));

    let full = workspace.scores("model", "table.csv")["r2"].as_f64().unwrap();
    let scores = workspace.quantized("evaluate model table.csv --json --quantize table.csv").output;
    let quantized = scores.parse::<Json>().unwrap()["r2"].as_f64().unwrap();
    assert!(quantized != full && (quantized - full).abs() < 0.005, "{quantized}, {full}");
}

#[test]
fn each_task_reads_a_sample_as_it_reads_its_input() {
    let workspace = Workspace::with_models();
    workspace.write("words.txt", "the old fish see Oslo .\n\nNASA book a duck\n");
    let tagged = workspace.quantized("predict tagger dev.conllu --quantize words.txt");
    assert!(tagged.report.contains("in 10 output rows"), "{}", tagged.report);
    assert_eq!(tagged.output, workspace.ok("predict tagger dev.conllu"));

    // `--format` is about the input alone.
    let report = |options: &str| {
        let command = format!("predict tagger words.txt --quantize dev.conllu {options}");
        workspace.quantized(&command).report
    };
    assert_eq!(report("--format text"), report(""));

    let texts = workspace.quantized("evaluate text texts.csv --quantize texts.csv");
    assert!(texts.report.contains("in 300 output rows"), "{}", texts.report);
    let ngrams = workspace.quantized("evaluate ngrams texts.csv --quantize texts.csv");
    assert!(ngrams.report.starts_with("nothing is quantized"), "{}", ngrams.report);
}

#[test]
fn a_bad_sample_or_tolerance_is_bad_input() {
    let workspace = Workspace::with_models();
    workspace.write("empty.txt", "\n\n");
    workspace.write("header.csv", "text,label\n");
    workspace.write("bad.csv", "a,b,c,d,e\n1,2,3,4,5\n1,2,x,4,5\n");
    workspace.refuses("predict tagger --quantize missing.txt", "missing.txt");
    workspace.refuses("predict tagger --quantize empty.txt", "empty.txt: the sample is empty");
    workspace.refuses("predict text --quantize header.csv", "header.csv: the sample is empty");
    workspace.refuses("predict text --quantize table.csv", "table.csv");
    workspace.refuses("predict regressor --quantize bad.csv", "bad.csv:3");
    for cosine in ["0", "-1", "99.5", "NaN"] {
        let command = format!("predict tagger --quantize dev.conllu --min-cosine {cosine}");
        workspace.refuses(&command, "--min-cosine: expected a smallest cosine above 0");
    }
    let without_sample = workspace.run("predict tagger --min-cosine 0.9", b"");
    assert_eq!(without_sample.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&without_sample.stderr).contains("--quantize"));
}
