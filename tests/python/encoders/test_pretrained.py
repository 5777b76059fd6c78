"""The Python face of pretrained encoders."""

import pickle
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnxruntime
import pytest
from helpers import run_python
from manual import blocks
from numpy.testing import assert_allclose, assert_array_equal
from tiny_encoders import FIXTURES, MINILM, write_tiny

import sinnet
from sinnet.api import Adam, Linear
from sinnet.onnx import export

TEXTS = ["Where is my card?", "", "Anna lives in Paris."]


@pytest.fixture(scope="module")
def embedder():
    return sinnet.load(FIXTURES / "embedder")


@pytest.fixture(scope="module")
def classifier():
    return sinnet.load(FIXTURES / "classifier")


def test_it_describes_itself(embedder, classifier):
    assert isinstance(embedder, sinnet.Pretrained)
    assert repr(embedder) == "<Pretrained 'embedder', width 16, max_length 48>"
    assert embedder.labels == []
    assert classifier.labels == ["negative", "neutral", "positive"]


def test_any_iterable_of_texts_or_pairs_will_do(embedder, classifier):
    expected = embedder.embed(TEXTS)
    assert expected.dtype == numpy.float32
    for inputs in [iter(TEXTS), tuple(TEXTS), numpy.array(TEXTS), [TEXTS[0], None, TEXTS[2]]]:
        assert_array_equal(embedder.embed(inputs), expected)
    assert embedder.embed([]).shape == (0, 16)
    assert classifier.predict([]) == []

    pairs = [("good", "bad"), ("is it", "")]
    for inputs in [iter(pairs), [list(pair) for pair in pairs], numpy.array(pairs)]:
        assert_array_equal(classifier.scores(inputs), classifier.scores(pairs))


@pytest.mark.parametrize(
    "inputs, error, message",
    [
        ("a text", TypeError, r"got one text: pass \[text\]"),
        (["a", 3], TypeError, "<inputs>:2: expected a string, got int"),
        ([("a", "b", "c")], TypeError, "<inputs>:1: expected a string, got tuple"),
        (["a", "\ud800"], ValueError, "<inputs>:2: .*surrogate"),
    ],
)
def test_bad_inputs_are_refused_with_their_place(embedder, inputs, error, message):
    with pytest.raises(error, match=message):
        embedder.embed(inputs)


def test_a_lone_pair_is_not_taken_for_two_texts(tmp_path):
    scorer = sinnet.load(write_tiny(tmp_path, "Bert", "ForSequenceClassification", num_labels=1))
    with pytest.raises(TypeError, match=r"got one pair: pass \[pair\]"):
        scorer.predict(("query", "passage"))


def test_a_call_for_another_kind_of_model_names_the_right_one(embedder, classifier):
    with pytest.raises(ValueError, match="use `embed`"):
        embedder.predict(TEXTS)
    with pytest.raises(ValueError, match="use `predict`"):
        classifier.entities(TEXTS)
    with pytest.raises(ValueError, match="use `entities`"):
        sinnet.load(FIXTURES / "entities").embed(TEXTS)
    with pytest.raises(ValueError, match="only for spaCy's pipelines"):
        sinnet.load(FIXTURES / "embedder", disable="ner")


def test_one_warning_counts_the_texts_that_were_cut(embedder):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        embedder.embed(["card " * 46])
        embedder.embed(["card " * 47, "card", "card " * 100_000])
    [warning] = caught
    assert str(warning.message) == "2 texts were cut to the encoder's limit of 48 subwords."
    assert warning.category is sinnet.TruncationWarning
    assert warning.filename == __file__


def test_threads_share_a_model(embedder):
    texts = TEXTS * 100
    with ThreadPoolExecutor(3) as pool:
        for vectors in pool.map(embedder.embed, [texts] * 6):
            assert_array_equal(vectors, embedder.embed(texts))


def test_ctrl_c_stops_work_that_would_take_an_hour():
    minilm = sinnet.load(MINILM)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            minilm.embed(["card " * 250] * 100_000)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert minilm.embed(TEXTS).shape == (3, 384)


def test_a_pickle_needs_no_folder(classifier, tmp_path):
    classifier.save(tmp_path / "saved")
    data = pickle.dumps(sinnet.load(tmp_path / "saved"))
    (tmp_path / "saved").rename(tmp_path / "moved")
    assert_array_equal(pickle.loads(data).scores(TEXTS), classifier.scores(TEXTS))


def test_a_quantized_model_stays_close_and_pickles(tmp_path):
    folder = write_tiny(tmp_path, "Bert", hidden_size=64, intermediate_size=128, initializer_range=0.05)
    texts = [f"card {number * 7919} is in the post" for number in range(100)]
    full = sinnet.load(folder)
    quantized = sinnet.load(folder, quantize=texts)
    assert full.quantization is None
    assert {layer.precision for layer in quantized.quantization.layers} - {"float32"}

    exact = full.embed(texts)
    rough = quantized.embed(texts)
    cosines = (
        (exact * rough).sum(axis=1) / numpy.linalg.norm(exact, axis=1) / numpy.linalg.norm(rough, axis=1)
    )
    assert cosines.min() > 0.995
    assert not numpy.array_equal(exact, rough)
    assert_array_equal(pickle.loads(pickle.dumps(quantized)).embed(texts), rough)


def test_training_a_copy_changes_nothing_else(embedder):
    def take_step():
        vectors, backprop = model.begin_update(embedder.to_input(TEXTS))
        backprop(vectors - 1)
        model.finish_update(Adam(0.01))

    before = embedder.embed(TEXTS)
    model = embedder.to_model()
    # A view of a param makes later steps write in place.
    views = [layer.get_param(name) for layer in model.walk() for name in layer.param_names]
    take_step()
    tuned = embedder.with_model(model)
    after = model.predict(embedder.to_input(TEXTS))
    take_step()
    assert views and numpy.abs(after - before).max() > 0.01
    assert_allclose(tuned.embed(TEXTS), after, atol=1e-5)
    assert_array_equal(embedder.embed(TEXTS), before)
    assert_allclose(embedder.to_model().predict(embedder.to_input(TEXTS)), before, atol=1e-5)
    with pytest.raises(ValueError, match="not the layers of this pretrained model"):
        embedder.with_model(Linear(2, 2))


@pytest.mark.parametrize("name", ["embedder", "classifier", "entities"])
def test_the_layers_export(name, tmp_path):
    pretrained = sinnet.load(FIXTURES / name)
    model = pretrained.to_model()
    export(model, pretrained.to_input(["card", "a"]), tmp_path / "model.onnx")
    X = pretrained.to_input(TEXTS)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = [argument.name for argument in session.get_inputs()]
    [actual] = session.run(None, dict(zip(names, [X.data, X.lengths.astype("int64")], strict=True)))
    assert_allclose(actual, model.predict(X), atol=1e-4)


def test_embedding_imports_no_framework():
    program = f"import sys, sinnet; sinnet.load({MINILM!r}).embed(['a']); print(*sys.modules)"
    assert not {"torch", "transformers", "sinnet.model"} & set(run_python(program).split())


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    code = "\n".join(code for language, code in blocks("docs/encoders.md") if language == "python")
    # Tiny models of the same kinds stand in for the large ones.
    scorer = write_tiny(tmp_path / "scorer", "Bert", "ForSequenceClassification", num_labels=1)
    stand_ins = {
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english": FIXTURES / "classifier",
        "cross-encoder/ms-marco-MiniLM-L6-v2": scorer,
        "dslim/bert-base-NER": FIXTURES / "entities",
    }
    for name, folder in stand_ins.items():
        assert name in code
        code = code.replace(f'"{name}"', repr(str(folder)))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(FIXTURES.parents[2] / "examples")
    run_python(code)
    assert sinnet.load("tuned").kind == "embedder"
