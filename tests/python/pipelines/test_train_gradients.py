"""From the same weights, one step of plain gradient descent moves them as it does in spaCy."""

import numpy
import pytest
import spacy
from small_pipelines import RECIPES, add_tagger, add_tok2vec, encoder, hash_embed_cnn
from spacy.training import Corpus, Example
from thinc.api import SGD
from training_runs import Run, config_of, gold_docs, params_of, sourced, take_step

LEARN_RATE = 0.5
DOC_COUNT = 6
ONE_STEP = {
    "training.max_steps": 1,
    "training.dropout": 0.0,
    "training.fill_in": False,
    "training.optimizer": {
        "@optimizers": "SGD.v1",
        "learn_rate": LEARN_RATE,
        "L2": 0.0,
        "grad_clip": 0.0,
        "use_averages": False,
    },
    "training.batcher": {"@batchers": "spacy.batch_by_sequence.v1", "size": DOC_COUNT},
}


def changes(before, after):
    return {key: after[key] - values for key, values in before.items()}


def differing_params(nlp, docs, tmp_path):
    """The params of spaCy's untrained pipeline `nlp` that the two steps move differently."""
    nlp.initialize(lambda: [Example(nlp.make_doc(doc.text), doc) for doc in docs])
    # Last layers start as zeros, which would pass no gradient down.
    generator = numpy.random.default_rng(0)
    for _, component in nlp.pipeline:
        for layer in component.model.walk():
            for name in filter(layer.has_param, layer.param_names):
                values = layer.get_param(name)
                layer.set_param(name, values + generator.normal(0, 0.1, values.shape).astype("f"))
    nlp.to_disk(tmp_path / "start")
    run = Run(config_of(sourced(tmp_path / "start", *nlp.pipe_names)), tmp_path, docs, ONE_STEP)

    before = {name: params_of(component.model) for name, component in nlp.pipeline}
    optimizer = SGD(LEARN_RATE, L2=0.0, grad_clip=0.0, use_averages=False)
    take_step(nlp, list(Corpus(run.data)(nlp)), optimizer)

    differing = []
    for name, component in nlp.pipeline:
        expected = changes(before[name], params_of(component.model))
        actual = changes(before[name], params_of(run.in_spacy.get_pipe(name).model))
        assert any(change.any() for change in expected.values()), name
        for key, change in expected.items():
            if not numpy.allclose(actual[key], change, rtol=0, atol=1e-3 * abs(change).max() + 1e-6):
                differing.append((name, *key))
    return differing


def taggers(nlp):
    add_tok2vec(nlp, encoder(depth=2))
    add_tagger(nlp, "tagger", label_smoothing=0.05)
    add_tagger(nlp, "morphologizer", label_smoothing=0.1)
    add_tagger(nlp, "senter", tok2vec=hash_embed_cnn())


# The parser and the recognizer are missing, since their dropout cannot be turned off.
NAMES = ["floret_vectors", "textcat_architectures", "multilabel_architectures", "spancat", "spancat_options"]


@pytest.mark.parametrize("recipe", [taggers, *(RECIPES[name] for name in NAMES)])
def test_a_step_equals_spacys(recipe, tmp_path):
    nlp = spacy.blank("en")
    recipe(nlp)
    docs = gold_docs(nlp)[:DOC_COUNT]
    # If a span has two labels and can be given only one, spaCy aims at probabilities that add up to two.
    for doc in docs:
        for key in {"single", "apart"} & set(doc.spans):
            doc.spans[key] = list({(span.start, span.end): span for span in doc.spans[key]}.values())
    assert differing_params(nlp, docs, tmp_path) == []
