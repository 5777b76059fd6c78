"""`sinnet.load`, and what a predictor takes and gives."""

import copy
import datetime
import decimal
import html
import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy
import pandas
import pytest
from helpers import run_python
from numpy.testing import assert_allclose, assert_array_equal
from test_command import run

import sinnet
from sinnet._labels import as_literals
from sinnet._records import to_lines
from sinnet.api import Linear, Relu, chain

STORED = Path(__file__).resolve().parents[1] / "fixtures/format-1"
TEXTS = ["a late goal", "soup with rice", "the bank's loan", "crème brûlée 🍮", "two\nlines", ""]


@pytest.fixture(scope="module")
def topics():
    return sinnet.load(STORED / "ngrams")


@pytest.fixture(scope="module")
def shapes():
    return sinnet.load(str(STORED / "table"))


@pytest.mark.parametrize("name", ["ngrams", "text"])
def test_a_stored_text_classifier_answers_as_the_command_does(name, tmp_path):
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    written = run("predict", STORED / name, tmp_path / "texts.jsonl").stdout.splitlines()
    predictor = sinnet.load(STORED / name)
    assert predictor.predict(TEXTS) == [json.loads(line)["label"] for line in written]

    probabilities = predictor.predict_proba(TEXTS)
    assert probabilities.dtype == "float32" and probabilities.shape == (len(TEXTS), 3)
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert [predictor.labels[best] for best in probabilities.argmax(axis=1)] == predictor.predict(TEXTS)


def test_a_stored_regressor_answers_as_the_command_does():
    rows = STORED / "regressor/rows.csv"
    header, *written = run("predict", STORED / "regressor", rows).stdout.splitlines()
    expected = [float(line.split(",")[header.split(",").index("target")]) for line in written]
    predictor = sinnet.load(STORED / "regressor")
    # The command rounds what it writes.
    assert predictor.predict(pandas.read_csv(rows)) == pytest.approx(expected, abs=1e-3)
    assert predictor.labels == []
    with pytest.raises(ValueError, match="no probabilities"):
        predictor.predict_proba(pandas.read_csv(rows))


def test_a_stored_tagger_answers_as_the_command_does(tmp_path):
    (tmp_path / "text.txt").write_text("The cat sleeps .\n")
    written = run("predict", STORED / "tagger", tmp_path / "text.txt").stdout
    tagger = sinnet.load(STORED / "tagger")
    tagged = [tuple(word.split("/")) for word in written.split()]
    assert tagger.predict(["The cat sleeps .", ""]) == [tagged, []]
    assert tagger.predict_proba(["The cat", "sleeps"]).shape == (3, len(tagger.labels))


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        numpy.array,
        pandas.Series,
        lambda texts: pandas.Series(texts, dtype="category"),
        lambda texts: pandas.DataFrame({"when": pandas.Timestamp(0), "text": texts}),
        lambda texts: [{"text": text} for text in texts],
    ],
)
def test_texts_may_come_in_any_container(wrap, topics):
    assert_array_equal(topics.predict_proba(wrap(TEXTS)), topics.predict_proba(TEXTS))


def test_a_gap_is_an_empty_text_and_no_input_has_no_answer(topics, shapes):
    gaps = [None, float("nan"), numpy.float32("nan"), pandas.NA, pandas.NaT]
    assert_array_equal(topics.predict_proba(gaps), topics.predict_proba([""] * len(gaps)))
    assert topics.predict([]) == shapes.predict([]) == shapes.predict(pandas.DataFrame()) == []
    assert topics.predict_proba([]).shape == (0, 3)


def test_rows_may_come_in_any_container_with_any_other_columns(shapes):
    rows = [{"x": 6, "y": 4.5}, {"x": 1, "y": 9.25}]
    assert shapes.predict(rows) == ["wide", "tall"]
    frame = pandas.DataFrame(rows, index=[7, 3])
    others = {"when": pandas.Timestamp(0), "gap": pandas.NaT, "thing": object(), "big": numpy.inf}
    cluttered = frame.assign(**others, nested=[[1, {"a": b"\xff"}], "\ud800"])
    cluttered[0] = pandas.Timedelta(1)
    for inputs in [
        frame.astype({"x": "Int8", "y": "float32"}),
        frame.astype("category"),
        frame.to_records(),
        cluttered,
        pandas.concat([cluttered, cluttered[["when"]]], axis=1),
        [{"y": numpy.float32(row["y"]), "x": decimal.Decimal(row["x"]), 3: None} for row in rows],
    ]:
        assert_array_equal(shapes.predict_proba(inputs), shapes.predict_proba(rows))


def test_cells_keep_their_digits_and_their_gaps():
    columns = {
        "float": [0.1 + 0.2, numpy.nan],
        "int": [2**62 + 1, 0],
        "nullable": pandas.array([2**62 + 1, None], dtype="Int64"),
        "flag": pandas.array([True, None], dtype="boolean"),
        "kind": pandas.Categorical(['a "b"\n', None]),
        "when": [datetime.datetime(2020, 1, 2, 3, 4), pandas.NaT],
    }
    first, second = map(json.loads, to_lines(pandas.DataFrame(columns), "rows").strings)
    assert list(first.values()) == [0.1 + 0.2, 2**62 + 1, 2**62 + 1, True, 'a "b"\n', "2020-01-02 03:04:00"]
    assert list(second.values()) == [None, 0, None, None, None, None]


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ("a late goal", TypeError, r"pass \[text\]"),
        ({"text": "a late goal"}, TypeError, r"pass \[row\]"),
        (numpy.ones((2, 2)), TypeError, "no column names"),
        (None, TypeError, "got NoneType"),
        (["a", 3], TypeError, "<inputs>:2: expected a string"),
        ([{"text": "a"}, "b"], TypeError, "<inputs>:2: expected a dict"),
        ([["a", "b"]], TypeError, "<inputs>:1: .* got list"),
        (["a", "\ud800"], ValueError, "<inputs>:2: .*surrogate"),
        ([{"body": "a"}], ValueError, "text"),
    ],
)
def test_bad_texts_are_clear_errors(inputs, error, message, topics):
    with pytest.raises(error, match=message):
        topics.predict(inputs)


def test_bad_rows_and_folders_are_clear_errors(shapes, tmp_path):
    with pytest.raises(ValueError, match='<inputs>:2: key "y"'):
        shapes.predict([{"x": 1, "y": 2}, {"x": 1, "y": "high"}])
    with pytest.raises(ValueError, match="expected a row with the columns"):
        shapes.predict(["1,2"])
    with pytest.raises(ValueError, match='"x"'):
        shapes.predict(pandas.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]))
    with pytest.raises((OSError, ValueError), match="absent"):
        sinnet.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["-1", "0", "2.5", "1e-05"], [-1, 0, 2.5, 1e-05]),
        (["FALSE", "True"], [False, True]),
        *[
            (["1", other], None)
            for other in ["007", "1.10", "1.0", "true", "-0", "nan", "1e+999", "1_0", "a"]
        ],
    ],
)
def test_labels_become_values_only_if_nothing_is_lost(names, expected):
    assert repr(as_literals(names)) == repr(expected)


def test_threads_share_a_predictor(topics):
    batches = [TEXTS[start:] * 20 for start in range(len(TEXTS))] * 5
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(topics.predict, batches)) == [topics.predict(batch) for batch in batches]


def test_copies_need_no_folder(tmp_path):
    predictor = sinnet.load(shutil.copytree(STORED / "ngrams", tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    expected = predictor.predict_proba(TEXTS)
    for other in [copy.deepcopy(predictor), pickle.loads(pickle.dumps(predictor))]:
        assert isinstance(other, sinnet.Predictor) and other.labels == predictor.labels
        assert_array_equal(other.predict_proba(TEXTS), expected)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(pool.submit(predictor.predict_proba, TEXTS).result(), expected)


def test_predicting_imports_no_pandas():
    program = f"""
import sys, sinnet
assert "numpy" not in sys.modules
print(sinnet.load({str(STORED / "table")!r}).predict([dict(x=6, y=4, z=object())]), "pandas" in sys.modules)
"""
    assert run_python(program) == "['wide'] False\n"


def test_a_predictor_shows_itself(topics):
    assert repr(topics) == "<Predictor 'text_classifier', 3 labels: 'food', 'money', 'sport'>"
    page = html.unescape(topics._repr_html_())
    assert "text_classifier" in page and "'money'" in page
    assert run("inspect", STORED / "ngrams").stdout.strip() in page


def test_a_model_shows_its_tree_and_names_stay_text():
    model = chain(Relu(30, 40), Linear())
    model.layers[1].name = "<script>&"
    assert "nO=?" in model._repr_html_()
    page = model.initialize(numpy.ones((1, 40), "f"), numpy.ones((1, 2), "f"))._repr_html_()
    assert "nO=30 nI=40" in page and "3 layers, 1,292 parameters" in page
    assert "&lt;script&gt;&amp;" in page and "<script>" not in page
