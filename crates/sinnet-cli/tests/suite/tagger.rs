//! Training the tagger, and tagging CoNLL-U, CoNLL and plain text.

use std::io::{BufRead, BufReader, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use sinnet_train::{Answer, Record};

use crate::{Workspace, corpus};

#[test]
fn the_tagger_learns_context_and_its_bits_do_not_depend_on_threads() {
    let workspace = Workspace::new();
    let train = |folder: &str, options: &str| {
        workspace.ok(&format!(
            "{} --output {folder} --training.max_epochs 3 {options}",
            Workspace::TAGGER
        ));
        workspace.read(&format!("{folder}/model.bin"))
    };
    let alone = train("one", "--threads 1");
    assert!(train("two", "--threads 2") == alone && train("five", "--threads=5") == alone);
    assert!(train("other", "--training.seed=1") != alone);

    let metrics = workspace.metrics("one");
    let best = metrics.iter().rfind(|epoch| epoch["saved"] == true).unwrap();
    assert!(metrics.len() == 3 && metrics[2]["loss"].as_f64() < metrics[0]["loss"].as_f64());
    assert!(
        best["words_per_second"].as_f64() > Some(0.0) && best["dev_accuracy"].as_f64() > Some(0.97),
        "{best}"
    );
    assert_eq!(workspace.scores("one", "dev.conllu")["accuracy"], best["dev_accuracy"]);
}

#[test]
fn conllu_comes_back_with_only_its_tags_changed() {
    let workspace = Workspace::with_models();
    let sentence = |[det, noun, verb, name]: [&str; 4]| {
        let rest = "x\tA=B\t0\troot\t_\tSpaceAfter=No";
        format!(
            "# text = the fish\n1-2\tthefish\t_\t_\t{rest}\n1\tthe\tl\t{det}\t{rest}\n2\tfish\tl\t{noun}\t{rest}\n\
             2.1\tgap\t_\tX\t{rest}\n3\tfish\tl\t{verb}\t{rest}\n4\tOslo\tl\t{name}\t{rest}\n\n\n# the end\n"
        )
    };
    let input = sentence(["_", "X", "_", "_"]);
    let expected = sentence(["DET", "NOUN", "VERB", "PROPN"]);
    assert_eq!(workspace.pipe("predict tagger", &input), expected);
    let windows = |text: &str| text.replace('\n', "\r\n");
    assert_eq!(
        workspace.pipe("predict tagger -", &format!("\u{feff}{}", windows(&input))),
        windows(&expected)
    );

    workspace.write("partly.conllu", sentence(["DET", "_", "_", "ADJ"]));
    let scores = workspace.scores("tagger", "partly.conllu");
    assert_eq!([&scores["accuracy"], &scores["total"], &scores["unlabelled"]], [0.5, 2.0, 2.0]);
}

#[test]
fn conllu_plus_is_read_in_its_declared_order() {
    let workspace = Workspace::with_models();
    let rest = "\t_".repeat(5);
    let swapped = |[name, verb]: [&str; 2]| {
        format!(
            "# global.columns = ID FORM LEMMA XPOS UPOS FEATS HEAD DEPREL DEPS MISC\n\
             1\tOslo\t_\tNNP\t{name}{rest}\n2\tsee\t_\tVB\t{verb}{rest}\n\n1\tOslo\t_\tNNP\t{name}{rest}\n"
        )
    };
    let tagged = swapped(["PROPN", "VERB"]);
    assert_eq!(workspace.pipe("predict tagger", &swapped(["_", "_"])), tagged);
    workspace.write("plus.conllu", tagged);
    let scores = workspace.scores("tagger", "plus.conllu");
    assert_eq!([&scores["accuracy"], &scores["total"]], [1.0, 3.0]);

    // With no IDs, a row may start with the word `#`.
    let short = "# global.columns = FORM UPOS\n# a comment\nOslo\t_\nsee\t_\n#\t_\n";
    let output = workspace.pipe("predict tagger", short);
    assert!(output.starts_with("# global.columns = FORM UPOS\n# a comment\nOslo\tPROPN\n"));
    assert!(output.contains("\n#\t") && !output.contains('_'), "{output}");
}

/// The words and tags of a treebank, in two columns.
fn two_columns(treebank: &str) -> String {
    let mut text = String::new();
    for line in treebank.lines().filter(|line| !line.starts_with('#')) {
        if let [_, word, _, tag, ..] = line.split('\t').collect::<Vec<_>>()[..] {
            text += &format!("{word}\t{tag}");
        }
        text.push('\n');
    }
    text
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzipped_conll_trains_the_same_model_as_conllu() {
    let workspace = Workspace::new();
    let dev = two_columns(&workspace.text("dev.conllu"));
    workspace.write("train.gz", gzip(&two_columns(&workspace.text("train.conllu"))));
    workspace.write("dev.txt", format!("-DOCSTART- O\n\n{}", dev.replace('\t', " ")));
    let options = "--training.max_epochs 1 --network.width 8";
    workspace.ok(&format!("{} --output treebank {options}", Workspace::TAGGER));
    workspace.ok(&format!(
        "train tagger.cfg --paths.train train.gz --paths.dev dev.txt --output model {options}"
    ));
    assert!(workspace.read("model/model.bin") == workspace.read("treebank/model.bin"));
    assert_eq!(workspace.scores("model", "dev.txt"), workspace.scores("model", "dev.conllu"));

    let packed = gzip(&dev);
    workspace.write("cut.gz", &packed[..packed.len() - 1]);
    workspace.refuses("evaluate model cut.gz", "cut.gz: the gzip file is cut off");
}

#[test]
fn conll_comes_back_with_its_last_column_filled_in() {
    let workspace = Workspace::with_models();
    let words = "the\nfish\nfish\nOslo\n";
    let tagged = "the\tDET\nfish\tNOUN\nfish\tVERB\nOslo\tPROPN\n";
    let wrongly_tagged = words.replace('\n', "\tX\n");
    assert_eq!(workspace.pipe("predict tagger", &wrongly_tagged), tagged);
    assert_eq!(workspace.run("predict tagger", &gzip(&wrongly_tagged)).stdout, tagged.as_bytes());
    assert_eq!(workspace.pipe("predict tagger --format conll", words), tagged);
    workspace.write("words.conll.gz", gzip(words));
    assert_eq!(workspace.ok("predict tagger words.conll.gz"), tagged);

    let two_words = "the fish\na duck\n";
    assert_eq!(workspace.pipe("predict tagger", two_words).matches('/').count(), 4);
}

#[test]
fn text_keeps_its_lines_across_batches() {
    let workspace = Workspace::with_models();
    let input = "the  fish fish Oslo .\n\n";
    let expected = "the/DET fish/NOUN fish/VERB Oslo/PROPN ./PUNCT\n\n";
    assert!(workspace.pipe("predict tagger", &input.repeat(2000)) == expected.repeat(2000));
    assert_eq!(workspace.pipe("predict tagger", ""), "");
    assert!(workspace.pipe("predict tagger", "#tag Oslo").starts_with("#tag/"));
    assert!(workspace.pipe("predict tagger --format text", "1\tfish").starts_with("1/"));
}

#[test]
fn raw_text_is_tokenized_unless_it_is_given_as_words() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let train = format!("{} --training.max_epochs 1 --network.width 8", Workspace::TAGGER);
    workspace.ok(&format!("{train} --output model"));
    let text = "Oslo's  fish, a duck.\r\n";
    let tagged = workspace.pipe("predict model", text);
    assert_eq!(
        tagged,
        workspace.pipe("predict model --format words", "Oslo 's fish , a duck .\r\n")
    );
    assert_eq!(workspace.pipe("predict model --format words", text).matches('/').count(), 4);

    let pairs = tagged.split_whitespace().filter_map(|pair| pair.split_once('/'));
    let (words, tags): (Vec<&str>, Vec<&str>) = pairs.unzip();
    let tagged_words = words.iter().map(|word| word.to_string()).zip(tags.clone()).collect();
    let predictor = sinnet_train::load(workspace.path("model"))?;
    let answers = predictor.predict([Record::Text(text), Record::Words(&words)])?;
    assert_eq!(answers, [Answer::TaggedWords(tagged_words), Answer::Tags(tags)]);

    workspace.write("model/tokenizer", "no rules");
    workspace.refuses("predict model", "the file `tokenizer`: the data is damaged");
    workspace.refuses(&format!("{train} --output other --task.language eng"), "unknown language");
    Ok(())
}

#[test]
fn predict_answers_before_its_input_ends_and_stops_quietly_when_unread() {
    let workspace = Workspace::with_models();
    let mut child = workspace.command("predict tagger").spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    for piece in ["NASA see a duck .\nNASA see", " a duck .\n"] {
        input.write_all(piece.as_bytes()).unwrap();
        assert_eq!(output.next().unwrap().unwrap(), "NASA/PROPN see/VERB a/DET duck/NOUN ./PUNCT");
    }
    drop(output);
    input.write_all(b"nobody listens\n").unwrap();
    drop(input);
    let end = child.wait_with_output().unwrap();
    assert!(end.status.success() && end.stderr.is_empty());
}

#[test]
fn words_without_a_tag_teach_nothing() {
    let workspace = Workspace::new();
    workspace.write("train.conllu", corpus(50, 1).replace("\tPUNCT\t", "\t_\t"));
    workspace.ok(&format!(
        "{} --output model --training.max_epochs 1 --network.width 8",
        Workspace::TAGGER
    ));
    assert_eq!(
        workspace.scores("model", "dev.conllu")["unseen_labels"],
        serde_json::json!(["PUNCT"])
    );
    assert!(!workspace.text("model/meta.json").contains("\"_\""));
}

#[test]
fn windows_that_would_read_the_next_sentence_are_refused() {
    let workspace = Workspace::new();
    let train = format!(
        "{} --output model --training.max_epochs 1 --network.depth 2 \
         --model.*.encode.layer.orig.layer.*.window.window_size 2",
        Workspace::TAGGER
    );
    workspace.refuses(&train, "would read other sequences of the batch: set pad = 4");
    workspace.ok(&format!("{train} --model.*.encode.pad 4"));
}
