"""`sinnet.train`, on files and on data in memory, with built-in tasks and with Python's."""

import contextlib
import gc
import io
import json
import multiprocessing
import pickle
import random
import re
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy
import pandas
import pytest
from helpers import Scale
from numpy.testing import assert_array_equal
from test_command import run

import sinnet
from sinnet.api import Config, L2Distance
from sinnet.tasks import Example, Metric

SPORT = ["a late goal", "the match ended", "goal of the match", "our team won"]
FOOD = ["soup with rice", "fresh bread", "rice and bread", "hot soup"]
TEXTS = (SPORT + FOOD) * 5
SHORT = {"training.max_epochs": 3}


def pairs(sport="sport", food="food"):
    return [(text, sport if text in SPORT else food) for text in TEXTS]


def train_texts(folder, overrides=None, **arguments):
    return sinnet.train("text_classifier", folder, SHORT | (overrides or {}), **arguments)


def without_timings(report):
    """The last two numbers of an epoch's row are its speed and its time."""
    return re.sub(r" +\d+ +\d+\.\d\d(  [a-z]+)?$", r"\1", report, flags=re.MULTILINE)


def test_it_trains_and_reports_as_the_command_does(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pandas.DataFrame(pairs(), columns=["text", "label"]).to_csv("texts.csv", index=False)
    config = root / "examples/text_classifier.cfg"
    by_command = run("train", config, "-o", "model", "--paths.train", "texts.csv", "--training.max_epochs", 3)
    (tmp_path / "model").rename("by_command")

    with contextlib.redirect_stdout(io.StringIO()) as report:
        sinnet.train(config, "model", {"paths.train": tmp_path / "texts.csv", **SHORT})
    assert without_timings(report.getvalue()) == without_timings(by_command.stdout)
    assert (tmp_path / "model/model.bin").read_bytes() == (tmp_path / "by_command/model.bin").read_bytes()


def test_every_form_of_the_data_gives_the_same_model(tmp_path, capsys):
    frame = pandas.DataFrame(pairs(), columns=["body", "topic"])
    columns = {"task.text_column": "body", "task.label_column": "topic"}
    expected = train_texts(tmp_path / "pairs", columns, train=iter(pairs()), verbose=False)
    assert expected.predict(["goal", "soup"]) == ["sport", "food"]
    assert capsys.readouterr().out == ""
    lines = frame.to_csv(index=False).splitlines(keepends=True)
    for number, data in enumerate([frame, frame.to_dict("records"), lines]):
        predictor = train_texts(tmp_path / str(number), {"paths.train": data, **columns})
        assert_array_equal(predictor.predict_proba(TEXTS), expected.predict_proba(TEXTS))


def test_a_config_object_gives_what_its_file_does(root, tmp_path):
    file = root / "examples/digits.cfg"
    overrides = {"paths.train": root / "examples/digits.csv", "training.max_epochs": numpy.int64(1)}
    sinnet.train(file, tmp_path / "file", overrides)
    sinnet.train(Config().from_disk(file, interpolate=False), tmp_path / "object", overrides)
    assert (tmp_path / "object/model.bin").read_bytes() == (tmp_path / "file/model.bin").read_bytes()


@pytest.mark.parametrize(
    "labels",
    [(1, 0), (True, False), ("1", "0"), ("True", "False"), (0.5, 2.0), ("<b>", "é"), (2**62 + 1, 2**62)],
)
def test_labels_come_back_as_they_were_given(labels, tmp_path):
    predictor = train_texts(tmp_path, train=pairs(*labels))
    assert repr(predictor.predict(["goal", "soup"])) == repr(list(labels))
    assert repr(sorted(pickle.loads(pickle.dumps(predictor)).labels)) == repr(sorted(labels))
    assert "<b>" not in predictor._repr_html_()


@pytest.mark.parametrize("labels", [(10, 2), (True, False), ("007", "8"), ("1.10", "1.2")])
def test_labels_of_a_csv_file_are_values_unless_they_are_codes(labels, tmp_path):
    pandas.DataFrame(pairs(*labels), columns=["text", "label"]).to_csv(tmp_path / "texts.csv", index=False)
    predictor = train_texts(tmp_path / "model", train=tmp_path / "texts.csv")
    assert repr(predictor.predict(["goal", "soup"])) == repr(list(labels))


def test_several_labels_a_dev_set_and_new_labels(tmp_path, capsys):
    data = pairs(numpy.array([1, 2]), [3])
    first = train_texts(tmp_path / "first", train=data, dev=data[:8])
    assert "Training on 40 examples, evaluating on 8." in capsys.readouterr().out
    assert [sorted(labels) for labels in first.predict(["a late goal", "hot soup"])] == [[1, 2], [3]]

    more = data + [("bank loan", [0])] * 10
    second = train_texts(tmp_path / "second", train=more, start_from=tmp_path / "first")
    assert second.labels == [1, 2, 3, 0]
    assert second.predict(["bank loan"]) == [[0]]


def test_a_frame_with_categories_and_gaps(tmp_path):
    frame = pandas.DataFrame(
        {
            "id": range(300),
            "colour": pandas.Categorical(numpy.random.choice(["red", "blue", None], 300)),
            "size": pandas.array(numpy.random.choice([1, 2, 8, 9, None], 300), dtype="Int64"),
            "is_new": numpy.random.random(300) < 0.5,
            "when": pandas.date_range("2020-01-01", periods=300),
        }
    )
    labels = ((frame.colour == "red") & (frame["size"].fillna(9) > 5)).astype(int)
    overrides = {"training.max_epochs": 30, "training.optimizer.learn_rate": 0.01}
    predictor = sinnet.train("table_classifier", tmp_path, overrides, train=frame.assign(label=labels))
    assert predictor.predict(frame.drop(columns=["id", "when"])) == labels.tolist()

    rows = [{"colour": colour, "size": pandas.NA, "is_new": True} for colour in ["green", None]]
    unseen, missing = predictor.predict_proba(rows)
    assert_array_equal(unseen, missing)


def test_columns_numbered_from_zero_are_not_taken_for_those_from_one(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("".join(f"{x % 7},{x % 5},{x % 7 + 2 * (x % 5)}\n" for x in range(50)))
    predictor = sinnet.train(
        "table_regressor", tmp_path / "model", SHORT | {"task.target_column": 3}, train=file
    )
    with pytest.raises(ValueError, match="count from 1"):
        predictor.predict(pandas.read_csv(file, header=None))
    assert len(predictor.predict(pandas.read_csv(file, names=["1", "2", "3"]))) == 50


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"config": "text_clasifier"}, FileNotFoundError, "none of .*text_classifier"),
        ({"train": None}, ValueError, "pass train="),
        ({"train": "absent.csv"}, FileNotFoundError, "absent.csv"),
        ({"train": []}, ValueError, "no examples"),
        ({"train": (TEXTS, TEXTS)}, TypeError, "zip"),
        ({"train": ["text,label", "a\nb,c"]}, ValueError, "<train>:2"),
        ({"train": [("a", "b"), ("c", {})]}, ValueError, "<train>:2"),
        ({"config": "table_classifier"}, TypeError, "only a text classifier takes pairs"),
        ({"overrides": pairs()}, TypeError, "pass data as train="),
        ({"overrides": {"paths.train": "texts.csv"}}, ValueError, "given twice"),
        ({"overrides": {"training.max_epoch": 3}}, ValueError, "max_epochs"),
        ({"overrides": {"training.seed": object()}}, TypeError, "training.seed"),
    ],
)
def test_bad_arguments_are_clear_errors(arguments, error, message, tmp_path):
    with pytest.raises(error, match=message):
        sinnet.train(**{"config": "text_classifier", "output": tmp_path, "train": pairs(), **arguments})


class CtrlCAtTheHeadings(io.StringIO):
    def write(self, text):
        if "words/s" in text:
            signal.raise_signal(signal.SIGINT)
        return super().write(text)


def test_ctrl_c_saves_a_checkpoint_from_which_the_run_goes_on(tmp_path):
    handler = signal.getsignal(signal.SIGINT)
    with contextlib.redirect_stdout(CtrlCAtTheHeadings()) as report, pytest.raises(KeyboardInterrupt):
        train_texts(tmp_path / "broken", train=pairs())
    assert "checkpoint saved. To go on, repeat the call with resume=True" in report.getvalue()
    assert signal.getsignal(signal.SIGINT) is handler

    with pytest.raises(ValueError, match="pass resume=True to go on with it, or overwrite=True"):
        train_texts(tmp_path / "broken", train=pairs())
    resumed = train_texts(tmp_path / "broken", train=pairs(), resume=True)
    # A thread other than the main one can train too, though it cannot handle signals.
    with ThreadPoolExecutor(1) as pool:
        whole = pool.submit(train_texts, tmp_path / "whole", train=pairs()).result()
    assert_array_equal(resumed.predict_proba(TEXTS), whole.predict_proba(TEXTS))


# Layers and tasks in Python.


@sinnet.registry.layers("test_train.scale.v1")
def scale():
    return Scale()


@sinnet.registry.tasks("test_train.line")
class Line(sinnet.Task):
    main_score = Metric("closeness")
    # What the last run did.
    calls = []
    interrupt_at = None

    def __init__(self, model):
        self.model = model

    def models(self):
        return [self.model]

    def read(self, input):
        return [Example(list(json.loads(line).values()), line) for line in input]

    def initialize(self, data):
        Line.calls = [("initialize", len(data.train), len(data.dev))]
        self.model.initialize(*self.columns(data.train))

    def columns(self, points):
        return numpy.hsplit(numpy.array(points, "f"), 2)

    def update(self, batch):
        Line.calls.append("update")
        if len(Line.calls) == Line.interrupt_at:
            signal.raise_signal(signal.SIGINT)
        X, Y = self.columns(batch)
        guesses, backprop = self.model.begin_update(X + numpy.random.normal(0, 0.01, X.shape).astype("f"))
        gradient, loss = L2Distance()(guesses, Y)
        backprop(gradient)
        return loss

    def evaluate(self, examples):
        Line.calls.append("evaluate")
        X, Y = self.columns(examples)
        return {"closeness": -abs(self.model.predict(X) - Y).mean()}

    def predict(self, input):
        for line in input:
            yield f"{self.model.predict(numpy.array([[float(line)]], 'f')).item():.0f}"


POINTS = [{"x": x / 25, "y": 3 * x / 25} for x in range(-50, 50)]
LINE = {
    "task": {"name": "test_train.line"},
    "training": {"max_epochs": 6, "batch_size": 8, "optimizer": {"@optimizers": "SGD.v1", "learn_rate": 0.2}},
    "model": {"@layers": "test_train.scale.v1"},
}


@pytest.mark.parametrize(
    ("overrides", "sizes"),
    [({}, (80, 20)), ({"training.refit": True}, (100, 20)), ({"training.dev_fraction": 0}, (100, 0))],
)
def test_a_task_in_python_trains_and_predicts(overrides, sizes, tmp_path):
    predictor = sinnet.train(LINE, tmp_path, overrides, train=POINTS)
    assert Line.calls[0] == ("initialize", *sizes)
    assert ("evaluate" in Line.calls) == (sizes[1] > 0)
    gc.collect()
    assert predictor.predict(["1", "-2"]) == ["3", "-6"]


def test_a_task_in_python_resumes_exactly_and_leaves_the_generators_alone(tmp_path, monkeypatch):
    sinnet.train(LINE, tmp_path / "whole", train=POINTS)
    random.seed(5)
    numpy.random.seed(5)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Line, "interrupt_at", 15)
        sinnet.train(LINE, tmp_path / "broken", train=POINTS)
    sinnet.train(LINE, tmp_path / "broken", train=POINTS, resume=True).predict(["1"])
    assert (tmp_path / "broken/model.bin").read_bytes() == (tmp_path / "whole/model.bin").read_bytes()
    assert random.random() == random.Random(5).random()
    assert numpy.random.random() == numpy.random.RandomState(5).random()


def test_an_exception_in_a_task_reaches_the_caller_as_itself(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(Line, "update", lambda self, batch: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sinnet.train(LINE, tmp_path, train=POINTS)
    assert capfd.readouterr().err == ""


def test_a_layer_in_python_lives_in_a_plan_and_goes_to_another_process(tmp_path):
    layers = {"first": {"@layers": "test_train.scale.v1"}, "last": {"@layers": "Softmax.v1"}}
    config = LINE | {"task": {"name": "table_classifier"}, "model": {"@layers": "chain.v1", "*": layers}}
    rows = [{"x": point["x"], "label": point["x"] > 0} for point in POINTS]
    predictor = sinnet.train(config, tmp_path, train=rows)
    inputs = [{"x": 1}, {"x": -1}] * 1500
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            assert list(pool.map(predictor.predict, [inputs] * 2)) == [[True, False] * 1500] * 2
            gc.collect()
    # That process has not imported this file, which registers the layer.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(predictor.predict, inputs[:2]).result() == [True, False]
