"""spaCy's configs and Sinnet's own learn, and spaCy opens the result and can train it further."""

import pytest
import spacy
from small_pipelines import RECIPES
from spacy.cli.init_config import init_config
from thinc.api import Config
from training_runs import SHORT_RUN, Run, gold_docs, shrinking, sourced

# What each kind of component must reach on its own training data. Guessing stays far below.
LEAST_SCORES = {
    "tagger": {"tag_acc": 0.7},
    "morphologizer": {"pos_acc": 0.7, "morph_acc": 0.6},
    "trainable_lemmatizer": {"lemma_acc": 0.88},
    "senter": {"sents_f": 0.8},
    "parser": {"dep_uas": 0.35, "dep_las": 0.25},
    "ner": {"ents_f": 0.35},
    "textcat": {"cats_score": 0.8},
    "textcat_multilabel": {"cats_score": 0.9},
    "spancat": {"spans_sc_f": 0.5},
    "spancat_singlelabel": {"spans_sc_f": 0.5},
}
RULE_FACTORIES = ["attribute_ruler", "entity_ruler", "lemmatizer"]
# These have nothing to learn, or differ from another recipe only in what is done to them later.
UNTRAINED_RECIPES = ["entity_ruler", "ruler_on_lemmas", "added_labels"]


def least_scores(factories):
    return {name: least for factory in factories for name, least in LEAST_SCORES.get(factory, {}).items()}


@pytest.mark.parametrize(
    ("optimize", "vectors", "factories"),
    [
        ("efficiency", None, "tagger morphologizer trainable_lemmatizer parser ner textcat spancat"),
        ("efficiency", None, "senter textcat_multilabel spancat_singlelabel"),
        ("accuracy", "default_vectors", "tagger parser ner textcat"),
        ("accuracy", "floret_vectors", "morphologizer trainable_lemmatizer textcat_multilabel spancat"),
    ],
)
def test_a_config_that_spacy_writes(optimize, vectors, factories, trained, tmp_path):
    config = init_config(lang="en", pipeline=factories.split(), optimize=optimize)
    config.to_disk(tmp_path / "config.cfg", interpolate=False)
    overrides = {**SHORT_RUN, **shrinking(config["components"])}
    if vectors is not None:
        overrides["paths.vectors"] = trained(vectors)
    docs = gold_docs(spacy.util.load_model_from_config(config))
    run = Run(tmp_path / "config.cfg", tmp_path, docs, overrides)

    run.assert_scores_rise(least_scores(factories.split()))
    run.assert_spacy_agrees()
    assert run.in_spacy.vocab.vectors_length == (0 if vectors is None else 12)
    run.assert_spacy_trains(goes_on=False)
    if vectors is None:
        run.assert_spacy_trains(goes_on=True)
    else:
        run.assert_spacy_updates()


@pytest.mark.parametrize("template", ["ner", "parser"])
def test_a_config_that_sinnet_writes(template, root, tmp_path):
    config = Config().from_disk(root / f"examples/{template}.cfg", interpolate=False)
    run = Run(template, tmp_path, gold_docs(), {**SHORT_RUN, **shrinking(config["components"])})

    run.assert_scores_rise(least_scores(run.nlp.pipe_names))
    run.assert_spacy_agrees()
    run.assert_spacy_trains(goes_on=False)
    run.assert_spacy_trains(goes_on=True)


def recipe_config(name, trained):
    """spaCy's pipeline for a recipe, and its config. Rules and vectors come from `trained`."""
    nlp = spacy.blank("en")
    RECIPES[name](nlp)
    config = nlp.config
    # It is quicker to load than spaCy's.
    config["nlp"]["tokenizer"] = {"@tokenizers": "sinnet.Tokenizer.v1"}
    for component in nlp.pipe_names:
        if nlp.get_pipe_meta(component).factory in RULE_FACTORIES:
            config["components"] |= sourced(trained(name), component)
    if nlp.vocab.vectors_length > 0:
        config["paths"]["vectors"] = str(trained(name))
    if nlp.meta.get("reads_annotations"):
        config["training"]["annotating_components"] = ["tagger", "morphologizer", "parser"]
    # spaCy gives a span categorizer this weight whatever its key is.
    if name == "spancat_options":
        del config["training"]["score_weights"]["spans_sc_f"]
    return nlp, config


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in UNTRAINED_RECIPES])
def test_each_architecture_and_option_learns(name, trained, tmp_path):
    nlp, config = recipe_config(name, trained)
    run = Run(config, tmp_path, gold_docs(nlp))

    # Several components may share a score, or rules may hold it down, but each has its own loss.
    first, *later = [row["losses"] for row in run.metrics]
    learners = [own for own in nlp.pipe_names if nlp.get_pipe_meta(own).factory in LEAST_SCORES]
    assert sorted(first) == sorted(learners)
    assert [own for own in learners if min(row[own] for row in later) > 0.75 * first[own]] == []
    run.assert_scores_rise({"score": 0.3})
    run.assert_spacy_agrees()
    run.assert_spacy_updates()
