"""Training with components of other pipelines: sourced, frozen, annotating and fine-tuned."""

import json
from pathlib import Path

import pytest
from parity import sample_texts
from small_pipelines import LISTENER, encoder
from spacy.tokens import Span
from training_runs import FEW_STEPS, SHORT_RUN, Run, config_of, files_under, gold_docs, sourced

import sinnet

TEXTS = sample_texts("en")[:20]
# A trained network would be ruined by the rate at which a new one learns.
GENTLE_RUN = {**FEW_STEPS, "training.optimizer": {"@optimizers": "Adam.v1", "use_averages": False}}


def new_tagger(factory="tagger", tok2vec=LISTENER):
    return {"factory": factory, "model": {"@architectures": "spacy.Tagger.v2", "tok2vec": tok2vec}}


def said(nlp, attribute, texts=TEXTS):
    return [[getattr(token, attribute) for token in doc] for doc in nlp.pipe(texts)]


def share_equal(left, right):
    pairs = list(zip(sum(left, []), sum(right, []), strict=True))
    return sum(first == second for first, second in pairs) / len(pairs)


def has_listener(run, name):
    return "Listener" in json.dumps(run.in_spacy.config["components"][name])


@pytest.fixture
def source(trained):
    """A tok2vec, with a tagger, a parser and a recognizer that listen to it."""
    return trained("parser")


def test_sourced_components_go_on_learning_under_any_name(source, oracle, tmp_path):
    components = {
        "shared": {"source": str(source), "component": "tok2vec"},
        "tags": {"source": str(source), "component": "tagger"},
        "parser": {"source": str(source)},
    }
    run = Run(config_of(components), tmp_path, gold_docs(), GENTLE_RUN)

    for name, old_name in [("shared", "tok2vec"), ("tags", "tagger"), ("parser", "parser")]:
        assert run.files(name)["model"] != files_under(source / old_name)["model"]
    assert share_equal(said(run.nlp, "tag_"), said(oracle(source), "tag_")) > 0.9
    assert run.in_spacy.get_pipe("shared").listening_components == ["tags", "parser"]
    run.assert_spacy_agrees()
    run.assert_spacy_updates()


def test_frozen_components_stay_as_they_are_and_a_new_listener_learns_from_them(source, oracle, tmp_path):
    frozen = ["tok2vec", "tagger", "parser"]
    components = {**sourced(source, *frozen), "morphologizer": new_tagger("morphologizer")}
    run = Run(config_of(components, training={"frozen_components": frozen}), tmp_path, gold_docs())

    for name in frozen:
        assert run.files(name) == files_under(source / name)
    for attribute in ["tag_", "dep_"]:
        assert said(run.nlp, attribute) == said(oracle(source), attribute)
    run.assert_scores_rise({"pos_acc": 0.5})
    run.assert_spacy_agrees()


def test_a_frozen_listener_beside_a_trained_tok2vec_gets_its_own_copy(source, oracle, tmp_path):
    components = sourced(source, "tok2vec", "tagger", "parser", "ner")
    config = config_of(components, training={"frozen_components": ["tagger", "parser"]})
    run = Run(config, tmp_path, gold_docs(), FEW_STEPS)

    assert run.files("tok2vec") != files_under(source / "tok2vec")
    assert [has_listener(run, name) for name in ["tagger", "parser", "ner"]] == [False, False, True]
    for attribute in ["tag_", "dep_"]:
        assert said(run.nlp, attribute) == said(oracle(source), attribute)
    run.assert_spacy_agrees()


def test_replace_listeners_lets_a_component_learn_alone(source, oracle, tmp_path):
    components = sourced(source, "tok2vec", "tagger", "ner")
    components["ner"]["replace_listeners"] = ["model.tok2vec"]
    config = config_of(components, training={"frozen_components": ["tok2vec", "tagger"]})
    run = Run(config, tmp_path, gold_docs(), GENTLE_RUN)

    assert [has_listener(run, name) for name in ["tagger", "ner"]] == [True, False]
    assert run.files("tok2vec") == files_under(source / "tok2vec")
    assert 0.9 < share_equal(said(run.nlp, "ent_iob_"), said(oracle(source), "ent_iob_")) < 1
    run.assert_spacy_agrees()


@pytest.mark.parametrize("kind", ["frozen", "trained"])
def test_a_network_learns_from_what_an_annotating_component_says(kind, source, tmp_path):
    # The morphologizer sees nothing but tags.
    components = {"morphologizer": new_tagger("morphologizer", encoder(["TAG"]))}
    if kind == "frozen":
        components = {**sourced(source, "tok2vec", "tagger"), **components}
        training = {"frozen_components": ["tok2vec", "tagger"]}
    else:
        components = {"tagger": new_tagger(tok2vec=encoder()), **components}
        training = {}
    blind = Run(config_of(components, training=training), tmp_path / "blind", gold_docs())
    training["annotating_components"] = ["tagger"]
    run = Run(config_of(components, training=training), tmp_path, gold_docs())

    assert run.meta["performance"]["pos_acc"] > blind.meta["performance"]["pos_acc"] + 0.3
    run.assert_spacy_agrees()


def test_a_new_sentencizer_annotates(tmp_path):
    components = {
        "sentencizer": {"factory": "sentencizer", "punct_chars": [","]},
        "tagger": new_tagger(tok2vec=encoder(["SENT_START"], window_size=0)),
    }
    docs = gold_docs()
    for doc in docs:
        for token in doc[1:]:
            token.tag_ = "AFTER_COMMA" if token.nbor(-1).text == "," and not token.is_punct else "OTHER"
        doc[0].tag_ = ""
    run = Run(config_of(components, training={"annotating_components": ["sentencizer"]}), tmp_path, docs)

    assert [token.tag_ for token in run.nlp("Well then, go on")[1:]] == [
        "OTHER",
        "OTHER",
        "AFTER_COMMA",
        "OTHER",
    ]
    run.assert_spacy_agrees()


def assert_gains_labels(run, old, name, new_labels):
    old_labels = old.get_pipe(name).labels
    assert set(run.in_spacy.get_pipe(name).labels) == {*old_labels, *new_labels}
    assert set(run.meta["labels"][name]) == {*old_labels, *new_labels}


def with_articles(docs, articles):
    """The documents, in which each article has a new tag and relation, and is an entity of a new kind."""
    for doc in docs:
        found = [token for token in doc if token.lower_ in articles]
        doc.ents = [Span(doc, token.i, token.i + 1, "ARTICLE") for token in found]
        for token in found:
            token.tag_ = "ARTICLE"
            token.dep_ = "article"
    return docs


@pytest.mark.parametrize(
    ("name", "listed", "articles"),
    [
        ("en_core_web_sm", "tok2vec tagger parser ner", ["the"]),
        (
            "de_core_news_sm",
            "tok2vec tagger morphologizer parser lemmatizer ner",
            ["der", "die", "das", "den", "dem"],
        ),
    ],
)
def test_a_published_pipeline_gains_labels_and_keeps_its_own(name, listed, articles, oracle, tmp_path):
    old = oracle(name)
    components = {own: {"factory": old.get_pipe_meta(own).factory} for own in listed.split()}
    docs = with_articles(gold_docs(teacher=name), articles)
    run = Run(
        config_of(components), tmp_path, docs, {**GENTLE_RUN, "training.fill_in": False}, start_from=name
    )

    assert (run.in_spacy.pipe_names, run.in_spacy.disabled) == (old.pipe_names, old.disabled)
    assert_gains_labels(run, old, "tagger", ["ARTICLE"])
    assert_gains_labels(run, old, "parser", ["article"])
    assert_gains_labels(run, old, "ner", ["ARTICLE"])
    for untouched in ["senter", "attribute_ruler"]:
        assert run.files(untouched) == files_under(Path(old.path) / untouched)
    texts = sample_texts(old.lang)[40:60]
    for attribute in ["tag_", "dep_", "lemma_", "pos_"]:
        assert share_equal(said(run.nlp, attribute, texts), said(old, attribute, texts)) > 0.8, attribute
    run.assert_same_annotations()


def test_a_published_pipeline_learns_a_new_entity_and_keeps_its_other_components(oracle, tmp_path):
    old = oracle("en_core_web_sm")
    docs = with_articles(gold_docs(), ["the"])
    overrides = {
        **SHORT_RUN,
        "training.max_steps": 30,
        "training.optimizer": {"@optimizers": "Adam.v1", "learn_rate": 0.01, "use_averages": False},
    }
    run = Run("ner", tmp_path, docs, overrides, start_from="en_core_web_sm")

    assert_gains_labels(run, old, "ner", ["ARTICLE"])
    doc = run.nlp("She sold the house in London.")
    assert [(entity.text, entity.label_) for entity in doc.ents] == [("the", "ARTICLE"), ("London", "GPE")]
    for name in ["tok2vec", "tagger", "parser", "lemmatizer"]:
        assert run.files(name) == files_under(Path(old.path) / name)
    run.assert_same_annotations()


def old_answers(nlp, texts):
    answers = set()
    for doc in nlp.pipe(texts):
        answers.update((doc.text, label) for label, score in doc.cats.items() if score > 0.5)
        answers.update((doc.text, span.start, span.end, span.label_) for span in doc.spans.get("sc", []))
    return {answer for answer in answers if answer[-1] != "NEW"}


@pytest.mark.parametrize("name", ["textcat", "textcat_multilabel", "spancat"])
def test_a_classifier_gains_a_label_and_keeps_its_own(name, trained, oracle, tmp_path):
    old = oracle(trained(name))
    docs = gold_docs(old)
    for doc in docs:
        if name == "spancat":
            found = [Span(doc, token.i, token.i + 1, "NEW") for token in doc if token.text == ","]
            doc.spans["sc"] = found
        elif name == "textcat_multilabel":
            doc.cats = {"NEW": float("," in doc.text)}
        elif "," in doc.text:
            doc.cats = {"NEW": 1.0}
    run = Run(config_of({name: {"factory": name}}), tmp_path, docs, start_from=trained(name))

    assert run.in_spacy.get_pipe(name).labels == (*old.get_pipe(name).labels, "NEW")
    scores = run.meta["performance"]["spans_sc_per_type" if name == "spancat" else "cats_f_per_type"]
    assert scores["NEW"]["f"] > 0.8

    # The examples say nothing of the old labels, so it must go on giving the old answers.
    if name != "textcat":
        texts = [doc.text for doc in docs]
        before = old_answers(old, texts)
        after = old_answers(run.nlp, texts)
        assert len(before & after) > 0.8 * len(before | after)
    run.assert_same_annotations()


def test_copy_from_base_model_takes_the_tokenizer_and_the_vocabulary(trained, oracle, tmp_path):
    vectors = trained("default_vectors")
    copy = {
        "@callbacks": "spacy.copy_from_base_model.v1",
        "tokenizer": "de_core_news_sm",
        "vocab": str(vectors),
    }
    components = {"tagger": new_tagger(tok2vec=encoder(vectors=True))}
    run = Run(config_of(components, initialize={"before_init": copy}), tmp_path, gold_docs(), FEW_STEPS)

    assert run.in_spacy.tokenizer.rules == oracle("de_core_news_sm").tokenizer.rules
    assert run.in_spacy.vocab.vectors.key2row == oracle(vectors).vocab.vectors.key2row
    assert (sinnet.load(run.folder)("the").vector == oracle(vectors)("the").vector).all()
    run.assert_spacy_agrees()
