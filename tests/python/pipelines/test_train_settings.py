"""The sections `[initialize]`, `[corpora]` and `[training]` mean what they do in spaCy."""

import json
import re

import pytest
import spacy
from small_pipelines import (
    add_spancat,
    add_tagger,
    add_tok2vec,
    add_transitions,
    bag_of_words,
    encoder,
    sizes,
)
from spacy.cli.init_pipeline import _init_labels as write_labels
from spacy.training import Corpus, Example
from training_runs import DOC_COUNT, FEW_STEPS, Run, blank, config_of, gold_docs

import sinnet

TOKENIZER = {"nlp.tokenizer": {"@tokenizers": "sinnet.Tokenizer.v1"}}


def tagger_config(**sections):
    model = {"@architectures": "spacy.Tagger.v2", "tok2vec": encoder()}
    return config_of({"tagger": {"factory": "tagger", "model": model}}, **sections)


def labels_of(nlp):
    """Each component's classes, in their order."""
    labels = {name: getattr(component, "labels", None) for name, component in nlp.pipeline}
    for name in ["parser", "ner"]:
        moves = nlp.get_pipe(name).moves
        labels[name] = [moves.get_class_name(number) for number in range(moves.n_moves)]
    trees = nlp.get_pipe("trainable_lemmatizer").trees
    labels["trainable_lemmatizer"] = [trees.tree_to_str(tree) for tree in labels["trainable_lemmatizer"]]
    return labels


@pytest.fixture(scope="module")
def initialized():
    """A pipeline with every kind of label, which spaCy has found in the documents, and those documents."""
    nlp = spacy.blank("en")
    add_tok2vec(nlp)
    for factory in ["tagger", "morphologizer", "trainable_lemmatizer"]:
        add_tagger(nlp, factory)
    add_transitions(nlp, "parser")
    add_transitions(nlp, "ner")
    nlp.add_pipe("textcat", config={"model": bag_of_words(True)})
    add_spancat(nlp, "spancat", "spancat", sizes(1), spans_key="sc")
    docs = gold_docs(nlp)
    nlp.initialize(lambda: [Example(nlp.make_doc(doc.text), doc) for doc in docs])
    return nlp, docs


def test_the_classes_are_those_that_spacy_finds(initialized, tmp_path):
    nlp, docs = initialized
    run = Run(nlp.config, tmp_path, docs, FEW_STEPS)
    assert labels_of(run.in_spacy) == labels_of(nlp)


def test_labels_come_from_the_files_of_spacy_init_labels(initialized, tmp_path):
    nlp, docs = initialized
    write_labels(nlp, tmp_path)
    config = nlp.config.copy()
    for file in tmp_path.glob("*.json"):
        reader = {"@readers": "spacy.read_labels.v1", "path": str(file), "require": True}
        config["initialize"]["components"][file.stem] = {"labels": reader}
    assert len(config["initialize"]["components"]) == 7

    # These few have only some of the labels.
    run = Run(config, tmp_path, docs[5:8], FEW_STEPS)
    assert labels_of(run.in_spacy) == labels_of(nlp)
    run.assert_spacy_agrees()


def test_labels_in_the_config_come_first(tmp_path):
    config = tagger_config(initialize={"components": {"tagger": {"labels": ["ZZ", "NN"]}}})
    run = Run(config, tmp_path, gold_docs(), FEW_STEPS)
    assert run.in_spacy.get_pipe("tagger").labels[:2] == ("ZZ", "NN")


def words_learnt(run):
    return [round(row["words_per_second"] * row["seconds"]) for row in run.metrics]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gold_preproc": True},
        {"max_length": 20},
        {"limit": 5},
        {"max_length": 20, "limit": 5},
        {"gold_preproc": True, "limit": 5},
        {"gold_preproc": True, "max_length": 20},
    ],
    ids=str,
)
def test_a_corpus_has_the_examples_of_spacys(options, tmp_path, capsys):
    overrides = {f"corpora.train.{key}": value for key, value in options.items()}
    run = Run(tagger_config(), tmp_path, gold_docs(), {"training.max_epochs": 1, **overrides})

    expected = list(Corpus(run.data, **options)(blank("en")))
    count = re.search(r"Training on (\d+) examples", capsys.readouterr().out)[1]
    assert int(count) == len(expected)
    assert words_learnt(run) == [sum(map(len, expected))]


def test_scores_with_gold_preproc_are_spacys(tmp_path):
    run = Run(tagger_config(), tmp_path, gold_docs(), {**FEW_STEPS, "corpora.dev.gold_preproc": True})
    expected = run.in_spacy.evaluate(Corpus(run.data, gold_preproc=True)(run.in_spacy))
    assert run.meta["performance"]["tag_acc"] == pytest.approx(expected["tag_acc"])


GROWING = {"@schedules": "compounding.v1", "start": 40, "stop": 200, "compound": 1.3}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("sequence", {"size": 5}),
        ("sequence", {"size": {**GROWING, "start": 1}}),
        ("words", {"size": 100, "tolerance": 0.2, "discard_oversize": False}),
        ("words", {"size": GROWING, "tolerance": 0.5, "discard_oversize": False}),
        # Many documents fit only within the tolerance, and each of those moves the schedule on twice.
        (
            "words",
            {"size": {**GROWING, "start": 20, "compound": 1.03}, "tolerance": 1.0, "discard_oversize": False},
        ),
        ("words", {"size": 30, "tolerance": 0.0, "discard_oversize": True}),
        ("padded", {"size": 100, "buffer": 10, "discard_oversize": False}),
        ("padded", {"size": 35, "buffer": 256, "discard_oversize": True}),
    ],
    ids=str,
)
def test_a_batcher_makes_the_batches_of_spacys(kind, settings, tmp_path):
    section = {"@batchers": f"spacy.batch_by_{kind}.v1", **settings}
    batcher = spacy.registry.resolve({"batcher": section})["batcher"]
    docs = gold_docs()
    expected = [sum(map(len, batch)) for batch in batcher([blank("en")(doc.text) for doc in docs])]

    # With -1 epochs, the examples come in the order of the file.
    overrides = {"training.batcher": section, "training.max_epochs": -1, "corpora.dev.limit": 1}
    overrides |= {"training.max_steps": len(expected), "training.eval_frequency": 1}
    assert words_learnt(Run(tagger_config(), tmp_path, docs, overrides)) == expected


def test_dropout_follows_its_schedule(tmp_path):
    def losses(name, dropout):
        overrides = {**FEW_STEPS, **TOKENIZER, "training.eval_frequency": 1, "training.dropout": dropout}
        return [row["loss"] for row in Run(tagger_config(), tmp_path / name, gold_docs(), overrides).metrics]

    late = losses(
        "late",
        {
            "@schedules": "constant_then.v1",
            "rate": 0.0,
            "steps": 2,
            "schedule": {"@schedules": "constant.v1", "rate": 0.6},
        },
    )
    never = losses("never", 0.0)
    assert late[:2] == never[:2]
    assert late[2] > never[2]


def test_score_weights_choose_the_saved_step(initialized, tmp_path):
    nlp, docs = initialized
    weights = {"tag_acc": 0.25, "ents_p": 0.75}
    config = nlp.config.copy()
    config["training"]["score_weights"] = {
        name: None for name in config["training"]["score_weights"]
    } | weights
    run = Run(
        config,
        tmp_path,
        docs[: DOC_COUNT // 3],
        {**FEW_STEPS, "training.max_steps": 12, "training.eval_frequency": 1},
    )

    sums = [
        sum(weight * row["other_scores"][name] for name, weight in weights.items()) for row in run.metrics
    ]
    assert [row["dev_score"] for row in run.metrics] == pytest.approx(sums)
    assert run.meta["training_steps"] == 1 + sums.index(max(sums))
    run.assert_same_scores()


def test_after_a_refit_the_scores_are_those_of_the_best_step(tmp_path):
    overrides = {**FEW_STEPS, **TOKENIZER, "training.eval_frequency": 1, "training.refit": True}
    sinnet.train(tagger_config(), tmp_path, overrides, train=gold_docs())
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    best = max(row["dev_score"] for row in rows if not row.get("refit"))
    assert sinnet.load(tmp_path).meta["performance"]["tag_acc"] == pytest.approx(best)
