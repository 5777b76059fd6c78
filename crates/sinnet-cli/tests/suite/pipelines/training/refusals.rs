//! Settings and data that Sinnet cannot honour are refused by name.

use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_train::{Trainer, load_config};

use super::{TINY, TRAIN, workspace};
use crate::sealed_backend::Sealed;

/// Stands before the line of a config that its error must name.
const MARK: char = '→';

/// Requires each config to be refused at its marked line, with a message that goes on as given.
fn check_configs(cases: impl IntoIterator<Item = (String, &'static str)>) {
    let workspace = workspace();
    let mut failures = Vec::new();
    for (config, expected) in cases {
        let line = 1 + config.lines().position(|line| line.starts_with(MARK)).unwrap();
        workspace.write("tiny.cfg", config.replace(MARK, ""));
        let output = workspace.run(TRAIN, b"");
        let message = String::from_utf8(output.stderr).unwrap();
        let expected = format!("tiny.cfg:{line}: {expected}");
        if output.status.code() != Some(2) || !message.contains(&expected) {
            failures.push(format!("{message:?} lacks {expected:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(!workspace.path("model").exists());
}

/// Each case has sections to add at the end.
fn check_added(cases: &[(&str, &'static str)]) {
    check_configs(cases.iter().map(|&(added, expected)| (format!("{TINY}\n{added}"), expected)));
}

/// Each case has some text, and what takes the place of its first occurrence.
fn check_replaced(cases: &[(&str, &str, &'static str)]) {
    check_configs(cases.iter().map(|&(old, new, expected)| (TINY.replacen(old, new, 1), expected)));
}

#[test]
fn what_sinnet_lacks_is_named_with_its_line() {
    check_added(&[
        (
            "→[training.before_update]\n@callbacks = \"mine\"",
            "training.before_update: Sinnet runs no Python",
        ),
        (
            "→[training.before_to_disk]\n@callbacks = \"mine\"",
            "training.before_to_disk: Sinnet runs no Python",
        ),
        (
            "→[nlp.after_creation]\n@callbacks = \"mine\"",
            "nlp.after_creation: Sinnet runs no Python",
        ),
        (
            "[initialize]\n→[initialize.after_init]\n@callbacks = \"mine\"",
            "initialize.after_init: Sinnet runs no Python",
        ),
        (
            "[initialize]\n→[initialize.before_init]\n@callbacks = \"mine\"",
            "initialize.before_init: unknown variant `mine`",
        ),
        (
            "[initialize]\n→init_tok2vec = \"a.bin\"",
            "initialize.init_tok2vec: Sinnet does not read",
        ),
        ("[initialize]\n→vocab_data = \"a.jsonl\"", "initialize.vocab_data: Sinnet does not read"),
        (
            "[initialize]\n→[initialize.lookups]\n@misc = \"spacy.LookupsDataLoader.v1\"",
            "initialize.lookups: Sinnet has no",
        ),
        (
            "[corpora]\n[corpora.train]\n→[corpora.train.augmenter]\n@augmenters = \"a\"",
            "corpora.train.augmenter: Sinnet has no",
        ),
        ("[corpora]\n→[corpora.dev]\n@readers = \"mine\"", "corpora.dev: unknown variant `mine`"),
        (
            "[training.logger]\n→@loggers = \"mine\"",
            "training.logger.@loggers: unknown function \"mine\"",
        ),
        ("→[nlp.tokenizer]\n@tokenizers = \"mine\"", "nlp.tokenizer: unknown variant `mine`"),
    ]);
    check_replaced(&[
        (
            "@batchers = \"spacy.batch_by_words.v1\"",
            "→@batchers = \"mine\"",
            "training.batcher.@batchers: unknown function \"mine\"",
        ),
        (
            "min_action_freq = 1",
            "→learn_tokens = true",
            "components.parser.learn_tokens: Sinnet lacks",
        ),
        ("min_action_freq = 1", "→moves = [\"a\"]", "components.parser.moves: Sinnet lacks"),
        (
            "factory = \"ner\"",
            "→factory = \"beam_ner\"",
            "components.ner.factory: Sinnet cannot train or set up a \"beam_ner\"",
        ),
        (
            "@architectures = \"spacy.Tagger.v2\"",
            "→@architectures = \"mine\"",
            "components.tagger.model.@architectures: Sinnet lacks the architecture \"mine\"",
        ),
    ]);
}

#[test]
fn a_misspelt_name_is_not_passed_over() {
    check_added(&[
        ("→[trainig]\nseed = 1", "trainig: unknown name \"trainig\"; did you mean \"training\"?"),
        ("→[initialise]\nvectors = null", "initialise: unknown name"),
        ("→[path]\ndev = null", "path: unknown name"),
        ("[system]\n→sed = 1", "system.sed: unknown name"),
        ("[corpora]\n→[corpora.trian]\nlimit = 1", "corpora.trian: unknown name"),
        ("[corpora]\n→[corpora.train]\nlimt = 1", "corpora.train: unknown field `limt`"),
        ("[initialize]\n→vector = null", "initialize.vector: unknown key"),
        ("→[training.optimiser]\nL2 = 0", "training.optimiser: unknown key"),
        (
            "→[components.tager]\noverwrite = true",
            "components.tager: unknown component \"tager\"; did you mean \"tagger\"?",
        ),
        (
            "[initialize]\n[initialize.components]\n→[initialize.components.nre]",
            "initialize.components.nre: unknown component",
        ),
        (
            "[initialize]\n[initialize.components]\n[initialize.components.ner]\n→label = null",
            "initialize.components.ner.label: unknown key",
        ),
    ]);
    check_replaced(&[
        ("[nlp]", "→[npl]", "npl: unknown name"),
        ("dev =", "→vector =", "paths.vector: unknown name"),
        ("lang =", "→language = 1\nlang =", "nlp.language: unknown key"),
        ("max_steps", "→max_step", "training.max_step: unknown key"),
        ("learn_rate", "→learning_rate", "training.optimizer.learning_rate: unknown key"),
        ("size = 40", "→sise = 40", "training.batcher.sise: unknown key"),
        ("min_action_freq", "→min_action_frq", "components.parser.min_action_frq: unknown key"),
        ("hidden_width", "→hiden_width", "components.parser.model.hiden_width: unknown key"),
    ]);
}

#[test]
fn sections_that_are_not_read_on_purpose_are_fine() {
    let workspace = workspace();
    let added = "[pretraining]\nmax_epochs = 9\n[trained]\nsteps = 1\n[notes]\nby = \"me\"\n\
        [components.sizes]\nhidden = 8\n[components.tagger2]\nfactory = \"tagger\"\n\
        [corpora]\n[corpora.dev2]\n@readers = \"spacy.Corpus.v1\"\npath = ${paths.dev}";
    let config = TINY
        .replace("max_steps = 12", "max_steps = ${trained.steps}\ndev_corpus = \"corpora.dev2\"")
        .replace("hidden_width = 8", "hidden_width = ${components.sizes.hidden}");
    workspace.write("tiny.cfg", format!("{config}\n{added}"));
    let report = workspace.ok(TRAIN);
    assert!(report.contains("[components.tagger2] is not used"), "{report}");
}

#[test]
fn an_impossible_value_is_named_with_its_line() {
    let huge = "→hidden_width = 9000000000000000000";
    check_replaced(&[
        (
            "hidden_width = 8",
            huge,
            "components.parser.model.hidden_width: expected a size from 1 to",
        ),
        (
            "embed_size = 40",
            "→embed_size = 0",
            "components.tok2vec.model.embed_size: expected a size",
        ),
        (
            "min_action_freq = 1",
            "→min_action_freq = \"a\"",
            "components.parser.min_action_freq: expected a number",
        ),
        (
            "factory = \"tagger\"",
            "factory = \"tagger\"\n→overwrite = 1",
            "components.tagger.overwrite: expected true or false",
        ),
        ("size = 40", "→size = 0", "training.batcher.size: expected"),
        ("eval_frequency = 4", "→eval_frequency = 0", "training.eval_frequency: expected"),
        ("max_steps = 12", "→max_steps = -1", "training.max_steps: expected"),
        ("max_steps = 12", "→accumulate_gradient = 0", "training.accumulate_gradient: expected"),
        ("max_steps = 12", "→dropout = 1", "training.dropout: expected"),
        ("max_steps = 12", "→fill_in = 3", "training.fill_in: expected"),
        (
            "max_steps = 12",
            "max_steps = 0\n→max_epochs = 9000000000000",
            "training.max_epochs: expected at most",
        ),
        (
            "max_steps = 12",
            "→frozen_components = [\"nre\"]",
            "training.frozen_components: unknown component",
        ),
    ]);
    check_added(&[
        (
            "[training.score_weights]\n→cats_score = 1",
            "training.score_weights.cats_score: unknown score",
        ),
        (
            "[training.score_weights]\n→ents_per_type = 1",
            "training.score_weights.ents_per_type: this score is a table",
        ),
        ("[training.score_weights]\n→ents_f = -1", "training.score_weights.ents_f: expected"),
        ("[corpora]\n[corpora.train]\n→max_length = 2", "corpora.train.max_length: every text"),
    ]);
    let frozen = TINY.replace("max_steps = 12", "frozen_components = [\"ner\"]");
    check_configs([(
        frozen.replace("[components.ner]", "→[components.ner]"),
        "components.ner: it is frozen",
    )]);
}

#[test]
fn huge_counts_are_no_limit() {
    let workspace = workspace();
    let huge = "9000000000000000000";
    let keys = ["eval_frequency", "patience", "max_epochs", "accumulate_gradient", "batcher.size"];
    let overrides = keys.map(|key| format!("--training.{key} {huge}")).join(" ");
    assert!(workspace.ok(&format!("{TRAIN} {overrides}")).contains("Saved step 12"));

    let endless = super::trainer(
        &workspace,
        &[("training.max_steps", "0"), ("training.eval_frequency", huge)],
    );
    assert_eq!(
        super::run_for(endless, &workspace, "endless", 3),
        sinnet_train::Ending::Interrupted
    );
}

#[test]
fn data_without_what_a_component_needs_is_refused() {
    let workspace = workspace();
    workspace.write("bare.conllu", "1\tOslo\t_\t_\t_\t_\t_\t_\t_\t_\n\n".repeat(20));
    for (pipeline, name) in [("tagger", "tags"), ("parser", ""), ("ner", "entities")] {
        let train = format!(r#"{TRAIN} --nlp.pipeline ["tok2vec","{pipeline}"]"#);
        workspace.refuses(
            &format!("{train} --paths.train bare.conllu"),
            &format!("component \"{pipeline}\": the training examples have no {name}"),
        );
        workspace.refuses(
            &format!("{train} --paths.dev bare.conllu"),
            "the development examples have no answers",
        );
    }
    workspace.write("tiny.cfg", TINY.replace("train = \"train.conllu\"\n", ""));
    workspace.refuses(TRAIN, "error: tiny.cfg:1: paths: no training file is set");
    assert!(!workspace.path("model").exists());
}

#[test]
fn only_the_cpu_trains_a_pipeline() {
    let workspace = workspace();
    let config = load_config(workspace.path("tiny.cfg"), &[("system.seed", "1")]).unwrap();
    let error = Trainer::new(&config, &Registry::new(), &Ops::from_backend(Sealed::default()))
        .err()
        .unwrap();
    assert_eq!(error.to_string(), "a spaCy pipeline trains only on the CPU");
}
