//! Choosing components, `evaluate` and `inspect`, and what is refused.

use std::fs;

use super::{CONFIG, parse_lines, with_rules};
use crate::Workspace;

/// The text with single spaces between the words of each line.
pub(super) fn squeezed(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

#[test]
fn components_are_chosen_by_lists_or_repeated_options() {
    let workspace = with_rules();
    let keys = |options: &str| {
        let docs = parse_lines(&workspace.pipe(&format!("predict rules {options}"), "Oslo. Go"));
        Vec::from_iter(docs[0].as_object().unwrap().keys().cloned()).join(" ")
    };
    assert_eq!(keys(""), "text ents sents tokens");
    assert_eq!(keys("--enable places"), "text ents tokens");
    assert_eq!(keys("--disable places,sentencizer"), "text tokens");
    assert_eq!(keys("--exclude places --exclude sentencizer"), "text tokens");
    workspace.refuses("predict rules --disable plaecs", "plaecs");
}

#[test]
fn a_package_is_found_by_its_name() {
    let workspace = with_rules();
    fs::create_dir_all(workspace.path("site/en_rules")).unwrap();
    workspace.write("site/en_rules/meta.json", workspace.read("rules/meta.json"));
    fs::rename(workspace.path("rules"), workspace.path("site/en_rules/en_rules-1.2.3")).unwrap();
    let mut command = workspace.command("inspect en_rules");
    let output = command.env("PYTHONPATH", workspace.path("site")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("en_rules-1.2.3"));
    workspace.refuses("predict en_rules", "no such spaCy pipeline is installed");
}

#[test]
fn options_that_do_not_apply_are_refused() {
    let workspace = with_rules();
    let refusals = [
        ("predict rules --device cuda", "only on the CPU"),
        ("predict rules --top 2", "--top does not apply"),
        ("predict rules --format text", "pass --each line"),
        ("predict rules --quantize texts.csv --min-cosine 0.9", "--min-cosine does not apply"),
        ("evaluate rules dev.conllu --svg a.svg", "--svg does not apply"),
        ("inspect rules --svg a.svg", "--svg does not apply"),
        ("inspect rules --nlp.lang de", "an override does not apply"),
        ("export rules -o a.onnx", "`export` does not take"),
        ("optimize rules -o a.onnx", "`optimize` does not take"),
        ("compare a.onnx rules", "`compare` does not take"),
        ("train tagger.cfg -o model --from rules", "not the model of a task"),
    ];
    for (arguments, message) in refusals {
        workspace.refuses(arguments, message);
    }

    let workspace = Workspace::with_models();
    let options = ["--disable a", "--enable a", "--exclude a", "--each line", "--text-column a"];
    for option in options.into_iter().chain(["-o a.jsonl", "--format html"]) {
        workspace.refuses(&format!("predict text texts.csv {option}"), "a spaCy pipeline");
    }
    for option in ["--disable a", "--mistakes a.html", "--sentences-per-doc 1"] {
        workspace.refuses(&format!("evaluate text texts.csv {option}"), "only to a spaCy pipeline");
    }
}

#[test]
fn evaluate_scores_what_the_file_has_answers_for() {
    let workspace = with_rules();
    workspace.pipe("predict rules -o gold.spacy", "We left Oslo. Go!\nTo São Paulo.\n");
    workspace.write("rules/places/patterns.jsonl", r#"{"label": "GPE", "pattern": "Oslo"}"#);
    assert_eq!(workspace.score("rules", "gold.spacy", "ents_r"), 0.5);
    let tables = squeezed(&workspace.ok("evaluate rules gold.spacy"));
    for row in
        ["2 documents, 10 tokens", "ents 100.00% 50.00% 66.67%", "GPE 100.00% 50.00% 66.67% 2"]
    {
        assert!(tables.lines().any(|line| line == row), "{tables}");
    }

    workspace.pipe("predict rules -o bare.spacy --disable places", "We left Oslo. Go!\n");
    workspace.refuses("evaluate rules bare.spacy --enable places", "bare.spacy: ");
    workspace.refuses("evaluate rules texts.csv", "texts.csv");
}

#[test]
fn inspect_lists_the_components_even_if_one_cannot_be_loaded() {
    let workspace = with_rules();
    let summary = squeezed(&workspace.ok("inspect rules"));
    for line in ["version 1.2.3", "licence MIT", "vectors none", "places entity_ruler 1 enabled"] {
        assert!(summary.lines().any(|printed| printed == line), "{summary}");
    }

    let names = "\"places\", \"linker\"]\ndisabled = [\"sentencizer\"]";
    let section = "\n[components.linker]\nfactory = \"entity_linker\"\n";
    workspace.write("rules/config.cfg", CONFIG.replace("\"places\"]", names) + section);
    workspace.refuses("predict rules", "--exclude linker");
    let summary = squeezed(&workspace.ok("inspect rules"));
    let parts = [
        "sentencizer sentencizer disabled\n",
        "places entity_ruler 1 enabled\n",
        "linker entity_linker cannot be loaded\n",
        "places labels: GPE\n",
        "--exclude linker",
    ];
    for part in parts {
        assert!(summary.contains(part), "{summary}");
    }
}
