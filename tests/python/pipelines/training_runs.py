"""Short runs of Sinnet's training, and the checks that the folder of each must pass in spaCy."""

import functools
import json
import warnings
from pathlib import Path

import pytest
import spacy
from parity import sample_texts
from small_training import example_for, label_sentences
from spacy.tokens import DocBin
from spacy.training import Corpus
from spacy.training.initialize import init_nlp
from spacy.training.loop import train as spacy_train
from test_annotations import assert_agreement
from test_evaluate import flat
from thinc.api import Config

import sinnet

DOC_COUNT = 24
# The runs are scored on what they have learnt, since a few dozen steps teach nothing that lasts.
SHORT_RUN = {
    "training.max_steps": 40,
    "training.eval_frequency": 10,
    "training.optimizer": {"@optimizers": "Adam.v1", "learn_rate": 0.02, "use_averages": False},
    "training.batcher": {"@batchers": "spacy.batch_by_sequence.v1", "size": 5},
}
FEW_STEPS = {**SHORT_RUN, "training.max_steps": 4, "training.eval_frequency": 4}
# Making them takes longer than most runs.
GOLD_DOCS = {}
SMALL_SIZES = {"width": 32, "hidden_width": 32, "hidden_size": 32, "depth": 1, "embed_size": 500}


@functools.cache
def annotated(teacher="en_core_web_sm"):
    return label_sentences(spacy.load(teacher), sample_texts(teacher[:2])[:DOC_COUNT])[:DOC_COUNT]


def gold_docs(nlp=None, teacher="en_core_web_sm"):
    """New copies of the documents, with answers for each classifier in spaCy's pipeline `nlp`."""
    nlp = nlp or blank(teacher[:2])
    factories = [nlp.get_pipe_meta(name).factory for name in nlp.pipe_names]
    span_keys = [component.key for _, component in nlp.pipeline if hasattr(component, "key")]
    key = (teacher, "textcat" in factories, "textcat_multilabel" in factories, *span_keys)
    if key not in GOLD_DOCS:
        GOLD_DOCS[key] = [example_for(nlp, doc).reference for doc in annotated(teacher)]
    return [doc.copy() for doc in GOLD_DOCS[key]]


@functools.cache
def blank(language):
    return spacy.blank(language)


def config_of(components, language="en", **sections):
    """A config that leaves all but its components and these `sections` to the defaults."""
    nlp = {"lang": language, "pipeline": list(components)}
    return Config({"nlp": nlp, "components": components, **sections})


def shrinking(section, path="components"):
    """Overrides that make the networks in a config's `components` small."""
    overrides = {}
    for key, value in section.items():
        if isinstance(value, dict):
            overrides |= shrinking(value, f"{path}.{key}")
        elif key in SMALL_SIZES and isinstance(value, int):
            overrides[f"{path}.{key}"] = SMALL_SIZES[key]
        elif key == "rows":
            overrides[f"{path}.{key}"] = [500] * len(value)
        elif key == "min_action_freq":
            overrides[f"{path}.{key}"] = 3
    return overrides


def sourced(source, *names):
    return {name: {"source": str(source)} for name in names}


class Run:
    """Trains on `docs`, which are also the development data, in a new subfolder of `parent`."""

    def __init__(self, config, parent, docs, overrides=SHORT_RUN, **arguments):
        self.data = Path(parent) / "gold.spacy"
        self.data.parent.mkdir(parents=True, exist_ok=True)
        DocBin(docs=docs).to_disk(self.data)
        self.folder = Path(parent) / "pipeline"
        self.nlp = sinnet.train(config, self.folder, overrides, train=self.data, dev=self.data, **arguments)
        self.meta = json.loads((self.folder / "meta.json").read_text(encoding="utf-8"))
        self.metrics = [json.loads(line) for line in (self.folder / "metrics.jsonl").read_text().splitlines()]

    @functools.cached_property
    def in_spacy(self):
        with warnings.catch_warnings(action="error", category=UserWarning):
            return spacy.load(self.folder)

    def files(self, component):
        return files_under(self.folder / component)

    def assert_scores_rise(self, least_scores):
        """Each of these scores has risen since the first evaluation, to at least this value."""
        for name, least in least_scores.items():
            first, *later = [{"score": row["dev_score"], **row["other_scores"]}[name] for row in self.metrics]
            assert max(later) >= least, name
            assert max(later) > first or first > 0.99, name

    def assert_spacy_agrees(self):
        self.assert_same_annotations()
        self.assert_same_scores()

    def assert_same_annotations(self):
        texts = [*sample_texts(self.nlp.lang)[20:30], "", " ", "Yes"]
        assert_agreement(self.in_spacy, texts, self.nlp.pipe(texts))

    def assert_same_scores(self):
        expected = self.in_spacy.evaluate(Corpus(self.data)(self.in_spacy))
        del expected["speed"]
        performance = dict(self.meta["performance"])
        # The entities' scores are spaCy's only as long as no old label is scored apart.
        assert performance.pop("ents_kept_f", None) is None
        assert flat(performance) == pytest.approx(flat(expected), abs=1e-6)

    def assert_spacy_trains(self, goes_on):
        """Runs `spacy train` with the folder's config, anew or with the folder as each component's source."""
        overrides = {"training.max_steps": 1, "training.eval_frequency": 1, "corpora.dev.limit": 1}
        config = spacy.util.load_config(self.folder / "config.cfg", overrides)
        if goes_on:
            config["components"] = sourced(self.folder, *self.nlp.pipe_names)
        nlp = init_nlp(config)
        before = weights_of(nlp)
        assert (before == weights_of(self.in_spacy)) == goes_on
        spacy_train(nlp)
        assert_all_changed(before, weights_of(nlp))

    def assert_spacy_updates(self):
        """One more step in spaCy. It changes `in_spacy`, so it must be the last check."""
        nlp = self.in_spacy
        before = weights_of(nlp)
        examples = list(Corpus(self.data, limit=4)(nlp))
        take_step(nlp, examples, nlp.resume_training())
        assert_all_changed(before, weights_of(nlp))


def take_step(nlp, examples, optimizer):
    """Given the optimizer, `nlp.update` would run it on a tok2vec before that has its gradients."""
    nlp.update(examples, sgd=False, annotates=nlp.config["training"]["annotating_components"])
    for _, component in nlp.pipeline:
        if getattr(component, "model", None):
            component.finish_update(optimizer)


def weights_of(nlp):
    """The bytes of each network of spaCy's pipeline."""
    networks = {
        name: component.model for name, component in nlp.pipeline if getattr(component, "model", None)
    }
    return {
        name: [param.tobytes() for param in params_of(model).values()] for name, model in networks.items()
    }


def params_of(model):
    params = {}
    for position, layer in enumerate(model.walk()):
        for name in filter(layer.has_param, layer.param_names):
            params[position, layer.name, name] = layer.get_param(name).copy()
    return params


def assert_all_changed(before, after):
    assert [name for name in before if before[name] == after[name]] == []


def files_under(folder):
    files = {path.name: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
    assert files
    return files
