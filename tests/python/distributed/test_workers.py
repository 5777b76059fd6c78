"""Two workers under the real `torchrun`, on the loopback interface."""

import json
import re
import subprocess
import sys
from pathlib import Path

import loopback_torchrun
import numpy
import pytest
from helpers import run_python

import sinnet
from sinnet import _native

HERE = Path(__file__).parent


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def torchrun(*arguments):
    return python(loopback_torchrun.__file__, "--nproc-per-node", 2, *arguments)


def printed(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def native_weights(file):
    layers = _native.decode_model(file.read_bytes())["params"]
    return numpy.concatenate([array.ravel() for params in layers for array in params.values()])


@pytest.fixture
def train(root, tmp_path, monkeypatch):
    """The arguments that train `watched.v1` on the digits, into a folder of a given name."""
    text = (root / "examples/digits.cfg").read_text().split("[model]")[0]
    (tmp_path / "own.cfg").write_text(text + '[model]\n@layers = "watched.v1"\ndropout = 0.2\n')
    monkeypatch.setenv("WATCHED_FOLDER", str(tmp_path))
    files = [
        tmp_path / "own.cfg",
        "--code",
        HERE / "watched.py",
        "--paths.train",
        root / "examples/digits.csv",
    ]
    return lambda name: ["-m", "sinnet", "train", *files, "--output", tmp_path / name]


def test_the_digits_reach_96_percent(root, tmp_path):
    output = printed(torchrun("-m", "sinnet", "train", root / "examples/digits.cfg", "--output", tmp_path))
    assert output.count("with 2 workers") == output.count("Saved epoch") == 1
    assert [epoch["workers"] for epoch in metrics(tmp_path)] == [2] * 20
    assert max(epoch["dev_accuracy"] for epoch in metrics(tmp_path)) >= 0.96


def test_two_workers_match_one_process(train, tmp_path):
    # Nineteen batches of 75 rows, which two cannot share equally, and one of a single row.
    settings = ["--training.batch_size", 75, "--training.dev_fraction", 0.2064, "--training.max_epochs", 1]
    settings += [
        "--model.dropout",
        0.0,
        "--training.optimizer",
        '{"@optimizers": "SGD.v1", "learn_rate": 0.01}',
    ]
    assert "Training on 1426 examples" in printed(python(*train("one"), *settings))
    printed(torchrun(*train("two"), *settings))
    alone, first, second = (tmp_path / f"last-{name}.bin" for name in ["alone", 0, 1])
    assert first.read_bytes() == second.read_bytes()
    numpy.testing.assert_allclose(native_weights(first), native_weights(alone), rtol=0, atol=1e-5)
    assert metrics(tmp_path / "two")[0]["loss"] == pytest.approx(
        metrics(tmp_path / "one")[0]["loss"], rel=1e-5
    )
    # The launcher's server and gloo's.
    assert (tmp_path / "addresses").read_text().split() == ["0100007F"] * 2


def test_a_killed_worker_changes_nothing(train, tmp_path):
    # An epoch has 45 steps.
    settings = ["--training.max_epochs", 4, "--model.fatal_step"]
    printed(torchrun(*train("whole"), *settings, 0))
    whole = native_weights(tmp_path / "last-0.bin")
    output = printed(torchrun("--max-restarts", 1, *train("broken"), *settings, 110))
    assert "Resuming after 90 batches" in output
    assert (native_weights(tmp_path / "last-1.bin") == whole).all()
    assert (tmp_path / "whole/model.bin").read_bytes() == (tmp_path / "broken/model.bin").read_bytes()


def test_workers_with_other_data_stop(root, tmp_path):
    rows = (root / "examples/digits.csv").read_text().splitlines(keepends=True)
    for rank in range(2):
        (tmp_path / f"{rank}.csv").write_text("".join(rows[: 500 + rank]))
    command = '"$0" -m sinnet train "$1" --output "$2/model" --paths.train "$2/$RANK.csv"'
    result = torchrun(
        "--no-python", "sh", "-c", command, sys.executable, root / "examples/digits.cfg", tmp_path
    )
    assert "error: worker 1, unlike worker 0, has other training or development data" in result.stderr
    assert result.returncode != 0
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("shared_memory", ["0", "1"])
def test_a_loop_of_ones_own(shared_memory, monkeypatch):
    monkeypatch.setenv("SINNET_SHARED_MEMORY", shared_memory)
    assert printed(torchrun(HERE / "own_loop.py")).count("checked") == 2


def test_the_manuals_loop_runs_alone_without_pytorch_and_on_two_workers(root, tmp_path):
    source = "\n".join(
        re.findall(r"```python\n(.*?)```", (root / "docs/distributed.md").read_text(), re.DOTALL)
    )
    report = "\nimport sys\nsys.stdout.write(f\"{parallel.count} {'torch' in sys.modules}\\n\")"
    assert run_python(source + report) == "1 False\n"
    (tmp_path / "loop.py").write_text(source + report)
    assert printed(torchrun(tmp_path / "loop.py")) == "2 True\n" * 2


def test_two_workers_train_a_pipeline_as_one_process_does(root, tmp_path):
    texts = (root / "tests/texts/en.txt").read_text(encoding="utf-8").splitlines()[:25]
    docs = sinnet.load("en_core_web_sm").pipe(texts)
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(doc.to_json()) + "\n" for doc in docs))
    arguments = ["-m", "sinnet", "train", HERE / "pipeline.cfg", "--paths.train", tmp_path / "train.jsonl"]

    printed(python(*arguments, "--output", tmp_path / "one"))
    assert printed(torchrun(*arguments, "--output", tmp_path / "two")).count("with 2 workers") == 1
    for name in ["tok2vec", "tagger", "senter"]:
        alone = native_weights(tmp_path / "one" / name / "model")
        together = native_weights(tmp_path / "two" / name / "model")
        numpy.testing.assert_allclose(together, alone, rtol=0, atol=1e-4)
    [alone] = metrics(tmp_path / "one")
    [together] = metrics(tmp_path / "two")
    assert together["losses"] == pytest.approx(alone["losses"], rel=1e-4)
    assert sinnet.load(tmp_path / "two")("The end.")[0].tag_
